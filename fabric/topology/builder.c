#include "fabric/topology/builder.h"

#include "fabric/topology/scan.h"

#include <inttypes.h>

enum {
    ADAPTER_DEVICE_ID = 4119,  /* ConnectX-5. */
    SWITCH_DEVICE_ID = 0xcf08, /* Switch-IB 2. */
    MAX_LMC = 7,
    GUID_STRIDE = 256, /* Leaves room for a node's ports. */
};

#define SWITCH_GUID_BASE UINT64_C(0x0002c90200000000)
#define ADAPTER_GUID_BASE UINT64_C(0x0002c90300000000)

void builder_init(struct builder *builder, struct text_file *file)
{
    struct topology_index *index = g_new0(struct topology_index, 1);

    index->strings = g_string_chunk_new(16384);
    index->node_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    index->port_by_label = g_hash_table_new(g_str_hash, g_str_equal);
    index->node_by_guid = guid_table_new();
    index->port_by_guid = guid_table_new();
    *builder = (struct builder){
        .file = file,
        .nodes = g_array_new(false, false, sizeof(struct draft_node)),
        .topology = g_new0(struct topology, 1),
    };
    builder->topology->index = index;
}

char *builder_next_line(struct builder *builder)
{
    while (!builder->error) {
        char *line = text_file_next_line(builder->file);

        if (!line || (*line && *skip_blanks(line) != '#'))
            return line;
    }
    return nullptr;
}

const char *builder_string(struct builder *builder, const char *text)
{
    return g_string_chunk_insert(builder->topology->index->strings, text);
}

const char *builder_printf(struct builder *builder, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return builder_string(builder, text);
}

void builder_describe(struct builder *builder, uint32_t node, const char *description)
{
    const char *end = description + strnlen(description, TOPO_MAX_DESCRIPTION_BYTES);

    while ((*end & 0xc0) == 0x80) /* Cut between characters. */
        end--;
    builder_node(builder, node)->node.description =
        g_string_chunk_insert_len(builder->topology->index->strings, description, end - description);
}

bool builder_check_node_count(struct builder *builder, size_t count)
{
    if (count > TOPO_MAX_LIDS)
        return builder_fail(builder, "more nodes than the %d unicast LIDs of a subnet", TOPO_MAX_LIDS);
    return !builder->error;
}

uint32_t builder_add_node(struct builder *builder, enum topo_kind kind, const char *description)
{
    if (!builder_check_node_count(builder, builder->nodes->len + 1))
        return TOPO_NONE;

    struct draft_node draft = {
        .node = {.kind = kind, .host = TOPO_NONE},
        .ports = g_new0(struct draft_port, 1),
        .line = builder->file->line,
    };

    g_array_append_val(builder->nodes, draft);
    builder_describe(builder, builder->nodes->len - 1, description);
    return builder->nodes->len - 1;
}

/* For messages, before the nodes have their names. */
static const char *node_text(struct builder *builder, uint32_t node)
{
    const struct draft_node *draft = builder_node(builder, node);
    const char *name = draft->given_name ? draft->given_name : draft->node.description;

    if (!draft->node.guid)
        return builder_printf(builder, "\"%s\"", name);
    return builder_printf(builder, "\"%s\" (0x%016" PRIx64 ")", name, draft->node.guid);
}

static const char *port_text(struct builder *builder, struct port_ref port)
{
    const char *label = builder_node(builder, port.node)->ports[port.number].label;

    return label ? label
                 : builder_printf(builder, "port %u of %s", port.number, node_text(builder, port.node));
}

static bool grow_ports(struct builder *builder, struct draft_node *draft, uint32_t count)
{
    uint32_t added = count - draft->node.port_count;

    builder->port_count += added;
    if (builder->port_count > TOPO_MAX_PORTS)
        return builder_fail(builder, "more than the limit of %d ports", TOPO_MAX_PORTS);
    draft->ports = g_renew(struct draft_port, draft->ports, count + 1);
    memset(&draft->ports[draft->node.port_count + 1], 0, added * sizeof(struct draft_port));
    draft->node.port_count = (uint8_t)count;
    return true;
}

bool builder_declare_ports(struct builder *builder, uint32_t node, uint32_t count)
{
    if (builder->error)
        return false;

    struct draft_node *draft = builder_node(builder, node);

    if (count < 1 || count > TOPO_MAX_NODE_PORTS)
        return builder_fail(builder, "%s has %u ports; a node has 1 to %d", node_text(builder, node), count,
                            TOPO_MAX_NODE_PORTS);
    if (count < draft->node.port_count)
        return builder_fail(builder, "%s has %u ports, but line %u uses port %u", node_text(builder, node),
                            count, draft->ports[draft->node.port_count].line, draft->node.port_count);
    draft->declared = true;
    draft->line = builder->file->line;
    return grow_ports(builder, draft, count);
}

