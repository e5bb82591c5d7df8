/* What a QP does with a request that arrives. */
#include "emu/hca/shared/cq_ring.h"
#include "emu/hca/shared/keys.h"
#include "emu/hca/shared/transport.h"

#include <sys/param.h>

/* One run of responder_deliver. Each step returns VERDICT_ACCEPT to go on. */
struct arrival {
    struct executor *executor;
    const struct hca_tables *tables;
    const struct qp *qp;
    struct responder *responder;
    const struct burst *burst;
    const struct headers *headers;
    struct delivery *delivery;
    unsigned traits;
    uint32_t offset; /* Of the burst in its message. */
    bool has_receive, newly_claimed, staged;
    struct receive_wqe receive;
    struct spans target;
};

static enum verdict refuse(struct arrival *arrival, enum verdict verdict, const char *subject, uint64_t value,
                           const char *text)
{
    arrival->delivery->refusal = (struct refusal){subject, value, text};
    return verdict;
}

static enum verdict check_queue(struct arrival *arrival)
{
    const struct qp *qp = arrival->qp;
    const struct headers *headers = arrival->headers;

    if (qp->state < IBV_QPS_RTR || qp->state == IBV_QPS_ERR)
        return refuse(arrival, VERDICT_DROP, "QP", qp->qpn,
                      qp->state == IBV_QPS_ERR ? "is in the error state" : "is not ready to receive");
    if (headers->transport != qp->transport)
        return refuse(arrival, VERDICT_DROP, "QP", qp->qpn, "is of another transport type");
    if (!pkeys_match(headers->pkey, port_pkey(arrival->tables->arena, qp->address.port, qp->pkey_index)))
        return refuse(arrival, VERDICT_BAD_PKEY, "P_Key", headers->pkey, "does not match the QP's");
    if (qp->transport == TRANSPORT_UD && headers->qkey != qp->qkey)
        return refuse(arrival, VERDICT_BAD_QKEY, "Q_Key", headers->qkey, "does not match the QP's");
    return VERDICT_ACCEPT;
}

static enum verdict check_sequence(struct arrival *arrival)
{
    struct responder *responder = arrival->responder;
    int32_t ahead = psn_diff(arrival->headers->psn, responder->psn);

    if (arrival->qp->transport == TRANSPORT_RC && ahead)
        return refuse(arrival, ahead < 0 ? VERDICT_DUPLICATE : VERDICT_OUT_OF_SEQUENCE, "PSN", responder->psn,
                      "was expected instead");
    /* An unreliable QP gives up on a message with a gap, and uses its receive request for the next. */
    if (arrival->qp->transport != TRANSPORT_RC && (ahead || arrival->traits & OP_STARTS))
        responder->in_progress = 0;
    if (responder->in_progress !=
        (arrival->traits & OP_STARTS ? 0 : arrival->traits & (OP_IS_SEND | OP_IS_WRITE)))
        return refuse(arrival, VERDICT_INVALID_REQUEST, nullptr, 0,
                      "a packet came out of its place in the message");
    arrival->offset = arrival->traits & OP_STARTS ? 0 : responder->received_bytes;
    return VERDICT_ACCEPT;
}

static unsigned remote_access_of(const struct arrival *arrival)
{
    if (arrival->traits & OP_IS_SEND)
        return 0;
    if (arrival->traits & OP_IS_WRITE)
        return IBV_ACCESS_REMOTE_WRITE;
    return arrival->traits & OP_HAS_ATOMIC_ETH ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ;
}

static enum verdict check_request(struct arrival *arrival)
{
    const struct qp *qp = arrival->qp;
    const struct burst *burst = arrival->burst;
    unsigned access = remote_access_of(arrival);
    bool fetches = access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
    bool is_full = burst->packets > 1 || !(arrival->traits & OP_ENDS);
    uint32_t mtu = qp->transport == TRANSPORT_UD ? MTU_MAX_BYTES : mtu_bytes(qp->mtu);

