/* The sending half of a connection. A token takes one sequence number for each packet's worth of its data. */
#include "drivers/gm/mcp/state.h"

#include <sys/param.h>

enum {
    WINDOW_PACKETS = 32,
    /* Bursts need a wider one, which must stay under half the range of the wire's 16 bits. */
    BURST_WINDOW_PACKETS = 2048,
    /* One acknowledgement may complete them all in one transaction. */
    MAX_FLYING_TOKENS = 48,
};

static uint32_t data_length(const struct token *token)
{
    bool none =
        token->command.kind == GM_COMMAND_GET || (token->command.kind == GM_COMMAND_REPLY && token->bogus);

    return none ? 0 : token->command.length;
}

static uint32_t end_sequence(const struct token *token)
{
    return token->first_sequence + packets_for(data_length(token));
}

static bool is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

void sender_enqueue(struct lanai *card, unsigned token)
{
    unsigned node = token_of(card, token)->command.node;
    struct sender *sender = change_sender(card, node);

    if (!sender->started) {
        /* Unlike the one that the peer may remember from before this MCP was loaded. */
        sender->session = (uint16_t)(sram_of(card)->reset_ns * UINT64_C(0x9e3779b97f4a7c15) >> 48);
        sender->started = true;
    }
    tokens_append(card, &sender->queued, token);
    retry_watch(card, node);
}

static bool may_go(const struct lanai *card, const struct token *token)
{
    const struct connection *connection = connection_of(card, token->command.node);

    return token->command.kind == GM_COMMAND_REPLY ||
           !((connection->frozen[token->port] | connection->starving.streams[token->port]) >>
                 token->command.subport &
             1);
}

/* Gives sequence numbers to the oldest token whose stream is free to go. */
static bool number_next(struct lanai *card, struct sender *sender)
{
    unsigned previous = 0, token = sender->queued.head;

    for (; token && !may_go(card, token_of(card, token)); token = token_of(card, token)->next)
        previous = token;
    if (!token || sender->flying_count == MAX_FLYING_TOKENS)
        return false;
    tokens_remove(card, &sender->queued, previous, token);
    tokens_append(card, &sender->flying, token);
    *LANAI_CHANGE(card, uint32_t, &token_of(card, token)->first_sequence) = sender->numbered;
    sender->numbered = end_sequence(token_of(card, token));
    sender->flying_count++;
    sender->cursor = (uint16_t)token;
    return true;
}

static uint16_t message_subtype(const struct gm_command *command, uint32_t offset, uint32_t length)
{
    bool last = offset + length == command->length;

    if (offset)
        return last ? SUBTYPE_LAST : SUBTYPE_MIDDLE;
    return (uint16_t)((last ? SUBTYPE_WHOLE : SUBTYPE_FIRST) + command->size);
}

static void transmit(struct lanai *card, struct sender *sender, uint32_t max_payload)
{
    const struct token *token = token_of(card, sender->cursor);
    const struct gm_command *command = &token->command;
    uint32_t offset = (sender->next - token->first_sequence) * GM_MTU;
    struct lanai_dma payload = {port_of(card, token->port)->client,
                                MIN(data_length(token) - offset, token->bogus ? GM_MTU : max_payload),
                                token->bogus ? 0 : command->address + offset};
    struct header header = {.session = sender->session,
                            .sequence = (uint16_t)sender->next,
                            .target_subport = command->subport,
                            .sender_subport = (uint8_t)(token->port * 2 + command->subport % 2)};
    struct extension extension = {command->remote + offset, command->length};

    if (command->kind == GM_COMMAND_SEND) {
        header.subtype = message_subtype(command, offset, payload.bytes);
    } else if (command->kind == GM_COMMAND_PUT) {
        header.subtype = SUBTYPE_PUT;
    } else if (command->kind == GM_COMMAND_GET) {
        header.subtype = SUBTYPE_GET;
        extension.cookie = (uint32_t)token->serial << 16 | sender->cursor;
    } else {
        header.subtype = SUBTYPE_GOT;
        extension = (struct extension){offset, token->bogus ? GET_FAILED : command->length,
                                       (uint32_t)command->remote};
    }
    lanai_spend(card, TRANSMIT_CYCLES);
    link_send(card, command->node, header, command->kind == GM_COMMAND_SEND ? nullptr : &extension, payload);
    if (is_before(sender->next, sender->sent))
        COUNT(card, resend_cnt);
    sender->next += packets_for(payload.bytes);
    if (is_before(sender->sent, sender->next))
        sender->sent = sender->next;
    if (sender->next == end_sequence(token))
        sender->cursor = token->next;
}

