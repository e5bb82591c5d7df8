/*
 * Queue pairs, which version 1 calls endpoints: posting, completing and flushing. MX cannot take a transfer
 * back, so a request completes only once MX has let go of its memory, even when it is cancelled.
 */
#include "drivers/nd/provider/core.h"

static bool is_flushed(const struct qp *qp)
{
    return qp->state == QP_BROKEN || qp->state == QP_CLOSED;
}

void qp_complete(struct qp *qp, struct request *request, bool solicited)
{
    bool is_receive = request->type == Nd2RequestTypeReceive;
    struct queue *queue = !is_receive ? &qp->sends : qp->srq ? &qp->srq->queue : &qp->receives;
    uint32_t *slots_used = is_receive && qp->srq ? nullptr : &queue->used;
    ND2_RESULT result = {request->status, request->status ? 0 : request->length, qp->context,
                         request->context, request->type};

    if (!request->status && request->flags & ND_OP_FLAG_SILENT_SUCCESS)
        queue->used--;
    else if (!cq_add(is_receive ? qp->receive_cq : qp->initiator_cq, &result, solicited, slots_used))
        qp->overran = true;
    TAILQ_INSERT_HEAD(&queue->spare, request, link);
}

RARE static void cancel_receives(struct qp *qp)
{
    if (qp->inbound.transfer.active)
        return;
    if (qp->inbound.receive) {
        qp->inbound.receive->status = ND_CANCELED;
        qp_complete(qp, qp->inbound.receive, false);
    }
    qp->inbound = (struct inbound){};
    for (struct request *request; (request = TAILQ_FIRST(&qp->receives.posted));) {
        TAILQ_REMOVE(&qp->receives.posted, request, link);
        request->status = ND_CANCELED;
        qp_complete(qp, request, false);
    }
}

static void retire(struct qp *qp)
{
    for (struct request *request; (request = TAILQ_FIRST(&qp->sends.posted));) {
        HRESULT status = request->status;

        if (status == ND_PENDING || request->transfer.active || (request == qp->next_to_issue && !status))
            return;
        TAILQ_REMOVE(&qp->sends.posted, request, link);
        qp_complete(qp, request, false);
        if (status && qp->state == QP_CONNECTED)
            link_break(
                qp->link, ND_CONNECTION_ABORTED, "%s",
                status == ND_ACCESS_VIOLATION         ? "a request names memory that its token does not cover"
                : request->type == Nd2RequestTypeRead ? "a read was posted, and the outbound read limit is 0"
                : request->type == Nd2RequestTypeBind ? "a window was bound twice"
                                                      : "a window that is not bound here was invalidated");
    }
}

void qp_settle(struct qp *qp)
{
    if (qp->state == QP_CONNECTED && qp->next_to_issue)
        initiator_issue(qp);
    retire(qp);
    if (is_flushed(qp))
        cancel_receives(qp);
    else if (qp->overran && qp->state == QP_CONNECTED)
        link_break(qp->link, ND_CONNECTION_ABORTED, "its completion queue has overrun");
}

void qp_flush(struct qp *qp, enum qp_state state, HRESULT failure)
{
    struct request *request, *culprit = failure ? qp->next_to_ack : nullptr;
    bool cancelling = false;

    LOG(CENDPOINT, "queue pair %p flushed, status %#x", (void *)qp, failure);
    TAILQ_FOREACH(request, &qp->sends.posted, link)
    {
        if (failure && !culprit && request->status == ND_PENDING)
            culprit = request;
        cancelling |= request->status == ND_PENDING || request == qp->next_to_issue;
        if (cancelling)
            request->status = request == culprit ? failure : ND_CANCELED;
    }
    qp->state = state;
    qp->next_to_issue = qp->next_to_ack = nullptr;
    ack_forget(qp);
    while (!LIST_EMPTY(&qp->windows))
        window_unbind(LIST_FIRST(&qp->windows));
    qp_settle(qp);
}

static bool is_quiet(const void *qp)
{
    return !((const struct qp *)qp)->transfers;
}

static void qp_destroy(struct object *object)
{
    struct qp *qp = (struct qp *)object;

    if (qp->link)
        link_close(qp->link, qp->state == QP_CONNECTING ? ND_CONNECTION_ABORTED : ND_SUCCESS, nullptr);
    qp_flush(qp, QP_CLOSED, ND_SUCCESS);
    if (qp->transfers)
        engine_wait(is_quiet, qp);
    if (qp->link)
        qp->link->qp = nullptr;
    cq_forget_queue(qp->receive_cq, &qp->receives.used);
    cq_forget_queue(qp->initiator_cq, &qp->sends.used);
    queue_destroy(&qp->receives);
    queue_destroy(&qp->sends);
    LOG(CENDPOINT, "queue pair %p destroyed", (void *)qp);
}

