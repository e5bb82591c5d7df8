/*
 * Where the provider would not call the kernel, we still need a say: polling places staged bytes and frees
 * queue slots, and a receive posted to a failed QP must be flushed. So we replace a few function pointers in
 * libibverbs' public structs, which we find through the user handles in its commands.
 */
#include "emu/hca/guest/data_path.h"
#include "emu/kernel/guest/uverbs.h"

#include <errno.h>
#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

static int (*provider_post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    int error = provider_post_recv(qp, wr, bad_wr);

    guest_receive_posted(qp->handle);
    return error;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wcs)
{
    return guest_poll_cq(cq->handle, count, wcs);
}

static void hook_context(struct ibv_context *context)
{
    if (context->ops.poll_cq == poll_cq)
        return;
    if (context->ops.post_recv != post_recv)
        provider_post_recv = context->ops.post_recv;
    context->ops.post_recv = post_recv;
    context->ops.poll_cq = poll_cq;
}

static struct ibv_qp *(*provider_create_qp_ex)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

/* Programs take this flag for granted on our vendor's adapters, but the provider refuses all flags. */
static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    uint32_t flag = attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS
                        ? attr->create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB
                        : 0;

    if (!flag)
        return provider_create_qp_ex(context, attr);
    attr->create_flags ^= flag;
    struct ibv_qp *qp = provider_create_qp_ex(context, attr);
    attr->create_flags ^= flag;
    if (qp)
        guest_hca_tables()->qp_flags[qp->handle % QP_SLOTS].blocks_own_multicast = true;
    return qp;
}

static void hook_qp_creation(const struct ibv_cq *cq)
{
    struct verbs_context *context = cq ? verbs_get_ctx_op(cq->context, create_qp_ex) : nullptr;

    if (context && context->create_qp_ex != create_qp_ex) {
        provider_create_qp_ex = context->create_qp_ex;
        context->create_qp_ex = create_qp_ex;
    }
}

static struct cq_flags *flags_of(const struct ibv_cq_ex *cq)
{
    return &guest_hca_tables()->cq_flags[cq->handle % CQ_SLOTS];
}

static int next_poll(struct ibv_cq_ex *cq)
{
    struct ibv_wc *wc = &flags_of(cq)->current;
    int count = guest_poll_cq(cq->handle, 1, wc);

    if (count <= 0)
        return count ? -count : ENOENT;
    cq->status = wc->status;
    cq->wr_id = wc->wr_id;
    return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
    guest_unlock(&flags_of(cq)->batching);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    if (attr->comp_mask)
        return EINVAL;
    guest_lock(&flags_of(cq)->batching);
    int error = next_poll(cq);
    if (error)
        end_poll(cq);
    return error;
}

/* clang-format off */
#define WC_MEMBERS(X) \
    X(enum ibv_wc_opcode, opcode) X(uint32_t, vendor_err) X(uint32_t, byte_len) X(__be32, imm_data) \
    X(uint32_t, qp_num) X(uint32_t, src_qp) X(unsigned, wc_flags) X(uint32_t, slid) X(uint8_t, sl) \
    X(uint8_t, dlid_path_bits)
/* clang-format on */

#define DEFINE_READER(type, member)                                                                          \
    static type read_##member(struct ibv_cq_ex *cq)                                                          \
    {                                                                                                        \
        return flags_of(cq)->current.member;                                                                 \
    }
WC_MEMBERS(DEFINE_READER)

/* The provider fills these in after it has created the CQ. Nothing can complete there before a QP uses it. */
static void hook_cq(const struct uverbs_device *device, uint32_t handle)
{
    const struct cq *shared = &guest_hca_tables()->cqs[handle % CQ_SLOTS];
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)shared->user_handle;

    if (shared->context != device->context || !cq->start_poll || cq->start_poll == start_poll)
        return;
#define SET_READER(type, member)                                                                             \
    if (cq->read_##member)                                                                                   \
        cq->read_##member = read_##member;
    WC_MEMBERS(SET_READER)
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->start_poll = start_poll;
}

/* Before version 64 the provider's own sends nothing. */
static void set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *buffers)
{
    char data[HCA_MAX_INLINE];
    size_t bytes = 0;

    for (size_t i = 0; i < count; bytes += buffers[i++].length)
        if (bytes <= sizeof(data) && buffers[i].length <= sizeof(data) - bytes)
            memcpy(data + bytes, buffers[i].addr, buffers[i].length);
    qp->wr_set_inline_data(qp, data, bytes);
}

static void hook_qp(struct ibv_qp_ex *qp)
{
    if (qp->wr_set_inline_data_list)
        qp->wr_set_inline_data_list = set_inline_data_list;
}

/* This command has no response: the provider says in its input where it wants the ring's new place. */
static int modify_srq(struct uverbs_device *device, struct uverbs_command command)
{
    const struct ib_uverbs_modify_srq *core = command.in;
    struct rxe_modify_srq_cmd provider;

    if (command.in_bytes < sizeof(*core) || !(core->attr_mask & IBV_SRQ_MAX_WR))
        return uverbs_execute(device, &command);
    if ((command.driver_in ? command.driver_in_bytes : command.in_bytes - sizeof(*core)) < sizeof(provider))
        return -EINVAL;
    memcpy(&provider, command.driver_in ? command.driver_in : core + 1, sizeof(provider));
    command.driver_out = (void *)provider.mmap_info_addr;
    command.driver_out_bytes = sizeof(struct mminfo);
    return command.driver_out ? uverbs_execute(device, &command) : -EFAULT;
}

int rxe_execute(struct uverbs_device *device, const struct uverbs_command *command)
{
    if (command->op == IB_USER_VERBS_CMD_MODIFY_SRQ)
        return modify_srq(device, *command);

    int error = uverbs_execute(device, command);
    /* An extended command is the classic one without the response's address in front. */
    const void *body = (const char *)command->in + (command->op & UVERBS_EXTENDED ? 0 : sizeof(uint64_t));

    if (!error && (command->op & ~UVERBS_EXTENDED) == IB_USER_VERBS_CMD_CREATE_CQ)
        hook_qp_creation((struct ibv_cq *)((const struct ib_uverbs_ex_create_cq *)body)->user_handle);
    if (!error && (command->op & ~UVERBS_EXTENDED) == IB_USER_VERBS_CMD_CREATE_QP) {
        const struct ib_uverbs_ex_create_qp *create = body;
        hook_context(((struct ibv_cq *)guest_hca_tables()->cqs[create->send_cq_handle].user_handle)->context);
        hook_cq(device, create->send_cq_handle);
        hook_cq(device, create->recv_cq_handle);
        hook_qp((struct ibv_qp_ex *)create->user_handle);
    }
    return error;
}
