#include "fabric/lan/lan_private.h"

#include <assert.h>
#include <string.h>

static unsigned part_of(const struct lan *lan, uint32_t port)
{
    const struct lan_options *options = &lan->options;

    return options->parts && port != TOPO_NONE ? options->parts[options->topology->ports[port].node]
                                               : options->part;
}

static bool lacks_part(const struct lan *lan, uint32_t port, uint32_t peer)
{
    return lan->absent_parts[part_of(lan, port)] || lan->absent_parts[part_of(lan, peer)];
}

static void read_link(struct lan *lan, uint32_t port)
{
    struct link_condition link = network_link(&lan->network, port);
    const struct topo_port *planned = &lan->options.topology->ports[port];
    uint64_t mbit_per_s = lan->options.link_mbit_per_s;

    /* A fault names an InfiniBand rate, and slows this cable in the same proportion. */
    if (link.rate.lanes && planned->rate.lanes)
        mbit_per_s = mbit_per_s * link_rate_bits_per_s(link.rate) / link_rate_bits_per_s(planned->rate);
    lan->channels[port].mbit_per_s = (uint32_t)MAX(mbit_per_s, 1);
    lan->wiring[port].clean = !link.watched && !lan->options.timed && !lan->options.capture &&
                              part_of(lan, port) == lan->options.part &&
                              part_of(lan, link.peer) == lan->options.part;
    lan->wiring[port].peer = link.cut || lacks_part(lan, port, link.peer) ? LAN_NONE : link.peer;
}

static void on_link_changed(struct network *network, uint32_t port)
{
    struct lan *lan = container_of(network, struct lan, network);
    uint32_t old_peer = lan->wiring[port].peer;

    read_link(lan, port);
    if (lan->wiring[port].peer != old_peer && lan->medium->rewired)
        lan->medium->rewired(lan);
}

static void start_next(struct channel *channel)
{
    GList *next = g_queue_pop_head_link(&channel->waiting);

    channel->busy = next != nullptr;
    if (next)
        channel->lan->medium->transmit(next->data);
}

static void on_channel_freed(struct timer *timer)
{
    struct channel *channel = container_of(timer, struct channel, freed);
    struct lan *lan = channel->lan;
    uint32_t port = (uint32_t)(channel - lan->channels);

    start_next(channel);
    if (lan->wiring[port].card != LAN_NONE)
        lan->options.endpoint->sent(lan->options.endpoint, port);
}

struct lan *lan_new(const struct lan_options *options, const struct lan_medium *medium, void *state)
{
    const struct topology *topology = options->topology;
    struct lan *lan = g_new(struct lan, 1);
    uint64_t wiring =
        arena_alloc(options->arena, ARENA_TRUSTED, topology->port_count * sizeof(struct lan_port));

    assert(wiring);
    *lan = (struct lan){
        .network = {.topology = topology, .max_payload_bytes = 4096, .link_changed = on_link_changed},
        .options = *options,
        .medium = medium,
        .wiring = arena_at(options->arena, wiring),
        .channels = g_new0(struct channel, topology->port_count),
        .rng = rng_stream(options->seed, medium->name, 0),
        .state = state};
    network_attach(&lan->network, options->faults);
    for (uint32_t port = 0; port < topology->port_count; port++) {
        const struct topo_node *node = &topology->nodes[topology->ports[port].node];

        lan->channels[port] = (struct channel){lan, {on_channel_freed}};
        lan->wiring[port].number = topology->ports[port].number;
        lan->wiring[port].switch_ports = node->kind == TOPO_SWITCH ? node->port_count : 0;
        lan->wiring[port].card = LAN_NONE;
        read_link(lan, port);
    }
    if (medium->rewired)
        medium->rewired(lan);
    return lan;
}

void lan_free(struct lan *lan)
{
    uint32_t port_count = lan->options.topology->port_count;

    network_detach(&lan->network);
    while (lan->flights.head)
        flight_free(lan->flights.head->data);
    for (uint32_t port = 0; port < port_count; port++)
        timer_stop(lan->options.clock, &lan->channels[port].freed);
    if (lan->medium->free_state)
        lan->medium->free_state(lan->state);
    arena_free(lan->options.arena, arena_offset(lan->options.arena, lan->wiring),
               port_count * sizeof(struct lan_port));
    g_free(lan->channels);
    g_free(lan);
}

struct lan_port *lan_wiring(struct lan *lan)
{
    return lan->wiring;
}

uint64_t lan_latency_ns(const struct lan *lan, uint64_t ns)
{
    return lan->options.timed ? ns : 0;
}

uint64_t lan_passing_ns(const struct lan *lan, uint32_t port, uint32_t bytes)
{
    return lan_latency_ns(lan, bytes * UINT64_C(8000) / lan->channels[port].mbit_per_s);
}

struct lan_packet *lan_packet_new(struct lan *lan, uint32_t length)
{
    struct flight *flight = g_malloc(sizeof(*flight) + length);

    *flight = (struct flight){{flight->storage, length}, lan, .in_lan = {flight}, .in_queue = {flight}};
    g_queue_push_tail_link(&lan->flights, &flight->in_lan);
    return &flight->packet;
}

struct flight *flight_copy(const struct flight *flight)
{
    struct lan_packet *packet = lan_packet_new(flight->lan, flight->packet.length);
    struct flight *copy = container_of(packet, struct flight, packet);

    *packet = flight->packet;
    packet->bytes = memcpy(copy->storage, flight->packet.bytes, packet->length);
    copy->port = flight->port;
    copy->delayed = flight->delayed;
    return copy;
}

