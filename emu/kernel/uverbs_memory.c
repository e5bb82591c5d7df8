/* The commands for protection domains, regions and windows. */
#include "emu/kernel/uverbs_private.h"

#include <unistd.h>

int uverbs_alloc_pd(struct command *command)
{
    return hca_alloc_pd(command->context, &core_response(command, struct ib_uverbs_alloc_pd_resp)->pd_handle);
}

int uverbs_dealloc_pd(struct command *command)
{
    const struct ib_uverbs_dealloc_pd *in = command->in;

    return hca_dealloc_pd(command->context, in->pd_handle);
}

int uverbs_reg_mr(struct command *command)
{
    const struct ib_uverbs_reg_mr *in = command->in;
    struct ib_uverbs_reg_mr_resp *out = core_response(command, struct ib_uverbs_reg_mr_resp);
    struct region_spec spec = {in->pd_handle, in->access_flags, in->start, in->length, in->hca_va};

    if ((in->start ^ in->hca_va) % (uint64_t)getpagesize() || !in->length)
        return -EINVAL;
    int error = hca_register(command->context, &spec, &out->lkey);
    out->rkey = out->lkey;
    out->mr_handle = out->lkey >> KEY_TAG_BITS;
    return error;
}

int uverbs_dereg_mr(struct command *command)
{
    const struct ib_uverbs_dereg_mr *in = command->in;

    return hca_deregister(command->context, in->mr_handle);
}

int uverbs_alloc_mw(struct command *command)
{
    const struct ib_uverbs_alloc_mw *in = command->in;
    struct ib_uverbs_alloc_mw_resp *out = core_response(command, struct ib_uverbs_alloc_mw_resp);
    int error = hca_alloc_window(command->context, in->pd_handle, in->mw_type, &out->rkey);

    out->mw_handle = out->rkey >> KEY_TAG_BITS;
    return error;
}

int uverbs_dealloc_mw(struct command *command)
{
    const struct ib_uverbs_dealloc_mw *in = command->in;

    return hca_dealloc_window(command->context, in->mw_handle);
}
