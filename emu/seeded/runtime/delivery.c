/*
 * Entering and leaving a program's signal handlers. Its frames are laid out as the kernel's are, so that
 * unwinding, thread cancellation and debuggers work.
 */
#include "emu/seeded/runtime/calls.h"

enum {
    RED_ZONE_BYTES = 128,
    SYSCALL_INSTRUCTION_BYTES = 2,
    DIRECTION_FLAG = 0x400,
    XSAVE_ALIGNMENT = 64,
};

static size_t fpu_bytes(const ucontext_t *context)
{
    const char *legacy_end = (const char *)(context->uc_mcontext.fpregs + 1);
    const struct _fpx_sw_bytes *note = (const struct _fpx_sw_bytes *)(const void *)legacy_end - 1;

    return note->magic1 == FP_XSTATE_MAGIC1 ? note->extended_size : sizeof(*context->uc_mcontext.fpregs);
}

ucontext_t *context_copy(const ucontext_t *context, char *top)
{
    uintptr_t fpu = ((uintptr_t)top - fpu_bytes(context)) & ~(uintptr_t)(XSAVE_ALIGNMENT - 1);
    ucontext_t *copy = (ucontext_t *)((fpu - sizeof(siginfo_t) - CONTEXT_BYTES) & ~(uintptr_t)15);

    memcpy((void *)fpu, context->uc_mcontext.fpregs, fpu_bytes(context));
    memcpy(copy, context, CONTEXT_BYTES);
    copy->uc_mcontext.fpregs = (void *)fpu;
    return copy;
}

[[noreturn]] static void die_of(int number)
{
    pid_t real_pid = own_process()->real_pid, real_tid = self()->real_tid;

    kernel(SYS_rt_sigaction, number, &(struct signal_action){}, 0, SIGSET_BYTES);
    kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){SIGNAL_BIT(number)}, 0, SIGSET_BYTES);
    process_end(number);
    for (;;)
        kernel(SYS_tgkill, real_pid, real_tid, number);
}

static char *handler_stack(const ucontext_t *context, const struct signal_action *action)
{
    const stack_t *alternate = &local()->guest_stack;
    char *pointer = (char *)context->uc_mcontext.gregs[REG_RSP];

    if (action->flags & SA_ONSTACK && alternate->ss_size &&
        (uintptr_t)pointer - (uintptr_t)alternate->ss_sp > alternate->ss_size)
        return (char *)alternate->ss_sp + alternate->ss_size;
    return pointer - RED_ZONE_BYTES;
}

static void enter_handler(ucontext_t *context, const siginfo_t *info)
{
    struct signal_action *action = &own_process()->actions[info->si_signo - 1];
    greg_t *registers = context->uc_mcontext.gregs;
    struct local *own = local();

    record(STEP_SIGNAL, info->si_signo, 0);
    if (action->handler == (uintptr_t)SIG_DFL || action->handler == (uintptr_t)SIG_IGN)
        die_of(info->si_signo);
    note_work();

    ucontext_t *saved = context_copy(context, handler_stack(context, action));
    uint64_t *return_address = (uint64_t *)saved - 1;
    saved->uc_stack = own->guest_stack;
    memcpy(&saved->uc_sigmask, own->mask_is_saved ? &own->saved_mask : &self()->blocked, SIGSET_BYTES);
    own->mask_is_saved = false;
    *return_address = action->restorer;
    registers[REG_RDI] = info->si_signo;
    registers[REG_RSI] = (greg_t)memcpy((char *)saved + CONTEXT_BYTES, info, sizeof(*info));
    registers[REG_RDX] = (greg_t)saved;
    registers[REG_RAX] = 0;
    registers[REG_RSP] = (greg_t)return_address;
    registers[REG_RIP] = (greg_t)action->handler;
    registers[REG_EFL] &= ~(DIRECTION_FLAG | TRAP_FLAG);
    self()->blocked |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->si_signo));
    if (action->flags & SA_RESETHAND)
        action->handler = (uintptr_t)SIG_DFL;
}

static void settle_interruption(ucontext_t *context, const struct call *call, bool restart)
{
    greg_t *registers = context->uc_mcontext.gregs;

    if (!call || call->number == SYS_rt_sigreturn || registers[REG_RAX] != -ERESTARTSYS)
        return;
    registers[REG_RAX] = restart ? call->number : -EINTR;
    registers[REG_RIP] -= restart ? SYSCALL_INSTRUCTION_BYTES : 0;
}

void signals_deliver(ucontext_t *context, const struct call *call)
{
    siginfo_t info;

    while (signal_take(~self()->blocked, &info)) {
        if (signal_is_ignored(own_process(), info.si_signo))
            continue;
        settle_interruption(context, call, own_process()->actions[info.si_signo - 1].flags & SA_RESTART);
        /* These tell of the last trap, which may have been a step of ours. */
        context->uc_mcontext.gregs[REG_TRAPNO] = context->uc_mcontext.gregs[REG_ERR] = 0;
        enter_handler(context, &info);
    }
    settle_interruption(context, call, true);
    if (local()->mask_is_saved)
        self()->blocked = local()->saved_mask;
    local()->mask_is_saved = false;
    probe_soon();
}

long sys_sigreturn(struct call *call)
{
    mcontext_t *machine = &call->context->uc_mcontext;
    const ucontext_t *saved = (const ucontext_t *)machine->gregs[REG_RSP];

    memcpy(&self()->blocked, &saved->uc_sigmask, SIGSET_BYTES);
    memcpy(machine->fpregs, saved->uc_mcontext.fpregs, earliest(fpu_bytes(saved), fpu_bytes(call->context)));
    memcpy(machine->gregs, saved->uc_mcontext.gregs, sizeof(machine->gregs));
    return machine->gregs[REG_RAX];
}

void on_fault(int number, siginfo_t *info, void *context)
{
    if (info->si_code <= 0)
        refuse("got signal %d from outside the run", number);
    if (is_in_runtime(context)) {
        if (local()->on_fault)
            __builtin_longjmp(local()->on_fault, 1);
        die_of(number);
    }
    probe_abandon(context);
    if (number != SIGSEGV || info->si_code != SI_KERNEL || !emulate_instruction(context)) {
        if (self()->blocked & SIGNAL_BIT(number))
            die_of(number);
        enter_handler(context, info);
    }
    signals_deliver(context, nullptr);
}
