/* Futexes. A wake chooses among the waiters by the seed. */
#include "emu/seeded/runtime/calls.h"

#include <linux/futex.h>

static bool waits_for(const struct guest_thread *thread, uint32_t bits)
{
    return thread->process != SERVER && thread->wait == WAIT_FUTEX && thread->futex_bits & bits;
}

static void choose_waiter(struct guest_thread *thread)
{
    thread->futex_bits = 0;
    thread->due_ns = 0;
}

long futex_wake(uint64_t address, long count, uint32_t bits, bool shared)
{
    uint32_t others = world->thread_end - 1, first = (uint32_t)rng_below(&world->schedule, others);
    long woken = 0, strangers = 0;

    for (uint32_t i = 0; i < others; i++) {
        struct guest_thread *thread = &world->threads[1 + (first + i) % others];
        if (!waits_for(thread, bits))
            continue;
        if (thread->detail == address && world->processes[thread->process].space == own_process()->space) {
            if (woken < count) {
                choose_waiter(thread);
                woken++;
            }
        } else if (shared && thread->futex_shared && (thread->detail - address) % PAGE_BYTES == 0) {
            /* It may have the same page mapped. If not, this is a spurious wake, which futexes allow. */
            choose_waiter(thread);
            strangers++;
        }
    }
    return woken + strangers < count ? woken + strangers : count;
}

static long futex_wait(const struct call *call, uint32_t bits, bool absolute)
{
    const struct timespec *timeout = (const struct timespec *)call->arg[3];
    long clock = call->arg[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, result = 0;
    struct guest_thread *thread = self();

    if (!bits || !timespec_is_valid(timeout))
        return -EINVAL;
    if (*(const uint32_t *)call->arg[0] != (uint32_t)call->arg[2])
        return -EAGAIN;
    uint64_t deadline_ns = deadline_of(clock, timeout, absolute);
    thread->futex_bits = bits;
    thread->futex_shared = !(call->arg[1] & FUTEX_PRIVATE_FLAG);
    while (thread->futex_bits && !result)
        result = wait_once(WAIT_FUTEX, (uint64_t)call->arg[0], deadline_ns);
    return result == -EINTR && !timeout ? -ERESTARTSYS : result;
}

long sys_futex(struct call *call)
{
    uint64_t address = (uint64_t)call->arg[0];
    bool shared = !(call->arg[1] & FUTEX_PRIVATE_FLAG);
    int command = (int)call->arg[1] & FUTEX_CMD_MASK, count = (int)call->arg[2] > 0 ? (int)call->arg[2] : 1;
    long woken;

    switch (command) {
    case FUTEX_WAIT:
        return futex_wait(call, FUTEX_BITSET_MATCH_ANY, false);
    case FUTEX_WAIT_BITSET:
        return futex_wait(call, (uint32_t)call->arg[5], true);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        woken = futex_wake(address, count,
                           command == FUTEX_WAKE ? FUTEX_BITSET_MATCH_ANY : (uint32_t)call->arg[5], shared);
        /* Each pthread_once() ends in such a call. */
        if (!woken)
            call->consequence = CALL_PRIVATE;
        return woken;
    case FUTEX_CMP_REQUEUE:
    case FUTEX_REQUEUE:
        if (command == FUTEX_CMP_REQUEUE && *(const uint32_t *)address != (uint32_t)call->arg[5])
            return -EAGAIN;
        /* Those who would be moved wake spuriously instead. */
        return futex_wake(address, INT_MAX, FUTEX_BITSET_MATCH_ANY, shared);
    default:
        refuse("uses futex operation %d, such as a mutex with priority inheritance needs", command);
    }
}
