/*
 * The output of ibnetdiscover -p, a row for each port:
 *
 *   CA 79  1 0x00117500006f6a66 4x QDR - SW 4 28 0x00066a00e3006cb4 ( 'node0 qib0' - 'leaf0' )
 *   SW  4 29 0x00066a00e3006cb4 4x SDR                                'leaf0'
 */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

struct end {
    enum topo_kind kind;
    uint32_t lid, number;
    uint64_t guid;
    const char *description;
};

struct reader {
    struct builder *builder;
    GHashTable *node_by_guid;    /* The table has only port GUIDs. */
    GHashTable *adapter_by_base; /* By a port's GUID less its number. */
};

static bool scan_end(char **at, struct end *end)
{
    if (scan_literal(at, "SW"))
        end->kind = TOPO_SWITCH;
    else if (scan_literal(at, "CA"))
        end->kind = TOPO_ADAPTER;
    else if (scan_literal(at, "RT"))
        end->kind = TOPO_ROUTER;
    else
        return false;
    return scan_number(at, &end->lid) && scan_number(at, &end->number) && scan_hex(at, &end->guid);
}

bool is_port_table_line(char *line)
{
    struct end end;

    return scan_end(&line, &end);
}

/* The ports of one adapter have the same description, and GUIDs that count up with their numbers. */
static uint32_t find_sibling(struct reader *reader, const struct end *end)
{
    uint32_t node = index_get(reader->adapter_by_base, guid_key(end->guid - end->number));

    if (node == TOPO_NONE || end->kind == TOPO_SWITCH)
        return TOPO_NONE;

    struct topo_node *sibling = &builder_node(reader->builder, node)->node;

    if (sibling->kind != end->kind || strcmp(sibling->description, end->description) != 0)
        return TOPO_NONE;
    sibling->guid = MIN(sibling->guid, end->guid);
    return node;
}

static struct port_ref mention_port(struct reader *reader, const struct end *end)
{
    struct builder *builder = reader->builder;
    struct port_ref port = {index_get(reader->node_by_guid, guid_key(end->guid)), end->number};

    if (port.node == TOPO_NONE)
        port.node = find_sibling(reader, end);
    if (port.node == TOPO_NONE) {
        port.node = builder_add_node(builder, end->kind, end->description);
        if (port.node == TOPO_NONE)
            return port;
        builder_node(builder, port.node)->node.guid = end->guid;
        if (end->kind != TOPO_SWITCH)
            index_put(reader->adapter_by_base, guid_key(end->guid - end->number), port.node);
    }
    index_put(reader->node_by_guid, guid_key(end->guid), port.node);

    const struct draft_node *draft = builder_node(builder, port.node);

    if (draft->node.kind != end->kind)
        (void)builder_fail(builder, "'%s' is another kind of node on line %u", end->description, draft->line);
    builder_set_port_guid(builder, port, end->guid);
    builder_set_lid(builder, (struct port_ref){port.node, end->kind == TOPO_SWITCH ? 0 : port.number},
                    end->lid, 0);
    return port;
}

static bool scan_rate(char **at, struct link_rate *rate)
{
    if (!scan_width(at, &rate->lanes) && !scan_literal(at, "??x"))
        return false;
    return scan_speed(at, &rate->speed) || scan_literal(at, "???");
}

static bool read_row(struct reader *reader, char *at)
{
    struct link_rate rate = RATE_UNSTATED;
    struct end near, far;

    if (!scan_end(&at, &near) || !scan_rate(&at, &rate))
        return false;

    bool cabled = scan_literal(&at, "-");

    if (cabled && !(scan_end(&at, &far) && scan_literal(&at, "(")))
        return false;

    char *close = scan_literal(&at, "'") ? strrchr(at, '\'') : nullptr;

    if (!close)
        return false;
    *close = '\0';
    near.description = at;
    if (!cabled) {
        mention_port(reader, &near);
        return true;
    }

    char *between = strstr(at, "' - '");

    if (!between)
        return false;
    *between = '\0';
    far.description = between + strlen("' - '");

    struct port_ref port = mention_port(reader, &near);

    return builder_connect(reader->builder, port, mention_port(reader, &far), rate);
}

void read_port_table(struct builder *builder)
{
    g_autoptr(GHashTable) node_by_guid = guid_table_new();
    g_autoptr(GHashTable) adapter_by_base = guid_table_new();
    struct reader reader = {builder, node_by_guid, adapter_by_base};

    for (char *line; (line = builder_next_line(builder));) {
        if (!is_port_table_line(line) && (!builder->nodes->len || is_terminal_noise(line)))
            continue;
        if (!read_row(&reader, line))
            (void)builder_fail(builder,
                               "expected a row of ibnetdiscover -p: TYPE LID PORT GUID WIDTH SPEED, then "
                               "the peer if there is one, then the names in quotes");
    }
}
