pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_suite(cm_messages SOURCES messages.c LIBRARIES emu)

add_library(cm_harness STATIC harness.c)
target_link_libraries(cm_harness PUBLIC PkgConfig::RDMACM PkgConfig::CMOCKA)
foreach(suite addresses channels connections)
  add_test_program(cm_${suite} SOURCES ${suite}.c LIBRARIES cm_harness)
endforeach()
add_test_program(cm_rate SOURCES rate.c LIBRARIES PkgConfig::RDMACM)

foreach(layer infiniband roce)
  add_script(cm_suites_${layer} suites.sh ${layer})
  label_tests(sanitize cm_suites_${layer})
endforeach()