static bool send_one(struct lanai *card, unsigned node)
{
    const struct sender *seen = &connection_of(card, node)->sender;

    if (!(seen->closing ? seen->close_due : seen->cursor || seen->queued.head) || !lanai_can_send(card))
        return false;
    struct sender *sender = change_sender(card, node);
    if (sender->closing) {
        sender->close_due = false;
        link_send(card, node, (struct header){.subtype = SUBTYPE_CLOSE, .session = sender->session}, nullptr,
                  (struct lanai_dma){});
        return false;
    }
    if (!sender->cursor && !number_next(card, sender))
        return false;
    uint32_t outstanding = sender->next - sender->acknowledged;
    bool small = outstanding < WINDOW_PACKETS && data_length(token_of(card, sender->cursor)) <= GM_MTU;
    uint32_t max_payload = small ? GM_MTU : link_max_payload(card, node);
    if (outstanding >= (max_payload > GM_MTU ? BURST_WINDOW_PACKETS : WINDOW_PACKETS))
        return false;
    transmit(card, sender, max_payload);
    return true;
}

void sender_pump(struct lanai *card, unsigned node)
{
    while (send_one(card, node))
        lanai_commit(card);
    lanai_commit(card);
}

void sender_wake(struct lanai *card, unsigned node)
{
    *LANAI_CHANGE(card, struct starving, &connection_of(card, node)->starving) = (struct starving){};
    sender_pump(card, node);
}

void sender_go_back(struct sender *sender)
{
    sender->next = sender->acknowledged;
    sender->cursor = sender->flying.head;
}

static unsigned land_oldest(struct lanai *card, struct sender *sender)
{
    unsigned token = sender->flying.head;

    tokens_remove(card, &sender->flying, 0, token);
    sender->flying_count--;
    return token;
}

static void acknowledge(struct lanai *card, struct sender *sender, uint32_t sequence)
{
    sender->heard |= sequence != sender->acknowledged;
    sender->acknowledged = sequence;
    while (sender->flying.head && !is_before(sequence, end_sequence(token_of(card, sender->flying.head)))) {
        unsigned token = land_oldest(card, sender);
        const struct token *landed = token_of(card, token);

        if (landed->command.kind == GM_COMMAND_GET && !landed->answered)
            tokens_append(card, &sender->getting, token);
        else
            token_finish(card, token, (gm_status_t)landed->status);
    }
    const struct token *oldest = token_of(card, sender->flying.head);
    if (oldest->starved && is_before(oldest->first_sequence, sequence))
        change_token(card, sender->flying.head)->starved = false;
    if (is_before(sender->next, sequence))
        sender_go_back(sender);
}

/* What was flying goes back to the front of the queue, to be sent from its start. */
static void start_session(struct lanai *card, struct sender *sender, uint16_t session)
{
    struct list queued = sender->queued;

    if (sender->flying.head) {
        change_token(card, sender->flying.tail)->next = queued.head;
        queued = (struct list){sender->flying.head, queued.head ? queued.tail : sender->flying.tail};
    }
    *sender = (struct sender){queued, .getting = sender->getting, .session = session, .started = true,
                              .heard = true};
}

