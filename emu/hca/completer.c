/* An RC requester's handling of responses and of their absence: go-back-N, with its timers and counts. */
#include "emu/hca/qp.h"
#include "emu/seeded/seeded.h"
#include "fabric/fault/faults.h"

#define ACK_TIMEOUT_UNIT_NS UINT64_C(4096)

static struct work *oldest_work(struct hca_qp *qp)
{
    return g_queue_peek_head(&qp->sending.works);
}

void completer_start_timer(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;

    /* Timeout 0 waits for ever. */
    seeded_note_retries(qp->hca->emu->seeded, qp->attr.timeout ? ACK_TIMEOUT_UNIT_NS << qp->attr.timeout : 0,
                        qp->attr.retry_cnt);
    if (qp->attr.timeout && sending->acked_psn != sending->next_psn)
        timer_start(qp->hca->emu->clock, &sending->ack_timer, ACK_TIMEOUT_UNIT_NS << qp->attr.timeout);
    else
        timer_stop(qp->hca->emu->clock, &sending->ack_timer);
}

static void rewind_to_oldest(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;

    sending->cursor = oldest_work(qp);
    sending->next_psn = sending->acked_psn;
    sending->rewound = true;
    completer_start_timer(qp);
    wire_schedule(qp);
}

/* The caller frees it. */
static char *explain_silence(const struct hca_qp *qp)
{
    const struct sending *sending = &qp->sending;
    uint64_t timeout_ns = ACK_TIMEOUT_UNIT_NS << qp->attr.timeout;

    if (sending->lost_packets)
        return g_strdup_printf("%u packet%s lost at %s", sending->lost_packets,
                               sending->lost_packets == 1 ? "" : "s", sending->loss);
    /* Answers that come too late look like a responder's mistake, so a long delay goes before those. */
    if (!sending->delay || (sending->refusal && 2 * sending->delay->spec.delay_ns < timeout_ns))
        return g_strdup(sending->refusal ? sending->refusal : "no acknowledgement came within the timeout");

    g_autofree char *place = fabric_fault_cause(qp->hca->emu->fabric, sending->delay_port, sending->delay);
    return g_strdup_printf(
        "no acknowledgement came within %u timeout%s of %.3g ms: packets waited %g ms at %s",
        sending->retries, sending->retries == 1 ? "" : "s", (double)timeout_ns / NS_PER_MS,
        (double)sending->delay->spec.delay_ns / NS_PER_MS, place);
}

static void retry(struct hca_qp *qp)
{
    struct sending *sending = &qp->sending;

    if (sending->retries++ < qp->attr.retry_cnt) {
        rewind_to_oldest(qp);
    } else if (qp_migrate(qp)) {
        sending->retries = 0;
        rewind_to_oldest(qp);
    } else {
        g_autofree char *cause = explain_silence(qp);
        sender_fail(qp, IBV_WC_RETRY_EXC_ERR, cause);
    }
}

static void on_ack_timeout(struct timer *timer)
{
    retry(container_of(timer, struct hca_qp, sending.ack_timer));
}

static void on_rnr_timeout(struct timer *timer)
{
    wire_schedule(container_of(timer, struct hca_qp, sending.rnr_timer));
}

void completer_init(struct hca_qp *qp)
{
    qp->sending.ack_timer.fire = on_ack_timeout;
    qp->sending.rnr_timer.fire = on_rnr_timeout;
}

/* Takes `packets` more of the oldest request as answered. */
static void advance(struct hca_qp *qp, uint32_t packets)
{
    struct sending *sending = &qp->sending;
    const struct request_plan *plan = &oldest_work(qp)->plan;

    if (psn_distance(sending->acked_psn, sending->next_psn) < packets)
        sending->next_psn = psn_add(sending->acked_psn, packets);
    sending->acked_psn = psn_add(sending->acked_psn, packets);
    sending->retries = sending->rnr_retries = 0;
    sending->rewound = false;
    sending->lost_packets = 0;
    completer_start_timer(qp);
    if (psn_distance(plan->psn, sending->acked_psn) == plan->packets)
        sender_complete(qp, IBV_WC_SUCCESS);
}

/* Every response acknowledges all before it. False if that skips a read or atomic, whose answer is then lost.
 */
static bool acknowledge_before(struct hca_qp *qp, uint32_t psn)
{
    struct sending *sending = &qp->sending;

    while (sending->acked_psn != psn) {
        const struct request_plan *plan = &oldest_work(qp)->plan;
        if (wqe_fetches(&plan->wqe))
            return false;
        advance(qp, MIN(psn_distance(sending->acked_psn, psn),
                        plan->packets - psn_distance(plan->psn, sending->acked_psn)));
    }
    return true;
}

