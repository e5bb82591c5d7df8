/*
 * Wires that take time: serialisation, propagation, cut-through switches, and credits for finite buffers.
 * An output serves each VL in order of arrival, and an adapter takes all that arrives. Flow-control packets
 * and the gaps between packets take no time on the wire. RoCE's pause frames are modelled as credits.
 */
#include "fabric/ib/timed.h"

#include "fabric/base/huge_pages.h"

#include <assert.h>

enum {
    PS_PER_NS = 1000,
    BYTE_TIME_SHIFT = 8,
    SOURCE_BACKLOG = 8, /* An adapter fills its queue to this, and is asked for more when one is left. */
    MAX_LANE_LENGTH = 60000,
};

static_assert(sizeof(struct wire) == 64, "a wire is one cache line");

struct wire_extras *wire_extras(struct timed *timed, uint32_t port)
{
    if (!timed->extras[port]) {
        timed->extras[port] = g_new0(struct wire_extras, 1);
        timed->extras[port]->timed = timed;
        timed->extras[port]->port = port;
    }
    return timed->extras[port];
}

static unsigned lane_of(unsigned vl)
{
    return MIN(vl, LANE_MANAGEMENT);
}

static uint64_t serialisation_ps(const struct wire *wire, const struct packet *packet)
{
    return (uint64_t)packet->transit.wire_bytes * wire->byte_time >> BYTE_TIME_SHIFT;
}

static void set_timer(struct timed *timed)
{
    uint64_t next_ns = wheel_next_ns(&timed->wheel, timed->now_ns),
             now_ns = clock_now_ns(timed->fabric->clock);

    if (next_ns != timed->next_ns)
        timer_start(timed->fabric->clock, &timed->timer, MAX(next_ns, now_ns) - now_ns);
    timed->next_ns = next_ns;
}

/* These two bracket whatever may be called from outside the wheel's own events. */
static void enter(struct timed *timed)
{
    if (!timed->running)
        timed->now_ns = MIN(clock_now_ns(timed->fabric->clock), timed->next_ns);
}

static void leave(struct timed *timed)
{
    if (!timed->running)
        set_timer(timed);
}

static inline void post_service(struct timed *timed, uint32_t port)
{
    struct wire *wire = &timed->wires[port];

    if (wire->service_posted)
        return;
    wire->service_posted = true;
    wheel_post(&timed->wheel, MAX(timed->now_ns, wire->free_at_ps / PS_PER_NS),
               (struct event){.port = port, .kind = EVENT_SERVICE});
}

static inline struct event credit_of(const struct packet *packet)
{
    return (struct event){nullptr, packet->transit.port, EVENT_CREDIT, packet->transit.vl,
                          (uint16_t)packet_blocks(packet)};
}

static inline void return_credit(struct timed *timed, struct event credit, uint64_t freed_ns)
{
    if (credit.port != IB_NONE)
        wheel_post(&timed->wheel, freed_ns + PROPAGATION_NS, credit);
}

static inline bool enqueue(struct timed *timed, uint32_t port, struct packet *packet)
{
    unsigned index = lane_of(packet->headers.vl);
    struct lane *lane = wire_lane(timed, port, index);

    if (lane->length == MAX_LANE_LENGTH) {
        wheel_post(&timed->wheel, timed->now_ns, (struct event){packet, port, EVENT_OVERFLOW});
        return false;
    }
    if (lane->length++ == 0)
        lane->head_since_ns = (uint32_t)timed->now_ns;
    packet_queue_push(&lane->queue, packet);
    timed->wires[port].backlog |= 1U << index;
    return true;
}

static inline struct packet *dequeue(struct timed *timed, struct wire *wire, struct lane *lane,
                                     unsigned index)
{
    if (--lane->length == 0)
        wire->backlog &= ~(1U << index);
    lane->head_since_ns = (uint32_t)timed->now_ns;
    return packet_queue_pop(&lane->queue);
}

static inline void ask_for_more(struct timed *timed, uint32_t port, const struct lane *lane)
{
    if (timed->wires[port].refused && lane->length <= 1) {
        timed->wires[port].refused = false;
        fabric_announce_writable(timed->fabric, port);
    }
}

static void discard(struct timed *timed, uint32_t port, struct packet *packet, enum loss loss)
{
    return_credit(timed, credit_of(packet), timed->now_ns);
    lose(timed->fabric, packet, port, loss);
}

