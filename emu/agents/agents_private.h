#pragma once

#include "emu/agents/agents.h"
#include "emu/agents/shared/sma_get.h"

struct agents {
    struct emu *emu;
    struct endpoint endpoint;
    struct mad_sink *sink;
    GQueue local; /* Packets that never leave their node. */
    struct timer local_timer;
    struct traps *traps;
    GQueue link_orders; /* sma_port.c's. */
    struct timer link_timer;
};

/*
 * Turns a Get or Set that came in by `arrival` into its response. Returns false if the M_Key forbids one.
 * `remote` says that it came by that port's cable.
 */
bool sma_handle(struct agents *agents, uint32_t arrival, bool remote, const struct mad_address *from,
                struct umad_smp *smp);

/* Each applies a Set to `port`, and returns the MAD's status. `reply_port` must carry the response first. */
uint16_t sma_set_port_info(struct agents *agents, uint32_t port, uint32_t reply_port,
                           const ib_port_info_t *wanted);
uint16_t sma_set_vendor_port_info(struct agents *agents, uint32_t port,
                                  const ib_mlnx_ext_port_info_t *wanted);

/* Turns a Get or Set for `end_port` into its response. */
void pma_handle(struct agents *agents, uint32_t end_port, ib_perfmgt_mad_t *mad);

struct traps *traps_new(struct agents *agents);
void traps_free(struct traps *traps);
/* Completes the notice and sends it to the port's manager, again and again until that represses it. */
void trap_raise(struct traps *traps, uint32_t end_port, uint8_t type, uint16_t number,
                const ib_mad_notice_attr_t *details);
void trap_repress(struct traps *traps, uint32_t end_port, __be64 tid);
/* `flags` are TRAP_144_MASK_..., in wire order; 0 reports the capability mask alone. */
void trap_local_change(struct traps *traps, uint32_t end_port, __be16 flags);
