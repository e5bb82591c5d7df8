#include "fabric/trunk/parts.h"

#include "fabric/base/input_error.h"

#include <string.h>

enum {
    UNPLACED = -1
};

struct cut {
    const struct topology *topology;
    unsigned part_count;
    int *parts; /* By node. */
};

static void place(struct cut *cut, uint32_t node, unsigned part)
{
    uint32_t host = cut->topology->nodes[node].host;

    cut->parts[node] = (int)part;
    for (uint32_t i = 0; host != TOPO_NONE && i < cut->topology->hosts[host].adapter_count; i++)
        cut->parts[cut->topology->hosts[host].adapters[i]] = (int)part;
}

static bool place_named(struct cut *cut, const char *pattern, unsigned part, GError **error)
{
    const struct topology *topology = cut->topology;
    uint32_t exact = topology_find_node(topology, pattern);
    g_autofree char *valid = g_utf8_make_valid(pattern, -1);
    g_autoptr(GPatternSpec) glob = g_pattern_spec_new(valid);
    bool found = false;

    for (uint32_t node = 0; node < topology->node_count; node++) {
        if (node != exact && !g_pattern_spec_match_string(glob, topology->nodes[node].name))
            continue;
        if (cut->parts[node] != UNPLACED && cut->parts[node] != (int)part)
            return input_error(error, "--part: %s is in parts %d and %u", topology->nodes[node].name,
                               cut->parts[node], part);
        place(cut, node, part);
        found = true;
    }
    return found || input_error(error, "--part: the topology has no host or switch '%s'", pattern);
}

static uint32_t neighbour(const struct topology *topology, uint32_t node, unsigned number)
{
    uint32_t peer = topology->ports[topology->nodes[node].first_port + number].peer;

    return peer == TOPO_NONE ? TOPO_NONE : topology->ports[peer].node;
}

/* The switch at the host's first cable, or TOPO_NONE. */
static uint32_t leaf_of(const struct topology *topology, uint32_t host)
{
    uint32_t adapter = topology->hosts[host].adapters[0];

    for (unsigned number = 1; number <= topology->nodes[adapter].port_count; number++) {
        uint32_t other = neighbour(topology, adapter, number);

        if (other != TOPO_NONE && topology->nodes[other].kind == TOPO_SWITCH)
            return other;
    }
    return TOPO_NONE;
}

/* Hosts stay with their leaf switch, unless there are fewer of those than parts. */
static void place_hosts(struct cut *cut, bool has_names)
{
    const struct topology *topology = cut->topology;
    g_autofree uint32_t *ranks = g_new0(uint32_t, topology->node_count); /* Of leaves, from 1. */
    uint32_t leaves = 0;

    for (uint32_t host = 0; host < topology->host_count; host++) {
        uint32_t leaf = leaf_of(topology, host);

        if (leaf != TOPO_NONE && !ranks[leaf])
            ranks[leaf] = ++leaves;
    }
    for (uint32_t host = 0; host < topology->host_count; host++) {
        uint32_t leaf = leaf_of(topology, host), adapter = topology->hosts[host].adapters[0];
        unsigned part = host * cut->part_count / topology->host_count;

        if (leaf != TOPO_NONE && cut->parts[leaf] == UNPLACED)
            place(cut, leaf, leaves < cut->part_count ? part : (ranks[leaf] - 1) * cut->part_count / leaves);
        if (leaf != TOPO_NONE && (has_names || leaves >= cut->part_count))
            part = (unsigned)cut->parts[leaf];
        if (cut->parts[adapter] == UNPLACED)
            place(cut, adapter, part);
    }
}

/* The part that has all of the node's placed neighbours, or UNPLACED. */
static int surrounding_part(const struct cut *cut, uint32_t node)
{
    int part = UNPLACED;

    for (unsigned number = 1; number <= cut->topology->nodes[node].port_count; number++) {
        uint32_t other = neighbour(cut->topology, node, number);

        if (other == TOPO_NONE || cut->parts[other] == UNPLACED)
            continue;
        if (part != UNPLACED && part != cut->parts[other])
            return UNPLACED;
        part = cut->parts[other];
    }
    return part;
}

uint8_t *parts_cut(const struct topology *topology, unsigned part_count, char *const *named, GError **error)
{
    g_autofree int *parts = g_new(int, topology->node_count);
    struct cut cut = {topology, part_count, parts};
    bool used[MAX_PARTS] = {};

    for (uint32_t node = 0; node < topology->node_count; node++)
        parts[node] = UNPLACED;
    for (unsigned part = 0; named && named[part]; part++) {
        g_auto(GStrv) patterns = g_strsplit(named[part], ",", -1);

        if (part == part_count) {
            (void)input_error(error, "--part is given more often than the trunk has parts (%u)", part_count);
            return nullptr;
        }
        for (char **pattern = patterns; *pattern; pattern++)
            if (!place_named(&cut, g_strstrip(*pattern), part, error))
                return nullptr;
    }
    place_hosts(&cut, named != nullptr);

    g_autofree uint8_t *result = g_new(uint8_t, topology->node_count);
    for (uint32_t node = 0, turn = 0; node < topology->node_count; node++) {
        if (parts[node] == UNPLACED)
            parts[node] = surrounding_part(&cut, node);
        if (parts[node] == UNPLACED)
            parts[node] = (int)(turn++ % part_count);
        result[node] = (uint8_t)parts[node];
        used[parts[node]] = true;
    }
    for (unsigned part = 0; part < part_count; part++) {
        if (!used[part]) {
            (void)input_error(error, "part %u of %u would be empty: use fewer, or name them with --part",
                              part, part_count);
            return nullptr;
        }
    }
    return g_steal_pointer(&result);
}

void parts_digest(const struct topology *topology, const uint8_t *parts, GChecksum *digest)
{
    g_checksum_update(digest, parts, topology->node_count);
    for (const struct topo_node *node = topology->nodes; node < topology->nodes + topology->node_count;
         node++) {
        const uint64_t facts[] = {node->guid, node->kind, node->port_count, node->host};

        g_checksum_update(digest, (const void *)facts, sizeof(facts));
        g_checksum_update(digest, (const void *)node->name, (gssize)strlen(node->name) + 1);
    }
    for (const struct topo_port *port = topology->ports; port < topology->ports + topology->port_count;
         port++) {
        const uint64_t facts[] = {port->guid, port->peer,       port->lid,
                                  port->lmc,  port->rate.lanes, port->rate.speed};

        g_checksum_update(digest, (const void *)facts, sizeof(facts));
    }
}
