#include "emu/agents/shared/sma_get.h"

enum {
    REVISION = 0xa0,
    RESPONSE_TIME = 16, /* 4.096 us times two to this power. */
    /* Newer than opensm's header; the values are those of rdma-core's libibmad. */
    CAP2_NDR = 0x0400,
    CAP2_EXT_SPEEDS_2 = 0x0800,
    CAP2_XDR = 0x1000,
    SWITCH_ENFORCES_BOTH_WAYS_AND_FILTERS = 0xf0,
    SWITCH_ENHANCED_PORT0 = 0x08,
    SWITCH_OPTIMIZED_SL_TO_VL = 0x01,
};

static const struct node_info *node_of(const struct arena *arena, uint32_t port)
{
    return fabric_node(arena, fabric_port(arena, port)->node);
}

unsigned port_pkey_capacity(const struct arena *arena, uint32_t port)
{
    if (!node_of(arena, port)->is_switch)
        return PORT_PKEYS;
    return fabric_port(arena, port)->number ? SWITCH_PORT_PKEYS : SWITCH_PKEYS;
}

__be16 port_capabilities2(void)
{
    return IB_PORT_CAP2_IS_SET_NODE_DESC_SUPPORTED | IB_PORT_CAP2_IS_LINK_WIDTH_2X_SUPPORTED |
           IB_PORT_CAP2_IS_LINK_SPEED_HDR_SUPPORTED | htobe16(CAP2_NDR | CAP2_EXT_SPEEDS_2 | CAP2_XDR);
}

static bool select_port(const struct node_info *node, unsigned number, struct sma_target *target)
{
    if (node->is_switch || number)
        target->port = node->first_port + number;
    return number <= node->port_count;
}

static bool modifier_valid(const struct arena *arena, uint32_t modifier, struct sma_target *target)
{
    const struct node_info *node = node_of(arena, target->arrival);
    /* On an adapter, only PortInfo and its like can name a port. */
    uint32_t on_switch = node->is_switch ? modifier : 0;

    switch (target->attribute) {
    case UMAD_SM_ATTR_PORT_INFO:
    case UMAD_SM_ATTR_MLNX_EXT_PORT_INFO:
        return select_port(node, modifier & 0x7fffffff, target);
    case UMAD_SM_ATTR_GUID_INFO:
        return modifier == 0;
    case UMAD_SM_ATTR_PKEY_TABLE:
        target->block = modifier & 0xffff;
        return select_port(node, on_switch >> 16, target) &&
               target->block * PKEY_BLOCK_KEYS < port_pkey_capacity(arena, target->port);
    case UMAD_SM_ATTR_SLVL_TABLE:
        target->all_outputs = on_switch >> 16 & 1;
        target->all_inputs = on_switch >> 17 & 1;
        target->input = on_switch >> 8 & 0xff;
        return select_port(node, on_switch & 0xff, target) && target->input <= node->port_count;
    case UMAD_SM_ATTR_VL_ARB_TABLE:
        target->block = modifier >> 16;
        return select_port(node, on_switch & 0xffff, target) &&
               (target->block == VL_ARBITRATION_LOW_BLOCK || target->block == VL_ARBITRATION_HIGH_BLOCK);
    case UMAD_SM_ATTR_LINEAR_FT:
        target->block = modifier;
        return modifier < LID_MULTICAST_FIRST / LINEAR_BLOCK_LIDS;
    case UMAD_SM_ATTR_MCAST_FT:
        target->block = modifier & IB_MCAST_BLOCK_ID_MASK_HO;
        target->position = modifier >> IB_MCAST_POSITION_SHIFT;
        return target->block < SWITCH_MULTICAST_LIDS / MULTICAST_BLOCK_LIDS &&
               target->position <= node->port_count / 16U;
    default:
        return true;
    }
}

static void read_node_description(const struct arena *arena, const struct sma_target *target, void *data)
{
    memcpy(data, node_of(arena, target->port)->description, UMAD_LEN_SMP_DATA);
}

static void read_node_info(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct node_info *node = node_of(arena, target->port);

    *(ib_node_info_t *)data = (ib_node_info_t){
        .base_version = UMAD_BASE_VERSION,
        .class_version = 1,
        .node_type = node->type,
        .num_ports = node->port_count,
        .sys_guid = htobe64(node->system_guid),
        .node_guid = htobe64(node->guid),
        .port_guid = htobe64(fabric_port(arena, target->port)->guid),
        .partition_cap = htobe16((uint16_t)port_pkey_capacity(arena, target->port)),
        .device_id = htobe16(node->device_id),
        .revision = htobe32(REVISION),
        .port_num_vendor_id =
            htobe32((uint32_t)fabric_port(arena, target->arrival)->number << 24 | node->vendor_id),
    };
}

