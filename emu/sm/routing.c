#include "emu/sm/routing.h"

#include "fabric/base/rng.h"

#include <glib.h>

enum {
    ROOT_CANDIDATES = 8
};

/* How one switch reaches the destination at hand. */
struct way {
    uint32_t distance;
    uint16_t choice_count;
    bool downwards; /* All its choices lead down, so packets that already descend may come here. */
    /* Of this many hosts in a row, the switches before it send it only one. 0 if no host's traffic comes. */
    uint32_t stride;
};

struct router {
    struct route_graph *graph;
    uint32_t *rank; /* A cable leads up towards the lower one. */
    uint32_t *queue;
    struct way *ways;
    uint32_t *choices; /* Bundles, from each switch's first_bundle on. */
    uint32_t host_count;
};

/* Breadth first. Leaves the switches in the queue and their distances in `ways`; returns how many. */
static uint32_t explore(struct router *router, uint32_t start, uint64_t *distance_sum)
{
    const struct route_graph *graph = router->graph;
    uint32_t count = 1;

    router->queue[0] = start;
    router->ways[start].distance = 0;
    graph->switches[start].to_root = ROUTE_NONE;
    *distance_sum = 0;
    for (uint32_t next = 0; next < count; next++) {
        const struct route_switch *near = &graph->switches[router->queue[next]];
        uint32_t distance = router->ways[router->queue[next]].distance + 1;
        for (uint32_t i = 0; i < near->bundle_count; i++) {
            const struct route_bundle *bundle = &graph->bundles[near->first_bundle + i];
            if (router->ways[bundle->neighbour].distance != ROUTE_NONE)
                continue;
            router->ways[bundle->neighbour].distance = distance;
            graph->switches[bundle->neighbour].to_root = bundle->reverse;
            router->queue[count++] = bundle->neighbour;
            *distance_sum += distance;
        }
    }
    return count;
}

static void forget_ways(struct router *router, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        router->ways[router->queue[i]] = (struct way){.distance = ROUTE_NONE};
}

/*
 * Seen from a leaf, every shortest path of a fat tree obeys the rule; seen from a spine, only that spine's
 * do. So the root is a switch with many hosts, and of those a central one, which is one with no cable lost.
 */
static uint32_t choose_root(struct router *router, uint32_t member)
{
    const struct route_switch *switches = router->graph->switches;
    g_autoptr(GArray) leaves = g_array_new(false, false, sizeof(uint32_t));
    uint64_t sum, best_sum = UINT64_MAX;
    uint32_t count = explore(router, member, &sum), most_hosts = 0, root = member;

    for (uint32_t i = 0; i < count; i++)
        most_hosts = MAX(most_hosts, switches[router->queue[i]].host_count);
    for (uint32_t i = 0; i < count; i++)
        if (2 * switches[router->queue[i]].host_count >= most_hosts)
            g_array_append_val(leaves, router->queue[i]);
    forget_ways(router, count);

    uint32_t tries = MIN(leaves->len, ROOT_CANDIDATES);
    for (uint32_t i = 0; i < tries; i++) {
        uint32_t candidate = g_array_index(leaves, uint32_t, (size_t)i * leaves->len / tries);
        forget_ways(router, explore(router, candidate, &sum));
        if (sum < best_sum) {
            best_sum = sum;
            root = candidate;
        }
    }
    return root;
}

static void rank_switches(struct router *router)
{
    uint32_t ranked = 0;
    uint64_t sum;

    for (uint32_t member = 0; member < router->graph->switch_count; member++) {
        if (router->rank[member])
            continue;
        uint32_t count = explore(router, choose_root(router, member), &sum);
        for (uint32_t i = 0; i < count; i++)
            router->rank[router->queue[i]] = ++ranked;
        forget_ways(router, count);
    }
}

/* Outwards from the destination: each switch's shortest ways there that never go up after going down. */
static uint32_t find_ways(struct router *router, uint32_t destination)
{
    const struct route_switch *switches = router->graph->switches;
    uint32_t count = 1;

    router->queue[0] = destination;
    router->ways[destination] = (struct way){.downwards = true};
    for (uint32_t next = 0; next < count; next++) {
        uint32_t near = router->queue[next], near_rank = router->rank[near];
        const struct way near_way = router->ways[near];
        const struct route_bundle *bundle = &router->graph->bundles[switches[near].first_bundle];
        for (const struct route_bundle *end = bundle + switches[near].bundle_count; bundle < end; bundle++) {
            struct way *way = &router->ways[bundle->neighbour];
            if (way->distance <= near_way.distance)
                continue;
            bool down = router->rank[bundle->neighbour] < near_rank;
            if (down ? !near_way.downwards : way->downwards)
                continue;
            if (way->distance == ROUTE_NONE)
                router->queue[count++] = bundle->neighbour;
            if (way->distance == ROUTE_NONE || down != way->downwards)
                *way = (struct way){near_way.distance + 1, 0, down};
            router->choices[switches[bundle->neighbour].first_bundle + way->choice_count++] = bundle->reverse;
        }
    }
    return count;
}

