#include "emu/hca/hca.h"
#include "emu/seeded/private.h"
#include "emu/server/server.h"
#include "fabric/base/input_error.h"
#include "fabric/base/memory_file.h"
#include "fabric/ib/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* How often, by the wall clock, the server looks for signals, the timeout and a holder that has died. */
#define WATCH_NS (20 * NS_PER_MS)
/* Waiting guests look again this soon after the models have run, even if no model has said that they should.
 */
#define RECHECK_NS NS_PER_MS

enum {
    LOWEST_PID = 10000,
    PID_CHOICES = 10000,
    LOADER_FAILURE = 127
};

long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    long result = syscall(number, a, b, c, d, e, f);

    return result == -1 ? -errno : result;
}

/* The coarse clock needs no rdtsc: see traps.c. */
static uint64_t wall_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static struct world *create_world(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, WORLD_FILE, nullptr);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *world = fd < 0 || memory_file_resize(fd, sizeof(struct world))
                      ? MAP_FAILED
                      : mmap(nullptr, sizeof(struct world), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (world == MAP_FAILED)
        (void)input_error(error, "cannot make %s: %s", path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return world == MAP_FAILED ? nullptr : world;
}

static void on_packet_sent(struct fabric_observer *observer, uint32_t port, const struct packet *packet)
{
    struct seeded *seeded = container_of(observer, struct seeded, observer);
    uint8_t wire[WIRE_MAX_BYTES];
    /* Fields that the operation does not send hold whatever the program left in its request. */
    uint64_t digest =
        digest_bytes(0, wire, wire_encode_ib(&(struct packet){.headers = packet->headers}, wire));

    if (packet->headers.dest_qp > 1)
        survey_count_packet(&seeded->survey, port);
    if (packet->payload)
        digest = digest_bytes(digest, packet->payload, packet->payload_bytes);
    trace_add(&seeded->world->trace, &(struct step){clock_now_ns(seeded->emu->clock), STEP_PACKET, port,
                                                    packet->payload_bytes, digest});
}

void seeded_note_frame(struct seeded *seeded, uint32_t port, const void *bytes, size_t length,
                       bool management)
{
    if (!seeded)
        return;
    if (!management) {
        survey_count_packet(&seeded->survey, port);
        /* The control programs send again what is lost. This modest guess lets explore drop single packets.
         */
        seeded_note_retries(seeded, NS_PER_MS, 1);
    }
    trace_add(&seeded->world->trace, &(struct step){clock_now_ns(seeded->emu->clock), STEP_PACKET, port,
                                                    (int64_t)length, digest_bytes(0, bytes, length)});
}

static void begin_world(struct world *world, const struct emu *emu, const struct seeded_options *options)
{
    uint64_t seed = emu->options.fabric.seed;

    world->now_ns = world->progress_ns = clock_now_ns(emu->clock);
    world->schedule = rng_stream(seed, "schedule", 0);
    world->entropy = rng_stream(seed, "entropy", 0);
    world->called_ns = CLOCK_NEVER;
    world->pause_ns = options->pause_ns ? world->now_ns + options->pause_ns : CLOCK_NEVER;
    world->after_pause = NOT_PAUSED;
    world->refused_call = -1;
    world->run_id = (uint64_t)g_random_int() << 32 | g_random_int();
    /* File systems keep coarse time. */
    world->real_start_s = time(nullptr) - 1;
    world->compute_limit_ns = options->compute_limit_ns;
    world->last_pid = LOWEST_PID + (pid_t)rng_below(&world->entropy, PID_CHOICES);
    world->thread_end = world->process_end = 1;
    world->processes[SERVER].pid = world->processes[SERVER].session = 1;
    world->trace.trail.stride = 1;
    if (options->expected)
        world->trace.expected = *options->expected;
}

struct seeded *seeded_new(struct emu *emu, const struct seeded_options *options, GError **error)
{
    struct world *world = create_world(emu->options.folder, error);

    if (!world)
        return nullptr;
    struct seeded *seeded = g_new(struct seeded, 1);
    *seeded = (struct seeded){.emu = emu,
                              .world = world,
                              .wall_deadline_ns =
                                  options->timeout_ns ? wall_now_ns() + options->timeout_ns : CLOCK_NEVER,
                              .input_pipe = -1,
                              .observer.packet_sent = on_packet_sent};
    begin_world(world, emu, options);
    if (!launch_prepare(seeded, error)) {
        seeded_free(seeded);
        return nullptr;
    }
    fabric_observe(emu->fabric, &seeded->observer);
    hazards_init(seeded);
    return emu->seeded = seeded;
}

void seeded_free(struct seeded *seeded)
{
    if (seeded->input_pipe >= 0)
        close(seeded->input_pipe);
    munmap(seeded->world, sizeof(*seeded->world));
    g_free(seeded);
}

/* A process has ended, with its descriptors closed, when its pidfd turns readable. */
static bool has_ended(const struct guest_process *process, int timeout_ms)
{
    int fd = (int)syscall(SYS_pidfd_open, process->real_pid, 0), ready;

    if (fd < 0)
        return errno == ESRCH;
    while ((ready = poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms)) < 0 && errno == EINTR)
        ;
    close(fd);
    return ready > 0;
}

