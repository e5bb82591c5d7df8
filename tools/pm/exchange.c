/* Waiting, failing and checking data, for every mode of pmtest. */
#include "tools/pm/pmtest.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TRIES_PER_CLOCK = 1024,
    MAX_FDS = 4,
    /* A wait for a partner that has not started needs no processor. */
    SPIN_MS = 50,
    SLEEP_MS = 250,
};

void die(int status, const char *format, ...)
{
    va_list arguments;

    fputs("pmtest: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(status);
}

void must(int result)
{
    if (result)
        die(EXIT_FAILED, "%s", pmErrorDetail());
}

static void sleep_on(pmContext *context)
{
    int fds[MAX_FDS], count = MAX_FDS;
    struct pollfd watched[MAX_FDS];

    must(pmGetFd(context, fds, &count));
    for (int i = 0; i < count; i++)
        watched[i] = (struct pollfd){fds[i], POLLIN};
    poll(watched, (nfds_t)count, SLEEP_MS);
    must(pmAfterSelect(context));
}

bool must_repeat(struct patience *patience, int result)
{
    const struct test *test = patience->test;

    if (result != ENOBUFS && result != EBUSY) {
        must(result);
        return false;
    }
    /* Sleeping takes two turns: the caller must try once more after pmBeforeSelect. */
    if (patience->is_armed) {
        patience->is_armed = false;
        sleep_on(test->context);
        return true;
    }
    if (!test->selects && !patience->sleeps && ++patience->tries % TRIES_PER_CLOCK)
        return true;

    double now_s = seconds_now();
    if (!patience->since_s)
        patience->since_s = now_s;
    if (test->timeout_s && now_s - patience->since_s > (double)test->timeout_s)
        die(EXIT_FAILED, "gave up after waiting %ld s for %s", test->timeout_s, patience->what);
    patience->sleeps = test->selects || now_s - patience->since_s > SPIN_MS / 1e3;
    if ((patience->is_armed = patience->sleeps))
        must(pmBeforeSelect(test->context));
    return true;
}

static char pattern(size_t offset, long serial)
{
    return (char)(offset % 251 + (size_t)serial * 7 + 1);
}

void fill(const struct test *test, char *data, size_t bytes, long serial)
{
    for (size_t i = 0; test->verifies && i < bytes; i++)
        data[i] = pattern(i, serial);
}

void verify(const struct test *test, const char *data, size_t bytes, long serial)
{
    if (test->verifies && bytes != (size_t)test->length)
        die(EXIT_FAILED, "message %ld has %zu bytes, not %ld", serial, bytes, test->length);
    for (size_t i = 0; test->verifies && i < bytes; i++)
        if (data[i] != pattern(i, serial))
            die(EXIT_FAILED, "byte %zu of message %ld is wrong", i, serial);
}
