/* The one symbol that the guest-side core exports, for the preload. See emu/guest/guest.h. */
#pragma once

#include "emu/kernel/guest/netlink.h"

#define CORE_SYMBOL "fauxband_core"

struct guest_core {
    struct guest_file *_Atomic *fd_table;
    _Atomic unsigned *fd_end;
    void (*fd_install)(int fd, struct guest_file *file);
    void (*fd_forget)(int fd);
    ssize_t (*file_read)(struct guest_file *file, int fd, void *buffer, size_t bytes);
    int (*next_hidden_fd)(unsigned first, unsigned last);
    void (*join)(const char *folder, uint32_t host);
    int64_t (*call)(struct guest_call *call);
    /* Returns an installed descriptor or a negative errno. */
    int (*open_device)(dev_t number, int flags);
    int (*open_netlink)(int protocol, int flags);
};