static void take_data(struct hca_qp *qp, const struct packet *packet)
{
    const struct request_plan *plan = &oldest_work(qp)->plan;
    bool is_atomic = packet->headers.operation == OP_ATOMIC_ACK;
    uint64_t offset = (uint64_t)psn_distance(plan->psn, packet->headers.psn) * mtu_bytes(plan->mtu);
    uint32_t bytes = is_atomic ? sizeof(uint64_t) : packet->payload_bytes;
    struct refusal refusal;
    struct spans from, to;
    char text[CAUSE_BYTES];

    if (!wqe_fetches(&plan->wqe) || is_atomic != wqe_is_atomic(&plan->wqe)) {
        sender_fail(qp, IBV_WC_BAD_RESP_ERR, "the response is to another kind of request");
        return;
    }
    if (bytes != MIN(plan->wqe.bytes - offset, mtu_bytes(plan->mtu))) {
        sender_fail(qp, IBV_WC_LOC_LEN_ERR, "a read response does not fit the QP's path MTU");
        return;
    }
    if (is_atomic)
        spans_of(&from, PROCESS_HERE, &packet->headers.swap_add, bytes);
    else
        wire_payload(packet, &from);
    if (requester_buffers(&qp->hca->tables, qp->shared, &plan->wqe, offset, bytes, &to, &refusal))
        sender_fail(qp, IBV_WC_LOC_PROT_ERR, refusal_text(&refusal, text));
    else if (txn_copy(&qp->hca->executor, &to, &from, bytes, false, &(size_t){}) == COPY_FAULT)
        sender_fail(qp, IBV_WC_LOC_PROT_ERR, "the memory for the response is no longer mapped");
    else
        advance(qp, 1);
}

/* The specification's table runs 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ms and so on, with 0 the longest.
 */
static uint64_t rnr_delay_ns(unsigned code)
{
    code = code ? code : 32;
    return (code % 2 && code > 1 ? 15 : 10) * NS_PER_US << code / 2;
}

static void take_nak(struct hca_qp *qp, uint8_t syndrome)
{
    static const enum ibv_wc_status statuses[] = {
        [NAK_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
        [NAK_ACCESS] = IBV_WC_REM_ACCESS_ERR,
        [NAK_OPERATIONAL] = IBV_WC_REM_OP_ERR,
    };
    struct sending *sending = &qp->sending;
    const char *cause = sending->refusal ? sending->refusal : "the responder refused it";
    unsigned value = syndrome & AETH_VALUE;

    if (timer_running(&sending->rnr_timer))
        return;
    if ((syndrome & AETH_KIND) == AETH_RNR) {
        if (!qp->shared->retries_rnr_forever && sending->rnr_retries++ == qp->attr.rnr_retry) {
            sender_fail(qp, IBV_WC_RNR_RETRY_EXC_ERR, cause);
            return;
        }
        g_clear_pointer(&sending->refusal, g_free);
        sending->retries = 0;
        rewind_to_oldest(qp);
        timer_start(qp->hca->emu->clock, &sending->rnr_timer, rnr_delay_ns(value));
    } else if ((syndrome & AETH_KIND) != AETH_NAK || value >= G_N_ELEMENTS(statuses)) {
        sender_fail(qp, IBV_WC_BAD_RESP_ERR, "the acknowledgement has a reserved syndrome");
    } else if (value == NAK_SEQUENCE) {
        retry(qp);
    } else {
        sender_fail(qp, statuses[value], cause);
    }
}

/* A responder that expects a later PSN answers with that one, which can be told only here. */
static void note_stray(struct hca_qp *qp, const struct packet *packet)
{
    char text[CAUSE_BYTES];

    if (qp->sending.on_wire && !qp->sending.lost_packets && !qp->sending.refusal) {
        g_snprintf(
            text, sizeof(text),
            "the responder answered with PSN %#x, which is not outstanding: sq_psn and rq_psn may differ",
            packet->headers.psn);
        wire_note_cause(qp->hca, packet, false, text);
    }
}

void completer_receive(struct hca_qp *qp, const struct packet *packet)
{
    struct sending *sending = &qp->sending;
    const struct headers *headers = &packet->headers;
    bool is_plain_ack = headers->operation == OP_ACK && (headers->syndrome & AETH_KIND) == AETH_ACK;

    if (qp->shared->transport != TRANSPORT_RC || headers->transport != TRANSPORT_RC ||
        !pkeys_match(headers->pkey,
                     port_pkey(qp->hca->tables.arena, qp->shared->address.port, qp->shared->pkey_index)))
        return;
    if (psn_distance(sending->acked_psn, headers->psn) >=
        psn_distance(sending->acked_psn, sending->sent_psn)) {
        note_stray(qp, packet);
        return;
    }
    if (!acknowledge_before(qp, psn_add(headers->psn, is_plain_ack))) {
        if (!sending->rewound)
            retry(qp);
    } else if (headers->operation != OP_ACK) {
        take_data(qp, packet);
    } else if (!is_plain_ack) {
        take_nak(qp, headers->syndrome);
    }
    if (sending->on_wire)
        sender_progress(qp);
}
