/*
 * Slurm's topology.conf, which names no ports:
 *
 *   SwitchName=leaf0 Nodes=node[00-17],login
 *   SwitchName=spine Switches=leaf[0-3]
 */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

struct children {
    uint32_t parent;
    const char *list;
    unsigned line;
};

struct reader {
    struct builder *builder;
    GHashTable *switch_by_name;
    GHashTable *last_adapter_by_host; /* Numbers, not nodes. */
    GArray *children;
};

bool is_slurm_line(char *line)
{
    return g_ascii_strncasecmp(skip_blanks(line), "SwitchName", strlen("SwitchName")) == 0 &&
           strchr(line, '=');
}

static bool expand(struct builder *builder, const char *prefix, char *at, GPtrArray *names);

/* "01-04,7]", and what follows it. A range is as wide as its first number. */
static bool expand_ranges(struct builder *builder, const char *prefix, char *at, GPtrArray *names)
{
    char *rest = strchr(at, ']');

    do {
        int width = (int)strspn(at, "0123456789");
        uint32_t first, last;

        if (!rest || !scan_number(&at, &first))
            break;
        last = first;
        if ((scan_literal(&at, "-") && !scan_number(&at, &last)) || last < first || last == UINT32_MAX)
            break;
        for (uint32_t number = first; number <= last; number++) {
            g_autofree char *longer = g_strdup_printf("%s%0*u", prefix, width, number);

            if (!expand(builder, longer, rest + 1, names))
                return false;
        }
        if (at == rest)
            return true;
    } while (scan_literal(&at, ","));
    return builder_fail(builder, "expected rising ranges in brackets after '%s', such as [01-04,07]", prefix);
}

static bool expand(struct builder *builder, const char *prefix, char *at, GPtrArray *names)
{
    size_t length = strcspn(at, "[");

    if (strlen(prefix) + length >= TOPO_MAX_DESCRIPTION_BYTES)
        return builder_fail(builder, "a name is longer than %d bytes", TOPO_MAX_DESCRIPTION_BYTES - 1);

    g_autofree char *name = g_strdup_printf("%s%.*s", prefix, (int)length, at);

    if (at[length])
        return expand_ranges(builder, name, at + length + 1, names);
    if (names->len == TOPO_MAX_NODE_PORTS)
        return builder_fail(builder, "more than %d names, and a switch has no more ports",
                            TOPO_MAX_NODE_PORTS);
    g_ptr_array_add(names, g_steal_pointer(&name));
    return true;
}

/* Commas part the names, except inside brackets. A name that is repeated counts once. */
static GPtrArray *expand_list(struct builder *builder, const char *list)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    while (*list && !builder->error) {
        const char *end = list;

        while (*end && *end != ',')
            end = *end == '[' ? strchrnul(end, ']') : end + 1;

        g_autofree char *pattern = g_strndup(list, (size_t)(end - list));

        if (*pattern)
            expand(builder, "", pattern, names);
        list = end + (*end == ',');
    }
    for (unsigned i = names->len, first; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(names, names->pdata[i], g_str_equal, &first) && first < i)
            g_ptr_array_remove_index(names, i);
    return names;
}

static struct port_ref next_port(const struct builder *builder, uint32_t node)
{
    return (struct port_ref){node, builder_node(builder, node)->node.port_count + 1U};
}

/* A host gets an adapter for each switch that it is under. */
static void add_hosts(struct reader *reader, uint32_t parent, const char *list)
{
    struct builder *builder = reader->builder;
    g_autoptr(GPtrArray) names = expand_list(builder, list);

    for (unsigned i = 0; i < names->len && !builder->error; i++) {
        const char *host = builder_string(builder, names->pdata[i]);
        uint32_t adapter = index_get(reader->last_adapter_by_host, host) + 1;
        g_autofree char *description = g_strdup_printf("%s mlx5_%u", host, adapter);
        uint32_t node = builder_add_node(builder, TOPO_ADAPTER, description);

        index_put(reader->last_adapter_by_host, host, adapter);
        if (builder_connect(builder, (struct port_ref){node, 1}, next_port(builder, parent), RATE_UNSTATED))
            builder_node(builder, node)->node.system = host;
    }
}

