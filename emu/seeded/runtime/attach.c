/* Takes a new program into the run, before any other constructor. */
#include "emu/seeded/runtime/runtime.h"
#include "emu/server/protocol.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Far below what the kernel hands out, and where the sanitizers allow a program to map. */
#define WORLD_ADDRESS ((void *)0x7e9000000000)

enum {
    HAS_RESTORER = 0x04000000,
    LOADER_STACK_BYTES = 64 * 1024
};

struct world *world;
struct local *locals[WORLD_THREADS];
static struct local *free_locals;

/* The linker's names for the bounds of this library's code. */
extern const char __ehdr_start[], __etext[];

struct local *local_new(void)
{
    struct local *fresh = free_locals;

    if (fresh) {
        free_locals = fresh->next_free;
    } else {
        long address =
            kernel(SYS_mmap, 0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (address < 0)
            return nullptr;
        fresh = (struct local *)address;
    }
    *fresh = (struct local){.server_fd = -1, .guest_stack.ss_flags = SS_DISABLE};
    return fresh;
}

void local_free(struct local *unused)
{
    unused->next_free = free_locals;
    free_locals = unused;
}

bool is_in_runtime(const ucontext_t *context)
{
    const char *code = (const char *)context->uc_mcontext.gregs[REG_RIP];
    uintptr_t depth = (uintptr_t)context->uc_mcontext.gregs[REG_RSP] - (uintptr_t)context->uc_stack.ss_sp;

    return depth <= context->uc_stack.ss_size || (code >= __ehdr_start && code < __etext);
}

void take_signal(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct signal_action action = {(uintptr_t)handler, SA_SIGINFO | SA_ONSTACK | SA_RESTART | HAS_RESTORER,
                                   (uintptr_t)__restore_rt, SIGNAL_BIT(PROBE_SIGNAL)};

    kernel(SYS_rt_sigaction, number, &action, 0, SIGSET_BYTES);
}

void thread_arm(struct local *own)
{
    kernel(SYS_sigaltstack, &((stack_t){.ss_sp = own, .ss_size = STACK_BYTES}));
    if (kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, stubs_start,
               stubs_end - stubs_start))
        refuse("needs syscall user dispatch, which came with Linux 5.11");
    probes_create(own);
}

static const char *find_variable(char **environment, const char *name)
{
    size_t length = strlen(name);

    for (; *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return nullptr;
}

static uintptr_t find_auxiliary(char **environment, uint64_t type)
{
    while (*environment++)
        ;
    for (const Elf64_auxv_t *entry = (const void *)environment; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

static struct world *map_world(const char *folder)
{
    long parent = kernel(SYS_open, folder, O_PATH);
    long fd = kernel(SYS_openat, parent, WORLD_FILE, O_RDWR);
    long address = kernel(SYS_mmap, WORLD_ADDRESS, sizeof(*world), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_FIXED_NOREPLACE, fd);

    kernel(SYS_close, fd);
    kernel(SYS_close, parent);
    return address < 0 ? nullptr : (struct world *)address;
}

static void forget_last_program(struct guest_process *process)
{
    uint32_t slot = self()->process;

    for (uint32_t i = 1; i < world->thread_end; i++)
        if (world->threads[i].process == slot && i != world->holder)
            world->threads[i].process = SERVER;
    for (uint32_t i = 0; i < world->timer_end; i++)
        if (world->timers[i].process == slot && world->timers[i].kind != TIMER_INTERVAL)
            world->timers[i].process = SERVER;
    for (int i = 0; i < WORLD_SIGNALS; i++)
        if (process->actions[i].handler != (uintptr_t)SIG_IGN)
            process->actions[i] = (struct signal_action){};
    process->signalfd_set = 0;
    process->space = ++world->last_space;
    if (process->state == PROCESS_LOADING)
        process->state = PROCESS_RUNNING;
    self()->tid = process->pid;
    self()->real_tid = process->real_pid;
    world_release_parent(world, process);
}

static void take_name(struct guest_process *process, char **environment)
{
    const char *path = (const char *)find_auxiliary(environment, AT_EXECFN), *slash = strrchr(path, '/');
    const char *host = find_variable(environment, ENV_HOST);

    snprintf(process->name, sizeof(process->name), "%s", slash ? slash + 1 : path);
    if (!host)
        return;
    for (process->host = 0; *host >= '0' && *host <= '9'; host++)
        process->host = 10 * process->host + (uint32_t)(*host - '0');
}

static void note_loaded_code(char **environment)
{
    note_code_file((const char *)find_auxiliary(environment, AT_EXECFN));
    note_code_file("/proc/self/exe");
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        note_code_file(library->l_name);
}

static void take_signals(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};

    for (size_t i = 0; i < COUNT_OF(faults); i++)
        take_signal(faults[i], on_fault);
    take_signal(SIGSYS, on_system_call);
    take_signal(SIGTRAP, on_step);
    take_signal(PROBE_SIGNAL, on_probe);
    kernel(SYS_rt_sigaction, SIGPIPE, &((struct signal_action){(uintptr_t)SIG_IGN}), 0, SIGSET_BYTES);
    kernel(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){}, 0, SIGSET_BYTES);
}

static long join(long argument)
{
    char **argv = ((char ***)argument)[0], **environment = ((char ***)argument)[1];
    struct guest_process *process = own_process();

    forget_last_program(process);
    take_name(process, environment);
    note_loaded_code(environment);
    alias_apply_to_program(argv, environment, (char *)find_auxiliary(environment, AT_EXECFN));
    fill_random((void *)find_auxiliary(environment, AT_RANDOM), 16);
    patch_vdso((const void *)find_auxiliary(environment, AT_SYSINFO_EHDR));
    /* For `replay --stop-at`. The user id remains the boundary. */
    kernel(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    take_signals();
    processor_identify();
    trap_instructions(true);
    announce_io();
    return (long)(rng_next(&world->entropy) << 8);
}

/* Programs send uninitialised bytes, so what the loader left on the stack must not vary either. */
[[gnu::noinline]] static void scrub_stack(void)
{
    char used[LOADER_STACK_BYTES];

    memset(used, 0, sizeof(used));
    __asm__ volatile("" : : "r"(used) : "memory");
}

[[gnu::constructor]] static void attach(int argc, char **argv, char **environment)
{
    const char *folder = find_variable(environment, ENV_SEEDED);

    if (!folder)
        return;
    world = map_world(folder);
    struct local *own = local_new();
    if (!world || !own) {
        static const char complaint[] = "fauxband: cannot join the seeded run\n";
        kernel(SYS_write, 2, complaint, sizeof(complaint) - 1);
        kernel(SYS_exit_group, 125);
    }
    /* Whoever called exec held the baton, and kept it. */
    locals[world->holder] = own;
    long stack_guard = run_on_stack(join, (long)(char **[]){argv, environment}, call_stack(own));
    /* No function that checks the guard is under way yet: neither the loader nor this library has one. */
    __asm__ volatile("mov %0, %%fs:0x28" : : "r"(stack_guard));
    /* Nor has anything been mangled with the pointer guard, unless libc has started before us after all. */
    if (!environ)
        __asm__ volatile("mov %0, %%fs:0x30" : : "r"(rng_next(&world->entropy)));
    thread_arm(own);
    scrub_stack();
}
