/* Sets of PortInfo. */
#include "emu/agents/agents_private.h"

/* Long enough for a response to cross the link, when wires take time. */
#define LINK_ORDER_DELAY_NS (100 * NS_PER_US)

/* A field of LinkSpeedEnabled's kind: it stands for `count` of our speeds, from `first` on. */
struct speed_field {
    unsigned first, count;
    unsigned all, none; /* The values that mean all supported speeds, and none. */
};

static bool enable_speeds(const struct port_info *port, struct speed_field field, unsigned value,
                          uint16_t *enabled)
{
    unsigned mask = ((1U << field.count) - 1) << field.first, supported = port->speeds_supported & mask;

    if (!value)
        return true;
    unsigned wanted = value == field.all ? mask : value == field.none ? 0 : value << field.first;
    *enabled = (uint16_t)((*enabled & ~mask) | (wanted & supported));
    return value == field.all || value == field.none || wanted & supported;
}

static bool wanted_speeds(const struct port_info *port, const ib_port_info_t *wanted, uint16_t *enabled)
{
    *enabled = port->speeds_enabled;
    return enable_speeds(port, (struct speed_field){SPEED_SDR, 3, IB_LINK_SPEED_SET_LSS},
                         ib_port_info_get_link_speed_enabled(wanted), enabled) &&
           enable_speeds(
               port,
               (struct speed_field){SPEED_FDR, 4, IB_LINK_SPEED_EXT_SET_LSES, IB_LINK_SPEED_EXT_DISABLE},
               ib_port_info_get_link_speed_ext_enabled(wanted), enabled) &&
           enable_speeds(port, (struct speed_field){SPEED_XDR, 1, 7, 6},
                         be32toh(wanted->link_rt_latency) >> SPEED_EXT2_ENABLED_SHIFT & 7, enabled);
}

static bool fields_valid(const struct port_info *port, bool is_end_port, const ib_port_info_t *wanted)
{
    unsigned state = ib_port_info_get_port_state(wanted), physical = ib_port_info_get_port_phys_state(wanted);

    /* Armed follows Init and Active follows Armed. Init cannot be asked for. */
    if (state > PORT_DOWN && (state == PORT_INIT || state > PORT_ACTIVE || state != port->state + 1U))
        return false;
    if (is_end_port && (be16toh(wanted->base_lid) >= LID_MULTICAST_FIRST ||
                        be16toh(wanted->master_sm_base_lid) >= LID_MULTICAST_FIRST))
        return false;
    return physical <= PHYS_DISABLED && (!physical || state <= PORT_DOWN) &&
           ib_port_info_get_link_down_def_state(wanted) <= PHYS_POLLING &&
           (!wanted->link_width_enabled || wanted->link_width_enabled & port->widths_supported) &&
           ib_port_info_get_neighbor_mtu(wanted) <= IB_MTU_LEN_4096 && ib_port_info_get_op_vls(wanted) <= 5;
}

/* Returns the changes that programs hear of. */
static unsigned set_addresses(struct port_info *port, const ib_port_info_t *wanted)
{
    const struct port_info before = *port;

    port->mkey = be64toh(wanted->m_key);
    port->mkey_lease_s = be16toh(wanted->m_key_lease_period);
    port->mkey_protection = ib_port_info_get_mpb(wanted);
    port->gid_prefix = be64toh(wanted->subnet_prefix);
    port->lid = be16toh(wanted->base_lid);
    port->lmc = ib_port_info_get_lmc(wanted);
    port->sm_lid = be16toh(wanted->master_sm_base_lid);
    port->sm_sl = ib_port_info_get_master_smsl(wanted);
    port->subnet_timeout = ib_port_info_get_timeout(wanted);
    port->init_type_reply = wanted->mtu_cap >> 4;
    /* A counter can only be cleared. */
    port->mkey_violations = wanted->m_key_violations ? port->mkey_violations : 0;
    port->pkey_violations = wanted->p_key_violations ? port->pkey_violations : 0;
    port->qkey_violations = wanted->q_key_violations ? port->qkey_violations : 0;
    return (port->lid != before.lid || port->lmc != before.lmc ? PORT_CHANGED_LID : 0) |
           (port->gid_prefix != before.gid_prefix ? PORT_CHANGED_GIDS : 0) |
           (port->sm_lid != before.sm_lid || port->sm_sl != before.sm_sl ? PORT_CHANGED_SM : 0) |
           (ib_port_info_get_client_rereg(wanted) ? PORT_CHANGED_REREGISTER : 0);
}