    if (!arrival->traits || (qp->transport != TRANSPORT_RC && (fetches || arrival->traits & OP_HAS_IETH)) ||
        (qp->transport == TRANSPORT_UD && (access || is_full)))
        return refuse(arrival, VERDICT_INVALID_REQUEST, "opcode", arrival->headers->operation,
                      "does not exist on this transport");
    if (access & ~qp->access)
        return refuse(arrival, VERDICT_INVALID_REQUEST, "qp_access_flags", qp->access,
                      "do not allow the operation");
    if (fetches && !qp->max_responder_reads)
        return refuse(arrival, VERDICT_INVALID_REQUEST, nullptr, 0, "max_dest_rd_atomic is 0");
    if (is_full ? burst->largest_packet_bytes != mtu : burst->bytes > mtu)
        return refuse(arrival, VERDICT_INVALID_REQUEST, "packet length", burst->largest_packet_bytes,
                      "does not fit the QP's path MTU");
    if ((access & IBV_ACCESS_REMOTE_ATOMIC || arrival->headers->operation == OP_ATOMIC_WRITE) &&
        arrival->headers->address % sizeof(uint64_t))
        return refuse(arrival, VERDICT_INVALID_REQUEST, "address", arrival->headers->address,
                      "is not aligned for an atomic");
    if (qp->state == IBV_QPS_RTR && qp->transport != TRANSPORT_UD && !arrival->responder->established)
        arrival->delivery->effects |= EFFECT_ESTABLISHED;
    return VERDICT_ACCEPT;
}

static bool cursor_has_request(const struct arena *arena, const struct ring *ring,
                               struct receive_cursor *cursor)
{
    cursor->next &= ring->mask;
    if (cursor->next == (cursor->known_end & ring->mask))
        cursor->known_end = ring_end(arena, ring);
    return cursor->next != (cursor->known_end & ring->mask);
}

/* Others take from an SRQ too, so the request leaves it at once. A QP's own stays until it completes. */
static bool find_receive(struct arrival *arrival)
{
    const struct hca_tables *tables = arrival->tables;
    const struct qp *qp = arrival->qp;
    const struct srq *srq = &tables->srqs[qp->srq];
    const struct ring *ring = qp_receive_ring(tables, qp);

    if (qp->srq && arrival->responder->claimed) {
        arrival->receive = *txn_lock(arrival->executor, &qp->claim, struct receive_wqe);
        arrival->receive.sge_count = MIN(arrival->receive.sge_count, HCA_MAX_SGE);
        return true;
    }
    struct receive_cursor *cursor = qp->srq ? txn_lock(arrival->executor, &srq->cursor, struct receive_cursor)
                                            : &arrival->responder->cursor;
    if (!cursor_has_request(tables->arena, ring, cursor))
        return false;
    ring_read_receive(tables->arena, ring, cursor->next, &arrival->receive);
    if (qp->srq) {
        cursor->next++;
        arrival->newly_claimed = true;
        if (srq->limit && ((ring_end(tables->arena, ring) - cursor->next) & ring->mask) < srq->limit)
            arrival->delivery->effects |= EFFECT_SRQ_LIMIT;
    }
    return true;
}

static void keep_claim(struct arrival *arrival)
{
    if (arrival->newly_claimed) {
        *txn_lock(arrival->executor, &arrival->qp->claim, struct receive_wqe) = arrival->receive;
        arrival->responder->claimed = true;
    }
}

static struct pending_completion *end_receive(struct arrival *arrival, enum ibv_wc_status status)
{
    const struct qp *qp = arrival->qp;
    struct pending_completion *pending = txn_complete(arrival->executor, qp->receive_cq);

    arrival->responder->cursor.next++;
    arrival->responder->claimed = arrival->newly_claimed = false;
    pending->completion = (struct completion){.wr_id = arrival->receive.wr_id,
                                              .qpn = qp->qpn,
                                              .retires = 1,
                                              .status = (uint8_t)status,
                                              .opcode = IBV_WC_RECV};
    return pending;
}

static enum verdict fail_receive(struct arrival *arrival, enum ibv_wc_status status, enum verdict verdict)
{
    if (arrival->has_receive) {
        end_receive(arrival, status);
        arrival->delivery->receive_status = status;
    }
    return verdict;
}

static enum verdict take_receive(struct arrival *arrival)
{
    if (!(arrival->traits & (OP_IS_SEND | OP_HAS_IMM)))
        return VERDICT_ACCEPT;
    arrival->has_receive = find_receive(arrival);
    arrival->responder->starved = !arrival->has_receive;
    if (!arrival->has_receive)
        return refuse(arrival, VERDICT_NOT_READY, "QP", arrival->qp->qpn, "has no receive request posted");
    return VERDICT_ACCEPT;
}

static bool brings_grh(const struct arrival *arrival)
{
    return arrival->qp->transport == TRANSPORT_UD && arrival->headers->has_grh;
}

