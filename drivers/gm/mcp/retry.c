/* The timer: it resends after silence, asks for a new map after more, and in the end gives sends up. */
#include "drivers/gm/mcp/state.h"

#include <sys/param.h>

enum {
    TICK_NS = 2000000,
    /* The wait before a resend doubles from one tick. */
    REMAP_PATIENCE_TICKS = 8,
    MAX_PATIENCE_TICKS = 64,
};

struct look {
    uint64_t now_ns;
    const struct sender *sender;
    bool heard, any_waiting;
};

void retry_watch(struct lanai *card, unsigned node)
{
    const uint64_t *word = &sram_of(card)->busy[node / 64];

    if (!(*word >> node % 64 & 1)) {
        struct sender *sender = change_sender(card, node);

        *LANAI_CHANGE(card, uint64_t, word) |= UINT64_C(1) << node % 64;
        sender->heard = true;
        sender->close_due = sender->closing;
        lanai_timer_start(card, RETRY_TIMER, TICK_NS);
    }
}

unsigned retry_next_busy(const struct lanai *card, unsigned node)
{
    for (node++; node <= mapper_of(card)->peer_count; node += 64 - node % 64) {
        uint64_t rest = sram_of(card)->busy[node / 64] >> node % 64;

        if (rest)
            return node + (unsigned)__builtin_ctzll(rest);
    }
    return 0;
}

static bool is_getting(const struct lanai *card, const struct sender *sender, unsigned token)
{
    unsigned next = token_of(card, token)->command.kind == GM_COMMAND_GET ? sender->getting.head : 0;

    while (next && next != token)
        next = token_of(card, next)->next;
    return next;
}

/* A token's time runs while it lacks a buffer or its data, and while the peer says nothing. */
static int check_age(struct lanai *card, unsigned index, void *context)
{
    struct look *look = context;
    struct token *token = change_token(card, index);
    bool getting = is_getting(card, look->sender, index);

    if (!getting && token_is_frozen(card, token)) {
        token->waiting_since_ns = 0;
        return TOKEN_KEEP;
    }
    if (!token->waiting_since_ns || (look->heard && !token->starved && !getting))
        token->waiting_since_ns = look->now_ns;
    if (look->now_ns - token->waiting_since_ns < port_of(card, token->port)->timeout_ns) {
        look->any_waiting = true;
        return TOKEN_KEEP;
    }
    return token->starved && look->sender->patience_ticks < MAX_PATIENCE_TICKS / 2
               ? GM_SEND_TIMED_OUT
               : GM_SEND_TARGET_NODE_UNREACHABLE;
}

static void resend_after_silence(struct lanai *card, struct sender *sender)
{
    if (sender->heard || (!sender->flying.head && !sender->closing)) {
        sender->silent_ticks = 0;
        sender->patience_ticks = 1;
        return;
    }
    if (++sender->silent_ticks < sender->patience_ticks)
        return;
    sender->silent_ticks = 0;
    sender->patience_ticks = (uint8_t)MIN(MAX(2 * sender->patience_ticks, 2), MAX_PATIENCE_TICKS);
    sender->close_due = sender->closing;
    sender_go_back(sender);
    if (sender->patience_ticks >= REMAP_PATIENCE_TICKS)
        mapper_refresh(card, mapper_of(card));
}

void retry_tick(struct lanai *card)
{
    for (unsigned node = retry_next_busy(card, 0); node; node = retry_next_busy(card, node)) {
        struct sender *sender = change_sender(card, node);
        struct look look = {lanai_now_ns(card), sender, sender->heard};

        resend_after_silence(card, sender);
        sender->heard = false;
        tokens_sweep(card, node, check_age, &look);
        sender_wake(card, node);
        /* A session that cannot be closed now will be when there is something to send. */
        if (look.any_waiting || (sender->closing && sender->patience_ticks < MAX_PATIENCE_TICKS))
            lanai_timer_start(card, RETRY_TIMER, TICK_NS);
        else
            *LANAI_CHANGE(card, uint64_t, &sram_of(card)->busy[node / 64]) &= ~(UINT64_C(1) << node % 64);
    }
}
