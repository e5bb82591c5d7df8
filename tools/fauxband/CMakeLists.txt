file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(subcommands STATIC ${sources} ../../emu/preload/program.c)
target_compile_definitions(subcommands PUBLIC VERSION="${PROJECT_VERSION}")
target_link_libraries(subcommands PUBLIC emu PkgConfig::YAML)
add_executable(fauxband main.c)
target_link_libraries(fauxband PRIVATE subcommands)
add_dependencies(fauxband fauxband-preload fauxband-guest)
if(TARGET fauxband-seeded)
  add_dependencies(fauxband fauxband-seeded)
endif()

install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME fauxband)

# The page takes its options from the program's own help, so it needs a program that runs here.
if(NOT CMAKE_CROSSCOMPILING)
  set(page ${PROJECT_BINARY_DIR}/share/man/man1/fauxband.1)
  add_custom_command(OUTPUT ${page} DEPENDS fauxband manual.sh fauxband.1.in VERBATIM
                     COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:fauxband> ${page})
  add_custom_target(fauxband-manual ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION share/man/man1)
endif()

if(TARGET fauxband-dpdk)
  add_dependencies(fauxband fauxband-dpdk)
endif()
