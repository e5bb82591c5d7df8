/* Sweeps, and the manager's presence on the subnet. */
#include "emu/agents/agents.h"
#include "emu/sm/sm_private.h"

#include <inttypes.h>

/* Stands for the trap's way to the manager and the sweep that follows. */
#define SWEEP_DELAY_NS (10 * NS_PER_MS)

enum {
    SUBNET_TIMEOUT = 18
};

static uint32_t end_port_at(const struct sm *sm, unsigned index)
{
    return g_array_index(sm->end_ports, uint32_t, index);
}

/* Gives `seat` to every end port that live cables join to `start`, and returns whether there is any cable. */
static bool spread_seat(struct sm *sm, uint32_t start, uint32_t seat, uint32_t *queue)
{
    unsigned count = 1;
    bool is_cabled = false;

    queue[0] = start;
    sm->ports[start].seat = seat;
    for (unsigned next = 0; next < count; next++) {
        const struct port_info *near = fabric_port(sm->arena, queue[next]);
        uint32_t last = queue[next] + (near->number ? 0 : fabric_node(sm->arena, near->node)->port_count);
        for (uint32_t index = queue[next]; index <= last; index++) {
            const struct port_info *port = fabric_port(sm->arena, index);
            if (port->peer == IB_NONE || port->state == PORT_DOWN)
                continue;
            is_cabled = true;
            uint32_t far = end_port_of(sm->arena, port->peer);
            if (sm->ports[far].seat == IB_NONE) {
                sm->ports[far].seat = seat;
                queue[count++] = far;
            }
        }
    }
    return is_cabled;
}

static void try_seat(struct sm *sm, uint32_t port, uint32_t *queue)
{
    if (sm->ports[port].seat != IB_NONE)
        return;
    if (spread_seat(sm, port, port, queue))
        g_array_append_val(sm->seats, port);
    else
        sm->ports[port].seat = IB_NONE;
}

static bool is_foreign(const struct sm *sm, uint32_t port)
{
    for (unsigned i = 0; i < sm->foreign_ports->len; i++)
        if (g_array_index(sm->foreign_ports, uint32_t, i) == port)
            return true;
    return false;
}

/* A seat is kept while it can be. A new one is the last switch, which a test is least likely to break. */
static void choose_seats(struct sm *sm)
{
    g_autofree uint32_t *queue = g_new(uint32_t, sm->end_ports->len);
    g_autoptr(GArray) before = sm->seats;

    sm->seats = g_array_new(false, false, sizeof(uint32_t));
    for (unsigned i = 0; i < sm->end_ports->len; i++)
        sm->ports[end_port_at(sm, i)].seat = IB_NONE;
    for (unsigned i = 0; i < sm->foreign_ports->len; i++)
        spread_seat(sm, g_array_index(sm->foreign_ports, uint32_t, i), SEAT_FOREIGN, queue);
    /* Each instance of a trunk runs this manager. To agree, they go by the cables alone. */
    for (unsigned i = 0; !sm->emu->trunk && i < before->len; i++)
        try_seat(sm, g_array_index(before, uint32_t, i), queue);
    for (unsigned i = sm->end_ports->len; i-- && fabric_port(sm->arena, end_port_at(sm, i))->number == 0;)
        try_seat(sm, end_port_at(sm, i), queue);
    for (unsigned i = 0; i < sm->end_ports->len; i++)
        try_seat(sm, end_port_at(sm, i), queue);

    for (unsigned i = 0; i < before->len; i++) {
        uint32_t port = g_array_index(before, uint32_t, i);
        if (sm->ports[port].seat != port && !is_foreign(sm, port))
            agents_set_is_sm(sm->emu->agents, port, false);
    }
    for (unsigned i = 0; i < sm->seats->len; i++)
        agents_set_is_sm(sm->emu->agents, g_array_index(sm->seats, uint32_t, i), true);
}

static void set_partitions(struct sm *sm, uint32_t index)
{
    const struct port_info *port = fabric_port(sm->arena, index);
    unsigned capacity = port_pkey_capacity(sm->arena, index);
    uint16_t pkeys[PORT_PKEYS] = {};
    unsigned count = partitions_of_port(sm->partitions, port->guid, sm->emu->topology->nodes[port->node].kind,
                                        sm->ports[index].seat == index, pkeys, capacity);

    if (count > capacity && port->number) {
        g_autofree char *name = topology_port_name(sm->emu->topology, index);
        journal_add(sm->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                    "%s is in %u partitions, but has room for only the first %u", name, count, capacity);
    }
    fabric_set_pkeys(sm->emu->fabric, index, 0, pkeys, capacity);
}

