/*
 * SCore's PM/Myrinet configuration, whose ports count from 0:
 *
 *   sw0 M2M-OCT-SW8          a switch with a name; one with a number needs no such line
 *   0 comp0.example.org 0.0  node number, host, switch.port
 *   switch 0.2 1.2           a cable between switches
 *   search 0 0 2 1 3         the order in which PM tries ports, which the mapper has no use for
 */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

enum {
    MAX_WORDS = 3
};

struct reader {
    struct builder *builder;
    GHashTable *switch_by_name;
    GHashTable *line_by_claim; /* Of each node number, host, and port that has a name. */
};

static bool parse_number(const char *word, uint32_t *number)
{
    char *at = (char *)word;

    return scan_number(&at, number) && !*at;
}

static unsigned split(char *line, char *words[MAX_WORDS])
{
    *strchrnul(line, '#') = '\0';
    return scan_words(line, words, MAX_WORDS);
}

bool is_score_line(char *line)
{
    char *words[MAX_WORDS];
    uint32_t number;

    return split(line, words) == MAX_WORDS && strchr(words[2], '.') &&
           (parse_number(words[0], &number) || (strcmp(words[0], "switch") == 0 && strchr(words[1], '.')));
}

static bool claim(struct reader *reader, const char *kind, const char *name)
{
    const char *key = builder_printf(reader->builder, "%s %s", kind, name);
    uint32_t line = index_get(reader->line_by_claim, key);

    if (line != TOPO_NONE)
        return builder_fail(reader->builder, "%s is already on line %u", key, line);
    index_put(reader->line_by_claim, key, reader->builder->file->line);
    return true;
}

static uint32_t add_switch(struct reader *reader, const char *key, const char *name)
{
    struct builder *builder = reader->builder;
    uint32_t node = builder_add_node(builder, TOPO_SWITCH, name);

    if (node != TOPO_NONE) {
        builder_node(builder, node)->given_name = builder_string(builder, name);
        index_put(reader->switch_by_name, builder_string(builder, key), node);
    }
    return node;
}

static uint32_t find_switch(struct reader *reader, const char *word)
{
    uint32_t number;
    g_autofree char *key = parse_number(word, &number) ? g_strdup_printf("%u", number) : nullptr;
    uint32_t node = index_get(reader->switch_by_name, key ? key : word);

    if (node == TOPO_NONE && key)
        return add_switch(reader, key, builder_printf(reader->builder, "switch%s", key));
    if (node == TOPO_NONE)
        (void)builder_fail(reader->builder, "no line before this one gives the type of switch '%s'", word);
    return node;
}

/* A port of an enclosure has a name such as "0,3". Those get numbers in the order of their mention. */
static bool parse_port(struct reader *reader, char *word, struct port_ref *port)
{
    char *dot = strrchr(word, '.');

    if (!dot || !dot[1])
        return builder_fail(reader->builder, "'%s' is not SWITCH.PORT", word);
    bool numbered = parse_number(dot + 1, &port->number);
    if (!numbered && !claim(reader, "port", word))
        return false;
    *dot = '\0';
    port->node = find_switch(reader, word);
    if (port->node == TOPO_NONE)
        return false;
    if (!numbered && g_ascii_isdigit(*word))
        return builder_fail(reader->builder, "'%s' is no port number", dot + 1);
    if (!numbered)
        port->number = builder_node(reader->builder, port->node)->node.port_count;
    port->number = MIN(port->number, UINT32_MAX - 1) + 1;
    return true;
}

static void add_host(struct reader *reader, uint32_t number, const char *host, char *place)
{
    struct builder *builder = reader->builder;
    struct port_ref port;

    if (!claim(reader, "node", builder_printf(builder, "%u", number)) || !claim(reader, "host", host) ||
        !parse_port(reader, place, &port))
        return;
    uint32_t node = builder_add_node(builder, TOPO_ADAPTER, host);
    if (builder_connect(builder, (struct port_ref){node, 1}, port, RATE_UNSTATED))
        builder_node(builder, node)->node.system = builder_string(builder, host);
}

static void read_line(struct reader *reader, char *line)
{
    char *words[MAX_WORDS];
    unsigned count = split(line, words);
    struct port_ref ends[2];
    uint32_t number;

    if (!count || strcmp(words[0], "search") == 0)
        return;
    bool is_cable = strcmp(words[0], "switch") == 0;
    if (count == 3 && is_cable) {
        if (parse_port(reader, words[1], &ends[0]) && parse_port(reader, words[2], &ends[1]))
            builder_connect(reader->builder, ends[0], ends[1], RATE_UNSTATED);
    } else if (count == 3 && parse_number(words[0], &number)) {
        add_host(reader, number, words[1], words[2]);
    } else if (count == 2 && !is_cable && g_ascii_isalpha(*words[0])) {
        if (claim(reader, "switch", words[0]))
            add_switch(reader, words[0], words[0]);
    } else {
        (void)builder_fail(reader->builder,
                           "expected 'NODE HOST SWITCH.PORT', 'switch SWITCH.PORT SWITCH.PORT', "
                           "'search SWITCH PORT...' or 'SWITCH TYPE'");
    }
}

void read_score(struct builder *builder)
{
    g_autoptr(GHashTable) switch_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) line_by_claim = g_hash_table_new(g_str_hash, g_str_equal);
    struct reader reader = {builder, switch_by_name, line_by_claim};

    for (char *line; (line = builder_next_line(builder));)
        if (!is_terminal_noise(line))
            read_line(&reader, line);
    for (uint32_t node = 0; node < builder->nodes->len && !builder->error; node++)
        builder_port(builder, (struct port_ref){node, 1});
}
