/* poll, select and epoll_wait. */
#include "emu/seeded/runtime/calls.h"

#include <poll.h>
#include <sys/select.h>

enum {
    SELECT_SET_BYTES = 8192
};

static long await(struct call *call, long (*look)(struct call *call), uint64_t detail, uint64_t deadline_ns)
{
    bool only_looks = deadline_ns <= world->now_ns;

    for (;;) {
        descriptors_refresh();
        long result = look(call);
        if (result)
            return result;
        call->has_waited = true;
        result = detail == (uint64_t)call->arg[0] ? wait_on_descriptor(call, deadline_ns)
                                                  : wait_once(WAIT_FILE, detail, deadline_ns);
        if (only_looks)
            call->consequence = CALL_IDLE;
        if (result)
            return result == -EINTR ? result : 0;
    }
}

static uint64_t deadline_in_ms(long timeout_ms)
{
    return (int)timeout_ms < 0 ? CLOCK_NEVER : deadline_after((uint64_t)(int)timeout_ms * NS_PER_MS);
}

static long look_by_poll(struct call *call)
{
    struct pollfd *entries = (struct pollfd *)call->arg[0];
    long ready = kernel(SYS_poll, entries, call->arg[1], 0);

    /* A descriptor that is closed meanwhile does not end the wait. */
    for (long i = 0; call->has_waited && ready > 0 && i < call->arg[1]; i++) {
        if (entries[i].revents == POLLNVAL) {
            entries[i].revents = 0;
            ready--;
        }
    }
    return ready;
}

long sys_poll(struct call *call)
{
    uint64_t detail = (uint64_t)(call->arg[1] == 1 ? ((const struct pollfd *)call->arg[0])->fd : -1);

    if (call->number == SYS_poll)
        return await(call, look_by_poll, detail, deadline_in_ms(call->arg[2]));

    struct timespec *timeout = (struct timespec *)call->arg[2];
    if (!timespec_is_valid(timeout))
        return -EINVAL;
    uint64_t deadline_ns = deadline_of(CLOCK_MONOTONIC, timeout, false);
    signals_mask_for_call((const uint64_t *)call->arg[3]);
    long result = await(call, look_by_poll, detail, deadline_ns);
    if (timeout)
        *timeout = ns_timespec(time_left_ns(deadline_ns));
    return result;
}

static long look_by_epoll(struct call *call)
{
    return kernel(SYS_epoll_wait, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_epoll_wait(struct call *call)
{
    uint64_t deadline_ns = call->number == SYS_epoll_pwait2
                               ? deadline_of(CLOCK_MONOTONIC, (const struct timespec *)call->arg[3], false)
                               : deadline_in_ms(call->arg[3]);

    if (call->number != SYS_epoll_wait)
        signals_mask_for_call((const uint64_t *)call->arg[4]);
    return await(call, look_by_epoll, (uint64_t)call->arg[0], deadline_ns);
}

static size_t set_bytes(const struct call *call)
{
    return earliest(((size_t)(unsigned)call->arg[0] + 63) / 64 * 8, SELECT_SET_BYTES);
}

/* The sets stay as they are until something is ready. */
static long look_by_select(struct call *call)
{
    char copies[3][SELECT_SET_BYTES];
    void *sets[3];

    for (int i = 0; i < 3; i++)
        sets[i] = call->arg[i + 1] ? memcpy(copies[i], (void *)call->arg[i + 1], set_bytes(call)) : nullptr;
    long result = kernel(SYS_select, earliest((unsigned)call->arg[0], (size_t)8 * SELECT_SET_BYTES), sets[0],
                         sets[1], sets[2], &(struct timeval){});
    for (int i = 0; i < 3 && result > 0; i++)
        if (sets[i])
            memcpy((void *)call->arg[i + 1], sets[i], set_bytes(call));
    return result;
}

long sys_select(struct call *call)
{
    bool in_us = call->number == SYS_select;
    void *timeout = (void *)call->arg[4];
    uint64_t deadline_ns =
        !timeout ? CLOCK_NEVER : deadline_after(in_us ? timeval_ns(timeout) : timespec_ns(timeout));

    if (!in_us && call->arg[5])
        signals_mask_for_call(*(const uint64_t **)call->arg[5]);
    long result = await(call, look_by_select, (uint64_t)-1, deadline_ns);
    for (int i = 1; i <= 3 && !result; i++)
        if (call->arg[i])
            memset((void *)call->arg[i], 0, set_bytes(call));
    if (timeout && in_us)
        *(struct timeval *)timeout = ns_timeval(time_left_ns(deadline_ns));
    else if (timeout)
        *(struct timespec *)timeout = ns_timespec(time_left_ns(deadline_ns));
    return result;
}
