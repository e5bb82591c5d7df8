/* A queue of bytes with one writer and one reader, who may be two processes. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RING_BYTES = 512 * 1024,
    RING_HEADER_BYTES = 64 * 1024, /* A multiple of any page size. */
    RING_FILE_BYTES = RING_HEADER_BYTES + RING_BYTES,
};

/* The indices run freely. Each side stores its own and then reads the other's flag, and the reverse. */
struct ring_header {
    alignas(64) _Atomic uint64_t head;
    _Atomic uint32_t writer_waits;
    alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t reader_awake;
};

/* The bytes are mapped twice in a row, so that no message wraps. */
struct ring {
    struct ring_header *header;
    uint8_t *bytes;
};

/* A memory file with room for `count` rings, or a negative errno. */
int ring_file_new(unsigned count);
/* Maps the file's ring number `index`. Returns false if the file has no such ring, or for want of memory. */
bool ring_map(struct ring *ring, int fd, unsigned index);
void ring_unmap(struct ring *ring);

static inline uint8_t *ring_at(const struct ring *ring, uint64_t position)
{
    return ring->bytes + position % RING_BYTES;
}
