/* The hosts of a run: their addresses, and word that a program on one is ready for its peers. */
#pragma once

#include "emu/kernel/shared/host_table.h"
#include "emu/server/emu.h"

/* Reserves the run's addresses and publishes the host table. */
struct hosts *hosts_new(struct emu *emu, GError **error);
void hosts_free(struct hosts *hosts);

const struct host_table *hosts_table(const struct hosts *hosts);

/* Whether TCP to the hosts of that part has to go through the trunk. */
void hosts_set_tunnelled(struct hosts *hosts, unsigned part, bool tunnelled);

/* Call it when a program begins to listen, by any protocol: the run's next command may be waiting for that.
 */
void hosts_note_listening(struct hosts *hosts, uint32_t host);
void hosts_on_listening(struct hosts *hosts, void (*listening)(void *context, uint32_t host), void *context);

/* A host's ports, counted in order across its adapters: that of umad<index> and issm<index>, or TOPO_NONE. */
uint32_t host_port(const struct topology *topology, uint32_t host, uint32_t index);
