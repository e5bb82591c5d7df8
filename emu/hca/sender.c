/* The requester on the packet path: which request goes next, and when the QP returns to the express path. */
#include "emu/hca/qp.h"

/* An RC QP sends no further ahead of its acknowledgements. */
enum {
    WINDOW_PACKETS = 2048
};

/* Then other events get a turn. */
enum {
    EXPRESS_PER_TURN = 32
};

static struct work *work_of(GList *link)
{
    return link ? link->data : nullptr;
}

static bool next_route_is_clean(struct hca_qp *qp, const struct send_wqe *wqe)
{
    return qp->shared->transport == TRANSPORT_UD ? ah_refresh(qp, wqe->ud.ah) : qp_refresh_routes(qp);
}

/* Returns whether the packet path has to send the next request. */
static bool try_express(struct hca_qp *qp)
{
    const struct hca_tables *tables = &qp->hca->tables;
    struct send_wqe wqe;

    for (unsigned sent = 0; sent < EXPRESS_PER_TURN; sent++) {
        uint32_t next = guard_peek(tables, &qp->shared->requester, struct requester)->next;
        ring_read_send(tables->arena, &qp->shared->sq, next, &wqe);
        if (!next_route_is_clean(qp, &wqe))
            return true;
        enum express_result result = express_send(&qp->hca->executor, qp->shared);
        if (result != EXPRESS_MORE)
            return result != EXPRESS_DONE;
    }
    qp_kick(qp);
    return false;
}

static void enter_wire(struct hca_qp *qp)
{
    struct executor *executor = &qp->hca->executor;
    struct sending *sending = &qp->sending;

    txn_begin(executor);
    /* A guest that holds the lock rings again if it needs us. */
    struct requester *requester =
        txn_lock_as(executor, &qp->shared->requester, sizeof(*requester), LOCK_UNLESS_GUEST_HOLDS);
    if (requester &&
        (requester->next & qp->shared->sq.mask) != ring_end(executor->tables.arena, &qp->shared->sq)) {
        requester->on_wire = sending->on_wire = sending->declined = true;
        sending->fetch_index = requester->next & qp->shared->sq.mask;
        sending->acked_psn = sending->next_psn = sending->sent_psn = requester->psn & PSN_MASK;
    }
    txn_commit(executor);
}

static void leave_wire(struct hca_qp *qp)
{
    struct requester *requester;

    qp_lock(qp, &requester, nullptr);
    requester->on_wire = false;
    txn_commit(&qp->hca->executor);
    sender_clear(qp);
}

void sender_run(struct hca_qp *qp)
{
    if (qp->shared->state != IBV_QPS_RTS)
        return;
    if (!qp->sending.on_wire && try_express(qp))
        enter_wire(qp);
    if (qp->sending.on_wire)
        wire_schedule(qp);
}

static bool may_start(struct hca_qp *qp, const struct send_wqe *wqe)
{
    const struct sending *sending = &qp->sending;

    if (wqe->flags & IBV_SEND_FENCE && sending->fetches)
        return false;
    if (wqe_fetches(wqe) && sending->fetches >= MAX(qp->attr.max_rd_atomic, 1))
        return false;
    /* On a clean route, wait for the wire to empty: the express path then takes over. */
    return sending->declined || !next_route_is_clean(qp, wqe);
}

static struct work *fetch(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;
    const struct hca_tables *tables = &qp->hca->tables;

    if (qp->shared->state != IBV_QPS_RTS || timer_running(&qp->fetch_timer) ||
        sending->fetch_index == ring_end(tables->arena, &qp->shared->sq))
        return nullptr;
    struct work *work = g_new(struct work, 1);
    const struct send_wqe *wqe = &work->plan.wqe;
    work->status = requester_plan(tables, qp->shared, sending->fetch_index, sending->next_psn, &work->plan,
                                  &work->refusal);
    if (!may_start(qp, wqe)) {
        g_free(work);
        return nullptr;
    }
    /* A bad key shows before any packet of its request leaves. */
    if (!work->status && !wqe_is_local(wqe))
        work->status =
            requester_buffers(tables, qp->shared, wqe, 0, wqe->bytes, &(struct spans){}, &work->refusal);
    work->link = (GList){.data = work};
    g_queue_push_tail_link(&sending->works, &work->link);
    sending->fetch_index = (sending->fetch_index + 1) & qp->shared->sq.mask;
    sending->fetches += wqe_fetches(wqe);
    sending->declined = false;
    return work;
}

void sender_complete(struct hca_qp *qp, enum ibv_wc_status status)
{
    struct sending *sending = &qp->sending;
    struct work *work = work_of(g_queue_pop_head_link(&sending->works));
    struct requester *requester;

    qp_lock(qp, &requester, nullptr);
    requester_complete(&qp->hca->executor, qp->shared, requester, &work->plan, status);
    txn_commit(&qp->hca->executor);
    sending->fetches -= wqe_fetches(&work->plan.wqe);
    if (sending->cursor == work)
        sending->cursor = work_of(sending->works.head);
    g_free(work);
}

