/*
 * Delayed acknowledgements, resends and timeouts. Sending and receiving only set flags, and never read the
 * clock: a scan of the partners that have something outstanding does the rest.
 */
#include "drivers/mx/endpoint.h"

#define SCAN_DELAY_NS (250 * MICROSECOND_NS)
#define FIRST_RESEND_NS MILLISECOND_NS
#define FIRST_PULL_RETRY_NS (4 * MILLISECOND_NS)
#define SUSPECT_ROUTE_NS (25 * MILLISECOND_NS)

/* A partner gets this many chances, even if we ourselves were not running for a whole timeout. */
enum {
    FEWEST_ATTEMPTS = 4
};

static void schedule(struct mx_endpoint *endpoint, uint64_t time_ns)
{
    if (time_ns >= endpoint->deadline_ns)
        return;
    endpoint->deadline_ns = time_ns;
    if (time_ns < endpoint->parked_until_ns) {
        endpoint->parked_until_ns = 0;
        endpoint->must_wake = true;
    }
}

void timers_hurry(struct mx_endpoint *endpoint)
{
    schedule(endpoint, 0);
    endpoint_rouse_sleepers(endpoint);
}

void partner_watch(struct partner *partner)
{
    struct mx_endpoint *endpoint = partner->endpoint;

    if (!partner->watched) {
        partner->watched = true;
        TAILQ_INSERT_TAIL(&endpoint->watched, partner, watch_link);
    }
    schedule(endpoint, endpoint->now_ns + SCAN_DELAY_NS);
}

void partner_note_timeout(struct partner *partner, uint64_t timeout_ns)
{
    partner->timeout_ns = MIN(partner->timeout_ns, timeout_ns);
    partner_watch(partner);
}

static uint64_t shortest_timeout(const struct partner *partner)
{
    const struct request_list *lists[] = {&partner->queued, &partner->unacked,  &partner->rendezvous,
                                          &partner->gets,   &partner->connects, &partner->pulls};
    uint64_t shortest_ns = partner->receiving ? partner->receiving->timeout_ns : HAL_FOREVER;
    const struct request *request;

    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        TAILQ_FOREACH(request, lists[i], link)
    shortest_ns = MIN(shortest_ns, request->timeout_ns);
    return shortest_ns;
}

/* Returns whether to try again now. It fails a partner that has been silent for too long. */
static bool is_due(struct partner *partner, struct retry *retry, uint64_t first_pause_ns)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    uint64_t now_ns = endpoint->now_ns;
    uint64_t longest_pause_ns = MIN(RESEND_MAX_NS, partner->timeout_ns / FEWEST_ATTEMPTS / 2);

    if (retry->moved)
        *retry = (struct retry){.moved_ns = now_ns, .due_ns = HAL_FOREVER};
    bool due = now_ns >= retry->due_ns;

    if (due && retry->attempts >= FEWEST_ATTEMPTS && now_ns - retry->moved_ns >= partner->timeout_ns) {
        partner->timeout_ns = shortest_timeout(partner);
        if (now_ns - retry->moved_ns >= partner->timeout_ns) {
            partner_fail(partner, MX_STATUS_ENDPOINT_UNREACHABLE);
            return false;
        }
    }
    retry->attempts += due;
    uint64_t next_ns = now_ns + MIN(first_pause_ns << MIN(retry->attempts, 16), longest_pause_ns);

    retry->due_ns = due ? next_ns : MIN(retry->due_ns, next_ns);
    schedule(endpoint, retry->due_ns);
    return due;
}

static unsigned resend_flags(const struct partner *partner, const struct retry *retry)
{
    bool suspect = retry->attempts > 1 && partner->endpoint->now_ns - retry->moved_ns >= SUSPECT_ROUTE_NS;

    return COMMAND_RESENT | (suspect ? COMMAND_REMAP : 0);
}

static bool awaits_acks(const struct partner *partner)
{
    return !TAILQ_EMPTY(&partner->unacked) || !TAILQ_EMPTY(&partner->connects);
}

/* These wait for the other program, which may take as long as it likes, provided that it is there. */
static bool awaits_program(const struct partner *partner)
{
    return !TAILQ_EMPTY(&partner->rendezvous) || !TAILQ_EMPTY(&partner->gets) || partner->receiving;
}

static void run_partner(struct partner *partner)
{
    order_drain(partner);
    pull_advance(partner);
    send_transmit(partner);
    if (awaits_acks(partner) && is_due(partner, &partner->sending, FIRST_RESEND_NS)) {
        unsigned flags = resend_flags(partner, &partner->sending);

        connect_resend(partner, flags);
        send_again(partner, flags & COMMAND_REMAP, flags);
    }
    if (partner->pulling) {
        uint32_t position = partner->endpoint->memory->pulls[partner->order.handle].position;

        partner->fetching.moved |= position != partner->pull_position;
        partner->pull_position = position;
        if (is_due(partner, &partner->fetching, FIRST_PULL_RETRY_NS))
            command_pull(partner, resend_flags(partner, &partner->fetching));
    }
    if (!awaits_program(partner))
        partner->listening.moved = true;
    else if (is_due(partner, &partner->listening, RESEND_MAX_NS))
        partner_send_ack(partner, WIRE_WISH_ANSWER,
                         resend_flags(partner, &partner->listening) & COMMAND_REMAP);
    if (partner->packets_to_ack)
        partner_send_ack(partner, WIRE_WISH_NOTHING, 0);
}

void timers_run(struct mx_endpoint *endpoint)
{
    endpoint->deadline_ns = HAL_FOREVER;
    for (struct partner *partner = TAILQ_FIRST(&endpoint->watched), *next; partner; partner = next) {
        run_partner(partner);
        next = TAILQ_NEXT(partner, watch_link);
        if (awaits_acks(partner) || awaits_program(partner) || !TAILQ_EMPTY(&partner->queued) ||
            !TAILQ_EMPTY(&partner->pulls) || !TAILQ_EMPTY(&partner->early))
            continue;
        TAILQ_REMOVE(&endpoint->watched, partner, watch_link);
        partner->watched = false;
        partner->timeout_ns = HAL_FOREVER;
    }
}

mx_return_t mx_set_request_timeout(mx_endpoint_t endpoint, mx_request_t handle, uint32_t milli_seconds)
{
    struct request *request = request_of(handle);

    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    if (request && !request->owned)
        return endpoint_leave(endpoint, MX_BAD_REQUEST, __func__);
    *(request ? &request->timeout_ns : &endpoint->timeout_ns) = timeout_from_ms(milli_seconds);
    if (request && request->partner)
        partner_note_timeout(request->partner, request->timeout_ns);
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}
