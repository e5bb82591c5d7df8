#include "emu/preload/core.h"

#include "emu/kernel/shared/host_calls.h"

#include <errno.h>

static int (*const openers[DEVICE_KINDS + 1])(unsigned index, int flags) = {
    [DEVICE_UMAD] = umad_open,    [DEVICE_ISSM] = issm_open, [DEVICE_UVERBS] = uverbs_open,
    [DEVICE_RDMA_CM] = ucma_open, [DEVICE_KINDS] = nullptr,
};

static int open_device(dev_t number, int flags)
{
    unsigned index;
    enum device_kind kind = device_from_number(number, &index);
    int fd = openers[kind] ? openers[kind](index, flags) : -ENXIO;

    if (fd >= 0)
        guest_fd_find(fd)->device = number;
    return fd;
}

[[gnu::visibility("default")]] const struct guest_core fauxband_core = {
    .fd_table = guest_fd_table,
    .fd_end = &guest_fd_end,
    .fd_install = guest_fd_install,
    .fd_forget = guest_fd_forget,
    .file_read = guest_file_read,
    .next_hidden_fd = guest_next_hidden_fd,
    .join = guest_join,
    .call = guest_call,
    .open_device = open_device,
    .open_netlink = netlink_open,
};
