include(functions.cmake)

# The back ends come first, since the drivers ask which there are.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM lists REPLACE ".*/([^/]+)/CMakeLists.txt" "\\1" OUTPUT_VARIABLE folders)
list(PREPEND folders hal)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
