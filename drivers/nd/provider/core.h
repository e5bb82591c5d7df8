/*
 * The provider's core, under both faces. One mutex covers all of it. The functions of api.h take that mutex;
 * those here need it held unless they say otherwise.
 */
#pragma once

#include "drivers/mx/include/mx_extensions.h"
#include "drivers/mx/include/mx_fauxband.h"
#include "drivers/nd/common/table.h"
#include "drivers/nd/include/ndwin32_provider.h"
#include "drivers/nd/include/ntstatus.h"
#include "drivers/nd/provider/api.h"
#include "drivers/nd/provider/protocol.h"
#include "drivers/nd/provider/settings.h"

#include <stdatomic.h>

/* Memory that a token opens. */
struct grant {
    uint32_t token; /* 0 while there is none. */
    char *base;
    size_t bytes;
    unsigned access;       /* ND_MR_FLAG_ bits. */
    struct region *region; /* That it lies in. */
    struct qp *qp;         /* The only one that a window serves. nullptr for a region's own grant. */
};

struct region {
    struct object object;
    struct grant grant;
    LIST_HEAD(, window) windows;
    unsigned transfers;      /* Of peers, that MX is busy with. */
    LIST_ENTRY(region) link; /* In a version 1 adapter, which owns it. */
};

struct window {
    struct object object;
    struct grant grant;
    ND_RESULT *invalidate_result;
    LIST_ENTRY(window) region_link, qp_link;
};

struct cq {
    struct object object;
    struct cq_entry {
        ND2_RESULT result;
        uint32_t *slots_used; /* Of its queue. The slot is free once the result has been taken. */
    } *entries;
    uint32_t depth, first;
    _Atomic uint32_t count; /* Read without the mutex, to tell whether to poll. */
    bool overrun;
    /* What has been added since it was last empty, and what would fire: each is an enum urgency. */
    uint8_t fresh, armed;
};

enum urgency {
    URGENCY_NONE,
    URGENCY_ANY,
    URGENCY_SOLICITED,
    URGENCY_ERROR,
};

/* An MX request of ours, whose context points here. */
struct transfer {
    void (*done)(struct transfer *transfer);
    struct qp *qp;
    struct region *region; /* The peer's target or source, or nullptr. */
    bool active;
};

struct request {
    TAILQ_ENTRY(request) link;
    struct transfer transfer;
    ND2_REQUEST_TYPE type;
    HRESULT status; /* ND_PENDING until it is known. */
    void *context;
    ULONG flags;
    uint32_t length, position;
    uint64_t remote_address;
    uint32_t remote_token;
    uint16_t number;
    bool bulk;
    uint64_t checked_at; /* For a receive: the engine's `revocations` when its memory was found good, or 0. */
    uint32_t sge_count;
    struct sge sges[]; /* Then room for inline data. */
};

struct queue {
    TAILQ_HEAD(, request) posted, spare;
    uint32_t depth, used;
    uint32_t max_sges, max_inline;
};

struct srq {
    struct object object;
    struct queue queue;
    uint32_t threshold;
};

enum qp_state {
    QP_IDLE,
    QP_CONNECTING,
    QP_CONNECTED,
    QP_HELD,   /* The peer has disconnected and the user has been told. Nothing is flushed yet. */
    QP_BROKEN, /* New requests are cancelled. */
    QP_CLOSED, /* The user has disconnected it. */
};

/* The peer's operation that is under way. */
struct inbound {
    bool active, solicited, bulk;
    ND2_REQUEST_TYPE type;
    uint64_t address;
    uint32_t token, length, position;
    struct request *receive;
    struct transfer transfer;
    uint8_t tail[TAIL_BYTES];
};

struct qp {
    struct object object;
    void *context;
    enum qp_state state;
    struct link *link;
    struct cq *receive_cq, *initiator_cq;
    struct srq *srq;
    struct queue receives, sends;
    struct read_limits v1_reads;
    LIST_HEAD(, window) windows;
    unsigned transfers;
    bool overran; /* One of its results found its completion queue full. */

    struct request *next_to_issue, *next_to_ack;
    uint16_t next_number;
    uint32_t bytes_in_flight, reads_in_flight;
    bool bulk_in_flight;
    unsigned batches;

    struct inbound inbound;
    uint16_t operations_done;
    unsigned acks_owed;
    LIST_ENTRY(qp) owing_link;
};

enum link_state {
    LINK_ASKING_PORT, /* No connection: a survey of our own host. */
    LINK_SURVEYING,
    LINK_REQUESTED, /* A listener has our request. */
    LINK_ACCEPTED,  /* It awaits CompleteConnect(). */
    LINK_OFFERED,   /* A peer's request. */
    LINK_ACCEPTING,
    LINK_ESTABLISHED,
    LINK_CLOSED,
};

/* One connection, or one attempt at it. A connector owns it or, before that, a listener. */
struct link {
    uint32_t id, remote_id;
    enum link_state state;
    bool was_established, pinging;
    bool peer_left;  /* While the next step of the handshake was ours. */
    HRESULT outcome; /* Why it closed. */
    mx_endpoint_addr_t address;
    struct sockaddr_in local, peer;
    struct read_limits reads;
    uint32_t private_bytes; /* Ours while we survey, then the peer's. */
    uint8_t private_data[MAX_PRIVATE_BYTES];