static void set_link_fields(struct port_info *port, bool is_end_port, const ib_port_info_t *wanted)
{
    unsigned mtu = ib_port_info_get_neighbor_mtu(wanted), vls = ib_port_info_get_op_vls(wanted);

    if (wanted->link_width_enabled)
        port->widths_enabled = wanted->link_width_enabled & port->widths_supported;
    if (ib_port_info_get_link_down_def_state(wanted))
        port->link_down_default = ib_port_info_get_link_down_def_state(wanted);
    if (mtu)
        port->mtu = (uint8_t)MIN(mtu, port->mtu_cap);
    if (vls)
        port->operational_vls = (uint8_t)MIN(1U << (vls - 1), DATA_VLS);
    port->vl_high_limit = wanted->vl_high_limit;
    port->local_phy_errors = ib_port_info_get_local_phy_err_thd(wanted);
    port->overrun_errors = ib_port_info_get_overrun_err_thd(wanted);
    if (is_end_port)
        return;
    port->hoq_life = ib_port_info_get_hoq_lifetime(wanted);
    port->vl_stall_count = ib_port_info_get_vl_stall_count(wanted);
    port->enforces_inbound = wanted->vl_enforce & 8;
    port->enforces_outbound = wanted->vl_enforce & 4;
    port->filters_raw_inbound = wanted->vl_enforce & 2;
    port->filters_raw_outbound = wanted->vl_enforce & 1;
}

/* An order is a port and a flag in one word. */
enum {
    ORDER_DISABLE = 1,
    ORDER_ENABLE = 2,
    ORDER_PORT_SHIFT = 2
};

static void carry_out(struct agents *agents, size_t order)
{
    struct fabric *fabric = agents->emu->fabric;
    uint32_t port = (uint32_t)(order >> ORDER_PORT_SHIFT);

    if (order & ORDER_DISABLE)
        fabric_disable_link(fabric, port);
    else if (order & ORDER_ENABLE)
        fabric_retrain_link(fabric, port);
    else
        fabric_set_port_state(fabric, port, PORT_DOWN);
}

static void on_link_timer(struct timer *timer)
{
    struct agents *agents = container_of(timer, struct agents, link_timer);

    while (agents->link_orders.length)
        carry_out(agents, GPOINTER_TO_SIZE(g_queue_pop_head(&agents->link_orders)));
}

static void take_link_down(struct agents *agents, uint32_t port, unsigned physical, bool after_reply)
{
    size_t order = (size_t)port << ORDER_PORT_SHIFT | (physical == PHYS_DISABLED ? ORDER_DISABLE
                                                       : physical                ? ORDER_ENABLE
                                                                                 : 0);

    if (!after_reply) {
        carry_out(agents, order);
        return;
    }
    g_queue_push_tail(&agents->link_orders, GSIZE_TO_POINTER(order));
    agents->link_timer.fire = on_link_timer;
    timer_start(agents->emu->clock, &agents->link_timer, LINK_ORDER_DELAY_NS);
}

uint16_t sma_set_port_info(struct agents *agents, uint32_t index, uint32_t reply_port,
                           const ib_port_info_t *wanted)
{
    struct emu *emu = agents->emu;
    struct port_info *port = fabric_port(&emu->arena, index);
    bool is_end_port = end_port_of(&emu->arena, index) == index;
    unsigned state = ib_port_info_get_port_state(wanted), physical = ib_port_info_get_port_phys_state(wanted);
    uint16_t speeds;

    if (!fields_valid(port, is_end_port, wanted) || !wanted_speeds(port, wanted, &speeds))
        return UMAD_STATUS_INVALID_ATTR_VALUE;
    port->speeds_enabled = speeds;
    set_link_fields(port, is_end_port, wanted);
    fabric_port_changed(emu->fabric, index, is_end_port ? set_addresses(port, wanted) : 0);
    if (state > PORT_DOWN)
        return fabric_set_port_state(emu->fabric, index, state) ? 0 : UMAD_STATUS_INVALID_ATTR_VALUE;
    if ((state || physical) && port->number)
        take_link_down(agents, index, physical, reply_port == index);
    return UMAD_STATUS_SUCCESS;
}

uint16_t sma_set_vendor_port_info(struct agents *agents, uint32_t index,
                                  const ib_mlnx_ext_port_info_t *wanted)
{
    struct port_info *port = fabric_port(&agents->emu->arena, index);
    unsigned fdr10 = port->speeds_supported & 1U << SPEED_FDR10;

    port->speeds_enabled =
        (uint16_t)((port->speeds_enabled & ~fdr10) | (wanted->link_speed_enabled & FDR10 ? fdr10 : 0));
    return UMAD_STATUS_SUCCESS;
}