void sender_fail(struct hca_qp *qp, enum ibv_wc_status status, const char *cause)
{
    qp_report(qp, status, cause);
    sender_complete(qp, status);
    qp_fail(qp, qp->shared->transport == TRANSPORT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
}

static void run_local(struct hca_qp *qp, struct work *work)
{
    const struct send_wqe *wqe = &work->plan.wqe;

    if (wqe->opcode == IBV_WR_BIND_MW ? window_bind(qp, wqe, &work->refusal)
                                      : window_invalidate(qp, wqe->immediate, &work->refusal))
        sender_complete(qp, IBV_WC_SUCCESS);
    else
        work->status = IBV_WC_MW_BIND_ERR;
}

void sender_progress(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;
    struct work *oldest;
    char text[CAUSE_BYTES];

    while ((oldest = work_of(sending->works.head)) && !oldest->status && wqe_is_local(&oldest->plan.wqe))
        run_local(qp, oldest);
    if (oldest && oldest->status) {
        sender_fail(qp, oldest->status, refusal_text(&oldest->refusal, text));
        return;
    }
    if (!oldest && qp->attr.sq_draining) {
        qp->attr.sq_draining = false;
        if (qp->attr.en_sqd_async_notify)
            qp_raise(qp, IBV_EVENT_SQ_DRAINED, nullptr);
    }
    if (sending->on_wire && !oldest && !sending->in_flight)
        leave_wire(qp);
    if (sending->on_wire)
        wire_schedule(qp);
    else
        qp_kick(qp);
}

void sender_packet_ended(struct hca_qp *qp)
{
    if (qp->sending.in_flight && --qp->sending.in_flight == 0)
        sender_progress(qp);
}

/* nullptr if there is a local error, which is then in the work, or if the process has ended. */
static struct packet *make_packet(struct hca_qp *qp, struct work *work, uint32_t index)
{
    struct burst burst;
    enum copy_result result;

    work->status =
        requester_burst(&qp->hca->tables, qp->shared, &work->plan, index, 1, &burst, &work->refusal);
    if (work->status)
        return nullptr;
    struct packet *packet = wire_packet(qp, &burst.headers, &burst.payload, burst.bytes, &result);
    if (result == COPY_FAULT) {
        work->status = IBV_WC_LOC_PROT_ERR;
        work->refusal = (struct refusal){.text = "the source memory is no longer mapped"};
    }
    return packet;
}

/* One packet, or a train. */
static struct packet *make_packets(struct hca_qp *qp, struct work *work, uint32_t index)
{
    uint32_t packets = MIN(work->plan.packets - index, TRAIN_PACKETS - index % TRAIN_PACKETS);
    bool together = packets > 1 && !qp->hca->emu->options.fabric.timed && !wqe_fetches(&work->plan.wqe);
    struct packet *train =
        together && qp->pd->process ? train_make(qp, &work->plan, index, packets) : nullptr;

    return train ? train : make_packet(qp, work, index);
}

static void note_sent(struct hca_qp *qp, struct work *work, uint32_t index, const struct headers *headers)
{
    struct sending *sending = &qp->sending;
    uint32_t end = wqe_fetches(&work->plan.wqe) ? work->plan.packets : index + 1;

    sending->next_psn = psn_add(work->plan.psn, end);
    if (psn_distance(sending->acked_psn, sending->next_psn) >
        psn_distance(sending->acked_psn, sending->sent_psn))
        sending->sent_psn = sending->next_psn;
    if (end == work->plan.packets)
        sending->cursor = work_of(work->link.next);
    sending->in_flight += wire_counts_in_flight(headers);
    if (qp->shared->transport == TRANSPORT_RC) {
        if (!timer_running(&sending->ack_timer))
            completer_start_timer(qp);
        return;
    }
    sending->acked_psn = sending->next_psn;
    if (end == work->plan.packets) {
        sender_complete(qp, IBV_WC_SUCCESS);
        sender_progress(qp);
    }
}

bool sender_send_packet(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;

    if (!sending->on_wire || timer_running(&sending->rnr_timer) ||
        psn_distance(sending->acked_psn, sending->next_psn) >= WINDOW_PACKETS)
        return false;
    if (!sending->cursor)
        sending->cursor = fetch(qp);
    struct work *work = sending->cursor;
    if (!work)
        return false;

    uint32_t index = psn_distance(work->plan.psn, sending->next_psn);
    struct packet *packet =
        work->status || wqe_is_local(&work->plan.wqe) ? nullptr : make_packets(qp, work, index);
    if (!packet) {
        /* What sends nothing waits until it is the oldest. */
        if (!work->link.prev && (work->status || wqe_is_local(&work->plan.wqe)))
            sender_progress(qp);
        return false;
    }
    for (struct packet *next; packet; packet = next) {
        struct headers headers = packet->headers;

        next = packet->next;
        fabric_send(qp->hca->emu->fabric, qp->shared->address.port, packet);
        note_sent(qp, work, index++, &headers);
    }
    return true;
}

void sender_clear(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;

    while (sending->works.head)
        g_free(work_of(g_queue_pop_head_link(&sending->works)));
    timer_stop(qp->hca->emu->clock, &sending->ack_timer);
    timer_stop(qp->hca->emu->clock, &sending->rnr_timer);
    g_free(sending->loss);
    g_free(sending->refusal);
    *sending = (struct sending){.ack_timer = sending->ack_timer, .rnr_timer = sending->rnr_timer};
    qp->attr.sq_draining = false;
}
