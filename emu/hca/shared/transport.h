/*
 * The steps of the transport. Each works on a burst, inside a transaction. The express path runs them on a
 * whole message; the packet path runs the same steps on one packet at a time.
 */
#pragma once

#include "emu/hca/shared/txn.h"

/* An RC requester asks for an acknowledgement this often, and at the end of each message. */
enum {
    ACK_INTERVAL_PACKETS = 32
};

/* Consecutive packets of one message. */
struct burst {
    /* Those of the first packet, but with the operation that one packet holding it all would have. */
    struct headers headers;
    uint32_t packets;
    uint32_t bytes;
    uint32_t largest_packet_bytes;
    struct spans payload;
};

/* Why a step refused. The server puts it into words. */
struct refusal {
    const char *subject; /* Such as "rkey", or nullptr if `text` stands alone. */
    uint64_t value;
    const char *text;
};

static inline uint32_t packets_for(uint64_t bytes, uint8_t mtu)
{
    return bytes ? (uint32_t)((bytes - 1) >> (7 + mtu)) + 1 : 1;
}

static inline bool wqe_is_atomic(const struct send_wqe *wqe)
{
    return wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Its response carries data. */
static inline bool wqe_fetches(const struct send_wqe *wqe)
{
    return wqe->opcode == IBV_WR_RDMA_READ || wqe_is_atomic(wqe);
}

/* It sends nothing. */
static inline bool wqe_is_local(const struct send_wqe *wqe)
{
    return wqe->opcode == IBV_WR_LOCAL_INV || wqe->opcode == IBV_WR_BIND_MW;
}

/* The headers that all packets to an address share. */
void address_headers(const struct hca_tables *tables, const struct address *address, struct headers *headers);

/* The same for a QP's own packets. */
void qp_headers(const struct hca_tables *tables, const struct qp *qp, const struct address *address,
                struct headers *headers);

/* A request that the send queue has yielded. */
struct request_plan {
    struct send_wqe wqe;
    const struct address *address;
    uint32_t psn;
    uint32_t packets; /* The PSNs that it takes: for a read, those of the responses. */
    uint8_t mtu;
};

/* Reads and checks the request at `index`. Any status but success is a local error. */
enum ibv_wc_status requester_plan(const struct hca_tables *tables, const struct qp *qp, uint32_t index,
                                  uint32_t psn, struct request_plan *plan, struct refusal *refusal);

/* The request's own buffers, from byte `offset` on: its payload, or where its response goes. */
enum ibv_wc_status requester_buffers(const struct hca_tables *tables, const struct qp *qp,
                                     const struct send_wqe *wqe, uint64_t offset, uint64_t bytes,
                                     struct spans *spans, struct refusal *refusal);

/* The burst for `packets` of the request's PSNs, from its `first` on. */
enum ibv_wc_status requester_burst(const struct hca_tables *tables, const struct qp *qp,
                                   const struct request_plan *plan, uint32_t first, uint32_t packets,
                                   struct burst *burst, struct refusal *refusal);

/* Completes the oldest request. */
void requester_complete(struct executor *executor, const struct qp *qp, struct requester *requester,
                        const struct request_plan *plan, enum ibv_wc_status status);

enum verdict {
    VERDICT_ACCEPT,
    VERDICT_DROP,
    VERDICT_DUPLICATE,
    VERDICT_OUT_OF_SEQUENCE,
    VERDICT_NOT_READY,
    VERDICT_INVALID_REQUEST,
    VERDICT_ACCESS_ERROR,
    VERDICT_OPERATIONAL_ERROR,
    VERDICT_BAD_PKEY,
    VERDICT_BAD_QKEY,
    /* The rest are no answers yet: run the burst again. */
    VERDICT_DRAIN_FIRST,  /* Abort, and drain the QP's receive CQ. */
    VERDICT_COMMIT_FIRST, /* Commit, which frees the SRQ for others during the copy. */
    VERDICT_EVICTED,
    VERDICT_NEEDS_SERVER, /* Abort, and take the packet path. */
};

/* What only the server can do about a burst that is accepted. */
enum effect {
    EFFECT_ESTABLISHED = 1 << 0,
    EFFECT_SRQ_LIMIT = 1 << 1,
    EFFECT_INVALIDATE = 1 << 2,
};

/* One burst's way through the responder. The first part outlives a transaction that has to be run again. */
struct delivery {
    bool express, may_stage;
    bool drained; /* What has been staged since then came from other senders. */
    size_t copied_bytes;
    bool atomic_done;
    uint64_t original; /* What an atomic found. */

    unsigned effects;
    enum ibv_wc_status receive_status; /* Of a receive request that it ended in error. */
    struct refusal refusal;
    struct spans read_data; /* What a read asks for. */
    struct spans datagram;  /* A UD payload with its GRH in front. */
};

/* The caller has locked `responder`. On the express path it aborts after any verdict that is a refusal. */
enum verdict responder_deliver(struct executor *executor, const struct qp *qp, struct responder *responder,
                               const struct burst *burst, struct delivery *delivery);

/* Completes one receive request as flushed. False if there is none. */
bool responder_flush(struct executor *executor, const struct qp *qp, struct responder *responder);

enum express_result {
    EXPRESS_MORE,         /* Call again: more may be waiting. */
    EXPRESS_DONE,         /* The queue is empty, or another guest thread is emptying it. */
    EXPRESS_NOT_READY,    /* The peer has no receive request, and waiting for one would go unnoticed. */
    EXPRESS_NEEDS_SERVER, /* The next request is for the packet path. */
};

/* Runs the QP's next request from end to end. */
enum express_result express_send(struct executor *executor, const struct qp *qp);
