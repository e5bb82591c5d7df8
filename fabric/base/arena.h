/*
 * The memory that the server shares with guests: one sparse file, which holds offsets and never pointers.
 * Guests map its first zone read-only, so the server can trust it. Anyone can write to the second, so the
 * server checks what it reads there. Only the server allocates.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ARENA_TRUSTED_BYTES (UINT64_C(4) << 30)
#define ARENA_BYTES (UINT64_C(24) << 30)

enum arena_zone {
    ARENA_TRUSTED,
    ARENA_WRITABLE,
    /* The writable zone, and if that is full, room kept for what no verb asked for, and so cannot be refused.
     */
    ARENA_RESERVE,
    ARENA_ZONES
};

/* Where each part keeps the structure from which guests find the rest. */
enum arena_root {
    ARENA_ROOT_FABRIC,
    ARENA_ROOT_HOSTS,
    ARENA_ROOT_HCA,
    ARENA_ROOT_LANAI,
    ARENA_ROOT_SEEDED,
    ARENA_ROOTS
};

struct arena_header {
    char build_id[48];
    uint64_t roots[ARENA_ROOTS];
};

struct arena_allocator;

struct arena {
    char *base;
    int fd;
    struct arena_allocator *allocator; /* nullptr in a guest. */
};

static inline void *arena_at(const struct arena *arena, uint64_t offset)
{
    return arena->base + offset;
}

static inline uint64_t arena_offset(const struct arena *arena, const void *pointer)
{
    return (uint64_t)((const char *)pointer - arena->base);
}

static inline struct arena_header *arena_header(const struct arena *arena)
{
    return arena_at(arena, 0);
}

static inline void *arena_root(const struct arena *arena, enum arena_root root)
{
    return arena_at(arena, arena_header(arena)->roots[root]);
}

/* Maps the arena in `fd`, which it keeps. Returns 0 or a negative errno. Needs libc alone. */
int arena_map(struct arena *arena, int fd, int trusted_protection);

/* The rest is for the server. */
int arena_create(struct arena *arena);
void arena_destroy(struct arena *arena);

/* Zeroed, and aligned to its size or a cache line. Untouched pages are free. 0 if full. */
uint64_t arena_alloc(struct arena *arena, enum arena_zone zone, size_t bytes);
void arena_free(struct arena *arena, uint64_t offset, size_t bytes);
