/* The host's network interfaces, lo and ibN, in place of the machine's. */
#include "emu/kernel/shared/netdev.h"
#include "emu/preload/address.h"
#include "emu/preload/preload.h"

#include <ifaddrs.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <sys/ioctl.h>

static bool find_index(unsigned index, struct netdev *netdev)
{
    return netdev_describe(run_hosts(), attachment()->host, index, netdev);
}

static bool find_name(const char *name, struct netdev *netdev)
{
    for (unsigned index = LOOPBACK_IFINDEX; find_index(index, netdev); index++)
        if (strncmp(name, netdev->name, IFNAMSIZ) == 0)
            return true;
    return false;
}

static unsigned netdev_count(void)
{
    return 1 + run_hosts()->hosts[attachment()->host].interface_count;
}

static struct sockaddr *put_ipv4(void *place, uint32_t address)
{
    return memcpy(place, &(struct sockaddr_in){AF_INET, .sin_addr = {htonl(address)}},
                  sizeof(struct sockaddr_in));
}

EXPORT unsigned if_nametoindex(const char *name)
{
    struct netdev netdev;

    if (!run_hosts())
        return REAL(if_nametoindex)(name);
    if (find_name(name, &netdev))
        return netdev.index;
    errno = ENODEV;
    return 0;
}

EXPORT char *if_indextoname(unsigned index, char name[IF_NAMESIZE])
{
    struct netdev netdev;

    if (!run_hosts())
        return REAL(if_indextoname)(index, name);
    if (find_index(index, &netdev))
        return memcpy(name, netdev.name, IF_NAMESIZE);
    errno = ENXIO;
    return nullptr;
}

/* Allocated as libc's if_freenameindex expects. */
EXPORT struct if_nameindex *if_nameindex(void)
{
    if (!run_hosts())
        return REAL(if_nameindex)();

    struct if_nameindex *list = calloc(netdev_count() + 1, sizeof(*list));
    struct netdev netdev;
    for (unsigned i = 0; list && find_index(LOOPBACK_IFINDEX + i, &netdev); i++)
        list[i] = (struct if_nameindex){netdev.index, strdup(netdev.name)};
    return list;
}

/* One netdev's two entries in the list of getifaddrs. */
struct listed_netdev {
    struct ifaddrs link_entry, ip_entry;
    struct netdev netdev;
    struct sockaddr_in address, netmask, broadcast;
    union {
        struct sockaddr_ll link;
        char bytes[offsetof(struct sockaddr_ll, sll_addr) + HARDWARE_ADDRESS_MAX_BYTES];
    } hardware;
};

static void fill_listed(struct listed_netdev *listed)
{
    struct netdev *netdev = &listed->netdev;

    listed->hardware.link =
        (struct sockaddr_ll){AF_PACKET, .sll_ifindex = (int)netdev->index, .sll_hatype = netdev->type,
                             .sll_halen = netdev->hardware_bytes};
    memcpy(listed->hardware.bytes + offsetof(struct sockaddr_ll, sll_addr), netdev->hardware,
           netdev->hardware_bytes);
    listed->link_entry = (struct ifaddrs){.ifa_name = netdev->name, .ifa_flags = netdev->flags};
    listed->ip_entry = listed->link_entry;
    listed->link_entry.ifa_addr = (struct sockaddr *)&listed->hardware;
    listed->ip_entry.ifa_addr = put_ipv4(&listed->address, netdev->address);
    listed->ip_entry.ifa_netmask = put_ipv4(&listed->netmask, netdev->netmask);
    listed->ip_entry.ifa_broadaddr = put_ipv4(&listed->broadcast, netdev->broadcast);
}

/* One allocation, as libc's freeifaddrs expects, and libc's order: all links, then all addresses. */
EXPORT int getifaddrs(struct ifaddrs **list)
{
    if (!run_hosts())
        return REAL(getifaddrs)(list);

    unsigned count = netdev_count();
    struct listed_netdev *listed = calloc(count, sizeof(*listed));
    if (!listed)
        return -1;
    for (unsigned i = 0; i < count; i++) {
        find_index(LOOPBACK_IFINDEX + i, &listed[i].netdev);
        fill_listed(&listed[i]);
        listed[i].link_entry.ifa_next = i + 1 < count ? &listed[i + 1].link_entry : &listed[0].ip_entry;
        listed[i].ip_entry.ifa_next = i + 1 < count ? &listed[i + 1].ip_entry : nullptr;
    }
    *list = &listed[0].link_entry;
    return 0;
}

