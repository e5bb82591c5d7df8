/* Queues of requests, and the shared receive queue. */
#include "drivers/nd/provider/core.h"

void queue_init(struct queue *queue, uint32_t depth, uint32_t max_sges, uint32_t max_inline)
{
    *queue = (struct queue){.depth = depth, .max_sges = max_sges, .max_inline = max_inline};
    TAILQ_INIT(&queue->posted);
    TAILQ_INIT(&queue->spare);
}

void queue_destroy(struct queue *queue)
{
    TAILQ_CONCAT(&queue->spare, &queue->posted, link);
    for (struct request *request = TAILQ_FIRST(&queue->spare), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        free(request);
    }
}

static HRESULT measure(const struct queue *queue, const struct post *post, uint32_t *length)
{
    size_t total = 0, inline_total = 0;

    if (post->sge_count > queue->max_sges)
        return ND_DATA_OVERRUN;
    for (size_t i = 0; i < post->sge_count; i++) {
        const struct sge *sge = &post->sges[i];

        if (sge->bytes > MAX_TRANSFER_BYTES - total)
            return ND_BUFFER_OVERFLOW;
        if (sge->is_inline && sge->bytes && !sge->address)
            return ND_ACCESS_VIOLATION;
        total += sge->bytes;
        inline_total += sge->is_inline ? sge->bytes : 0;
    }
    *length = total;
    return inline_total > queue->max_inline ? ND_BUFFER_OVERFLOW
           : queue->used >= queue->depth    ? ND_NO_MORE_ENTRIES
                                            : ND_SUCCESS;
}

HRESULT queue_admit(struct queue *queue, const struct post *post, uint32_t *length)
{
    HRESULT status = measure(queue, post, length);

    if (status || !TAILQ_EMPTY(&queue->spare))
        return status;
    struct request *request =
        malloc(sizeof *request + queue->max_sges * sizeof *request->sges + queue->max_inline);

    if (!request)
        return ND_NO_MEMORY;
    TAILQ_INSERT_HEAD(&queue->spare, request, link);
    return ND_SUCCESS;
}

struct request *queue_add(struct queue *queue, const struct post *post, uint32_t length)
{
    struct request *request = TAILQ_FIRST(&queue->spare);

    TAILQ_REMOVE(&queue->spare, request, link);
    *request = (struct request){.type = post->type,
                                .status = ND_PENDING,
                                .context = post->context,
                                .flags = post->flags,
                                .length = length,
                                .remote_address = post->remote_address,
                                .remote_token = post->remote_token,
                                .sge_count = post->sge_count};
    char *inline_data = (char *)&request->sges[post->sge_count];

    for (size_t i = 0; i < post->sge_count; i++) {
        struct sge *sge = &request->sges[i];

        *sge = post->sges[i];
        if (sge->is_inline && sge->bytes) {
            sge->address = memcpy(inline_data, sge->address, sge->bytes);
            inline_data += sge->bytes;
        }
    }
    TAILQ_INSERT_TAIL(&queue->posted, request, link);
    queue->used++;
    return request;
}

unsigned sges_slice(const struct sge *sges, uint32_t offset, uint32_t bytes, mx_segment_t *segments)
{
    unsigned count = 0;

    for (const struct sge *sge = sges; bytes; sge++) {
        if (offset >= sge->bytes) {
            offset -= sge->bytes;
            continue;
        }
        segments[count] = (mx_segment_t){(char *)sge->address + offset, min(sge->bytes - offset, bytes)};
        bytes -= segments[count++].segment_length;
        offset = 0;
    }
    return count;
}

void sges_store(const struct sge *sges, uint32_t offset, const void *data, uint32_t bytes)
{
    if (bytes && offset + bytes <= sges->bytes) {
        memcpy((char *)sges->address + offset, data, bytes);
        return;
    }
    mx_segment_t segments[MAX_SGES];
    unsigned count = sges_slice(sges, offset, bytes, segments);

    for (unsigned i = 0; i < count; i++) {
        memcpy(segments[i].segment_ptr, data, segments[i].segment_length);
        data = (const char *)data + segments[i].segment_length;
    }
}

static void srq_destroy(struct object *object)
{
    queue_destroy(&((struct srq *)object)->queue);
}

HRESULT srq_create(const struct creation *creation, uint32_t depth, uint32_t max_sges, uint32_t threshold)
{
    static const struct object_class class = {.destroy = srq_destroy};
    struct srq *srq = object_new(sizeof *srq, &class, creation);

    if (!srq)
        return ND_NO_MEMORY;
    queue_init(&srq->queue, depth, max_sges, 0);
    srq->threshold = threshold;
    return ND_SUCCESS;
}

static void notify_if_low(struct srq *srq)
{
    if (srq->queue.used < srq->threshold)
        pending_complete_all(&srq->object, WAIT_NOTIFY, ND_SUCCESS);
}

/* A 0 leaves that value as it is. */
HRESULT srq_modify(struct srq *srq, uint32_t depth, uint32_t threshold)
{
    if (depth > MAX_QUEUE_DEPTH)
        return ND_INVALID_PARAMETER;
    enter();
    if (depth && depth < srq->queue.used)
        return leave(ND_BUFFER_OVERFLOW);
    srq->queue.depth = depth ? depth : srq->queue.depth;
    srq->threshold = threshold ? threshold : srq->threshold;
    notify_if_low(srq);
    return leave(ND_SUCCESS);
}

HRESULT srq_notify(struct srq *srq, OVERLAPPED *overlapped)
{
    enter();
    HRESULT status = pending_add(&srq->object, overlapped, WAIT_NOTIFY, nullptr);

    notify_if_low(srq);
    return leave(status);
}

HRESULT srq_receive(struct srq *srq, const struct post *post)
{
    uint32_t length;

    LOG(RECV, "shared queue %p: receive %p posted", (void *)srq, post->context);
    enter();
    HRESULT status = queue_admit(&srq->queue, post, &length);

    if (!status)
        queue_add(&srq->queue, post, length);
    return leave(status);
}

struct request *srq_take(struct srq *srq)
{
    struct request *request = TAILQ_FIRST(&srq->queue.posted);

    if (request) {
        TAILQ_REMOVE(&srq->queue.posted, request, link);
        srq->queue.used--;
        notify_if_low(srq);
    }
    return request;
}
