#include "emu/sm/sm_private.h"

static bool claim(struct sm *sm, uint32_t port, unsigned lid, unsigned lmc)
{
    unsigned count = 1U << lmc;

    if (!lid || lid % count || lid + count > LID_MULTICAST_FIRST)
        return false;
    for (unsigned i = 0; i < count; i++)
        if (sm->port_by_lid[lid + i] != IB_NONE)
            return false;
    for (unsigned i = 0; i < count; i++)
        sm->port_by_lid[lid + i] = port;
    sm->ports[port].lid = (uint16_t)lid;
    sm->ports[port].lmc = (uint8_t)lmc;
    sm->top_lid = (uint16_t)MAX(sm->top_lid, lid + count - 1);
    return true;
}

static bool lacks_lid(const struct sm *sm, uint32_t index)
{
    const struct port_info *port = fabric_port(sm->arena, index);
    uint16_t lid = sm->ports[index].lid;

    return (port->number == 0 || port->peer != IB_NONE) && (!lid || sm->port_by_lid[lid] != index);
}

/* `next` holds, for each LMC, the lowest LID that may still be free. */
static bool claim_lowest(struct sm *sm, uint32_t port, unsigned lmc, unsigned *next)
{
    for (; next[lmc] < LID_MULTICAST_FIRST; next[lmc] += 1U << lmc)
        if (claim(sm, port, next[lmc], lmc))
            return true;
    return false;
}

void sm_assign_lids(struct sm *sm)
{
    const uint32_t *ports = (const uint32_t *)(void *)sm->end_ports->data;
    unsigned count = sm->end_ports->len, next[IB_PORT_LMC_MAX + 1] = {}, unlucky = 0;

    memset(sm->port_by_lid, 0xff, LID_MULTICAST_FIRST * sizeof(*sm->port_by_lid));
    sm->top_lid = 0;
    /* A LID in use goes first, so that connections outlive a change of manager. */
    for (unsigned i = 0; i < count; i++) {
        const struct port_info *port = fabric_port(sm->arena, ports[i]);
        if (sm_manages(sm, ports[i]))
            claim(sm, ports[i], port->lid, port->lmc);
    }
    for (unsigned i = 0; i < count; i++)
        if (lacks_lid(sm, ports[i]))
            claim(sm, ports[i], sm->ports[ports[i]].lid, sm->ports[ports[i]].lmc);
    for (unsigned i = 0; i < count; i++) {
        if (!lacks_lid(sm, ports[i]) || claim_lowest(sm, ports[i], sm->ports[ports[i]].lmc, next) ||
            claim_lowest(sm, ports[i], 0, next))
            continue;
        sm->ports[ports[i]].lid = 0;
        unlucky++;
    }
    if (unlucky)
        journal_add(sm->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                    "the subnet manager has no LID left for %u ports, which stay in Init", unlucky);
}