/* On RoCE, ConnectX reports this in place of a service level. UCX needs it to read a datagram's GRH. */
static uint8_t roce_packet_type(const struct headers *headers)
{
    enum {
        IPV6 = 1,
        IPV4 = 2,
        UDP = 8
    };

    return UDP | (gid_is_ipv4(headers->grh.sgid) ? IPV4 : IPV6);
}

/* What goes into the buffers: a datagram's GRH, if it has one, and the payload. */
static uint32_t placed_bytes(const struct arrival *arrival)
{
    return arrival->burst->bytes + (brings_grh(arrival) ? GRH_BYTES : 0);
}

static enum verdict aim_send(struct arrival *arrival)
{
    const struct qp *qp = arrival->qp;
    const struct receive_wqe *receive = &arrival->receive;
    uint64_t room = 0;

    if (qp->transport == TRANSPORT_UD)
        arrival->offset = GRH_BYTES;
    uint64_t end = (uint64_t)arrival->offset + arrival->burst->bytes;
    for (uint32_t i = 0; i < receive->sge_count; i++)
        room += receive->sges[i].length;
    if (end > room)
        return fail_receive(
            arrival, IBV_WC_LOC_LEN_ERR,
            refuse(arrival, VERDICT_INVALID_REQUEST, "receive length", room, "is too short for the message"));

    const char *text = keys_local(arrival->tables, qp, qp->srq ? arrival->tables->srqs[qp->srq].pd : qp->pd,
                                  receive->sges, receive->sge_count, IBV_ACCESS_LOCAL_WRITE,
                                  end - placed_bytes(arrival), placed_bytes(arrival), &arrival->target);
    if (text)
        return fail_receive(arrival, IBV_WC_LOC_PROT_ERR,
                            refuse(arrival, VERDICT_OPERATIONAL_ERROR, "the receive's lkey",
                                   arrival->target.refused_key, text));
    if (!(arrival->traits & OP_HAS_IETH))
        return VERDICT_ACCEPT;
    text = keys_may_invalidate(arrival->tables, qp, arrival->headers->immediate);
    if (text)
        return fail_receive(arrival, IBV_WC_MW_BIND_ERR,
                            refuse(arrival, VERDICT_ACCESS_ERROR, "the key to invalidate",
                                   arrival->headers->immediate, text));
    arrival->delivery->effects |= EFFECT_INVALIDATE;
    return VERDICT_ACCEPT;
}

static enum verdict aim_remote(struct arrival *arrival, uint32_t rkey, uint64_t address, uint64_t bytes,
                               struct spans *spans)
{
    const char *text =
        keys_remote(arrival->tables, arrival->qp, rkey, remote_access_of(arrival), address, bytes, spans);

    return text ? fail_receive(arrival, IBV_WC_LOC_ACCESS_ERR,
                               refuse(arrival, VERDICT_ACCESS_ERROR, "rkey", rkey, text))
                : VERDICT_ACCEPT;
}

static enum verdict aim_write(struct arrival *arrival)
{
    struct responder *responder = arrival->responder;
    uint64_t end = (uint64_t)arrival->offset + arrival->burst->bytes;

    if (arrival->traits & OP_STARTS) {
        responder->write_rkey = arrival->headers->rkey;
        responder->write_address = arrival->headers->address;
        responder->write_bytes = arrival->headers->dma_bytes;
    }
    if (arrival->traits & OP_ENDS ? end != responder->write_bytes : end >= responder->write_bytes)
        return refuse(arrival, VERDICT_INVALID_REQUEST, "write length", responder->write_bytes,
                      "differs from what came");
    /* All that remains must be allowed, so that a write that is refused changes nothing. */
    return aim_remote(arrival, responder->write_rkey, responder->write_address + arrival->offset,
                      responder->write_bytes - arrival->offset, &arrival->target);
}

static enum verdict aim(struct arrival *arrival)
{
    const struct headers *headers = arrival->headers;

    if (arrival->traits & OP_IS_SEND)
        return aim_send(arrival);
    if (arrival->traits & OP_IS_WRITE)
        return aim_write(arrival);
    if (arrival->traits & OP_HAS_ATOMIC_ETH)
        return aim_remote(arrival, headers->rkey, headers->address, sizeof(uint64_t), &arrival->target);
    if (headers->dma_bytes > HCA_MAX_MESSAGE_BYTES)
        return refuse(arrival, VERDICT_INVALID_REQUEST, "read length", headers->dma_bytes,
                      "is more than a message holds");
    return aim_remote(arrival, headers->rkey, headers->address, headers->dma_bytes,
                      &arrival->delivery->read_data);
}

