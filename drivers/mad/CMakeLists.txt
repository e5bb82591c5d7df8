add_hca_driver(madlayer SOURCES madlayer.c)
add_manual_pages(madlayer.3)
