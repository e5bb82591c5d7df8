/*
 * What ports and switches do with a packet. The checks have no effects, so that tracing a path and moving a
 * packet cannot disagree. Routers, raw packets and a switch's default ports are not modelled.
 */
#include "fabric/base/bytes.h"
#include "fabric/capture/capture.h"
#include "fabric/ib/private.h"
#include "fabric/ib/wire.h"

#include <assert.h>

static bool has_pkey(const struct fabric *fabric, uint32_t port, uint16_t pkey)
{
    for (unsigned index = 0; index < PORT_PKEYS; index++)
        if (pkeys_match(pkey, port_pkey(fabric->arena, port, index)))
            return true;
    return false;
}

/* A switch lets a limited member's packets through a port whose table has that limited membership. */
static bool partition_allows(const struct fabric *fabric, uint32_t port, uint16_t pkey, bool inbound)
{
    return has_pkey(fabric, port, inbound ? pkey | PKEY_FULL : pkey);
}

static inline enum loss check_arrival(const struct fabric *fabric, uint32_t index,
                                      const struct headers *headers)
{
    const struct port_info *port = &fabric->ports[index];

    if (headers->vl == VL_MANAGEMENT)
        return port->state == PORT_DOWN ? LOSS_INPUT_INACTIVE : LOSS_NONE;
    if (port->state < PORT_ARMED)
        return LOSS_INPUT_INACTIVE;
    if (port->enforces_inbound && !partition_allows(fabric, index, headers->pkey, true))
        return LOSS_PKEY_INBOUND;
    return LOSS_NONE;
}

static inline uint8_t choose_vl(const struct fabric *fabric, uint32_t index, unsigned input, unsigned sl)
{
    const struct port_info *port = &fabric->ports[index];
    uint8_t vl = port->sl_to_vl ? port_sl_to_vl(fabric->arena, index, input, sl) : sl % DATA_VLS;

    return vl < port->operational_vls || vl == VL_MANAGEMENT ? vl : vl % MAX(port->operational_vls, 1);
}

/* Sets the VL. `input` is the number of the port that the packet came in by. */
static inline enum loss check_departure(const struct fabric *fabric, uint32_t index, unsigned input,
                                        struct headers *headers, uint32_t payload_bytes)
{
    const struct port_info *port = &fabric->ports[index];

    if (headers->vl == VL_MANAGEMENT)
        return port->state == PORT_DOWN || port->peer == IB_NONE ? LOSS_OUTPUT_INACTIVE : LOSS_NONE;
    if (port->state != PORT_ACTIVE)
        return LOSS_OUTPUT_INACTIVE;
    if (payload_bytes > mtu_bytes(port->mtu))
        return LOSS_MTU;
    if (port->enforces_outbound && !partition_allows(fabric, index, headers->pkey, false))
        return LOSS_PKEY_OUTBOUND;

    uint8_t vl = choose_vl(fabric, index, input, headers->sl);
    if (vl == VL_MANAGEMENT)
        return LOSS_NO_VL;
    headers->vl = vl;
    return LOSS_NONE;
}

static bool answers_to(const struct fabric *fabric, uint32_t port, unsigned lid)
{
    return fabric->roce ? roce_lid(fabric->roce, port) == lid : port_has_lid(&fabric->ports[port], lid);
}

/* A switch's choice for a unicast LID. *number is 0 for the switch itself. */
static inline enum loss route(struct fabric *fabric, const struct port_info *input, unsigned lid,
                              unsigned *number)
{
    const struct node_info *node = &fabric->nodes[input->node];

    *number = lid <= node->switch_info.linear_top ? switch_route(fabric->arena, node, lid) : SWITCH_NO_ROUTE;
    if (*number == SWITCH_NO_ROUTE && fabric->roce)
        *number = roce_find_route(fabric->roce, input->node, lid);
    if (*number == SWITCH_NO_ROUTE || *number > node->port_count) {
        /* A switch knows its own LID before it has a table. */
        *number = 0;
        return answers_to(fabric, node->first_port, lid) ? LOSS_NONE : LOSS_NO_ROUTE;
    }
    if (*number == 0)
        return answers_to(fabric, node->first_port, lid) ? LOSS_NONE : LOSS_WRONG_LID;
    return *number == input->number ? LOSS_ROUTED_BACK : LOSS_NONE;
}

void fabric_use_gateway(struct fabric *fabric, struct fabric_gateway *gateway)
{
    fabric->gateway = gateway;
}

bool fabric_is_outside(struct fabric *fabric, const uint8_t gid[16])
{
    const struct fabric_gateway *gateway = fabric->gateway;

    return gateway && gid_is_ipv4(gid) && (load_be(&gid[12], 4) & gateway->netmask) == gateway->network &&
           fabric_find_gid(fabric, gid) == IB_NONE;
}

static uint32_t roce_destination(struct fabric *fabric, const uint8_t gid[16])
{
    return fabric_is_outside(fabric, gid) ? fabric->gateway->port : fabric_find_gid(fabric, gid);
}

