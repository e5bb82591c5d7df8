/* A search for failures: the trials, grouping by cause, and shrinking. */
#pragma once

#include "tools/fauxband/explore/draw.h"

struct search_options {
    uint64_t first_seed, seeds;
    uint64_t shard, shards; /* This search takes the trials whose number leaves `shard` over. */
    unsigned jobs;
    bool fatal, fail_calls;
    const char *out;
    const struct scenario *scenario; /* Whose expectations count too; or nullptr. */
};

/* Returns the exit status. */
int search_run(struct run_plan *plan, const struct search_options *options);
