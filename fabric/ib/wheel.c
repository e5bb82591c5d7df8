#include "fabric/ib/wheel.h"

#include <glib.h>

enum {
    WORDS = WHEEL_SLOTS / 64
};

static uint64_t bit(unsigned index)
{
    return UINT64_C(1) << index % 64;
}

struct wheel_chunk *wheel_grow(struct wheel *wheel, unsigned index)
{
    struct wheel_slot *slot = &wheel->slots[index];
    struct wheel_chunk *chunk = wheel->spare;

    if (chunk)
        wheel->spare = chunk->next;
    else
        chunk = g_new(struct wheel_chunk, 1);
    chunk->next = nullptr;
    chunk->count = 0;
    *(slot->tail ? &slot->tail->next : &slot->head) = chunk;
    slot->tail = chunk;
    wheel->occupied[index / 64] |= bit(index);
    wheel->occupied_words[index / 64 / 64] |= bit(index / 64);
    return chunk;
}

/* The first bit set at or after `from`, going round; or -1. */
static int next_bit(const uint64_t *words, unsigned word_count, unsigned from)
{
    uint64_t word = words[from / 64] & -bit(from);

    for (unsigned i = 0; i <= word_count; word = words[(from / 64 + ++i) % word_count])
        if (word)
            return (int)((from / 64 + i) % word_count * 64) + __builtin_ctzll(word);
    return -1;
}

uint64_t wheel_next_ns(const struct wheel *wheel, uint64_t from_ns)
{
    unsigned from = from_ns % WHEEL_SLOTS;
    int index = (int)from / 64;
    uint64_t word = wheel->occupied[index] & -bit(from);

    if (!word) {
        index = next_bit(wheel->occupied_words, WORDS / 64, (from / 64 + 1) % WORDS);
        if (index < 0)
            return UINT64_MAX;
        word = wheel->occupied[index];
    }
    return from_ns + ((unsigned)(index * 64 + __builtin_ctzll(word)) - from) % WHEEL_SLOTS;
}

struct wheel_chunk *wheel_take(struct wheel *wheel, uint64_t time_ns)
{
    unsigned index = time_ns % WHEEL_SLOTS;
    struct wheel_chunk *chunks = wheel->slots[index].head;

    wheel->slots[index] = (struct wheel_slot){};
    wheel->occupied[index / 64] &= ~bit(index);
    if (!wheel->occupied[index / 64])
        wheel->occupied_words[index / 64 / 64] &= ~bit(index / 64);
    return chunks;
}

struct wheel_chunk *wheel_recycle(struct wheel *wheel, struct wheel_chunk *chunk)
{
    struct wheel_chunk *next = chunk->next;

    chunk->next = wheel->spare;
    wheel->spare = chunk;
    return next;
}

void wheel_clear(struct wheel *wheel)
{
    for (struct wheel_chunk *chunk; (chunk = wheel->spare); g_free(chunk))
        wheel->spare = chunk->next;
}
