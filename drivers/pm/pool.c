/* Registered memory for messages. Receive buffers are in one pool for each peer, or with srqmode 1 in one. */
#include "drivers/pm/private.h"

#include <stdlib.h>

int allocate_buffers(pmContext *context, unsigned count, char **memory, struct hal_region *region)
{
    size_t bytes = (size_t)count * PM_MTU;
    char *start = aligned_alloc(PM_MTU, bytes);
    int error = start ? hal_region_register(context->device->hca, start, bytes, (uintptr_t)start,
                                            IBV_ACCESS_LOCAL_WRITE, region)
                      : -ENOMEM;

    if (error)
        free(start);
    else
        *memory = start;
    return check_hal(error, "pin message buffers (see ulimit -l)");
}

void free_buffers(pmContext *context, char *memory, const struct hal_region *region)
{
    if (memory)
        hal_region_deregister(context->device->hca, region);
    free(memory);
}

int pool_create(pmContext *context, struct peer *peer, unsigned count, struct pool **created)
{
    struct pool *pool = calloc(1, sizeof(*pool) + count * sizeof(struct slot));
    int error = pool ? allocate_buffers(context, count, &pool->memory, &pool->region)
                     : check_hal(-ENOMEM, "make receive buffers");

    if (error) {
        free(pool);
        return error;
    }
    pool->peer = peer;
    pool->count = count;
    for (unsigned i = 0; i < count; i++)
        pool->slots[i] = (struct slot){.pool = pool, .data = pool->memory + (size_t)i * PM_MTU};
    context->statistics.receive_memory_bytes += (size_t)count * PM_MTU;
    *created = pool;
    return 0;
}

void pool_destroy(pmContext *context, struct pool *pool)
{
    if (!pool)
        return;
    context->statistics.receive_memory_bytes -= (size_t)pool->count * PM_MTU;
    free_buffers(context, pool->memory, &pool->region);
    free(pool);
}

void slot_recycle(pmContext *context, struct slot *slot)
{
    const struct pool *pool = slot->pool;

    if (!pool) {
        free(slot);
        return;
    }
    struct hal_buffer buffer = {(uintptr_t)slot->data, PM_MTU, pool->region.lkey};
    slot->holds_message = false;
    /* Each queue is as deep as its pool. A peer's next QP gets the buffers that no QP takes now. */
    if (!pool->peer)
        hal_srq_post(context->srq, (uintptr_t)slot, buffer);
    else if (pool->peer->qp)
        hal_qp_post_receive(pool->peer->qp, (uintptr_t)slot, buffer);
}

void pool_post(pmContext *context, struct pool *pool)
{
    for (unsigned i = 0; i < pool->count; i++)
        if (!pool->slots[i].holds_message)
            slot_recycle(context, &pool->slots[i]);
}
