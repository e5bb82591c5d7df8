/*
 * An endpoint, its partners and their requests. One mutex covers all three, and every function here needs it
 * held unless it says otherwise.
 */
#pragma once

#include "drivers/mx/library.h"
#include "drivers/mx/match.h"

#include <pthread.h>
#include <sys/queue.h>

enum {
    WINDOW_PACKETS = 128, /* Unacknowledged, to one partner. */
    PACKETS_PER_ACK = WINDOW_PACKETS / 4,
};

enum request_kind {
    REQUEST_FREE,
    REQUEST_EAGER,      /* A send that carries its data. */
    REQUEST_RENDEZVOUS, /* A send whose data the receiver pulls. */
    REQUEST_NOTIFY,     /* Tells the sender of a rendezvous that the pull is over. */
    REQUEST_RECEIVE,
    REQUEST_UNEXPECTED,
    REQUEST_CONNECT,
};

struct request {
    struct match_entry entry;        /* In `posted` or `unexpected`. First, so that the two convert. */
    TAILQ_ENTRY(request) link;       /* In one of its partner's lists. */
    TAILQ_ENTRY(request) order_link; /* In `done`, `arrivals` or `free_requests`. */
    struct partner *partner;         /* nullptr for a receive that has not matched. */
    mx_status_t status;
    uint64_t timeout_ns;
    enum request_kind kind;
    bool done;
    bool owned;     /* The user holds its handle. */
    bool held;      /* The protocol is not finished with it. */
    bool tracked;   /* It began with a handle, so its loss is news. */
    bool unlisted;  /* A call of ours waits for it, so it stays out of `done`. */
    bool acked;     /* A rendezvous that awaits only its NOTIFY. */
    bool must_pull; /* A receive or unexpected message whose data is still with the sender. */
    uint8_t service;
    uint16_t seqnum;
    uint16_t window, tag;
    uint32_t key;      /* Of a connect. */
    uint32_t position; /* How much has come. */
    uint32_t capacity, segment_count;
    mx_segment_t *segments, only_segment;
    uint8_t *copy; /* Its own buffer: `small`, or from the heap. */
    uint8_t small[WIRE_SMALL_MAX];
};

TAILQ_HEAD(request_list, request);

/* A timer that backs off while something waits for the partner. Set `moved` to start it afresh. */
struct retry {
    bool moved;
    unsigned attempts;
    uint64_t moved_ns, due_ns;
};

/* A packet that came ahead of its turn, or that the unexpected queue had no room for. */
struct early_packet {
    TAILQ_ENTRY(early_packet) link;
    struct wire_header header;
    uint8_t data[];
};

/* A remote endpoint. It lasts as long as ours, through any number of its sessions. */
struct partner {
    struct mx_endpoint *endpoint;
    uint16_t peer;
    uint8_t id;
    uint8_t generation;
    bool has_session;
    uint32_t session;
    mx_status_code_t failure; /* MX_STATUS_SUCCESS while it is connected. */
    unsigned resets;
    void *_Atomic context; /* The user's. It needs no lock. */

    struct request_list queued, unacked, rendezvous, gets, connects;
    uint16_t next_seqnum;
    unsigned packets_in_flight;
    uint8_t next_connect;
    uint32_t acks_sent;

    uint16_t expected_seqnum;
    uint8_t expected_fragment;
    unsigned packets_to_ack;
    struct request *receiving; /* A medium message of which fragments are missing. */
    TAILQ_HEAD(early_list, early_packet) early;
    unsigned packets_since_gap;

    struct request_list pulls; /* They take turns. */
    struct pull_order order;
    bool pulling;
    uint32_t pull_position;

    TAILQ_ENTRY(partner) watch_link;
    bool watched;
    struct retry sending, fetching, listening;
    uint64_t timeout_ns; /* No request's is shorter. */
};

struct request_block;

struct mx_endpoint {
    pthread_mutex_t mutex;
    struct hal_lanai *lanai;
    struct endpoint_memory *memory;
    uint32_t board, id, key, session;
    mx_error_handler_t error_handler;
    uint64_t context_mask;
    uint64_t timeout_ns, spin_ns;

    uint32_t next_command, next_event;
    bool starved; /* A partner waits for room in the command ring. */

    struct match_table posted, unexpected;
    struct request_list arrivals, done, free_requests;
    struct request_block *request_blocks;
    size_t unexpected_bytes, unexpected_max;
    bool refusing; /* A message waits for room in the unexpected queue. */
    mx_unexp_handler_t handler;
    mx_matching_callback_t callback;
    void *handler_context, *callback_context;

    uint32_t fresh_window; /* None from here on has been used. */
    uint16_t free_window, last_tag;
    uint32_t windows_in_use;
    struct request **window_owners;

    uint32_t pull_handles; /* A bit for each in use. */
    uint32_t pull_serials[PULL_HANDLES];
    struct partner *pullers[PULL_HANDLES];

