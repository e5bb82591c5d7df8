# The two are the same program: the stock providers are multirail's only back end.
add_library(multirail-bench_code OBJECT bench.c)
target_link_libraries(multirail-bench_code PUBLIC multirail fabric)
foreach(name multirail-bench multirail-bench-hw)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE multirail-bench_code)
endforeach()
add_manual_pages(multirail-bench.1)
