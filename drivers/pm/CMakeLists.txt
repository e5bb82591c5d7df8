sources_in(sources .)
add_hca_driver(pm SOURCES ${sources})
add_manual_pages(pm-infiniband.conf.5 pm.3)
