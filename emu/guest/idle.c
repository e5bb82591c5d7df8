#include "emu/guest/guest.h"
#include "emu/seeded/world/hook.h"

#include <sched.h>
#include <time.h>

/* A few microseconds of polling, against a yield that found nobody waiting. */
enum {
    POLLS_PER_YIELD = 512,
    LONE_YIELD_NS = 2000
};

long guest_elapsed_ns(const struct timespec *since)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec - since->tv_sec) * 1000000000 + now.tv_nsec - since->tv_nsec;
}

void guest_idle(unsigned *streak)
{
    /* While yields are taken up, the peer may well be waiting for this very processor. */
    static _Atomic bool crowded;
    struct timespec before;

    if (fauxband_seeded_idle) {
        fauxband_seeded_idle();
        return;
    }
    if (++*streak % (crowded ? 2 : POLLS_PER_YIELD))
        return;
    clock_gettime(CLOCK_MONOTONIC, &before);
    sched_yield();
    bool taken = guest_elapsed_ns(&before) > LONE_YIELD_NS;
    if (taken != crowded)
        crowded = taken;
}
