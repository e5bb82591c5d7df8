/*
 * Running cards in a guest. A packet is left for its receiver to pick up, which keeps each card's state in
 * one processor's cache. The sender runs the receiver's card only if the packet is urgent, if a client of
 * that card sleeps, or if it lies there for a while. What is still left, the server finds in its rounds.
 */
#include "drivers/hal/emulator/client.h"

#include "drivers/hal/system.h"
#include "emu/lanai/shared/calls.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    HELP_AFTER_NS = 4000,
    /* One call into the driver does no more work than this. */
    TOUR_STOPS = 32,
    STEPS_PER_TURN = 256,
    NS_PER_S = 1000000000,
};

/* The cards to be run, in order. */
struct tour {
    struct card_exits exits;
    struct client *client;
    unsigned next, count;
    uint32_t cards[TOUR_STOPS];
};

static struct card_state *state_of(const struct client *client, uint32_t card)
{
    return card_state(&client->site, &client->site.table->cards[card]);
}

static void summon_server(const struct client *client, uint32_t card)
{
    if (!atomic_exchange(&state_of(client, card)->summoned, true))
        guest_call(&(struct guest_call){SERVICE_LANAI, LANAI_OP_SUMMON, .one_way = true, .in = &card,
                                        .in_bytes = sizeof(card)});
}

static void add_stop(struct tour *tour, uint32_t card)
{
    for (unsigned i = tour->next; i < tour->count; i++)
        if (tour->cards[i] == card)
            return;
    if (tour->count < TOUR_STOPS)
        tour->cards[tour->count++] = card;
    else
        summon_server(tour->client, card);
}

static void needs_turn(struct card_exits *exits, uint32_t card, bool now)
{
    struct tour *tour = (struct tour *)exits;
    struct client *client = tour->client;
    _Atomic uint32_t *unserved = &client->unserved[card % CLIENT_UNSERVED];

    if (now || card == client->card->index) {
        add_stop(tour, card);
        return;
    }
    uint32_t displaced = atomic_load_explicit(unserved, memory_order_relaxed);
    if (displaced && displaced != card + 1)
        add_stop(tour, displaced - 1);
    /* Threads may lose each other's entries here, which only delays a packet until the server's round. */
    atomic_store_explicit(unserved, card + 1, memory_order_relaxed);
    atomic_store_explicit(&client->help_due_ns, 0, memory_order_relaxed);
    atomic_store_explicit(&client->any_unserved, true, memory_order_relaxed);
}

static bool leave_to_server(struct card_exits *exits, struct card_run *run, const struct outbox_slot *slot)
{
    run->needs_supervisor = true;
    return false;
}

static void take_turn(struct tour *tour, uint32_t index)
{
    struct client *client = tour->client;
    struct card_run run = card_run(&client->site, &client->site.table->cards[index], client->mcp);
    bool due = card_has_work(run.state) || run.state->blocked;
    int steps = 0;

    /* In a forked child the id is another, or none, and the server would not know whose lock it is. */
    run.needs_supervisor = due && (client->site.table->timed || client->site.process != guest_process_id);
    while (due && !run.needs_supervisor && card_try_lock(&run.state->lock, client->site.process)) {
        if (run.card->image == client->image) {
            do
                card_drain(&run, &tour->exits);
            while (++steps < STEPS_PER_TURN && card_step(&run));
        }
        run.needs_supervisor |= !steps || steps >= STEPS_PER_TURN;
        card_unlock(run.state);
        due = card_has_work(run.state);
    }
    if (run.needs_supervisor)
        summon_server(client, index);
}

static void start_tour(struct tour *tour, struct client *client)
{
    tour->exits = (struct card_exits){leave_to_server, needs_turn};
    tour->client = client;
    tour->next = tour->count = 0;
}

static void finish_tour(struct tour *tour)
{
    while (tour->next < tour->count)
        take_turn(tour, tour->cards[tour->next++]);
}

static void run_own_card(struct client *client)
{
    struct tour tour;

    start_tour(&tour, client);
    add_stop(&tour, client->card->index);
    finish_tour(&tour);
}

