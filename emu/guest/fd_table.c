/* Which of the program's descriptors are our devices. */
#include "emu/guest/guest.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct guest_file *_Atomic guest_fd_table[FD_LIMIT];
_Atomic unsigned guest_fd_end;

static void file_unref(void *data)
{
    struct guest_file *file = data;

    if (file && --file->references == 0)
        file->ops->release(file);
}

void guest_fd_install(int fd, struct guest_file *file)
{
    assert((unsigned)fd < FD_LIMIT);
    file->references++;
    file_unref(atomic_exchange(&guest_fd_table[fd], file));
    for (unsigned end = guest_fd_end; end <= (unsigned)fd;)
        atomic_compare_exchange_weak(&guest_fd_end, &end, (unsigned)fd + 1);
}

void guest_fd_forget(int fd)
{
    if (guest_fd_find(fd))
        file_unref(atomic_exchange(&guest_fd_table[fd], NULL));
}

ssize_t guest_file_read(struct guest_file *file, int fd, void *buffer, size_t bytes)
{
    ssize_t result;

    file->references++;
    pthread_cleanup_push(file_unref, file);
    result = file->ops->read ? file->ops->read(file, fd, buffer, bytes) : -EINVAL;
    pthread_cleanup_pop(true);
    return result;
}