void timed_discard_head(struct timed *timed, uint32_t port, unsigned index, enum loss loss)
{
    struct lane *lane = wire_lane(timed, port, index);

    enter(timed);
    discard(timed, port, dequeue(timed, &timed->wires[port], lane, index), loss);
    post_service(timed, port);
    leave(timed);
    ask_for_more(timed, port, lane);
}

static inline void list_as_uncounted(struct timed *timed, uint32_t port)
{
    if (!timed->wires[port].listed)
        g_array_append_val(timed->uncounted, port);
    timed->wires[port].listed = true;
}

static void count_wire(struct timed *timed, uint32_t port)
{
    struct wire *wire = &timed->wires[port];
    uint64_t now_ps = timed->now_ns * PS_PER_NS;

    if (wire->starved && now_ps > wire->free_at_ps) {
        wire->uncounted_wait_ps += now_ps - wire->free_at_ps;
        wire->free_at_ps = now_ps;
    }
    if (wire->uncounted_packets)
        count_crossing(timed->fabric, port, wire->peer, wire->uncounted_packets, wire->uncounted_bytes,
                       false);
    wire->uncounted_packets = 0;
    wire->uncounted_bytes = 0;
    if (wire->uncounted_wait_ps) {
        uint64_t tick_ps =
            (uint64_t)wire->byte_time * timed->fabric->ports[port].rate.lanes >> BYTE_TIME_SHIFT;

        port_counters(timed->fabric->arena, port)[COUNTER_XMIT_WAIT] += wire->uncounted_wait_ps / tick_ps;
        wire->uncounted_wait_ps %= tick_ps;
    }
}

static void arrive_late(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    enter(fabric->timed);
    wheel_post(&fabric->timed->wheel, fabric->timed->now_ns, (struct event){packet, port, EVENT_ARRIVAL});
    leave(fabric->timed);
}

/* A switch acts on a packet's head, an adapter on its tail. */
static inline void propagate(struct timed *timed, const struct wire *wire, struct packet *packet,
                             uint64_t delay_ns)
{
    uint64_t tail_ns = wire->free_at_ps / PS_PER_NS;
    struct event arrival = {packet, wire->peer, EVENT_ARRIVAL};

    if (delay_ns) {
        cable_delay(timed->fabric, wire->peer, packet,
                    delay_ns + PROPAGATION_NS + (wire->to_switch ? SWITCH_LATENCY_NS : 0), arrive_late);
    } else if (wire->to_switch) {
        arrival.amount = (uint16_t)(tail_ns - timed->now_ns);
        wheel_post(&timed->wheel, timed->now_ns + PROPAGATION_NS + SWITCH_LATENCY_NS, arrival);
    } else {
        wheel_post(&timed->wheel, tail_ns + PROPAGATION_NS, arrival);
    }
}

static inline void transmit(struct timed *timed, uint32_t port, unsigned index)
{
    struct wire *wire = &timed->wires[port];
    struct lane *lane = wire_lane(timed, port, index);
    struct passage passage = {dequeue(timed, wire, lane, index)};
    uint64_t start_ps = MAX(wire->free_at_ps, timed->now_ns * PS_PER_NS);

    if (wire->starved)
        wire->uncounted_wait_ps += start_ps - wire->free_at_ps;
    wire->starved = false;
    list_as_uncounted(timed, port);
    wire->free_at_ps = start_ps + serialisation_ps(wire, passage.packet);
    return_credit(timed, credit_of(passage.packet), wire->free_at_ps / PS_PER_NS);
    passage.packet->transit.port = IB_NONE;

    if (wire->watched || is_multicast(&passage.packet->headers)) {
        passage = cable_cross(timed->fabric, port, passage.packet);
    } else {
        wire->uncounted_bytes += passage.packet->transit.wire_bytes;
        if (++wire->uncounted_packets == UINT32_MAX)
            count_wire(timed, port);
    }
    if (passage.packet && wire->to_switch && index != LANE_MANAGEMENT) {
        lane->blocks_owed += packet_blocks(passage.packet);
        passage.packet->transit.port = port;
        passage.packet->transit.vl = (uint8_t)index;
    }
    if (passage.packet)
        propagate(timed, wire, passage.packet, passage.delay_ns);
    if (passage.duplicate)
        propagate(timed, wire, passage.duplicate, passage.delay_ns);
    ask_for_more(timed, port, lane);
}

