/* A replay file: what a seeded run was given, what surrounded it, and how it went. docs/seeds.md has the
 * format. */
#pragma once

#include "tools/fauxband/run/run.h"

#include <jansson.h>

struct record {
    struct run_plan *plan;
    struct trail trail;
    int status;
    bool timed_out;
    json_t *surroundings;
};

bool record_write(const char *path, const struct run_result *result, GError **error);
struct record *record_read(const char *path, GError **error);
void record_free(struct record *record);

/* Whether a replay must have the same value of this option. The others only choose what is shown. */
bool option_shapes_run(const char *name);

/* surroundings.c: the machine, the variables and the files that may sway a run. */
json_t *surroundings_describe(const struct run_result *result);
/* Appends a line for each way in which things are different now. */
void surroundings_compare(json_t *recorded, GString *text);

/* JSON holds only UTF-8, so other bytes go into an object of their own. The second returns nullptr for
 * neither.
 */
json_t *json_from_bytes(const char *text);
char *json_to_bytes(const json_t *value);
