/* The handlers, and opening and closing ports. */
#include "drivers/gm/mcp/state.h"

#include <stdio.h>
#include <string.h>

enum {
    /* A LANai keeps its code, stack and packet buffers in SRAM too. */
    RESERVED_BYTES = 64 * 1024,
    MIN_NODES = 64,
};

static size_t mapper_offset(uint32_t nodes)
{
    return (sizeof(struct sram) + (nodes + 1) * sizeof(struct connection) + 7) & ~(size_t)7;
}

static size_t bytes_needed(uint32_t nodes)
{
    return mapper_offset(nodes) + mapper_bytes(nodes) + RESERVED_BYTES;
}

/* What the ports leave of the SRAM goes to nodes. */
static bool start(struct lanai *card, char why[LANAI_TEXT_BYTES])
{
    struct sram *sram = (struct sram *)card->sram;
    uint32_t nodes = MIN_NODES;

    if (bytes_needed(nodes) > card->info->sram_bytes) {
        snprintf(why, LANAI_TEXT_BYTES,
                 "%d ports need %zu KiB of SRAM, and this card has %u KiB: build with a smaller GM_NUM_PORTS",
                 GM_NUM_PORTS, (bytes_needed(nodes) + 1023) / 1024, card->info->sram_bytes / 1024);
        return false;
    }
    for (uint32_t more = MAPPER_MAX_PEERS / 2; more; more /= 2)
        if (nodes + more <= MAPPER_MAX_PEERS && bytes_needed(nodes + more) <= card->info->sram_bytes)
            nodes += more;
    sram->board.port_count = GM_NUM_PORTS;
    sram->board.mapper_offset = (uint32_t)mapper_offset(nodes);
    sram->board.windows_offset = offsetof(struct sram, windows);
    sram->reset_ns = lanai_now_ns(card);
    mapper_start(card, mapper_of(card), nodes);
    return true;
}

static unsigned port_of_client(const struct lanai *card, unsigned client)
{
    unsigned port = 0;

    while (port < GM_NUM_PORTS && !(port_of(card, port)->open && port_of(card, port)->client == client))
        port++;
    return port;
}

static void doorbell(struct lanai *card, unsigned client)
{
    unsigned port = port_of_client(card, client);

    if (port == GM_NUM_PORTS)
        return;
    const struct gm_window *window = &sram_of(card)->windows[port];
    commands_run(card, port);
    if (window->wanted_sizes[GM_LOW_PRIORITY] | window->wanted_sizes[GM_HIGH_PRIORITY])
        port_take_provisions(card, port);
}

static void receive(struct lanai *card, const struct lanai_packet *packet)
{
    struct arrival arrival;

    if (!link_decode(card, packet, &arrival))
        return;
    unsigned subtype = arrival.header.subtype;
    if (subtype == SUBTYPE_READY)
        sender_wake(card, arrival.node);
    else if (subtype >= SUBTYPE_ACK && subtype <= SUBTYPE_NACK_NO_BUFFER)
        sender_take_answer(card, &arrival);
    else if (subtype - SUBTYPE_DATAGRAM < GM_SIZES)
        receiver_take_datagram(card, &arrival);
    else
        receiver_take(card, &arrival);
}

/* Connections take turns at being first. */
static void writable(struct lanai *card)
{
    unsigned last = sram_of(card)->last_writer, node = last;

    for (unsigned port = 0; port < GM_NUM_PORTS; port++)
        if (port_of(card, port)->open)
            commands_run(card, port);
    for (int laps = 0; lanai_can_send(card);) {
        node = retry_next_busy(card, node);
        laps += !node;
        if (laps > 1 || (laps && node > last))
            break;
        if (node) {
            *LANAI_CHANGE(card, uint32_t, &sram_of(card)->last_writer) = node;
            sender_pump(card, node);
        }
    }
}

static void timer(struct lanai *card, unsigned which)
{
    if (which == MAPPER_TIMER)
        mapper_timer(card, mapper_of(card));
    else
        retry_tick(card);
}

