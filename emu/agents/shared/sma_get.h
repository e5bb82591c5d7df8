/* The subnet management attributes of a node, read from the fabric's state. Needs libc alone. */
#pragma once

#include "emu/agents/shared/smp_route.h"

#include <infiniband/iba/ib_types.h>

enum {
    LINEAR_BLOCK_LIDS = 64,
    MULTICAST_BLOCK_LIDS = 32,
    PKEY_BLOCK_KEYS = 32,
    /* P_Key table sizes, other than an adapter's PORT_PKEYS. */
    SWITCH_PKEYS = 8,
    SWITCH_PORT_PKEYS = 32,
    VL_ARBITRATION_LOW_BLOCK = 1,
    VL_ARBITRATION_HIGH_BLOCK = 3,
};

/* Where XDR's fields stand in the top byte of PortInfo's LinkRoundTripLatency word. */
enum {
    SPEED_EXT2_ENABLED_SHIFT = 24,
    SPEED_EXT2_SUPPORTED_SHIFT = 27,
    SPEED_EXT2_ACTIVE_SHIFT = 29,
};

/* An attribute and its modifier, resolved. */
struct sma_target {
    uint16_t attribute;
    uint32_t arrival; /* The port by which the request came. */
    uint32_t port;
    unsigned block;
    unsigned position;            /* In a multicast table's mask. */
    unsigned input;               /* Of an SL-to-VL table. */
    bool all_inputs, all_outputs; /* Likewise. */
};

/* Returns the MAD's status. */
uint16_t sma_resolve(const struct arena *arena, uint32_t arrival, uint16_t attribute, uint32_t modifier,
                     struct sma_target *target);
void sma_read(const struct arena *arena, const struct sma_target *target, void *data);

/* Both in one. `data` has UMAD_LEN_SMP_DATA bytes, aligned for any attribute, and is zeroed on failure. */
uint16_t sma_get(const struct arena *arena, uint32_t arrival, uint16_t attribute, uint32_t modifier,
                 void *data);

/* Whether the device's agent deals with this SMP. The rest are for a subnet manager. */
static inline bool sma_takes(const struct umad_smp *smp)
{
    return mad_is_get_or_set((const void *)smp) && be16toh(smp->attr_id) != UMAD_SM_ATTR_SM_INFO;
}

unsigned port_pkey_capacity(const struct arena *arena, uint32_t port);
__be16 port_capabilities2(void);
