/* The subnet management agent: M_Key checks, and Sets of all but PortInfo. */
#include "emu/agents/agents_private.h"

static uint16_t set_switch_info(struct emu *emu, const struct sma_target *target, struct switch_info *info,
                                const ib_switch_info_t *wanted)
{
    if (be16toh(wanted->lin_top) >= LID_MULTICAST_FIRST)
        return UMAD_STATUS_INVALID_ATTR_VALUE;
    info->linear_top = be16toh(wanted->lin_top);
    info->multicast_top = be16toh(wanted->mcast_top);
    info->default_port = wanted->def_port;
    info->default_multicast_port = wanted->def_mcast_pri_port;
    info->default_multicast_other_port = wanted->def_mcast_not_port;
    info->life_time = wanted->life_state >> 3;
    /* Writing 1 clears it. */
    if (wanted->life_state & IB_SWITCH_PSC)
        info->port_state_change = false;
    fabric_port_changed(emu->fabric, target->port, 0);
    return UMAD_STATUS_SUCCESS;
}

static void set_pkeys(struct emu *emu, const struct sma_target *target, const __be16 *wanted)
{
    unsigned first = target->block * PKEY_BLOCK_KEYS;
    unsigned count = MIN(PKEY_BLOCK_KEYS, port_pkey_capacity(&emu->arena, target->port) - first);
    uint16_t pkeys[PKEY_BLOCK_KEYS];

    for (unsigned i = 0; i < count; i++)
        pkeys[i] = be16toh(wanted[i]);
    fabric_set_pkeys(emu->fabric, target->port, first, pkeys, count);
}

static void set_sl_to_vl(struct emu *emu, const struct sma_target *target, const struct node_info *node,
                         const ib_slvl_table_t *wanted)
{
    uint32_t last_port = target->all_outputs ? node->first_port + node->port_count : target->port;
    unsigned last_input = target->all_inputs ? node->port_count : target->input;
    uint8_t vls[SERVICE_LEVELS];

    for (unsigned sl = 0; sl < SERVICE_LEVELS; sl++)
        vls[sl] = ib_slvl_table_get(wanted, (uint8_t)sl);
    for (uint32_t port = target->all_outputs ? node->first_port : target->port; port <= last_port; port++)
        for (unsigned input = target->all_inputs ? 0 : target->input; input <= last_input; input++)
            fabric_set_sl_to_vl(emu->fabric, port, input, vls);
}

static void set_vl_arbitration(struct emu *emu, const struct sma_target *target,
                               const ib_vl_arb_element_t *wanted)
{
    struct vl_arbitration table = *port_vl_arbitration(&emu->arena, target->port);
    struct vl_weight *weights = target->block == VL_ARBITRATION_LOW_BLOCK ? table.low : table.high;

    for (unsigned i = 0; i < VL_ARBITRATION_ENTRIES; i++)
        weights[i] = (struct vl_weight){wanted[i].vl & 15, wanted[i].weight};
    fabric_set_vl_arbitration(emu->fabric, target->port, &table);
}

static uint16_t set_attribute(struct agents *agents, const struct sma_target *target, uint32_t reply_port,
                              const void *data)
{
    struct emu *emu = agents->emu;
    uint32_t node_index = fabric_port(&emu->arena, target->port)->node;
    struct node_info *node = fabric_node(&emu->arena, node_index);
    unsigned first;

    switch (target->attribute) {
    case UMAD_SM_ATTR_PORT_INFO:
        return sma_set_port_info(agents, target->port, reply_port, data);
    case UMAD_SM_ATTR_MLNX_EXT_PORT_INFO:
        return sma_set_vendor_port_info(agents, target->port, data);
    case UMAD_SM_ATTR_SWITCH_INFO:
        return set_switch_info(emu, target, &node->switch_info, data);
    case UMAD_SM_ATTR_NODE_DESC:
        memcpy(node->description, data, sizeof(node->description));
        trap_local_change(agents->traps, target->port, TRAP_144_MASK_NODE_DESCRIPTION_CHANGE);
        break;
    case UMAD_SM_ATTR_GUID_INFO:
        for (unsigned i = 1; i < PORT_GIDS && !node->is_switch; i++)
            fabric_set_guid(emu->fabric, target->port, i, be64toh(((const __be64 *)data)[i]));
        break;
    case UMAD_SM_ATTR_PKEY_TABLE:
        set_pkeys(emu, target, data);
        break;
    case UMAD_SM_ATTR_SLVL_TABLE:
        set_sl_to_vl(emu, target, node, data);
        break;
    case UMAD_SM_ATTR_VL_ARB_TABLE:
        set_vl_arbitration(emu, target, data);
        break;
    case UMAD_SM_ATTR_LINEAR_FT:
        first = target->block * LINEAR_BLOCK_LIDS;
        memcpy(fabric_edit_routes(emu->fabric, node_index, first + LINEAR_BLOCK_LIDS) + first, data,
               LINEAR_BLOCK_LIDS);
        break;
    case UMAD_SM_ATTR_MCAST_FT:
        first = LID_MULTICAST_FIRST + target->block * MULTICAST_BLOCK_LIDS;
        for (unsigned i = 0; i < MULTICAST_BLOCK_LIDS; i++)
            fabric_set_multicast_mask(emu->fabric, node_index, first + i, target->position,
                                      be16toh(((const __be16 *)data)[i]));
        break;
    case UMAD_SM_ATTR_LED_INFO:
        node->led_on = *(const uint8_t *)data >> 7;
        break;
    default:
        return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    }
    return UMAD_STATUS_SUCCESS;
}

