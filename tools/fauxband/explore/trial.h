/* Seeded runs of one plan, side by side on all processors. */
#pragma once

#include "tools/fauxband/scenario/scenario.h"

enum {
    TRIAL_MOST_FAULTS = 4,
    FAULT_TEXT_BYTES = 160,
    ACCOUNT_BYTES = 4096
};

enum trial_end {
    TRIAL_BROKEN, /* It could not start, or cannot be repeated. The account says why, if nothing else has. */
    TRIAL_INTERRUPTED,
    TRIAL_PASSED,
    TRIAL_FAILED,
};

struct trial {
    uint64_t seed;
    unsigned fault_count; /* Besides the plan's own. */
    struct trial_fault {
        char text[FAULT_TEXT_BYTES];
        bool is_fatal; /* After it, a program may fail, but must neither hang nor crash. */
    } faults[TRIAL_MOST_FAULTS];
    const char *replay_file; /* Or nullptr. */
    bool is_of_sweep;

    enum trial_end end;
    char account[ACCOUNT_BYTES]; /* Of a failure, for the user. */
    char cause[ACCOUNT_BYTES];   /* The same without what differs between failures of one kind. */
    char unfired[ACCOUNT_BYTES]; /* Why one of the plan's own faults never fired; or empty. */
    uint64_t digest;
    struct survey survey;
};

struct pool;

/* With 0 jobs, one for each processor that we may use. Signals that end a search stay blocked until
 * pool_free. */
struct pool *pool_new(struct run_plan *plan, const struct scenario *scenario, unsigned jobs);
void pool_free(struct pool *pool);

bool pool_has_room(const struct pool *pool);
void pool_start(struct pool *pool, const struct trial *trial);

/* Waits for a trial to end. Returns false if none is running. */
bool pool_finish(struct pool *pool, struct trial *trial);

/* The signal that has asked us to stop, or 0. */
int pool_interruption(const struct pool *pool);

/* verdict.c: fills in the trial's results. `scenario` may be nullptr, here and above. */
void trial_judge(struct trial *trial, const struct scenario *scenario, const struct run_result *result);
