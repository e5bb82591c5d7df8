#include "emu/lanai/shared/turn.h"

#include "emu/hca/shared/memory.h"
#include "fabric/ethernet/tree.h"
#include "fabric/myrinet/route.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

enum {
    INBOX_LOCK_TRIES = 200,
    RELAY_BYTES = 32768
};

static uint32_t trace_ethernet(const struct card_table *table, const struct card *from,
                               const struct lan_port *wiring, const uint8_t *mac)
{
    uint32_t index = (uint32_t)(mac[3] << 16 | mac[4] << 8 | mac[5]) - CARD_FIRST_ADDRESS;

    if (index >= table->count)
        return CARD_NONE;
    const struct card *to = &table->cards[index];
    if (to->wiring != from->wiring || memcmp(mac, to->info.mac, LANAI_MAC_BYTES) != 0)
        return CARD_NONE;
    return to == from || ethernet_trace(wiring, from->port, to->port) ? index : CARD_NONE;
}

uint32_t card_trace(struct card_run *run, const struct lanai_route *route)
{
    const struct card *card = run->card;
    const struct lan_port *wiring = (const struct lan_port *)(run->site->base + card->wiring);

    if (run->timing)
        return CARD_NONE;
    if (route->length == CARD_LOOPBACK)
        return card->index;
    if (card->info.medium == LANAI_ETHERNET)
        return trace_ethernet(run->site->table, card, wiring, route->bytes);
    return myrinet_trace(wiring, card->port, route->bytes, MIN(route->length, LANAI_MAX_ROUTE));
}