static void add_children(struct reader *reader, const struct children *children)
{
    struct builder *builder = reader->builder;

    builder->file->line = children->line;

    g_autoptr(GPtrArray) names = expand_list(builder, children->list);

    for (unsigned i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        uint32_t child = index_get(reader->switch_by_name, name);

        if (child == TOPO_NONE)
            (void)builder_fail(builder, "no SwitchName line defines '%s'", name);
        else if (child == children->parent)
            (void)builder_fail(builder, "'%s' is listed under itself", name);
        else
            builder_connect(builder, next_port(builder, child), next_port(builder, children->parent),
                            RATE_UNSTATED);
    }
}

static uint32_t add_switch(struct reader *reader, const char *name)
{
    struct builder *builder = reader->builder;
    uint32_t node = index_get(reader->switch_by_name, name);

    if (node != TOPO_NONE)
        (void)builder_fail(builder, "'%s' is already defined on line %u", name,
                           builder_node(builder, node)->line);
    node = builder_add_node(builder, TOPO_SWITCH, name);
    if (node != TOPO_NONE) {
        builder_node(builder, node)->given_name = builder_string(builder, name);
        index_put(reader->switch_by_name, builder_node(builder, node)->given_name, node);
    }
    return node;
}

/* KEY=VALUE, with blanks allowed round the sign, and quotes round the value. */
static bool scan_pair(char **at, const char **key, const char **value)
{
    char *start = skip_blanks(*at);
    char *end = start + strcspn(start, " \t=");

    *at = end;
    if (!scan_literal(at, "="))
        return false;
    *end = '\0';
    *key = start;

    char *word = scan_word(at);

    *value = word ? g_strstrip(g_strdelimit(word, "\"", ' ')) : "";
    return **value;
}

static void read_line(struct reader *reader, char *at)
{
    struct builder *builder = reader->builder;
    uint32_t node = TOPO_NONE;
    const char *key, *value;
    bool is_leaf = true;

    while (*skip_blanks(at) && !builder->error) {
        if (!scan_pair(&at, &key, &value) ||
            (node == TOPO_NONE && g_ascii_strcasecmp(key, "SwitchName") != 0)) {
            (void)builder_fail(builder, "expected SwitchName=NAME, then Nodes=LIST or Switches=LIST");
        } else if (node == TOPO_NONE) {
            node = add_switch(reader, value);
        } else if (g_ascii_strcasecmp(key, "Level") == 0) {
            /* From `scontrol show topology`, which lists all the nodes below a switch, however far. */
            is_leaf = strcmp(value, "0") == 0;
        } else if (g_ascii_strcasecmp(key, "Nodes") == 0) {
            if (is_leaf)
                add_hosts(reader, node, value);
        } else if (g_ascii_strcasecmp(key, "Switches") == 0) {
            struct children children = {node, builder_string(builder, value), builder->file->line};

            g_array_append_val(reader->children, children);
        } else if (g_ascii_strcasecmp(key, "LinkSpeed") != 0) { /* Which has no unit. */
            (void)builder_fail(builder, "unknown key '%s'; expected Nodes, Switches or LinkSpeed", key);
        }
    }
}

void read_slurm(struct builder *builder)
{
    g_autoptr(GHashTable) switch_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) last_adapter_by_host = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(struct children));
    g_autoptr(GString) joined = g_string_new(nullptr);
    struct reader reader = {builder, switch_by_name, last_adapter_by_host, children};

    for (char *line; (line = builder_next_line(builder));) {
        if (!joined->len && !strchr(line, '=') && (!builder->nodes->len || is_terminal_noise(line)))
            continue;
        *strchrnul(line, '#') = '\0';
        g_string_append(joined, g_strchomp(line));
        if (g_str_has_suffix(line, "\\")) {
            g_string_truncate(joined, joined->len - 1);
            continue;
        }
        read_line(&reader, joined->str);
        g_string_truncate(joined, 0);
    }
    read_line(&reader, joined->str);
    /* Last, so that hosts take the first ports and a parent may come before its children. */
    for (unsigned i = 0; i < children->len && !builder->error; i++)
        add_children(&reader, &g_array_index(children, struct children, i));
    for (uint32_t node = 0; node < builder->nodes->len && !builder->error; node++)
        builder_port(builder, (struct port_ref){node, 1});
}
