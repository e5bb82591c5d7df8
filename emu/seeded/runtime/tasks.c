/* Threads and processes: their beginning, their end, and waiting for it. */
#include "emu/seeded/runtime/calls.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TID_FLAGS (CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)
#define KNOWN_FLAGS                                                                                          \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS |       \
     CLONE_VFORK | CLONE_DETACHED | TID_FLAGS | CSIGNAL)

struct clone_request {
    unsigned long flags, stack;
    int *parent_tid, *child_tid;
    unsigned long tls;
};

void thread_begin(uint32_t slot, ucontext_t *context)
{
    baton_await(world, slot);
    thread_arm(local());
    context->uc_stack = (stack_t){.ss_sp = local(), .ss_size = STACK_BYTES};
    signals_deliver(context, nullptr);
    kernel_resume(context);
}

static struct clone_request read_request(const struct call *call)
{
    if (call->number == SYS_fork)
        return (struct clone_request){SIGCHLD};
    if (call->number == SYS_vfork)
        return (struct clone_request){CLONE_VM | CLONE_VFORK | SIGCHLD};
    return (struct clone_request){(unsigned long)call->arg[0], (unsigned long)call->arg[1],
                                  (int *)call->arg[2], (int *)call->arg[3], (unsigned long)call->arg[4]};
}

/* The child leaves through a copy of this call's frame, on a stack of its own. */
static long start_child(const struct call *call, const struct clone_request *request,
                        struct guest_thread *child)
{
    uint32_t slot = (uint32_t)(child - world->threads);
    struct local *own = locals[slot] = local_new();

    if (!own)
        return -ENOMEM;
    ucontext_t *context = context_copy(call->context, (char *)own + STACK_BYTES);
    context->uc_mcontext.gregs[REG_RAX] = 0;
    if (request->stack)
        context->uc_mcontext.gregs[REG_RSP] = (greg_t)request->stack;
    if (request->flags & CLONE_CHILD_CLEARTID)
        own->clear_tid = request->child_tid;
    if (!(request->flags & CLONE_THREAD))
        own->guest_stack = local()->guest_stack;
    child->blocked = self()->blocked;

    /* A forked child takes the id with it in its copy of memory. */
    bool sets_tid = request->flags & CLONE_CHILD_SETTID;
    int parents_value = sets_tid ? *request->child_tid : 0;
    if (sets_tid)
        *request->child_tid = child->tid;
    long real_tid =
        kernel_clone(request->flags & ~(unsigned long)(TID_FLAGS | CLONE_VFORK), context, request->tls, slot);
    if (sets_tid && !(request->flags & CLONE_VM))
        *request->child_tid = parents_value;
    if (real_tid < 0 || !(request->flags & CLONE_VM))
        local_free(own);
    return real_tid;
}

static void await_exec(const struct guest_process *child, struct local *borrowed)
{
    pid_t pid = child->pid;

    while (child->pid == pid && child->holds_parent)
        park(WAIT_VFORK, (uint64_t)pid, CLOCK_NEVER);
    local_free(borrowed);
}

long sys_clone(struct call *call)
{
    struct clone_request request = read_request(call);
    bool is_thread = request.flags & CLONE_THREAD;

    if (request.flags & ~(unsigned long)KNOWN_FLAGS)
        refuse("calls clone with flags 0x%lx", request.flags & ~(unsigned long)KNOWN_FLAGS);
    struct guest_thread *child =
        is_thread ? world_add_thread(world, self()->process) : world_add_process(world, self()->process);
    if (!child)
        refuse("needs more than the %d threads or %d processes of a seeded run", WORLD_THREADS,
               WORLD_PROCESSES);

    struct guest_process *process = &world->processes[child->process];
    long real_tid = start_child(call, &request, child);
    pid_t tid = child->tid;
    if (real_tid < 0) {
        child->process = SERVER;
        if (!is_thread)
            process->state = PROCESS_FREE;
        return real_tid;
    }
    child->real_tid = (pid_t)real_tid;
    if (request.flags & CLONE_PARENT_SETTID)
        *request.parent_tid = tid;
    if (is_thread)
        return tid;
    process->real_pid = (pid_t)real_tid;
    if (request.flags & CLONE_VM)
        process->space = own_process()->space;
    process->holds_parent = request.flags & CLONE_VFORK && request.flags & CLONE_VM;
    if (process->holds_parent)
        await_exec(process, locals[child - world->threads]);
    return tid;
}

