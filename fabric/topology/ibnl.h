/* IBDM's system types: what is inside a box, from .ibnl files or built in. */
#pragma once

#include "fabric/topology/builder.h"

enum {
    IBNL_MAX_DEPTH = 8,
    IBNL_MAX_FILE_BYTES = 16 * 1024 * 1024,
    IBNL_MAX_STEPS = 4 * TOPO_MAX_PORTS, /* Boards and wires, over all the systems of a topology. */
};

/* A wire from a part's port to another part's, or to the panel if `peer` is nullptr. */
struct ibnl_wire {
    const char *port, *peer, *peer_port;
    struct link_rate rate;
    unsigned line;
};

/* A chip, or a board if `board_type` is set. */
struct ibnl_part {
    const char *name, *board_type;
    char *modifiers; /* For the boards inside this one, or nullptr. */
    enum topo_kind kind;
    uint32_t port_count;
    uint16_t device_id;
    unsigned line;
    GArray *wires;
};

struct ibnl_system {
    struct ibnl_file *file;
    GArray *parts;
};

/* The strings above point into `text`. */
struct ibnl_file {
    struct text_file text;
    GPtrArray *systems;
    GHashTable *boards, *types; /* Its SYSTEMs and its TOPSYSTEMs, by name. */
};

/* Takes `text`. Records a failure in the builder, and returns what it has read so far. */
struct ibnl_file *ibnl_parse(struct builder *builder, struct text_file *text);
void ibnl_file_free(void *file);

/* "->", with a width and a speed inside if they are stated: "-4x-10G->". */
bool ibdm_arrow_parse(char *word, struct link_rate *rate);

struct ibnl_catalogue;

struct ibnl_catalogue *ibnl_catalogue_new(struct builder *builder);
void ibnl_catalogue_free(struct ibnl_catalogue *catalogue);
/* Records a failure, and returns nullptr, if there is no such type. */
const struct ibnl_system *ibnl_catalogue_find(struct ibnl_catalogue *catalogue, const char *type);

/* A socket on a panel. */
struct ibnl_plug {
    struct port_ref port;
    struct link_rate rate;
};

/*
 * Adds the chips and the inner cables of one system, and returns its plugs by name. `modifiers` is the text
 * after "CFG:", or nullptr. `steps` counts towards IBNL_MAX_STEPS.
 */
GHashTable *ibnl_instantiate(struct builder *builder, const struct ibnl_system *type, const char *name,
                             const char *modifiers, size_t *steps);
