/* Management packets: out of a node, through it, and into its agents. */
#include "emu/agents/agents_private.h"

#define ADAPTER_CAPABILITIES                                                                                 \
    (IB_PORT_CAP_HAS_COM_MGT | IB_PORT_CAP_HAS_VEND_CLS | IB_PORT_CAP_HAS_CLIENT_REREG)
#define COMMON_CAPABILITIES                                                                                  \
    (IB_PORT_CAP_HAS_TRAP | IB_PORT_CAP_HAS_SL_MAP | IB_PORT_CAP_HAS_LED_INFO |                              \
     IB_PORT_CAP_HAS_SYS_IMG_GUID | IB_PORT_CAP_HAS_EXT_SPEEDS | IB_PORT_CAP_HAS_CAP_MASK2 |                 \
     IB_PORT_CAP_HAS_CAP_NTC | IB_PORT_CAP_HAS_OTHER_LOCAL_CHANGES_NTC)

static struct packet *build_packet(const struct arena *arena, const struct mad_address *address,
                                   const void *mad)
{
    struct packet *packet = packet_new(MAD_BYTES, true);
    struct headers *headers = &packet->headers;
    const struct port_info *port = fabric_port(arena, address->port);
    bool is_smp = mad_class_is_smp(((const struct umad_hdr *)mad)->mgmt_class);

    memcpy(packet->payload, mad, MAD_BYTES);
    *headers = (struct headers){
        .dlid = address->lid,
        .slid = port->lid | (address->path_bits & ((1U << port->lmc) - 1)),
        .sl = address->sl & 15,
        .vl = is_smp ? VL_MANAGEMENT : 0,
        .transport = TRANSPORT_UD,
        .operation = OP_SEND_ONLY,
        .pkey = is_smp ? IB_DEFAULT_PKEY : port_pkey(arena, address->port, address->pkey_index),
        .dest_qp = is_smp ? 0 : address->qpn & 0xffffff,
        .src_qp = !is_smp,
        .qkey = is_smp ? 0 : UMAD_QKEY,
        .has_grh = address->has_grh && !is_smp,
    };
    if (headers->has_grh) {
        headers->grh = (struct global_route){.flow_label = address->flow_label & 0xfffff,
                                             .traffic_class = address->traffic_class,
                                             .hop_limit = address->hop_limit};
        port_gid(arena, address->port, address->gid_index, headers->grh.sgid);
        memcpy(headers->grh.dgid, address->gid, sizeof(address->gid));
    }
    return packet;
}

/* Takes the packet, unless this node is the end of its way. */
static bool pass_on(struct agents *agents, uint32_t port, bool starting, struct packet *packet)
{
    struct emu *emu = agents->emu;
    uint32_t next, end_port = end_port_of(&emu->arena, port);

    switch (smp_step(&emu->arena, port, starting, (struct umad_smp *)packet->payload, &next)) {
    case SMP_ARRIVED:
        return false;
    case SMP_DISCARD:
        packet_free(packet);
        break;
    case SMP_LEAVE_BY_PORT:
        packet->headers.dlid = packet->headers.slid = LID_PERMISSIVE;
        fabric_send(emu->fabric, next, packet);
        break;
    case SMP_LEAVE_BY_LID:
        packet->headers.dlid = (uint16_t)next;
        packet->headers.slid = fabric_port(&emu->arena, end_port)->lid;
        fabric_send(emu->fabric, end_port, packet);
        break;
    }
    return true;
}

void agents_send(struct agents *agents, const struct mad_address *address, const void *mad)
{
    struct packet *packet = build_packet(&agents->emu->arena, address, mad);
    const struct umad_smp *smp = mad;

    if (smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE || smp_starts_by_lid(smp)) {
        fabric_send(agents->emu->fabric, address->port, packet);
    } else if (!pass_on(agents, address->port, true, packet)) {
        packet->source_port = address->port;
        packet->headers.dlid = packet->headers.slid = LID_PERMISSIVE;
        g_queue_push_tail(&agents->local, packet);
        if (!timer_running(&agents->local_timer))
            timer_start(agents->emu->clock, &agents->local_timer, 0);
    }
}

static struct mad_address sender_of(const struct arena *arena, uint32_t end_port,
                                    const struct headers *headers)
{
    struct mad_address from = {
        .port = end_port,
        .path_bits = (uint8_t)(headers->dlid & ((1U << fabric_port(arena, end_port)->lmc) - 1)),
        .sl = headers->sl,
        .lid = headers->slid,
        .qpn = headers->src_qp,
        .qkey = headers->qkey,
        .has_grh = headers->has_grh,
    };

    if (!headers->has_grh)
        return from;
    memcpy(from.gid, headers->grh.sgid, sizeof(from.gid));
    from.hop_limit = UINT8_MAX;
    from.traffic_class = headers->grh.traffic_class;
    from.flow_label = headers->grh.flow_label;
    for (unsigned index = 0; index < PORT_GIDS; index++) {
        uint8_t gid[16];
        port_gid(arena, end_port, index, gid);
        if (memcmp(gid, headers->grh.dgid, sizeof(gid)) == 0)
            from.gid_index = (uint8_t)index;
    }
    return from;
}

