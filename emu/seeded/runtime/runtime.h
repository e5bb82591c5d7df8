/*
 * The library that is preloaded into each guest of a seeded run. The kernel hands it every system call, which
 * it passes on, emulates or refuses. It runs on stacks of its own, so that real ids never lie about in a
 * guest's memory, and uses only those parts of libc that make no system call.
 */
#pragma once

#include "emu/seeded/world/world.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <ucontext.h>

#define EXPORTED [[gnu::visibility("default")]]
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define VIRTUAL_MEMORY_BYTES (UINT64_C(16) << 30)

enum {
    PAGE_BYTES = 4096,
    STACK_BYTES = 256 * 1024,
    SIGNAL_FRAME_BYTES = 16 * 1024,
    VIRTUAL_CPUS = 4,
    TSC_TICKS_PER_NS = 2,
    /* The kernel's own number for "EINTR, unless the handler has SA_RESTART". */
    ERESTARTSYS = 512,
    PROBE_SIGNAL = 64,
    /* Where the kernel's ucontext ends, and what it takes for a set of signals. */
    SIGSET_BYTES = 8,
    CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask) + SIGSET_BYTES,
    TRAP_FLAG = 0x100,
};

/* What a call has meant to the rest of the run. */
enum consequence {
    CALL_PRIVATE, /* Nothing: it takes no time, so libraries and locales do not sway the schedule. */
    CALL_IDLE,    /* It looked for something, in vain. */
    CALL_EVENT,
};

struct call {
    long number, arg[6];
    ucontext_t *context;
    enum consequence consequence;
    uint64_t content; /* Goes into the digest beside the result. */
    bool has_waited;
};

/* A thread's private state. It lies at the foot of the thread's stack in the runtime. */
struct local {
    struct local *next_free;
    int *clear_tid;
    int server_fd;
    bool is_setting_up;  /* By its last call to the server. */
    long *awaited_fd;    /* In the call that it is blocked in, or nullptr. */
    long borrowed_fd;    /* What took the place of that when another thread closed it, or 0. */
    stack_t guest_stack; /* What the program gave to sigaltstack(). */
    uint64_t saved_mask; /* While a call has put another in force. */
    bool mask_is_saved;
    void **on_fault; /* Where a bad pointer in a call leads. */

    uint64_t entries, private_calls;
    uint64_t idle_budget;
    uint64_t clock_key, clock_reads, clock_since_ns;
    bool has_worked;

    int slow_probe, quick_probe;
    unsigned quick_probes_left;
    uint64_t probed_entries, computing_since_ns;
};

extern struct world *world;
extern struct local *locals[WORLD_THREADS];

static inline struct guest_thread *self(void)
{
    return &world->threads[world->holder];
}

static inline struct guest_process *own_process(void)
{
    return &world->processes[self()->process];
}

static inline struct local *local(void)
{
    return locals[world->holder];
}

/* Below the place of a signal's frame, whose gaps the kernel leaves as they are and guests get to see. */
static inline void *call_stack(struct local *own)
{
    return (char *)own + STACK_BYTES - SIGNAL_FRAME_BYTES;
}

/* stubs.c: with kernel_call(), the only code whose system calls reach the kernel. */

/* The child calls thread_begin(slot, stack) on `stack`. */
long kernel_clone(unsigned long flags, void *stack, unsigned long tls, uint32_t slot);
/* Gives the baton away and ends the thread, without touching a stack that the next holder may reuse. */
[[noreturn]] void kernel_exit_thread(_Atomic uint32_t *baton, long status);
[[noreturn]] void kernel_resume(ucontext_t *context);
void __restore_rt(void); // Debuggers know a signal frame by this name.
long run_on_stack(long (*function)(long), long argument, void *stack);
extern const char stubs_start[], stubs_end[];

/* attach.c */
struct local *local_new(void);
void local_free(struct local *unused);
/* Sets up what a new thread or process does not inherit. */
void thread_arm(struct local *own);
bool is_in_runtime(const ucontext_t *context);
void take_signal(int number, void (*handler)(int, siginfo_t *, void *));

/* baton.c */
void park(enum wait_kind wait, uint64_t detail, uint64_t due_ns);
/* One round of a blocking call. Returns 0 to look again, -ETIMEDOUT or -EINTR. */
long wait_once(enum wait_kind wait, uint64_t detail, uint64_t deadline_ns);
void spend(uint64_t cost_ns);
void note_work(void);
/* A descriptor that others may be waiting on has changed. */
void announce_io(void);
void record(enum step_kind kind, int64_t what, uint64_t outcome);
void conclude(const struct call *call, long result);
void notice_clock_read(uint64_t key);
/* For entries that are no trap: calls the function on the runtime's stack. */
void run_in_runtime(long (*function)(long), long argument);
/* Stops the run. The text follows the name of the program. */
[[noreturn, gnu::format(printf, 1, 2)]] void refuse(const char *format, ...);

/* dispatch.c */
void on_system_call(int number, siginfo_t *info, void *context);
long pass(struct call *call);

