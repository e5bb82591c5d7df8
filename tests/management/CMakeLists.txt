add_test_program(smp_round_trip SOURCES smp_round_trip.c LIBRARIES ibumad)
