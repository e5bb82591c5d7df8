/*
 * Faults on cables, for any kind of network. Ports are those of the network's own topology, and a fault acts
 * on every network that has the name in it. A fault on a port acts on its cable, in both directions.
 */
#pragma once

#include "fabric/fault/faults.h"

/* Caller-owned. */
struct network {
    const struct topology *topology;
    /* The bits that stand for a word such as "ack", or 0 if there is no such kind of packet. May be nullptr.
     */
    uint64_t (*packet_kinds)(const char *word);
    uint32_t max_payload_bytes; /* For refusing a size that cannot occur. */
    uint64_t empty_kinds;       /* Those of packet_kinds that have no payload. */
    /* network_link() may have changed for this port. Never called from inside network_cross(). */
    void (*link_changed)(struct network *network, uint32_t port);

    struct faults *faults; /* These two are the engine's. */
    struct cable_end *ends;
};

/* Attach before faults are added. Detach before freeing the network, and run the clock no more. */
void network_attach(struct network *network, struct faults *faults);
void network_detach(struct network *network);

/* A port's link, as the faults have left it. */
struct link_condition {
    uint32_t peer;           /* Where the cable leads now, or TOPO_NONE. */
    const struct fault *cut; /* What keeps it down, or nullptr. */
    struct link_rate rate;   /* The topology's, or less. */
    bool watched;            /* network_cross() must see each packet. Calling it otherwise does no harm. */
};

struct link_condition network_link(const struct network *network, uint32_t port);

struct crossing {
    uint32_t payload_bytes;
    uint64_t kinds;  /* The bits of packet_kinds() that describe it. */
    bool management; /* Left out of `after N packets`, and of `packet N` unless its kind is named. */
};

struct verdict {
    const struct fault *dropped;   /* It never arrives. */
    const struct fault *corrupted; /* It arrives with a bad CRC. */
    bool duplicated;               /* It arrives twice. */
    const struct fault *delayed;   /* The last that added to delay_ns. */
    uint64_t delay_ns;
};

/* What becomes of a packet that leaves by `port`. */
struct verdict network_cross(struct network *network, uint32_t port, const struct crossing *crossing);

/*
 * Why that fault lost or delayed a packet that left by `port`: "leaf0/P2, down since 2.000 s (fault 1)". The
 * caller frees it.
 */
char *network_cause(const struct network *network, uint32_t port, const struct fault *fault);