static void serve(struct timed *timed, uint32_t port)
{
    struct wire *wire = &timed->wires[port];

    while (wire->backlog) {
        if (wire->down) {
            wire->starved = false;
            timed_discard_head(timed, port, (unsigned)__builtin_ctz(wire->backlog), LOSS_OUTPUT_INACTIVE);
            continue;
        }
        if (wire->free_at_ps >= (timed->now_ns + 1) * PS_PER_NS) {
            post_service(timed, port);
            return;
        }
        unsigned index = wire->backlog != 1                 ? arbitrate(timed, port)
                         : lane_can_send(&wire->first_lane) ? 0
                                                            : LANES;
        if (index == LANES) {
            if (!wire->starved)
                wire->free_at_ps = MAX(wire->free_at_ps, timed->now_ns * PS_PER_NS);
            wire->starved = true;
            list_as_uncounted(timed, port);
            if (!wire->watchdog_running)
                watchdog_start(timed, port);
            return;
        }
        transmit(timed, port, index);
    }
    wire->starved = false;
}

static void leave_part(struct timed *timed, const struct event *event)
{
    uint32_t port = timed->wires[event->port].peer;

    /* The trunk's account takes over from the wire's. */
    return_credit(timed, credit_of(event->packet), timed->now_ns);
    if (border_export(timed->fabric, event->port, event->packet)) {
        border_credits_spend(timed, port, event->packet);
        packet_free(event->packet);
    }
}

static inline void arrive(struct timed *timed, const struct event *event)
{
    if (timed->fabric->border && timed->wires[event->port].foreign) {
        leave_part(timed, event);
        return;
    }
    struct event credit = credit_of(event->packet);
    uint32_t port = forward_arrival(timed->fabric, event->port, event->packet);

    if (port == IB_NONE) {
        return_credit(timed, credit, timed->now_ns + event->amount);
        return;
    }
    /* The margin is for rounding, which must not let the next packet overtake. */
    int lag_ns = event->amount - (int)(serialisation_ps(&timed->wires[port], event->packet) / PS_PER_NS) - 2;
    if (lag_ns > 0)
        wheel_post(&timed->wheel, timed->now_ns + (unsigned)lag_ns,
                   (struct event){event->packet, port, EVENT_ELIGIBLE});
    else if (enqueue(timed, port, event->packet) && !timed->wires[port].service_posted)
        serve(timed, port);
}

static inline void dispatch(struct timed *timed, const struct event *event)
{
    struct wire *wire = &timed->wires[event->port];

    switch ((enum event_kind)event->kind) {
    case EVENT_ARRIVAL:
        arrive(timed, event);
        break;
    case EVENT_ELIGIBLE:
        if (enqueue(timed, event->port, event->packet))
            serve(timed, event->port);
        break;
    case EVENT_OVERFLOW:
        discard(timed, event->port, event->packet, LOSS_QUEUE_FULL);
        break;
    case EVENT_SERVICE:
        wire->service_posted = false;
        serve(timed, event->port);
        break;
    case EVENT_CREDIT:
        if (wire->foreign) {
            border_credits_release(timed, event);
            break;
        }
        wire_lane(timed, event->port, event->lane)->blocks_owed -= event->amount;
        if (wire->starved)
            serve(timed, event->port);
        break;
    }
}

static void run_slot(struct timer *timer)
{
    struct timed *timed = container_of(timer, struct timed, timer);

    timed->now_ns = timed->next_ns;
    timed->running = true;
    for (struct wheel_chunk *chunk = wheel_take(&timed->wheel, timed->now_ns); chunk;
         chunk = wheel_recycle(&timed->wheel, chunk)) {
        prefetch_events(timed, chunk);
        for (unsigned i = 0; i < chunk->count; i++)
            dispatch(timed, &chunk->events[i]);
    }
    timed->running = false;
    timed->next_ns = CLOCK_NEVER;
    set_timer(timed);
}

void timed_transmit(struct timed *timed, uint32_t port, struct packet *packet)
{
    enter(timed);
    if (enqueue(timed, port, packet))
        post_service(timed, port);
    leave(timed);
}

