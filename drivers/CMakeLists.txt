include(functions.cmake)

# gcc clears and copies small structures with `rep` instructions, which take longer to start than a call.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mstringop-strategy=libcall)
endif()

# The back ends come first, since the drivers ask which there are.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM lists REPLACE ".*/([^/]+)/CMakeLists.txt" "\\1" OUTPUT_VARIABLE folders)
list(PREPEND folders hal)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
