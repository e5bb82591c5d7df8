#include "tools/fauxband/run/environment.h"

#include "emu/kernel/shared/host_calls.h"
#include "emu/preload/program.h"
#include "emu/server/protocol.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define DEFAULTS_FILE "environment"

/*
 * UCX's strong fence reads through a key that only its mlx5 driver makes, and fails on any other adapter.
 * Versions that lack the setting would warn of it as a variable, and all would warn of UCX_CONFIG_DIR.
 */
#define UCX_SETTINGS "UCX_FENCE_MODE=weak\nUCX_WARN_UNUSED_ENV_VARS=n\n"

static void add_open_mpi_settings(GString *lines)
{
    /* A name, its value, and the variable that Open MPI 5 reads in its place. */
    static const char *const settings[][3] = {
        {"btl_tcp_if_include", "ib0"},
        /* Debian's configuration rules UCX out. Empty values leave the choice to Open MPI, which prefers it.
         */
        {"pml", ""},
        {"osc", ""},
        /* Each host believes that it has all the machine's processors to itself. */
        {"hwloc_base_binding_policy", "none", "PRTE_MCA_hwloc_default_binding_policy"},
        {"mpi_yield_when_idle", "1"},
    };
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".openmpi", "mca-params.conf", nullptr);
    g_autofree char *users = nullptr;

    /* A variable would override the user's own file. */
    g_file_get_contents(path, &users, nullptr, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *assignment = g_strdup_printf("^[ \\t]*%s[ \\t]*=", settings[i][0]);

        if (users && g_regex_match_simple(assignment, users, G_REGEX_MULTILINE | G_REGEX_RAW, 0))
            continue;
        g_string_append_printf(lines, "OMPI_MCA_%s=%s\n", settings[i][0], settings[i][1]);
        if (settings[i][2])
            g_string_append_printf(lines, "%s=%s\n", settings[i][2], settings[i][1]);
    }
}

/* Settings that stock middleware needs to accept our hosts. The user's own win. docs/hosts.md lists them. */
static GString *default_settings(const char *folder)
{
    static const char *const ssh_settings[] = {"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent",
                                               "HYDRA_LAUNCHER_EXEC"};
    GString *lines = g_string_new(nullptr);

    for (size_t i = 0; i < G_N_ELEMENTS(ssh_settings); i++)
        g_string_append_printf(lines, "%s=%s/bin/" SSH_ALIAS "\n", ssh_settings[i], folder);
    g_string_append_printf(lines, "UCX_CONFIG_DIR=%s\n", folder);
    g_string_append_printf(lines, "OSM_CACHE_DIR=%s/opensm\nOSM_TMP_DIR=%s/opensm\n", folder, folder);
    add_open_mpi_settings(lines);
    return lines;
}

static bool add_link(const char *folder, const char *name, const char *target, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);

    if (access(target, F_OK) != 0)
        return input_error(error, "cannot find our own file %s: %s", target, g_strerror(errno));
    return symlink(target, path) == 0 || input_error(error, "cannot make %s: %s", path, g_strerror(errno));
}

/* Through links, since LD_PRELOAD cannot hold a path with a space or a colon. */
bool link_library(const char *folder, const char *program, const char *name, GError **error)
{
    g_autofree char *relative = g_build_filename(program, "..", "..", "lib", name, nullptr);
    g_autofree char *target = g_canonicalize_filename(relative, nullptr);

    return add_link(folder, name, target, error);
}

static bool add_file(const char *folder, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);

    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

bool environment_prepare(const char *folder, GError **error)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", error);
    g_autofree char *bin = g_build_filename(folder, "bin", nullptr);
    g_autoptr(GString) defaults = default_settings(folder);

    g_mkdir_with_parents(bin, 0700);
    return program && link_library(folder, program, RUN_PRELOAD, error) &&
           link_library(folder, program, RUN_CORE, error) && add_link(bin, "fauxband", program, error) &&
           add_link(bin, SSH_ALIAS, program, error) &&
           add_file(folder, DEFAULTS_FILE, defaults->str, error) &&
           add_file(folder, "ucx.conf", UCX_SETTINGS, error);
}

