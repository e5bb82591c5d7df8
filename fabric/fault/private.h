/* What the fault engine's own files share. */
#pragma once

#include "fabric/base/rng.h"
#include "fabric/fault/network.h"

enum phase {
    PHASE_WAITING,
    PHASE_DUE, /* Its packet count is reached: packets feel it already, and the clock is about to begin it. */
    PHASE_ACTIVE,
    PHASE_DRAINING, /* A delay that has ended, but must not let packets overtake those that it still holds. */
    PHASE_OVER,
};

/* A port that a fault acts on, or counts packets at. */
struct site {
    struct network *network;
    uint32_t port;
    uint64_t kinds; /* Of packets. */
};

struct armed_fault {
    struct fault fault;
    struct faults *faults;
    enum phase phase;
    struct timer timer, flap_timer;
    bool cutting;
    GArray *sites;
    struct link_rate rate_limit;
    struct rng rng;
    uint64_t packets_counted, occasions;
    uint64_t last_release_ns;
};

struct faults {
    const struct topology *topology;
    struct clock *clock;
    struct journal *journal;
    uint64_t seed;
    bool started;
    uint64_t start_ns;
    GPtrArray *all;
    GHashTable *twins;      /* How many faults have drawn a random stream, by their text. */
    uint32_t kinds_present; /* A bit for each. */
    GPtrArray *networks;
    struct fault_handler *handlers[FAULT_KINDS];
    struct call_witness *call_witness;
};

struct cable_end {
    uint32_t peer;
    GSList *faults; /* Of struct armed_fault, oldest first. None that waits for its time, or is over. */
};

static inline bool acts_on_packets(enum fault_kind kind)
{
    return kind >= FAULT_DROP && kind <= FAULT_DELAY;
}

static inline bool acts_on_cables(enum fault_kind kind)
{
    return kind <= FAULT_DELAY;
}

static inline bool cuts_links(enum fault_kind kind)
{
    return kind <= FAULT_FLAP;
}

static inline bool in_force(const struct armed_fault *armed)
{
    return armed->phase == PHASE_DUE || armed->phase == PHASE_ACTIVE;
}

/* faults.c */
void fault_count_packet(struct armed_fault *armed);
/* Counts one occasion that the fault matches, and returns whether it strikes. */
bool fault_draw(struct armed_fault *armed);

/* target.c: fills in the fault's port, node, host and sites. */
bool fault_find_target(struct armed_fault *armed, GError **error);

/* network.c */
void sites_install(struct armed_fault *armed);
void sites_remove(struct armed_fault *armed);
void sites_announce(struct armed_fault *armed);
void sites_swap(struct armed_fault *armed);
