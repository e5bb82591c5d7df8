/* The life of a request, and its segments. */
#include "drivers/mx/endpoint.h"

#include <stdlib.h>

enum {
    REQUESTS_PER_BLOCK = 64
};

/* Kept until the endpoint closes, so a stale handle is told from a good one by its kind. */
struct request_block {
    struct request_block *next;
    struct request requests[REQUESTS_PER_BLOCK];
};

struct request *request_new(struct mx_endpoint *endpoint, enum request_kind kind)
{
    if (TAILQ_EMPTY(&endpoint->free_requests)) {
        struct request_block *block = allocate(sizeof *block);

        block->next = endpoint->request_blocks;
        endpoint->request_blocks = block;
        for (unsigned i = 0; i < REQUESTS_PER_BLOCK; i++)
            TAILQ_INSERT_TAIL(&endpoint->free_requests, &block->requests[i], order_link);
    }
    struct request *request = TAILQ_FIRST(&endpoint->free_requests);

    TAILQ_REMOVE(&endpoint->free_requests, request, order_link);
    memset(&request->partner, 0, offsetof(struct request, small) - offsetof(struct request, partner));
    request->kind = kind;
    request->held = true;
    request->timeout_ns = endpoint->timeout_ns;
    return request;
}

static void free_buffers(struct request *request)
{
    if (request->segment_count > 1)
        free(request->segments);
    if (request->copy && request->copy != request->small)
        free(request->copy);
}

static void free_if_unused(struct mx_endpoint *endpoint, struct request *request)
{
    if (request->owned || request->held)
        return;
    free_buffers(request);
    request->kind = REQUEST_FREE;
    TAILQ_INSERT_HEAD(&endpoint->free_requests, request, order_link);
}

void request_hand_out(struct request *request, mx_request_t *handle, void *context)
{
    request->status.context = context;
    request->owned = request->tracked = handle != nullptr;
    if (handle)
        *handle = (mx_request_t)request;
}

void request_release(struct mx_endpoint *endpoint, struct request *request)
{
    if (request->done && !request->unlisted)
        TAILQ_REMOVE(&endpoint->done, request, order_link);
    request->owned = false;
    free_if_unused(endpoint, request);
}

void request_complete(struct mx_endpoint *endpoint, struct request *request)
{
    if (request->owned && !request->done) {
        if (!request->unlisted)
            TAILQ_INSERT_TAIL(&endpoint->done, request, order_link);
        endpoint_rouse_sleepers(endpoint);
    }
    request->done = true;
}

void request_finish(struct mx_endpoint *endpoint, struct request *request, mx_status_code_t code)
{
    request->status.code = code;
    if (code != MX_STATUS_SUCCESS && code != MX_STATUS_TRUNCATED)
        request->status.xfer_length = 0;
    request_complete(endpoint, request);
    request->held = false;
    free_if_unused(endpoint, request);
}

void requests_destroy(struct mx_endpoint *endpoint)
{
    for (struct request_block *block = endpoint->request_blocks, *next; block; block = next) {
        next = block->next;
        for (unsigned i = 0; i < REQUESTS_PER_BLOCK; i++)
            if (block->requests[i].kind != REQUEST_FREE)
                free_buffers(&block->requests[i]);
        free(block);
    }
}

mx_return_t segments_check(const mx_segment_t *segments, uint32_t count, uint32_t *length)
{
    uint64_t total = 0;

    if (count > MX_MAX_SEGMENTS)
        return MX_BAD_SEG_CNT;
    if (count && !segments)
        return MX_BAD_SEG_LIST;
    for (uint32_t i = 0; i < count; i++) {
        if (segments[i].segment_length && !segments[i].segment_ptr)
            return MX_BAD_SEG_MEM;
        total += segments[i].segment_length;
    }
    *length = total;
    return total > UINT32_MAX ? MX_BAD_SEG_LIST : MX_SUCCESS;
}

void request_set_segments(struct request *request, const mx_segment_t *segments, uint32_t count,
                          uint32_t length)
{
    request->capacity = length;
    request->segment_count = count;
    request->segments = &request->only_segment;
    if (count == 1)
        request->only_segment = *segments;
    else if (count)
        request->segments = memcpy(allocate(count * sizeof *segments), segments, count * sizeof *segments);
}

void request_make_copy_buffer(struct request *request, uint32_t length)
{
    request->copy = length <= sizeof request->small ? request->small : allocate_unset(length);
}

mx_segment_t request_piece(const struct request *request, uint32_t offset)
{
    const mx_segment_t *segment = request->segments;

    assert(offset < request->capacity);
    for (; offset >= segment->segment_length; segment++)
        offset -= segment->segment_length;
    return (mx_segment_t){(uint8_t *)segment->segment_ptr + offset, segment->segment_length - offset};
}

void request_store(struct request *request, uint32_t offset, const uint8_t *data, uint32_t bytes)
{
    for (uint32_t end = MIN(offset + bytes, request->capacity); offset < end;) {
        mx_segment_t piece = request_piece(request, offset);
        uint32_t step = MIN(piece.segment_length, end - offset);

        memcpy(piece.segment_ptr, data, step);
        data += step;
        offset += step;
    }
}
