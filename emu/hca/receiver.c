/* The responder on the packet path: it acts on each verdict, and sends acknowledgements and read data in
 * order. */
#include "emu/hca/qp.h"
#include "emu/hca/shared/keys.h"

/* Far more than a requester that keeps to max_rd_atomic and our window can cause. */
enum {
    MAX_QUEUED_RESPONSES = 4096
};

/* AETH credits that mean "not counted". */
enum {
    NO_CREDIT_COUNT = 0x1f
};

struct response {
    uint8_t operation; /* OP_ACK, OP_ATOMIC_ACK, or OP_READ_REQUEST for all the packets of a read. */
    uint8_t syndrome;
    bool started;
    uint32_t psn, msn;
    uint32_t rkey, bytes;
    uint64_t address; /* Or what an atomic found. */
};

static void response_headers(const struct hca_qp *qp, const struct response *response,
                             struct headers *headers)
{
    qp_headers(&qp->hca->tables, qp->shared, &qp->shared->address, headers);
    headers->operation = response->operation;
    headers->syndrome = response->syndrome;
    headers->psn = response->psn;
    headers->msn = response->msn;
    headers->swap_add = response->address;
}

static void send_acknowledgement(struct hca_qp *qp, const struct response *response)
{
    struct packet *packet = packet_new(0, false);

    response_headers(qp, response, &packet->headers);
    fabric_send(qp->hca->emu->fabric, qp->shared->address.port, packet);
}

static void respond(struct hca_qp *qp, struct response response)
{
    GQueue *responses = &qp->responding.responses;

    response.msn = guard_peek(&qp->hca->tables, &qp->shared->responder, struct responder)->msn & PSN_MASK;
    if (!responses->head && response.operation != OP_READ_REQUEST) {
        send_acknowledgement(qp, &response);
    } else if (responses->length < MAX_QUEUED_RESPONSES) {
        g_queue_push_tail(responses, g_memdup2(&response, sizeof(response)));
        wire_schedule(qp);
    }
}

static void tell_requester(struct hca_qp *qp, const struct packet *packet, const char *why)
{
    char cause[2 * CAUSE_BYTES];

    g_snprintf(cause, sizeof(cause), "on %s, %s", context_name(qp->object.context), why);
    wire_note_cause(qp->hca, packet, false, cause);
}

/* The rest of a read can no longer be served: its next packet becomes a NAK. */
static void fail_read(struct hca_qp *qp, struct response *response, const char *why)
{
    struct packet nak = {};

    response->operation = OP_ACK;
    response->syndrome = AETH_NAK | NAK_ACCESS;
    response_headers(qp, response, &nak.headers);
    tell_requester(qp, &nak, why);
    if (qp->shared->state != IBV_QPS_ERR)
        qp_raise(qp, IBV_EVENT_QP_ACCESS_ERR, why);
    qp_fail(qp, IBV_QPS_ERR);
}

/* Returns whether the read is over. */
static bool send_read_data(struct hca_qp *qp, struct response *response)
{
    uint32_t bytes = MIN(response->bytes, mtu_bytes(qp->shared->mtu));
    bool ends = bytes == response->bytes;
    struct spans data;
    struct headers headers;
    enum copy_result result = COPY_FAULT;
    char text[CAUSE_BYTES];
    const char *refused = keys_remote(&qp->hca->tables, qp->shared, response->rkey, IBV_ACCESS_REMOTE_READ,
                                      response->address, bytes, &data);

    response_headers(qp, response, &headers);
    headers.operation = response->started ? (ends ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_MIDDLE)
                                          : (ends ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_FIRST);
    struct packet *packet = refused ? nullptr : wire_packet(qp, &headers, &data, bytes, &result);
    if (result == COPY_FAULT)
        fail_read(qp, response,
                  refused ? refusal_text(&(struct refusal){"rkey", response->rkey, refused}, text)
                          : "the source memory is no longer mapped");
    if (!packet)
        return result != COPY_FAULT;
    fabric_send(qp->hca->emu->fabric, qp->shared->address.port, packet);
    response->started = true;
    response->psn = psn_add(response->psn, 1);
    response->address += bytes;
    response->bytes -= bytes;
    return ends;
}

