file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(fabric STATIC ${sources})
target_link_libraries(fabric PUBLIC PkgConfig::GLIB PkgConfig::JANSSON PkgConfig::PCAP PkgConfig::ISAL m)
