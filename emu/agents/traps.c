/* Traps: what a node tells its subnet manager unasked. */
#include "emu/agents/agents_private.h"
#include "fabric/base/hash.h"

/* Hardware goes on for ever; a few repeats outlast a reroute, and let an idle fabric sleep. */
enum {
    SENDS_PER_TRAP = 4
};
#define REPEAT_NS (250 * NS_PER_MS)

struct traps {
    struct agents *agents;
    struct fabric_observer observer;
    GHashTable *pending; /* By id. */
    uint32_t last_serial;
};

struct trap {
    uint64_t id; /* The port and the trap's number: a port has one of each kind under way. */
    struct traps *traps;
    struct timer timer;
    unsigned sends;
    struct umad_smp smp;
};

static uint64_t trap_id(uint32_t port, uint16_t number)
{
    return (uint64_t)port << 16 | number;
}

/* The tables of another part's switches are unknown here, so a route that leads there counts. */
static bool has_way(const struct arena *arena, uint32_t port, uint16_t lid)
{
    struct lid_route route;
    bool found = follow_lid(arena, port, lid, &route) != IB_NONE;

    for (unsigned hop = 0; !found && hop < route.hop_count; hop++)
        found = fabric_port(arena, fabric_port(arena, route.hops[hop])->peer)->foreign;
    return found;
}

static void on_trap_due(struct timer *timer)
{
    struct trap *trap = container_of(timer, struct trap, timer);
    struct agents *agents = trap->traps->agents;
    uint32_t index = (uint32_t)(trap->id >> 16);
    const struct port_info *port = fabric_port(&agents->emu->arena, index);

    if (trap->sends++ == SENDS_PER_TRAP) {
        g_hash_table_remove(trap->traps->pending, trap);
        return;
    }
    /* One that has no way to go waits for the next turn, and so is not reported as a loss. */
    if (has_way(&agents->emu->arena, index, port->sm_lid))
        agents_send(agents, &(struct mad_address){index, .lid = port->sm_lid, .sl = port->sm_sl}, &trap->smp);
    timer_start(agents->emu->clock, timer, REPEAT_NS);
}

void trap_raise(struct traps *traps, uint32_t end_port, uint8_t type, uint16_t number,
                const ib_mad_notice_attr_t *details)
{
    struct emu *emu = traps->agents->emu;
    const struct port_info *port = fabric_port(&emu->arena, end_port);
    uint64_t id = trap_id(end_port, number);

    /* A flood of bad packets makes one trap at a time. Other traps are news, and replace the one before. */
    if (!port->lid || !port->sm_lid || port->foreign ||
        (type == IB_NOTICE_TYPE_SECURITY && g_hash_table_contains(traps->pending, &id)))
        return;
    struct trap *trap = g_new(struct trap, 1);
    *trap = (struct trap){id,
                          traps,
                          {on_trap_due},
                          .smp = {UMAD_BASE_VERSION, UMAD_CLASS_SUBN_LID_ROUTED, 1, UMAD_METHOD_TRAP,
                                  .tid = htobe64((uint64_t)++traps->last_serial << 16 | number),
                                  .attr_id = htobe16(UMAD_ATTR_NOTICE)}};
    ib_mad_notice_attr_t notice = *details;
    notice.generic_type = 0x80 | type;
    notice.g_or_v.generic.prod_type_lsb = htobe16(fabric_node(&emu->arena, port->node)->type);
    notice.g_or_v.generic.trap_num = htobe16(number);
    notice.issuer_lid = htobe16(port->lid);
    memcpy(trap->smp.data, &notice, sizeof(trap->smp.data));
    g_hash_table_add(traps->pending, trap);
    timer_start(emu->clock, &trap->timer, 0);
}

void trap_repress(struct traps *traps, uint32_t end_port, __be64 tid)
{
    uint64_t id = trap_id(end_port, (uint16_t)be64toh(tid));
    struct trap *trap = g_hash_table_lookup(traps->pending, &id);

    if (!trap || trap->smp.tid != tid)
        return;
    /* A security trap stays until its timer, which limits their rate. */
    if ((trap->smp.data[0] & 0x7f) == IB_NOTICE_TYPE_SECURITY)
        trap->sends = SENDS_PER_TRAP;
    else
        g_hash_table_remove(traps->pending, &id);
}

void trap_local_change(struct traps *traps, uint32_t end_port, __be16 flags)
{
    const struct port_info *port = fabric_port(&traps->agents->emu->arena, end_port);
    ib_mad_notice_attr_t notice = {.data_details.ntc_144 = {.lid = htobe16(port->lid),
                                                            .local_changes = flags != 0,
                                                            .new_cap_mask = htobe32(port->capabilities),
                                                            .change_flgs = flags,
                                                            .cap_mask2 = port_capabilities2()}};

    trap_raise(traps, end_port, IB_NOTICE_TYPE_INFO, UMAD_SM_LOCAL_CHANGES_TRAP, &notice);
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct traps *traps = container_of(observer, struct traps, observer);
    const struct arena *arena = &traps->agents->emu->arena;
    uint32_t end_port = end_port_of(arena, port);

    if (changes & PORT_CHANGED_LINK && end_port != port) {
        ib_mad_notice_attr_t notice = {.data_details.ntc_128 = {htobe16(fabric_port(arena, end_port)->lid)}};
        trap_raise(traps, end_port, IB_NOTICE_TYPE_URGENT, UMAD_SM_LINK_STATE_CHANGED_TRAP, &notice);
    }
    if (changes & PORT_CHANGED_CAPABILITIES)
        trap_local_change(traps, end_port, 0);
}

static void on_bad_key(struct fabric_observer *observer, uint32_t port, const struct headers *headers,
                       bool is_qkey)
{
    ib_mad_notice_attr_t notice = {
        .data_details.ntc_257_258 = {.lid1 = htobe16(headers->slid),
                                     .lid2 = htobe16(headers->dlid),
                                     .key = htobe32(is_qkey ? headers->qkey : headers->pkey),
                                     .qp1 = htobe32((uint32_t)headers->sl << 28 | headers->src_qp),
                                     .qp2 = htobe32(headers->dest_qp)}};

    if (headers->has_grh) {
        memcpy(&notice.data_details.ntc_257_258.gid1, headers->grh.sgid, sizeof(ib_gid_t));
        memcpy(&notice.data_details.ntc_257_258.gid2, headers->grh.dgid, sizeof(ib_gid_t));
    }
    trap_raise(container_of(observer, struct traps, observer), port, IB_NOTICE_TYPE_SECURITY,
               is_qkey ? UMAD_SM_BAD_QKEY_TRAP : UMAD_SM_BAD_PKEY_TRAP, &notice);
}

static void trap_free(void *data)
{
    struct trap *trap = data;

    timer_stop(trap->traps->agents->emu->clock, &trap->timer);
    g_free(trap);
}

struct traps *traps_new(struct agents *agents)
{
    struct traps *traps = g_new0(struct traps, 1);

    traps->agents = agents;
    traps->pending = g_hash_table_new_full(hash_64_at, g_int64_equal, trap_free, nullptr);
    traps->observer = (struct fabric_observer){.port_changed = on_port_changed, .bad_key = on_bad_key};
    if (!agents->emu->options.fabric.roce)
        fabric_observe(agents->emu->fabric, &traps->observer);
    return traps;
}

void traps_free(struct traps *traps)
{
    g_hash_table_unref(traps->pending);
    g_free(traps);
}
