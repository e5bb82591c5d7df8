/* Our sends, writes and reads, from the queue to the peer and back. */
#include "drivers/nd/provider/core.h"

#include <endian.h>

/* What MX may have to keep copies of, for one queue pair. */
enum {
    COPIED_BYTES_IN_FLIGHT = 1 << 20
};

static bool is_local(ND2_REQUEST_TYPE type)
{
    return type == Nd2RequestTypeBind || type == Nd2RequestTypeInvalidate;
}

static uint32_t copied_bytes(const struct request *request)
{
    return request->bulk ? 0 : request->length;
}

static bool is_bulk(uint32_t length)
{
    return length >= settings.zero_copy_bytes && length > TAIL_BYTES;
}

/* Whether it needs no header. */
static bool is_whole_send(ND2_REQUEST_TYPE type, uint32_t length, uint32_t remote_token)
{
    return type == Nd2RequestTypeSend && length <= CHUNK_BYTES && !is_bulk(length) && !remote_token;
}

static void send_whole(struct qp *qp, const struct sge *sges, uint32_t length, ULONG flags)
{
    mx_segment_t segments[MAX_SGES];

    send_message(qp->link, (struct envelope){MESSAGE_SEND, flags & ND_OP_FLAG_SEND_AND_SOLICIT_EVENT},
                 segments, sges_slice(sges, 0, length, segments));
}

static void send_data(struct qp *qp, struct request *request, const struct operation *operation)
{
    bool solicited = request->flags & ND_OP_FLAG_SEND_AND_SOLICIT_EVENT;
    bool is_send = request->type == Nd2RequestTypeSend;
    mx_segment_t segments[1 + MAX_SGES], *data = segments + 1;
    uint32_t first_bytes = !request->bulk ? min(request->length, CHUNK_BYTES - sizeof *operation)
                           : is_send      ? 0
                                          : TAIL_BYTES;
    uint32_t rest_bytes = request->length - first_bytes;

    segments[0] = (mx_segment_t){(void *)operation, sizeof *operation};
    send_message(qp->link, (struct envelope){MESSAGE_OPERATION, solicited}, segments,
                 1 + sges_slice(request->sges, request->bulk ? rest_bytes : 0, first_bytes, data));
    if (request->bulk) {
        qp->bulk_in_flight = true;
        request->transfer.qp = qp;
        send_bulk(&request->transfer, (struct envelope){MESSAGE_BULK}, data,
                  sges_slice(request->sges, 0, rest_bytes, data));
        return;
    }
    for (uint32_t offset = first_bytes; offset < request->length; offset += CHUNK_BYTES)
        send_message(qp->link, (struct envelope){MESSAGE_MORE}, data,
                     sges_slice(request->sges, offset, min(request->length - offset, CHUNK_BYTES), data));
}

static void count_in_flight(struct qp *qp, struct request *request)
{
    request->number = qp->next_number++;
    request->bulk = is_bulk(request->length);
    qp->bytes_in_flight += copied_bytes(request);
    if (!qp->next_to_ack)
        qp->next_to_ack = request;
    LOG(SEND, "queue pair %p: request %p of type %d, %u bytes, %s", (void *)qp, request->context,
        request->type, request->length, request->bulk ? "zero-copy" : "copied");
}

static void transmit(struct qp *qp, struct request *request)
{
    count_in_flight(qp, request);
    struct operation operation = {htobe64(request->remote_address), htobe32(request->length),
                                  htobe32(request->remote_token), request->type, request->bulk};

    if (request->type == Nd2RequestTypeRead) {
        qp->reads_in_flight++;
        send_message(qp->link, (struct envelope){MESSAGE_OPERATION},
                     &(mx_segment_t){&operation, sizeof operation}, 1);
    } else if (is_whole_send(request->type, request->length, request->remote_token)) {
        send_whole(qp, request->sges, request->length, request->flags);
    } else {
        send_data(qp, request, &operation);
    }
}

static bool must_wait(const struct qp *qp, ND2_REQUEST_TYPE type, ULONG flags)
{
    bool is_read = type == Nd2RequestTypeRead;

    /* An invalidate is over only when the peer's transfers through the window are. */
    if (qp->batches || (type == Nd2RequestTypeInvalidate && qp->transfers))
        return true;
    if (qp->reads_in_flight &&
        (flags & ND_OP_FLAG_READ_FENCE || (is_read && qp->reads_in_flight >= qp->link->reads.outbound)))
        return true;
    return !is_local(type) && (qp->bulk_in_flight || qp->bytes_in_flight >= COPIED_BYTES_IN_FLIGHT);
}

