/*
 * What the two halves of an open umad device share. The program's descriptor is a semaphore eventfd with one
 * token for each message in the two rings. Needs libc alone.
 */
#pragma once

#include "emu/agents/shared/mad_format.h"
#include "emu/kernel/shared/umad_registration.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    UMAD_AGENTS = 32,
    UMAD_RING_SLOTS = 64,
    UMAD_TID_BUCKETS = 256,
};

enum umad_op {
    UMAD_REGISTER,   /* struct umad_registration. Replies with the agent's number. */
    UMAD_UNREGISTER, /* A uint32_t. */
    UMAD_STAGE,      /* Part of a long MAD, which the thread's next UMAD_SEND takes. */
    UMAD_SEND,       /* An ib_user_mad_t whose `length` is the MAD's, and the MAD unless it was staged. */
    UMAD_FETCH,      /* struct umad_fetch. Replies with part of a long message; the last part frees it. */
    UMAD_REFILL,     /* The server's ring has room again. */
};

/* For umad and issm. Opening umad replies with struct umad_opened and the eventfd. */
struct umad_open {
    uint32_t index;
    uint32_t nonblocking;
};

struct umad_opened {
    uint64_t shared, tally; /* Offsets. The second is 0 if every SMP must go to the server. */
    uint32_t port;
};

struct umad_fetch {
    uint32_t long_id, offset;
};

struct umad_slot {
    uint32_t bytes;   /* Of the MAD. */
    uint32_t long_id; /* If there is more than `mad` holds, the server has it under this name. */
    ib_user_mad_t header;
    struct umad_packet mad;
};

/* Free-running indices. A store to `tail` releases the slot, and a store to `head` gives it back. */
struct umad_ring {
    alignas(64) _Atomic uint32_t head;
    alignas(64) _Atomic uint32_t tail;
    struct umad_slot slots[UMAD_RING_SLOTS];
};

struct umad_shared {
    /* The guest's alone. They are here because the file is shared across fork. */
    pthread_mutex_t lock;
    bool has_pkey_index, has_registered;
    struct umad_ring from_guest; /* Responses that the guest has made itself. */

    struct umad_ring from_server;
    _Atomic bool has_backlog;
    _Atomic bool removed;
    struct {
        _Atomic uint32_t id; /* 0 if the number is free. */
        bool on_qp0;
    } agents[UMAD_AGENTS];
    /* SMP requests with the server: the guest counts up, the server down. */
    _Atomic uint32_t sets_pending, pending_by_tid[UMAD_TID_BUCKETS];
};

/* The SMPs that guests answered themselves, by the port that each would have left. One for the whole run. */
struct smp_tally {
    _Atomic bool is_dirty;
    _Atomic uint32_t departures[];
};

static inline bool umad_counts_as_pending(const struct umad_hdr *mad)
{
    return mad_class_is_smp(mad->mgmt_class) && mad_is_get_or_set(mad);
}

static inline _Atomic uint32_t *umad_tid_bucket(struct umad_shared *shared, const struct umad_hdr *mad)
{
    return &shared->pending_by_tid[be64toh(mad->tid) % UMAD_TID_BUCKETS];
}

/* `change` is 1 or -1. */
static inline void umad_count_pending(struct umad_shared *shared, const struct umad_hdr *mad, int change)
{
    if (!umad_counts_as_pending(mad))
        return;
    *umad_tid_bucket(shared, mad) += (uint32_t)change;
    if (mad->method == UMAD_METHOD_SET)
        shared->sets_pending += (uint32_t)change;
}

static inline struct mad_address umad_address(uint32_t port, const ib_mad_addr_t *header)
{
    struct mad_address address = {.port = port,
                                  .pkey_index = header->pkey_index,
                                  .path_bits = header->path_bits,
                                  .sl = header->sl,
                                  .lid = be16toh(header->lid),
                                  .qpn = be32toh(header->qpn),
                                  .has_grh = header->grh_present,
                                  .gid_index = header->gid_index,
                                  .hop_limit = header->hop_limit,
                                  .traffic_class = header->traffic_class,
                                  .flow_label = be32toh(header->flow_label)};

    memcpy(address.gid, header->gid, sizeof(address.gid));
    return address;
}
