/* hca.h on libibverbs. */
#include "drivers/hal/common/back_end.h"
#include "drivers/hal/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct hal_hca {
    struct hal_hca_info info;
    struct ibv_context *context;
    struct ibv_pd *pd;
};

/* The other objects are libibverbs' own, under our names. */
#define CQ(cq) ((struct ibv_cq *)(cq))
#define SRQ(srq) ((struct ibv_srq *)(srq))
#define QP(qp) ((struct ibv_qp *)(qp))

/* For the calls that fail with nullptr. Not every provider sets errno then. */
static int failure(void)
{
    return errno ? -errno : -EIO;
}

void hal_host_name(char name[HAL_HOST_NAME_BYTES])
{
    if (gethostname(name, HAL_HOST_NAME_BYTES))
        *name = '\0';
}

static int compare_devices(const void *a, const void *b)
{
    return strverscmp(ibv_get_device_name(*(struct ibv_device *const *)a),
                      ibv_get_device_name(*(struct ibv_device *const *)b));
}

static int open_context(unsigned unit, struct ibv_context **context)
{
    int count = 0, error = -ENODEV;
    struct ibv_device **devices = ibv_get_device_list(&count);

    if (!devices)
        return -ENODEV;
    qsort(devices, (size_t)count, sizeof(*devices), compare_devices);
    if (unit < (unsigned)count)
        error = (*context = ibv_open_device(devices[unit])) ? 0 : failure();
    ibv_free_device_list(devices);
    return error;
}

int hal_hca_open(unsigned unit, struct hal_hca **opened)
{
    struct hal_hca *hca = calloc(1, sizeof(*hca));
    struct ibv_device_attr device;

    if (!hca)
        return -ENOMEM;
    int error = open_context(unit, &hca->context);
    if (!error)
        error = -ibv_query_device(hca->context, &device);
    if (!error && !(hca->pd = ibv_alloc_pd(hca->context)))
        error = failure();
    if (error) {
        hal_hca_close(hca);
        return error;
    }
    snprintf(hca->info.name, sizeof(hca->info.name), "%s", ibv_get_device_name(hca->context->device));
    hca->info.guid = be64toh(device.node_guid);
    hca->info.port_count = device.phys_port_cnt;
    *opened = hca;
    return 0;
}

void hal_hca_close(struct hal_hca *hca)
{
    if (hca->pd)
        ibv_dealloc_pd(hca->pd);
    if (hca->context)
        ibv_close_device(hca->context);
    free(hca);
}

const struct hal_hca_info *hal_hca_info(const struct hal_hca *hca)
{
    return &hca->info;
}

int hal_hca_query_port(struct hal_hca *hca, unsigned port, struct hal_port_info *info)
{
    struct ibv_port_attr attr;
    int error = port < 1 || port > hca->info.port_count ? -EINVAL
                                                        : -ibv_query_port(hca->context, (uint8_t)port, &attr);

    if (!error)
        *info = (struct hal_port_info){attr.state,
                                       attr.active_mtu,
                                       attr.link_layer == IBV_LINK_LAYER_ETHERNET,
                                       attr.lid,
                                       attr.sm_lid,
                                       attr.lmc,
                                       attr.sm_sl,
                                       (unsigned)attr.gid_tbl_len};
    return error;
}

int hal_hca_query_gid(struct hal_hca *hca, unsigned port, unsigned index, uint8_t gid[HAL_GID_BYTES])
{
    struct ibv_gid_entry entry;
    int error = -ibv_query_gid_ex(hca->context, port, index, &entry, 0);

    if (error)
        return error;
    memcpy(gid, entry.gid.raw, HAL_GID_BYTES);
    return entry.gid_type == IBV_GID_TYPE_ROCE_V1 || !entry.gid.global.interface_id ? -ENODATA : 0;
}

int hal_region_register(struct hal_hca *hca, void *start, size_t bytes, uint64_t io_address, unsigned access,
                        struct hal_region *region)
{
    struct ibv_mr *mr = ibv_reg_mr_iova2(hca->pd, start, bytes, io_address, access);

    if (!mr)
        return failure();
    *region = (struct hal_region){mr->lkey, mr->rkey, (uintptr_t)mr};
    return 0;
}

