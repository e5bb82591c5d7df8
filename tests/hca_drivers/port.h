/* The port that the suites use: the first active one, talking to itself. */
#pragma once

#include "drivers/hal.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct test_port {
    struct hal_hca *hca;
    unsigned number;
    struct hal_port_info info;
    /* On RoCE the first is IPv4 if it can be. Linux matches no MAD's response over that, so the second is
     * IPv6. */
    struct hal_address self, self_for_responses;
};

extern struct test_port port;

/* For cmocka_run_group_tests. */
int open_test_port(void **state);
int close_test_port(void **state);

uint64_t test_deadline(void);

/* Repeats the statement that follows while `condition` holds, and fails the test if that is for too long. */
#define WHILE_IN_TIME(condition)                                                                             \
    for (uint64_t deadline_ = test_deadline(); (condition); assert_true(hal_now_ns() < deadline_))

bool is_readable(int fd, int timeout_ms);
