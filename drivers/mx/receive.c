/* Matching: posted receives, the unexpected handler and the unexpected queue. */
#include "drivers/mx/endpoint.h"

static uint32_t message_length(const struct wire_header *header)
{
    return header->type == WIRE_RNDV ? header->total_length : header->length;
}

static uint32_t eager_length(const struct wire_header *header)
{
    return header->type == WIRE_RNDV ? 0 : header->length;
}

/* Empty messages must fill the queue too. */
static size_t queue_cost(uint32_t stored_bytes)
{
    return MAX(stored_bytes, WIRE_TINY_MAX);
}

bool receive_has_room(struct mx_endpoint *endpoint, const struct wire_header *header)
{
    if (!endpoint->unexpected_bytes ||
        endpoint->unexpected_bytes + queue_cost(eager_length(header)) <= endpoint->unexpected_max ||
        header->type == WIRE_NOTIFY || header->service || match_find(&endpoint->posted, header->match))
        return true;
    endpoint->refusing = true;
    return false;
}

void receive_finish(struct request *request, mx_status_code_t code)
{
    bool truncated = !code && request->status.xfer_length < request->status.msg_length;

    if (request->kind == REQUEST_UNEXPECTED)
        request->status.code = code;
    else
        request_finish(request->partner->endpoint, request, truncated ? MX_STATUS_TRUNCATED : code);
}

static void store_fragment(struct request *request, const uint8_t *data, uint32_t bytes)
{
    struct partner *partner = request->partner;

    request_store(request, request->position, data, bytes);
    request->position += bytes;
    if (request->position < request->status.msg_length) {
        partner->receiving = request;
        partner_note_timeout(partner, request->timeout_ns);
        return;
    }
    if (partner->receiving == request)
        partner->receiving = nullptr;
    receive_finish(request, MX_STATUS_SUCCESS);
}

static void bind_to_message(struct request *request, struct partner *partner, mx_endpoint_addr_t source,
                            uint64_t match, uint32_t length)
{
    request->partner = partner;
    request->status.source = source;
    request->status.match_info = match;
    request->status.msg_length = length;
    request->status.xfer_length = MIN(length, request->capacity);
}

void receive_begin(struct request *request, struct partner *partner, const struct wire_header *header,
                   const uint8_t *data)
{
    bind_to_message(request, partner, partner_address(partner), header->match, message_length(header));
    if (header->type != WIRE_RNDV) {
        store_fragment(request, data, wire_data_bytes(header));
        return;
    }
    request->window = header->rdma_seqnum << 8 | header->rdma_id;
    request->tag = header->rdma_offset;
    request->must_pull = true;
    if (request->kind != REQUEST_UNEXPECTED)
        pull_enqueue(request);
}

static struct request *take_posted(struct mx_endpoint *endpoint, uint64_t match)
{
    struct match_entry *entry = match_find(&endpoint->posted, match);

    if (entry)
        match_remove(&endpoint->posted, entry);
    return (struct request *)entry;
}

static struct request *queue_unexpected(struct mx_endpoint *endpoint, const struct wire_header *header)
{
    struct request *request = request_new(endpoint, REQUEST_UNEXPECTED);
    uint32_t length = eager_length(header);

    request_make_copy_buffer(request, length);
    request_set_segments(request, &(mx_segment_t){request->copy, length}, 1, length);
    request->entry.bits = header->match;
    request->entry.mask = MX_MATCH_MASK_NONE;
    match_insert(&endpoint->unexpected, &request->entry);
    TAILQ_INSERT_TAIL(&endpoint->arrivals, request, order_link);
    endpoint->unexpected_bytes += queue_cost(length);
    endpoint_rouse_sleepers(endpoint);
    return request;
}

static mx_unexp_handler_action_t run_handlers(struct partner *partner, const struct wire_header *header,
                                              uint8_t *whole)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    mx_unexp_handler_t handler = endpoint->handler;
    mx_matching_callback_t callback = endpoint->callback;
    void *handler_context = endpoint->handler_context, *callback_context = endpoint->callback_context;
    mx_endpoint_addr_t source = partner_address(partner);
    mx_unexp_handler_action_t action = MX_RECV_CONTINUE;

    endpoint->in_handler = true;
    endpoint->handler_thread = pthread_self();
    endpoint_unlock(endpoint);
    if (handler)
        action = handler(handler_context, source, header->match, message_length(header), whole);
    if (callback && action == MX_RECV_CONTINUE)
        callback(callback_context, header->match, (int)message_length(header));
    endpoint_lock(endpoint);
    endpoint->in_handler = false;
    endpoint->must_wake |= endpoint->turned_away;
    endpoint->turned_away = false;
    return action;
}

