/* Shows the router the switches as they stand, and lets it write their tables. */
#include "emu/sm/sm_private.h"

struct routes {
    GArray *nodes; /* Of the switches, in the graph's order. */
    GArray *switches, *bundles, *targets, *ports;
    uint32_t *switch_of_node;
    GByteArray *signature; /* Of the graph that was last routed. */
};

struct routes *routes_new(void)
{
    struct routes *routes = g_new0(struct routes, 1);

    routes->nodes = g_array_new(false, false, sizeof(uint32_t));
    routes->switches = g_array_new(false, false, sizeof(struct route_switch));
    routes->bundles = g_array_sized_new(false, false, sizeof(struct route_bundle), 1); /* Never nullptr. */
    routes->targets = g_array_new(false, false, sizeof(struct route_target));
    routes->ports = g_array_new(false, false, sizeof(uint8_t));
    routes->signature = g_byte_array_new();
    return routes;
}

void routes_free(struct routes *routes)
{
    g_array_unref(routes->nodes);
    g_array_unref(routes->switches);
    g_array_unref(routes->bundles);
    g_array_unref(routes->targets);
    g_array_unref(routes->ports);
    g_byte_array_unref(routes->signature);
    g_free(routes->switch_of_node);
    g_free(routes);
}

/* The graph's index of the switch at the other end of a live cable, or ROUTE_NONE. */
static uint32_t neighbour_at(const struct sm *sm, uint32_t index)
{
    const struct port_info *port = fabric_port(sm->arena, index);

    if (port->peer == IB_NONE || port->state == PORT_DOWN ||
        fabric_port(sm->arena, port->peer)->node == port->node)
        return ROUTE_NONE;
    return sm->routes->switch_of_node[fabric_port(sm->arena, port->peer)->node];
}

static void add_bundles(struct sm *sm, const struct node_info *node)
{
    struct routes *routes = sm->routes;
    uint32_t neighbours[UINT8_MAX + 1];

    for (unsigned number = 1; number <= node->port_count; number++)
        neighbours[number] = neighbour_at(sm, node->first_port + number);
    for (unsigned first = 1; first <= node->port_count; first++) {
        struct route_bundle bundle = {neighbours[first], .first_port = routes->ports->len};
        if (bundle.neighbour == ROUTE_NONE)
            continue;
        for (unsigned number = first; number <= node->port_count; number++) {
            if (neighbours[number] != bundle.neighbour)
                continue;
            neighbours[number] = ROUTE_NONE;
            g_array_append_vals(routes->ports, &(uint8_t){(uint8_t)number}, 1);
            bundle.port_count++;
        }
        g_array_append_val(routes->bundles, bundle);
    }
}

/*
 * An adapter keeps its routes while its link is down. So that changes no table, and what is sent there is
 * lost at the port that is to blame.
 */
static void add_targets(struct sm *sm, const struct node_info *node, bool hosts)
{
    for (unsigned number = 0; number <= node->port_count; number++) {
        uint32_t port = number ? fabric_port(sm->arena, node->first_port + number)->peer : node->first_port;
        if (port == IB_NONE || !sm->ports[port].lid)
            continue;
        struct route_target target = {sm->ports[port].lid, sm->ports[port].lmc, (uint8_t)number};
        if ((sm->emu->topology->nodes[fabric_port(sm->arena, port)->node].host != TOPO_NONE) == hosts)
            g_array_append_val(sm->routes->targets, target);
    }
}

static void pair_bundles(const struct route_graph *graph)
{
    for (uint32_t near = 0; near < graph->switch_count; near++) {
        for (uint32_t i = 0; i < graph->switches[near].bundle_count; i++) {
            struct route_bundle *bundle = &graph->bundles[graph->switches[near].first_bundle + i];
            bundle->reverse = graph->switches[bundle->neighbour].first_bundle;
            while (graph->bundles[bundle->reverse].neighbour != near)
                bundle->reverse++;
        }
    }
}

static void list_switches(struct sm *sm)
{
    struct routes *routes = sm->routes;
    uint32_t node_count = fabric_state(sm->arena)->node_count;

    routes->switch_of_node = g_renew(uint32_t, routes->switch_of_node, node_count);
    g_array_set_size(routes->nodes, 0);
    for (uint32_t index = 0; index < node_count; index++) {
        const struct node_info *node = fabric_node(sm->arena, index);
        bool routed = node->is_switch && sm_manages(sm, node->first_port);
        routes->switch_of_node[index] = routed ? routes->nodes->len : ROUTE_NONE;
        if (routed)
            g_array_append_val(routes->nodes, index);
    }
}

static struct route_graph build_graph(struct sm *sm)
{
    struct routes *routes = sm->routes;

    list_switches(sm);
    g_array_set_size(routes->bundles, 0);
    g_array_set_size(routes->targets, 0);
    g_array_set_size(routes->ports, 0);
    g_array_set_size(routes->switches, routes->nodes->len);
    for (uint32_t i = 0; i < routes->nodes->len; i++) {
        const struct node_info *node = fabric_node(sm->arena, g_array_index(routes->nodes, uint32_t, i));
        struct route_switch *entry = &g_array_index(routes->switches, struct route_switch, i);
        entry->first_bundle = routes->bundles->len;
        entry->first_target = routes->targets->len;
        add_bundles(sm, node);
        add_targets(sm, node, true);
        entry->host_count = routes->targets->len - entry->first_target;
        add_targets(sm, node, false);
        entry->bundle_count = routes->bundles->len - entry->first_bundle;
        entry->target_count = routes->targets->len - entry->first_target;
    }
    return (struct route_graph){routes->switches->len,          routes->bundles->len,
                                (void *)routes->switches->data, (void *)routes->bundles->data,
                                (void *)routes->targets->data,  (void *)routes->ports->data};
}

/* Replaces the signature, and returns whether it differs from the last. */
static bool graph_changed(struct routes *routes)
{
    GArray *parts[] = {routes->nodes, routes->bundles, routes->targets, routes->ports};
    g_autoptr(GByteArray) before = routes->signature;
    GByteArray *now = routes->signature = g_byte_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_byte_array_append(now, (uint8_t *)parts[i]->data,
                            parts[i]->len * g_array_get_element_size(parts[i]));
    return before->len != now->len || (now->len && memcmp(before->data, now->data, now->len) != 0);
}

void sm_route(struct sm *sm)
{
    struct route_graph graph = build_graph(sm);

    if (!graph_changed(sm->routes))
        return;
    pair_bundles(&graph);
    for (uint32_t i = 0; i < graph.switch_count; i++) {
        uint32_t node = g_array_index(sm->routes->nodes, uint32_t, i);
        graph.switches[i].table = fabric_edit_routes(sm->emu->fabric, node, sm->top_lid + 1U);
        fabric_node(sm->arena, node)->switch_info.linear_top = sm->top_lid;
    }
    route_unicast(&graph);
}

uint32_t sm_port_to_root(const struct sm *sm, uint32_t node)
{
    const struct routes *routes = sm->routes;
    uint32_t bundle =
        g_array_index(routes->switches, struct route_switch, routes->switch_of_node[node]).to_root;

    if (bundle == ROUTE_NONE)
        return IB_NONE;
    uint32_t place = g_array_index(routes->bundles, struct route_bundle, bundle).first_port;
    return fabric_node(sm->arena, node)->first_port + g_array_index(routes->ports, uint8_t, place);
}
