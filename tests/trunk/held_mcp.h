/* An MCP for two cards on one cable. It sends and counts packets, and can stop the process that runs it. */
#pragma once

#include "drivers/hal.h"

struct held_sram {
    _Atomic uint32_t wanted; /* The host's: how many packets to have sent. */
    _Atomic int32_t holder;  /* The host's: this process stops in the handler, and so holds up the card. */
    uint32_t sent, received;
    _Atomic uint32_t received_shown;
};