static void read_switch_info(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct node_info *node = node_of(arena, target->port);
    const struct switch_info *info = &node->switch_info;

    *(ib_switch_info_t *)data = (ib_switch_info_t){
        .lin_cap = htobe16(LID_MULTICAST_FIRST),
        .mcast_cap = htobe16(SWITCH_MULTICAST_LIDS),
        .lin_top = htobe16(info->linear_top),
        .def_port = info->default_port,
        .def_mcast_pri_port = info->default_multicast_port,
        .def_mcast_not_port = info->default_multicast_other_port,
        .life_state = (uint8_t)(info->life_time << 3 | (info->port_state_change ? IB_SWITCH_PSC : 0) |
                                SWITCH_OPTIMIZED_SL_TO_VL),
        .enforce_cap = htobe16(SWITCH_PORT_PKEYS),
        .flags = SWITCH_ENFORCES_BOTH_WAYS_AND_FILTERS | (node->enhanced_port0 ? SWITCH_ENHANCED_PORT0 : 0),
        .mcast_top = htobe16(info->multicast_top),
    };
}

static void read_guids(const struct arena *arena, const struct sma_target *target, void *data)
{
    for (unsigned i = 0; i < PORT_GIDS; i++)
        ((__be64 *)data)[i] = htobe64(port_guid(arena, target->port, i));
}

/* Each generation of speeds has fields of its own. A faster link shows the best that the older ones know. */
static void put_speeds(const struct port_info *port, ib_port_info_t *info)
{
    unsigned speed = port->rate.speed, supported = port->speeds_supported, enabled = port->speeds_enabled;
    unsigned active = 1U << (speed > SPEED_QDR ? SPEED_QDR : speed);
    unsigned extended = speed < SPEED_FDR ? 0 : 1U << ((speed > SPEED_NDR ? SPEED_NDR : speed) - SPEED_FDR);

    info->state_info1 |= (uint8_t)((supported & 7) << 4);
    info->link_speed = (uint8_t)(active << 4 | (enabled & 7));
    info->link_speed_ext = (uint8_t)(extended << 4 | (supported >> SPEED_FDR & 15));
    info->link_speed_ext_enabled = enabled >> SPEED_FDR & 15;
    info->link_rt_latency = htobe32((uint32_t)(speed == SPEED_XDR) << SPEED_EXT2_ACTIVE_SHIFT |
                                    (supported >> SPEED_XDR & 1) << SPEED_EXT2_SUPPORTED_SHIFT |
                                    (enabled >> SPEED_XDR & 1) << SPEED_EXT2_ENABLED_SHIFT);
}

/* 1, 2, 4, 8 and 15 lanes are 1 to 5. */
static unsigned vl_code(unsigned count)
{
    return count > 8 ? 5 : count > 4 ? 4 : count > 2 ? 3 : count;
}

static void read_port_info(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct port_info *port = fabric_port(arena, target->port);
    ib_port_info_t *info = data;

    *info = (ib_port_info_t){
        .local_port_num = fabric_port(arena, target->arrival)->number,
        .link_width_enabled = port->widths_enabled,
        .link_width_supported = port->widths_supported,
        .link_width_active = link_width_bit(port->rate.lanes),
        .state_info1 = port->state,
        .state_info2 = (uint8_t)(port->phys_state << 4 |
                                 (port->link_down_default ? port->link_down_default : PHYS_POLLING)),
        .mtu_smsl = (uint8_t)(port->mtu << 4),
        .vl_cap = (uint8_t)(vl_code(DATA_VLS) << 4),
        .vl_high_limit = port->vl_high_limit,
        .vl_arb_high_cap = VL_ARBITRATION_ENTRIES,
        .vl_arb_low_cap = VL_ARBITRATION_ENTRIES,
        .mtu_cap = (uint8_t)(port->init_type_reply << 4 | port->mtu_cap),
        .vl_stall_life = (uint8_t)(port->vl_stall_count << 5 | port->hoq_life),
        .vl_enforce = (uint8_t)(vl_code(port->operational_vls) << 4 | port->enforces_inbound << 3 |
                                port->enforces_outbound << 2 | port->filters_raw_inbound << 1 |
                                port->filters_raw_outbound),
        .error_threshold = (uint8_t)(port->local_phy_errors << 4 | port->overrun_errors),
    };
    put_speeds(port, info);
    if (end_port_of(arena, target->port) != target->port)
        return;
    info->m_key = htobe64(port->mkey);
    info->subnet_prefix = htobe64(port->gid_prefix);
    info->base_lid = htobe16(port->lid);
    info->master_sm_base_lid = htobe16(port->sm_lid);
    info->capability_mask = htobe32(port->capabilities);
    info->capability_mask2 = port_capabilities2();
    info->m_key_lease_period = htobe16(port->mkey_lease_s);
    info->mkey_lmc = (uint8_t)(port->mkey_protection << IB_PORT_MPB_SHIFT | port->lmc);
    info->mtu_smsl |= port->sm_sl;
    info->m_key_violations = htobe16(port->mkey_violations);
    info->p_key_violations = htobe16(port->pkey_violations);
    info->q_key_violations = htobe16(port->qkey_violations);
    info->guid_cap = port->number ? PORT_GIDS : 1;
    info->subnet_timeout = port->subnet_timeout;
    info->resp_time_value = RESPONSE_TIME;
}

