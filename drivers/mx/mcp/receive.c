/* From the wire to an endpoint's event ring. */
#include "drivers/mx/mcp/state.h"

enum wire_nack_reason port_refusal(struct lanai *card, uint8_t endpoint, const uint32_t *session)
{
    if (endpoint >= MX_ENDPOINTS)
        return WIRE_NACK_BAD_ENDPOINT;
    const struct port *port = &sram_of(card)->ports[endpoint];

    if (!port->open)
        return WIRE_NACK_CLOSED;
    return session && *session != port->session ? WIRE_NACK_BAD_SESSION : 0;
}

static bool has_room(const struct event_cursor *cursor, uint32_t data_end)
{
    return cursor->next_event - cursor->events_taken < EVENT_SLOTS &&
           data_end - cursor->data_taken <= EVENT_DATA_BYTES;
}

static void post_event(struct lanai *card, const struct port *port, const struct arrival *arrival)
{
    struct endpoint_memory *memory = memory_of(card, port);
    struct event_cursor *cursor = LANAI_CHANGE(card, struct event_cursor, &port->cursor);
    uint32_t data_bytes = wire_data_bytes(&arrival->header);
    struct event event = {.peer = arrival->peer, .length = arrival->header_bytes + data_bytes};
    bool fits = event.length <= sizeof event.body;
    uint32_t start = cursor->next_data;

    if (!fits && start % EVENT_DATA_BYTES + data_bytes > EVENT_DATA_BYTES)
        start += EVENT_DATA_BYTES - start % EVENT_DATA_BYTES;
    uint32_t end = fits ? start : start + roundup(data_bytes, CACHE_LINE_BYTES);

    if (!has_room(cursor, end)) {
        /* Pairs with take_event(). */
        cursor->events_taken = atomic_load_explicit(&memory->events_taken, memory_order_acquire);
        cursor->data_taken = atomic_load_explicit(&memory->data_taken, memory_order_acquire);
        if (!has_room(cursor, end)) {
            count(card, COUNTER_EVENT_QUEUE_FULL);
            return;
        }
    }
    memcpy(event.body, arrival->body, fits ? event.length : arrival->header_bytes);
    if (!fits) {
        event.data_start = start;
        event.data_end = end;
        lanai_write_host(card, &memory->event_data[start % EVENT_DATA_BYTES],
                         arrival->body + arrival->header_bytes, data_bytes);
    }
    struct event *slot = &memory->events[cursor->next_event % EVENT_SLOTS];

    lanai_write_host(card, slot, &event, offsetof(struct event, stamp));
    cursor->next_data = end;
    lanai_publish(card, &slot->stamp, ++cursor->next_event);
    lanai_interrupt(card, port->client);
}

static void take_for_library(struct lanai *card, const struct arrival *arrival)
{
    const struct wire_header *header = &arrival->header;
    bool has_session = header->type != WIRE_CONNECT && header->type != WIRE_NACK_LIB;
    enum wire_nack_reason refusal =
        port_refusal(card, header->dst_endpoint, has_session ? &header->session : nullptr);
    bool awaits_answer = header->type == WIRE_TRUC ? header->wish == WIRE_WISH_ANSWER
                                                   : header->type != WIRE_NACK_LIB && !header->is_reply;

    if (header->type == WIRE_CONNECT)
        *LANAI_CHANGE(card, uint16_t, &sram_of(card)->our_index_at[arrival->peer]) = header->peer_index;
    if (!refusal) {
        post_event(card, &sram_of(card)->ports[header->dst_endpoint], arrival);
    } else if (awaits_answer) {
        struct wire_header nack = wire_nack(header, refusal);

        nack.peer_index = arrival->peer;
        transmit_header(card, arrival->peer, arrival->peer == MAPPER_SELF, &nack);
    }
}

static void answer_host_query(struct lanai *card, const struct arrival *arrival)
{
    const char *name = sram_of(card)->name;
    uint8_t body[WIRE_MAX_HEADER_BYTES + MX_MAX_HOSTNAME_LEN];
    struct wire_header reply = arrival->header;

    reply.type = WIRE_HOST_REPLY;
    reply.short_length = strlen(name) + 1;
    unsigned header_bytes = wire_encode(&reply, body);

    memcpy(body + header_bytes, name, reply.short_length);
    transmit(card, &(struct departure){.peer = arrival->peer,
                                       .loop_back = arrival->peer == MAPPER_SELF,
                                       .body = body,
                                       .body_bytes = header_bytes + reply.short_length});
}

