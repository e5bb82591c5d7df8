add_script(install-prefix install.sh prefix)
add_script(install-deb install.sh deb)
add_test_program(confine SOURCES confine.c)
add_script(doctor doctor.sh)
add_script(report report.sh)
add_script(report-browser browser.sh)
add_script(top top.sh)
add_script(help help.sh)
add_script(manual-commands manual_commands.sh README.md docs/ci.md docs/reports.md)
label_tests(uncounted install-prefix install-deb report-browser manual-commands)

# The outside project builds it too. Here it is checked as our other sources are.
add_library(outside_sources OBJECT outside/open_gm.c)
target_link_libraries(outside_sources PRIVATE gm)
