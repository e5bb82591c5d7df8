#include "tools/fauxband/run/processes.h"

#include "emu/server/protocol.h"
#include "tools/fauxband/command.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static GArray *all_processes(void)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, nullptr);

    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        pid_t pid = (pid_t)strtol(name, nullptr, 10);

        if (pid > 0 && pid != getpid())
            g_array_append_val(pids, pid);
    }
    return pids;
}

static char *read_proc(pid_t pid, const char *file, gsize *bytes)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    char *contents = nullptr;

    return g_file_get_contents(path, &contents, bytes, nullptr) ? contents : nullptr;
}

static bool has_setting(const char *environment, size_t bytes, const char *setting)
{
    for (const char *entry = environment; entry < environment + bytes; entry += strlen(entry) + 1)
        if (strcmp(entry, setting) == 0)
            return true;
    return false;
}

static bool is_users_own(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    struct stat status;

    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

unsigned guests_signal(const char *folder, uint32_t host, int signal)
{
    g_autoptr(GArray) pids = all_processes();
    g_autofree char *run_setting = g_strconcat(ENV_RUN "=", folder, nullptr);
    g_autofree char *host_setting = g_strdup_printf(ENV_HOST "=%u", host);
    unsigned count = 0;

    for (unsigned i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        gsize bytes = 0;

        if (!is_users_own(pid))
            continue;
        g_autofree char *environment = read_proc(pid, "environ", &bytes);
        if (environment && has_setting(environment, bytes, run_setting) &&
            (host == ANY_HOST || has_setting(environment, bytes, host_setting)))
            count += kill(pid, signal) == 0;
    }
    return count;
}

static pid_t parent_of(pid_t pid)
{
    g_autofree char *fields = read_proc(pid, "stat", nullptr);
    /* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
    const char *name_end = fields ? strrchr(fields, ')') : nullptr;

    return name_end && strlen(name_end) > strlen(") S ")
               ? (pid_t)strtol(name_end + strlen(") S "), nullptr, 10)
               : 0;
}

/* Returns how many of the caller's own children took the signal. */
static unsigned signal_family(int signal)
{
    g_autoptr(GArray) pids = all_processes();
    g_autoptr(GHashTable) parents = g_hash_table_new(nullptr, nullptr);
    unsigned children = 0;
    void *self = GINT_TO_POINTER(getpid());

    for (unsigned i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);

        g_hash_table_insert(parents, GINT_TO_POINTER(pid), GINT_TO_POINTER(parent_of(pid)));
    }
    for (unsigned i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        void *ancestor = GINT_TO_POINTER(pid);
        unsigned depth = 0;

        /* The bound guards against a loop, which reused numbers could make of so loose a snapshot. */
        for (; ancestor && ancestor != self && depth <= pids->len; depth++)
            ancestor = g_hash_table_lookup(parents, ancestor);
        if (ancestor == self && kill(pid, signal) == 0)
            children += depth == 1;
    }
    return children;
}

bool has_children(void)
{
    siginfo_t ignored;

    return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void descendants_signal(int signal)
{
    if (has_children())
        signal_family(signal);
}

void descendants_kill(void)
{
    /* Whatever was forked during one pass becomes our child, and is found by the next. */
    while (has_children() && signal_family(SIGKILL)) {
        waitpid(-1, nullptr, 0);
        while (waitpid(-1, nullptr, WNOHANG) > 0)
            ;
    }
}

int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void signals_block(sigset_t *blocked, sigset_t *old_mask)
{
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(blocked);
    sigaddset(blocked, SIGCHLD);
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++) {
        struct sigaction action;

        /* One that we inherit as ignored, as under nohup, stays so. */
        if (sigaction(ending_signals[i], nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(blocked, ending_signals[i]);
    }
    sigprocmask(SIG_BLOCK, blocked, old_mask);
}
