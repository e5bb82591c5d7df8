/* Taking turns, and what each kind of action costs in virtual time. */
#include "emu/seeded/runtime/runtime.h"
#include "emu/seeded/world/hook.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    CALL_NS = 100,
    LOOK_NS = 5,
    /* A thread that polls in vain may have other work, so it sleeps only when it has used up a budget. */
    FIRST_IDLE_BUDGET = 32,
    LARGEST_IDLE_BUDGET = 1024,
    IDLE_CALL_WEIGHT = 8,
    /* It then sleeps for this share of the time that it has polled, so it overshoots a timeout by no more. */
    IDLE_SHARE = 16,
    CLOCK_READS_IN_A_SPIN = 16,
    PRIVATE_CALLS_IN_A_SPIN = 20000,
};

#define SHORTEST_DOZE_NS (5 * NS_PER_US)
#define LONGEST_DOZE_NS (100 * NS_PER_MS)
/* Pollers on one host may be working together through memory, which nobody else can see. */
#define LONGEST_SHARED_DOZE_NS NS_PER_MS

void park(enum wait_kind wait, uint64_t detail, uint64_t due_ns)
{
    uint32_t slot = world->holder;
    struct guest_thread *thread = self();

    /* What it stored in its turn may be what a neighbour is waiting for. */
    if (local()->has_worked)
        world_wake(world, WAIT_POLL, own_process()->host);
    if (local()->has_worked || wait == WAIT_POLL)
        world_wake(world, WAIT_SPIN, own_process()->host);
    local()->has_worked = false;
    thread->wait = wait;
    thread->detail = detail;
    thread->due_ns = due_ns;

    uint32_t next = world_pick(world);
    if (next != slot) {
        baton_give(world, next);
        baton_await(world, slot);
    }
    thread->wait = WAIT_NOTHING;
}

long wait_once(enum wait_kind wait, uint64_t detail, uint64_t deadline_ns)
{
    if (signal_is_waiting())
        return -EINTR;
    if (world->now_ns >= deadline_ns)
        return -ETIMEDOUT;
    self()->deadline_ns = deadline_ns;
    /* The server may be about to answer, or to make room. */
    park(wait, detail, wait == WAIT_FILE && world->called_ns != CLOCK_NEVER ? 0 : deadline_ns);
    self()->deadline_ns = CLOCK_NEVER;
    return 0;
}

void spend(uint64_t cost_ns)
{
    world->now_ns += cost_ns;
    if (world->now_ns >= world->turn_ends_ns)
        park(WAIT_NOTHING, 0, 0);
}

static void risk_stall(void)
{
    for (uint32_t i = 0; i < world->stall_count; i++) {
        struct stall *stall = &world->stalls[i];
        if (!stall->active || (stall->host != EVERY_HOST && stall->host != own_process()->host) ||
            rng_unit(&stall->rng) >= stall->probability)
            continue;
        park(WAIT_STALL, 0, world->now_ns + 1 + rng_below(&stall->rng, stall->longest_ns));
    }
}

void note_work(void)
{
    local()->has_worked = true;
    local()->clock_reads = 0;
    local()->private_calls = 0;
    self()->idle_since_ns = CLOCK_NEVER;
    world_progress(world);
}

void announce_io(void)
{
    world_wake(world, WAIT_FILE, EVERY_HOST);
    world_call_server(world, ERRAND_ANYTHING);
}

void record(enum step_kind kind, int64_t what, uint64_t outcome)
{
    if (!trace_add(&world->trace, &(struct step){world->now_ns, kind, (uint32_t)self()->tid, what, outcome}))
        return;
    world->trace.departing_host = own_process()->host;
    memcpy(world->trace.departing_program, own_process()->name, sizeof(own_process()->name));
}

static uint64_t longest_doze_ns(void)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++) {
        const struct guest_thread *other = &world->threads[slot];
        if (other->process != SERVER && other->wait == WAIT_POLL &&
            world->processes[other->process].host == own_process()->host)
            return LONGEST_SHARED_DOZE_NS;
    }
    return LONGEST_DOZE_NS;
}

static uint64_t doze_ns(uint64_t since_ns)
{
    return earliest((world->now_ns - since_ns) / IDLE_SHARE, longest_doze_ns());
}

static long look_in_vain(long weight)
{
    struct guest_thread *thread = self();
    struct local *own = local();

    own->clock_reads = 0;
    if (thread->idle_since_ns == CLOCK_NEVER) {
        thread->idle_since_ns = world->now_ns;
        own->idle_budget = FIRST_IDLE_BUDGET;
        own->has_worked = true;
        risk_stall();
    }
    if (own->idle_budget > (uint64_t)weight) {
        own->idle_budget -= (uint64_t)weight;
        spend(LOOK_NS);
        return 0;
    }
    uint64_t length_ns =
        SHORTEST_DOZE_NS + (thread->idle_since_ns == CLOCK_NEVER ? 0 : doze_ns(thread->idle_since_ns));
    own->idle_budget = earliest(FIRST_IDLE_BUDGET + length_ns / NS_PER_US, LARGEST_IDLE_BUDGET);
    park(WAIT_POLL, 0, world->now_ns + length_ns);
    probe_soon();
    return 0;
}

void notice_clock_read(uint64_t key)
{
    struct local *own = local();

    own->entries++;
    if (key != own->clock_key || !own->clock_reads) {
        own->clock_key = key;
        own->clock_reads = 0;
        own->clock_since_ns = world->now_ns;
    }
    if (++own->clock_reads % CLOCK_READS_IN_A_SPIN)
        spend(LOOK_NS);
    else
        park(WAIT_POLL, 1, world->now_ns + LOOK_NS + doze_ns(own->clock_since_ns));
}

static void finish_event(void)
{
    note_work();
    risk_stall();
    spend(CALL_NS);
}

void conclude(const struct call *call, long result)
{
    switch (call->consequence) {
    case CALL_PRIVATE:
        /* It may be waiting for a file to appear. */
        if (++local()->private_calls % PRIVATE_CALLS_IN_A_SPIN == 0)
            park(WAIT_TIME, 0, world->now_ns + NS_PER_MS);
        break;
    case CALL_IDLE:
        look_in_vain(IDLE_CALL_WEIGHT);
        break;
    case CALL_EVENT:
        record(STEP_CALL, call->number, (uint64_t)result ^ call->content);
        finish_event();
        break;
    }
}

void run_in_runtime(long (*function)(long), long argument)
{
    local()->entries++;
    run_on_stack(function, argument, call_stack(local()));
    /* A handler can only be entered on the way back from a trap. */
    if (signal_is_waiting()) {
        long number = SYS_getpid;
        __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
    }
}

EXPORTED void fauxband_seeded_idle(void)
{
    run_in_runtime(look_in_vain, 1);
}

static long ring_doorbell(long qpn)
{
    world->doorbells[world->doorbell_count++] = (uint32_t)qpn;
    world_call_server(world, ERRAND_DOORBELLS);
    if (world->doorbell_count == WORLD_DOORBELLS)
        park(WAIT_NOTHING, 0, 0);
    record(STEP_DOORBELL, qpn, 0);
    finish_event();
    probe_soon();
    return 0;
}

EXPORTED void fauxband_seeded_doorbell(uint32_t qpn)
{
    run_in_runtime(ring_doorbell, qpn);
}

void refuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(world->refusal, sizeof(world->refusal), format, arguments);
    va_end(arguments);
    world->verdict = WORLD_REFUSED;
    world->refused_thread = world->holder;
    baton_give(world, SERVER);
    for (;;)
        kernel(SYS_pause);
}
