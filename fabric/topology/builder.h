/*
 * Collects what a reader or a generator states, in any order, and finds the contradictions. What nobody
 * stated (GUIDs, rates, names, hosts) is filled in at the end. The first failure sticks, and after it nothing
 * is added, so a caller checks only where it needs a result.
 */
#pragma once

#include "fabric/topology/index.h"

/* A width of 0 and a speed of SPEED_COUNT each mean that the source does not say. */
#define RATE_UNSTATED ((struct link_rate){0, SPEED_COUNT})

/* Each part of the rate from `stated`, or else from `fallback`. */
static inline struct link_rate rate_or(struct link_rate stated, struct link_rate fallback)
{
    return (struct link_rate){stated.lanes ? stated.lanes : fallback.lanes,
                              stated.speed != SPEED_COUNT ? stated.speed : fallback.speed};
}

enum {
    MELLANOX_VENDOR_ID = 0x02c9
};

struct port_ref {
    uint32_t node, number;
};

struct draft_port {
    uint64_t guid;
    const char *label;
    uint32_t line; /* Where its cable or GUID was first stated. */
    uint32_t peer_node;
    uint16_t lid;
    uint8_t lmc;
    uint8_t peer_number; /* 0 with no cable. */
    struct link_rate rate;
};

struct draft_node {
    struct topo_node node;
    const char *given_name;   /* Names it in place of the description. */
    struct draft_port *ports; /* From 0 to node.port_count. */
    uint32_t line;
    bool declared; /* Its port count is final. Until then it grows to the highest port mentioned. */
};

struct builder {
    struct text_file *file; /* For a generator, only its path is set. */
    GArray *nodes;          /* Of struct draft_node. */
    size_t port_count;
    struct topology *topology;
    GError *error;
};

void builder_init(struct builder *builder, struct text_file *file);
/* Ends the builder's life. Returns nullptr if anything failed. */
struct topology *builder_finish(struct builder *builder, const struct topology_options *options,
                                GError **error);

/* Each records a failure, unless there is one, and yields false. */
#define builder_fail_at(builder, line, ...)                                                                  \
    (text_file_set_error((builder)->file, line, (builder)->error ? nullptr : &(builder)->error,              \
                         __VA_ARGS__),                                                                       \
     false)
#define builder_fail(builder, ...) builder_fail_at(builder, (builder)->file->line, __VA_ARGS__)

/* The file's next line that is neither blank nor a comment; nullptr at its end and after a failure. */
char *builder_next_line(struct builder *builder);

/* Copies that live as long as the topology. */
const char *builder_string(struct builder *builder, const char *text);
[[gnu::format(printf, 2, 3)]] const char *builder_printf(struct builder *builder, const char *format, ...);

/* Valid until the next node is added. */
static inline struct draft_node *builder_node(const struct builder *builder, uint32_t node)
{
    return &g_array_index(builder->nodes, struct draft_node, node);
}

/* Fails if a subnet cannot have so many nodes. */
bool builder_check_node_count(struct builder *builder, size_t count);
/* Returns TOPO_NONE after a failure. */
uint32_t builder_add_node(struct builder *builder, enum topo_kind kind, const char *description);
void builder_describe(struct builder *builder, uint32_t node, const char *description);
bool builder_declare_ports(struct builder *builder, uint32_t node, uint32_t count);

/* Returns nullptr after a failure. Valid until the node's next port is asked for. */
struct draft_port *builder_port(struct builder *builder, struct port_ref port);
bool builder_set_port_guid(struct builder *builder, struct port_ref port, uint64_t guid);
bool builder_set_lid(struct builder *builder, struct port_ref port, uint32_t lid, uint32_t lmc);

/* A cable may be stated again, from either end. It then has the lower width and the lower speed. */
bool builder_connect(struct builder *builder, struct port_ref a, struct port_ref b, struct link_rate rate);

/* The steps of builder_finish() that have files of their own. */
void apply_node_name_map(struct builder *builder, const char *path);
void name_nodes_and_hosts(struct builder *builder);
