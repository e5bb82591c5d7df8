#include "emu/seeded/world/trail.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t count)
{
    return XXH3_64bits_withSeed(bytes, count, digest);
}

static void leave_mark(struct trail *trail)
{
    if (trail->events > TRAIL_MARKS * trail->stride) {
        for (size_t i = 0; i < TRAIL_MARKS / 2; i++)
            trail->marks[i] = trail->marks[2 * i + 1];
        trail->stride *= 2;
    }
    if (trail->events % trail->stride == 0)
        trail->marks[trail_mark_count(trail) - 1] = (uint16_t)trail->digest;
}

static bool departs(const struct trail *trail, const struct trail *expected)
{
    if (trail->events >= expected->events)
        return trail->events > expected->events || trail->digest != expected->digest;
    return trail->events % expected->stride == 0 &&
           expected->marks[trail->events / expected->stride - 1] != (uint16_t)trail->digest;
}

bool trace_add(struct trace *trace, const struct step *step)
{
    struct trail *trail = &trace->trail;

    trail->digest = digest_bytes(trail->digest, step, sizeof(*step));
    trail->events++;
    leave_mark(trail);
    if (!trace->expected.stride || trace->departure || !departs(trail, &trace->expected))
        return false;
    trace->departure = trail->events;
    trace->departing_step = *step;
    return true;
}
