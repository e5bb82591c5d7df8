/* Folds nodes into boxes, and cables into bundles. */
#include "fabric/topology/picture.h"

#include "fabric/topology/index.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_UNFOLDED_HOSTS = 64,
    MAX_UNFOLDED_SWITCHES = 48, /* In one tier. */
};

struct folding {
    const struct topology *topology;
    uint32_t *tier;       /* Of each node. */
    uint32_t *tier_width; /* In nodes. */
    struct picture *picture;
};

/* The node at the other end of a port's cable, or TOPO_NONE. */
static uint32_t neighbour(const struct topology *topology, uint32_t node, unsigned number)
{
    uint32_t peer = topology->ports[topology->nodes[node].first_port + number].peer;

    return peer == TOPO_NONE ? TOPO_NONE : topology->ports[peer].node;
}

static uint32_t first_neighbour(const struct topology *topology, uint32_t node)
{
    for (unsigned number = 1; number <= topology->nodes[node].port_count; number++)
        if (neighbour(topology, node, number) != TOPO_NONE)
            return neighbour(topology, node, number);
    return TOPO_NONE;
}

static void find_tiers(struct folding *folding)
{
    const struct topology *topology = folding->topology;
    g_autofree uint32_t *queue = g_new(uint32_t, topology->node_count);
    uint32_t length = 0;

    for (uint32_t node = 0; node < topology->node_count; node++) {
        folding->tier[node] = topology->nodes[node].kind == TOPO_SWITCH ? TOPO_NONE : 0;
        if (topology->nodes[node].host != TOPO_NONE)
            queue[length++] = node;
    }
    for (uint32_t i = 0; i < length; i++) {
        for (unsigned number = 1; number <= topology->nodes[queue[i]].port_count; number++) {
            uint32_t next = neighbour(topology, queue[i], number);

            if (next != TOPO_NONE && folding->tier[next] == TOPO_NONE) {
                folding->tier[next] = folding->tier[queue[i]] + 1;
                queue[length++] = next;
            }
        }
    }
    for (uint32_t node = 0; node < topology->node_count; node++) {
        if (folding->tier[node] == TOPO_NONE)
            folding->tier[node] = 1;
        folding->tier_width[folding->tier[node]]++;
    }
}

