/*
 * Pools of entries of one length. Freeing one never calls free(): MPICH-GM does it from within its own
 * free().
 */
#include "drivers/gm/include/gm.h"

#include <stdckdint.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    struct gm_lookaside *pool;
    struct entry *next, *next_spare;
    max_align_t bytes[];
};

struct gm_lookaside {
    size_t length;
    struct entry *entries, *spares;
};

static bool add_spare(struct gm_lookaside *pool)
{
    size_t bytes;
    struct entry *entry = ckd_add(&bytes, sizeof *entry, pool->length) ? nullptr : malloc(bytes);

    if (!entry)
        return false;
    *entry = (struct entry){pool, pool->entries, pool->spares};
    pool->entries = pool->spares = entry;
    return true;
}

struct gm_lookaside *gm_create_lookaside(gm_size_t entry_length, gm_size_t min_entries)
{
    struct gm_lookaside *pool = malloc(sizeof *pool);

    if (!pool)
        return nullptr;
    *pool = (struct gm_lookaside){entry_length};
    for (; min_entries; min_entries--)
        if (!add_spare(pool)) {
            gm_destroy_lookaside(pool);
            return nullptr;
        }
    return pool;
}

void gm_destroy_lookaside(struct gm_lookaside *pool)
{
    for (struct entry *entry = pool ? pool->entries : nullptr, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    free(pool);
}

void *gm_lookaside_alloc(struct gm_lookaside *pool)
{
    if (!pool->spares && !add_spare(pool))
        return nullptr;
    struct entry *entry = pool->spares;

    pool->spares = entry->next_spare;
    return entry->bytes;
}

void *gm_lookaside_zalloc(struct gm_lookaside *pool)
{
    void *bytes = gm_lookaside_alloc(pool);

    return bytes ? memset(bytes, 0, pool->length) : nullptr;
}

void gm_lookaside_free(void *bytes)
{
    if (!bytes)
        return;
    struct entry *entry = GM_STRUCT_CONTAINING(struct entry, bytes, bytes);

    entry->next_spare = entry->pool->spares;
    entry->pool->spares = entry;
}
