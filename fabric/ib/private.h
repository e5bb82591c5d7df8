/* What the fabric's own files share. */
#pragma once

#include "fabric/fault/network.h"
#include "fabric/ib/border.h"
#include "fabric/trunk/parts.h"

struct packet_queue {
    struct packet *head, *tail;
};

static inline void packet_queue_push(struct packet_queue *queue, struct packet *packet)
{
    packet->next = nullptr;
    *(queue->head ? &queue->tail->next : &queue->head) = packet;
    queue->tail = packet;
}

static inline struct packet *packet_queue_pop(struct packet_queue *queue)
{
    struct packet *packet = queue->head;

    if (packet)
        queue->head = packet->next;
    return packet;
}

static inline void packet_queue_free(struct packet_queue *queue)
{
    while (queue->head)
        packet_free(packet_queue_pop(queue));
}

enum loss {
    LOSS_NONE,
    LOSS_OUTPUT_INACTIVE,
    LOSS_INPUT_INACTIVE,
    LOSS_UNKNOWN_GID,
    LOSS_NO_ROUTE,
    LOSS_ROUTED_BACK,
    LOSS_ROUTING_LOOP,
    LOSS_WRONG_LID,
    LOSS_SWITCH_HAS_NO_QP,
    LOSS_MTU,
    LOSS_NO_VL,
    LOSS_PKEY_INBOUND,
    LOSS_PKEY_OUTBOUND,
    LOSS_HOQ_LIFETIME,
    LOSS_QUEUE_FULL,
};

struct last_loss {
    GString *cause;
    uint64_t epoch;
    uint32_t port;
    uint16_t dlid;
    enum loss loss;
};

struct fabric {
    const struct topology *topology;
    struct fabric_options options;
    struct arena *arena;
    struct clock *clock;
    struct journal *journal;
    struct capture *capture;

    struct fabric_state *state; /* These three point into the arena. */
    struct node_info *nodes;
    struct port_info *ports;

    struct endpoint *endpoints[ENDPOINT_CLASSES];
    GPtrArray *observers;
    struct fabric_totals totals;
    struct last_loss last_loss;
    GHashTable *ports_by_gid; /* Made on demand, and dropped when a GID changes. */
    GHashTable *delayed;      /* The packets that a fault holds back. */

    struct network network;
    struct port_faults *port_faults;
    struct instant *instant;
    struct timed *timed; /* nullptr unless wires take time. */
    struct roce *roce;   /* nullptr on InfiniBand. */

    struct border *border;          /* nullptr with no trunk. */
    struct fabric_gateway *gateway; /* Or nullptr. */
    bool congested;
    bool absent_parts[MAX_PARTS];
};

static inline bool is_management(const struct headers *headers)
{
    return headers->transport == TRANSPORT_UD && headers->dest_qp <= 1;
}

static inline bool is_multicast(const struct headers *headers)
{
    return headers->dlid >= LID_MULTICAST_FIRST && headers->dlid != LID_PERMISSIVE;
}

static inline struct node_info *node_of(const struct fabric *fabric, uint32_t port)
{
    return &fabric->nodes[fabric->ports[port].node];
}

static inline bool is_end_port(const struct fabric *fabric, uint32_t port)
{
    return node_of(fabric, port)->is_switch == (fabric->ports[port].number == 0);
}

/* fabric.c */

void fabric_new_epoch(struct fabric *fabric);
uint32_t fabric_allocate(struct fabric *fabric, size_t bytes);
void fabric_announce_writable(struct fabric *fabric, uint32_t port);

/* Counts packets out of `port`, and into `peer` unless that is IB_NONE. */
void count_crossing(struct fabric *fabric, uint32_t port, uint32_t peer, uint64_t packets,
                    uint64_t wire_bytes, bool multicast);

/* tables.c */

uint8_t *routes_grow(struct fabric *fabric, uint32_t node, unsigned entries);

/* link.c */

void link_init(struct fabric *fabric, uint32_t port);
/* Brings both ends into line with the faults and the ports' settings. */
void link_update(struct fabric *fabric, uint32_t port);

/* loss.c */

/* Each takes the packet, counts it, and tells the journal and the sender why it was lost at `port`. */
void lose(struct fabric *fabric, struct packet *packet, uint32_t port, enum loss loss);
void lose_to_fault(struct fabric *fabric, struct packet *packet, uint32_t port, const struct fault *fault);

/* forward.c: what ports and switches do with a packet, whether or not wires take time. */

