/* Time and the event queue. The models read time only here, so it can be the wall's or virtual. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define CLOCK_NEVER UINT64_MAX

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* Caller-owned, and idle when zeroed. Stop it before freeing it. */
struct timer {
    void (*fire)(struct timer *timer);
    uint32_t slot; /* Position in the queue plus one; 0 when idle. */
};

struct clock;

struct clock *clock_new(void);
void clock_free(struct clock *clock);
uint64_t clock_now_ns(const struct clock *clock);

/* When the earliest timer is due, or CLOCK_NEVER. */
uint64_t clock_next_ns(const struct clock *clock);

/* Moves time forward without firing anything: a live run's wall clock. Never moves it back. */
void clock_set(struct clock *clock, uint64_t now_ns);

/* Fires the earliest timer if it is due by until_ns, moving time up to it. Returns whether it did. */
bool clock_step(struct clock *clock, uint64_t until_ns);

/* Starts or restarts. Timers due at the same time fire in start order, never from inside this call. */
void timer_start(struct clock *clock, struct timer *timer, uint64_t delay_ns);
void timer_stop(struct clock *clock, struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->slot != 0;
}
