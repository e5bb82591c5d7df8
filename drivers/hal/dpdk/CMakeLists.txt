# It needs no DPDK to build: it loads the module when a port is first opened.
sources_in(sources .)
add_library(hal_hardware STATIC ${sources} ../common/lanai.c ../common/system.c ../verbs/system.c
            ${PROJECT_SOURCE_DIR}/emu/lanai/shared/turn.c ${PROJECT_SOURCE_DIR}/emu/hca/shared/memory.c)
if(TARGET fauxband-dpdk)
  add_dependencies(hal_hardware fauxband-dpdk)
endif()
