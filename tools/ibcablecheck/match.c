/*
 * Which node of the fabric is which node of the plan. Names and GUIDs settle what they can. A plan's names
 * may be the planner's own, so the rest goes by position: each cable from a matched node votes for a pair,
 * and the pair with the most votes is matched next. A miscabled neighbour is then outvoted and misleads
 * nobody.
 */
#include "fabric/base/input_error.h"
#include "tools/ibcablecheck/check.h"

enum {
    /* A cable that also arrives at the planned port is worth more than one that does not. */
    EXACT_VOTES = 2,
    MAX_VOTES = EXACT_VOTES * TOPO_MAX_NODE_PORTS,
    FRESH_STARTS = 8,
};

struct pair {
    uint32_t plan, found;
};

struct ballot {
    struct check *check;
    bool hosts_go_by_name;
    GHashTable *votes;
    /* The pairs that have reached each count. Entries go stale, and are passed over. */
    GQueue by_votes[MAX_VOTES + 1];
    unsigned top;
};

static void *pair_key(struct pair pair)
{
    return GSIZE_TO_POINTER((size_t)pair.plan << 32 | pair.found);
}

static bool can_pair(const struct check *check, struct pair pair)
{
    return pair.plan != TOPO_NONE && pair.found != TOPO_NONE && check->found_of[pair.plan] == TOPO_NONE &&
           check->plan_of[pair.found] == TOPO_NONE &&
           check->plan->nodes[pair.plan].kind == check->found->nodes[pair.found].kind;
}

static bool pair_up(struct check *check, struct pair pair)
{
    if (!can_pair(check, pair))
        return false;
    check->found_of[pair.plan] = pair.found;
    check->plan_of[pair.found] = pair.plan;
    return true;
}

static const struct topo_host *host_of(const struct topology *topology, uint32_t node)
{
    return topology->nodes[node].host == TOPO_NONE ? nullptr : &topology->hosts[topology->nodes[node].host];
}

/* A host's adapters are named by their order, which a missing one shifts. */
static bool has_all_its_adapters(const struct check *check, struct pair pair)
{
    const struct topo_host *planned = host_of(check->plan, pair.plan),
                           *found = host_of(check->found, pair.found);

    return !planned || !found || planned->adapter_count == found->adapter_count;
}

static bool is_named_by_guid(const char *name)
{
    return strlen(name) == strlen("H-0123456789abcdef") && name[1] == '-' &&
           strspn(name + 2, "0123456789abcdef") == 16;
}

static uint32_t find_namesake(const struct check *check, uint32_t found)
{
    const struct topo_node *node = &check->found->nodes[found];
    struct pair pair = {topology_find_node(check->plan, node->name), found};

    if (pair.plan != TOPO_NONE && !has_all_its_adapters(check, pair))
        return topology_find_node(check->plan, node->description);
    return pair.plan != TOPO_NONE && check->plan->nodes[pair.plan].guid_is_made_up &&
                   is_named_by_guid(node->name)
               ? TOPO_NONE
               : pair.plan;
}

/* Returns how many hosts' adapters have their planned names. */
static uint32_t pair_by_identity(struct check *check)
{
    const struct topology *plan = check->plan, *found = check->found;
    uint32_t named = 0;

    for (uint32_t f = 0; f < found->node_count; f++)
        if (pair_up(check, (struct pair){find_namesake(check, f), f}))
            named += found->nodes[f].host != TOPO_NONE;
    for (uint32_t p = 0; p < plan->node_count; p++) {
        char guid[sizeof("0x0123456789abcdef")];

        if (check->found_of[p] != TOPO_NONE || plan->nodes[p].guid_is_made_up)
            continue;
        g_snprintf(guid, sizeof(guid), "0x%016" G_GINT64_MODIFIER "x", plan->nodes[p].guid);
        pair_up(check, (struct pair){p, topology_find_node(found, guid)});
    }
    return named;
}

/* Where hosts bear the plan's names, one with another name is a stranger, wherever it stands. */
static bool is_stranger(const struct check *check, struct pair pair)
{
    const struct topo_host *planned = host_of(check->plan, pair.plan);
    const struct topo_host *found = host_of(check->found, pair.found);

    return planned && found && !is_named_by_guid(found->name) && !is_named_by_guid(planned->name) &&
           strcmp(planned->name, found->name) != 0;
}

static void cast_votes(struct ballot *ballot, uint32_t node)
{
    const struct check *check = ballot->check;
    const struct topo_node *voter = &check->plan->nodes[node];

    for (uint32_t port = voter->first_port + 1; port <= voter->first_port + voter->port_count; port++) {
        uint32_t planned = check->plan->ports[port].peer, here = found_port(check, port);
        uint32_t there = here == TOPO_NONE ? TOPO_NONE : check->found->ports[here].peer;

        if (planned == TOPO_NONE || there == TOPO_NONE)
            continue;
        const struct topo_port *a = &check->plan->ports[planned], *b = &check->found->ports[there];
        struct pair pair = {a->node, b->node};
        if (!can_pair(check, pair) || (ballot->hosts_go_by_name && is_stranger(check, pair)))
            continue;
        unsigned votes = GPOINTER_TO_UINT(g_hash_table_lookup(ballot->votes, pair_key(pair))) +
                         (a->number == b->number ? EXACT_VOTES : 1);
        g_hash_table_insert(ballot->votes, pair_key(pair), GUINT_TO_POINTER(votes));
        g_queue_push_tail(&ballot->by_votes[votes], pair_key(pair));
        ballot->top = MAX(ballot->top, votes);
    }
}

