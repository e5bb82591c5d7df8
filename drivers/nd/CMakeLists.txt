add_library(nd_common STATIC common/addresses.c common/table.c)

sources_in(win32_sources win32)
add_library(ndwin32 SHARED ${win32_sources})
target_link_libraries(ndwin32 PRIVATE nd_common)
target_include_directories(ndwin32 INTERFACE include)

foreach(suffix "" -hw)
  add_library(nd_catalogue${suffix} STATIC support/catalogue.c)
  target_compile_definitions(nd_catalogue${suffix} PRIVATE BUILT_IN_PROVIDER="libndprov-mx${suffix}.so")
  target_link_libraries(nd_catalogue${suffix} PUBLIC ndwin32)

  add_library(ndsupport${suffix} SHARED support/support.c)
  target_link_libraries(ndsupport${suffix} PUBLIC ndwin32 PRIVATE nd_catalogue${suffix} nd_common)
endforeach()

# As in any COM server, one method stands in the tables of many interfaces, whose `this` differ only in type.
add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
sources_in(provider_sources provider)
add_library(ndprov-mx MODULE ${provider_sources})
target_compile_definitions(ndprov-mx PRIVATE NDPROV_DEBUG=0)
add_library(ndprov-mx.deb MODULE ${provider_sources} debug/log.c)
target_compile_definitions(ndprov-mx.deb PRIVATE NDPROV_DEBUG=1)
foreach(provider ndprov-mx ndprov-mx.deb)
  target_link_libraries(${provider} PRIVATE myriexpress ndwin32 nd_common)
  add_dependencies(ndsupport ${provider})
endforeach()

add_library(ndprov-mx-hw MODULE ${provider_sources})
target_compile_definitions(ndprov-mx-hw PRIVATE NDPROV_DEBUG=0)
target_link_libraries(ndprov-mx-hw PRIVATE myriexpress-hw ndwin32 nd_common)
add_dependencies(ndsupport-hw ndprov-mx-hw)

# A small message passes through a dozen of the provider's files. Vector loads of fields that were just
# stored one by one would stall it.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  foreach(provider ndprov-mx ndprov-mx-hw)
    target_compile_options(${provider} PRIVATE -flto -fno-plt -fno-tree-slp-vectorize)
    target_link_options(${provider} PRIVATE -flto -flto-partition=one)
  endforeach()
endif()
