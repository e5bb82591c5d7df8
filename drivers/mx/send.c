/* The stream of messages to a partner. A message is queued, then unacknowledged, then gone. */
#include "drivers/mx/endpoint.h"

/* Slots of the command ring that messages leave to acknowledgements and pulls. */
enum {
    RESERVED_COMMANDS = 8
};

static unsigned packet_count(const struct request *request)
{
    uint32_t bytes = request->kind == REQUEST_EAGER ? request->status.msg_length : 0;

    return MAX(howmany(bytes, WIRE_FRAGMENT_BYTES), 1);
}

static bool ring_has_room(const struct request *request)
{
    return command_room(request->partner->endpoint) >= packet_count(request) + RESERVED_COMMANDS;
}

static void emit(const struct request *request, unsigned flags)
{
    uint32_t length = request->status.msg_length;
    struct wire_header header = {.match = request->status.match_info,
                                 .service = request->service,
                                 .seqnum = request->seqnum,
                                 .length = length};

    if (request->kind != REQUEST_EAGER) {
        header.type = request->kind == REQUEST_NOTIFY ? WIRE_NOTIFY : WIRE_RNDV;
        header.length = WIRE_RNDV_LENGTH;
        header.total_length = length;
        header.rdma_id = (uint8_t)request->window;
        header.rdma_seqnum = request->window >> 8;
        header.rdma_offset = request->tag;
        command_send(request->partner, &header, nullptr, flags);
    } else if (length <= WIRE_SMALL_MAX) {
        header.type = length <= WIRE_TINY_MAX ? WIRE_TINY : WIRE_SMALL;
        command_send(request->partner, &header, request->copy, flags);
    } else {
        header.type = WIRE_MEDIUM;
        header.fragment_log = WIRE_FRAGMENT_LOG;
        for (uint32_t offset = 0; offset < length; offset += WIRE_FRAGMENT_BYTES, header.frame_seqnum++) {
            header.frame_length = MIN(length - offset, WIRE_FRAGMENT_BYTES);
            command_send(request->partner, &header, request->copy + offset, flags);
        }
    }
}

void send_transmit(struct partner *partner)
{
    for (struct request *request; (request = TAILQ_FIRST(&partner->queued));) {
        if (partner->packets_in_flight + packet_count(request) > WINDOW_PACKETS)
            return;
        if (!ring_has_room(request)) {
            partner->endpoint->starved = true;
            return;
        }
        request->seqnum = partner->next_seqnum;
        emit(request, 0);
        partner->next_seqnum = seq_next(partner->next_seqnum);
        partner->packets_in_flight += packet_count(request);
        partner->sending.moved |= TAILQ_EMPTY(&partner->unacked);
        TAILQ_REMOVE(&partner->queued, request, link);
        TAILQ_INSERT_TAIL(&partner->unacked, request, link);
        partner_watch(partner);
        if (request->kind == REQUEST_EAGER && settings.zombie_sends)
            request_complete(partner->endpoint, request);
    }
}

void send_enqueue(struct request *request)
{
    struct partner *partner = request->partner;

    TAILQ_INSERT_TAIL(&partner->queued, request, link);
    send_transmit(partner);
    partner_note_timeout(partner, request->timeout_ns);
}

/* The receiver keeps what came early, so the oldest message is usually all that it lacks. */
void send_again(struct partner *partner, bool everything, unsigned flags)
{
    const struct request *request = TAILQ_FIRST(&partner->unacked);

    for (; request && ring_has_room(request); request = everything ? TAILQ_NEXT(request, link) : nullptr) {
        emit(request, flags);
        flags &= ~COMMAND_REMAP;
    }
}

void send_take_ack(struct partner *partner, uint16_t seqnum)
{
    struct request *request = TAILQ_FIRST(&partner->unacked);

    if (!request || seq_ahead(seqnum, request->seqnum) <= 0 || seq_ahead(seqnum, partner->next_seqnum) > 0)
        return;
    for (; request && request->seqnum != seqnum; request = TAILQ_FIRST(&partner->unacked)) {
        TAILQ_REMOVE(&partner->unacked, request, link);
        partner->packets_in_flight -= packet_count(request);
        request->acked = true;
        if (request->kind == REQUEST_RENDEZVOUS)
            TAILQ_INSERT_TAIL(&partner->rendezvous, request, link);
        else
            request_finish(partner->endpoint, request, MX_STATUS_SUCCESS);
    }
    partner->sending.moved = true;
    partner_watch(partner);
    send_transmit(partner);
}

