/* Node name maps, as the diagnostics take them: a GUID and a quoted name on each line. */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

static bool read_entry(struct builder *builder, struct text_file *map, char *line)
{
    bool noise = is_terminal_noise(line);
    char *guid_text = scan_word(&line);
    char *name = skip_blanks(line);
    uint64_t guid;

    if (!guid_text || *guid_text == '#')
        return true;
    if (!scan_hex(&guid_text, &guid) || *guid_text) {
        /* A template has placeholders where GUIDs belong, and a shell prompt may stand above it. */
        if (strchr(name, '"') || noise)
            return true;
        return text_file_error(map, &builder->error, "expected a GUID and a name in quotes");
    }
    if (*name == '"') {
        char *end = strchr(++name, '"');

        if (!end)
            return text_file_error(map, &builder->error, "the name has no closing quote");
        *end = '\0';
    } else {
        *strchrnul(name, '#') = '\0';
    }

    uint32_t node = index_get(builder->topology->index->node_by_guid, guid_key(guid));

    if (node != TOPO_NONE && *g_strstrip(name))
        builder_node(builder, node)->given_name = builder_string(builder, name);
    return true;
}

void apply_node_name_map(struct builder *builder, const char *path)
{
    struct text_file map;

    if (!text_file_read(&map, path, TOPO_MAX_FILE_BYTES, &builder->error))
        return;
    text_file_replace_no_break_spaces(&map);
    for (char *line; (line = text_file_next_line(&map)) && read_entry(builder, &map, line);)
        continue;
    text_file_clear(&map);
}
