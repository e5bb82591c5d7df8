/* Turns descriptions, which are free text and need not be unique, into hosts and unique names. */
#include "fabric/topology/builder.h"
#include "fabric/topology/scan.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_HOST_NAME_BYTES = 63,
    AGGREGATION_NODE_DEVICE_ID = 0xcf09,
};

struct adapter {
    const char *host;
    const char *device; /* What follows the host name, such as "mlx5_1" or "HCA-2". */
    uint64_t guid;
    uint32_t node;
    bool nameless;
};

static const char *name_text(const struct draft_node *draft)
{
    return skip_blanks(draft->given_name ? draft->given_name : draft->node.description);
}

static const char *guid_name(struct builder *builder, const struct topo_node *node)
{
    return builder_printf(builder, "%c-%016" PRIx64, kind_letter(node->kind), node->guid);
}

static bool is_name_character(char c)
{
    return g_ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
}

static bool is_aggregation_node(const struct topo_node *node)
{
    return node->device_id == AGGREGATION_NODE_DEVICE_ID || strstr(node->description, "Aggregation Node");
}

/* Whether this is what firmware, or a machine with no name yet, calls itself. */
static bool is_factory_description(const char *text)
{
    static const char *const starts[] = {"localhost ", "localhost.", "HCA-",    "mlx4_",     "mlx5_",
                                         "Mellanox ",  "NVIDIA ",    "QLogic ", "Voltaire ", "ConnectX"};

    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (*text == *starts[i] && g_str_has_prefix(text, starts[i]))
            return true;
    return strcmp(text, "localhost") == 0 || strstr(text, "Mellanox Technologies") ||
           (g_str_has_prefix(text, "MT") && strspn(text + 2, "0123456789") >= 4 && strchr(text, ' '));
}

static struct adapter describe_adapter(struct builder *builder, uint32_t node)
{
    const struct draft_node *draft = builder_node(builder, node);
    struct adapter adapter = {.device = "", .guid = draft->node.guid, .node = node};
    const char *text = name_text(draft);
    const char *end = text;

    while (is_name_character(*end))
        end++;
    adapter.nameless = !g_ascii_isalnum(*text) || end - text > MAX_HOST_NAME_BYTES ||
                       (*end && !is_blank(*end) && *end != '/') ||
                       (!draft->node.system && is_factory_description(text));
    if (adapter.nameless) {
        adapter.host = guid_name(builder, &draft->node);
    } else {
        adapter.host = g_string_chunk_insert_len(builder->topology->index->strings, text, end - text);
        adapter.device = skip_blanks(end);
    }
    return adapter;
}

/* By name, with numbers in order, so that the order does not depend on where a discovery started. */
static int compare_adapters(const void *left, const void *right)
{
    const struct adapter *a = left, *b = right;
    int order = a->nameless - b->nameless;

    if (!order)
        order = strverscmp(a->host, b->host);
    if (!order)
        order = strverscmp(a->device, b->device);
    return order ? order : (a->guid > b->guid) - (a->guid < b->guid);
}

static void claim_name(struct builder *builder, uint32_t node, const char *name)
{
    GHashTable *names = builder->topology->index->node_by_name;
    struct topo_node *named = &builder_node(builder, node)->node;

    while (g_hash_table_contains(names, name))
        name = builder_printf(builder, "%s-%016" PRIx64, name, named->guid);
    named->name = name;
    index_put(names, name, node);
}

static void form_hosts(struct builder *builder)
{
    struct topology *topology = builder->topology;
    g_autofree struct adapter *adapters = g_new(struct adapter, builder->nodes->len);
    struct topo_host *host = nullptr;
    uint32_t count = 0;

    for (uint32_t n = 0; n < builder->nodes->len; n++) {
        const struct topo_node *node = &builder_node(builder, n)->node;

        if (node->kind == TOPO_ADAPTER && !is_aggregation_node(node))
            adapters[count++] = describe_adapter(builder, n);
    }
    qsort(adapters, count, sizeof(*adapters), compare_adapters);
    topology->hosts = g_new0(struct topo_host, count);
    topology->index->adapters = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        struct topo_node *node = &builder_node(builder, adapters[i].node)->node;

        if (!host || strcmp(adapters[i].host, adapters[i - 1].host) != 0) {
            claim_name(builder, adapters[i].node, adapters[i].host);
            host = &topology->hosts[topology->host_count++];
            *host = (struct topo_host){.name = node->name, .adapters = &topology->index->adapters[i]};
        } else {
            claim_name(builder, adapters[i].node,
                       builder_printf(builder, "%s/mlx5_%u", host->name, host->adapter_count));
        }
        if (!node->system)
            node->system = host->name;
        node->host = topology->host_count - 1;
        node->adapter = host->adapter_count;
        host->adapters[host->adapter_count++] = adapters[i].node;
    }
}

/* A managed switch says "MF0;NAME:MODEL/U1", and a chip in a director "MF0;NAME:MODEL/L01/U1". */
static char *managed_switch_name(const char *text)
{
    const char *name = strchr(text, ';');
    const char *model = name ? strchr(name, ':') : nullptr;

    if (!g_str_has_prefix(text, "MF") || !model)
        return g_strdup(text);

    const char *chip = strchrnul(model, '/');

    return g_strdup_printf("%.*s%s", (int)(model - name - 1), name + 1, strcmp(chip, "/U1") == 0 ? "" : chip);
}

/* A name is one word, because faults and command lines quote it. */
static const char *preferred_name(struct builder *builder, const struct draft_node *draft)
{
    g_autofree char *name = g_strchomp(managed_switch_name(name_text(draft)));
    bool usable = g_ascii_isalnum(*name);

    for (char *c = name; *c; c++) {
        if (is_name_character(*c) || *c == '/')
            continue;
        /* Somebody chose a given name, so keep what can be kept of it. */
        usable = usable && draft->given_name;
        *c = '_';
    }
    return usable ? builder_string(builder, name) : guid_name(builder, &draft->node);
}

/* From "SYSTEM", "SYSTEM/CHIP" or "SYSTEM/BOARD/CHIP". */
static void place_in_system(struct builder *builder, struct topo_node *node)
{
    const char *first = strchr(node->name, '/'), *last = strrchr(node->name, '/');
    GStringChunk *strings = builder->topology->index->strings;

    if (!node->system)
        node->system =
            first ? g_string_chunk_insert_len(strings, node->name, first - node->name) : node->name;
    if (first != last)
        node->board = g_string_chunk_insert_len(strings, first + 1, last - first - 1);
}

void name_nodes_and_hosts(struct builder *builder)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) repeated = g_hash_table_new(g_str_hash, g_str_equal);

    form_hosts(builder);
    for (uint32_t n = 0; n < builder->nodes->len; n++) {
        struct draft_node *draft = builder_node(builder, n);

        if (draft->node.host != TOPO_NONE)
            continue;
        draft->node.name = preferred_name(builder, draft);
        if (!g_hash_table_add(seen, (char *)draft->node.name))
            g_hash_table_add(repeated, (char *)draft->node.name);
    }
    for (uint32_t n = 0; n < builder->nodes->len; n++) {
        struct topo_node *node = &builder_node(builder, n)->node;

        if (node->host != TOPO_NONE)
            continue;
        /* None of them gets a repeated name, or a fault could hit the wrong one. */
        if (g_hash_table_contains(repeated, node->name))
            node->name = builder_printf(builder, "%s-%016" PRIx64, node->name, node->guid);
        claim_name(builder, n, node->name);
        place_in_system(builder, node);
    }
}
