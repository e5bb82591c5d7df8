add_suite(trunk SOURCES trunk_test.c LIBRARIES fabric)
add_suite(trunk-credits SOURCES credits_test.c LIBRARIES emu)
label_tests(trunk trunk trunk-credits)

add_test_program(checked_rdma SOURCES checked_rdma.c LIBRARIES verbs_rig)
add_mcp(held_mcp SOURCES held_mcp.c)
add_test_program(held_card SOURCES held_card.c LIBRARIES held_mcp hal_emulator)

foreach(group traffic paced faults myrinet staying options)
  add_script(trunk-${group} runs.sh ${group})
  label_tests(trunk trunk-${group})
endforeach()
foreach(carrier shm memif af_packet)
  add_script(trunk-${carrier} carrier.sh ${carrier})
  label_tests(trunk trunk-${carrier})
  label_tests(uncounted trunk-${carrier})
endforeach()
# Trunks reserve no addresses, so two may meet on one TCP port.
set_tests_properties(trunk-traffic trunk-paced trunk-faults trunk-myrinet trunk-staying trunk-options trunk-shm trunk-memif
                     PROPERTIES RESOURCE_LOCK trunk-addresses)

add_script(trunk-lossy lossy.sh)
add_script(trunk-gateway gateway.sh)
add_test_program(ether_echo SOURCES ether_echo.c LIBRARIES hal_hardware)
set_target_properties(ether_echo PROPERTIES BUILD_RPATH $ORIGIN/../../lib)
add_script(trunk-hardware hardware.sh)
add_script(trunk-soft-roce soft_roce.sh)
label_tests(trunk trunk-lossy trunk-gateway trunk-hardware trunk-soft-roce)
label_tests(uncounted trunk-soft-roce)
label_tests(sanitize trunk-paced trunk-faults trunk-myrinet trunk-staying trunk-lossy trunk-gateway)

# Also for tools/bench. It finds the DPDK module as fauxband does, so it stands beside that.
add_executable(trunk_rate trunk_rate.c)
target_link_libraries(trunk_rate PRIVATE emu)
