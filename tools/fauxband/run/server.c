/* The server process: it holds the emulator, starts the commands, and decides when and how the run ends. */
#include "emu/server/server.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/processes.h"
#include "tools/fauxband/run/result_files.h"
#include "tools/fauxband/run/run_private.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Between asking the guests to stop and killing them. */
enum {
    STOP_PATIENCE_MS = 500
};

static uint64_t elapsed_ns(const struct run *run)
{
    return clock_now_ns(run->emu->clock) - run->result.start_ns;
}

static void note_failure(struct run *run, int status)
{
    if (!run->result.status)
        run->result.status = status;
}

static void finish(struct run *run)
{
    run->phase = PHASE_OVER;
    if (run->emu->seeded)
        seeded_end(run->emu->seeded);
    else
        uv_stop(server_loop(run->emu->server));
}

static void on_stop_deadline(uv_timer_t *timer)
{
    finish(timer->data);
}

/* A named fabric's guests come from `fauxband on`, and are not our descendants. */
static unsigned signal_visitors(const struct run *run, int signal)
{
    return run->plan->name ? guests_signal(run->folder.path, ANY_HOST, signal) : 0;
}

static void on_patience_over(struct timer *timer)
{
    finish(container_of(timer, struct run, grace));
}

void run_stop(struct run *run, int signal)
{
    if (run->phase >= PHASE_STOPPING)
        return;
    run->phase = PHASE_STOPPING;
    run->result.duration_ns = elapsed_ns(run);
    gate_cancel(run);
    timer_stop(run->emu->clock, &run->grace);
    for (unsigned i = 0; i < run->started; i++)
        if (run->commands[i].fate == COMMAND_EXITED)
            run->commands[i].fate = COMMAND_STOPPED;

    if (run->emu->seeded) {
        seeded_signal(run->emu->seeded, ANY_HOST, signal);
        seeded_signal(run->emu->seeded, ANY_HOST, SIGCONT);
        run->grace.fire = on_patience_over;
        timer_start(run->emu->clock, &run->grace, STOP_PATIENCE_MS * NS_PER_MS);
        return;
    }
    descendants_signal(signal);
    descendants_signal(SIGCONT);
    if (signal_visitors(run, signal) || has_children())
        uv_timer_start(&run->stop_deadline, on_stop_deadline, STOP_PATIENCE_MS, 0);
    else
        finish(run);
}

static void on_grace_over(struct timer *timer)
{
    run_stop(container_of(timer, struct run, grace), SIGTERM);
}

static void begin_grace(struct run *run)
{
    if (run->phase != PHASE_RUNNING)
        return;
    run->phase = PHASE_GRACE;
    if (run->emu->trunk)
        trunk_wind_down(run->emu->trunk);
    gate_cancel(run);
    timer_start(run->emu->clock, &run->grace, run->plan->grace_ns);
}

void run_command_ended(struct command *command, int status)
{
    struct run *run = command->run;
    bool failed = status && command->fate == COMMAND_EXITED;

    command->result->end = command->fate;
    command->result->status = status;
    command->result->end_ns = elapsed_ns(run);
    run->running--;
    parts_tell(command);
    if (failed)
        note_failure(run, status);
    if ((failed && !command->plan->may_fail) || command == &run->commands[run->plan->commands->len - 1])
        begin_grace(run);
    gate_open(&run->gate, command);
    if (run->phase == PHASE_GRACE && !run->running)
        run_stop(run, SIGTERM);
}

void run_start_next(struct run *run)
{
    struct command *command = &run->commands[run->started++];

    command->fate = COMMAND_EXITED;
    command->result->end = COMMAND_RUNNING;
    command->result->start_ns = elapsed_ns(run);
    run->running++;

    int error = command_is_elsewhere(command) ? 0 : command_spawn(command);
    if (run->started < run->plan->commands->len)
        gate_close(&run->gate, command);
    if (command_is_elsewhere(command))
        parts_catch_up(command);
    if (error) {
        say("cannot start %s: %s", command->plan->argv[0], g_strerror(-error));
        run_command_ended(command, STATUS_BAD_INPUT);
    }
}

