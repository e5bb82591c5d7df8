/* Carries out what a port's library has put in its window. */
#include "drivers/gm/mcp/state.h"

#include <sys/param.h>

struct stream {
    unsigned port, subport;
};

/* Memory that is not registered cannot be reached, and a send from it carries 0xaa. */
static bool is_bogus(struct lanai *card, unsigned port, const struct gm_command *command)
{
    if (port_covers(card, port, command->address, command->length))
        return false;
    if (command->kind == GM_COMMAND_GET)
        COUNT(card, used_bogus_recv_cnt);
    else
        COUNT(card, used_bogus_send_cnt);
    lanai_report(card, "GM port %u: %s memory that is not registered", port,
                 command->kind == GM_COMMAND_GET ? "a get was discarded, as it went into"
                                                 : "0xaa was sent in place of");
    return true;
}

static void send_reliably(struct lanai *card, unsigned port, const struct gm_command *command)
{
    unsigned index = 1 + port * GM_SEND_SLOTS + command->token;
    struct token *token = change_token(card, index);

    if (token->in_use)
        return;
    *token = (struct token){*command, .serial = (uint16_t)(token->serial + 1), .port = (uint8_t)port,
                            .in_use = true, .bogus = is_bogus(card, port, command)};
    sender_enqueue(card, index);
}

static void send_datagram(struct lanai *card, unsigned port, const struct gm_command *command)
{
    struct header header = {.subtype = (uint16_t)(SUBTYPE_DATAGRAM + command->size),
                            .target_subport = command->subport,
                            .sender_subport = (uint8_t)(port * 2 + command->subport % 2)};

    lanai_spend(card, TRANSMIT_CYCLES);
    if (command->kind == GM_COMMAND_DATAGRAM_4)
        link_send_inline(card, command->node, header, &command->address,
                         MIN(command->length, sizeof(uint32_t)));
    else
        link_send(card, command->node, header, nullptr,
                  (struct lanai_dma){port_of(card, port)->client, MIN(command->length, GM_MTU),
                                     is_bogus(card, port, command) ? 0 : command->address});
}

static int drop_if_in_stream(struct lanai *card, unsigned index, void *context)
{
    const struct stream *stream = context;
    const struct token *token = token_of(card, index);

    return token->command.kind != GM_COMMAND_REPLY && token->port == stream->port &&
                   token->command.subport == stream->subport
               ? GM_SEND_DROPPED
               : TOKEN_KEEP;
}

static void reopen_stream(struct lanai *card, unsigned port, const struct gm_command *command)
{
    const uint32_t *frozen = &connection_of(card, command->node)->frozen[port];

    /* Dropping commits as it goes. If it is cut short, the command is still there to be done again. */
    if (command->kind == GM_COMMAND_DROP)
        tokens_sweep(card, command->node, drop_if_in_stream, &(struct stream){port, command->subport});
    *LANAI_CHANGE(card, uint32_t, frozen) &= ~(UINT32_C(1) << command->subport);
    retry_watch(card, command->node);
}

static void run(struct lanai *card, unsigned port, const struct gm_command *command, bool known_node)
{
    gm_status_t status = GM_SUCCESS;

    switch ((enum gm_command_kind)command->kind) {
    case GM_COMMAND_SEND:
    case GM_COMMAND_PUT:
    case GM_COMMAND_GET:
        if (known_node) {
            send_reliably(card, port, command);
            return;
        }
        status = GM_SEND_TARGET_NODE_UNREACHABLE;
        break;
    case GM_COMMAND_DATAGRAM:
    case GM_COMMAND_DATAGRAM_4:
        if (known_node)
            send_datagram(card, port, command);
        break;
    case GM_COMMAND_RESUME:
    case GM_COMMAND_DROP:
        if (known_node)
            reopen_stream(card, port, command);
        break;
    case GM_COMMAND_REFUSE:
    case GM_COMMAND_REPLY:
        status = (gm_status_t)command->size;
        break;
    }
    port_complete(card, port, command->token, status);
}

void commands_run(struct lanai *card, unsigned port)
{
    const struct gm_window *window = &sram_of(card)->windows[port];
    const uint32_t *taken = &port_of(card, port)->commands_taken;

    for (int count = 0; count < GM_SEND_SLOTS && *taken != window->command_count; count++) {
        struct gm_command command = window->commands[*taken % GM_SEND_SLOTS];
        bool known_node = command.node - 1U < mapper_of(card)->peer_count;

        if ((command.kind == GM_COMMAND_DATAGRAM || command.kind == GM_COMMAND_DATAGRAM_4) &&
            !lanai_can_send(card))
            return;
        command.token %= GM_SEND_SLOTS;
        command.size %= GM_SIZES;
        command.subport %= 2 * GM_MAX_PORTS;
        lanai_spend(card, COMMAND_CYCLES);
        run(card, port, &command, known_node);
        ++*LANAI_CHANGE(card, uint32_t, taken);
        if (known_node)
            sender_pump(card, command.node);
        else
            lanai_commit(card);
    }
}
