/*
 * The output of ibnetdiscover, plain or grouped, and ibsim's net files, which are the same with less in them:
 *
 *   switchguid=0x2c90200000100(2c90200000100)
 *   Switch 36 "S-0002c90200000100"   # "leaf0" base port 0 lid 3 lmc 0
 *   [1][ext 4] "H-0002c90300000100"[1](2c90300000101)   # "node0 mlx5_0" lid 1 4xEDR
 */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

/* The lines above a node's own. */
struct preamble {
    uint64_t vendor_id, device_id, system_guid, guid, port0_guid;
    const char *board; /* In grouped output, such as "Line3". */
    uint32_t chip;
};

struct reader {
    struct builder *builder;
    GHashTable *node_by_id; /* The keys point into the file. */
    struct preamble preamble;
    struct link_rate rate; /* As ibsim's "width=" and "speed=" lines have set it. */
    uint32_t chassis;      /* The one whose heading we are under, or 0. */
    uint32_t node;         /* The one whose ports are being listed. */
    const char *board;     /* Its board, such as "Chassis1/Line3", or nullptr. */
};

/* What follows the '#' of a line: "BEFORE "DESCRIPTION" AFTER". */
struct remark {
    char *before, *description, *after;
};

struct port_mention {
    uint32_t number, external;
    uint64_t guid;
};

static bool scan_node_keyword(char **at, enum topo_kind *kind, uint32_t *port_count)
{
    if (scan_literal(at, "Switch"))
        *kind = TOPO_SWITCH;
    else if (scan_literal(at, "Ca") || scan_literal(at, "Hca"))
        *kind = TOPO_ADAPTER;
    else if (scan_literal(at, "Rt"))
        *kind = TOPO_ROUTER;
    else
        return false;
    return is_blank(**at) && scan_number(at, port_count);
}

static char *scan_quoted(char **at)
{
    char *text = *at;
    char *end = scan_literal(&text, "\"") ? strchr(text, '"') : nullptr;

    if (!end)
        return nullptr;
    *end = '\0';
    *at = end + 1;
    return text;
}

bool is_ibnetdiscover_line(char *line)
{
    enum topo_kind kind;
    uint32_t port_count;

    return scan_node_keyword(&line, &kind, &port_count) && scan_quoted(&line);
}

/* A description may hold anything, quotes included, so it runs to the last quote. */
static struct remark split_remark(char *text)
{
    char *start = strchrnul(text, '#');
    struct remark remark = {.before = start + (*start == '#')};
    char *open = strchr(remark.before, '"'), *close = strrchr(remark.before, '"');

    *start = '\0';
    remark.after = remark.before;
    if (open != close) {
        *open = *close = '\0';
        remark.description = open + 1;
        remark.after = close + 1;
    }
    return remark;
}

/* "lid 3 lmc 0", anywhere in `text`. */
static bool read_lid(struct builder *builder, struct port_ref port, char *text)
{
    char *at = strstr(text, "lid ");
    uint32_t lid, lmc = 0;

    if (!at || !scan_literal(&at, "lid") || !scan_number(&at, &lid))
        return true;
    if (scan_literal(&at, "lmc"))
        scan_number(&at, &lmc);
    return builder_set_lid(builder, port, lid, lmc);
}

/* A node that only its peers mention is known by the letter and the GUID in its identifier. */
static uint32_t mention_node(struct reader *reader, const char *id, const char *description)
{
    uint32_t node = index_get(reader->node_by_id, id);
    enum topo_kind kind = TOPO_ADAPTER;
    uint64_t guid = 0;

    if (node != TOPO_NONE)
        return node;
    if (!guid_name_parse(id, &kind, &guid))
        guid = 0;
    node = builder_add_node(reader->builder, kind, description && guid ? description : id);
    if (node != TOPO_NONE) {
        builder_node(reader->builder, node)->node.guid = guid;
        index_put(reader->node_by_id, id, node);
    }
    return node;
}

static void place_in_chassis(struct reader *reader, struct draft_node *draft)
{
    reader->board = nullptr;
    /* A managed director's descriptions name its boards better than a running number does. */
    if (!reader->chassis || !reader->preamble.board || g_str_has_prefix(draft->node.description, "MF"))
        return;
    reader->board = builder_printf(reader->builder, "Chassis%u/%s", reader->chassis, reader->preamble.board);
    draft->given_name = builder_printf(reader->builder, "%s/U%u", reader->board, reader->preamble.chip);
}

