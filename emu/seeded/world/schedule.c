/* Who runs next. Whoever gives up the baton decides, so a switch between guests needs no server. */
#include "emu/seeded/world/world.h"

#include <linux/futex.h>
#include <stdatomic.h>

#define LONGEST_TURN_NS NS_PER_US
/* How far a guest may run ahead of the models. They catch up exactly; this only saves switches. */
#define LEAD_NS NS_PER_US
/* Guests are hung when nothing has moved for this long and in this many turns, or in a great many. */
#define HANG_NS (600 * NS_PER_S)
enum {
    HANG_TURNS = 200,
    SURE_HANG_TURNS = 5000000
};

struct outlook {
    uint32_t ready;
    uint64_t next_ns;
    bool has_deadline;
};

void baton_await(struct world *world, uint32_t slot)
{
    _Atomic uint32_t *baton = &world->threads[slot].baton;

    while (!atomic_exchange(baton, 0))
        kernel(SYS_futex, baton, FUTEX_WAIT, 0);
}

void baton_give(struct world *world, uint32_t slot)
{
    world->holder = slot;
    world->threads[slot].baton = 1;
    kernel(SYS_futex, &world->threads[slot].baton, FUTEX_WAKE, 1);
}

static bool can_run(const struct world *world, const struct guest_thread *thread)
{
    return thread->process != SERVER && world->processes[thread->process].state <= PROCESS_RUNNING;
}

static struct outlook look_ahead(struct world *world)
{
    struct outlook outlook = {.next_ns = world_fire_timers(world)};

    outlook.has_deadline = outlook.next_ns != CLOCK_NEVER;
    for (uint32_t slot = 1; slot < world->thread_end; slot++) {
        const struct guest_thread *thread = &world->threads[slot];
        if (!can_run(world, thread))
            continue;
        outlook.has_deadline |= thread->deadline_ns != CLOCK_NEVER;
        if (thread->due_ns <= world->now_ns)
            outlook.ready++;
        else
            outlook.next_ns = earliest(outlook.next_ns, thread->due_ns);
    }
    return outlook;
}

static bool is_ready(const struct world *world, uint32_t slot)
{
    return can_run(world, &world->threads[slot]) && world->threads[slot].due_ns <= world->now_ns;
}

/* As on a machine with processors to spare, nobody starves for long: that is what a `stall` fault is for. */
static uint32_t draw_thread(struct world *world, const struct outlook *outlook)
{
    uint32_t passed_over =
        outlook->ready > 1 && is_ready(world, world->last_runner) ? world->last_runner : SERVER;
    uint64_t skipped = rng_below(&world->schedule, outlook->ready - (passed_over != SERVER));
    uint32_t slot = 1;

    while (!is_ready(world, slot) || slot == passed_over || skipped--)
        slot++;
    world->last_runner = slot;
    world->turn_ends_ns = world->now_ns + rng_below(&world->schedule, LONGEST_TURN_NS);
    if (world->fabric_due_ns != CLOCK_NEVER)
        world->turn_ends_ns = earliest(world->turn_ends_ns, world->fabric_due_ns + LEAD_NS);
    return slot;
}

static bool is_hung(struct world *world, const struct outlook *outlook)
{
    if (outlook->has_deadline)
        return false;
    return ++world->barren_turns > SURE_HANG_TURNS ||
           (world->barren_turns > HANG_TURNS && world->now_ns - world->progress_ns > HANG_NS);
}

static uint32_t choose(struct world *world)
{
    while (!world->verdict && world->called_ns == CLOCK_NEVER && world->fabric_due_ns > world->now_ns) {
        struct outlook outlook = look_ahead(world);
        uint64_t next_ns = earliest(outlook.next_ns, world->fabric_due_ns);

        if (world->called_ns != CLOCK_NEVER)
            break; /* A timer has killed its process. */
        if (outlook.ready)
            return draw_thread(world, &outlook);
        if (next_ns == CLOCK_NEVER)
            world->verdict = WORLD_DEADLOCKED;
        else if (is_hung(world, &outlook))
            world->verdict = WORLD_HUNG;
        else
            world->now_ns = next_ns;
    }
    return SERVER;
}

uint32_t world_pick(struct world *world)
{
    uint32_t next = choose(world);

    if (world->now_ns < world->pause_ns)
        return next;
    world->after_pause = next;
    return SERVER;
}

void world_call_server(struct world *world, enum errand errand)
{
    if (world->called_ns == CLOCK_NEVER) {
        world->called_ns = world->now_ns;
        world->errand = errand;
        world->turn_ends_ns = earliest(world->turn_ends_ns, world->now_ns + LEAD_NS);
    }
    if (errand > world->errand)
        world->errand = errand;
}

static bool is_on_host(const struct world *world, const struct guest_thread *thread, uint32_t host)
{
    return thread->process != SERVER &&
           (host == EVERY_HOST || world->processes[thread->process].host == host);
}

void world_wake(struct world *world, enum wait_kind wait, uint32_t host)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        if (world->threads[slot].wait == wait && is_on_host(world, &world->threads[slot], host))
            world->threads[slot].due_ns = 0;
}

void world_progress(struct world *world)
{
    world->progress_ns = world->now_ns;
    world->barren_turns = 0;
}

void world_touch(struct world *world, uint32_t host, uint64_t due_ns)
{
    world_progress(world);
    for (uint32_t slot = 1; slot < world->thread_end; slot++) {
        struct guest_thread *thread = &world->threads[slot];
        if (!is_on_host(world, thread, host))
            continue;
        thread->idle_since_ns = CLOCK_NEVER;
        if (thread->wait == WAIT_POLL || thread->wait == WAIT_SPIN)
            thread->due_ns = earliest(thread->due_ns, due_ns);
    }
}
