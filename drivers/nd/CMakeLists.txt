add_library(nd_common STATIC common/addresses.c common/table.c)

sources_in(win32_sources win32)
add_library(ndwin32 SHARED ${win32_sources})
target_link_libraries(ndwin32 PRIVATE nd_common)
target_include_directories(ndwin32 INTERFACE include)

add_library(nd_catalogue STATIC support/catalogue.c)
target_link_libraries(nd_catalogue PUBLIC ndwin32)

add_library(ndsupport SHARED support/support.c)
target_link_libraries(ndsupport PUBLIC ndwin32 PRIVATE nd_catalogue nd_common)

sources_in(provider_sources provider)
add_library(ndprov-mx MODULE ${provider_sources})
target_compile_definitions(ndprov-mx PRIVATE NDPROV_DEBUG=0)
add_library(ndprov-mx.deb MODULE ${provider_sources} debug/log.c)
target_compile_definitions(ndprov-mx.deb PRIVATE NDPROV_DEBUG=1)
foreach(provider ndprov-mx ndprov-mx.deb)
  target_link_libraries(${provider} PRIVATE myriexpress ndwin32 nd_common)
  add_dependencies(ndsupport ${provider})
endforeach()