/* Decides how the bytes get there. */
static enum verdict choose_placement(struct arrival *arrival)
{
    const struct cq *cq = &arrival->tables->cqs[arrival->qp->receive_cq];
    struct responder *responder = arrival->responder;
    const struct delivery *delivery = arrival->delivery;

    if (delivery->express && delivery->effects)
        return VERDICT_NEEDS_SERVER;
    if (arrival->traits & OP_IS_SEND && !placed_bytes(arrival))
        return VERDICT_ACCEPT;
    arrival->staged = delivery->may_stage && cq->may_stage && cq->process == arrival->qp->process &&
                      arrival->traits & OP_IS_SEND && placed_bytes(arrival) <= STAGE_MAX_BYTES &&
                      arrival->target.count == 1 && !arrival->target.may_fault &&
                      !arrival->burst->payload.may_fault;
    if (arrival->staged)
        return VERDICT_ACCEPT;
    if (responder->staged_until &&
        guard_peek(arrival->tables, &cq->consumer, struct cq_consumer)->placed >= responder->staged_until)
        responder->staged_until = 0;
    if (responder->staged_until && !delivery->drained)
        return VERDICT_DRAIN_FIRST;
    return delivery->express && arrival->newly_claimed ? VERDICT_COMMIT_FIRST : VERDICT_ACCEPT;
}

static enum verdict judge_copy(struct arrival *arrival, enum copy_result result)
{
    switch (result) {
    case COPY_DONE:
        break;
    case COPY_REVOKED:
        return VERDICT_EVICTED;
    case COPY_GONE:
        return refuse(arrival, VERDICT_DROP, "QP", arrival->qp->qpn, "belongs to a process that has ended");
    case COPY_FAULT:
        refuse(arrival, VERDICT_DROP, nullptr, 0, "the target memory is no longer mapped");
        return arrival->traits & OP_IS_SEND
                   ? fail_receive(arrival, IBV_WC_LOC_PROT_ERR, VERDICT_OPERATIONAL_ERROR)
                   : fail_receive(arrival, IBV_WC_LOC_ACCESS_ERR, VERDICT_ACCESS_ERROR);
    }
    return VERDICT_ACCEPT;
}

static enum copy_result run_atomic(struct arrival *arrival)
{
    const struct headers *headers = arrival->headers;
    struct delivery *delivery = arrival->delivery;
    struct spans here;

    if (delivery->atomic_done)
        return COPY_DONE;
    txn_lock_as(arrival->executor, &arrival->tables->atomic_locks[arrival->qp->host], 0, LOCK_WAIT);
    spans_of(&here, PROCESS_HERE, &delivery->original, sizeof(uint64_t));
    enum copy_result result =
        txn_copy(arrival->executor, &here, &arrival->target, sizeof(uint64_t), false, &(size_t){});
    uint64_t value =
        headers->operation == OP_FETCH_ADD ? delivery->original + headers->swap_add : headers->swap_add;
    if (result == COPY_DONE &&
        (headers->operation == OP_FETCH_ADD || delivery->original == headers->compare)) {
        spans_of(&here, PROCESS_HERE, &value, sizeof(value));
        result = txn_copy(arrival->executor, &arrival->target, &here, sizeof(value), true, &(size_t){});
    }
    delivery->atomic_done = result == COPY_DONE;
    return result;
}

static const struct spans *placed_source(const struct arrival *arrival)
{
    return brings_grh(arrival) ? &arrival->delivery->datagram : &arrival->burst->payload;
}

static enum copy_result prepend_grh(struct arrival *arrival)
{
    const struct burst *burst = arrival->burst;
    char *scratch = arrival->executor->scratch;
    struct spans payload;

    headers_encode_grh(arrival->headers, arrival->tables->fabric->roce, burst->bytes, (uint8_t *)scratch);
    spans_of(&arrival->delivery->datagram, PROCESS_HERE, scratch, placed_bytes(arrival));
    spans_of(&payload, PROCESS_HERE, scratch + GRH_BYTES, burst->bytes);
    return txn_copy(arrival->executor, &payload, &burst->payload, burst->bytes, false, &(size_t){});
}

static enum verdict execute(struct arrival *arrival)
{
    enum copy_result result = brings_grh(arrival) ? prepend_grh(arrival) : COPY_DONE;

    if (arrival->traits & OP_HAS_ATOMIC_ETH)
        result = run_atomic(arrival);
    else if (result == COPY_DONE && arrival->traits & OP_HAS_PAYLOAD && !arrival->staged)
        result = txn_copy(arrival->executor, &arrival->target, placed_source(arrival), placed_bytes(arrival),
                          arrival->traits & OP_IS_WRITE && arrival->traits & OP_ENDS,
                          &arrival->delivery->copied_bytes);
    return judge_copy(arrival, result);
}

