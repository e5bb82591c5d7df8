/* Turns the card's notices into events. It makes plain receive events only, never FAST or PEER ones. */
#include "drivers/gm/lib/port.h"

#include <stdio.h>
#include <string.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* How long gm_blocking_receive() polls before it sleeps. */
enum {
    SPIN_NS = 200000
};

static_assert(sizeof(gm_recv_event_t) == 64, "an event is 64 bytes");

void gm_provide_receive_buffer_with_tag(struct gm_port *port, void *buffer, unsigned size, unsigned priority,
                                        unsigned tag)
{
    if (size >= GM_SIZES || priority >= GM_NUM_PRIORITIES) {
        port_violation(port, GM_BAD_RECV_TOKEN_EVENT,
                       "a buffer was ignored, as its size or priority is out of range");
        return;
    }
    if (!port->free_receive_count) {
        port_violation(port, GM_RECV_TOKEN_VIOLATION_EVENT,
                       "a buffer was ignored, as all 254 receive tokens were in use");
        return;
    }
    uint8_t token = port->free_receives[--port->free_receive_count];
    struct gm_window *window = port->window;

    port->receives[token] = (struct receive_token){buffer, (uint8_t)size, (uint8_t)priority, (uint8_t)tag};
    window->provisions[window->provision_count % GM_BUFFER_SLOTS] =
        (struct gm_provision){(uintptr_t)buffer, token, (uint8_t)size, (uint8_t)priority};
    /* Pairs with the card, which says what it wants and then looks here once more. */
    window->provision_count++;
    if (window->wanted_sizes[priority] >> size & 1)
        hal_lanai_doorbell(port->lanai);
}

void gm_provide_receive_buffer(struct gm_port *port, void *buffer, unsigned size, unsigned priority)
{
    gm_provide_receive_buffer_with_tag(port, buffer, size, priority, 0);
}

static const struct gm_notice *next_notice(const struct gm_port *port)
{
    const struct gm_notice_slot *slot = &port->host->notices[port->notices_taken % GM_EVENT_SLOTS];

    return slot->sequence == port->notices_taken + 1 ? &slot->notice : nullptr;
}

static enum gm_recv_event_type type_of(const struct gm_port *port, const struct gm_notice *notice)
{
    if (notice->kind != GM_NOTICE_SENT)
        return port->receives[notice->token].priority ? GM_HIGH_RECV_EVENT : GM_RECV_EVENT;
    if (!port->sends[notice->token].listed)
        return GM_SENT_TOKENS_EVENT;
    return notice->status == GM_SUCCESS ? GM_SENT_EVENT : GM_SENDS_FAILED_EVENT;
}

static enum gm_recv_event_type peek(struct gm_port *port)
{
    if (!port->announced) {
        port->announced = true;
        hal_announce_ready();
    }
    if (port->own_events)
        return (enum gm_recv_event_type)__builtin_ctzll(port->own_events);
    /* An alarm that is always due must not shut out the rest, so it never comes twice running. */
    bool alarm_due = port->alarms && hal_now_ns() >= port_next_alarm_ns(port);
    if (alarm_due &&
        GM_RECV_EVENT_TYPE(&port->events[port->event_count % LENGTH_OF(port->events)]) != GM_ALARM_EVENT)
        return GM_ALARM_EVENT;
    if (!next_notice(port))
        hal_lanai_poll(port->lanai);
    const struct gm_notice *notice = next_notice(port);
    return notice ? type_of(port, notice) : alarm_due ? GM_ALARM_EVENT : GM_NO_RECV_EVENT;
}

static gm_u16_t sender_of(const struct gm_port *port, const struct gm_notice *notice)
{
    return (gm_u16_t)port_node_id(port, notice->node - 1U);
}

static void fill_received(struct gm_port *port, gm_recv_t *event)
{
    const struct gm_notice *notice = next_notice(port);
    const struct receive_token *token = &port->receives[notice->token];

    if (notice->kind == GM_NOTICE_RECEIVED_INLINE && notice->length)
        memcpy(token->address, notice->data, notice->length);
    hal_mark_written(token->address, notice->length);
    event->message = event->buffer = gm_htonp(token->address);
    event->length = gm_hton_u32(notice->length);
    event->sender_node_id = gm_hton_u16(sender_of(port, notice));
    event->tag = gm_hton_u8(token->tag);
    event->size = gm_hton_u8(token->size);
    event->sender_port_id = gm_hton_u8(notice->sender_port);
    port->free_receives[port->free_receive_count++] = notice->token;
    port->notices_taken++;
}

/* Takes the next notice if it makes an event of this type. */
static const struct gm_notice *take_notice(struct gm_port *port, enum gm_recv_event_type type)
{
    const struct gm_notice *notice = next_notice(port);

    if (!notice || type_of(port, notice) != type)
        return nullptr;
    port->notices_taken++;
    return notice;
}

static void fill_sent_tokens(struct gm_port *port, gm_tokens_sent_t *event)
{
    const struct gm_notice *notice;

    for (size_t i = 0; i < LENGTH_OF(event->report) && (notice = take_notice(port, GM_SENT_TOKENS_EVENT));
         i++) {
        struct send_token *token = &port->sends[notice->token];

        event->report[i].token = gm_hton_u8(notice->token + 1);
        event->report[i].status = gm_hton_u8(notice->status);
        token->state = TOKEN_REPORTED;
        if (token->fills)
            hal_mark_written((void *)token->address, token->length);
    }
}

static void fill_message_list(struct gm_port *port, gm_sent_t *event, enum gm_recv_event_type type)
{
    gm_up_n_t *next = port->sent_messages;

    for (const struct gm_notice *notice; (notice = take_notice(port, type));) {
        *next++ = gm_hton_up(port->sends[notice->token].address);
        port_release_send(port, notice->token);
    }
    *next = gm_hton_up(0);
    event->message_list = gm_htonp(port->sent_messages);
}

