/* The receiving half of a connection. */
#include "drivers/gm/mcp/state.h"

#include <string.h>

/* Besides the refusals, which are subtypes. */
enum verdict {
    TAKEN = 0,
    NOT_READ = 1, /* Its bytes could not be moved, so it counts as lost. */
};

static struct receiver *change_receiver(struct lanai *card, unsigned node)
{
    return LANAI_CHANGE(card, struct receiver, &connection_of(card, node)->receiver);
}

static void answer(struct lanai *card, const struct arrival *arrival, unsigned subtype, uint16_t sequence)
{
    if (subtype != SUBTYPE_ACK)
        COUNT(card, nack_cnt);
    lanai_spend(card, ANSWER_CYCLES);
    link_send(card, arrival->node,
              (struct header){
                  .subtype = (uint16_t)subtype, .session = arrival->header.session, .sequence = sequence},
              nullptr, (struct lanai_dma){});
}

static unsigned target_port(const struct arrival *arrival)
{
    return arrival->header.target_subport / 2U;
}

static bool is_open(const struct lanai *card, unsigned port)
{
    return port < GM_NUM_PORTS && port_of(card, port)->open;
}

static void abandon_message(struct lanai *card, struct receiver *receiver)
{
    if (receiver->buffer)
        port_return_buffer(card, receiver->port, receiver->buffer);
    receiver->buffer = 0;
}

/* Stores a segment at that offset of the buffer. With `last`, the message is complete. */
static bool store(struct lanai *card, const struct arrival *arrival, unsigned buffer, uint32_t offset,
                  bool last)
{
    unsigned port = target_port(arrival);
    struct lanai_dma to = {port_of(card, port)->client, arrival->length,
                           port_of(card, port)->buffers[buffer].address + offset};
    bool is_inline = last && !offset && arrival->length <= GM_INLINE_BYTES;
    struct gm_notice notice;

    if (!port_covers(card, port, to.address, to.bytes)) {
        COUNT(card, used_bogus_recv_cnt);
        lanai_report(card, "GM port %u: data from %s was discarded, as its buffer is not registered", port,
                     name_of(card, arrival->node));
        is_inline = false;
    } else if (is_inline) {
        memcpy(notice.data, arrival->packet->bytes + arrival->offset, arrival->length);
    } else if (!lanai_dma_to_host(card, &to, arrival->packet, arrival->offset)) {
        return false;
    }
    notice.length = offset + arrival->length;
    notice.node = (uint16_t)arrival->node;
    notice.kind = is_inline ? GM_NOTICE_RECEIVED_INLINE : GM_NOTICE_RECEIVED;
    notice.token = (uint8_t)(buffer - 1);
    notice.status = GM_SUCCESS;
    notice.sender_port = arrival->header.sender_subport / 2;
    if (last)
        port_notify(card, port, &notice, is_inline ? arrival->length : 0);
    return true;
}

static bool fits(unsigned size, uint64_t length)
{
    return length + 8 <= UINT64_C(1) << size;
}

static bool accepts(const struct lanai *card, const struct arrival *arrival, unsigned size)
{
    return port_of(card, target_port(arrival))->accepted_sizes[arrival->header.target_subport % 2] >> size &
               1 &&
           fits(size, arrival->length);
}

static unsigned begin_message(struct lanai *card, const struct arrival *arrival, unsigned size, bool last)
{
    unsigned port = target_port(arrival);

    if (!accepts(card, arrival, size))
        return SUBTYPE_NACK_REJECT;
    unsigned buffer = port_take_buffer(card, port, size, arrival->header.target_subport % 2U, arrival->node);
    if (!buffer)
        return SUBTYPE_NACK_NO_BUFFER;
    if (!store(card, arrival, buffer, 0, last)) {
        port_return_buffer(card, port, buffer);
        return NOT_READ;
    }
    if (!last) {
        struct receiver *receiver = change_receiver(card, arrival->node);

        receiver->buffer = (uint16_t)buffer;
        receiver->port = (uint8_t)port;
        receiver->length = arrival->length;
    }
    return TAKEN;
}