static void complete_receive(struct arrival *arrival)
{
    const struct headers *headers = arrival->headers;
    const struct qp *qp = arrival->qp;
    struct pending_completion *pending = end_receive(arrival, IBV_WC_SUCCESS);
    struct completion *completion = &pending->completion;

    pending->solicited = headers->solicited;
    completion->opcode = arrival->traits & OP_IS_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    completion->byte_len = arrival->responder->received_bytes;
    completion->flags = (arrival->traits & OP_HAS_IMM ? IBV_WC_WITH_IMM : 0) |
                        (arrival->traits & OP_HAS_IETH ? IBV_WC_WITH_INV : 0) |
                        (brings_grh(arrival) ? IBV_WC_GRH : 0);
    completion->immediate = arrival->traits & (OP_HAS_IMM | OP_HAS_IETH) ? headers->immediate : 0;
    completion->src_qp = qp->transport == TRANSPORT_UD ? headers->src_qp : qp->dest_qp;
    completion->sl =
        arrival->tables->fabric->roce && brings_grh(arrival) ? roce_packet_type(headers) : headers->sl;
    completion->pkey_index = qp->pkey_index;
    if (!arrival->tables->fabric->roce) {
        completion->slid = headers->slid;
        completion->path_bits =
            (uint8_t)(headers->dlid &
                      ((1U << fabric_port(arrival->tables->arena, qp->address.port)->lmc) - 1));
    }
    if (arrival->staged) {
        completion->staged_bytes = (uint16_t)placed_bytes(arrival);
        pending->staged = placed_source(arrival);
        pending->destination = (uint64_t)arrival->target.at[0].iov_base;
        pending->staged_until = &arrival->responder->staged_until;
    }
}

static void advance(struct arrival *arrival)
{
    struct responder *responder = arrival->responder;
    const struct headers *headers = arrival->headers;
    bool ends = arrival->traits & OP_ENDS;

    responder->established = true;
    responder->psn = psn_add(headers->psn, headers->operation == OP_READ_REQUEST
                                               ? packets_for(headers->dma_bytes, arrival->qp->mtu)
                                               : arrival->burst->packets);
    responder->received_bytes = arrival->offset + arrival->burst->bytes;
    responder->in_progress = ends ? 0 : arrival->traits & (OP_IS_SEND | OP_IS_WRITE);
    responder->msn = psn_add(responder->msn, ends);
    if (ends && arrival->has_receive)
        complete_receive(arrival);
}

static void start_arrival(struct arrival *arrival, struct executor *executor, const struct qp *qp,
                          struct responder *responder, struct delivery *delivery)
{
    /* The scatter lists at the end are large, and written before they are read. */
    memset(arrival, 0, offsetof(struct arrival, receive));
    arrival->executor = executor;
    arrival->tables = &executor->tables;
    arrival->qp = qp;
    arrival->responder = responder;
    arrival->delivery = delivery;
}

enum verdict responder_deliver(struct executor *executor, const struct qp *qp, struct responder *responder,
                               const struct burst *burst, struct delivery *delivery)
{
    struct arrival arrival;
    enum verdict verdict;

    start_arrival(&arrival, executor, qp, responder, delivery);
    arrival.burst = burst;
    arrival.headers = &burst->headers;
    arrival.traits = operation_traits(burst->headers.operation);
    delivery->effects = 0;
    delivery->receive_status = IBV_WC_SUCCESS;
    if (!(verdict = check_queue(&arrival)) && !(verdict = check_sequence(&arrival)) &&
        !(verdict = check_request(&arrival)) && !(verdict = take_receive(&arrival)) &&
        !(verdict = aim(&arrival)) && !(verdict = choose_placement(&arrival)) &&
        !(verdict = execute(&arrival)))
        advance(&arrival);
    keep_claim(&arrival);
    return verdict;
}

bool responder_flush(struct executor *executor, const struct qp *qp, struct responder *responder)
{
    struct arrival arrival;

    start_arrival(&arrival, executor, qp, responder, nullptr);
    responder->in_progress = 0;
    /* What is still in an SRQ is not this QP's to flush. */
    if ((qp->srq && !responder->claimed) || !find_receive(&arrival))
        return false;
    end_receive(&arrival, IBV_WC_WR_FLUSH_ERR);
    return true;
}