static void bury_the_dead(struct world *world)
{
    for (uint32_t slot = 1; slot < world->process_end; slot++) {
        struct guest_process *process = &world->processes[slot];
        if (process->state == PROCESS_DOOMED)
            kill(process->real_pid, SIGKILL);
        else if (process->state != PROCESS_EXITING)
            continue;
        has_ended(process, -1);
        world_bury(world, process);
        /* The kernel's own may still be on its way. */
        raise(SIGCHLD);
        slot = 0; /* Its children may be doomed now. */
    }
}

/* A new watcher reaches the kernel only in the loop's next round, so quiet has to last for two. */
static void run_loop_until_quiet(uv_loop_t *loop)
{
    for (int quiet = 0; quiet < 2;) {
        uv_run(loop, UV_RUN_NOWAIT);
        quiet = poll(&(struct pollfd){uv_backend_fd(loop), POLLIN}, 1, 0) ? 0 : quiet + 1;
    }
}

static void serve(struct seeded *seeded)
{
    struct world *world = seeded->world;

    dma_settle(seeded);
    clock_set(seeded->emu->clock, world->called_ns);
    for (uint32_t i = 0; i < MIN(world->doorbell_count, WORLD_DOORBELLS); i++)
        hca_ring_doorbell(seeded->emu->hca, world->doorbells[i]);
    world->doorbell_count = 0;
    if (world->errand == ERRAND_ANYTHING)
        bury_the_dead(world);
    world->called_ns = CLOCK_NEVER;
    if (world->errand == ERRAND_ANYTHING)
        run_loop_until_quiet(server_loop(seeded->emu->server));
    else if (world->errand == ERRAND_CALLS)
        uv_run(server_loop(seeded->emu->server), UV_RUN_NOWAIT);
}

static enum seeded_state watch(struct seeded *seeded)
{
    uint64_t wall_ns = wall_now_ns();
    sigset_t pending;

    if (wall_ns < seeded->next_watch_ns)
        return SEEDED_GOING;
    seeded->next_watch_ns = wall_ns + WATCH_NS;
    sigpending(&pending);
    for (int number = 1; number < SIGRTMIN; number++)
        if (number != SIGCHLD && number != SIGPIPE && sigismember(&pending, number) == 1)
            return SEEDED_INTERRUPTED;
    return wall_ns < seeded->wall_deadline_ns ? SEEDED_GOING : SEEDED_TIMED_OUT;
}

/* Every other end of a process hands the baton over first. */
static void take_baton_from_dead_holder(struct world *world)
{
    uint32_t holder = world->holder;
    struct guest_process *process = &world->processes[world->threads[holder].process];

    if (holder == SERVER || !has_ended(process, 0) || world->holder != holder)
        return;
    if (process->state == PROCESS_LOADING) {
        process->state = PROCESS_EXITING;
        process->status = W_EXITCODE(LOADER_FAILURE, 0);
        world_call_server(world, ERRAND_ANYTHING);
    } else {
        world->verdict = WORLD_REFUSED;
        world->refused_thread = holder;
        g_strlcpy(world->refusal, "was killed from outside the run", sizeof(world->refusal));
    }
    baton_give(world, SERVER);
}

static void schedule_rechecks(struct world *world)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++) {
        struct guest_thread *thread = &world->threads[slot];
        if (thread->wait == WAIT_FILE || thread->wait == WAIT_SPIN)
            thread->due_ns = earliest(thread->due_ns, world->now_ns + RECHECK_NS);
    }
}

static enum seeded_state lend_baton(struct seeded *seeded, uint32_t slot)
{
    struct world *world = seeded->world;
    _Atomic uint32_t *baton = &world->threads[SERVER].baton;