/* Undoes what another manager may have left, where it would get in the way. */
static void take_over_switch(struct sm *sm, uint32_t index)
{
    const struct node_info *node = fabric_node(sm->arena, index);

    for (unsigned number = 1; number <= node->port_count; number++) {
        struct port_info *port = fabric_port(sm->arena, node->first_port + number);
        port->enforces_inbound = port->enforces_outbound = false;
    }
    for (unsigned group = 0; node->switch_info.multicast_table && group < SWITCH_MULTICAST_LIDS; group++)
        for (unsigned position = 0; position < switch_multicast_words(node); position++)
            fabric_set_multicast_mask(sm->emu->fabric, index, LID_MULTICAST_FIRST + group, position, 0);
}

static void configure(struct sm *sm, uint32_t index)
{
    struct port_info *port = fabric_port(sm->arena, index);
    const struct sm_port *plan = &sm->ports[index];
    uint16_t sm_lid = sm->ports[plan->seat].lid;
    unsigned changes = (port->lid != plan->lid || port->lmc != plan->lmc ? PORT_CHANGED_LID : 0) |
                       (port->gid_prefix != GID_PREFIX_DEFAULT ? PORT_CHANGED_GIDS : 0) |
                       (port->sm_lid != sm_lid || port->sm_sl ? PORT_CHANGED_SM : 0);

    if (!changes && plan->in_service && port->state == PORT_ACTIVE)
        return;
    if (port->number == 0 && !plan->in_service)
        take_over_switch(sm, port->node);
    set_partitions(sm, index);
    port->lid = plan->lid;
    port->lmc = plan->lmc;
    port->gid_prefix = GID_PREFIX_DEFAULT;
    port->sm_lid = sm_lid;
    port->sm_sl = 0;
    port->subnet_timeout = SUBNET_TIMEOUT;
    fabric_port_changed(sm->emu->fabric, index, changes | (port->number ? PORT_CHANGED_REREGISTER : 0));
}

static bool can_serve(const struct sm *sm, uint32_t end_port)
{
    return sm_manages(sm, end_port) && sm->ports[end_port].lid;
}

static void advance_ports(struct sm *sm, enum port_state from, enum port_state to)
{
    for (uint32_t index = 0; index < fabric_state(sm->arena)->port_count; index++) {
        const struct port_info *port = fabric_port(sm->arena, index);
        if (port->state == from && can_serve(sm, end_port_of(sm->arena, index)) &&
            (port->peer == IB_NONE || can_serve(sm, end_port_of(sm->arena, port->peer))))
            fabric_set_port_state(sm->emu->fabric, index, to);
    }
}

static void set_in_service(struct sm *sm, uint32_t port, bool in_service)
{
    uint8_t gid[16];

    if (sm->ports[port].in_service == in_service)
        return;
    sm->ports[port].in_service = in_service;
    port_gid(sm->arena, port, 0, gid);
    sa_announce(sm->sa, in_service ? UMAD_SM_GID_IN_SERVICE_TRAP : UMAD_SM_GID_OUT_OF_SERVICE_TRAP, gid);
}

static void sweep(struct sm *sm)
{
    timer_stop(sm->emu->clock, &sm->sweep_timer);
    if (sm->outages)
        return;
    choose_seats(sm);
    sm_assign_lids(sm);
    sm_route(sm);
    for (unsigned i = 0; i < sm->end_ports->len; i++) {
        uint32_t port = end_port_at(sm, i);
        /* One whose link has been down has forgotten its groups. */
        if (!can_serve(sm, port) || fabric_port(sm->arena, port)->state != PORT_ACTIVE)
            set_in_service(sm, port, false);
        if (can_serve(sm, port))
            configure(sm, port);
    }
    sm_groups_refresh(sm);
    advance_ports(sm, PORT_INIT, PORT_ARMED);
    advance_ports(sm, PORT_ARMED, PORT_ACTIVE);
    for (unsigned i = 0; i < sm->end_ports->len; i++) {
        uint32_t port = end_port_at(sm, i);
        set_in_service(sm, port, can_serve(sm, port));
        if (can_serve(sm, port))
            fabric_node(sm->arena, fabric_port(sm->arena, port)->node)->switch_info.port_state_change = false;
    }
}

