/* Between commands.c and the files for each device. */
#pragma once

#include "tests/fuzz/harness/machine.h"

enum example_flag {
    TIMED = 1 << 0,
    ROCE = 1 << 1,
};

/* The tag of a record. */
enum action {
    VERBS_WRITE,
    VERBS_IOCTL, /* A header, its attributes, and then the bytes of each that is not inline. */
    VERBS_POST,  /* A struct post. */
    VERBS_SCRIBBLE,
    VERBS_POLL,
    CM_WRITE,
    CM_WRITE_OTHER, /* To the second channel. */
    CM_TAMPER,
    CM_REPEAT,
    NETLINK_WRITE,
    WAIT,
    PULL_CABLE,
    ACTIONS
};

/* An input cannot hold the address of a buffer. This one has exactly that size, and lasts as the record does.
 */
void *buffer_new(size_t bytes);

/* Replaces the address at that place in a command, if it is there and not 0, with a buffer_new(). */
void *supply_buffer(uint8_t *command, size_t command_bytes, size_t place, size_t buffer_bytes);

/* For examples, which learn their handles as they go. It returns the last buffer that the record used. */
const void *perform(enum action action, const void *data, size_t bytes);

void verbs_start(void);
void verbs_act(enum action action, struct input *record);
void verbs_example(unsigned variant);

void rdma_cm_start(void);
void rdma_cm_stop(void);
void rdma_cm_act(enum action action, struct input *record);
void rdma_cm_example(unsigned variant);

enum {
    VERBS_EXAMPLES = 6,
    RDMA_CM_EXAMPLES = 6,
};
