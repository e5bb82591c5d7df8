add_driver_program(pmtest DRIVER pm SOURCES pmtest.c exchange.c modes.c)
add_driver_program(mkpmibconf DRIVER madlayer SOURCES mkpmibconf.c LIBRARIES discovery)
add_manual_pages(mkpmibconf.1 pmtest.1)
