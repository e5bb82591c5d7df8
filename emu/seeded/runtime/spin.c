/*
 * Loops that wait on memory and make no call. A real timer suggests that a thread is in one, and single
 * steps prove it: if registers and memory come round to the same state, only another can let it out. It then
 * parks at one canonical point of the cycle, so the timer decides only how soon we notice, and never what
 * happens.
 */
#include "emu/seeded/runtime/runtime.h"

enum {
    LONGEST_CYCLE = 96,
    MOST_STORES = 16,
    QUICK_PROBES = 24,
    RESUME_FLAG = 0x10000,
};

#define SLOW_PROBE_NS (2 * NS_PER_MS) /* Of processor time, which the kernel counts in ticks. */
#define QUICK_PROBE_NS (15 * NS_PER_US)

struct state {
    greg_t registers[REG_EFL + 1];
};

struct store {
    uint64_t address, original;
    unsigned bytes;
};

enum phase {
    NOT_STEPPING,
    PROVING,
    GOING_TO_PARK,
    RECHECKING, /* After a wake, from the canonical point. */
};

/* Only the baton's holder steps, and it keeps the baton until it has finished. */
static struct proof {
    enum phase phase;
    unsigned steps, store_count;
    struct state start, canonical;
    struct store stores[MOST_STORES];
} proof;

static int create_probe(clockid_t clock)
{
    struct sigevent event = {.sigev_signo = PROBE_SIGNAL, .sigev_notify = SIGEV_THREAD_ID};
    int id = 0;

    event._sigev_un._tid = (pid_t)kernel(SYS_gettid);
    if (kernel(SYS_timer_create, clock, &event, &id))
        refuse("cannot create the timer that finds spinning threads");
    return id;
}

void probes_create(struct local *own)
{
    struct timespec period = ns_timespec(SLOW_PROBE_NS);

    own->quick_probe = create_probe(CLOCK_MONOTONIC);
    own->slow_probe = create_probe(CLOCK_THREAD_CPUTIME_ID);
    kernel(SYS_timer_settime, own->slow_probe, 0, &((struct itimerspec){period, period}));
}

/* A thread that has spun lately is likely to do so again. */
void probe_soon(void)
{
    struct local *own = local();

    if (!own->quick_probes_left)
        return;
    own->quick_probes_left--;
    kernel(SYS_timer_settime, own->quick_probe, 0,
           &((struct itimerspec){.it_value = ns_timespec(QUICK_PROBE_NS)}));
}

static struct state state_of(const ucontext_t *context)
{
    struct state state;

    memcpy(state.registers, context->uc_mcontext.gregs, sizeof(state.registers));
    state.registers[REG_EFL] &= ~(TRAP_FLAG | RESUME_FLAG);
    return state;
}

static int compare(const struct state *a, const struct state *b)
{
    if (a->registers[REG_RIP] != b->registers[REG_RIP])
        return a->registers[REG_RIP] < b->registers[REG_RIP] ? -1 : 1;
    return memcmp(a, b, sizeof(*a));
}

static bool memory_is_as_it_was(void)
{
    for (unsigned i = 0; i < proof.store_count; i++)
        if (memcmp((const void *)proof.stores[i].address, &proof.stores[i].original, proof.stores[i].bytes) !=
            0)
            return false;
    return true;
}

static bool note_store(const struct instruction *instruction)
{
    for (unsigned i = 0; i < proof.store_count; i++) {
        const struct store *store = &proof.stores[i];
        if (store->address == instruction->address && store->bytes >= instruction->bytes)
            return true;
    }
    if (proof.store_count == MOST_STORES)
        return false;
    struct store *store = &proof.stores[proof.store_count++];
    *store = (struct store){instruction->address, 0, instruction->bytes};
    memcpy(&store->original, (const void *)store->address, store->bytes);
    return true;
}

void probe_abandon(ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    proof.phase = NOT_STEPPING;
}

static void step_on(ucontext_t *context)
{
    struct instruction next = decode_next(context->uc_mcontext.gregs);

    if (proof.steps++ < LONGEST_CYCLE && !is_in_runtime(context) && next.kind != INSTRUCTION_UNKNOWN &&
        (next.kind != INSTRUCTION_STORE || note_store(&next))) {
        context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
        return;
    }
    if (proof.phase == RECHECKING)
        note_work();
    else
        local()->quick_probes_left /= 2;
    probe_abandon(context);
    probe_soon();
}

static void begin(ucontext_t *context, enum phase phase)
{
    proof = (struct proof){phase, .start = state_of(context), .canonical = state_of(context)};
    step_on(context);
}

static void park_spinning(ucontext_t *context, bool anew)
{
    probe_abandon(context);
    local()->entries++;
    local()->quick_probes_left = QUICK_PROBES;
    if (anew) {
        record(STEP_SPIN, 0, 0);
        note_work();
        /* Two threads that only ever spin for each other must not stop the clock. */
        world->now_ns++;
    }
    if (!signal_is_waiting())
        park(WAIT_SPIN, (uint64_t)context->uc_mcontext.gregs[REG_RIP], CLOCK_NEVER);
    if (signal_is_waiting())
        signals_deliver(context, nullptr);
    else
        begin(context, RECHECKING);
}

void on_step(int number, siginfo_t *info, void *context)
{
    if (proof.phase == NOT_STEPPING) {
        on_fault(number, info, context);
        return;
    }
    struct state now = state_of(context);
    if (compare(&now, &proof.canonical) < 0)
        proof.canonical = now;
    if (proof.phase != GOING_TO_PARK && compare(&now, &proof.start) == 0 && memory_is_as_it_was()) {
        if (proof.phase == RECHECKING) {
            park_spinning(context, false);
            return;
        }
        proof.phase = GOING_TO_PARK;
        proof.steps = 0;
    }
    if (proof.phase == GOING_TO_PARK && compare(&now, &proof.canonical) == 0)
        park_spinning(context, true);
    else
        step_on(context);
}

/* Whether the thread has made no call since the slow probe last came. */
static bool is_computing(const ucontext_t *context)
{
    struct local *own = local();
    struct timespec used;

    kernel(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
    if (own->probed_entries != own->entries || !own->computing_since_ns) {
        own->probed_entries = own->entries;
        own->computing_since_ns = timespec_ns(&used);
        return false;
    }
    if (timespec_ns(&used) - own->computing_since_ns <= world->compute_limit_ns)
        return true;
    world->refused_address = (uint64_t)context->uc_mcontext.gregs[REG_RIP];
    refuse(
        "has run for longer than --compute-limit without a call, perhaps in a loop that counts as it spins");
}

void on_probe(int number, siginfo_t *info, void *context)
{
    if (is_in_runtime(context) || proof.phase != NOT_STEPPING)
        return;
    if (info->si_timerid == local()->quick_probe || is_computing(context))
        begin(context, PROVING);
}
