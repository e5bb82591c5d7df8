/* A topology cut into parts, one for each instance. A host lies in one part, with all its adapters. */
#pragma once

#include "fabric/topology/topology.h"

enum {
    MAX_PARTS = 256
};

/*
 * Returns each node's part, for the caller to free. `named` is nullptr, or has for the first parts a list
 * such as "leaf0,node1*" and then nullptr. What it does not name is shared out.
 */
uint8_t *parts_cut(const struct topology *topology, unsigned part_count, char *const *named, GError **error);

static inline unsigned part_of_host(const struct topology *topology, const uint8_t *parts, uint32_t host)
{
    return parts[topology->hosts[host].adapters[0]];
}

/* Adds all that instances must agree on about the topology and its parts. */
void parts_digest(const struct topology *topology, const uint8_t *parts, GChecksum *digest);
