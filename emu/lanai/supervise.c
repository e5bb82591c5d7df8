/* The server runs a card for its timers, for packets that cross the fabric, and whenever no guest does. */
#include "emu/lanai/board.h"

#include "emu/seeded/seeded.h"
#include "fabric/myrinet/myrinet.h"

#define ROUND_NS (2 * NS_PER_MS)
#define LOCK_RETRY_NS (20 * NS_PER_US)

/* Handlers in one visit, so that one card cannot keep the server to itself. */
enum {
    STEPS_PER_VISIT = 64
};

/* A guest that stays in one turn has lost its processor, and after that most likely been stopped. */
enum {
    ROUNDS_UNTIL_SLOW_RETRIES = 5,
    ROUNDS_UNTIL_REPORT = 500,
};

struct unpublished {
    uint64_t due_ns;
    struct published_word word; /* Or offset 0. */
    uint32_t interrupts;
};

static struct clock *clock_of(const struct board *board)
{
    return board->lanais->emu->clock;
}

static struct board *board_of(const struct card_run *run)
{
    return &container_of(run->site, struct lanais, site)->boards[run->card->index];
}

static void start_by(struct board_timer *timer, uint64_t delay_ns)
{
    struct clock *clock = clock_of(timer->board);
    uint64_t due_ns = clock_now_ns(clock) + delay_ns;

    if (timer_running(&timer->timer) && timer->due_ns <= due_ns)
        return;
    timer->due_ns = due_ns;
    timer_start(clock, &timer->timer, delay_ns);
}

void board_visit_in(struct board *board, uint64_t delay_ns)
{
    start_by(&board->visit, delay_ns);
}

static void start_requested_timers(struct board *board)
{
    for (unsigned i = 0; i < LANAI_TIMERS; i++) {
        uint64_t request =
            board->state->timer_requests[i] ? atomic_exchange(&board->state->timer_requests[i], 0) : 0;

        if (request)
            start_by(&board->mcp_timers[i], MIN(request - 1, 3600 * NS_PER_S));
    }
}

static void on_mcp_timer(struct timer *timer)
{
    struct board_timer *expired = container_of(timer, struct board_timer, timer);
    struct board *board = expired->board;

    if (expired == &board->mcp_timers[LANAI_MANAGEMENT_TIMER] && plane_owes_management(board->plane)) {
        start_by(expired, LOCK_RETRY_NS);
        return;
    }
    board->expired |= 1U << (expired - board->mcp_timers);
    board_visit_in(board, 0);
}

bool board_enter(struct board *board, struct card_run *run)
{
    struct lanais *lanais = board->lanais;

    if (!card_try_lock(&board->state->lock, BOARD_SUPERVISOR)) {
        board_recover(board);
        if (!card_try_lock(&board->state->lock, BOARD_SUPERVISOR))
            return false;
    }
    *run = card_run(&lanais->site, board->card, board->firmware ? board->firmware->mcp : nullptr);
    if (lanais->table->timed) {
        run->timing = &board->timing;
        board->timing.processor_ns = MAX(board->timing.processor_ns, clock_now_ns(clock_of(board)));
    }
    return true;
}

/* The card takes in one packet while the one before it is on its way to the host, and no more. */
static uint64_t busy_for_ns(const struct board *board)
{
    uint64_t now_ns = clock_now_ns(clock_of(board));

    return MAX(MAX(board->timing.processor_ns, board->timing.write_began_ns), now_ns) - now_ns;
}

void board_leave(struct board *board, struct card_run *run)
{
    lanai_commit(&run->lanai);
    card_drain(run, &board->exits);
    bool writable = board->state->wants_room && card_has_room(run);
    board_note_management(board);
    card_unlock(board->state);
    start_requested_timers(board);
    if (board->firmware &&
        (writable || board->expired || board->arrivals.length || card_has_work(board->state)))
        board_visit_in(board, busy_for_ns(board));
}

static bool step(struct board *board, struct card_run *run)
{
    if (board->expired) {
        unsigned timer = (unsigned)__builtin_ctz(board->expired);

        board->expired &= ~(1U << timer);
        if (run->mcp->timer)
            run->mcp->timer(&run->lanai, timer);
    } else if (!card_step(run)) {
        if (!board->arrivals.length)
            return false;
        board_receive(board, run);
    }
    lanai_commit(&run->lanai);
    return true;
}

