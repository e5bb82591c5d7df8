add_driver_program(gm_board_info DRIVER gm SOURCES gm_board_info.c board_option.c LIBRARIES PkgConfig::GLIB)
add_driver_program(gm_counters DRIVER gm SOURCES gm_counters.c board_option.c LIBRARIES PkgConfig::GLIB)
add_driver_program(gm_allsize DRIVER gm SOURCES gm_allsize.c board_option.c LIBRARIES PkgConfig::GLIB)
target_compile_definitions(gm_board_info_code PRIVATE VERSION="${PROJECT_VERSION}")
