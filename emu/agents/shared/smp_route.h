/* Where management packets go. Needs libc alone. */
#pragma once

#include "emu/agents/shared/mad_format.h"
#include "fabric/ib/state.h"

/* The port that holds the LID and the agents for `port`: itself, or port 0 of its switch. */
static inline uint32_t end_port_of(const struct arena *arena, uint32_t port)
{
    const struct node_info *node = fabric_node(arena, fabric_port(arena, port)->node);

    return node->is_switch ? node->first_port : port;
}

/* The index of the port's P_Key for that partition, a full member's if there is one, or -1. */
int find_pkey_index(const struct arena *arena, uint32_t port, uint16_t pkey);

enum smp_step {
    SMP_DISCARD,
    SMP_ARRIVED,
    SMP_LEAVE_BY_PORT,
    SMP_LEAVE_BY_LID,
};

/*
 * Takes a directed-route SMP through one node (IBA 14.2.2), where it is `starting` from `port` or else came
 * in by it. `*next` becomes the fabric's port or the LID by which it leaves.
 */
enum smp_step smp_step(const struct arena *arena, uint32_t port, bool starting, struct umad_smp *smp,
                       uint32_t *next);

/* Whether a directed-route SMP travels by LID to the switch where its route begins. */
static inline bool smp_starts_by_lid(const struct umad_smp *smp)
{
    return (be16toh(smp->status) & UMAD_SMP_DIRECTION ? smp->dr_dlid : smp->dr_slid) != LID_PERMISSIVE;
}

/* Whether Linux would take the MAD: its address is in range, and a directed route starts at this port. */
bool mad_can_leave(const struct arena *arena, const struct mad_address *address, const void *mad);

struct lid_route {
    unsigned hop_count;
    uint32_t hops[UMAD_SMP_MAX_HOPS]; /* The ports that packets leave by. */
};

/* Follows the forwarding tables from an end port. Returns the port by which `lid` is reached, or IB_NONE. */
uint32_t follow_lid(const struct arena *arena, uint32_t port, uint16_t lid, struct lid_route *route);