bool receiver_send_packet(struct hca_qp *qp)
{
    struct response *response = g_queue_peek_head(&qp->responding.responses);

    if (!response)
        return false;
    if (response->operation != OP_READ_REQUEST)
        send_acknowledgement(qp, response);
    else if (!send_read_data(qp, response))
        return true;
    g_free(g_queue_pop_head(&qp->responding.responses));
    return true;
}

void receiver_clear(struct hca_qp *qp)
{
    g_queue_clear_full(&qp->responding.responses, g_free);
    qp->responding = (struct responding){};
}

static void acknowledge(struct hca_qp *qp, uint32_t psn, uint8_t syndrome)
{
    respond(qp, (struct response){OP_ACK, syndrome, .psn = psn & PSN_MASK});
}

static void answer_read(struct hca_qp *qp, const struct headers *headers)
{
    respond(qp,
            (struct response){OP_READ_REQUEST, NO_CREDIT_COUNT, .psn = headers->psn, .rkey = headers->rkey,
                              .bytes = headers->dma_bytes, .address = headers->address});
}

static void answer_atomic(struct hca_qp *qp, const struct atomic_result *result)
{
    respond(qp, (struct response){OP_ATOMIC_ACK, NO_CREDIT_COUNT, .psn = result->psn,
                                  .address = result->original});
}

static void answer(struct hca_qp *qp, const struct headers *headers, const struct delivery *delivery)
{
    struct responding *responding = &qp->responding;

    responding->nak_sent = false;
    if (headers->operation == OP_READ_REQUEST) {
        answer_read(qp, headers);
    } else if (delivery->atomic_done) {
        struct atomic_result *result = &responding->results[responding->next_result++ % HCA_MAX_RD_ATOMIC];
        *result = (struct atomic_result){headers->psn, true, delivery->original};
        answer_atomic(qp, result);
    } else if (headers->ack_request) {
        acknowledge(qp, headers->psn, AETH_ACK | NO_CREDIT_COUNT);
    }
}

/* The requester has gone back. A read is run again, but an atomic only answered again. */
static void answer_again(struct hca_qp *qp, const struct headers *headers, uint32_t expected_psn)
{
    struct responding *responding = &qp->responding;

    if (headers->operation == OP_READ_REQUEST && qp->shared->access & IBV_ACCESS_REMOTE_READ) {
        for (struct response *last;
             (last = g_queue_peek_tail(&responding->responses)) && psn_diff(last->psn, headers->psn) >= 0;)
            g_free(g_queue_pop_tail(&responding->responses));
        answer_read(qp, headers);
    } else if (operation_traits(headers->operation) & OP_HAS_ATOMIC_ETH) {
        for (unsigned age = 1; age <= HCA_MAX_RD_ATOMIC; age++) {
            const struct atomic_result *result =
                &responding->results[(responding->next_result - age) % HCA_MAX_RD_ATOMIC];
            if (result->valid && result->psn == headers->psn) {
                answer_atomic(qp, result);
                break;
            }
        }
    } else if (headers->ack_request) {
        acknowledge(qp, expected_psn - 1, AETH_ACK | NO_CREDIT_COUNT);
    }
}

static void apply_effects(struct hca_qp *qp, const struct headers *headers, unsigned effects)
{
    if (effects & EFFECT_ESTABLISHED)
        qp_raise(qp, IBV_EVENT_COMM_EST, nullptr);
    if (effects & EFFECT_SRQ_LIMIT)
        srq_reach_limit(qp->hca, qp->shared->srq);
    if (effects & EFFECT_INVALIDATE)
        window_invalidate(qp, headers->immediate, &(struct refusal){});
}

static enum verdict deliver(struct hca_qp *qp, const struct packet *packet, struct delivery *delivery)
{
    struct executor *executor = &qp->hca->executor;
    struct responder *responder;
    struct burst burst;

    burst.headers = packet->headers;
    burst.packets = 1;
    burst.bytes = burst.largest_packet_bytes = packet->payload_bytes;
    wire_payload(packet, &burst.payload);
    memset(delivery, 0, offsetof(struct delivery, read_data));
    for (;; delivery->drained = true) {
        qp_lock(qp, nullptr, &responder);
        enum verdict verdict = responder_deliver(executor, qp->shared, responder, &burst, delivery);
        if (verdict != VERDICT_DRAIN_FIRST) {
            /* Before the commit, so that they are in force by the time that the completion shows. */
            apply_effects(qp, &packet->headers,
                          verdict == VERDICT_ACCEPT ? delivery->effects
                                                    : delivery->effects & EFFECT_SRQ_LIMIT);
            txn_commit(executor);
            return verdict;
        }
        txn_abort(executor);
        cq_ring_drain(executor, qp->receive_cq->shared);
    }
}

