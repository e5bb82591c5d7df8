add_test_program(nd_suite SOURCES suite.c pair.c connections.c transfers.c queues.c version1.c win32.c
                 LIBRARIES ndsupport PkgConfig::CMOCKA)
add_test_program(nd_settings SOURCES settings.c pair.c LIBRARIES ndsupport myriexpress PkgConfig::CMOCKA)
# It stands in front of MX, so it must have MX loaded though it calls none of it by name.
target_link_options(nd_settings PRIVATE -Wl,--no-as-needed)

add_script(nd_api api.sh)
add_script(nd_settings settings.sh)
add_script(nd_boards boards.sh)
add_script(nd_catalogue catalogue.sh)
add_script(nd_failures failures.sh)
add_script(nd_cplusplus cplusplus.sh)
label_tests(cmocka nd_api nd_failures)
