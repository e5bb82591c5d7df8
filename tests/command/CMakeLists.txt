add_script(command_run run.sh)
add_script(command_clean_up clean_up.sh)
add_script(hosts hosts.sh)
add_script(scenario_format scenario_format.sh)
