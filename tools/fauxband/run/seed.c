/* What the server process does differently under --seed. */
#include "emu/server/server.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/replay/record.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/run_private.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

bool seed_begin(struct run *run, GError **error)
{
    const struct run_plan *plan = run->plan;
    struct seeded_options options = plan->seed.options;

    if (!plan->emu.seeded)
        return !plan->seed.replay_file ||
               input_error(error, "--replay-file needs --seed: a live run cannot be repeated");
    if (!plan->commands->len)
        return input_error(error, "--seed needs commands: a fabric that stays cannot be repeated");
#ifndef __x86_64__
    return input_error(error, "seeded runs need an x86-64 processor");
#endif
    options.timeout_ns = plan->timeout_ns;
    run->result.wall_start_us = g_get_real_time();
    g_autofree char *program = g_file_read_link("/proc/self/exe", error);
    return program && link_library(run->folder.path, program, SEEDED_RUNTIME, error) &&
           seeded_new(run->emu, &options, error);
}

char *seed_find_input(const struct run_plan *plan)
{
    struct stat input, null;

    if (plan->seed.input)
        return g_strdup(plan->seed.input);
    if (plan->capture || fstat(STDIN_FILENO, &input) || stat(INPUT_NONE, &null) ||
        input.st_rdev == null.st_rdev)
        return g_strdup(INPUT_NONE);
    return S_ISREG(input.st_mode) ? g_file_read_link("/proc/self/fd/0", nullptr) : g_strdup(INPUT_STREAM);
}

int seed_open_input(struct run *run)
{
    g_autofree char *input = seed_find_input(run->plan);

    if (strcmp(input, INPUT_STREAM) == 0)
        return seeded_open_input(run->emu->seeded);
    if (run->plan->seed.input || strcmp(input, INPUT_NONE) == 0)
        return open(input, O_RDONLY | O_CLOEXEC);
    return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
}

/* Returns whether to go on. */
static bool hold_for_debugger(struct run *run)
{
    g_autofree char *processes = seeded_list_processes(run->emu->seeded);
    sigset_t signals = run->signals;

    say("stopped at %.9g s, with these guests:", (double)run->plan->seed.options.pause_ns / NS_PER_S);
    say_lines(processes);
    say("after detaching, go on with: kill -CONT %d", getpid());
    sigdelset(&signals, SIGCHLD);
    sigaddset(&signals, SIGCONT);

    int number;
    while ((number = sigwaitinfo(&signals, nullptr)) < 0)
        ;
    if (number != SIGCONT)
        raise(number);
    return number == SIGCONT;
}

void seed_serve(struct run *run)
{
    struct run_result *result = &run->result;
    enum seeded_state state;
    sigset_t go_on;

    sigemptyset(&go_on);
    sigaddset(&go_on, SIGCONT);
    sigprocmask(run->plan->seed.options.pause_ns ? SIG_BLOCK : SIG_UNBLOCK, &go_on, nullptr);
    while ((state = seeded_run(run->emu->seeded)) == SEEDED_PAUSED && hold_for_debugger(run))
        ;
    result->seeded_end = state;
    if (state == SEEDED_OVER)
        return;
    if (state == SEEDED_INTERRUPTED || state == SEEDED_PAUSED) {
        /* This hears which signal it was. */
        uv_run(server_loop(run->emu->server), UV_RUN_NOWAIT);
        result->interrupted = true;
    } else {
        result->seeded_explanation = seeded_explain(run->emu->seeded);
        result->timed_out = state == SEEDED_TIMED_OUT;
        if (state == SEEDED_REFUSED || !result->status)
            result->status = state == SEEDED_REFUSED ? STATUS_BAD_INPUT : STATUS_TIMEOUT;
    }
    run_stop(run, SIGKILL);
    run->phase = PHASE_OVER;
}

/* Scenarios that are tested together often have the same seed. */
static char *usual_replay_path(const struct run_plan *plan)
{
    const char *scenario = plan->seed.scenario;

    if (!scenario)
        return g_strdup_printf("fauxband-seed-%" PRIu64 ".replay", plan->emu.fabric.seed);
    return g_strdup_printf("fauxband-seed-%" PRIu64 "-%08" PRIx32 ".replay", plan->emu.fabric.seed,
                           (uint32_t)digest_bytes(0, scenario, strlen(scenario)));
}

bool seed_report(const struct run_result *result, bool failed, GString *text)
{
    const struct run_plan *plan = result->plan;
    const struct trail *trail = &seeded_trace(result->emu->seeded)->trail;
    g_autoptr(GError) error = nullptr;

    if (result->seeded_explanation)
        g_string_append_printf(text, "%s\n", result->seeded_explanation);
    if (result->seeded_end == SEEDED_REFUSED || result->interrupted)
        return true;
    if (!plan->quiet && !result->timed_out)
        g_string_append_printf(
            text, "seed %" PRIu64 ": digest %016" PRIx64 " of %" PRIu64 " events in %.6f s\n",
            plan->emu.fabric.seed, trail->digest, trail->events, (double)result->duration_ns / NS_PER_S);

    if (!plan->seed.replay_file && (!failed || plan->seed.options.expected))
        return true;
    g_autofree char *usual_path = usual_replay_path(plan);
    const char *path = plan->seed.replay_file ? plan->seed.replay_file : usual_path;
    g_autofree char *word = shell_word(path);
    if (record_write(path, result, &error))
        g_string_append_printf(text, "to see this run again: fauxband replay %s\n", word);
    else
        g_string_append_printf(text, "%s\n", error->message);
    return !error || !plan->seed.replay_file;
}
