/* A thread's side of its fast lane: see emu/server/shared/lane.h. */
#include "emu/guest/lane.h"

#include <string.h>

/* What sleeping and being woken would cost. */
enum {
    SPIN_NS = 20000
};

bool lane_post(struct lane *lane, uint32_t socket_calls, const struct call_header *header,
               const struct guest_call *call)
{
    uint32_t state = lane->state;

    if (!(state & LANE_OPEN) || lane->socket_calls != socket_calls || call->in_fd ||
        call->in_bytes > LANE_BYTES || state - lane->served >= LANE_SLOTS * LANE_CALL)
        return false;
    struct lane_call *slot = &lane->calls[state / LANE_CALL % LANE_SLOTS];
    slot->header = *header;
    slot->in_bytes = (uint32_t)call->in_bytes;
    if (call->in_bytes)
        memcpy(slot->in, call->in, call->in_bytes);
    atomic_store_explicit(&lane->reply, LANE_REPLY_AWAITED, memory_order_relaxed);
    return atomic_compare_exchange_strong(&lane->state, &state, state + LANE_CALL);
}

bool lane_await(struct lane *lane, int cpu, struct guest_call *call, int64_t *result)
{
    uint64_t start_ns = guest_now_ns();
    uint32_t reply = LANE_REPLY_AWAITED;

    while (lane->reply == LANE_REPLY_AWAITED && lane->server_cpu != cpu &&
           guest_now_ns() - start_ns < SPIN_NS)
        ;
    if (atomic_compare_exchange_strong(&lane->reply, &reply, LANE_REPLY_BY_SOCKET) ||
        reply != LANE_REPLY_HERE)
        return false;
    call->out_bytes = lane->out_bytes < call->out_capacity ? lane->out_bytes : call->out_capacity;
    if (call->out_bytes)
        memcpy(call->out, lane->out, call->out_bytes);
    *result = lane->result;
    return true;
}