long sys_set_tid_address(struct call *call)
{
    local()->clear_tid = (int *)call->arg[0];
    return self()->tid;
}

void process_end(int status)
{
    own_process()->status = status;
    own_process()->state = PROCESS_EXITING;
    world_call_server(world, ERRAND_ANYTHING);
    baton_give(world, SERVER);
}

long sys_exit_group(struct call *call)
{
    record(STEP_CALL, call->number, (uint64_t)call->arg[0] & 0xff);
    process_end(W_EXITCODE((int)call->arg[0] & 0xff, 0));
    return kernel(SYS_exit_group, call->arg[0]);
}

static bool is_last_thread(void)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        if (slot != world->holder && world->threads[slot].process == self()->process)
            return false;
    return true;
}

long sys_exit(struct call *call)
{
    struct local *own = local();

    if (is_last_thread())
        return sys_exit_group(call);
    record(STEP_CALL, call->number, 0);
    if (own->clear_tid) {
        *own->clear_tid = 0;
        futex_wake((uintptr_t)own->clear_tid, INT_MAX, FUTEX_BITSET_MATCH_ANY, false);
    }
    kernel(SYS_timer_delete, own->slow_probe);
    kernel(SYS_timer_delete, own->quick_probe);
    local_free(own);
    world_touch(world, own_process()->host, 0);
    self()->process = SERVER;
    world->holder = world_pick(world);
    kernel_exit_thread(&self()->baton, call->arg[0]);
}

static bool has_news(const struct guest_process *child, long options)
{
    if (child->state == PROCESS_ZOMBIE)
        return options & WEXITED;
    return child->status_is_news && child->state <= PROCESS_STOPPED &&
           options & (child->state == PROCESS_STOPPED ? WSTOPPED : WCONTINUED);
}

/* `selector` is as for waitpid(). Returns the child's pid, 0 or a negative errno. */
static long await_child(struct call *call, pid_t selector, long options, int *status)
{
    pid_t group = selector ? -selector : own_process()->group;

    for (;;) {
        bool any = false;
        for (uint32_t slot = 1; slot < world->process_end; slot++) {
            struct guest_process *child = &world->processes[slot];
            if (child->state == PROCESS_FREE || child->parent != self()->process ||
                (selector > 0 ? child->pid != selector : selector != -1 && child->group != group))
                continue;
            any = true;
            if (!has_news(child, options))
                continue;
            *status = child->status;
            child->status_is_news = options & WNOWAIT;
            if (child->state == PROCESS_ZOMBIE && !(options & WNOWAIT)) {
                kernel(SYS_wait4, child->real_pid, 0, __WALL);
                child->state = PROCESS_FREE;
            }
            return child->pid;
        }
        if (!any)
            return -ECHILD;
        if (options & WNOHANG) {
            call->consequence = CALL_IDLE;
            return 0;
        }
        if (wait_once(WAIT_CHILD, (uint64_t)selector, CLOCK_NEVER))
            return -ERESTARTSYS;
    }
}

long sys_wait4(struct call *call)
{
    int status = 0;
    long pid = await_child(call, (pid_t)call->arg[0], call->arg[2] | WEXITED, &status);

    if (pid > 0 && call->arg[1])
        *(int *)call->arg[1] = status;
    if (pid > 0 && call->arg[3])
        *(struct rusage *)call->arg[3] = (struct rusage){};
    return pid;
}

long sys_waitid(struct call *call)
{
    idtype_t type = (idtype_t)call->arg[0];
    pid_t id = (pid_t)call->arg[1];
    siginfo_t *info = (siginfo_t *)call->arg[2];
    int status = 0;

    if (type != P_ALL && type != P_PID && type != P_PGID)
        return -EINVAL;
    long pid = await_child(call, type == P_ALL ? -1 : type == P_PID ? id : -id, call->arg[3], &status);
    if (pid < 0 || !info)
        return pid < 0 ? pid : 0;
    *info = (siginfo_t){};
    if (pid)
        signal_describe(SIGCHLD, child_details((pid_t)pid, status), info);
    return 0;
}
