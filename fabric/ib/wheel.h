/*
 * The timed fabric's own event queue: a ring with a slot for each nanosecond. Its events are never far off
 * and never cancelled, so each costs a few stores, where the clock's heap would cost a search.
 */
#pragma once

#include <stdint.h>

enum {
    WHEEL_SLOTS = 32768, /* More than the longest packet takes on the slowest link. */
    WHEEL_CHUNK_EVENTS = 31,
};

struct event {
    struct packet *packet;
    uint32_t port;
    uint8_t kind, lane;
    uint16_t amount;
};

struct wheel_chunk {
    struct wheel_chunk *next;
    uint32_t count;
    struct event events[WHEEL_CHUNK_EVENTS];
};

struct wheel_slot {
    struct wheel_chunk *head, *tail;
};

/* Empty when zeroed. */
struct wheel {
    struct wheel_chunk *spare;
    uint64_t occupied[WHEEL_SLOTS / 64];
    uint64_t occupied_words[WHEEL_SLOTS / 64 / 64];
    struct wheel_slot slots[WHEEL_SLOTS];
};

struct wheel_chunk *wheel_grow(struct wheel *wheel, unsigned slot);

/* All pending events must lie within WHEEL_SLOTS of each other. Those of one time keep their order. */
static inline void wheel_post(struct wheel *wheel, uint64_t time_ns, struct event event)
{
    struct wheel_chunk *chunk = wheel->slots[time_ns % WHEEL_SLOTS].tail;

    if (!chunk || chunk->count == WHEEL_CHUNK_EVENTS)
        chunk = wheel_grow(wheel, time_ns % WHEEL_SLOTS);
    chunk->events[chunk->count++] = event;
}

static inline const struct wheel_chunk *wheel_peek(const struct wheel *wheel, uint64_t time_ns)
{
    return wheel->slots[time_ns % WHEEL_SLOTS].head;
}

/* The time of the first event, none being before from_ns; or UINT64_MAX. */
uint64_t wheel_next_ns(const struct wheel *wheel, uint64_t from_ns);

/* Removes the events of that time. Pass each chunk of the list to wheel_recycle(), which returns the next. */
struct wheel_chunk *wheel_take(struct wheel *wheel, uint64_t time_ns);
struct wheel_chunk *wheel_recycle(struct wheel *wheel, struct wheel_chunk *chunk);

/* Frees the memory of an empty wheel. */
void wheel_clear(struct wheel *wheel);
