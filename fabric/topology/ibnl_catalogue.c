/* Finds a system type: in the user's .ibnl files, then among the built-in ones, then in those of ibutils. */
#include "fabric/topology/ibnl.h"
#include "fabric/topology/scan.h"

#include <glob.h>

enum {
    IBSW288_LEAVES = 24,
    IBSW288_SPINES = 12,
};

struct ibnl_catalogue {
    struct builder *builder;
    GPtrArray *files;
    GHashTable *types;
    GHashTable *own_paths, *stock_paths; /* The file that defines each type. */
};

/* Boxes of one chip. With no port count here, the name ends with it: IBSW40. */
static const struct {
    const char *name, *kind, *device;
    unsigned port_count;
} single_chips[] = {
    {"HCA", "CA", "MT4119", 2},       {"MT23108", "CA", "MT23108", 2},  {"MT25204", "CA", "MT25204", 1},
    {"MT25208", "CA", "MT25208", 2},  {"MT25218", "CA", "MT25218", 2},  {"MT25408", "CA", "MT25408", 2},
    {"MTS2400", "SW", "MT47396", 24}, {"MTS3600", "SW", "MT48436", 36}, {"HCA", "CA", "MT4119"},
    {"IBSW", "SW", "MT53000"},        {"ROUTER", "RT", "MT53000"},      {"AN", "CA", "MT53001"},
};

static void define_chip(GString *text, const char *kind, const char *device, unsigned port_count)
{
    g_string_append_printf(text, "NODE %s %u %s U1\n", kind, port_count, device);
    for (unsigned port = 1; port <= port_count; port++)
        g_string_append_printf(text, "%u -> P%u\n", port, port);
}

/* Two levels of 24-port chips. Half of a leaf's ports are on the panel, and each other goes to a spine. */
static void define_ibsw288(GString *text)
{
    g_string_append(text, "SYSTEM BOARD\n");
    define_chip(text, "SW", "MT47396", IBSW288_LEAVES);
    g_string_append(text, "TOPSYSTEM IBSW288\n");
    for (unsigned leaf = 1; leaf <= IBSW288_LEAVES; leaf++) {
        g_string_append_printf(text, "SUBSYSTEM BOARD Leaf%u\n", leaf);
        for (unsigned i = 1; i <= IBSW288_SPINES; i++)
            g_string_append_printf(text, "P%u -> Leaf%u/P%u\nP%u -> Spine%u P%u\n", i, leaf, i,
                                   IBSW288_SPINES + i, i, leaf);
    }
    for (unsigned spine = 1; spine <= IBSW288_SPINES; spine++)
        g_string_append_printf(text, "SUBSYSTEM BOARD Spine%u\n", spine);
}

static bool define_built_in(GString *text, const char *type)
{
    if (strcmp(type, "IBSW288") == 0) {
        define_ibsw288(text);
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(single_chips); i++) {
        char *at = (char *)type;
        uint32_t port_count = single_chips[i].port_count;

        if (scan_literal(&at, single_chips[i].name) && (port_count || scan_number(&at, &port_count)) &&
            !*at && port_count >= 1 && port_count <= TOPO_MAX_NODE_PORTS) {
            g_string_append_printf(text, "TOPSYSTEM %s\n", type);
            define_chip(text, single_chips[i].kind, single_chips[i].device, port_count);
            return true;
        }
    }
    return false;
}

/* Notes only which types a file defines, so that a broken file harms only those who use it. */
static void index_file(GHashTable *paths, const char *path)
{
    struct text_file text;

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
        !text_file_read(&text, path, IBNL_MAX_FILE_BYTES, nullptr))
        return;
    text_file_replace_no_break_spaces(&text);
    for (char *at; (at = text_file_next_line(&text));) {
        if (!scan_literal(&at, "TOPSYSTEM"))
            continue;
        g_strdelimit(at, ",", ' ');
        for (const char *name; (name = scan_word(&at));)
            if (!g_hash_table_contains(paths, name))
                g_hash_table_insert(paths, g_strdup(name), g_strdup(path));
    }
    text_file_clear(&text);
}