/* Fills in the LIDs and the VL. DLID stays 0 if the GID is nobody's. */
static void address(struct fabric *fabric, uint32_t port, struct headers *headers)
{
    const struct port_info *source = &fabric->ports[port];

    headers->sl %= SERVICE_LEVELS;
    headers->vl = headers->transport == TRANSPORT_UD && headers->dest_qp == 0 ? VL_MANAGEMENT : 0;
    if (fabric->roce) {
        headers->slid = roce_lid(fabric->roce, port);
        headers->dlid = gid_is_multicast(headers->grh.dgid)
                            ? LID_MULTICAST_FIRST
                            : roce_lid(fabric->roce, roce_destination(fabric, headers->grh.dgid));
        return;
    }
    if (headers->slid != LID_PERMISSIVE && is_end_port(fabric, port))
        headers->slid = source->lid | (headers->slid & ((1U << source->lmc) - 1));
    if (headers->dlid == 0 && headers->has_grh) {
        uint32_t owner = fabric_find_gid(fabric, headers->grh.dgid);

        headers->dlid = owner == IB_NONE ? 0 : fabric->ports[owner].lid;
    }
}

static bool loops_back(const struct fabric *fabric, uint32_t port, const struct headers *headers)
{
    return headers->dlid && answers_to(fabric, port, headers->dlid);
}

static uint32_t deliver(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    bool management = is_management(&packet->headers);
    struct endpoint *endpoint = fabric->endpoints[management ? ENDPOINT_MANAGEMENT : ENDPOINT_DATA];

    if (!management && node_of(fabric, port)->is_switch) {
        lose(fabric, packet, port, LOSS_SWITCH_HAS_NO_QP);
        return IB_NONE;
    }
    /* One that has come back was counted as it left. */
    if (!management && packet->transit.hop_count &&
        (!packet->headers.crossed_trunk || !fabric->border || fabric->ports[packet->source_port].foreign)) {
        fabric->totals.packets++;
        fabric->totals.wire_bytes += packet->transit.wire_bytes;
    }
    if (fabric->gateway && fabric_is_outside(fabric, packet->headers.grh.dgid)) {
        fabric->gateway->forward(fabric->gateway, packet);
        if (endpoint && endpoint->left)
            endpoint->left(endpoint, packet);
        endpoint = nullptr;
    }
    if (endpoint)
        endpoint->receive(endpoint, port, packet);
    else
        packet_free(packet);
    return IB_NONE;
}

static inline uint32_t depart(struct fabric *fabric, uint32_t port, unsigned input, struct packet *packet)
{
    enum loss loss = check_departure(fabric, port, input, &packet->headers, packet->payload_bytes);

    if (loss == LOSS_NONE)
        return port;
    lose(fabric, packet, port, loss);
    return IB_NONE;
}

static void transmit_copy(struct fabric *fabric, uint32_t port, unsigned input, const struct packet *packet)
{
    struct packet *copy = packet_copy(packet);

    copy->transit.port = IB_NONE; /* The buffer that it came from is the original's. */
    if (depart(fabric, port, input, copy) == IB_NONE)
        return;
    if (fabric->timed)
        timed_transmit(fabric->timed, port, copy);
    else
        instant_transmit(fabric->instant, port, copy);
}

static uint32_t replicate(struct fabric *fabric, const struct port_info *input, struct packet *packet)
{
    const struct node_info *node = &fabric->nodes[input->node];
    uint32_t last = IB_NONE;

    for (unsigned number = 1; number <= node->port_count; number++) {
        uint32_t port = node->first_port + number;
        bool member = fabric->roce
                          ? roce_floods(fabric->roce, port)
                          : switch_multicast_mask(fabric->arena, node, packet->headers.dlid, number / 16) >>
                                    (number % 16) &
                                1;

        if (!member || number == input->number)
            continue;
        if (last != IB_NONE)
            transmit_copy(fabric, last, input->number, packet);
        last = port;
    }
    if (last != IB_NONE)
        return depart(fabric, last, input->number, packet);
    packet_free(packet); /* A group with no other member is no loss. */
    return IB_NONE;
}

static inline uint32_t relay(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    const struct port_info *input = &fabric->ports[port];
    unsigned number;

    if (is_multicast(&packet->headers))
        return replicate(fabric, input, packet);

    enum loss loss = route(fabric, input, packet->headers.dlid, &number);
    if (loss != LOSS_NONE) {
        lose(fabric, packet, port, loss);
        return IB_NONE;
    }
    if (number == 0)
        return deliver(fabric, port, packet);
    return depart(fabric, port - input->number + number, input->number, packet);
}

uint32_t forward_arrival(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    const struct headers *headers = &packet->headers;
    enum loss loss = check_arrival(fabric, port, headers);

    if (loss == LOSS_NONE && ++packet->transit.hop_count > PATH_MAX_HOPS)
        loss = LOSS_ROUTING_LOOP;
    if (loss == LOSS_NONE) {
        if (headers->dlid == LID_PERMISSIVE && headers->vl == VL_MANAGEMENT)
            return deliver(fabric, port, packet);
        if (node_of(fabric, port)->is_switch)
            return relay(fabric, port, packet);
        if (is_multicast(headers) || answers_to(fabric, port, headers->dlid))
            return deliver(fabric, port, packet);
        loss = LOSS_WRONG_LID;
    }
    lose(fabric, packet, port, loss);
    return IB_NONE;
}

