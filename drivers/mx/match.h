/*
 * A multiset of (bits, mask) patterns that finds the oldest one that a value fits. The cost grows with the
 * number of different masks, and not with the number of patterns.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Embed it. The caller sets `bits` and `mask`. */
struct match_entry {
    struct match_entry *next, *previous; /* A ring of the equal patterns, by age. */
    uint64_t bits, mask;
    uint64_t order;
};

/* All zeros is an empty table. */
struct match_table {
    /* Open addressing. The hashes stand apart, so that a search touches no entry but the one it finds. */
    uint32_t *hashes; /* 0 in a free slot. */
    struct match_entry **oldest;
    size_t slot_count, slots_used;
    struct mask_use {
        uint64_t mask;
        size_t entries;
    } *masks;
    size_t mask_count, mask_capacity;
    uint64_t next_order;
};

void match_insert(struct match_table *table, struct match_entry *entry);
void match_remove(struct match_table *table, struct match_entry *entry);
struct match_entry *match_find(const struct match_table *table, uint64_t value);
void match_destroy(struct match_table *table);