bool receiver_accept_train(struct hca_qp *qp, const struct packet *train)
{
    struct executor *executor = &qp->hca->executor;
    struct responder *responder;
    struct delivery delivery;
    struct burst burst;
    const struct packet *last = train_burst(train, &burst);

    memset(&delivery, 0, offsetof(struct delivery, read_data));
    qp_lock(qp, nullptr, &responder);
    if (responder_deliver(executor, qp->shared, responder, &burst, &delivery) != VERDICT_ACCEPT) {
        txn_abort(executor);
        return false;
    }
    apply_effects(qp, &burst.headers, delivery.effects);
    txn_commit(executor);
    if (qp->shared->transport == TRANSPORT_RC)
        answer(qp, &last->headers, &delivery);
    return true;
}

static void reject(struct hca_qp *qp, const struct packet *packet, enum nak_code code,
                   const struct delivery *delivery, const char *why)
{
    bool reliable = qp->shared->transport == TRANSPORT_RC;

    if (delivery->receive_status)
        qp_report(qp, delivery->receive_status, why);
    else if (reliable)
        qp_raise(qp, code == NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR, why);
    else
        wire_discard(qp->hca, qp->shared->address.port, packet, why);
    if (reliable) {
        tell_requester(qp, packet, why);
        acknowledge(qp, packet->headers.psn, AETH_NAK | code);
    }
    if (reliable || delivery->receive_status)
        qp_fail(qp, IBV_QPS_ERR);
}

void receiver_receive(struct hca_qp *qp, const struct packet *packet)
{
    const struct headers *headers = &packet->headers;
    uint32_t port = qp->shared->address.port;
    bool reliable = qp->shared->transport == TRANSPORT_RC;
    struct delivery delivery;
    char text[CAUSE_BYTES];

    switch (deliver(qp, packet, &delivery)) {
    case VERDICT_ACCEPT:
        if (reliable)
            answer(qp, headers, &delivery);
        return;
    case VERDICT_DUPLICATE:
        answer_again(qp, headers, (uint32_t)delivery.refusal.value);
        return;
    case VERDICT_OUT_OF_SEQUENCE:
        if (!qp->responding.nak_sent)
            acknowledge(qp, (uint32_t)delivery.refusal.value, AETH_NAK | NAK_SEQUENCE);
        qp->responding.nak_sent = true;
        return;
    case VERDICT_NOT_READY:
        if (!reliable)
            break;
        tell_requester(qp, packet, refusal_text(&delivery.refusal, text));
        acknowledge(qp, headers->psn, AETH_RNR | qp->attr.min_rnr_timer);
        qp->responding.nak_sent = true;
        return;
    case VERDICT_INVALID_REQUEST:
        reject(qp, packet, NAK_INVALID_REQUEST, &delivery, refusal_text(&delivery.refusal, text));
        return;
    case VERDICT_ACCESS_ERROR:
        reject(qp, packet, NAK_ACCESS, &delivery, refusal_text(&delivery.refusal, text));
        return;
    case VERDICT_OPERATIONAL_ERROR:
        reject(qp, packet, NAK_OPERATIONAL, &delivery, refusal_text(&delivery.refusal, text));
        return;
    case VERDICT_BAD_PKEY:
        fabric_count_pkey_violation(qp->hca->emu->fabric, port, headers);
        break;
    case VERDICT_BAD_QKEY:
        fabric_count_qkey_violation(qp->hca->emu->fabric, port, headers);
        break;
    case VERDICT_DROP:
        break;
    case VERDICT_DRAIN_FIRST:
    case VERDICT_COMMIT_FIRST:
    case VERDICT_EVICTED:
    case VERDICT_NEEDS_SERVER:
        g_assert_not_reached();
    }
    wire_discard(qp->hca, port, packet, refusal_text(&delivery.refusal, text));
}
