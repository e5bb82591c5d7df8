add_suite(lan SOURCES test_lan.c LIBRARIES fabric)

add_test_program(ether_port SOURCES ether_port.c LIBRARIES hal_emulator PkgConfig::CMOCKA)
add_mcp(dying_mcp SOURCES dying_mcp.c)
add_test_program(card_death SOURCES card_death.c LIBRARIES dying_mcp hal_emulator PkgConfig::CMOCKA)
add_test_program(check_routes SOURCES check_routes.c LIBRARIES fabric)
add_script(myrinet-cards cards.sh)
add_script(myrinet-mapper mapper.sh)
label_tests(sanitize myrinet-cards myrinet-mapper)
