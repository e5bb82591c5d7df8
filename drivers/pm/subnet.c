/* What existsm chooses: to set a direct cable up ourselves, or to check DLIDs with the subnet manager. */
#include "drivers/pm/private.h"

#include <infiniband/iba/ib_types.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

enum {
    TIMEOUT_MS = 200,
    RETRIES = 3,
    PERMISSIVE_LID = 0xffff,
    /* Three steps take a port to Active, but the peer may be taking them at the same time. */
    ACTIVATION_ROUNDS = 12,
};

/* A device needs only one class, which existsm decides. */
static int start_request(pmDevice *device, struct umad_hdr header, uint16_t lid, union hal_mad *mad)
{
    if (!device->management) {
        int error = hal_mad_open(device->hca, device->port, &device->management);
        if (error)
            return check_hal(error, "open the port's umad device");
        device->management_agent = hal_mad_register(
            device->management, &(struct hal_mad_class){header.mgmt_class, header.class_version});
    }
    memset(mad, 0, sizeof(*mad));
    mad->header.agent_id = (uint32_t)device->management_agent;
    mad->header.timeout_ms = TIMEOUT_MS;
    mad->header.retries = RETRIES;
    mad->packet.mad_hdr = header;
    mad->packet.mad_hdr.tid = htobe64(++device->management_tid);
    hal_mad_address(&mad->header, &(struct hal_address){lid});
    return check_hal(device->management_agent, "register for management datagrams");
}

/* To our own port, or one hop away. `data` goes out with a Set, and takes the answer unless that is a
 * refusal. */
static int exchange_smp(pmDevice *device, unsigned hops, uint8_t method, uint16_t attribute, void *data,
                        size_t bytes)
{
    union hal_mad mad;
    struct umad_smp *smp = (void *)&mad.packet;
    struct umad_hdr header = {UMAD_BASE_VERSION, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, method,
                              .attr_id = htobe16(attribute)};
    int error = start_request(device, header, PERMISSIVE_LID, &mad);

    if (error)
        return error;
    smp->hop_cnt = (uint8_t)hops;
    smp->initial_path[1] = (uint8_t)device->port;
    smp->dr_slid = smp->dr_dlid = PERMISSIVE_LID;
    if (method == UMAD_METHOD_SET)
        memcpy(smp->data, data, bytes);
    error = check_hal(hal_mad_call(device->management, &mad),
                      hops ? "reach the other end of the cable" : "manage our own port");
    if (error)
        return error;
    if (be16toh(smp->status) & ~UMAD_SMP_DIRECTION)
        return method == UMAD_METHOD_SET ? 0 : fail(EIO, "a port refuses to describe itself");
    memcpy(data, smp->data, bytes);
    return 0;
}

static bool is_set_up(const ib_port_info_t *port, uint16_t lid)
{
    return be16toh(port->base_lid) == lid && ib_port_info_get_port_state(port) == IB_LINK_ACTIVE;
}

/* A refusal shows in the next round. */
static int advance_port(pmDevice *device, unsigned hops, const ib_port_info_t ports[2],
                        const uint16_t lids[2])
{
    ib_port_info_t wanted = ports[hops];
    uint8_t state = ib_port_info_get_port_state(&wanted), other = ib_port_info_get_port_state(&ports[!hops]);
    uint8_t mtus[] = {ib_port_info_get_mtu_cap(&ports[0]), ib_port_info_get_mtu_cap(&ports[1])};

    if (is_set_up(&wanted, lids[hops]))
        return 0;
    wanted.base_lid = htobe16(lids[hops]);
    /* Nobody is there to ask, but some adapters insist on a valid one. */
    wanted.master_sm_base_lid = htobe16(lids[hops]);
    wanted.subnet_prefix = IB_DEFAULT_SUBNET_PREFIX;
    ib_port_info_set_lmc(&wanted, 0);
    ib_port_info_set_neighbor_mtu(&wanted, mtus[mtus[1] < mtus[0]]);
    ib_port_info_set_state_no_change(&wanted);
    if (state == IB_LINK_INIT) {
        ib_port_info_set_op_vls(&wanted, 1);
        ib_port_info_set_port_state(&wanted, IB_LINK_ARMED);
    } else if (state == IB_LINK_ARMED && other >= IB_LINK_ARMED) {
        ib_port_info_set_port_state(&wanted, IB_LINK_ACTIVE);
    }
    return exchange_smp(device, hops, UMAD_METHOD_SET, UMAD_SM_ATTR_PORT_INFO, &wanted, sizeof(wanted));
}

