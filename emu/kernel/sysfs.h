/*
 * What Linux shows of adapters in /sys, /dev and /proc: a real tree in the run's folder for each host that
 * looks, to which the preload sends those paths. A file that can change is rewritten whenever a guest opens
 * it.
 */
#pragma once

#include "emu/server/emu.h"

struct sysfs *sysfs_new(struct emu *emu);
void sysfs_free(struct sysfs *sysfs);
