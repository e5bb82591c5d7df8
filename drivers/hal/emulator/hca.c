/* hca.h on the emulator: the kernel's commands for control, and the HCA's own rings for data. */
#include "drivers/hal/emulator/hca_private.h"
#include "emu/hca/guest/data_path.h"
#include "emu/kernel/shared/host_table.h"
#include "fabric/ib/state.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct hal_cq {
    struct hal_hca *hca;
    uint32_t handle;
    int fd;
};

struct hal_srq {
    struct hal_hca *hca;
    uint32_t handle;
    const struct ring *ring;
};

struct hal_qp {
    struct hal_hca *hca;
    uint32_t handle;
    const struct qp *shared;
};

static int execute(struct hal_hca *hca, unsigned op, const void *in, size_t in_bytes, void *out,
                   size_t out_bytes)
{
    return uverbs_execute(hca->device, &(struct uverbs_command){op, in, in_bytes, out, out_bytes});
}

#define ASK(hca, op, in, out) execute(hca, IB_USER_VERBS_CMD_##op, in, sizeof(*(in)), out, sizeof(*(out)))
#define TELL(hca, op, in) execute(hca, IB_USER_VERBS_CMD_##op, in, sizeof(*(in)), nullptr, 0)

void hal_close_device(int fd)
{
    guest_fd_forget(fd);
    close(fd);
}

void hal_host_name(char name[HAL_HOST_NAME_BYTES])
{
    *name = '\0';
    /* Any call maps the arena. */
    if (guest_offer_memory())
        return;
    const struct host_table *table = arena_root(&guest_arena, ARENA_ROOT_HOSTS);
    snprintf(name, HAL_HOST_NAME_BYTES, "%s", table->hosts[guest_host].name);
}

int hal_hca_open(unsigned unit, struct hal_hca **opened)
{
    struct ib_uverbs_get_context_resp context;
    struct ib_uverbs_alloc_pd_resp pd;
    int fd = uverbs_open(unit, O_CLOEXEC);

    if (fd < 0)
        return fd == -ENXIO ? -ENODEV : fd;
    struct hal_hca *hca = malloc(sizeof(*hca));
    if (!hca) {
        hal_close_device(fd);
        return -ENOMEM;
    }
    *hca = (struct hal_hca){
        .unit = unit, .fd = fd, .events_fd = -1, .device = (struct uverbs_device *)guest_fd_find(fd)};
    int error = ASK(hca, GET_CONTEXT, &(struct ib_uverbs_get_context){}, &context);
    if (!error) {
        hca->events_fd = (int)context.async_fd;
        error = ASK(hca, ALLOC_PD, &(struct ib_uverbs_alloc_pd){}, &pd);
    }
    if (error) {
        hal_hca_close(hca);
        return error;
    }
    const struct node_info *node = fabric_node(&guest_arena, hca->device->node);
    hca->pd = pd.pd_handle;
    hca->info = (struct hal_hca_info){.guid = node->guid, .port_count = node->port_count};
    snprintf(hca->info.name, sizeof(hca->info.name), "mlx5_%u", unit);
    *opened = hca;
    return 0;
}

void hal_hca_close(struct hal_hca *hca)
{
    if (hca->events_fd >= 0)
        close(hca->events_fd);
    hal_close_device(hca->fd);
    free(hca);
}

const struct hal_hca_info *hal_hca_info(const struct hal_hca *hca)
{
    return &hca->info;
}

int hal_hca_query_port(struct hal_hca *hca, unsigned port, struct hal_port_info *info)
{
    struct ib_uverbs_query_port in = {.port_num = (uint8_t)port};
    struct ib_uverbs_query_port_resp out;
    int error = port > hca->info.port_count ? -EINVAL : ASK(hca, QUERY_PORT, &in, &out);

    if (!error)
        *info = (struct hal_port_info){out.state, out.active_mtu, out.link_layer == IBV_LINK_LAYER_ETHERNET,
                                       out.lid,   out.sm_lid,     out.lmc,
                                       out.sm_sl, out.gid_tbl_len};
    return error;
}

int hal_hca_query_gid(struct hal_hca *hca, unsigned port, unsigned index, uint8_t gid[HAL_GID_BYTES])
{
    uint64_t interface_id;

    if (port < 1 || port > hca->info.port_count || index >= PORT_GIDS)
        return -EINVAL;
    port_gid(&guest_arena, fabric_node(&guest_arena, hca->device->node)->first_port + port, index, gid);
    memcpy(&interface_id, gid + sizeof(uint64_t), sizeof(interface_id));
    return interface_id ? 0 : -ENODATA;
}

