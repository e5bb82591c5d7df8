pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)

add_library(verbs_rig STATIC rig.c child.c)
target_link_libraries(verbs_rig PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA)
add_test_program(verbs_suite SOURCES main.c transfers.c errors.c queues.c states.c memory.c processes.c LIBRARIES verbs_rig)

foreach(path express packets paced roce roce-packets)
  add_script(verbs-${path} suite.sh ${path})
endforeach()
foreach(programs pingpongs perftest site capture)
  add_script(verbs-${programs} programs.sh ${programs})
endforeach()
add_script(verbs-causes causes.sh)
add_script(verbs-counters counters.sh)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test_program(each_step SOURCES each_step.c LIBRARIES verbs_rig)
  add_script(verbs-each-step each_step.sh 29)
endif()
