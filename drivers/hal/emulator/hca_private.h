#pragma once

#include "drivers/hal/common/back_end.h"
#include "emu/kernel/guest/uverbs.h"

struct hal_hca {
    struct hal_hca_info info;
    unsigned unit;
    int fd, events_fd;
    struct uverbs_device *device;
    uint32_t pd;
};

/* Closes a descriptor that the guest core gave. */
void hal_close_device(int fd);
