#include "tools/fauxband/command.h"

#include "fabric/base/input_error.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/folder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *operands, *summary;
    const char *examples; /* One a line, each without the word "fauxband". */
} subcommands[] = {
    {"run", run_main, "-- [@HOST] COMMAND... [::: [@HOST] COMMAND...]...",
     "Run commands on the hosts of a private fabric",
     "run -- ibv_rc_pingpong ::: ibv_rc_pingpong node0\n"
     "run --topology fat-tree:648 -- @node7 ibstat\n"
     "run --seed 7 --fault 'drop 2% on node0/P1' --report run.html -- ibv_rc_pingpong ::: ibv_rc_pingpong "
     "node0"},
    {"explore", explore_main, "SCENARIO | -- [@HOST] COMMAND... [::: [@HOST] COMMAND...]...",
     "Search schedules and faults for those that break a program",
     "explore --seeds 3 --out found -- ib_send_lat -F -n 5 ::: ib_send_lat -F -n 5 node0"},
    {"replay", replay_main, "FILE", "Repeat a seeded run exactly",
     "replay fauxband-seed-7.replay --report run.html"},
    {"on", on_main, "HOST COMMAND...", "Run a command on a host, inside a run or of a fabric that is up",
     "on node1 ibv_devinfo"},
    {"ssh", ssh_main, "HOST [COMMAND...]", "The same through a shell, as ssh would",
     "ssh node1 'ibstat | grep State'"},
    {"up", up_main, nullptr, "Start a fabric that stays", "up --topology fat-tree:16"},
    {"down", down_main, nullptr, "Stop it, and all that runs on it", "down"},
    {"status", status_main, nullptr, "Show its hosts, links, faults and traffic", "status"},
    {"top", top_main, nullptr, "Watch its ports, rates, QPs and errors",
     "top\n"
     "top --count 1"},
    {"fault", fault_main, "FAULT", "Break it", "fault link-down node1/P1 for 5s"},
    {"topo", topo_main, "TOPOLOGY", "Check a topology, and describe, convert or draw it",
     "topo fat-tree:648\n"
     "topo torus:4x4x4 --to svg >torus.svg"},
    {"traffic", traffic_main, "--pattern NAME|FILE --bytes N [-- COMMAND...]",
     "Put a built-in load on a fabric, in virtual time",
     "traffic --topology fat-tree:16 --pattern incast --bytes 1M"},
    {"test", test_main, "SCENARIO...", "Run scenarios, or folders of them, and check what they expect",
     "test --junit results.xml scenarios"},
    {"doctor", doctor_main, nullptr, "Check this machine, and say how to mend what is missing", "doctor"},
};

static const struct subcommand *chosen;
static char **given_words;

char *invocation(void)
{
    g_autofree char *folder = g_get_current_dir();
    g_autofree char *quoted_folder = shell_word(folder);
    GString *lines = g_string_new(nullptr);

    g_string_printf(lines, "cd %s\n", quoted_folder);
    for (char **word = given_words; *word; word++) {
        g_autofree char *quoted = shell_word(*word);

        g_string_append_printf(lines, "%s%c", quoted, word[1] ? ' ' : '\n');
    }
    return g_string_free(lines, false);
}

static char *format_examples(const char *examples)
{
    GString *text = g_string_new("Examples:\n");

    g_string_append(text, examples);
    g_string_replace(text, "\n", "\n  fauxband ", 0);
    return g_string_free(text, false);
}

/* GLib's help has an ellipsis, which it would turn into a question mark in the C locale. */
static void print_as_ascii(const char *text)
{
    g_autoptr(GString) ascii = g_string_new(text);

    g_string_replace(ascii, "\u2026", "...", 0);
    fputs(ascii->str, stdout);
    /* GLib is about to exit with 0. */
    if (finish_output(0))
        exit(STATUS_BAD_INPUT);
}

bool check_value(const char *option, const char *value, GError **error)
{
    return !value || !g_str_has_prefix(value, "--") ||
           input_error(error, "Missing argument for --%s", option);
}

static bool check_file_names(const GOptionEntry *options, GError **error)
{
    for (const GOptionEntry *option = options; option && option->long_name; option++)
        if (option->arg == G_OPTION_ARG_FILENAME && option->arg_data &&
            !check_value(option->long_name, *(char **)option->arg_data, error))
            return false;
    return true;
}

bool parse_arguments(int *argc, char ***argv, const struct syntax *syntax, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(chosen->operands);
    g_autofree char *name = g_strconcat("fauxband ", chosen->name, nullptr);
    g_autofree char *examples = format_examples(chosen->examples);
    GOptionGroup *group = g_option_group_new("", "", "", syntax->plan, nullptr);
    const GOptionEntry name_option[] = {{"name", 0, 0, G_OPTION_ARG_FILENAME, syntax->fabric_name,
                                         "Which fabric (" DEFAULT_FABRIC_NAME ")", "NAME"},
                                        {nullptr}};

    g_set_prgname(name);
    g_set_print_handler(print_as_ascii);
    g_option_context_set_summary(context, chosen->summary);
    g_option_context_set_description(context, examples);
    g_option_context_set_strict_posix(context, syntax->command_follows);
    g_option_context_set_main_group(context, group);
    if (syntax->options)
        g_option_group_add_entries(group, syntax->options);
    if (syntax->fabric_name)
        g_option_group_add_entries(group, name_option);
    if (syntax->plan)
        plan_add_options(group);
    if (!g_option_context_parse(context, argc, argv, error) || !check_file_names(syntax->options, error) ||
        !check_file_names(name_option, error))
        return false;
    int skipped = *argc > 1 && strcmp((*argv)[1], "--") == 0 ? 2 : 1;
    *argc -= skipped;
    *argv += skipped;
    return true;
}

static int print_help(void)
{
    g_autofree char *examples = format_examples(subcommands[0].examples);

    puts("Usage: fauxband SUBCOMMAND [OPTION...]\n\n"
         "InfiniBand and Myrinet adapters and fabrics, emulated in user space.\n");
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
        printf("  %-9s %s\n", subcommands[i].name, subcommands[i].summary);
    printf(
        "\n%s\n\nFor the options of one: fauxband SUBCOMMAND --help. For the version: fauxband --version\n",
        examples);
    return 0;
}

/* Otherwise one of our own files could take the number of a stream that the caller has closed. */
static void fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

static int dispatch(const char *name, int argc, char **argv)
{
    for (chosen = subcommands; chosen < subcommands + G_N_ELEMENTS(subcommands); chosen++)
        if (strcmp(name, chosen->name) == 0)
            return chosen->main(argc, argv);
    return refuse("unknown subcommand '%s'; see fauxband --help", name);
}

static void do_nothing(int signal)
{
}

/* A write past `ulimit -f` then fails as on a full disk. Unlike SIG_IGN, a handler does not pass to guests.
 */
static void outlive_file_size_limit(void)
{
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
}

static int obey(int argc, char **argv)
{
    if (g_str_has_suffix(argv[0], SSH_ALIAS))
        return dispatch("ssh", argc, argv);
    if (argc < 2)
        return refuse("no subcommand; see fauxband --help");
    if (g_strv_contains((const char *[]){"--help", "-h", "help", nullptr}, argv[1]))
        return print_help();
    if (strcmp(argv[1], "--version") == 0)
        return puts("fauxband " VERSION) < 0;
    return dispatch(argv[1], argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    outlive_file_size_limit();
    fill_standard_streams();
    /* Parsing takes the options out of argv. */
    given_words = g_strdupv(argv);
    return finish_output(obey(argc, argv));
}