static void report_bad_mkey(struct agents *agents, const struct mad_address *from, const struct umad_smp *smp)
{
    struct emu *emu = agents->emu;
    g_autofree char *name = topology_port_name(emu->topology, from->port);
    ib_mad_notice_attr_t notice = {.data_details.ntc_256 = {.lid = htobe16(from->lid),
                                                            .method = smp->method,
                                                            .attr_id = smp->attr_id,
                                                            .attr_mod = smp->attr_mod,
                                                            .mkey = smp->mkey}};

    if (smp->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE) {
        enum {
            IS_DIRECTED = 0x80,
            TRUNCATED = 0x40,
            ROOM = sizeof(notice.data_details.ntc_256.dr_rtn_path)
        };
        notice.data_details.ntc_256.dr_slid = smp->dr_slid;
        notice.data_details.ntc_256.dr_trunc_hop =
            IS_DIRECTED | (smp->hop_cnt < ROOM ? smp->hop_cnt : TRUNCATED | (ROOM - 1));
        memcpy(notice.data_details.ntc_256.dr_rtn_path, smp->return_path, ROOM);
    }
    trap_raise(agents->traps, from->port, IB_NOTICE_TYPE_SECURITY, UMAD_SM_BAD_MKEY_TRAP, &notice);
    journal_add(emu->journal, JOURNAL_DROP, JOURNAL_NO_HOST, 0, "%s: dropped an SMP with the wrong M_Key",
                name);
}

/* IBA 14.2.4. A failed check starts the lease; if no good key comes in time, anyone may read the M_Key. */
static bool mkey_allows(struct agents *agents, const struct mad_address *from, const struct umad_smp *smp)
{
    struct port_info *port = fabric_port(&agents->emu->arena, from->port);
    uint64_t now_ns = clock_now_ns(agents->emu->clock);

    if (port->mkey_lease_end_ns && now_ns >= port->mkey_lease_end_ns) {
        port->mkey_protection = 0;
        port->mkey_lease_end_ns = 0;
    }
    if (!port->mkey || be64toh(smp->mkey) == port->mkey) {
        port->mkey_lease_end_ns = 0;
        return true;
    }
    if (smp->method == UMAD_METHOD_GET && port->mkey_protection < 2)
        return true;
    port->mkey_violations += port->mkey_violations < UINT16_MAX;
    if (port->mkey_lease_s && !port->mkey_lease_end_ns)
        port->mkey_lease_end_ns = now_ns + port->mkey_lease_s * NS_PER_S;
    report_bad_mkey(agents, from, smp);
    return false;
}

bool sma_handle(struct agents *agents, uint32_t arrival, bool remote, const struct mad_address *from,
                struct umad_smp *smp)
{
    const struct arena *arena = &agents->emu->arena;
    const struct port_info *port = fabric_port(arena, from->port);
    struct sma_target target;

    if (smp->class_version != 1) {
        mad_make_response((void *)smp, UMAD_STATUS_BAD_VERSION);
        return true;
    }
    if (!mkey_allows(agents, from, smp))
        return false;
    bool hides_mkey = port->mkey_protection && port->mkey && be64toh(smp->mkey) != port->mkey;
    uint16_t status = sma_resolve(arena, arrival, be16toh(smp->attr_id), be32toh(smp->attr_mod), &target);
    if (status) {
        memset(smp->data, 0, sizeof(smp->data));
    } else {
        if (smp->method == UMAD_METHOD_SET)
            status = set_attribute(agents, &target, remote ? arrival : IB_NONE, smp->data);
        sma_read(arena, &target, smp->data);
        if (hides_mkey && target.attribute == UMAD_SM_ATTR_PORT_INFO)
            ((ib_port_info_t *)smp->data)->m_key = 0;
    }
    mad_make_response((void *)smp, status);
    return true;
}
