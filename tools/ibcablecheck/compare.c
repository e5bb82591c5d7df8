/* Turns differences into mistakes. Each step accounts for the ports that its mistakes explain. */
#include "tools/ibcablecheck/check.h"

enum {
    MAX_LANES = 12
};

struct comparison {
    struct check *check;
    bool *is_settled;   /* For each planned port: its cable needs no further word. */
    bool *is_explained; /* The same for each port that was found. */
    bool *is_counted;   /* For each planned node: it is missing, and has been put down to a mistake. */
};

#define FOR_EACH_PORT(port, node)                                                                            \
    for (uint32_t port = (node)->first_port + 1; (port) <= (node)->first_port + (node)->port_count; (port)++)

static void settle(struct comparison *comparison, uint32_t port)
{
    comparison->is_settled[port] = comparison->is_settled[comparison->check->plan->ports[port].peer] = true;
}

static void explain(struct comparison *comparison, uint32_t found)
{
    uint32_t peer = comparison->check->found->ports[found].peer;

    comparison->is_explained[found] = true;
    if (peer != TOPO_NONE)
        comparison->is_explained[peer] = true;
}

static void reach_through(const struct topology *plan, uint32_t port, bool *is_reached, GArray *queue)
{
    uint32_t peer = plan->ports[port].peer, node = peer == TOPO_NONE ? TOPO_NONE : plan->ports[peer].node;

    if (node != TOPO_NONE && !is_reached[node] && plan->nodes[node].kind == TOPO_SWITCH) {
        is_reached[node] = true;
        g_array_append_val(queue, node);
    }
}

/* A second rail, say, is nobody's mistake: even as planned, no SMP from our port would get there. */
static void set_aside_other_subnets(struct comparison *comparison)
{
    struct check *check = comparison->check;
    const struct topology *plan = check->plan;
    g_autofree bool *is_reached = g_new0(bool, plan->node_count);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(uint32_t));
    uint32_t local = plan_port(check, check->discovery->local_port);

    for (uint32_t node = 0; node < plan->node_count; node++)
        if ((is_reached[node] = plan->nodes[node].kind == TOPO_SWITCH && check->found_of[node] != TOPO_NONE))
            g_array_append_val(queue, node);
    if (local != TOPO_NONE)
        reach_through(plan, local, is_reached, queue);
    for (unsigned i = 0; i < queue->len; i++)
        FOR_EACH_PORT(port, &plan->nodes[g_array_index(queue, uint32_t, i)])
            reach_through(plan, port, is_reached, queue);
    for (uint32_t port = 0; port < plan->port_count; port++) {
        uint32_t peer = plan->ports[port].peer;

        if (!topology_starts_cable(plan, port))
            continue;
        if (is_reached[plan->ports[port].node] || is_reached[plan->ports[peer].node] || port == local ||
            peer == local) {
            check->cables_checked++;
        } else {
            check->cables_out_of_reach++;
            settle(comparison, port);
        }
    }
}

static const char *describe_trouble(enum port_trouble trouble)
{
    switch (trouble) {
    case TROUBLE_NONE:
        break;
    case TROUBLE_SILENT:
        return "gets no answer from the other end";
    case TROUBLE_DUPLICATE_GUID:
        return "leads to a node that has the GUID of another";
    case TROUBLE_TOO_FAR:
        return "is beyond the 63 hops of a directed route";
    }
    return "has no link";
}

/* Says what is at a port of the fabric, unless a detail has said so. */
static void describe_found(struct comparison *comparison, json_t *finding, uint32_t found)
{
    const struct check *check = comparison->check;

    if (found == TOPO_NONE)
        return;
    uint32_t peer = check->found->ports[found].peer;
    g_autofree char *name = found_port_name(check, found);
    g_autofree char *other = peer == TOPO_NONE ? nullptr : found_port_name(check, peer);
    explain(comparison, found);
    if (!other)
        add_detail(finding, "%s %s", name, describe_trouble(check->discovery->troubles[found]));
    else
        add_detail(finding, "%s is connected to %s%s", name, other,
                   check->plan_of[check->found->ports[peer].node] == TOPO_NONE ? ", which is not in the plan"
                                                                               : "");
    json_array_append_new(json_object_get(finding, "found"), json_pack("{ssss?}", "from", name, "to", other));
}