/* A short send with nothing before it leaves first, and joins the queue while it travels. */
struct request *initiator_post(struct qp *qp, const struct post *post, uint32_t length)
{
    bool leaves = is_whole_send(post->type, length, post->remote_token) && !qp->next_to_issue &&
                  !must_wait(qp, post->type, post->flags) &&
                  memory_check_local(qp, post->sges, post->sge_count, 0);

    if (leaves)
        send_whole(qp, post->sges, length, post->flags);
    struct request *request = queue_add(&qp->sends, post, length);

    if (leaves)
        count_in_flight(qp, request);
    else if (!qp->next_to_issue)
        qp->next_to_issue = request;
    return request;
}

/* A request that fails here stays next in line, which holds back the rest until the connection breaks. */
void initiator_issue(struct qp *qp)
{
    for (struct request *request; (request = qp->next_to_issue) && SUCCEEDED(request->status) &&
                                  !must_wait(qp, request->type, request->flags);) {
        bool is_read = request->type == Nd2RequestTypeRead;

        if (is_read && !qp->link->reads.outbound) {
            request->status = ND_INVALID_DEVICE_REQUEST;
        } else if (!memory_check_local(qp, request->sges, request->sge_count,
                                       is_read ? ND_MR_FLAG_ALLOW_LOCAL_WRITE : 0)) {
            request->status = ND_ACCESS_VIOLATION;
        } else {
            qp->next_to_issue = TAILQ_NEXT(request, link);
            if (!is_local(request->type))
                transmit(qp, request);
        }
    }
}

void initiator_take_ack(struct qp *qp, uint16_t ack)
{
    for (struct request *request; (request = qp->next_to_ack) && (int16_t)(ack - request->number) > 0;) {
        if (request->type != Nd2RequestTypeRead) {
            request->status = ND_SUCCESS;
            qp->bytes_in_flight -= copied_bytes(request);
            qp->bulk_in_flight &= !request->bulk;
        }
        do
            request = TAILQ_NEXT(request, link);
        while (request != qp->next_to_issue && is_local(request->type));
        qp->next_to_ack = request == qp->next_to_issue ? nullptr : request;
    }
}

/* It breaks the connection unless the answer fits a read. */
static struct request *find_read(struct qp *qp, uint16_t number, bool bulk, uint32_t bytes)
{
    struct request *request = TAILQ_FIRST(&qp->sends.posted);

    for (; request != qp->next_to_issue && request != qp->next_to_ack && request;
         request = TAILQ_NEXT(request, link))
        if (request->type == Nd2RequestTypeRead && request->number == number &&
            request->status == ND_PENDING && request->bulk == bulk && !request->transfer.active &&
            (bulk ? bytes == request->length : bytes <= request->length - request->position))
            return request;
    link_break(qp->link, ND_CONNECTION_ABORTED, "the peer's data fits no read");
    return nullptr;
}

static void finish_read(struct qp *qp, struct request *request)
{
    request->status = ND_SUCCESS;
    qp->reads_in_flight--;
    qp->bytes_in_flight -= copied_bytes(request);
}

void initiator_take_read_data(struct qp *qp, uint16_t number, const void *data, uint32_t bytes)
{
    struct request *request = find_read(qp, number, false, bytes);

    if (!request)
        return;
    sges_store(request->sges, request->position, data, bytes);
    request->position += bytes;
    if (request->position == request->length)
        finish_read(qp, request);
}

static void end_bulk_read(struct transfer *transfer)
{
    if (transfer->qp->state == QP_CONNECTED)
        finish_read(transfer->qp, CONTAINING_RECORD(transfer, struct request, transfer));
}

bool initiator_take_read_bulk(struct qp *qp, struct envelope envelope, uint32_t bytes)
{
    struct request *request = find_read(qp, envelope.read, true, bytes);
    mx_segment_t segments[MAX_SGES];

    if (!request)
        return false;
    request->transfer = (struct transfer){end_bulk_read, qp};
    receive_bulk(&request->transfer, envelope, segments, sges_slice(request->sges, 0, bytes, segments));
    return true;
}
