/* fauxband doctor: tries what runs need of the machine, and says how to mend each miss. */
#include "fabric/base/arena.h"
#include "tools/fauxband/command.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_OPTION "--as-guest"

enum {
    STATUS_UNFIT = 1,
    /* What an MPI job of a few dozen ranks uses. */
    ENOUGH_FILES = 4096,
    ENOUGH_TASKS = 512,
    ENOUGH_SHM_MIB = 256,
    ENOUGH_MEMORY_MIB = 1024,
};

/* Returns nullptr, or what is amiss, which the caller frees. */
typedef char *check_function(void);

/* The provider can be judged only by what a guest sees. Fauxband itself does not link libibverbs. */
static int probe_as_guest(void)
{
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);

    if (!verbs)
        return refuse("%s", dlerror());

    typeof(ibv_get_device_list) *list_devices = dlsym(verbs, "ibv_get_device_list");
    typeof(ibv_open_device) *open_device = dlsym(verbs, "ibv_open_device");
    struct ibv_device **devices = list_devices(nullptr);

    if (!devices || !devices[0])
        return refuse("libibverbs has no rxe provider, so it lists no adapter");
    if (!open_device(devices[0]))
        return refuse("cannot open the adapter: %s", g_strerror(errno));
    _exit(0);
}

/* Returns what the run said first, if it failed. A replay file goes with its folder. */
static char *try_run(const char *seed_option, const char *program, const char *argument)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *self = g_file_read_link("/proc/self/exe", nullptr), *printed = nullptr;
    g_autofree char *folder = g_dir_make_tmp(nullptr, &error);
    const char *argv[] = {self,   "run",   "--timeout=60s", seed_option ? seed_option : "--quiet",
                          "--",   program, argument,        PROBE_OPTION,
                          nullptr};
    int status = 0;

    if (!folder)
        return g_strdup(error->message);
    g_spawn_sync(folder, (char **)argv, nullptr, G_SPAWN_STDOUT_TO_DEV_NULL, nullptr, nullptr, nullptr,
                 &printed, &status, &error);

    g_autoptr(GDir) listing = g_dir_open(folder, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, nullptr);
        unlink(path);
    }
    rmdir(folder);
    if (error)
        return g_strdup(error->message);
    if (!status)
        return nullptr;

    const char *own = strstr(printed, "fauxband: ");
    const char *line = own ? own + strlen("fauxband: ") : printed;
    return *line ? g_strndup(line, strcspn(line, "\n")) : g_strdup("the run failed without a word");
}

static uint64_t limit_of(int resource, bool hard)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    return hard ? limit.rlim_max : limit.rlim_cur;
}

/* UINT64_MAX if the file is missing, or says "max". */
static uint64_t number_in(const char *path)
{
    g_autofree char *text = nullptr;

    return g_file_get_contents(path, &text, nullptr, nullptr) && g_ascii_isdigit(*text)
               ? g_ascii_strtoull(text, nullptr, 10)
               : UINT64_MAX;
}

static char *shortfall(uint64_t found, uint64_t enough, const char *unit)
{
    return found < enough ? g_strdup_printf("only %" G_GUINT64_FORMAT " %s", found, unit) : nullptr;
}

static char *check_address_space(void)
{
    return shortfall(MIN(limit_of(RLIMIT_AS, false), limit_of(RLIMIT_FSIZE, true)) >> 20,
                     (ARENA_BYTES >> 20) + ENOUGH_MEMORY_MIB, "MiB may be mapped");
}

static char *check_run(void)
{
    return try_run(nullptr, "true", nullptr);
}

static char *check_provider(void)
{
    return try_run(nullptr, "fauxband", "doctor");
}

static char *check_seeded(void)
{
    return try_run("--seed=1", "true", nullptr);
}

