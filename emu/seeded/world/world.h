/*
 * What the server and all guests of a seeded run share: the clock, the baton, and a table of threads and
 * processes. Only the baton's holder touches it, so nothing here needs a lock. This folder needs libc alone.
 */
#pragma once

#include "emu/seeded/world/trail.h"
#include "fabric/base/clock.h"
#include "fabric/base/rng.h"

#include <limits.h>
#include <sys/syscall.h>
#include <sys/types.h>

/* Names the folder that holds WORLD_FILE, and the run's own /dev/shm and TMPDIR. */
#define ENV_SEEDED "FAUXBAND_SEEDED"
#define WORLD_FILE "world"
#define SEEDED_TMPDIR "/tmp/fauxband-seeded"

enum {
    WORLD_THREADS = 4096,
    WORLD_PROCESSES = 1024,
    WORLD_TIMERS = 1024,
    WORLD_NAMES = 4096,
    WORLD_INODES = 65521,
    WORLD_STALLS = 64,
    WORLD_DOORBELLS = 64,
    WORLD_SIGNALS = 64,
    WORLD_SETTINGS = 3,
    WORLD_CODE_BYTES = 1 << 18,
    /* Slot 0 of both tables is the server's. */
    SERVER = 0,
};

#define EVERY_HOST UINT32_MAX
#define FIRST_VIRTUAL_INODE (UINT64_C(1) << 40)
#define NOT_PAUSED UINT32_MAX
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))

enum wait_kind {
    WAIT_NOTHING,
    WAIT_FILE, /* The detail is the descriptor, or -1 for several. */
    WAIT_FUTEX,
    WAIT_CHILD,
    WAIT_VFORK,
    WAIT_SIGNAL,
    WAIT_TIME,
    WAIT_STALL,
    WAIT_POLL,
    WAIT_SPIN, /* The detail is the address of the loop. */
};

struct signal_details {
    int32_t code, pid;
    uint64_t value; /* Or a child's status. */
};

struct pending_signals {
    uint64_t set;
    uint16_t repeats[WORLD_SIGNALS]; /* Real-time signals queue up. */
    struct signal_details details[WORLD_SIGNALS];
};

/* The kernel's struct sigaction. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

struct guest_thread {
    _Atomic uint32_t baton; /* A futex, which turns 1 when this thread may run. */
    uint32_t process;       /* SERVER if the slot is free. */
    uint64_t due_ns;        /* When it runs next, unless something wakes it earlier. */
    uint64_t deadline_ns;   /* The end of this wait, if the program asked for one. */
    enum wait_kind wait;
    int32_t call; /* The system call that it is in. */
    uint64_t detail;
    uint64_t idle_since_ns; /* When it began to poll in vain, or CLOCK_NEVER. */
    uint32_t futex_bits;    /* 0 once a wake has chosen it. */
    bool futex_shared;
    pid_t tid, real_tid;
    uint64_t blocked, awaited; /* Sets of signals. */
    struct pending_signals pending;
};

enum process_state {
    PROCESS_FREE,
    PROCESS_LOADING, /* Between exec and the runtime's constructor. */
    PROCESS_RUNNING,
    PROCESS_STOPPED,
    PROCESS_EXITING,
    PROCESS_DOOMED, /* The server is to kill it. */
    PROCESS_ZOMBIE,
};

struct guest_process {
    enum process_state state;
    uint32_t parent, host;
    uint32_t space; /* Equal for those that share their memory. */
    pid_t pid, group, session;
    _Atomic pid_t real_pid;
    int status; /* As wait() gives it. */
    bool status_is_news;
    bool holds_parent; /* A child of vfork(), until its exec. */
    int orphan_signal;
    uint64_t signalfd_set;
    char name[32];
    struct signal_action actions[WORLD_SIGNALS];
    struct pending_signals pending;
};

enum timer_kind {
    TIMER_INTERVAL, /* The id is ITIMER_REAL or one of its like. */
    TIMER_POSIX,
    TIMER_DESCRIPTOR, /* The id is the descriptor. */
};

struct guest_timer {
    uint32_t process; /* SERVER if the slot is free. */
    enum timer_kind kind;
    int id, clock, signal;
    pid_t tid; /* Whom to signal, or 0 for the process. */
    uint64_t value;
    uint64_t due_ns, interval_ns;
    uint64_t expirations;
};

/* A `stall` fault. */
struct stall {
    uint32_t host;
    bool active;
    double probability;
    uint64_t longest_ns;
    struct rng rng;
};

/* A variable that a guest must keep across exec: a list with colons that has this item. */
struct setting {
    char name[32], item[PATH_MAX];
};

/* What guests have left for the server. Each may come with the ones before it. */
enum errand {
    ERRAND_DOORBELLS,
    ERRAND_CALLS,
    ERRAND_ANYTHING, /* Output, connections, closed files, ended processes. */
};

/* Where inode numbers would differ from run to run, or from one container to another. */
enum numbered_device {
    DEVICE_FOLDER,
    DEVICE_MEMORY,
    DEVICE_PROC,
    DEVICE_NAMESPACES,
    NUMBERED_DEVICES
};

