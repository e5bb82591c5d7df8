#include "emu/guest/guest.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int guest_hide_fd(int fd)
{
    /* Clear of the numbers that shells and select() users count on, where the limit leaves room. */
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    long floor = limit.rlim_cur < 2048 ? (long)limit.rlim_cur / 2 : 1024;
    int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, floor);

    if (moved < 0)
        return fd;
    syscall(SYS_close, fd);
    return moved;
}
