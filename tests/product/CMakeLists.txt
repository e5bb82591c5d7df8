add_script(install-prefix install.sh prefix)
add_script(install-deb install.sh deb)
label_tests(uncounted install-prefix install-deb)

# The outside project builds it too. Here it is checked as our other sources are.
add_library(outside_sources OBJECT outside/open_gm.c)
target_link_libraries(outside_sources PRIVATE gm)
