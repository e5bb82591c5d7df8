/* The fabric as a whole: making it, its observers and its counters. */
#include "fabric/ib/private.h"

#include <assert.h>
#include <infiniband/verbs.h>

enum {
    HOQ_LIFE_DEFAULT = 18, /* About a second, which is also what opensm sets. */
};

uint32_t fabric_allocate(struct fabric *fabric, size_t bytes)
{
    uint64_t offset = arena_alloc(fabric->arena, ARENA_TRUSTED, bytes);

    if (!offset)
        g_error("the fabric's tables do not fit in the shared memory");
    return (uint32_t)offset;
}

static void node_init(struct fabric *fabric, uint32_t index)
{
    const struct topo_node *plan = &fabric->topology->nodes[index];
    struct node_info *node = &fabric->nodes[index];

    node->guid = plan->guid;
    node->system_guid = plan->system_guid;
    node->first_port = plan->first_port;
    node->port_count = plan->port_count;
    node->is_switch = plan->kind == TOPO_SWITCH;
    if (plan->description)
        memcpy(node->description, plan->description, strnlen(plan->description, sizeof(node->description)));
}

static void port_init(struct fabric *fabric, uint32_t index)
{
    const struct topo_port *plan = &fabric->topology->ports[index];
    struct port_info *port = &fabric->ports[index];

    port->node = plan->node;
    port->number = plan->number;
    port->guid = plan->guid;
    port->gid_prefix = GID_PREFIX_DEFAULT;
    port->mtu = port->mtu_cap = fabric->options.mtu ? fabric->options.mtu : IBV_MTU_4096;
    port->operational_vls = DATA_VLS;
    port->hoq_life = HOQ_LIFE_DEFAULT;
    link_init(fabric, index);
}

struct fabric *fabric_new(const struct topology *topology, const struct fabric_options *options,
                          struct arena *arena, struct clock *clock, struct journal *journal)
{
    struct fabric *fabric = g_new(struct fabric, 1);

    *fabric = (struct fabric){
        .topology = topology,
        .options = *options,
        .arena = arena,
        .clock = clock,
        .journal = journal,
        .observers = g_ptr_array_new(),
        .delayed = g_hash_table_new(nullptr, nullptr),
        .last_loss = {.cause = g_string_new(nullptr)},
        .network = {.topology = topology},
    };
    arena_header(arena)->roots[ARENA_ROOT_FABRIC] = fabric_allocate(fabric, sizeof(struct fabric_state));
    fabric->state = fabric_state(arena);
    fabric->state->epoch = 1;
    fabric->state->node_count = topology->node_count;
    fabric->state->port_count = topology->port_count;
    fabric->state->roce = options->roce;
    fabric->state->nodes = fabric_allocate(fabric, topology->node_count * sizeof(struct node_info));
    fabric->state->ports = fabric_allocate(fabric, topology->port_count * sizeof(struct port_info));
    fabric->state->counters = fabric_allocate(fabric, topology->port_count * sizeof(uint64_t[PORT_COUNTERS]));
    fabric->nodes = fabric_node(arena, 0);
    fabric->ports = fabric_port(arena, 0);

    for (uint32_t node = 0; node < topology->node_count; node++)
        node_init(fabric, node);
    for (uint32_t port = 0; port < topology->port_count; port++)
        port_init(fabric, port);

    fabric->instant = instant_new(fabric);
    if (options->roce)
        fabric->roce = roce_new(fabric);
    if (options->timed)
        fabric->timed = timed_new(fabric);
    return fabric;
}

void fabric_free(struct fabric *fabric)
{
    network_detach(&fabric->network);
    cable_free_delayed(fabric);
    g_clear_pointer(&fabric->port_faults, port_faults_free);
    g_clear_pointer(&fabric->timed, timed_free);
    g_clear_pointer(&fabric->roce, roce_free);
    g_clear_pointer(&fabric->ports_by_gid, g_hash_table_unref);
    instant_free(fabric->instant);
    g_ptr_array_unref(fabric->observers);
    g_string_free(fabric->last_loss.cause, true);
    g_free(fabric);
}

static void follow_faults(struct network *network, uint32_t port)
{
    link_update(container_of(network, struct fabric, network), port);
}

void fabric_use_faults(struct fabric *fabric, struct faults *faults)
{
    fabric->network.packet_kinds = fabric->roce ? cable_roce_packet_kinds : cable_packet_kinds;
    fabric->network.max_payload_bytes = mtu_bytes(fabric->ports[0].mtu_cap);
    fabric->network.empty_kinds = cable_empty_kinds();
    fabric->network.link_changed = follow_faults;
    network_attach(&fabric->network, faults);
    fabric->port_faults = port_faults_new(fabric, faults);
}

