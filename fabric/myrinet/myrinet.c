/*
 * A packet is a worm: its head takes one channel after another, and it holds them all until its tail has
 * passed. Left out: single STOP and GO symbols and the slack buffers, so a blocked packet holds its whole
 * path however short it is.
 *
 * Each crossbar redoes the CRC-8 in a way that keeps an earlier error visible. That leaves the result of the
 * check, the syndrome, unchanged from hop to hop, so a packet carries that instead of the trailer.
 */
#include "fabric/myrinet/myrinet.h"

#include "fabric/base/input_error.h"
#include "fabric/lan/lan_private.h"

#include <string.h>

/* Together they give the published 0.5 us through one crossbar, and 1.1 us through five. */
enum {
    CROSSBAR_NS = 150,
    INTERFACES_NS = 350
};

/* The CRC-8, and the GAP symbol that ends a packet. */
enum {
    TRAILER_BYTES = 2
};

uint8_t myrinet_crc8(const uint8_t *bytes, size_t length)
{
    unsigned crc = 0;

    for (size_t i = 0; i < length; i++) {
        /* Multiplies by x^8, which is x^2 + x + 1 here, and reduces the two bits that overflow likewise. */
        crc ^= bytes[i];
        crc ^= crc << 1 ^ crc << 2;
        unsigned over = crc >> 8;
        crc = (crc ^ over ^ over << 1 ^ over << 2) & 0xff;
    }
    return (uint8_t)crc;
}

static void flip_a_bit(struct flight *flight)
{
    struct lan_packet *packet = &flight->packet;

    if (!packet->length)
        return;
    uint64_t bit = rng_below(&flight->lan->rng, packet->length * UINT64_C(8));
    packet->syndrome ^= myrinet_crc8(packet->bytes, packet->length);
    packet->bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    packet->syndrome ^= myrinet_crc8(packet->bytes, packet->length);
}

/* The head has stopped for good. The tail leaves the channels nearest the sender first. */
static void drain(struct flight *flight)
{
    for (unsigned i = 0; i < flight->held_count; i++) {
        uint64_t ahead_ns = lan_latency_ns(flight->lan, CROSSBAR_NS) * (flight->held_count - 1 - i);

        channel_free_in(flight->lan, flight->held[i], flight->passing_ns - MIN(ahead_ns, flight->passing_ns));
    }
    flight->held_count = 0;
}

static void discard(struct flight *flight, const char *reason)
{
    if (reason)
        flight_report(flight, reason);
    drain(flight);
    flight_free(flight);
}

static void reset_stuck_path(struct timer *timer)
{
    struct flight *flight = container_of(timer, struct flight, timer);

    channel_withdraw(flight);
    discard(flight, "where its path was blocked for 50 ms");
}

static void enter_card(struct flight *flight)
{
    drain(flight);
    flight_after(flight, flight->passing_ns + lan_latency_ns(flight->lan, INTERFACES_NS) + flight->delay_ns,
                 flight_deliver);
}

static void answer_scout(struct flight *flight, const struct myrinet_scout *scout)
{
    struct lan *lan = flight->lan;
    struct lan_packet *answer = lan_packet_new(lan, scout->back_length + flight->packet.length);
    struct flight *back = container_of(answer, struct flight, packet);
    struct myrinet_scout *filled = (struct myrinet_scout *)(answer->bytes + scout->back_length);
    uint32_t id = GUINT32_TO_BE(lan->options.topology->ports[flight->port].node);

    memcpy(answer->bytes, scout->back, scout->back_length);
    memcpy(filled, flight->packet.bytes, flight->packet.length);
    filled->crossbar_ports = lan->wiring[flight->port].switch_ports;
    filled->entry_port = lan->wiring[flight->port].number;
    memcpy(filled->crossbar_id, &id, sizeof(id));
    answer->source_port = flight->packet.source_port;
    answer->management = true;
    back->delay_ns = flight->delay_ns;
    back->delayed = flight->delayed;
    channel_request(back, flight->port);
}

static void end_at_crossbar(struct flight *flight)
{
    const struct lan_packet *packet = &flight->packet;
    const struct myrinet_scout *scout = myrinet_as_scout(packet->bytes, packet->length);

    if (scout && !packet->syndrome && !scout->crossbar_ports && scout->back_length <= MYRINET_MAX_ROUTE)
        answer_scout(flight, scout);
    discard(flight, "where its route ran out");
}

static void cross_crossbar(struct timer *timer)
{
    struct flight *flight = container_of(timer, struct flight, timer);
    struct lan_packet *packet = &flight->packet;

    if (!packet->length || !(packet->bytes[0] & MYRINET_ROUTE_FLAG)) {
        end_at_crossbar(flight);
        return;
    }
    uint32_t exit = myrinet_exit(flight->lan->wiring, flight->port, packet->bytes[0]);
    if (exit == LAN_NONE || flight->held_count == LAN_MAX_HOPS) {
        discard(flight, exit == LAN_NONE ? "where its route names no port" : "as its route is too long");
        return;
    }
    packet->bytes++;
    packet->length--;
    if (channel_request(flight, exit))
        flight_after(flight, MYRINET_STUCK_NS, reset_stuck_path);
}

static void transmit(struct flight *flight)
{
    struct lan *lan = flight->lan;
    uint64_t passing_ns = lan_passing_ns(lan, flight->port, flight->packet.length + TRAILER_BYTES);
    bool corrupted;

    flight->held[flight->held_count++] = flight->port;
    flight->passing_ns = MAX(flight->passing_ns, passing_ns);
    if (!flight_cross(flight, &corrupted)) {
        discard(flight, nullptr);
        return;
    }
    if (corrupted)
        flip_a_bit(flight);

    struct channel *far_end = &lan->channels[flight->port];
    if (lan->wiring[flight->port].switch_ports) {
        flight_after(flight, lan_latency_ns(lan, CROSSBAR_NS), cross_crossbar);
    } else if (far_end->stopped && !far_end->parked) {
        far_end->parked = flight;
        flight_after(flight, MYRINET_STUCK_NS, reset_stuck_path);
    } else {
        enter_card(flight);
    }
}

static void capture_sent(struct lan *lan, const struct lan_packet *packet)
{
    g_autofree uint8_t *wire = g_malloc(packet->length + 1);

    memcpy(wire, packet->bytes, packet->length);
    wire[packet->length] = myrinet_crc8(packet->bytes, packet->length);
    capture_write(lan->options.capture, CAPTURE_MYRINET, wire, packet->length + 1);
}

struct lan *myrinet_new(const struct lan_options *options, GError **error)
{
    static const struct lan_medium medium = {"Myrinet", transmit, enter_card, capture_sent};
    const struct topology *topology = options->topology;

    for (uint32_t port = 0; port < topology->port_count; port++) {
        if (topology->ports[port].peer == TOPO_NONE ||
            topology->ports[port].number <= MYRINET_MAX_CROSSBAR_PORTS)
            continue;
        g_autofree char *name = topology_port_name(topology, port);
        (void)input_error(error, "%s has a cable, but a Myrinet crossbar has %d ports at most: try clos:%u%s",
                          name, MYRINET_MAX_CROSSBAR_PORTS, topology->host_count,
                          topology->host_count > 1024 ? ",radix=32" : "");
        return nullptr;
    }
    return lan_new(options, &medium, nullptr);
}
