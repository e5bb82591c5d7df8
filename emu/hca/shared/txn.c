#include "emu/hca/shared/txn.h"

#include "emu/hca/shared/cq_ring.h"

#include <assert.h>

struct guard *txn_acquire(struct executor *executor, const guard_ref *ref, size_t bytes, enum lock_mode mode)
{
    struct intent *intent = executor->intent;
    uint32_t count = atomic_load_explicit(&intent->held_count, memory_order_relaxed);
    unsigned turns = 0;

    assert(count < INTENT_GUARDS && executor->image_bytes + bytes <= INTENT_IMAGE_BYTES);
    intent->held[count] = (struct held){*ref, (uint16_t)executor->image_bytes, (uint16_t)bytes};
    executor->image_bytes += (bytes + 7) & ~7U;
    /* Listed first, so that the server knows of every lock that we may hold. */
    atomic_store_explicit(&intent->held_count, count + 1, memory_order_release);

    for (uint32_t place; (place = *ref) && intent->phase == INTENT_OPEN;) {
        struct guard *guard = guard_at(executor->tables.arena, place);
        uint32_t holder = HOLDER_NONE;

        intent->held[count].place = place;
        if (atomic_compare_exchange_strong(&guard->holder, &holder, executor->id)) {
            if (*ref == place)
                return guard;
            /* The place now belongs to another object. */
            atomic_compare_exchange_strong(&guard->holder, &(uint32_t){executor->id}, HOLDER_NONE);
        } else if (mode == LOCK_UNLESS_GUEST_HOLDS && holder >= HOLDER_FIRST_GUEST && *ref == place) {
            atomic_store_explicit(&intent->held_count, count, memory_order_relaxed);
            return nullptr;
        } else {
            executor->ops->wait(executor, place, &turns);
        }
    }
    atomic_store_explicit(&intent->held_count, count, memory_order_relaxed);
    executor->doomed = true;
    return nullptr;
}

/* A comparison, not a store: after an eviction the guard is no longer ours. */
static void unlock_all(const struct executor *executor)
{
    const struct intent *intent = executor->intent;

    for (uint32_t i = atomic_load_explicit(&intent->held_count, memory_order_relaxed); i--;)
        atomic_compare_exchange_strong(&guard_at(executor->tables.arena, intent->held[i].place)->holder,
                                       &(uint32_t){executor->id}, HOLDER_NONE);
}

static bool advance(struct executor *executor, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&executor->intent->phase, &from, to);
}

void txn_abort(struct executor *executor)
{
    unlock_all(executor);
    if (!advance(executor, INTENT_OPEN, INTENT_IDLE))
        executor->ops->resume(executor);
}

static void apply(const struct executor *executor)
{
    const struct intent *intent = executor->intent;
    uint32_t count = atomic_load_explicit(&intent->held_count, memory_order_relaxed);

    for (unsigned i = 0; i < intent->publication_count; i++)
        if (intent->publications[i].has_entry)
            cq_entry_publish(executor->entries[i], &intent->publications[i]);
    for (const struct held *held = intent->held; held < intent->held + count; held++) {
        /* By words, for those who peek. */
        volatile uint64_t *state = (void *)guard_at(executor->tables.arena, held->place)->state;
        for (unsigned at = 0; at < held->bytes; at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, intent->images + held->image + at, sizeof(word));
            *state++ = word;
        }
    }
}

static bool finish(struct executor *executor)
{
    const struct intent *intent = executor->intent;
    uint32_t phase = INTENT_COMMITTED;

    for (unsigned i = 0; i < intent->publication_count; i++) {
        if (!intent->publications[i].fires)
            continue;
        if (!advance(executor, phase, INTENT_NOTIFYING))
            return false;
        phase = INTENT_NOTIFYING;
        executor->ops->notify(executor, intent->publications[i].cq);
    }
    return advance(executor, phase, INTENT_IDLE);
}

