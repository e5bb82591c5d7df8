#include "fabric/trunk/ring.h"
#include "fabric/base/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAPPED_BYTES = RING_FILE_BYTES + RING_BYTES
};

int ring_file_new(unsigned count)
{
    int fd = memfd_create("trunk", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return -errno;
    if (memory_file_resize(fd, (off_t)count * RING_FILE_BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK)) {
        int error = -errno;

        close(fd);
        return error;
    }
    return fd;
}

bool ring_map(struct ring *ring, int fd, unsigned index)
{
    off_t offset = (off_t)index * RING_FILE_BYTES;
    struct stat status;

    if (fstat(fd, &status) || status.st_size < offset + RING_FILE_BYTES)
        return false;
    uint8_t *start = mmap(nullptr, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (start == MAP_FAILED)
        return false;
    if (mmap(start + RING_FILE_BYTES, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
             offset + RING_HEADER_BYTES) == MAP_FAILED) {
        munmap(start, MAPPED_BYTES);
        return false;
    }
    *ring = (struct ring){(void *)start, start + RING_HEADER_BYTES};
    return true;
}

void ring_unmap(struct ring *ring)
{
    if (ring->header)
        munmap(ring->header, MAPPED_BYTES);
    *ring = (struct ring){};
}
