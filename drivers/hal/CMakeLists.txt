add_library(card_engines STATIC ${PROJECT_SOURCE_DIR}/emu/lanai/shared/engines.c)

add_mcp(ether_mcp SOURCES emulator/ether/mcp.c)

sources_in(sources common emulator)
add_library(hal_emulator STATIC ${sources} emulator/ether/port.c $<TARGET_OBJECTS:guest>)
target_link_libraries(hal_emulator INTERFACE ether_mcp)

add_subdirectories()