static unsigned continue_message(struct lanai *card, const struct arrival *arrival, bool last)
{
    struct receiver *receiver = change_receiver(card, arrival->node);

    /* The port has been closed and opened again since the first segment. */
    if (!receiver->buffer || receiver->port != target_port(arrival))
        return SUBTYPE_NACK_DOWN;
    if (!fits(port_of(card, receiver->port)->buffers[receiver->buffer].size,
              (uint64_t)receiver->length + arrival->length))
        return SUBTYPE_NACK_REJECT;
    if (!store(card, arrival, receiver->buffer, receiver->length, last))
        return NOT_READ;
    receiver->length += arrival->length;
    if (last)
        receiver->buffer = 0;
    return TAKEN;
}

static bool may_reach(struct lanai *card, const struct arrival *arrival, uint32_t length)
{
    unsigned port = target_port(arrival);

    return port_of(card, port)->remote_allowed && port_covers(card, port, arrival->extension.address, length);
}

static unsigned take_put(struct lanai *card, const struct arrival *put)
{
    struct lanai_dma to = {port_of(card, target_port(put))->client, put->length, put->extension.address};

    if (!may_reach(card, put, put->length))
        return SUBTYPE_NACK_REJECT;
    return lanai_dma_to_host(card, &to, put->packet, put->offset) ? TAKEN : NOT_READ;
}

static unsigned take_get(struct lanai *card, const struct arrival *get)
{
    unsigned token = FIRST_REPLY_TOKEN;

    if (!may_reach(card, get, get->extension.length))
        return SUBTYPE_NACK_REJECT;
    while (token_of(card, token)->in_use)
        if (++token == FIRST_REPLY_TOKEN + REPLY_TOKENS)
            return SUBTYPE_NACK_NO_BUFFER;
    *change_token(card, token) = (struct token){{get->extension.address, get->extension.cookie,
                                                 get->extension.length, (uint16_t)get->node, GM_COMMAND_REPLY,
                                                 .subport = get->header.sender_subport % (2 * GM_MAX_PORTS)},
                                                .port = (uint8_t)target_port(get),
                                                .in_use = true};
    sender_enqueue(card, token);
    return TAKEN;
}

static unsigned take_next(struct lanai *card, const struct arrival *arrival)
{
    unsigned subtype = arrival->header.subtype, port = target_port(arrival);

    if (subtype == SUBTYPE_GOT)
        return sender_take_got(card, arrival) ? TAKEN : NOT_READ;
    if (!is_open(card, port))
        return port < GM_NUM_PORTS && port_of(card, port)->silent_when_closed ? SUBTYPE_NACK_NO_BUFFER
                                                                              : SUBTYPE_NACK_DOWN;
    if (subtype == SUBTYPE_PUT)
        return take_put(card, arrival);
    if (subtype == SUBTYPE_GET)
        return take_get(card, arrival);
    if (subtype == SUBTYPE_MIDDLE || subtype == SUBTYPE_LAST)
        return continue_message(card, arrival, subtype == SUBTYPE_LAST);
    if (subtype >= SUBTYPE_WHOLE && subtype < SUBTYPE_MIDDLE)
        return begin_message(card, arrival, (subtype - SUBTYPE_WHOLE) % GM_SIZES, subtype < SUBTYPE_FIRST);
    return SUBTYPE_NACK_REJECT;
}

static void refuse(struct lanai *card, const struct arrival *arrival, unsigned refusal)
{
    struct receiver *receiver = change_receiver(card, arrival->node);

    if (refusal == SUBTYPE_NACK_NO_BUFFER) {
        COUNT(card, drop_cnt);
        COUNT(card, drop_cnt__no_match_for_reliable_recv);
    } else if (refusal == SUBTYPE_NACK_REJECT) {
        COUNT(card, nack_reject_cnt);
    } else if (refusal == SUBTYPE_NACK_DOWN) {
        COUNT(card, nack_down_send_cnt);
    }
    receiver->refusal = (uint16_t)refusal;
    answer(card, arrival, refusal, receiver->expected);
    abandon_message(card, receiver);
}

