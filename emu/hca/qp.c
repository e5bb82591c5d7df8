/* A queue pair's life: creation, failure, reset and destruction. */
#include "emu/hca/qp.h"
#include "emu/seeded/seeded.h"

#include <errno.h>
#include <inttypes.h>

/* A receive is posted with no fence, so one that races with the failure is flushed by a second look. */
#define SECOND_LOOK_NS NS_PER_MS

const char *refusal_text(const struct refusal *refusal, char text[CAUSE_BYTES])
{
    if (!refusal->subject)
        return refusal->text;
    g_snprintf(text, CAUSE_BYTES,
               g_str_has_suffix(refusal->subject, "length") ? "%s %" PRIu64 " %s" : "%s %#" PRIx64 " %s",
               refusal->subject, refusal->value, refusal->text);
    return text;
}

static const char *status_name(enum ibv_wc_status status)
{
    static const char *const names[] = {
        [IBV_WC_LOC_LEN_ERR] = "local length error",
        [IBV_WC_LOC_QP_OP_ERR] = "local QP operation error",
        [IBV_WC_LOC_PROT_ERR] = "local protection error",
        [IBV_WC_MW_BIND_ERR] = "memory window error",
        [IBV_WC_BAD_RESP_ERR] = "bad response",
        [IBV_WC_LOC_ACCESS_ERR] = "local access error",
        [IBV_WC_REM_INV_REQ_ERR] = "remote invalid request",
        [IBV_WC_REM_ACCESS_ERR] = "remote access error",
        [IBV_WC_REM_OP_ERR] = "remote operation error",
        [IBV_WC_RETRY_EXC_ERR] = "retry exceeded",
        [IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retry exceeded",
    };

    return names[status];
}

void qp_report(struct hca_qp *qp, enum ibv_wc_status status, const char *cause)
{
    const struct hca_context *context = qp->object.context;
    struct journal *journal = qp->hca->emu->journal;
    unsigned first = journal->entries->len;

    journal_add(journal, JOURNAL_COMPLETION, context_host(context), (int)status, "%s QP %#x: %s (%d): %s",
                context_name(context), qp->shared->qpn, status_name(status), status, cause);
    journal_name_qp(journal, first, qp->shared->qpn);
}

void qp_raise(struct hca_qp *qp, enum ibv_event_type type, const char *cause)
{
    struct journal *journal = qp->hca->emu->journal;
    unsigned first = journal->entries->len;
    char subject[16];

    g_snprintf(subject, sizeof(subject), "QP %#x", qp->shared->qpn);
    object_raise(&qp->object, type, subject, cause);
    journal_name_qp(journal, first, qp->shared->qpn);
}

void qp_lock(struct hca_qp *qp, struct requester **requester, struct responder **responder)
{
    struct executor *executor = &qp->hca->executor;

    txn_begin(executor);
    if (requester)
        *requester = txn_lock(executor, &qp->shared->requester, struct requester);
    if (responder)
        *responder = txn_lock(executor, &qp->shared->responder, struct responder);
}

static void flush_sends(struct hca_qp *qp)
{
    struct hca *hca = qp->hca;
    struct request_plan plan = {};
    struct requester *requester;

    for (uint32_t left = qp->shared->sq.mask + 1; left--;) {
        qp_lock(qp, &requester, nullptr);
        requester->on_wire = false;
        if ((requester->next & qp->shared->sq.mask) == ring_end(hca->tables.arena, &qp->shared->sq)) {
            left = 0;
        } else {
            ring_read_send(hca->tables.arena, &qp->shared->sq, requester->next, &plan.wqe);
            plan.psn = requester->psn;
            requester_complete(&hca->executor, qp->shared, requester, &plan, IBV_WC_WR_FLUSH_ERR);
        }
        txn_commit(&hca->executor);
    }
}

static void flush_receives(struct hca_qp *qp)
{
    struct responder *responder;

    for (uint32_t left = qp->shared->rq.mask + 2; left--;) {
        qp_lock(qp, nullptr, &responder);
        if (!responder_flush(&qp->hca->executor, qp->shared, responder))
            left = 0;
        txn_commit(&qp->hca->executor);
    }
}

static void look_at_queues(struct timer *timer)
{
    struct hca_qp *qp = container_of(timer, struct hca_qp, kick_timer);

    qp->hca->tables.qp_flags[qp->object.handle].doorbell_pending = false;
    if (qp->shared->state == IBV_QPS_ERR || qp->shared->state == IBV_QPS_SQE)
        flush_sends(qp);
    else
        sender_run(qp);
    if (qp->shared->state == IBV_QPS_ERR)
        flush_receives(qp);
}

void qp_kick(struct hca_qp *qp)
{
    timer_start(qp->hca->emu->clock, &qp->kick_timer, 0);
}

static void end_fetch_delay(struct timer *timer)
{
    look_at_queues(&container_of(timer, struct hca_qp, fetch_timer)->kick_timer);
}

void hca_ring_doorbell(struct hca *hca, uint32_t qpn)
{
    struct hca_qp *qp = hca_find_qp(hca, qpn);

    if (!qp || timer_running(&qp->fetch_timer))
        return;
    if (hca->emu->seeded)
        timer_start(hca->emu->clock, &qp->fetch_timer,
                    seeded_dma_delay_ns(hca->emu->seeded, context_host(qp->object.context)));
    else
        look_at_queues(&qp->kick_timer);
}

void qp_fail(struct hca_qp *qp, enum ibv_qp_state state)
{
    struct requester *requester;
    struct responder *responder;

    if (qp->shared->state == IBV_QPS_ERR)
        return;
    qp_lock(qp, &requester, &responder);
    qp->shared->state = (uint8_t)state;
    txn_commit(&qp->hca->executor);
    sender_clear(qp);
    look_at_queues(&qp->kick_timer);
    timer_start(qp->hca->emu->clock, &qp->kick_timer, SECOND_LOOK_NS);
    if (qp->srq && state == IBV_QPS_ERR)
        qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED, nullptr);
}

