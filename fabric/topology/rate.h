/* Link widths and speeds. Guests include this too. */
#pragma once

#include <stdint.h>

enum link_speed {
    SPEED_SDR,
    SPEED_DDR,
    SPEED_QDR,
    SPEED_FDR10,
    SPEED_FDR,
    SPEED_EDR,
    SPEED_HDR,
    SPEED_NDR,
    SPEED_XDR,
    SPEED_COUNT
};

struct link_rate {
    uint8_t lanes; /* 1, 2, 4, 8 or 12. */
    uint8_t speed; /* An enum link_speed. */
};
