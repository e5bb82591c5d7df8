set(mx ${PROJECT_SOURCE_DIR}/drivers/mx)
add_suite(mx_units SOURCES units.c ${mx}/match.c ${mx}/allocate.c)

add_test_program(mx_suite SOURCES suite.c pair.c messages.c matching.c failures.c LIBRARIES myriexpress PkgConfig::CMOCKA)
add_test_program(mx_stream SOURCES stream.c LIBRARIES myriexpress_static)
add_test_program(mx_match_time SOURCES match_time.c LIBRARIES myriexpress)

add_script(mx_api api.sh)
add_script(mx_utilities utilities.sh)
add_script(mx_reliability reliability.sh)
add_script(mx_seeded seeded.sh)
label_tests(cmocka mx_api)