static bool read_node(struct reader *reader, char *at, enum topo_kind kind, uint32_t port_count)
{
    struct builder *builder = reader->builder;
    const struct preamble *preamble = &reader->preamble;
    const char *id = scan_quoted(&at);

    if (!id)
        return builder_fail(builder, "expected the node's name in quotes after its port count");

    struct remark remark = split_remark(at);

    reader->node = mention_node(reader, id, remark.description);
    if (reader->node == TOPO_NONE)
        return false;

    struct draft_node *draft = builder_node(builder, reader->node);

    if (draft->declared)
        return builder_fail(builder, "\"%s\" is already defined on line %u", id, draft->line);
    if (remark.description && strcmp(remark.description, draft->node.description) != 0)
        builder_describe(builder, reader->node, remark.description);
    draft->node.kind = kind;
    draft->node.vendor_id = (uint32_t)preamble->vendor_id;
    draft->node.device_id = (uint16_t)preamble->device_id;
    draft->node.system_guid = preamble->system_guid;
    if (preamble->guid)
        draft->node.guid = preamble->guid;
    place_in_chassis(reader, draft);
    if (kind == TOPO_SWITCH) {
        draft->ports[0].guid = preamble->port0_guid;
        draft->node.enhanced_port0 = strstr(remark.after, "enhanced port 0") != nullptr;
        read_lid(builder, (struct port_ref){reader->node, 0}, remark.after);
    }
    reader->preamble = (struct preamble){};
    return builder_declare_ports(builder, reader->node, port_count);
}

/* "[1]", then perhaps "[ext 4]" and "(GUID)". */
static bool scan_port(char **at, struct port_mention *port)
{
    *port = (struct port_mention){};
    if (!scan_literal(at, "[") || !scan_number(at, &port->number) || !scan_literal(at, "]"))
        return false;
    if (scan_literal(at, "[ext") && !(scan_number(at, &port->external) && scan_literal(at, "]")))
        return false;
    return !scan_literal(at, "(") || (scan_hex(at, &port->guid) && scan_literal(at, ")"));
}

/*
 * ibsim's width, speed and extended speed are masks of what a port supports, as in PortInfo, and the best of
 * each counts. Its examples, however, give the widths 4 and 12 as lanes.
 */
static bool scan_ibsim_setting(char **at, struct link_rate *rate)
{
    static const uint8_t lanes_of_bit[] = {1, 4, 8, 12, 2};
    char *next = *at;
    bool width = scan_literal(&next, "width") || scan_literal(&next, "w");
    bool speed = !width && (scan_literal(&next, "speed") || scan_literal(&next, "s"));
    uint32_t mask;

    if (!(width || speed || scan_literal(&next, "extspeed") || scan_literal(&next, "e")) ||
        !scan_literal(&next, "=") || !scan_number(&next, &mask) || mask >> G_N_ELEMENTS(lanes_of_bit))
        return false;
    *at = next;
    if (width && (mask == 4 || mask == 12)) {
        rate->lanes = (uint8_t)mask;
    } else if (width) {
        rate->lanes = 0;
        for (unsigned bit = 0; mask >> bit; bit++)
            if (mask >> bit & 1)
                rate->lanes = MAX(rate->lanes, lanes_of_bit[bit]);
    } else if (mask) {
        int best = g_bit_nth_msf(mask, -1);

        if (!speed)
            rate->speed = (uint8_t)(SPEED_FDR + best);
        else if (rate->speed < SPEED_FDR || rate->speed == SPEED_COUNT)
            rate->speed = (uint8_t)MIN(best, SPEED_QDR);
    }
    return true;
}

static bool read_ibsim_options(struct builder *builder, char *at, struct link_rate *rate)
{
    while (*skip_blanks(at))
        if (!scan_ibsim_setting(&at, rate))
            return builder_fail(builder,
                                "expected w=, s= or e= with a number, or '#', after the peer's port");
    return true;
}

/* The word that starts with a width, such as "4xEDR". A tool older than the link prints "4x???". */
static bool read_rate(struct builder *builder, char *text, struct link_rate *rate)
{
    for (char *x = strchr(text, 'x'); x; x = strchr(x + 1, 'x')) {
        char *word = x;

        while (word > text && g_ascii_isdigit(word[-1]))
            word--;
        if (word == x || *word == '0' || (word > text && !is_blank(word[-1])))
            continue;

        char *at = word;

        if (scan_width(&at, &rate->lanes) &&
            (!*at || is_blank(*at) || *at == '?' || scan_speed(&at, &rate->speed)))
            return true;
        return builder_fail(builder, "'%s' is no link width and speed", scan_word(&word));
    }
    return true;
}

