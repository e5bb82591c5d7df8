/* Following the spanning tree. Needs libc alone. */
#pragma once

#include "fabric/lan/wiring.h"

enum {
    ETHERNET_MAX_HOPS = 256
};

/* Whether frames between the cards at these two ports would cross clean links only. */
static inline bool ethernet_trace(const struct lan_port *wiring, uint32_t from, uint32_t to)
{
    if (!wiring[from].clean || !wiring[to].clean || from == to)
        return false;
    uint32_t ends[2] = {wiring[from].peer, wiring[to].peer};
    if (ends[0] == to)
        return true;
    /* Both climb towards the root until they meet. The bound is for a tree that changes meanwhile. */
    for (int hops = 0; hops < ETHERNET_MAX_HOPS && ends[0] != LAN_NONE && ends[1] != LAN_NONE; hops++) {
        const struct lan_port *nodes[2] = {&wiring[ends[0] - wiring[ends[0]].number],
                                           &wiring[ends[1] - wiring[ends[1]].number]};
        if (nodes[0] == nodes[1])
            return nodes[0]->switch_ports;
        int deeper = nodes[1]->depth > nodes[0]->depth;
        uint32_t up = nodes[deeper]->root_port;
        if (up == LAN_NONE || !wiring[up].clean)
            break;
        ends[deeper] = wiring[up].peer;
    }
    return false;
}
