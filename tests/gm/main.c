/* gm_suite PATH [CASE] */
#include "tests/gm/rig.h"

int main(int argc, char **argv)
{
    lossy = argc > 1 && strcmp(argv[1], "lossy") == 0;
    direct = argc > 1 && (strcmp(argv[1], "direct") == 0 || strcmp(argv[1], "ethernet") == 0);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return test_library() + test_helpers() + test_messages() + test_errors() + test_memory() +
               test_processes() !=
           0;
}