static void take_out_of_sequence(struct lanai *card, const struct arrival *arrival)
{
    struct receiver *receiver = change_receiver(card, arrival->node);
    uint16_t sequence = arrival->header.sequence;

    COUNT(card, drop_cnt);
    COUNT(card, drop_cnt__out_of_sequence);
    COUNT(card, out_of_sequence_cnt);
    if ((int16_t)(sequence - receiver->expected) < 0) {
        COUNT(card, out_of_sequence__late);
        answer(card, arrival, SUBTYPE_ACK, receiver->expected);
        return;
    }
    COUNT(card, out_of_sequence__early);
    /* One NACK for each time that the sender goes through its window. */
    if (!receiver->nacked || (int16_t)(sequence - receiver->last_seen) <= 0) {
        COUNT(card, nack_normal_cnt);
        answer(card, arrival, SUBTYPE_NACK, receiver->expected);
    }
    receiver->nacked = true;
    receiver->last_seen = sequence;
}

/* Returns whether the packet belongs to the session that we are in, which it may start. */
static bool join_session(struct lanai *card, const struct arrival *arrival)
{
    const struct receiver *seen = &connection_of(card, arrival->node)->receiver;
    int ahead = seen->started ? (int16_t)(arrival->header.session - seen->session) : 1;

    if (ahead < 0) {
        COUNT(card, out_of_sequence_cnt);
        COUNT(card, out_of_sequence__connection_reset);
        answer(card, arrival, SUBTYPE_NACK_OPEN, seen->session);
    } else if (ahead > 0) {
        struct receiver *receiver = change_receiver(card, arrival->node);

        abandon_message(card, receiver);
        *receiver =
            (struct receiver){arrival->header.session, .id_there = receiver->id_there, .started = true};
    }
    return ahead >= 0;
}

void receiver_take(struct lanai *card, const struct arrival *arrival)
{
    const struct receiver *seen = &connection_of(card, arrival->node)->receiver;

    lanai_spend(card, RECEIVE_CYCLES);
    if (!join_session(card, arrival))
        return;
    if (seen->refusal) {
        answer(card, arrival, seen->refusal, seen->expected);
        return;
    }
    if (arrival->header.subtype != SUBTYPE_CLOSE && arrival->header.sequence != seen->expected) {
        take_out_of_sequence(card, arrival);
        return;
    }
    unsigned verdict =
        arrival->header.subtype == SUBTYPE_CLOSE ? SUBTYPE_NACK_CLOSE : take_next(card, arrival);
    if (verdict == TAKEN) {
        struct receiver *receiver = change_receiver(card, arrival->node);

        receiver->expected += (uint16_t)packets_for(arrival->length);
        receiver->nacked = false;
        answer(card, arrival, SUBTYPE_ACK, receiver->expected);
        if (arrival->header.subtype == SUBTYPE_GET)
            sender_pump(card, arrival->node);
    } else if (verdict != NOT_READ) {
        refuse(card, arrival, verdict);
    }
}

void receiver_take_datagram(struct lanai *card, const struct arrival *arrival)
{
    unsigned port = target_port(arrival), size = arrival->header.subtype - SUBTYPE_DATAGRAM;
    unsigned buffer = is_open(card, port) && accepts(card, arrival, size)
                          ? port_take_buffer(card, port, size, arrival->header.target_subport % 2U, 0)
                          : 0;

    lanai_spend(card, RECEIVE_CYCLES);
    if (buffer && store(card, arrival, buffer, 0, true))
        return;
    if (buffer)
        port_return_buffer(card, port, buffer);
    COUNT(card, drop_cnt);
    COUNT(card, drop_cnt__no_match_for_datagram_recv);
}
