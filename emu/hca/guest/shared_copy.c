/*
 * One processor cannot copy between processes much faster than TCP does. But the target of a large message is
 * often polling for it, so the sender offers it half of the copy. Nothing depends on the offer being taken.
 *
 * The helper copies inside a transaction of its own, which locks nothing, so the server can call its copy off
 * like any other. Evicting the sender evicts its helper too: see end_share in guards.c.
 */
#include "emu/guest/guest.h"
#include "emu/hca/guest/data_path.h"
#include "emu/hca/shared/calls.h"

#include <sys/param.h>

enum {
    LEAST_BYTES = 128 * 1024,
    ROUND_BYTES = 4 * 1024 * 1024,
    /* The sender copies these after all the rest, for a program that spins on the last of them. */
    TAIL_BYTES = 4096,
    HELPER_PATIENCE_NS = 20000000,
    COPIES_ALONE_AFTER_STALL = 64,
};

struct copy {
    struct executor *executor;
    const struct peer *peer;
    enum copy_mode mode;
    const struct spans *local, *remote;
};

static thread_local unsigned copies_alone;

static uint64_t held_by(uint64_t state, uint32_t holder)
{
    return state >> 32 << 32 | holder;
}

static bool copy_range(const struct copy *copy, size_t from, size_t to)
{
    return peer_copy(copy->peer, &copy->executor->intent->window, copy->mode, copy->local, copy->remote, to,
                     &from) == COPY_DONE;
}

/* Returns the state that stands for the offer, or 0 if we have been evicted. */
static uint64_t offer(const struct copy *copy, size_t from, size_t to)
{
    const struct executor *executor = copy->executor;
    struct share *share = &executor->tables.shares[executor->id];
    uint64_t state = share->state, offered = held_by(state + (UINT64_C(1) << 32), SHARE_OFFERED);

    share->terms = (struct share_terms){executor->process,
                                        copy->remote->process,
                                        (uintptr_t)copy->local->at->iov_base + from,
                                        (uintptr_t)copy->remote->at->iov_base + from,
                                        (uint32_t)(to - from),
                                        copy->mode == COPY_FROM_PEER};
    if ((uint32_t)state == SHARE_BARRED || !atomic_compare_exchange_strong(&share->state, &state, offered))
        return 0;
    *help_wanted_of(&executor->tables, copy->remote->process) = executor->id;
    return offered;
}

/* Withdraws the offer, or waits for whoever took it. Returns how it ended. */
static uint32_t settle(struct executor *executor, uint64_t offered)
{
    struct share *share = &executor->tables.shares[executor->id];
    uint64_t state = offered, start_ns = guest_now_ns();
    unsigned streak = 0;

    if (atomic_compare_exchange_strong(&share->state, &state, held_by(offered, SHARE_NONE)))
        return SHARE_NONE;
    for (uint32_t holder;; guest_idle(&streak)) {
        holder = (uint32_t)share->state;
        if (holder < HOLDER_FIRST_GUEST || holder == SHARE_BARRED)
            return holder;
        if (guest_now_ns() - start_ns > HELPER_PATIENCE_NS)
            break;
    }
    /* The helper has stopped or died. Our own eviction shuts it out, and the transaction runs again. */
    copies_alone = COPIES_ALONE_AFTER_STALL;
    hca_call(HCA_EVICT, executor->intent->held[0].place, false);
    return SHARE_BARRED;
}

static bool copy_round(const struct copy *copy, size_t from, size_t to)
{
    size_t bounds[] = {from, from + (to - from) / 2, to};
    /* Whichever way the bytes go, each process takes the same half, which so stays in its cache. */
    unsigned ours = copy->executor->process < copy->remote->process, theirs = !ours;
    uint64_t offered = offer(copy, bounds[theirs], bounds[theirs + 1]);

    if (!offered)
        return false;
    bool copied = copy_range(copy, bounds[ours], bounds[ours + 1]);
    uint32_t outcome = settle(copy->executor, offered);
    return copied && outcome != SHARE_BARRED &&
           (outcome == SHARE_DONE || copy_range(copy, bounds[theirs], bounds[theirs + 1]));
}

bool guest_share_copy(struct executor *executor, const struct peer *peer, enum copy_mode mode,
                      const struct spans *local, const struct spans *remote, size_t bytes)
{
    struct copy copy = {executor, peer, mode, local, remote};

    if (bytes < LEAST_BYTES || local->at->iov_len < bytes || remote->at->iov_len < bytes ||
        local->may_fault || remote->may_fault || remote->process == executor->process ||
        executor->id >= SHARE_SLOTS || !executor->intent->held_count || (copies_alone && copies_alone--))
        return false;
    size_t body = bytes - (mode == COPY_TO_PEER_IN_ORDER ? TAIL_BYTES : 0);
    for (size_t from = 0; from < body; from += ROUND_BYTES)
        if (!copy_round(&copy, from, MIN(from + ROUND_BYTES, body)))
            return false;
    return copy_range(&copy, body, bytes);
}

static bool copy_share(struct executor *executor, const struct share_terms *terms)
{
    const struct peer *peer = executor->ops->peer_get(executor, terms->sender);
    struct spans here, there;

    if (!peer)
        return false;
    spans_of(&here, PROCESS_HERE, (void *)terms->target_address, terms->bytes);
    spans_of(&there, terms->sender, (void *)terms->sender_address, terms->bytes);
    bool copied = copy_range(
        &(struct copy){executor, peer, terms->reading ? COPY_TO_PEER : COPY_FROM_PEER, &here, &there}, 0,
        terms->bytes);
    executor->ops->peer_put(executor, peer);
    return copied;
}

void guest_help_copy(struct executor *executor)
{
    uint32_t sender = atomic_exchange(help_wanted_of(&executor->tables, executor->process), 0);
    struct share *share = &executor->tables.shares[sender % SHARE_SLOTS];
    uint64_t state = share->state, taken = held_by(state, executor->id);
    /* They are those of this very offer if taking it succeeds. */
    struct share_terms terms = share->terms;

    if ((uint32_t)state != SHARE_OFFERED || terms.target != executor->process)
        return;
    txn_begin(executor);
    txn_set_peer(executor, terms.sender);
    if (atomic_compare_exchange_strong(&share->state, &state, taken))
        atomic_compare_exchange_strong(
            &share->state, &taken, held_by(taken, copy_share(executor, &terms) ? SHARE_DONE : SHARE_NONE));
    txn_abort(executor);
}
