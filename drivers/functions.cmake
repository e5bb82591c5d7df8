# How drivers, their control programs and their utilities are built. drivers/hal/lanai.h has an example.
#
# A back end is a static library that implements drivers/hal.h. The emulator's is hal_emulator. Where the
# target hal_hardware exists, each driver NAME is also built as NAME-hw, and each program likewise. A driver that
# needs only an HCA has hal_verbs for that.

# add_mcp(NAME SOURCES file... [DEFINITIONS NAME=VALUE...]): a control program. Its code is built once, and
# goes both into an image for the card and into the driver, which runs the card itself whenever it can.
function(add_mcp name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEFINITIONS" ${ARGN})
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(image ${generated}.image)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/hal/entry.c.in ${generated}_entry.c @ONLY)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/hal/firmware.c.in ${generated}_firmware.c @ONLY)

  add_library(${name}_code OBJECT ${arg_SOURCES})
  target_compile_definitions(${name}_code PRIVATE mcp_program=${name}_program ${arg_DEFINITIONS})
  add_library(${name}_image MODULE ${generated}_entry.c)
  target_link_libraries(${name}_image PRIVATE ${name}_code mapper card_engines)
  set_target_properties(${name}_image PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX .image
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  add_library(${name} STATIC ${generated}_firmware.c $<TARGET_OBJECTS:${name}_code>)
  add_dependencies(${name} ${name}_image)
  # ccache does not see a change in an embedded file.
  set_target_properties(${name} PROPERTIES C_COMPILER_LAUNCHER "")
  set_source_files_properties(${generated}_firmware.c PROPERTIES OBJECT_DEPENDS ${image})
endfunction()

# Links a driver's objects with all that they need of ours into one object, in which only the API is global.
# So a static program can have names of its own that we use too, and several drivers.
function(link_driver name code)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-prog-name=ld.bfd OUTPUT_VARIABLE linker
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_custom_command(OUTPUT ${object}
    COMMAND ${linker} -r --force-group-allocation -o ${object} $<TARGET_OBJECTS:${code}>
            --start-group ${archives} --end-group
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
    DEPENDS ${code} $<TARGET_OBJECTS:${code}> ${ARGN} COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name}_static STATIC ${object})
  add_library(${name} SHARED $<TARGET_OBJECTS:${code}>)
  target_link_libraries(${name} PRIVATE ${ARGN} ${ARGN})
  target_link_libraries(${name}_static INTERFACE $<TARGET_PROPERTY:${ARGV2},DRIVER_NEEDS>)
  # The library leaves thread-exit and fork handlers behind, so dlclose must not unmap it.
  target_link_options(${name} PRIVATE -Wl,-z,nodelete)
  set_target_properties(${name} ${name}_static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
endfunction()

# add_driver(NAME SOURCES file... [MCP name] [DEFINITIONS NAME=VALUE...]): the targets NAME (shared) and
# NAME_static. The sources are compiled once, as NAME_code. A back end lists the system's libraries that a
# static program needs in its property DRIVER_NEEDS.
function(add_driver name)
  cmake_parse_arguments(arg "" "MCP" "SOURCES;DEFINITIONS" ${ARGN})
  add_library(${name}_code OBJECT ${arg_SOURCES})
  target_compile_definitions(${name}_code PRIVATE ${arg_DEFINITIONS})
  link_driver(${name} ${name}_code hal_emulator ${arg_MCP} mapper ether_mcp)
  if(TARGET hal_hardware)
    link_driver(${name}-hw ${name}_code hal_hardware ${arg_MCP} mapper card_engines)
  endif()
endfunction()

# add_hca_driver(NAME SOURCES file...): the same for a driver of an HCA, whose folder has include/NAME.h.
function(add_hca_driver name)
  cmake_parse_arguments(arg "" "" "SOURCES" ${ARGN})
  add_library(${name}_code OBJECT ${arg_SOURCES})
  target_include_directories(${name}_code SYSTEM PRIVATE ${OPENSM_INCLUDE_DIR})
  link_driver(${name} ${name}_code hal_emulator)
  link_driver(${name}-hw ${name}_code hal_verbs)
  foreach(target ${name} ${name}_static ${name}-hw ${name}-hw_static)
    target_include_directories(${target} INTERFACE include)
  endforeach()
  add_public_headers()
endfunction()

# add_public_headers(): puts this folder's include/ in the build's, so that the build serves as GM_HOME or MX_HOME.
function(add_public_headers)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/*.h)
  foreach(header IN LISTS headers)
    configure_file(${header} ${PROJECT_BINARY_DIR}/${header} COPYONLY)
  endforeach()
endfunction()

# add_manual_pages(file...): puts each in the build's share/man, where man looks for the programs of bin/.
function(add_manual_pages)
  foreach(page IN LISTS ARGN)
    cmake_path(GET page EXTENSION LAST_ONLY section)
    string(SUBSTRING ${section} 1 1 section)
    configure_file(${page} ${PROJECT_BINARY_DIR}/share/man/man${section}/${page} COPYONLY)
  endforeach()
endfunction()

# add_driver_program(NAME DRIVER name SOURCES file... [LIBRARIES library...]): bin/NAME, and bin/NAME-hw.
function(add_driver_program name)
  cmake_parse_arguments(arg "" "DRIVER" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name}_code OBJECT ${arg_SOURCES})
  target_link_libraries(${name}_code PRIVATE ${arg_DRIVER} ${arg_LIBRARIES})
  foreach(suffix "" -hw)
    if(TARGET ${arg_DRIVER}${suffix} OR NOT suffix)
      add_executable(${name}${suffix} $<TARGET_OBJECTS:${name}_code>)
      target_link_libraries(${name}${suffix} PRIVATE ${arg_DRIVER}${suffix} ${arg_LIBRARIES})
    endif()
  endforeach()
endfunction()