void flight_free(struct flight *flight)
{
    timer_stop(flight->lan->options.clock, &flight->timer);
    g_queue_unlink(&flight->lan->flights, &flight->in_lan);
    g_free(flight);
}

void flight_after(struct flight *flight, uint64_t delay_ns, void (*step)(struct timer *timer))
{
    flight->timer.fire = step;
    timer_start(flight->lan->options.clock, &flight->timer, delay_ns);
}

bool channel_request(struct flight *flight, uint32_t port)
{
    struct channel *channel = &flight->lan->channels[port];

    flight->port = port;
    g_queue_push_tail_link(&channel->waiting, &flight->in_queue);
    if (channel->busy)
        return true;
    start_next(channel);
    return false;
}

void channel_withdraw(struct flight *flight)
{
    struct channel *channel = &flight->lan->channels[flight->port];

    if (channel->parked == flight)
        channel->parked = nullptr;
    else
        g_queue_unlink(&channel->waiting, &flight->in_queue);
}

void channel_free_in(struct lan *lan, uint32_t port, uint64_t delay_ns)
{
    timer_start(lan->options.clock, &lan->channels[port].freed, delay_ns);
}

static void request_first_channel(struct timer *timer)
{
    struct flight *flight = container_of(timer, struct flight, timer);

    channel_request(flight, flight->port);
}

void lan_send(struct lan *lan, uint32_t port, struct lan_packet *packet)
{
    struct flight *flight = container_of(packet, struct flight, packet);

    packet->source_port = flight->port = port;
    if (lan->options.capture)
        lan->medium->capture_sent(lan, packet);
    flight_after(flight, 0, request_first_channel);
}

unsigned lan_backlog(const struct lan *lan, uint32_t port)
{
    return lan->channels[port].waiting.length + lan->channels[port].busy;
}

bool lan_carries_management(const struct lan *lan)
{
    for (const GList *link = lan->flights.head; link; link = link->next) {
        const struct flight *flight = link->data;

        if (flight->packet.management && !flight->delayed)
            return true;
    }
    return false;
}

void lan_set_absent(struct lan *lan, unsigned part, bool absent)
{
    if (lan->absent_parts[part] == absent)
        return;
    lan->absent_parts[part] = absent;
    for (uint32_t port = 0; port < lan->options.topology->port_count; port++) {
        read_link(lan, port);
        if (part_of(lan, port) == part)
            lan_stop(lan, port, false);
    }
    if (lan->medium->rewired)
        lan->medium->rewired(lan);
}

void lan_stop(struct lan *lan, uint32_t port, bool stop)
{
    struct channel *channel = &lan->channels[port];

    channel->stopped = stop;
    if (!stop && channel->parked)
        lan->medium->resume(g_steal_pointer(&channel->parked));
}

static void report_loss(struct flight *flight, const char *cause)
{
    const struct lan_options *options = &flight->lan->options;
    const struct topology *topology = options->topology;
    const struct topo_node *source = &topology->nodes[topology->ports[flight->packet.source_port].node];

    journal_add(options->journal, JOURNAL_DROP, source->host, 0, "%s: %s packet lost at %s", source->name,
                flight->lan->medium->name, cause);
    options->endpoint->lost(options->endpoint, &flight->packet, cause);
}

/* Most scouts are meant to be lost, and a damaged packet has been counted already. */
static bool is_beneath_notice(const struct flight *flight)
{
    return flight->packet.management || flight->packet.syndrome;
}

void flight_report(struct flight *flight, const char *reason)
{
    if (is_beneath_notice(flight))
        return;
    g_autofree char *port = topology_port_name(flight->lan->options.topology, flight->port);
    g_autofree char *cause = g_strdup_printf("%s, %s", port, reason);
    report_loss(flight, cause);
}

static void report_fault(struct flight *flight, const struct fault *fault)
{
    if (is_beneath_notice(flight))
        return;
    g_autofree char *cause = network_cause(&flight->lan->network, flight->port, fault);
    report_loss(flight, cause);
}

bool flight_cross(struct flight *flight, bool *corrupted)
{
    struct lan *lan = flight->lan;
    struct link_condition link = network_link(&lan->network, flight->port);
    struct verdict verdict = {.dropped = link.cut};

    if (!link.cut && link.peer == TOPO_NONE) {
        flight_report(flight, "which has no cable");
        return false;
    }
    if (!link.cut && lacks_part(lan, flight->port, link.peer)) {
        flight_report(flight, "down because the instance at one end of its cable has gone");
        return false;
    }
    if (!link.cut && link.watched)
        verdict = network_cross(
            &lan->network, flight->port,
            &(struct crossing){flight->packet.payload_bytes, .management = flight->packet.management});
    if (verdict.dropped || verdict.corrupted)
        report_fault(flight, verdict.dropped ? verdict.dropped : verdict.corrupted);
    if (verdict.dropped)
        return false;
    *corrupted = verdict.corrupted;
    flight->duplicated |= verdict.duplicated;
    flight->delay_ns += verdict.delay_ns;
    flight->delayed |= verdict.delay_ns > 0;
    flight->port = link.peer;
    return true;
}

void flight_deliver(struct timer *timer)
{
    struct flight *flight = container_of(timer, struct flight, timer);
    struct lan_endpoint *endpoint = flight->lan->options.endpoint;

    if (flight->lan->wiring[flight->port].card != LAN_NONE)
        for (int copies = 1 + flight->duplicated; copies; copies--)
            endpoint->receive(endpoint, flight->port, &flight->packet);
    flight_free(flight);
}
