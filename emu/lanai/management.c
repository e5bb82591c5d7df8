/*
 * In a live run a packet takes no time, but the clock goes on while the server works, and while a guest that
 * runs a card waits for a processor. A mapper must not take that for the silence of an empty port.
 */
#include "emu/lanai/board.h"

/* A card that is held up for longer has been stopped, and counts as silent. */
#define MAX_HOLD_NS (2 * NS_PER_S)

static bool has_management_to_send(const struct board *board)
{
    struct card_progress progress = card_progress(board->state);

    for (; progress.outbox_head != progress.outbox_tail; progress.outbox_head++)
        if (board->state->outbox[progress.outbox_head % CARD_OUTBOX_SLOTS].packet.flags & LANAI_MANAGEMENT)
            return true;
    return false;
}

void board_note_management(struct board *board)
{
    bool holds = board->management_arrivals || has_management_to_send(board);

    if (holds && !board->in_holders.data) {
        board->holding_since_ns = clock_now_ns(board->lanais->emu->clock);
        board->in_holders.data = board;
        g_queue_push_tail_link(&board->plane->holders, &board->in_holders);
    } else if (!holds && board->in_holders.data) {
        g_queue_unlink(&board->plane->holders, &board->in_holders);
        board->in_holders.data = nullptr;
    }
}

bool plane_owes_management(struct plane *plane)
{
    const struct board *newest = g_queue_peek_tail(&plane->holders);

    if (plane->lanais->table->timed)
        return false;
    return (newest && clock_now_ns(plane->lanais->emu->clock) - newest->holding_since_ns < MAX_HOLD_NS) ||
           lan_carries_management(plane->lan);
}
