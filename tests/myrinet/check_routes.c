/*
 * check_routes TOPOLOGY: reads the output of gm_board_info from any number of hosts, and follows each route
 * through the topology. Each must reach its host, and together they must let no channels wait for each other
 * in a cycle. Prints how many there are, and how many of the cables between switches they use.
 */
#include "fabric/myrinet/wire.h"
#include "fabric/topology/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct topology *topology;

/* For each channel: a bit for each port of the next switch that some route goes on by. */
static uint64_t *waits_for;
static enum {
    UNSEEN,
    ON_PATH,
    CLEARED
} *marks;

static void require(bool truth, const char *otherwise, const char *subject)
{
    if (truth)
        return;
    fprintf(stderr, "check_routes: %s: %s\n", otherwise, subject);
    exit(1);
}

static uint32_t port_of(const char *name)
{
    uint32_t host = topology_find_host(topology, name);

    require(host != TOPO_NONE, "no such host", name);
    return topology->nodes[topology->hosts[host].adapters[0]].first_port + 1;
}

static void follow(uint32_t port, const char *target, char *route)
{
    for (char *end;; route = end) {
        unsigned long byte = strtoul(route, &end, 16);
        uint32_t entry = topology->ports[port].peer;

        require(entry != TOPO_NONE, "a route ends at an empty port", target);
        if (end == route) {
            require(entry == port_of(target), "a route leads elsewhere", target);
            return;
        }
        int number = topology->ports[entry].number + myrinet_hop((uint8_t)byte);
        const struct topo_node *node = &topology->nodes[topology->ports[entry].node];
        require(node->kind == TOPO_SWITCH && number >= 1 && number <= node->port_count, "a hop names no port",
                target);
        waits_for[port] |= UINT64_C(1) << number;
        port = node->first_port + (uint32_t)number;
    }
}

static void search_for_cycle(uint32_t port)
{
    require(marks[port] != ON_PATH, "the routes can deadlock",
            topology->nodes[topology->ports[port].node].name);
    if (marks[port] == CLEARED)
        return;
    marks[port] = ON_PATH;
    for (uint64_t next = waits_for[port]; next; next &= next - 1)
        search_for_cycle(topology->nodes[topology->ports[topology->ports[port].peer].node].first_port +
                         (uint32_t)__builtin_ctzll(next));
    marks[port] = CLEARED;
}

int main(int argc, char **argv)
{
    unsigned routes = 0, used = 0;
    uint32_t source = 0;
    char line[512], name[128];
    int route_start;

    topology = topology_load(argv[argc - 1], &(struct topology_options){}, nullptr);
    require(topology, "no topology", argv[argc - 1]);
    waits_for = g_new0(uint64_t, topology->port_count);
    marks = g_malloc0_n(topology->port_count, sizeof(*marks));
    while (fgets(line, sizeof(line), stdin)) {
        if (sscanf(line, "This node is \"%127[^\"]", name) == 1) {
            source = port_of(name);
        } else if (sscanf(line, "%*u 00:60:dd:%*s %127s%n", name, &route_start) == 1 &&
                   port_of(name) != source) {
            follow(source, name, line + route_start);
            routes++;
        }
    }
    for (uint32_t port = 0; port < topology->port_count; port++) {
        search_for_cycle(port);
        used += waits_for[port] && topology->nodes[topology->ports[port].node].kind == TOPO_SWITCH;
    }
    printf("%u routes, %u channels\n", routes, used);
    g_free(waits_for);
    g_free(marks);
    topology_free(topology);
    return 0;
}
