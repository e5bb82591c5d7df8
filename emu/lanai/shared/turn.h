/*
 * Running a card for a turn, in a guest or in the server. Over clean links a packet goes straight from the
 * sender's outbox to the receiver's inbox, and whoever comes by next runs the receiver. Needs libc alone.
 */
#pragma once

#include "emu/lanai/shared/card.h"

/* Caller-owned: how the packets of a turn leave. */
struct card_exits {
    /* Takes a packet that must cross the fabric, or returns false to leave it in the outbox. */
    bool (*to_wire)(struct card_exits *exits, struct card_run *run, const struct outbox_slot *slot);
    /* That card's inbox has something new, or is full. With `now`, it must not wait for its own clients. */
    void (*needs_turn)(struct card_exits *exits, uint32_t card, bool now);
};

static inline bool card_try_lock(_Atomic uint32_t *lock, uint32_t process)
{
    uint32_t unlocked = 0;

    return !atomic_load(lock) && atomic_compare_exchange_strong(lock, &unlocked, process);
}

/* Whoever found it locked has left its work to the holder, who must look for work again after this. */
static inline void card_unlock(struct card_state *state)
{
    atomic_store(&state->lock, 0);
}

static inline const struct packet_slot *card_next_arrival(const struct card_state *state)
{
    uint32_t head = atomic_load_explicit(&state->inbox_head, memory_order_relaxed);
    const struct packet_slot *slot = &state->inbox[head % CARD_INBOX_SLOTS];

    return slot->sequence == head + 1 ? slot : nullptr;
}

static inline bool card_has_work(const struct card_state *state)
{
    return state->doorbells || card_next_arrival(state);
}

/* Sends what it can of the outbox. */
void card_drain(struct card_run *run, struct card_exits *exits);

/* Runs one handler: for a doorbell, a packet in the inbox, or room in the outbox. False if none is due. */
bool card_step(struct card_run *run);

/* These two serve as a site's `trace` and `wake`. */
uint32_t card_trace(struct card_run *run, const struct lanai_route *route);
void card_wake(struct card_run *run, struct interrupt_line *line);

/* For a site's `copy`. `memory_fd` gives a client's /proc/PID/mem, or -1. */
bool card_copy(struct card_place to, struct card_place from, size_t bytes, int to_memory_fd,
               int from_memory_fd);
