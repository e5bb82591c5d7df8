#include "emu/kernel/guest/smp_express.h"

#include "emu/agents/shared/sma_get.h"

/* Both routes of a Get. */
struct round_trip {
    struct lid_route out, back;
    uint32_t arrival;
};

static bool follow_directed(const struct arena *arena, uint32_t port, struct umad_smp *smp,
                            struct round_trip *trip)
{
    if (smp->status || smp->hop_ptr || smp->hop_cnt >= UMAD_SMP_MAX_HOPS || smp->dr_slid != LID_PERMISSIVE ||
        smp->dr_dlid != LID_PERMISSIVE)
        return false;
    trip->arrival = fabric_follow_route(arena, port, smp->initial_path, smp->hop_cnt, smp->return_path);
    trip->out.hop_count = trip->back.hop_count = smp->hop_cnt;
    for (unsigned hop = 0; hop < smp->hop_cnt && trip->arrival != IB_NONE; hop++) {
        const struct node_info *node = fabric_node(arena, fabric_port(arena, port)->node);
        /* The cables may have moved meanwhile. */
        if (smp->initial_path[hop + 1] > node->port_count)
            return false;
        trip->out.hops[hop] = node->first_port + smp->initial_path[hop + 1];
        port = trip->back.hops[hop] = fabric_port(arena, trip->out.hops[hop])->peer;
        if (port == IB_NONE)
            return false;
    }
    return trip->arrival == port;
}

static bool is_unwatched(const struct arena *arena, const struct lid_route *route)
{
    for (unsigned hop = 0; hop < route->hop_count; hop++)
        if (fabric_port(arena, route->hops[hop])->watched)
            return false;
    return route->hop_count > 0;
}

static bool follow_lids(const struct arena *arena, uint32_t port, const ib_mad_addr_t *address,
                        struct round_trip *trip)
{
    if (address->path_bits)
        return false;
    trip->arrival = follow_lid(arena, port, be16toh(address->lid), &trip->out);
    return trip->arrival != IB_NONE && is_unwatched(arena, &trip->out) &&
           follow_lid(arena, end_port_of(arena, trip->arrival), fabric_port(arena, port)->lid, &trip->back) ==
               port &&
           is_unwatched(arena, &trip->back);
}

static void count(struct smp_tally *tally, const struct lid_route *route)
{
    for (unsigned hop = 0; hop < route->hop_count; hop++)
        atomic_fetch_add_explicit(&tally->departures[route->hops[hop]], 1, memory_order_relaxed);
}

bool smp_answer_directly(const struct arena *arena, uint32_t port, struct smp_tally *tally,
                         struct umad_slot *slot)
{
    struct umad_smp smp;
    struct round_trip trip;

    memcpy(&smp, &slot->mad, sizeof(smp));
    bool directed = smp.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
    if (smp.method != UMAD_METHOD_GET || smp.base_version != UMAD_BASE_VERSION || smp.class_version != 1 ||
        !sma_takes(&smp) || slot->header.addr.grh_present ||
        !(directed ? follow_directed(arena, port, &smp, &trip)
                   : follow_lids(arena, port, &slot->header.addr, &trip)))
        return false;
    /* A wrong M_Key is counted, and a right one may have a lease to end: both are for the server. */
    const struct port_info *target = fabric_port(arena, end_port_of(arena, trip.arrival));
    if (target->mkey && (target->mkey != be64toh(smp.mkey) || target->mkey_lease_end_ns))
        return false;

    uint16_t status = sma_get(arena, trip.arrival, be16toh(smp.attr_id), be32toh(smp.attr_mod), smp.data);
    memcpy(&slot->mad, &smp, sizeof(smp));
    mad_make_response(&slot->mad.mad_hdr, status);
    slot->header = (ib_user_mad_t){
        slot->header.agent_id,
        .addr = {.lid = directed ? LID_PERMISSIVE : slot->header.addr.lid, .sl = slot->header.addr.sl & 15}};
    count(tally, &trip.out);
    count(tally, &trip.back);
    tally->is_dirty = true;
    return true;
}