int hal_region_register(struct hal_hca *hca, void *start, size_t bytes, uint64_t io_address, unsigned access,
                        struct hal_region *region)
{
    struct ib_uverbs_reg_mr in = {.start = (uintptr_t)start,
                                  .length = bytes,
                                  .hca_va = io_address,
                                  .pd_handle = hca->pd,
                                  .access_flags = access};
    struct ib_uverbs_reg_mr_resp out;
    int error = ASK(hca, REG_MR, &in, &out);

    if (!error)
        *region = (struct hal_region){out.lkey, out.rkey, out.mr_handle};
    return error;
}

void hal_region_deregister(struct hal_hca *hca, const struct hal_region *region)
{
    TELL(hca, DEREG_MR, &(struct ib_uverbs_dereg_mr){(uint32_t)region->handle});
}

int hal_cq_create(struct hal_hca *hca, unsigned depth, struct hal_cq **created)
{
    struct ib_uverbs_create_comp_channel_resp channel;
    struct ib_uverbs_create_cq_resp out;
    int error = ASK(hca, CREATE_COMP_CHANNEL, &(struct ib_uverbs_create_comp_channel){}, &channel);

    if (error)
        return error;
    struct ib_uverbs_create_cq in = {.cqe = depth, .comp_channel = (int)channel.fd};
    struct hal_cq *cq = malloc(sizeof(*cq));
    error = cq ? ASK(hca, CREATE_CQ, &in, &out) : -ENOMEM;
    if (error) {
        hal_close_device(in.comp_channel);
        free(cq);
        return error;
    }
    *cq = (struct hal_cq){hca, out.cq_handle, in.comp_channel};
    fcntl(cq->fd, F_SETFL, O_NONBLOCK);
    *created = cq;
    return 0;
}

void hal_cq_destroy(struct hal_cq *cq)
{
    struct ib_uverbs_destroy_cq_resp out;

    ASK(cq->hca, DESTROY_CQ, &(struct ib_uverbs_destroy_cq){.cq_handle = cq->handle}, &out);
    hal_close_device(cq->fd);
    free(cq);
}

int hal_cq_poll(struct hal_cq *cq, int count, struct ibv_wc *completions)
{
    return guest_poll_cq(cq->handle, count, completions);
}

int hal_cq_arm(struct hal_cq *cq)
{
    uint64_t user_handle;

    while (!guest_read_channel(guest_fd_find(cq->fd)->id, cq->fd, &user_handle))
        ;
    return guest_arm_cq(cq->hca->device->context, cq->handle, false);
}

int hal_cq_fd(const struct hal_cq *cq)
{
    return cq->fd;
}

static int post_receive(const struct ring *ring, uint64_t id, struct hal_buffer buffer)
{
    /* No initializer: it would clear every scatter entry. */
    struct receive_wqe wqe;

    wqe.wr_id = id;
    wqe.sge_count = 1;
    wqe.sges[0] = (struct ibv_sge){buffer.address, buffer.bytes, buffer.lkey};
    return ring_post_receive(&guest_arena, ring, &wqe);
}

int hal_srq_create(struct hal_hca *hca, unsigned depth, struct hal_srq **created)
{
    struct ib_uverbs_create_srq in = {.pd_handle = hca->pd, .max_wr = depth, .max_sge = 1};
    struct ib_uverbs_create_srq_resp out;
    struct hal_srq *srq = malloc(sizeof(*srq));
    int error = srq ? ASK(hca, CREATE_SRQ, &in, &out) : -ENOMEM;

    if (error) {
        free(srq);
        return error;
    }
    *srq = (struct hal_srq){hca, out.srq_handle, &guest_hca_tables()->srqs[out.srq_handle].ring};
    *created = srq;
    return 0;
}

void hal_srq_destroy(struct hal_srq *srq)
{
    struct ib_uverbs_destroy_srq_resp out;

    ASK(srq->hca, DESTROY_SRQ, &(struct ib_uverbs_destroy_srq){.srq_handle = srq->handle}, &out);
    free(srq);
}

int hal_srq_post(struct hal_srq *srq, uint64_t id, struct hal_buffer buffer)
{
    return post_receive(srq->ring, id, buffer);
}

