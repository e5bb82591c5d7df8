/* The server's look at CQs that guests are adding to. It ends a second after they stop. */
#include "emu/hca/qp.h"

#define TICK_NS (10 * NS_PER_MS)
#define STAGING_PAUSE_NS (20 * NS_PER_MS)
enum {
    QUIET_TICKS = 100
};

static void check_overrun(struct timer *timer)
{
    struct hca_cq *cq = container_of(timer, struct hca_cq, check_timer);
    char cause[CAUSE_BYTES];

    if (cq->failed || !guard_peek(&cq->hca->tables, &cq->shared->producer, struct cq_producer)->overrun)
        return;
    cq->failed = true;
    g_snprintf(cause, sizeof(cause), "a CQ of %u entries %s", cq->shared->depth,
               cq->stranded ? "cannot be moved away from a stalled sender: the fabric's shared memory is full"
                            : "overran");
    object_raise(&cq->object, IBV_EVENT_CQ_ERR, "CQ", cause);
    for (GList *link = cq->object.context->objects[OBJECT_QP].head; link; link = link->next) {
        struct hca_qp *qp = link->data;
        if ((qp->send_cq == cq || qp->receive_cq == cq) && qp->shared->state != IBV_QPS_RESET &&
            qp->shared->state != IBV_QPS_ERR) {
            qp_raise(qp, IBV_EVENT_QP_FATAL, cause);
            qp_fail(qp, IBV_QPS_ERR);
        }
    }
}

/* A program may spin on its buffer and never poll. It gets its bytes, and for a while nothing is staged. */
static void place_stale_bytes(struct hca_cq *cq)
{
    uint64_t now_ns = clock_now_ns(cq->hca->emu->clock);

    if (guard_peek(&cq->hca->tables, &cq->shared->consumer, struct cq_consumer)->placed < cq->seen_tail &&
        cq->shared->may_stage) {
        cq->shared->may_stage = false;
        cq->staging_resumes_ns = now_ns + STAGING_PAUSE_NS;
    }
    if (!cq->shared->may_stage)
        cq_ring_drain(&cq->hca->executor, cq->shared);
    if (now_ns >= cq->staging_resumes_ns)
        cq->shared->may_stage = true;
}

static void end_watch(struct hca_cq *cq)
{
    struct executor *executor = &cq->hca->executor;

    txn_begin(executor);
    struct cq_producer *producer = txn_lock(executor, &cq->shared->producer, struct cq_producer);
    if (producer->tail == cq->seen_tail && producer->overrun == cq->failed) {
        producer->watched = false;
        cq_unwatch(cq);
    }
    txn_commit(executor);
}

static void look_at(struct hca_cq *cq)
{
    const struct hca_tables *tables = &cq->hca->tables;
    struct cq_producer producer = *guard_peek(tables, &cq->shared->producer, struct cq_producer);

    check_overrun(&cq->check_timer);
    place_stale_bytes(cq);
    if (cq->channel && producer.events != tables->cq_flags[cq->object.handle].events_read)
        guest_executor_check_notifier(cq->hca, producer.notifier, &cq->notifier_serial);
    cq->quiet_ticks = producer.tail == cq->seen_tail ? cq->quiet_ticks + 1 : 0;
    cq->seen_tail = producer.tail;
    if (cq->quiet_ticks >= QUIET_TICKS)
        end_watch(cq);
}

static void tick(struct timer *timer)
{
    struct hca *hca = container_of(timer, struct hca, watch_timer);

    for (GList *link = hca->watched_cqs.head, *next; link; link = next) {
        next = link->next;
        look_at(link->data);
    }
    if (hca->watched_cqs.head)
        timer_start(hca->emu->clock, timer, TICK_NS);
}

void cq_watch(struct hca_cq *cq)
{
    struct hca *hca = cq->hca;

    cq->quiet_ticks = 0;
    cq->check_timer.fire = check_overrun;
    timer_start(hca->emu->clock, &cq->check_timer, 0);
    if (!cq->watch_link.data) {
        cq->watch_link.data = cq;
        g_queue_push_tail_link(&hca->watched_cqs, &cq->watch_link);
    }
    hca->watch_timer.fire = tick;
    if (!timer_running(&hca->watch_timer))
        timer_start(hca->emu->clock, &hca->watch_timer, TICK_NS);
}

void cq_unwatch(struct hca_cq *cq)
{
    timer_stop(cq->hca->emu->clock, &cq->check_timer);
    if (cq->watch_link.data)
        g_queue_unlink(&cq->hca->watched_cqs, &cq->watch_link);
    cq->watch_link.data = nullptr;
    mark_cq_watched(&cq->hca->tables, cq->object.handle, false);
}

/* By the bits and not the list, since a guest's request to watch may still be on its way. */
void cqs_drain(struct hca_context *context)
{
    struct hca *hca = context->hca;

    for (uint32_t first = 0; first < hca->cqs.used->len; first += 64) {
        for (uint64_t bits = hca->tables.watched_cqs[first / 64]; bits; bits &= bits - 1) {
            struct hca_cq *cq = object_find(context, OBJECT_CQ, first + (uint32_t)__builtin_ctzll(bits));

            if (cq)
                cq_ring_drain(&hca->executor, cq->shared);
        }
    }
}
