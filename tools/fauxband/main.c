#include "tools/fauxband/command.h"

#include "fabric/base/input_error.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *operands, *summary;
} subcommands[] = {
    {"run", run_main, "-- [@HOST] COMMAND... [::: [@HOST] COMMAND...]...",
     "Run commands on the hosts of a private fabric"},
    {"explore", explore_main, "SCENARIO | -- [@HOST] COMMAND... [::: [@HOST] COMMAND...]...",
     "Search schedules and faults for those that break a program"},
    {"replay", replay_main, "FILE", "Repeat a seeded run exactly"},
    {"on", on_main, "HOST COMMAND...", "Run a command on a host, inside a run or of a fabric that is up"},
    {"ssh", ssh_main, "HOST [COMMAND...]", "The same through a shell, as ssh would"},
    {"up", up_main, NULL, "Start a fabric that stays"},
    {"down", down_main, NULL, "Stop it, and all that runs on it"},
    {"status", status_main, NULL, "Show its hosts, links, faults and traffic"},
    {"fault", fault_main, "FAULT", "Break it"},
    {"topo", topo_main, "TOPOLOGY", "Check a topology, and describe, convert or draw it"},
    {"traffic", traffic_main, "--pattern NAME|FILE --bytes N [-- COMMAND...]",
     "Put a built-in load on a fabric, in virtual time"},
    {"test", test_main, "SCENARIO...", "Run scenarios, or folders of them, and check what they expect"},
};

static const struct subcommand *chosen;

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    /* It may quote the user's input, and must stay one line. */
    for (char *c = text; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    fprintf(stderr, "fauxband: %s\n", text);
}

void say_lines(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++)
        if (**line)
            say("%s", *line);
}

int refuse_error(GError *error)
{
    say("%s", error->message);
    g_error_free(error);
    return STATUS_BAD_INPUT;
}

bool parse_arguments(int *argc, char ***argv, const struct syntax *syntax, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(chosen->operands);
    g_autofree char *name = g_strconcat("fauxband ", chosen->name, NULL);
    GOptionGroup *group = g_option_group_new("", "", "", syntax->plan, NULL);
    const GOptionEntry name_option[] = {{"name", 0, 0, G_OPTION_ARG_FILENAME, syntax->fabric_name,
                                         "Which fabric (" DEFAULT_FABRIC_NAME ")", "NAME"},
                                        {NULL}};

    g_set_prgname(name);
    g_option_context_set_summary(context, chosen->summary);
    g_option_context_set_strict_posix(context, syntax->command_follows);
    g_option_context_set_main_group(context, group);
    if (syntax->options)
        g_option_group_add_entries(group, syntax->options);
    if (syntax->fabric_name)
        g_option_group_add_entries(group, name_option);
    if (syntax->plan)
        plan_add_options(group);
    if (!g_option_context_parse(context, argc, argv, error))
        return false;
    int skipped = *argc > 1 && strcmp((*argv)[1], "--") == 0 ? 2 : 1;
    *argc -= skipped;
    *argv += skipped;
    return true;
}

static int print_help(void)
{
    puts("Usage: fauxband SUBCOMMAND [OPTION...]\n\n"
         "InfiniBand and Myrinet adapters and fabrics, emulated in user space.\n");
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
        printf("  %-9s %s\n", subcommands[i].name, subcommands[i].summary);
    puts("\nFor the options of one: fauxband SUBCOMMAND --help");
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

int main(int argc, char **argv)
{
    fill_standard_streams();
    if (g_str_has_suffix(argv[0], SSH_ALIAS))
        return dispatch("ssh", argc, argv);
    if (argc < 2)
        return refuse("no subcommand; see fauxband --help");
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return print_help();
    if (strcmp(argv[1], "--version") == 0)
        return puts("fauxband " VERSION) < 0;
    return dispatch(argv[1], argc - 1, argv + 1);
}
