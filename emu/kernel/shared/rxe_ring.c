/* The work queues of the stock rxe provider. */
#include "emu/hca/shared/ring.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>
#include <string.h>
#include <sys/param.h>

static_assert(sizeof(struct rxe_sge) == sizeof(struct ibv_sge), "scatter lists are copied whole");

enum {
    LINE_BYTES = 64
};

#define CONSUMER_MOVED UINT32_MAX

static struct rxe_queue_buf *queue_of(const struct arena *arena, const struct ring *ring)
{
    return arena_at(arena, ring->offset);
}

static void *slot_of(const struct arena *arena, const struct ring *ring, uint32_t index)
{
    return queue_of(arena, ring)->data + ((size_t)(index & ring->mask) << ring->slot_shift);
}

static uint8_t log2_above(size_t value)
{
    return (uint8_t)(64 - __builtin_clzll(value | 1));
}

static void plan(struct ring *ring, uint32_t depth, size_t slot_bytes)
{
    ring->depth = depth;
    ring->mask = (1U << log2_above(depth)) - 1;
    ring->slot_shift = log2_above(slot_bytes - 1);
}

void ring_plan_send(struct ring *ring, uint32_t depth, uint32_t max_sge, uint32_t max_inline)
{
    plan(ring, depth, sizeof(struct rxe_send_wqe) + MAX(max_sge * sizeof(struct rxe_sge), max_inline));
    ring->max_sge = (uint8_t)MAX(max_sge, 1);
    ring->max_inline = (uint16_t)MIN((1U << ring->slot_shift) - sizeof(struct rxe_send_wqe), HCA_MAX_INLINE);
}

void ring_plan_receive(struct ring *ring, uint32_t depth, uint32_t max_sge)
{
    ring->max_sge = (uint8_t)MAX(max_sge, 1);
    plan(ring, depth, sizeof(struct rxe_recv_wqe) + ring->max_sge * sizeof(struct rxe_sge));
}

size_t ring_bytes(const struct ring *ring)
{
    return sizeof(struct rxe_queue_buf) + ((ring->mask + (size_t)1) << ring->slot_shift);
}

void ring_reset(const struct arena *arena, const struct ring *ring)
{
    struct rxe_queue_buf *queue = queue_of(arena, ring);

    queue->log2_elem_size = ring->slot_shift;
    queue->index_mask = ring->mask;
    queue->producer_index = 0;
    /* The provider stops one short of the consumer's index: starting that late makes the depth exact. */
    queue->consumer_index = (ring->depth + 1) & ring->mask;
}

uint32_t ring_end(const struct arena *arena, const struct ring *ring)
{
    return __atomic_load_n(&queue_of(arena, ring)->producer_index, __ATOMIC_ACQUIRE) & ring->mask;
}

