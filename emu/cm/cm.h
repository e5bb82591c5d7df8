/* rdma_cm as Linux has it: addresses, routes, the InfiniBand connection protocol and multicast joins. */
#pragma once

#include "emu/server/emu.h"

/* Serves /dev/infiniband/rdma_cm. Needs the hosts, the MAD layer and the SA client. */
struct cm *cm_new(struct emu *emu);
void cm_free(struct cm *cm);

/* Adds the calls that a `fail` fault can name to `verbs`, and gets ready for one on `verb`, which may be
 * NULL. */
void cm_admit_fault(struct cm *cm, const char *verb, GPtrArray *verbs);
