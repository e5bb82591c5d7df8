/*
 * The HCA's objects, as both server and guests see them. The tables are in the arena's trusted zone and only
 * the server writes them. What the data path changes is in guards (see txn.h), which the tables refer to.
 */
#pragma once

#include "emu/hca/shared/ring.h"
#include "fabric/ib/packet.h"
#include "fabric/ib/state.h"

/* Slots in each table, for the whole fabric. A QP number or a key is its slot plus a generation. */
enum {
    QP_SLOTS = 1 << 18,
    CQ_SLOTS = 1 << 18,
    SRQ_SLOTS = 1 << 16,
    KEY_SLOTS = 1 << 20,
    AH_SLOTS = 1 << 20,
    KEY_TAG_BITS = 8,
};

enum {
    PSN_MASK = 0xffffff,
    QPN_MASK = 0xffffff,
    MTU_MAX_BYTES = 4096
};
#define HCA_MAX_MESSAGE_BYTES (UINT32_C(1) << 30)

/* A guard's place in the arena, in cache lines. The server moves a guard away from a stalled holder. */
typedef _Atomic uint32_t guard_ref;

/* A path that is known to be clean, for as long as `epoch` is the fabric's. */
struct route {
    _Atomic uint64_t epoch; /* 0 if it is not clean. */
    uint32_t destination;
    uint16_t dlid, slid, pkey;
    uint8_t mtu;
};

struct address {
    struct route route;
    uint32_t port;
    uint16_t dlid;
    uint8_t path_bits, sl;
    bool has_grh;
    struct global_route grh;
};

/* What went by the express path, and is yet to be added to the ports' counters. It only grows. */
struct traffic {
    uint64_t packets, wire_bytes;
};

struct qp {
    alignas(64) uint32_t qpn; /* 0 in a free slot. */
    uint32_t context, process, pd;
    guard_ref requester, responder;
    guard_ref claim;                   /* With an SRQ: the request that this QP has taken from it. */
    uint32_t send_cq, receive_cq, srq; /* Slots. No SRQ is 0. */
    uint32_t host;
    uint32_t dest_qp, qkey;
    uint8_t state, transport, mtu, access;
    uint8_t pkey_index, max_responder_reads;
    bool signal_all, retries_rnr_forever;
    struct ring sq, rq;
    struct address address; /* A UD QP uses only the port. */
};

/* The guarded states. */
struct requester {
    uint32_t next; /* The oldest request that is not complete, and its first PSN. */
    uint32_t psn;
    uint32_t unreported; /* Requests completed since the last CQE: they keep their slots until the next. */
    bool on_wire;        /* The server is sending packets, which nothing may overtake. */
    struct traffic traffic;
};

struct receive_cursor {
    uint32_t next;
    uint32_t known_end; /* Spares most messages a look at the ring's index, which another core writes. */
};

struct responder {
    uint32_t psn, msn;
    uint32_t received_bytes; /* Of the message in progress. */
    uint32_t write_rkey, write_bytes;
    uint16_t in_progress; /* OP_IS_SEND, OP_IS_WRITE or 0. */
    bool claimed;         /* The claim guard holds a request. */
    bool established;     /* Something has arrived since the QP was reset. */
    bool starved;         /* The last message found no request. */
    uint64_t write_address;
    uint64_t staged_until; /* The CQ position after its last staged message, or 0. */
    struct receive_cursor cursor;
    struct traffic traffic;
};

struct srq {
    alignas(64) uint32_t pd;
    uint32_t limit;
    guard_ref cursor;
    struct ring ring;
};

struct cq {
    alignas(64) uint32_t context; /* 0 in a free slot. */
    uint32_t process;
    guard_ref producer, consumer;
    _Atomic uint64_t ring;
    uint32_t ring_bytes; /* A power of two. */
    uint32_t depth;
    uint64_t salt;
    uint32_t channel; /* An id, or 0. */

    bool may_stage, ignores_overrun;
    uint32_t generation;
    uint64_t user_handle;
};

enum cq_arm {
    ARM_NONE,
    ARM_SOLICITED,
    ARM_ANY
};

/* Positions count bytes and never wrap. */
struct cq_producer {
    uint64_t tail, known_head;
    uint32_t pushed, known_taken;
    uint32_t events;   /* Fired so far. */
    uint32_t notifier; /* The executor that owes the channel the last one. */
    uint8_t arm;
    bool overrun;
    bool watched; /* The server knows that guests are adding to this CQ. */
};

struct cq_consumer {
    uint64_t head;
    uint64_t placed; /* Staged bytes before this position are in the program's buffers. */
    uint32_t taken;
};

/* What a CQ's channel carries for each event. */
struct cq_token {
    uint32_t slot, generation;
};

enum key_kind {
    KEY_REGION,
    KEY_WINDOW_1,
    KEY_WINDOW_2
};

struct key {
    alignas(64) _Atomic uint32_t key; /* 0 while it grants nothing. */
    uint32_t pd;
    uint32_t access;
    uint32_t bound_qpn; /* Of a type 2 window. */
    uint8_t kind;
    uint64_t iova, bytes, address;
};

struct ah {
    alignas(64) uint32_t pd;
    struct address address;
};

/* These are in the writable zone, by the same slots. The server trusts nothing in them. */
struct qp_flags {
    _Atomic bool doorbell_pending;
    bool blocks_own_multicast;
};

/* In events_read, once the CQ is being destroyed. */
#define EVENTS_CLOSED UINT32_MAX

