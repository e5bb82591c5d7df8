# A folder's own files run in the server. Those in its guest/ run in guests, and those in its shared/ in
# both: these two kinds need libc alone.
set(parts hca kernel lanai seeded server sm)
list(TRANSFORM parts APPEND /shared OUTPUT_VARIABLE shared_folders)
list(TRANSFORM parts APPEND /guest OUTPUT_VARIABLE guest_folders)
sources_in(server_sources ${parts} ${shared_folders})
sources_in(guest_sources guest ${guest_folders} ${shared_folders})

add_library(emu STATIC ${server_sources})
target_link_libraries(emu PUBLIC fabric PkgConfig::UV)

add_library(guest OBJECT ${guest_sources} ../fabric/base/arena_map.c)
