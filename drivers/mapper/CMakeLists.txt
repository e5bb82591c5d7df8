sources_in(sources .)
add_library(mapper STATIC ${sources})