void ring_retire(const struct arena *arena, const struct ring *ring, uint32_t slots)
{
    /* Pairs with ring_move, which stores the mask, then the offset, and then closes the old place. */
    for (uint64_t tried = 0, offset; (offset = __atomic_load_n(&ring->offset, __ATOMIC_ACQUIRE)) != tried;
         tried = offset) {
        uint32_t *consumer = &((struct rxe_queue_buf *)arena_at(arena, offset))->consumer_index;

        /* The completions of a shared receive queue come through several CQs at once. */
        for (uint32_t index = __atomic_load_n(consumer, __ATOMIC_ACQUIRE); index != CONSUMER_MOVED;)
            if (__atomic_compare_exchange_n(consumer, &index, (index + slots) & ring->mask, true,
                                            __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
                return;
    }
}

static uint32_t outstanding(const struct ring *ring, uint32_t end, uint32_t consumer)
{
    return (ring->depth + 1 + end - consumer) & ring->mask;
}

uint32_t ring_outstanding(const struct arena *arena, const struct ring *ring)
{
    return outstanding(ring, ring_end(arena, ring),
                       __atomic_load_n(&queue_of(arena, ring)->consumer_index, __ATOMIC_ACQUIRE));
}

void ring_set_depth(const struct arena *arena, struct ring *ring, uint32_t depth)
{
    ring_retire(arena, ring, depth - ring->depth);
    ring->depth = depth;
}

void ring_move(const struct arena *arena, struct ring *ring, const struct ring *to, uint32_t next)
{
    const struct ring from = *ring;
    uint32_t end = ring_end(arena, &from), count = (end - next) & from.mask;

    for (uint32_t i = 0; i < count; i++)
        memcpy(slot_of(arena, to, i), slot_of(arena, &from, next + i), (size_t)1 << from.slot_shift);
    queue_of(arena, to)->producer_index = count;
    ring->depth = to->depth;
    ring->mask = to->mask;
    __atomic_store_n(&ring->offset, to->offset, __ATOMIC_RELEASE);
    uint32_t consumer =
        __atomic_exchange_n(&queue_of(arena, &from)->consumer_index, CONSUMER_MOVED, __ATOMIC_ACQ_REL);
    /* Requests that were taken keep their slots until they are polled. */
    ring_retire(arena, ring, count - outstanding(&from, end, consumer));
}

static void copy_sges(void *to, const void *from, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        memcpy((struct ibv_sge *)to + i, (const struct ibv_sge *)from + i, sizeof(struct ibv_sge));
}

static void read_operands(const struct rxe_send_wr *wr, struct send_wqe *wqe)
{
    wqe->immediate = be32toh(wr->ex.imm_data);
    wqe->remote_address = wr->wr.rdma.remote_addr;
    wqe->rkey = wr->wr.rdma.rkey;
    switch (wqe->opcode) {
    case IBV_WR_SEND_WITH_INV:
    case IBV_WR_LOCAL_INV:
        wqe->immediate = wr->ex.invalidate_rkey;
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        wqe->rkey = wr->wr.atomic.rkey;
        wqe->atomic.compare_add = wr->wr.atomic.compare_add;
        wqe->atomic.swap = wr->wr.atomic.swap;
        break;
    case IBV_WR_BIND_MW:
        wqe->rkey = wr->wr.mw.rkey;
        wqe->bind =
            (typeof(wqe->bind)){wr->wr.mw.mw_rkey, wr->wr.mw.mr_lkey, wr->wr.mw.access, wr->wr.mw.length};
        break;
    default:
        wqe->ud = (typeof(wqe->ud)){wr->wr.ud.ah_num, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey};
    }
}

bool ring_read_send(const struct arena *arena, const struct ring *ring, uint32_t index, struct send_wqe *wqe)
{
    const struct rxe_send_wqe *slot = slot_of(arena, ring, index);
    uint32_t sge_count = __atomic_load_n(&slot->dma.num_sge, __ATOMIC_RELAXED);

    wqe->wr_id = slot->wr.wr_id;
    wqe->opcode = slot->wr.opcode;
    wqe->flags = slot->wr.send_flags;
    wqe->bytes = __atomic_load_n(&slot->dma.length, __ATOMIC_RELAXED);
    wqe->sge_count = 0;
    wqe->inline_data = nullptr;
    read_operands(&slot->wr, wqe);
    /* ibv_wr_set_inline_data sets no flag: it only leaves a length with no list. */
    if (wqe->flags & IBV_SEND_INLINE || (wqe->bytes && !sge_count)) {
        wqe->inline_data = slot->dma.inline_data;
        return wqe->bytes <= ring->max_inline;
    }
    if (sge_count > ring->max_sge)
        return false;
    wqe->sge_count = sge_count;
    copy_sges(wqe->sges, slot->dma.sge, sge_count);
    /* Before version 64 the provider's own total is wrong after ibv_wr_set_sge_list. */
    wqe->bytes = 0;
    for (uint32_t i = 0; i < sge_count; i++)
        wqe->bytes += wqe->sges[i].length;
    return true;
}

bool ring_read_receive(const struct arena *arena, const struct ring *ring, uint32_t index,
                       struct receive_wqe *wqe)
{
    const struct rxe_recv_wqe *slot = slot_of(arena, ring, index);
    uint32_t sge_count = __atomic_load_n(&slot->dma.num_sge, __ATOMIC_RELAXED);

    /* Another core wrote the slots, so fetch ahead of the next message. */
    __builtin_prefetch(slot_of(arena, ring, index + 1));
    __builtin_prefetch(slot_of(arena, ring, index + 4));
    wqe->wr_id = slot->wr_id;
    wqe->sge_count = sge_count <= ring->max_sge ? sge_count : 0;
    copy_sges(wqe->sges, slot->dma.sge, wqe->sge_count);
    return sge_count <= ring->max_sge;
}

void ring_prefetch_receive(const struct arena *arena, const struct ring *ring)
{
    const struct rxe_queue_buf *queue = queue_of(arena, ring);

    __builtin_prefetch(&queue->index_mask);
    __builtin_prefetch(&queue->producer_index);
    __builtin_prefetch(&queue->consumer_index);
}

void ring_prefetch_send(const struct arena *arena, const struct ring *ring, uint32_t index)
{
    const char *slot = slot_of(arena, ring, index);

    ring_prefetch_receive(arena, ring);
    for (size_t at = 0; at < sizeof(struct rxe_send_wqe) + sizeof(struct rxe_sge); at += LINE_BYTES)
        __builtin_prefetch(slot + at, 1);
}

static void *free_slot(const struct arena *arena, const struct ring *ring)
{
    uint32_t end = ring_end(arena, ring);
    uint32_t consumer = __atomic_load_n(&queue_of(arena, ring)->consumer_index, __ATOMIC_ACQUIRE);

    return consumer == ((end + 1) & ring->mask) ? nullptr : slot_of(arena, ring, end);
}

static int advance(const struct arena *arena, const struct ring *ring)
{
    __atomic_store_n(&queue_of(arena, ring)->producer_index, (ring_end(arena, ring) + 1) & ring->mask,
                     __ATOMIC_RELEASE);
    return 0;
}

static void write_operands(struct rxe_send_wr *wr, const struct send_wqe *wqe)
{
    bool invalidates = wqe->opcode == IBV_WR_SEND_WITH_INV || wqe->opcode == IBV_WR_LOCAL_INV;

    wr->ex.imm_data = invalidates ? wqe->immediate : htobe32(wqe->immediate);
    switch (wqe->opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
        wr->wr.ud.ah_num = wqe->ud.ah;
        wr->wr.ud.remote_qpn = wqe->ud.qpn;
        wr->wr.ud.remote_qkey = wqe->ud.qkey;
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        wr->wr.atomic = (typeof(wr->wr.atomic)){wqe->remote_address, wqe->atomic.compare_add,
                                                wqe->atomic.swap, wqe->rkey};
        break;
    case IBV_WR_BIND_MW:
        wr->wr.mw = (typeof(wr->wr.mw)){wqe->remote_address,  wqe->bind.bytes, wqe->bind.region_key,
                                        wqe->bind.window_key, wqe->rkey,       wqe->bind.access};
        break;
    default:
        wr->wr.rdma = (typeof(wr->wr.rdma)){wqe->remote_address, wqe->rkey};
    }
}

int ring_post_send(const struct arena *arena, const struct ring *ring, const struct send_wqe *wqe)
{
    struct rxe_send_wqe *slot = free_slot(arena, ring);

    if (wqe->inline_data ? wqe->bytes > ring->max_inline : wqe->sge_count > ring->max_sge)
        return -EINVAL;
    if (!slot)
        return -ENOMEM;
    slot->wr.wr_id = wqe->wr_id;
    slot->wr.opcode = wqe->opcode;
    slot->wr.send_flags = wqe->flags & ~IBV_SEND_INLINE;
    write_operands(&slot->wr, wqe);
    slot->dma.length = wqe->inline_data ? (uint32_t)wqe->bytes : 0;
    slot->dma.num_sge = wqe->inline_data ? 0 : wqe->sge_count;
    if (wqe->inline_data)
        memcpy(slot->dma.inline_data, wqe->inline_data, wqe->bytes);
    else
        copy_sges(slot->dma.sge, wqe->sges, wqe->sge_count);
    return advance(arena, ring);
}

int ring_post_receive(const struct arena *arena, const struct ring *ring, const struct receive_wqe *wqe)
{
    struct rxe_recv_wqe *slot = free_slot(arena, ring);

    if (wqe->sge_count > ring->max_sge)
        return -EINVAL;
    if (!slot)
        return -ENOMEM;
    slot->wr_id = wqe->wr_id;
    slot->dma.num_sge = wqe->sge_count;
    copy_sges(slot->dma.sge, wqe->sges, wqe->sge_count);
    return advance(arena, ring);
}
