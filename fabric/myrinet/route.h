/* Following a source route. Needs libc alone. */
#pragma once

#include "fabric/lan/wiring.h"
#include "fabric/myrinet/wire.h"

/* The port that this byte selects for a packet that has entered a crossbar, or LAN_NONE. */
static inline uint32_t myrinet_exit(const struct lan_port *wiring, uint32_t entry, uint8_t route_byte)
{
    int hop = myrinet_hop(route_byte), number = wiring[entry].number + hop;

    if (!(route_byte & MYRINET_ROUTE_FLAG) || number < 1 || number > wiring[entry].switch_ports)
        return LAN_NONE;
    return entry + (uint32_t)hop;
}

/* The card that the route leads to from `port` over clean links only, or LAN_NONE. */
static inline uint32_t myrinet_trace(const struct lan_port *wiring, uint32_t port, const uint8_t *route,
                                     unsigned length)
{
    for (unsigned used = 0; port != LAN_NONE; used++) {
        uint32_t entry = wiring[port].peer;

        if (entry == LAN_NONE || !wiring[port].clean)
            break;
        if (used == length)
            return wiring[entry].card;
        port = myrinet_exit(wiring, entry, route[used]);
    }
    return LAN_NONE;
}