static void help_unserved(struct client *client)
{
    struct tour tour;

    start_tour(&tour, client);
    client->any_unserved = false;
    for (unsigned i = 0; i < CLIENT_UNSERVED; i++) {
        uint32_t card = client->unserved[i] ? atomic_exchange(&client->unserved[i], 0) : 0;

        if (card)
            add_stop(&tour, card - 1);
    }
    finish_tour(&tour);
}

void hal_lanai_doorbell(struct hal_lanai *lanai)
{
    struct client *client = client_of(lanai);

    client->state->doorbells |= UINT32_C(1) << lanai->client;
    run_own_card(client);
}

void hal_lanai_expire(struct hal_lanai *lanai, unsigned timer)
{
    struct client *client = client_of(lanai);

    card_request_timer(client->state, timer, 0);
    summon_server(client, client->card->index);
}

void hal_lanai_poll(struct hal_lanai *lanai)
{
    struct client *client = client_of(lanai);

    if (card_has_work(client->state) || client->state->blocked) {
        run_own_card(client);
    } else if (client->any_unserved) {
        uint64_t now_ns = hal_now_ns(), due_ns = client->help_due_ns;

        if (!due_ns)
            atomic_store_explicit(&client->help_due_ns, now_ns + HELP_AFTER_NS, memory_order_relaxed);
        else if (now_ns >= due_ns)
            help_unserved(client);
    }
}

static struct interrupt_line *line_of(const struct hal_lanai *lanai)
{
    return &client_of(lanai)->state->interrupts[lanai->client];
}

uint32_t hal_lanai_interrupts(const struct hal_lanai *lanai)
{
    return line_of(lanai)->count;
}

void hal_lanai_wait(struct hal_lanai *lanai, uint32_t interrupts_seen, uint64_t deadline_ns)
{
    struct client *client = client_of(lanai);
    struct interrupt_line *line = line_of(lanai);
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
    int saved_errno = errno;

    /* From here on, senders run our card for us. What they left before, we must see to. */
    client->state->sleepers++;
    line->sleepers++;
    run_own_card(client);
    help_unserved(client);
    if (line->count == interrupts_seen)
        syscall(SYS_futex, &line->count, FUTEX_WAIT_BITSET, interrupts_seen,
                deadline_ns == HAL_FOREVER ? nullptr : &deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
    line->sleepers--;
    client->state->sleepers--;
    errno = saved_errno;
}

void hal_lanai_wake(struct hal_lanai *lanai)
{
    struct client *client = client_of(lanai);
    struct card_run run = card_run(&client->site, client->card, client->mcp);

    card_raise_interrupts(&run, UINT32_C(1) << lanai->client);
}

static int fetch_memory_fd(struct card_place place)
{
    if (!place.client)
        return -1;
    struct guest_call call = {SERVICE_LANAI, LANAI_OP_MEMORY, .in = &place.client->process,
                              .in_bytes = sizeof(place.client->process)};
    return guest_call(&call) < 0 ? -1 : call.out_fds[0];
}

/* A copy by pid needs nothing from the server. Where the kernel refuses one, a descriptor does it. */
static bool copy(struct card_run *run, struct card_place to, struct card_place from, size_t bytes)
{
    if (card_copy(to, from, bytes, -1, -1))
        return true;
    int fds[] = {fetch_memory_fd(to), fetch_memory_fd(from)};
    bool copied = card_copy(to, from, bytes, fds[0], fds[1]);
    for (int i = 0; i < 2; i++)
        if (fds[i] >= 0)
            guest_close(fds[i]);
    return copied;
}

static void report(struct card_run *run, const char *text)
{
    client_report(run->card->index, text);
}

static uint64_t server_now_ns(struct card_run *run)
{
    return run->site->table->now_ns;
}

void client_init_site(struct client *client)
{
    client->site = (struct card_site){.base = guest_arena.base,
                                      .table = arena_root(&guest_arena, ARENA_ROOT_LANAI),
                                      .process = guest_process_id,
                                      .trace = card_trace,
                                      .copy = copy,
                                      .wake = card_wake,
                                      .report = report,
                                      .now_ns = server_now_ns};
}
