/* Sending and receiving. A send buffer is kept until its message has arrived, so it can be sent again. */
#include "drivers/pm/private.h"

void post_messages(pmContext *context, struct peer *peer)
{
    for (; peer->is_ready && peer->posted != peer->stream.queued; peer->posted++) {
        const struct message *message = &peer->stream.window[peer->posted % PEER_WINDOW];
        struct hal_send send = {
            request_id(context, peer, REQUEST_MESSAGE),
            IBV_WR_SEND_WITH_IMM,
            IBV_SEND_SIGNALED | (message->bytes <= HAL_INLINE_BYTES ? IBV_SEND_INLINE : 0),
            {(uintptr_t)send_buffer(context, message->buffer), message->bytes, context->send_region.lkey},
            (uint32_t)context->device->self->entry.number};

        if (hal_qp_post_send(peer->qp, &send)) {
            mark_broken(context, peer, IBV_WC_GENERAL_ERR);
            return;
        }
    }
}

static void release_buffer(pmContext *context, uint32_t buffer)
{
    if (!--context->references[buffer])
        context->free_buffers[context->free_count++] = buffer;
}

void retire_messages(pmContext *context, struct peer *peer, uint32_t count)
{
    context->undelivered -= count;
    while (count--)
        release_buffer(context, peer->stream.window[peer->stream.delivered++ % PEER_WINDOW].buffer);
}

/* Every connection that is missing starts at once, whichever is the first to say ENOBUFS. */
static int choose_peers(pmContext *context, const int *nodes, int count)
{
    int result = context->free_count && has_room_to_post(context, (unsigned)count) ? 0 : ENOBUFS;

    for (int i = 0; i < count; i++) {
        struct peer **peer = &context->draft_peers[i];
        int error = peer_reach(context, nodes[i], peer);

        if (error && error != ENOBUFS)
            return error;
        for (int earlier = 0; earlier < i; earlier++)
            if (context->draft_peers[earlier] == *peer)
                return fail(EINVAL, "node %d is named twice", nodes[i]);
        if (error || (*peer)->stream.queued - (*peer)->stream.delivered == PEER_WINDOW)
            result = ENOBUFS;
    }
    return result;
}

int pmGetMulticastBuffer(pmContext *context, const int *nodes, int count, char **buffer, size_t bytes)
{
    if (context->draft_peer_count)
        return EBUSY;
    if (!bytes || bytes > PM_MTU)
        return fail(EINVAL, "a message has 1 to %d bytes, not %zu", PM_MTU, bytes);
    if (count < 1 || count > context->device->config.node_count || count > MAX_POSTED)
        return fail(EINVAL, "a message cannot go to %d nodes", count);
    int error = context->may_send ? choose_peers(context, nodes, count) : ENOBUFS;
    if (error == ENOBUFS) {
        progress(context);
        error = context->may_send ? choose_peers(context, nodes, count) : ENOBUFS;
    }
    if (error)
        return error;
    context->draft = (struct message){context->free_buffers[--context->free_count], (uint32_t)bytes};
    context->references[context->draft.buffer] = 1;
    context->draft_peer_count = count;
    *buffer = send_buffer(context, context->draft.buffer);
    return PM_SUCCESS;
}

int pmGetSendBuffer(pmContext *context, int node, char **buffer, size_t bytes)
{
    return pmGetMulticastBuffer(context, &node, 1, buffer, bytes);
}

int pmTruncateBuffer(pmContext *context, size_t bytes)
{
    if (!context->draft_peer_count || !bytes || bytes > context->draft.bytes)
        return fail(EINVAL, "there is no send buffer to cut to %zu bytes", bytes);
    context->draft.bytes = (uint32_t)bytes;
    return PM_SUCCESS;
}

int pmSend(pmContext *context)
{
    int result = PM_SUCCESS;

    if (!context->draft_peer_count)
        return fail(EINVAL, "there is no send buffer to send");
    for (int i = 0; i < context->draft_peer_count; i++) {
        struct peer *peer = context->draft_peers[i];

        if (peer->stream.has_failed) {
            result = report_failed_peer(peer->node);
            continue;
        }
        peer->stream.window[peer->stream.queued++ % PEER_WINDOW] = context->draft;
        context->references[context->draft.buffer]++;
        context->undelivered++;
        context->statistics.sent++;
        post_messages(context, peer);
        if (!peer->qp && context->channel != NO_CHANNEL)
            peer_greet(context, peer);
    }
    context->draft_peer_count = 0;
    release_buffer(context, context->draft.buffer);
    return result;
}

int pmIsSendDone(pmContext *context)
{
    if (context->undelivered)
        progress(context);
    const struct node *lost_to = context->lost_to;
    context->lost_to = nullptr;
    return lost_to ? report_failed_peer(lost_to) : context->undelivered ? EBUSY : PM_SUCCESS;
}

int pmIsSendStable(pmContext *context)
{
    int result = pmIsSendDone(context);

    if (!result)
        result = pmIsWriteDone(context);
    return result ? result : pmIsReadDone(context);
}

int pmReceive(pmContext *context, char **buffer, size_t *bytes)
{
    if (context->current)
        return EBUSY;
    if (STAILQ_EMPTY(&context->inbox) || !context->may_receive)
        progress(context);
    struct slot *slot = STAILQ_FIRST(&context->inbox);
    if (!slot || !context->may_receive)
        return ENOBUFS;
    STAILQ_REMOVE_HEAD(&context->inbox, link);
    context->current = slot;
    context->statistics.received++;
    *buffer = slot->data;
    *bytes = slot->bytes;
    return PM_SUCCESS;
}

int pmReleaseReceiveBuffer(pmContext *context)
{
    if (!context->current)
        return fail(EIO, "there is no received message to release");
    slot_recycle(context, context->current);
    context->current = nullptr;
    return PM_SUCCESS;
}
