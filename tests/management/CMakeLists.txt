add_compile_options(-fno-strict-aliasing)

add_library(subnet STATIC subnet.c)
target_link_libraries(subnet PUBLIC emu PkgConfig::CMOCKA)
add_suite(sm_routes SOURCES routes.c LIBRARIES subnet)
add_suite(agents SOURCES agents.c LIBRARIES subnet)
add_suite(partitions SOURCES partitions.c LIBRARIES emu)
target_compile_definitions(test_partitions PRIVATE SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/partitions.conf")

add_test_program(umad_suite SOURCES umad.c LIBRARIES ibumad PkgConfig::CMOCKA)
add_test_program(smp_round_trip SOURCES smp_round_trip.c LIBRARIES ibumad)
add_test_program(port_events SOURCES port_events.c LIBRARIES ibverbs)

foreach(script diagnostics opensm presence real_sites umad)
  add_script(management_${script} ${script}.sh)
endforeach()
label_tests(cmocka management_umad)
label_tests(sanitize management_diagnostics)
