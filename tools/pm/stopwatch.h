/* The typical time of a round trip, for pmtest and multirail-bench. A mean would count each lost time slice.
 */
#pragma once

#include <stdlib.h>
#include <time.h>

enum {
    STOPWATCH_LAPS = 1024,
    /* So that reading the clock adds little. */
    STOPWATCH_MIN_STRIDE = 8,
};

struct stopwatch {
    unsigned long stride, until_lap, laps;
    double last_s, lap_s[STOPWATCH_LAPS];
};

static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* For a run of at least one round. */
static inline void stopwatch_start(struct stopwatch *watch, unsigned long rounds)
{
    watch->stride = rounds / STOPWATCH_LAPS + STOPWATCH_MIN_STRIDE;
    watch->until_lap = watch->stride = watch->stride < rounds ? watch->stride : rounds;
    watch->laps = 0;
    watch->last_s = seconds_now();
}

static inline void stopwatch_count_round(struct stopwatch *watch)
{
    if (--watch->until_lap)
        return;

    double now_s = seconds_now();
    watch->lap_s[watch->laps++] = now_s - watch->last_s;
    watch->last_s = now_s;
    watch->until_lap = watch->stride;
}

static inline int compare_laps(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of one round, in the median lap. */
static inline double stopwatch_seconds(struct stopwatch *watch)
{
    qsort(watch->lap_s, watch->laps, sizeof(double), compare_laps);
    return watch->lap_s[watch->laps / 2] / (double)watch->stride;
}
