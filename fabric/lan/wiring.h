/*
 * How a Myrinet or Ethernet network is cabled at present: an array with the topology's port indices, in the
 * arena's trusted zone, so that guests can follow a route without waking the server. Needs libc alone.
 */
#pragma once

#include <stdint.h>

#define LAN_NONE UINT32_MAX

struct lan_port {
    _Atomic uint32_t peer; /* LAN_NONE while the link is down. */
    _Atomic bool clean;    /* Nothing needs to see each packet: no fault, capture or timing. */
    uint8_t number;
    uint8_t switch_ports; /* How many its switch has, or 0 if it is no switch's. */
    uint32_t card;        /* Whatever the endpoint has plugged in here, or LAN_NONE. */
    /* On Ethernet, in each node's port 0: the node's place in the spanning tree. */
    _Atomic uint32_t root_port, depth;
};
