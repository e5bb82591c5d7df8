/* The table that tells the card which memory a peer may pull. */
#include "drivers/mx/endpoint.h"

bool windows_have_room(const struct mx_endpoint *endpoint, uint32_t segment_count)
{
    return endpoint->windows_in_use + MAX(segment_count, 1) < WINDOW_SLOTS;
}

static uint16_t take_slot(struct mx_endpoint *endpoint)
{
    uint16_t slot = endpoint->free_window;

    endpoint->windows_in_use++;
    if (!slot)
        return endpoint->fresh_window++;
    endpoint->free_window = endpoint->memory->windows[slot].next;
    return slot;
}

void window_open(struct request *request, const mx_segment_t *segments, uint32_t count)
{
    struct mx_endpoint *endpoint = request->partner->endpoint;
    struct window *windows = endpoint->memory->windows;
    uint16_t first = 0;

    /* An empty message needs a slot too: its NOTIFY names it by that. */
    for (uint32_t i = MAX(count, 1); i--;) {
        uint16_t slot = take_slot(endpoint);

        windows[slot].address = count ? (uintptr_t)segments[i].segment_ptr : 0;
        windows[slot].length = count ? segments[i].segment_length : 0;
        windows[slot].peer = request->partner->peer;
        windows[slot].next = first;
        first = slot;
    }
    endpoint->last_tag = endpoint->last_tag % UINT16_MAX + 1;
    endpoint->window_owners[first] = request;
    request->window = first;
    request->tag = endpoint->last_tag;
    /* Pairs with the MCP's locate(). */
    atomic_store_explicit(&windows[first].tag, request->tag, memory_order_release);
}

void window_close(struct request *request)
{
    struct mx_endpoint *endpoint = request->partner->endpoint;
    struct window *windows = endpoint->memory->windows;

    atomic_store_explicit(&windows[request->window].tag, 0, memory_order_release);
    endpoint->window_owners[request->window] = nullptr;
    for (uint16_t slot = request->window, next; slot; slot = next) {
        next = windows[slot].next;
        windows[slot].next = endpoint->free_window;
        endpoint->free_window = slot;
        endpoint->windows_in_use--;
    }
}