    dma_settle(seeded);
    traps_set();
    baton_give(world, slot);
    while (!atomic_exchange(baton, 0)) {
        if (kernel(SYS_futex, baton, FUTEX_WAIT, 0, &(struct timespec){.tv_nsec = WATCH_NS}) != -ETIMEDOUT)
            continue;
        enum seeded_state state = watch(seeded);
        if (state != SEEDED_GOING)
            return state;
        take_baton_from_dead_holder(world);
    }
    return SEEDED_GOING;
}

static enum seeded_state pause_run(struct seeded *seeded)
{
    seeded->world->pause_ns = CLOCK_NEVER;
    return SEEDED_PAUSED;
}

static enum seeded_state run_guests(struct seeded *seeded, uint32_t first)
{
    enum seeded_state state = first == SERVER ? SEEDED_GOING : lend_baton(seeded, first);

    if (state == SEEDED_GOING && seeded->world->after_pause != NOT_PAUSED)
        return pause_run(seeded);
    return state == SEEDED_GOING ? watch(seeded) : state;
}

static enum seeded_state take_turn(struct seeded *seeded)
{
    struct world *world = seeded->world;
    struct clock *clock = seeded->emu->clock;
    uint32_t after_pause = world->after_pause;

    world->after_pause = NOT_PAUSED;
    if (after_pause != NOT_PAUSED)
        return run_guests(seeded, after_pause);
    if (world->verdict)
        return world->verdict == WORLD_REFUSED ? SEEDED_REFUSED : SEEDED_STUCK;

    if (world->input_reader != SERVER) {
        input_supply(seeded);
        return watch(seeded);
    }

    /* The models lag behind the guests, and take each call at the time when it was made. */
    if (clock_step(clock, earliest(world->now_ns, world->called_ns))) {
        seeded->models_have_run = true;
        return SEEDED_GOING;
    }
    if (world->called_ns != CLOCK_NEVER) {
        serve(seeded);
        seeded->models_have_run = true;
        return SEEDED_GOING;
    }
    if (seeded->models_have_run)
        schedule_rechecks(world);
    seeded->models_have_run = false;
    world->fabric_due_ns = clock_next_ns(clock);
    return run_guests(seeded, world_pick(world));
}

enum seeded_state seeded_run(struct seeded *seeded)
{
    enum seeded_state state = SEEDED_GOING;

    while (state == SEEDED_GOING && !seeded->is_over)
        state = take_turn(seeded);
    dma_settle(seeded);
    traps_lift();
    return state == SEEDED_GOING ? SEEDED_OVER : state;
}

void seeded_end(struct seeded *seeded)
{
    seeded->is_over = true;
}

bool seeded_signal(struct seeded *seeded, uint32_t host, int number)
{
    struct world *world = seeded->world;
    bool any = false;

    for (uint32_t slot = 1; slot < world->process_end; slot++) {
        struct guest_process *process = &world->processes[slot];
        if (process->state == PROCESS_FREE || (host != EVERY_HOST && process->host != host))
            continue;
        world_signal(world, process, nullptr, number, (struct signal_details){SI_USER});
        any = true;
    }
    return any;
}

void seeded_touch(struct seeded *seeded, uint32_t host, uint64_t within_ns)
{
    if (seeded)
        world_touch(seeded->world, host, clock_now_ns(seeded->emu->clock) + within_ns);
}

void seeded_wake_futex(struct seeded *seeded, uint32_t host, const void *word)
{
    for (uint32_t slot = 1; seeded && slot < seeded->world->thread_end; slot++) {
        struct guest_thread *thread = &seeded->world->threads[slot];

        /* Each has the arena at its own address. Futexes allow the spurious wakes that this may cause. */
        if (thread->wait == WAIT_FUTEX && thread->futex_shared &&
            seeded->world->processes[thread->process].host == host &&
            (thread->detail - (uintptr_t)word) % (uintptr_t)getpagesize() == 0) {
            thread->futex_bits = 0;
            thread->due_ns = 0;
        }
    }
}

void seeded_notify(struct seeded *seeded)
{
    if (seeded)
        world_wake(seeded->world, WAIT_FILE, EVERY_HOST);
}

uint64_t seeded_real_inode(const struct seeded *seeded, uint64_t number)
{
    uint64_t index = number - FIRST_VIRTUAL_INODE;

    return seeded && index < G_N_ELEMENTS(seeded->world->real_inodes) ? seeded->world->real_inodes[index]
                                                                      : number;
}

const struct trace *seeded_trace(const struct seeded *seeded)
{
    return &seeded->world->trace;
}

const char *seeded_code_files(const struct seeded *seeded)
{
    return seeded->world->code_files;
}
