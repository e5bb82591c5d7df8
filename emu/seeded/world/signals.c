/* Signals between guests never reach the kernel: they are queued here, and the target takes them in turn. */
#include "emu/seeded/world/world.h"

#include <signal.h>
#include <sys/wait.h>

#define HARMLESS_SIGNALS                                                                                     \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define STOP_SIGNALS (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

enum {
    FIRST_QUEUED_SIGNAL = 32,
    STATUS_CONTINUED = 0xffff
};

bool signal_is_ignored(const struct guest_process *process, int number)
{
    uint64_t handler = process->actions[number - 1].handler;

    return handler == (uintptr_t)SIG_IGN ||
           (handler == (uintptr_t)SIG_DFL && SIGNAL_BIT(number) & HARMLESS_SIGNALS);
}

static void enqueue(struct world *world, struct guest_process *process, struct guest_thread *target,
                    int number, struct signal_details details)
{
    struct pending_signals *pending = target ? &target->pending : &process->pending;
    uint64_t bit = SIGNAL_BIT(number);
    struct guest_thread *taker = nullptr;
    bool wanted = !signal_is_ignored(process, number);

    for (uint32_t slot = 1; slot < world->thread_end && !taker; slot++) {
        struct guest_thread *thread = &world->threads[slot];
        if (thread->process != process_slot(world, process) || (target && thread != target))
            continue;
        wanted |= ((thread->blocked | thread->awaited) & bit) != 0;
        if (!(thread->blocked & bit) || thread->awaited & bit)
            taker = thread;
    }
    if (!wanted)
        return;
    if (!(pending->set & bit))
        pending->details[number - 1] = details;
    else if (number >= FIRST_QUEUED_SIGNAL && details.code != SI_TIMER)
        pending->repeats[number - 1]++;
    pending->set |= bit;
    if (taker && taker->wait != WAIT_STALL)
        taker->due_ns = 0;
    if (process->signalfd_set & bit)
        world_wake(world, WAIT_FILE, process->host);
}

struct signal_details child_details(pid_t pid, int status)
{
    if (WIFEXITED(status))
        return (struct signal_details){CLD_EXITED, pid, (uint64_t)WEXITSTATUS(status)};
    if (WIFSIGNALED(status))
        return (struct signal_details){CLD_KILLED, pid, (uint64_t)WTERMSIG(status)};
    if (WIFSTOPPED(status))
        return (struct signal_details){CLD_STOPPED, pid, (uint64_t)WSTOPSIG(status)};
    return (struct signal_details){CLD_CONTINUED, pid, SIGCONT};
}

void world_signal_parent(struct world *world, struct guest_process *child)
{
    struct guest_process *parent = &world->processes[child->parent];
    bool ended = WIFEXITED(child->status) || WIFSIGNALED(child->status);

    if (child->parent == SERVER)
        return;
    child->status_is_news = true;
    world_wake(world, WAIT_CHILD, EVERY_HOST);
    if (ended || !(parent->actions[SIGCHLD - 1].flags & SA_NOCLDSTOP))
        enqueue(world, parent, nullptr, SIGCHLD, child_details(child->pid, child->status));
}

static void change_state(struct world *world, struct guest_process *process, enum process_state state,
                         int status)
{
    process->state = state;
    process->status = status;
    world->turn_ends_ns = 0;
    if (state == PROCESS_DOOMED)
        world_call_server(world, ERRAND_ANYTHING);
    else
        world_signal_parent(world, process);
}

void world_signal(struct world *world, struct guest_process *process, struct guest_thread *thread, int number,
                  struct signal_details details)
{
    bool stops =
        SIGNAL_BIT(number) & STOP_SIGNALS && process->actions[number - 1].handler == (uintptr_t)SIG_DFL;

    if (process->state > PROCESS_STOPPED)
        return;
    if (number == SIGCONT && process->state == PROCESS_STOPPED)
        change_state(world, process, PROCESS_RUNNING, STATUS_CONTINUED);
    if (number == SIGKILL)
        change_state(world, process, PROCESS_DOOMED, SIGKILL);
    else if (stops)
        change_state(world, process, PROCESS_STOPPED, W_STOPCODE(number));
    else
        enqueue(world, process, thread, number, details);
}

static void fire(struct world *world, struct guest_timer *timer)
{
    struct guest_process *process = &world->processes[timer->process];
    uint64_t count = timer->interval_ns ? 1 + (world->now_ns - timer->due_ns) / timer->interval_ns : 1;

    timer->due_ns = timer->interval_ns ? timer->due_ns + count * timer->interval_ns : CLOCK_NEVER;
    world_progress(world);
    if (timer->kind == TIMER_DESCRIPTOR) {
        timer->expirations += count;
        world_wake(world, WAIT_FILE, process->host);
    } else if (timer->signal) {
        timer->expirations = count;
        world_signal(
            world, process, world_find_thread(world, timer->tid), timer->signal,
            (struct signal_details){timer->kind == TIMER_POSIX ? SI_TIMER : SI_KERNEL, 0, timer->value});
    }
}

uint64_t world_fire_timers(struct world *world)
{
    uint64_t next_ns = CLOCK_NEVER;

    for (uint32_t slot = 0; slot < world->timer_end; slot++) {
        struct guest_timer *timer = &world->timers[slot];
        if (timer->process == SERVER)
            continue;
        if (timer->due_ns <= world->now_ns)
            fire(world, timer);
        next_ns = earliest(next_ns, timer->due_ns);
    }
    return next_ns;
}
