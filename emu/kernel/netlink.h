/* RDMA netlink, as far as it describes a host's devices: what libibverbs, librdmacm and `rdma` ask. */
#pragma once

#include "emu/server/emu.h"

struct netlink *netlink_new(struct emu *emu);
void netlink_free(struct netlink *netlink);