/* Deals `count` targets out over the switch's choices, `stride` of them to each in turn. */
static void deal(const struct router *router, uint32_t at, const struct route_target *targets, uint32_t count,
                 uint32_t turn, unsigned lid_offset)
{
    const struct route_graph *graph = router->graph;
    const uint32_t *choices = &router->choices[graph->switches[at].first_bundle];
    uint32_t choice_count = router->ways[at].choice_count, stride = MAX(router->ways[at].stride, 1);
    uint8_t *table = graph->switches[at].table + lid_offset;

    /* Past the number of hosts, as in a mesh, the pattern has no room to repeat: chance does better. */
    if (stride >= router->host_count) {
        turn = (uint32_t)rng_next(&(struct rng){(uint64_t)at << 32 | turn});
        stride = 1;
    }
    uint32_t repeats = turn % stride, choice = turn / stride % choice_count;
    uint32_t round = turn / stride / choice_count;
    for (const struct route_target *target = targets; target < targets + count; target++) {
        const struct route_bundle *bundle = &graph->bundles[choices[choice]];
        if (lid_offset >> target->lmc == 0)
            table[target->lid] =
                graph->ports[bundle->first_port + (bundle->port_count > 1 ? round % bundle->port_count : 0)];
        if (++repeats < stride)
            continue;
        repeats = 0;
        if (++choice == choice_count) {
            choice = 0;
            round++;
        }
    }
}

/* Tells the next switches how thinly this one's dealing spreads the hosts among them. */
static void pass_on_stride(struct router *router, uint32_t at)
{
    const struct route_switch *from = &router->graph->switches[at];
    struct way *way = &router->ways[at];

    if (from->host_count && !way->stride)
        way->stride = 1;
    uint32_t stride = MIN(way->stride * way->choice_count, router->host_count);
    for (uint32_t i = 0; stride && i < way->choice_count; i++) {
        struct way *next =
            &router->ways[router->graph->bundles[router->choices[from->first_bundle + i]].neighbour];
        next->stride = MAX(next->stride, stride);
    }
}

static void route_to(struct router *router, uint32_t destination, uint32_t first_turn)
{
    const struct route_switch *last = &router->graph->switches[destination];
    const struct route_target *targets = &router->graph->targets[last->first_target];
    uint32_t count = find_ways(router, destination);
    unsigned most_lids = 0;

    for (uint32_t i = 0; i < last->target_count; i++) {
        memset(last->table + targets[i].lid, targets[i].port, 1U << targets[i].lmc);
        most_lids = MAX(most_lids, 1U << targets[i].lmc);
    }
    for (uint32_t i = count - 1; i > 0; i--) {
        if (last->host_count)
            pass_on_stride(router, router->queue[i]);
        /* A port's further LIDs start further on, so that they take other paths. */
        for (unsigned offset = 0; offset < most_lids; offset++)
            deal(router, router->queue[i], targets, last->target_count, first_turn + offset, offset);
    }
    forget_ways(router, count);
}

void route_unicast(struct route_graph *graph)
{
    struct router router = {.graph = graph,
                            .rank = g_new0(uint32_t, graph->switch_count),
                            .queue = g_new(uint32_t, graph->switch_count),
                            .ways = g_new(struct way, graph->switch_count),
                            .choices = g_new(uint32_t, graph->bundle_count)};

    for (uint32_t i = 0; i < graph->switch_count; i++) {
        router.ways[i] = (struct way){.distance = ROUTE_NONE};
        router.host_count += graph->switches[i].host_count;
    }
    rank_switches(&router);
    for (uint32_t i = 0, hosts_before = 0; i < graph->switch_count; i++) {
        route_to(&router, i, graph->switches[i].host_count ? hosts_before : i);
        hosts_before += graph->switches[i].host_count;
    }
    g_free(router.rank);
    g_free(router.queue);
    g_free(router.ways);
    g_free(router.choices);
}
