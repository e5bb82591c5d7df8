/*
 * A large fabric does not fit in the cache, and an event follows a chain of pointers. So each link of those
 * chains is fetched for a whole chunk of events at a time, and the misses overlap. Nothing here has any other
 * effect, and a wrong guess costs only time.
 */
#include "fabric/ib/timed.h"

enum {
    LINE_BYTES = 64
};

static void prefetch_lines(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += LINE_BYTES)
        __builtin_prefetch((const char *)start + at);
}

static void prefetch_subjects(const struct timed *timed, const struct wheel_chunk *chunk)
{
    for (const struct event *event = chunk->events; event < chunk->events + chunk->count; event++) {
        if (event->packet) {
            __builtin_prefetch(event->packet);
            __builtin_prefetch(&timed->fabric->ports[event->port]);
        } else {
            __builtin_prefetch(&timed->wires[event->port]);
        }
    }
}

/* The first link of the next chunk's chains can come in while this chunk runs. */
static void look_ahead(struct timed *timed, const struct wheel_chunk *chunk)
{
    const struct wheel_chunk *next = chunk->next ? chunk->next : wheel_peek(&timed->wheel, timed->now_ns + 1);

    timed->prefetched = next;
    if (!next)
        return;
    prefetch_subjects(timed, next);
    next = next->next ? next->next : wheel_peek(&timed->wheel, timed->now_ns + (chunk->next ? 1 : 2));
    if (next)
        prefetch_lines(next, sizeof(*next));
}

void prefetch_events(struct timed *timed, const struct wheel_chunk *chunk)
{
    const struct fabric *fabric = timed->fabric;
    struct endpoint *adapters = fabric->endpoints[ENDPOINT_DATA];
    const struct event *end = chunk->events + chunk->count;
    const struct packet *delivered[WHEEL_CHUNK_EVENTS];
    struct {
        const uint8_t *entry;
        uint32_t first_port;
    } routed[WHEEL_CHUNK_EVENTS];
    unsigned delivered_count = 0, routed_count = 0;

    if (chunk != timed->prefetched)
        prefetch_subjects(timed, chunk);
    for (const struct event *event = chunk->events; event < end; event++) {
        if (event->kind != EVENT_ARRIVAL) {
            const struct packet *head = timed->wires[event->port].first_lane.queue.head;

            /* Even a prefetch of nullptr walks the page tables. */
            __builtin_prefetch(head ? (const void *)head : event);
            continue;
        }
        const struct node_info *node = node_of(fabric, event->port);
        unsigned lid = event->packet->headers.dlid;

        if (!node->is_switch && adapters && adapters->expect) {
            prefetch_lines(event->packet, sizeof(struct packet));
            adapters->expect(adapters, delivered[delivered_count++] = event->packet, 0);
        } else if (lid < node->switch_info.linear_entries) {
            routed[routed_count].entry = arena_at(fabric->arena, node->switch_info.linear_table + lid);
            routed[routed_count].first_port = node->first_port;
            __builtin_prefetch(routed[routed_count++].entry);
        }
    }
    for (unsigned i = 0; i < routed_count; i++) {
        uint32_t port = MIN(routed[i].first_port + *routed[i].entry, fabric->state->port_count);

        __builtin_prefetch(&fabric->ports[port]);
        __builtin_prefetch(&timed->wires[port]);
    }
    for (unsigned i = 0; i < delivered_count; i++)
        adapters->expect(adapters, delivered[i], 1);
    look_ahead(timed, chunk);
}
