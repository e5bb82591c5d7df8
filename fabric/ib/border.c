/*
 * Packets across the cables between parts. So that a fault sees all of a cable's packets, the part with its
 * lower port applies the faults in both directions.
 */
#include "fabric/ib/border.h"

#include "fabric/ib/private.h"
#include "fabric/ib/wire.h"

bool border_cuts(const struct fabric *fabric, uint32_t port, uint32_t peer)
{
    return fabric->border && peer != IB_NONE &&
           border_part_of(fabric, port) != border_part_of(fabric, peer) &&
           (fabric->absent_parts[border_part_of(fabric, port)] ||
            fabric->absent_parts[border_part_of(fabric, peer)]);
}

void fabric_use_border(struct fabric *fabric, struct border *border)
{
    fabric->border = border;
    for (uint32_t port = 0; port < fabric->state->port_count; port++)
        fabric->ports[port].foreign = border_part_of(fabric, port) != border->part;
    for (uint32_t port = 0; port < fabric->state->port_count; port++)
        link_update(fabric, port);
}

void border_set_absent(struct fabric *fabric, unsigned part, bool absent)
{
    if (fabric->absent_parts[part] == absent)
        return;
    fabric->absent_parts[part] = absent;
    for (uint32_t port = 0; port < fabric->state->port_count; port++) {
        if (border_part_of(fabric, port) != part)
            continue;
        if (!absent && fabric->ports[port].phys_state == PHYS_DISABLED)
            fabric->ports[port].phys_state = PHYS_POLLING;
        link_update(fabric, port);
    }
}

void border_set_congested(struct fabric *fabric, bool congested)
{
    bool relieved = fabric->congested && !congested;

    fabric->congested = congested;
    if (relieved)
        instant_release_senders(fabric->instant);
}

void border_follow_link(struct fabric *fabric, uint32_t port, bool disabled)
{
    if (disabled)
        fabric_disable_link(fabric, port);
    else
        fabric_retrain_link(fabric, port);
}

static void describe(const struct packet *packet, uint32_t port, struct border_packet *description)
{
    *description =
        (struct border_packet){port, packet->source_port, packet->transit.hop_count, packet->payload_bytes};
    memcpy(&description->headers, &packet->headers, sizeof(packet->headers));
}

bool border_admits(const struct fabric *fabric, uint32_t port)
{
    return fabric->ports[port].peer != IB_NONE && !fabric->ports[fabric->ports[port].peer].foreign;
}

bool border_export(struct fabric *fabric, uint32_t peer, struct packet *packet)
{
    uint32_t port = fabric->ports[peer].peer;
    struct endpoint *endpoint = fabric->endpoints[ENDPOINT_DATA];
    struct border_packet description;

    if (!border_admits(fabric, peer) || fabric->ports[peer].state == PORT_DOWN) {
        lose(fabric, packet, peer, LOSS_INPUT_INACTIVE);
        return false;
    }
    describe(packet, port, &description);
    if (!fabric->border->send(fabric->border, border_part_of(fabric, peer), &description, packet->payload)) {
        lose(fabric, packet, port, LOSS_QUEUE_FULL);
        return false;
    }
    if (!is_management(&packet->headers) && !packet->headers.crossed_trunk) {
        fabric->totals.packets++;
        fabric->totals.wire_bytes += packet->transit.wire_bytes;
        if (endpoint && endpoint->left)
            endpoint->left(endpoint, packet);
    }
    return true;
}

void border_report_loss(struct fabric *fabric, const struct packet *packet, const char *cause)
{
    struct border_packet description;

    if (!fabric->ports[packet->source_port].foreign || is_management(&packet->headers))
        return;
    describe(packet, packet->source_port, &description);
    fabric->border->lost(fabric->border, border_part_of(fabric, packet->source_port), &description, cause);
}

void border_report_corrupt(struct fabric *fabric, uint32_t port)
{
    if (fabric->ports[port].foreign)
        fabric->border->corrupted(fabric->border, border_part_of(fabric, port), port);
}

static bool is_bool(const bool *field)
{
    return *(const uint8_t *)field <= 1;
}

static bool is_possible(const struct fabric *fabric, const struct border_packet *packet)
{
    const struct headers *headers = &packet->headers;
    unsigned traits = headers->operation < OP_COUNT ? operation_traits(headers->operation) : 0;
    bool is_datagram = headers->operation == OP_SEND_ONLY || headers->operation == OP_SEND_ONLY_IMM;

    return packet->port < fabric->state->port_count && packet->source_port < fabric->state->port_count &&
           packet->hop_count <= PATH_MAX_HOPS && traits &&
           packet->payload_bytes <= (traits & OP_HAS_PAYLOAD ? WIRE_MAX_PAYLOAD_BYTES : 0) &&
           (headers->transport == TRANSPORT_RC || headers->transport == TRANSPORT_UC ||
            (headers->transport == TRANSPORT_UD && is_datagram)) &&
           headers->sl < SERVICE_LEVELS && (headers->vl < DATA_VLS || headers->vl == VL_MANAGEMENT) &&
           !((headers->dest_qp | headers->src_qp) >> 24) && is_bool(&headers->has_grh) &&
           is_bool(&headers->solicited) && is_bool(&headers->ack_request);
}

static struct packet *rebuild(const struct fabric *fabric, const struct border_packet *description,
                              const void *payload)
{
    struct packet *packet = packet_new(description->payload_bytes, payload && description->payload_bytes);

    packet->source_port = description->source_port;
    packet->headers = description->headers;
    packet->headers.psn &= 0xffffff;
    packet->headers.crossed_trunk = true;
    packet->transit.hop_count = (uint8_t)description->hop_count;
    packet->transit.wire_bytes =
        (uint16_t)headers_wire_bytes(&packet->headers, fabric->roce, packet->payload_bytes);
    if (packet->payload)
        memcpy(packet->payload, payload, packet->payload_bytes);
    return packet;
}

bool border_receive(struct fabric *fabric, unsigned part, const struct border_packet *packet,
                    const void *payload)
{
    if (!is_possible(fabric, packet) || border_part_of(fabric, packet->port) != part)
        return false;
    if (fabric->timed)
        timed_import(fabric->timed, packet->port, rebuild(fabric, packet, payload));
    else if (border_admits(fabric, packet->port))
        instant_import(fabric->instant, packet->port, rebuild(fabric, packet, payload));
    return true;
}

bool border_note_loss(struct fabric *fabric, const struct border_packet *description, const char *cause)
{
    struct endpoint *endpoint = fabric->endpoints[ENDPOINT_DATA];

    if (!is_possible(fabric, description))
        return false;

    struct packet *packet = rebuild(fabric, description, nullptr);
    if (endpoint && endpoint->lost)
        endpoint->lost(endpoint, packet, cause);
    packet_free(packet);
    return true;
}

bool border_count_corrupt(struct fabric *fabric, uint32_t port)
{
    if (port >= fabric->state->port_count)
        return false;
    port_counters(fabric->arena, port)[COUNTER_SYMBOL_ERRORS]++;
    port_counters(fabric->arena, port)[COUNTER_RCV_ERRORS]++;
    return true;
}
