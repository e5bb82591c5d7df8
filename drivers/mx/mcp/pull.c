/*
 * The receiving side of a large message. Frames land strictly in order: at a gap the pull goes back and asks
 * again. On a clean route it asks for everything at once, with a block length of 0, and is sent bursts.
 */
#include "drivers/mx/mcp/state.h"

enum {
    BLOCKS_IN_FLIGHT = 4
};

static void finish(struct lanai *card, const struct port *port, const struct pull *pull,
                   mx_status_code_t code)
{
    *LANAI_CHANGE(card, bool, &pull->active) = false;
    lanai_publish(card, &memory_of(card, port)->pulls[pull->order.handle].outcome,
                  pull->order.serial << 8 | code);
    lanai_interrupt(card, port->client);
}

void pull_request_more(struct lanai *card, const struct port *port, const struct pull *pull)
{
    const struct pull_order *order = &pull->order;
    uint8_t id = port - sram_of(card)->ports;

    while (pull->active && pull->requested < order->end &&
           pull->requested - pull->next <= (BLOCKS_IN_FLIGHT - 1) * WIRE_PULL_BLOCK_BYTES) {
        bool loop_back = port_loops_back(card, port, pull->peer, order->endpoint);
        bool burst = !pull->attempt && largest_payload(card, pull->peer, loop_back) > LANAI_MTU;
        uint32_t bytes =
            MIN(order->end - pull->requested, burst ? LANAI_MAX_BURST_BYTES : WIRE_PULL_BLOCK_BYTES);
        struct wire_header request = {
            .type = WIRE_PULL,
            .dst_endpoint = order->endpoint,
            .src_endpoint = id,
            .src_generation = (uint8_t)port->session,
            .session = order->session,
            .total_length = order->end,
            .rdma_id = (uint8_t)order->window,
            .rdma_seqnum = order->window >> 8,
            .rdma_offset = order->tag,
            .pull_handle = ((uint32_t)(uint8_t)port->session << 8 | id) << 8 | order->handle,
            .magic = order->serial << 8 | pull->attempt,
            .first_frame_offset = pull->requested % WIRE_FRAGMENT_BYTES,
            .frame_length = burst ? 0 : bytes,
            .frame_index = pull->requested / WIRE_FRAGMENT_BYTES,
        };

        if (!transmit_header(card, pull->peer, loop_back, &request))
            return;
        *LANAI_CHANGE(card, uint32_t, &pull->requested) += bytes;
    }
}

static void go_back(struct lanai *card, const struct pull *pull)
{
    struct pull *changed = LANAI_CHANGE(card, struct pull, pull);

    changed->requested = pull->next;
    changed->attempt = pull->attempt % UINT8_MAX + 1;
    count(card, COUNTER_PULL_RETRIES);
}

void pull_obey(struct lanai *card, const struct port *port, uint16_t peer, const struct pull_order *order)
{
    if (order->handle >= PULL_HANDLES || order->start >= order->end) {
        count(card, COUNTER_MALFORMED);
        return;
    }
    const struct pull *pull = &port->pulls[order->handle];
    int32_t newer = (int32_t)((order->serial - pull->order.serial) << 8);

    if (newer > 0)
        *LANAI_CHANGE(card, struct pull, pull) = (struct pull){
            .order = *order, .next = order->start, .requested = order->start, .peer = peer, .active = true};
    else if (!newer && pull->active)
        go_back(card, pull);
    pull_request_more(card, port, pull);
}

static const struct pull *find_pull(struct lanai *card, const struct arrival *arrival,
                                    const struct port **port)
{
    uint32_t name = arrival->header.pull_handle;
    uint8_t handle = name, id = name >> 8, generation = name >> 16;

    if (handle >= PULL_HANDLES || port_refusal(card, id, nullptr))
        return nullptr;
    *port = &sram_of(card)->ports[id];
    const struct pull *pull = &(*port)->pulls[handle];
    bool current = pull->active && pull->peer == arrival->peer && generation == (uint8_t)(*port)->session &&
                   pull->order.serial == arrival->header.magic >> 8;

    return current ? pull : nullptr;
}

void pull_take_reply(struct lanai *card, const struct arrival *arrival)
{
    const struct lanai_packet *packet = arrival->packet;
    const struct wire_header *header = &arrival->header;
    const struct port *port;
    const struct pull *pull = find_pull(card, arrival, &port);
    uint32_t data_offset = arrival->body - packet->bytes + arrival->header_bytes;
    uint32_t bytes = header->frame_length ? header->frame_length : packet->length - data_offset;

    if (!pull || header->offset != pull->next || bytes > pull->order.end - pull->next) {
        count(card, COUNTER_STALE_PULL_REPLY);
        if (pull && header->offset > pull->next && (uint8_t)header->magic == pull->attempt) {
            go_back(card, pull);
            pull_request_more(card, port, pull);
        }
        return;
    }
    struct lanai_dma to = {port->client, bytes, pull->order.address + (pull->next - pull->order.start)};

    if (!lanai_dma_to_host(card, &to, packet, data_offset)) {
        count(card, COUNTER_DMA_FAULTS);
        finish(card, port, pull, MX_STATUS_ABORTED);
        return;
    }
    struct pull *changed = LANAI_CHANGE(card, struct pull, pull);

    changed->next += bytes;
    changed->requested = MAX(pull->requested, pull->next);
    if (pull->next == pull->order.end) {
        finish(card, port, pull, MX_STATUS_SUCCESS);
        return;
    }
    lanai_publish(card, &memory_of(card, port)->pulls[pull->order.handle].position, pull->next);
    pull_request_more(card, port, pull);
}

void pull_take_nack(struct lanai *card, const struct arrival *arrival)
{
    const struct port *port;
    const struct pull *pull = find_pull(card, arrival, &port);

    if (pull)
        finish(card, port, pull, nack_status(arrival->header.status));
}
