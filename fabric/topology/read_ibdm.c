/*
 * IBDM's .topo files: systems by type, and the cables between their panels.
 *
 *   IBSW288 mySwitch CFG: Leaf24=R
 *      Leaf1/P1 -4x-10G-> HCA node1 P1
 */
#include "fabric/topology/ibnl.h"
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"
#include "fabric/topology/write.h"

enum {
    CABLE_WORDS = 5
};

struct system {
    const char *name, *type, *modifiers;
    unsigned line;
    GHashTable *plugs;
};

struct cable {
    struct system *near, *far;
    const char *near_port, *far_port;
    struct link_rate rate;
    unsigned line;
};

struct reader {
    struct builder *builder;
    GPtrArray *systems; /* In order of first mention. */
    GHashTable *system_by_name;
    GArray *cables;
    struct system *section;
};

bool is_ibdm_line(char *line)
{
    char *words[CABLE_WORDS];
    struct link_rate rate;

    return scan_words(line, words, CABLE_WORDS) >= CABLE_WORDS && ibdm_arrow_parse(words[1], &rate);
}

static void free_system(void *pointer)
{
    struct system *system = pointer;

    g_clear_pointer(&system->plugs, g_hash_table_unref);
    g_free(system);
}

static struct system *mention_system(struct reader *reader, const char *type, char *name)
{
    struct system *system = g_hash_table_lookup(reader->system_by_name, g_strdelimit(name, IBDM_SLASH, '/'));

    if (!system) {
        system = g_new(struct system, 1);
        *system = (struct system){.name = name, .type = type, .line = reader->builder->file->line};
        g_ptr_array_add(reader->systems, system);
        g_hash_table_insert(reader->system_by_name, name, system);
    } else if (strcmp(system->type, type) != 0) {
        (void)builder_fail(reader->builder, "%s has the type %s here, but %s on line %u", name, type,
                           system->type, system->line);
    }
    return system;
}

static bool read_cable(struct reader *reader, char *line)
{
    char *words[CABLE_WORDS];
    struct cable cable = {.near = reader->section, .line = reader->builder->file->line};

    if (scan_words(line, words, CABLE_WORDS) != CABLE_WORDS || !ibdm_arrow_parse(words[1], &cable.rate))
        return builder_fail(reader->builder,
                            "expected a cable: PORT -> TYPE NAME PORT, with an arrow such as "
                            "-> or -4x-10G->");
    if (!reader->section)
        return builder_fail(reader->builder, "a cable with no TYPE NAME line above it");
    cable.near_port = words[0];
    cable.far = mention_system(reader, words[2], words[3]);
    cable.far_port = words[4];
    g_array_append_val(reader->cables, cable);
    return true;
}

static bool read_heading(struct reader *reader, char *at)
{
    const char *type = scan_word(&at);
    char *name = scan_word(&at);

    if (!name || (*at && !scan_literal(&at, "CFG:")))
        return false;
    reader->section = mention_system(reader, type, name);
    if (*at) {
        reader->section->modifiers = at;
        reader->section->line = reader->builder->file->line;
    }
    return true;
}

static void read_line(struct reader *reader, char *line)
{
    char *comment = strstr(g_strdelimit(line, "\t", ' '), " #");

    if (is_terminal_noise(line) && !strstr(line, "->"))
        return;
    if (comment) {
        *comment = '\0';
        g_strchomp(line);
    }
    if (strstr(line, "->"))
        read_cable(reader, line);
    else if (!read_heading(reader, line) && reader->section)
        (void)builder_fail(reader->builder,
                           "expected a system, TYPE NAME [CFG: ...], or a cable, PORT -> TYPE NAME PORT");
}

static const struct ibnl_plug *find_plug(struct builder *builder, const struct system *system,
                                         const char *port)
{
    const struct ibnl_plug *plug = g_hash_table_lookup(system->plugs, port);

    if (!plug)
        (void)builder_fail(builder, "%s (%s) has no port %s", system->name, system->type, port);
    return plug;
}

/* Only after the last line, because a system's CFG may follow its first mention. */
static void build(struct reader *reader, struct ibnl_catalogue *catalogue)
{
    struct builder *builder = reader->builder;
    size_t steps = 0;

    for (unsigned i = 0; i < reader->systems->len && !builder->error; i++) {
        struct system *system = reader->systems->pdata[i];

        builder->file->line = system->line;

        const struct ibnl_system *type = ibnl_catalogue_find(catalogue, system->type);

        if (type)
            system->plugs = ibnl_instantiate(builder, type, system->name, system->modifiers, &steps);
    }
    for (unsigned i = 0; i < reader->cables->len && !builder->error; i++) {
        const struct cable *cable = &g_array_index(reader->cables, struct cable, i);

        builder->file->line = cable->line;

        const struct ibnl_plug *near = find_plug(builder, cable->near, cable->near_port);
        const struct ibnl_plug *far = find_plug(builder, cable->far, cable->far_port);

        if (!near || !far)
            return;

        /* A cable that states no rate runs at what both sockets allow. */
        struct link_rate a = rate_or(near->rate, far->rate), b = rate_or(far->rate, near->rate);
        struct link_rate allowed = {MIN(a.lanes, b.lanes), MIN(a.speed, b.speed)};

        builder_connect(builder, near->port, far->port, rate_or(cable->rate, allowed));
    }
}

void read_ibdm(struct builder *builder)
{
    g_autoptr(GPtrArray) systems = g_ptr_array_new_with_free_func(free_system);
    g_autoptr(GHashTable) system_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) cables = g_array_new(false, false, sizeof(struct cable));
    struct reader reader = {builder, systems, system_by_name, cables};
    struct ibnl_catalogue *catalogue = ibnl_catalogue_new(builder);

    for (char *line; (line = builder_next_line(builder));) {
        read_line(&reader, line);
        builder_check_node_count(builder, systems->len);
    }
    build(&reader, catalogue);
    ibnl_catalogue_free(catalogue);
}
