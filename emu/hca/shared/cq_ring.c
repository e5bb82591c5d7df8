#include "emu/hca/shared/cq_ring.h"

#include <endian.h>
#include <sys/param.h>

static_assert(sizeof(struct cq_entry) <= CQ_ENTRY_BYTES, "an entry with no payload is one cache line");

/* How many entries one transaction takes or places. */
enum {
    BATCH = 32
};

/* What ConnectX adapters report beside status 12. */
enum {
    VENDOR_RETRY_EXCEEDED = 0x81
};

/* Staged bytes never take the room that the remaining entries need. */
static bool fits(const struct cq *cq, const struct cq_producer *producer, size_t bytes)
{
    uint32_t entries = producer->pushed - producer->known_taken;

    if (entries >= cq->depth)
        return false;
    uint64_t reserved = bytes > CQ_ENTRY_BYTES ? (uint64_t)(cq->depth - entries - 1) * CQ_ENTRY_BYTES : 0;
    return producer->tail - producer->known_head + bytes + reserved <= cq->ring_bytes;
}

static bool has_room(const struct hca_tables *tables, const struct cq *cq, struct cq_producer *producer,
                     size_t bytes)
{
    if (fits(cq, producer, bytes))
        return true;
    const volatile struct cq_consumer *consumer = guard_peek(tables, &cq->consumer, struct cq_consumer);
    producer->known_taken = consumer->taken;
    producer->known_head = consumer->head;
    return fits(cq, producer, bytes);
}

static void fill_entry(struct publication *publication, struct cq_entry *entry,
                       const struct pending_completion *pending, uint64_t tag)
{
    char *line = (char *)publication->first_line;
    struct spans stage;

    publication->first_line[0] = tag;
    memcpy(line + offsetof(struct cq_entry, completion), &pending->completion, sizeof(pending->completion));
    if (!pending->completion.staged_bytes)
        return;
    memcpy(line + offsetof(struct cq_entry, destination), &pending->destination,
           sizeof(pending->destination));
    spans_of(&stage, PROCESS_HERE, line + sizeof(*entry), CQ_ENTRY_BYTES - sizeof(*entry));
    stage.at[stage.count++] = (struct iovec){(char *)entry + CQ_ENTRY_BYTES, STAGE_MAX_BYTES};
    local_copy(nullptr, &stage, pending->staged, pending->completion.staged_bytes);
}

static void fire(const struct executor *executor, struct cq_producer *producer)
{
    producer->arm = ARM_NONE;
    producer->events++;
    producer->notifier = executor->id;
}

static enum txn_result write_entry(struct executor *executor, struct cq_producer *producer,
                                   struct pending_completion *pending)
{
    const struct cq *cq = &executor->tables.cqs[pending->cq];
    const struct completion *completion = &pending->completion;
    size_t bytes = cq_entry_bytes(completion->staged_bytes);
    struct intent *intent = executor->intent;

    if (executor->doomed)
        return TXN_RETRY;
    if (!producer->watched && executor->id != HOLDER_SERVER) {
        mark_cq_watched(&executor->tables, pending->cq, true);
        executor->ops->watch(executor, pending->cq);
        producer->watched = true;
    }
    if (producer->overrun || !has_room(&executor->tables, cq, producer, bytes)) {
        if (completion->staged_bytes)
            return TXN_STAGE_FULL;
        if (!producer->overrun && !cq->ignores_overrun) {
            producer->overrun = true;
            executor->ops->watch(executor, pending->cq);
        }
        return TXN_COMMITTED;
    }

    struct cq_entry *entry = cq_entry_at(&executor->tables, cq, producer->tail);
    /* An eviction replaces the ring. With none so far, this is the old one, which would be left to us. */
    if (intent->phase != INTENT_OPEN)
        return TXN_RETRY;
    /* The receiver read these lines a lap ago, and still has them. */
    __builtin_prefetch(cq_entry_at(&executor->tables, cq, producer->tail + 4 * bytes), 1);
    struct publication *publication = &intent->publications[intent->publication_count];
    executor->entries[intent->publication_count++] = entry;
    fill_entry(publication, entry, pending, producer->tail ^ cq->salt);
    if (completion->staged_bytes)
        *pending->staged_until = producer->tail + bytes;

    bool fires = producer->arm == ARM_ANY ||
                 (producer->arm == ARM_SOLICITED && (pending->solicited || completion->status));
    if (fires)
        fire(executor, producer);
    publication->cq = pending->cq;
    publication->has_entry = true;
    publication->fires = fires;
    publication->position = producer->tail;
    producer->tail += bytes;
    producer->pushed++;
    return TXN_COMMITTED;
}

enum txn_result cq_ring_prepare(struct executor *executor)
{
    struct pending_completion *first = executor->completions, *last = first + executor->completion_count - 1;
    uint32_t low = MIN(first->cq, last->cq), high = MAX(first->cq, last->cq);
    struct cq_producer *low_producer =
        txn_lock(executor, &executor->tables.cqs[low].producer, struct cq_producer);
    struct cq_producer *high_producer =
        high == low ? low_producer
                    : txn_lock(executor, &executor->tables.cqs[high].producer, struct cq_producer);
    enum txn_result result = TXN_COMMITTED;

    for (struct pending_completion *pending = first; pending <= last && result == TXN_COMMITTED; pending++)
        result = write_entry(executor, pending->cq == low ? low_producer : high_producer, pending);
    return result;
}

