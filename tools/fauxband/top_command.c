/* fauxband top */
#include "fabric/base/duration.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/control.h"
#include "tools/fauxband/run/folder.h"
#include "tools/fauxband/top/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, with no cursor and no wrapping of lines. */
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define RETURN_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    DEFAULT_LINES = 24,
    FIRST_WAIT_MS = 200,
};

struct top {
    const char *folder;
    int interval_ms, count;
    bool full_screen;
    int signals;
};

static json_t *fetch_sample(const char *folder, GError **error)
{
    g_autofree char *text = control_call(folder, CONTROL_SAMPLE, "", error);

    return text ? json_loads(text, 0, nullptr) : nullptr;
}

/* Returns whether to go on. */
static bool await_turn(const struct top *top, int wait_ms)
{
    struct pollfd sources[] = {{top->signals, POLLIN}, {top->full_screen ? STDIN_FILENO : -1, POLLIN}};
    struct signalfd_siginfo info;
    char key;

    if (poll(sources, G_N_ELEMENTS(sources), wait_ms) <= 0)
        return true;
    if (sources[0].revents)
        return read(top->signals, &info, sizeof(info)) > 0 && info.ssi_signo == SIGWINCH;
    return read(STDIN_FILENO, &key, 1) == 1 && g_ascii_tolower(key) != 'q';
}

static void show(const struct top *top, const json_t *before, const json_t *now)
{
    g_autoptr(GString) text = g_string_new(top->full_screen ? CLEAR_SCREEN : "");
    struct winsize size = {};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen_compose(before, now,
                   !top->full_screen ? UINT_MAX
                   : size.ws_row     ? size.ws_row
                                     : DEFAULT_LINES,
                   text);
    if (top->full_screen)
        g_string_truncate(text, text->len - 1);
    else
        g_string_append_c(text, '\n');
    fputs(text->str, stdout);
    fflush(stdout);
}

static void watch(const struct top *top, GError **error)
{
    json_t *before = fetch_sample(top->folder, error);

    for (int shown = 0; before && (!top->count || shown < top->count) && !ferror(stdout); shown++) {
        if (!await_turn(top, top->full_screen && !shown ? FIRST_WAIT_MS : top->interval_ms))
            break;

        json_t *now = fetch_sample(top->folder, error);
        if (now)
            show(top, before, now);
        json_decref(before);
        before = now;
    }
    json_decref(before);
}

static void watch_on_screen(struct top *top, const struct termios *usual, GError **error)
{
    struct termios keys = *usual;
    sigset_t signals;

    sigemptyset(&signals);
    for (const int *number = (int[]){SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH, 0}; *number; number++)
        sigaddset(&signals, *number);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    top->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    top->full_screen = true;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    fputs(TAKE_SCREEN, stdout);
    watch(top, error);
    fputs(RETURN_SCREEN, stdout);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSANOW, usual);
    close(top->signals);
}

int top_main(int argc, char **argv)
{
    g_autofree char *name = nullptr, *interval = nullptr;
    struct top top = {.signals = -1};
    const GOptionEntry options[] = {
        {"interval", 0, 0, G_OPTION_ARG_STRING, &interval, "Between two screens (1s)", "DURATION"},
        {"count", 0, 0, G_OPTION_ARG_INT, &top.count, "Print this many as plain text, and exit", "N"},
        {nullptr},
    };
    uint64_t interval_ns = NS_PER_S;
    GError *error = nullptr;
    struct termios usual;

    if (!parse_arguments(&argc, &argv, &(struct syntax){options, .fabric_name = &name}, &error) ||
        (interval && !duration_parse(interval, &interval_ns, &error)))
        return refuse_error(error);
    if (argc)
        return refuse("unexpected '%s'; a fabric is chosen with --name", argv[0]);
    if (interval_ns < NS_PER_MS || interval_ns > 3600 * NS_PER_S)
        return refuse("--interval: '%s' is not from 1ms to 1h", interval);
    if (top.count < 0)
        return refuse("--count: %d is negative", top.count);

    g_autofree char *folder = folder_find(name, &error);
    if (!folder)
        return refuse_error(error);
    top.folder = folder;
    top.interval_ms = (int)(interval_ns / NS_PER_MS);
    if (!top.count && isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &usual) == 0)
        watch_on_screen(&top, &usual, &error);
    else
        watch(&top, &error);
    return error ? refuse_error(error) : 0;
}
