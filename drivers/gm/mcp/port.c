/* A port's notices to its library, and its receive buffers: a list for each size and priority. */
#include "drivers/gm/mcp/state.h"

static struct gm_host_memory *host_memory(struct lanai *card, unsigned port)
{
    return lanai_host_memory(card, port_of(card, port)->client);
}

static struct gm_window *window_of(struct lanai *card, unsigned port)
{
    return gm_board_window(&sram_of(card)->board, port);
}

bool port_covers(struct lanai *card, unsigned port, uint64_t address, uint64_t length)
{
    return gm_pages_cover(&host_memory(card, port)->pages, address, length);
}

void port_notify(struct lanai *card, unsigned port, const struct gm_notice *notice, size_t inline_bytes)
{
    uint32_t *count = LANAI_CHANGE(card, uint32_t, &port_of(card, port)->notice_count);
    struct gm_notice_slot *slot = &host_memory(card, port)->notices[*count % GM_EVENT_SLOTS];

    lanai_spend(card, NOTICE_CYCLES);
    lanai_write_host(card, &slot->notice, notice, offsetof(struct gm_notice, data) + inline_bytes);
    lanai_publish(card, &slot->sequence, ++*count);
    lanai_interrupt(card, port_of(card, port)->client);
}

void port_complete(struct lanai *card, unsigned port, unsigned token, gm_status_t status)
{
    port_notify(
        card, port,
        &(struct gm_notice){.kind = GM_NOTICE_SENT, .token = (uint8_t)token, .status = (uint8_t)status}, 0);
}

static void tell_starved(struct lanai *card, unsigned port)
{
    struct starved *starved = LANAI_CHANGE(card, struct starved, &port_of(card, port)->starved);

    for (unsigned i = 0; i < starved->count; i++)
        link_send(card, starved->nodes[i], (struct header){.subtype = SUBTYPE_READY}, nullptr,
                  (struct lanai_dma){});
    starved->count = 0;
    for (int priority = 0; priority < GM_NUM_PRIORITIES; priority++)
        window_of(card, port)->wanted_sizes[priority] = 0;
}

void port_return_buffer(struct lanai *card, unsigned port, unsigned buffer)
{
    const struct port *state = port_of(card, port);
    const struct buffer *returned = &state->buffers[buffer];
    struct list *list = LANAI_CHANGE(card, struct list, &state->free[returned->priority][returned->size]);

    *LANAI_CHANGE(card, uint16_t, &returned->next) = 0;
    if (list->head)
        *LANAI_CHANGE(card, uint16_t, &state->buffers[list->tail].next) = (uint16_t)buffer;
    else
        list->head = (uint16_t)buffer;
    list->tail = (uint16_t)buffer;
    if (window_of(card, port)->wanted_sizes[returned->priority] >> returned->size & 1)
        tell_starved(card, port);
}

void port_take_provisions(struct lanai *card, unsigned port)
{
    const struct port *state = port_of(card, port);
    const struct gm_window *window = window_of(card, port);

    for (int taken = 0; taken < GM_BUFFER_SLOTS && state->provisions_taken != window->provision_count;
         taken++) {
        uint32_t position = (*LANAI_CHANGE(card, uint32_t, &state->provisions_taken))++;
        struct gm_provision given = window->provisions[position % GM_BUFFER_SLOTS];

        /* The slot is free, so its old bytes need no saving. */
        *(struct buffer *)&state->buffers[given.buffer + 1] =
            (struct buffer){given.address, 0, given.size % GM_SIZES, given.priority % GM_NUM_PRIORITIES};
        port_return_buffer(card, port, given.buffer + 1U);
        lanai_commit(card);
    }
}

static void note_starved(struct lanai *card, unsigned port, unsigned node)
{
    struct starved *starved = LANAI_CHANGE(card, struct starved, &port_of(card, port)->starved);

    for (unsigned i = 0; i < starved->count; i++)
        if (starved->nodes[i] == node)
            return;
    if (starved->count < STARVED_NODES)
        starved->nodes[starved->count++] = (uint16_t)node;
}

unsigned port_take_buffer(struct lanai *card, unsigned port, unsigned size, unsigned priority, unsigned node)
{
    const struct port *state = port_of(card, port);
    const struct list *list = &state->free[priority][size];

    if (!list->head)
        port_take_provisions(card, port);
    if (!list->head && node) {
        /* Pairs with the library, which adds a buffer and then looks at this word. */
        window_of(card, port)->wanted_sizes[priority] |= UINT32_C(1) << size;
        port_take_provisions(card, port);
        if (!list->head)
            note_starved(card, port, node);
    }
    unsigned buffer = list->head;
    if (buffer)
        LANAI_CHANGE(card, struct list, list)->head = state->buffers[buffer].next;
    return buffer;
}
