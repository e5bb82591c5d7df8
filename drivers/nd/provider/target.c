/* The peer's sends, writes and reads, one at a time. */
#include "drivers/nd/provider/core.h"

#include <endian.h>

/* Programs spin on the last bytes of a write, so those must not show before the rest. */
static void store_in_order(char *to, const char *from, uint32_t bytes)
{
    typedef uint64_t word [[gnu::may_alias]];
    uint32_t done = bytes - min(bytes, TAIL_BYTES);

    memcpy(to, from, done);
    while (done < bytes) {
        word value;

        if ((uintptr_t)(to + done) % sizeof value || bytes - done < sizeof value) {
            __atomic_store_n(to + done, from[done], __ATOMIC_RELEASE);
            done++;
        } else {
            memcpy(&value, from + done, sizeof value);
            __atomic_store_n((word *)(to + done), value, __ATOMIC_RELEASE);
            done += sizeof value;
        }
    }
}

static void end_receive(struct qp *qp, HRESULT status)
{
    struct request *receive = qp->inbound.receive;

    LOG(RECV, "queue pair %p: receive %p took %u bytes, status %#x", (void *)qp, receive->context,
        qp->inbound.length, status);
    receive->status = status;
    receive->length = qp->inbound.length;
    qp->inbound.receive = nullptr;
    qp_complete(qp, receive, qp->inbound.solicited);
}

static bool invalidate_for_peer(struct qp *qp)
{
    struct window *window = window_find(qp, qp->inbound.token);

    if (!window) {
        end_receive(qp, ND_INVALIDATION_ERROR);
        link_break(qp->link, ND_REMOTE_ERROR, "the peer invalidated a window that is not bound");
        return false;
    }
    ND2_RESULT result = {ND_SUCCESS, 0, qp->context, window->invalidate_result, Nd2RequestTypeInvalidate};

    window_unbind(window);
    if (result.RequestContext && !cq_add(qp->receive_cq, &result, false, nullptr))
        qp->overran = true;
    return true;
}

static void finish(struct qp *qp)
{
    qp->inbound.active = false;
    if (qp->inbound.receive) {
        if (qp->inbound.token && !invalidate_for_peer(qp))
            return;
        end_receive(qp, ND_SUCCESS);
    }
    ack_owe(qp);
}

bool target_check_receive(const struct qp *qp, struct request *receive)
{
    if (receive->checked_at != engine.revocations &&
        !memory_check_local(qp, receive->sges, receive->sge_count, ND_MR_FLAG_ALLOW_LOCAL_WRITE))
        return false;
    receive->checked_at = engine.revocations;
    return true;
}

static bool take_receive(struct qp *qp)
{
    struct request *receive = qp->srq ? srq_take(qp->srq) : TAILQ_FIRST(&qp->receives.posted);
    uint32_t length = qp->inbound.length, room = receive ? receive->length : 0;

    if (!receive) {
        link_break(qp->link, ND_IO_TIMEOUT, "a send of %u bytes found no receive", length);
        return false;
    }
    if (!qp->srq)
        TAILQ_REMOVE(&qp->receives.posted, receive, link);
    qp->inbound.receive = receive;
    if (!target_check_receive(qp, receive)) {
        end_receive(qp, ND_ACCESS_VIOLATION);
        link_break(qp->link, ND_REMOTE_ERROR,
                   "a receive names memory that its token does not allow to be written");
    } else if (length > room) {
        end_receive(qp, ND_BUFFER_OVERFLOW);
        link_break(qp->link, ND_REMOTE_ERROR, "a send of %u bytes found a receive of %u", length, room);
    }
    return qp->inbound.receive;
}

/* An empty operation touches no memory, so any token does. */
static bool check_access(struct qp *qp, struct region **region)
{
    const struct inbound *inbound = &qp->inbound;
    bool is_read = inbound->type == Nd2RequestTypeRead;

    *region = memory_check_remote(qp, inbound->token, inbound->address, inbound->length,
                                  is_read ? ND_MR_FLAG_ALLOW_REMOTE_READ : ND_MR_FLAG_ALLOW_REMOTE_WRITE);
    if (*region || !inbound->length)
        return true;
    link_break(qp->link, ND_REMOTE_ERROR, "token %#x does not allow the peer's %s of %u bytes at %#" PRIx64,
               inbound->token, is_read ? "read" : "write", inbound->length, inbound->address);
    return false;
}

static char *target_of(const struct inbound *inbound)
{
    return (char *)(uintptr_t)inbound->address;
}

static void free_transfer(struct transfer *transfer)
{
    free(transfer);
}

