/* The express path of subnet management: a guest answers its own Get, if nothing on the way must see it. */
#pragma once

#include "emu/kernel/shared/umad_abi.h"
#include "fabric/base/arena.h"

/* Turns the slot's request into the response that would have come, or returns false and changes nothing. */
bool smp_answer_directly(const struct arena *arena, uint32_t port, struct smp_tally *tally,
                         struct umad_slot *slot);
