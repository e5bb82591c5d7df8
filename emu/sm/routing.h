/*
 * Unicast routes for any graph of switches. They follow the up/down rule, which rules out credit loops on a
 * single virtual lane, and are the shortest that do. On a fat tree they are minimal and evenly spread.
 */
#pragma once

#include <stdint.h>

#define ROUTE_NONE UINT32_MAX

/* All the cables from one switch to one neighbour. */
struct route_bundle {
    uint32_t neighbour;
    uint32_t reverse;    /* The neighbour's bundle of the same cables. */
    uint32_t first_port; /* In route_graph.ports. */
    uint32_t port_count;
};

/* An end port, at the switch that delivers to it. */
struct route_target {
    uint16_t lid;
    uint8_t lmc;
    uint8_t port; /* The switch's. */
};

struct route_switch {
    uint32_t first_bundle, bundle_count;
    uint32_t first_target, target_count;
    uint32_t host_count; /* Its first targets: those that send and take the bulk of the traffic. */
    uint8_t *table;      /* Its linear forwarding table, with room for every target. */
    /* Set by route_unicast: the bundle that leads towards the root of a spanning tree, or ROUTE_NONE. */
    uint32_t to_root;
};

struct route_graph {
    uint32_t switch_count, bundle_count;
    struct route_switch *switches;
    struct route_bundle *bundles;
    struct route_target *targets;
    uint8_t *ports;
};

/* Fills in the tables. An entry for a target that the switch cannot reach is left as it was. */
void route_unicast(struct route_graph *graph);
