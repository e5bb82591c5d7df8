/* An MCP that counts up to `wanted`, sending itself a packet each time, and can kill or stop whoever runs it.
 */
#pragma once

#include "drivers/hal.h"

struct dying_sram {
    _Atomic uint32_t wanted, fatal_count, signal; /* The host's. */
    uint32_t counted, received;
    _Atomic uint32_t received_shown;
};
