/* The commands that describe an adapter and its ports. Only what works is advertised. */
#include "emu/kernel/shared/adapter.h"
#include "emu/kernel/uverbs_private.h"

#include <endian.h>

enum {
    ENCODED_8_VLS = 4,
    MAX_CQS = 32768 /* Each has room to stage sends, so the arena is full long before their table. */
};

int uverbs_get_context(struct command *command)
{
    int events = hca_open_events(command->context);

    if (events < 0)
        return events;
    request_reply_fd(command->request, events, true);
    command->file->has_context = true;
    core_response(command, struct ib_uverbs_get_context_resp)->num_comp_vectors = COMPLETION_VECTORS;
    return 0;
}

static struct ib_uverbs_query_device_resp describe_device(const struct node_info *node, bool roce)
{
    return (struct ib_uverbs_query_device_resp){
        .fw_ver = ADAPTER_FIRMWARE_NUMBER,
        .node_guid = htobe64(node->guid),
        .sys_image_guid = htobe64(node->system_guid),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~UINT64_C(0xfff),
        .vendor_id = ADAPTER_VENDOR_ID,
        .vendor_part_id = ADAPTER_PART_ID,
        .max_qp = QP_SLOTS / 2,
        .max_qp_wr = HCA_MAX_WR,
        .device_cap_flags = ADAPTER_CAPABILITIES,
        .max_sge = HCA_MAX_SGE,
        .max_sge_rd = HCA_MAX_SGE,
        .max_cq = MAX_CQS,
        .max_cqe = HCA_MAX_CQE,
        .max_mr = KEY_SLOTS / 2,
        .max_pd = HCA_MAX_PDS / 2,
        .max_qp_rd_atom = HCA_MAX_RD_ATOMIC,
        .max_res_rd_atom = HCA_MAX_RD_ATOMIC * QP_SLOTS / 2,
        .max_qp_init_rd_atom = HCA_MAX_RD_ATOMIC,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_mw = KEY_SLOTS / 4,
        .max_mcast_grp = HCA_MAX_MULTICAST_GROUPS,
        .max_mcast_qp_attach = HCA_MAX_MULTICAST_QPS,
        .max_total_mcast_qp_attach = HCA_MAX_MULTICAST_GROUPS * HCA_MAX_MULTICAST_QPS,
        .max_ah = AH_SLOTS / 2,
        .max_srq = SRQ_SLOTS / 2,
        .max_srq_wr = HCA_MAX_WR - 1,
        .max_srq_sge = HCA_MAX_SGE,
        .max_pkeys = roce ? 1 : PORT_PKEYS,
        .local_ca_ack_delay = ADAPTER_ACK_DELAY,
        .phys_port_cnt = node->port_count,
    };
}

int uverbs_query_device(struct command *command)
{
    enum {
        DATAGRAMS = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
        CONNECTED = DATAGRAMS | IBV_ODP_SUPPORT_WRITE,
    };
    struct ib_uverbs_ex_query_device_resp *out =
        core_response(command, struct ib_uverbs_ex_query_device_resp);

    out->base = describe_device(fabric_node(command->tables->arena, command->file->node),
                                command->tables->fabric->roce);
    out->device_cap_flags_ex = out->base.device_cap_flags;
    out->odp_caps = (struct ib_uverbs_odp_caps){
        IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
        {CONNECTED | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC, CONNECTED, DATAGRAMS}};
    if (!command->extended)
        command->reply->core_bytes = sizeof(out->base);
    return 0;
}

int uverbs_query_port(struct command *command)
{
    const struct ib_uverbs_query_port *in = command->in;
    uint32_t index = hca_port(command->context, in->port_num);
    bool roce = command->tables->fabric->roce;

    if (index == IB_NONE)
        return -EINVAL;
    const struct port_info *port = fabric_port(command->tables->arena, index);
    *core_response(command, struct ib_uverbs_query_port_resp) = (struct ib_uverbs_query_port_resp){
        .port_cap_flags = roce ? IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS : port->capabilities,
        .max_msg_sz = HCA_MAX_MESSAGE_BYTES,
        .bad_pkey_cntr = port->pkey_violations,
        .qkey_viol_cntr = port->qkey_violations,
        .gid_tbl_len = PORT_GIDS,
        .pkey_tbl_len = roce ? 1 : PORT_PKEYS,
        .lid = roce ? 0 : port->lid,
        .sm_lid = port->sm_lid,
        .state = port->state,
        .max_mtu = port->mtu_cap,
        .active_mtu = port->mtu,
        .lmc = port->lmc,
        .max_vl_num = ENCODED_8_VLS,
        .sm_sl = port->sm_sl,
        .subnet_timeout = port->subnet_timeout,
        .init_type_reply = port->init_type_reply,
        .active_width = link_width_bit(port->rate.lanes),
        .active_speed = (uint8_t)verbs_speed(MIN(port->rate.speed, SPEED_NDR)),
        .phys_state = port->phys_state,
        .link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = roce ? IBV_QPF_GRH_REQUIRED : 0,
    };
    return 0;
}
