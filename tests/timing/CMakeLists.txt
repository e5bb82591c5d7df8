# Programs for tools/bench. They are no tests.
add_test_program(time_verbs SOURCES verbs.c LIBRARIES verbs_rig)
add_test_program(time_gm SOURCES gm.c LIBRARIES gm PkgConfig::CMOCKA)
add_test_program(time_mx SOURCES mx.c LIBRARIES myriexpress PkgConfig::CMOCKA)
add_test_program(time_nd SOURCES nd.c ../nd/pair.c LIBRARIES ndsupport PkgConfig::CMOCKA)
add_test_program(time_pm SOURCES pm.c LIBRARIES pm PkgConfig::CMOCKA)
add_test_program(time_mad SOURCES mad.c LIBRARIES madlayer PkgConfig::CMOCKA)
add_test_program(time_multirail SOURCES multirail.c LIBRARIES multirail PkgConfig::CMOCKA)
