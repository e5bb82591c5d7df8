/* One thing that a scenario expects: read from YAML, and later compared with the result. */
#pragma once

#include "tools/fauxband/scenario/document.h"
#include "tools/fauxband/scenario/scenario.h"

enum expectation_kind {
    /* Of the whole run. */
    EXPECT_COMPLETION,
    EXPECT_EVENT,
    EXPECT_COUNTER,
    EXPECT_SUMMARY,
    EXPECT_RUN_TIME,
    /* Of one command. */
    EXPECT_STATUS,
    EXPECT_OUTPUT,
    EXPECT_NO_OUTPUT,
    EXPECT_COMMAND_TIME,
};

/* For EXPECT_STATUS. Exit statuses stand for themselves. */
enum outcome {
    OUTCOME_NO_FAILURE = 256,
    OUTCOME_FAILURE,
    OUTCOME_KILLED,
    OUTCOME_STOPPED,
    OUTCOME_ANY,
};

/* Both ends count. */
struct range {
    uint64_t min, max;
};

struct expectation {
    enum expectation_kind kind;
    unsigned line;
    unsigned command;
    int code;    /* A completion's status, an event's type, a counter's index, or an outcome. */
    char *place; /* A host's name or a port's, or nullptr for any. */
    GRegex *pattern;
    struct range range; /* Of the count, the value or the time. */
    struct range at_ns; /* When a completion or an event first came. */
};

void expectation_free(void *expectation);

/* Each adds to scenario->expectations. The second takes nullptr for a command with no `expect`. */
bool read_run_expectation(struct scenario *scenario, struct document *document, yaml_node_t *node);
bool read_command_expectations(struct scenario *scenario, struct document *document, yaml_node_t *node,
                               unsigned command_line);

GRegex *read_pattern(struct document *document, const yaml_node_t *node);

/* Indexed by code, and ending with nullptr. */
extern const char *const completion_names[], *const event_names[];
