/* Receiving large messages. The card pulls each contiguous piece of the receive's segments by itself. */
#include "drivers/mx/endpoint.h"

static_assert(PULL_HANDLES == 32, "the handles in use are the bits of a word");

enum {
    SERIAL_MASK = (1 << 24) - 1
};

static void conclude(struct request *request, mx_status_code_t code)
{
    struct partner *partner = request->partner;
    struct request *notify = send_new(partner, REQUEST_NOTIFY, nullptr, 0, request->position);

    notify->window = request->window;
    send_enqueue(notify);
    TAILQ_REMOVE(&partner->pulls, request, link);
    receive_finish(request, code);
}

static void start_piece(struct partner *partner, const struct request *request)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    mx_segment_t piece = request_piece(request, request->position);
    unsigned handle = __builtin_ctz(~endpoint->pull_handles);

    endpoint->pull_handles |= 1U << handle;
    endpoint->pullers[handle] = partner;
    partner->pulling = partner->fetching.moved = true;
    partner->order = (struct pull_order){
        .address = (uintptr_t)piece.segment_ptr,
        .start = request->position,
        .end = request->position + MIN(piece.segment_length, request->status.xfer_length - request->position),
        .session = partner->session,
        .serial = ++endpoint->pull_serials[handle] & SERIAL_MASK,
        .window = request->window,
        .tag = request->tag,
        .handle = handle,
        .endpoint = partner->id,
    };
    command_pull(partner, 0);
}

void pull_advance(struct partner *partner)
{
    for (struct request *request; !partner->pulling && (request = TAILQ_FIRST(&partner->pulls));) {
        partner_note_timeout(partner, request->timeout_ns);
        if (request->position == request->status.xfer_length)
            conclude(request, MX_STATUS_SUCCESS);
        else if (~partner->endpoint->pull_handles)
            start_piece(partner, request);
        else
            return; /* The timers come back to it. */
    }
}

void pull_enqueue(struct request *request)
{
    TAILQ_INSERT_TAIL(&request->partner->pulls, request, link);
    pull_advance(request->partner);
}

static void release_handle(struct partner *partner)
{
    partner->endpoint->pull_handles &= ~(1U << partner->order.handle);
    partner->pulling = false;
}

static void end_piece(struct partner *partner, mx_status_code_t code)
{
    struct request *request = TAILQ_FIRST(&partner->pulls);

    release_handle(partner);
    if (code == MX_STATUS_SUCCESS) {
        hal_mark_written((void *)(uintptr_t)partner->order.address,
                         partner->order.end - partner->order.start);
        request->position = partner->order.end;
    } else if (code == MX_STATUS_ABORTED || code == MX_STATUS_BAD_RDMAWIN) {
        hal_lanai_report(partner->endpoint->lanai,
                         "MX endpoint %u: a message of %u bytes failed: %s (%d): "
                         "its memory is gone at one end",
                         partner->endpoint->id, request->status.msg_length, mx_strstatus(code), code);
        conclude(request, code);
    } else {
        partner_fail(partner, code);
    }
    pull_advance(partner);
}

bool pulls_poll(struct mx_endpoint *endpoint)
{
    bool ended = false;

    for (uint32_t handles = endpoint->pull_handles; handles; handles &= handles - 1) {
        unsigned handle = __builtin_ctz(handles);
        struct partner *partner = endpoint->pullers[handle];
        /* Pairs with the MCP's finish(). */
        uint32_t outcome =
            atomic_load_explicit(&endpoint->memory->pulls[handle].outcome, memory_order_acquire);

        if (outcome >> 8 == partner->order.serial) {
            end_piece(partner, (uint8_t)outcome);
            ended = true;
        }
    }
    return ended;
}

void pull_abort(struct partner *partner)
{
    if (!partner->pulling)
        return;
    board_control(partner->endpoint->lanai,
                  &(struct control){.op = CONTROL_ABORT_PULL, .pull = partner->order});
    release_handle(partner);
}
