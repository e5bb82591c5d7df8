add_suite(topology SOURCES test_topology.c ../fuzz/topology.c LIBRARIES fabric)
target_compile_definitions(test_topology PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples/")
