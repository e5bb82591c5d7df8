add_executable(nd_install nd_install.c)
target_link_libraries(nd_install PRIVATE nd_catalogue PkgConfig::GLIB)
add_dependencies(nd_install ndprov-mx)

foreach(suffix "" -hw)
  add_executable(nd_pingpong${suffix} nd_pingpong.c session.c)
  target_link_libraries(nd_pingpong${suffix} PRIVATE ndsupport${suffix})
endforeach()