struct draft_port *builder_port(struct builder *builder, struct port_ref port)
{
    if (builder->error)
        return nullptr;

    struct draft_node *draft = builder_node(builder, port.node);
    uint32_t limit = draft->declared ? draft->node.port_count : TOPO_MAX_NODE_PORTS;

    if (port.number < 1 || port.number > limit) {
        (void)builder_fail(builder, "%s has no port %u: its ports are 1 to %u", node_text(builder, port.node),
                           port.number, limit);
        return nullptr;
    }
    if (port.number > draft->node.port_count && !grow_ports(builder, draft, port.number))
        return nullptr;
    return &draft->ports[port.number];
}

bool builder_set_port_guid(struct builder *builder, struct port_ref port, uint64_t guid)
{
    struct draft_port *draft = builder_port(builder, port);

    if (!draft)
        return false;
    if (draft->guid && draft->guid != guid)
        return builder_fail(builder, "%s has the GUID 0x%016" PRIx64 " on line %u, and another here",
                            port_text(builder, port), draft->guid, draft->line);
    draft->guid = guid;
    if (!draft->line)
        draft->line = builder->file->line;
    return true;
}

bool builder_set_lid(struct builder *builder, struct port_ref port, uint32_t lid, uint32_t lmc)
{
    if (builder->error || (port.number && !builder_port(builder, port)))
        return false;
    if (lmc > MAX_LMC)
        return builder_fail(builder, "LMC %u is above %d", lmc, MAX_LMC);

    struct draft_port *draft = &builder_node(builder, port.node)->ports[port.number];

    /* A port that no subnet manager has reached can show 65535. */
    draft->lid = lid <= TOPO_MAX_LIDS ? (uint16_t)lid : 0;
    draft->lmc = (uint8_t)lmc;
    return true;
}

static bool plug(struct builder *builder, struct port_ref port, struct port_ref peer, struct link_rate rate)
{
    struct draft_port *draft = builder_port(builder, port);

    if (!draft->peer_number) {
        draft->peer_node = peer.node;
        draft->peer_number = (uint8_t)peer.number;
        draft->line = builder->file->line;
        draft->rate = rate;
        return true;
    }
    if (draft->peer_node != peer.node || draft->peer_number != peer.number)
        return builder_fail(builder, "%s is cabled to %s here, but to %s on line %u",
                            port_text(builder, port), port_text(builder, peer),
                            port_text(builder, (struct port_ref){draft->peer_node, draft->peer_number}),
                            draft->line);
    if (rate.lanes && (!draft->rate.lanes || rate.lanes < draft->rate.lanes))
        draft->rate.lanes = rate.lanes;
    draft->rate.speed = MIN(draft->rate.speed, rate.speed);
    return true;
}

bool builder_connect(struct builder *builder, struct port_ref a, struct port_ref b, struct link_rate rate)
{
    if (!builder_port(builder, a) || !builder_port(builder, b))
        return false;
    if (a.node == b.node && a.number == b.number)
        return builder_fail(builder, "%s is cabled to itself", port_text(builder, a));
    return plug(builder, a, b, rate) && plug(builder, b, a, rate);
}

/* Numbers the ports, and indexes the GUIDs that were stated. */
static void index_stated(struct builder *builder)
{
    struct topology *topology = builder->topology;
    uint32_t lids = 0;

    for (uint32_t n = 0; n < builder->nodes->len && !builder->error; n++) {
        struct draft_node *draft = builder_node(builder, n);
        struct topo_node *node = &draft->node;

        node->first_port = topology->port_count;
        topology->port_count += node->port_count + 1U;
        lids += node->kind == TOPO_SWITCH;
        if (node->guid && !index_put(topology->index->node_by_guid, guid_key(node->guid), n))
            (void)builder_fail_at(builder, draft->line, "%s has the GUID of another node",
                                  node_text(builder, n));
        for (uint32_t p = 1; p <= node->port_count && node->kind != TOPO_SWITCH; p++) {
            const struct draft_port *port = &draft->ports[p];

            lids += port->peer_number != 0;
            if (port->guid &&
                !index_put(topology->index->port_by_guid, guid_key(port->guid), node->first_port + p))
                (void)builder_fail_at(builder, port->line, "%s has the GUID of another port, 0x%016" PRIx64,
                                      port_text(builder, (struct port_ref){n, p}), port->guid);
        }
    }
    if (lids > TOPO_MAX_LIDS)
        (void)builder_fail_at(builder, 0, "needs %u LIDs, but a subnet has %d unicast LIDs", lids,
                              TOPO_MAX_LIDS);
}