int hal_qp_create(struct hal_hca *hca, const struct hal_qp_spec *spec, struct hal_qp **created)
{
    struct ib_uverbs_create_qp in = {.pd_handle = hca->pd,
                                     .send_cq_handle = spec->cq->handle,
                                     .recv_cq_handle = spec->cq->handle,
                                     .srq_handle = spec->srq ? spec->srq->handle : 0,
                                     .max_send_wr = spec->send_depth,
                                     .max_recv_wr = spec->srq ? 0 : spec->receive_depth,
                                     .max_send_sge = 1,
                                     .max_recv_sge = !spec->srq,
                                     .max_inline_data = HAL_INLINE_BYTES,
                                     .qp_type = IBV_QPT_RC,
                                     .is_srq = spec->srq != nullptr};
    struct ib_uverbs_create_qp_resp out;
    struct hal_qp *qp = malloc(sizeof(*qp));
    int error = qp ? ASK(hca, CREATE_QP, &in, &out) : -ENOMEM;

    if (error) {
        free(qp);
        return error;
    }
    *qp = (struct hal_qp){hca, out.qp_handle, &guest_hca_tables()->qps[out.qp_handle]};
    *created = qp;
    return hal_qp_initialize(qp, spec->port);
}

void hal_qp_destroy(struct hal_qp *qp)
{
    struct ib_uverbs_destroy_qp_resp out;

    ASK(qp->hca, DESTROY_QP, &(struct ib_uverbs_destroy_qp){.qp_handle = qp->handle}, &out);
    free(qp);
}

uint32_t hal_qp_number(const struct hal_qp *qp)
{
    return qp->shared->qpn;
}

/* It carries the attributes that the common logic sets, and no others. */
int hal_qp_modify(struct hal_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    const struct ibv_ah_attr *to = &attr->ah_attr;
    struct ib_uverbs_modify_qp in = {.dest = {.dlid = to->dlid,
                                              .sgid_index = to->grh.sgid_index,
                                              .hop_limit = to->grh.hop_limit,
                                              .is_global = to->is_global,
                                              .port_num = to->port_num},
                                     .qp_handle = qp->handle,
                                     .attr_mask = (uint32_t)mask,
                                     .rq_psn = attr->rq_psn,
                                     .sq_psn = attr->sq_psn,
                                     .dest_qp_num = attr->dest_qp_num,
                                     .qp_access_flags = attr->qp_access_flags,
                                     .qp_state = attr->qp_state,
                                     .path_mtu = attr->path_mtu,
                                     .max_rd_atomic = attr->max_rd_atomic,
                                     .max_dest_rd_atomic = attr->max_dest_rd_atomic,
                                     .min_rnr_timer = attr->min_rnr_timer,
                                     .port_num = attr->port_num,
                                     .timeout = attr->timeout,
                                     .retry_cnt = attr->retry_cnt,
                                     .rnr_retry = attr->rnr_retry};

    memcpy(in.dest.dgid, to->grh.dgid.raw, sizeof(in.dest.dgid));
    return TELL(qp->hca, MODIFY_QP, &in);
}

int hal_qp_post_send(struct hal_qp *qp, const struct hal_send *send)
{
    struct send_wqe wqe;

    wqe.wr_id = send->id;
    wqe.opcode = send->opcode;
    wqe.flags = send->flags;
    wqe.immediate = send->immediate;
    wqe.rkey = send->rkey;
    wqe.remote_address = send->remote_address;
    wqe.bytes = send->buffer.bytes;
    memset(&wqe.ud, 0, sizeof(wqe.ud));
    wqe.inline_data = send->flags & IBV_SEND_INLINE ? (const void *)send->buffer.address : nullptr;
    wqe.sge_count = send->buffer.bytes != 0;
    wqe.sges[0] = (struct ibv_sge){send->buffer.address, send->buffer.bytes, send->buffer.lkey};
    int error = ring_post_send(&guest_arena, &qp->shared->sq, &wqe);
    return error ? error : guest_doorbell(qp->hca->device->context, qp->handle);
}

int hal_qp_post_receive(struct hal_qp *qp, uint64_t id, struct hal_buffer buffer)
{
    int error = qp->shared->rq.offset ? post_receive(&qp->shared->rq, id, buffer) : -EINVAL;

    if (!error)
        guest_receive_posted(qp->handle);
    return error;
}