static void take_refusal(struct lanai *card, struct sender *sender, unsigned subtype)
{
    const struct token *refused = token_of(card, sender->flying.head);

    /* The token that it refused may have been taken away since. */
    if (!sender->flying.head || is_before(sender->acknowledged, refused->first_sequence))
        return;
    if (subtype == SUBTYPE_NACK_NO_BUFFER) {
        change_token(card, sender->flying.head)->starved = true;
        *LANAI_CHANGE(card, uint32_t,
                      &connection_of(card, refused->command.node)->starving.streams[refused->port]) |=
            UINT32_C(1) << refused->command.subport;
    } else if (subtype == SUBTYPE_NACK_DOWN) {
        COUNT(card, nack_down_recv_cnt);
        token_finish(card, land_oldest(card, sender), GM_SEND_TARGET_PORT_CLOSED);
    } else if (subtype == SUBTYPE_NACK_REJECT) {
        token_finish(card, land_oldest(card, sender), GM_SEND_REJECTED);
    }
}

void sender_take_answer(struct lanai *card, const struct arrival *answer)
{
    const struct header *header = &answer->header;
    struct sender *sender = change_sender(card, answer->node);
    uint32_t sequence = sender->acknowledged + (uint32_t)(int16_t)(header->sequence - sender->acknowledged);
    bool in_window = sequence - sender->acknowledged <= sender->sent - sender->acknowledged;

    lanai_spend(card, ANSWER_CYCLES);
    if (!sender->started || header->session != sender->session)
        return;
    if (header->subtype != SUBTYPE_ACK)
        COUNT(card, nack_received_cnt);
    if (header->subtype == SUBTYPE_NACK_OPEN) {
        start_session(card, sender, header->sequence + 1);
    } else if (header->subtype == SUBTYPE_ACK || header->subtype == SUBTYPE_NACK) {
        if (in_window)
            acknowledge(card, sender, sequence);
        if (in_window && header->subtype == SUBTYPE_NACK)
            sender_go_back(sender);
        /* An answer that was overtaken, or a receiver that has been reset: closing is right for both. */
        if (!in_window && !header->sequence && !sender->closing)
            sender->closing = sender->close_due = true;
    } else {
        if (in_window) {
            acknowledge(card, sender, sequence);
            take_refusal(card, sender, header->subtype);
        }
        start_session(card, sender, sender->session + 1);
    }
    sender_pump(card, answer->node);
}

static void end_get(struct lanai *card, unsigned token, gm_status_t status)
{
    struct token *get = change_token(card, token);
    struct sender *sender = change_sender(card, get->command.node);

    /* If its own acknowledgement is still to come, that ends it. */
    get->answered = true;
    get->status = (uint8_t)status;
    for (unsigned previous = 0, next = sender->getting.head; next; next = token_of(card, next)->next) {
        if (next == token) {
            tokens_remove(card, &sender->getting, previous, token);
            token_finish(card, token, status);
            return;
        }
        previous = next;
    }
}

bool sender_take_got(struct lanai *card, const struct arrival *got)
{
    const struct extension *extension = &got->extension;
    unsigned token = extension->cookie & UINT16_MAX;
    const struct token *get = token_of(card, token < FIRST_REPLY_TOKEN ? token : 0);
    const struct gm_command *command = &get->command;

    if (!get->in_use || get->serial != extension->cookie >> 16 || command->kind != GM_COMMAND_GET ||
        command->node != got->node || extension->address > command->length ||
        got->length > command->length - extension->address)
        return true;
    struct lanai_dma to = {port_of(card, get->port)->client, got->length,
                           command->address + extension->address};
    if (!get->bogus && !lanai_dma_to_host(card, &to, got->packet, got->offset))
        return false;
    change_token(card, token)->waiting_since_ns = 0;
    if (extension->length == GET_FAILED)
        end_get(card, token, GM_SEND_TARGET_PORT_CLOSED);
    else if (extension->address + got->length == command->length)
        end_get(card, token, GM_SUCCESS);
    return true;
}