void sm_catch_up(struct sm *sm)
{
    if (timer_running(&sm->sweep_timer))
        sweep(sm);
}

static void on_sweep_due(struct timer *timer)
{
    sweep(container_of(timer, struct sm, sweep_timer));
}

static void sweep_soon(struct sm *sm)
{
    if (!timer_running(&sm->sweep_timer))
        timer_start(sm->emu->clock, &sm->sweep_timer, SWEEP_DELAY_NS);
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct sm *sm = container_of(observer, struct sm, observer);
    bool renumbered = changes & PORT_CHANGED_LID && fabric_port(sm->arena, port)->lid != sm->ports[port].lid;

    if (changes & PORT_CHANGED_LINK || (renumbered && sm_manages(sm, port)))
        sweep_soon(sm);
}

void sm_yield(struct sm *sm, uint32_t port, bool other_runs)
{
    if (other_runs) {
        g_array_append_val(sm->foreign_ports, port);
        sweep(sm);
        return;
    }
    for (unsigned i = sm->foreign_ports->len; i--;)
        if (g_array_index(sm->foreign_ports, uint32_t, i) == port)
            g_array_remove_index(sm->foreign_ports, i);
    sweep_soon(sm);
}

static bool begin_outage(struct fault_handler *handler, const struct fault *fault)
{
    struct sm *sm = container_of(handler, struct sm, outage_handler);

    sm_catch_up(sm);
    sm->outages++;
    return true;
}

/* A manager that starts anew asks every port to register again. */
static void end_outage(struct fault_handler *handler, const struct fault *fault)
{
    struct sm *sm = container_of(handler, struct sm, outage_handler);

    if (--sm->outages)
        return;
    for (unsigned i = 0; i < sm->end_ports->len; i++)
        sm->ports[end_port_at(sm, i)].in_service = false;
    sweep(sm);
}

ib_sm_info_t sm_info(struct sm *sm, uint32_t seat)
{
    return (ib_sm_info_t){.guid = htobe64(fabric_port(sm->arena, seat)->guid),
                          .act_count = htobe32(++sm->activity_count),
                          .pri_state = IB_SMINFO_STATE_MASTER};
}

/* SMInfo, or a trap. */
static void on_smp(struct sm *sm, struct mad_agent *agent, const struct mad *mad)
{
    struct umad_smp smp = *(const struct umad_smp *)mad->data;
    uint32_t port = mad->address.port, issuer;
    ib_mad_notice_attr_t notice;

    if (smp.method != UMAD_METHOD_TRAP) {
        bool answers = sm_sits_at(sm, port);
        if (!answers && sm->ports[port].seat == port)
            return;
        memset(smp.data, 0, sizeof(smp.data));
        if (answers)
            *(ib_sm_info_t *)smp.data = sm_info(sm, port);
        mad_make_response((void *)&smp,
                          answers && smp.method == UMAD_METHOD_GET ? 0 : UMAD_STATUS_ATTR_NOT_SUPPORTED);
    } else if (sm_sits_at(sm, port)) {
        smp.method = UMAD_METHOD_TRAP_REPRESS;
        memcpy(&notice, smp.data, sizeof(smp.data));
        issuer = mad->address.lid < LID_MULTICAST_FIRST ? sm->port_by_lid[mad->address.lid] : IB_NONE;
        if (issuer != IB_NONE) {
            port_gid(sm->arena, issuer, 0, notice.issuer_gid.raw);
            sa_report(sm->sa, &notice);
        }
    } else {
        return;
    }
    mad_reply(agent, mad, &smp, sizeof(smp));
}

static void on_lid_routed(struct mad_agent *agent, const struct mad *mad)
{
    on_smp(container_of(agent, struct sm, smp_agents[0]), agent, mad);
}

static void on_directed(struct mad_agent *agent, const struct mad *mad)
{
    on_smp(container_of(agent, struct sm, smp_agents[1]), agent, mad);
}

static void list_end_ports(struct sm *sm, bool of_switches)
{
    const struct topology *topology = sm->emu->topology;

    for (uint32_t index = 0; index < topology->port_count; index++) {
        const struct topo_port *port = &topology->ports[index];
        bool on_switch = topology->nodes[port->node].kind == TOPO_SWITCH;
        if (on_switch != of_switches || on_switch != (port->number == 0))
            continue;
        g_array_append_val(sm->end_ports, index);
        sm->ports[index] = (struct sm_port){IB_NONE, port->lid < LID_MULTICAST_FIRST ? port->lid : 0,
                                            MIN(port->lmc, IB_PORT_LMC_MAX)};
    }
}

