/* The border with MX: messages and completions coming in, messages and acknowledgements going out. */
#include "drivers/nd/provider/core.h"

enum {
    OPERATIONS_PER_ACK = 32
};

static LIST_HEAD(, qp) owing;
static _Atomic bool any_owed;

bool acks_are_owed(void)
{
    return atomic_load_explicit(&any_owed, memory_order_relaxed);
}

RARE static void send_ack(struct qp *qp)
{
    send_message(qp->link, (struct envelope){MESSAGE_ACK}, nullptr, 0);
}

void ack_owe(struct qp *qp)
{
    qp->operations_done++;
    if (!qp->acks_owed++)
        LIST_INSERT_HEAD(&owing, qp, owing_link);
    atomic_store_explicit(&any_owed, true, memory_order_relaxed);
    if (qp->acks_owed == OPERATIONS_PER_ACK)
        send_ack(qp);
}

void ack_forget(struct qp *qp)
{
    if (!qp->acks_owed)
        return;
    qp->acks_owed = 0;
    LIST_REMOVE(qp, owing_link);
    atomic_store_explicit(&any_owed, !LIST_EMPTY(&owing), memory_order_relaxed);
}

void acks_flush(void)
{
    while (!LIST_EMPTY(&owing))
        send_ack(LIST_FIRST(&owing));
}

static uint64_t address_envelope(const struct link *link, struct envelope envelope)
{
    envelope.link = link->remote_id;
    if (link->qp)
        envelope.ack = link->qp->operations_done;
    return envelope_pack(envelope);
}

/* Should it be lost with its connection, the next ping fails too. */
void send_message(struct link *link, struct envelope envelope, mx_segment_t *segments, unsigned count)
{
    mx_isend(engine.endpoint, segments, count, link->address, address_envelope(link, envelope), nullptr,
             nullptr);
    if (link->qp)
        ack_forget(link->qp);
}

static void begin_transfer(struct transfer *transfer)
{
    transfer->active = true;
    transfer->qp->transfers++;
    if (transfer->region)
        transfer->region->transfers++;
}

void send_bulk(struct transfer *transfer, struct envelope envelope, mx_segment_t *segments, unsigned count)
{
    struct link *link = transfer->qp->link;
    uint64_t match = address_envelope(link, envelope);
    mx_request_t request;

    ack_forget(transfer->qp);
    begin_transfer(transfer);
    /* If MX is out of windows, an empty message takes its place, and the peer breaks the connection. */
    if (mx_issend(engine.endpoint, segments, count, link->address, match, transfer, &request))
        mx_isend(engine.endpoint, nullptr, 0, link->address, match, transfer, &request);
}

void receive_bulk(struct transfer *transfer, struct envelope envelope, mx_segment_t *segments, unsigned count)
{
    mx_request_t request;

    begin_transfer(transfer);
    mx_irecv(engine.endpoint, segments, count, envelope_pack(envelope), MX_MATCH_MASK_NONE, transfer,
             &request);
}

static bool take_for_qp(struct qp *qp, struct envelope envelope, uint32_t length, const void *data)
{
    initiator_take_ack(qp, envelope.ack);
    if (envelope.kind == MESSAGE_BULK)
        return target_take_bulk(qp, envelope, length);
    if (envelope.kind == MESSAGE_READ_BULK)
        return initiator_take_read_bulk(qp, envelope, length);
    if (!data)
        link_break(qp->link, ND_CONNECTION_ABORTED, "the peer sent a message that is too long");
    else if (envelope.kind == MESSAGE_READ_DATA)
        initiator_take_read_data(qp, envelope.read, data, length);
    else if (envelope.kind != MESSAGE_ACK)
        target_take(qp, envelope, data, length);
    return false;
}

mx_unexp_handler_action_t dispatch_message(mx_endpoint_addr_t source, struct envelope envelope,
                                           uint32_t length, const void *data)
{
    struct link *link = table_find(&engine.links, envelope.link);

    LOG(UNEXP_HANDLER, "message of kind %d for connection %#x, %u bytes", envelope.kind, envelope.link,
        length);
    if (envelope.kind == MESSAGE_CONTROL) {
        link_take_control(source, envelope, data, length);
        return MX_RECV_FINISHED;
    }
    if (envelope.kind == MESSAGE_PING) {
        link_take_ping(source, envelope);
        return MX_RECV_FINISHED;
    }
    if (!link || link->state != LINK_ESTABLISHED || !link_is_with(link, source))
        return MX_RECV_FINISHED;
    struct qp *qp = link->qp;
    bool posted = take_for_qp(qp, envelope, length, data);

    qp_settle(qp);
    return posted ? MX_RECV_CONTINUE : MX_RECV_FINISHED;
}

static void end_transfer(struct transfer *transfer, mx_status_code_t code)
{
    struct qp *qp = transfer->qp;

    if (code && qp->state == QP_CONNECTED)
        link_lost(qp->link, code);
    transfer->active = false;
    qp->transfers--;
    if (transfer->region)
        transfer->region->transfers--;
    if (transfer->done)
        transfer->done(transfer);
    qp_settle(qp);
    if (!qp->transfers && qp->link)
        pending_complete_all(&qp->link->connector->object, WAIT_DISCONNECT, ND_SUCCESS);
    engine_signal();
}

void dispatch_completion(const mx_status_t *status)
{
    enum message_kind kind = envelope_unpack(status->match_info).kind;

    if (kind == MESSAGE_BULK || kind == MESSAGE_READ_BULK) {
        end_transfer(status->context, status->code);
        return;
    }
    struct link *link = table_find(&engine.links, (uintptr_t)status->context);

    if (link && kind == MESSAGE_SURVEY) {
        survey_take_connection(link, status);
    } else if (link) {
        link->pinging = false;
        if (status->code)
            link_lost(link, status->code);
    }
}