static bool has_link(const struct check *check, uint32_t port)
{
    uint32_t found = found_port(check, port);

    return found != TOPO_NONE && check->found->ports[found].peer != TOPO_NONE;
}

static bool is_missing(const struct check *check, uint32_t port)
{
    return check->found_of[check->plan->ports[port].node] == TOPO_NONE;
}

static json_t *report_cable(struct comparison *comparison, uint32_t port)
{
    struct check *check = comparison->check;
    uint32_t from = first_end(check->plan, port), to = check->plan->ports[from].peer;
    json_t *finding = add_cable_finding(
        check, has_link(check, from) || has_link(check, to) ? "wrong-cable" : "missing-cable", from);

    describe_found(comparison, finding, found_port(check, from));
    describe_found(comparison, finding, found_port(check, to));
    settle(comparison, port);
    return finding;
}

/* The planned nodes that are missing together with the switch `first`, in one piece. */
static GArray *collect_missing(struct comparison *comparison, uint32_t first, GArray *edge)
{
    const struct topology *plan = comparison->check->plan;
    GArray *nodes = g_array_new(false, false, sizeof(uint32_t));

    comparison->is_counted[first] = true;
    g_array_append_val(nodes, first);
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct topo_node *node = &plan->nodes[g_array_index(nodes, uint32_t, i)];

        FOR_EACH_PORT(port, node) {
            uint32_t peer = plan->ports[port].peer;

            if (node->kind != TOPO_SWITCH || peer == TOPO_NONE || comparison->is_settled[port])
                continue;
            uint32_t neighbour = plan->ports[peer].node;
            settle(comparison, port);
            /* An adapter that we met by another port shows nothing of this one. */
            if (!is_missing(comparison->check, peer)) {
                if (plan->nodes[neighbour].kind == TOPO_SWITCH ||
                    found_port(comparison->check, peer) == comparison->check->discovery->local_port)
                    g_array_append_val(edge, port);
            } else if (!comparison->is_counted[neighbour]) {
                comparison->is_counted[neighbour] = true;
                g_array_append_val(nodes, neighbour);
            }
        }
    }
    return nodes;
}

/* The largest thing around a missing chip of which nothing is left. The caller frees it. */
static char *missing_part(const struct check *check, const struct topo_node *chip, const char **kind)
{
    bool system_is_left = false, board_is_left = false;

    for (uint32_t n = 0; n < check->plan->node_count; n++) {
        const struct topo_node *other = &check->plan->nodes[n];

        if (check->found_of[n] == TOPO_NONE || strcmp(other->system, chip->system) != 0)
            continue;
        system_is_left = true;
        board_is_left |= !g_strcmp0(other->board, chip->board);
    }
    *kind = system_is_left && !board_is_left && chip->board ? "board" : "switch";
    return !system_is_left                 ? g_strdup(chip->system)
           : board_is_left || !chip->board ? g_strdup(chip->name)
                                           : g_strconcat(chip->system, "/", chip->board, nullptr);
}

/* `edge` has the missing switches' ports that face something that we saw. Returns the last finding. */
static json_t *report_missing_parts(struct comparison *comparison, const GArray *edge, unsigned *chips)
{
    struct check *check = comparison->check;
    g_autoptr(GHashTable) findings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    json_t *finding = nullptr;
    const struct topo_node *chip = nullptr;

    for (unsigned i = 0; i < edge->len; i++) {
        const struct topo_port *port = &check->plan->ports[g_array_index(edge, uint32_t, i)];
        uint32_t found = found_port(check, port->peer);

        if (chip != &check->plan->nodes[port->node]) {
            const char *kind;
            char *name = missing_part(check, chip = &check->plan->nodes[port->node], &kind);

            ++*chips;
            if (!(finding = g_hash_table_lookup(findings, name))) {
                g_autofree char *label = g_strconcat("missing-", kind, nullptr);
                finding = add_finding(check, label, "Missing %s %s", kind, name);
                json_object_set_new(finding, "name", json_string(name));
            }
            g_hash_table_insert(findings, name, finding);
        }
        if (found != TOPO_NONE && (has_link(check, port->peer) || check->discovery->troubles[found]))
            describe_found(comparison, finding, found);
    }
    return finding;
}

