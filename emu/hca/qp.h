/* A queue pair in the server: its attributes, and the packet path's state. */
#pragma once

#include "emu/hca/private.h"

enum {
    CAUSE_BYTES = 200
};

/* The top three bits of AETH:Syndrome, and the codes of a NAK. */
enum {
    AETH_ACK = 0x00,
    AETH_RNR = 0x20,
    AETH_NAK = 0x60,
    AETH_KIND = 0xe0,
    AETH_VALUE = 0x1f
};
enum nak_code {
    NAK_SEQUENCE,
    NAK_INVALID_REQUEST,
    NAK_ACCESS,
    NAK_OPERATIONAL
};

/* A request that the packet path has started on. */
struct work {
    GList link;
    enum ibv_wc_status status; /* A local error, reported once all before it are complete. */
    struct refusal refusal;
    struct request_plan plan;
};

struct sending {
    bool on_wire;
    bool declined; /* The express path has turned the next request down. */
    bool rewound;  /* Since the last progress. */
    GQueue works;
    struct work *cursor; /* The one that next_psn lies in, or nullptr after the last. */
    uint32_t fetch_index;
    uint32_t acked_psn, next_psn,
        sent_psn;                 /* The first not acknowledged, the next to send, the first never sent. */
    uint32_t fetches;             /* Reads and atomics among the works. */
    uint32_t in_flight;           /* Unreliable packets that have not yet arrived or been lost. */
    uint8_t retries, rnr_retries; /* Used since the last progress. */
    struct timer ack_timer, rnr_timer;
    /* Since the last progress. */
    uint32_t lost_packets;
    char *loss;    /* Where the last of them went. */
    char *refusal; /* What the responder had against the request, if it answered. */
    /* Since it came to the packet path: the fault that held a packet back longest, and where. */
    const struct fault *delay;
    uint32_t delay_port;
};

struct atomic_result {
    uint32_t psn;
    bool valid;
    uint64_t original;
};

struct responding {
    GQueue responses; /* Those that wait behind a read's. */
    bool nak_sent;    /* Later packets get no NAK of their own. */
    unsigned next_result;
    struct atomic_result results[HCA_MAX_RD_ATOMIC];
};

struct hca_qp {
    struct object object;
    struct qp *shared;
    struct hca *hca;
    struct ibv_qp_attr attr; /* As last set. The state is in `shared`. */
    struct object *pd, *srq;
    struct hca_cq *send_cq, *receive_cq;
    unsigned multicast_groups;
    struct traced_path path;
    struct sending sending;
    struct responding responding;
    struct timer kick_timer;
    struct timer fetch_timer; /* In a seeded run, new requests are not read until it fires. */
    GList ready_link;         /* In its port's queue of QPs with a packet to send. */
    GQueue *ready_queue;      /* Or nullptr. */
};

static inline struct hca_qp *hca_find_qp(const struct hca *hca, uint32_t qpn)
{
    return qp_find(&hca->tables, qpn) ? slots_get(&hca->qps, qpn % QP_SLOTS) : nullptr;
}

/* qp.c */

/* Shuts out the express path, until txn_commit. Either may be nullptr. */
void qp_lock(struct hca_qp *qp, struct requester **requester, struct responder **responder);
/* Has the server look at the QP's queues, as a later event. */
void qp_kick(struct hca_qp *qp);
/* To the error state, or for SQE only the send side: flushes what is outstanding. */
void qp_fail(struct hca_qp *qp, enum ibv_qp_state state);
void qp_reset(struct hca_qp *qp);
/* Whether its route is clean, and for RC that of its peer too. */
bool qp_refresh_routes(struct hca_qp *qp);
void qp_raise(struct hca_qp *qp, enum ibv_event_type type, const char *cause);
void qp_report(struct hca_qp *qp, enum ibv_wc_status status, const char *cause);
const char *refusal_text(const struct refusal *refusal, char text[CAUSE_BYTES]);

/* qp_modify.c */

/* Moves to the alternate path, if that is armed. */
bool qp_migrate(struct hca_qp *qp);

/* wire.c: ports' send queues, and packets in and out. */

void wire_init(struct hca *hca);
void wire_clear(struct hca *hca);
void wire_schedule(struct hca_qp *qp);
void wire_unschedule(struct hca_qp *qp);
/* Copies the payload out of its process. nullptr if that fails, with *result set. */
struct packet *wire_packet(struct hca_qp *qp, const struct headers *headers, const struct spans *payload,
                           uint32_t bytes, enum copy_result *result);
void wire_payload(const struct packet *packet, struct spans *payload);
/* Tells the packet's sender, for the cause of a later error. `lost` packets got no answer. */
void wire_note_cause(struct hca *hca, const struct packet *packet, bool lost, const char *cause);
/* Whether sender_packet_ended follows for such a packet. */
bool wire_counts_in_flight(const struct headers *headers);
/* An adapter discards the packet. */
void wire_discard(struct hca *hca, uint32_t port, const struct packet *packet, const char *why);

/* train.c */

enum {
    TRAIN_PACKETS = 16
};

/* nullptr if anything is amiss. */
struct packet *train_make(struct hca_qp *qp, const struct request_plan *plan, uint32_t first,
                          uint32_t packets);
void train_free(struct packet *train);
bool train_may_go_on(const struct packet *last);
bool train_takes(const struct packet *last, const struct packet *packet);
/* For a train of two or more. Returns its last packet. */
const struct packet *train_burst(const struct packet *train, struct burst *burst);

/* sender.c */

void sender_run(struct hca_qp *qp);
/* False if there is no packet to send for now. */
bool sender_send_packet(struct hca_qp *qp);
/* Completes the requests that are done, and moves on. */
void sender_progress(struct hca_qp *qp);
void sender_complete(struct hca_qp *qp, enum ibv_wc_status status);
/* Ends the oldest request with an error, and fails the QP. */
void sender_fail(struct hca_qp *qp, enum ibv_wc_status status, const char *cause);
void sender_clear(struct hca_qp *qp);
void sender_packet_ended(struct hca_qp *qp);

/* completer.c */

void completer_init(struct hca_qp *qp);
void completer_start_timer(struct hca_qp *qp);
void completer_receive(struct hca_qp *qp, const struct packet *packet);

/* receiver.c */

void receiver_receive(struct hca_qp *qp, const struct packet *packet);
/* Takes all of a train, or returns false and leaves the QP as it was. */
bool receiver_accept_train(struct hca_qp *qp, const struct packet *train);
bool receiver_send_packet(struct hca_qp *qp);
void receiver_clear(struct hca_qp *qp);