    unsigned unanswered;
    bool heard, met_silence;
    uint64_t deadline_ms;

    struct connector *connector;
    struct listener *listener;
    struct qp *qp;
    TAILQ_ENTRY(link) backlog_link;
};

struct connector {
    struct object object;
    struct link *link;
    struct listener *listener; /* At which it waits for a request. */
    uint16_t port;
    bool disconnected;
};

struct listener {
    struct object object;
    struct sockaddr_in address;
    bool listening;
    uint32_t backlog, waiting;
    TAILQ_HEAD(, link) offers;
    LIST_ENTRY(listener) link;
};

/* engine.c */

struct engine {
    pthread_mutex_t mutex;
    mx_endpoint_t endpoint;
    uint64_t nic_id;
    uint32_t board, endpoint_id, endpoint_count;
    struct table links, grants;
    uint64_t revocations; /* Of grants. It starts at 1. */
    LIST_HEAD(, listener) listeners;
    bool remote_access; /* A peer has written or read since the engine's thread last stood by. */
};

extern struct engine engine;

static inline void enter(void)
{
    pthread_mutex_lock(&engine.mutex);
}

static inline HRESULT leave(HRESULT status)
{
    pthread_mutex_unlock(&engine.mutex);
    return status;
}

/* Without the mutex. Each adapter holds the engine. */
HRESULT engine_hold(void);
void engine_drop(void);

/* Without the mutex too, but it returns true if it has taken it. The caller then has to leave(). */
[[nodiscard]] bool engine_poll(void);

/* Makes progress until `is_over`, and drops the mutex meanwhile. */
void engine_wait(bool (*is_over)(const void *argument), const void *argument);

/* Something that a waiter may care about has happened. */
void engine_signal(void);

/* For work that a program may wait for without polling. The engine's thread stays on duty while it gets such.
 */
void engine_note_unpolled_work(void);

/* The program has sent something, which may be its answer to a write. */
void engine_note_post(void);

/* The first link starts the keep-alive clock. */
void engine_start_ticking(void);
uint64_t now_ms(void);

/* dispatch.c */

mx_unexp_handler_action_t dispatch_message(mx_endpoint_addr_t source, struct envelope envelope,
                                           uint32_t length, const void *data);
void dispatch_completion(const mx_status_t *status);

/* These fill in the envelope's link and acknowledgement. */
void send_message(struct link *link, struct envelope envelope, mx_segment_t *segments, unsigned count);
void send_bulk(struct transfer *transfer, struct envelope envelope, mx_segment_t *segments, unsigned count);

/* For the message that the handler is looking at. */
void receive_bulk(struct transfer *transfer, struct envelope envelope, mx_segment_t *segments,
                  unsigned count);

void ack_owe(struct qp *qp);
void ack_forget(struct qp *qp);
RARE void acks_flush(void);

/* Without the mutex. */
bool acks_are_owed(void);

/* object.c */

enum wait_tag {
    WAIT_NOTIFY,
    WAIT_CONNECT, /* Also Accept() and GetConnectionRequest(). */
    WAIT_DISCONNECT,
};

struct pending {
    TAILQ_ENTRY(pending) link;
    OVERLAPPED *overlapped;
    enum wait_tag tag;
    struct connector *connector; /* Of GetConnectionRequest(). */
};

/* Zeroed, with one reference, and holding its adapter. Without the mutex. */
void *object_new(size_t bytes, const struct object_class *class, const struct creation *creation);

/* Makes `object` hold `parent`, which may be nullptr. */
void object_depend(struct object *object, struct object *parent);

/* ND_PENDING, or ND_NO_MEMORY. */
HRESULT pending_add(struct object *object, OVERLAPPED *overlapped, enum wait_tag tag,
                    struct connector *connector);
[[gnu::noinline]] void pending_complete(struct object *object, struct pending *pending, HRESULT status);

/* Returns whether there were any. */
RARE bool pending_complete_all(struct object *object, enum wait_tag tag, HRESULT status);

/* For a request that is over at once. */
HRESULT overlapped_succeed(const struct object *object, OVERLAPPED *overlapped);

/* memory.c */

/* The region that holds this memory of ours, if the token allows that access; else nullptr. */
struct region *memory_check_remote(const struct qp *qp, uint32_t token, uint64_t address, uint32_t bytes,
                                   unsigned access);
bool memory_check_local(const struct qp *qp, const struct sge *sges, size_t count, unsigned access);
RARE HRESULT window_check_bind(const struct qp *qp, const struct post *post);
RARE HRESULT window_bind(struct qp *qp, const struct post *post);

/* nullptr unless that token is a window's, and the window serves this queue pair. */
struct window *window_find(const struct qp *qp, uint32_t token);
RARE void window_unbind(struct window *window);
void regions_destroy_owned(struct adapter *adapter);

/* cq.c */

