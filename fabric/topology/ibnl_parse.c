/*
 * IBDM's .ibnl files:
 *
 *   SYSTEM LEAF,LEAF:4x              TOPSYSTEM MyChassis
 *   NODE SW 24 MT47396 U1            SUBSYSTEM LEAF leaf1
 *      1 -> P1                          P1 -10G-> L1/P1
 *      13 -> U2 1                       P13 -> spine1 P1
 */
#include "fabric/topology/ibnl.h"
#include "fabric/topology/scan.h"

enum {
    MAX_WORDS = 4
};

struct parser {
    struct ibnl_file *file;
    struct ibnl_system *system;
    struct ibnl_part *part;
};

bool ibdm_arrow_parse(char *word, struct link_rate *rate)
{
    *rate = RATE_UNSTATED;
    if (!scan_literal(&word, "-") || (scan_width(&word, &rate->lanes) && !scan_literal(&word, "-")) ||
        (scan_speed(&word, &rate->speed) && !scan_literal(&word, "-")))
        return false;
    return strcmp(word, ">") == 0;
}

static void clear_part(void *part)
{
    g_array_unref(((struct ibnl_part *)part)->wires);
}

static void free_system(void *system)
{
    g_array_unref(((struct ibnl_system *)system)->parts);
    g_free(system);
}

void ibnl_file_free(void *pointer)
{
    struct ibnl_file *file = pointer;

    g_hash_table_unref(file->boards);
    g_hash_table_unref(file->types);
    g_ptr_array_unref(file->systems);
    text_file_clear(&file->text);
    g_free(file);
}

static bool begin_system(struct parser *parser, GHashTable *table, char *names)
{
    bool named = false;

    parser->part = nullptr;
    parser->system = g_new(struct ibnl_system, 1);
    parser->system->file = parser->file;
    parser->system->parts = g_array_new(false, false, sizeof(struct ibnl_part));
    g_array_set_clear_func(parser->system->parts, clear_part);
    g_ptr_array_add(parser->file->systems, parser->system);
    g_strdelimit(names, ",", ' ');
    for (char *name; (name = scan_word(&names)); named = true)
        g_hash_table_insert(table, name, parser->system);
    return named;
}

static bool add_part(struct parser *parser, struct ibnl_part part)
{
    if (!parser->system)
        return false;

    GArray *parts = parser->system->parts;

    part.line = parser->file->text.line;
    part.wires = g_array_new(false, false, sizeof(struct ibnl_wire));
    g_array_append_val(parts, part);
    parser->part = &g_array_index(parts, struct ibnl_part, parts->len - 1);
    return true;
}

/* KIND PORTS DEVICE NAME. A device such as MT23108 has its PCI id in its name. */
static bool parse_chip(struct parser *parser, char *at)
{
    char *words[MAX_WORDS];
    struct ibnl_part part = {};
    uint32_t device_id;

    if (scan_words(at, words, MAX_WORDS) != 4 || !scan_number(&words[1], &part.port_count) || *words[1])
        return false;
    if (strcmp(words[0], "SW") == 0)
        part.kind = TOPO_SWITCH;
    else if (strcmp(words[0], "RT") == 0)
        part.kind = TOPO_ROUTER;
    else if (strcmp(words[0], "CA") != 0 && strcmp(words[0], "HCA") != 0)
        return false;
    if (scan_literal(&words[2], "MT") && scan_number(&words[2], &device_id) && device_id <= UINT16_MAX)
        part.device_id = (uint16_t)device_id;
    part.name = words[3];
    return add_part(parser, part);
}

static bool parse_board(struct parser *parser, char *at)
{
    char *words[MAX_WORDS];

    return scan_words(at, words, MAX_WORDS) == 2 &&
           add_part(parser, (struct ibnl_part){.board_type = words[0], .name = words[1]});
}

static bool parse_wire(struct parser *parser, const char *port, char *at)
{
    char *words[MAX_WORDS];
    unsigned count = scan_words(at, words, MAX_WORDS);
    struct ibnl_wire wire = {.port = port, .line = parser->file->text.line};

    if (!parser->part || count < 2 || count > 3 || !ibdm_arrow_parse(words[0], &wire.rate))
        return false;
    wire.peer = count == 3 ? words[1] : nullptr;
    wire.peer_port = words[count - 1];
    g_array_append_val(parser->part->wires, wire);
    return true;
}

/* Returns nullptr, or what the line should have been. */
static const char *parse_line(struct parser *parser, char *at)
{
    if (parser->part && scan_literal(&at, "CFG:")) {
        parser->part->modifiers = at;
        return nullptr;
    }

    const char *first = scan_word(&at);

    /* An attribute, such as "U1=isChaBma", tells IBDM where a chassis's management agent is. */
    if (!first || *first == '#' || strchr(first, '='))
        return nullptr;
    if (strcmp(first, "SYSTEM") == 0)
        return begin_system(parser, parser->file->boards, at) ? nullptr : "SYSTEM NAME[,NAME...]";
    if (strcmp(first, "TOPSYSTEM") == 0)
        return begin_system(parser, parser->file->types, at) ? nullptr : "TOPSYSTEM NAME[,NAME...]";
    if (strcmp(first, "NODE") == 0)
        return parse_chip(parser, at) ? nullptr : "NODE SW|CA PORTS DEVICE NAME, inside a system";
    if (strcmp(first, "SUBSYSTEM") == 0)
        return parse_board(parser, at) ? nullptr : "SUBSYSTEM TYPE NAME, inside a system";
    return parse_wire(parser, first, at) ? nullptr : "PORT -> [PART] PORT, under a NODE or a SUBSYSTEM";
}

struct ibnl_file *ibnl_parse(struct builder *builder, struct text_file *text)
{
    struct ibnl_file *file = g_new(struct ibnl_file, 1);
    struct parser parser = {.file = file};

    file->text = *text;
    *text = (struct text_file){};
    text_file_replace_no_break_spaces(&file->text);
    file->systems = g_ptr_array_new_with_free_func(free_system);
    file->boards = g_hash_table_new(g_str_hash, g_str_equal);
    file->types = g_hash_table_new(g_str_hash, g_str_equal);
    for (char *line; !builder->error && (line = text_file_next_line(&file->text));) {
        const char *expected = parse_line(&parser, line);

        if (expected)
            (void)text_file_error(&file->text, &builder->error, "expected %s", expected);
    }
    return file;
}
