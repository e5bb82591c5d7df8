/*
 * What switches and ports hold at present. It lives in the arena's trusted zone, so that guests can read it
 * without waking the server. Nodes and ports have the topology's indices. Needs libc alone.
 */
#pragma once

#include "fabric/base/arena.h"
#include "fabric/topology/rate.h"

#include <stdatomic.h>

#define IB_NONE UINT32_MAX

enum {
    LID_MULTICAST_FIRST = 0xc000,
    LID_PERMISSIVE = 0xffff
};

enum {
    PORT_PKEYS = 128,
    PORT_GIDS = 8,
    SERVICE_LEVELS = 16,
    DATA_VLS = 8,
    VL_MANAGEMENT = 15,
    VL_ARBITRATION_ENTRIES = 8,
    SWITCH_MULTICAST_LIDS = 1024,
    SWITCH_NO_ROUTE = 0xff,
};

#define PKEY_FULL 0x8000 /* The membership bit. */
#define GID_PREFIX_DEFAULT UINT64_C(0xfe80000000000000)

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

/* Of an enum ibv_mtu. */
static inline uint32_t mtu_bytes(uint8_t mtu)
{
    return 128U << mtu;
}

/* The enum ibv_mtu for a power of two from 256 to 4096. */
static inline uint8_t mtu_from_bytes(uint64_t bytes)
{
    return (uint8_t)(__builtin_ctzll(bytes) - 7);
}

/* The bits of PortInfo:LinkWidthActive. */
static inline uint8_t link_width_bit(unsigned lanes)
{
    return lanes == 1 ? 1 : lanes == 4 ? 2 : lanes == 8 ? 4 : lanes == 12 ? 8 : lanes == 2 ? 16 : 0;
}

/*
 * The server edits a port in place and then calls fabric_port_changed(), except for the members marked with
 * the function that sets them. A switch's LID, GUID and manager are those of its port 0.
 */
struct port_info {
    /* Forwarding reads these, so they share a cache line. */
    alignas(64) uint32_t node;
    uint32_t peer; /* Where the cable leads now, or IB_NONE. */
    uint8_t number;
    uint8_t state, phys_state; /* fabric_set_port_state, fabric_retrain_link, fabric_disable_link */
    uint8_t mtu;               /* The active one (NeighborMTU), as an enum ibv_mtu. */
    struct link_rate rate;     /* Active: fabric_retrain_link */
    uint8_t lmc, sm_sl;
    uint16_t lid, sm_lid;
    bool watched;            /* A fault or a capture must see each packet that crosses this port. */
    uint8_t operational_vls; /* A count, from 1 to DATA_VLS. */
    bool enforces_inbound, enforces_outbound;        /* Partitions, on a switch's port. */
    uint32_t pkeys, guids, sl_to_vl, vl_arbitration; /* Offsets, or 0 for the default: see the accessors. */
    uint8_t vl_high_limit, vl_stall_count, hoq_life;
    uint8_t mtu_cap;
    uint32_t capabilities; /* PortInfo:CapabilityMask. */
    uint64_t guid;
    uint64_t gid_prefix;

    uint16_t speeds_supported, speeds_enabled; /* A bit for each enum link_speed. */
    uint8_t widths_supported, widths_enabled;  /* Of link_width_bit(). */
    uint16_t pkey_violations, qkey_violations;
    bool foreign;  /* Another instance owns it: see border.h. */
    uint32_t ipv4; /* On RoCE, in host byte order, or 0: fabric_set_address */

    /* The fabric only keeps these, for the management agents. They start as 0. */
    uint64_t mkey, mkey_lease_end_ns;
    uint16_t mkey_lease_s, mkey_violations;
    uint8_t mkey_protection, link_down_default, subnet_timeout, init_type_reply;
    uint8_t local_phy_errors, overrun_errors;
    bool filters_raw_inbound, filters_raw_outbound;
};

static inline bool port_has_lid(const struct port_info *port, unsigned lid)
{
    return port->lid && lid >> port->lmc == (unsigned)port->lid >> port->lmc;
}

struct switch_info {
    uint32_t linear_table, multicast_table; /* Offsets: see the accessors. */
    uint16_t linear_entries;                /* How many the table holds so far. */
    uint16_t linear_top;                    /* LIDs above it have no route. */
    bool port_state_change;                 /* The fabric sets it when a link comes or goes. */

    /* The fabric only keeps these. */
    uint16_t multicast_top;
    uint8_t life_time, default_port, default_multicast_port, default_multicast_other_port;
};

struct node_info {
    uint64_t guid, system_guid;
    uint32_t first_port;
    uint8_t port_count;
    bool is_switch;
    bool removed; /* An adapter that a fault took out of its host. */
    struct switch_info switch_info;
    char description[64]; /* Not terminated when full. */

    /* The fabric only keeps these, for the management agents. */
    uint32_t vendor_id;
    uint16_t device_id;
    uint8_t type; /* NodeInfo:NodeType. */
    bool enhanced_port0, led_on;
};

