#include "emu/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One of up to 2^32 pages in a range where neither the kernel nor a sanitizer puts anything. */
static uint64_t map_canary(void)
{
    uint32_t page = 0;

    syscall(SYS_getrandom, &page, sizeof(page), 0);
    uint64_t address = (UINT64_C(0x30) << 40) + ((uint64_t)page << 12 & -(uint64_t)getpagesize());
    void *canary = mmap((void *)address, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((uint64_t)canary != address) {
        munmap(canary, 1);
        return 0;
    }
    madvise(canary, 1, MADV_DONTFORK);
    return address;
}

int guest_offer_memory(void)
{
    static uint32_t offered_by;

    if (guest_process_id && offered_by == guest_process_id)
        return 0;
    /* A process that has changed its user, or asked not to be dumped, cannot open its own memory. */
    bool dumpable = prctl(PR_GET_DUMPABLE) == 1;
    if (!dumpable)
        prctl(PR_SET_DUMPABLE, 1);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    int error = fd < 0 ? -errno : 0;
    if (!dumpable)
        prctl(PR_SET_DUMPABLE, 0);
    if (error)
        return error;

    /* Under Yama this lets peers use the faster copy. The user id remains the boundary. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    struct memory_offer offer = {map_canary()};
    error = (int)guest_call(&(struct guest_call){SERVICE_CORE, CORE_MEMORY, .in = &offer,
                                                 .in_bytes = sizeof(offer), .in_fd = &fd});
    guest_close(fd);
    if (!error)
        offered_by = guest_process_id;
    return error;
}