static int find_pair_lids(const pmDevice *device, uint16_t lids[2])
{
    const struct config *config = &device->config;

    lids[0] = device->self->address.lid;
    lids[1] = 0;
    for (const struct node *node = config->nodes; node < config->nodes + config->node_count; node++) {
        if (node->address.lid == lids[0] || node->address.lid == lids[1])
            continue;
        if (lids[1])
            return fail_at(EINVAL, config, node->entry.line,
                           "existsm 0 is for two hosts on one cable, but %s is a third DLID",
                           node->entry.address);
        lids[1] = node->address.lid;
    }
    return lids[1] ? 0
                   : fail(EINVAL, "%s: existsm 0 needs the DLIDs of both ends of the cable", config->path);
}

static int check_neighbour(pmDevice *device)
{
    ib_node_info_t node;

    if (device->port_info.state == IBV_PORT_DOWN)
        return fail(ENETDOWN, "%s port %u has no link", hal_hca_info(device->hca)->name, device->port);
    int error = exchange_smp(device, 1, UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, &node, sizeof(node));
    if (!error && node.node_type == IB_NODE_TYPE_SWITCH)
        return fail(EINVAL, "%s: existsm 0 is for a direct cable, but this one leads to a switch",
                    device->config.path);
    return error;
}

/* Each end sets both ports alike, so neither has to wait for the other's program. */
int activate_pair(pmDevice *device)
{
    uint16_t lids[2];
    int error = find_pair_lids(device, lids);

    if (!error)
        error = check_neighbour(device);
    for (unsigned round = 0; round < ACTIVATION_ROUNDS && !error; round++) {
        ib_port_info_t ports[2];

        for (unsigned hops = 0; hops < 2 && !error; hops++)
            error = exchange_smp(device, hops, UMAD_METHOD_GET, UMAD_SM_ATTR_PORT_INFO, &ports[hops],
                                 sizeof(*ports));
        if (error || (is_set_up(&ports[0], lids[0]) && is_set_up(&ports[1], lids[1])))
            return error;
        if ((ports[0].capability_mask | ports[1].capability_mask) & IB_PORT_CAP_IS_SM)
            return fail(EINVAL, "%s: says existsm 0, but a subnet manager runs on this cable",
                        device->config.path);
        for (unsigned hops = 0; hops < 2 && !error; hops++)
            error = advance_port(device, hops, ports, lids);
    }
    return error ? error
                 : fail(EIO, "the ports do not take the DLIDs of %s; do both hosts have the same file?",
                        device->config.path);
}

int pmCheckNode(pmDevice *device, int number)
{
    const struct node *node = config_find(&device->config, number);
    union hal_mad mad;
    struct umad_sa_packet *query = (void *)&mad.packet;
    ib_node_record_t *record = (void *)query->data;
    struct umad_hdr header = {UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_METHOD_GET,
                              .attr_id = htobe16(UMAD_SA_ATTR_NODE_REC)};

    if (!node)
        return fail(EINVAL, "%s: has no node %d", device->config.path, number);
    if (!device->config.has_manager || node->address.has_gid)
        return PM_SUCCESS;
    int error = start_request(device, header, device->port_info.sm_lid, &mad);
    if (error)
        return error;
    mad.header.addr.sl = device->port_info.sm_sl;
    query->comp_mask = IB_NR_COMPMASK_LID;
    record->lid = htobe16(node->address.lid);
    if ((error = check_hal(hal_mad_call(device->management, &mad), "ask the subnet manager")))
        return error;
    if (query->mad_hdr.status && query->mad_hdr.status != IB_SA_MAD_STATUS_NO_RECORDS)
        return fail(ETIMEDOUT, "the subnet manager answers with the status 0x%x",
                    be16toh(query->mad_hdr.status));
    if (!query->mad_hdr.status && record->node_info.node_type == IB_NODE_TYPE_CA)
        return PM_SUCCESS;
    return fail_at(EHOSTUNREACH, &device->config, node->entry.line,
                   "the subnet manager did not assign the DLID %s to %.64s: %s has it", node->entry.address,
                   node->entry.hostname, query->mad_hdr.status ? "no port" : "a switch");
}
