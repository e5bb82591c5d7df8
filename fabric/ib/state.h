/*
 * What switches and ports hold at present. It lives in the arena's trusted zone, so that guests can read it
 * without waking the server. Nodes and ports have the topology's indices. Needs libc alone.
 */
#pragma once

#include "fabric/base/arena.h"
#include "fabric/topology/rate.h"

#include <stdatomic.h>
#include <stdbool.h>

#define IB_NONE UINT32_MAX

enum {
    LID_MULTICAST_FIRST = 0xc000,
    LID_PERMISSIVE = 0xffff
};
enum {
    PORT_PKEYS = 128,
    PORT_GIDS = 8
};

/* PortInfo:PortState and PortInfo:PortPhysicalState. */
enum port_state {
    PORT_DOWN = 1,
    PORT_INIT,
    PORT_ARMED,
    PORT_ACTIVE
};
enum port_phys_state {
    PHYS_SLEEP = 1,
    PHYS_POLLING,
    PHYS_DISABLED,
    PHYS_TRAINING,
    PHYS_LINK_UP
};

struct port_info {
    uint32_t node;
    uint32_t peer; /* Where the cable leads now, or IB_NONE. */
    uint8_t number;
    uint8_t state, phys_state;
    uint8_t mtu; /* The active one, as an enum ibv_mtu. */
    struct link_rate rate;
    uint8_t lmc, sm_sl;
    uint16_t lid, sm_lid;
    uint32_t capabilities; /* PortInfo:CapabilityMask. */
    uint64_t guid;
    uint64_t gid_prefix;
};

struct node_info {
    uint64_t guid, system_guid;
    uint32_t first_port;
    uint8_t port_count;
    bool is_switch;
    char description[64]; /* Not terminated when full. */
};

struct fabric_state {
    /* Grows with every change that could make a traced path stale. */
    _Atomic uint64_t epoch;
    uint64_t nodes, ports; /* Offsets of the arrays. */
    uint32_t node_count, port_count;
    bool roce;
};

static inline struct fabric_state *fabric_state(const struct arena *arena)
{
    return arena_root(arena, ARENA_ROOT_FABRIC);
}

static inline struct node_info *fabric_node(const struct arena *arena, uint32_t node)
{
    return (struct node_info *)arena_at(arena, fabric_state(arena)->nodes) + node;
}

static inline struct port_info *fabric_port(const struct arena *arena, uint32_t port)
{
    return (struct port_info *)arena_at(arena, fabric_state(arena)->ports) + port;
}

/* An end port's tables. An empty or missing entry is 0, or all zeroes. */
uint16_t port_pkey(const struct arena *arena, uint32_t port, unsigned index);
void port_gid(const struct arena *arena, uint32_t port, unsigned index, uint8_t gid[16]);

/* Both name one valid partition, and at least one is a full member. */
static inline bool pkeys_match(uint16_t a, uint16_t b)
{
    return (a & 0x7fff) && (a & 0x7fff) == (b & 0x7fff) && ((a | b) & 0x8000);
}
