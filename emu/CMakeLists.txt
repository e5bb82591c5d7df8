# A folder's own files run in the server. Those in its guest/ run in guests, and those in its shared/ in
# both: these two kinds need libc alone.
set(parts agents cm hca kernel lanai seeded server sm trunk)
list(TRANSFORM parts APPEND /shared OUTPUT_VARIABLE shared_folders)
list(TRANSFORM parts APPEND /guest OUTPUT_VARIABLE guest_folders)
sources_in(server_sources ${parts} ${shared_folders})
sources_in(guest_sources guest ${guest_folders} ${shared_folders})

add_library(emu STATIC ${server_sources})
target_link_libraries(emu PUBLIC fabric PkgConfig::UV PkgConfig::NL)

add_library(guest OBJECT ${guest_sources} ../fabric/base/arena_map.c ../fabric/ib/state.c ../fabric/ib/grh.c)

# opensm's iba/ib_types.h, which has the MAD layouts, includes its neighbours by their short names.
find_path(OPENSM_INCLUDE_DIR iba/ib_types.h PATH_SUFFIXES infiniband REQUIRED)
target_include_directories(emu SYSTEM PUBLIC ${OPENSM_INCLUDE_DIR})
target_include_directories(guest SYSTEM PRIVATE ${OPENSM_INCLUDE_DIR})
# Management code views one MAD through several of those layouts.
file(GLOB_RECURSE mad_sources agents/*.c sm/s*.c kernel/mad*.c kernel/smp*.c kernel/umad*.c)
set_source_files_properties(${mad_sources} PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)

# Without this, x86 compilers turn a prefetch for writing into one for reading.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(hca/shared/cq_ring.c trunk/channel.c PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()

# Server and guests must agree on every shared layout, so the build id is a hash of the headers that hold them.
file(GLOB layouts CONFIGURE_DEPENDS */shared/*.h server/protocol.h ../fabric/base/arena.h ../fabric/ib/state.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layouts})
foreach(layout IN LISTS layouts)
  file(SHA1 ${layout} hash)
  string(SHA1 build_id "${build_id}${hash}")
endforeach()
string(SUBSTRING ${build_id} 0 12 build_id)
set_source_files_properties(server/server.c guest/call.c PROPERTIES
                            COMPILE_DEFINITIONS BUILD_ID="${PROJECT_VERSION}-${build_id}")

add_subdirectory(preload)

add_subdirectory(seeded)

add_subdirectory(trunk/dpdk)
