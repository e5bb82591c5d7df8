/* Opening a device: its arguments, its port, and which node of the file this is. */
#include "drivers/pm/private.h"

#include <stdlib.h>

#define DEFAULT_CONFIG "/etc/pm-infiniband.conf"

struct arguments {
    const char *config, *adapter;
    const char *unused; /* An HCA takes no firmware from PM, and needs no agent. */
    int node, port;
};

static const char **text_argument(struct arguments *arguments, const char *name)
{
    if (!strcmp(name, "-config") || !strcmp(name, "-trunk:0"))
        return &arguments->config;
    if (!strcmp(name, "-firmware") || !strcmp(name, "-agent"))
        return &arguments->unused;
    return strcmp(name, "-adapter") ? nullptr : &arguments->adapter;
}

static int read_arguments(int argc, char **argv, struct arguments *arguments)
{
    *arguments = (struct arguments){DEFAULT_CONFIG, .node = -1};
    for (int i = 0; i < argc; i += 2) {
        const char *name = argv[i], *value = i + 1 < argc ? argv[i + 1] : nullptr;
        const char **text = text_argument(arguments, name);
        int *number = !strcmp(name, "-node")   ? &arguments->node
                      : !strcmp(name, "-port") ? &arguments->port
                                               : nullptr;

        if (!text && !strncmp(name, "-trunk:", strlen("-trunk:")))
            return fail(EINVAL,
                        "%s: an InfiniBand device has one link, -trunk:0; open a device for each port", name);
        if (!text && !number)
            return fail(EINVAL,
                        "'%s' is none of -config, -node, -adapter, -port, -firmware, -agent and -trunk:0",
                        name);
        if (!value)
            return fail(EINVAL, "%s needs a value", name);
        if (text)
            *text = value;
        else if (!parse_decimal(value, MAX_NODE_NUMBER, number))
            return fail(EINVAL, "%s takes a number, not '%s'", name, value);
    }
    return 0;
}

static int query_port(pmDevice *device)
{
    return check_hal(hal_hca_query_port(device->hca, device->port, &device->port_info), "query the port");
}

/* On RoCE it also notes which of the port's GIDs that is. */
static bool port_has_address(pmDevice *device, const struct hal_address *address)
{
    const struct hal_port_info *port = &device->port_info;
    uint8_t gid[HAL_GID_BYTES];

    if (!address->has_gid)
        return address->lid == port->lid;
    for (unsigned index = 0; index < port->gid_count && index <= UINT8_MAX; index++) {
        if (!hal_hca_query_gid(device->hca, device->port, index, gid) &&
            !memcmp(gid, address->gid, sizeof(gid))) {
            device->gid_index = (uint8_t)index;
            return true;
        }
    }
    return false;
}

/* With or without a domain. */
static bool is_same_host(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");

    return length == strcspn(b, ".") && !strncasecmp(a, b, length);
}

/* The address decides, so that a wrong host name does no harm. The name serves before there is an address. */
static const struct node *find_self(pmDevice *device)
{
    const struct config *config = &device->config;
    const struct node *named = nullptr;

    for (const struct node *node = config->nodes; node < config->nodes + config->node_count; node++) {
        if (!is_same_host(node->entry.hostname, device->hostname))
            continue;
        if (port_has_address(device, &node->address))
            return node;
        named = named ? named : node;
    }
    for (int i = 0; i < config->node_count && !named; i++)
        if (port_has_address(device, &config->nodes[i].address))
            return &config->nodes[i];
    return named;
}

