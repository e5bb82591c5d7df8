/* NETLINK_RDMA. There are no statistics. */
#include "emu/kernel/netlink.h"

#include "emu/kernel/hosts.h"
#include "emu/kernel/netlink_answer.h"
#include "emu/kernel/shared/adapter.h"
#include "emu/kernel/shared/host_calls.h"
#include "emu/kernel/shared/netdev.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>

struct netlink {
    struct service service;
    struct emu *emu;
};

struct exchange {
    const struct emu *emu;
    struct request *request;
    uint32_t host;
    struct nlmsghdr *question;
    bool dump;
    /* What the question names: a node and a port number. */
    uint32_t adapter, port_number;
    struct nlattr *attributes[RDMA_NLDEV_ATTR_MAX];
};

struct nl_msg *netlink_begin_about(const struct emu *emu, const struct request *request, uint32_t adapter)
{
    struct nl_msg *answer = netlink_begin(request, netlink_question(request)->nlmsg_type);
    uint32_t index = emu->topology->nodes[adapter].adapter;
    g_autofree char *name = g_strdup_printf("mlx5_%u", index);

    nla_put_u32(answer, RDMA_NLDEV_ATTR_DEV_INDEX, index);
    nla_put_string(answer, RDMA_NLDEV_ATTR_DEV_NAME, name);
    return answer;
}

static void describe_device(struct exchange *exchange, uint32_t adapter)
{
    const struct node_info *node = fabric_node(&exchange->emu->arena, adapter);
    struct nl_msg *answer = netlink_begin_about(exchange->emu, exchange->request, adapter);

    nla_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, node->port_count);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_CAP_FLAGS, ADAPTER_CAPABILITIES);
    nla_put_string(answer, RDMA_NLDEV_ATTR_FW_VERSION, ADAPTER_FIRMWARE);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_NODE_GUID, node->guid);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, node->system_guid);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_DEV_DIM, false);
    nla_put_string(answer, RDMA_NLDEV_ATTR_DEV_PROTOCOL, exchange->emu->options.fabric.roce ? "roce" : "ib");
    netlink_end(exchange->request, answer);
}

static uint32_t find_adapter(const struct exchange *exchange, uint32_t index)
{
    const struct topo_host *host = &exchange->emu->topology->hosts[exchange->host];

    return index < host->adapter_count && !fabric_node(&exchange->emu->arena, host->adapters[index])->removed
               ? host->adapters[index]
               : TOPO_NONE;
}

static void count_resources(struct exchange *exchange, uint32_t adapter)
{
    netlink_count_resources(exchange->emu, exchange->request, adapter);
}

static int get_devices(struct exchange *exchange,
                       void (*describe)(struct exchange *exchange, uint32_t adapter))
{
    if (!exchange->dump) {
        if (exchange->adapter == TOPO_NONE)
            return -EINVAL;
        describe(exchange, exchange->adapter);
        return 0;
    }
    for (uint32_t index = 0; index < exchange->emu->topology->hosts[exchange->host].adapter_count; index++)
        if (find_adapter(exchange, index) != TOPO_NONE)
            describe(exchange, find_adapter(exchange, index));
    return 0;
}

static uint32_t fabric_port_of(const struct exchange *exchange, uint32_t number)
{
    return exchange->emu->topology->nodes[exchange->adapter].first_port + number;
}

static void describe_port(struct exchange *exchange, uint32_t number)
{
    const struct host_table *hosts = hosts_table(exchange->emu->hosts);
    const struct port_info *port = fabric_port(&exchange->emu->arena, fabric_port_of(exchange, number));
    const struct host_interface *interface =
        host_interface_by_port(hosts, exchange->host, fabric_port_of(exchange, number));
    struct nl_msg *answer = netlink_begin_about(exchange->emu, exchange->request, exchange->adapter);
    struct netdev netdev;

    nla_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, number);
    if (!hosts->roce) {
        nla_put_u64(answer, RDMA_NLDEV_ATTR_CAP_FLAGS, port->capabilities);
        nla_put_u64(answer, RDMA_NLDEV_ATTR_SUBNET_PREFIX, port->gid_prefix);
        nla_put_u32(answer, RDMA_NLDEV_ATTR_LID, port->lid);
        nla_put_u32(answer, RDMA_NLDEV_ATTR_SM_LID, port->sm_lid);
        nla_put_u8(answer, RDMA_NLDEV_ATTR_LMC, port->lmc);
    } else if (interface &&
               netdev_describe(hosts, exchange->host, FIRST_IB_IFINDEX + interface->number, &netdev)) {
        nla_put_u32(answer, RDMA_NLDEV_ATTR_NDEV_INDEX, netdev.index);
        nla_put_string(answer, RDMA_NLDEV_ATTR_NDEV_NAME, netdev.name);
    }
    nla_put_u8(answer, RDMA_NLDEV_ATTR_PORT_STATE, port->state);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port->phys_state);
    netlink_end(exchange->request, answer);
}

static int get_ports(struct exchange *exchange)
{
    if (exchange->adapter == TOPO_NONE || !(exchange->dump || exchange->port_number))
        return -EINVAL;
    for (uint32_t number = 1; number <= exchange->emu->topology->nodes[exchange->adapter].port_count;
         number++)
        if (exchange->dump || number == exchange->port_number)
            describe_port(exchange, number);
    return 0;
}

static uint32_t umad_index(const struct exchange *exchange)
{
    uint32_t index = 0;

    while (host_port(exchange->emu->topology, exchange->host, index) !=
           fabric_port_of(exchange, exchange->port_number))
        index++;
    return index;
}

