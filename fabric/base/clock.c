#include "fabric/base/clock.h"

#include <glib.h>

struct pending {
    uint64_t due_ns;
    uint64_t order;
    struct timer *timer;
};

/* A binary heap. */
struct clock {
    uint64_t now_ns;
    uint64_t next_order;
    struct pending *heap;
    uint32_t count, capacity;
};

struct clock *clock_new(void)
{
    return g_new0(struct clock, 1);
}

void clock_free(struct clock *clock)
{
    g_free(clock->heap);
    g_free(clock);
}

uint64_t clock_now_ns(const struct clock *clock)
{
    return clock->now_ns;
}

uint64_t clock_next_ns(const struct clock *clock)
{
    return clock->count ? clock->heap[0].due_ns : CLOCK_NEVER;
}

void clock_set(struct clock *clock, uint64_t now_ns)
{
    clock->now_ns = MAX(clock->now_ns, now_ns);
}

static bool earlier(const struct pending *a, const struct pending *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->order < b->order;
}

static void put(struct clock *clock, uint32_t at, struct pending entry)
{
    clock->heap[at] = entry;
    entry.timer->slot = at + 1;
}

/* Fills the hole at `at` with `entry`, moving it up or down to its place. */
static void settle(struct clock *clock, uint32_t at, struct pending entry)
{
    while (at > 0 && earlier(&entry, &clock->heap[(at - 1) / 2])) {
        put(clock, at, clock->heap[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    for (uint32_t child; (child = 2 * at + 1) < clock->count; at = child) {
        if (child + 1 < clock->count && earlier(&clock->heap[child + 1], &clock->heap[child]))
            child++;
        if (!earlier(&clock->heap[child], &entry))
            break;
        put(clock, at, clock->heap[child]);
    }
    put(clock, at, entry);
}

void timer_start(struct clock *clock, struct timer *timer, uint64_t delay_ns)
{
    if (!timer_running(timer)) {
        if (clock->count == clock->capacity) {
            clock->capacity = MAX(64, 2 * clock->capacity);
            clock->heap = g_renew(struct pending, clock->heap, clock->capacity);
        }
        timer->slot = ++clock->count;
    }
    settle(clock, timer->slot - 1, (struct pending){clock->now_ns + delay_ns, clock->next_order++, timer});
}

void timer_stop(struct clock *clock, struct timer *timer)
{
    if (!timer_running(timer))
        return;
    uint32_t at = timer->slot - 1;
    timer->slot = 0;
    if (at != --clock->count)
        settle(clock, at, clock->heap[clock->count]);
}

bool clock_step(struct clock *clock, uint64_t until_ns)
{
    if (!clock->count || clock->heap[0].due_ns > until_ns)
        return false;
    struct timer *timer = clock->heap[0].timer;
    clock_set(clock, clock->heap[0].due_ns);
    timer_stop(clock, timer);
    timer->fire(timer);
    return true;
}
