# The walk over a fabric, which mkpmibconf shares. Each program brings its own build of the MAD layer.
add_library(discovery STATIC discover.c)
target_include_directories(discovery PRIVATE ${PROJECT_SOURCE_DIR}/drivers/mad/include)
target_include_directories(discovery SYSTEM PUBLIC ${OPENSM_INCLUDE_DIR})
target_link_libraries(discovery PUBLIC fabric)

add_driver_program(ibcablecheck DRIVER madlayer SOURCES main.c compare.c counters.c match.c report.c
                   LIBRARIES discovery)
add_manual_pages(ibcablecheck.1)
