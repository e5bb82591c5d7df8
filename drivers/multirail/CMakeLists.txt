# It stands on the stock libdat2 and not on the HAL, so one library serves the emulator and hardware.
find_library(DAT_LIBRARY dat2 REQUIRED)

sources_in(sources .)
add_library(multirail SHARED ${sources})
target_include_directories(multirail INTERFACE include)
target_link_libraries(multirail PRIVATE ${DAT_LIBRARY} PkgConfig::GLIB)
add_public_headers()
add_manual_pages(multirail.3)
