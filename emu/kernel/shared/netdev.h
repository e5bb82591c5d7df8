/* A host's network interfaces as Linux would describe them, whichever way a program asks. */
#pragma once

#include "emu/kernel/shared/host_table.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

enum {
    NETDEV_QUEUE_PACKETS = 1000
};

struct netdev {
    char name[IFNAMSIZ];
    unsigned index, flags, mtu_bytes;
    uint32_t address, netmask, broadcast; /* Host byte order. */
    uint16_t type;
    uint8_t hardware_bytes, hardware[HARDWARE_ADDRESS_MAX_BYTES];
    const struct host_interface *interface; /* nullptr for lo. */
};

/* Returns false if the host has no interface of that index. They run from LOOPBACK_IFINDEX without a gap. */
static inline bool netdev_describe(const struct host_table *table, uint32_t host, unsigned index,
                                   struct netdev *netdev)
{
    const struct host_interface *interface = host_interface(table, host, index - FIRST_IB_IFINDEX);

    if (!interface) {
        *netdev = (struct netdev){.name = "lo",
                                  .index = LOOPBACK_IFINDEX,
                                  .flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
                                  .mtu_bytes = 65536,
                                  .address = INADDR_LOOPBACK,
                                  .netmask = IN_CLASSA_NET,
                                  .type = ARPHRD_LOOPBACK,
                                  .hardware_bytes = 6};
        return index == LOOPBACK_IFINDEX;
    }
    *netdev = (struct netdev){.index = index,
                              .flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
                              .mtu_bytes = table->mtu_bytes,
                              .address = interface->address,
                              .netmask = table->netmask,
                              .broadcast = interface->address | ~table->netmask,
                              .type = table->roce ? ARPHRD_ETHER : ARPHRD_INFINIBAND,
                              .interface = interface};
    snprintf(netdev->name, sizeof(netdev->name), "ib%u", interface->number);
    netdev->hardware_bytes = interface->hardware_bytes;
    memcpy(netdev->hardware, interface->hardware, sizeof(netdev->hardware));
    return true;
}
