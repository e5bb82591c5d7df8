#include "tools/fauxband/scenario/document.h"

#include <string.h>

enum {
    FILE_MAX_BYTES = 1 << 20,
    MAX_DEPTH = 16, /* libyaml takes quadratic time over deeper nesting. */
    MAX_KEYS = 1000,
    MAX_ANCHORS = 1000,   /* libyaml searches them all, for each anchor and each alias. */
    MAX_DIRECTIVES = 100, /* Likewise. */
    MAX_EXPANDED_BYTES = 4 * FILE_MAX_BYTES,
    MAX_COMPARED_BYTES = 64,
    ROOT_NODE = 1,
};

/* What cannot be seen, or does not look like a mistake, in the lines up to this one. Or nullptr. */
static const char *hidden_cause(struct text_file *file, unsigned last_line)
{
    const char *cause = nullptr;

    file->line = 0;
    for (const char *line; !cause && file->line < last_line && (line = text_file_next_line(file));) {
        const char *start = line + strspn(line, " ");

        if (*start == '\t' && file->line == last_line)
            cause = "indent with spaces, not with tabs";
        else if (g_str_has_prefix(start, "```"))
            cause = "remove this line of Markdown";
        else if (g_str_has_prefix(start, NO_BREAK_SPACE) || strstr(start, ":" NO_BREAK_SPACE) ||
                 g_str_has_prefix(start, "-" NO_BREAK_SPACE))
            cause = "YAML does not take a no-break space for a space";
    }
    return cause;
}

static bool parser_error(struct document *document, const yaml_parser_t *parser)
{
    size_t line = parser->problem_mark.line;

    if (parser->error == YAML_READER_ERROR)
        for (size_t i = line = 0; i < MIN(parser->problem_offset, document->file.bytes); i++)
            line += document->file.text[i] == '\n';

    const char *cause = hidden_cause(&document->file, (unsigned)line + 1);
    if (cause)
        return text_file_error(&document->file, document->error, "%s", cause);
    text_file_set_error(&document->file, (unsigned)line + 1, document->error, "%s%s%s",
                        parser->problem ? parser->problem : "out of memory", parser->context ? " " : "",
                        parser->context ? parser->context : "");
    return false;
}

static bool check_directives(struct document *document)
{
    unsigned count = 0;

    for (const char *at = document->file.text; (at = strchr(at, '\n')); at++)
        count += strncmp(at, "\n%TAG", strlen("\n%TAG")) == 0;
    return count <= MAX_DIRECTIVES || text_file_error(&document->file, document->error,
                                                      "more than the limit of %d directives", MAX_DIRECTIVES);
}

static bool has_anchor(const yaml_event_t *event)
{
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor);
}

static bool check_shape(struct document *document, yaml_parser_t *parser)
{
    unsigned depth = 0, documents = 0, anchors = 0;

    for (yaml_event_t event; yaml_parser_parse(parser, &event);) {
        yaml_event_type_t type = event.type;

        document->file.line = type == YAML_STREAM_END_EVENT ? 0 : (unsigned)event.start_mark.line + 1;
        anchors += has_anchor(&event);
        yaml_event_delete(&event);
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        documents += type == YAML_DOCUMENT_START_EVENT;
        if (depth > MAX_DEPTH)
            return text_file_error(&document->file, document->error,
                                   "nested too deeply; the limit is %d levels", MAX_DEPTH);
        if (anchors > MAX_ANCHORS)
            return text_file_error(&document->file, document->error, "more than the limit of %d anchors",
                                   MAX_ANCHORS);
        if (documents > 1)
            return text_file_error(&document->file, document->error,
                                   "a second document; give it a file of its own");
        if (type == YAML_STREAM_END_EVENT)
            return documents || text_file_error(&document->file, document->error, "the file is empty");
    }
    return parser_error(document, parser);
}

/* Adds up the node's size as if its aliases were written out. One may even stand inside what it names. */
static bool weigh(struct document *document, int index, unsigned depth, size_t *bytes)
{
    const yaml_node_t *node = yaml_document_get_node(&document->yaml, index);
    bool fits = true;

    *bytes += 1 + (node->type == YAML_SCALAR_NODE ? node->data.scalar.length : 0);
    if (depth > MAX_DEPTH)
        return node_error(document, node, "aliases are nested too deeply; the limit is %d levels", MAX_DEPTH);
    if (*bytes > MAX_EXPANDED_BYTES)
        return node_error(document, node, "its aliases make the file larger than the limit of %d MiB",
                          MAX_EXPANDED_BYTES >> 20);
    if (node->type == YAML_SEQUENCE_NODE)
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             fits && item < node->data.sequence.items.top; item++)
            fits = weigh(document, *item, depth + 1, bytes);
    if (node->type == YAML_MAPPING_NODE)
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             fits && pair < node->data.mapping.pairs.top; pair++)
            fits = weigh(document, pair->key, depth + 1, bytes) &&
                   weigh(document, pair->value, depth + 1, bytes);
    return fits;
}