/* The packet has had its time on the wire in the sender's part. */
void timed_import(struct timed *timed, uint32_t port, struct packet *packet)
{
    uint32_t peer = timed->wires[port].peer;
    struct event credit = border_credits_hold(timed, port, packet);
    struct passage passage = {};

    enter(timed);
    packet->transit.port = IB_NONE;
    if (border_admits(timed->fabric, port))
        passage = cable_cross(timed->fabric, port, packet);
    else
        packet_free(packet);
    if (passage.packet) {
        passage.packet->transit.port = credit.port;
        passage.packet->transit.vl = credit.lane;
    } else {
        return_credit(timed, credit, timed->now_ns);
    }
    struct packet *copies[] = {passage.packet, passage.duplicate};
    for (size_t i = 0; i < G_N_ELEMENTS(copies) && copies[i]; i++) {
        if (passage.delay_ns)
            cable_delay(timed->fabric, peer, copies[i], passage.delay_ns, arrive_late);
        else
            wheel_post(&timed->wheel, timed->now_ns, (struct event){copies[i], peer, EVENT_ARRIVAL});
    }
    leave(timed);
}

void timed_serve_soon(struct timed *timed, uint32_t port)
{
    enter(timed);
    if (timed->wires[port].backlog)
        post_service(timed, port);
    leave(timed);
}

bool timed_can_send(struct timed *timed, uint32_t port, uint8_t vl)
{
    if (wire_lane(timed, port, lane_of(vl))->length < SOURCE_BACKLOG)
        return true;
    timed->wires[port].refused = true;
    return false;
}

void timed_settle_counters(struct timed *timed)
{
    enter(timed);
    for (unsigned i = timed->uncounted->len; i-- > 0;) {
        uint32_t port = g_array_index(timed->uncounted, uint32_t, i);

        count_wire(timed, port);
        timed->wires[port].listed = timed->wires[port].starved;
        if (!timed->wires[port].listed)
            g_array_remove_index_fast(timed->uncounted, i);
    }
}

static void describe_wire(struct timed *timed, uint32_t port)
{
    const struct port_info *info = &timed->fabric->ports[port];
    struct wire *wire = &timed->wires[port];

    wire->peer = info->peer;
    wire->down = info->state == PORT_DOWN || info->peer == IB_NONE;
    wire->watched = info->watched;
    wire->foreign = info->foreign;
    wire->to_switch = info->peer != IB_NONE && node_of(timed->fabric, info->peer)->is_switch;
    wire->byte_time =
        (uint32_t)((8 * NS_PER_S * PS_PER_NS << BYTE_TIME_SHIFT) / link_rate_bits_per_s(info->rate));
}

void timed_link_changed(struct timed *timed, uint32_t port)
{
    enter(timed);
    count_wire(timed, port);
    describe_wire(timed, port);
    if (timed->fabric->border)
        border_credits_link_changed(timed, port);
    timed_serve_soon(timed, port);
}

struct timed *timed_new(struct fabric *fabric)
{
    struct timed *timed = g_new0(struct timed, 1);

    timed->fabric = fabric;
    timed->timer.fire = run_slot;
    timed->next_ns = CLOCK_NEVER;
    timed->uncounted = g_array_new(false, false, sizeof(uint32_t));
    timed->wires = huge_pages_alloc(fabric->state->port_count * sizeof(struct wire));
    memset(timed->wires, 0, fabric->state->port_count * sizeof(struct wire));
    timed->extras = g_new0(struct wire_extras *, fabric->state->port_count);
    for (uint32_t port = 0; port < fabric->state->port_count; port++)
        describe_wire(timed, port);
    return timed;
}

void timed_free(struct timed *timed)
{
    struct clock *clock = timed->fabric->clock;

    timer_stop(clock, &timed->timer);
    for (uint64_t ns = 0; (ns = wheel_next_ns(&timed->wheel, ns)) != CLOCK_NEVER;)
        for (struct wheel_chunk *chunk = wheel_take(&timed->wheel, ns); chunk;
             chunk = wheel_recycle(&timed->wheel, chunk))
            for (unsigned i = 0; i < chunk->count; i++)
                packet_free(chunk->events[i].packet);
    wheel_clear(&timed->wheel);
    for (uint32_t port = 0; port < timed->fabric->state->port_count; port++) {
        for (unsigned lane = 0; lane < (timed->extras[port] ? LANES : 1); lane++)
            packet_queue_free(&wire_lane(timed, port, lane)->queue);
        if (timed->extras[port])
            timer_stop(clock, &timed->extras[port]->watchdog);
        g_free(timed->extras[port]);
    }
    g_free(timed->extras);
    g_array_unref(timed->uncounted);
    g_aligned_free(timed->wires);
    g_free(timed);
}
