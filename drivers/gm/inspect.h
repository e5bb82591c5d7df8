/* For the utilities: a look at a board, which takes no port. */
#pragma once

#include "drivers/gm/layout.h"

struct gm_inspection {
    struct hal_lanai *lanai;
    const struct lanai_info *info;
    const struct gm_board *board;
    uint64_t uptime_ns;
};

#pragma GCC visibility push(default)

/* With `remap`, it first has a new map made. GM_NO_SUCH_DEVICE is silent past board 0. */
gm_status_t _gm_inspect(unsigned unit, bool remap, struct gm_inspection *inspection);
void _gm_end_inspection(struct gm_inspection *inspection);

#pragma GCC visibility pop
