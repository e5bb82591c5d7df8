/* The arena's allocator: power-of-two classes, whose free lists stay out of guests' reach. */
#include "fabric/base/arena.h"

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

struct zone {
    uint64_t next, end;
    GArray *free_offsets[CLASSES];
};

struct arena_allocator {
    struct zone zones[2];
};

int arena_create(struct arena *arena)
{
    int fd = memfd_create("fauxband-arena", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return -errno;
    int error = ftruncate(fd, ARENA_BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
                    ? -errno
                    : arena_map(arena, fd, PROT_READ | PROT_WRITE);
    if (error) {
        close(fd);
        return error;
    }
    arena->allocator = g_new0(struct arena_allocator, 1);
    arena->allocator->zones[ARENA_TRUSTED] = (struct zone){PAGE_BYTES, ARENA_TRUSTED_BYTES};
    arena->allocator->zones[ARENA_WRITABLE] = (struct zone){ARENA_TRUSTED_BYTES, ARENA_BYTES};
    return 0;
}

void arena_destroy(struct arena *arena)
{
    for (int zone = 0; zone < 2; zone++)
        for (int i = 0; i < CLASSES; i++)
            g_clear_pointer(&arena->allocator->zones[zone].free_offsets[i], g_array_unref);
    g_free(arena->allocator);
    VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(arena->base, ARENA_BYTES);
    munmap(arena->base, ARENA_BYTES);
    close(arena->fd);
}

static unsigned size_class(size_t bytes)
{
    return g_bit_storage(MAX(bytes, LINE_BYTES) - 1);
}

static uint64_t take_free(struct zone *zone, unsigned class)
{
    GArray *offsets = zone->free_offsets[class];

    if (!offsets || !offsets->len)
        return 0;
    uint64_t offset = g_array_index(offsets, uint64_t, offsets->len - 1);
    g_array_set_size(offsets, offsets->len - 1);
    return offset;
}

static void put_free(struct zone *zone, unsigned class, uint64_t offset)
{
    if (!zone->free_offsets[class])
        zone->free_offsets[class] = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(zone->free_offsets[class], offset);
}

static uint64_t take_fresh(struct zone *zone, uint64_t size)
{
    uint64_t alignment = size < PAGE_BYTES ? LINE_BYTES : (uint64_t)getpagesize();
    uint64_t offset = (zone->next + alignment - 1) & ~(alignment - 1);

    if (offset + size > zone->end)
        return 0;
    zone->next = offset + size;
    return offset;
}

static uint64_t split_larger(struct zone *zone, unsigned class)
{
    for (unsigned larger = class + 1; larger < CLASSES; larger++) {
        uint64_t offset = take_free(zone, larger);

        if (!offset)
            continue;
        while (larger-- > class)
            put_free(zone, larger, offset + (UINT64_C(1) << larger));
        return offset;
    }
    return 0;
}

uint64_t arena_alloc(struct arena *arena, enum arena_zone which, size_t bytes)
{
    struct zone *zone = &arena->allocator->zones[which];

    if (bytes > ARENA_BYTES)
        return 0;
    uint64_t size = UINT64_C(1) << size_class(bytes), offset;
    if (!(offset = take_free(zone, size_class(bytes))) && !(offset = take_fresh(zone, size)) &&
        !(offset = split_larger(zone, size_class(bytes))))
        return 0;
    /* See arena_map. A block that is handed to a system call must be addressable. */
    if (size <= KEEP_BYTES)
        VALGRIND_MAKE_MEM_DEFINED(arena_at(arena, offset), size);
    return offset;
}

void arena_free(struct arena *arena, uint64_t offset, size_t bytes)
{
    struct zone *zone =
        &arena->allocator->zones[offset < ARENA_TRUSTED_BYTES ? ARENA_TRUSTED : ARENA_WRITABLE];

    if (!offset)
        return;
    if (bytes <= KEEP_BYTES)
        memset(arena_at(arena, offset), 0, bytes);
    else
        fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)1 << size_class(bytes));
    put_free(zone, size_class(bytes), offset);
}