static int check_own_address(pmDevice *device)
{
    const pmNode *self = &device->self->entry;
    const char *adapter = hal_hca_info(device->hca)->name;

    if (device->port_info.state != IBV_PORT_ACTIVE)
        return fail(ENETDOWN, "%s port %u is not active: %s", adapter, device->port,
                    device->port_info.state == IBV_PORT_DOWN
                        ? "it has no link"
                        : "no subnet manager has set it up; for a direct cable, use existsm 0");
    if (port_has_address(device, &device->self->address))
        return 0;
    if (device->port_info.is_roce)
        return fail_at(EADDRNOTAVAIL, &device->config, self->line, "%s port %u does not have the address %s",
                       adapter, device->port, self->address);
    return fail_at(EADDRNOTAVAIL, &device->config, self->line,
                   "the subnet manager did not assign the DLID %s to %.64s: %s port %u has %04x",
                   self->address, self->hostname, adapter, device->port, device->port_info.lid);
}

static int open_port(pmDevice *device, const struct arguments *arguments)
{
    const struct node *first = device->config.nodes;

    device->port = (unsigned)arguments->port;
    int error = hal_hca_open_port(arguments->adapter, &device->port, &device->hca);
    if (error == -ENODEV)
        return fail(ENODEV, arguments->adapter || arguments->port ? "there is no such adapter or port"
                                                                  : "there is no InfiniBand or RoCE adapter");
    if ((error = check_hal(error, "open the adapter")) || (error = query_port(device)))
        return error;
    if (device->port_info.is_roce != first->address.has_gid)
        return fail_at(EINVAL, &device->config, first->entry.line, "%s port %u is %s, not %s",
                       hal_hca_info(device->hca)->name, device->port,
                       first->address.has_gid ? "InfiniBand, which needs a DLID"
                                              : "RoCE, which needs a GID or an IP address",
                       first->entry.address);
    return 0;
}

static int set_up(pmDevice *device, const struct arguments *arguments)
{
    const struct config *config = &device->config;
    int error = config_read(&device->config, arguments->config);

    if (error || (error = open_port(device, arguments)))
        return error;
    hal_host_name(device->hostname);
    device->self = arguments->node < 0 ? find_self(device) : config_find(config, arguments->node);
    if (!device->self && arguments->node >= 0)
        return fail(EINVAL, "%s: has no node %d", config->path, arguments->node);
    if (!device->self)
        return fail(EINVAL, "%s: no node has the host name %s, or the address of %s port %u", config->path,
                    device->hostname, hal_hca_info(device->hca)->name, device->port);
    if (!config->has_manager && !device->port_info.is_roce &&
        ((error = activate_pair(device)) || (error = query_port(device))))
        return error;
    return check_own_address(device);
}

int pmOpenDevice(const char *type, int argc, char **argv, pmDevice **opened)
{
    struct arguments arguments;

    if (strcmp(type, "infiniband") != 0 && strcmp(type, "infiniband-fj") != 0)
        return fail(ENODEV, "the device type is infiniband, not '%s'", type);
    int error = read_arguments(argc, argv, &arguments);
    if (error)
        return error;
    pmDevice *device = calloc(1, sizeof(*device));
    if (!device)
        return check_hal(-ENOMEM, "open the device");
    error = set_up(device, &arguments);
    if (error)
        pmCloseDevice(device);
    else
        *opened = device;
    return error;
}

int pmCloseDevice(pmDevice *device)
{
    if (device->open_contexts)
        return EBUSY;
    if (device->management)
        hal_mad_close(device->management);
    if (device->hca)
        hal_hca_close(device->hca);
    config_clear(&device->config);
    free(device);
    return PM_SUCCESS;
}

int pmGetDeviceConfig(pmDevice *device, pmDeviceConfig *out)
{
    const struct config *config = &device->config;

    *out = (pmDeviceConfig){.file = config->path,
                            .adapter = hal_hca_info(device->hca)->name,
                            .hostname = device->hostname,
                            .port = (int)device->port,
                            .self = device->self->entry.number,
                            .existsm = config->has_manager,
                            .srqmode = config->shares_receive_queue,
                            .ckptmode = config->checkpoints};
    return PM_SUCCESS;
}

int pmGetNodeList(pmDevice *device, const pmNode **nodes, int *count)
{
    *nodes = device->config.entries;
    *count = device->config.node_count;
    return PM_SUCCESS;
}