void qp_reset(struct hca_qp *qp)
{
    struct hca *hca = qp->hca;
    struct qp *shared = qp->shared;
    struct requester *requester;
    struct responder *responder;

    qp_lock(qp, &requester, &responder);
    uint32_t srq_slots = responder->claimed;
    bool was_used = shared->state != IBV_QPS_RESET;
    shared->state = IBV_QPS_RESET;
    *requester = (struct requester){.traffic = requester->traffic};
    *responder = (struct responder){.traffic = responder->traffic};
    txn_commit(&hca->executor);

    path_forget(hca, &qp->path, &shared->address.route);
    sender_clear(qp);
    receiver_clear(qp);
    wire_unschedule(qp);
    timer_stop(hca->emu->clock, &qp->kick_timer);
    timer_stop(hca->emu->clock, &qp->fetch_timer);
    hca->tables.qp_flags[qp->object.handle].doorbell_pending = false;
    if (was_used) {
        srq_slots += cq_purge(qp->receive_cq, shared->qpn);
        if (qp->send_cq != qp->receive_cq)
            cq_purge(qp->send_cq, shared->qpn);
    }
    ring_reset(hca->tables.arena, &shared->sq);
    if (qp->srq)
        ring_retire(hca->tables.arena, qp_receive_ring(&hca->tables, shared), srq_slots);
    else
        ring_reset(hca->tables.arena, &shared->rq);
    qp->attr = (struct ibv_qp_attr){};
}

static struct traffic total_traffic(const struct traced_path *path)
{
    const struct hca_qp *qp = container_of(path, const struct hca_qp, path);
    struct traffic sent = guard_peek(&qp->hca->tables, &qp->shared->requester, struct requester)->traffic;
    struct traffic answered = guard_peek(&qp->hca->tables, &qp->shared->responder, struct responder)->traffic;

    return (struct traffic){sent.packets + answered.packets, sent.wire_bytes + answered.wire_bytes};
}

static bool refresh_route(struct hca_qp *qp)
{
    struct headers headers;

    if (qp->shared->transport == TRANSPORT_UD || qp->shared->state < IBV_QPS_RTR)
        return false;
    qp_headers(&qp->hca->tables, qp->shared, &qp->shared->address, &headers);
    return path_refresh(qp->hca, &qp->path, &qp->shared->address, &headers);
}

bool qp_refresh_routes(struct hca_qp *qp)
{
    if (!refresh_route(qp))
        return false;
    struct hca_qp *peer = hca_find_qp(qp->hca, qp->shared->dest_qp);
    return peer && (qp->shared->transport != TRANSPORT_RC || refresh_route(peer));
}

static int check_spec(const struct qp_spec *spec)
{
    const struct ibv_qp_cap *cap = &spec->cap;

    if (cap->max_send_wr > HCA_MAX_WR || cap->max_send_sge > HCA_MAX_SGE ||
        cap->max_inline_data > HCA_MAX_INLINE ||
        (!spec->srq && (cap->max_recv_wr > HCA_MAX_WR || cap->max_recv_sge > HCA_MAX_SGE)))
        return -EINVAL;
    return spec->type == IBV_QPT_RC || spec->type == IBV_QPT_UC || spec->type == IBV_QPT_UD ? 0 : -EOPNOTSUPP;
}

