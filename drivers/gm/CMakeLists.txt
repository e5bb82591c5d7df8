set(GM_NUM_PORTS 8 CACHE STRING "GM ports on each card, from 3 to 16. Ports 0, 1 and 3 are reserved")
if(NOT GM_NUM_PORTS MATCHES "^([3-9]|1[0-6])$")
  message(FATAL_ERROR "GM_NUM_PORTS is '${GM_NUM_PORTS}', not a number from 3 to 16")
endif()

# add_gm_mcp(NAME PORTS) and add_gm_driver(NAME PORTS MCP). The tests build other counts, and a mismatch.
function(add_gm_mcp name ports)
  sources_in(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/mcp)
  add_mcp(${name} SOURCES ${sources} DEFINITIONS GM_NUM_PORTS=${ports})
endfunction()

function(add_gm_driver name ports mcp)
  sources_in(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/lib ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/helpers)
  add_driver(${name} SOURCES ${sources} MCP ${mcp} DEFINITIONS GM_NUM_PORTS=${ports} GM_FIRMWARE=${mcp}_firmware)
  foreach(library ${name} ${name}_static ${name}-hw ${name}-hw_static)
    target_include_directories(${library} INTERFACE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include)
  endforeach()
endfunction()

add_gm_mcp(gm_mcp ${GM_NUM_PORTS})
add_gm_driver(gm ${GM_NUM_PORTS} gm_mcp)
add_public_headers()
