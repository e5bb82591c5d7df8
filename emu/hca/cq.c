/* Completion queues and their channels. */
#include "emu/hca/event_pipe.h"
#include "emu/hca/private.h"
#include "emu/seeded/seeded.h"
#include "fabric/base/rng.h"

#include <errno.h>
#include <unistd.h>

struct hca_channel {
    struct hca *hca;
    uint32_t id;
    unsigned references;
    int pipe;
};

struct old_ring {
    uint64_t offset;
    uint32_t bytes;
};

int hca_open_channel(struct hca *hca, uint32_t id, struct hca_channel **channel)
{
    int reader;
    int pipe = event_pipe_open(&reader);

    if (pipe < 0)
        return pipe;
    *channel = g_new(struct hca_channel, 1);
    **channel = (struct hca_channel){hca, id, 1, pipe};
    g_hash_table_insert(hca->channels, GUINT_TO_POINTER(id), *channel);
    return reader;
}

void hca_close_channel(struct hca_channel *channel)
{
    if (--channel->references)
        return;
    g_hash_table_remove(channel->hca->channels, GUINT_TO_POINTER(channel->id));
    close(channel->pipe);
    g_free(channel);
}

int channel_writer(struct hca *hca, uint32_t id)
{
    const struct hca_channel *channel = g_hash_table_lookup(hca->channels, GUINT_TO_POINTER(id));

    return channel ? channel->pipe : -1;
}

static struct cq_token token_of(const struct hca_cq *cq)
{
    return (struct cq_token){cq->object.handle, cq->shared->generation};
}

static unsigned withdraw_tokens(struct hca_cq *cq)
{
    struct cq_token token = token_of(cq);
    unsigned count = event_pipe_withdraw(cq->channel->pipe, sizeof(token), &token, sizeof(token));

    channel_flags_of(&cq->hca->tables, cq->channel->id)->read += count;
    return count;
}

void cq_notify(struct hca_cq *cq)
{
    struct cq_token token = token_of(cq);

    if (cq->channel) {
        event_pipe_write(cq->channel->pipe, &token, sizeof(token));
        seeded_notify(cq->hca->emu->seeded);
        channel_flags_of(&cq->hca->tables, cq->channel->id)->written++;
    } else if (cq->wake) {
        timer_start(cq->hca->emu->clock, cq->wake, 0);
    }
}

void cq_repair_events(struct hca_cq *cq)
{
    if (!cq->channel)
        return;
    unsigned withdrawn = withdraw_tokens(cq);
    uint32_t unread = guard_peek(&cq->hca->tables, &cq->shared->producer, struct cq_producer)->events -
                      cq->hca->tables.cq_flags[cq->object.handle].events_read;
    for (uint32_t i = 0; i < MIN(unread, withdrawn + INTENT_COMPLETIONS); i++)
        cq_notify(cq);
}

/* Built-in traffic has a CQ on every host, and no bytes to stage. */
static uint32_t ring_bytes_for(const struct hca_cq *cq, uint32_t depth)
{
    gulong stage_bytes = cq->object.process ? STAGE_TOTAL_BYTES : 0;

    return 1U << g_bit_storage((gulong)depth * CQ_ENTRY_BYTES + stage_bytes - 1);
}

/* The caller holds the producer's guard, or has just taken it from its holder. */
static int move_ring(struct hca_cq *cq, enum arena_zone zone, uint32_t ring_bytes, uint64_t tail)
{
    const struct hca_tables *tables = &cq->hca->tables;
    struct cq *shared = cq->shared;
    struct cq moved = {.ring = arena_alloc(&cq->hca->emu->arena, zone, ring_bytes + CQ_SLACK_BYTES),
                       .ring_bytes = ring_bytes};
    uint64_t position = guard_peek(tables, &shared->consumer, struct cq_consumer)->head;

    if (!moved.ring)
        return -ENOMEM;
    while (position < tail && tail - position <= ring_bytes) {
        const struct cq_entry *entry = cq_entry_at(tables, shared, position);
        size_t bytes = cq_entry_bytes(entry->completion.staged_bytes);
        memcpy(cq_entry_at(tables, &moved, position), entry, bytes);
        position += bytes;
    }
    if (shared->ring)
        g_array_append_val(cq->old_rings, ((struct old_ring){shared->ring, shared->ring_bytes}));

    shared->ring = moved.ring;
    shared->ring_bytes = ring_bytes;
    return 0;
}

