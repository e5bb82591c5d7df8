/* Builds one system from its type, board by board. */
#include "fabric/topology/ibnl.h"
#include "fabric/topology/scan.h"

struct assembly {
    struct builder *builder;
    const char *name;
    GHashTable
        *modifiers; /* By a board's path, such as "mySwitch/leaf1". Each is taken out when it is used. */
    size_t *steps;
    unsigned adapter_count;
};

/* A chip, a board, or neither if the board has been removed. */
struct instance {
    uint32_t node;
    GHashTable *plugs;
};

static GHashTable *assemble(struct assembly *assembly, const struct ibnl_system *system, const char *path,
                            unsigned depth);

/* Makes `line` the one that failures blame, and counts the work. */
static bool step(struct assembly *assembly, unsigned line)
{
    assembly->builder->file->line = line;
    if (++*assembly->steps > IBNL_MAX_STEPS)
        return builder_fail(assembly->builder, "more than the limit of %d boards and wires", IBNL_MAX_STEPS);
    return !assembly->builder->error;
}

/* "leaf1=R,leaf2=12x". What an outer level has said of a board stands. */
static void add_modifiers(struct assembly *assembly, const char *path, const char *text)
{
    g_autofree char *copy = g_strdelimit(g_strdup(text), ",=", ' ');
    char *at = copy;

    for (const char *board; (board = scan_word(&at)) && step(assembly, assembly->builder->file->line);) {
        const char *modifier = scan_word(&at);
        g_autofree char *key = g_strconcat(path, "/", board, nullptr);

        if (!modifier)
            (void)builder_fail(assembly->builder, "expected BOARD=MODIFIER after CFG:");
        else if (!g_hash_table_contains(assembly->modifiers, key))
            g_hash_table_insert(assembly->modifiers, g_steal_pointer(&key), g_strdup(modifier));
    }
}

static uint32_t add_chip(struct assembly *assembly, const struct ibnl_part *part, const char *name)
{
    struct builder *builder = assembly->builder;
    g_autofree char *description = g_strdup(name);

    /* As the host's own software would describe an adapter. */
    if (part->kind == TOPO_ADAPTER && strchr(assembly->name, '/')) {
        g_strdelimit(description, "/", ' ');
    } else if (part->kind == TOPO_ADAPTER) {
        g_free(description);
        description = g_strdup_printf("%s HCA-%u", assembly->name, ++assembly->adapter_count);
    }

    uint32_t node = builder_add_node(builder, part->kind, description);

    if (!builder_declare_ports(builder, node, part->port_count))
        return TOPO_NONE;

    struct draft_node *draft = builder_node(builder, node);

    draft->given_name = builder_string(builder, name);
    draft->node.system = strchr(assembly->name, '/') ? nullptr : assembly->name;
    draft->node.device_id = part->device_id;
    draft->node.vendor_id = part->device_id ? MELLANOX_VENDOR_ID : 0;
    return node;
}

static GHashTable *add_board(struct assembly *assembly, const struct ibnl_file *file,
                             const struct ibnl_part *part, const char *path, unsigned depth)
{
    g_autofree char *modifier = g_strdup(g_hash_table_lookup(assembly->modifiers, path));

    g_hash_table_remove(assembly->modifiers, path);
    if (modifier && g_strv_contains((const char *[]){"R", "X", "Removed", nullptr}, modifier))
        return nullptr;

    g_autofree char *type = g_strjoin(":", part->board_type, modifier, nullptr);
    const struct ibnl_system *board = g_hash_table_lookup(file->boards, type);

    if (!board)
        (void)builder_fail(assembly->builder, "%s needs the board type '%s', which this file does not define",
                           path, type);
    else if (depth == IBNL_MAX_DEPTH)
        (void)builder_fail(assembly->builder, "boards are nested more than %d deep", IBNL_MAX_DEPTH);
    else if (part->modifiers)
        add_modifiers(assembly, path, part->modifiers);
    return board && !assembly->builder->error ? assemble(assembly, board, path, depth + 1) : nullptr;
}

/* A board that is removed, or a variant without that port, leaves the wire hanging, which is no error. */
static bool find_plug(struct builder *builder, const struct instance *instance, const char *port,
                      struct ibnl_plug *plug)
{
    if (instance->node != TOPO_NONE) {
        char *at = (char *)port;

        *plug = (struct ibnl_plug){.port.node = instance->node, .rate = RATE_UNSTATED};
        if (!scan_number(&at, &plug->port.number) || *at)
            return builder_fail(builder, "a chip's port is a number, not '%s'", port);
        return builder_port(builder, plug->port) != nullptr;
    }

