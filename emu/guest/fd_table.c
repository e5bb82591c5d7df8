/* Open device files, and which of the program's descriptors they are. */
#include "emu/guest/guest.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct guest_file *_Atomic guest_fd_table[FD_LIMIT];
_Atomic unsigned guest_fd_end;

void guest_file_unref(void *data)
{
    struct guest_file *file = data;

    if (file && --file->references == 0)
        file->ops->release(file);
}

void guest_fd_install(int fd, struct guest_file *file)
{
    assert((unsigned)fd < FD_LIMIT);
    file->references++;
    guest_file_unref(atomic_exchange(&guest_fd_table[fd], file));
    for (unsigned end = guest_fd_end; end <= (unsigned)fd;)
        atomic_compare_exchange_weak(&guest_fd_end, &end, (unsigned)fd + 1);
}

int guest_fd_give(int fd, struct guest_file *file, int flags)
{
    if (!(flags & O_CLOEXEC))
        syscall(SYS_fcntl, fd, F_SETFD, 0);
    if (flags & O_NONBLOCK)
        syscall(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
    guest_fd_install(fd, file);
    return fd;
}

void guest_fd_forget(int fd)
{
    if (guest_fd_find(fd))
        guest_file_unref(atomic_exchange(&guest_fd_table[fd], nullptr));
}

int guest_file_open(struct guest_file *file, struct guest_call *call)
{
    call->op = OP_OPEN;
    int64_t id = guest_call(call);
    if (id < 0)
        return (int)id;
    file->id = (uint32_t)id;
    file->lifeline = call->out_fds[0];
    memmove(call->out_fds, call->out_fds + 1, --call->out_fd_count * sizeof(int));
    return 0;
}

int guest_file_wait(int fd)
{
    char token;
    ssize_t bytes = recv(fd, &token, 1, 0);

    return bytes == 1 ? 0 : bytes < 0 && errno != ECONNRESET ? -errno : -EIO;
}

ssize_t guest_file_read(struct guest_file *file, int fd, void *buffer, size_t bytes)
{
    ssize_t result;

    file->references++;
    pthread_cleanup_push(guest_file_unref, file);
    result = file->ops->read ? file->ops->read(file, fd, buffer, bytes) : -EINVAL;
    pthread_cleanup_pop(true);
    return result;
}
