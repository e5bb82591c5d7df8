/* What an adapter says about itself, wherever it is asked: verbs, sysfs, netlink or a CM message. */
#pragma once

#include "fabric/topology/rate.h"

#include <infiniband/verbs.h>

#define ADAPTER_FIRMWARE "16.35.1000"
#define ADAPTER_FIRMWARE_NUMBER (UINT64_C(16) << 32 | 35 << 16 | 1000)

enum {
    ADAPTER_VENDOR_ID = 0x02c9,
    ADAPTER_PART_ID = 4119,
    ADAPTER_PROVIDER_ABI = 2, /* Of the rxe provider's rings and commands. */
    ADAPTER_ACK_DELAY = 15,
    ADAPTER_CAPABILITIES = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
                           IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                           IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_AUTO_PATH_MIG | IBV_DEVICE_CHANGE_PHY_PORT |
                           IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS |
                           IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_SRQ_RESIZE,
};

/* Linux's enum ib_port_speed has a bit for each, in our order. */
static inline uint32_t verbs_speed(enum link_speed speed)
{
    return 1U << speed;
}