static void answer_read(struct qp *qp)
{
    struct inbound *inbound = &qp->inbound;
    struct envelope envelope = {inbound->bulk ? MESSAGE_READ_BULK : MESSAGE_READ_DATA,
                                .read = qp->operations_done};
    struct region *region;

    if (!check_access(qp, &region))
        return;
    struct transfer *transfer = inbound->bulk ? malloc(sizeof *transfer) : nullptr;

    if (inbound->bulk && !transfer) {
        link_break(qp->link, ND_REMOTE_ERROR, "there is no memory to answer a read");
        return;
    }
    finish(qp);
    if (transfer) {
        *transfer = (struct transfer){free_transfer, qp, region};
        send_bulk(transfer, envelope, &(mx_segment_t){target_of(inbound), inbound->length}, 1);
        return;
    }
    do {
        mx_segment_t chunk = {(void *)(uintptr_t)(inbound->address + inbound->position),
                              min(inbound->length - inbound->position, CHUNK_BYTES)};

        send_message(qp->link, envelope, &chunk, 1);
        inbound->position += chunk.segment_length;
    } while (inbound->position < inbound->length);
}

static void complain(struct qp *qp)
{
    link_break(qp->link, ND_CONNECTION_ABORTED, "the peer sent a message out of turn");
}

RARE static void place(struct qp *qp, const void *data, uint32_t bytes)
{
    struct inbound *inbound = &qp->inbound;
    struct region *region;

    if (bytes > inbound->length - inbound->position) {
        complain(qp);
        return;
    }
    if (inbound->receive)
        sges_store(inbound->receive->sges, inbound->position, data, bytes);
    else if (!check_access(qp, &region))
        return;
    else if (bytes)
        store_in_order(target_of(inbound) + inbound->position, data, bytes);
    inbound->position += bytes;
    if (inbound->position == inbound->length)
        finish(qp);
}

static uint32_t tail_bytes(const struct inbound *inbound)
{
    return inbound->type == Nd2RequestTypeWrite ? TAIL_BYTES : 0;
}

RARE static void begin(struct qp *qp, const struct operation *operation, bool solicited, const void *data,
                       uint32_t bytes)
{
    struct inbound *inbound = &qp->inbound;

    inbound->active = true;
    inbound->solicited = solicited;
    inbound->bulk = operation->bulk;
    inbound->type = operation->type;
    inbound->address = be64toh(operation->address);
    inbound->token = be32toh(operation->token);
    inbound->length = be32toh(operation->length);
    inbound->position = 0;
    engine.remote_access |= inbound->type != Nd2RequestTypeSend;
    if (inbound->type == Nd2RequestTypeRead)
        answer_read(qp);
    else if ((inbound->type != Nd2RequestTypeSend && inbound->type != Nd2RequestTypeWrite) ||
             (inbound->bulk && (bytes != tail_bytes(inbound) || inbound->length <= TAIL_BYTES)))
        complain(qp);
    else if (inbound->type == Nd2RequestTypeSend && !take_receive(qp))
        return;
    else if (inbound->bulk)
        memcpy(inbound->tail, data, bytes);
    else
        place(qp, data, bytes);
}

static void take_whole_send(struct qp *qp, bool solicited, const void *data, uint32_t bytes)
{
    qp->inbound.solicited = solicited;
    qp->inbound.length = bytes;
    if (!take_receive(qp))
        return;
    sges_store(qp->inbound.receive->sges, 0, data, bytes);
    end_receive(qp, ND_SUCCESS);
    ack_owe(qp);
}

void target_take(struct qp *qp, struct envelope envelope, const void *data, uint32_t bytes)
{
    bool active = qp->inbound.active;
    struct operation operation;

    if (envelope.kind == MESSAGE_SEND && !active) {
        take_whole_send(qp, envelope.solicited, data, bytes);
    } else if (envelope.kind == MESSAGE_OPERATION && !active && bytes >= sizeof operation) {
        memcpy(&operation, data, sizeof operation);
        begin(qp, &operation, envelope.solicited, (const char *)data + sizeof operation,
              bytes - sizeof operation);
    } else if (envelope.kind == MESSAGE_MORE && active && !qp->inbound.bulk) {
        place(qp, data, bytes);
    } else {
        complain(qp);
    }
}

/* A region that is being deregistered waits for this, so the tail may still be stored. */
static void end_bulk(struct transfer *transfer)
{
    struct qp *qp = transfer->qp;
    struct inbound *inbound = &qp->inbound;

    if (qp->state != QP_CONNECTED)
        return;
    if (!inbound->receive)
        store_in_order(target_of(inbound) + inbound->length - TAIL_BYTES, (char *)inbound->tail, TAIL_BYTES);
    finish(qp);
}

bool target_take_bulk(struct qp *qp, struct envelope envelope, uint32_t bytes)
{
    struct inbound *inbound = &qp->inbound;
    mx_segment_t segments[MAX_SGES];
    struct region *region = nullptr;

    if (!inbound->active || !inbound->bulk || inbound->transfer.active ||
        bytes != inbound->length - tail_bytes(inbound)) {
        complain(qp);
        return false;
    }
    if (!inbound->receive && !check_access(qp, &region))
        return false;
    segments[0] = (mx_segment_t){target_of(inbound), bytes};
    inbound->transfer = (struct transfer){end_bulk, qp, region};
    receive_bulk(&inbound->transfer, envelope, segments,
                 inbound->receive ? sges_slice(inbound->receive->sges, 0, bytes, segments) : 1);
    return true;
}