uint32_t forward_from_source(struct fabric *fabric, struct packet *packet)
{
    uint32_t port = packet->source_port;

    if (packet->headers.dlid == 0 && (fabric->roce || packet->headers.has_grh)) {
        lose(fabric, packet, port, LOSS_UNKNOWN_GID);
        return IB_NONE;
    }
    if (packet->transit.port == port)
        return deliver(fabric, port, packet);
    if (fabric->ports[port].number == 0)
        return relay(fabric, port, packet);
    return depart(fabric, port, 0, packet);
}

static void record(struct fabric *fabric, const struct packet *packet)
{
    uint8_t bytes[WIRE_MAX_BYTES];

    if (fabric->roce) {
        struct wire_ethernet ethernet = {};
        uint32_t destination = roce_port(fabric->roce, packet->headers.dlid);

        port_mac(fabric->arena, packet->source_port, ethernet.source);
        if (destination != IB_NONE)
            port_mac(fabric->arena, destination, ethernet.destination);
        capture_write(fabric->capture, CAPTURE_ETHERNET, bytes, wire_encode_roce(packet, &ethernet, bytes));
    } else {
        capture_write(fabric->capture, CAPTURE_INFINIBAND, bytes, wire_encode_ib(packet, bytes));
    }
}

/* It has arrived already, where it started. */
static void loop_back(struct fabric *fabric, struct packet *packet)
{
    packet->transit.port = packet->source_port;
    instant_send(fabric->instant, packet);
}

void fabric_send(struct fabric *fabric, uint32_t port, struct packet *packet)
{
    struct headers *headers = &packet->headers;

    assert(packet->payload_bytes <= WIRE_MAX_PAYLOAD_BYTES);
    if (fabric->border && fabric->ports[port].foreign) {
        packet_free(packet);
        return;
    }
    address(fabric, port, headers);
    packet->source_port = port;
    packet->transit.port = IB_NONE;
    packet->transit.hop_count = 0;
    headers->crossed_trunk = fabric->gateway && fabric_is_outside(fabric, headers->grh.sgid);
    packet->transit.wire_bytes = (uint16_t)headers_wire_bytes(headers, fabric->roce, packet->payload_bytes);

    bool local = loops_back(fabric, port, headers);
    bool ready = !local && headers->dlid && fabric->ports[port].number &&
                 check_departure(fabric, port, 0, headers, packet->payload_bytes) == LOSS_NONE;
    for (unsigned i = 0; i < fabric->observers->len; i++) {
        struct fabric_observer *observer = fabric->observers->pdata[i];
        if (observer->packet_sent)
            observer->packet_sent(observer, port, packet);
    }
    if (fabric->capture)
        record(fabric, packet);
    if (ready && is_multicast(headers))
        loop_back(fabric, packet_copy(packet));
    if (local)
        loop_back(fabric, packet);
    else if (ready && fabric->timed)
        timed_transmit(fabric->timed, port, packet);
    else
        instant_send(fabric->instant, packet);
}

bool fabric_can_send(struct fabric *fabric, uint32_t port, uint8_t sl)
{
    if (!instant_can_send(fabric->instant, port))
        return false;
    return !fabric->timed ||
           timed_can_send(fabric->timed, port, choose_vl(fabric, port, 0, sl % SERVICE_LEVELS));
}

bool fabric_trace(struct fabric *fabric, uint32_t port, const struct headers *given, struct path *path)
{
    struct headers headers = *given;
    unsigned input = 0;

    address(fabric, port, &headers);
    path->destination = port;
    path->dlid = headers.dlid;
    path->slid = headers.slid;
    path->mtu = fabric->ports[port].mtu;
    path->hop_count = 0;
    if (fabric->timed || fabric->capture || !headers.dlid || headers.dlid >= LID_MULTICAST_FIRST ||
        fabric_is_outside(fabric, headers.grh.dgid))
        return false;
    if (loops_back(fabric, port, &headers))
        return true;

    while (path->hop_count < PATH_MAX_HOPS) {
        const struct port_info *out = &fabric->ports[port];
        unsigned number;

        if (out->watched || out->peer == IB_NONE || check_departure(fabric, port, input, &headers, 0) ||
            check_arrival(fabric, out->peer, &headers))
            return false;
        path->hops[path->hop_count++] = port;
        path->mtu = MIN(path->mtu, out->mtu);
        path->destination = out->peer;
        if (!node_of(fabric, out->peer)->is_switch)
            return answers_to(fabric, out->peer, headers.dlid);

        const struct port_info *in = &fabric->ports[out->peer];
        if (route(fabric, in, headers.dlid, &number) || number == 0)
            return false;
        input = in->number;
        port = out->peer - input + number;
    }
    return false;
}