/* QP1 belongs to every partition of its port. */
static bool keys_fit(struct emu *emu, const struct headers *headers, struct mad_address *from)
{
    int index = find_pkey_index(&emu->arena, from->port, headers->pkey);
    bool pkey_fits =
        index >= 0 && pkeys_match(headers->pkey, port_pkey(&emu->arena, from->port, (unsigned)index));

    if (pkey_fits && headers->qkey == UMAD_QKEY) {
        from->pkey_index = (uint16_t)index;
        return true;
    }
    (pkey_fits ? fabric_count_qkey_violation : fabric_count_pkey_violation)(emu->fabric, from->port, headers);
    g_autofree char *name = topology_port_name(emu->topology, from->port);
    journal_add(emu->journal, JOURNAL_DROP, JOURNAL_NO_HOST, 0,
                "%s QP 1: dropped a MAD from LID %u: bad %s %#x", name, headers->slid,
                pkey_fits ? "Q_Key" : "P_Key", pkey_fits ? headers->qkey : headers->pkey);
    return false;
}

static void accept_mad(struct agents *agents, uint32_t arrival, bool remote, const struct packet *packet)
{
    const struct arena *arena = &agents->emu->arena;
    struct mad_address from = sender_of(arena, end_port_of(arena, arrival), &packet->headers);
    struct umad_packet mad = {};
    struct umad_hdr *header = &mad.mad_hdr;

    memcpy(&mad, packet->payload, packet->payload_bytes);
    bool is_smp = mad_class_is_smp(header->mgmt_class);
    if (header->base_version != UMAD_BASE_VERSION || is_smp != (packet->headers.dest_qp == 0) ||
        (is_smp ? packet->headers.src_qp != 0 : !keys_fit(agents->emu, &packet->headers, &from)))
        return;
    if (is_smp && sma_takes((void *)&mad)) {
        if (sma_handle(agents, arrival, remote, &from, (void *)&mad))
            agents_send(agents, &from, &mad);
    } else if (is_smp && header->method == UMAD_METHOD_TRAP_REPRESS) {
        trap_repress(agents->traps, from.port, header->tid);
    } else if (header->mgmt_class == UMAD_CLASS_PERF_MGMT && mad_is_get_or_set(header)) {
        pma_handle(agents, from.port, (void *)&mad);
        agents_send(agents, &from, &mad);
    } else if (agents->sink) {
        agents->sink->receive(agents->sink, &from, &mad);
    }
}

static void on_local(struct timer *timer)
{
    struct agents *agents = container_of(timer, struct agents, local_timer);
    struct packet *packet = g_queue_pop_head(&agents->local);

    if (agents->local.length)
        timer_start(agents->emu->clock, timer, 0);
    accept_mad(agents, packet->source_port, false, packet);
    packet_free(packet);
}

static void on_packet(struct endpoint *endpoint, uint32_t port, struct packet *packet)
{
    struct agents *agents = container_of(endpoint, struct agents, endpoint);
    const struct headers *headers = &packet->headers;
    bool is_mad = packet->payload && packet->payload_bytes <= MAD_BYTES && headers->transport == TRANSPORT_UD;

    if (is_mad && headers->dest_qp == 0) {
        is_mad = headers->src_qp == 0 && packet->payload_bytes == MAD_BYTES;
        if (is_mad && ((struct umad_hdr *)packet->payload)->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
            pass_on(agents, port, false, packet))
            return;
    }
    if (is_mad)
        accept_mad(agents, port, packet->source_port != port, packet);
    packet_free(packet);
}

void agents_attach(struct agents *agents, struct mad_sink *sink)
{
    agents->sink = sink;
}

void agents_set_is_sm(struct agents *agents, uint32_t index, bool is_sm)
{
    struct port_info *port = fabric_port(&agents->emu->arena, index);
    uint32_t bit = be32toh(IB_PORT_CAP_IS_SM);

    if (is_sm == ((port->capabilities & bit) != 0))
        return;
    port->capabilities ^= bit;
    fabric_port_changed(agents->emu->fabric, index, PORT_CHANGED_CAPABILITIES);
}

static void describe_node(struct emu *emu, uint32_t index)
{
    const struct topo_node *planned = &emu->topology->nodes[index];
    struct node_info *node = fabric_node(&emu->arena, index);
    __be32 capabilities = emu->options.fabric.roce ? IB_PORT_CAP_HAS_COM_MGT
                          : node->is_switch        ? COMMON_CAPABILITIES
                                                   : COMMON_CAPABILITIES | ADAPTER_CAPABILITIES;

    node->type = node->is_switch                ? IB_NODE_TYPE_SWITCH
                 : planned->kind == TOPO_ROUTER ? IB_NODE_TYPE_ROUTER
                                                : IB_NODE_TYPE_CA;
    node->vendor_id = planned->vendor_id & 0xffffff;
    node->device_id = planned->device_id;
    node->enhanced_port0 = planned->enhanced_port0;
    for (unsigned number = !node->is_switch; number <= (node->is_switch ? 0 : node->port_count); number++)
        fabric_port(&emu->arena, node->first_port + number)->capabilities |= be32toh(capabilities);
}

struct agents *agents_new(struct emu *emu)
{
    struct agents *agents = g_new0(struct agents, 1);

    agents->emu = emu;
    agents->endpoint.receive = on_packet;
    agents->local_timer.fire = on_local;
    agents->traps = traps_new(agents);
    for (uint32_t node = 0; node < emu->topology->node_count; node++)
        describe_node(emu, node);
    fabric_attach(emu->fabric, ENDPOINT_MANAGEMENT, &agents->endpoint);
    return agents;
}

void agents_free(struct agents *agents)
{
    timer_stop(agents->emu->clock, &agents->local_timer);
    timer_stop(agents->emu->clock, &agents->link_timer);
    g_queue_clear_full(&agents->local, (GDestroyNotify)packet_free);
    g_queue_clear(&agents->link_orders);
    traps_free(agents->traps);
    g_free(agents);
}