static char **read_lines(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    g_autofree char *text = nullptr;

    g_file_get_contents(path, &text, nullptr, nullptr);
    return g_strsplit(text ? text : "", "\n", -1);
}

static char **add_defaults(char **environment, const char *folder)
{
    g_auto(GStrv) lines = read_lines(folder, DEFAULTS_FILE);

    for (char **line = lines; *line; line++) {
        char *equals = strchr(*line, '=');

        if (equals) {
            *equals = '\0';
            environment = g_environ_setenv(environment, *line, equals + 1, false);
        }
    }
    return environment;
}

/* Puts `item` first in a list with colons, and drops whatever there starts with `stale`. */
static char **put_first(char **environment, const char *name, const char *item, const char *stale)
{
    const char *old = g_environ_getenv(environment, name);
    g_auto(GStrv) items = g_strsplit(old ? old : "", ":", -1);
    g_autoptr(GString) list = g_string_new(item);

    for (char **other = items; *other; other++)
        if (!g_str_has_prefix(*other, stale))
            g_string_append_printf(list, ":%s", *other);
    return g_environ_setenv(environment, name, list->str, true);
}

static char **add_settings(char **environment, char *const *settings)
{
    for (; settings && *settings; settings++) {
        g_auto(GStrv) parts = g_strsplit(*settings, "=", 2);

        environment = g_environ_setenv(environment, parts[0], parts[1], true);
    }
    return environment;
}

char **guest_environment(const char *folder, uint32_t host, char *const *settings)
{
    /* Shells set this from the host's name only if it is unset. */
    char **environment = g_environ_unsetenv(g_get_environ(), "HOSTNAME");
    /* We may be a guest ourselves, of this run or of another. */
    const char *outer = g_getenv(ENV_RUN) ? g_getenv(ENV_RUN) : folder;
    g_autofree char *preload = g_build_filename(folder, RUN_PRELOAD, nullptr);
    g_autofree char *bin = g_build_filename(folder, "bin", nullptr);
    g_autofree char *host_text = g_strdup_printf("%u", host);

    environment = add_defaults(add_settings(environment, settings), folder);
    environment = g_environ_setenv(environment, "PATH", DEFAULT_PATH, false);
    environment = put_first(environment, "PATH", bin, outer);
    environment = put_first(environment, "LD_PRELOAD", preload, outer);
    environment = put_first(environment, "ASAN_OPTIONS", ASAN_SETTING, ASAN_SETTING);
    environment = g_environ_setenv(environment, ENV_RUN, folder, true);
    return g_environ_setenv(environment, ENV_HOST, host_text, true);
}

void guest_exec(const char *folder, char **argv, char **environment, bool in_run)
{
    environ = environment;
    const char *obstacle = program_check(folder, argv[0], true);
    /* Inside a run the summary names such a program. */
    if (obstacle && !in_run)
        say("%s sees the real machine and not its host: the program %s", argv[0], obstacle);
    /* We may be a guest ourselves. */
    void (*leave_host)(void) = dlsym(RTLD_DEFAULT, LEAVE_HOST_SYMBOL);
    if (leave_host)
        leave_host();
    execvp(argv[0], argv);

    bool missing = errno == ENOENT || errno == ENOTDIR;
    say("%s: %s", argv[0], missing && !strchr(argv[0], '/') ? "command not found" : g_strerror(errno));
    _exit(missing ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

void note_unattached(const char *folder, struct journal *journal)
{
    g_auto(GStrv) lines = read_lines(folder, RUN_UNATTACHED);
    g_autofree char *path = g_build_filename(folder, RUN_UNATTACHED, nullptr);

    unlink(path);
    for (char **line = lines; *line; line++)
        if (**line)
            journal_add(journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                        "%s, so it saw the real machine and not its host", *line);
}