void hal_region_deregister(struct hal_hca *hca, const struct hal_region *region)
{
    ibv_dereg_mr((struct ibv_mr *)region->handle);
}

int hal_cq_create(struct hal_hca *hca, unsigned depth, struct hal_cq **cq)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(hca->context);

    if (!channel)
        return failure();
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    *cq = (struct hal_cq *)ibv_create_cq(hca->context, (int)depth, nullptr, channel, 0);
    int error = *cq ? 0 : failure();
    if (error)
        ibv_destroy_comp_channel(channel);
    return error;
}

void hal_cq_destroy(struct hal_cq *cq)
{
    struct ibv_comp_channel *channel = CQ(cq)->channel;

    ibv_destroy_cq(CQ(cq));
    ibv_destroy_comp_channel(channel);
}

int hal_cq_poll(struct hal_cq *cq, int count, struct ibv_wc *completions)
{
    static thread_local unsigned streak;
    int taken = ibv_poll_cq(CQ(cq), count, completions);

    if (taken)
        streak = 0;
    else
        hal_idle(&streak);
    return taken < 0 ? -EIO : taken;
}

int hal_cq_arm(struct hal_cq *cq)
{
    struct ibv_cq *source;
    void *context;

    while (!ibv_get_cq_event(CQ(cq)->channel, &source, &context))
        ibv_ack_cq_events(source, 1);
    return -ibv_req_notify_cq(CQ(cq), 0);
}

int hal_cq_fd(const struct hal_cq *cq)
{
    return CQ(cq)->channel->fd;
}

int hal_srq_create(struct hal_hca *hca, unsigned depth, struct hal_srq **srq)
{
    *srq = (struct hal_srq *)ibv_create_srq(hca->pd, &(struct ibv_srq_init_attr){.attr = {depth, 1}});
    return *srq ? 0 : failure();
}

void hal_srq_destroy(struct hal_srq *srq)
{
    ibv_destroy_srq(SRQ(srq));
}

int hal_srq_post(struct hal_srq *srq, uint64_t id, struct hal_buffer buffer)
{
    struct ibv_sge sge = {buffer.address, buffer.bytes, buffer.lkey};
    struct ibv_recv_wr wr = {id, nullptr, &sge, 1}, *bad;

    return -abs(ibv_post_srq_recv(SRQ(srq), &wr, &bad));
}

int hal_qp_create(struct hal_hca *hca, const struct hal_qp_spec *spec, struct hal_qp **qp)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = CQ(spec->cq),
        .recv_cq = CQ(spec->cq),
        .srq = SRQ(spec->srq),
        .cap = {spec->send_depth, spec->srq ? 0 : spec->receive_depth, 1, !spec->srq, HAL_INLINE_BYTES},
        .qp_type = IBV_QPT_RC};

    *qp = (struct hal_qp *)ibv_create_qp(hca->pd, &attr);
    return *qp ? hal_qp_initialize(*qp, spec->port) : failure();
}

void hal_qp_destroy(struct hal_qp *qp)
{
    ibv_destroy_qp(QP(qp));
}

uint32_t hal_qp_number(const struct hal_qp *qp)
{
    return QP(qp)->qp_num;
}

int hal_qp_modify(struct hal_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    return -ibv_modify_qp(QP(qp), attr, mask);
}

int hal_qp_post_send(struct hal_qp *qp, const struct hal_send *send)
{
    struct ibv_sge sge = {send->buffer.address, send->buffer.bytes, send->buffer.lkey};
    struct ibv_send_wr *bad, wr = {.wr_id = send->id,
                                   .sg_list = &sge,
                                   .num_sge = sge.length != 0,
                                   .opcode = send->opcode,
                                   .send_flags = send->flags,
                                   .imm_data = htobe32(send->immediate),
                                   .wr.rdma = {send->remote_address, send->rkey}};

    /* Providers disagree on the sign. */
    return -abs(ibv_post_send(QP(qp), &wr, &bad));
}

int hal_qp_post_receive(struct hal_qp *qp, uint64_t id, struct hal_buffer buffer)
{
    struct ibv_sge sge = {buffer.address, buffer.bytes, buffer.lkey};
    struct ibv_recv_wr wr = {id, nullptr, &sge, 1}, *bad;

    return -abs(ibv_post_recv(QP(qp), &wr, &bad));
}