static void count_users(struct hca_qp *qp, int change)
{
    struct object *used[] = {qp->pd, &qp->send_cq->object, &qp->receive_cq->object, qp->srq};

    for (size_t i = 0; i < G_N_ELEMENTS(used); i++)
        if (used[i])
            used[i]->users += (uint32_t)change;
}

static void set_up(struct hca_qp *qp, const struct qp_spec *spec, struct ring sq, struct ring rq)
{
    struct hca_context *context = qp->object.context;
    struct hca *hca = context->hca;
    uint32_t slot = qp->object.handle;

    qp->hca = hca;
    qp->object.user_handle = spec->user_handle;
    qp->shared = &hca->tables.qps[slot];
    *qp->shared = (struct qp){
        .context = context->id,
        .process = object_process(qp->pd),
        .pd = spec->pd,
        .send_cq = spec->send_cq,
        .receive_cq = spec->receive_cq,
        .srq = spec->srq,
        .host = context_host(context),
        .transport = spec->type == IBV_QPT_RC   ? TRANSPORT_RC
                     : spec->type == IBV_QPT_UC ? TRANSPORT_UC
                                                : TRANSPORT_UD,
        .signal_all = spec->signal_all,
        .sq = sq,
        .rq = rq,
        .address.port = hca_port(context, 1),
    };
    guard_create(hca, &qp->shared->requester, sizeof(struct requester), nullptr);
    guard_create(hca, &qp->shared->responder, sizeof(struct responder), nullptr);
    if (spec->srq)
        guard_create(hca, &qp->shared->claim, sizeof(struct receive_wqe), nullptr);
    qp->shared->qpn = (slot + slots_at(&hca->qps, slot)->generation * QP_SLOTS) & QPN_MASK;
    hca->tables.qp_flags[slot].blocks_own_multicast = false;
    qp->path.total = total_traffic;
    qp->kick_timer.fire = look_at_queues;
    qp->fetch_timer.fire = end_fetch_delay;
    qp->ready_link.data = qp;
    completer_init(qp);
    count_users(qp, 1);
}

int hca_create_qp(struct hca_context *context, const struct qp_spec *spec, uint32_t *handle)
{
    struct hca *hca = context->hca;
    struct object *pd = object_find(context, OBJECT_PD, spec->pd),
                  *srq = object_find(context, OBJECT_SRQ, spec->srq);
    struct hca_cq *send_cq = object_find(context, OBJECT_CQ, spec->send_cq);
    struct hca_cq *receive_cq = object_find(context, OBJECT_CQ, spec->receive_cq);
    struct ring sq = {}, rq = {};
    int error = check_spec(spec);

    if (error || !pd || !send_cq || !receive_cq || (spec->srq && !srq))
        return error ? error : -EINVAL;
    ring_plan_send(&sq, spec->cap.max_send_wr, spec->cap.max_send_sge, spec->cap.max_inline_data);
    if (!srq)
        ring_plan_receive(&rq, spec->cap.max_recv_wr, spec->cap.max_recv_sge);
    if (!may_pin(context, pinned_ring_bytes(&sq) + pinned_ring_bytes(&rq), "QP"))
        return -ENOMEM;
    struct hca_qp *qp = ring_alloc(hca, &sq) && (srq || ring_alloc(hca, &rq))
                            ? object_new(context, OBJECT_QP, sizeof(*qp))
                            : nullptr;
    if (!qp) {
        ring_free(hca, &sq);
        ring_free(hca, &rq);
        return -ENOMEM;
    }
    qp->pd = pd;
    qp->srq = srq;
    qp->send_cq = send_cq;
    qp->receive_cq = receive_cq;
    set_up(qp, spec, sq, rq);
    *handle = qp->object.handle;
    return 0;
}

int hca_destroy_qp(struct hca_context *context, uint32_t handle, struct events_read *events)
{
    struct hca *hca = context->hca;
    struct hca_qp *qp = object_find(context, OBJECT_QP, handle);

    if (!qp || qp->multicast_groups)
        return qp ? -EBUSY : -EINVAL;
    qp_reset(qp);
    qp->shared->qpn = qp->shared->context = 0;
    guard_destroy(hca, &qp->shared->requester);
    guard_destroy(hca, &qp->shared->responder);
    guard_destroy(hca, &qp->shared->claim);
    ring_free(hca, &qp->shared->sq);
    ring_free(hca, &qp->shared->rq);
    count_users(qp, -1);
    object_remove(&qp->object, OBJECT_QP, events);
    g_free(qp);
    return 0;
}
