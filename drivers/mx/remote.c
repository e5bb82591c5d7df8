/*
 * mx_iput() and mx_iget(). A put is a rendezvous whose match value is the address to receive at. A get asks
 * the peer for a rendezvous from that address; the answers come in order.
 */
#include "drivers/mx/endpoint.h"

/* Memory that is not there counts as empty, which the initiator sees as a short transfer. */
static mx_segment_t local_memory(uint64_t address, uint32_t length)
{
    return (mx_segment_t){(void *)(uintptr_t)address, hal_is_mapped(address, length) ? length : 0};
}

static void serve_put(struct partner *partner, const struct wire_header *header)
{
    struct request *request = request_new(partner->endpoint, REQUEST_RECEIVE);
    mx_segment_t memory = local_memory(header->match, header->total_length);

    request_set_segments(request, &memory, 1, memory.segment_length);
    receive_begin(request, partner, header, nullptr);
}

static void serve_get(struct partner *partner, const struct wire_header *header, const uint8_t *data)
{
    uint32_t length;

    memcpy(&length, data, sizeof length);
    mx_segment_t memory = local_memory(header->match, be32toh(length));
    struct request *reply = windows_have_room(partner->endpoint, 1)
                                ? send_new(partner, REQUEST_RENDEZVOUS, &memory, 1, memory.segment_length)
                                : send_new(partner, REQUEST_EAGER, nullptr, 0, 0);

    reply->service = WIRE_SERVICE_GET_REPLY;
    reply->status.match_info = header->match;
    send_enqueue(reply);
}

static void take_get_reply(struct partner *partner, const struct wire_header *header)
{
    struct request *request = TAILQ_FIRST(&partner->gets);

    if (!request)
        return;
    TAILQ_REMOVE(&partner->gets, request, link);
    if (header->type != WIRE_RNDV) {
        request_finish(partner->endpoint, request, MX_STATUS_NO_RESOURCES);
        return;
    }
    if (header->total_length != request->capacity) {
        request_finish(partner->endpoint, request, MX_STATUS_BAD_RDMAWIN);
        request = request_new(partner->endpoint, REQUEST_RECEIVE);
    }
    receive_begin(request, partner, header, nullptr);
}

void remote_serve(struct partner *partner, const struct wire_header *header, const uint8_t *data)
{
    if (header->service == WIRE_SERVICE_PUT && header->type == WIRE_RNDV)
        serve_put(partner, header);
    else if (header->service == WIRE_SERVICE_GET && wire_data_bytes(header) == sizeof(uint32_t))
        serve_get(partner, header, data);
    else if (header->service == WIRE_SERVICE_GET_REPLY)
        take_get_reply(partner, header);
}

mx_return_t mx_iput(mx_endpoint_t endpoint, void *local_addr, uint32_t length,
                    mx_endpoint_addr_t dest_endpoint, uint64_t remote_addr, void *context,
                    mx_request_t *request)
{
    return send_start(endpoint,
                      &(struct send_call){__func__, &(mx_segment_t){local_addr, length}, 1, dest_endpoint,
                                          remote_addr, WIRE_SERVICE_PUT, true, context, request});
}

mx_return_t mx_iget(mx_endpoint_t endpoint, void *local_addr, uint32_t length,
                    mx_endpoint_addr_t dest_endpoint, uint64_t remote_addr, void *context,
                    mx_request_t *handle)
{
    mx_segment_t memory = {local_addr, length};
    uint32_t wire_length = htobe32(length);

    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = send_check(endpoint, dest_endpoint, &memory, 1, &length);

    if (code)
        return ENDPOINT_ERROR(endpoint, code);
    endpoint_lock(endpoint);
    struct partner *partner = partner_of(dest_endpoint);
    struct request *request = request_new(endpoint, REQUEST_RECEIVE);

    request->partner = partner;
    request->status.source = dest_endpoint;
    request_set_segments(request, &memory, 1, length);
    request_hand_out(request, handle, context);
    if (address_failure(dest_endpoint)) {
        request_finish(endpoint, request, address_failure(dest_endpoint));
    } else {
        struct request *question = send_new(
            partner, REQUEST_EAGER, &(mx_segment_t){&wire_length, sizeof wire_length}, 1, sizeof wire_length);

        TAILQ_INSERT_TAIL(&partner->gets, request, link);
        question->service = WIRE_SERVICE_GET;
        question->status.match_info = remote_addr;
        send_enqueue(question);
    }
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}
