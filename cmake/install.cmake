# What is installed, and the .deb. The rules follow from the tree, so a new driver or tool needs none of its own.
# Every path is relative to the prefix, and programs find their libraries in ../lib: the result can be moved.

# Sets `variable` to the targets of a folder and of those below it.
function(targets_below variable folder)
  get_directory_property(found DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    targets_below(more ${child})
    list(APPEND found ${more})
  endforeach()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Programs, the libraries that the build puts in lib/, and the drivers' static forms.
function(install_targets folder)
  targets_below(targets ${folder})
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(output ${target} LIBRARY_OUTPUT_DIRECTORY)
    if(type STREQUAL EXECUTABLE OR target MATCHES "_static$"
       OR (type MATCHES "SHARED|MODULE" AND output STREQUAL CMAKE_LIBRARY_OUTPUT_DIRECTORY))
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
      install(TARGETS ${target} RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
    endif()
  endforeach()
endfunction()

# The pkg-config file fauxband-NAME, and the line that makes Fauxband::NAME.
function(describe_driver name driver)
  list(TRANSFORM ARGN PREPEND -l OUTPUT_VARIABLE flags)
  list(JOIN flags " " flags)
  configure_file(cmake/driver.pc.in package/fauxband-${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/fauxband-${name}.pc DESTINATION lib/pkgconfig)

  list(JOIN ARGN " " libraries)
  string(APPEND DRIVER_IMPORTS "_fauxband_import(${name} ${driver} so ${libraries})\n")
  if(TARGET ${libraries}_static AND name STREQUAL driver)
    string(APPEND DRIVER_IMPORTS "_fauxband_import(${name}_static ${driver} a ${libraries})\n")
  endif()
  set(DRIVER_IMPORTS "${DRIVER_IMPORTS}" PARENT_SCOPE)
endfunction()

foreach(folder fabric emu drivers tools)
  install_targets(${folder})
endforeach()

# A driver is a folder with an include/. Each keeps its headers apart: one of them is windows.h.
file(GLOB header_folders CONFIGURE_DEPENDS drivers/*/include)
foreach(headers IN LISTS header_folders)
  cmake_path(GET headers PARENT_PATH folder)
  cmake_path(GET folder FILENAME driver)
  install(DIRECTORY ${headers}/ DESTINATION include/fauxband/${driver})

  set(for_emulator)
  set(for_hardware)
  targets_below(targets ${folder})
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL SHARED_LIBRARY AND target MATCHES "-hw$")
      list(PREPEND for_hardware ${target})
    elseif(type STREQUAL SHARED_LIBRARY)
      list(PREPEND for_emulator ${target})
    endif()
  endforeach()
  describe_driver(${driver} ${driver} ${for_emulator})
  if(for_hardware)
    describe_driver(${driver}-hw ${driver} ${for_hardware})
  endif()
endforeach()

include(CMakePackageConfigHelpers)
configure_file(cmake/FauxbandConfig.cmake.in package/FauxbandConfig.cmake @ONLY)
write_basic_package_version_file(package/FauxbandConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/FauxbandConfig.cmake ${PROJECT_BINARY_DIR}/package/FauxbandConfigVersion.cmake
              cmake/FauxbandAddTest.cmake DESTINATION lib/cmake/Fauxband)

file(GLOB_RECURSE pages CONFIGURE_DEPENDS drivers/*.[1-8] tools/*.[1-8])
foreach(page IN LISTS pages)
  string(REGEX MATCH "[1-8]$" section ${page})
  install(FILES ${page} DESTINATION share/man/man${section})
endforeach()
install(FILES README.md DESTINATION share/doc/fauxband)
install(FILES LICENSE DESTINATION share/doc/fauxband RENAME copyright)
install(DIRECTORY docs DESTINATION share/doc/fauxband)
install(DIRECTORY scenarios DESTINATION share/doc/fauxband PATTERN CMakeLists.txt EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Fauxband authors")
set(CPACK_PACKAGE_DESCRIPTION "Gives unmodified RDMA programs adapters and a fabric, with no root and no kernel module.
It breaks the fabric on request, says why each failure happened, and repeats a run from a seed.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ibverbs-providers)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-utils)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "infiniband-diags, opensm, perftest, rdmacm-utils")
include(CPack)
