find_path(XXHASH_FOLDER xxhash.h REQUIRED)
sources_in(world_sources world)
list(APPEND world_sources ../preload/executable.c)
target_sources(emu PRIVATE ${world_sources})

execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null OUTPUT_VARIABLE macros)
string(REGEX MATCHALL "#define __NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
list(TRANSFORM calls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",\n")
list(FILTER calls EXCLUDE REGEX "\"syscalls\"")
list(JOIN calls "" names)
file(CONFIGURE OUTPUT system_call_names.h CONTENT "${names}")
target_include_directories(emu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # It runs before libc is ready and inside signal handlers, so no instrumentation may enter it.
  string(REGEX REPLACE "--coverage|-f(sanitize|profile|test-coverage)[^ ]*" "" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")
  sources_in(runtime_sources runtime)
  add_library(fauxband-seeded SHARED ${runtime_sources} ${world_sources})
  target_compile_options(fauxband-seeded PRIVATE -fno-sanitize=all -fno-stack-protector -fcf-protection=none
                                                 -U_FORTIFY_SOURCE)
  set_source_files_properties(runtime/strings.c PROPERTIES COMPILE_OPTIONS "-ffreestanding;-fno-lto")
  # The start files would set up a program's profiling before our constructor has run.
  target_link_options(fauxband-seeded PRIVATE -fno-sanitize=all -nostartfiles LINKER:-z,defs,-z,now,-z,initfirst)
endif()
