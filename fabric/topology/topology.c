/* Look-ups in a finished topology. */
#include "fabric/topology/topology.h"

#include "fabric/base/hash.h"
#include "fabric/topology/index.h"
#include "fabric/topology/scan.h"

static guint guid_hash(const void *key)
{
    return hash_64(GPOINTER_TO_SIZE(key));
}

GHashTable *guid_table_new(void)
{
    return g_hash_table_new(guid_hash, nullptr);
}

bool guid_name_parse(const char *name, enum topo_kind *kind, uint64_t *guid)
{
    /* "H-1" is a name that people give to hosts. */
    const ptrdiff_t min_length = 2 + 12;

    for (enum topo_kind candidate = TOPO_ADAPTER; candidate <= TOPO_ROUTER; candidate++) {
        if (name[0] == kind_letter(candidate) && name[1] == '-') {
            char *at = (char *)name + 2;

            *kind = candidate;
            return scan_hex(&at, guid) && !*at && at - name >= min_length;
        }
    }
    return false;
}

/* A GUID as any tool prints it: bare, after 0x or "S-", or in groups with colons. 0 if it is none. */
static uint64_t parse_guid(const char *text)
{
    char digits[sizeof("0x0123456789abcdef")] = "";
    char *at = digits;
    size_t length = 0;
    enum topo_kind kind;
    uint64_t guid;

    if (guid_name_parse(text, &kind, &guid))
        return guid;
    for (; *text; text++) {
        if (length == sizeof(digits) - 1)
            return 0;
        if (*text != ':')
            digits[length++] = *text;
    }
    return scan_hex(&at, &guid) && !*at ? guid : 0;
}

static uint32_t find_by_guid(const struct topology *topology, uint64_t guid)
{
    uint32_t node = index_get(topology->index->node_by_guid, guid_key(guid));
    uint32_t port = index_get(topology->index->port_by_guid, guid_key(guid));

    return node == TOPO_NONE && port != TOPO_NONE ? topology->ports[port].node : node;
}

/* "node0/mlx5_0" and "leaf0/U1" name what is alone or first in its system; a board names its first chip. */
static uint32_t find_by_alias(const struct topology *topology, const char *name)
{
    GHashTable *names = topology->index->node_by_name;
    bool adapter = g_str_has_suffix(name, "/mlx5_0");
    g_autofree char *other = adapter || g_str_has_suffix(name, "/U1")
                                 ? g_strndup(name, (size_t)(strrchr(name, '/') - name))
                                 : g_strconcat(name, "/U1", nullptr);
    uint32_t node = index_get(names, other);

    return adapter && node != TOPO_NONE && topology->nodes[node].host == TOPO_NONE ? TOPO_NONE : node;
}

static uint32_t find_by_description(const struct topology *topology, const char *description)
{
    uint32_t found = TOPO_NONE;

    for (uint32_t node = 0; node < topology->node_count && *description; node++) {
        if (strcmp(topology->nodes[node].description, description) != 0)
            continue;
        if (found != TOPO_NONE)
            return TOPO_NONE;
        found = node;
    }
    return found;
}

uint32_t topology_find_node(const struct topology *topology, const char *name)
{
    uint32_t node = index_get(topology->index->node_by_name, name);

    if (node == TOPO_NONE)
        node = find_by_alias(topology, name);
    if (node == TOPO_NONE)
        node = find_by_guid(topology, parse_guid(name));
    return node == TOPO_NONE ? find_by_description(topology, name) : node;
}

uint32_t topology_find_host(const struct topology *topology, const char *name)
{
    uint32_t node = topology_find_node(topology, name);

    return node == TOPO_NONE ? TOPO_NONE : topology->nodes[node].host;
}

uint32_t topology_find_port(const struct topology *topology, const char *name)
{
    uint32_t port = index_get(topology->index->port_by_label, name);
    char *slash = strrchr(name, '/');
    uint32_t number;

    if (port != TOPO_NONE)
        return port;
    if (!slash)
        return index_get(topology->index->port_by_guid, guid_key(parse_guid(name)));

    g_autofree char *node_name = g_strndup(name, (size_t)(slash - name));
    uint32_t found = topology_find_node(topology, node_name);
    char *at = slash + 1 + (g_ascii_toupper(slash[1]) == 'P');

    if (found == TOPO_NONE || !scan_number(&at, &number) || *at)
        return TOPO_NONE;

    const struct topo_node *node = &topology->nodes[found];

    if (number > node->port_count || (number == 0 && node->kind != TOPO_SWITCH))
        return TOPO_NONE;
    return node->first_port + number;
}

char *topology_port_name(const struct topology *topology, uint32_t port)
{
    const struct topo_port *named = &topology->ports[port];

    if (named->label)
        return g_strdup(named->label);
    return g_strdup_printf("%s/P%u", topology->nodes[named->node].name, named->number);
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    g_hash_table_unref(topology->index->node_by_name);
    g_hash_table_unref(topology->index->node_by_guid);
    g_hash_table_unref(topology->index->port_by_label);
    g_hash_table_unref(topology->index->port_by_guid);
    g_string_chunk_free(topology->index->strings);
    g_free(topology->index->adapters);
    g_free(topology->index);
    g_free(topology->hosts);
    g_free(topology->ports);
    g_free(topology->nodes);
    g_free(topology);
}
