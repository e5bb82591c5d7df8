/* The parts of system.h that are the same on every back end. A seeded run answers these system calls. */
#include "drivers/hal/system.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

enum {
    NS_PER_S = 1000000000
};

uint64_t hal_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void hal_sleep(uint64_t duration_ns)
{
    struct timespec left = {(time_t)(duration_ns / NS_PER_S), (long)(duration_ns % NS_PER_S)};

    while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
        ;
}

/* This advice fails only for a page that is not mapped. MADV_WILLNEED also does on a kernel without swap. */
bool hal_is_mapped(uint64_t address, size_t bytes)
{
    size_t skew = address % (size_t)sysconf(_SC_PAGESIZE);

    return !madvise((void *)(uintptr_t)(address - skew), skew + bytes, MADV_NORMAL);
}

void hal_mark_written(const void *address, size_t bytes)
{
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, bytes);
}