enum world_verdict {
    WORLD_GOING,
    WORLD_DEADLOCKED,
    WORLD_HUNG,
    WORLD_REFUSED
};

struct world {
    uint64_t now_ns;
    _Atomic uint32_t holder;
    uint32_t last_runner;
    uint64_t turn_ends_ns;
    struct rng schedule, entropy;

    uint64_t fabric_due_ns; /* The models' next timer. */
    uint64_t called_ns;     /* When a guest first left the server something to do, or CLOCK_NEVER. */
    enum errand errand;
    uint32_t doorbell_count, doorbells[WORLD_DOORBELLS];
    uint64_t progress_ns; /* When a guest last did more than poll. */
    uint64_t barren_turns;
    uint64_t pause_ns;
    uint32_t after_pause; /* Who would have run, or NOT_PAUSED. */

    enum world_verdict verdict;
    char refusal[PATH_MAX];
    int refused_call; /* Or -1. */
    uint32_t refused_thread;
    uint64_t refused_address; /* Or 0. */

    uint64_t run_id; /* Keeps kernel-wide names apart from other runs'. */
    int64_t real_start_s;
    uint64_t compute_limit_ns;
    uint64_t input_inode;  /* Of the pipe that is the standard input, until the server has filled it; or 0. */
    uint32_t input_reader; /* Who waits for that, or SERVER. */
    char folder[PATH_MAX], alias[PATH_MAX]; /* Guests know the first by the second. */
    struct setting settings[WORLD_SETTINGS];

    pid_t last_pid;
    uint32_t last_space, last_port;
    uint32_t thread_end, process_end, timer_end, stall_count, socket_count, segment_count;
    uint64_t socket_inodes[WORLD_NAMES]; /* Of the sockets that have a path and belong to the run. */
    int segments[WORLD_NAMES];           /* System V shared memory: real ids, by those that guests see. */
    char code_files[WORLD_CODE_BYTES];   /* The paths of programs and libraries, up to an empty one. */
    uint64_t numbered_devices[NUMBERED_DEVICES], inode_count;
    struct known_inode {
        uint64_t key, number;
    } inodes[WORLD_INODES];
    uint64_t real_inodes[WORLD_INODES / 2]; /* By number, from FIRST_VIRTUAL_INODE. */
    struct stall stalls[WORLD_STALLS];
    struct guest_timer timers[WORLD_TIMERS];
    struct trace trace;
    struct guest_thread threads[WORLD_THREADS];
    struct guest_process processes[WORLD_PROCESSES];
};

static inline uint64_t earliest(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

/* A system call that fails with a negative errno. The server and the runtime each have their own. */
long kernel_call(long number, long a, long b, long c, long d, long e, long f);
#define KERNEL_CALL(number, a, b, c, d, e, f, ...)                                                           \
    kernel_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define kernel(...) KERNEL_CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* schedule.c */

void baton_give(struct world *world, uint32_t slot);
void baton_await(struct world *world, uint32_t slot);

/* Chooses who runs next, and moves time on as far as that takes. The server hears of any verdict. */
uint32_t world_pick(struct world *world);

/* The server gets a turn soon, as of now. */
void world_call_server(struct world *world, enum errand errand);

/* Makes those who wait in this way, on a host or on EVERY_HOST, look again. */
void world_wake(struct world *world, enum wait_kind wait, uint32_t host);

/* Something has happened that may end a wait, so the run is not hung. */
void world_progress(struct world *world);

/* Memory that this host's guests may be watching has changed. They look by `due_ns`. */
void world_touch(struct world *world, uint32_t host, uint64_t due_ns);

/* tasks.c */

/* Each returns nullptr if its table is full. A new process has the one thread that is returned. */
struct guest_thread *world_add_thread(struct world *world, uint32_t process);
struct guest_thread *world_add_process(struct world *world, uint32_t parent);

/* By the ids that guests see. Each returns nullptr if there is none. */
struct guest_thread *world_find_thread(struct world *world, pid_t tid);
struct guest_process *world_find_process(struct world *world, pid_t pid);
struct guest_process *world_find_real_process(struct world *world, pid_t real_pid);

/* The kernel has finished with the process: tells its parent and children. */
void world_bury(struct world *world, struct guest_process *process);
void world_release_parent(struct world *world, struct guest_process *process);

static inline uint32_t process_slot(const struct world *world, const struct guest_process *process)
{
    return (uint32_t)(process - world->processes);
}

/* signals.c */

/* `thread` is nullptr for a signal to the whole process. */
void world_signal(struct world *world, struct guest_process *process, struct guest_thread *thread, int number,
                  struct signal_details details);
void world_signal_parent(struct world *world, struct guest_process *child);
bool signal_is_ignored(const struct guest_process *process, int number);
struct signal_details child_details(pid_t pid, int status);

/* Fires the guests' timers that are due, and returns when the next one is. */
uint64_t world_fire_timers(struct world *world);
