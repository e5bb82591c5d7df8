/*
 * Hash tables. MPICH-GM and PVFS keep their caches of registered pages in one, and remove entries from
 * within their own free(), so entries come from a pool.
 */
#include "drivers/gm/include/gm.h"

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BUCKET_BITS = 4
};

struct entry {
    struct entry *next;
    void *key, *data;
    max_align_t copies[]; /* Of the data, then of the key. */
};

struct gm_hash {
    long (*compare)(void *a, void *b);
    unsigned long (*hash)(void *key);
    size_t key_bytes, data_bytes; /* 0 where the pointer itself is kept. */
    size_t key_offset;
    struct gm_lookaside *entries;
    struct entry **buckets;
    unsigned bucket_bits;
    size_t count;
};

/* Clients' hashes are often page addresses, so the low bits say little. */
static struct entry **bucket_of(const struct gm_hash *table, void *key)
{
    return &table->buckets[table->hash(key) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bucket_bits)];
}

static struct entry **place_of(const struct gm_hash *table, void *key)
{
    struct entry **place = bucket_of(table, key);

    while (*place && table->compare((*place)->key, key))
        place = &(*place)->next;
    return place;
}

static void link_entry(struct entry **place, struct entry *entry)
{
    entry->next = *place;
    *place = entry;
}

static struct entry *unlink_entry(struct entry **place)
{
    struct entry *entry = *place;

    if (entry)
        *place = entry->next;
    return entry;
}

/* Without memory the table stays as it is, and is only slower. */
static void resize(struct gm_hash *table, unsigned bits)
{
    struct entry **old = table->buckets, **buckets = calloc((size_t)1 << bits, sizeof *buckets);
    size_t old_count = old ? (size_t)1 << table->bucket_bits : 0;

    if (!buckets)
        return;
    table->buckets = buckets;
    table->bucket_bits = bits;
    /* Each goes behind its equals, so that the newest stays first. */
    for (size_t i = 0; i < old_count; i++)
        for (struct entry *entry; (entry = unlink_entry(&old[i]));) {
            struct entry **end = bucket_of(table, entry->key);

            while (*end)
                end = &(*end)->next;
            link_entry(end, entry);
        }
    free(old);
}

struct gm_hash *gm_create_hash(long (*compare)(void *a, void *b), unsigned long (*hash)(void *key),
                               gm_size_t key_length, gm_size_t data_length, gm_size_t min_entries, int flags)
{
    struct gm_hash *table = malloc(sizeof *table);
    size_t bytes;

    if (!table)
        return nullptr;
    *table = (struct gm_hash){compare, hash, key_length, data_length};
    if (!ckd_add(&table->key_offset, data_length, -data_length % alignof(max_align_t)) &&
        !ckd_add(&bytes, table->key_offset, key_length) && !ckd_add(&bytes, bytes, sizeof(struct entry)) &&
        (table->entries = gm_create_lookaside(bytes, min_entries)))
        resize(table, FIRST_BUCKET_BITS);
    if (table->buckets)
        return table;
    gm_destroy_hash(table);
    return nullptr;
}

void gm_destroy_hash(struct gm_hash *table)
{
    if (!table)
        return;
    gm_destroy_lookaside(table->entries);
    free(table->buckets);
    free(table);
}

static void file_under(struct gm_hash *table, struct entry *entry, void *key)
{
    entry->key =
        table->key_bytes ? memmove((char *)entry->copies + table->key_offset, key, table->key_bytes) : key;
    link_entry(bucket_of(table, entry->key), entry);
}

gm_status_t gm_hash_insert(struct gm_hash *table, void *key, void *data)
{
    struct entry *entry = gm_lookaside_alloc(table->entries);

    if (!entry)
        return GM_OUT_OF_MEMORY;
    entry->data = table->data_bytes ? memmove(entry->copies, data, table->data_bytes) : data;
    file_under(table, entry, key);
    if (++table->count >> table->bucket_bits)
        resize(table, table->bucket_bits + 1);
    return GM_SUCCESS;
}

void *gm_hash_find(struct gm_hash *table, void *key)
{
    const struct entry *entry = *place_of(table, key);

    return entry ? entry->data : nullptr;
}

void *gm_hash_remove(struct gm_hash *table, void *key)
{
    struct entry *entry = unlink_entry(place_of(table, key));

    if (!entry)
        return nullptr;
    /* The pool leaves its bytes alone until the next insertion. */
    gm_lookaside_free(entry);
    table->count--;
    return entry->data;
}

void gm_hash_rekey(struct gm_hash *table, void *old_key, void *new_key)
{
    struct entry *entry = unlink_entry(place_of(table, old_key));

    if (entry)
        file_under(table, entry, new_key);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

long gm_hash_compare_strings(void *a, void *b)
{
    return strcmp(a, b);
}

long gm_hash_compare_longs(void *a, void *b)
{
    return ORDER(*(long *)a, *(long *)b);
}

long gm_hash_compare_ints(void *a, void *b)
{
    return ORDER(*(int *)a, *(int *)b);
}

long gm_hash_compare_ptrs(void *a, void *b)
{
    return ORDER((uintptr_t)a, (uintptr_t)b);
}

unsigned long gm_hash_hash_string(void *key)
{
    return gm_crc_str(key);
}

unsigned long gm_hash_hash_long(void *key)
{
    return *(unsigned long *)key;
}

unsigned long gm_hash_hash_int(void *key)
{
    return *(unsigned *)key;
}

unsigned long gm_hash_hash_ptr(void *key)
{
    return (uintptr_t)key;
}
