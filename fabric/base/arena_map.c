/* The part of the arena that guests link too. */
#include "fabric/base/arena.h"

#include <errno.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

int arena_map(struct arena *arena, int fd, int trusted_protection)
{
    char *base = mmap(nullptr, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

    if (base == MAP_FAILED)
        return -errno;
    /* Not mprotect, over which Valgrind would take seconds. */
    if (mmap(base, ARENA_TRUSTED_BYTES, trusted_protection, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, fd, 0) ==
        MAP_FAILED) {
        int error = -errno;
        munmap(base, ARENA_BYTES);
        return error;
    }
    /* A core dump or a leak search would touch, and so allocate, every page. */
    madvise(base, ARENA_BYTES, MADV_DONTDUMP);
    VALGRIND_MAKE_MEM_NOACCESS(base, ARENA_BYTES);
    VALGRIND_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE(base, ARENA_BYTES);
    *arena = (struct arena){.base = base, .fd = fd};
    return 0;
}
