/* MX's interface, as a guest of a run. */
#include "tests/mx/pair.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    mx_set_error_handler(MX_ERRORS_RETURN);
    return run_message_cases() || run_matching_cases() || run_failure_cases();
}