static gm_recv_event_t *take(struct gm_port *port, enum gm_recv_event_type type)
{
    gm_recv_event_t *event = &port->events[++port->event_count % LENGTH_OF(port->events)];

    memset(event, 0, sizeof(*event));
    event->recv.type = gm_hton_u8((gm_u8_t)type);
    port->own_events &= ~(UINT64_C(1) << type);
    port->idle_streak = 0;
    if (type == GM_RECV_EVENT || type == GM_HIGH_RECV_EVENT)
        fill_received(port, &event->recv);
    else if (type == GM_SENT_TOKENS_EVENT)
        fill_sent_tokens(port, &event->tokens_sent);
    else if (type == GM_SENT_EVENT || type == GM_SENDS_FAILED_EVENT)
        fill_message_list(port, &event->sent, type);
    return event;
}

static enum gm_recv_event_type peek_or_idle(struct gm_port *port)
{
    enum gm_recv_event_type type = peek(port);

    if (type == GM_NO_RECV_EVENT)
        hal_idle(&port->idle_streak);
    return type;
}

gm_recv_event_t *gm_receive(struct gm_port *port)
{
    enum gm_recv_event_type type = peek_or_idle(port);

    return type == GM_NO_RECV_EVENT ? &port->no_event : take(port, type);
}

gm_recv_event_t *gm_blocking_receive_no_spin(struct gm_port *port)
{
    for (;;) {
        uint32_t interrupts = hal_lanai_interrupts(port->lanai);
        enum gm_recv_event_type type = peek(port);

        if (type != GM_NO_RECV_EVENT)
            return take(port, type);
        hal_lanai_wait(port->lanai, interrupts, port_next_alarm_ns(port));
    }
}

gm_recv_event_t *gm_blocking_receive(struct gm_port *port)
{
    enum gm_recv_event_type type;

    for (uint64_t began_ns = 0; (type = peek_or_idle(port)) == GM_NO_RECV_EVENT;) {
        uint64_t now_ns = hal_now_ns();

        if (!began_ns)
            began_ns = now_ns;
        else if (now_ns - began_ns > SPIN_NS)
            return gm_blocking_receive_no_spin(port);
    }
    return take(port, type);
}

int gm_receive_pending(struct gm_port *port)
{
    return peek_or_idle(port) != GM_NO_RECV_EVENT;
}

int gm_next_event_peek(struct gm_port *port, gm_u16_t *sender)
{
    enum gm_recv_event_type type = peek_or_idle(port);

    if (sender && (type == GM_RECV_EVENT || type == GM_HIGH_RECV_EVENT))
        *sender = sender_of(port, next_notice(port));
    return (int)type;
}

/* It takes a copy, since a callback may receive, and so reuse the event. */
static void call_back(struct gm_port *port, gm_tokens_sent_t event)
{
    for (size_t i = 0; i < LENGTH_OF(event.report); i++) {
        unsigned index = gm_ntoh_u8(event.report[i].token) - 1U;

        if (index >= GM_SEND_TOKENS || port->sends[index].state != TOKEN_REPORTED)
            return;
        struct send_token token = port->sends[index];
        port_release_send(port, index);
        if (token.callback)
            token.callback(port, token.context, (gm_status_t)gm_ntoh_u8(event.report[i].status));
    }
}

static void complain(const struct gm_port *port, const char *text)
{
    fprintf(stderr, "GM: port %u: %s\n", port->id, text);
}

void gm_unknown(struct gm_port *port, gm_recv_event_t *event)
{
    const gm_recv_t *received = &event->recv;

    switch (GM_RECV_EVENT_TYPE(event)) {
    case GM_SENT_TOKENS_EVENT:
        call_back(port, event->tokens_sent);
        break;
    case GM_ALARM_EVENT:
        port_ring_alarms(port);
        break;
    case GM_RECV_EVENT:
    case GM_HIGH_RECV_EVENT:
        gm_provide_receive_buffer_with_tag(port, gm_ntohp(received->buffer), gm_ntoh_u8(received->size),
                                           GM_RECV_EVENT_TYPE(event) == GM_HIGH_RECV_EVENT,
                                           gm_ntoh_u8(received->tag));
        break;
    case GM_SENDS_FAILED_EVENT:
        complain(port, "a send with no callback has failed");
        break;
    case GM_SEND_TOKEN_VIOLATION_EVENT:
        complain(port, "a send was ignored, as there was no send token");
        break;
    case GM_RECV_TOKEN_VIOLATION_EVENT:
        complain(port, "a buffer was ignored, as there was no receive token");
        break;
    case GM_BAD_RECV_TOKEN_EVENT:
        complain(port, "a buffer was ignored, as its size or priority is out of range");
        break;
    default:
        break;
    }
}

void *gm_memorize_message(void *message, void *buffer, unsigned length)
{
    return message == buffer ? buffer : memmove(buffer, message, length);
}

gm_status_t gm_set_acceptable_sizes(struct gm_port *port, enum gm_priority priority, gm_size_t mask)
{
    if ((unsigned)priority >= GM_NUM_PRIORITIES)
        return GM_INVALID_PARAMETER;
    return port_control(
        port, (struct gm_control){GM_CONTROL_ACCEPT_SIZES, .priority = priority, .value = (uint32_t)mask});
}

gm_status_t gm_set_enable_nack_down(struct gm_port *port, int enable)
{
    return port_control(port, (struct gm_control){GM_CONTROL_NACK_DOWN, .value = enable != 0});
}