void cq_shut_out_producer(struct hca_cq *cq, struct cq_producer *producer)
{
    if (producer->overrun || !move_ring(cq, ARENA_RESERVE, cq->shared->ring_bytes, producer->tail))
        return;
    /* The ring is safe where it is only if it takes no more entries. */
    producer->overrun = cq->stranded = true;
    cq_watch(cq);
}

static void free_old_rings(struct hca_cq *cq)
{
    if (cq->shared && cq->old_rings->len) {
        /* Waits out a poll that began before the move. */
        txn_begin(&cq->hca->executor);
        txn_lock(&cq->hca->executor, &cq->shared->consumer, struct cq_consumer);
        txn_abort(&cq->hca->executor);
    }
    if (cq->stale_holders)
        return;
    for (unsigned i = 0; i < cq->old_rings->len; i++) {
        struct old_ring ring = g_array_index(cq->old_rings, struct old_ring, i);
        arena_free(&cq->hca->emu->arena, ring.offset, ring.bytes + CQ_SLACK_BYTES);
    }
    g_array_set_size(cq->old_rings, 0);
    if (!cq->shared) {
        g_array_unref(cq->old_rings);
        g_free(cq);
    }
}

void cq_drop_stale_holder(struct hca_cq *cq)
{
    if (--cq->stale_holders == 0)
        free_old_rings(cq);
}

int hca_create_cq(struct hca_context *context, const struct cq_spec *spec, uint32_t *handle)
{
    struct hca *hca = context->hca;

    if (spec->depth < 1 || spec->depth > HCA_MAX_CQE)
        return -EINVAL;
    if (!may_pin(context, pinned_cq_bytes(spec->depth), "CQ"))
        return -ENOMEM;
    struct hca_cq *cq = object_new(context, OBJECT_CQ, sizeof(*cq));
    if (!cq)
        return -ENOMEM;
    *handle = cq->object.handle;
    cq->object.user_handle = spec->user_handle;
    cq->hca = hca;
    cq->old_rings = g_array_new(false, false, sizeof(struct old_ring));
    cq->channel = spec->channel;
    cq->shared = &hca->tables.cqs[*handle];

    uint32_t generation = slots_at(&hca->cqs, *handle)->generation;
    *cq->shared = (struct cq){
        .context = context->id,
        .process = object_process(&cq->object),
        .depth = spec->depth,
        .salt = rng_stream(generation, "cq", *handle).state | UINT64_C(1) << 63,
        .channel = cq->channel ? cq->channel->id : 0,
        .may_stage = true,
        .ignores_overrun = spec->ignores_overrun,
        .generation = generation,
        .user_handle = spec->user_handle,
    };
    hca->tables.cq_flags[*handle] = (struct cq_flags){};
    guard_create(hca, &cq->shared->producer, sizeof(struct cq_producer), cq);
    guard_create(hca, &cq->shared->consumer, sizeof(struct cq_consumer), cq);
    /* Guests write to the pipe too, and cannot grow it. Each CQ may have a few events unread. */
    if (cq->channel)
        event_pipe_reserve(cq->channel->pipe, 4 * sizeof(struct cq_token) * ++cq->channel->references);
    int error = move_ring(cq, ARENA_WRITABLE, ring_bytes_for(cq, spec->depth), 0);
    if (error)
        hca_destroy_cq(context, *handle, nullptr);
    return error;
}

static void lock_both(struct hca_cq *cq, struct cq_consumer **consumer, struct cq_producer **producer)
{
    struct executor *executor = &cq->hca->executor;

    txn_begin(executor);
    *consumer = txn_lock(executor, &cq->shared->consumer, struct cq_consumer);
    *producer = txn_lock(executor, &cq->shared->producer, struct cq_producer);
}

