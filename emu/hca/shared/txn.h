/*
 * Transactions on shared state, for a guest that may die or stop at any instruction.
 *
 * An executor (the server, or a guest thread) locks guards and changes private images of them, which lie in
 * its intent record. One store commits; then it copies the images back and unlocks. If it stalls, the server
 * evicts it: it finishes a committed transaction or forgets an open one, and moves each guard to a new place,
 * so that whatever the guest still stores when it wakes goes where nobody looks.
 *
 * Guards are locked in this order: requester, responder, claim, SRQ or atomic lock, CQ consumer, CQ
 * producers by slot. Only the first two are held across a copy of unbounded length.
 */
#pragma once

#include "emu/hca/shared/objects.h"

#include <string.h>

enum {
    GUARD_UNIT_BYTES = 64,
    CQ_ENTRY_BYTES = 64,
};

/* Other holders are guests' executor ids. */
enum {
    HOLDER_NONE,
    HOLDER_SERVER,
    HOLDER_RETIRED,
    HOLDER_FIRST_GUEST
};

struct guard {
    _Atomic uint32_t holder;
    alignas(8) char state[];
};

static inline struct guard *guard_at(const struct arena *arena, uint32_t place)
{
    return arena_at(arena, (uint64_t)place * GUARD_UNIT_BYTES);
}

enum intent_phase {
    INTENT_IDLE,
    INTENT_OPEN,
    INTENT_COMMITTED,
    INTENT_NOTIFYING, /* All is applied and unlocked, but a completion channel is still to be written. */
    INTENT_EVICTED,
};

enum {
    INTENT_GUARDS = 8,
    INTENT_IMAGE_BYTES = 1024,
    INTENT_COMPLETIONS = 2
};

struct intent {
    _Atomic uint32_t phase;
    _Atomic uint32_t serial; /* Counts transactions, so that the server can tell progress from a stall. */
    _Atomic uint32_t peer_process; /* Whose memory it may touch, besides its own. */
    _Atomic uint32_t held_count;
    struct held {
        uint32_t place;
        uint16_t image, bytes;
    } held[INTENT_GUARDS];
    uint32_t publication_count;
    /* CQ entries that become visible with the commit. All but their first lines are already in the ring. */
    struct publication {
        uint32_t cq;
        bool has_entry, fires;
        uint64_t position;
        uint64_t first_line[CQ_ENTRY_BYTES / sizeof(uint64_t)];
    } publications[INTENT_COMPLETIONS];
    alignas(8) char images[INTENT_IMAGE_BYTES];
    struct copy_window window;
};

/* A work completion as the CQ stores it. */
struct completion {
    uint64_t wr_id;
    uint32_t byte_len, immediate, qpn, src_qp;
    uint32_t retires; /* Slots of the work queue that polling it frees. */
    uint16_t slid;
    uint16_t staged_bytes;
    uint8_t status, opcode, flags, sl, path_bits, pkey_index;
};

struct pending_completion {
    uint32_t cq;
    bool solicited;
    struct completion completion;
    /* With staged bytes: where they are, and where the receiver's poll is to put them. */
    const struct spans *staged;
    uint64_t destination;
    uint64_t *staged_until;
};

struct executor;

/* What differs between the server and a guest. */
struct executor_ops {
    /* The guard is locked. Waits a little, or has its holder evicted. `turns` starts at 0. */
    void (*wait)(struct executor *executor, uint32_t place, unsigned *turns);
    /* After an eviction: makes the intent record usable again. */
    void (*resume)(struct executor *executor);
    /* nullptr if the process cannot be reached. Otherwise peer_put follows. */
    const struct peer *(*peer_get)(struct executor *executor, uint32_t process);
    void (*peer_put)(struct executor *executor, const struct peer *peer);
    /* Writes an event to the CQ's channel. */
    void (*notify)(struct executor *executor, uint32_t cq);
    /* Has the server look after the CQ: its overrun, its staged bytes, and events that a guest fails to
     * write. */
    void (*watch)(struct executor *executor, uint32_t cq);
    /* The process has a new completion, or (with nullptr) bytes that it may be spinning on. May be nullptr.
     */
    void (*delivered)(struct executor *executor, uint32_t process, const struct completion *completion);
    /* Does a whole copy in place of peer_copy(), or returns false. May be nullptr. */
    bool (*copy)(struct executor *executor, const struct peer *peer, enum copy_mode mode,
                 const struct spans *local, const struct spans *remote, size_t bytes);
};