    struct partner **partners[MAPPER_MAX_PEERS]; /* By peer, then by endpoint id. */
    struct partner *self;
    TAILQ_HEAD(, partner) watched;
    uint64_t now_ns; /* As last read. */
    uint64_t deadline_ns;

    _Atomic unsigned polls;
    unsigned sleepers, wakeups;
    bool must_wake; /* Sleepers have something to look at. */
    bool disabled;
    bool in_handler;
    bool turned_away; /* A thread went to sleep because another was in the handler. */
    pthread_t handler_thread;

    pthread_t thread;
    uint64_t parked_until_ns; /* 0 unless that thread waits for an interrupt. */
    _Atomic bool closing;

    pid_t pid;
    LIST_ENTRY(mx_endpoint) link;
};

static inline void endpoint_lock(struct mx_endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->mutex);
}

static inline void endpoint_unlock(struct mx_endpoint *endpoint)
{
    bool wake = endpoint->must_wake;

    endpoint->must_wake = false;
    pthread_mutex_unlock(&endpoint->mutex);
    if (wake)
        hal_lanai_wake(endpoint->lanai);
}

static inline void endpoint_rouse_sleepers(struct mx_endpoint *endpoint)
{
    endpoint->must_wake |= endpoint->sleepers > 0;
}

static inline uint64_t timeout_from_ms(uint32_t milliseconds)
{
    return milliseconds == MX_INFINITE ? HAL_FOREVER : milliseconds * MILLISECOND_NS;
}

static inline uint64_t time_after(uint64_t time_ns, uint64_t duration_ns)
{
    return time_ns + MIN(duration_ns, HAL_FOREVER - time_ns);
}

/* For public calls, without the lock. */
#define ENDPOINT_ERROR(endpoint, code) raise_error((endpoint)->error_handler, code, "%s", __func__)
#define REQUIRE_ENDPOINT(endpoint)                                                                           \
    do {                                                                                                     \
        if (!(endpoint))                                                                                     \
            return raise_error(nullptr, MX_BAD_ENDPOINT, "%s", __func__);                                    \
    } while (0)

static inline bool wait_in_vain(struct mx_endpoint *endpoint, void *unused)
{
    return false;
}

/* Unlocks, and passes a failure through the error handler. */
static inline mx_return_t endpoint_leave(struct mx_endpoint *endpoint, mx_return_t code, const char *call)
{
    endpoint_unlock(endpoint);
    return code ? raise_error(endpoint->error_handler, code, "%s", call) : MX_SUCCESS;
}

/* endpoint.c. These take the locks themselves. */

void endpoints_close_all(void);

/* That of the endpoint that was opened last, or 0. */
uint32_t endpoints_board(void);

/* request.c */

static inline struct request *request_of(mx_request_t handle)
{
    return (struct request *)handle;
}

struct request *request_new(struct mx_endpoint *endpoint, enum request_kind kind);

/* Gives it to the user, unless `handle` is nullptr. */
void request_hand_out(struct request *request, mx_request_t *handle, void *context);

/* The user has finished with it. */
void request_release(struct mx_endpoint *endpoint, struct request *request);

/* Shows it to the user as done, though the protocol still holds it. */
void request_complete(struct mx_endpoint *endpoint, struct request *request);

/* The protocol has finished with it, and has taken it off its lists. */
void request_finish(struct mx_endpoint *endpoint, struct request *request, mx_status_code_t code);
void requests_destroy(struct mx_endpoint *endpoint);

/* Without the lock. */
mx_return_t segments_check(const mx_segment_t *segments, uint32_t count, uint32_t *length);

void request_set_segments(struct request *request, const mx_segment_t *segments, uint32_t count,
                          uint32_t length);
void request_make_copy_buffer(struct request *request, uint32_t length);

/* The contiguous piece of its segments that starts at `offset`, which is below its capacity. */
mx_segment_t request_piece(const struct request *request, uint32_t offset);

/* Stores what fits. */
void request_store(struct request *request, uint32_t offset, const uint8_t *data, uint32_t bytes);

/* command.c. Without room in the ring a command is dropped, which is no worse than a lost packet. */

unsigned command_room(const struct mx_endpoint *endpoint);

/* Fills in the header's addressing and acknowledgement. */
void command_send(struct partner *partner, struct wire_header *header, const uint8_t *data, unsigned flags);
void command_send_as_is(struct mx_endpoint *endpoint, uint16_t peer, const struct wire_header *header,
                        const uint8_t *data, unsigned flags);
void command_pull(struct partner *partner, unsigned flags);

/* partner.c */

struct partner *partner_get(struct mx_endpoint *endpoint, uint16_t peer, uint8_t id);
void partners_destroy(struct mx_endpoint *endpoint);

static inline struct partner *partner_find(const struct mx_endpoint *endpoint, uint16_t peer, uint8_t id)
{
    return endpoint->partners[peer] ? endpoint->partners[peer][id] : nullptr;
}

