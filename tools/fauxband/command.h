/* What the subcommands share. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

#include "tools/fauxband/run/plan.h"

enum {
    STATUS_TIMEOUT = 124,
    STATUS_BAD_INPUT = 125, /* Or a failure of our own. */
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128, /* Plus the signal. */
};

/* Writes "fauxband: ..." as one line on standard error. */
[[gnu::format(printf, 1, 2)]] void say(const char *format, ...);
void say_lines(const char *text);
/* Likewise on standard output, each line behind `prefix`. */
void show_lines(const char *prefix, const char *text);

/* Each says why and returns STATUS_BAD_INPUT. The second frees the error. */
#define refuse(...) (say(__VA_ARGS__), STATUS_BAD_INPUT)
int refuse_error(GError *error);

/* Flushes standard output. Returns `status`, or refuses if any of it was lost. */
int finish_output(int status);

/* Printable text that a shell reads as this one word. The caller frees it. */
char *shell_word(const char *word);
/* Lines for a shell that run this same command again, from the same folder. The caller frees them. */
char *invocation(void);

struct syntax {
    const GOptionEntry *options; /* The subcommand's own, or nullptr. */
    struct run_plan *plan;       /* If set, the options that describe a run are taken too. */
    char **fabric_name;          /* If set, --name is taken. */
    bool command_follows;        /* Options end at the first operand. */
};

/* Refuses a value that is the next option or "--", which GLib takes if the real one was left out. */
bool check_value(const char *option, const char *value, GError **error);
/* Leaves only the operands in *argv, from index 0. Prints the help and exits on --help. */
bool parse_arguments(int *argc, char ***argv, const struct syntax *syntax, GError **error);

int run_main(int argc, char **argv);
int explore_main(int argc, char **argv);
int replay_main(int argc, char **argv);
int on_main(int argc, char **argv);
int ssh_main(int argc, char **argv);
int up_main(int argc, char **argv);
int down_main(int argc, char **argv);
int status_main(int argc, char **argv);
int fault_main(int argc, char **argv);
int topo_main(int argc, char **argv);
int traffic_main(int argc, char **argv);
int test_main(int argc, char **argv);
int top_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