static void on_visit(struct timer *timer)
{
    struct board *board = container_of(timer, struct board, visit.timer);
    struct card_run run;

    board->state->summoned = false;
    start_requested_timers(board);
    if (!board_enter(board, &run)) {
        board_visit_in(board, board->rounds_held < ROUNDS_UNTIL_SLOW_RETRIES ? LOCK_RETRY_NS : ROUND_NS);
        return;
    }
    board_detach_departed(board, &run);
    card_drain(&run, &board->exits);
    for (int steps = 0; run.mcp && steps < STEPS_PER_VISIT && !busy_for_ns(board) && step(board, &run);
         steps++)
        card_drain(&run, &board->exits);
    board_leave(board, &run);
}

static void needs_turn(struct card_exits *exits, uint32_t card, bool now)
{
    board_visit_in(&container_of(exits, struct board, exits)->lanais->boards[card], 0);
}

/* Its receiver has stopped in the middle of a turn. As on a real network, a timeout clears the path. */
static void drop_blocked_packet(struct board *board)
{
    struct card_run run;

    if (!board_enter(board, &run))
        return;
    struct card_progress progress = card_progress(board->state);
    if (board->state->blocked && progress.outbox_head != progress.outbox_tail) {
        progress.outbox_head++;
        card_set_progress(board->state, progress);
        board->state->blocked = false;
        board_report(board, "a packet was blocked for 50 ms, as its receiver takes none");
    }
    board_leave(board, &run);
}

static void watch_holder(struct board *board, bool has_turned)
{
    uint32_t lock = board->state->lock;
    const struct process *holder = lock && !has_turned ? attached_process(board->lanais, lock) : nullptr;

    board->rounds_held = holder ? board->rounds_held + 1 : 0;
    if (!holder || board->rounds_held != ROUNDS_UNTIL_REPORT)
        return;
    g_autofree char *text = g_strdup_printf(
        "held up for over a second by process %d on %s, which was stopped while it ran the card", holder->pid,
        board->lanais->emu->topology->hosts[holder->host].name);

    board_report(board, text);
}

static void look_after(struct board *board, uint64_t now_ns)
{
    struct card_state *state = board->state;
    uint32_t turns = state->turns;

    start_requested_timers(board);
    if (state->lock || state->inbox_lock)
        board_recover(board);
    watch_holder(board, turns != board->turns_seen);
    /* A card that guests keep turning over is best left to them. */
    if (turns == board->turns_seen && (card_has_work(state) || state->blocked))
        board_visit_in(board, 0);
    board->turns_seen = turns;
    if (!state->blocked || state->sent_packets != board->sent_seen)
        board->blocked_since_ns = now_ns;
    else if (now_ns - board->blocked_since_ns >= MYRINET_STUCK_NS)
        drop_blocked_packet(board);
    board->sent_seen = state->sent_packets;
}

static void on_round(struct timer *timer)
{
    struct lanais *lanais = container_of(timer, struct lanais, round);

    lanais->table->now_ns = clock_now_ns(lanais->emu->clock);
    for (uint32_t i = 0; i < lanais->table->count; i++)
        if (lanais->boards[i].firmware)
            look_after(&lanais->boards[i], lanais->table->now_ns);
    if (lanais->attachments->len)
        timer_start(lanais->emu->clock, timer, ROUND_NS);
}

void supervisor_start_rounds(struct lanais *lanais)
{
    lanais->table->now_ns = clock_now_ns(lanais->emu->clock);
    if (!lanais->table->timed && !timer_running(&lanais->round))
        timer_start(lanais->emu->clock, &lanais->round, ROUND_NS);
}