/* Places the staged bytes, unless that is done, and returns the size of the entry. */
static size_t place(struct executor *executor, const struct cq *cq, struct cq_consumer *consumer,
                    uint64_t position, const struct cq_entry *entry, enum copy_result *result)
{
    uint16_t bytes = MIN(entry->completion.staged_bytes, STAGE_MAX_BYTES);

    if (position >= consumer->placed) {
        consumer->placed = position + cq_entry_bytes(bytes);
        if (bytes) {
            struct spans from, to;
            spans_of(&from, PROCESS_HERE, entry->staged, bytes);
            spans_of(&to, cq->process, (void *)entry->destination, bytes);
            *result = txn_copy(executor, &to, &from, bytes, false, &(size_t){});
        }
    }
    return cq_entry_bytes(bytes);
}

static struct cq_consumer *begin_consuming(struct executor *executor, const struct cq *cq)
{
    txn_begin(executor);
    txn_set_peer(executor, cq->process);
    return txn_lock(executor, &cq->consumer, struct cq_consumer);
}

static void fill_wc(struct ibv_wc *wc, const struct completion *completion)
{
    *wc = (struct ibv_wc){
        .wr_id = completion->wr_id,
        .status = completion->status,
        .opcode = completion->opcode,
        .vendor_err = completion->status == IBV_WC_RETRY_EXC_ERR ? VENDOR_RETRY_EXCEEDED : 0,
        .byte_len = completion->byte_len,
        .imm_data =
            completion->flags & IBV_WC_WITH_IMM ? htobe32(completion->immediate) : completion->immediate,
        .qp_num = completion->qpn,
        .src_qp = completion->src_qp,
        .wc_flags = completion->flags,
        .pkey_index = completion->pkey_index,
        .slid = completion->slid,
        .sl = completion->sl,
        .dlid_path_bits = completion->path_bits,
    };
}

/* As on hardware, a slot is free again only once the program has polled its completion. */
static void retire(const struct hca_tables *tables, const struct ibv_wc *wc, uint32_t slots)
{
    const struct qp *qp = qp_find(tables, wc->qp_num);

    if (qp)
        ring_retire(tables->arena, wc->opcode & IBV_WC_RECV ? qp_receive_ring(tables, qp) : &qp->sq, slots);
}

static unsigned poll_batch(struct executor *executor, const struct cq *cq, unsigned count, struct ibv_wc *wcs)
{
    struct cq_consumer *consumer = begin_consuming(executor, cq);
    uint32_t retires[BATCH];
    unsigned taken = 0;
    enum copy_result result;

    for (const struct cq_entry *entry; taken < count && !executor->doomed &&
                                       (entry = cq_entry_find(&executor->tables, cq, consumer->head));) {
        consumer->head += place(executor, cq, consumer, consumer->head, entry, &result);
        if (entry->completion.qpn) {
            retires[taken] = entry->completion.retires;
            fill_wc(&wcs[taken++], &entry->completion);
        }
    }
    consumer->taken += taken;
    if (txn_commit(executor) != TXN_COMMITTED)
        return 0;
    for (unsigned i = 0; i < taken; i++)
        retire(&executor->tables, &wcs[i], retires[i]);
    return taken;
}

unsigned cq_ring_poll(struct executor *executor, const struct cq *cq, unsigned count, struct ibv_wc *wcs)
{
    unsigned taken = 0;

    do
        taken += poll_batch(executor, cq, MIN(count - taken, BATCH), wcs + taken);
    while (taken < count && !executor->orphaned && cq->consumer && !cq_ring_is_empty(&executor->tables, cq));
    return taken;
}

bool cq_ring_drain(struct executor *executor, const struct cq *cq)
{
    /* What is there now fits in the ring: a busy sender must not keep us here. */
    for (size_t drained = 0; cq->consumer && !executor->orphaned && drained < cq->ring_bytes;) {
        struct cq_consumer *consumer = begin_consuming(executor, cq);
        enum copy_result result = COPY_DONE;
        const struct cq_entry *entry = nullptr;

        for (unsigned i = 0; i < BATCH && (entry = cq_entry_find(&executor->tables, cq, consumer->placed));
             i++) {
            drained += place(executor, cq, consumer, consumer->placed, entry, &result);
            if (result == COPY_GONE && executor->id != HOLDER_SERVER) {
                txn_abort(executor);
                return false;
            }
        }
        if (txn_commit(executor) == TXN_COMMITTED && !entry)
            break;
    }
    return true;
}

void cq_ring_arm(struct executor *executor, const struct cq *cq, enum cq_arm arm)
{
    do {
        txn_begin(executor);
        struct cq_producer *producer = txn_lock(executor, &cq->producer, struct cq_producer);
        producer->arm = MAX(producer->arm, arm);
    } while (txn_commit(executor) != TXN_COMMITTED && cq->producer && !executor->orphaned);
}

void cq_ring_fire_if_missed(struct executor *executor, uint32_t slot)
{
    const struct cq *cq = &executor->tables.cqs[slot];
    struct intent *intent = executor->intent;

    if (cq_ring_is_empty(&executor->tables, cq))
        return;
    do {
        txn_begin(executor);
        struct cq_producer *producer = txn_lock(executor, &cq->producer, struct cq_producer);
        if (!executor->doomed && producer->arm == ARM_ANY) {
            fire(executor, producer);
            intent->publications[intent->publication_count++] = (struct publication){slot, .fires = true};
        }
    } while (txn_commit(executor) != TXN_COMMITTED && cq->producer && !executor->orphaned);
}
