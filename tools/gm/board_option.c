#include "tools/gm/board_option.h"

#include <stdio.h>
#include <stdlib.h>

void usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "%s: ", g_get_prgname());
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

int parse_options(int argc, char **argv, const char *summary, const GOptionEntry *entries)
{
    int board = G_MININT;
    const GOptionEntry common[] = {{"board", 'B', 0, G_OPTION_ARG_INT, &board, "Which board, from 0", "N"},
                                   {nullptr}};
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_autoptr(GError) error = nullptr;

    g_option_context_set_summary(context, summary);
    g_option_context_add_main_entries(context, common, nullptr);
    if (entries)
        g_option_context_add_main_entries(context, entries, nullptr);
    if (!g_option_context_parse(context, &argc, &argv, &error))
        usage_error("%s", g_str_to_ascii(error->message, "C"));
    if (argc > 1)
        usage_error("'%s' is no option; try --help", argv[1]);
    if (board < 0 && board != G_MININT)
        usage_error("boards count from 0");
    return MAX(board, -1);
}
