/* IP addresses: which are ours, and the way from a peer's to its host name, its MX name and its NIC. */
#include "drivers/nd/provider/core.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>

struct address_text address_text(const struct sockaddr_in *address)
{
    struct address_text result;

    inet_ntop(AF_INET, &address->sin_addr, result.text, sizeof result.text);
    if (address->sin_port)
        sprintf(result.text + strlen(result.text), ":%u", ntohs(address->sin_port));
    return result;
}

static in_addr_t ip_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

/* Collects our addresses. With `near`, only those on its network. */
static void collect(struct address_set *set, const struct in_addr *near)
{
    struct ifaddrs *interfaces;
    uint64_t nic_id;

    set->count = 0;
    if (mx_board_number_to_nic_id(0, &nic_id) || getifaddrs(&interfaces))
        return;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        if (!interface->ifa_addr || interface->ifa_addr->sa_family != AF_INET ||
            (interface->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
            continue;
        in_addr_t ip = ip_of(interface->ifa_addr);

        if ((ip & settings.subnet_mask) == settings.subnet &&
            !(near && (ip ^ near->s_addr) & ip_of(interface->ifa_netmask)))
            address_set_add(set, (struct in_addr){ip});
    }
    freeifaddrs(interfaces);
}

void provider_addresses(struct address_set *set)
{
    collect(set, nullptr);
}

static size_t short_length(const char *name)
{
    return strcspn(name, ".");
}

static void explain_missing(const char *ip, const char *host_name)
{
    mx_peer_info_t *peers = nullptr;
    uint32_t count = 0, index = 0;

    mx_get_peers(engine.board, &peers, &count);
    while (index < count && (short_length(peers[index].system_name) != strlen(host_name) ||
                             strncmp(peers[index].system_name, host_name, strlen(host_name))))
        index++;
    if (index < count)
        warn("cannot connect to %s: its host name \"%s\" differs from its MX name \"%s\" (see mx_info and "
             "mx_hostname)",
             ip, host_name, peers[index].name);
    else
        warn("cannot connect to %s: its host name \"%s\" is not on the MX network (see mx_info)", ip,
             host_name);
    free(peers);
}

HRESULT resolve_nic(struct in_addr address, uint64_t *nic_id)
{
    struct sockaddr_in target = {.sin_family = AF_INET, .sin_addr = address};
    struct address_set near;
    char name[NI_MAXHOST];

    collect(&near, &address);
    if (!near.count) {
        warn("cannot connect to %s: no address of ours is on its network", address_text(&target).text);
        return ND_NETWORK_UNREACHABLE;
    }
    int error =
        getnameinfo((struct sockaddr *)&target, sizeof target, name, sizeof name, nullptr, 0, NI_NAMEREQD);

    if (error) {
        warn("cannot connect to %s: it has no host name: %s", address_text(&target).text,
             gai_strerror(error));
        return ND_HOST_UNREACHABLE;
    }
    if (name[short_length(name)] && !mx_hostname_to_nic_id(name, nic_id))
        return ND_SUCCESS;
    name[short_length(name)] = '\0';
    if (!mx_hostname_to_nic_id(name, nic_id))
        return ND_SUCCESS;
    explain_missing(address_text(&target).text, name);
    return ND_HOST_UNREACHABLE;
}