static void deliver_first(struct partner *partner, const struct wire_header *header, uint8_t *data)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    struct request *request = take_posted(endpoint, header->match);

    if (!request && (endpoint->handler || endpoint->callback)) {
        bool whole = header->type != WIRE_RNDV && wire_data_bytes(header) == header->length;
        unsigned resets = partner->resets;
        bool finished = run_handlers(partner, header, whole ? data : nullptr) == MX_RECV_FINISHED;

        if (partner->resets != resets || (finished && whole))
            return;
        /* A receive with no room swallows the other fragments, or releases the sender. */
        request = finished ? request_new(endpoint, REQUEST_RECEIVE) : take_posted(endpoint, header->match);
    }
    receive_begin(request ? request : queue_unexpected(endpoint, header), partner, header, data);
}

void receive_deliver(struct partner *partner, const struct wire_header *header, uint8_t *data)
{
    if (partner->receiving)
        store_fragment(partner->receiving, data, wire_data_bytes(header));
    else if (header->type == WIRE_NOTIFY)
        send_take_notify(partner, header);
    else if (header->service != WIRE_SERVICE_MATCH)
        remote_serve(partner, header, data);
    else
        deliver_first(partner, header, data);
}

/* Messages that can no longer come whole stay in the queue, since a probe may have shown them. */
void receive_abort(struct partner *partner, mx_status_code_t code)
{
    struct request *request;

    if (partner->receiving)
        receive_finish(partner->receiving, code);
    partner->receiving = nullptr;
    TAILQ_FOREACH(request, &partner->endpoint->arrivals, order_link)
    if (request->partner == partner && request->must_pull && !request->status.code)
        request->status.code = code;
}

struct request *receive_find_unexpected(struct mx_endpoint *endpoint, uint64_t bits, uint64_t mask)
{
    struct request *request;

    if (mask == MX_MATCH_MASK_NONE)
        return (struct request *)match_find(&endpoint->unexpected, bits);
    TAILQ_FOREACH(request, &endpoint->arrivals, order_link)
    if ((request->entry.bits & mask) == bits)
        break;
    return request;
}

static void take_over(struct request *request, struct request *message)
{
    struct partner *partner = message->partner;
    struct mx_endpoint *endpoint = partner->endpoint;

    match_remove(&endpoint->unexpected, &message->entry);
    TAILQ_REMOVE(&endpoint->arrivals, message, order_link);
    endpoint->unexpected_bytes -= queue_cost(message->capacity);
    bind_to_message(request, partner, message->status.source, message->status.match_info,
                    message->status.msg_length);
    request->window = message->window;
    request->tag = message->tag;
    if (message->status.code)
        receive_finish(request, message->status.code);
    else if (message->must_pull)
        pull_enqueue(request);
    else
        store_fragment(request, message->copy, message->position);
    request_finish(endpoint, message, MX_STATUS_SUCCESS);
}

mx_return_t match_check(const struct mx_endpoint *endpoint, uint64_t bits, uint64_t mask)
{
    if (bits & ~mask)
        return MX_BAD_MATCH_MASK;
    return endpoint->context_mask & ~mask ? MX_BAD_MATCHING_FOR_CONTEXT_ID_MASK : MX_SUCCESS;
}

mx_return_t mx_irecv(mx_endpoint_t endpoint, mx_segment_t *segments_list, uint32_t segments_count,
                     uint64_t match_info, uint64_t match_mask, void *context, mx_request_t *handle)
{
    uint32_t length;

    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = match_check(endpoint, match_info, match_mask);

    if (code || (code = segments_check(segments_list, segments_count, &length)))
        return ENDPOINT_ERROR(endpoint, code);
    endpoint_lock(endpoint);
    struct request *request = request_new(endpoint, REQUEST_RECEIVE);
    struct request *message = receive_find_unexpected(endpoint, match_info, match_mask);

    request_set_segments(request, segments_list, segments_count, length);
    request_hand_out(request, handle, context);
    if (message) {
        take_over(request, message);
    } else {
        request->entry.bits = request->status.match_info = match_info;
        request->entry.mask = match_mask;
        match_insert(&endpoint->posted, &request->entry);
    }
    /* What was refused may fit now. */
    if (endpoint->refusing) {
        endpoint->refusing = false;
        timers_hurry(endpoint);
    }
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}