struct executor {
    const struct executor_ops *ops;
    struct hca_tables tables;
    struct intent *intent;
    uint32_t id;
    uint32_t process; /* The one it runs in. PROCESS_HERE for the server. */
    bool orphaned;    /* The server is gone. */
    /* The open transaction. */
    bool doomed; /* An object went away under it, so it cannot commit. */
    unsigned image_bytes, completion_count;
    struct pending_completion completions[INTENT_COMPLETIONS];
    struct cq_entry *entries[INTENT_COMPLETIONS]; /* Where the publications go. */
    char scratch[GRH_BYTES + MTU_MAX_BYTES];
};

static inline void txn_begin(struct executor *executor)
{
    struct intent *intent = executor->intent;

    executor->doomed = false;
    executor->image_bytes = executor->completion_count = intent->publication_count = 0;
    atomic_store_explicit(&intent->held_count, 0, memory_order_relaxed);
    atomic_store_explicit(&intent->peer_process, PROCESS_NONE, memory_order_relaxed);
    atomic_store_explicit(&intent->serial, atomic_load_explicit(&intent->serial, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    atomic_store_explicit(&intent->phase, INTENT_OPEN, memory_order_release);
}

/* Call it before the lock under which that process's keys are read. */
static inline void txn_set_peer(struct executor *executor, uint32_t process)
{
    atomic_store_explicit(&executor->intent->peer_process, process, memory_order_relaxed);
}

enum lock_mode {
    LOCK_WAIT,
    LOCK_UNLESS_GUEST_HOLDS
};

/* For txn_lock: the guard once locked, or nullptr. */
struct guard *txn_acquire(struct executor *executor, const guard_ref *ref, size_t bytes, enum lock_mode mode);

/* Returns the image to work on: zeroes if the object is gone, nullptr only if `mode` gave up. */
static inline void *txn_lock_as(struct executor *executor, const guard_ref *ref, size_t bytes,
                                enum lock_mode mode)
{
    void *image = executor->intent->images + executor->image_bytes;
    const struct guard *guard = txn_acquire(executor, ref, bytes, mode);

    if (!guard)
        return executor->doomed ? memset(image, 0, bytes) : nullptr;
    return memcpy(image, guard->state, bytes);
}

#define txn_lock(executor, ref, type) ((type *)txn_lock_as(executor, ref, sizeof(type), LOCK_WAIT))

/* A look at a guard without its lock: a hint, or a value that only grows. */
#define guard_peek(tables, ref, type)                                                                        \
    ((const volatile type *)(void *)guard_at((tables)->arena, *(ref))->state)

/* Adds a completion to the transaction. The caller fills in the rest. */
static inline struct pending_completion *txn_complete(struct executor *executor, uint32_t cq)
{
    struct pending_completion *pending = &executor->completions[executor->completion_count++];

    pending->cq = cq;
    pending->solicited = false;
    return pending;
}

enum txn_result {
    TXN_COMMITTED,
    TXN_RETRY,      /* It was evicted or doomed, and changed nothing. Never so for the server. */
    TXN_STAGE_FULL, /* The CQ had no room for the staged bytes, and nothing changed. */
};

/* Each ends the transaction. */
enum txn_result txn_commit(struct executor *executor);
void txn_abort(struct executor *executor);

/* Copies between any two processes, from *done up to `bytes`, and advances *done. */
enum copy_result txn_copy(struct executor *executor, const struct spans *to, const struct spans *from,
                          size_t bytes, bool in_order, size_t *done);
