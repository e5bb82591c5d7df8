/* The InfiniBand or RoCE fabric: cables and switches that carry packets between end ports. */
#pragma once

#include "fabric/base/clock.h"
#include "fabric/base/journal.h"
#include "fabric/ib/packet.h"
#include "fabric/ib/state.h"
#include "fabric/topology/topology.h"

struct capture;
struct fabric;
struct fault;
struct faults;

struct fabric_options {
    uint8_t mtu; /* An enum ibv_mtu. */
    bool roce;
    bool timed; /* Model rates, latency, credits and queues. Otherwise a wire takes no time. */
    uint64_t seed;
};

/* Borrows all that it is given. InfiniBand links start in Init with no LID; RoCE links start Active. */
struct fabric *fabric_new(const struct topology *topology, const struct fabric_options *options,
                          struct arena *arena, struct clock *clock, struct journal *journal);
void fabric_free(struct fabric *fabric);

/* From now on the faults act on this fabric. They must outlive it. */
void fabric_use_faults(struct fabric *fabric, struct faults *faults);

/* From now on each packet goes into the capture as it leaves its source. Borrows it. */
void fabric_use_capture(struct fabric *fabric, struct capture *capture);

/* An end port takes management packets (QP0 and QP1) and data through different parts. */
enum endpoint_class {
    ENDPOINT_MANAGEMENT,
    ENDPOINT_DATA,
    ENDPOINT_CLASSES
};

/* Caller-owned. Calls come from the clock, never from inside fabric_send. Any but `receive` may be nullptr.
 */
struct endpoint {
    /* Takes the packet, which arrived at `port`. For a switch's own LID, that is the port it came in by. */
    void (*receive)(struct endpoint *endpoint, uint32_t port, struct packet *packet);
    /* The fabric dropped it. `cause` reads "leaf0/P2, down since 2.000 s (fault 1)". Borrows both. */
    void (*lost)(struct endpoint *endpoint, const struct packet *packet, const char *cause);
    /* fabric_can_send() has turned true for this port. */
    void (*writable)(struct endpoint *endpoint, uint32_t port);
    /* The packet is about to be received: a chance to prefetch. `round` counts up from 0. */
    void (*expect)(struct endpoint *endpoint, const struct packet *packet, unsigned round);
    /* It has left its source's instance by a trunk. Borrows it. */
    void (*left)(struct endpoint *endpoint, const struct packet *packet);
    /* For data only: the fault holds it back as it leaves `port`. Borrows it. */
    void (*delayed)(struct endpoint *endpoint, const struct packet *packet, uint32_t port,
                    const struct fault *fault);
};

/* Such as "leaf0/P2, delaying since 2.000 s (fault 1)". The caller frees it. */
char *fabric_fault_cause(const struct fabric *fabric, uint32_t port, const struct fault *fault);

void fabric_attach(struct fabric *fabric, enum endpoint_class which, struct endpoint *endpoint);

/* Whether the port's queue for this service level is short enough to take more. Advice, not a rule. */
bool fabric_can_send(struct fabric *fabric, uint32_t port, uint8_t sl);

/*
 * Takes the packet, always. One for the port's own LID loops back. One with a GRH and DLID 0, and any on
 * RoCE, is routed by its destination GID. A multicast packet also loops back to its own port. SLID 0 stands
 * for the port's LID, and a value below 2^LMC for its path bits. A packet for QP0 travels on VL15.
 *
 * A switch sends from its port 0. But a packet for LID_PERMISSIVE, a directed-route SMP, may leave by any
 * port: it crosses that one cable, and is received at the other end.
 */
void fabric_send(struct fabric *fabric, uint32_t port, struct packet *packet);

enum {
    PATH_MAX_HOPS = 64
};

/* Where packets go, by the forwarding tables as they stand in one epoch. */
struct path {
    uint32_t destination;
    uint16_t dlid, slid; /* As the destination sees them. */
    uint8_t mtu;         /* The smallest on the way. */
    uint8_t hop_count;
    uint32_t hops[PATH_MAX_HOPS]; /* The ports that packets leave by. */
};

/*
 * Whether such packets would reach one end port with nothing on the way that must see each of them: no
 * fault, capture or trunk, and no timing. If so they may skip the fabric, and fabric_count() stands in.
 */
bool fabric_trace(struct fabric *fabric, uint32_t port, const struct headers *headers, struct path *path);
void fabric_count(struct fabric *fabric, const uint32_t *hops, unsigned hop_count, uint64_t packets,
                  uint64_t wire_bytes);

