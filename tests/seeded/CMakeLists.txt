if(NOT TARGET fauxband-seeded)
  return()
endif()
# Counters in a loop would make it one that cannot be proved to spin.
string(REPLACE --coverage "" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")
add_test_program(seeded_kernel_calls SOURCES kernel_calls.c LIBRARIES PkgConfig::CMOCKA)
add_test_program(seeded_chance SOURCES chance.c)
add_test_program(seeded_leftovers SOURCES leftovers.c LIBRARIES verbs_rig)

# It steps through instructions, which Valgrind cannot.
add_test_program(seeded_decode SOURCES decode.c ../../emu/seeded/runtime/decode.c LIBRARIES PkgConfig::CMOCKA)
add_test(NAME seeded-decode COMMAND seeded_decode)

foreach(topic runtime cplusplus replay explore)
  add_script(seeded-${topic} ${topic}.sh)
endforeach()
foreach(group pingpongs perftest management suites myrinet mpi)
  add_script(seeded-repeat-${group} repeat.sh ${group})
endforeach()
foreach(bug reused-buffer late-receive arming-race reconnect-leak two-qp-order)
  add_script(seeded-bug-${bug} bugs.sh ${bug})
endforeach()
label_tests(sanitize seeded-replay)
