/*
 * The front: the process that the user started. It stays in the terminal's process group with the guests,
 * while the server has a group of its own, so that no one signal takes both. Each cleans up if the other
 * dies.
 */
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/processes.h"
#include "tools/fauxband/run/result_files.h"
#include "tools/fauxband/run/run_private.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_taken(const struct run *run, unsigned earlier_commands, uint32_t host)
{
    for (unsigned i = 0; i < earlier_commands; i++)
        if (run->result.commands[i].host == host)
            return true;
    return false;
}

static bool assign_hosts(struct run *run, GError **error)
{
    uint32_t next_host = 0;

    if (!run->topology->host_count)
        return input_error(error, "the topology has no host") ||
               plan_blame(run->plan, run->plan->topology, error);
    for (unsigned i = 0; i < run->plan->commands->len; i++) {
        struct command *command = &run->commands[i];

        *command = (struct command){run, run->plan->commands->pdata[i], &run->result.commands[i]};
        const char *name = command->plan->host;
        while (!name && is_taken(run, i, next_host))
            next_host++;
        command->result->host = name ? topology_find_host(run->topology, name) : next_host;
        if (command->result->host < run->topology->host_count)
            continue;
        if (name)
            return input_error(error, "the topology has no host '%s'", name) ||
                   plan_blame(run->plan, name, error);
        return input_error(error, "too few hosts: the topology has %u, and none is left for command %u (%s)",
                           run->topology->host_count, i + 1, command->plan->argv[0]);
    }
    return true;
}

static void exit_at_once(int signal)
{
    _exit(STATUS_SIGNALLED + (signal == SIGNAL_FROM_TERMINAL ? SIGINT : signal));
}

static void heed(int number)
{
    sigset_t only;

    signal(number, exit_at_once);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
}

void run_heed_signals(void)
{
    heed(SIGNAL_FROM_TERMINAL);
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++)
        heed(ending_signals[i]);
}

static int become_server(struct run *run)
{
    sigaddset(&run->signals, SIGNAL_FRONT_DIED);
    sigaddset(&run->signals, SIGNAL_FROM_TERMINAL);
    sigset_t blocked = run->signals;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, nullptr);

    setpgid(0, 0);
    /* Under another name it outlives a `killall fauxband`, and cleans up. */
    prctl(PR_SET_NAME, "fabric-server");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGNAL_FRONT_DIED);
    if (getppid() != run->front)
        raise(SIGNAL_FRONT_DIED);
    getrlimit(RLIMIT_NOFILE, &run->guest_file_limit);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){run->guest_file_limit.rlim_max, run->guest_file_limit.rlim_max});
    return run_serve(run);
}

/* Returns the server's status from waitpid. */
static int await_server(const struct run *run, pid_t server)
{
    int status = 0;

    while (waitpid(server, &status, WNOHANG) == 0) {
        siginfo_t info;
        int signal = sigwaitinfo(&run->signals, &info);

        /* The keyboard's signals are for the guests to judge: a shell or a debugger carries on. */
        if ((signal == SIGINT || signal == SIGQUIT) && info.si_code == SI_KERNEL)
            kill(server, SIGNAL_FROM_TERMINAL);
        else if (signal > 0 && signal != SIGCHLD)
            kill(server, signal);
    }
    return status;
}

static void run_clear(struct run *run)
{
    g_clear_pointer(&run->topology, topology_free);
    g_free(run->trunk.parts);
    g_free(run->trunk.settings);
    g_free(run->refusal);
    g_free(run->commands);
    g_free(run->result.commands);
}

static int supervise(struct run *run)
{
    /* Children from before an exec, such as a shell's process substitution, are not ours to end. */
    bool had_children = has_children();

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fflush(nullptr);
    pid_t server = fork();
    if (server < 0)
        return refuse("cannot start the server: %s", g_strerror(errno));
    if (server == 0) {
        int status = become_server(run);

        run_clear(run);
        exit(status);
    }

    if (run->hooks->in_front)
        run->hooks->in_front();
    int status = await_server(run, server);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    guests_signal(run->folder.path, ANY_HOST, SIGKILL);
    if (!had_children)
        descendants_kill();
    return refuse("the server died: %s", g_strsignal(WTERMSIG(status)));
}

int run_execute(const struct run_plan *plan, const struct run_hooks *hooks)
{
    static const struct run_hooks no_hooks;
    GError *error = nullptr;
    int status = 0;
    struct run run = {
        .plan = plan,
        .hooks = hooks ? hooks : &no_hooks,
        .topology = plan_load_topology(plan, &error),
        /* Never nullptr, even with no command, so that loops can point at its end. */
        .commands = g_new0(struct command, plan->commands->len + 1),
        .result = {.plan = plan, .commands = g_new0(struct command_result, plan->commands->len)},
        .front = getpid(),
        .front_group = getpgrp(),
    };

    if (run.topology && result_files_check(plan, nullptr, &error) && assign_hosts(&run, &error) &&
        parts_prepare(&run, &error) &&
        (!run.hooks->check || run.hooks->check(run.hooks->context, run.topology, &error))) {
        signals_block(&run.signals, &run.guest_mask);
        if (folder_create(&run.folder, plan->name, &error)) {
            status = supervise(&run);
            folder_remove(&run.folder);
        }
        sigprocmask(SIG_SETMASK, &run.guest_mask, nullptr);
    }
    run_clear(&run);
    return error ? refuse_error(error) : status;
}
