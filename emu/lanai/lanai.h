/* The run's LANai cards and their networks, as emu->options.nics lists them. */
#pragma once

#include "emu/server/emu.h"

/* Fails if the topology cannot be such a network. */
struct lanais *lanais_new(struct emu *emu, GError **error);
void lanais_free(struct lanais *lanais);

/* Adds their traffic, mapping aside. */
void lanais_add_totals(const struct lanais *lanais, struct fabric_totals *totals);