/* clocks.c */
void patch_vdso(const void *image);
uint64_t timespec_ns(const struct timespec *time);
struct timespec ns_timespec(uint64_t ns);
uint64_t timeval_ns(const struct timeval *time);
struct timeval ns_timeval(uint64_t ns);
bool timespec_is_valid(const struct timespec *time);
uint64_t clock_reading_ns(long clock);
uint64_t deadline_after(uint64_t delay_ns);
/* `time` may be nullptr, for never. */
uint64_t deadline_of(long clock, const struct timespec *time, bool absolute);
uint64_t time_left_ns(uint64_t deadline_ns);

/* processor.c */
/* Call it before instructions are trapped. */
void processor_identify(void);
void clear_vector_registers(void);
void trap_instructions(bool trapped);
/* Carries out the rdtsc or cpuid that has trapped. Returns false if the fault is the program's. */
bool emulate_instruction(ucontext_t *context);

/* signals.c and delivery.c */
bool signal_is_waiting(void);
/* Takes the lowest pending signal of the set, or returns 0. */
int signal_take(uint64_t set, siginfo_t *info);
void signal_describe(int number, struct signal_details details, siginfo_t *info);
/* Blocks just these signals until the call returns. `set` may be nullptr. */
void signals_mask_for_call(const uint64_t *set);
void signal_self(int number);
/* Sends the thread into any handlers that are due. `call` is the one that is returning, or nullptr. */
void signals_deliver(ucontext_t *context, const struct call *call);
void on_fault(int number, siginfo_t *info, void *context);
/* Copies a context below `top`, with its floating-point state. Leaves room for a siginfo after it. */
ucontext_t *context_copy(const ucontext_t *context, char *top);

/* tasks.c */
[[noreturn]] void thread_begin(uint32_t slot, ucontext_t *context);
/* Call it last before the process ends. */
void process_end(int status);

/* timers.c and descriptors.c */
struct guest_timer *timer_find(enum timer_kind kind, long id);
void descriptors_refresh(void);
/* As wait_once(), for a call on one descriptor, which goes on even if another thread closes that. */
long wait_on_descriptor(struct call *call, uint64_t deadline_ns);
/* Ends what that may have kept open. */
void descriptor_return(void);
bool is_signalfd(long fd);
long signalfd_read(void *buffer, size_t bytes);
long futex_wake(uint64_t address, long count, uint32_t bits, bool shared);

/* io.c */
/* Repeats `attempt` until it does not say -EAGAIN, if `fd` blocks. `timeout` is SO_RCVTIMEO or the like, or 0
 * not to wait. */
long when_ready(struct call *call, long (*attempt)(struct call *call), int timeout);
/* Makes the call with O_NONBLOCK set on its descriptor. */
long pass_without_blocking(struct call *call);

/* addresses.c */
struct sockaddr_un;
/* AF_INET or AF_INET6 for a socket that stands in for one, else 0. */
int socket_family(long fd);
void socket_set_family(long fd, int family);
/* TCP accepts one write after the peer has closed. Returns whether this is that one. */
bool socket_forgives_write(long fd);
long socket_bind(long fd, const void *address, size_t bytes);
/* Gives an Internet socket a port if it has none. `destination` is nullptr for one that is to listen. */
long socket_ensure_bound(long fd, const struct sockaddr_un *destination);
bool address_is_servers(const struct sockaddr_un *real, long bytes);
/* Returns the length of `real`, or a negative errno. */
long address_to_reach(long fd, const void *address, size_t bytes, struct sockaddr_un *real);
/* Turns the name of one host's port into that of the wildcard's. Returns false if it is no such name. */
bool address_widen(struct sockaddr_un *real);
void address_to_guest(long fd, const struct sockaddr_un *real, size_t real_bytes, void *address,
                      unsigned *bytes);

/* sockets.c */
void socket_count_bytes(long fd, bool sent, long bytes);

/* alias.c */
/* Each rewrites in place wherever the text names the run's folder. */
void alias_apply(char *text, size_t bytes);
void alias_undo(char *text, size_t bytes);
/* To all that a new program has been told. */
void alias_apply_to_program(char **argv, char **environment, char *path);

/* paths.c, stand_ins.c, metadata.c and identity.c */
/* What follows `folder` in the path, or nullptr. */
const char *below(const char *path, const char *folder);
/* Takes "/NUMBER" from the path. Returns -1 if that is not how it starts. */
pid_t take_number(const char **path);
/* Returns a descriptor or a negative errno, or -ENOSYS if the real file will do. */
long open_stand_in(const char *path, int flags);
/* The number by which guests know the file. */
uint64_t inode_number(uint64_t device, uint64_t inode, unsigned mode);
const char *path_translate(const char *path, char buffer[PATH_MAX]);
/* For the replay file, which has a hash of each program and library. */
void note_code_file(const char *path);
void fill_random(void *buffer, size_t bytes);

/* spin.c */
void probes_create(struct local *own);
void probe_soon(void);
void on_probe(int number, siginfo_t *info, void *context);
void on_step(int number, siginfo_t *info, void *context);
void probe_abandon(ucontext_t *context);

/* decode.c */
enum instruction_kind {
    INSTRUCTION_UNKNOWN,
    INSTRUCTION_HARMLESS, /* It changes only the general registers and the flags. */
    INSTRUCTION_STORE,    /* The same, and `bytes` at `address`. */
};

struct instruction {
    enum instruction_kind kind;
    uint64_t address;
    unsigned bytes;
};

struct instruction decode_next(const greg_t *registers);
