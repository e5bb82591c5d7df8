add_hca_driver(madlayer SOURCES madlayer.c)
