/* Starting a command so that nothing of its surroundings varies from run to run. */
#include "emu/preload/executable.h"
#include "emu/seeded/private.h"
#include "emu/server/protocol.h"
#include "fabric/base/input_error.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PADDING "FAUXBAND_PADDING"
/* Not in /tmp or /dev/shm, where another user could make it and a debugger would look into it. */
#define FOLDER_ALIAS "/dev/fauxband-seeded-scratch"

enum {
    STACK_LIMIT_BYTES = 8 << 20,
    START_UP_UNIT_BYTES = 32768,
};

/* The user's own win. docs/seeds.md lists them. */
static const char *const defaults[][2] = {
    {"HWLOC_SYNTHETIC", "pack:1 core:4 pu:1"},
    {"HWLOC_THISSYSTEM", "1"},
    {"LSAN_OPTIONS", "detect_leaks=0"}, /* It stops the threads with ptrace. */
};

static void require(struct setting *setting, const char *name, const char *item)
{
    g_strlcpy(setting->name, name, sizeof(setting->name));
    g_strlcpy(setting->item, item, sizeof(setting->item));
}

/* Handing the baton to another processor costs several times as much. */
static void stay_on_this_processor(void)
{
    cpu_set_t here;

    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
    /* A thread that is woken need not push aside the one that is about to sleep. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
}

static uint64_t device_of(int folder, const char *path)
{
    struct stat status;

    return fstatat(folder, path, &status, AT_EMPTY_PATH) ? 0 : status.st_dev;
}

static void find_numbered_devices(struct world *world, const char *folder)
{
    int memory = memfd_create("", MFD_CLOEXEC);

    world->numbered_devices[DEVICE_FOLDER] = device_of(AT_FDCWD, folder);
    world->numbered_devices[DEVICE_MEMORY] = device_of(memory, "");
    world->numbered_devices[DEVICE_PROC] = device_of(AT_FDCWD, "/proc/self");
    world->numbered_devices[DEVICE_NAMESPACES] = device_of(AT_FDCWD, "/proc/self/ns/mnt");
    close(memory);
}

bool launch_prepare(struct seeded *seeded, GError **error)
{
    struct world *world = seeded->world;
    const char *folder = seeded->emu->options.folder;
    g_autofree char *runtime = g_build_filename(folder, SEEDED_RUNTIME, nullptr);
    g_autofree char *socket = g_build_filename(folder, RUN_SOCKET, nullptr);
    g_autofree char *shm = g_build_filename(folder, "shm", nullptr),
                    *tmp = g_build_filename(folder, "tmp", nullptr);
    struct stat status;

    if (g_getenv(ENV_SEEDED))
        return input_error(error, "a seeded run cannot start inside another");
    if (personality(ADDR_NO_RANDOMIZE) < 0)
        return input_error(error,
                           "a seeded run needs address randomisation off, which is forbidden here (%s); "
                           "in Docker, add --security-opt seccomp=unconfined",
                           g_strerror(errno));
    if (mkdir(shm, 0700) || mkdir(tmp, 0700) || stat(socket, &status))
        return input_error(error, "cannot prepare %s: %s", folder, g_strerror(errno));
    find_numbered_devices(world, folder);
    world->socket_inodes[world->socket_count++] = status.st_ino;
    g_strlcpy(world->folder, folder, sizeof(world->folder));
    g_assert(strlen(folder) == strlen(FOLDER_ALIAS));
    g_strlcpy(world->alias, FOLDER_ALIAS, sizeof(world->alias));
    require(&world->settings[0], ENV_SEEDED, folder);
    require(&world->settings[1], "LD_PRELOAD", runtime);
    /* It would tell guests which real processor they are on. */
    require(&world->settings[2], "GLIBC_TUNABLES", "glibc.pthread.rseq=0");
    stay_on_this_processor();
    return true;
}

pid_t seeded_fork(struct seeded *seeded, uint32_t host, const char *program)
{
    struct world *world = seeded->world;
    struct guest_thread *thread = world_add_process(world, SERVER);

    if (!thread) {
        errno = EAGAIN;
        return -1;
    }
    struct guest_process *process = &world->processes[thread->process];
    g_autofree char *name = g_path_get_basename(program);
    pid_t pid = fork();
    if (pid == 0) {
        baton_await(world, (uint32_t)(thread - world->threads));
        return 0;
    }
    process->host = host;
    process->real_pid = thread->real_tid = pid;
    g_strlcpy(process->name, name, sizeof(process->name));
    if (pid < 0)
        world_bury(world, process);
    return pid;
}

static char **append_item(char **environment, const struct setting *setting)
{
    const char *old = g_environ_getenv(environment, setting->name);
    g_autofree char *list = g_strconcat(old ? old : "", old ? ":" : "", setting->item, nullptr);

    return g_environ_setenv(environment, setting->name, list, true);
}

static size_t bytes_on_stack(char **strings)
{
    size_t bytes = 0;

    for (; *strings; strings++)
        bytes += strlen(*strings) + 1 + sizeof(*strings);
    return bytes;
}

/* The stack begins below the arguments and the environment, and its addresses go into RDMA headers. */
static char **pad(char **environment, char **argv, const char *path)
{
    environment = g_environ_setenv(environment, PADDING, "", true);
    if ((g_strv_length(environment) + g_strv_length(argv)) % 2)
        environment = g_environ_setenv(environment, PADDING "_2", "", true);
    size_t bytes = bytes_on_stack(environment) + bytes_on_stack(argv) + strlen(path);
    g_autofree char *padding = g_strnfill(START_UP_UNIT_BYTES - bytes % START_UP_UNIT_BYTES, '.');
    return g_environ_setenv(environment, PADDING, padding, true);
}

static void check_program(struct world *world, const char *path)
{
    char culprit[PATH_MAX];
    const char *obstacle = executable_describe(executable_inspect(kernel_call, AT_FDCWD, path, culprit));

    if (!obstacle)
        return;
    if (strcmp(culprit, path) == 0)
        g_strlcpy(world->refusal, obstacle, sizeof(world->refusal));
    else
        g_snprintf(world->refusal, sizeof(world->refusal), "runs %s, which %s", culprit, obstacle);
    world->verdict = WORLD_REFUSED;
    world->refused_thread = world->holder;
    baton_give(world, SERVER);
    for (;;)
        pause();
}

char **seeded_prepare_exec(struct seeded *seeded, char **argv, char **environment)
{
    g_setenv("PATH", g_environ_getenv(environment, "PATH"), true);
    g_autofree char *path = strchr(argv[0], '/') ? g_strdup(argv[0]) : g_find_program_in_path(argv[0]);
    struct rlimit stack;

    traps_lift();
    if (path)
        check_program(seeded->world, path);
    /* Where libraries are mapped depends on it. */
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = MIN(stack.rlim_max, STACK_LIMIT_BYTES);
    setrlimit(RLIMIT_STACK, &stack);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);

    for (size_t i = 0; i < WORLD_SETTINGS; i++)
        environment = append_item(environment, &seeded->world->settings[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        environment = g_environ_setenv(environment, defaults[i][0], defaults[i][1], false);
    environment = g_environ_setenv(environment, "TMPDIR", SEEDED_TMPDIR, true);
    return pad(environment, argv, path ? path : "");
}
