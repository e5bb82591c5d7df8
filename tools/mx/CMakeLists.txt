foreach(program mx_counters mx_hostname mx_info mx_pingpong)
  add_driver_program(${program} DRIVER myriexpress SOURCES ${program}.c)
endforeach()
target_compile_definitions(mx_info_code PRIVATE FAUXBAND_VERSION="${PROJECT_VERSION}")
