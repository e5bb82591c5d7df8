/* A new program stays on its parent's host, whatever environment it is given. No exec allocates. */
#include "emu/preload/preload.h"
#include "emu/preload/program.h"

#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_SETTING "LD_PRELOAD="

struct launch {
    /* Returns what the interposed function does. */
    int (*start)(const struct launch *launch, char *const *environment);
    const char *file;
    bool search_path;
    char *const *argv;
    int at, flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static bool is_leaving;

EXPORT void leave_host(void) __asm__(LEAVE_HOST_SYMBOL);

void leave_host(void)
{
    is_leaving = true;
}

static const char *value_of(const char *entry, const char *prefix)
{
    return strncmp(entry, prefix, strlen(prefix)) == 0 ? entry + strlen(prefix) : nullptr;
}

static const char *find_value(char *const *environment, const char *prefix)
{
    for (; environment && *environment; environment++)
        if (value_of(*environment, prefix))
            return value_of(*environment, prefix);
    return nullptr;
}

static size_t count_words(char *const *words)
{
    size_t count = 0;

    while (words && words[count])
        count++;
    return count;
}

static int launch_on_host(const struct launch *launch, char *const *environment)
{
    const struct attachment *self = attachment();

    if (!self || !launch->file || is_leaving)
        return launch->start(launch, environment);
    program_check(self->folder, launch->file, launch->search_path);

    const char *others = find_value(environment, PRELOAD_SETTING);
    bool has_preload = others && strstr(others, RUN_PRELOAD);
    char run[sizeof(ENV_RUN) + FOLDER_MAX_BYTES], host[sizeof(ENV_HOST) + 16];
    char preload[sizeof(PRELOAD_SETTING RUN_PRELOAD) + FOLDER_MAX_BYTES + (others ? strlen(others) : 0) + 2];
    size_t given = count_words(environment), count = 0;
    char *completed[given + 4];

    /* Launchers such as Hydra hand their own host's whole environment to processes on the others. */
    for (size_t i = 0; i < given; i++)
        if ((has_preload || !value_of(environment[i], PRELOAD_SETTING)) &&
            !value_of(environment[i], ENV_RUN "=") && !value_of(environment[i], ENV_HOST "="))
            completed[count++] = environment[i];
    snprintf(preload, sizeof(preload), PRELOAD_SETTING "%s/" RUN_PRELOAD "%s%s", self->folder,
             others ? ":" : "", others ? others : "");
    snprintf(run, sizeof(run), ENV_RUN "=%s", self->folder);
    snprintf(host, sizeof(host), ENV_HOST "=%u", self->host);
    if (!has_preload)
        completed[count++] = preload;
    completed[count++] = run;
    completed[count++] = host;
    completed[count] = nullptr;
    return launch->start(launch, completed);
}

static int start_by_exec(const struct launch *launch, char *const *environment)
{
    return (launch->search_path ? REAL(execvpe) : REAL(execve))(launch->file, launch->argv, environment);
}

static int start_by_exec_at(const struct launch *launch, char *const *environment)
{
    return REAL(execveat)(launch->at, launch->file, launch->argv, environment, launch->flags);
}

static int start_by_spawn(const struct launch *launch, char *const *environment)
{
    return (launch->search_path ? REAL(posix_spawnp) : REAL(posix_spawn))(
        launch->pid, launch->file, launch->actions, launch->attributes, launch->argv, environment);
}

EXPORT int execve(const char *path, char *const argv[], char *const environment[])
{
    return launch_on_host(&(struct launch){start_by_exec, path, false, argv}, environment);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const environment[])
{
    return launch_on_host(&(struct launch){start_by_exec, file, true, argv}, environment);
}

EXPORT int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

EXPORT int execvp(const char *file, char *const argv[])
{
    return execvpe(file, argv, environ);
}

EXPORT int execveat(int at, const char *path, char *const argv[], char *const environment[], int flags)
{
    return launch_on_host(&(struct launch){start_by_exec_at, path, false, argv, at, flags}, environment);
}

EXPORT int fexecve(int fd, char *const argv[], char *const environment[])
{
    return execveat(fd, "", argv, environment, AT_EMPTY_PATH);
}

static int exec_list(typeof(execve) *exec, const char *file, const char *first, va_list *rest,
                     bool environment_follows)
{
    va_list counting;
    size_t count = 0;

    va_copy(counting, *rest);
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(*rest, char *);
    return exec(file, argv, environment_follows ? va_arg(*rest, char **) : environ);
}

#define EXEC_LIST(name, exec, environment_follows)                                                           \
    EXPORT int name(const char *file, const char *first, ...)                                                \
    {                                                                                                        \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        int result = exec_list(exec, file, first, &rest, environment_follows);                               \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }

EXEC_LIST(execl, execve, false)
EXEC_LIST(execle, execve, true)
EXEC_LIST(execlp, execvpe, false)

#define SPAWN(name, search_path)                                                                             \
    EXPORT int name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,                 \
                    const posix_spawnattr_t *attributes, char *const argv[], char *const environment[])      \
    {                                                                                                        \
        struct launch launch = {start_by_spawn, file, search_path, argv, .pid = pid, actions, attributes};   \
        return launch_on_host(&launch, environment);                                                         \
    }

SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

static int add_to_own_environment(const struct launch *launch, char *const *environment)
{
    for (; *environment; environment++) {
        const char *rest = find_value(environ, *environment);

        if (!rest || *rest)
            putenv(strdup(*environment));
    }
    return 0;
}

/* system() and popen() start theirs past us, with the process's own environment. */
static void prepare_for_shell(void)
{
    if (attachment())
        launch_on_host(&(struct launch){add_to_own_environment, _PATH_BSHELL}, environ);
}

EXPORT int system(const char *command)
{
    prepare_for_shell();
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    prepare_for_shell();
    return REAL(popen)(command, mode);
}
