/*
 * Each copy to or from a guest is a system call, and a message makes one for each packet. But no guest runs
 * while the server has the baton, so until it gives that up it can read a page ahead and write one behind,
 * and nobody can tell.
 */
#include "emu/seeded/private.h"

#include <string.h>
#include <unistd.h>

enum {
    /* Less is seldom followed by more. */
    SMALLEST_PACKET_BYTES = 256
};

static bool continues(const struct page_run *run, int fd, uint64_t address)
{
    return run->address && run->memory_fd == fd && run->address + run->bytes == address &&
           address % DMA_PAGE_BYTES;
}

void dma_settle(struct seeded *seeded)
{
    struct page_run *behind = &seeded->written_behind;

    /* The page took a write just before, so only the death of its process can make this fail. */
    if (behind->bytes)
        kernel(SYS_pwrite64, behind->memory_fd, behind->data, behind->bytes, behind->address);
    behind->address = behind->bytes = seeded->read_ahead.bytes = 0;
}

static bool read_ahead(struct seeded *seeded, int fd, uint64_t address, void *to, size_t bytes)
{
    struct page_run *ahead = &seeded->read_ahead;

    if (ahead->memory_fd != fd || address < ahead->address ||
        address + bytes > ahead->address + ahead->bytes) {
        size_t rest = DMA_PAGE_BYTES - address % DMA_PAGE_BYTES;
        dma_settle(seeded);
        if (pread(fd, ahead->data, rest, (off_t)address) != (ssize_t)rest)
            return false;
        ahead->memory_fd = fd;
        ahead->address = address;
        ahead->bytes = rest;
    }
    memcpy(to, ahead->data + (address - ahead->address), bytes);
    return true;
}

static bool write_behind(struct seeded *seeded, int fd, uint64_t address, const void *from, size_t bytes)
{
    struct page_run *behind = &seeded->written_behind;

    if (continues(behind, fd, address)) {
        memcpy(behind->data + behind->bytes, from, bytes);
        behind->bytes += bytes;
        seeded->read_ahead.bytes = 0;
        return true;
    }
    dma_settle(seeded);
    if (pwrite(fd, from, bytes, (off_t)address) != (ssize_t)bytes)
        return false;
    behind->memory_fd = fd;
    behind->address = address + bytes;
    return true;
}

bool seeded_copy(struct seeded *seeded, int memory_fd, enum copy_mode mode, const struct spans *local,
                 const struct spans *remote, size_t bytes)
{
    uint64_t address = (uintptr_t)remote->at[0].iov_base;

    if (local->count == 1 && remote->count == 1 && !remote->may_fault && bytes >= SMALLEST_PACKET_BYTES &&
        bytes <= MIN(local->at[0].iov_len, remote->at[0].iov_len) &&
        address % DMA_PAGE_BYTES + bytes <= DMA_PAGE_BYTES)
        return mode == COPY_FROM_PEER
                   ? read_ahead(seeded, memory_fd, address, local->at[0].iov_base, bytes)
                   : write_behind(seeded, memory_fd, address, local->at[0].iov_base, bytes);
    dma_settle(seeded);
    return false;
}