static bool kill_host(struct fault_handler *handler, const struct fault *fault)
{
    struct run *run = container_of(handler, struct run, killer);
    struct seeded *seeded = run->emu->seeded;
    bool any = seeded ? seeded_signal(seeded, fault->host, SIGKILL)
                      : guests_signal(run->folder.path, fault->host, SIGKILL);

    for (struct command *command = run->commands; command < run->commands + run->started; command++) {
        if (command->result->host == fault->host && command->result->end == COMMAND_RUNNING &&
            !command_is_elsewhere(command)) {
            command->fate = COMMAND_KILLED;
            any |= !seeded && kill(command->pid, SIGKILL) == 0;
        }
    }
    /* One that has set its title no longer shows its environment. */
    any |= !seeded && server_kill_users(run->emu->server, fault->host);
    /* For what was forked during the first pass. */
    if (any && !seeded)
        guests_signal(run->folder.path, fault->host, SIGKILL);
    return any;
}

static bool check_kill(struct fault_handler *handler, const struct fault *fault, GError **error)
{
    const struct run *run = container_of(handler, struct run, killer);

    return fault->spec.trigger != TRIGGER_AT_START || run->serving ||
           input_error(error, "nothing runs yet for it to kill: add 'at TIME' or 'after N packets'");
}

static bool add_faults(struct run *run, GError **error)
{
    run->killer = (struct fault_handler){check_kill, kill_host};
    faults_handle(run->emu->faults, FAULT_KILL, &run->killer);
    for (unsigned i = 0; i < run->plan->faults->len; i++)
        if (!faults_add(run->emu->faults, run->plan->faults->pdata[i], error))
            return plan_blame(run->plan, run->plan->faults->pdata[i], error);
    return !run->hooks->prepare || run->hooks->prepare(run->hooks->context, run->emu, error);
}

static void reap(struct run *run)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (struct command *command = run->commands; command < run->commands + run->started; command++)
            if (command->pid == pid && command->result->end == COMMAND_RUNNING)
                run_command_ended(command, shell_status(status));
    if (run->phase == PHASE_STOPPING && !has_children())
        finish(run);
}

static void interrupt(struct run *run, int signal)
{
    run->result.interrupted = true;
    note_failure(run, STATUS_SIGNALLED + signal);
    run_stop(run, signal);
}

static void handle_signal(struct run *run, int signal)
{
    if (signal == SIGCHLD) {
        reap(run);
    } else if (signal == SIGNAL_FRONT_DIED) {
        run->abandoned = true;
        finish(run);
    } else if (signal != SIGNAL_FROM_TERMINAL) {
        interrupt(run, signal);
    } else if (run->started < run->plan->commands->len || !run->running) {
        interrupt(run, SIGINT);
    }
}

static void on_signal(uv_poll_t *poll, int status, int events)
{
    struct run *run = poll->data;
    struct signalfd_siginfo info;

    server_sync_clock(run->emu->server);
    while (read(run->signal_fd, &info, sizeof(info)) == sizeof(info))
        handle_signal(run, (int)info.ssi_signo);
}

static void on_timeout(uv_timer_t *timer)
{
    struct run *run = timer->data;

    server_sync_clock(run->emu->server);
    run->result.timed_out = run->phase < PHASE_STOPPING;
    run_stop(run, SIGTERM);
}

static void open_handles(struct run *run, uv_loop_t *loop)
{
    const struct run_plan *plan = run->plan;

    run->signal_fd = signalfd(-1, &run->signals, SFD_NONBLOCK | SFD_CLOEXEC);
    uv_poll_init(loop, &run->signal_poll, run->signal_fd);
    uv_timer_init(loop, &run->timeout);
    uv_timer_init(loop, &run->stop_deadline);
    run->signal_poll.data = run->timeout.data = run->stop_deadline.data = run;
    uv_poll_start(&run->signal_poll, UV_READABLE, on_signal);
    uv_update_time(loop);
    if (plan->timeout_ns && !plan->emu.seeded)
        uv_timer_start(&run->timeout, on_timeout, (plan->timeout_ns + NS_PER_MS - 1) / NS_PER_MS, 0);
    /* A seeded guest must not be able to tell where its output goes, nor how fast it is read. */
    if (plan->capture || plan->emu.seeded || plan->commands->len > 1)
        run->output = output_new(plan->capture || plan->emu.seeded ? loop : nullptr);
    for (unsigned i = 0; plan->capture && i < plan->commands->len; i++)
        run->result.commands[i].output = g_string_new(nullptr);
}

