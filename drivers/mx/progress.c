/*
 * The progress engine. Any call that tests or waits drives it. While no call does, the endpoint's own thread
 * takes over, so that a program that computes still acknowledges, resends, matches and answers connects.
 */
#include "drivers/mx/endpoint.h"

#include <signal.h>

enum {
    EVENTS_PER_CALL = 256,
    POLLS_PER_CLOCK_READ = 32,
};

#define STANDBY_NS (4 * MILLISECOND_NS)

[[gnu::tls_model("initial-exec")]] static thread_local unsigned idle_streak;

static void take_nack(struct partner *partner, const struct wire_header *header)
{
    /* It echoes our own endpoint's generation, and the sequence number of what was refused. */
    if (partner && header->src_generation == (uint8_t)partner->endpoint->session &&
        seq_generation(header->seqnum) == partner->generation &&
        (!partner->failure || !TAILQ_EMPTY(&partner->connects)))
        partner_fail(partner, nack_status(header->status));
}

/* Refuses packets from a connection that is over, so that their sender learns of it. */
static bool is_current(struct mx_endpoint *endpoint, const struct partner *partner, uint16_t peer,
                       const struct wire_header *header)
{
    bool known = partner && partner->has_session && header->src_generation == (uint8_t)partner->session;
    unsigned theirs = seq_generation(header->seqnum);

    if (known && theirs == partner->generation && !partner->failure)
        return true;
    /* The reply to our connect is still to come. */
    if (partner && !TAILQ_EMPTY(&partner->connects))
        return false;
    if (header->type != WIRE_TRUC || header->wish == WIRE_WISH_ANSWER) {
        struct wire_header nack = wire_nack(header, WIRE_NACK_BAD_SESSION);

        command_send_as_is(endpoint, peer, &nack, nullptr, 0);
    }
    return false;
}

static void take_packet(struct mx_endpoint *endpoint, uint16_t peer, const struct wire_header *header,
                        uint8_t *data)
{
    struct partner *partner = partner_find(endpoint, peer, header->src_endpoint);

    if (header->type == WIRE_CONNECT) {
        connect_take(endpoint, peer, header);
    } else if (header->type == WIRE_NACK_LIB) {
        take_nack(partner, header);
    } else if (is_current(endpoint, partner, peer, header)) {
        partner->listening.moved = true;
        send_take_ack(partner, header->piggyack);
        if (header->type != WIRE_TRUC)
            order_take(partner, header, data);
        else if (header->wish == WIRE_WISH_ANSWER)
            partner_send_ack(partner, WIRE_WISH_NOTHING, 0);
        else if (header->wish == WIRE_WISH_RESEND)
            send_again(partner, false, COMMAND_RESENT);
    }
}

static bool take_event(struct mx_endpoint *endpoint)
{
    struct endpoint_memory *memory = endpoint->memory;
    struct event *event = &memory->events[endpoint->next_event % EVENT_SLOTS];
    struct wire_header header;

    /* Pairs with the MCP's post_event(), as do the stores below. */
    if (atomic_load_explicit(&event->stamp, memory_order_acquire) != endpoint->next_event + 1)
        return false;
    unsigned header_bytes = wire_decode(&header, event->body, event->length);
    bool fits = event->length <= sizeof event->body;

    assert(header_bytes);
    take_packet(endpoint, event->peer, &header,
                fits ? event->body + header_bytes
                     : &memory->event_data[event->data_start % EVENT_DATA_BYTES]);
    if (!fits)
        atomic_store_explicit(&memory->data_taken, event->data_end, memory_order_release);
    atomic_store_explicit(&memory->events_taken, ++endpoint->next_event, memory_order_release);
    return true;
}

static bool can_progress(const struct mx_endpoint *endpoint)
{
    return !endpoint->disabled && !endpoint->in_handler;
}

static bool feed_starved(struct mx_endpoint *endpoint)
{
    struct partner *partner;

    if (!endpoint->starved || command_room(endpoint) < COMMAND_SLOTS / 2)
        return false;
    endpoint->starved = false;
    TAILQ_FOREACH(partner, &endpoint->watched, watch_link)
    send_transmit(partner);
    /* The next time, another partner goes first. */
    if ((partner = TAILQ_FIRST(&endpoint->watched))) {
        TAILQ_REMOVE(&endpoint->watched, partner, watch_link);
        TAILQ_INSERT_TAIL(&endpoint->watched, partner, watch_link);
    }
    return true;
}

static bool run_engine(struct mx_endpoint *endpoint, bool read_clock)
{
    unsigned events = 0;

    if (!can_progress(endpoint))
        return false;
    hal_lanai_poll(endpoint->lanai);
    while (events < EVENTS_PER_CALL && !endpoint->disabled && take_event(endpoint))
        events++;
    if (events == EVENTS_PER_CALL)
        endpoint_rouse_sleepers(endpoint);
    bool worked = events > 0;

    worked |= endpoint->pull_handles && pulls_poll(endpoint);
    worked |= feed_starved(endpoint);
    if (endpoint->deadline_ns != HAL_FOREVER && (read_clock || !endpoint->deadline_ns)) {
        endpoint->now_ns = hal_now_ns();
        if (endpoint->now_ns >= endpoint->deadline_ns && !endpoint->disabled)
            timers_run(endpoint);
    }
    return worked;
}

