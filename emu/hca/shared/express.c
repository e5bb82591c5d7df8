/* The express path: requester, responder and completer in one transaction, with one copy. */
#include "emu/hca/shared/cq_ring.h"
#include "emu/hca/shared/transport.h"

#include <sys/param.h>

/* The server has others to serve, so it sends longer messages as packets. */
enum {
    SERVER_MAX_BYTES = 4 << 20
};

struct flight {
    struct executor *executor;
    const struct qp *qp, *peer;
    struct requester *requester;
    struct responder *responder;
    struct request_plan plan;
    struct burst burst;
    struct spans response_buffers;
    struct delivery delivery;
};

/* Once the packets have left, it no longer matters what becomes of the route. */
static bool route_is_open(const struct flight *flight, const struct route *route)
{
    return route_is_clean(&flight->executor->tables, route) || flight->delivery.copied_bytes ||
           flight->delivery.atomic_done;
}

static bool route_serves(const struct flight *flight, const struct route *route, const struct qp *to,
                         uint32_t packet_bytes)
{
    return route_is_open(flight, route) && route->destination == to->address.port &&
           packet_bytes <= mtu_bytes(route->mtu);
}

static bool prepare(struct flight *flight)
{
    const struct hca_tables *tables = &flight->executor->tables;
    const struct request_plan *plan = &flight->plan;
    struct refusal ignored;

    if (requester_plan(tables, flight->qp, flight->requester->next, flight->requester->psn, &flight->plan,
                       &ignored) ||
        wqe_is_local(&plan->wqe) || !route_is_open(flight, &plan->address->route) ||
        (flight->executor->id == HOLDER_SERVER && plan->wqe.bytes > SERVER_MAX_BYTES) ||
        requester_burst(tables, flight->qp, plan, 0, plan->packets, &flight->burst, &ignored) ||
        (wqe_fetches(&plan->wqe) && requester_buffers(tables, flight->qp, &plan->wqe, 0, plan->wqe.bytes,
                                                      &flight->response_buffers, &ignored)))
        return false;
    flight->burst.headers.dlid = plan->address->route.dlid;
    flight->burst.headers.slid = plan->address->route.slid;
    flight->peer = qp_find(tables, flight->burst.headers.dest_qp);
    return flight->peer && flight->burst.headers.pkey == plan->address->route.pkey;
}

/* Whether the request, and on RC its response, would arrive. */
static bool connect_to_peer(struct flight *flight)
{
    const struct qp *qp = flight->qp, *peer = flight->peer;
    const struct request_plan *plan = &flight->plan;
    uint32_t process = peer->process;

    txn_set_peer(flight->executor, process);
    flight->responder = txn_lock(flight->executor, &peer->responder, struct responder);
    if (peer->qpn != flight->burst.headers.dest_qp || peer->process != process ||
        !route_serves(flight, &plan->address->route, peer, flight->burst.largest_packet_bytes))
        return false;
    if (qp->transport != TRANSPORT_RC)
        return true;
    bool reads = plan->wqe.opcode == IBV_WR_RDMA_READ;
    bool responses_fit =
        !reads || peer->mtu == qp->mtu || plan->wqe.bytes <= mtu_bytes(MIN(peer->mtu, qp->mtu));
    return peer->dest_qp == qp->qpn && responses_fit &&
           route_serves(flight, &peer->address.route, qp,
                        reads ? (uint32_t)MIN(plan->wqe.bytes, mtu_bytes(peer->mtu)) : 0);
}

static enum copy_result take_response(struct flight *flight)
{
    struct delivery *delivery = &flight->delivery;
    const struct send_wqe *wqe = &flight->plan.wqe;

    if (wqe->opcode == IBV_WR_RDMA_READ)
        return txn_copy(flight->executor, &flight->response_buffers, &delivery->read_data, wqe->bytes, false,
                        &delivery->copied_bytes);
    if (!wqe_is_atomic(wqe))
        return COPY_DONE;
    spans_of(&delivery->read_data, PROCESS_HERE, &delivery->original, sizeof(uint64_t));
    return txn_copy(flight->executor, &flight->response_buffers, &delivery->read_data, sizeof(uint64_t),
                    false, &(size_t){});
}

/* `headers` name an operation that holds it all. Each further packet adds only the headers that all have. */
static struct traffic wire_cost(const struct flight *flight, struct headers *headers, uint32_t packets,
                                uint32_t bytes)
{
    bool roce = flight->executor->tables.fabric->roce;
    struct traffic cost = {packets, headers_wire_bytes(headers, roce, bytes)};

    if (packets > 1) {
        /* A read's first and last response both carry an AETH, and so does every acknowledgement. */
        bool reads = headers->operation == OP_READ_RESPONSE_ONLY;
        if (reads)
            cost.wire_bytes += headers_wire_bytes(headers, roce, 0);
        if (headers->operation != OP_ACK)
            headers->operation = OP_SEND_MIDDLE;
        cost.wire_bytes += (uint64_t)(packets - 1 - reads) * headers_wire_bytes(headers, roce, 0);
    }
    return cost;
}

static void add_traffic(struct traffic *total, struct traffic cost)
{
    total->packets += cost.packets;
    total->wire_bytes += cost.wire_bytes;
}

/* The same packets and bytes as the packet path would send. */
static struct traffic count_traffic(struct flight *flight)
{
    const struct request_plan *plan = &flight->plan;
    struct headers headers = flight->burst.headers;
    struct traffic request = wire_cost(flight, &headers, flight->burst.packets, flight->burst.bytes);
    bool reads = plan->wqe.opcode == IBV_WR_RDMA_READ;

