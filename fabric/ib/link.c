/* Links: training, and the port state machine. Training takes no time, and Sleep is not modelled. */
#include "fabric/ib/private.h"

static const uint8_t widths[] = {12, 8, 4, 2, 1};

/* A port that has no cable is like the others of its node. */
static struct link_rate planned_rate(const struct topology *topology, uint32_t port)
{
    const struct topo_node *node = &topology->nodes[topology->ports[port].node];
    struct link_rate rate = topology->ports[port].rate;

    for (unsigned number = 1; !rate.lanes && number <= node->port_count; number++)
        rate = topology->ports[node->first_port + number].rate;
    return rate.lanes ? rate : (struct link_rate){4, SPEED_EDR};
}

static uint8_t widths_up_to(struct link_rate rate)
{
    uint8_t mask = link_width_bit(rate.lanes);

    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++)
        if (widths[i] < rate.lanes && (widths[i] != 2 || rate.speed >= SPEED_HDR))
            mask |= link_width_bit(widths[i]);
    return mask;
}

/* FDR10 is one vendor's extension, so a faster port need not have it. */
static uint16_t speeds_up_to(struct link_rate rate)
{
    unsigned bit = 1U << rate.speed;

    return (uint16_t)(((bit - 1) & ~(1U << SPEED_FDR10)) | bit);
}

static enum port_state state_after_training(const struct fabric *fabric)
{
    return fabric->options.roce ? PORT_ACTIVE : PORT_INIT;
}

void link_init(struct fabric *fabric, uint32_t index)
{
    struct port_info *port = &fabric->ports[index];
    const struct topo_node *node = &fabric->topology->nodes[port->node];

    port->peer = fabric->topology->ports[index].peer;
    port->rate = planned_rate(fabric->topology, index);
    port->widths_supported = port->widths_enabled = widths_up_to(port->rate);
    port->speeds_supported = port->speeds_enabled = speeds_up_to(port->rate);
    if (port->number == 0 && node->kind == TOPO_SWITCH) {
        port->state = node->enhanced_port0 ? state_after_training(fabric) : PORT_ACTIVE;
        port->phys_state = PHYS_LINK_UP;
    } else if (port->peer != IB_NONE) {
        port->state = state_after_training(fabric);
        port->phys_state = PHYS_LINK_UP;
    } else {
        port->state = PORT_DOWN;
        port->phys_state = PHYS_POLLING;
    }
}

/* The best that both ends have enabled; no lanes if they have nothing in common. */
static struct link_rate negotiate(const struct port_info *a, const struct port_info *b)
{
    unsigned speeds = a->speeds_enabled & b->speeds_enabled & a->speeds_supported & b->speeds_supported;
    unsigned common = a->widths_enabled & b->widths_enabled & a->widths_supported & b->widths_supported;

    for (size_t i = 0; speeds && i < G_N_ELEMENTS(widths); i++)
        if (common & link_width_bit(widths[i]))
            return (struct link_rate){widths[i], (uint8_t)(g_bit_storage(speeds) - 1)};
    return (struct link_rate){};
}

static bool can_train(const struct fabric *fabric, uint32_t port)
{
    return fabric->ports[port].phys_state != PHYS_DISABLED && !node_of(fabric, port)->removed;
}

/* Returns what changed. */
static unsigned set_link(struct fabric *fabric, uint32_t index, bool up)
{
    struct port_info *port = &fabric->ports[index];
    bool was_active = port->state == PORT_ACTIVE;

    if (up == (port->state != PORT_DOWN))
        return 0;
    port->state = up ? state_after_training(fabric) : PORT_DOWN;
    if (port->phys_state != PHYS_DISABLED)
        port->phys_state = up ? PHYS_LINK_UP : PHYS_POLLING;
    if (!up)
        port_counters(fabric->arena, index)[COUNTER_LINK_DOWNED]++;
    node_of(fabric, index)->switch_info.port_state_change = node_of(fabric, index)->is_switch;
    return PORT_CHANGED_LINK | (was_active != (port->state == PORT_ACTIVE) ? PORT_CHANGED_STATE : 0);
}

static void update(struct fabric *fabric, uint32_t port, bool force_down)
{
    struct link_condition link = network_link(&fabric->network, port);
    const uint32_t ends[2] = {port, link.peer};
    unsigned end_count = link.peer == IB_NONE ? 1 : 2, changes[2];
    struct link_rate rate = {};

    /* What has skipped the fabric is counted by where the cables lead, so before they move. */
    if (link.peer != fabric->ports[port].peer)
        fabric_settle_counters(fabric);
    force_down |= border_cuts(fabric, port, link.peer);
    if (!force_down && !link.cut && end_count == 2 && can_train(fabric, port) && can_train(fabric, link.peer))
        rate = negotiate(&fabric->ports[port], &fabric->ports[link.peer]);

    for (unsigned i = 0; i < end_count; i++) {
        struct port_info *info = &fabric->ports[ends[i]];

        info->peer = ends[1 - i];
        info->watched = link.watched || fabric->capture || info->foreign ||
                        (info->peer != IB_NONE && fabric->ports[info->peer].foreign);
        if (rate.lanes)
            info->rate =
                (struct link_rate){MIN(rate.lanes, link.rate.lanes), MIN(rate.speed, link.rate.speed)};
        changes[i] = set_link(fabric, ends[i], rate.lanes != 0);
    }
    if (fabric->roce && changes[0])
        roce_forget_routes(fabric->roce);
    for (unsigned i = 0; i < end_count; i++) {
        if (fabric->timed)
            timed_link_changed(fabric->timed, ends[i]);
        fabric_port_changed(fabric, ends[i], changes[i]);
    }
}

void link_update(struct fabric *fabric, uint32_t port)
{
    if (fabric->ports[port].number)
        update(fabric, port, false);
}

static void tell_other_parts(struct fabric *fabric, uint32_t port)
{
    if (fabric->border && !fabric->ports[port].foreign)
        fabric->border->link_set(fabric->border, port);
}

static void bounce(struct fabric *fabric, uint32_t port)
{
    tell_other_parts(fabric, port);
    if (fabric->ports[port].number)
        update(fabric, port, true);
    link_update(fabric, port);
}

void fabric_retrain_link(struct fabric *fabric, uint32_t port)
{
    if (fabric->ports[port].phys_state == PHYS_DISABLED)
        fabric->ports[port].phys_state = PHYS_POLLING;
    bounce(fabric, port);
}

void fabric_disable_link(struct fabric *fabric, uint32_t port)
{
    if (fabric->ports[port].number)
        fabric->ports[port].phys_state = PHYS_DISABLED;
    tell_other_parts(fabric, port);
    link_update(fabric, port);
}

bool fabric_set_port_state(struct fabric *fabric, uint32_t index, enum port_state state)
{
    struct port_info *port = &fabric->ports[index];

    if (state == PORT_DOWN) {
        bounce(fabric, index);
        return true;
    }
    if ((state != PORT_ARMED && state != PORT_ACTIVE) || port->state != state - 1)
        return false;
    port->state = state;
    fabric_port_changed(fabric, index, state == PORT_ACTIVE ? PORT_CHANGED_STATE : 0);
    return true;
}
