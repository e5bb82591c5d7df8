/* From a send queue's requests to bursts, and from their end to completions. */
#include "emu/hca/shared/keys.h"
#include "emu/hca/shared/transport.h"

#include <sys/param.h>

enum {
    ON_RC = 1 << TRANSPORT_RC,
    ON_UC = 1 << TRANSPORT_UC,
    ON_UD = 1 << TRANSPORT_UD
};

/* A Q_Key with this bit stands for the QP's own. */
#define QKEY_USE_OWN UINT32_C(0x80000000)

static const struct opcode_row {
    uint8_t transports;
    uint8_t completes_as;
    uint8_t only, first, last; /* A middle packet's operation follows the first's. */
} opcodes[] = {
    [IBV_WR_SEND] = {ON_RC | ON_UC | ON_UD, IBV_WC_SEND, OP_SEND_ONLY, OP_SEND_FIRST, OP_SEND_LAST},
    [IBV_WR_SEND_WITH_IMM] = {ON_RC | ON_UC | ON_UD, IBV_WC_SEND, OP_SEND_ONLY_IMM, OP_SEND_FIRST,
                              OP_SEND_LAST_IMM},
    [IBV_WR_SEND_WITH_INV] = {ON_RC, IBV_WC_SEND, OP_SEND_ONLY_INVALIDATE, OP_SEND_FIRST,
                              OP_SEND_LAST_INVALIDATE},
    [IBV_WR_RDMA_WRITE] = {ON_RC | ON_UC, IBV_WC_RDMA_WRITE, OP_WRITE_ONLY, OP_WRITE_FIRST, OP_WRITE_LAST},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {ON_RC | ON_UC, IBV_WC_RDMA_WRITE, OP_WRITE_ONLY_IMM, OP_WRITE_FIRST,
                                    OP_WRITE_LAST_IMM},
    [IBV_WR_RDMA_READ] = {ON_RC, IBV_WC_RDMA_READ, OP_READ_REQUEST},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {ON_RC, IBV_WC_COMP_SWAP, OP_COMPARE_SWAP},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {ON_RC, IBV_WC_FETCH_ADD, OP_FETCH_ADD},
    [IBV_WR_LOCAL_INV] = {ON_RC | ON_UC, IBV_WC_LOCAL_INV},
    [IBV_WR_BIND_MW] = {ON_RC | ON_UC, IBV_WC_BIND_MW},
    [WR_ATOMIC_WRITE] = {ON_RC, WC_ATOMIC_WRITE, OP_ATOMIC_WRITE},
};

static const struct opcode_row *row_of(const struct send_wqe *wqe)
{
    static const struct opcode_row unknown;

    return wqe->opcode < sizeof(opcodes) / sizeof(opcodes[0]) ? &opcodes[wqe->opcode] : &unknown;
}

static enum ibv_wc_status refuse(struct refusal *refusal, enum ibv_wc_status status, const char *subject,
                                 uint64_t value, const char *text)
{
    *refusal = (struct refusal){subject, value, text};
    return status;
}

void address_headers(const struct hca_tables *tables, const struct address *address, struct headers *headers)
{
    const struct port_info *port = fabric_port(tables->arena, address->port);

    memset(headers, 0, offsetof(struct headers, grh));
    headers->dlid = address->dlid;
    headers->slid = (uint16_t)(port->lid | (address->path_bits & ((1U << port->lmc) - 1)));
    headers->sl = address->sl;
    headers->has_grh = address->has_grh;
    headers->grh = address->grh;
}

void qp_headers(const struct hca_tables *tables, const struct qp *qp, const struct address *address,
                struct headers *headers)
{
    address_headers(tables, address, headers);
    headers->transport = qp->transport;
    headers->pkey = port_pkey(tables->arena, qp->address.port, qp->pkey_index);
    headers->src_qp = qp->qpn;
    headers->dest_qp = qp->dest_qp;
}

static enum ibv_wc_status plan_datagram(const struct hca_tables *tables, const struct qp *qp,
                                        struct request_plan *plan, struct refusal *refusal)
{
    const struct ah *ah = &tables->ahs[plan->wqe.ud.ah % AH_SLOTS];

    plan->address = &ah->address;
    plan->mtu = fabric_port(tables->arena, qp->address.port)->mtu;
    if (ah->pd != qp->pd || ah->address.port != qp->address.port)
        return refuse(refusal, IBV_WC_LOC_QP_OP_ERR, nullptr, 0,
                      "the address handle is for another protection domain or port");
    if (plan->wqe.bytes > mtu_bytes(plan->mtu))
        return refuse(refusal, IBV_WC_LOC_LEN_ERR, "length", plan->wqe.bytes,
                      "is more than a datagram holds");
    return IBV_WC_SUCCESS;
}

