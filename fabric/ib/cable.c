/* A packet's way across one cable: the counters, and what the faults do to it. */
#include "fabric/ib/private.h"

/* Bits 0 to 31 are the enum operation. */
enum {
    KIND_ACK = OP_COUNT,
    KIND_NAK,
    KIND_RNR_NAK,
    KIND_DATAGRAM,
    KIND_MULTICAST,
    KIND_SMP,
    KIND_GMP,
};

#define KIND(bit) (UINT64_C(1) << (bit))
#define KINDS(first, last) (KIND((last) + 1) - KIND(first))

uint64_t cable_packet_kinds(const char *word)
{
    static const struct {
        const char *word;
        uint64_t kinds;
    } names[] = {
        {"send",
         KINDS(OP_SEND_FIRST, OP_SEND_ONLY_IMM) | KINDS(OP_SEND_LAST_INVALIDATE, OP_SEND_ONLY_INVALIDATE)},
        {"send_first", KIND(OP_SEND_FIRST)},
        {"send_middle", KIND(OP_SEND_MIDDLE)},
        {"send_last", KINDS(OP_SEND_LAST, OP_SEND_LAST_IMM) | KIND(OP_SEND_LAST_INVALIDATE)},
        {"send_only", KINDS(OP_SEND_ONLY, OP_SEND_ONLY_IMM) | KIND(OP_SEND_ONLY_INVALIDATE)},
        {"write", KINDS(OP_WRITE_FIRST, OP_WRITE_ONLY_IMM)},
        {"write_first", KIND(OP_WRITE_FIRST)},
        {"write_middle", KIND(OP_WRITE_MIDDLE)},
        {"write_last", KINDS(OP_WRITE_LAST, OP_WRITE_LAST_IMM)},
        {"write_only", KINDS(OP_WRITE_ONLY, OP_WRITE_ONLY_IMM)},
        {"read", KINDS(OP_READ_REQUEST, OP_READ_RESPONSE_ONLY)},
        {"read_request", KIND(OP_READ_REQUEST)},
        {"read_response", KINDS(OP_READ_RESPONSE_FIRST, OP_READ_RESPONSE_ONLY)},
        {"read_response_first", KIND(OP_READ_RESPONSE_FIRST)},
        {"read_response_middle", KIND(OP_READ_RESPONSE_MIDDLE)},
        {"read_response_last", KIND(OP_READ_RESPONSE_LAST)},
        {"read_response_only", KIND(OP_READ_RESPONSE_ONLY)},
        {"atomic", KINDS(OP_COMPARE_SWAP, OP_FETCH_ADD)},
        {"compare_swap", KIND(OP_COMPARE_SWAP)},
        {"fetch_add", KIND(OP_FETCH_ADD)},
        {"atomic_ack", KIND(OP_ATOMIC_ACK)},
        {"ack", KIND(KIND_ACK)},
        {"nak", KINDS(KIND_NAK, KIND_RNR_NAK)},
        {"rnr_nak", KIND(KIND_RNR_NAK)},
        {"ud", KIND(KIND_DATAGRAM)},
        {"multicast", KIND(KIND_MULTICAST)},
        {"mad", KINDS(KIND_SMP, KIND_GMP)},
        {"smp", KIND(KIND_SMP)},
        {"gmp", KIND(KIND_GMP)},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (strcmp(word, names[i].word) == 0)
            return names[i].kinds;
    return 0;
}

uint64_t cable_roce_packet_kinds(const char *word)
{
    return cable_packet_kinds(word) & ~KIND(KIND_SMP);
}

uint64_t cable_empty_kinds(void)
{
    return cable_packet_kinds("ack") | cable_packet_kinds("nak") | cable_packet_kinds("atomic") |
           KIND(OP_READ_REQUEST);
}

static uint64_t kinds_of(const struct headers *headers)
{
    if (is_management(headers))
        return KIND(headers->dest_qp ? KIND_GMP : KIND_SMP);
    if (headers->operation == OP_ACK) {
        unsigned code = headers->syndrome >> 5 & 3;

        return KIND(code == 0 ? KIND_ACK : code == 1 ? KIND_RNR_NAK : KIND_NAK);
    }
    return KIND(headers->operation % OP_COUNT) |
           (headers->transport == TRANSPORT_UD ? KIND(KIND_DATAGRAM) : 0) |
           (is_multicast(headers) ? KIND(KIND_MULTICAST) : 0);
}

static void report_delay(struct endpoint *endpoint, const struct packet *packet, uint32_t port,
                         const struct fault *fault)
{
    if (endpoint && endpoint->delayed)
        endpoint->delayed(endpoint, packet, port, fault);
}

struct passage cable_cross(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    uint32_t peer = fabric->ports[port].peer;
    uint64_t wire_bytes = packet->transit.wire_bytes;
    bool multicast = is_multicast(&packet->headers);
    struct verdict verdict = {};

    /* Between parts, the one with the lower port applies the faults. */
    if (fabric->ports[port].watched && !(fabric->border && fabric->ports[MIN(port, peer)].foreign)) {
        const struct crossing crossing = {packet->payload_bytes, kinds_of(&packet->headers),
                                          is_management(&packet->headers)};

        verdict = network_cross(&fabric->network, port, &crossing);
    }
    if (verdict.dropped) {
        count_crossing(fabric, port, IB_NONE, 1, wire_bytes, multicast);
        lose_to_fault(fabric, packet, port, verdict.dropped);
        return (struct passage){};
    }
    count_crossing(fabric, port, peer, 1, wire_bytes, multicast);
    if (verdict.corrupted) {
        border_count_corrupt(fabric, peer);
        border_report_corrupt(fabric, peer);
        lose_to_fault(fabric, packet, peer, verdict.corrupted);
        return (struct passage){};
    }
    if (verdict.duplicated)
        count_crossing(fabric, port, peer, 1, wire_bytes, multicast);
    if (verdict.delayed && !is_management(&packet->headers))
        report_delay(fabric->endpoints[ENDPOINT_DATA], packet, port, verdict.delayed);
    return (struct passage){packet, verdict.duplicated ? packet_copy(packet) : nullptr, verdict.delay_ns};
}

struct delayed {
    struct timer timer;
    struct fabric *fabric;
    struct packet *packet;
    uint32_t port;
    void (*arrive)(struct fabric *fabric, uint32_t port, struct packet *packet);
};

static void release(struct timer *timer)
{
    g_autofree struct delayed *delayed = container_of(timer, struct delayed, timer);

    g_hash_table_remove(delayed->fabric->delayed, delayed);
    delayed->arrive(delayed->fabric, delayed->port, delayed->packet);
}

void cable_delay(struct fabric *fabric, uint32_t peer, struct packet *packet, uint64_t delay_ns,
                 void (*arrive)(struct fabric *fabric, uint32_t port, struct packet *packet))
{
    struct delayed *delayed = g_new(struct delayed, 1);

    *delayed = (struct delayed){{release}, fabric, packet, peer, arrive};
    g_hash_table_add(fabric->delayed, delayed);
    timer_start(fabric->clock, &delayed->timer, delay_ns);
}

static void discard(void *key, void *value, void *data)
{
    struct delayed *delayed = key;

    timer_stop(delayed->fabric->clock, &delayed->timer);
    packet_free(delayed->packet);
    g_free(delayed);
}

void cable_free_delayed(struct fabric *fabric)
{
    g_hash_table_foreach(fabric->delayed, discard, nullptr);
    g_hash_table_unref(fabric->delayed);
}