static void count_votes(struct ballot *ballot)
{
    while (ballot->top) {
        if (g_queue_is_empty(&ballot->by_votes[ballot->top])) {
            ballot->top--;
            continue;
        }
        size_t key = GPOINTER_TO_SIZE(g_queue_pop_head(&ballot->by_votes[ballot->top]));
        struct pair pair = {(uint32_t)(key >> 32), (uint32_t)key};
        if (pair_up(ballot->check, pair))
            cast_votes(ballot, pair.plan);
    }
}

/* If there is a `first` node, all that follows from it comes before the other matched nodes have a say. */
static void pair_by_position(struct check *check, bool hosts_go_by_name, uint32_t first)
{
    g_autoptr(GHashTable) votes = g_hash_table_new(nullptr, nullptr);
    struct ballot ballot = {check, hosts_go_by_name, votes};

    if (first != TOPO_NONE) {
        cast_votes(&ballot, first);
        count_votes(&ballot);
        g_hash_table_remove_all(votes);
    }
    for (uint32_t node = 0; node < check->plan->node_count; node++)
        if (check->found_of[node] != TOPO_NONE)
            cast_votes(&ballot, node);
    count_votes(&ballot);
}

static uint32_t count_misplaced_ends(const struct check *check)
{
    uint32_t count = 0;

    for (uint32_t port = 0; port < check->plan->port_count; port++)
        count += check->plan->ports[port].peer != TOPO_NONE &&
                 check->plan->ports[port].peer != actual_peer(check, port);
    return count;
}

static void copy_matches(struct check *to, const struct check *from)
{
    g_free(to->found_of);
    g_free(to->plan_of);
    to->found_of = g_memdup2(from->found_of, from->plan->node_count * sizeof(uint32_t));
    to->plan_of = g_memdup2(from->plan_of, from->found->node_count * sizeof(uint32_t));
}

/*
 * A mistake close to where the voting starts can win before there is anyone to outvote it. So start again
 * from other switches, and keep the reading with the fewest mistakes. `settled` has what identity decided.
 */
static void try_fresh_starts(struct check *best, const struct check *settled, bool hosts_go_by_name)
{
    g_autoptr(GArray) starts = g_array_new(false, false, sizeof(struct pair));
    struct check trial = {best->plan, best->found};
    uint32_t fewest = count_misplaced_ends(best);

    for (uint32_t p = 0; p < best->plan->node_count; p++)
        if (best->plan->nodes[p].kind == TOPO_SWITCH && settled->found_of[p] == TOPO_NONE &&
            best->found_of[p] != TOPO_NONE)
            g_array_append_vals(starts, &(struct pair){p, best->found_of[p]}, 1);
    for (unsigned i = 0, count = MIN(starts->len, FRESH_STARTS); i < count && fewest; i++) {
        struct pair start = g_array_index(starts, struct pair, i * starts->len / count);

        copy_matches(&trial, settled);
        pair_up(&trial, start);
        pair_by_position(&trial, hosts_go_by_name, start.plan);
        uint32_t misplaced = count_misplaced_ends(&trial);
        if (misplaced < fewest) {
            fewest = misplaced;
            copy_matches(best, &trial);
        }
    }
    g_free(trial.found_of);
    g_free(trial.plan_of);
}

/* An adapter has too few cables to outvote a wrong one, but the other half of the swap says who it is. */
static void pair_swapped_adapters(struct check *check, bool hosts_go_by_name)
{
    const struct topo_port *planned = check->plan->ports, *found = check->found->ports;

    for (uint32_t port = 0; port < check->found->port_count; port++) {
        uint32_t place = plan_port(check, found[port].peer);
        uint32_t displaced = place == TOPO_NONE ? TOPO_NONE : planned[place].peer;
        uint32_t home = actual_peer(check, displaced);

        if (home == TOPO_NONE || planned[home].peer == TOPO_NONE)
            continue;
        struct pair pair = {planned[planned[home].peer].node, found[port].node};
        if (!hosts_go_by_name || !is_stranger(check, pair))
            pair_up(check, pair);
    }
}

static uint32_t *no_matches(uint32_t count)
{
    return memset(g_new(uint32_t, count), 0xff, count * sizeof(uint32_t));
}

bool match_nodes(struct check *check, uint32_t local_node, GError **error)
{
    struct check settled = {check->plan, check->found};
    uint32_t hosted = 0, matched = 0;

    check->found_of = no_matches(check->plan->node_count);
    check->plan_of = no_matches(check->found->node_count);
    if (local_node != TOPO_NONE && !pair_up(check, (struct pair){local_node, 0}))
        return input_error(error, "--system: %s is not the kind of node that this is",
                           check->plan->nodes[local_node].name);
    uint32_t named = pair_by_identity(check);
    for (uint32_t f = 0; f < check->found->node_count; f++) {
        hosted += check->found->nodes[f].host != TOPO_NONE;
        matched += check->plan_of[f] != TOPO_NONE;
    }
    if (!matched)
        return input_error(error,
                           "no node has a name or GUID of the plan's; say with --system which one %s is",
                           check->found->nodes[0].name);
    if (matched == check->found->node_count)
        return true;
    copy_matches(&settled, check);
    pair_by_position(check, 2 * named > hosted, TOPO_NONE);
    try_fresh_starts(check, &settled, 2 * named > hosted);
    pair_swapped_adapters(check, 2 * named > hosted);
    g_free(settled.found_of);
    g_free(settled.plan_of);
    return true;
}
