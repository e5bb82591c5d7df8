/* Prints a board's counters. */
#include "tools/mx/utility.h"

#include <mx_fauxband.h>

static const char usage[] = "usage: mx_counters [-b BOARD] [-c] [-q]\n"
                            "  -b BOARD  default 0\n"
                            "  -c        clear the counters after printing them\n"
                            "  -q        leave out those that are 0\n";

int main(int argc, char **argv)
{
    uint32_t board = 0, count = 0, clear = 0, quiet = 0;
    const struct option_rule rules[] = {{'b', &board, 0, UINT32_MAX}, {'c', &clear}, {'q', &quiet}, {}};

    parse_options(argc, argv, rules, 0, usage);
    mx_init();
    mx_get_info(nullptr, MX_COUNTERS_COUNT, &board, sizeof board, &count, sizeof count);
    char (*labels)[MX_MAX_STR_LEN] = calloc(count, sizeof *labels);
    uint32_t *values = calloc(count, sizeof *values);

    mx_get_info(nullptr, MX_COUNTERS_LABELS, &board, sizeof board, labels, count * sizeof *labels);
    mx_get_info(nullptr, MX_COUNTERS_VALUES, &board, sizeof board, values, count * sizeof *values);
    for (uint32_t i = 0; i < count; i++)
        if (values[i] || !quiet)
            printf("%32s: %10u (0x%x)\n", labels[i], values[i], values[i]);
    if (clear)
        mx_clear_counters(board);
    free(labels);
    free(values);
    return mx_finalize();
}