static void index_matches(GHashTable *paths, const char *pattern)
{
    glob_t found = {};

    if (glob(pattern, GLOB_BRACE, nullptr, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            index_file(paths, found.gl_pathv[i]);
    globfree(&found);
}

static void index_folder(GHashTable *paths, const char *folder)
{
    g_autoptr(GString) pattern = g_string_new(nullptr);

    for (; *folder; folder++)
        g_string_append_printf(pattern, "%s%c", strchr("*?[]{}\\", *folder) ? "\\" : "", *folder);
    if (pattern->len)
        index_matches(paths, g_string_append(pattern, "/*.[iI][bB][nN][lL]")->str);
}

/* ibutils also parts the folders by commas and blanks, but a folder that has those in its name goes first. */
static void index_search_path(GHashTable *paths, const char *search_path)
{
    g_auto(GStrv) entries = g_strsplit(search_path, ":", -1);

    for (char **entry = entries; *entry; entry++) {
        g_auto(GStrv) folders =
            g_strsplit_set(*entry, g_file_test(*entry, G_FILE_TEST_IS_DIR) ? ":" : ", ", -1);

        for (char **folder = folders; *folder; folder++)
            index_folder(paths, *folder);
    }
}

static GHashTable *path_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct ibnl_catalogue *ibnl_catalogue_new(struct builder *builder)
{
    struct ibnl_catalogue *catalogue = g_new0(struct ibnl_catalogue, 1);
    const char *search_path = g_getenv("IBDM_IBNL_PATH");
    g_autofree char *beside = g_path_get_dirname(builder->file->path);

    catalogue->builder = builder;
    catalogue->files = g_ptr_array_new_with_free_func(ibnl_file_free);
    catalogue->types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    catalogue->own_paths = path_table_new();
    index_search_path(catalogue->own_paths, search_path ? search_path : "");
    index_folder(catalogue->own_paths, beside);
    return catalogue;
}

void ibnl_catalogue_free(struct ibnl_catalogue *catalogue)
{
    g_clear_pointer(&catalogue->stock_paths, g_hash_table_unref);
    g_hash_table_unref(catalogue->own_paths);
    g_hash_table_unref(catalogue->types);
    g_ptr_array_unref(catalogue->files);
    g_free(catalogue);
}

static bool fetch_definition(struct ibnl_catalogue *catalogue, const char *type, struct text_file *text)
{
    GError **error = &catalogue->builder->error;
    const char *path = g_hash_table_lookup(catalogue->own_paths, type);
    g_autoptr(GString) built_in = g_string_new(nullptr);

    if (!path && define_built_in(built_in, type))
        return text_file_from_bytes(text, type, built_in->str, built_in->len, error);
    if (!path && !catalogue->stock_paths) {
        catalogue->stock_paths = path_table_new();
        index_matches(catalogue->stock_paths, "/usr/{lib,lib64,lib/*-linux-gnu,share}/ibdm*/ibnl/*.ibnl");
    }
    if (!path)
        path = g_hash_table_lookup(catalogue->stock_paths, type);
    return path && text_file_read(text, path, IBNL_MAX_FILE_BYTES, error);
}

const struct ibnl_system *ibnl_catalogue_find(struct ibnl_catalogue *catalogue, const char *type)
{
    struct builder *builder = catalogue->builder;
    struct ibnl_system *system = g_hash_table_lookup(catalogue->types, type);
    struct text_file text;

    if (!system && !builder->error && fetch_definition(catalogue, type, &text)) {
        struct ibnl_file *file = ibnl_parse(builder, &text);

        g_ptr_array_add(catalogue->files, file);
        system = g_hash_table_lookup(file->types, type);
        g_hash_table_insert(catalogue->types, g_strdup(type), system);
    }
    if (!system)
        (void)builder_fail(builder,
                           "unknown system type '%s': put its .ibnl file beside this one, or in a folder "
                           "on IBDM_IBNL_PATH",
                           type);
    return builder->error ? nullptr : system;
}
