/* When the server watches the fast lanes of shared/lane.h. Watching takes a processor, so it has to pay. */
#include "emu/server/server_private.h"

#include <sched.h>

/* Long enough for a guest that slept through its last call to wake and make the next. */
#define WATCH_NS (40 * NS_PER_US)

enum {
    MAX_BACKOFF = 64
};

static bool has_call(const struct connection *connection)
{
    return connection->lane && (connection->lane->state & ~LANE_OPEN) != connection->lane_served;
}

bool lane_serve(struct connection *connection)
{
    struct lane *lane = connection->lane;

    if (!has_call(connection))
        return false;
    const struct lane_call *shared = &lane->calls[connection->lane_served / LANE_CALL % LANE_SLOTS];
    struct lane_call call;
    call.header = shared->header;
    call.in_bytes = shared->in_bytes;
    call.in_bytes = MIN(call.in_bytes, LANE_BYTES);
    memcpy(call.in, shared->in, call.in_bytes);
    connection->lane_served += LANE_CALL;
    atomic_store_explicit(&lane->served, connection->lane_served, memory_order_release);
    connection->watch.server->lanes.used = true;
    connection_answer(connection, &call.header,
                      &(struct request){.in = call.in, .in_bytes = call.in_bytes, .in_fd = -1}, true);
    return true;
}

bool lane_reply(struct lane *lane, int64_t result, const struct request *request)
{
    bool fits = request->out_bytes <= LANE_BYTES && !request->out_fd_count;

    if (fits) {
        memcpy(lane->out, request->out, request->out_bytes);
        lane->out_bytes = (uint32_t)request->out_bytes;
        lane->result = result;
    }
    return atomic_compare_exchange_strong(&lane->reply, &(uint32_t){LANE_REPLY_AWAITED},
                                          fits ? LANE_REPLY_HERE : LANE_REPLY_BY_SOCKET) &&
           fits;
}

void lane_close(struct connection *connection)
{
    if (!connection->in_lanes.data)
        return;
    /* After this no call can be posted, so those that are there are the last. */
    connection->lane->state &= ~LANE_OPEN;
    g_queue_unlink(&connection->watch.server->lanes.open, &connection->in_lanes);
    connection->in_lanes.data = nullptr;
    for (unsigned calls = 0; calls < LANE_SLOTS && lane_serve(connection); calls++)
        ;
}

static void stop_watching(struct lanes *lanes)
{
    while (lanes->open.head)
        lane_close(lanes->open.head->data);
    uv_idle_stop(&lanes->watcher);
    lanes->backoff = lanes->used ? 0 : MIN(2 * lanes->backoff + 1, MAX_BACKOFF);
    lanes->skips = lanes->backoff;
}

static void watch_lanes(uv_idle_t *watcher)
{
    struct server *server = container_of(watcher, struct server, lanes.watcher);
    struct lanes *lanes = &server->lanes;
    int cpu = sched_getcpu();

    /* A call may close connections, so the list is turned instead of walked. One call each, then the models.
     */
    for (unsigned left = lanes->open.length; left && lanes->open.head; left--) {
        struct connection *connection = g_queue_pop_head_link(&lanes->open)->data;

        g_queue_push_tail_link(&lanes->open, &connection->in_lanes);
        if (connection->lane->server_cpu != cpu)
            connection->lane->server_cpu = cpu;
        if (has_call(connection)) {
            server_sync_clock(server);
            lane_serve(connection);
        }
    }
    /* A guest that last ran on this processor is probably waiting for it. */
    if (lanes->caller_cpu == cpu || uv_hrtime() - lanes->last_call_ns > WATCH_NS)
        stop_watching(lanes);
}

void lane_note_call(struct connection *connection, const struct call_header *header, bool by_lane)
{
    struct lanes *lanes = &connection->watch.server->lanes;
    uint64_t now_ns = uv_hrtime(), quiet_ns = now_ns - lanes->last_call_ns;

    lanes->last_call_ns = now_ns;
    lanes->caller_cpu = header->cpu;
    if (!connection->lane || by_lane)
        return;
    connection->lane->socket_calls++;
    if (connection->in_lanes.data)
        return;
    if (!uv_is_active((uv_handle_t *)&lanes->watcher)) {
        if (quiet_ns > 4 * WATCH_NS || header->cpu == sched_getcpu() || (lanes->skips && lanes->skips--))
            return;
        lanes->used = false;
        uv_idle_start(&lanes->watcher, watch_lanes);
    }
    connection->in_lanes.data = connection;
    g_queue_push_tail_link(&lanes->open, &connection->in_lanes);
    connection->lane->server_cpu = sched_getcpu();
    connection->lane->state = connection->lane_served | LANE_OPEN;
}
