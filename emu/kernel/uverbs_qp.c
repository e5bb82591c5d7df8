/* The commands for queue pairs, address handles and multicast groups. */
#include "emu/kernel/uverbs_private.h"

/* The members that a struct ibv_qp_attr has under the same name in both the modify and the query command. */
/* clang-format off */
#define QP_ATTRIBUTES(X) \
    X(qkey) X(rq_psn) X(sq_psn) X(dest_qp_num) X(qp_access_flags) X(pkey_index) X(alt_pkey_index) \
    X(qp_state) X(cur_qp_state) X(path_mtu) X(path_mig_state) X(max_rd_atomic) X(max_dest_rd_atomic) \
    X(min_rnr_timer) X(port_num) X(timeout) X(retry_cnt) X(rnr_retry) X(alt_port_num) X(alt_timeout)
/* clang-format on */

/* Linux has two layouts of an address, which differ in where the global route's members stand. */
#define ADDRESS_FROM(local, global)                                                                          \
    (struct ibv_ah_attr)                                                                                     \
    {                                                                                                        \
        .grh = {gid_from((global).dgid), (global).flow_label, (global).sgid_index, (global).hop_limit,       \
                (global).traffic_class},                                                                     \
        .dlid = (local).dlid, .sl = (local).sl, .src_path_bits = (local).src_path_bits,                      \
        .static_rate = (local).static_rate, .is_global = (local).is_global, .port_num = (local).port_num,    \
    }

static union ibv_gid gid_from(const uint8_t bytes[16])
{
    union ibv_gid gid;

    memcpy(gid.raw, bytes, sizeof(gid.raw));
    return gid;
}

static struct ib_uverbs_qp_dest destination_from(const struct ibv_ah_attr *attr)
{
    struct ib_uverbs_qp_dest dest = {
        .flow_label = attr->grh.flow_label,
        .dlid = attr->dlid,
        .sgid_index = attr->grh.sgid_index,
        .hop_limit = attr->grh.hop_limit,
        .traffic_class = attr->grh.traffic_class,
        .sl = attr->sl,
        .src_path_bits = attr->src_path_bits,
        .static_rate = attr->static_rate,
        .is_global = attr->is_global,
        .port_num = attr->port_num,
    };

    memcpy(dest.dgid, attr->grh.dgid.raw, sizeof(dest.dgid));
    return dest;
}

int uverbs_create_ah(struct command *command)
{
    const struct ib_uverbs_create_ah *in = command->in;
    uint32_t *handle = &core_response(command, struct ib_uverbs_create_ah_resp)->ah_handle;
    int error = hca_create_ah(command->context, in->pd_handle, &ADDRESS_FROM(in->attr, in->attr.grh), handle);

    provider_describe_ah(command, *handle);
    return error;
}

int uverbs_destroy_ah(struct command *command)
{
    const struct ib_uverbs_destroy_ah *in = command->in;

    return hca_destroy_ah(command->context, in->ah_handle);
}

int uverbs_create_qp(struct command *command)
{
    /* The extended command is the classic one without its first member, and with more at the end. */
    const struct ib_uverbs_ex_create_qp *in =
        (const void *)((const char *)command->in +
                       (command->extended ? 0 : offsetof(struct ib_uverbs_create_qp, user_handle)));
    struct ib_uverbs_ex_create_qp_resp *out = core_response(command, struct ib_uverbs_ex_create_qp_resp);
    struct qp_spec spec = {
        in->qp_type,
        in->pd_handle,
        in->send_cq_handle,
        in->recv_cq_handle,
        in->is_srq ? in->srq_handle : 0,
        {in->max_send_wr, in->max_recv_wr, in->max_send_sge, in->max_recv_sge, in->max_inline_data},
        in->sq_sig_all,
        in->user_handle,
    };
    uint32_t handle;

    if (command->extended && (in->comp_mask || in->create_flags))
        return -EOPNOTSUPP;
    int error = hca_create_qp(command->context, &spec, &handle);
    if (error)
        return error;

    const struct qp *qp = &command->tables->qps[handle];
    out->base = (struct ib_uverbs_create_qp_resp){
        handle, qp->qpn, qp->sq.depth, qp->rq.depth, qp->sq.max_sge, qp->rq.max_sge, qp->sq.max_inline};
    out->response_length = sizeof(*out);
    if (!command->extended)
        command->reply->core_bytes = sizeof(out->base);
    provider_describe_qp(command, qp);
    return 0;
}

static enum ibv_mtu limit_path_mtu(const struct command *command, enum ibv_mtu mtu)
{
    const struct fault *fault = faults_exceed(command->uverbs->emu->faults, FAULT_PATH_MTU,
                                              command->request->caller->process->host, mtu_bytes(mtu));

    return fault ? mtu_from_bytes(fault->spec.value) : mtu;
}

int uverbs_modify_qp(struct command *command)
{
    const struct ib_uverbs_modify_qp *in = command->in;
    struct ibv_qp_attr attr = {.ah_attr = ADDRESS_FROM(in->dest, in->dest),
                               .alt_ah_attr = ADDRESS_FROM(in->alt_dest, in->alt_dest),
                               .en_sqd_async_notify = in->en_sqd_async_notify};

#define TAKE(member) attr.member = in->member;
    QP_ATTRIBUTES(TAKE)
#undef TAKE
    if (in->attr_mask & IBV_QP_RATE_LIMIT)
        return -EOPNOTSUPP;
    if (command->extended)
        core_response(command, struct ib_uverbs_ex_modify_qp_resp)->response_length =
            sizeof(struct ib_uverbs_ex_modify_qp_resp);
    if (in->attr_mask & IBV_QP_PATH_MTU && attr.path_mtu <= IBV_MTU_4096)
        attr.path_mtu = limit_path_mtu(command, attr.path_mtu);
    return hca_modify_qp(command->context, in->qp_handle, &attr, in->attr_mask);
}

int uverbs_query_qp(struct command *command)
{
    const struct ib_uverbs_query_qp *in = command->in;
    struct ib_uverbs_query_qp_resp *out = core_response(command, struct ib_uverbs_query_qp_resp);
    struct ibv_qp_attr attr;
    int error = hca_query_qp(command->context, in->qp_handle, &attr);

    if (error)
        return error;
    *out = (struct ib_uverbs_query_qp_resp){
        destination_from(&attr.ah_attr),
        destination_from(&attr.alt_ah_attr),
        attr.cap.max_send_wr,
        attr.cap.max_recv_wr,
        attr.cap.max_send_sge,
        attr.cap.max_recv_sge,
        attr.cap.max_inline_data,
        .sq_draining = attr.sq_draining,
        .sq_sig_all = command->tables->qps[in->qp_handle].signal_all,
    };
#define GIVE(member) out->member = attr.member;
    QP_ATTRIBUTES(GIVE)
#undef GIVE
    return 0;
}

int uverbs_destroy_qp(struct command *command)
{
    const struct ib_uverbs_destroy_qp *in = command->in;
    struct events_read events = {};
    int error = hca_destroy_qp(command->context, in->qp_handle, &events);

    core_response(command, struct ib_uverbs_destroy_qp_resp)->events_reported = events.async;
    return error;
}

int uverbs_attach_mcast(struct command *command)
{
    const struct ib_uverbs_attach_mcast *in = command->in;

    return hca_attach_multicast(command->context, in->qp_handle, in->gid, in->mlid);
}

int uverbs_detach_mcast(struct command *command)
{
    const struct ib_uverbs_detach_mcast *in = command->in;

    return hca_detach_multicast(command->context, in->qp_handle, in->gid, in->mlid);
}
