/* Writes a topology in other formats. The caller checks the stream for errors. */
#pragma once

#include "fabric/topology/topology.h"

#include <stdio.h>

/* A system's name in IBDM cannot hold a slash, so this stands for one. */
#define IBDM_SLASH "~"

struct topology_counts {
    uint32_t switches, adapters, routers, links;
};

struct topology_counts topology_count(const struct topology *topology);

void topology_write_summary(const struct topology *topology, FILE *out);
void topology_write_json(const struct topology *topology, FILE *out);
void topology_write_ibnetdiscover(const struct topology *topology, FILE *out);
void topology_write_ibdm(const struct topology *topology, FILE *out);
void topology_write_dot(const struct topology *topology, FILE *out);
/* One <svg> element with no XML declaration, so that it can also stand inside a page. */
void topology_write_svg(const struct topology *topology, FILE *out);

/* What a run did. The first two are by port, and the last by node. */
struct topology_marks {
    const uint64_t *sent_bytes;
    const bool *struck_ports, *struck_nodes; /* By a fault. */
};

/* `marks` may be nullptr. */
void topology_write_marked_svg(const struct topology *topology, const struct topology_marks *marks,
                               FILE *out);