static void close_handles(struct run *run, uv_loop_t *loop)
{
    g_clear_pointer(&run->output, output_close);
    if (run->unfinished)
        write_fully(STDOUT_FILENO, "\n", 1);
    uv_close((uv_handle_t *)&run->signal_poll, nullptr);
    uv_close((uv_handle_t *)&run->timeout, nullptr);
    uv_close((uv_handle_t *)&run->stop_deadline, nullptr);
    close(run->signal_fd);
    /* This turn also hears of the files that the last guests closed. */
    uv_run(loop, UV_RUN_NOWAIT);
}

static void start(struct run *run)
{
    struct clock *clock = run->emu->clock;

    run->grace.fire = on_grace_over;
    gate_init(run);
    control_init(run);
    while (clock_step(clock, clock_now_ns(clock)))
        ;
    server_sync_clock(run->emu->server);
    run->result.start_ns = clock_now_ns(clock);
    emu_start_faults(run->emu);
    run->serving = true;
    if (run->emu->trunk)
        trunk_start(run->emu->trunk);
    if (run->hooks->started)
        run->hooks->started(run->hooks->context, run->emu);
    if (run->plan->commands->len)
        run_start_next(run);
}

static void remove_guests(struct run *run)
{
    gate_cancel(run);
    timer_stop(run->emu->clock, &run->grace);
    for (struct command *command = run->commands; command < run->commands + run->started; command++)
        if (command->result->end == COMMAND_RUNNING)
            run_command_ended(command, STATUS_SIGNALLED + SIGKILL);
    signal_visitors(run, SIGKILL);
    if (run->plan->name)
        server_kill_users(run->emu->server, ANY_HOST);
    descendants_kill();
    note_unattached(run->folder.path, run->emu->journal);
}

static int conclude(struct run *run)
{
    if (run->refusal)
        return refuse("%s", run->refusal);
    run->result.emu = run->emu;
    if (run->result.timed_out)
        run->result.status = STATUS_TIMEOUT;
    if (run_unfired_faults(run->emu, nullptr))
        note_failure(run, STATUS_BAD_INPUT);

    int status =
        run->hooks->judge ? run->hooks->judge(run->hooks->context, &run->result) : run_report(&run->result);
    return run->output_error ? refuse("cannot write the output: %s", g_strerror(run->output_error)) : status;
}

int run_serve(struct run *run)
{
    struct emu_options options = run->plan->emu;
    g_autofree char *pcap_path = parts_own_file(run, options.pcap_path);
    g_autofree char *report_path = parts_own_file(run, run->plan->report);
    GError *error = nullptr;

    options.folder = run->folder.path;
    options.trunk = run->trunk;
    options.pcap_path = pcap_path;
    if (!environment_prepare(run->folder.path, &error) ||
        !(run->emu = emu_new(run->topology, &options, &error)) || !seed_begin(run, &error) ||
        !add_faults(run, &error) || !result_files_open(run->emu, report_path, &run->page, &error)) {
        g_clear_pointer(&run->emu, emu_free);
        folder_remove(&run->folder);
        return refuse_error(error);
    }

    uv_loop_t *loop = server_loop(run->emu->server);
    open_handles(run, loop);
    if (!run->emu->trunk || parts_join(run))
        start(run);
    else
        run->phase = PHASE_OVER;
    if (options.seeded)
        seed_serve(run);
    while (run->phase != PHASE_OVER)
        uv_run(loop, UV_RUN_DEFAULT);
    if (run->emu->trunk)
        trunk_drain(run->emu->trunk);
    remove_guests(run);
    folder_remove(&run->folder);

    /* Nothing is left to clean up, and passing on the last output may block. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (run->abandoned || getppid() != run->front)
        _exit(STATUS_BAD_INPUT);
    close_handles(run, loop);
    int status = result_files_close(run->emu, run->page, conclude(run));
    for (unsigned i = 0; run->plan->capture && i < run->plan->commands->len; i++)
        g_string_free(run->result.commands[i].output, true);
    g_free(run->result.seeded_explanation);
    emu_free(run->emu);
    return status;
}
