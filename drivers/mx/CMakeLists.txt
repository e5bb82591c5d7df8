sources_in(mcp_sources mcp)
add_mcp(mx_mcp SOURCES ${mcp_sources})

sources_in(sources .)
add_driver(myriexpress SOURCES ${sources} MCP mx_mcp)
foreach(library myriexpress myriexpress_static myriexpress-hw myriexpress-hw_static)
  target_include_directories(${library} INTERFACE include)
endforeach()
add_public_headers()
# A message for the unexpected handler takes and drops the lock twice more.
target_compile_options(myriexpress_code PRIVATE -fno-plt)