enum ibv_wc_status requester_plan(const struct hca_tables *tables, const struct qp *qp, uint32_t index,
                                  uint32_t psn, struct request_plan *plan, struct refusal *refusal)
{
    struct send_wqe *wqe = &plan->wqe;

    plan->address = &qp->address;
    plan->mtu = qp->mtu;
    plan->psn = psn & PSN_MASK;
    plan->packets = 0;
    if (!ring_read_send(tables->arena, &qp->sq, index, wqe))
        return refuse(refusal, IBV_WC_LOC_QP_OP_ERR, nullptr, 0,
                      "the request is larger than the QP was made for");
    if (!(row_of(wqe)->transports & 1U << qp->transport))
        return refuse(refusal, IBV_WC_LOC_QP_OP_ERR, "opcode", wqe->opcode,
                      "does not exist on this transport");
    if (wqe_is_local(wqe))
        return IBV_WC_SUCCESS;
    if (wqe->inline_data && wqe->bytes && wqe_fetches(wqe))
        return refuse(refusal, IBV_WC_LOC_QP_OP_ERR, nullptr, 0, "a read or an atomic cannot be inline");
    if (wqe->bytes > HCA_MAX_MESSAGE_BYTES)
        return refuse(refusal, IBV_WC_LOC_LEN_ERR, "length", wqe->bytes, "is more than a message holds");
    if (wqe_is_atomic(wqe) || wqe->opcode == WR_ATOMIC_WRITE) {
        if (wqe->bytes < sizeof(uint64_t))
            return refuse(refusal, IBV_WC_LOC_LEN_ERR, "length", wqe->bytes, "is too short for an atomic");
        wqe->bytes = sizeof(uint64_t);
    }
    enum ibv_wc_status status =
        qp->transport == TRANSPORT_UD ? plan_datagram(tables, qp, plan, refusal) : IBV_WC_SUCCESS;
    if (status == IBV_WC_SUCCESS)
        plan->packets = packets_for(wqe->bytes, plan->mtu);
    return status;
}

enum ibv_wc_status requester_buffers(const struct hca_tables *tables, const struct qp *qp,
                                     const struct send_wqe *wqe, uint64_t offset, uint64_t bytes,
                                     struct spans *spans, struct refusal *refusal)
{
    if (wqe->inline_data) {
        spans_of(spans, PROCESS_HERE, (const char *)wqe->inline_data + offset, bytes);
        return IBV_WC_SUCCESS;
    }
    const char *text = keys_local(tables, qp, qp->pd, wqe->sges, wqe->sge_count,
                                  wqe_fetches(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0, offset, bytes, spans);
    return text ? refuse(refusal, IBV_WC_LOC_PROT_ERR, "lkey", spans->refused_key, text) : IBV_WC_SUCCESS;
}

enum ibv_wc_status requester_burst(const struct hca_tables *tables, const struct qp *qp,
                                   const struct request_plan *plan, uint32_t first, uint32_t packets,
                                   struct burst *burst, struct refusal *refusal)
{
    const struct send_wqe *wqe = &plan->wqe;
    const struct opcode_row *row = row_of(wqe);
    struct headers *headers = &burst->headers;
    uint64_t offset = (uint64_t)first * mtu_bytes(plan->mtu);
    bool ends = first + packets == plan->packets;

    qp_headers(tables, qp, plan->address, headers);
    headers->psn = psn_add(plan->psn, first);
    headers->ack_request =
        qp->transport == TRANSPORT_RC && (ends || (first + packets) % ACK_INTERVAL_PACKETS == 0);
    headers->rkey = wqe->rkey;
    headers->address = wqe->remote_address + offset;
    headers->dma_bytes = (uint32_t)(wqe->bytes - offset);
    headers->immediate = wqe->immediate;
    if (qp->transport == TRANSPORT_UD) {
        headers->dest_qp = wqe->ud.qpn & QPN_MASK;
        headers->qkey = wqe->ud.qkey & QKEY_USE_OWN ? qp->qkey : wqe->ud.qkey;
    }
    if (wqe_fetches(wqe)) {
        headers->operation = row->only;
        headers->swap_add =
            wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wqe->atomic.swap : wqe->atomic.compare_add;
        headers->compare = wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wqe->atomic.compare_add : 0;
        burst->packets = 1;
        burst->bytes = burst->largest_packet_bytes = 0;
        spans_of(&burst->payload, PROCESS_NONE, nullptr, 0);
        return IBV_WC_SUCCESS;
    }
    headers->operation = first ? (ends ? row->last : row->first + 1) : (ends ? row->only : row->first);
    headers->solicited = ends && wqe->flags & IBV_SEND_SOLICITED && wqe->opcode != IBV_WR_RDMA_WRITE;
    burst->packets = packets;
    burst->bytes = (uint32_t)MIN(wqe->bytes - offset, (uint64_t)packets * mtu_bytes(plan->mtu));
    burst->largest_packet_bytes = MIN(burst->bytes, mtu_bytes(plan->mtu));
    return requester_buffers(tables, qp, wqe, offset, burst->bytes, &burst->payload, refusal);
}

void requester_complete(struct executor *executor, const struct qp *qp, struct requester *requester,
                        const struct request_plan *plan, enum ibv_wc_status status)
{
    const struct send_wqe *wqe = &plan->wqe;

    requester->next = (requester->next + 1) & qp->sq.mask;
    requester->psn = psn_add(plan->psn, plan->packets);
    requester->unreported++;
    if (status == IBV_WC_SUCCESS && !qp->signal_all && !(wqe->flags & IBV_SEND_SIGNALED))
        return;
    txn_complete(executor, qp->send_cq)->completion = (struct completion){
        .wr_id = wqe->wr_id,
        .byte_len = status == IBV_WC_SUCCESS ? (uint32_t)wqe->bytes : 0,
        .qpn = qp->qpn,
        .retires = requester->unreported,
        .status = (uint8_t)status,
        .opcode = row_of(wqe)->completes_as,
    };
    requester->unreported = 0;
}
