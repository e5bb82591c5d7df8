/* What the stock rxe provider expects after the core of a response. Ring offsets are the arena's. */
#include "emu/kernel/uverbs_private.h"

#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>
#include <unistd.h>

/*
 * The guest core answers polls from the HCA's own CQ (see guest/rxe_hooks.c). The provider still maps a ring
 * for each CQ, so all get this empty one.
 */
uint64_t provider_make_cq_ring(struct arena *arena)
{
    uint64_t offset = arena_alloc(arena, ARENA_WRITABLE, (size_t)getpagesize());
    struct rxe_queue_buf *queue = arena_at(arena, offset);

    queue->log2_elem_size = g_bit_storage(sizeof(struct ib_uverbs_wc));
    return offset;
}

static struct mminfo mapping_of(const struct ring *ring)
{
    return (struct mminfo){ring->offset, ring->offset ? (uint32_t)ring_bytes(ring) : 0};
}

void provider_describe_cq(struct command *command)
{
    driver_response(command, struct rxe_create_cq_resp)->mi =
        (struct mminfo){command->uverbs->dummy_cq_ring, (uint32_t)getpagesize()};
}

void provider_describe_qp(struct command *command, const struct qp *qp)
{
    *driver_response(command, struct rxe_create_qp_resp) =
        (struct rxe_create_qp_resp){mapping_of(&qp->rq), mapping_of(&qp->sq)};
}

void provider_describe_srq(struct command *command, uint32_t handle)
{
    *driver_response(command, struct rxe_create_srq_resp) =
        (struct rxe_create_srq_resp){mapping_of(&command->tables->srqs[handle].ring), handle};
}

/* Given a number, the provider puts only that in a request. Otherwise it would look for an Ethernet address.
 */
void provider_describe_ah(struct command *command, uint32_t handle)
{
    driver_response(command, struct rxe_create_ah_resp)->ah_num = handle;
}
