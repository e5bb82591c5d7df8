/*
 * With thousands of QPs in turn, each post finds its QP's pages in no cache and no TLB, and the provider
 * waits for them before we are called. But programs go round their QPs in the same order each time, so each
 * doorbell starts fetching what the next ones will need. All of it is only a hint.
 */
#include "emu/hca/guest/data_path.h"

/* Fewer stay in the caches, where a fetch could only take a line from a peer that is using it. */
enum {
    MANY_QPS = 512,
    LINE_BYTES = 64
};

/* By handle: the QP that was rung after it last time. */
static _Atomic uint32_t followers[QP_SLOTS];
static _Atomic uint32_t rung_qps;
[[gnu::tls_model("initial-exec")]] static thread_local uint32_t last_rung;

static uint32_t follower_of(uint32_t handle)
{
    return atomic_load_explicit(&followers[handle], memory_order_relaxed);
}

static void fetch_qp(const struct qp *qp)
{
    for (size_t at = 0; at < sizeof(*qp); at += LINE_BYTES)
        __builtin_prefetch((const char *)qp + at);
}

/* In three steps, a doorbell apart, as each needs what the one before has fetched. */
static void fetch_after(const struct hca_tables *tables, uint32_t handle)
{
    uint32_t first = follower_of(handle), second = follower_of(first);
    const struct qp *next = &tables->qps[first], *later = &tables->qps[second];
    const struct qp *peer = &tables->qps[next->dest_qp % QP_SLOTS];

    fetch_qp(&tables->qps[follower_of(second)]);

    fetch_qp(&tables->qps[later->dest_qp % QP_SLOTS]);
    __builtin_prefetch(guard_at(tables->arena, later->requester), 1);

    ring_prefetch_send(tables->arena, &next->sq,
                       guard_peek(tables, &next->requester, struct requester)->next);
    ring_prefetch_receive(tables->arena, &peer->rq);
    __builtin_prefetch(guard_at(tables->arena, peer->responder), 1);
    __builtin_prefetch(guard_at(tables->arena, peer->responder + 1), 1);
}

void guest_look_ahead(const struct hca_tables *tables, uint32_t handle)
{
    uint32_t before = last_rung;

    if (before == handle)
        return;
    last_rung = handle;
    if (!follower_of(before))
        rung_qps++;
    if (follower_of(before) != handle)
        atomic_store_explicit(&followers[before], handle, memory_order_relaxed);
    if (rung_qps >= MANY_QPS)
        fetch_after(tables, handle);
}
