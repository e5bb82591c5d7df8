add_driver_program(pmtest DRIVER pm SOURCES pmtest.c exchange.c modes.c)
add_driver_program(mkpmibconf DRIVER madlayer SOURCES mkpmibconf.c LIBRARIES discovery)
