/* What an adapter says about itself, wherever it is asked: verbs, sysfs, netlink or a CM message. */
#pragma once

#include <infiniband/verbs.h>

#define ADAPTER_FIRMWARE "16.35.1000"

enum {
    ADAPTER_PROVIDER_ABI = 2, /* Of the rxe provider's rings and commands. */
    ADAPTER_ACK_DELAY = 15,
    ADAPTER_CAPABILITIES = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
                           IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                           IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                           IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
};