    const struct ibnl_plug *found = instance->plugs ? g_hash_table_lookup(instance->plugs, port) : nullptr;

    if (found)
        *plug = *found;
    return found != nullptr;
}

static void add_wire(struct builder *builder, GHashTable *instances, const struct instance *from,
                     const struct ibnl_wire *wire, GHashTable *panel)
{
    const struct instance *to = wire->peer ? g_hash_table_lookup(instances, wire->peer) : nullptr;
    struct ibnl_plug near, far;

    if (wire->peer && !to)
        (void)builder_fail(builder, "no NODE or SUBSYSTEM is named '%s'", wire->peer);
    if (builder->error || !find_plug(builder, from, wire->port, &near))
        return;
    /* What is stated nearest to the chip counts. */
    near.rate = rate_or(near.rate, wire->rate);
    if (!to && !g_hash_table_insert(panel, (char *)wire->peer_port, g_memdup2(&near, sizeof(near))))
        (void)builder_fail(builder, "the panel port '%s' is wired twice", wire->peer_port);
    if (to && find_plug(builder, to, wire->peer_port, &far))
        builder_connect(builder, near.port, far.port, rate_or(far.rate, near.rate));
}

static void free_instance(void *pointer)
{
    struct instance *instance = pointer;

    g_clear_pointer(&instance->plugs, g_hash_table_unref);
    g_free(instance);
}

static GHashTable *assemble(struct assembly *assembly, const struct ibnl_system *system, const char *path,
                            unsigned depth)
{
    g_autoptr(GHashTable) instances = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_instance);
    GHashTable *panel = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free);
    const struct ibnl_part *parts = (const void *)system->parts->data;
    unsigned count = system->parts->len;

    for (unsigned i = 0; i < count && step(assembly, parts[i].line); i++) {
        g_autofree char *part_path = g_strconcat(path, "/", parts[i].name, nullptr);
        struct instance *instance = g_new(struct instance, 1);

        *instance = (struct instance){.node = TOPO_NONE};
        if (parts[i].board_type)
            instance->plugs = add_board(assembly, system->file, &parts[i], part_path, depth);
        else
            instance->node = add_chip(assembly, &parts[i], depth == 0 && count == 1 ? path : part_path);
        if (!g_hash_table_insert(instances, (char *)parts[i].name, instance))
            (void)builder_fail_at(assembly->builder, parts[i].line, "two parts are named '%s'",
                                  parts[i].name);
    }
    for (unsigned i = 0; i < count && !assembly->builder->error; i++) {
        const struct instance *from = g_hash_table_lookup(instances, parts[i].name);
        const struct ibnl_wire *wires = (const void *)parts[i].wires->data;

        for (unsigned w = 0; w < parts[i].wires->len && step(assembly, wires[w].line); w++)
            add_wire(assembly->builder, instances, from, &wires[w], panel);
    }
    return panel;
}

GHashTable *ibnl_instantiate(struct builder *builder, const struct ibnl_system *type, const char *name,
                             const char *modifiers, size_t *steps)
{
    g_autoptr(GHashTable) unused = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct assembly assembly = {builder, builder_string(builder, name), unused, steps};
    struct text_file *plan = builder->file;
    GHashTableIter iterator;
    void *key, *plug;

    if (modifiers)
        add_modifiers(&assembly, name, modifiers);

    bool failed_before = builder->error != nullptr;

    builder->file = &type->file->text;
    GHashTable *panel = assemble(&assembly, type, name, 0);
    builder->file = plan;
    if (builder->error && !failed_before)
        g_prefix_error(&builder->error, "%s:%u: in ", plan->path, plan->line);

    g_hash_table_iter_init(&iterator, unused);
    if (g_hash_table_iter_next(&iterator, &key, nullptr))
        (void)builder_fail(builder, "CFG: names the board %s, which does not exist", (const char *)key);
    g_hash_table_iter_init(&iterator, panel);
    while (!builder->error && g_hash_table_iter_next(&iterator, &key, &plug))
        builder_port(builder, ((struct ibnl_plug *)plug)->port)->label =
            builder_printf(builder, "%s/%s", name, (const char *)key);
    return panel;
}