void card_wake(struct card_run *run, struct interrupt_line *line)
{
    /* It may be another card's line, in the arena that Valgrind is told not to look at. */
    VALGRIND_MAKE_MEM_DEFINED(&line->count, sizeof(line->count));
    syscall(SYS_futex, &line->count, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

static bool copy_remote(struct card_place remote, int memory_fd, enum copy_mode mode, uint64_t local_address,
                        size_t bytes)
{
    struct peer peer = {memory_fd, remote.client->pid, remote.client->canary};
    struct copy_window window;
    struct spans local, far;
    size_t done = 0;

    /* The card's lock shuts copies out, so this window is never revoked. */
    atomic_init(&window.revoked, false);
    spans_of(&local, PROCESS_HERE, (void *)(uintptr_t)local_address, bytes);
    spans_of(&far, remote.client->process, (void *)(uintptr_t)remote.address, bytes);
    far.may_fault = memory_fd < 0;
    return peer_copy(&peer, &window, mode, &local, &far, bytes, &done) == COPY_DONE;
}

/* Neither end is this process. Not inlined, so that only this case needs the stack. */
[[gnu::noinline]] static bool relay(struct card_place to, struct card_place from, size_t bytes,
                                    int to_memory_fd, int from_memory_fd)
{
    char buffer[RELAY_BYTES];

    for (size_t part; (part = MIN(bytes, sizeof(buffer))); bytes -= part) {
        if (!copy_remote(from, from_memory_fd, COPY_FROM_PEER, (uintptr_t)buffer, part) ||
            !copy_remote(to, to_memory_fd, COPY_TO_PEER_IN_ORDER, (uintptr_t)buffer, part))
            return false;
        from.address += part;
        to.address += part;
    }
    return true;
}

bool card_copy(struct card_place to, struct card_place from, size_t bytes, int to_memory_fd,
               int from_memory_fd)
{
    if (!to.client)
        return copy_remote(from, from_memory_fd, COPY_FROM_PEER, to.address, bytes);
    if (!from.client)
        return copy_remote(to, to_memory_fd, COPY_TO_PEER_IN_ORDER, from.address, bytes);
    return relay(to, from, bytes, to_memory_fd, from_memory_fd);
}

static bool lock_inbox(struct card_state *state, uint32_t process)
{
    for (int tries = 0; tries < INBOX_LOCK_TRIES; tries++)
        if (card_try_lock(&state->inbox_lock, process))
            return true;
    return false;
}

static bool put_in_inbox(struct card_run *run, struct card_state *to, const struct packet_slot *packet)
{
    if (!lock_inbox(to, run->site->process))
        return false;
    uint32_t tail = to->inbox_tail;
    if (tail - to->inbox_head_seen >= CARD_INBOX_SLOTS)
        to->inbox_head_seen = atomic_load_explicit(&to->inbox_head, memory_order_acquire);

    bool room = tail - to->inbox_head_seen < CARD_INBOX_SLOTS;
    if (room) {
        struct packet_slot *slot = &to->inbox[tail % CARD_INBOX_SLOTS];

        memcpy(slot->bytes, packet->bytes, MIN(packet->present, CARD_MAX_PACKET_BYTES));
        slot->length = packet->length;
        slot->present = packet->present;
        slot->flags = packet->flags;
        slot->source_card = run->card->index;
        if (packet->present != packet->length) {
            slot->burst = packet->burst;
            slot->burst_client_id = packet->burst_client_id;
        }
        atomic_store_explicit(&slot->sequence, tail + 1, memory_order_release);
        atomic_signal_fence(memory_order_seq_cst);
        to->inbox_tail = tail + 1;
    }
    /* A full barrier: either a client about to sleep sees the packet, or we then see that it sleeps. */
    atomic_exchange(&to->inbox_lock, 0);
    return room;
}

static bool send_direct(struct card_run *run, struct card_exits *exits, const struct packet_slot *packet,
                        uint32_t target)
{
    const struct card *card = &run->site->table->cards[target];
    struct card_state *state = card_state(run->site, card);

    /* A card in reset swallows packets. */
    if (!card->image)
        return true;
    bool sent = put_in_inbox(run, state, packet);
    atomic_store_explicit(&run->state->blocked, !sent, memory_order_relaxed);
    if (card != run->card)
        exits->needs_turn(exits, target, !sent || packet->flags & LANAI_URGENT || state->sleepers);
    return sent;
}

static void add_relaxed(_Atomic uint64_t *counter, uint64_t more)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

void card_drain(struct card_run *run, struct card_exits *exits)
{
    struct card_state *state = run->state;
    struct card_progress progress = card_progress(state);

    while (progress.outbox_head != progress.outbox_tail) {
        const struct outbox_slot *slot = &state->outbox[progress.outbox_head % CARD_OUTBOX_SLOTS];
        bool management = slot->packet.flags & LANAI_MANAGEMENT;
        uint32_t target = management ? CARD_NONE : card_trace(run, &slot->route);

        atomic_store_explicit(&state->blocked, false, memory_order_relaxed);
        if (target == CARD_NONE ? !exits->to_wire(exits, run, slot)
                                : !send_direct(run, exits, &slot->packet, target))
            return;
        if (!management && slot->route.length != CARD_LOOPBACK) {
            add_relaxed(&state->sent_packets, MAX((slot->payload_bytes + LANAI_MTU - 1) / LANAI_MTU, 1));
            add_relaxed(&state->sent_bytes, slot->packet.length);
        }
        /* Starting over keeps an idle card's packets in the same cache lines. */
        if (++progress.outbox_head == progress.outbox_tail)
            progress.outbox_head = progress.outbox_tail = 0;
        card_set_progress(state, progress);
    }
}

static void ring_doorbells(struct card_run *run)
{
    for (uint32_t rung = atomic_exchange(&run->state->doorbells, 0); rung; rung &= rung - 1) {
        unsigned client = (unsigned)__builtin_ctz(rung);

        if (run->card->clients[client].id && run->mcp->doorbell) {
            run->mcp->doorbell(&run->lanai, client);
            lanai_commit(&run->lanai);
        }
    }
}

static void receive(struct card_run *run, const struct packet_slot *slot)
{
    const struct card_table *table = run->site->table;
    struct lanai_packet packet = {slot->bytes, slot->length, slot->present};
    uint32_t source = slot->source_card;

    if (packet.present <= MIN(packet.length, CARD_MAX_PACKET_BYTES) && source < table->count) {
        if (run->card->info.medium == LANAI_ETHERNET) {
            memcpy(packet.source, table->cards[source].info.mac, LANAI_MAC_BYTES);
            memcpy(packet.destination, run->card->info.mac, LANAI_MAC_BYTES);
        }
        run->arrived = slot;
        run->mcp->receive(&run->lanai, &packet);
        lanai_commit(&run->lanai);
        run->arrived = nullptr;
    }
    atomic_store_explicit(&run->state->inbox_head, run->state->inbox_head + 1, memory_order_release);
}

bool card_step(struct card_run *run)
{
    struct card_state *state = run->state;
    const struct packet_slot *slot;

    if (state->doorbells) {
        ring_doorbells(run);
    } else if ((slot = card_next_arrival(state))) {
        receive(run, slot);
    } else if (state->wants_room && card_has_room(run)) {
        atomic_store_explicit(&state->wants_room, false, memory_order_relaxed);
        if (run->mcp->writable)
            run->mcp->writable(&run->lanai);
        lanai_commit(&run->lanai);
    } else {
        return false;
    }
    atomic_store_explicit(&state->turns, state->turns + 1, memory_order_relaxed);
    return true;
}
