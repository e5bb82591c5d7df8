/* The translation cache: registrations are kept for the next message that uses the same memory. */
#include "drivers/multirail/private.h"

#include <malloc.h>

enum {
    MAX_ENTRIES = 32768
};

int register_memory(struct rail *rail, struct registration *registration, DAT_MEM_PRIV_FLAGS privileges)
{
    DAT_VLEN bytes;
    DAT_VADDR address;

    return check_dat(rail,
                     dat_lmr_create(rail->adapter, DAT_MEM_TYPE_VIRTUAL,
                                    (DAT_REGION_DESCRIPTION){.for_va = (void *)registration->start},
                                    registration->end - registration->start, rail->zone, privileges,
                                    DAT_VA_TYPE_VA, &registration->handle, &registration->lkey,
                                    &registration->rkey, &bytes, &address),
                     "register memory (see ulimit -l)");
}

static int compare_entries(const void *left, const void *right, void *data)
{
    const struct registration *a = left, *b = right;
    struct rail *rail = data;

    rail->provider.cache_comparisons++;
    if (a->is_writable != b->is_writable)
        return a->is_writable - b->is_writable;
    return a->start != b->start ? (a->start > b->start ? 1 : -1) : (a->end > b->end) - (a->end < b->end);
}

void cache_init(struct rail *rail)
{
    if (!rail->provider.translation_cache)
        return;
    /* A registration outlives the pages that free() gives back to the kernel, so let it give none back. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    if (rail->provider.translation_cache_avl_tree)
        rail->cache_tree = g_tree_new_with_data(compare_entries, rail);
}

void cache_destroy(struct rail *rail)
{
    for (GList *link; (link = g_queue_pop_head_link(&rail->cache));)
        g_free(link->data);
    g_clear_pointer(&rail->cache_tree, g_tree_destroy);
}

static bool covers(const struct registration *entry, const struct registration *wanted)
{
    return entry->is_writable == wanted->is_writable && entry->start <= wanted->start &&
           entry->end >= wanted->end;
}

/* The tree offers only the longest entry with the nearest start, so it may miss one that the list would find.
 */
static struct registration *look_up(struct rail *rail, const struct registration *wanted)
{
    if (rail->cache_tree) {
        struct registration bound = {.start = wanted->start, .end = UINTPTR_MAX, wanted->is_writable};
        GTreeNode *after = g_tree_upper_bound(rail->cache_tree, &bound);
        GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(rail->cache_tree);

        return node && covers(g_tree_node_key(node), wanted) ? g_tree_node_key(node) : nullptr;
    }
    for (GList *link = rail->cache.head; link; link = link->next) {
        rail->provider.cache_comparisons++;
        if (covers(link->data, wanted))
            return link->data;
    }
    return nullptr;
}

static void free_if_unused(struct registration *entry)
{
    if (entry->users || entry->is_cached)
        return;
    if (entry->handle)
        dat_lmr_free(entry->handle);
    g_free(entry);
}

static void evict(struct rail *rail, struct registration *entry)
{
    g_queue_unlink(&rail->cache, &entry->link);
    if (rail->cache_tree)
        g_tree_remove(rail->cache_tree, entry);
    entry->is_cached = false;
    free_if_unused(entry);
}

void cache_forget(struct rail *rail, uintptr_t start, uintptr_t end)
{
    for (GList *link = rail->cache.head, *next; link; link = next) {
        struct registration *entry = link->data;

        next = link->next;
        if (entry->start < end && entry->end > start)
            evict(rail, entry);
    }
}

/* What is sent may be read-only, and no peer gets more access than its part needs. */
static int add_entry(struct rail *rail, const struct registration *wanted, struct registration **added)
{
    g_autofree struct registration *entry = g_memdup2(wanted, sizeof(*wanted));
    DAT_MEM_PRIV_FLAGS privileges = entry->is_writable
                                        ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
                                        : DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
    int error = register_memory(rail, entry, privileges);

    /* The cache itself may have used up the memory that can be pinned. */
    if (error && rail->cache.length) {
        cache_forget(rail, 0, UINTPTR_MAX);
        error = register_memory(rail, entry, privileges);
    }
    if (error)
        return error;
    rail->provider.registrations++;
    entry->link.data = entry;
    entry->is_cached = rail->provider.translation_cache;
    if (rail->cache.length == MAX_ENTRIES)
        evict(rail, rail->cache.tail->data);
    if (rail->cache_tree)
        g_tree_insert(rail->cache_tree, entry, entry);
    *added = g_steal_pointer(&entry);
    return 0;
}

int cache_acquire(struct rail *rail, const void *start, size_t bytes, bool writable,
                  struct registration **found)
{
    const struct registration wanted = {.start = (uintptr_t)start, .end = (uintptr_t)start + bytes, writable};
    struct registration *entry = look_up(rail, &wanted);

    if (entry) {
        rail->provider.cache_hits++;
        g_queue_unlink(&rail->cache, &entry->link);
    } else {
        int error = add_entry(rail, &wanted, &entry);
        if (error)
            return error;
    }
    if (entry->is_cached)
        g_queue_push_head_link(&rail->cache, &entry->link);
    entry->users++;
    *found = entry;
    return 0;
}

void cache_release(struct registration *entry)
{
    entry->users--;
    free_if_unused(entry);
}