/* They count in 64 bits: a reader clamps each to its field's width. */
enum port_counter {
    COUNTER_XMIT_BYTES, /* PortXmitData is a quarter of it. Like that, it leaves the VCRC out. */
    COUNTER_XMIT_PACKETS,
    COUNTER_XMIT_UNICAST,
    COUNTER_XMIT_MULTICAST,
    COUNTER_RCV_BYTES,
    COUNTER_RCV_PACKETS,
    COUNTER_RCV_UNICAST,
    COUNTER_RCV_MULTICAST,
    COUNTER_XMIT_WAIT, /* In ticks of one byte's time on one lane. */
    COUNTER_SYMBOL_ERRORS,
    COUNTER_LINK_ERROR_RECOVERIES,
    COUNTER_LINK_DOWNED,
    COUNTER_RCV_ERRORS,
    COUNTER_RCV_REMOTE_PHYSICAL_ERRORS,
    COUNTER_RCV_SWITCH_RELAY_ERRORS,
    COUNTER_XMIT_DISCARDS,
    COUNTER_XMIT_CONSTRAINT_ERRORS,
    COUNTER_RCV_CONSTRAINT_ERRORS,
    COUNTER_LOCAL_LINK_INTEGRITY_ERRORS,
    COUNTER_BUFFER_OVERRUNS,
    COUNTER_VL15_DROPPED,
    /* Why PortXmitDiscards rose. */
    COUNTER_INACTIVE_DISCARDS,
    COUNTER_MTU_DISCARDS,
    COUNTER_HOQ_DISCARDS,
    PORT_COUNTERS
};

struct vl_weight {
    uint8_t vl, weight; /* In blocks of 64 bytes. */
};

struct vl_arbitration {
    struct vl_weight low[VL_ARBITRATION_ENTRIES], high[VL_ARBITRATION_ENTRIES];
};

struct fabric_state {
    /* Grows with every change that could make a traced path stale. */
    _Atomic uint64_t epoch;
    uint64_t nodes, ports, counters; /* Offsets of the arrays. */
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

/* Indexed by enum port_counter. Up to date after fabric_settle_counters(), which only the server can call. */
static inline uint64_t *port_counters(const struct arena *arena, uint32_t port)
{
    return (uint64_t *)arena_at(arena, fabric_state(arena)->counters) + (size_t)port * PORT_COUNTERS;
}

/* An empty or missing entry is 0, or all zeroes. At first there is P_Key 0xffff and the port's own GUID. */
uint16_t port_pkey(const struct arena *arena, uint32_t port, unsigned index);
uint64_t port_guid(const struct arena *arena, uint32_t port, unsigned index);

/* On RoCE, entry 0 is link-local and entry 1 is the IPv4-mapped address. Both are RoCEv2. */
void port_gid(const struct arena *arena, uint32_t port, unsigned index, uint8_t gid[16]);

/* The MAC address of a RoCE port, from which its link-local GID is made. */
void port_mac(const struct arena *arena, uint32_t port, uint8_t mac[6]);

/* For packets that leave by `port`, having come in by port number `input` (0 on an adapter). */
uint8_t port_sl_to_vl(const struct arena *arena, uint32_t port, unsigned input, unsigned sl);
const struct vl_arbitration *port_vl_arbitration(const struct arena *arena, uint32_t port);

/* The linear table's entry, whatever LinearFDBTop is: a port number, or SWITCH_NO_ROUTE. */
static inline uint8_t switch_route(const struct arena *arena, const struct node_info *node, unsigned lid)
{
    const uint8_t *table = arena_at(arena, node->switch_info.linear_table);

    return lid < node->switch_info.linear_entries ? table[lid] : SWITCH_NO_ROUTE;
}

/* How many positions a switch's ports take up in its multicast table. */
static inline unsigned switch_multicast_words(const struct node_info *node)
{
    return node->port_count / 16U + 1;
}

/* Bit n stands for port number 16 * position + n. */
uint16_t switch_multicast_mask(const struct arena *arena, const struct node_info *node, unsigned lid,
                               unsigned position);

/*
 * Follows a directed route from `port`, leaving by the port numbers path[1] to path[hop_count], and fills
 * the same entries of return_path unless that is nullptr. Returns the port by which an SMP would arrive
 * (`port` itself after no hop). Returns IB_NONE if it would not, or if a port on the way is watched: then
 * send it as a packet, and the fabric decides.
 */
uint32_t fabric_follow_route(const struct arena *arena, uint32_t port, const uint8_t *path,
                             unsigned hop_count, uint8_t *return_path);

/* Both name one valid partition, and at least one is a full member. */
static inline bool pkeys_match(uint16_t a, uint16_t b)
{
    return (a & 0x7fff) && (a & 0x7fff) == (b & 0x7fff) && ((a | b) & PKEY_FULL);
}
