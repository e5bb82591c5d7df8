/* alarm(), interval timers, POSIX timers and timerfd, all on the virtual clock. */
#include "emu/seeded/runtime/calls.h"

#include <fcntl.h>
#include <sys/time.h>
#include <sys/timerfd.h>

struct guest_timer *timer_find(enum timer_kind kind, long id)
{
    for (uint32_t slot = 0; slot < world->timer_end; slot++) {
        struct guest_timer *timer = &world->timers[slot];
        if (timer->process == self()->process && timer->kind == kind && timer->id == (int)id)
            return timer;
    }
    return nullptr;
}

static struct guest_timer *timer_add(enum timer_kind kind, long id, long clock, int signal)
{
    uint32_t slot = 0;

    while (slot < world->timer_end && world->timers[slot].process != SERVER)
        slot++;
    if (slot == WORLD_TIMERS)
        refuse("needs more than the %d timers of a seeded run", WORLD_TIMERS);
    world->timer_end += slot == world->timer_end;
    world->timers[slot] =
        (struct guest_timer){self()->process, kind, (int)id, (int)clock, signal, .due_ns = CLOCK_NEVER};
    return &world->timers[slot];
}

static uint64_t timer_left_ns(const struct guest_timer *timer)
{
    if (timer->due_ns == CLOCK_NEVER)
        return 0;
    return timer->due_ns > world->now_ns ? timer->due_ns - world->now_ns : 1;
}

static void timer_set(struct guest_timer *timer, uint64_t due_ns, uint64_t interval_ns)
{
    timer->due_ns = due_ns;
    timer->interval_ns = deadline_after(interval_ns) == CLOCK_NEVER ? 0 : interval_ns;
    timer->expirations = 0;
}

static struct guest_timer *interval_timer(long which)
{
    static const int signals[] = {
        [ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};

    if ((unsigned)which >= COUNT_OF(signals))
        return nullptr;
    struct guest_timer *timer = timer_find(TIMER_INTERVAL, which);
    return timer ? timer : timer_add(TIMER_INTERVAL, which, CLOCK_MONOTONIC, signals[(unsigned)which]);
}

long sys_alarm(struct call *call)
{
    struct guest_timer *timer = interval_timer(ITIMER_REAL);
    uint64_t left_ns = timer_left_ns(timer), delay_ns = (unsigned)call->arg[0] * NS_PER_S;

    timer_set(timer, delay_ns ? deadline_after(delay_ns) : CLOCK_NEVER, 0);
    return left_ns && left_ns < NS_PER_S ? 1 : (long)((left_ns + NS_PER_S / 2) / NS_PER_S);
}

static long swap_interval(long which, const struct itimerval *wanted, struct itimerval *old)
{
    struct guest_timer *timer = interval_timer(which);

    if (!timer)
        return -EINVAL;
    struct itimerval was = {ns_timeval(timer->interval_ns), ns_timeval(timer_left_ns(timer))};
    if (wanted) {
        uint64_t delay_ns = timeval_ns(&wanted->it_value);
        timer_set(timer, delay_ns ? deadline_after(delay_ns) : CLOCK_NEVER, timeval_ns(&wanted->it_interval));
    }
    if (old)
        *old = was;
    return 0;
}

long sys_setitimer(struct call *call)
{
    return swap_interval(call->arg[0], (struct itimerval *)call->arg[1], (struct itimerval *)call->arg[2]);
}

long sys_getitimer(struct call *call)
{
    return swap_interval(call->arg[0], nullptr, (struct itimerval *)call->arg[1]);
}

long sys_timer_create(struct call *call)
{
    const struct sigevent *event = (const struct sigevent *)call->arg[1];
    int id = 0, signal = !event ? SIGALRM : event->sigev_notify == SIGEV_NONE ? 0 : event->sigev_signo;

    if ((unsigned)signal > WORLD_SIGNALS)
        return -EINVAL;
    while (timer_find(TIMER_POSIX, id))
        id++;
    *(int *)call->arg[2] = id;
    struct guest_timer *timer = timer_add(TIMER_POSIX, id, call->arg[0], signal);
    timer->value = event ? (uintptr_t)event->sigev_value.sival_ptr : (uint64_t)id;
    if (event && event->sigev_notify == SIGEV_THREAD_ID)
        timer->tid = event->_sigev_un._tid;
    return 0;
}

/* An eventfd stands in for it: see descriptors_refresh(). */
long sys_timerfd_create(struct call *call)
{
    long fd = kernel(SYS_eventfd2, 0, call->arg[1]);

    if (fd >= 0)
        timer_add(TIMER_DESCRIPTOR, fd, call->arg[0], 0);
    return fd;
}

static struct guest_timer *timer_of(const struct call *call)
{
    if (call->number != SYS_timerfd_settime && call->number != SYS_timerfd_gettime)
        return timer_find(TIMER_POSIX, call->arg[0]);
    struct guest_timer *timer = timer_find(TIMER_DESCRIPTOR, call->arg[0]);
    if (!timer && kernel(SYS_fcntl, call->arg[0], F_GETFD) >= 0)
        refuse("uses a timerfd that it got from dup, fork or exec");
    return timer;
}

static struct itimerspec timer_setting(const struct guest_timer *timer)
{
    return (struct itimerspec){ns_timespec(timer->interval_ns), ns_timespec(timer_left_ns(timer))};
}

long sys_timer_settime(struct call *call)
{
    struct guest_timer *timer = timer_of(call);
    struct itimerspec wanted = *(const struct itimerspec *)call->arg[2];
    uint64_t unread;

    if (!timer || !timespec_is_valid(&wanted.it_value) || !timespec_is_valid(&wanted.it_interval))
        return -EINVAL;
    if (call->arg[3])
        *(struct itimerspec *)call->arg[3] = timer_setting(timer);
    if (timer->kind == TIMER_DESCRIPTOR)
        pass_without_blocking(&(struct call){SYS_read, {timer->id, (long)&unread, sizeof(unread)}});
    timer_set(timer,
              deadline_of(timer->clock, timespec_ns(&wanted.it_value) ? &wanted.it_value : nullptr,
                          call->arg[1] & TIMER_ABSTIME),
              timespec_ns(&wanted.it_interval));
    return 0;
}

long sys_timer_gettime(struct call *call)
{
    const struct guest_timer *timer = timer_of(call);

    if (!timer)
        return -EINVAL;
    *(struct itimerspec *)call->arg[1] = timer_setting(timer);
    return 0;
}

long sys_timer_getoverrun(struct call *call)
{
    const struct guest_timer *timer = timer_of(call);

    return !timer ? -EINVAL : timer->expirations ? (long)timer->expirations - 1 : 0;
}

long sys_timer_delete(struct call *call)
{
    struct guest_timer *timer = timer_of(call);

    if (!timer)
        return -EINVAL;
    timer->process = SERVER;
    return 0;
}