    if (flight->qp->transport != TRANSPORT_UD)
        add_traffic(&flight->requester->traffic, request);
    if (flight->qp->transport == TRANSPORT_RC) {
        headers.has_grh = flight->peer->address.has_grh;
        headers.operation = reads                       ? OP_READ_RESPONSE_ONLY
                            : wqe_is_atomic(&plan->wqe) ? OP_ATOMIC_ACK
                                                        : OP_ACK;
        add_traffic(&flight->responder->traffic,
                    wire_cost(flight, &headers,
                              reads ? plan->packets : (plan->packets - 1) / ACK_INTERVAL_PACKETS + 1,
                              reads ? (uint32_t)plan->wqe.bytes : 0));
    }
    return request;
}

/* Completes the request. False if the transaction must be run again. */
static bool land(struct flight *flight)
{
    struct traffic request = count_traffic(flight);

    requester_complete(flight->executor, flight->qp, flight->requester, &flight->plan, IBV_WC_SUCCESS);
    enum txn_result result = txn_commit(flight->executor);
    if (result == TXN_STAGE_FULL)
        flight->delivery.may_stage = false;
    if (result == TXN_COMMITTED && flight->qp->transport == TRANSPORT_UD) {
        struct ah_traffic *traffic = &flight->executor->tables.ah_traffic[flight->plan.wqe.ud.ah % AH_SLOTS];
        traffic->packets += request.packets;
        traffic->wire_bytes += request.wire_bytes;
    }
    return result == TXN_COMMITTED;
}

/*
 * A receiver that has merely lost its processor should not lose datagrams, or cost an RNR delay, for that.
 * One that has never received, has already run dry, or is waiting likewise, gets no such grace.
 */
static bool may_wait_for_receive(const struct flight *flight)
{
    if (flight->peer->process == flight->qp->process || !flight->responder->established ||
        flight->executor->tables.cq_flags[flight->peer->receive_cq].owner_waits ||
        guard_peek(&flight->executor->tables, &flight->peer->responder, struct responder)->starved)
        return false;
    return flight->qp->transport != TRANSPORT_RC || flight->qp->retries_rnr_forever;
}

/* Ends the open transaction. Returns false to have it run again. */
static bool attempt(struct flight *flight, enum express_result *result)
{
    struct executor *executor = flight->executor;
    const struct qp *qp = flight->qp;
    enum verdict verdict = VERDICT_NEEDS_SERVER;

    if (qp->state == IBV_QPS_RTS && !flight->requester->on_wire && prepare(flight) && connect_to_peer(flight))
        verdict =
            responder_deliver(executor, flight->peer, flight->responder, &flight->burst, &flight->delivery);
    if (verdict == VERDICT_ACCEPT) {
        enum copy_result copied = take_response(flight);
        if (copied == COPY_DONE) {
            *result = EXPRESS_MORE;
            return land(flight);
        }
        verdict = copied == COPY_REVOKED ? VERDICT_EVICTED : VERDICT_NEEDS_SERVER;
    }
    if (verdict == VERDICT_COMMIT_FIRST) {
        txn_commit(executor);
        return false;
    }
    bool evicted = executor->intent->phase == INTENT_EVICTED;
    *result = verdict == VERDICT_NOT_READY && may_wait_for_receive(flight) ? EXPRESS_NOT_READY
                                                                           : EXPRESS_NEEDS_SERVER;
    txn_abort(executor);
    if (verdict == VERDICT_DRAIN_FIRST) {
        flight->delivery.drained = cq_ring_drain(executor, &executor->tables.cqs[flight->peer->receive_cq]);
        return !flight->delivery.drained;
    }
    return !evicted;
}

enum express_result express_send(struct executor *executor, const struct qp *qp)
{
    const struct arena *arena = executor->tables.arena;
    struct flight flight;
    enum express_result result = EXPRESS_DONE;
    uint32_t request = UINT32_MAX;

    flight.executor = executor;
    flight.qp = qp;
    flight.delivery.express = true;
    flight.delivery.may_stage = executor->id != HOLDER_SERVER;
    do {
        txn_begin(executor);
        flight.requester =
            txn_lock_as(executor, &qp->requester, sizeof(struct requester), LOCK_UNLESS_GUEST_HOLDS);
        if (!flight.requester || !qp->requester) {
            txn_abort(executor);
            return EXPRESS_DONE;
        }
        if (executor->doomed || flight.requester->next == ring_end(arena, &qp->sq)) {
            txn_abort(executor);
            result = EXPRESS_DONE;
            break;
        }
        /* Progress carries over an eviction, so that nothing is written twice. A datagram's buffer does not.
         */
        if (request != flight.requester->next || qp->transport == TRANSPORT_UD) {
            flight.delivery.copied_bytes = 0;
            flight.delivery.atomic_done = false;
        }
        if (request != flight.requester->next) {
            flight.delivery.drained = false;
        }
        request = flight.requester->next;
    } while (!attempt(&flight, &result));

    if (result != EXPRESS_MORE && result != EXPRESS_DONE)
        return result;
    /* Pairs with the failed lock of a thread that posted meanwhile, and left its request to us. */
    return !executor->doomed && flight.requester->next == ring_end(arena, &qp->sq) ? EXPRESS_DONE
                                                                                   : EXPRESS_MORE;
}
