add_script(command_run run.sh)
add_script(command_clean_up clean_up.sh)
add_script(command_up up.sh)
add_script(command_outputs outputs.sh)
add_script(hosts hosts.sh)
add_script(hosts_sysfs sysfs.sh)
add_script(hosts_tools tools.sh)
add_script(hosts_capabilities capabilities.sh)

add_test_program(preload_calls SOURCES preload_calls.c LIBRARIES PkgConfig::CMOCKA ibverbs)
# So that it calls the checked and the 64-bit variants too.
add_test_program(preload_calls_fortified SOURCES preload_calls.c LIBRARIES PkgConfig::CMOCKA ibverbs)
target_compile_options(preload_calls_fortified PRIVATE -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64)
add_script(hosts_calls preload_calls.sh)

add_script(scenario_format scenario_format.sh)
add_script(scenarios scenarios.sh)
add_script(scenarios_seeded scenarios.sh seeded)

label_tests(cmocka hosts_calls)
label_tests(sanitize command_run command_up command_outputs hosts_sysfs scenario_format scenarios)
