/* Prints or changes a board's MX name. */
#include "tools/mx/utility.h"

#include <mx_fauxband.h>

static const char usage[] = "usage: mx_hostname [-b BOARD] [-c | NAME]\n"
                            "  -b BOARD  default 0\n"
                            "  -c        go back to HOST:BOARD\n";

int main(int argc, char **argv)
{
    char name[MX_MAX_HOSTNAME_LEN];
    const char *wanted = NULL;
    uint32_t board = 0;
    uint64_t nic_id;

    for (int option; (option = getopt(argc, argv, "b:ch")) != -1;)
        if (option == 'b')
            board = number_option(option, 0, UINT32_MAX);
        else if (option == 'c')
            wanted = "";
        else
            exit_with_usage(option, usage);
    if (optind < argc && !wanted)
        wanted = argv[optind++];
    if (optind < argc)
        exit_with_usage(0, usage);
    mx_init();
    if (wanted)
        mx_set_hostname(board, wanted);
    mx_board_number_to_nic_id(board, &nic_id);
    mx_nic_id_to_hostname(nic_id, name);
    puts(name);
    return mx_finalize();
}
