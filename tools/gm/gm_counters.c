/* Prints the counters that a board's MCP keeps. */
#include "drivers/gm/inspect.h"
#include "tools/gm/board_option.h"

int main(int argc, char **argv)
{
    int unit = parse_options(argc, argv, "Prints a board's counters, which run from when its MCP was loaded.",
                             nullptr);
    struct gm_inspection board;
    gm_status_t status = _gm_inspect((unsigned)MAX(unit, 0), false, &board);

    if (status != GM_SUCCESS) {
        gm_perror("gm_counters", status);
        return 1;
    }
#define PRINT(name) printf("%-40s %10u\n", #name, board.board->counters.name);
    GM_COUNTERS(PRINT)
    _gm_end_inspection(&board);
    return 0;
}
