/* A guest may die in the middle of a turn. Its transaction is then rolled back or, once committed, forward.
 */
#include "emu/lanai/board.h"

#include <string.h>
#include <unistd.h>

static bool has_died(const struct lanais *lanais, uint32_t id)
{
    const struct process *process = attached_process(lanais, id);
    char byte;

    /* While the address space lasts, reading its page 0 is an error. After that, it is the end of the file.
     */
    return id && (!process || pread(process->memory_fd, &byte, 1, 0) == 0);
}

static bool writable(uint64_t offset, size_t bytes)
{
    return offset >= ARENA_TRUSTED_BYTES && offset <= ARENA_BYTES - bytes;
}

static void roll_back(const struct arena *arena, const struct card_state *state, size_t undo_bytes)
{
    for (size_t end = MIN(undo_bytes, sizeof(state->undo)) / 8; end;) {
        uint64_t entry = state->undo[--end];
        size_t bytes = entry & 0xffff, words = (bytes + 7) / 8;

        if (words > end || !writable(entry >> 16, bytes))
            return;
        end -= words;
        memmove(arena_at(arena, entry >> 16), &state->undo[end], bytes);
    }
}

static void roll_forward(const struct arena *arena, const struct card_state *state, unsigned published)
{
    for (unsigned i = 0; i < MIN(published, LANAI_MAX_PUBLISHED); i++) {
        struct published_word word = state->published[i];

        if (writable(word.offset, sizeof(word.value)) && word.offset % sizeof(word.value) == 0)
            atomic_store((_Atomic uint32_t *)arena_at(arena, word.offset), word.value);
    }
}

static void recover_turn(struct board *board)
{
    struct card_state *state = board->state;
    struct card_progress progress = card_progress(state);
    struct card_run run = card_run(&board->lanais->site, board->card, nullptr);

    roll_back(&board->lanais->emu->arena, state, progress.undo_bytes);
    roll_forward(&board->lanais->emu->arena, state, progress.published);
    progress.undo_bytes = progress.published = 0;
    card_set_progress(state, progress);
    /* There is no record of which of these it had taken on, and too many do no harm. */
    state->doorbells = UINT32_MAX;
    state->wants_room = true;
    card_raise_interrupts(&run, UINT32_MAX);
    card_unlock(state);
    board_visit_in(board, 0);
}

void board_recover(struct board *board)
{
    struct card_state *state = board->state;
    uint32_t holder = state->inbox_lock;

    /* Each lock is read again, since its holder may have let go before it died. */
    if (has_died(board->lanais, holder) && state->inbox_lock == holder) {
        if (state->inbox[state->inbox_tail % CARD_INBOX_SLOTS].sequence == state->inbox_tail + 1)
            state->inbox_tail++;
        state->inbox_lock = 0;
    }
    holder = state->lock;
    if (has_died(board->lanais, holder) && state->lock == holder)
        recover_turn(board);
}
