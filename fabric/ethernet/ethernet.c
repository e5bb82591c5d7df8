/* Left out: VLANs, ageing, and the spanning tree protocol itself. The tree forms at once, without frames. */
#include "fabric/ethernet/ethernet.h"

#include "fabric/lan/lan_private.h"

#include <net/ethernet.h>

enum {
    SWITCH_NS = 450,
    INTERFACES_NS = 350,
    FRAMING_BYTES = 24 /* Preamble, check sequence and gap. */
};

struct switches {
    GHashTable **learned; /* For each node, made when first needed: a port for each address. */
    uint32_t node_count;
};

static void forget_addresses(struct switches *switches)
{
    for (uint32_t node = 0; node < switches->node_count; node++)
        g_clear_pointer(&switches->learned[node], g_hash_table_unref);
}

static void free_switches(void *state)
{
    struct switches *switches = state;

    forget_addresses(switches);
    g_free(switches->learned);
    g_free(switches);
}

static uint32_t port_zero(const struct lan *lan, uint32_t port)
{
    return port - lan->wiring[port].number;
}

static void grow_tree(struct lan *lan, uint32_t root)
{
    struct lan_port *wiring = lan->wiring;
    GQueue reached = G_QUEUE_INIT;

    wiring[root].depth = 1;
    g_queue_push_tail(&reached, GUINT_TO_POINTER(root));
    while (reached.length) {
        uint32_t node = GPOINTER_TO_UINT(g_queue_pop_head(&reached));

        for (uint32_t port = node + 1; port <= node + wiring[node].switch_ports; port++) {
            uint32_t peer = wiring[port].peer;
            if (peer == LAN_NONE || !wiring[peer].switch_ports || wiring[port_zero(lan, peer)].depth)
                continue;
            wiring[port_zero(lan, peer)].depth = wiring[node].depth + 1;
            wiring[port_zero(lan, peer)].root_port = peer;
            g_queue_push_tail(&reached, GUINT_TO_POINTER(port_zero(lan, peer)));
        }
    }
}

static void span(struct lan *lan)
{
    const struct topology *topology = lan->options.topology;

    forget_addresses(lan->state);
    for (uint32_t node = 0; node < topology->node_count; node++) {
        lan->wiring[topology->nodes[node].first_port].root_port = LAN_NONE;
        lan->wiring[topology->nodes[node].first_port].depth = 0;
    }
    for (uint32_t node = 0; node < topology->node_count; node++)
        if (topology->nodes[node].kind == TOPO_SWITCH && !lan->wiring[topology->nodes[node].first_port].depth)
            grow_tree(lan, topology->nodes[node].first_port);
}

static bool forwards(const struct lan *lan, uint32_t port)
{
    uint32_t peer = lan->wiring[port].peer;

    return peer != LAN_NONE &&
           (!lan->wiring[peer].switch_ports || lan->wiring[port_zero(lan, port)].root_port == port ||
            lan->wiring[port_zero(lan, peer)].root_port == peer);
}

static void *address_key(const uint8_t *address)
{
    uintptr_t key = 0;

    for (int i = 0; i < ETHER_ADDR_LEN; i++)
        key = key << 8 | address[i];
    return (void *)key;
}

static void enqueue(struct flight *flight, uint32_t port)
{
    if (lan_backlog(flight->lan, port) < ETHERNET_QUEUE_FRAMES) {
        channel_request(flight, port);
        return;
    }
    flight->port = port;
    flight_report(flight, "whose queue was full");
    flight_free(flight);
}

/* The port by which the destination was last heard from, or 0. */
static uint32_t learn_and_look_up(struct lan *lan, uint32_t entry, const struct ether_header *header)
{
    struct switches *switches = lan->state;
    GHashTable **learned = &switches->learned[lan->options.topology->ports[entry].node];

    if (!*learned)
        *learned = g_hash_table_new(nullptr, nullptr);
    if (!(header->ether_shost[0] & 1))
        g_hash_table_insert(*learned, address_key(header->ether_shost), GUINT_TO_POINTER(entry));
    return GPOINTER_TO_UINT(g_hash_table_lookup(*learned, address_key(header->ether_dhost)));
}

static void switch_frame(struct timer *timer)
{
    struct flight *flight = container_of(timer, struct flight, timer);
    struct lan *lan = flight->lan;
    uint32_t entry = flight->port, node = port_zero(lan, entry);

    if (flight->packet.syndrome || flight->packet.length < ETHER_HDR_LEN || !forwards(lan, entry)) {
        flight_free(flight);
        return;
    }
    uint32_t known = learn_and_look_up(lan, entry, (const struct ether_header *)flight->packet.bytes);
    if (known && known != entry) {
        enqueue(flight, known);
        return;
    }
    for (uint32_t port = node + 1; !known && port <= node + lan->wiring[node].switch_ports; port++)
        if (port != entry && forwards(lan, port)) {
            struct flight *copy = flight_copy(flight);
            copy->duplicated = flight->duplicated;
            enqueue(copy, port);
        }
    flight_free(flight);
}

static void transmit(struct flight *flight)
{
    struct lan *lan = flight->lan;
    uint64_t passing_ns =
        lan_passing_ns(lan, flight->port, MAX(flight->packet.length, ETH_ZLEN) + FRAMING_BYTES);
    bool corrupted;

    channel_free_in(lan, flight->port, passing_ns);
    if (!flight_cross(flight, &corrupted)) {
        flight_free(flight);
        return;
    }
    flight->packet.syndrome |= corrupted;
    bool at_switch = lan->wiring[flight->port].switch_ports;
    flight_after(flight,
                 passing_ns + lan_latency_ns(lan, at_switch ? SWITCH_NS : INTERFACES_NS) + flight->delay_ns,
                 at_switch ? switch_frame : flight_deliver);
    flight->delay_ns = 0;
}

static void capture_sent(struct lan *lan, const struct lan_packet *packet)
{
    capture_write(lan->options.capture, CAPTURE_ETHERNET, packet->bytes, packet->length);
}

struct lan *ethernet_new(const struct lan_options *options)
{
    static const struct lan_medium medium = {"Ethernet",   transmit, nullptr,
                                             capture_sent, span,     free_switches};
    struct switches *switches = g_new(struct switches, 1);

    switches->node_count = options->topology->node_count;
    switches->learned = g_new0(GHashTable *, switches->node_count);
    return lan_new(options, &medium, switches);
}