enum txn_result txn_commit(struct executor *executor)
{
    enum txn_result result = executor->completion_count ? cq_ring_prepare(executor) : TXN_COMMITTED;

    if (result != TXN_COMMITTED || executor->doomed || !advance(executor, INTENT_OPEN, INTENT_COMMITTED)) {
        txn_abort(executor);
        return result == TXN_STAGE_FULL ? TXN_STAGE_FULL : TXN_RETRY;
    }
    apply(executor);
    unlock_all(executor);
    for (unsigned i = 0; executor->ops->delivered && i < executor->completion_count; i++)
        executor->ops->delivered(executor, executor->tables.cqs[executor->completions[i].cq].process,
                                 &executor->completions[i].completion);
    if (!finish(executor))
        executor->ops->resume(executor);
    return TXN_COMMITTED;
}

static bool is_here(const struct executor *executor, const struct spans *spans)
{
    return spans->process == PROCESS_HERE || (spans->process == executor->process && !spans->may_fault);
}

static enum copy_result copy_with_peer(struct executor *executor, enum copy_mode mode,
                                       const struct spans *local, const struct spans *remote, size_t bytes,
                                       size_t *done)
{
    const struct peer *peer = executor->ops->peer_get(executor, remote->process);

    if (!peer)
        return COPY_GONE;
    if (executor->ops->copy && !*done && executor->ops->copy(executor, peer, mode, local, remote, bytes))
        *done = bytes;
    enum copy_result result = peer_copy(peer, &executor->intent->window, mode, local, remote, bytes, done);
    executor->ops->peer_put(executor, peer);
    if (mode == COPY_TO_PEER_IN_ORDER && executor->ops->delivered)
        executor->ops->delivered(executor, remote->process, nullptr);
    return result;
}

/* Between two other processes. Only the server does this, as a rule. */
static enum copy_result relay(struct executor *executor, enum copy_mode mode, const struct spans *to,
                              const struct spans *from, size_t bytes, size_t *done)
{
    char buffer[64 * 1024];
    enum copy_result result = COPY_DONE;

    while (result == COPY_DONE && *done < bytes) {
        size_t piece = bytes - *done < sizeof(buffer) ? bytes - *done : sizeof(buffer), read = 0, written = 0;
        struct spans here, source = *from, destination = *to;

        spans_of(&here, PROCESS_HERE, buffer, piece);
        source.count = spans_slice(from, *done, piece, source.at);
        destination.count = spans_slice(to, *done, piece, destination.at);
        result = copy_with_peer(executor, COPY_FROM_PEER, &here, &source, piece, &read);
        if (result == COPY_DONE)
            result = copy_with_peer(executor, mode, &here, &destination, piece, &written);
        *done += written;
    }
    return result;
}

enum copy_result txn_copy(struct executor *executor, const struct spans *to, const struct spans *from,
                          size_t bytes, bool in_order, size_t *done)
{
    enum copy_mode mode = in_order ? COPY_TO_PEER_IN_ORDER : COPY_TO_PEER;
    enum copy_result result = COPY_DONE;

    if (executor->doomed)
        return COPY_REVOKED;
    if (*done == bytes || to->process == PROCESS_NONE || from->process == PROCESS_NONE) {
        *done = bytes;
    } else if (is_here(executor, to) && is_here(executor, from) && bytes <= STAGE_MAX_BYTES && !in_order) {
        result = local_copy(&executor->intent->window, to, from, bytes);
        *done = result == COPY_DONE ? bytes : 0;
    } else if (from->process == executor->process || from->process == PROCESS_HERE) {
        result = to->process == PROCESS_HERE ? copy_with_peer(executor, COPY_FROM_PEER, to, from, bytes, done)
                                             : copy_with_peer(executor, mode, from, to, bytes, done);
    } else if (to->process == executor->process || to->process == PROCESS_HERE) {
        result = copy_with_peer(executor, COPY_FROM_PEER, to, from, bytes, done);
    } else {
        result = relay(executor, mode, to, from, bytes, done);
    }
    return result;
}