static inline mx_endpoint_addr_t partner_address(const struct partner *partner)
{
    return (mx_endpoint_addr_t){{(uintptr_t)partner, partner->session}};
}

static inline struct partner *partner_of(mx_endpoint_addr_t address)
{
    return (struct partner *)(uintptr_t)address.stuff[0];
}

/* Why nothing can be sent to this address, or MX_STATUS_SUCCESS. */
static inline mx_status_code_t address_failure(mx_endpoint_addr_t address)
{
    const struct partner *partner = partner_of(address);

    return address.stuff[1] == partner->session ? partner->failure : MX_STATUS_BAD_SESSION;
}

/* Starts both streams afresh, and ends what was under way on them. */
void partner_establish(struct partner *partner, uint32_t session, uint8_t generation);

/* Ends all its requests. It then refuses packets until one side connects again. */
void partner_fail(struct partner *partner, mx_status_code_t code);
void partner_send_ack(struct partner *partner, enum wire_ack_wish wish, unsigned flags);

/* timers.c */

/* Has timers_run() look at this partner soon. Call it whenever something begins to wait there. */
void partner_watch(struct partner *partner);
void partner_note_timeout(struct partner *partner, uint64_t timeout_ns);
void timers_hurry(struct mx_endpoint *endpoint);
void timers_run(struct mx_endpoint *endpoint);

/* connect.c */

void connect_take(struct mx_endpoint *endpoint, uint16_t peer, const struct wire_header *header);
void connect_resend(struct partner *partner, unsigned flags);

/* send.c */

/* A send with no handle, not yet queued. A rendezvous needs room for its window. */
struct request *send_new(struct partner *partner, enum request_kind kind, const mx_segment_t *segments,
                         uint32_t count, uint32_t length);
void send_enqueue(struct request *request);
void send_transmit(struct partner *partner);
void send_again(struct partner *partner, bool everything, unsigned flags);
void send_take_ack(struct partner *partner, uint16_t seqnum);
void send_take_notify(struct partner *partner, const struct wire_header *header);

/* Checks a public call's destination and segments. Without the lock. */
mx_return_t send_check(const struct mx_endpoint *endpoint, mx_endpoint_addr_t destination,
                       const mx_segment_t *segments, uint32_t count, uint32_t *length);

/* What a public call asks for. */
struct send_call {
    const char *name;
    const mx_segment_t *segments;
    uint32_t segment_count;
    mx_endpoint_addr_t destination;
    uint64_t match;
    enum wire_service service;
    bool synchronous;
    void *context;
    mx_request_t *handle;
};

/* Without the lock. */
mx_return_t send_start(struct mx_endpoint *endpoint, const struct send_call *call);

/* window.c */

bool windows_have_room(const struct mx_endpoint *endpoint, uint32_t segment_count);
void window_open(struct request *request, const mx_segment_t *segments, uint32_t count);
void window_close(struct request *request);

/* order.c */

void order_take(struct partner *partner, const struct wire_header *header, uint8_t *data);
void order_drain(struct partner *partner);

/* receive.c */

/* Whether a message's first packet can be taken now. */
bool receive_has_room(struct mx_endpoint *endpoint, const struct wire_header *header);

/* Takes the packet whose turn it is. It may drop the lock, to run the unexpected handler. */
void receive_deliver(struct partner *partner, const struct wire_header *header, uint8_t *data);

/* Binds a receive to the message that this first packet begins. */
void receive_begin(struct request *request, struct partner *partner, const struct wire_header *header,
                   const uint8_t *data);
void receive_finish(struct request *request, mx_status_code_t code);
void receive_abort(struct partner *partner, mx_status_code_t code);
struct request *receive_find_unexpected(struct mx_endpoint *endpoint, uint64_t bits, uint64_t mask);

/* Without the lock. */
mx_return_t match_check(const struct mx_endpoint *endpoint, uint64_t bits, uint64_t mask);

/* pull.c */

void pull_enqueue(struct request *request);
void pull_advance(struct partner *partner);
bool pulls_poll(struct mx_endpoint *endpoint);
void pull_abort(struct partner *partner);

/* remote.c */

void remote_serve(struct partner *partner, const struct wire_header *header, const uint8_t *data);

/* progress.c */

/* Says whether the wait is over, and may act on that. */
typedef bool wait_check(struct mx_endpoint *endpoint, void *argument);

/* Makes progress until `check` is content, or the time is up. It may drop the lock meanwhile. */
bool progress_until(struct mx_endpoint *endpoint, uint64_t timeout_ns, bool ends_at_wakeup, wait_check *check,
                    void *argument);

/* The same as the last step of a public call: it unlocks. A timeout of 0 is one look. */
bool progress_call(struct mx_endpoint *endpoint, uint64_t timeout_ns, wait_check *check, void *argument);

/* Without the lock. */
int progress_thread_start(struct mx_endpoint *endpoint);
void progress_thread_stop(struct mx_endpoint *endpoint);