static gm_status_t open_port(struct lanai *card, unsigned client, const struct gm_control *request)
{
    struct sram *sram = (struct sram *)card->sram;

    if (request->port >= GM_NUM_PORTS)
        return GM_INVALID_PORT_NUMBER;
    struct port *port = &sram->ports[request->port];
    if (port->open || gm_port_is_reserved(request->port))
        return GM_BUSY;
    if (!lanai_host_memory(card, client) || port_of_client(card, client) != GM_NUM_PORTS)
        return GM_INVALID_PARAMETER;
    memset(&sram->windows[request->port], 0, sizeof(struct gm_window));
    *port = (struct port){true, .client = client, .timeout_ns = request->time_ns,
                          .accepted_sizes = {UINT32_MAX, UINT32_MAX}};
    sram->board.pids[request->port] = request->value;
    return GM_SUCCESS;
}

static int control(struct lanai *card, unsigned client, void *data, size_t bytes)
{
    struct gm_control *request = data;
    unsigned number = port_of_client(card, client);

    if (bytes != sizeof(*request) ||
        (number == GM_NUM_PORTS && request->op != GM_CONTROL_OPEN && request->op != GM_CONTROL_UPTIME))
        return GM_INVALID_COMMAND;
    struct port *port = (struct port *)port_of(card, number % GM_NUM_PORTS);
    switch ((enum gm_control_op)request->op) {
    case GM_CONTROL_OPEN:
        return (int)open_port(card, client, request);
    case GM_CONTROL_ACCEPT_SIZES:
        port->accepted_sizes[request->priority % GM_NUM_PRIORITIES] = request->value;
        break;
    case GM_CONTROL_ALLOW_REMOTE:
        port->remote_allowed = true;
        break;
    case GM_CONTROL_NACK_DOWN:
        port->silent_when_closed = !request->value;
        break;
    case GM_CONTROL_UPTIME:
        request->time_ns = lanai_now_ns(card) - sram_of(card)->reset_ns;
        break;
    case GM_CONTROL_SETTLE:
        break;
    }
    return GM_SUCCESS;
}

struct closing {
    unsigned port;
    uint64_t replies; /* A bit for each reply token that was taken out. */
};

static int forget_if_closing(struct lanai *card, unsigned token, void *context)
{
    struct closing *closing = context;

    if (token_of(card, token)->port != closing->port)
        return TOKEN_KEEP;
    if (token >= FIRST_REPLY_TOKEN)
        closing->replies |= UINT64_C(1) << (token - FIRST_REPLY_TOKEN);
    return TOKEN_FORGET;
}

static void close_connection(struct lanai *card, unsigned node, unsigned port)
{
    struct connection *connection = (struct connection *)connection_of(card, node);
    struct closing closing = {port};

    tokens_sweep(card, node, forget_if_closing, &closing);
    connection->frozen[port] = connection->starving.streams[port] = 0;
    if (connection->receiver.port == port)
        connection->receiver.buffer = 0;
    /* Those who wait for this port's data are told that none will come. */
    for (; closing.replies; closing.replies &= closing.replies - 1) {
        unsigned token = FIRST_REPLY_TOKEN + (unsigned)__builtin_ctzll(closing.replies);
        struct token *reply = change_token(card, token);

        reply->in_use = reply->bogus = true;
        sender_enqueue(card, token);
    }
    if (connection->sender.closing)
        retry_watch(card, node);
    sender_pump(card, node);
}

static void detach(struct lanai *card, unsigned client)
{
    struct sram *sram = (struct sram *)card->sram;
    unsigned port = port_of_client(card, client);

    if (port == GM_NUM_PORTS)
        return;
    sram->ports[port].open = false;
    sram->board.pids[port] = 0;
    for (unsigned node = 1; node <= mapper_of(card)->peer_count; node++)
        close_connection(card, node, port);
}

const struct mcp mcp_program = {"GM", start, doorbell, receive, writable, timer, control, detach};