static bool progress(struct mx_endpoint *endpoint, bool read_clock)
{
    unsigned polls = atomic_load_explicit(&endpoint->polls, memory_order_relaxed) + 1;

    atomic_store_explicit(&endpoint->polls, polls, memory_order_relaxed);
    return run_engine(endpoint, read_clock || polls % POLLS_PER_CLOCK_READ == 0);
}

/* When to look again, if no interrupt comes. */
static uint64_t sleep_deadline(struct mx_endpoint *endpoint)
{
    endpoint->turned_away |= endpoint->in_handler;
    return can_progress(endpoint) ? endpoint->deadline_ns : HAL_FOREVER;
}

static void idle(struct mx_endpoint *endpoint)
{
    endpoint_unlock(endpoint);
    hal_idle(&idle_streak);
    endpoint_lock(endpoint);
}

/* With `wakeups`, it ends when the endpoint's count of them is another. */
static bool wait_longer(struct mx_endpoint *endpoint, uint64_t timeout_ns, const unsigned *wakeups,
                        wait_check *check, void *argument)
{
    uint64_t now_ns = hal_now_ns(), end_ns = time_after(now_ns, timeout_ns), busy_ns = now_ns;

    for (;;) {
        bool spinning = now_ns - busy_ns < endpoint->spin_ns;
        /* A spinner leaves the count alone: its cache line is the sender's to write. */
        uint32_t interrupts = spinning ? 0 : hal_lanai_interrupts(endpoint->lanai);
        bool worked = progress(endpoint, !spinning);

        if (check(endpoint, argument))
            return true;
        if (now_ns >= end_ns || (wakeups && endpoint->wakeups != *wakeups))
            return false;
        if (worked) {
            busy_ns = now_ns;
            idle_streak = 0;
        } else if (spinning) {
            idle(endpoint);
        } else {
            uint64_t deadline_ns = MIN(end_ns, sleep_deadline(endpoint));

            endpoint->sleepers++;
            endpoint_unlock(endpoint);
            hal_lanai_wait(endpoint->lanai, interrupts, deadline_ns);
            endpoint_lock(endpoint);
            endpoint->sleepers--;
        }
        now_ns = hal_now_ns();
    }
}

bool progress_until(struct mx_endpoint *endpoint, uint64_t timeout_ns, bool ends_at_wakeup, wait_check *check,
                    void *argument)
{
    unsigned wakeups = endpoint->wakeups;

    progress(endpoint, false);
    bool over = check(endpoint, argument) ||
                wait_longer(endpoint, timeout_ns, ends_at_wakeup ? &wakeups : nullptr, check, argument);

    idle_streak = 0;
    return over;
}

bool progress_call(struct mx_endpoint *endpoint, uint64_t timeout_ns, wait_check *check, void *argument)
{
    bool worked = !timeout_ns && progress(endpoint, false);
    bool over =
        timeout_ns ? progress_until(endpoint, timeout_ns, true, check, argument) : check(endpoint, argument);

    endpoint_unlock(endpoint);
    if (over || worked || timeout_ns)
        idle_streak = 0;
    else
        hal_idle(&idle_streak);
    return over;
}

static bool is_polled(struct mx_endpoint *endpoint, unsigned *polls_seen)
{
    unsigned before = *polls_seen;

    *polls_seen = atomic_load_explicit(&endpoint->polls, memory_order_relaxed);
    return *polls_seen != before;
}

/* It does not wait for interrupts while the program polls, because each would cost the sender a wake-up. */
static void *run_thread(void *argument)
{
    struct mx_endpoint *endpoint = argument;
    unsigned polls_seen = 0;

    for (;;) {
        uint32_t interrupts = hal_lanai_interrupts(endpoint->lanai);

        if (endpoint->closing)
            return nullptr;
        if (is_polled(endpoint, &polls_seen)) {
            hal_sleep(STANDBY_NS);
            continue;
        }
        endpoint_lock(endpoint);
        bool needed = !endpoint->sleepers || hal_now_ns() >= endpoint->deadline_ns;
        bool worked = needed && run_engine(endpoint, true);
        uint64_t deadline_ns = endpoint->parked_until_ns = worked ? 0 : sleep_deadline(endpoint);

        endpoint_unlock(endpoint);
        if (!deadline_ns)
            continue;
        hal_lanai_wait(endpoint->lanai, interrupts, deadline_ns);
        endpoint_lock(endpoint);
        endpoint->parked_until_ns = 0;
        endpoint_unlock(endpoint);
    }
}

int progress_thread_start(struct mx_endpoint *endpoint)
{
    sigset_t all, previous;

    /* Signals are the program's. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&endpoint->thread, nullptr, run_thread, endpoint);

    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return -error;
}

void progress_thread_stop(struct mx_endpoint *endpoint)
{
    endpoint->closing = true;
    hal_lanai_wake(endpoint->lanai);
    pthread_join(endpoint->thread, nullptr);
}