static void publish_until(struct board *board, uint64_t now_ns)
{
    struct card_run run = card_run(&board->lanais->site, board->card, nullptr);
    struct unpublished *next;

    while ((next = g_queue_peek_head(&board->unpublished)) && next->due_ns <= now_ns) {
        if (next->word.offset)
            atomic_store((_Atomic uint32_t *)(run.site->base + next->word.offset), next->word.value);
        card_raise_interrupts(&run, next->interrupts);
        seeded_touch(board->lanais->emu->seeded, board->host, 0);
        g_free(g_queue_pop_head(&board->unpublished));
    }
    if (next)
        timer_start(clock_of(board), &board->publishing, next->due_ns - now_ns);
}

static void on_publishing(struct timer *timer)
{
    struct board *board = container_of(timer, struct board, publishing);

    publish_until(board, clock_now_ns(clock_of(board)));
}

void board_publish_all(struct board *board)
{
    publish_until(board, CLOCK_NEVER);
}

static void publish_later(struct card_run *run, const struct published_word *word, uint32_t clients,
                          uint64_t due_ns)
{
    struct board *board = board_of(run);
    struct unpublished entry = {due_ns, word ? *word : (struct published_word){}, clients};

    g_queue_push_tail(&board->unpublished, g_memdup2(&entry, sizeof(entry)));
    if (!timer_running(&board->publishing))
        timer_start(clock_of(board), &board->publishing, due_ns - clock_now_ns(clock_of(board)));
}

static int memory_fd(const struct lanais *lanais, struct card_place place)
{
    const struct process *process = place.client ? attached_process(lanais, place.client->process) : nullptr;

    return process ? process->memory_fd : -1;
}

static bool copy(struct card_run *run, struct card_place to, struct card_place from, size_t bytes)
{
    const struct lanais *lanais = board_of(run)->lanais;

    if (to.client)
        seeded_touch(lanais->emu->seeded, board_of(run)->host, run->timing ? run->timing->dma_setup_ns : 0);
    return card_copy(to, from, bytes, memory_fd(lanais, to), memory_fd(lanais, from));
}

static void wake(struct card_run *run, struct interrupt_line *line)
{
    card_wake(run, line);
    seeded_wake_futex(board_of(run)->lanais->emu->seeded, board_of(run)->host, &line->count);
}

void board_report(struct board *board, const char *text)
{
    const struct lanai_info *info = &board->card->info;
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    journal_add(board->lanais->emu->journal, JOURNAL_NOTE, board->host, 0, "%s board %u: %s%s%s",
                info->host_name, info->unit, valid, board->last_loss ? "; packets were last lost at " : "",
                board->last_loss ? board->last_loss : "");
}

static void report(struct card_run *run, const char *text)
{
    board_report(board_of(run), text);
}

static uint64_t now_ns(struct card_run *run)
{
    return clock_now_ns(clock_of(board_of(run)));
}

void supervisor_init(struct lanais *lanais)
{
    lanais->site = (struct card_site){.base = lanais->emu->arena.base,
                                      .table = lanais->table,
                                      .process = BOARD_SUPERVISOR,
                                      .supervisor = true,
                                      .trace = card_trace,
                                      .copy = copy,
                                      .wake = wake,
                                      .report = report,
                                      .now_ns = now_ns,
                                      .publish_later = publish_later};
    lanais->round.fire = on_round;
}

void board_init(struct board *board)
{
    const struct card_model *model = board->plane->model;

    board->exits = (struct card_exits){board_to_wire, needs_turn};
    board->timing = (struct card_timing){model->dma_setup_ns, model->read_mb_per_s, model->write_mb_per_s};
    board->visit = (struct board_timer){{on_visit}, board};
    for (unsigned i = 0; i < LANAI_TIMERS; i++)
        board->mcp_timers[i] = (struct board_timer){{on_mcp_timer}, board};
    board->publishing.fire = on_publishing;
}

void board_stop(struct board *board)
{
    timer_stop(clock_of(board), &board->visit.timer);
    for (unsigned i = 0; i < LANAI_TIMERS; i++)
        timer_stop(clock_of(board), &board->mcp_timers[i].timer);
    timer_stop(clock_of(board), &board->publishing);
    g_queue_clear_full(&board->unpublished, g_free);
    g_queue_clear_full(&board->arrivals, g_free);
    g_clear_pointer(&board->last_loss, g_free);
    board->expired = board->management_arrivals = 0;
}
