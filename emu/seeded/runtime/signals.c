/* A program's signal calls. Its masks and handlers exist only here: the kernel's are the runtime's own. */
#include "emu/seeded/runtime/calls.h"

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

static uint64_t pending_set(void)
{
    return self()->pending.set | own_process()->pending.set;
}

bool signal_is_waiting(void)
{
    return pending_set() & ~self()->blocked;
}

void signal_describe(int number, struct signal_details details, siginfo_t *info)
{
    *info = (siginfo_t){.si_signo = number, .si_code = details.code};
    info->si_pid = details.pid;
    info->si_uid = details.pid ? (uid_t)kernel(SYS_getuid) : 0;
    info->si_value.sival_ptr = (void *)details.value;
}

int signal_take(uint64_t set, siginfo_t *info)
{
    struct pending_signals *pending = self()->pending.set & set ? &self()->pending : &own_process()->pending;
    int number = __builtin_ffsll((long long)(pending->set & set));

    if (!number)
        return 0;
    if (pending->repeats[number - 1])
        pending->repeats[number - 1]--;
    else
        pending->set &= ~SIGNAL_BIT(number);
    signal_describe(number, pending->details[number - 1], info);
    return number;
}

void signals_mask_for_call(const uint64_t *set)
{
    if (!set)
        return;
    uint64_t blocked = *set & ~UNBLOCKABLE;
    local()->saved_mask = self()->blocked;
    local()->mask_is_saved = true;
    self()->blocked = blocked;
}

void signal_self(int number)
{
    world_signal(world, own_process(), self(), number, (struct signal_details){SI_USER, own_process()->pid});
}

long sys_sigaction(struct call *call)
{
    int number = (int)call->arg[0];

    if (number < 1 || number > WORLD_SIGNALS || (call->arg[1] && SIGNAL_BIT(number) & UNBLOCKABLE))
        return -EINVAL;
    struct signal_action *action = &own_process()->actions[number - 1], old = *action;
    if (call->arg[1]) {
        *action = *(const struct signal_action *)call->arg[1];
        action->mask &= ~UNBLOCKABLE;
        if (signal_is_ignored(own_process(), number)) {
            own_process()->pending.set &= ~SIGNAL_BIT(number);
            self()->pending.set &= ~SIGNAL_BIT(number);
        }
    }
    if (call->arg[2])
        *(struct signal_action *)call->arg[2] = old;
    return 0;
}

long sys_sigprocmask(struct call *call)
{
    uint64_t old = self()->blocked;

    if (call->arg[1]) {
        uint64_t set = *(const uint64_t *)call->arg[1] & ~UNBLOCKABLE;
        int how = (int)call->arg[0];
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        self()->blocked = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
    }
    if (call->arg[2])
        *(uint64_t *)call->arg[2] = old;
    return 0;
}

long sys_sigpending(struct call *call)
{
    *(uint64_t *)call->arg[0] = pending_set() & self()->blocked;
    return 0;
}

long sys_sigsuspend(struct call *call)
{
    if (call->number != SYS_pause)
        signals_mask_for_call((const uint64_t *)call->arg[0]);
    while (!wait_once(WAIT_SIGNAL, 0, CLOCK_NEVER))
        ;
    return -EINTR;
}

long sys_sigtimedwait(struct call *call)
{
    uint64_t set = *(const uint64_t *)call->arg[0];
    const struct timespec *timeout = (const struct timespec *)call->arg[2];
    siginfo_t info;
    long result;

    if (!timespec_is_valid(timeout))
        return -EINVAL;
    uint64_t deadline_ns = deadline_of(CLOCK_MONOTONIC, timeout, false);
    self()->awaited = set;
    while (!(result = signal_take(set, &info)) && !(result = wait_once(WAIT_SIGNAL, 0, deadline_ns)))
        ;
    self()->awaited = 0;
    if (result > 0 && call->arg[1])
        *(siginfo_t *)call->arg[1] = info;
    return result == -ETIMEDOUT ? -EAGAIN : result;
}

long sys_sigaltstack(struct call *call)
{
    stack_t old = local()->guest_stack;

    if ((uintptr_t)call->context->uc_mcontext.gregs[REG_RSP] - (uintptr_t)old.ss_sp < old.ss_size)
        old.ss_flags = SS_ONSTACK;
    if (call->arg[0]) {
        const stack_t *wanted = (const stack_t *)call->arg[0];
        local()->guest_stack = wanted->ss_flags & SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE} : *wanted;
    }
    if (call->arg[1])
        *(stack_t *)call->arg[1] = old;
    return 0;
}

static long send_signal(struct guest_process *process, struct guest_thread *thread, long number, int code,
                        uint64_t value)
{
    if ((unsigned)number > WORLD_SIGNALS)
        return -EINVAL;
    if (!process)
        return -ESRCH;
    if ((int)number)
        world_signal(world, process, thread, (int)number,
                     (struct signal_details){code, own_process()->pid, value});
    return 0;
}

long sys_kill(struct call *call)
{
    pid_t pid = (pid_t)call->arg[0], group = pid ? -pid : own_process()->group;
    long result = -ESRCH;

    if (pid > 0)
        return send_signal(world_find_process(world, pid), nullptr, call->arg[1], SI_USER, 0);
    for (uint32_t slot = 1; slot < world->process_end; slot++) {
        struct guest_process *process = &world->processes[slot];
        bool meant = pid == -1 ? process != own_process() && process->host == own_process()->host
                               : process->group == group;
        if (process->state != PROCESS_FREE && meant)
            result = send_signal(process, nullptr, call->arg[1], SI_USER, 0);
    }
    return result;
}

static long send_to_thread(long tid, long number, int code, uint64_t value)
{
    struct guest_thread *thread = world_find_thread(world, (pid_t)tid);

    return send_signal(thread ? &world->processes[thread->process] : nullptr, thread, number, code, value);
}

long sys_tgkill(struct call *call)
{
    const long *arg = call->arg + (call->number == SYS_tgkill);

    return send_to_thread(arg[0], arg[1], SI_TKILL, 0);
}

long sys_sigqueue(struct call *call)
{
    bool to_thread = call->number == SYS_rt_tgsigqueueinfo;
    const long *arg = call->arg + to_thread;
    const siginfo_t *info = (const siginfo_t *)arg[2];
    uint64_t value = (uintptr_t)info->si_value.sival_ptr;

    if (to_thread)
        return send_to_thread(arg[0], arg[1], info->si_code, value);
    return send_signal(world_find_process(world, (pid_t)arg[0]), nullptr, arg[1], info->si_code, value);
}
