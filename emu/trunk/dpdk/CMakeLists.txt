# Only this module needs DPDK, and only a DPDK trunk loads it. The EAL finds its drivers by itself.
pkg_check_modules(DPDK QUIET libdpdk)
if(DPDK_FOUND)
  add_library(fauxband-dpdk MODULE port.c)
  target_include_directories(fauxband-dpdk SYSTEM PRIVATE ${DPDK_INCLUDE_DIRS})
  target_compile_options(fauxband-dpdk PRIVATE ${DPDK_CFLAGS_OTHER})
  target_link_directories(fauxband-dpdk PRIVATE ${DPDK_LIBRARY_DIRS})
  target_link_libraries(fauxband-dpdk PRIVATE rte_ethdev rte_mbuf rte_mempool rte_eal PkgConfig::GLIB)
endif()