static int compare_indices(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The same for leaves under the same switches, and for higher switches over the same ones. nullptr for
 * neither.
 */
static char *cabling_key(const struct folding *folding, uint32_t node)
{
    uint32_t tier = folding->tier[node], wanted = tier == 1 ? 2 : tier - 1;
    uint32_t found[TOPO_MAX_NODE_PORTS], count = 0;

    for (unsigned number = 1; number <= folding->topology->nodes[node].port_count; number++) {
        uint32_t next = neighbour(folding->topology, node, number);

        if (next != TOPO_NONE && folding->tier[next] == wanted)
            found[count++] = next;
    }
    if (!count)
        return nullptr;
    qsort(found, count, sizeof(*found), compare_indices);

    GString *key = g_string_new(nullptr);

    g_string_printf(key, "tier %u", tier);
    for (uint32_t i = 0; i < count; i++)
        if (i == 0 || found[i] != found[i - 1])
            g_string_append_printf(key, " %u", found[i]);
    return g_string_free(key, false);
}

static bool folds_into_chassis(const struct folding *folding, const struct topo_node *node)
{
    return node->kind == TOPO_SWITCH && strchr(node->name, '/') &&
           folding->tier_width[1] > MAX_UNFOLDED_SWITCHES;
}

/* Nodes with the same key share a box. */
static char *box_key(const struct folding *folding, uint32_t n)
{
    const struct topology *topology = folding->topology;
    const struct topo_node *node = &topology->nodes[n];
    char *key = nullptr;

    if (node->host != TOPO_NONE) {
        uint32_t leaf = first_neighbour(topology, n);

        if (topology->host_count > MAX_UNFOLDED_HOSTS && leaf != TOPO_NONE && folding->tier[leaf] > 0)
            return g_strdup_printf("under %u", folding->picture->box_of_node[leaf]);
        return g_strdup_printf("host %u", node->host);
    }
    if (folds_into_chassis(folding, node))
        return g_strconcat("chassis ", node->system, nullptr);
    if (node->kind == TOPO_SWITCH && folding->tier_width[folding->tier[n]] > MAX_UNFOLDED_SWITCHES)
        key = cabling_key(folding, n);
    return key ? key : g_strdup_printf("node %u", n);
}

static void add_to_box(struct folding *folding, GHashTable *box_by_key, uint32_t node)
{
    struct picture *picture = folding->picture;
    const struct topo_node *nodes = folding->topology->nodes;
    char *key = box_key(folding, node);
    uint32_t index = index_get(box_by_key, key);

    if (index == TOPO_NONE) {
        struct picture_box added = {.first_node = node, .last_node = node, .tier = folding->tier[node]};

        index = picture->boxes->len;
        g_array_append_val(picture->boxes, added);
    }
    index_put(box_by_key, key, index);
    picture->box_of_node[node] = index;

    struct picture_box *box = picture_box(picture, index);

    box->node_count++;
    box->tier = MIN(box->tier, folding->tier[node]);
    if (strverscmp(nodes[node].name, nodes[box->first_node].name) < 0)
        box->first_node = node;
    if (strverscmp(nodes[node].name, nodes[box->last_node].name) > 0)
        box->last_node = node;
}

/* Switches first, because the others follow their switch. An aggregation node is drawn as part of it. */
static void form_boxes(struct folding *folding)
{
    const struct topology *topology = folding->topology;
    g_autoptr(GHashTable) box_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (uint32_t node = 0; node < topology->node_count; node++)
        if (topology->nodes[node].kind == TOPO_SWITCH)
            add_to_box(folding, box_by_key, node);
    for (uint32_t n = 0; n < topology->node_count; n++) {
        const struct topo_node *node = &topology->nodes[n];
        uint32_t next = first_neighbour(topology, n);

        if (node->kind == TOPO_ADAPTER && node->host == TOPO_NONE && next != TOPO_NONE &&
            folding->tier[next] > 0)
            folding->picture->box_of_node[n] = folding->picture->box_of_node[next];
        else if (node->kind != TOPO_SWITCH)
            add_to_box(folding, box_by_key, n);
    }
}

static char *box_label(const struct folding *folding, const struct picture_box *box)
{
    const struct topology *topology = folding->topology;
    const struct topo_node *first = &topology->nodes[box->first_node],
                           *last = &topology->nodes[box->last_node];

    if (first->host != TOPO_NONE && first->host == last->host)
        return g_strdup(topology->hosts[first->host].name);
    if (first->host != TOPO_NONE)
        return g_strdup_printf("%u adapters", box->node_count);
    if (box->node_count == 1)
        return g_strdup(first->name);
    if (folds_into_chassis(folding, first))
        return g_strdup(first->system);
    return g_strdup_printf("%s +%u", first->name, box->node_count - 1);
}

static void label_boxes(const struct folding *folding)
{
    for (uint32_t i = 0; i < folding->picture->boxes->len; i++) {
        struct picture_box *box = picture_box(folding->picture, i);

        box->label = box_label(folding, box);
        if (g_utf8_strlen(box->label, -1) > PICTURE_MAX_LABEL_CHARACTERS)
            g_strlcpy(g_utf8_offset_to_pointer(box->label, PICTURE_MAX_LABEL_CHARACTERS - 2), "..",
                      sizeof(".."));
    }
}

static void form_bundles(const struct topology *topology, struct picture *picture)
{
    g_autoptr(GHashTable) bundle_by_ends = guid_table_new();

    for (uint32_t port = 0; port < topology->port_count; port++) {
        if (!topology_starts_cable(topology, port))
            continue;

        const struct topo_port *near = &topology->ports[port];
        uint32_t a = picture->box_of_node[near->node],
                 b = picture->box_of_node[topology->ports[near->peer].node];
        const void *key = guid_key((uint64_t)MIN(a, b) << 32 | MAX(a, b));
        uint32_t index = index_get(bundle_by_ends, key);

        if (a == b)
            continue;
        if (index == TOPO_NONE) {
            bool rises = picture_box(picture, a)->tier <= picture_box(picture, b)->tier;
            struct picture_bundle added = {rises ? a : b, rises ? b : a, 0, near->rate, near->rate, port};

            index = picture->bundles->len;
            g_array_append_val(picture->bundles, added);
            index_put(bundle_by_ends, key, index);
        }

        struct picture_bundle *bundle = &g_array_index(picture->bundles, struct picture_bundle, index);

        bundle->cable_count++;
        if (link_rate_bits_per_s(near->rate) < link_rate_bits_per_s(bundle->slowest))
            bundle->slowest = near->rate;
        if (link_rate_bits_per_s(near->rate) > link_rate_bits_per_s(bundle->fastest))
            bundle->fastest = near->rate;
    }
}

struct picture *picture_new(const struct topology *topology)
{
    struct picture *picture = g_new0(struct picture, 1);
    g_autofree uint32_t *tier = g_new(uint32_t, topology->node_count);
    g_autofree uint32_t *tier_width = g_new0(uint32_t, topology->node_count + 1);
    struct folding folding = {topology, tier, tier_width, picture};

    picture->boxes = g_array_new(false, false, sizeof(struct picture_box));
    picture->bundles = g_array_new(false, false, sizeof(struct picture_bundle));
    picture->box_of_node = g_new(uint32_t, topology->node_count);
    find_tiers(&folding);
    form_boxes(&folding);
    label_boxes(&folding);
    form_bundles(topology, picture);
    picture_lay_out(picture);
    return picture;
}

void picture_free(struct picture *picture)
{
    for (uint32_t i = 0; i < picture->boxes->len; i++)
        g_free(picture_box(picture, i)->label);
    g_array_unref(picture->boxes);
    g_array_unref(picture->bundles);
    g_free(picture->box_of_node);
    g_free(picture);
}
