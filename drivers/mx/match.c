#include "drivers/mx/match.h"

#include "drivers/mx/library.h"

#include <stdlib.h>

enum {
    FIRST_BUCKETS = 64,
    FIRST_MASKS = 4,
};

static struct match_bucket *bucket_of(const struct match_table *table, uint64_t bits, uint64_t mask)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = (bits + mask * golden_ratio) * golden_ratio;

    hash = (hash ^ hash >> 32) * golden_ratio;
    return &table->buckets[hash >> 32 & (table->bucket_count - 1)];
}

/* Equal patterns share a bucket, oldest first, and moving them in order keeps that. */
static void grow(struct match_table *table)
{
    struct match_bucket *old = table->buckets;
    size_t old_count = table->bucket_count;

    table->bucket_count = old_count ? 4 * old_count : FIRST_BUCKETS;
    table->buckets = allocate(table->bucket_count * sizeof *table->buckets);
    for (size_t i = 0; i < table->bucket_count; i++)
        TAILQ_INIT(&table->buckets[i]);
    for (size_t i = 0; i < old_count; i++)
        for (struct match_entry *entry; (entry = TAILQ_FIRST(&old[i]));) {
            struct match_bucket *bucket = bucket_of(table, entry->bits, entry->mask);

            TAILQ_REMOVE(&old[i], entry, link);
            TAILQ_INSERT_TAIL(bucket, entry, link);
        }
    free(old);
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
    if (table->entry_count++ >= table->bucket_count)
        grow(table);
    struct match_bucket *bucket = bucket_of(table, entry->bits, entry->mask);

    entry->order = table->next_order++;
    TAILQ_INSERT_TAIL(bucket, entry, link);
    use_of(table, entry->mask)->entries++;
}

void match_remove(struct match_table *table, struct match_entry *entry)
{
    struct match_bucket *bucket = bucket_of(table, entry->bits, entry->mask);
    struct mask_use *use = use_of(table, entry->mask);

    TAILQ_REMOVE(bucket, entry, link);
    table->entry_count--;
    if (!--use->entries)
        *use = table->masks[--table->mask_count];
}

struct match_entry *match_find(const struct match_table *table, uint64_t value)
{
    struct match_entry *oldest = NULL;

    for (size_t i = 0; i < table->mask_count; i++) {
        uint64_t mask = table->masks[i].mask, bits = value & mask;
        struct match_entry *entry = TAILQ_FIRST(bucket_of(table, bits, mask));

        while (entry && (entry->bits != bits || entry->mask != mask))
            entry = TAILQ_NEXT(entry, link);
        if (entry && (!oldest || entry->order < oldest->order))
            oldest = entry;
    }
    return oldest;
}

void match_destroy(struct match_table *table)
{
    free(table->buckets);
    free(table->masks);
}
