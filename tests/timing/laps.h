/*
 * For tools/bench: each program here takes a COUNT, makes that many objects of each kind, uses them and
 * destroys them, oldest first. It prints what one call of each kind took.
 */
#pragma once

#include "tests/mx/check.h"
#include "tools/mx/utility.h"

static double lap_start_us;

/* The COUNT that is the first of `words` arguments. It starts the first lap. */
static inline size_t laps_begin(int argc, char **argv, int words, const char *usage)
{
    size_t count = argc == 1 + words ? strtoul(argv[1], nullptr, 10) : 0;

    if (!count)
        errx(EXIT_USAGE, "expected %s", usage);
    /* Outside a suite, cmocka otherwise exits without saying what failed. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    lap_start_us = now_us();
    return count;
}

static inline void lap(const char *name, size_t calls)
{
    printf("%-16s %12.3f us, %zu times\n", name, (now_us() - lap_start_us) / (double)calls, calls);
    lap_start_us = now_us();
}
