/* Shared receive queues. */
#include "emu/hca/private.h"

#include <errno.h>

struct hca_srq {
    struct object object;
    struct srq *shared;
    struct object *pd;
};

int hca_create_srq(struct hca_context *context, uint32_t pd_handle, const struct ibv_srq_attr *attr,
                   uint64_t user_handle, uint32_t *handle)
{
    struct hca *hca = context->hca;
    struct object *pd = object_find(context, OBJECT_PD, pd_handle);
    struct ring ring;

    if (!pd || !attr->max_wr || attr->max_wr >= HCA_MAX_WR || attr->max_sge > HCA_MAX_SGE)
        return -EINVAL;
    ring_plan_receive(&ring, attr->max_wr, attr->max_sge);
    if (!may_pin(context, pinned_ring_bytes(&ring), "shared receive queue"))
        return -ENOMEM;
    struct hca_srq *srq = ring_alloc(hca, &ring) ? object_new(context, OBJECT_SRQ, sizeof(*srq)) : NULL;
    if (!srq) {
        ring_free(hca, &ring);
        return -ENOMEM;
    }
    *handle = srq->object.handle;
    srq->object.user_handle = user_handle;
    srq->pd = pd;
    pd->users++;
    srq->shared = &hca->tables.srqs[*handle];
    /* As on hardware, only ibv_modify_srq arms the limit. */
    *srq->shared = (struct srq){.pd = pd_handle, .ring = ring};
    guard_create(hca, &srq->shared->cursor, sizeof(struct receive_cursor), NULL);
    return 0;
}

int hca_modify_srq(struct hca_context *context, uint32_t handle, const struct ibv_srq_attr *attr,
                   unsigned mask)
{
    struct hca_srq *srq = object_find(context, OBJECT_SRQ, handle);

    if (!srq || mask & ~IBV_SRQ_LIMIT || (mask && attr->srq_limit > srq->shared->ring.depth))
        return -EINVAL;
    if (mask)
        srq->shared->limit = attr->srq_limit;
    return 0;
}

int hca_query_srq(struct hca_context *context, uint32_t handle, struct ibv_srq_attr *attr)
{
    const struct hca_srq *srq = object_find(context, OBJECT_SRQ, handle);

    if (!srq)
        return -EINVAL;
    *attr = (struct ibv_srq_attr){srq->shared->ring.depth, srq->shared->ring.max_sge, srq->shared->limit};
    return 0;
}

int hca_destroy_srq(struct hca_context *context, uint32_t handle, struct events_read *events)
{
    struct hca_srq *srq = object_find(context, OBJECT_SRQ, handle);

    if (!srq || srq->object.users)
        return srq ? -EBUSY : -EINVAL;
    guard_destroy(context->hca, &srq->shared->cursor);
    ring_free(context->hca, &srq->shared->ring);
    srq->pd->users--;
    object_remove(&srq->object, OBJECT_SRQ, events);
    g_free(srq);
    return 0;
}

void srq_reach_limit(struct hca *hca, uint32_t slot)
{
    struct hca_srq *srq = slots_get(&hca->srqs, slot);

    srq->shared->limit = 0;
    object_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED, "SRQ", NULL);
}
