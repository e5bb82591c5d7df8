#include "emu/guest/guest.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic bool hidden[FD_LIMIT];
static _Atomic unsigned hidden_end;

static int mark_hidden(int fd)
{
    if ((unsigned)fd < FD_LIMIT) {
        hidden[fd] = true;
        for (unsigned end = hidden_end; end <= (unsigned)fd;)
            atomic_compare_exchange_weak(&hidden_end, &end, (unsigned)fd + 1);
    }
    return fd;
}

int guest_next_hidden_fd(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < hidden_end; fd++)
        if (hidden[fd])
            return (int)fd;
    return -1;
}

void guest_close(int fd)
{
    if ((unsigned)fd < hidden_end)
        hidden[fd] = false;
    syscall(SYS_close, fd);
}

int guest_hide_fd(int fd)
{
    /* Clear of the numbers that shells and select() users count on, where the limit leaves room. */
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    long floor = limit.rlim_cur < 2048 ? (long)limit.rlim_cur / 2 : 1024;
    int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, floor);

    if (moved < 0)
        return mark_hidden(fd);
    guest_close(fd);
    return mark_hidden(moved);
}
