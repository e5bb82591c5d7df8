/* A plan beside a live fabric. */
#pragma once

#include "tools/ibcablecheck/discover.h"

#include <jansson.h>

/* What the plan is loaded with, in place of a width or a speed that it does not state. */
#define UNSTATED UINT8_MAX

struct check {
    const struct topology *plan, *found;
    const struct discovery *discovery;
    uint32_t *found_of, *plan_of; /* Each node's counterpart, or TOPO_NONE. */
    /* Objects with `kind`, `message`, the list `details`, and members of the kind's own. */
    json_t *findings;
    uint32_t cables_checked, cables_out_of_reach;
};

/* The port with the same number on the node that `counterpart` gives, or TOPO_NONE. */
static inline uint32_t map_port(const struct topology *from, const struct topology *to,
                                const uint32_t *counterpart, uint32_t port)
{
    uint32_t node = port == TOPO_NONE ? TOPO_NONE : counterpart[from->ports[port].node];

    if (node == TOPO_NONE || from->ports[port].number > to->nodes[node].port_count)
        return TOPO_NONE;
    return to->nodes[node].first_port + from->ports[port].number;
}

static inline uint32_t found_port(const struct check *check, uint32_t plan_port)
{
    return map_port(check->plan, check->found, check->found_of, plan_port);
}

static inline uint32_t plan_port(const struct check *check, uint32_t found)
{
    return map_port(check->found, check->plan, check->plan_of, found);
}

/* The port of the plan that this one's cable really leads to, or TOPO_NONE. */
static inline uint32_t actual_peer(const struct check *check, uint32_t port)
{
    uint32_t found = found_port(check, port);

    return found == TOPO_NONE ? TOPO_NONE : plan_port(check, check->found->ports[found].peer);
}

/* Fills in found_of and plan_of. `local_node` is the plan's node that we run on, or TOPO_NONE. */
bool match_nodes(struct check *check, uint32_t local_node, GError **error);

/* Cables with no stated rate should have `rate`, or if its width is 0 the commonest among them. */
void compare_cables(struct check *check, struct link_rate rate);

bool watch_counters(struct check *check, struct discovery *discovery, const struct discovery_options *options,
                    uint64_t duration_ns, GError **error);

/* report.c. A finding stays the check's. */
[[gnu::format(printf, 3, 4)]] json_t *add_finding(struct check *check, const char *kind, const char *format,
                                                  ...);
[[gnu::format(printf, 2, 3)]] void add_detail(json_t *finding, const char *format, ...);
/* "Error with cable from A to B", for a planned cable. */
json_t *add_cable_finding(struct check *check, const char *kind, uint32_t port);
/* The end that a planned cable is named from: a switch's, if it has one. */
uint32_t first_end(const struct topology *topology, uint32_t port);
/* In the plan's words where it has any. The caller frees it. */
char *found_port_name(const struct check *check, uint32_t found);
void print_report(const struct check *check, bool as_json);
