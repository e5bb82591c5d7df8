/* What the GM utilities' command lines have in common. */
#pragma once

#include <glib.h>

/* Parses these options and --board, and returns the board, or -1 if none is named. Exits on bad input. */
int parse_options(int argc, char **argv, const char *summary, const GOptionEntry *entries);

/* Prints one line and exits with status 2. */
[[noreturn, gnu::format(printf, 1, 2)]] void usage_error(const char *format, ...);
