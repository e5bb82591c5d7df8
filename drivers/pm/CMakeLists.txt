sources_in(sources .)
add_hca_driver(pm SOURCES ${sources})
