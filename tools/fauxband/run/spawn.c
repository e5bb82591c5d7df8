/* Starting one command, with its streams. */
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/run_private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Of a longer capture, the older half is dropped. */
enum {
    CAPTURE_MAX_BYTES = 64 << 20
};

/* A reader that has left is no failure of ours: the command gets SIGPIPE. */
static bool pass_on(struct run *run, int stream, const char *bytes, size_t count)
{
    if (write_fully(stream, bytes, count))
        return true;
    if (errno != EPIPE)
        run->output_error = errno;
    return false;
}

/* Only a command that someone is typing to hands over unfinished lines: its prompts. */
static bool print_lines(struct line_sink *sink, int stream, const char *lines, size_t bytes)
{
    struct command *command = container_of(sink, struct command, sink);
    struct run *run = command->run;
    g_autoptr(GString) text = g_string_new(run->unfinished && run->unfinished != command ? "\n" : nullptr);

    if (!bytes)
        return true;
    for (const char *next = lines, *end = lines + bytes; next < end;) {
        const char *newline = memchr(next, '\n', (size_t)(end - next)), *after = newline ? newline + 1 : end;

        if (run->unfinished != command)
            g_string_append(g_string_append(text, run->topology->hosts[command->result->host].name), ": ");
        g_string_append_len(text, next, after - next);
        run->unfinished = newline ? nullptr : command;
        next = after;
    }
    return pass_on(run, stream, text->str, text->len);
}

static bool print_as_it_is(struct line_sink *sink, int stream, const char *bytes, size_t count)
{
    return pass_on(container_of(sink, struct command, sink)->run, stream, bytes, count);
}

static bool capture_line(struct line_sink *sink, int stream, const char *line, size_t bytes)
{
    struct command *command = container_of(sink, struct command, sink);
    GString *output = command->result->output;
    g_autofree char *text = g_utf8_make_valid(line, (gssize)bytes);

    if (output->len > CAPTURE_MAX_BYTES)
        g_string_erase(output, 0, strchr(output->str + output->len / 2, '\n') + 1 - output->str);
    g_string_append(output, text);
    if (command->plan->ready == READY_OUTPUT && g_regex_match(command->plan->ready_output, text, 0, nullptr))
        gate_open(&command->run->gate, command);
    return true;
}

static void choose_sink(struct command *command, bool is_last)
{
    const struct run_plan *plan = command->run->plan;
    bool typed_to = is_last && !plan->emu.seeded && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
                    isatty(STDERR_FILENO);

    if (plan->capture)
        command->sink = (struct line_sink){.take = capture_line};
    else if (plan->commands->len == 1)
        command->sink = (struct line_sink){.take = print_as_it_is, .takes_anything = true};
    else
        command->sink = (struct line_sink){.take = print_lines, .takes_anything = typed_to};
}

/* Sets the descriptors that replace ours, and leaves -1 for those that the command inherits. */
static int open_streams(struct command *command, int streams[3])
{
    struct run *run = command->run;
    bool is_last = command == &run->commands[run->plan->commands->len - 1];

    if (run->emu->seeded && is_last) {
        if ((streams[0] = seed_open_input(run)) < 0)
            return -errno;
    } else if ((run->plan->capture || !is_last) && (streams[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0)
        return -errno;
    if (!run->output)
        return 0;
    choose_sink(command, is_last);
    if ((streams[1] = output_add(run->output, STDOUT_FILENO, &command->sink)) < 0)
        return streams[1];
    if (run->plan->capture)
        return (streams[2] = fcntl(streams[1], F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;
    streams[2] = output_add(run->output, STDERR_FILENO, &command->sink);
    return MIN(streams[2], 0);
}

static void become_guest(const struct command *command, const int streams[3], char **environment)
{
    const struct run *run = command->run;

    setpgid(0, run->front_group);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int stream = 0; stream < 3; stream++)
        if (streams[stream] >= 0)
            dup2(streams[stream], stream);
    setrlimit(RLIMIT_NOFILE, &run->guest_file_limit);
    sigprocmask(SIG_SETMASK, &run->guest_mask, nullptr);
    if (run->plan->folder && chdir(run->plan->folder))
        _exit(refuse("cannot enter %s: %s", run->plan->folder, g_strerror(errno)));
    if (run->emu->seeded)
        environment = seeded_prepare_exec(run->emu->seeded, command->plan->argv, environment);
    guest_exec(run->folder.path, command->plan->argv, environment, true);
}

int command_spawn(struct command *command)
{
    int streams[3] = {-1, -1, -1};
    int error = open_streams(command, streams);

    if (!error) {
        g_auto(GStrv) environment =
            guest_environment(command->run->folder.path, command->result->host, command->plan->environment);
        struct seeded *seeded = command->run->emu->seeded;

        command->pid = seeded ? seeded_fork(seeded, command->result->host, command->plan->argv[0]) : fork();
        if (command->pid == 0)
            become_guest(command, streams, environment);
        error = command->pid < 0 ? -errno : 0;
    }
    for (int stream = 0; stream < 3; stream++)
        if (streams[stream] >= 0)
            close(streams[stream]);
    return error;
}