HRESULT qp_create(const struct creation *creation, const struct qp_shape *shape)
{
    static const struct object_class class = {.destroy = qp_destroy};
    struct qp *qp = object_new(sizeof *qp, &class, creation);

    if (!qp)
        return ND_NO_MEMORY;
    qp->context = shape->context;
    qp->receive_cq = shape->receive_cq;
    qp->initiator_cq = shape->initiator_cq;
    qp->srq = shape->srq;
    qp->v1_reads = shape->v1_reads;
    object_depend(&qp->object, &qp->receive_cq->object);
    object_depend(&qp->object, &qp->initiator_cq->object);
    object_depend(&qp->object, (struct object *)qp->srq);
    queue_init(&qp->receives, shape->receive_depth, shape->receive_sges, 0);
    queue_init(&qp->sends, shape->initiator_depth, shape->initiator_sges, shape->inline_bytes);
    LOG(CENDPOINT, "queue pair %p created, for %u receives and %u other requests", (void *)qp,
        shape->receive_depth, shape->initiator_depth);
    return ND_SUCCESS;
}

struct read_limits qp_v1_reads(const struct qp *qp)
{
    return qp->v1_reads;
}

static HRESULT post_receive(struct qp *qp, const struct post *post)
{
    uint32_t length;
    HRESULT status = qp->srq ? ND_INVALID_DEVICE_REQUEST : queue_admit(&qp->receives, post, &length);

    LOG(RECV, "queue pair %p: receive %p posted, status %#x", (void *)qp, post->context, status);
    if (status)
        return status;
    /* Nobody waits for this now, as somebody will when the message is here. */
    target_check_receive(qp, queue_add(&qp->receives, post, length));
    if (is_flushed(qp))
        qp_settle(qp);
    return ND_SUCCESS;
}

/* A window changes at once, because the caller needs its token. Only the result waits for its turn. */
static HRESULT change_window(struct qp *qp, const struct post *post)
{
    if (post->type == Nd2RequestTypeBind)
        return window_bind(qp, post);
    if (post->window->grant.qp != qp)
        return ND_INVALID_DEVICE_REQUEST;
    window_unbind(post->window);
    return ND_SUCCESS;
}

static HRESULT post_initiator(struct qp *qp, const struct post *post)
{
    uint32_t length;

    if (qp->state == QP_IDLE || qp->state == QP_CONNECTING || qp->state == QP_CLOSED)
        return ND_CONNECTION_INVALID;
    HRESULT status = post->type == Nd2RequestTypeBind ? window_check_bind(qp, post) : ND_SUCCESS;

    if (status || (status = queue_admit(&qp->sends, post, &length)))
        return status;
    if (qp->state != QP_CONNECTED) {
        queue_add(&qp->sends, post, length);
        qp_flush(qp, QP_BROKEN, ND_SUCCESS);
        return ND_SUCCESS;
    }
    struct request *request = initiator_post(qp, post, length);

    if (post->window)
        request->status = change_window(qp, post);
    qp_settle(qp);
    engine_note_post();
    return ND_SUCCESS;
}

HRESULT qp_post(struct qp *qp, const struct post *post)
{
    enter();
    if (qp->receive_cq->overrun || qp->initiator_cq->overrun)
        return leave(ND_BUFFER_OVERFLOW);
    return leave(post->type == Nd2RequestTypeReceive ? post_receive(qp, post) : post_initiator(qp, post));
}

/* The peer cannot be told to forget operations, so a connection does not survive a flush. */
HRESULT qp_flush_all(struct qp *qp)
{
    enter();
    if (qp->state == QP_CONNECTED)
        link_close(qp->link, ND_SUCCESS, nullptr);
    else if (qp->state == QP_HELD)
        qp_flush(qp, QP_BROKEN, ND_SUCCESS);
    else
        cancel_receives(qp);
    return leave(ND_SUCCESS);
}

void qp_batch(struct qp *qp, bool start)
{
    enter();
    if (start)
        qp->batches++;
    else if (qp->batches)
        qp->batches--;
    qp_settle(qp);
    leave(ND_SUCCESS);
}
