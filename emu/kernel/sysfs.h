/*
 * What Linux shows of adapters in /sys, /dev and /proc: a real tree in the run's folder for each host that
 * looks, to which the preload sends those paths. Files start empty, and are written when a guest opens them.
 */
#pragma once

#include "emu/server/emu.h"

struct sysfs *sysfs_new(struct emu *emu);
void sysfs_free(struct sysfs *sysfs);

/* The files in a port's counters/ folder. The name is nullptr past the last. Settle the counters first. */
const char *sysfs_counter_name(unsigned index);
uint64_t sysfs_counter_value(const struct arena *arena, uint32_t port, unsigned index);