static bool read_cable(struct reader *reader, char *at)
{
    struct builder *builder = reader->builder;
    struct port_mention here, there;
    struct link_rate rate = reader->rate;
    const char *peer_id = scan_port(&at, &here) ? scan_quoted(&at) : nullptr;

    if (!peer_id || !scan_port(&at, &there))
        return builder_fail(builder, "expected a cable, such as [1] \"PEER\"[2]");
    if (reader->node == TOPO_NONE)
        return builder_fail(builder, "a cable with no Switch, Ca or Rt line above it");

    struct remark remark = split_remark(at);
    struct port_ref near = {reader->node, here.number};
    struct port_ref far = {mention_node(reader, peer_id, remark.description), there.number};

    if (!read_ibsim_options(builder, at, &rate) || !read_rate(builder, remark.after, &rate) ||
        !builder_connect(builder, near, far, rate))
        return false;
    if (here.external && reader->board)
        builder_port(builder, near)->label = builder_printf(builder, "%s/P%u", reader->board, here.external);
    if (here.guid)
        builder_set_port_guid(builder, near, here.guid);
    if (there.guid)
        builder_set_port_guid(builder, far, there.guid);

    const struct draft_node *peer = builder_node(builder, far.node);

    if (!peer->declared && remark.description)
        read_lid(builder, (struct port_ref){far.node, peer->node.kind == TOPO_SWITCH ? 0 : far.number},
                 remark.after);
    return builder_node(builder, near.node)->node.kind == TOPO_SWITCH ||
           read_lid(builder, near, remark.before);
}

/* "# ISR9288 Line 3 Chip 1" follows a switch's GUID in grouped output. */
static void read_slot(struct reader *reader, const char *text)
{
    static const char *const kinds[] = {"Line", "Spine"};

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        char *at = strstr(text, kinds[i]);
        uint32_t slot;

        if (at && scan_literal(&at, kinds[i]) && scan_number(&at, &slot) && scan_literal(&at, "Chip") &&
            scan_number(&at, &reader->preamble.chip))
            reader->preamble.board = builder_printf(reader->builder, "%s%u", kinds[i], slot);
    }
}

static uint64_t *scan_preamble_key(char **at, struct preamble *preamble)
{
    if (scan_literal(at, "vendid"))
        return &preamble->vendor_id;
    if (scan_literal(at, "devid"))
        return &preamble->device_id;
    if (scan_literal(at, "sysimgguid"))
        return &preamble->system_guid;
    if (scan_literal(at, "switchguid") || scan_literal(at, "caguid") || scan_literal(at, "hcaguids") ||
        scan_literal(at, "rtguid"))
        return &preamble->guid;
    return nullptr;
}

static bool read_preamble_value(struct reader *reader, char *at, uint64_t *field)
{
    if (!scan_literal(&at, "=") || !scan_hex(&at, field) ||
        (scan_literal(&at, "(") &&
         !(scan_hex(&at, &reader->preamble.port0_guid) && scan_literal(&at, ")"))) ||
        (*at && !scan_literal(&at, "#")))
        return builder_fail(reader->builder, "expected '=' and a hexadecimal number of up to 64 bits");
    if (*at)
        read_slot(reader, at);
    reader->node = TOPO_NONE;
    return true;
}

static bool read_heading(struct reader *reader, char *at)
{
    if (scan_literal(&at, "Non-Chassis Nodes")) {
        reader->chassis = 0;
        return true;
    }
    return (scan_literal(&at, "Chassis") && scan_number(&at, &reader->chassis)) ||
           scan_literal(&at, "Hostname:");
}

static bool read_line(struct reader *reader, char *line)
{
    bool started = reader->builder->nodes->len > 0;
    char *at = line;
    enum topo_kind kind;
    uint32_t port_count;

    if (line[0] == '[' && g_ascii_isdigit(line[1]) && (started || strchr(line, '"')))
        return read_cable(reader, line);

    uint64_t *field = scan_preamble_key(&at, &reader->preamble);

    if (field)
        return read_preamble_value(reader, at, field);
    if (scan_node_keyword(&at, &kind, &port_count))
        return read_node(reader, at, kind, port_count);
    if (scan_ibsim_setting(&line, &reader->rate))
        return true;
    if (scan_literal(&line, "include \"") || scan_literal(&line, "do "))
        return builder_fail(reader->builder,
                            "ibsim's 'include' and 'do' are not read: join the files, and give "
                            "commands as faults");
    if (read_heading(reader, line) || !started || is_terminal_noise(line))
        return true;
    return builder_fail(reader->builder, "expected a node, a cable or a GUID, not '%s'", line);
}

void read_ibnetdiscover(struct builder *builder)
{
    g_autoptr(GHashTable) node_by_id = g_hash_table_new(g_str_hash, g_str_equal);
    struct reader reader = {
        .builder = builder, .node_by_id = node_by_id, .rate = RATE_UNSTATED, .node = TOPO_NONE};

    for (char *line; (line = builder_next_line(builder));)
        read_line(&reader, skip_blanks(line));
    for (uint32_t node = 0; node < builder->nodes->len && !builder->error; node++) {
        const struct draft_node *draft = builder_node(builder, node);

        if (!draft->declared && !draft->node.guid)
            (void)builder_fail_at(builder, draft->line, "\"%s\" is never defined", draft->node.description);
    }
}
