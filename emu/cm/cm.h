/* rdma_cm as Linux has it: addresses, routes, the InfiniBand connection protocol and multicast joins. */
#pragma once

#include "emu/cm/shared/address.h"
#include "emu/server/emu.h"

/* Serves /dev/infiniband/rdma_cm. Needs the hosts, the MAD layer and the SA client. */
struct cm *cm_new(struct emu *emu);
void cm_free(struct cm *cm);

/* Adds the calls that a `fail` fault can name to `verbs`, and gets ready for one on `verb`, which may be
 * nullptr. */
void cm_admit_fault(struct cm *cm, const char *verb, GPtrArray *verbs);

struct cm_entry {
    uint32_t handle;
    pid_t pid;
    uint16_t port_space;
    uint8_t port_number; /* 0 for a listener on all adapters. */
    uint8_t state;       /* As Linux numbers them. */
    union cm_address source, destination;
};

/* A struct cm_entry for each identifier that is tied to this adapter, or listens there. */
GArray *cm_list_ids(struct cm *cm, uint32_t node);
