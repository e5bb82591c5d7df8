/* A YAML file as a tree, with errors that name file and line. */
#pragma once

#include "fabric/base/text_file.h"

#include <yaml.h>

struct document {
    struct text_file file;
    yaml_document_t yaml;
    GError **error;
};

/* Returns the root. On nullptr there is nothing to clear. Later errors go to `error` too. */
yaml_node_t *document_read(struct document *document, const char *path, GError **error);
void document_clear(struct document *document);

static inline unsigned node_line(const yaml_node_t *node)
{
    return (unsigned)node->start_mark.line + 1;
}

/* Blames the node, and yields false. */
#define node_error(document, node, ...)                                                                      \
    (text_file_set_error(&(document)->file, node_line(node), (document)->error, __VA_ARGS__), false)

/* Puts the node's place in front of an error that is already set, and returns false. */
bool node_blame(struct document *document, const yaml_node_t *node);

/* A scalar's text, which must not be empty; or an error and nullptr. */
const char *node_text(struct document *document, const yaml_node_t *node);

/* The index in `names` of a scalar's text; or an error, which offers the nearest name, and -1. */
int node_choice(struct document *document, const yaml_node_t *node, const char *what,
                const char *const *names);

/* Checks that it is a mapping with no key twice, and none outside `keys` unless that is nullptr. */
bool node_check_keys(struct document *document, const yaml_node_t *node, const char *const *keys);

/* A mapping's value, or nullptr. */
yaml_node_t *node_get(struct document *document, const yaml_node_t *mapping, const char *key);

/* A sequence's item, or nullptr past its end. Any other node is a sequence of itself, and nullptr an empty
 * one. */
yaml_node_t *node_item(struct document *document, yaml_node_t *node, size_t index);

#define FOR_EACH_ITEM(item, document, node)                                                                  \
    for (size_t index_ = 0; ((item) = node_item(document, node, index_)); index_++)
