/*
 * A connection's life on the wire: CONNECT, MINE, ACCEPT, READY and at last CLOSE. MX does not say when a
 * silent peer has gone, so each link pings its peer.
 */
#include "drivers/nd/provider/core.h"

#include <stdarg.h>
#include <stdio.h>

struct link *link_new(enum link_state state)
{
    struct link *link = calloc(1, sizeof *link);

    if (!link || !(link->id = table_add(&engine.links, link, LINK_ID_BITS))) {
        free(link);
        return nullptr;
    }
    link->state = state;
    link->local.sin_family = link->peer.sin_family = AF_INET;
    engine_start_ticking();
    return link;
}

void link_free(struct link *link)
{
    if (link->qp)
        link->qp->link = nullptr;
    table_remove(&engine.links, link->id);
    free(link);
}

void link_send(struct link *link, enum control_verb verb, HRESULT reason, const struct private_data *data)
{
    struct control control = {{{verb, link->id, reason, ntohl(link->local.sin_addr.s_addr),
                                ntohs(link->local.sin_port), ntohl(link->peer.sin_addr.s_addr),
                                ntohs(link->peer.sin_port), link->reads.inbound, link->reads.outbound}}};
    mx_segment_t segments[] = {{control.words, sizeof control.words},
                               {data ? (void *)data->bytes : nullptr, data ? data->length : 0}};

    for (size_t i = 0; i < ARRAYSIZE(control.words); i++)
        control.words[i] = htonl(control.words[i]);
    send_message(link, (struct envelope){MESSAGE_CONTROL}, segments, ARRAYSIZE(segments));
}

static bool has_peer(const struct link *link)
{
    return !survey_is_open(link) && link->state != LINK_CLOSED;
}

/* `reason` is ND_CANCELED if this side closed it. */
static void end_established(struct link *link, HRESULT reason)
{
    bool told = pending_complete_all(&link->connector->object, WAIT_NOTIFY, ND_SUCCESS);
    struct qp *qp = link->qp;

    /* Version 2 only notifies of a disconnect. A program that did not ask for that would wait for ever. */
    if (!reason && told && !qp->object.adapter->is_v1) {
        qp->state = QP_HELD;
        ack_forget(qp);
        qp_settle(qp);
    } else {
        bool orderly = !reason || reason == ND_CANCELED;

        qp_flush(qp, QP_BROKEN, orderly ? ND_SUCCESS : reason == ND_REMOTE_ERROR ? reason : ND_IO_TIMEOUT);
    }
}

void link_end(struct link *link, HRESULT reason)
{
    enum link_state state = link->state;

    if (state == LINK_CLOSED)
        return;
    LOG(CONNECTOR, "connection %#x closed, status %#x", link->id, reason);
    link->state = LINK_CLOSED;
    link->outcome = reason;
    link->peer_left = reason != ND_CANCELED && (state == LINK_OFFERED || state == LINK_ACCEPTED);
    if (state == LINK_ESTABLISHED) {
        end_established(link, reason);
        return;
    }
    if (link->qp) {
        link->qp->state = QP_IDLE;
        link->qp->link = nullptr;
        link->qp = nullptr;
    }
    if (link->connector)
        pending_complete_all(&link->connector->object, WAIT_CONNECT, reason ? reason : ND_CONNECTION_ABORTED);
    else if (link->listener)
        listener_withdraw(link);
    else
        engine_signal();
}

void link_close(struct link *link, HRESULT reason, const struct private_data *data)
{
    if (has_peer(link))
        link_send(link, CONTROL_CLOSE, reason, data);
    link_end(link, ND_CANCELED);
}

static void warn_of_end(const struct link *link, const char *cause)
{
    warn("the connection between %s and %s is broken: %s", address_text(&link->local).text,
         address_text(&link->peer).text, cause);
}

