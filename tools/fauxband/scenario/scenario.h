/* A scenario: a run, and what is expected of it. docs/scenarios.md has the format. */
#pragma once

#include "tools/fauxband/run/run.h"

struct scenario {
    char *path;
    char *name; /* By default its path. */
    struct run_plan *plan;
    GPtrArray *expectations;
};

struct scenario *scenario_load(const char *path, GError **error);
void scenario_free(struct scenario *scenario);

/* Refuses expectations that name a host or a port which the run's topology lacks. */
bool scenario_check(const struct scenario *scenario, const struct topology *topology, GError **error);

/* Whether the run was as expected. If not, appends what was expected, what was seen, and the cause. */
bool scenario_judge(const struct scenario *scenario, const struct run_result *result, GString *report);

enum {
    STATUS_MISSED = 1
};

/* Runs it through run_execute(). Returns 0; STATUS_MISSED, with the report on standard error; or a failure.
 */
int scenario_run(const struct scenario *scenario);