struct cq_flags {
    alignas(64) _Atomic bool polling, batching; /* Locks among the owner's threads. */
    _Atomic bool owner_waits; /* For a peer's receive request, so it will post none of its own meanwhile. */
    _Atomic bool seen_empty;  /* By the last poll, with no event or arming since. */
    _Atomic uint32_t events_read;
    struct ibv_wc current; /* Between ibv_start_poll and ibv_end_poll. */
};

struct ah_traffic {
    _Atomic uint64_t packets, wire_bytes;
};

enum {
    CHANNEL_SLOTS = 1 << 10
};

/* Lets a reader spin with no system call. Channels may share one, so the counts are only hints. */
struct channel_flags {
    alignas(64) _Atomic uint32_t written, read;
    /* 0, or channel_awaited() while a reader spins, until a writer hands it a token here instead of by the
     * pipe. */
    _Atomic uint64_t handoff;
};

/* No token looks like this, as no CQ has slot 0. */
static inline uint64_t channel_awaited(uint32_t channel)
{
    return (uint64_t)channel << 32;
}

enum {
    SHARE_SLOTS = 4096
};

/* Who has a share. Any other holder is the executor that is copying it. */
enum {
    SHARE_NONE,
    SHARE_OFFERED,
    SHARE_DONE
};
#define SHARE_BARRED UINT32_MAX /* From its sender's eviction until it resumes. */

/* The part of a large copy that an executor offers to the other process: see guest/shared_copy.c. */
struct share {
    alignas(64) _Atomic uint64_t state; /* The offer's serial number, above its holder. */
    struct share_terms {
        uint32_t sender, target; /* Processes. */
        uint64_t sender_address, target_address;
        uint32_t bytes;
        bool reading;
    } terms;
    /* By process, not by executor: who has an offer for it, or 0. Only a hint. */
    alignas(64) _Atomic uint32_t help_wanted;
};

/* Offsets, under ARENA_ROOT_HCA. */
struct hca_root {
    uint64_t qps, cqs, srqs, keys, ahs, atomic_locks;
    uint64_t qp_flags, cq_flags, watched_cqs, ah_traffic, channel_flags, shares;
};

struct hca_tables {
    const struct arena *arena;
    const struct fabric_state *fabric;
    struct qp *qps;
    struct cq *cqs;
    struct srq *srqs;
    struct key *keys;
    struct ah *ahs;
    guard_ref *atomic_locks; /* By host, since its processes may share memory. */
    struct qp_flags *qp_flags;
    struct cq_flags *cq_flags;
    /* A bit for each CQ, set at least while its producer is `watched`. Only those can hold staged bytes. */
    _Atomic uint64_t *watched_cqs;
    struct ah_traffic *ah_traffic;
    struct channel_flags *channel_flags;
    struct share *shares;
};

static inline struct hca_tables hca_tables(const struct arena *arena)
{
    const struct hca_root *root = arena_root(arena, ARENA_ROOT_HCA);

    return (struct hca_tables){
        arena,
        fabric_state(arena),
        arena_at(arena, root->qps),
        arena_at(arena, root->cqs),
        arena_at(arena, root->srqs),
        arena_at(arena, root->keys),
        arena_at(arena, root->ahs),
        arena_at(arena, root->atomic_locks),
        arena_at(arena, root->qp_flags),
        arena_at(arena, root->cq_flags),
        arena_at(arena, root->watched_cqs),
        arena_at(arena, root->ah_traffic),
        arena_at(arena, root->channel_flags),
        arena_at(arena, root->shares),
    };
}

static inline struct qp *qp_find(const struct hca_tables *tables, uint32_t qpn)
{
    struct qp *qp = &tables->qps[qpn % QP_SLOTS];

    return qpn && qp->qpn == qpn ? qp : nullptr;
}

static inline void mark_cq_watched(const struct hca_tables *tables, uint32_t slot, bool watched)
{
    if (watched)
        tables->watched_cqs[slot / 64] |= UINT64_C(1) << slot % 64;
    else
        tables->watched_cqs[slot / 64] &= ~(UINT64_C(1) << slot % 64);
}

static inline const struct ring *qp_receive_ring(const struct hca_tables *tables, const struct qp *qp)
{
    return qp->srq ? &tables->srqs[qp->srq].ring : &qp->rq;
}

static inline _Atomic uint32_t *help_wanted_of(const struct hca_tables *tables, uint32_t process)
{
    return &tables->shares[process % SHARE_SLOTS].help_wanted;
}

static inline struct channel_flags *channel_flags_of(const struct hca_tables *tables, uint32_t channel)
{
    return &tables->channel_flags[channel % CHANNEL_SLOTS];
}

static inline struct key *key_slot(const struct hca_tables *tables, uint32_t key)
{
    return &tables->keys[(key >> KEY_TAG_BITS) % KEY_SLOTS];
}

static inline bool route_is_clean(const struct hca_tables *tables, const struct route *route)
{
    /* Off by one, so that no epoch of the fabric's is 0. */
    return route->epoch == tables->fabric->epoch + 1;
}

/* How far `a` is ahead of `b`: negative if it is behind. */
static inline int32_t psn_diff(uint32_t a, uint32_t b)
{
    return (int32_t)((a - b) << 8) >> 8;
}

/* How many PSNs lie from `from` up to `to`. */
static inline uint32_t psn_distance(uint32_t from, uint32_t to)
{
    return (to - from) & PSN_MASK;
}

static inline uint32_t psn_add(uint32_t psn, uint32_t packets)
{
    return (psn + packets) & PSN_MASK;
}
