/* A verbs device in a guest. */
#pragma once

#include "emu/guest/guest.h"
#include "emu/kernel/shared/uverbs_calls.h"

#include <infiniband/verbs.h>

struct uverbs_device {
    struct guest_file file;
    uint32_t context; /* The HCA's id for it. */
    uint32_t node;    /* The fabric's index of the adapter. */
};

/* One command, with the structs of <rdma/ib_user_verbs.h>. */
struct uverbs_command {
    unsigned op; /* See UVERBS_EXTENDED. */
    const void *in;
    size_t in_bytes;
    void *out;
    size_t out_bytes;
    /* nullptr puts the provider's part of the response right after the core, within out_bytes. */
    void *driver_out;
    size_t driver_out_bytes;
    /* nullptr if the provider's part of the input follows the core, within in_bytes. */
    const void *driver_in;
    size_t driver_in_bytes;
};

/* Returns 0 or a negative errno. It leaves libibverbs alone, so callers without that library can use it. */
int uverbs_execute(struct uverbs_device *device, const struct uverbs_command *command);

/* The same for a command from libibverbs, whose user handles are that library's objects. */
int rxe_execute(struct uverbs_device *device, const struct uverbs_command *command);

int uverbs_ioctl(struct guest_file *file, int fd, unsigned long request, void *argument);

/* Whether pinning the range would succeed. With `all_pages`, brings in every page as pinning would. */
int uverbs_check_range(uint64_t start, uint64_t bytes, bool writable, bool all_pages);