static bool load(struct document *document, yaml_parser_t *parser)
{
    if (!yaml_parser_load(parser, &document->yaml))
        return parser_error(document, parser);
    if (weigh(document, ROOT_NODE, 0, &(size_t){}))
        return true;
    yaml_document_delete(&document->yaml);
    return false;
}

static bool with_parser(struct document *document, bool (*pass)(struct document *, yaml_parser_t *))
{
    yaml_parser_t parser;

    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)document->file.text, document->file.bytes);
    bool done = pass(document, &parser);
    yaml_parser_delete(&parser);
    return done;
}

yaml_node_t *document_read(struct document *document, const char *path, GError **error)
{
    document->error = error;
    if (!text_file_read(&document->file, path, FILE_MAX_BYTES, error))
        return nullptr;
    if (check_directives(document) && with_parser(document, check_shape) && with_parser(document, load))
        return yaml_document_get_root_node(&document->yaml);
    text_file_clear(&document->file);
    return nullptr;
}

void document_clear(struct document *document)
{
    yaml_document_delete(&document->yaml);
    text_file_clear(&document->file);
}

bool node_blame(struct document *document, const yaml_node_t *node)
{
    g_prefix_error(document->error, "%s:%u: ", document->file.path, node_line(node));
    return false;
}

const char *node_text(struct document *document, const yaml_node_t *node)
{
    const char *problem = nullptr;

    if (node->type != YAML_SCALAR_NODE)
        problem = node->type == YAML_SEQUENCE_NODE
                      ? "expected one value, not a list"
                      : "expected one value, not a mapping; quote text that has ': ' in it";
    else if (!node->data.scalar.length && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        problem = "the value is missing";
    else if (strlen((const char *)node->data.scalar.value) != node->data.scalar.length)
        problem = "the value has a NUL character in it";
    if (!problem)
        return (const char *)node->data.scalar.value;
    (void)node_error(document, node, "%s", problem);
    return nullptr;
}

/* Insertions, deletions, replacements and swaps of neighbours, case aside. */
static unsigned edit_distance(const char *a, const char *b)
{
    unsigned cost[MAX_COMPARED_BYTES + 1][MAX_COMPARED_BYTES + 1];
    size_t rows = strnlen(a, MAX_COMPARED_BYTES), columns = strnlen(b, MAX_COMPARED_BYTES);

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            unsigned best = (unsigned)(i + j);

            if (i && j)
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                           cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

int node_choice(struct document *document, const yaml_node_t *node, const char *what,
                const char *const *names)
{
    const char *text = node_text(document, node);
    int nearest = 0;

    if (!text)
        return -1;
    for (int i = 0; names[i]; i++) {
        if (strcmp(text, names[i]) == 0)
            return i;
        if (edit_distance(text, names[i]) < edit_distance(text, names[nearest]))
            nearest = i;
    }
    (void)node_error(document, node, "unknown %s '%.64s'%s; the nearest is '%s'", what, text,
                     strstr(text, NO_BREAK_SPACE) ? ", with a no-break space" : "", names[nearest]);
    return -1;
}

bool node_check_keys(struct document *document, const yaml_node_t *node, const char *const *keys)
{
    if (node->type != YAML_MAPPING_NODE)
        return node_error(document, node, "expected a mapping, such as '%s: ...'", keys ? keys[0] : "NAME");

    const yaml_node_pair_t *start = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    if (end - start > MAX_KEYS)
        return node_error(document, node, "more than %d keys", MAX_KEYS);

    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (const yaml_node_pair_t *pair = start; pair < end; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&document->yaml, pair->key);
        const char *text = node_text(document, key);

        if (!text || (keys && node_choice(document, key, "key", keys) < 0))
            return false;
        if (!g_hash_table_add(seen, (char *)text))
            return node_error(document, key, "'%s' is given twice", text);
    }
    return true;
}

yaml_node_t *node_get(struct document *document, const yaml_node_t *mapping, const char *key)
{
    if (mapping->type != YAML_MAPPING_NODE)
        return nullptr;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = yaml_document_get_node(&document->yaml, pair->key);

        if (name->type == YAML_SCALAR_NODE && strcmp((const char *)name->data.scalar.value, key) == 0)
            return yaml_document_get_node(&document->yaml, pair->value);
    }
    return nullptr;
}

yaml_node_t *node_item(struct document *document, yaml_node_t *node, size_t index)
{
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return index ? nullptr : node;

    const yaml_node_item_t *item = node->data.sequence.items.start + index;
    return item < node->data.sequence.items.top ? yaml_document_get_node(&document->yaml, *item) : nullptr;
}