static void report_missing_switches(struct comparison *comparison)
{
    const struct check *check = comparison->check;

    for (uint32_t first = 0; first < check->plan->node_count; first++) {
        if (check->found_of[first] != TOPO_NONE || comparison->is_counted[first] ||
            check->plan->nodes[first].kind != TOPO_SWITCH)
            continue;
        g_autoptr(GArray) edge = g_array_new(false, false, sizeof(uint32_t));
        g_autoptr(GArray) nodes = collect_missing(comparison, first, edge);
        unsigned blamed = 0;
        /* Where one cable is the only way there, it is the likelier culprit. */
        json_t *finding = edge->len == 1 ? report_cable(comparison, g_array_index(edge, uint32_t, 0))
                                         : report_missing_parts(comparison, edge, &blamed);
        if (finding && nodes->len > blamed) {
            add_detail(finding, "%u node%s behind it cannot be seen", nodes->len - blamed,
                       nodes->len - blamed == 1 ? "" : "s");
            json_object_set_new(finding, "unseen_nodes", json_integer(nodes->len - blamed));
        }
    }
}

/* Two hosts that a swap has cabled to each other cannot be seen, but their two sockets are then joined too.
 */
static uint32_t likely_peer(const struct check *check, uint32_t port)
{
    if (!is_missing(check, port))
        return actual_peer(check, port);

    uint32_t socket = actual_peer(check, check->plan->ports[port].peer);
    uint32_t other = socket == TOPO_NONE ? TOPO_NONE : check->plan->ports[socket].peer;
    return other != TOPO_NONE && is_missing(check, other) ? other : TOPO_NONE;
}

/* How many planned cables have exchanged their ends in a ring with this one, or 0 if it is in none. */
static unsigned ring_length(const struct comparison *comparison, uint32_t start)
{
    const struct check *check = comparison->check;
    unsigned length = 0;
    uint32_t port = start;

    do {
        uint32_t wrong = likely_peer(check, port);

        if (wrong == TOPO_NONE || comparison->is_settled[wrong])
            return 0;
        port = check->plan->ports[wrong].peer;
        length++;
    } while (port != TOPO_NONE && port != start);
    return port == start ? length : 0;
}

static void report_ring(struct comparison *comparison, uint32_t start, unsigned length)
{
    struct check *check = comparison->check;
    json_t *finding = add_cable_finding(check, "swapped-cables", start), *others = json_array();
    uint32_t port = start;

    for (unsigned i = 0; i < length; i++) {
        describe_found(comparison, finding, found_port(check, port));
        settle(comparison, port);
        port = check->plan->ports[likely_peer(check, port)].peer;
        if (port == start)
            break;
        uint32_t end = first_end(check->plan, port);
        g_autofree char *from = topology_port_name(check->plan, end);
        g_autofree char *to = topology_port_name(check->plan, check->plan->ports[end].peer);
        json_array_append_new(others, json_pack("{ssss}", "from", from, "to", to));
    }
    for (size_t i = 0; i < json_array_size(others); i++)
        add_detail(finding, "swapped with the cable from %s to %s",
                   json_string_value(json_object_get(json_array_get(others, i), "from")),
                   json_string_value(json_object_get(json_array_get(others, i), "to")));
    json_object_set_new(finding, "swapped_with", others);
}

static bool is_as_planned(const struct check *check, uint32_t port)
{
    return topology_starts_cable(check->plan, port) &&
           actual_peer(check, port) == check->plan->ports[port].peer;
}

static struct link_rate commonest_unstated_rate(const struct check *check)
{
    unsigned counts[MAX_LANES + 1][SPEED_COUNT] = {{}}, most = 0;
    struct link_rate commonest = {};

    for (uint32_t port = 0; port < check->plan->port_count; port++) {
        struct link_rate planned = check->plan->ports[port].rate;

        if (!is_as_planned(check, port) || (planned.lanes != UNSTATED && planned.speed != UNSTATED))
            continue;
        struct link_rate rate = check->found->ports[found_port(check, port)].rate;
        unsigned count = ++counts[rate.lanes][rate.speed];
        if (count > most || (count == most && link_rate_bits_per_s(rate) > link_rate_bits_per_s(commonest))) {
            most = count;
            commonest = rate;
        }
    }
    return commonest;
}

