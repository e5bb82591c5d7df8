/* A run's digest, and the marks along the way that tell where another run first departs from it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    TRAIL_MARKS = 8192
};

/* Mark i is a part of the digest after event (i + 1) * stride. The stride doubles when the marks run out. */
struct trail {
    uint64_t events, digest, stride;
    uint16_t marks[TRAIL_MARKS];
};

enum step_kind {
    STEP_CALL,
    STEP_DOORBELL,
    STEP_SIGNAL,
    STEP_SPIN,
    STEP_PACKET,
};

struct step {
    uint64_t time_ns;
    enum step_kind kind;
    uint32_t place; /* The thread's id, or the port. */
    int64_t what;   /* The system call, the QP, the signal, or the packet's length. */
    uint64_t outcome;
};

struct trace {
    struct trail trail;
    struct trail expected; /* Its stride is 0 if nothing is expected. */
    uint64_t departure;    /* The number of the event at which the two were seen to differ, or 0. */
    struct step departing_step;
    uint32_t departing_host;
    char departing_program[32];
};

/* Returns whether this event is the departure. */
bool trace_add(struct trace *trace, const struct step *step);
uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t count);

static inline size_t trail_mark_count(const struct trail *trail)
{
    return (size_t)(trail->events / trail->stride);
}
