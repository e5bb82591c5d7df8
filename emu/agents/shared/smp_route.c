#include "emu/agents/shared/smp_route.h"

int find_pkey_index(const struct arena *arena, uint32_t port, uint16_t pkey)
{
    int limited = -1;

    for (int index = 0; index < PORT_PKEYS; index++) {
        uint16_t entry = port_pkey(arena, port, (unsigned)index);
        if (!pkeys_match(entry, pkey | PKEY_FULL))
            continue;
        if (entry & PKEY_FULL)
            return index;
        if (limited < 0)
            limited = index;
    }
    return limited;
}

static enum smp_step leave_by(const struct arena *arena, uint32_t port, bool starting, unsigned number,
                              uint32_t *next)
{
    const struct node_info *node = fabric_node(arena, fabric_port(arena, port)->node);

    *next = node->first_port + number;
    if (node->is_switch ? number >= 1 && number <= node->port_count : starting && *next == port)
        return SMP_LEAVE_BY_PORT;
    return SMP_DISCARD;
}

static enum smp_step end_of_route(const struct arena *arena, uint32_t port, __be16 lid, uint32_t *next)
{
    *next = be16toh(lid);
    if (*next == LID_PERMISSIVE)
        return SMP_ARRIVED;
    return fabric_node(arena, fabric_port(arena, port)->node)->is_switch ? SMP_LEAVE_BY_LID : SMP_DISCARD;
}

enum smp_step smp_step(const struct arena *arena, uint32_t port, bool starting, struct umad_smp *smp,
                       uint32_t *next)
{
    if (smp->hop_cnt >= UMAD_SMP_MAX_HOPS || smp->hop_ptr > smp->hop_cnt + 1)
        return SMP_DISCARD;
    if (be16toh(smp->status) & UMAD_SMP_DIRECTION) {
        if (smp->hop_ptr == 0)
            return SMP_ARRIVED;
        if (--smp->hop_ptr == 0)
            return end_of_route(arena, port, smp->dr_slid, next);
        return leave_by(arena, port, starting, smp->return_path[smp->hop_ptr], next);
    }
    if (smp->hop_ptr > smp->hop_cnt)
        return SMP_ARRIVED;
    if (smp->hop_ptr && !starting)
        smp->return_path[smp->hop_ptr] = fabric_port(arena, port)->number;
    if (smp->hop_ptr++ == smp->hop_cnt)
        return end_of_route(arena, port, smp->dr_dlid, next);
    return leave_by(arena, port, starting, smp->initial_path[smp->hop_ptr], next);
}

bool mad_can_leave(const struct arena *arena, const struct mad_address *address, const void *mad)
{
    const struct umad_smp *smp = mad;
    uint32_t next;

    if (address->has_grh ? address->gid_index >= PORT_GIDS : fabric_state(arena)->roce)
        return false;
    if (smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE || smp_starts_by_lid(smp))
        return true;
    struct umad_smp copy = *smp;
    return smp_step(arena, address->port, true, &copy, &next) != SMP_DISCARD;
}

uint32_t follow_lid(const struct arena *arena, uint32_t port, uint16_t lid, struct lid_route *route)
{
    for (route->hop_count = 0;; route->hop_count++) {
        const struct node_info *node = fabric_node(arena, fabric_port(arena, port)->node);
        uint32_t out = port;

        if (port_has_lid(fabric_port(arena, end_port_of(arena, port)), lid) &&
            (!node->is_switch || !route->hop_count || switch_route(arena, node, lid) == 0))
            return port;
        if (node->is_switch) {
            unsigned number = lid <= node->switch_info.linear_top ? switch_route(arena, node, lid) : 0;
            if (number == 0 || number > node->port_count)
                return IB_NONE;
            out = node->first_port + number;
        } else if (route->hop_count) {
            return IB_NONE;
        }
        port = fabric_port(arena, out)->peer;
        if (port == IB_NONE || fabric_port(arena, out)->state == PORT_DOWN ||
            route->hop_count == UMAD_SMP_MAX_HOPS)
            return IB_NONE;
        route->hops[route->hop_count] = out;
    }
}
