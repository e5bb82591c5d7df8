/* What the timed fabric's own files share. */
#pragma once

#include "fabric/ib/private.h"
#include "fabric/ib/wheel.h"

enum {
    PROPAGATION_NS = 10, /* Two metres of cable. */
    SWITCH_LATENCY_NS = 100,
    BLOCK_BYTES = 64,
    BUFFER_BLOCKS = 512, /* Of each VL, at each input of a switch. */
    LANE_MANAGEMENT = DATA_VLS,
    LANES,
};

enum event_kind {
    EVENT_ARRIVAL,  /* `amount` is how many ns the tail is behind. */
    EVENT_ELIGIBLE, /* Enough of the packet is in for a faster output to start. */
    EVENT_OVERFLOW,
    EVENT_SERVICE,
    EVENT_CREDIT, /* `amount` is in blocks. */
};

/*
 * One VL of one output. Its packets still lie in the buffers of the inputs that they came by: transit.port
 * and transit.vl name the output, one hop back, to which each owes its credits.
 */
struct lane {
    struct packet_queue queue;
    uint32_t head_since_ns; /* Wraps, which the longest lifetime allows. */
    uint16_t blocks_owed;   /* By the switch at the far end. */
    uint16_t length;
};

/* One direction of a cable. All that a packet on VL0 needs is in this cache line. */
struct wire {
    alignas(64) struct lane first_lane;
    uint64_t free_at_ps;
    uint64_t uncounted_bytes, uncounted_wait_ps;
    uint32_t uncounted_packets;
    uint32_t peer;
    uint32_t byte_time; /* In 256ths of a picosecond. */
    uint16_t backlog;   /* A bit for each lane that has packets. */
    bool service_posted : 1, starved : 1, refused : 1, watchdog_running : 1;
    bool down : 1, watched : 1, to_switch : 1;
    bool listed : 1; /* Among those that have something uncounted. */
    bool foreign : 1;
};

struct arbiter_table {
    uint8_t entry;
    int weight_left;
};

/* One VL of a wire between two parts, as either end counts it. */
struct border_lane {
    uint32_t total_blocks; /* Sent, or received. Wraps. */
    uint32_t held_blocks;  /* In the receiver's buffer. The sender also counts those on their way. */
};

/* The rest of a wire, made when it is first needed. */
struct wire_extras {
    struct timer watchdog;
    struct timed *timed;
    uint32_t port;
    struct lane lanes[LANES - 1];
    struct arbiter_table high, low;
    uint32_t high_bytes; /* Sent since the low table last had its turn. */
    struct border_lane border_lanes[DATA_VLS];
};

struct timed {
    struct fabric *fabric;
    struct timer timer;
    uint64_t now_ns;  /* It lags the clock's when a live run cannot keep up. */
    uint64_t next_ns; /* What the timer is set for. */
    bool running;
    const struct wheel_chunk *prefetched;
    GArray *uncounted; /* Ports. */
    struct wire *wires;
    struct wire_extras **extras;
    struct wheel wheel;
};

/* timed.c */
struct wire_extras *wire_extras(struct timed *timed, uint32_t port);
/* Loses the packet at the head of a lane, from outside the wheel. */
void timed_discard_head(struct timed *timed, uint32_t port, unsigned lane, enum loss loss);
void timed_serve_soon(struct timed *timed, uint32_t port);

static inline struct lane *wire_lane(struct timed *timed, uint32_t port, unsigned lane)
{
    return lane ? &wire_extras(timed, port)->lanes[lane - 1] : &timed->wires[port].first_lane;
}

static inline unsigned packet_blocks(const struct packet *packet)
{
    return (packet->transit.wire_bytes + BLOCK_BYTES - 1U) / BLOCK_BYTES;
}

static inline bool lane_can_send(const struct lane *lane)
{
    return lane->queue.head && lane->blocks_owed + packet_blocks(lane->queue.head) <= BUFFER_BLOCKS;
}

/* arbiter.c: the lane whose turn it is, or LANES if none can send. */
unsigned arbitrate(struct timed *timed, uint32_t port);

/* border_credits.c. `port` is always the sending end. */

/* The packet has gone into the trunk. */
void border_credits_spend(struct timed *timed, uint32_t port, const struct packet *packet);
/* It has come out of the trunk. Returns the credit that it owes, for border_credits_release(). */
struct event border_credits_hold(struct timed *timed, uint32_t port, const struct packet *packet);
void border_credits_release(struct timed *timed, const struct event *credit);
void border_credits_link_changed(struct timed *timed, uint32_t port);

/* prefetch.c */
void prefetch_events(struct timed *timed, const struct wheel_chunk *chunk);

/* watchdog.c: enforces the head-of-queue lifetime, and names credit loops. */
void watchdog_start(struct timed *timed, uint32_t port);
