/* The configuration file. */
#pragma once

#include "drivers/hal.h"
#include "drivers/pm/include/pm.h"

enum {
    LAST_UNICAST_LID = 0xbfff,
    MAX_NODE_NUMBER = 0xffff,
    MAX_NODES_PER_PORT = 16,
};

struct node {
    pmNode entry;
    struct hal_address address;
    unsigned slot; /* Its place among the nodes that have this address. */
};

struct config {
    char *path, *text;
    struct node *nodes; /* By rising number, as are the entries. */
    pmNode *entries;
    int node_count;
    bool has_manager, shares_receive_queue, checkpoints;
};

/* Sets what pmErrorDetail() says, and returns `error`. */
[[gnu::format(printf, 2, 3)]] int fail(int error, const char *format, ...);
/* The same for a result of the HAL's, which may be 0. */
int check_hal(int result, const char *action);

#define fail_at(error, config, line, format, ...)                                                            \
    fail(error, "%s:%d: " format, (config)->path, line, __VA_ARGS__)

/* Whatever the result, clear it afterwards. */
int config_read(struct config *config, const char *path);
void config_clear(struct config *config);

/* Or nullptr. */
const struct node *config_find(const struct config *config, int number);

bool parse_decimal(const char *text, int max, int *value);
