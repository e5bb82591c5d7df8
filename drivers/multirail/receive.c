/* All that comes in: putting the rails' packets back in order, and matching messages with receives. */
#include "drivers/multirail/private.h"

static bool matches(const struct multirail_status *wanted, const struct multirail_status *message)
{
    return (wanted->rank == MULTIRAIL_ANY || wanted->rank == message->rank) &&
           (wanted->tag == MULTIRAIL_ANY || wanted->tag == message->tag);
}

static struct multirail_request *take(GQueue *queue, GList *link)
{
    if (link)
        g_queue_unlink(queue, link);
    return link ? link->data : nullptr;
}

/* Returns the receive that the message is for, or else an early request that keeps it. */
static struct multirail_request *match_message(struct multirail *job, struct multirail_status message)
{
    GList *link = job->posted.head;

    while (link && !matches(&((struct multirail_request *)link->data)->status, &message))
        link = link->next;
    struct multirail_request *request = take(&job->posted, link);
    if (!request) {
        request = request_new(job);
        request->is_early = true;
        if (message.protocol <= MULTIRAIL_EAGER) {
            request->capacity = message.bytes;
            request->data = g_malloc(message.bytes);
        }
        g_queue_push_tail_link(&job->early, &request->link);
    }
    request->status = message;
    return request;
}

static void hand_over(struct multirail *job, struct multirail_request *early)
{
    struct multirail_request *receiver = early->receiver;

    if (early->status.bytes && receiver->capacity)
        memcpy(receiver->data, early->data, MIN(early->status.bytes, receiver->capacity));
    request_finish(receiver);
    request_free(job, early);
}

/* Returns whether the message is whole. */
static bool append(struct multirail *job, struct multirail_request *request, const char *data, size_t bytes)
{
    if (bytes && request->moved < request->capacity)
        memcpy(request->data + request->moved, data, MIN(bytes, request->capacity - request->moved));
    request->moved += bytes;
    if (request->moved < request->status.bytes)
        return false;
    request_finish(request);
    if (request->receiver)
        hand_over(job, request);
    return true;
}

void deliver_to_self(struct multirail *job, const struct multirail_request *send)
{
    append(job, match_message(job, send->status), send->data, send->status.bytes);
}

static void accept_offer(struct multirail *job, struct multirail_request *request)
{
    size_t bytes = MIN(request->capacity, request->status.bytes);

    if (bytes && cache_acquire(&job->rails[request->status.provider], request->data, bytes, true,
                               &request->registration)) {
        fail_job(job);
    } else if (request->status.protocol == MULTIRAIL_RDMA_READ) {
        continue_transfer(job, request);
    } else {
        request->step = STEP_CLEAR;
        enqueue(job, request, 0);
    }
}

void post_receive(struct multirail *job, struct multirail_request *request)
{
    GList *link = job->early.head;

    while (link && !matches(&request->status, &((struct multirail_request *)link->data)->status))
        link = link->next;
    struct multirail_request *early = take(&job->early, link);
    if (!early) {
        g_queue_push_tail_link(&job->posted, &request->link);
        return;
    }
    request->status = early->status;
    if (early->status.protocol <= MULTIRAIL_EAGER) {
        early->receiver = request;
        if (early->is_done)
            hand_over(job, early);
        return;
    }
    request->sequence = early->sequence;
    request->remote_address = early->remote_address;
    request->remote_key = early->remote_key;
    request_free(job, early);
    accept_offer(job, request);
}

static bool handle_offer(struct multirail *job, struct peer *peer, const struct packet *packet)
{
    if (packet->rail >= job->rail_count || !peer->connections[packet->rail])
        return false;
    struct multirail_request *request = match_message(
        job, (struct multirail_status){peer->rank, packet->tag, packet->bytes, packet->rail,
                                       packet->by_write ? MULTIRAIL_RDMA_WRITE : MULTIRAIL_RDMA_READ});
    request->sequence = packet->sequence;
    request->remote_address = packet->address;
    request->remote_key = packet->rkey;
    if (!request->is_early)
        accept_offer(job, request);
    return true;
}

static bool handle_answer(struct multirail *job, struct peer *peer, const struct packet *packet)
{
    struct multirail_request *request = nullptr;

    for (GList *link = peer->awaiting.head; link && !request; link = link->next) {
        const struct multirail_request *candidate = link->data;

        if (candidate->sequence == packet->sequence && candidate->is_send == (packet->kind != PACKET_WRITTEN))
            request = take(&peer->awaiting, link);
    }
    if (request && packet->kind == PACKET_CLEAR) {
        request->capacity = packet->bytes;
        request->remote_address = packet->address;
        request->remote_key = packet->rkey;
        continue_transfer(job, request);
    } else if (request) {
        request_finish(request);
    }
    return request != nullptr;
}

/* Returns false for a packet that makes no sense. */
static bool handle_packet(struct multirail *job, struct connection *connection, const struct inbound *inbound)
{
    const struct packet *packet = inbound->packet;
    struct peer *peer = connection->peer;

    switch ((enum packet_kind)packet->kind) {
    case PACKET_EAGER:
        if (connection->assembling || packet->bytes > INT32_MAX)
            return false;
        peer->next_in++;
        connection->assembling = match_message(
            job, (struct multirail_status){peer->rank, packet->tag, packet->bytes,
                                           (int)(connection->rail - job->rails), MULTIRAIL_EAGER});
        [[fallthrough]];
    case PACKET_MORE:
        if (!connection->assembling)
            return false;
        if (append(job, connection->assembling, packet->payload, inbound->payload_bytes))
            connection->assembling = nullptr;
        return true;
    case PACKET_OFFER:
        peer->next_in++;
        return handle_offer(job, peer, packet);
    case PACKET_CLEAR:
    case PACKET_READ:
    case PACKET_WRITTEN:
        return handle_answer(job, peer, packet);
    case PACKET_CREDITS:
        break;
    }
    return false;
}

void repost_spent(struct multirail *job)
{
    struct inbound *inbound = g_steal_pointer(&job->spent);

    if (!inbound)
        return;
    if (post_inbound(inbound))
        fail_job(job);
    inbound->operation.connection->credits_owed++;
    push(job, inbound->operation.connection);
}

/* Returns whether it handled any. */
static bool handle_held(struct multirail *job, struct connection *connection)
{
    bool any = false;

    while (connection->held.head && !job->failure) {
        struct inbound *inbound = connection->held.head->data;

        if (inbound->packet->kind <= PACKET_OFFER && inbound->packet->sequence != connection->peer->next_in)
            break;
        g_queue_pop_head_link(&connection->held);
        job->held_packets--;
        if (!handle_packet(job, connection, inbound)) {
            fail(EPROTO, "rank %d has sent a packet that makes no sense", connection->peer->rank);
            fail_job(job);
        }
        repost_spent(job);
        job->spent = inbound;
        any = true;
    }
    push(job, connection);
    return any;
}

void handle_inbound(struct multirail *job, struct inbound *inbound)
{
    struct connection *connection = inbound->operation.connection;
    const struct peer *peer = connection->peer;
    struct connection *other = peer->connections[connection->rail == job->rails ? peer->large_rail : 0];

    connection->credits += inbound->packet->credits;
    if (inbound->packet->kind != PACKET_CREDITS) {
        g_queue_push_tail_link(&connection->held, &inbound->link);
        job->held_packets++;
    } else if (post_inbound(inbound)) {
        fail_job(job);
    }
    /* What one rail has delivered may be what the other was waiting for. */
    while (handle_held(job, connection) && other->held.head && handle_held(job, other))
        ;
}