static void check_rate(struct check *check, uint32_t port, struct link_rate usual)
{
    struct link_rate stated = check->plan->ports[port].rate;
    struct link_rate found = check->found->ports[found_port(check, port)].rate;
    struct link_rate wanted = {stated.lanes == UNSTATED ? usual.lanes : stated.lanes,
                               stated.speed == UNSTATED ? usual.speed : stated.speed};
    /* Better than the others is no mistake, but better than the plan says is one in the plan. */
    bool wrong_width = stated.lanes == UNSTATED ? found.lanes < wanted.lanes : found.lanes != wanted.lanes;
    bool wrong_speed = stated.speed == UNSTATED ? found.speed < wanted.speed : found.speed != wanted.speed;

    if (!wrong_width && !wrong_speed)
        return;
    json_t *finding = add_cable_finding(check, wrong_width ? "wrong-width" : "wrong-speed", port);
    g_autofree char *is = g_strdup_printf("%ux%s", found.lanes, link_speed_name(found.speed));
    g_autofree char *should = g_strdup_printf("%ux%s", wanted.lanes, link_speed_name(wanted.speed));
    add_detail(finding, "it runs at %s, not %s", is, should);
    json_object_update_new(finding, json_pack("{ssss}", "rate", is, "expected_rate", should));
}

static void report_cables(struct comparison *comparison, struct link_rate rate)
{
    struct check *check = comparison->check;

    for (uint32_t port = 0; port < check->plan->port_count; port++) {
        if (is_as_planned(check, port)) {
            explain(comparison, found_port(check, port));
            check_rate(check, port, rate);
        } else if (topology_starts_cable(check->plan, port) && !comparison->is_settled[port]) {
            uint32_t from = first_end(check->plan, port);
            unsigned length = ring_length(comparison, from);

            if (length)
                report_ring(comparison, from, length);
            else
                report_cable(comparison, port);
        }
    }
}

/* What lies behind a node that the plan lacks is part of the same mistake. */
static void report_extras(struct comparison *comparison)
{
    struct check *check = comparison->check;
    const struct topology *found = check->found;
    g_autofree json_t **extra_nodes = g_new0(json_t *, found->node_count);

    for (uint32_t port = 0; port < found->port_count; port++) {
        uint32_t peer = found->ports[port].peer;

        if (comparison->is_explained[port] || check->plan_of[found->ports[port].node] == TOPO_NONE ||
            (peer == TOPO_NONE && !check->discovery->troubles[port]))
            continue;
        if (peer != TOPO_NONE && check->plan_of[found->ports[peer].node] == TOPO_NONE) {
            const struct topo_node *node = &found->nodes[found->ports[peer].node];
            json_t **finding = &extra_nodes[found->ports[peer].node];

            if (!*finding) {
                *finding = add_finding(check, "extra-node", "Extra %s %s (GUID 0x%016" G_GINT64_MODIFIER "x)",
                                       node->kind == TOPO_SWITCH ? "switch" : "node", node->name, node->guid);
                json_object_set_new(*finding, "name", json_string(node->name));
            }
            describe_found(comparison, *finding, port);
            continue;
        }
        uint32_t end = peer == TOPO_NONE ? port : first_end(found, port);
        g_autofree char *name = found_port_name(check, end);
        describe_found(comparison, add_finding(check, "extra-cable", "Extra cable at %s", name), end);
    }
}

void compare_cables(struct check *check, struct link_rate rate)
{
    g_autofree bool *is_settled = g_new0(bool, check->plan->port_count);
    g_autofree bool *is_explained = g_new0(bool, check->found->port_count);
    g_autofree bool *is_counted = g_new0(bool, check->plan->node_count);
    struct comparison comparison = {check, is_settled, is_explained, is_counted};

    set_aside_other_subnets(&comparison);
    report_missing_switches(&comparison);
    report_cables(&comparison, rate.lanes ? rate : commonest_unstated_rate(check));
    report_extras(&comparison);
}