static bool guid_is_free(const struct topology_index *index, uint64_t guid)
{
    return guid && !g_hash_table_contains(index->node_by_guid, guid_key(guid)) &&
           !g_hash_table_contains(index->port_by_guid, guid_key(guid));
}

static uint64_t next_free_guid(const struct topology_index *index, uint64_t *last)
{
    do
        *last += GUID_STRIDE;
    while (!guid_is_free(index, *last));
    return *last;
}

static void fill_in_identities(struct builder *builder)
{
    struct topology_index *index = builder->topology->index;
    uint64_t last_switch = SWITCH_GUID_BASE, last_adapter = ADAPTER_GUID_BASE;

    for (uint32_t n = 0; n < builder->nodes->len; n++) {
        struct draft_node *draft = builder_node(builder, n);
        struct topo_node *node = &draft->node;
        bool is_switch = node->kind == TOPO_SWITCH;

        if (!node->guid) {
            node->guid_is_made_up = true;
            node->guid = next_free_guid(index, is_switch ? &last_switch : &last_adapter);
            index_put(index->node_by_guid, guid_key(node->guid), n);
        }
        if (!node->vendor_id && !node->device_id) {
            node->vendor_id = MELLANOX_VENDOR_ID;
            node->device_id = is_switch ? SWITCH_DEVICE_ID : ADAPTER_DEVICE_ID;
        }
        if (is_switch && !draft->ports[0].guid)
            draft->ports[0].guid = node->guid;
        for (uint32_t p = 1; p <= node->port_count; p++) {
            uint64_t *guid = &draft->ports[p].guid;

            if (is_switch) {
                *guid = draft->ports[0].guid;
            } else if (!*guid) {
                *guid = guid_is_free(index, node->guid + p) ? node->guid + p
                                                            : next_free_guid(index, &last_adapter);
                index_put(index->port_by_guid, guid_key(*guid), node->first_port + p);
            }
        }
    }
}

/* The chips of a chassis are added one after another, and share the first one's GUID as their system's. */
static uint64_t default_system_guid(const struct topo_node *nodes, uint32_t n)
{
    if (n > 0 && nodes[n].kind == TOPO_SWITCH && strcmp(nodes[n].system, nodes[n - 1].system) == 0)
        return nodes[n - 1].system_guid;
    return nodes[n].guid;
}

static void lay_out(struct builder *builder, struct link_rate fallback)
{
    struct topology *topology = builder->topology;

    topology->node_count = builder->nodes->len;
    topology->nodes = g_new(struct topo_node, topology->node_count);
    topology->ports = g_new(struct topo_port, topology->port_count);
    for (uint32_t n = 0; n < topology->node_count; n++) {
        const struct draft_node *draft = builder_node(builder, n);

        topology->nodes[n] = draft->node;
        if (!draft->node.system_guid)
            topology->nodes[n].system_guid = default_system_guid(topology->nodes, n);
        for (uint32_t p = 0; p <= draft->node.port_count; p++) {
            const struct draft_port *from = &draft->ports[p];
            struct topo_port *port = &topology->ports[draft->node.first_port + p];

            *port = (struct topo_port){.guid = from->guid,
                                       .node = n,
                                       .peer = TOPO_NONE,
                                       .label = from->label,
                                       .lid = from->lid,
                                       .lmc = from->lmc,
                                       .number = (uint8_t)p,
                                       .rate = fallback};
            if (from->label)
                index_put(topology->index->port_by_label, from->label, draft->node.first_port + p);
            if (!from->peer_number)
                continue;
            port->peer = builder_node(builder, from->peer_node)->node.first_port + from->peer_number;
            port->rate = rate_or(from->rate, fallback);
        }
    }
}

struct topology *builder_finish(struct builder *builder, const struct topology_options *options,
                                GError **error)
{
    if (!builder->nodes->len)
        (void)builder_fail_at(builder, 0, "has no nodes");
    index_stated(builder);
    if (!builder->error)
        fill_in_identities(builder);
    if (!builder->error && options && options->node_name_map)
        apply_node_name_map(builder, options->node_name_map);
    if (!builder->error) {
        name_nodes_and_hosts(builder);
        lay_out(builder, options && options->rate.lanes ? options->rate : (struct link_rate){4, SPEED_EDR});
    }
    for (uint32_t n = 0; n < builder->nodes->len; n++)
        g_free(builder_node(builder, n)->ports);
    g_array_unref(builder->nodes);
    if (!builder->error)
        return builder->topology;
    g_propagate_error(error, builder->error);
    topology_free(builder->topology);
    return nullptr;
}