static void take_host_reply(struct lanai *card, const struct arrival *arrival)
{
    uint32_t client = arrival->header.magic;

    if (client >= LANAI_MAX_CLIENTS || !sram_of(card)->asks_names[client])
        return;
    struct name_memory *names = lanai_host_memory(card, client);

    if (names->peers[arrival->peer].answered)
        return;
    lanai_write_host(card, names->peers[arrival->peer].name, arrival->body + arrival->header_bytes,
                     MIN(arrival->header.short_length, MX_MAX_HOSTNAME_LEN - 1));
    lanai_publish(card, &names->peers[arrival->peer].answered, true);
    lanai_interrupt(card, client);
}

static void dispatch(struct lanai *card, const struct arrival *arrival)
{
    switch ((enum wire_type)arrival->header.type) {
    case WIRE_NACK_LIB:
        count(card, COUNTER_RECEIVED_NACK);
        take_for_library(card, arrival);
        break;
    case WIRE_TINY:
    case WIRE_SMALL:
    case WIRE_MEDIUM:
    case WIRE_RNDV:
    case WIRE_NOTIFY:
    case WIRE_TRUC:
    case WIRE_CONNECT:
        take_for_library(card, arrival);
        break;
    case WIRE_PULL:
        reply_take_pull(card, arrival);
        break;
    case WIRE_PULL_REPLY:
        pull_take_reply(card, arrival);
        break;
    case WIRE_NACK_MCP:
        count(card, COUNTER_RECEIVED_NACK);
        pull_take_nack(card, arrival);
        break;
    case WIRE_HOST_QUERY:
        answer_host_query(card, arrival);
        break;
    case WIRE_HOST_REPLY:
        take_host_reply(card, arrival);
        break;
    }
}

static bool is_intact(struct lanai *card, const struct lanai_packet *packet)
{
    switch (packet->status) {
    case LANAI_PACKET_GOOD:
        return true;
    case LANAI_PACKET_BAD_CRC8:
        count(card, COUNTER_BAD_CRC8);
        break;
    case LANAI_PACKET_BAD_CRC32:
        count(card, COUNTER_BAD_CRC32);
        break;
    case LANAI_PACKET_UNSTRIPPED_ROUTE:
        count(card, COUNTER_UNSTRIPPED_ROUTE);
        break;
    }
    return false;
}

void receive_packet(struct lanai *card, const struct lanai_packet *packet)
{
    const struct mapper *mapper = board_mapper(card->sram);
    bool ethernet = card->info->medium == LANAI_ETHERNET;
    unsigned prefix_bytes = ethernet ? WIRE_ETHERNET_PREFIX_BYTES : WIRE_MYRINET_PREFIX_BYTES;
    struct arrival arrival;

    if (!is_intact(card, packet))
        return;
    if (packet->present < prefix_bytes ||
        (packet->bytes[0] << 8 | packet->bytes[1]) != (ethernet ? WIRE_ETHERTYPE : WIRE_MYRINET_TYPE)) {
        if (!mapper_receive(card, mapper, packet))
            count(card, COUNTER_MALFORMED);
        return;
    }
    lanai_spend(card, RECEIVE_CYCLES);
    count(card, COUNTER_RECEIVED);
    arrival.packet = packet;
    arrival.body = packet->bytes + prefix_bytes;
    arrival.header_bytes = wire_decode(&arrival.header, arrival.body, packet->present - prefix_bytes);
    uint32_t peer = mapper_find(mapper, ethernet ? packet->source : packet->bytes + sizeof(uint16_t));

    if (!arrival.header_bytes) {
        count(card, COUNTER_MALFORMED);
    } else if (peer == MAPPER_NO_PEER) {
        count(card, COUNTER_UNKNOWN_PEER);
        mapper_refresh(card, mapper);
    } else {
        arrival.peer = peer;
        dispatch(card, &arrival);
    }
}