void link_break(struct link *link, HRESULT reason, const char *format, ...)
{
    char cause[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    warn_of_end(link, cause);
    link_close(link, reason, nullptr);
}

void link_lost(struct link *link, mx_status_code_t code)
{
    bool silent = code == MX_STATUS_ENDPOINT_UNREACHABLE;

    if (!has_peer(link))
        return;
    warn_of_end(link, mx_strstatus(code));
    /* The peer may be alive and well: a transfer also fails if its memory is unmapped. */
    link_send(link, CONTROL_CLOSE, ND_CONNECTION_ABORTED, nullptr);
    link_end(link, silent                          ? ND_IO_TIMEOUT
                   : link->state == LINK_REQUESTED ? ND_CONNECTION_REFUSED
                                                   : ND_CONNECTION_ABORTED);
}

void link_establish(struct link *link)
{
    LOG(CONNECTOR, "connection %#x established, from %s to %s", link->id, address_text(&link->local).text,
        address_text(&link->peer).text);
    link->state = LINK_ESTABLISHED;
    link->was_established = true;
    link->qp->state = QP_CONNECTED;
    pending_complete_all(&link->connector->object, WAIT_CONNECT, ND_SUCCESS);
}

static void keep_private_data(struct link *link, const struct control *control, uint32_t bytes)
{
    link->private_bytes = bytes;
    memcpy(link->private_data, control->private_data, bytes);
}

static void keep_terms(struct link *link, const struct control *control, uint32_t private_bytes)
{
    link->reads.inbound = min(link->reads.inbound, control->outbound_reads);
    link->reads.outbound = min(link->reads.outbound, control->inbound_reads);
    keep_private_data(link, control, private_bytes);
}

/* Answers a message that has no link here. */
static void answer(mx_endpoint_addr_t source, uint32_t remote_id, enum control_verb verb, HRESULT reason)
{
    link_send(&(struct link){.address = source, .remote_id = remote_id}, verb, reason, nullptr);
}

static void take_connect(mx_endpoint_addr_t source, const struct control *request, uint32_t private_bytes)
{
    struct link *offer = link_new(LINK_OFFERED);

    if (offer) {
        offer->address = source;
        offer->remote_id = request->from;
        offer->local.sin_addr.s_addr = htonl(request->target_ip);
        offer->local.sin_port = htons(request->target_port);
        offer->peer.sin_addr.s_addr = htonl(request->source_ip);
        offer->peer.sin_port = htons(request->source_port);
        offer->reads = (struct read_limits){MAX_READS, MAX_READS};
        keep_terms(offer, request, private_bytes);
        if (listener_offer(offer))
            return;
        link_free(offer);
    }
    answer(source, request->from, CONTROL_NOT_MINE, ND_SUCCESS);
}

static void take_for_link(struct link *link, uint16_t ack, const struct control *control,
                          uint32_t private_bytes)
{
    if (control->verb == CONTROL_ACCEPT && link->state == LINK_REQUESTED) {
        keep_terms(link, control, private_bytes);
        link->state = LINK_ACCEPTED;
        pending_complete_all(&link->connector->object, WAIT_CONNECT, ND_SUCCESS);
    } else if (control->verb == CONTROL_READY && link->state == LINK_ACCEPTING) {
        link_establish(link);
    } else if (control->verb == CONTROL_CLOSE) {
        if (link->state == LINK_ESTABLISHED)
            initiator_take_ack(link->qp, ack);
        else
            keep_private_data(link, control, private_bytes);
        link_end(link, (HRESULT)control->reason);
    }
}

void link_take_control(mx_endpoint_addr_t source, struct envelope envelope, const void *data, uint32_t bytes)
{
    struct link *link = table_find(&engine.links, envelope.link);
    struct control control;

    if (!data || bytes < sizeof control.words || bytes > sizeof control)
        return;
    memcpy(&control, data, bytes);
    for (size_t i = 0; i < ARRAYSIZE(control.words); i++)
        control.words[i] = ntohl(control.words[i]);
    bool is_answer = control.verb == CONTROL_MINE || control.verb == CONTROL_NOT_MINE;

    if (control.verb == CONTROL_CONNECT)
        take_connect(source, &control, bytes - sizeof control.words);
    else if (control.verb == CONTROL_PORT_QUERY)
        answer(source, control.from, port_is_claimed(control.target_port) ? CONTROL_MINE : CONTROL_NOT_MINE,
               ND_SUCCESS);
    else if (link && is_answer && survey_is_open(link))
        survey_take_answer(link, source, &control);
    else if (control.verb == CONTROL_MINE && control.from)
        answer(source, control.from, CONTROL_CLOSE, ND_CONNECTION_ABORTED);
    else if (link && has_peer(link) && link_is_with(link, source))
        take_for_link(link, envelope.ack, &control, bytes - sizeof control.words);
}

/* If we gave the connection up while the peer could not hear us, it learns of that now. */
void link_take_ping(mx_endpoint_addr_t source, struct envelope envelope)
{
    const struct link *link = table_find(&engine.links, envelope.link);

    if (!link || link->state == LINK_CLOSED)
        answer(source, (uint32_t)envelope.ack << 16 | envelope.read, CONTROL_CLOSE, ND_CONNECTION_ABORTED);
}

static void ping(struct link *link)
{
    struct envelope envelope = {MESSAGE_PING, .link = link->remote_id, .ack = link->id >> 16,
                                .read = link->id};
    mx_request_t request;

    link->pinging = !mx_issend(engine.endpoint, nullptr, 0, link->address, envelope_pack(envelope),
                               (void *)(uintptr_t)link->id, &request);
}

void links_tick(void)
{
    uint64_t now = now_ms();

    for (uint32_t index = 0; index < engine.links.size; index++) {
        struct link *link = engine.links.slots[index].object;

        if (link && survey_is_open(link) && now >= link->deadline_ms)
            survey_give_up(link);
        else if (link && has_peer(link) && !link->pinging)
            ping(link);
    }
}