static int list_addresses(struct ifconf *list)
{
    unsigned count = netdev_count();
    struct netdev netdev;

    if (list->ifc_req && (size_t)list->ifc_len / sizeof(struct ifreq) < count)
        count = (unsigned)((size_t)list->ifc_len / sizeof(struct ifreq));
    for (unsigned i = 0; list->ifc_req && i < count && find_index(LOOPBACK_IFINDEX + i, &netdev); i++) {
        list->ifc_req[i] = (struct ifreq){};
        memcpy(list->ifc_req[i].ifr_name, netdev.name, IFNAMSIZ);
        put_ipv4(&list->ifc_req[i].ifr_addr, netdev.address);
    }
    list->ifc_len = (int)(count * sizeof(struct ifreq));
    return 0;
}

static int answer(unsigned long request, struct ifreq *query)
{
    struct netdev netdev;

    if (request == SIOCGIFNAME ? !find_index((unsigned)query->ifr_ifindex, &netdev)
                               : !find_name(query->ifr_name, &netdev))
        return -ENODEV;
    switch (request) {
    case SIOCGIFNAME:
        memcpy(query->ifr_name, netdev.name, IFNAMSIZ);
        return 0;
    case SIOCGIFINDEX:
        query->ifr_ifindex = (int)netdev.index;
        return 0;
    case SIOCGIFFLAGS:
        query->ifr_flags = (short)netdev.flags;
        return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
        put_ipv4(&query->ifr_addr, netdev.address);
        return 0;
    case SIOCGIFNETMASK:
        put_ipv4(&query->ifr_netmask, netdev.netmask);
        return 0;
    case SIOCGIFBRDADDR:
        put_ipv4(&query->ifr_broadaddr, netdev.broadcast);
        return 0;
    case SIOCGIFMTU:
        query->ifr_mtu = (int)netdev.mtu_bytes;
        return 0;
    case SIOCGIFTXQLEN:
        query->ifr_qlen = NETDEV_QUEUE_PACKETS;
        return 0;
    case SIOCGIFHWADDR:
        query->ifr_hwaddr.sa_family = netdev.type;
        memcpy(query->ifr_hwaddr.sa_data, netdev.hardware, sizeof(query->ifr_hwaddr.sa_data));
        return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFMAP:
        memset(&query->ifr_ifru, 0, sizeof(query->ifr_ifru));
        return 0;
    default:
        return -EOPNOTSUPP;
    }
}

bool interface_ioctl(unsigned long request, void *argument, int *result)
{
    /* From SIOCGIFNAME to SIOCGIFMAP, each request but SIOCGIFCONF takes a struct ifreq. */
    bool is_arp = request >= SIOCDARP && request <= SIOCSRARP;

    if (request < SIOCGIFNAME || request > SIOCGIFMAP || is_arp || !argument || !run_hosts())
        return false;
    *result = request == SIOCGIFCONF ? list_addresses(argument) : answer(request, argument);
    return true;
}

/* All of the host's interfaces are the machine's loopback. */
EXPORT int setsockopt(int fd, int level, int option, const void *value, socklen_t bytes)
{
    char name[IFNAMSIZ] = "";
    struct netdev netdev;

    /* Forms of acknowledgement, and groups that nothing is ever sent to, change nothing. */
    if (level == SOL_NETLINK && netlink_at(fd))
        return 0;
    if (level != SOL_SOCKET || option != SO_BINDTODEVICE || !value || !run_hosts())
        return REAL(setsockopt)(fd, level, option, value, bytes);
    memcpy(name, value, bytes < IFNAMSIZ ? bytes : IFNAMSIZ - 1);
    if (name[0] && !find_name(name, &netdev))
        return (int)libc_result(-ENODEV);
    return REAL(setsockopt)(fd, level, option, "lo", name[0] ? sizeof("lo") : 0);
}