static void add_permanent_groups(struct sm *sm)
{
    GArray *records = sm->partitions->groups;

    for (unsigned i = 0; i < records->len; i++) {
        struct umad_sa_mcmember_record record = g_array_index(records, struct umad_sa_mcmember_record, i);
        record.mtu = MIN(record.mtu, sm->emu->options.fabric.mtu);
        record.pkt_life = PACKET_LIFE;
        struct sm_group *group = sm_group_find(sm, record.mgid) ? nullptr : sm_group_new(sm, &record);
        if (group)
            group->permanent = true;
    }
}

/* A site's file may well name ports that are switched off, but so may a slip of the hand. */
static void note_unknown_members(struct sm *sm)
{
    for (unsigned i = 0; i < sm->partitions->list->len; i++) {
        const struct partition *partition = sm->partitions->list->pdata[i];
        uint64_t lowest = UINT64_MAX;
        unsigned count = 0;
        GHashTableIter members;
        void *guid;

        for (g_hash_table_iter_init(&members, partition->of_guid);
             g_hash_table_iter_next(&members, &guid, nullptr);) {
            ib_gid_t gid;
            ib_gid_set_default(&gid, htobe64(*(uint64_t *)guid));
            if (fabric_find_gid(sm->emu->fabric, gid.raw) == IB_NONE) {
                lowest = MIN(lowest, *(uint64_t *)guid);
                count++;
            }
        }
        if (count)
            journal_add(sm->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                        "%s: no port has the GUID 0x%016" PRIx64 " of partition %#x (%u such in all)",
                        sm->emu->options.partitions, lowest, partition->pkey, count);
    }
}

struct sm *sm_new(struct emu *emu, GError **error)
{
    struct partitions *partitions = partitions_load(emu->options.partitions, error);

    if (!partitions)
        return nullptr;
    struct sm *sm = g_new(struct sm, 1);
    *sm = (struct sm){
        .emu = emu,
        .arena = &emu->arena,
        .observer.port_changed = on_port_changed,
        .outage_handler = {.begin = begin_outage, .end = end_outage},
        .sweep_timer.fire = on_sweep_due,
        .seats = g_array_new(false, false, sizeof(uint32_t)),
        .foreign_ports = g_array_new(false, false, sizeof(uint32_t)),
        .partitions = partitions,
        .end_ports = g_array_new(false, false, sizeof(uint32_t)),
        .ports = g_new0(struct sm_port, emu->topology->port_count),
        .port_by_lid = g_new(uint32_t, LID_MULTICAST_FIRST),
        .routes = routes_new(),
        .groups = g_ptr_array_new_with_free_func(sm_group_free),
    };
    for (int directed = 0; directed < 2; directed++) {
        sm->smp_agents[directed] = (struct mad_agent){
            .port = MAD_ANY_END_PORT,
            .mgmt_class = directed ? UMAD_CLASS_SUBN_DIRECTED_ROUTE : UMAD_CLASS_SUBN_LID_ROUTED,
            .class_version = 1,
            .methods = {1 << UMAD_METHOD_GET | 1 << UMAD_METHOD_SET | !directed << UMAD_METHOD_TRAP},
            .receive = directed ? on_directed : on_lid_routed};
        mad_register(emu, &sm->smp_agents[directed]);
    }
    sm->sa = sa_new(sm);
    list_end_ports(sm, false);
    list_end_ports(sm, true);
    add_permanent_groups(sm);
    sweep(sm);
    note_unknown_members(sm);
    fabric_observe(emu->fabric, &sm->observer);
    faults_handle(emu->faults, FAULT_SM_DOWN, &sm->outage_handler);
    return sm;
}

void sm_free(struct sm *sm)
{
    timer_stop(sm->emu->clock, &sm->sweep_timer);
    sa_free(sm->sa);
    mad_unregister(&sm->smp_agents[0]);
    mad_unregister(&sm->smp_agents[1]);
    g_ptr_array_unref(sm->groups);
    routes_free(sm->routes);
    g_free(sm->port_by_lid);
    g_free(sm->ports);
    g_array_unref(sm->end_ports);
    partitions_free(sm->partitions);
    g_array_unref(sm->foreign_ports);
    g_array_unref(sm->seats);
    g_free(sm);
}
