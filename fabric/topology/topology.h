/* A topology: nodes, ports, cables and hosts, as planned. It does not change once loaded. */
#pragma once

#include "fabric/base/text_file.h"
#include "fabric/topology/rate.h"

#include <glib.h>
#include <stdint.h>

/* In place of any index. */
#define TOPO_NONE UINT32_MAX

enum {
    TOPO_MAX_LIDS = 0xbfff, /* The unicast range. It bounds the nodes, too. */
    TOPO_MAX_NODE_PORTS = 254,
    TOPO_MAX_PORTS = 2 * 1024 * 1024,
    TOPO_MAX_FILE_BYTES = 256 * 1024 * 1024,
    TOPO_MAX_DESCRIPTION_BYTES = 64, /* As in NodeDescription. */
};

enum topo_kind {
    TOPO_ADAPTER,
    TOPO_SWITCH,
    TOPO_ROUTER
};

struct topo_port {
    uint64_t guid;
    uint32_t node;
    uint32_t peer;     /* The port at the cable's other end. */
    const char *label; /* Its name on a chassis, such as "mySwitch/Leaf2/P1", or nullptr. */
    uint16_t lid;      /* As the file had it, or 0. */
    uint8_t lmc;
    uint8_t number;
    struct link_rate rate; /* The same at both ends. */
};

struct topo_node {
    uint64_t guid, system_guid;
    const char *name; /* Unique: "leaf0"; "node0" for a host's first adapter, "node0/mlx5_1" for another. */
    const char *description;
    const char *system; /* The box that it is in: a host, a switch, or a chassis such as "mySwitch". */
    const char *board;  /* In a chassis, such as "Leaf2" for the chip "mySwitch/Leaf2/U1"; else nullptr. */
    enum topo_kind kind;
    uint32_t vendor_id;
    uint16_t device_id;
    uint8_t port_count;
    bool enhanced_port0;
    bool guid_is_made_up; /* The source stated none. */
    /* Port n is ports[first_port + n]. Every node has a port 0, but only a switch uses it. */
    uint32_t first_port;
    uint32_t host;    /* TOPO_NONE for a switch, a router or an aggregation node. */
    uint32_t adapter; /* Its place among the host's: N of mlx5_N. */
};

struct topo_host {
    const char *name;
    uint32_t adapter_count;
    uint32_t *adapters; /* Nodes. */
};

struct topology {
    struct topo_node *nodes;
    struct topo_port *ports;
    struct topo_host *hosts;
    uint32_t node_count, port_count, host_count;
    struct topology_index *index;
};

struct topology_options {
    struct link_rate rate; /* Of links that state none. Zero lanes mean 4xEDR. */
    const char *node_name_map;
};

/* `source` is a file or a generator such as "fat-tree:16"; nullptr is the default, four hosts on leaf0. */
struct topology *topology_load(const char *source, const struct topology_options *options, GError **error);
/* The same for a file that has been read, whose lines it uses up. `options` may be nullptr in both. */
struct topology *topology_parse(struct text_file *file, const struct topology_options *options,
                                GError **error);
void topology_free(struct topology *topology);

/* Each takes a name or a GUID, and returns an index or TOPO_NONE. */
uint32_t topology_find_host(const struct topology *topology, const char *name);
uint32_t topology_find_node(const struct topology *topology, const char *name);
uint32_t topology_find_port(const struct topology *topology, const char *name);

/* Such as "leaf0/P2". The caller frees it. */
char *topology_port_name(const struct topology *topology, uint32_t port);

/* Whether `port` is the end of a cable with the lower index, so that a loop over ports meets each cable once.
 */
static inline bool topology_starts_cable(const struct topology *topology, uint32_t port)
{
    return topology->ports[port].peer != TOPO_NONE && topology->ports[port].peer > port;
}

/* Text such as "4xEDR". */
bool link_rate_parse(const char *text, struct link_rate *rate, GError **error);
const char *link_speed_name(enum link_speed speed);
/* What the link carries after line coding. */
uint64_t link_rate_bits_per_s(struct link_rate rate);
