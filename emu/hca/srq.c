/* Shared receive queues. */
#include "emu/hca/private.h"

#include <errno.h>

struct hca_srq {
    struct object object;
    struct srq *shared;
    struct object *pd;
    GSList *outgrown; /* Its earlier rings: see ring_move. */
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
    struct hca_srq *srq = ring_alloc(hca, &ring) ? object_new(context, OBJECT_SRQ, sizeof(*srq)) : nullptr;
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
    guard_create(hca, &srq->shared->cursor, sizeof(struct receive_cursor), nullptr);
    return 0;
}

static int grow(struct hca_srq *srq, uint32_t depth, struct receive_cursor *cursor)
{
    struct hca *hca = srq->object.context->hca;
    struct ring *ring = &srq->shared->ring, larger;

    ring_plan_receive(&larger, depth, ring->max_sge);
    if (!may_pin(srq->object.context, pinned_ring_bytes(&larger), "resized shared receive queue") ||
        !ring_alloc(hca, &larger))
        return -ENOMEM;
    srq->outgrown = g_slist_prepend(srq->outgrown, g_memdup2(ring, sizeof(*ring)));
    ring_move(hca->tables.arena, ring, &larger, cursor->next);
    *cursor = (struct receive_cursor){};
    return 0;
}

static int resize(struct hca_srq *srq, uint32_t depth)
{
    struct executor *executor = &srq->object.context->hca->executor;
    struct ring *ring = &srq->shared->ring;
    int error = 0;

    if (!depth || depth >= HCA_MAX_WR || depth < ring_outstanding(executor->tables.arena, ring))
        return -EINVAL;
    txn_begin(executor);
    struct receive_cursor *cursor = txn_lock(executor, &srq->shared->cursor, struct receive_cursor);
    if (depth <= ring->mask)
        ring_set_depth(executor->tables.arena, ring, depth);
    else
        error = grow(srq, depth, cursor);
    txn_commit(executor);
    return error;
}

int hca_modify_srq(struct hca_context *context, uint32_t handle, const struct ibv_srq_attr *attr,
                   unsigned mask)
{
    struct hca_srq *srq = object_find(context, OBJECT_SRQ, handle);

    if (!srq || mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
        return -EINVAL;
    uint32_t depth = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->shared->ring.depth;
    uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->shared->limit;
    int error = limit > depth ? -EINVAL : mask & IBV_SRQ_MAX_WR ? resize(srq, depth) : 0;
    if (!error)
        srq->shared->limit = limit;
    return error;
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
    for (const GSList *item = srq->outgrown; item; item = item->next)
        ring_free(context->hca, item->data);
    g_slist_free_full(srq->outgrown, g_free);
    srq->pd->users--;
    object_remove(&srq->object, OBJECT_SRQ, events);
    g_free(srq);
    return 0;
}

void srq_reach_limit(struct hca *hca, uint32_t slot)
{
    struct hca_srq *srq = slots_get(&hca->srqs, slot);

    srq->shared->limit = 0;
    object_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED, "SRQ", nullptr);
}