enum port_change {
    PORT_CHANGED_STATE = 1 << 0, /* It became Active, or stopped being so. */
    PORT_CHANGED_LINK = 1 << 1,  /* The physical link came up or went down. */
    PORT_CHANGED_LID = 1 << 2,
    PORT_CHANGED_PKEYS = 1 << 3,
    PORT_CHANGED_GIDS = 1 << 4,
    PORT_CHANGED_SM = 1 << 5,
    PORT_CHANGED_REREGISTER = 1 << 6,
    PORT_CHANGED_CAPABILITIES = 1 << 7,
    PORT_CHANGED_REMOVED = 1 << 8, /* Its adapter was taken out of the host. */
};

/* Caller-owned. Any member may be nullptr. */
struct fabric_observer {
    void (*port_changed)(struct fabric_observer *observer, uint32_t port, unsigned changes);
    /* Counters are about to be read or reset: call fabric_count() for all that skipped the fabric. */
    void (*settle_counters)(struct fabric_observer *observer);
    /* The port has refused a packet for its P_Key, or else its Q_Key. */
    void (*bad_key)(struct fabric_observer *observer, uint32_t port, const struct headers *headers,
                    bool is_qkey);
    /* An end port sends it. */
    void (*packet_sent)(struct fabric_observer *observer, uint32_t port, const struct packet *packet);
    void (*packet_lost)(struct fabric_observer *observer, const struct packet *packet);
};

void fabric_observe(struct fabric *fabric, struct fabric_observer *observer);
void fabric_unobserve(struct fabric *fabric, struct fabric_observer *observer);

/* Whoever edits the state calls this: it starts a new epoch and tells the observers. `changes` may be 0. */
void fabric_port_changed(struct fabric *fabric, uint32_t port, unsigned changes);

/* For an adapter that refuses a packet: PortInfo's violation counters. */
void fabric_count_pkey_violation(struct fabric *fabric, uint32_t port, const struct headers *headers);
void fabric_count_qkey_violation(struct fabric *fabric, uint32_t port, const struct headers *headers);

/* The end port that has this GID, or IB_NONE. */
uint32_t fabric_find_gid(struct fabric *fabric, const uint8_t gid[16]);

/* Gives a RoCE port its IPv4-mapped GID. The address is in host byte order. */
void fabric_set_address(struct fabric *fabric, uint32_t port, uint32_t ipv4);

/* Caller-owned: the way from a RoCE fabric to the addresses of an IPv4 subnet that none of its ports has. */
struct fabric_gateway {
    uint32_t port; /* Packets for them go to this end port, and theirs are sent from it. */
    uint32_t network, netmask;
    /* Borrows the packet. */
    void (*forward)(struct fabric_gateway *gateway, const struct packet *packet);
};

void fabric_use_gateway(struct fabric *fabric, struct fabric_gateway *gateway);
bool fabric_is_outside(struct fabric *fabric, const uint8_t gid[16]);

/*
 * Links. These tell the observers, for both ends of the cable. A link trains in no time, to the best width
 * and speed that both ends have enabled, and then stands in Init.
 */

/* Init to Armed, Armed to Active, or any to Down, which retrains. Returns false for any other step. */
bool fabric_set_port_state(struct fabric *fabric, uint32_t port, enum port_state state);
/* PortPhysicalState Polling: enables the port, and takes its link down and up again. */
void fabric_retrain_link(struct fabric *fabric, uint32_t port);
void fabric_disable_link(struct fabric *fabric, uint32_t port);

/* Tables. These start a new epoch, and tell the observers if P_Keys or GIDs changed. Ranges must be valid. */

void fabric_set_pkeys(struct fabric *fabric, uint32_t port, unsigned first, const uint16_t *pkeys,
                      unsigned count);
/* Entry 0 cannot be set. */
void fabric_set_guid(struct fabric *fabric, uint32_t port, unsigned index, uint64_t guid);
void fabric_set_sl_to_vl(struct fabric *fabric, uint32_t port, unsigned input,
                         const uint8_t vls[SERVICE_LEVELS]);
void fabric_set_vl_arbitration(struct fabric *fabric, uint32_t port, const struct vl_arbitration *table);

/*
 * A switch's linear table, indexed by LID, to be written at once. It holds at least `entries`, at most
 * LID_MULTICAST_FIRST, and new ones are SWITCH_NO_ROUTE. Set switch_info.linear_top as well.
 */
uint8_t *fabric_edit_routes(struct fabric *fabric, uint32_t node, unsigned entries);
void fabric_set_multicast_mask(struct fabric *fabric, uint32_t node, unsigned lid, unsigned position,
                               uint16_t mask);

/* Call it before reading port_counters(), or resetting one by writing 0 to it. */
void fabric_settle_counters(struct fabric *fabric);

/* What end ports have received from the fabric, management aside. No reset touches it. */
struct fabric_totals {
    uint64_t packets, wire_bytes;
    uint64_t packet_hops; /* Cables crossed, by any packet. */
    uint64_t lost_packets;
    uint64_t credit_loops; /* How often one was found. The journal names their ports. */
};

struct fabric_totals fabric_totals(struct fabric *fabric);
