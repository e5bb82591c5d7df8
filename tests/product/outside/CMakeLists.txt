# A user's project, which knows Fauxband only as it is installed.
cmake_minimum_required(VERSION 4.4)
project(outside C)
find_package(Fauxband 0.1 REQUIRED COMPONENTS gm mx nd)
enable_testing()

add_executable(open_gm open_gm.c)
target_link_libraries(open_gm Fauxband::gm)
fauxband_add_test(NAME gm OPTIONS --nic lanai9 COMMAND open_gm ::: @node2 open_gm)

add_executable(open_gm_static open_gm.c)
target_link_libraries(open_gm_static Fauxband::gm_static)
fauxband_add_test(NAME gm-static OPTIONS --nic lanai9 COMMAND open_gm_static)

fauxband_add_test(NAME words COMMAND @node3 sh -c "host=$(hostname); test $host = node3")
fauxband_add_test(NAME cable-pulled OPTIONS --fault "link-down node0/P1" COMMAND grep ACTIVE /sys/class/infiniband/mlx5_0/ports/1/state)
set_tests_properties(cable-pulled PROPERTIES WILL_FAIL TRUE)

# The test writes one of these for each driver that is installed.
file(GLOB users use_*.c)
foreach(source ${users})
  string(REGEX REPLACE ".*/use_(.*)\\.c" "\\1" driver ${source})
  add_executable(use_${driver} ${source})
  target_link_libraries(use_${driver} Fauxband::${driver})
  fauxband_add_test(NAME use-${driver} COMMAND use_${driver})
endforeach()
