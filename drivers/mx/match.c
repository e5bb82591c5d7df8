#include "drivers/mx/match.h"

#include "drivers/mx/library.h"

#include <stdlib.h>

enum {
    FIRST_SLOTS = 64,
    FIRST_MASKS = 4,
};

static uint32_t hash_of(uint64_t bits, uint64_t mask)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = (bits + mask * golden_ratio) * golden_ratio;

    return (hash ^ hash >> 32) * golden_ratio >> 32 | UINT32_C(1) << 31;
}

static size_t wrap(const struct match_table *table, size_t slot)
{
    return slot & (table->slot_count - 1);
}

/* The slot that has this pattern, or else the free one where it would go. */
static size_t slot_of(const struct match_table *table, uint64_t bits, uint64_t mask)
{
    uint32_t hash = hash_of(bits, mask);
    size_t slot = wrap(table, hash);

    while (table->hashes[slot] && (table->hashes[slot] != hash || table->oldest[slot]->bits != bits ||
                                   table->oldest[slot]->mask != mask))
        slot = wrap(table, slot + 1);
    return slot;
}

static void grow(struct match_table *table)
{
    struct match_table old = *table;

    table->slot_count = old.slot_count ? 2 * old.slot_count : FIRST_SLOTS;
    table->hashes = allocate(table->slot_count * sizeof *table->hashes);
    table->oldest = allocate(table->slot_count * sizeof *table->oldest);
    for (size_t i = 0; i < old.slot_count; i++) {
        if (!old.hashes[i])
            continue;
        size_t slot = slot_of(table, old.oldest[i]->bits, old.oldest[i]->mask);

        table->hashes[slot] = old.hashes[i];
        table->oldest[slot] = old.oldest[i];
    }
    free(old.hashes);
    free(old.oldest);
}

/* Moves up the patterns that a search would no longer reach. */
static void free_slot(struct match_table *table, size_t hole)
{
    for (size_t slot = wrap(table, hole + 1); table->hashes[slot]; slot = wrap(table, slot + 1))
        if (wrap(table, slot - table->hashes[slot]) >= wrap(table, slot - hole)) {
            table->hashes[hole] = table->hashes[slot];
            table->oldest[hole] = table->oldest[slot];
            hole = slot;
        }
    table->hashes[hole] = 0;
    table->slots_used--;
}

static struct mask_use *use_of(struct match_table *table, uint64_t mask)
{
    for (size_t i = 0; i < table->mask_count; i++)
        if (table->masks[i].mask == mask)
            return &table->masks[i];
    if (table->mask_count == table->mask_capacity) {
        struct mask_use *old = table->masks;

        table->mask_capacity = old ? 2 * table->mask_capacity : FIRST_MASKS;
        table->masks = allocate(table->mask_capacity * sizeof *old);
        if (old)
            memcpy(table->masks, old, table->mask_count * sizeof *old);
        free(old);
    }
    table->masks[table->mask_count] = (struct mask_use){.mask = mask};
    return &table->masks[table->mask_count++];
}

void match_insert(struct match_table *table, struct match_entry *entry)
{
    if (table->slots_used >= table->slot_count / 2)
        grow(table);
    size_t slot = slot_of(table, entry->bits, entry->mask);

    if (table->hashes[slot]) {
        entry->next = table->oldest[slot];
        entry->previous = entry->next->previous;
        entry->next->previous = entry->previous->next = entry;
    } else {
        table->hashes[slot] = hash_of(entry->bits, entry->mask);
        table->oldest[slot] = entry->next = entry->previous = entry;
        table->slots_used++;
    }
    entry->order = table->next_order++;
    use_of(table, entry->mask)->entries++;
}

void match_remove(struct match_table *table, struct match_entry *entry)
{
    size_t slot = slot_of(table, entry->bits, entry->mask);
    struct mask_use *use = use_of(table, entry->mask);

    entry->next->previous = entry->previous;
    entry->previous->next = entry->next;
    if (entry->next == entry)
        free_slot(table, slot);
    else if (table->oldest[slot] == entry)
        table->oldest[slot] = entry->next;
    if (!--use->entries)
        *use = table->masks[--table->mask_count];
}

struct match_entry *match_find(const struct match_table *table, uint64_t value)
{
    struct match_entry *oldest = nullptr;

    for (size_t i = 0; i < table->mask_count; i++) {
        size_t slot = slot_of(table, value & table->masks[i].mask, table->masks[i].mask);

        if (table->hashes[slot] && (!oldest || table->oldest[slot]->order < oldest->order))
            oldest = table->oldest[slot];
    }
    return oldest;
}

void match_destroy(struct match_table *table)
{
    free(table->hashes);
    free(table->oldest);
    free(table->masks);
}
