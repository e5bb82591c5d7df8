/* Network Direct's interface, as a guest of a run. */
#include "tests/nd/pair.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return run_win32_cases() || run_connection_cases() || run_transfer_cases() || run_queue_cases() ||
           run_version1_cases();
}
