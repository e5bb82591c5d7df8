/* The commands for completion queues and shared receive queues. */
#include "emu/kernel/uverbs_private.h"

static struct hca_channel *find_channel(const struct command *command, int32_t id)
{
    const struct file *file = file_find(command->uverbs->emu, (uint32_t)id);

    return file && file->service == &command->uverbs->service ? ((struct uverbs_file *)file->state)->channel
                                                              : nullptr;
}

int uverbs_create_cq(struct command *command)
{
    const struct ib_uverbs_create_cq *classic = command->in;
    struct ib_uverbs_ex_create_cq in =
        command->extended ? *(const struct ib_uverbs_ex_create_cq *)command->in
                          : (struct ib_uverbs_ex_create_cq){classic->user_handle, classic->cqe,
                                                            classic->comp_vector, classic->comp_channel};
    struct ib_uverbs_ex_create_cq_resp *out = core_response(command, struct ib_uverbs_ex_create_cq_resp);
    struct cq_spec spec = {in.cqe, in.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
                           find_channel(command, in.comp_channel), in.user_handle};

    if (in.comp_mask || in.comp_vector >= COMPLETION_VECTORS)
        return -EINVAL;
    if (in.flags & ~IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)
        return -EOPNOTSUPP;
    if (in.comp_channel >= 0 && !spec.channel)
        return -EBADF;
    out->base.cqe = in.cqe;
    out->response_length = sizeof(*out);
    if (!command->extended)
        command->reply->core_bytes = sizeof(out->base);
    provider_describe_cq(command);
    return hca_create_cq(command->context, &spec, &out->base.cq_handle);
}

int uverbs_resize_cq(struct command *command)
{
    const struct ib_uverbs_resize_cq *in = command->in;

    core_response(command, struct ib_uverbs_resize_cq_resp)->cqe = in->cqe;
    provider_describe_cq(command);
    return hca_resize_cq(command->context, in->cq_handle, in->cqe);
}

int uverbs_destroy_cq(struct command *command)
{
    const struct ib_uverbs_destroy_cq *in = command->in;
    struct events_read events = {};
    int error = hca_destroy_cq(command->context, in->cq_handle, &events);

    *core_response(command, struct ib_uverbs_destroy_cq_resp) =
        (struct ib_uverbs_destroy_cq_resp){events.completion, events.async};
    return error;
}

static int create_srq(struct command *command, uint32_t pd, struct ibv_srq_attr attr, uint64_t user_handle)
{
    struct ib_uverbs_create_srq_resp *out = core_response(command, struct ib_uverbs_create_srq_resp);
    int error = hca_create_srq(command->context, pd, &attr, user_handle, &out->srq_handle);

    if (error)
        return error;
    hca_query_srq(command->context, out->srq_handle, &attr);
    out->max_wr = attr.max_wr;
    out->max_sge = attr.max_sge;
    provider_describe_srq(command, out->srq_handle);
    return 0;
}

int uverbs_create_srq(struct command *command)
{
    const struct ib_uverbs_create_srq *in = command->in;

    return create_srq(command, in->pd_handle, (struct ibv_srq_attr){in->max_wr, in->max_sge},
                      in->user_handle);
}

int uverbs_create_xsrq(struct command *command)
{
    const struct ib_uverbs_create_xsrq *in = command->in;

    if (in->srq_type != IBV_SRQT_BASIC)
        return -EOPNOTSUPP;
    return create_srq(command, in->pd_handle, (struct ibv_srq_attr){in->max_wr, in->max_sge},
                      in->user_handle);
}

int uverbs_modify_srq(struct command *command)
{
    const struct ib_uverbs_modify_srq *in = command->in;
    int error = hca_modify_srq(command->context, in->srq_handle,
                               &(struct ibv_srq_attr){.max_wr = in->max_wr, .srq_limit = in->srq_limit},
                               in->attr_mask);

    if (!error)
        provider_describe_srq(command, in->srq_handle);
    return error;
}

int uverbs_query_srq(struct command *command)
{
    const struct ib_uverbs_query_srq *in = command->in;
    struct ibv_srq_attr attr = {};
    int error = hca_query_srq(command->context, in->srq_handle, &attr);

    *core_response(command, struct ib_uverbs_query_srq_resp) =
        (struct ib_uverbs_query_srq_resp){attr.max_wr, attr.max_sge, attr.srq_limit};
    return error;
}

int uverbs_destroy_srq(struct command *command)
{
    const struct ib_uverbs_destroy_srq *in = command->in;
    struct events_read events = {};
    int error = hca_destroy_srq(command->context, in->srq_handle, &events);

    core_response(command, struct ib_uverbs_destroy_srq_resp)->events_reported = events.async;
    return error;
}
