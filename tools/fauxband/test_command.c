/* fauxband test: scenarios in parallel, each in a process of its own. */
#include "fabric/base/input_error.h"
#include "fabric/base/plain_text.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/processes.h"
#include "tools/fauxband/scenario/junit.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct job {
    struct test_case *test; /* nullptr if it is free. */
    pid_t pid;
    int report_fd;
    int64_t start_us;
};

static double seconds_since(int64_t start_us)
{
    return (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC;
}

static void test_case_clear(void *data)
{
    struct test_case *test = data;

    scenario_free(test->scenario);
    g_free(test->report);
}

static bool is_scenario_name(const char *path)
{
    return g_str_has_suffix(path, ".yaml") || g_str_has_suffix(path, ".yml");
}

static bool add_file(GArray *cases, const char *path, GError **error)
{
    struct test_case test = {scenario_load(path, error)};

    if (test.scenario)
        g_array_append_val(cases, test);
    return test.scenario;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool add_folder(GArray *cases, const char *folder, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    if (!entries)
        return false;
    for (const char *name; (name = g_dir_read_name(entries));)
        if (name[0] != '.')
            g_ptr_array_add(paths, g_build_filename(folder, name, nullptr));
    g_ptr_array_sort(paths, compare_paths);
    for (unsigned i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        bool descend = g_file_test(path, G_FILE_TEST_IS_DIR) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);

        if (descend ? !add_folder(cases, path, error)
                    : is_scenario_name(path) && !add_file(cases, path, error))
            return false;
    }
    return true;
}

static bool load_all(GArray *cases, int count, char **paths, GError **error)
{
    for (int i = 0; i < count; i++) {
        unsigned before = cases->len;

        if (!(g_file_test(paths[i], G_FILE_TEST_IS_DIR) ? add_folder : add_file)(cases, paths[i], error))
            return false;
        if (cases->len == before)
            return input_error(error, "%s holds no .yaml file", paths[i]);
    }
    return count || input_error(error, "give a scenario, or a folder of them");
}

static void show_progress(const struct test_case *test, unsigned done, unsigned count)
{
    const char *verdict = !test->status ? "ok" : test->status == STATUS_MISSED ? "FAILED" : "ERROR";
    g_autofree char *name = blank_controls(g_strdup(test->scenario->name));

    printf("[%u/%u] %-6s %s (%.1f s)\n", done, count, verdict, name, test->seconds);
    show_lines("    ", test->report);
    fflush(stdout);
}

/* Returns 0 or a negative errno. */
static int job_start(struct job *job, struct test_case *test, const sigset_t *mask)
{
    pid_t parent = getpid();

    *job = (struct job){test, -1, memfd_create("report", MFD_CLOEXEC), g_get_monotonic_time()};
    if (job->report_fd >= 0)
        job->pid = fork();
    if (job->pid < 0)
        job->test = nullptr;
    if (job->pid != 0)
        return job->pid > 0 ? 0 : -errno;
    sigprocmask(SIG_SETMASK, mask, nullptr);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(job->report_fd, STDERR_FILENO);
    exit(getppid() == parent ? scenario_run(test->scenario) : STATUS_BAD_INPUT);
}

static void job_finish(struct job *job, int status)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(job->report_fd, false, nullptr);
    size_t bytes = file ? g_mapped_file_get_length(file) : 0;

    job->test->status = status;
    job->test->seconds = seconds_since(job->start_us);
    job->test->report = bytes    ? g_utf8_make_valid(g_mapped_file_get_contents(file), (gssize)bytes)
                        : status ? g_strdup_printf("the run ended with status %d", status)
                                 : g_strdup("");
    close(job->report_fd);
    job->test = nullptr;
}

/* Returns false if the job is still running, or is free. */
static bool job_reap(struct job *job)
{
    int status;

    if (!job->test || waitpid(job->pid, &status, WNOHANG) != job->pid)
        return false;
    job_finish(job, shell_status(status));
    return true;
}

/* Returns 0, the signal that cut it short, or a negative errno. A case that never started has no report. */
static int run_all(struct test_case *cases, unsigned count, unsigned job_count)
{
    g_autofree struct job *jobs = g_new0(struct job, job_count);
    unsigned started = 0, done = 0;
    sigset_t signals, old_mask;
    int stop = 0;

    signals_block(&signals, &old_mask);
    while (done < (stop ? started : count)) {
        for (struct job *job = jobs; job < jobs + job_count && started < count && !stop; job++)
            if (!job->test && !(stop = job_start(job, &cases[started], &old_mask)))
                started++;
        int signal = done < started ? sigwaitinfo(&signals, nullptr) : SIGCHLD;
        bool interrupted = signal > 0 && signal != SIGCHLD;

        if (interrupted)
            stop = signal;
        for (struct job *job = jobs; job < jobs + job_count; job++) {
            const struct test_case *test = job->test;

            if (job_reap(job))
                show_progress(test, ++done, count);
            else if (test && interrupted)
                kill(job->pid, SIGTERM);
        }
    }
    return stop;
}

static int conclude(const struct test_case *cases, unsigned count, double seconds)
{
    unsigned passed = 0;
    int status = 0;

    for (unsigned i = 0; i < count; i++) {
        passed += cases[i].report && !cases[i].status;
        if (cases[i].status)
            status = MAX(status, cases[i].status == STATUS_MISSED ? STATUS_MISSED : STATUS_BAD_INPUT);
    }
    printf("%u of %u passed in %.1f s\n", passed, count, seconds);
    for (unsigned i = 0; i < count; i++)
        if (cases[i].status)
            show_lines("failed: ", cases[i].scenario->path);
    return status;
}

int test_main(int argc, char **argv)
{
    g_autofree char *junit_path = nullptr;
    int job_count = (int)g_get_num_processors();
    const GOptionEntry options[] = {
        {"junit", 0, 0, G_OPTION_ARG_FILENAME, &junit_path, "Write the results as JUnit XML", "FILE"},
        {"jobs", 0, 0, G_OPTION_ARG_INT, &job_count, "How many to run at once (one for each processor)", "N"},
        {nullptr},
    };
    g_autoptr(GArray) loaded = g_array_new(false, false, sizeof(struct test_case));
    GError *error = nullptr;

    g_array_set_clear_func(loaded, test_case_clear);
    if (!parse_arguments(&argc, &argv, &(struct syntax){options}, &error))
        return refuse_error(error);
    if (job_count < 1)
        return refuse("--jobs: %d is not 1 or more", job_count);
    if (junit_path && is_scenario_name(junit_path))
        return refuse("--junit: %s would be overwritten; name a file for the results", junit_path);
    if (!load_all(loaded, argc, argv, &error))
        return refuse_error(error);
    FILE *junit = junit_path ? fopen(junit_path, "we") : nullptr;
    if (junit_path && !junit)
        return refuse("cannot write %s: %s", junit_path, g_strerror(errno));

    struct test_case *cases = &g_array_index(loaded, struct test_case, 0);
    int64_t start_us = g_get_monotonic_time();
    int stop = run_all(cases, loaded->len, MIN((unsigned)job_count, loaded->len));
    int status = conclude(cases, loaded->len, seconds_since(start_us));
    if (junit && !junit_write(junit, cases, loaded->len, seconds_since(start_us)))
        return refuse("cannot write %s: %s", junit_path, g_strerror(errno));
    if (stop < 0)
        return refuse("cannot start a scenario: %s", g_strerror(-stop));
    return stop ? STATUS_SIGNALLED + stop : status;
}
