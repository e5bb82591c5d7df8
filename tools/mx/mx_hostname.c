/* Prints or changes a board's MX name. */
#include "tools/mx/utility.h"

#include <mx_fauxband.h>

static const char usage[] = "usage: mx_hostname [-b BOARD] [-c | NAME]\n"
                            "  -b BOARD  default 0\n"
                            "  -c        go back to HOST:BOARD\n";

int main(int argc, char **argv)
{
    char name[MX_MAX_HOSTNAME_LEN];
    uint32_t board = 0, clear = 0;
    const struct option_rule rules[] = {{'b', &board, 0, UINT32_MAX}, {'c', &clear}, {}};
    uint64_t nic_id;

    parse_options(argc, argv, rules, 1, usage);
    if (clear && optind < argc)
        exit_with_usage(0, usage);
    mx_init();
    if (clear || optind < argc)
        mx_set_hostname(board, clear ? "" : argv[optind]);
    mx_board_number_to_nic_id(board, &nic_id);
    mx_nic_id_to_hostname(nic_id, name);
    puts(name);
    return mx_finalize();
}
