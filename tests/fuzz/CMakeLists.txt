# Each target becomes tests/bin/fuzz_NAME: a libFuzzer program in the build that tools/fuzz makes, and in any other a
# test that runs a fixed series of mutations.
add_library(fuzz_harness STATIC harness/examples.c harness/input.c)
target_compile_definitions(fuzz_harness PUBLIC SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_harness PUBLIC emu)
add_library(fuzz_corpus OBJECT harness/corpus.c)
add_library(fuzz_mutate OBJECT harness/mutate.c)
target_link_libraries(fuzz_corpus PRIVATE fuzz_harness)
target_link_libraries(fuzz_mutate PRIVATE fuzz_harness)

# add_fuzzer(NAME ROUNDS [SOURCES file...] [LIBRARIES library...])
function(add_fuzzer name rounds)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_test_program(fuzz_${name} SOURCES ${name}.c ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES} fuzz_harness)
  if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_corpus -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_mutate)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${rounds})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS sanitize TIMEOUT 120)
  endif()
endfunction()

# The guest core, with the harness in place of its way to the server. Unlike the real one, it has every sanitizer.
sources_in(guest_sources ../../emu/guest ../../emu/*/guest)
list(FILTER guest_sources EXCLUDE REGEX "/emu/guest/(call|lane|offer_memory)\\.c$")
add_library(fuzz_machine OBJECT harness/machine.c harness/checksums.c harness/port.c ${guest_sources})
target_link_libraries(fuzz_machine PUBLIC fuzz_harness)
target_compile_options(fuzz_machine PUBLIC -fno-strict-aliasing)

set(command_main ../../tools/fauxband/main.c)
set_source_files_properties(${command_main} PROPERTIES COMPILE_DEFINITIONS main=fauxband_main)
add_fuzzer(files 3000 LIBRARIES subcommands nd_catalogue
           SOURCES ${command_main} ../../drivers/pm/config.c ../../drivers/pm/error.c)

add_fuzzer(commands 400 SOURCES commands_rdma_cm.c commands_uverbs.c commands_uverbs_examples.c
           LIBRARIES fuzz_machine)
add_fuzzer(fault 400)
add_fuzzer(mad 400 LIBRARIES fuzz_machine)
add_fuzzer(packet 400 LIBRARIES fuzz_machine)
add_fuzzer(topology 1000)
add_fuzzer(trunk 300 LIBRARIES fuzz_machine)

set(hal ../../drivers/hal/emulator)
add_fuzzer(myrinet 100 SOURCES ${hal}/attach.c ${hal}/run.c ${hal}/system.c ${hal}/../common/lanai.c
           LIBRARIES gm_code gm_mcp_code myriexpress_code mx_mcp_code mapper fuzz_machine)
foreach(function firmware_find hal_idle hal_lanai_wait lan_send progress_thread_start progress_thread_stop)
  target_link_options(fuzz_myrinet PRIVATE LINKER:--wrap=${function})
endforeach()

add_script(input_limits limits.sh)
add_script(input_forms forms.sh)
