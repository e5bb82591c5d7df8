/* fauxband up, down, status and fault: a fabric that stays, driven by hand. */
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/control.h"
#include "tools/fauxband/run/folder.h"
#include "tools/fauxband/run/processes.h"
#include "tools/fauxband/run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The caller's streams must reach their end when `up` returns, or $(fauxband up) would not. */
static void let_go_of_caller(void)
{
    int null = open("/dev/null", O_RDWR);

    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    close(null);
}

static void on_started(void *ready, struct emu *emu)
{
    let_go_of_caller();
    if (write(*(int *)ready, "", 1) != 1)
        raise(SIGTERM);
}

/* `down` has the summary already, and takes whatever is said from here on for a failure. */
static int say_failures(void *ready, const struct run_result *result)
{
    g_autoptr(GString) text = g_string_new(nullptr);

    run_unfired_faults(result->emu, text);
    say_lines(text->str);
    return result->status;
}

static int stay(struct run_plan *plan, int ready)
{
    setsid();
    close_range(STDERR_FILENO + 1, (unsigned)ready - 1, 0);
    closefrom(ready + 1);
    return run_execute(plan, &(struct run_hooks){.started = on_started,
                                                 .in_front = let_go_of_caller,
                                                 .judge = say_failures,
                                                 .context = &ready});
}

static bool names_descriptor(const char *path)
{
    return g_str_has_prefix(path, "/dev/fd/") || g_str_has_prefix(path, "/proc/self/fd/");
}

int up_main(int argc, char **argv)
{
    g_autoptr(run_plan) plan = plan_new();
    GError *error = nullptr;
    int ready[2], status = 0;

    if (!parse_arguments(&argc, &argv, &(struct syntax){.plan = plan, .fabric_name = &plan->name}, &error))
        return refuse_error(error);
    if (argc)
        return refuse("up takes no command, but got '%s'; use fauxband on afterwards", argv[0]);
    if (plan_find_input(plan, names_descriptor))
        return refuse(
            "%s: a fabric that stays keeps none of the shell's descriptors; give a file or /dev/stdin",
            plan_find_input(plan, names_descriptor));
    if (!plan->name)
        plan->name = g_strdup(DEFAULT_FABRIC_NAME);

    pid_t front = pipe2(ready, O_CLOEXEC) ? -1 : fork();
    if (front < 0)
        return refuse("cannot start the fabric: %s", g_strerror(errno));
    if (front == 0)
        return stay(plan, ready[1]);
    close(ready[1]);
    if (read(ready[0], &(char){}, 1) != 1)
        return waitpid(front, &status, 0) == front && WIFEXITED(status) &&
                       WEXITSTATUS(status) == STATUS_BAD_INPUT
                   ? STATUS_BAD_INPUT
                   : refuse("the fabric did not come up");
    if (!plan->quiet)
        say("fabric '%s' is up", plan->name);
    return 0;
}

/* The fabric judges its faults, and finishes its capture and report, after it has answered. */
static int await_end(int lock, int complaints)
{
    char text[BUFSIZ];
    int status = 0;

    folder_await_end(lock);
    for (ssize_t bytes; (bytes = read(complaints, text, sizeof(text))) > 0; status = STATUS_BAD_INPUT)
        fwrite(text, 1, (size_t)bytes, stderr);
    return status;
}

static int ask(int argc, char **argv, enum control_op op)
{
    g_autofree char *name = nullptr;
    GError *error = nullptr;

    if (!parse_arguments(&argc, &argv, &(struct syntax){.fabric_name = &name}, &error))
        return refuse_error(error);
    if (op != CONTROL_FAULT && argc)
        return refuse("unexpected '%s'; a fabric is chosen with --name", argv[0]);
    if (op == CONTROL_FAULT && !argc)
        return refuse("give a fault, as in: fauxband fault link-down node1/P1 for 5s");

    g_autofree char *folder = folder_find(name, &error);
    if (!folder)
        return refuse_error(error);
    argv[argc] = nullptr;
    g_autofree char *words = g_strjoinv(" ", argv);
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int complaints =
        op == CONTROL_DOWN ? openat(lock, CONTROL_COMPLAINTS, O_RDONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    g_autofree char *answer = control_call(folder, op, words, &error);
    if (!answer)
        return refuse_error(error);
    if (op == CONTROL_DOWN) {
        say_lines(answer);
        return await_end(lock, complaints);
    }
    show_lines("", answer);
    return 0;
}

int down_main(int argc, char **argv)
{
    return ask(argc, argv, CONTROL_DOWN);
}

int status_main(int argc, char **argv)
{
    return ask(argc, argv, CONTROL_STATUS);
}

int fault_main(int argc, char **argv)
{
    return ask(argc, argv, CONTROL_FAULT);
}