static char *check_ptrace(void)
{
    static char byte;
    struct iovec one = {&byte, 1};
    pid_t child = fork();

    if (child < 0)
        return g_strdup_printf("cannot fork: %s", g_strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    int error = process_vm_writev(child, &one, 1, &one, 1, 0) == 1 ? 0 : errno;
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    return error ? g_strdup_printf("process_vm_writev is refused (%s), so large messages are slower",
                                   g_strerror(error))
                 : nullptr;
}

static char *check_files(void)
{
    return shortfall(limit_of(RLIMIT_NOFILE, true), ENOUGH_FILES, "may be open");
}

static char *check_tasks(void)
{
    return shortfall(MIN(limit_of(RLIMIT_NPROC, false), number_in("/sys/fs/cgroup/pids.max")), ENOUGH_TASKS,
                     "processes and threads may run");
}

static char *check_memory(void)
{
    return shortfall(number_in("/sys/fs/cgroup/memory.max") >> 20, ENOUGH_MEMORY_MIB, "MiB may be used");
}

static char *check_shm(void)
{
    struct statvfs status;

    if (statvfs("/dev/shm", &status))
        return g_strdup(g_strerror(errno));
    return shortfall(status.f_blocks ? status.f_bavail * status.f_frsize >> 20 : UINT64_MAX, ENOUGH_SHM_MIB,
                     "MiB are free, which MPI and UCX may use up");
}

static char *check_processors(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof(allowed), &allowed)
               ? nullptr
               : shortfall((uint64_t)CPU_COUNT(&allowed), 2, "may be used, so programs that poll are slow");
}

static const struct check {
    const char *name;
    check_function *function;
    bool essential, needs_runs;
    const char *remedy;
} checks[] = {
    {"address space", check_address_space, true, false,
     "lift ulimit -v and ulimit -Hf: a run maps a large file, but uses little of it"},
    {"runs", check_run, true, true, "keep lib/ beside Fauxband's bin/, and let this user write in /dev/shm"},
    {"verbs provider", check_provider, true, true,
     "apt-get install ibverbs-providers, or install rdma-core's libibverbs with its rxe provider"},
    {"seeded runs", check_seeded, false, true,
     "use x86-64 and Linux 5.11 or later; in Docker, add --security-opt seccomp=unconfined"},
    {"ptrace policy", check_ptrace, false, false,
     "set kernel.yama.ptrace_scope to 0 or 1; in Docker, add --cap-add SYS_PTRACE"},
    {"open files", check_files, false, false, "raise ulimit -Hn; in Docker, add --ulimit nofile=65536"},
    {"processes", check_tasks, false, false, "raise ulimit -u; in Docker, raise --pids-limit"},
    {"memory", check_memory, false, false, "raise the container's limit; in Docker, --memory"},
    {"/dev/shm", check_shm, false, false, "enlarge it; in Docker, add --shm-size 1g"},
    {"processors", check_processors, false, false, "allow two or more, or run with --seed, which needs one"},
};

int doctor_main(int argc, char **argv)
{
    gboolean as_guest = false;
    const GOptionEntry options[] = {{&PROBE_OPTION[2], 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &as_guest},
                                    {nullptr}};
    GError *error = nullptr;
    int status = 0;

    if (!parse_arguments(&argc, &argv, &(struct syntax){options}, &error))
        return refuse_error(error);
    if (argc)
        return refuse("doctor takes no operand, but got '%s'", argv[0]);
    if (as_guest)
        return probe_as_guest();

    bool runs_work = true;
    for (const struct check *check = checks; check < checks + G_N_ELEMENTS(checks); check++) {
        bool skipped = check->needs_runs && !runs_work;
        g_autofree char *miss = skipped ? nullptr : check->function();

        if (!miss) {
            printf("%-9s%s\n", skipped ? "skipped" : "ok", check->name);
            continue;
        }
        printf("%-9s%s: %s\n%9sremedy: %s\n", check->essential ? "FAILED" : "warning", check->name, miss, "",
               check->remedy);
        if (check->essential)
            status = STATUS_UNFIT;
        if (check->essential && check->function != check_provider)
            runs_work = false;
    }
    return status;
}
