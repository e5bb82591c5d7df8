/* The verbs suite. It needs a host with two adapters, and must pass on the express and the packet path alike.
 */
#include "tests/verbs/rig.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return run_transfer_tests() || run_error_tests() || run_queue_tests() || run_state_tests() ||
           run_memory_tests() || run_process_tests();
}
