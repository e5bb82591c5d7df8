/* The MCP's entry points. */
#include "drivers/mx/mcp/state.h"

#include <errno.h>
#include <stdio.h>

static struct sram *supervised_sram(struct lanai *card)
{
    return (struct sram *)card->sram;
}

static void set_name(struct lanai *card, const char name[MX_MAX_HOSTNAME_LEN])
{
    struct sram *sram = supervised_sram(card);

    if (*name)
        snprintf(sram->name, sizeof sram->name, "%.*s", MX_MAX_HOSTNAME_LEN - 1, name);
    else
        snprintf(sram->name, sizeof sram->name, "%s:%u", card->info->host_name, card->info->unit);
}

static bool start(struct lanai *card, char why[LANAI_TEXT_BYTES])
{
    enum {
        FEWEST_PEERS = 64
    };
    struct sram *sram = supervised_sram(card);
    uint32_t peers = MAPPER_MAX_PEERS;

    while (sizeof *sram + mapper_bytes(peers) > card->info->sram_bytes) {
        if (peers == FEWEST_PEERS) {
            snprintf(why, LANAI_TEXT_BYTES, "MX needs %zu bytes of SRAM, and the card has %u",
                     sizeof *sram + mapper_bytes(peers), card->info->sram_bytes);
            return false;
        }
        peers /= 2;
    }
    sram->board.mapper_offset = sizeof *sram;
    memset(sram->port_of_client, NO_PORT, sizeof sram->port_of_client);
    set_name(card, (char[MX_MAX_HOSTNAME_LEN]){});
    mapper_start(card, board_mapper(sram), peers);
    return true;
}

static void doorbell(struct lanai *card, unsigned client)
{
    unsigned id = sram_of(card)->port_of_client[client];

    while (id != NO_PORT && run_next_command(card, &sram_of(card)->ports[id]))
        ;
}

/* Takes turns, so that a large transfer does not hold up small messages. */
static void writable(struct lanai *card)
{
    const struct port *ports = sram_of(card)->ports;

    for (const struct port *port = ports; port < ports + MX_ENDPOINTS; port++)
        for (unsigned handle = 0; port->open && handle < PULL_HANDLES; handle++)
            pull_request_more(card, port, &port->pulls[handle]);
    for (bool worked = true; worked;) {
        worked = false;
        for (const struct port *port = ports; port < ports + MX_ENDPOINTS; port++)
            worked |= port->open && run_next_command(card, port);
        worked |= reply_next_frame(card);
    }
}

static void timer(struct lanai *card, unsigned which)
{
    if (which == MAPPER_TIMER)
        mapper_timer(card, board_mapper(card->sram));
}

static int open_port(struct lanai *card, unsigned client, struct control *control)
{
    struct sram *sram = supervised_sram(card);
    uint32_t id = control->open.id;

    if (id == MX_ANY_ENDPOINT)
        for (id = 0; id < MX_ENDPOINTS - 1 && sram->ports[id].open;)
            id++;
    if (id >= MX_ENDPOINTS)
        return -EINVAL;
    if (sram->ports[id].open || sram->port_of_client[client] != NO_PORT)
        return -EBUSY;
    control->open.id = id;
    control->open.session = control->open.session << 8 | (uint8_t)(sram->ports[id].session + 1);
    sram->ports[id] = (struct port){.open = true,
                                    .loop_self = control->open.loop_self,
                                    .loop_host = control->open.loop_host,
                                    .client = client,
                                    .memory_address = control->open.memory_address,
                                    .session = control->open.session};
    sram->port_of_client[client] = id;
    return 0;
}

/* The order itself may still be in the command ring. Its serial tells pull_obey() to ignore it. */
static int abort_pull(struct lanai *card, unsigned client, const struct pull_order *order)
{
    struct sram *sram = supervised_sram(card);
    unsigned id = sram->port_of_client[client];

    if (id == NO_PORT || order->handle >= PULL_HANDLES)
        return -EINVAL;
    sram->ports[id].pulls[order->handle] = (struct pull){.order = *order};
    return 0;
}

static int ask_names(struct lanai *card, unsigned client, uint32_t peer, uint32_t end)
{
    const struct name_memory *names = lanai_host_memory(card, client);
    const struct mapper *mapper = board_mapper(card->sram);

    supervised_sram(card)->asks_names[client] = true;
    for (; peer < MIN(end, mapper->peer_count); peer++) {
        struct wire_header query = {.type = WIRE_HOST_QUERY, .peer_index = peer, .magic = client};

        if (names->peers[peer].answered || (peer != MAPPER_SELF && !mapper_peer(mapper, peer)->reachable))
            continue;
        if (!transmit_header(card, peer, peer == MAPPER_SELF, &query))
            break;
        lanai_commit(card);
    }
    return (int)peer;
}

static int control(struct lanai *card, unsigned client, void *data, size_t bytes)
{
    struct control *call = data;

    if (bytes != sizeof *call)
        return -EINVAL;
    switch (call->op) {
    case CONTROL_OPEN:
        return open_port(card, client, call);
    case CONTROL_ABORT_PULL:
        return abort_pull(card, client, &call->pull);
    case CONTROL_ASK_NAMES:
        return ask_names(card, client, call->ask.first, call->ask.end);
    case CONTROL_SET_NAME:
        set_name(card, call->name);
        return 0;
    case CONTROL_CLEAR_COUNTERS:
        memset(supervised_sram(card)->board.counters, 0, sizeof sram_of(card)->board.counters);
        return 0;
    }
    return -EINVAL;
}

static void detach(struct lanai *card, unsigned client)
{
    struct sram *sram = supervised_sram(card);

    if (sram->port_of_client[client] != NO_PORT)
        sram->ports[sram->port_of_client[client]].open = false;
    sram->port_of_client[client] = NO_PORT;
    sram->asks_names[client] = false;
}

const struct mcp mcp_program = {
    .name = "MX",
    .start = start,
    .doorbell = doorbell,
    .receive = receive_packet,
    .writable = writable,
    .timer = timer,
    .control = control,
    .detach = detach,
};
