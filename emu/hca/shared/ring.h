/* Work queues as the HCA sees them. Their layout is the provider's, and emu/kernel alone knows it. */
#pragma once

#include "emu/hca/shared/memory.h"
#include "fabric/base/arena.h"

#include <infiniband/verbs.h>

enum {
    HCA_MAX_SGE = SPANS_MAX,
    HCA_MAX_INLINE = 824,
    HCA_MAX_WR = 32768
};

/* rdma-core names this opcode only from version 44. */
enum {
    WR_ATOMIC_WRITE = 15,
    WC_ATOMIC_WRITE = 9
};

/* A private copy of a request. Its values are still unchecked, except that counts fit their arrays. */
struct send_wqe {
    uint64_t wr_id;
    uint32_t opcode;    /* An enum ibv_wr_opcode. */
    uint32_t flags;     /* Of enum ibv_send_flags. */
    uint32_t immediate; /* In host byte order, or the key to invalidate. */
    uint32_t rkey;
    uint64_t remote_address;
    uint64_t bytes;
    union {
        struct {
            uint64_t compare_add, swap;
        } atomic;
        struct {
            uint32_t ah, qpn, qkey;
        } ud;
        /* `rkey` is the new key, and `remote_address` where the window starts. */
        struct {
            uint32_t window_key, region_key, access;
            uint64_t bytes;
        } bind;
    };
    const void *inline_data; /* In the ring, or nullptr. */
    uint32_t sge_count;
    struct ibv_sge sges[HCA_MAX_SGE];
};

struct receive_wqe {
    uint64_t wr_id;
    uint32_t sge_count;
    struct ibv_sge sges[HCA_MAX_SGE];
};

/* An index counts from 0 and wraps at `mask`. */
struct ring {
    uint64_t offset;
    uint32_t mask;
    uint32_t depth; /* How many requests may be outstanding. */
    uint16_t max_inline;
    uint8_t max_sge;
    uint8_t slot_shift;
};

/* Each fills in all but the offset. They may raise max_sge and max_inline to what a slot holds anyway. */
void ring_plan_send(struct ring *ring, uint32_t depth, uint32_t max_sge, uint32_t max_inline);
void ring_plan_receive(struct ring *ring, uint32_t depth, uint32_t max_sge);
size_t ring_bytes(const struct ring *ring);

/* Empties it. */
void ring_reset(const struct arena *arena, const struct ring *ring);

/* The index after the last request posted. */
uint32_t ring_end(const struct arena *arena, const struct ring *ring);

/* Frees the oldest slots for new requests. */
void ring_retire(const struct arena *arena, const struct ring *ring, uint32_t slots);

/* The next three are for a resize. Polls may go on meanwhile, but nobody may post or take requests. */

/* The requests that are posted, and not yet retired. */
uint32_t ring_outstanding(const struct arena *arena, const struct ring *ring);

/* To anything from ring_outstanding() up to the mask. */
void ring_set_depth(const struct arena *arena, struct ring *ring, uint32_t depth);

/*
 * Makes it `to`, which is larger and empty, and where request `next` gets index 0. A stalled ring_retire may
 * still read the old place.
 */
void ring_move(const struct arena *arena, struct ring *ring, const struct ring *to, uint32_t next);

/* False if the request breaks the ring's limits; `wr_id` is set even then. */
bool ring_read_send(const struct arena *arena, const struct ring *ring, uint32_t index, struct send_wqe *wqe);
bool ring_read_receive(const struct arena *arena, const struct ring *ring, uint32_t index,
                       struct receive_wqe *wqe);

/* Starts fetching what posting a request at this index will touch. */
void ring_prefetch_send(const struct arena *arena, const struct ring *ring, uint32_t index);
void ring_prefetch_receive(const struct arena *arena, const struct ring *ring);

/* For callers with no provider. One thread at a time. Return 0, -ENOMEM if it is full, or -EINVAL. */
int ring_post_send(const struct arena *arena, const struct ring *ring, const struct send_wqe *wqe);
int ring_post_receive(const struct arena *arena, const struct ring *ring, const struct receive_wqe *wqe);
