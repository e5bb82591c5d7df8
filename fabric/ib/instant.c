/* Wires that take no time: one event carries a packet all the way to its destination. */
#include "fabric/ib/private.h"

enum {
    /* How many packets of one port may wait. Few enough that they are still in the cache when they arrive. */
    PORT_BACKLOG = 32,
    /* A fault that delays packets would otherwise let a sender fill the memory with them. */
    MAX_DELAYED = 16384,
};

struct sender {
    uint32_t waiting;
    bool refused;
};

struct instant {
    struct fabric *fabric;
    struct timer timer;
    struct packet_queue sent;    /* Still at their source. */
    struct packet_queue leaving; /* Copies of the one being carried, each about to leave by transit.port. */
    struct sender *senders;
    GArray
        *held_back; /* Ports that were refused because too many packets are delayed, or wait for a trunk. */
};

static void arrive_late(struct fabric *fabric, uint32_t port, struct packet *packet);

void instant_transmit(struct instant *instant, uint32_t port, struct packet *packet)
{
    packet->transit.port = port;
    packet_queue_push(&instant->leaving, packet);
}

static void arrive(struct fabric *fabric, uint32_t port, struct packet *packet, uint64_t delay_ns)
{
    if (delay_ns) {
        cable_delay(fabric, port, packet, delay_ns, arrive_late);
        return;
    }
    if (fabric->border && fabric->ports[port].foreign) {
        if (border_export(fabric, port, packet))
            packet_free(packet);
        return;
    }
    uint32_t next = forward_arrival(fabric, port, packet);
    if (next != IB_NONE)
        instant_transmit(fabric->instant, next, packet);
}

static void carry(struct instant *instant)
{
    struct fabric *fabric = instant->fabric;
    /* Multicast tables with a loop in them would make copies without end. */
    uint64_t crossings_left = 4 * ((uint64_t)fabric->state->port_count + PATH_MAX_HOPS);

    for (struct packet *packet; (packet = packet_queue_pop(&instant->leaving));) {
        uint32_t port = packet->transit.port, peer = fabric->ports[port].peer;

        if (crossings_left == 0) {
            lose(fabric, packet, port, LOSS_ROUTING_LOOP);
            continue;
        }
        crossings_left--;

        struct passage passage = cable_cross(fabric, port, packet);
        if (passage.packet)
            arrive(fabric, peer, passage.packet, passage.delay_ns);
        if (passage.duplicate)
            arrive(fabric, peer, passage.duplicate, passage.delay_ns);
    }
}

void instant_import(struct instant *instant, uint32_t port, struct packet *packet)
{
    instant_transmit(instant, port, packet);
    carry(instant);
}

static void arrive_late(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    arrive(fabric, port, packet, 0);
    carry(fabric->instant);
    instant_release_senders(fabric->instant);
}

void instant_release_senders(struct instant *instant)
{
    struct fabric *fabric = instant->fabric;

    while (instant->held_back->len && !fabric->congested &&
           g_hash_table_size(fabric->delayed) < MAX_DELAYED / 2) {
        uint32_t sender = g_array_index(instant->held_back, uint32_t, 0);

        g_array_remove_index(instant->held_back, 0);
        instant->senders[sender].refused = false;
        fabric_announce_writable(fabric, sender);
    }
}

static void launch(struct instant *instant, struct packet *packet)
{
    struct fabric *fabric = instant->fabric;
    uint32_t source = packet->source_port, port = forward_from_source(fabric, packet);
    struct sender *sender = &instant->senders[source];

    if (port != IB_NONE && fabric->timed)
        timed_transmit(fabric->timed, port, packet);
    else if (port != IB_NONE)
        instant_transmit(instant, port, packet);
    carry(instant);

    if (--sender->waiting == 0 && sender->refused) {
        sender->refused = false;
        fabric_announce_writable(fabric, source);
    }
}

/* Takes only what is waiting now, so that other events get their turn before the replies do. */
static void drain(struct timer *timer)
{
    struct instant *instant = container_of(timer, struct instant, timer);
    struct packet_queue batch = instant->sent;

    instant->sent.head = nullptr;
    while (batch.head)
        launch(instant, packet_queue_pop(&batch));
}

void instant_send(struct instant *instant, struct packet *packet)
{
    instant->senders[packet->source_port].waiting++;
    packet_queue_push(&instant->sent, packet);
    if (!timer_running(&instant->timer))
        timer_start(instant->fabric->clock, &instant->timer, 0);
}

bool instant_can_send(struct instant *instant, uint32_t port)
{
    struct fabric *fabric = instant->fabric;
    struct sender *sender = &instant->senders[port];

    if (sender->waiting < PORT_BACKLOG && !fabric->congested &&
        (fabric->timed || g_hash_table_size(fabric->delayed) < MAX_DELAYED))
        return true;
    if (!sender->waiting && !sender->refused)
        g_array_append_val(instant->held_back, port);
    sender->refused = true;
    return false;
}

struct instant *instant_new(struct fabric *fabric)
{
    struct instant *instant = g_new0(struct instant, 1);

    instant->fabric = fabric;
    instant->timer.fire = drain;
    instant->senders = g_new0(struct sender, fabric->state->port_count);
    instant->held_back = g_array_new(false, false, sizeof(uint32_t));
    return instant;
}

void instant_free(struct instant *instant)
{
    timer_stop(instant->fabric->clock, &instant->timer);
    packet_queue_free(&instant->sent);
    g_array_unref(instant->held_back);
    g_free(instant->senders);
    g_free(instant);
}
