pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# add_test_program(NAME SOURCES file... [LIBRARIES library...]): builds tests/bin/NAME.
function(add_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# add_suite(NAME SOURCES file... [LIBRARIES library...]): a cmocka suite that needs no running fabric.
function(add_suite name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_test_program(test_${name} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES} PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND sh -c "exec $CHECKER \"$0\"" $<TARGET_FILE:test_${name}>)
  set_tests_properties(${name} PROPERTIES LABELS cmocka TIMEOUT 120)
endfunction()

# add_script(NAME SCRIPT [ARG...]): a bash test, with our programs on its PATH. Status 77 skips it.
function(add_script name script)
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 180 ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin;PATH=path_list_prepend:${PROJECT_BINARY_DIR}/tests/bin;PATH=path_list_append:/usr/sbin")
endfunction()

# label_tests(LABEL NAME...): chooses the stages of .ci/run that also run these tests. See docs/testing.md.
function(label_tests label)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS ${label})
endfunction()

add_subdirectories()
