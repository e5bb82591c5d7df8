/* What `ip addr`, `ip link`, `ip route` and `ip neigh` ask. Nothing is sent to groups that listen for
 * changes. */
#include "emu/kernel/hosts.h"
#include "emu/kernel/netlink_answer.h"
#include "emu/kernel/shared/netdev.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

/* A neighbour table is only a cache, and a longer answer would not fit the guest's socket. */
enum {
    NEIGHBOURS_LISTED = 128
};

struct query {
    const struct emu *emu;
    struct request *request;
    const struct host_table *hosts;
    uint32_t host;
};

typedef void describer(const struct query *query, const struct netdev *netdev);

static struct nl_msg *begin(const struct query *query, int type, void *header, size_t bytes)
{
    struct nl_msg *answer = netlink_begin(query->request, type);

    nlmsg_append(answer, header, bytes, NLMSG_ALIGNTO);
    return answer;
}

static uint8_t prefix_bits(const struct netdev *netdev)
{
    return (uint8_t)__builtin_popcount(netdev->netmask);
}

static void describe_link(const struct query *query, const struct netdev *netdev)
{
    bool up =
        !netdev->interface || fabric_port(&query->emu->arena, netdev->interface->port)->state == PORT_ACTIVE;
    struct ifinfomsg header = {.ifi_type = netdev->type,
                               .ifi_index = (int)netdev->index,
                               .ifi_flags = up ? netdev->flags | IFF_LOWER_UP : netdev->flags & ~IFF_RUNNING};
    struct nl_msg *answer = begin(query, RTM_NEWLINK, &header, sizeof(header));

    nla_put_string(answer, IFLA_IFNAME, netdev->name);
    nla_put_u32(answer, IFLA_MTU, netdev->mtu_bytes);
    nla_put_u32(answer, IFLA_TXQLEN, NETDEV_QUEUE_PACKETS);
    nla_put_u8(answer, IFLA_OPERSTATE, !netdev->interface ? IF_OPER_UNKNOWN : up ? IF_OPER_UP : IF_OPER_DOWN);
    nla_put_u8(answer, IFLA_CARRIER, up);
    nla_put(answer, IFLA_ADDRESS, netdev->hardware_bytes, netdev->hardware);
    netlink_end(query->request, answer);
}

static void describe_address(const struct query *query, const struct netdev *netdev)
{
    struct ifaddrmsg header = {AF_INET, prefix_bits(netdev), IFA_F_PERMANENT,
                               netdev->interface ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST, netdev->index};
    struct nl_msg *answer = begin(query, RTM_NEWADDR, &header, sizeof(header));

    nla_put_u32(answer, IFA_ADDRESS, htonl(netdev->address));
    nla_put_u32(answer, IFA_LOCAL, htonl(netdev->address));
    if (netdev->broadcast)
        nla_put_u32(answer, IFA_BROADCAST, htonl(netdev->broadcast));
    nla_put_string(answer, IFA_LABEL, netdev->name);
    netlink_end(query->request, answer);
}

static void describe_route_to(const struct query *query, const struct netdev *netdev, uint32_t destination,
                              uint8_t bits)
{
    struct rtmsg header = {.rtm_family = AF_INET,
                           .rtm_dst_len = bits,
                           .rtm_table = RT_TABLE_MAIN,
                           .rtm_protocol = RTPROT_KERNEL,
                           .rtm_scope = netdev->interface ? RT_SCOPE_LINK : RT_SCOPE_HOST,
                           .rtm_type = netdev->interface ? RTN_UNICAST : RTN_LOCAL};
    struct nl_msg *answer = begin(query, RTM_NEWROUTE, &header, sizeof(header));

    nla_put_u32(answer, RTA_TABLE, RT_TABLE_MAIN);
    nla_put_u32(answer, RTA_DST, htonl(destination));
    nla_put_u32(answer, RTA_OIF, netdev->index);
    nla_put_u32(answer, RTA_PREFSRC, htonl(netdev->address));
    netlink_end(query->request, answer);
}

static void describe_route(const struct query *query, const struct netdev *netdev)
{
    if (netdev->interface)
        describe_route_to(query, netdev, netdev->address & netdev->netmask, prefix_bits(netdev));
}

