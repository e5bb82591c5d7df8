pkg_check_modules(HAL_VERBS REQUIRED IMPORTED_TARGET GLOBAL libibverbs libibumad)

sources_in(sources .)
add_library(hal_verbs STATIC ${sources} ../common/hca.c ../common/system.c)
target_link_libraries(hal_verbs PUBLIC PkgConfig::HAL_VERBS)
set_target_properties(hal_verbs PROPERTIES DRIVER_NEEDS PkgConfig::HAL_VERBS)
