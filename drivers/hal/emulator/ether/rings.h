/* An emulated Ethernet port is a card on Ethernet whose MCP only moves frames through these rings. */
#pragma once

#include "drivers/hal.h"

enum {
    ETHER_RING_FRAMES = 256,
    ETHER_ADDRESSES_BYTES = 2 * LANAI_MAC_BYTES
};

struct ether_ring {
    _Atomic uint32_t produced, consumed;
    struct ether_frame {
        uint32_t length;
        uint8_t bytes[HAL_ETHER_MAX_FRAME_BYTES];
    } frames[ETHER_RING_FRAMES];
};

/* The owner's pinned memory. A client becomes the owner by an empty control call. */
struct ether_rings {
    struct ether_ring send, receive;
};