/* False if it has overrun. */
bool cq_add(struct cq *cq, const ND2_RESULT *result, bool solicited, uint32_t *slots_used);
void cq_forget_queue(struct cq *cq, const uint32_t *slots_used);

/* queue.c */

void queue_init(struct queue *queue, uint32_t depth, uint32_t max_sges, uint32_t max_inline);
void queue_destroy(struct queue *queue);

/* Checks a post, and makes sure that queue_add() can take it. */
HRESULT queue_admit(struct queue *queue, const struct post *post, uint32_t *length);
struct request *queue_add(struct queue *queue, const struct post *post, uint32_t length);

/* Fills in the segments for these bytes of a list, and returns how many there are. */
unsigned sges_slice(const struct sge *sges, uint32_t offset, uint32_t bytes, mx_segment_t *segments);
void sges_store(const struct sge *sges, uint32_t offset, const void *data, uint32_t bytes);

/* nullptr if none is posted. */
RARE struct request *srq_take(struct srq *srq);

/* qp.c */

/* The request is off its queue's list. */
void qp_complete(struct qp *qp, struct request *request, bool solicited);

/* Issues what may be issued, and completes what is finished. Call it after any change. */
void qp_settle(struct qp *qp);

/* Cancels all that is outstanding. With a failure, the oldest unfinished operation gets that status. */
[[gnu::cold, gnu::noinline]] void qp_flush(struct qp *qp, enum qp_state state, HRESULT failure);

/* initiator.c */

/* Adds an admitted post to the queue of a connected pair. */
struct request *initiator_post(struct qp *qp, const struct post *post, uint32_t length);
RARE void initiator_issue(struct qp *qp);
void initiator_take_ack(struct qp *qp, uint16_t ack);
RARE void initiator_take_read_data(struct qp *qp, uint16_t number, const void *data, uint32_t bytes);

/* Returns whether it has posted a receive for it, as does target_take_bulk(). */
RARE bool initiator_take_read_bulk(struct qp *qp, struct envelope envelope, uint32_t bytes);

/* target.c */

/* Whether its memory may be written. The answer is kept until a grant is revoked. */
bool target_check_receive(const struct qp *qp, struct request *receive);
void target_take(struct qp *qp, struct envelope envelope, const void *data, uint32_t bytes);
RARE bool target_take_bulk(struct qp *qp, struct envelope envelope, uint32_t bytes);

/* link.c */

static inline bool link_is_with(const struct link *link, mx_endpoint_addr_t address)
{
    return link->address.stuff[0] == address.stuff[0] && link->address.stuff[1] == address.stuff[1];
}

struct link *link_new(enum link_state state);
void link_free(struct link *link);
void link_send(struct link *link, enum control_verb verb, HRESULT reason, const struct private_data *data);

/* Tells the peer why, and ends it here. `data` may be nullptr. */
void link_close(struct link *link, HRESULT reason, const struct private_data *data);

/* The same for a mistake of either side's program, which the user should hear of. */
[[gnu::cold, gnu::noinline, gnu::format(printf, 3, 4)]] void link_break(struct link *link, HRESULT reason,
                                                                        const char *format, ...);

/* The peer has closed it, or cannot be reached. */
void link_end(struct link *link, HRESULT reason);
void link_lost(struct link *link, mx_status_code_t code);
void link_establish(struct link *link);
[[gnu::cold, gnu::noinline]] void link_take_control(mx_endpoint_addr_t source, struct envelope envelope,
                                                    const void *data, uint32_t bytes);
RARE void link_take_ping(mx_endpoint_addr_t source, struct envelope envelope);
void links_tick(void);

/* survey.c */

static inline bool survey_is_open(const struct link *link)
{
    return link->state == LINK_ASKING_PORT || link->state == LINK_SURVEYING;
}

/* Puts the link's question to each endpoint of a NIC. */
void survey_start(struct link *link, uint64_t nic_id);
void survey_give_up(struct link *link);
void survey_take_connection(struct link *link, const mx_status_t *status);
void survey_take_answer(struct link *link, mx_endpoint_addr_t source, const struct control *answer);

/* Reserves a port on this host; 0 picks one. It may drop the mutex. Only a listener's must be seen by all. */
HRESULT port_claim(uint16_t *port, bool for_listener);
void port_release(uint16_t port);
bool port_is_claimed(uint16_t port);

/* listener.c */

/* Takes a peer's request, if a listener here has its port. */
bool listener_offer(struct link *offer);
void listener_withdraw(struct link *offer);
void listener_forget(struct connector *connector);

/* connector.c */

/* Readies it for a new link. False if it has or awaits one that counts. */
bool connector_make_free(struct connector *connector);

/* adapter.c. Without the mutex. */

/* Takes INADDR_ANY for the adapter's address. */
HRESULT adapter_import_local(const struct adapter *adapter, const struct sockaddr *address, size_t bytes,
                             struct sockaddr_in *imported);

/* resolve.c. Without the mutex. */

HRESULT resolve_nic(struct in_addr address, uint64_t *nic_id);

/* For messages. */
struct address_text {
    char text[INET_ADDRSTRLEN + sizeof ":65535"];
};

struct address_text address_text(const struct sockaddr_in *address);
