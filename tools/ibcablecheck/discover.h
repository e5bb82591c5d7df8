/* Walks a live fabric with directed-route SMPs, so it needs no subnet manager. */
#pragma once

#include "fabric/topology/topology.h"

#include <madlayer.h>

struct discovery_options {
    char *adapter; /* Or nullptr. */
    int port;      /* Or 0. */
    int timeout_ms, retries, outstanding;
    bool with_lids;
};

#define DISCOVERY_DEFAULTS {.timeout_ms = 200, .retries = 3, .outstanding = 8}

/* Why a port with a link has no cable in the topology. */
enum port_trouble {
    TROUBLE_NONE,
    TROUBLE_SILENT,
    TROUBLE_DUPLICATE_GUID,
    TROUBLE_TOO_FAR,
};

struct discovery {
    struct madlayer_port *mads;
    struct topology *topology; /* Node 0 is our own. */
    uint32_t local_port;
    bool saw_manager;  /* With with_lids: a port says that a subnet manager runs on it. */
    uint8_t *troubles; /* An enum port_trouble for each port. */
};

/* Adds the options that choose the port and pace the walk. */
void discovery_add_options(GOptionContext *context, struct discovery_options *options);

/* Whatever their results, clear it afterwards. */
bool discovery_open(struct discovery *discovery, const struct discovery_options *options, GError **error);
bool discovery_walk(struct discovery *discovery, const struct discovery_options *options, GError **error);
void discovery_clear(struct discovery *discovery);

/* Binds a class with the options' pace. `info` has the class, the callbacks and their context. */
struct madlayer_binding *discovery_bind(struct discovery *discovery, const struct discovery_options *options,
                                        struct madlayer_bind_info info, GError **error);
