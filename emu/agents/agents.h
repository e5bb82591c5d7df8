/*
 * What stands behind QP0 and QP1 in every adapter and switch: directed routing, and the subnet and
 * performance management agents. Left out: baseboard, device and congestion management, and sampling.
 */
#pragma once

#include "emu/agents/shared/smp_route.h"
#include "emu/server/emu.h"

struct agents *agents_new(struct emu *emu);
void agents_free(struct agents *agents);

/* Caller-owned: gets the MADs that no agent of the device takes. Called from the clock; borrows both. */
struct mad_sink {
    void (*receive)(struct mad_sink *sink, const struct mad_address *address, const void *mad);
};

void agents_attach(struct agents *agents, struct mad_sink *sink);

/* Copies MAD_BYTES and sends them, from QP0 or QP1 as their class has it. */
void agents_send(struct agents *agents, const struct mad_address *address, const void *mad);

/* Sets or clears PortInfo:CapabilityMask.IsSM. */
void agents_set_is_sm(struct agents *agents, uint32_t port, bool is_sm);