void send_take_notify(struct partner *partner, const struct wire_header *header)
{
    struct request *request = partner->endpoint->window_owners[header->rdma_seqnum << 8 | header->rdma_id];

    if (!request || request->partner != partner || !request->acked)
        return;
    bool cut_short = header->total_length < request->status.msg_length;

    TAILQ_REMOVE(&partner->rendezvous, request, link);
    window_close(request);
    if (cut_short)
        request->status.xfer_length = header->total_length;
    request_finish(partner->endpoint, request,
                   cut_short && request->service == WIRE_SERVICE_PUT ? MX_STATUS_BAD_RDMAWIN
                                                                     : MX_STATUS_SUCCESS);
}

struct request *send_new(struct partner *partner, enum request_kind kind, const mx_segment_t *segments,
                         uint32_t count, uint32_t length)
{
    struct request *request = request_new(partner->endpoint, kind);

    request->partner = partner;
    request->status.msg_length = request->status.xfer_length = length;
    if (kind == REQUEST_RENDEZVOUS) {
        window_open(request, segments, count);
    } else if (kind == REQUEST_EAGER) {
        request_make_copy_buffer(request, length);
        for (uint32_t i = 0, offset = 0; i < count; offset += segments[i++].segment_length)
            if (segments[i].segment_length)
                memcpy(request->copy + offset, segments[i].segment_ptr, segments[i].segment_length);
    }
    return request;
}

mx_return_t send_check(const struct mx_endpoint *endpoint, mx_endpoint_addr_t destination,
                       const mx_segment_t *segments, uint32_t count, uint32_t *length)
{
    const struct partner *partner = partner_of(destination);

    return partner && partner->endpoint == endpoint ? segments_check(segments, count, length)
                                                    : MX_BAD_ADDR_LIST;
}

mx_return_t send_start(struct mx_endpoint *endpoint, const struct send_call *call)
{
    uint32_t length;

    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = send_check(endpoint, call->destination, call->segments, call->segment_count, &length);

    endpoint_lock(endpoint);
    if (code)
        return endpoint_leave(endpoint, code, call->name);
    mx_status_code_t failure = address_failure(call->destination);
    bool eager = !call->synchronous && length <= WIRE_MEDIUM_MAX;

    if (!eager && !windows_have_room(endpoint, call->segment_count))
        return endpoint_leave(endpoint, MX_NO_RESOURCES, call->name);
    struct request *request =
        failure ? request_new(endpoint, REQUEST_EAGER)
                : send_new(partner_of(call->destination), eager ? REQUEST_EAGER : REQUEST_RENDEZVOUS,
                           call->segments, call->segment_count, length);

    request->status.source = call->destination;
    request->status.match_info = call->match;
    request->status.msg_length = length;
    request->service = call->service;
    request_hand_out(request, call->handle, call->context);
    if (failure)
        request_finish(endpoint, request, failure);
    else
        send_enqueue(request);
    return endpoint_leave(endpoint, MX_SUCCESS, call->name);
}

mx_return_t mx_isend(mx_endpoint_t endpoint, mx_segment_t *segments_list, uint32_t segments_count,
                     mx_endpoint_addr_t dest_endpoint, uint64_t match_info, void *context,
                     mx_request_t *request)
{
    return send_start(endpoint, &(struct send_call){__func__, segments_list, segments_count, dest_endpoint,
                                                    match_info, .context = context, .handle = request});
}

mx_return_t mx_issend(mx_endpoint_t endpoint, mx_segment_t *segments_list, uint32_t segments_count,
                      mx_endpoint_addr_t dest_endpoint, uint64_t match_info, void *context,
                      mx_request_t *request)
{
    return send_start(endpoint,
                      &(struct send_call){__func__, segments_list, segments_count, dest_endpoint, match_info,
                                          .synchronous = true, .context = context, .handle = request});
}
