add_library(fauxband-guest SHARED core.c)
target_link_libraries(fauxband-guest PRIVATE guest)
target_link_options(fauxband-guest PRIVATE LINKER:-z,defs,-z,now)

sources_in(sources .)
list(FILTER sources EXCLUDE REGEX "/core\\.c$")
add_library(fauxband-preload SHARED ${sources})
# libc's headers must neither wrap the functions that we define, nor promise that their arguments are not NULL.
target_compile_options(fauxband-preload PRIVATE -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks)
target_link_options(fauxband-preload PRIVATE LINKER:-z,defs,-Bsymbolic-functions)

# These are loaded into stock programs, which have no sanitizer's runtime.
foreach(target guest fauxband-guest fauxband-preload)
  target_compile_options(${target} PRIVATE -fno-sanitize=address -fsanitize-undefined-trap-on-error)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
