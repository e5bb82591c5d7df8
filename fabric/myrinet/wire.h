/* Route bytes, and the one packet that crossbars answer. Needs libc alone. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    MYRINET_MAX_CROSSBAR_PORTS = 32,
    MYRINET_MAX_ROUTE = 24,
    MYRINET_ROUTE_FLAG = 0x80, /* In a packet's first byte: it is for a crossbar, not for a host. */
    MYRINET_TYPE_SCOUT = 0x700e,
};

/*
 * The start of a scout. If its route ends at a crossbar, that fills in the last three members and sends the
 * packet out of the port that it came in by, behind the route `back`. Integers are big-endian.
 */
struct myrinet_scout {
    uint8_t type[2];
    uint8_t back_length, back[MYRINET_MAX_ROUTE];
    uint8_t crossbar_ports, entry_port, crossbar_id[4];
};

/* nullptr if it is none. */
static inline const struct myrinet_scout *myrinet_as_scout(const uint8_t *packet, uint32_t length)
{
    return length >= sizeof(struct myrinet_scout) && (packet[0] << 8 | packet[1]) == MYRINET_TYPE_SCOUT
               ? (const struct myrinet_scout *)packet
               : nullptr;
}

/* A hop is the signed distance from the port that a packet enters by to the one that it leaves by. */
static inline uint8_t myrinet_route_byte(int hop)
{
    return (uint8_t)(MYRINET_ROUTE_FLAG | ((unsigned)hop & 0x3f));
}

static inline int myrinet_hop(uint8_t route_byte)
{
    return (route_byte & 0x1f) - (route_byte & 0x20);
}