void fabric_use_capture(struct fabric *fabric, struct capture *capture)
{
    fabric->capture = capture;
    for (uint32_t port = 0; port < fabric->state->port_count; port++)
        fabric->ports[port].watched = true;
    fabric_new_epoch(fabric);
}

void fabric_attach(struct fabric *fabric, enum endpoint_class which, struct endpoint *endpoint)
{
    assert(!endpoint || endpoint->receive);
    fabric->endpoints[which] = endpoint;
}

void fabric_announce_writable(struct fabric *fabric, uint32_t port)
{
    for (int which = 0; which < ENDPOINT_CLASSES; which++) {
        struct endpoint *endpoint = fabric->endpoints[which];

        if (endpoint && endpoint->writable)
            endpoint->writable(endpoint, port);
    }
}

void fabric_observe(struct fabric *fabric, struct fabric_observer *observer)
{
    g_ptr_array_add(fabric->observers, observer);
}

void fabric_unobserve(struct fabric *fabric, struct fabric_observer *observer)
{
    g_ptr_array_remove(fabric->observers, observer);
}

void fabric_new_epoch(struct fabric *fabric)
{
    /* Pairs with the acquire by which a guest checks a path that it has cached. */
    atomic_fetch_add_explicit(&fabric->state->epoch, 1, memory_order_release);
}

void fabric_port_changed(struct fabric *fabric, uint32_t port, unsigned changes)
{
    fabric_new_epoch(fabric);
    if (changes & PORT_CHANGED_GIDS)
        g_clear_pointer(&fabric->ports_by_gid, g_hash_table_unref);
    for (unsigned i = 0; changes && i < fabric->observers->len; i++) {
        struct fabric_observer *observer = fabric->observers->pdata[i];

        if (observer->port_changed)
            observer->port_changed(observer, port, changes);
    }
}

void count_crossing(struct fabric *fabric, uint32_t port, uint32_t peer, uint64_t packets,
                    uint64_t wire_bytes, bool multicast)
{
    uint64_t bytes = wire_bytes - (fabric->roce ? 0 : packets * VCRC_BYTES);
    uint64_t *counters = port_counters(fabric->arena, port);

    fabric->totals.packet_hops += packets;
    counters[COUNTER_XMIT_BYTES] += bytes;
    counters[COUNTER_XMIT_PACKETS] += packets;
    counters[multicast ? COUNTER_XMIT_MULTICAST : COUNTER_XMIT_UNICAST] += packets;
    if (peer == IB_NONE)
        return;
    counters = port_counters(fabric->arena, peer);
    counters[COUNTER_RCV_BYTES] += bytes;
    counters[COUNTER_RCV_PACKETS] += packets;
    counters[multicast ? COUNTER_RCV_MULTICAST : COUNTER_RCV_UNICAST] += packets;
}

void fabric_count(struct fabric *fabric, const uint32_t *hops, unsigned hop_count, uint64_t packets,
                  uint64_t wire_bytes)
{
    for (unsigned hop = 0; hop < hop_count; hop++)
        count_crossing(fabric, hops[hop], fabric->ports[hops[hop]].peer, packets, wire_bytes, false);
    if (hop_count) {
        fabric->totals.packets += packets;
        fabric->totals.wire_bytes += wire_bytes;
    }
}

void fabric_settle_counters(struct fabric *fabric)
{
    for (unsigned i = 0; i < fabric->observers->len; i++) {
        struct fabric_observer *observer = fabric->observers->pdata[i];

        if (observer->settle_counters)
            observer->settle_counters(observer);
    }
    if (fabric->timed)
        timed_settle_counters(fabric->timed);
}

struct fabric_totals fabric_totals(struct fabric *fabric)
{
    fabric_settle_counters(fabric);
    return fabric->totals;
}

static void count_to_limit(uint16_t *counter)
{
    *counter += *counter < UINT16_MAX;
}

static void report_bad_key(struct fabric *fabric, uint32_t port, const struct headers *headers, bool is_qkey)
{
    for (unsigned i = 0; i < fabric->observers->len; i++) {
        struct fabric_observer *observer = fabric->observers->pdata[i];

        if (observer->bad_key)
            observer->bad_key(observer, port, headers, is_qkey);
    }
}

void fabric_count_pkey_violation(struct fabric *fabric, uint32_t port, const struct headers *headers)
{
    count_to_limit(&fabric->ports[port].pkey_violations);
    report_bad_key(fabric, port, headers, false);
}

void fabric_count_qkey_violation(struct fabric *fabric, uint32_t port, const struct headers *headers)
{
    count_to_limit(&fabric->ports[port].qkey_violations);
    report_bad_key(fabric, port, headers, true);
}
