# Each NAME.c here becomes tests/bin/fuzz_NAME in a build that is instrumented for libFuzzer:
#   CC=clang CFLAGS=-fsanitize=fuzzer-no-link,address,undefined cmake -B build-fuzz -G Ninja
sources_in(entry_points .)
if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
  foreach(source IN LISTS entry_points)
    cmake_path(GET source STEM name)
    add_test_program(fuzz_${name} SOURCES ${source} LIBRARIES emu -fsanitize=fuzzer)
  endforeach()
else()
  add_library(fuzz_entry_points OBJECT ${entry_points})
  target_link_libraries(fuzz_entry_points PRIVATE emu)
endif()
