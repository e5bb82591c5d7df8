/* Built-in load: RC flows through the real transport and the timed fabric, in virtual time. */
#pragma once

#include "emu/server/emu.h"

#include <stdio.h>

enum {
    TRAFFIC_MAX_FLOWS = 1 << 24,
    TRAFFIC_MAX_FLOWS_AT_ONCE = 100000, /* Each takes two QPs. */
};

enum flow_outcome {
    FLOW_UNFINISHED,
    FLOW_COMPLETED,
    FLOW_FAILED
};

struct flow {
    uint32_t source, destination; /* Hosts. */
    uint32_t message_bytes;
    enum flow_outcome outcome;
    uint64_t start_ns, end_ns; /* Since the load began. */
};

struct pattern {
    GArray *flows;
    /* They run in chains of this many, each starting when the one before it has ended. */
    uint32_t chain_length;
    /* For each flow. If more than one, a host sends each further message when it has received one more. */
    uint32_t messages;
};

/* The port that a host's flows use, or TOPO_NONE if it has no cable. */
uint32_t traffic_port(const struct topology *topology, uint32_t host);

/* `name` is a built-in pattern's, or a file's. `bytes` may be 0 for a file whose lines all have a size. */
bool pattern_make(struct pattern *pattern, const struct topology *topology, const char *name, uint64_t bytes,
                  uint64_t seed, GError **error);
void pattern_clear(struct pattern *pattern);

struct load_options {
    uint8_t qp_timeout;
    int64_t deadline_us; /* By g_get_monotonic_time(), or 0. */
};

struct load_result {
    uint64_t duration_ns;
    bool timed_out;
};

/* Drives the emulator's clock until every flow has ended or none can go on, and fills in their outcomes. */
struct load_result load_run(struct emu *emu, struct pattern *pattern, const struct load_options *options);

/* The fabric's counters must have been at 0 when the load began. `before` are its totals at that time. */
struct traffic_report {
    struct emu *emu;
    const struct pattern *pattern;
    uint64_t duration_ns;
    struct fabric_totals before;
    bool each_flow;
};

void report_as_text(const struct traffic_report *report, FILE *out);
void report_as_json(const struct traffic_report *report, FILE *out);