/*
 * These two return the port by which the packet is to leave, having set its VL; or IB_NONE if they have
 * delivered or lost it. Further copies of a multicast packet go to the wires directly.
 */
uint32_t forward_from_source(struct fabric *fabric, struct packet *packet);
uint32_t forward_arrival(struct fabric *fabric, uint32_t port, struct packet *packet);

/* cable.c */

/* The ways in which a packet reaches the far end of a cable. */
struct passage {
    struct packet *packet, *duplicate; /* Either may be nullptr. */
    uint64_t delay_ns;
};

/* Takes the packet across the cable of `port`, through any faults, and counts it. */
struct passage cable_cross(struct fabric *fabric, uint32_t port, struct packet *packet);

/* Holds the packet, and then calls `arrive` with it. */
void cable_delay(struct fabric *fabric, uint32_t peer, struct packet *packet, uint64_t delay_ns,
                 void (*arrive)(struct fabric *fabric, uint32_t port, struct packet *packet));
void cable_free_delayed(struct fabric *fabric);
uint64_t cable_packet_kinds(const char *word);
uint64_t cable_roce_packet_kinds(const char *word);
uint64_t cable_empty_kinds(void);

/* instant.c: wires that take no time. The timed fabric uses them too, for what never reaches a cable. */

struct instant *instant_new(struct fabric *fabric);
void instant_free(struct instant *instant);
bool instant_can_send(struct instant *instant, uint32_t port);
void instant_send(struct instant *instant, struct packet *packet);
void instant_transmit(struct instant *instant, uint32_t port, struct packet *packet);

/* Takes a packet that has left another part by `port`. */
void instant_import(struct instant *instant, uint32_t port, struct packet *packet);
/* Wakes the senders that were held back, if the reason has passed. */
void instant_release_senders(struct instant *instant);

/* border.c */

static inline unsigned border_part_of(const struct fabric *fabric, uint32_t port)
{
    return fabric->border->parts[fabric->ports[port].node];
}

/* Whether the cable is down because the part at one of its ends is absent. */
bool border_cuts(const struct fabric *fabric, uint32_t port, uint32_t peer);
/* Whether the cable of another part's port leads here. One that has just been moved takes its packets along.
 */
bool border_admits(const struct fabric *fabric, uint32_t port);
/* For a packet that has reached the foreign port `peer`. If that fails it is lost; else the caller frees it.
 */
bool border_export(struct fabric *fabric, uint32_t peer, struct packet *packet);
/* These tell the packet's source, or the port, if it is foreign. */
void border_report_loss(struct fabric *fabric, const struct packet *packet, const char *cause);
void border_report_corrupt(struct fabric *fabric, uint32_t port);

/* timed.c */

struct timed *timed_new(struct fabric *fabric);
void timed_free(struct timed *timed);
bool timed_can_send(struct timed *timed, uint32_t port, uint8_t vl);
void timed_transmit(struct timed *timed, uint32_t port, struct packet *packet);
/* Takes a packet that has left another part by `port`. */
void timed_import(struct timed *timed, uint32_t port, struct packet *packet);
void timed_settle_counters(struct timed *timed);
void timed_link_changed(struct timed *timed, uint32_t port);

/* roce.c: an Ethernet fabric finds its own routes. Stand-in LIDs let it share the forwarding code. */

struct roce *roce_new(struct fabric *fabric);
void roce_free(struct roce *roce);
void roce_forget_routes(struct roce *roce);
uint16_t roce_lid(const struct roce *roce, uint32_t port);
uint32_t roce_port(const struct roce *roce, unsigned lid);
uint8_t roce_find_route(struct roce *roce, uint32_t node, unsigned lid);
bool roce_floods(struct roce *roce, uint32_t port);

/* port_faults.c: faults that change what a port holds. */

struct port_faults *port_faults_new(struct fabric *fabric, struct faults *faults);
void port_faults_free(struct port_faults *port_faults);
/* While a fault holds a port's P_Key table, the manager writes to the one that this returns. Else nullptr. */
uint16_t *port_faults_hidden_pkeys(struct port_faults *port_faults, uint32_t port);
/* The most recent fault of this kind that is in force on the port's cable, or nullptr. */
const struct fault *port_faults_find(struct port_faults *port_faults, enum fault_kind kind, uint32_t port);
/* The fault that took this LID from its port, or nullptr. */
const struct fault *port_faults_took_lid(struct port_faults *port_faults, unsigned lid);