/* FDR10 is Mellanox's own: PortInfo calls it QDR. */
static void read_vendor_port_info(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct port_info *port = fabric_port(arena, target->port);

    *(ib_mlnx_ext_port_info_t *)data = (ib_mlnx_ext_port_info_t){
        .link_speed_supported = port->speeds_supported >> SPEED_FDR10 & 1,
        .link_speed_enabled = port->speeds_enabled >> SPEED_FDR10 & 1,
        .link_speed_active = port->rate.speed == SPEED_FDR10,
    };
}

static void read_pkeys(const struct arena *arena, const struct sma_target *target, void *data)
{
    for (unsigned i = 0; i < PKEY_BLOCK_KEYS; i++)
        ((__be16 *)data)[i] = htobe16(port_pkey(arena, target->port, target->block * PKEY_BLOCK_KEYS + i));
}

static void read_sl_to_vl(const struct arena *arena, const struct sma_target *target, void *data)
{
    for (unsigned sl = 0; sl < SERVICE_LEVELS; sl++)
        ib_slvl_table_set(data, (uint8_t)sl, port_sl_to_vl(arena, target->port, target->input, sl));
}

static void read_vl_arbitration(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct vl_arbitration *table = port_vl_arbitration(arena, target->port);

    static_assert(sizeof(struct vl_weight) == sizeof(ib_vl_arb_element_t), "kept as on the wire");
    memcpy(data, target->block == VL_ARBITRATION_LOW_BLOCK ? table->low : table->high, sizeof(table->low));
}

static void read_linear_table(const struct arena *arena, const struct sma_target *target, void *data)
{
    const struct node_info *node = node_of(arena, target->port);

    for (unsigned i = 0; i < LINEAR_BLOCK_LIDS; i++)
        ((uint8_t *)data)[i] = switch_route(arena, node, target->block * LINEAR_BLOCK_LIDS + i);
}

static void read_multicast_table(const struct arena *arena, const struct sma_target *target, void *data)
{
    unsigned first_lid = LID_MULTICAST_FIRST + target->block * MULTICAST_BLOCK_LIDS;

    for (unsigned i = 0; i < MULTICAST_BLOCK_LIDS; i++)
        ((__be16 *)data)[i] = htobe16(
            switch_multicast_mask(arena, node_of(arena, target->port), first_lid + i, target->position));
}

static void read_led(const struct arena *arena, const struct sma_target *target, void *data)
{
    *(uint8_t *)data = (uint8_t)(node_of(arena, target->port)->led_on << 7);
}

static const struct attribute {
    uint16_t id;
    bool switch_only;
    void (*read)(const struct arena *arena, const struct sma_target *target, void *data);
} attributes[] = {
    {UMAD_SM_ATTR_PORT_INFO, false, read_port_info},
    {UMAD_SM_ATTR_NODE_INFO, false, read_node_info},
    {UMAD_SM_ATTR_NODE_DESC, false, read_node_description},
    {UMAD_SM_ATTR_PKEY_TABLE, false, read_pkeys},
    {UMAD_SM_ATTR_LINEAR_FT, true, read_linear_table},
    {UMAD_SM_ATTR_SWITCH_INFO, true, read_switch_info},
    {UMAD_SM_ATTR_MCAST_FT, true, read_multicast_table},
    {UMAD_SM_ATTR_GUID_INFO, false, read_guids},
    {UMAD_SM_ATTR_SLVL_TABLE, false, read_sl_to_vl},
    {UMAD_SM_ATTR_VL_ARB_TABLE, false, read_vl_arbitration},
    {UMAD_SM_ATTR_LED_INFO, false, read_led},
    {UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, false, read_vendor_port_info},
};

static const struct attribute *find_attribute(uint16_t id)
{
    for (size_t i = 0; i < sizeof(attributes) / sizeof(attributes[0]); i++)
        if (attributes[i].id == id)
            return &attributes[i];
    return nullptr;
}

uint16_t sma_resolve(const struct arena *arena, uint32_t arrival, uint16_t attribute, uint32_t modifier,
                     struct sma_target *target)
{
    const struct attribute *known = find_attribute(attribute);

    *target = (struct sma_target){attribute, arrival, end_port_of(arena, arrival)};
    if (!known || (known->switch_only && !node_of(arena, arrival)->is_switch))
        return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    return modifier_valid(arena, modifier, target) ? UMAD_STATUS_SUCCESS : UMAD_STATUS_INVALID_ATTR_VALUE;
}

void sma_read(const struct arena *arena, const struct sma_target *target, void *data)
{
    memset(data, 0, UMAD_LEN_SMP_DATA);
    find_attribute(target->attribute)->read(arena, target, data);
}

uint16_t sma_get(const struct arena *arena, uint32_t arrival, uint16_t attribute, uint32_t modifier,
                 void *data)
{
    struct sma_target target;
    uint16_t status = sma_resolve(arena, arrival, attribute, modifier, &target);

    if (status)
        memset(data, 0, UMAD_LEN_SMP_DATA);
    else
        sma_read(arena, &target, data);
    return status;
}
