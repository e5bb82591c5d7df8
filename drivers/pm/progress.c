/* Completions. PM has no thread, so all of its work happens in its calls. */
#include "drivers/pm/private.h"

enum {
    BATCH = 16,
    /* Looking for a hello takes a system call. */
    HELLO_CHECK_NS = 500000,
    BUSY_POLLS_PER_CLOCK = 16,
};

void mark_broken(pmContext *context, struct peer *peer, enum ibv_wc_status cause)
{
    if (!peer->is_broken || peer->cause == IBV_WC_WR_FLUSH_ERR)
        peer->cause = cause;
    peer->is_broken = context->has_broken_peer = true;
}

static void finish_request(pmContext *context, const struct ibv_wc *completion)
{
    struct peer *peer = context->peers[completion->wr_id >> 32];
    enum request_kind kind = (uint16_t)completion->wr_id >> 1;

    if (peer->generation != (uint16_t)(completion->wr_id >> 16))
        return;
    if (completion->status)
        mark_broken(context, peer, completion->status);
    if (kind != REQUEST_MESSAGE)
        finish_remote(context, peer, (enum remote_kind)kind, completion->status);
    else if (!completion->status)
        retire_messages(context, peer, 1);
}

static void finish_receive(pmContext *context, const struct ibv_wc *completion)
{
    struct slot *slot = (struct slot *)(uintptr_t)completion->wr_id;
    struct peer *peer = slot->pool->peer;

    /* A shared buffer does not say who filled it, so each message has its sender's number as an immediate. */
    if (!peer && !completion->status) {
        const struct node *node = config_find(&context->device->config, (int)be32toh(completion->imm_data));
        peer = node ? context->peers[node_place(context, node)] : nullptr;
    }
    bool is_current = peer && peer->qp && hal_qp_number(peer->qp) == completion->qp_num;
    if (completion->status || !is_current) {
        if (!slot->pool->peer)
            slot_recycle(context, slot);
        else if (is_current)
            mark_broken(context, peer, completion->status);
        return;
    }
    slot->bytes = completion->byte_len;
    slot->holds_message = true;
    STAILQ_INSERT_TAIL(&context->inbox, slot, link);
    peer->stream.received++;
    /* The message has overtaken the peer's last hello. */
    if (!peer->is_ready)
        peer_mark_ready(context, peer);
}

int take_completions(pmContext *context)
{
    struct ibv_wc completions[BATCH];
    int count = hal_cq_poll(context->cq, BATCH, completions);

    for (int i = 0; i < count; i++)
        (completions[i].wr_id & 1 ? finish_request : finish_receive)(context, &completions[i]);
    return count;
}

void progress(pmContext *context)
{
    int count = take_completions(context);

    if (context->has_broken_peer)
        mend_broken_peers(context);
    if (count > 0 && ++context->busy_polls % BUSY_POLLS_PER_CLOCK)
        return;
    uint64_t now_ns = hal_now_ns();
    if (now_ns >= context->next_hello_check_ns) {
        context->next_hello_check_ns = now_ns + HELLO_CHECK_NS;
        handle_hellos(context);
    }
}

int pmGetFd(pmContext *context, int *fds, int *count)
{
    const int all[] = {hal_cq_fd(context->cq), hal_mad_fd(context->mads)};
    int room = *count;

    *count = sizeof(all) / sizeof(*all);
    if (room < *count)
        return fail(ENOSPC, "a context has %d descriptors", *count);
    memcpy(fds, all, sizeof(all));
    return PM_SUCCESS;
}

int pmAfterSelect(pmContext *context)
{
    handle_hellos(context);
    return PM_SUCCESS;
}

int pmBeforeSelect(pmContext *context)
{
    int error = check_hal(hal_cq_arm(context->cq), "arm the CQ");

    while (take_completions(context) == BATCH)
        ;
    if (context->has_broken_peer)
        mend_broken_peers(context);
    handle_hellos(context);
    return error;
}
