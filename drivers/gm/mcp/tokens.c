#include "drivers/gm/mcp/state.h"

void tokens_append(struct lanai *card, struct list *list, unsigned token)
{
    *LANAI_CHANGE(card, uint16_t, &token_of(card, token)->next) = 0;
    if (list->head)
        *LANAI_CHANGE(card, uint16_t, &token_of(card, list->tail)->next) = (uint16_t)token;
    else
        list->head = (uint16_t)token;
    list->tail = (uint16_t)token;
}

void tokens_remove(struct lanai *card, struct list *list, unsigned previous, unsigned token)
{
    if (previous)
        *LANAI_CHANGE(card, uint16_t, &token_of(card, previous)->next) = token_of(card, token)->next;
    else
        list->head = token_of(card, token)->next;
    if (list->tail == token)
        list->tail = (uint16_t)previous;
}

bool token_is_frozen(const struct lanai *card, const struct token *token)
{
    return token->command.kind != GM_COMMAND_REPLY &&
           connection_of(card, token->command.node)->frozen[token->port] >> token->command.subport & 1;
}

static const char *count_failure(struct lanai *card, gm_status_t status)
{
    switch (status) {
    case GM_SEND_TIMED_OUT:
        COUNT(card, timeout__no_match_for_recv);
        return "timed out (15): the target provided no buffer of that size and priority";
    case GM_SEND_REJECTED:
        COUNT(card, timeout__send_rejected);
        return "was rejected (16): the target does not accept that size, or allow access to that memory";
    case GM_SEND_TARGET_PORT_CLOSED:
        COUNT(card, timeout__port_closed);
        return "found the port closed (17)";
    default:
        COUNT(card, timeout__node_unreachable);
        return "found the node unreachable (18)";
    }
}

void token_finish(struct lanai *card, unsigned token, gm_status_t status)
{
    const struct token *ended = token_of(card, token);
    const struct gm_command *command = &ended->command;

    *LANAI_CHANGE(card, bool, &ended->in_use) = false;
    if (command->kind == GM_COMMAND_REPLY)
        return;
    if (status != GM_SUCCESS && status != GM_SEND_DROPPED) {
        *LANAI_CHANGE(card, uint32_t, &connection_of(card, command->node)->frozen[ended->port]) |=
            UINT32_C(1) << command->subport;
        lanai_report(card, "GM port %u: a %s %s port %u %s", ended->port,
                     command->kind == GM_COMMAND_GET   ? "get from"
                     : command->kind == GM_COMMAND_PUT ? "put to"
                                                       : "send to",
                     name_of(card, command->node), command->subport / 2U, count_failure(card, status));
    }
    port_complete(card, ended->port, command->token, status);
}

static void sweep_list(struct lanai *card, unsigned node, const struct list *list,
                       int (*visit)(struct lanai *card, unsigned token, void *context), void *context)
{
    for (unsigned previous = 0, token = list->head, next; token; token = next) {
        int verdict = visit(card, token, context);

        next = token_of(card, token)->next;
        if (verdict == TOKEN_KEEP) {
            previous = token;
            continue;
        }
        struct sender *sender = change_sender(card, node);
        tokens_remove(card, (struct list *)list, previous, token);
        if (list == &sender->flying) {
            sender->flying_count--;
            sender->closing = sender->close_due = true;
        }
        if (verdict == TOKEN_FORGET)
            change_token(card, token)->in_use = false;
        else
            token_finish(card, token, (gm_status_t)verdict);
        lanai_commit(card);
    }
}

void tokens_sweep(struct lanai *card, unsigned node,
                  int (*visit)(struct lanai *card, unsigned token, void *context), void *context)
{
    const struct sender *sender = &connection_of(card, node)->sender;

    sweep_list(card, node, &sender->getting, visit, context);
    sweep_list(card, node, &sender->flying, visit, context);
    sweep_list(card, node, &sender->queued, visit, context);
}
