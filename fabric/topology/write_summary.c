/* What a topology holds, for people and as JSON. */
#include "fabric/topology/write.h"

#include <inttypes.h>
#include <jansson.h>

enum {
    MAX_LANES = 12,
    NAMES_SHOWN = 6,
};

struct topology_counts topology_count(const struct topology *topology)
{
    struct topology_counts counts = {};

    for (uint32_t node = 0; node < topology->node_count; node++) {
        counts.switches += topology->nodes[node].kind == TOPO_SWITCH;
        counts.adapters += topology->nodes[node].kind == TOPO_ADAPTER;
        counts.routers += topology->nodes[node].kind == TOPO_ROUTER;
    }
    for (uint32_t port = 0; port < topology->port_count; port++)
        counts.links += topology_starts_cable(topology, port);
    return counts;
}

/* The first few names of a list, and its last. */
static void write_name(FILE *out, const char *name, uint32_t place, uint32_t count)
{
    if (place < NAMES_SHOWN || place == count - 1)
        fprintf(out, "%s%s", place ? " " : "  ", name);
    else if (place == NAMES_SHOWN)
        fputs(" ...", out);
}

void topology_write_summary(const struct topology *topology, FILE *out)
{
    struct topology_counts counts = topology_count(topology);
    uint32_t links[SPEED_COUNT][MAX_LANES + 1] = {};

    fprintf(out, "hosts    %6u", topology->host_count);
    for (uint32_t host = 0; host < topology->host_count; host++)
        write_name(out, topology->hosts[host].name, host, topology->host_count);
    fprintf(out, "\nadapters %6u\nswitches %6u", counts.adapters, counts.switches);
    for (uint32_t node = 0, place = 0; node < topology->node_count; node++)
        if (topology->nodes[node].kind == TOPO_SWITCH)
            write_name(out, topology->nodes[node].name, place++, counts.switches);
    if (counts.routers)
        fprintf(out, "\nrouters  %6u", counts.routers);
    fprintf(out, "\nlinks    %6u", counts.links);
    for (uint32_t port = 0; port < topology->port_count; port++)
        links[topology->ports[port].rate.speed][topology->ports[port].rate.lanes] +=
            topology_starts_cable(topology, port);
    for (enum link_speed speed = 0; speed < SPEED_COUNT; speed++)
        for (unsigned lanes = 1; lanes <= MAX_LANES; lanes++)
            if (links[speed][lanes])
                fprintf(out, "  %u at %ux%s", links[speed][lanes], lanes, link_speed_name(speed));
    fputc('\n', out);
}

/* One at a time, a line each, so that a large fabric is never in memory twice. */
static void write_element(FILE *out, json_t *element, bool first)
{
    fputs(first ? "\n    " : ",\n    ", out);
    json_dumpf(element, out, JSON_ENCODE_ANY);
    json_decref(element);
}

static json_t *node_json(const struct topology *topology, const struct topo_node *node)
{
    static const char *const kinds[] = {
        [TOPO_ADAPTER] = "adapter", [TOPO_SWITCH] = "switch", [TOPO_ROUTER] = "router"};

    return json_pack("{ss ss so ss si ss? ss ss?}", "name", node->name, "kind", kinds[node->kind], "guid",
                     json_sprintf("0x%016" PRIx64, node->guid), "description", node->description, "ports",
                     node->port_count, "host",
                     node->host == TOPO_NONE ? nullptr : topology->hosts[node->host].name, "system",
                     node->system, "board", node->board);
}

static json_t *cable_json(const struct topology *topology, uint32_t port)
{
    const struct topo_port *near = &topology->ports[port];
    g_autofree char *from = topology_port_name(topology, port);
    g_autofree char *to = topology_port_name(topology, near->peer);

    return json_pack("{ss ss so}", "from", from, "to", to, "rate",
                     json_sprintf("%ux%s", near->rate.lanes, link_speed_name(near->rate.speed)));
}

void topology_write_json(const struct topology *topology, FILE *out)
{
    struct topology_counts counts = topology_count(topology);

    fprintf(out,
            "{\n  \"switches\": %u,\n  \"adapters\": %u,\n  \"routers\": %u,\n  \"links\": %u,\n"
            "  \"hosts\": %u,\n  \"host_names\": [",
            counts.switches, counts.adapters, counts.routers, counts.links, topology->host_count);
    for (uint32_t host = 0; host < topology->host_count; host++)
        write_element(out, json_string(topology->hosts[host].name), host == 0);
    fputs("\n  ],\n  \"nodes\": [", out);
    for (uint32_t node = 0; node < topology->node_count; node++)
        write_element(out, node_json(topology, &topology->nodes[node]), node == 0);
    fputs("\n  ],\n  \"cables\": [", out);
    for (uint32_t port = 0, written = 0; port < topology->port_count; port++)
        if (topology_starts_cable(topology, port))
            write_element(out, cable_json(topology, port), written++ == 0);
    fputs("\n  ]\n}\n", out);
}
