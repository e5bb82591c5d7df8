/* The arena's allocator: a buddy system, whose free lists stay out of guests' reach. */
#include "fabric/base/arena.h"

#include "fabric/base/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

enum {
    LINE_BYTES = 64,
    PAGE_BYTES = 4096,
    CLASSES = 36
};

/* Up to here, clearing a block is cheaper than returning its pages and faulting them in again. */
enum {
    KEEP_BYTES = 16384
};

/* As much as the largest CQ takes. */
#define RESERVE_START (ARENA_BYTES - (UINT64_C(1) << 30))

/* A block has a size of 2 to the power of its class, and lies on a multiple of that. */
struct free_block {
    GList link; /* Its data is the offset. */
    unsigned class;
};

struct zone {
    GQueue free[CLASSES];
    GHashTable *free_by_offset;
};

struct arena_allocator {
    struct zone zones[ARENA_ZONES];
};

static void put_free(struct zone *zone, unsigned class, uint64_t offset)
{
    struct free_block *block = g_new(struct free_block, 1);

    *block = (struct free_block){{GSIZE_TO_POINTER(offset)}, class};
    g_queue_push_head_link(&zone->free[class], &block->link);
    g_hash_table_insert(zone->free_by_offset, GSIZE_TO_POINTER(offset / LINE_BYTES), block);
}

/* False if no free block of this class starts there. */
static bool take_free(struct zone *zone, unsigned class, uint64_t offset)
{
    void *key = GSIZE_TO_POINTER(offset / LINE_BYTES);
    struct free_block *block = g_hash_table_lookup(zone->free_by_offset, key);

    if (!block || block->class != class)
        return false;
    g_queue_unlink(&zone->free[class], &block->link);
    return g_hash_table_remove(zone->free_by_offset, key);
}

static void zone_init(struct zone *zone, uint64_t start, uint64_t end)
{
    zone->free_by_offset = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    while (start < end) {
        unsigned class = MIN((unsigned)__builtin_ctzll(start), g_bit_storage(end - start) - 1);

        put_free(zone, class, start);
        start += UINT64_C(1) << class;
    }
}

int arena_create(struct arena *arena)
{
    int fd = memfd_create("fauxband-arena", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return -errno;
    int error = memory_file_resize(fd, ARENA_BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
                    ? -errno
                    : arena_map(arena, fd, PROT_READ | PROT_WRITE);
    if (error) {
        close(fd);
        return error;
    }
    arena->allocator = g_new0(struct arena_allocator, 1);
    zone_init(&arena->allocator->zones[ARENA_TRUSTED], PAGE_BYTES, ARENA_TRUSTED_BYTES);
    zone_init(&arena->allocator->zones[ARENA_WRITABLE], ARENA_TRUSTED_BYTES, RESERVE_START);
    zone_init(&arena->allocator->zones[ARENA_RESERVE], RESERVE_START, ARENA_BYTES);
    return 0;
}

void arena_destroy(struct arena *arena)
{
    for (int zone = 0; zone < ARENA_ZONES; zone++)
        g_hash_table_unref(arena->allocator->zones[zone].free_by_offset);
    g_free(arena->allocator);
    VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(arena->base, ARENA_BYTES);
    munmap(arena->base, ARENA_BYTES);
    close(arena->fd);
}

static unsigned size_class(size_t bytes)
{
    return g_bit_storage(MAX(bytes, LINE_BYTES) - 1);
}

static uint64_t take_smallest(struct zone *zone, unsigned class)
{
    for (unsigned larger = class; larger < CLASSES; larger++) {
        uint64_t offset = GPOINTER_TO_SIZE(g_queue_peek_head(&zone->free[larger]));

        if (!offset)
            continue;
        take_free(zone, larger, offset);
        while (larger-- > class)
            put_free(zone, larger, offset + (UINT64_C(1) << larger));
        return offset;
    }
    return 0;
}

uint64_t arena_alloc(struct arena *arena, enum arena_zone which, size_t bytes)
{
    struct zone *zones = arena->allocator->zones;
    unsigned class = size_class(bytes);
    uint64_t offset = take_smallest(&zones[MIN(which, ARENA_WRITABLE)], class);

    if (!offset && which == ARENA_RESERVE)
        offset = take_smallest(&zones[ARENA_RESERVE], class);
    /* See arena_map. A block that is handed to a system call must be addressable. */
    if (offset && bytes <= KEEP_BYTES)
        VALGRIND_MAKE_MEM_DEFINED(arena_at(arena, offset), UINT64_C(1) << class);
    return offset;
}

void arena_free(struct arena *arena, uint64_t offset, size_t bytes)
{
    struct zone *zone = &arena->allocator->zones[offset < ARENA_TRUSTED_BYTES ? ARENA_TRUSTED
                                                 : offset < RESERVE_START     ? ARENA_WRITABLE
                                                                              : ARENA_RESERVE];
    unsigned class = size_class(bytes);

    if (!offset)
        return;
    if (bytes <= KEEP_BYTES)
        memset(arena_at(arena, offset), 0, bytes);
    else
        fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)1 << class);
    for (; take_free(zone, class, offset ^ UINT64_C(1) << class); class++)
        offset &= ~(UINT64_C(1) << class);
    put_free(zone, class, offset);
}