static int get_device_file(struct exchange *exchange)
{
    struct nlattr *type = exchange->attributes[RDMA_NLDEV_ATTR_CHARDEV_TYPE];
    bool has_adapter = exchange->adapter != TOPO_NONE;
    enum device_kind kind;
    unsigned index = 0, abi = RDMA_USER_CM_ABI_VERSION;

    if (!type)
        return -EINVAL;
    if (!has_adapter && !nla_strcmp(type, "rdma_cm")) {
        kind = DEVICE_RDMA_CM;
    } else if (has_adapter && !nla_strcmp(type, "uverbs")) {
        if (exchange->port_number)
            return -EINVAL;
        kind = DEVICE_UVERBS;
        index = exchange->emu->topology->nodes[exchange->adapter].adapter;
        abi = ADAPTER_PROVIDER_ABI;
    } else if (has_adapter && (!nla_strcmp(type, "umad") || !nla_strcmp(type, "issm"))) {
        if (!exchange->port_number)
            return -EINVAL;
        kind = nla_strcmp(type, "umad") ? DEVICE_ISSM : DEVICE_UMAD;
        index = umad_index(exchange);
        abi = IB_USER_MAD_ABI_VERSION;
    } else {
        return -EOPNOTSUPP;
    }

    g_autofree char *name =
        kind == DEVICE_RDMA_CM ? g_strdup("rdma_cm") : g_strdup_printf("%s%u", nla_get_string(type), index);
    struct nl_msg *answer = netlink_begin(exchange->request, exchange->question->nlmsg_type);
    /* This, and not the device's name, is what makes libibverbs choose the provider. */
    if (kind == DEVICE_UVERBS)
        nla_put_u32(answer, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_RXE);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_CHARDEV, device_number(kind, index));
    nla_put_u64(answer, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi);
    nla_put_string(answer, RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
    netlink_end(exchange->request, answer);
    return 0;
}

static int get_system(struct exchange *exchange)
{
    struct nl_msg *answer = netlink_begin(exchange->request, exchange->question->nlmsg_type);

    nla_put_u8(answer, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
    /* Memory is reached by address, so a region follows its own process's pages through a fork. */
    nla_put_u8(answer, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
    netlink_end(exchange->request, answer);
    return 0;
}

static int parse(struct exchange *exchange)
{
    static const struct nla_policy policy[RDMA_NLDEV_ATTR_MAX] = {
        [RDMA_NLDEV_ATTR_DEV_INDEX] = {NLA_U32},
        [RDMA_NLDEV_ATTR_PORT_INDEX] = {NLA_U32},
        [RDMA_NLDEV_ATTR_CHARDEV_TYPE] = {NLA_STRING},
    };

    if (nlmsg_parse(exchange->question, 0, exchange->attributes, RDMA_NLDEV_ATTR_MAX - 1, policy))
        return -EINVAL;
    struct nlattr *device = exchange->attributes[RDMA_NLDEV_ATTR_DEV_INDEX];
    struct nlattr *port = exchange->attributes[RDMA_NLDEV_ATTR_PORT_INDEX];
    exchange->adapter = device ? find_adapter(exchange, nla_get_u32(device)) : TOPO_NONE;
    exchange->port_number = port ? nla_get_u32(port) : 0;
    if ((device || port) && exchange->adapter == TOPO_NONE)
        return -EINVAL;
    return exchange->port_number &&
                   exchange->port_number > exchange->emu->topology->nodes[exchange->adapter].port_count
               ? -EINVAL
               : 0;
}

static int answer_question(struct exchange *exchange)
{
    unsigned type = exchange->question->nlmsg_type;
    int error = RDMA_NL_GET_CLIENT(type) == RDMA_NL_NLDEV ? parse(exchange) : -EINVAL;

    if (error)
        return error;
    switch (RDMA_NL_GET_OP(type)) {
    case RDMA_NLDEV_CMD_GET:
        return get_devices(exchange, describe_device);
    case RDMA_NLDEV_CMD_RES_GET:
        return get_devices(exchange, count_resources);
    case RDMA_NLDEV_CMD_PORT_GET:
        return get_ports(exchange);
    case RDMA_NLDEV_CMD_GET_CHARDEV:
        return get_device_file(exchange);
    case RDMA_NLDEV_CMD_SYS_GET:
        return get_system(exchange);
    case RDMA_NLDEV_CMD_SET:
    case RDMA_NLDEV_CMD_SYS_SET:
    case RDMA_NLDEV_CMD_NEWLINK:
    case RDMA_NLDEV_CMD_DELLINK:
    case RDMA_NLDEV_CMD_STAT_SET:
    case RDMA_NLDEV_CMD_STAT_DEL:
        return -EPERM;
    default:
        return netlink_list_resources(exchange->emu, exchange->request, exchange->adapter,
                                      exchange->port_number);
    }
}

static int rdma_netlink(const struct emu *emu, struct request *request)
{
    return answer_question(&(struct exchange){emu, request, request->caller->process->host,
                                              netlink_question(request), netlink_is_dump(request)});
}

static int64_t on_call(struct service *service, struct request *request)
{
    return netlink_serve(container_of(service, struct netlink, service)->emu, request,
                         request->op == NETLINK_ROUTE ? route_netlink : rdma_netlink);
}

struct netlink *netlink_new(struct emu *emu)
{
    struct netlink *netlink = g_new(struct netlink, 1);

    *netlink = (struct netlink){{.call = on_call}, emu};
    service_register(emu, SERVICE_NETLINK, &netlink->service);
    return netlink;
}

void netlink_free(struct netlink *netlink)
{
    g_free(netlink);
}