int hca_resize_cq(struct hca_context *context, uint32_t handle, uint32_t depth)
{
    struct hca_cq *cq = object_find(context, OBJECT_CQ, handle);
    struct cq_consumer *consumer;
    struct cq_producer *producer;

    if (!cq || depth < 1 || depth > HCA_MAX_CQE)
        return -EINVAL;
    if (!may_pin(context, pinned_cq_bytes(depth), "resized CQ"))
        return -ENOMEM;
    lock_both(cq, &consumer, &producer);
    int error = producer->pushed - consumer->taken > depth ? -EINVAL : 0;
    /* Staged bytes may have taken all the room that the old depth left over. */
    uint64_t used_bytes = MIN(producer->tail - consumer->head, cq->shared->ring_bytes);
    uint32_t ring_bytes = ring_bytes_for(cq, depth + (uint32_t)(used_bytes / CQ_ENTRY_BYTES));
    if (!error && depth > cq->shared->depth && ring_bytes > cq->shared->ring_bytes)
        error = move_ring(cq, ARENA_WRITABLE, ring_bytes, producer->tail);
    if (!error)
        cq->shared->depth = depth;
    txn_abort(&cq->hca->executor);
    free_old_rings(cq);
    return error;
}

uint32_t cq_purge(struct hca_cq *cq, uint32_t qpn)
{
    struct cq_consumer *consumer;
    struct cq_producer *producer;
    uint32_t receive_slots = 0;

    cq_ring_drain(&cq->hca->executor, cq->shared);
    lock_both(cq, &consumer, &producer);
    for (uint64_t position = consumer->head;
         position < producer->tail && producer->tail - position <= cq->shared->ring_bytes;) {
        struct cq_entry *entry = cq_entry_at(&cq->hca->tables, cq->shared, position);
        bool at_head = position == consumer->head;

        position += cq_entry_bytes(entry->completion.staged_bytes);
        if (entry->completion.qpn == qpn) {
            entry->completion.qpn = 0;
            consumer->taken++;
            receive_slots += (entry->completion.opcode & IBV_WC_RECV) != 0;
        }
        if (at_head && !entry->completion.qpn && position <= consumer->placed && !cq->stale_holders)
            consumer->head = position;
    }
    txn_commit(&cq->hca->executor);
    return receive_slots;
}

int hca_destroy_cq(struct hca_context *context, uint32_t handle, struct events_read *events)
{
    struct hca_cq *cq = object_find(context, OBJECT_CQ, handle);

    if (!cq || cq->object.users)
        return cq ? -EBUSY : -EINVAL;
    guard_destroy(cq->hca, &cq->shared->producer);
    guard_destroy(cq->hca, &cq->shared->consumer);
    cq_unwatch(cq);
    uint32_t events_read = atomic_exchange(&cq->hca->tables.cq_flags[handle].events_read, EVENTS_CLOSED);
    if (events)
        events->completion = events_read;
    if (cq->channel) {
        withdraw_tokens(cq);
        hca_close_channel(cq->channel);
    }
    object_remove(&cq->object, OBJECT_CQ, events);
    g_array_append_val(cq->old_rings, ((struct old_ring){cq->shared->ring, cq->shared->ring_bytes}));
    cq->shared->context = 0;
    cq->shared = nullptr;
    free_old_rings(cq);
    return 0;
}

unsigned hca_poll_cq(struct hca *hca, uint32_t handle, unsigned count, struct ibv_wc *wcs)
{
    struct hca_cq *cq = slots_get(&hca->cqs, handle);

    if (cq->wake)
        cq_ring_arm(&hca->executor, cq->shared, ARM_ANY);
    unsigned taken = cq_ring_poll(&hca->executor, cq->shared, count, wcs);
    if (cq->wake && !cq_ring_is_empty(&hca->tables, cq->shared))
        cq_notify(cq);
    return taken;
}

void hca_wake_on_completion(struct hca *hca, uint32_t handle, struct timer *timer)
{
    struct hca_cq *cq = slots_get(&hca->cqs, handle);

    cq->wake = timer;
    cq_ring_arm(&hca->executor, cq->shared, ARM_ANY);
}
