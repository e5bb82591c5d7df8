#pragma once

#include "tools/pm/stopwatch.h"

#include <pm.h>

enum {
    EXIT_FAILED = 1,
    EXIT_BAD_INPUT = 2
};

struct test {
    pmDevice *device;
    pmContext *context;
    int self, dest;
    long length, iterations, timeout_s;
    bool selects, verifies;
};

[[noreturn, gnu::format(printf, 2, 3)]] void die(int status, const char *format, ...);
/* Exits with pmErrorDetail() on a failure. */
void must(int result);

/* A wait for something that a PM call says is not there yet. */
struct patience {
    const struct test *test;
    const char *what;
    unsigned tries;
    double since_s;
    bool sleeps, is_armed;
};

/* False once `result` is PM_SUCCESS. Exits on a failure, and after the test's timeout. */
bool must_repeat(struct patience *patience, int result);

#define AWAIT(test, what, call) for (struct patience patience_ = {test, what}; must_repeat(&patience_, call);)

/* With -verify, data is a pattern that depends on `serial`. */
void fill(const struct test *test, char *data, size_t bytes, long serial);
void verify(const struct test *test, const char *data, size_t bytes, long serial);

void run_ping(const struct test *test);
void run_reply(const struct test *test);
void run_burst(const struct test *test);
void run_sink(const struct test *test);
void run_vwrite(const struct test *test);
void run_vread(const struct test *test);
void run_vreply(const struct test *test);
void run_all(const struct test *test);
