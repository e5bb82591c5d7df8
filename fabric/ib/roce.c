/*
 * Routes of a RoCE fabric, which has no manager: shortest paths, spread over equal links by destination.
 * Each is worked out when first needed, and kept in the switch's table until a link changes. Multicast
 * floods a spanning tree, as in a switch that does no snooping. ECN and congestion control are left out.
 */
#include "fabric/base/rng.h"
#include "fabric/ib/private.h"

enum {
    UNREACHABLE = UINT16_MAX
};

struct roce {
    struct fabric *fabric;
    uint16_t *lids;     /* By port; 0 for none. */
    GArray *ports;      /* By LID. */
    uint32_t *switches; /* Nodes. */
    uint32_t *ordinals; /* By node: its place among the switches. */
    uint32_t switch_count;
    uint16_t **distances; /* By switch, then by switch; nullptr until needed. */
    bool *floods;         /* By port; nullptr until needed. */
};

struct roce *roce_new(struct fabric *fabric)
{
    struct roce *roce = g_new0(struct roce, 1);
    const uint32_t none = IB_NONE;

    roce->fabric = fabric;
    roce->lids = g_new0(uint16_t, fabric->state->port_count);
    roce->ports = g_array_new(false, false, sizeof(uint32_t));
    g_array_append_val(roce->ports, none);
    /* Cabled ports first: a topology has been checked to have LIDs enough for those. */
    for (int cabled = 1; cabled >= 0; cabled--) {
        for (uint32_t port = 0; port < fabric->state->port_count; port++) {
            if (node_of(fabric, port)->is_switch || !fabric->ports[port].number ||
                (fabric->ports[port].peer != IB_NONE) != cabled || roce->ports->len == LID_MULTICAST_FIRST)
                continue;
            roce->lids[port] = (uint16_t)roce->ports->len;
            g_array_append_val(roce->ports, port);
        }
    }
    roce->switches = g_new(uint32_t, fabric->state->node_count);
    roce->ordinals = g_new(uint32_t, fabric->state->node_count);
    for (uint32_t node = 0; node < fabric->state->node_count; node++) {
        if (fabric->nodes[node].is_switch) {
            fabric->nodes[node].switch_info.linear_top = LID_MULTICAST_FIRST - 1;
            roce->ordinals[node] = roce->switch_count;
            roce->switches[roce->switch_count++] = node;
        }
    }
    roce->distances = g_new0(uint16_t *, roce->switch_count);
    return roce;
}

void roce_forget_routes(struct roce *roce)
{
    for (uint32_t i = 0; i < roce->switch_count; i++) {
        g_clear_pointer(&roce->distances[i], g_free);
        roce->fabric->nodes[roce->switches[i]].switch_info.linear_entries = 0;
    }
    g_clear_pointer(&roce->floods, g_free);
}

void roce_free(struct roce *roce)
{
    roce_forget_routes(roce);
    g_free(roce->distances);
    g_free(roce->ordinals);
    g_free(roce->switches);
    g_array_unref(roce->ports);
    g_free(roce->lids);
    g_free(roce);
}

uint16_t roce_lid(const struct roce *roce, uint32_t port)
{
    return port == IB_NONE ? 0 : roce->lids[port];
}

uint32_t roce_port(const struct roce *roce, unsigned lid)
{
    return lid < roce->ports->len ? g_array_index(roce->ports, uint32_t, lid) : IB_NONE;
}

/* The switch, by ordinal, that a working link leads to from this port; or IB_NONE. */
static uint32_t neighbour(const struct roce *roce, uint32_t port)
{
    const struct port_info *info = &roce->fabric->ports[port];

    if (info->state != PORT_ACTIVE || info->peer == IB_NONE || !node_of(roce->fabric, info->peer)->is_switch)
        return IB_NONE;
    return roce->ordinals[roce->fabric->ports[info->peer].node];
}

/* Breadth first from `root`. Marks the ports of the tree that it finds in `tree`, unless that is nullptr. */
static void search(const struct roce *roce, uint32_t root, uint16_t *distances, bool *tree)
{
    g_autofree uint32_t *queue = g_new(uint32_t, roce->switch_count);
    uint32_t queued = 0;

    distances[root] = 0;
    queue[queued++] = root;
    for (uint32_t next = 0; next < queued; next++) {
        const struct node_info *node = &roce->fabric->nodes[roce->switches[queue[next]]];

        for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++) {
            uint32_t other = neighbour(roce, port);

            if (other == IB_NONE || distances[other] != UNREACHABLE)
                continue;
            distances[other] = distances[queue[next]] + 1;
            queue[queued++] = other;
            if (tree)
                tree[port] = tree[roce->fabric->ports[port].peer] = true;
        }
    }
}

static uint16_t *no_distances(const struct roce *roce)
{
    return memset(g_new(uint16_t, roce->switch_count), 0xff, roce->switch_count * sizeof(uint16_t));
}

static uint8_t toward_switch(struct roce *roce, uint32_t index, uint32_t goal, unsigned lid)
{
    const struct node_info *node = &roce->fabric->nodes[index];
    uint8_t choices[UINT8_MAX];
    unsigned count = 0;

    if (!roce->distances[goal]) {
        roce->distances[goal] = no_distances(roce);
        search(roce, goal, roce->distances[goal], nullptr);
    }
    const uint16_t *distances = roce->distances[goal];
    for (unsigned number = 1; number <= node->port_count; number++) {
        uint32_t other = neighbour(roce, node->first_port + number);

        if (other != IB_NONE && distances[other] < distances[roce->ordinals[index]])
            choices[count++] = (uint8_t)number;
    }
    struct rng hash = {(uint64_t)index << 16 | lid};
    return count ? choices[rng_below(&hash, count)] : SWITCH_NO_ROUTE;
}

uint8_t roce_find_route(struct roce *roce, uint32_t node, unsigned lid)
{
    struct fabric *fabric = roce->fabric;
    uint32_t destination = roce_port(roce, lid);
    uint32_t goal = destination == IB_NONE ? IB_NONE : neighbour(roce, destination);

    if (goal == IB_NONE)
        return SWITCH_NO_ROUTE;

    uint8_t number = roce->switches[goal] == node ? fabric->ports[fabric->ports[destination].peer].number
                                                  : toward_switch(roce, node, goal, lid);
    /* No new epoch: nothing that was traced has changed. */
    routes_grow(fabric, node, lid + 1)[lid] = number;
    return number;
}

bool roce_floods(struct roce *roce, uint32_t port)
{
    const struct port_info *info = &roce->fabric->ports[port];

    if (!roce->floods) {
        g_autofree uint16_t *distances = no_distances(roce);

        roce->floods = g_new0(bool, roce->fabric->state->port_count);
        for (uint32_t root = 0; root < roce->switch_count; root++)
            if (distances[root] == UNREACHABLE)
                search(roce, root, distances, roce->floods);
    }
    return roce->floods[port] || (info->state == PORT_ACTIVE && neighbour(roce, port) == IB_NONE);
}
