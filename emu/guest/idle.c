#include "emu/guest/guest.h"
#include "emu/seeded/world/hook.h"

#include <sched.h>
#include <time.h>

/* A few microseconds of polling, against a yield that found nobody waiting. */
enum {
    POLLS_PER_YIELD = 512,
    LONE_YIELD_NS = 2000
};

uint64_t guest_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void guest_idle(unsigned *streak)
{
    /* While yields are taken up, the peer may well be waiting for this very processor. */
    static _Atomic bool crowded;

    if (fauxband_seeded_idle) {
        fauxband_seeded_idle();
        return;
    }
    if (++*streak % (crowded ? 2 : POLLS_PER_YIELD))
        return;
    uint64_t before_ns = guest_now_ns();
    sched_yield();
    bool taken = guest_now_ns() - before_ns > LONE_YIELD_NS;
    if (taken != crowded)
        crowded = taken;
}
