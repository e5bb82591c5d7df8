/* From an endpoint's command ring to the wire. */
#include "drivers/mx/mcp/state.h"

bool port_loops_back(struct lanai *card, const struct port *port, uint16_t peer, uint8_t endpoint)
{
    return peer == MAPPER_SELF &&
           (port - sram_of(card)->ports == endpoint ? port->loop_self : port->loop_host);
}

uint32_t largest_payload(struct lanai *card, uint16_t peer, bool loop_back)
{
    return lanai_max_payload(card, loop_back ? nullptr : &mapper_peer(board_mapper(card->sram), peer)->route);
}

static unsigned write_prefix(struct lanai *card, uint16_t peer, uint8_t *head)
{
    if (card->info->medium == LANAI_ETHERNET) {
        uint16_t prefix[] = {htobe16(WIRE_ETHERTYPE), htobe16(sram_of(card)->our_index_at[peer])};

        memcpy(head, prefix, sizeof prefix);
        return WIRE_ETHERNET_PREFIX_BYTES;
    }
    uint16_t type = htobe16(WIRE_MYRINET_TYPE);

    memcpy(head, &type, sizeof type);
    memcpy(head + sizeof type, card->info->mac, LANAI_MAC_BYTES);
    return WIRE_MYRINET_PREFIX_BYTES;
}

static enum counter sent_counter(uint8_t type)
{
    switch ((enum wire_type)type) {
    case WIRE_TINY:
        return COUNTER_SENT_TINY;
    case WIRE_SMALL:
        return COUNTER_SENT_SMALL;
    case WIRE_MEDIUM:
        return COUNTER_SENT_MEDIUM;
    case WIRE_RNDV:
        return COUNTER_SENT_RNDV;
    case WIRE_PULL:
        return COUNTER_SENT_PULL;
    case WIRE_PULL_REPLY:
        return COUNTER_SENT_PULL_REPLY;
    case WIRE_NOTIFY:
        return COUNTER_SENT_NOTIFY;
    case WIRE_TRUC:
        return COUNTER_SENT_ACK;
    case WIRE_CONNECT:
        return COUNTER_SENT_CONNECT;
    case WIRE_NACK_LIB:
    case WIRE_NACK_MCP:
        return COUNTER_SENT_NACK;
    case WIRE_HOST_QUERY:
    case WIRE_HOST_REPLY:
        return COUNTER_SENT_NAME;
    }
    return COUNTER_MALFORMED;
}

bool transmit(struct lanai *card, const struct departure *departure)
{
    const struct mapper *mapper = board_mapper(card->sram);
    const struct mapper_peer *peer = mapper_peer(mapper, departure->peer);
    uint8_t head[LANAI_MAX_HEAD_BYTES];
    uint8_t type = departure->body[0];

    if (!departure->loop_back && !peer->reachable) {
        count(card, COUNTER_NO_ROUTE);
        mapper_refresh(card, mapper);
    }
    /* The far card answers these itself, whether or not anybody polls it. */
    bool urgent = type == WIRE_PULL || type == WIRE_PULL_REPLY || type == WIRE_CONNECT || type < WIRE_TRUC;
    unsigned prefix_bytes = write_prefix(card, departure->peer, head);
    struct lanai_send send = {
        .route = &peer->route,
        .head = head,
        .head_bytes = prefix_bytes + departure->body_bytes,
        .payload = departure->payload,
        .unreadable = departure->unreadable,
        .flags = (urgent ? LANAI_URGENT : 0) | (departure->loop_back ? LANAI_LOOPBACK : 0),
    };

    memcpy(head + prefix_bytes, departure->body, departure->body_bytes);
    if (!lanai_can_send(card))
        return false;
    lanai_spend(card, SEND_CYCLES);
    if (!lanai_send(card, &send))
        return false;
    count(card, departure->loop_back ? COUNTER_LOOPED_BACK : COUNTER_SENT);
    count(card, sent_counter(type));
    return true;
}

bool transmit_header(struct lanai *card, uint16_t peer, bool loop_back, const struct wire_header *header)
{
    uint8_t body[WIRE_MAX_HEADER_BYTES];
    unsigned bytes = wire_encode(header, body);

    return transmit(
        card, &(struct departure){.peer = peer, .loop_back = loop_back, .body = body, .body_bytes = bytes});
}

/* The host can write anything, so the fields that index memory are read once, and checked. */
static bool obey(struct lanai *card, const struct port *port, const struct command *command, uint64_t payload)
{
    const struct mapper *mapper = board_mapper(card->sram);
    struct departure departure = {
        .peer = command->peer,
        .body = command->body,
        .body_bytes = command->body_bytes,
        .payload = {.client = port->client, .bytes = command->payload_bytes, .address = payload},
    };

    if (departure.peer >= mapper->peer_count || departure.body_bytes > sizeof command->body ||
        departure.payload.bytes > WIRE_FRAGMENT_BYTES) {
        count(card, COUNTER_MALFORMED);
        return true;
    }
    if (command->flags & COMMAND_REMAP)
        mapper_refresh(card, mapper);
    if (command->flags & COMMAND_PULL) {
        struct pull_order order = command->pull;

        pull_obey(card, port, departure.peer, &order);
        return true;
    }
    departure.loop_back = port_loops_back(card, port, departure.peer, command->body[1]);
    if (!transmit(card, &departure))
        return false;
    if (command->flags & COMMAND_RESENT)
        count(card, COUNTER_RESENT);
    return true;
}

bool run_next_command(struct lanai *card, const struct port *port)
{
    const struct endpoint_memory *memory = memory_of(card, port);
    uint32_t next = port->next_command;
    /* Pairs with command_post(). */
    uint32_t waiting = atomic_load_explicit(&memory->commands_posted, memory_order_acquire) - next;
    uint64_t payload = port->memory_address + offsetof(struct endpoint_memory, payloads) +
                       next % COMMAND_SLOTS * WIRE_FRAGMENT_BYTES;

    if (!waiting || waiting > COMMAND_SLOTS ||
        !obey(card, port, &memory->commands[next % COMMAND_SLOTS], payload))
        return false;
    *LANAI_CHANGE(card, uint32_t, &port->next_command) = next + 1;
    lanai_publish(card, &memory->commands_taken, next + 1);
    /* The library may be asleep with more to send. */
    if (waiting == COMMAND_SLOTS / 2)
        lanai_interrupt(card, port->client);
    lanai_commit(card);
    return true;
}