static void describe_neighbours(const struct query *query, const struct netdev *netdev)
{
    if (netdev->index != FIRST_IB_IFINDEX)
        return;
    for (uint32_t i = 0; i < MIN(query->hosts->interface_count, NEIGHBOURS_LISTED); i++) {
        const struct host_interface *neighbour = &host_table_interfaces(query->hosts)[i];
        struct ndmsg header = {AF_INET, .ndm_ifindex = (int)netdev->index, .ndm_state = NUD_REACHABLE,
                               .ndm_type = RTN_UNICAST};

        if (neighbour->host == query->host)
            continue;
        struct nl_msg *answer = begin(query, RTM_NEWNEIGH, &header, sizeof(header));
        nla_put_u32(answer, NDA_DST, htonl(neighbour->address));
        nla_put(answer, NDA_LLADDR, neighbour->hardware_bytes, neighbour->hardware);
        netlink_end(query->request, answer);
    }
}

static int dump(const struct query *query, describer *describe)
{
    const struct nlmsghdr *question = netlink_question(query->request);
    const struct rtgenmsg *header =
        nlmsg_datalen(question) ? nlmsg_data(question) : &(struct rtgenmsg){AF_UNSPEC};
    bool wanted =
        describe == describe_link || header->rtgen_family == AF_UNSPEC || header->rtgen_family == AF_INET;
    struct netdev netdev;

    for (unsigned index = LOOPBACK_IFINDEX;
         wanted && netdev_describe(query->hosts, query->host, index, &netdev); index++)
        describe(query, &netdev);
    return 0;
}

static int get_link(const struct query *query)
{
    struct nlmsghdr *question = netlink_question(query->request);
    const struct ifinfomsg *header = nlmsg_data(question);
    struct netdev netdev;

    if (!nlmsg_valid_hdr(question, sizeof(*header)))
        return -EINVAL;
    const struct nlattr *name = nlmsg_find_attr(question, sizeof(*header), IFLA_IFNAME);
    for (unsigned index = LOOPBACK_IFINDEX; netdev_describe(query->hosts, query->host, index, &netdev);
         index++) {
        if (header->ifi_index ? header->ifi_index == (int)index
                              : name && nla_strcmp(name, netdev.name) == 0) {
            describe_link(query, &netdev);
            return 0;
        }
    }
    return -ENODEV;
}

static int get_route(const struct query *query)
{
    struct nlmsghdr *question = netlink_question(query->request);
    struct netdev netdev;

    if (!nlmsg_valid_hdr(question, sizeof(struct rtmsg)))
        return -EINVAL;
    const struct nlattr *given = nlmsg_find_attr(question, sizeof(struct rtmsg), RTA_DST);
    uint32_t destination = given && nla_len(given) == sizeof(destination) ? ntohl(nla_get_u32(given)) : 0;
    /* The narrower network first. */
    for (unsigned index = FIRST_IB_IFINDEX; index >= LOOPBACK_IFINDEX; index--) {
        netdev_describe(query->hosts, query->host, index, &netdev);
        if (((destination ^ netdev.address) & netdev.netmask) == 0) {
            describe_route_to(query, &netdev, destination, 32);
            return 0;
        }
    }
    return -ENETUNREACH;
}

int route_netlink(const struct emu *emu, struct request *request)
{
    struct query query = {emu, request, hosts_table(emu->hosts), request->caller->process->host};
    unsigned type = netlink_question(request)->nlmsg_type;
    bool is_dump = netlink_is_dump(request);

    /* Types come in fours: new, delete, get and set. */
    if (type % 4 != RTM_GETLINK % 4)
        return -EPERM;
    if (type == RTM_GETLINK)
        return is_dump ? dump(&query, describe_link) : get_link(&query);
    if (type == RTM_GETROUTE)
        return is_dump ? dump(&query, describe_route) : get_route(&query);
    if (!is_dump)
        return -EOPNOTSUPP;
    if (type == RTM_GETADDR)
        return dump(&query, describe_address);
    return type == RTM_GETNEIGH ? dump(&query, describe_neighbours) : 0;
}
