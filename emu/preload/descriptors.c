/* Calls on descriptors. For one that is not ours each costs a few loads. */
#include "emu/preload/preload.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

[[noreturn]] void __chk_fail(void);

enum {
    MARKED_FDS = 1 << 16
};

static _Atomic uint8_t marks[MARKED_FDS];
static _Atomic int marks_end;

void mark_fd(int fd, enum fd_mark mark)
{
    if ((unsigned)fd >= MARKED_FDS)
        return;
    marks[fd] = (uint8_t)mark;
    for (int end = marks_end; end <= fd;)
        atomic_compare_exchange_weak(&marks_end, &end, fd + 1);
}

static enum fd_mark mark_of(int fd)
{
    return (unsigned)fd < (unsigned)marks_end ? marks[fd] : MARK_NONE;
}

/* In a forked child, or both would count the same connection. */
void forget_marks(void)
{
    for (int fd = 0; fd < marks_end; fd++)
        if (marks[fd] == MARK_TCP_TO_HOST)
            marks[fd] = MARK_NONE;
}

[[gnu::destructor]] static void tally_open_connections(void)
{
    for (int fd = 0; fd < marks_end; fd++)
        if (marks[fd] == MARK_TCP_TO_HOST)
            tally_tcp(fd);
}

/* As in sysfs, each read from the start gets the value anew. */
static void before_read(int fd, off_t offset)
{
    if (mark_of(fd) == MARK_ATTRIBUTE && (offset < 0 ? syscall(SYS_lseek, fd, 0, SEEK_CUR) : offset) == 0 &&
        !refresh_attribute(fd))
        mark_fd(fd, MARK_NONE);
}

EXPORT ssize_t read(int fd, void *buffer, size_t bytes)
{
    struct guest_file *file = device_file(fd);

    if (file)
        return libc_result(core->file_read(file, fd, buffer, bytes));
    before_read(fd, -1);
    return REAL(read)(fd, buffer, bytes);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t bytes, size_t room)
{
    if (bytes > room)
        __chk_fail();
    return read(fd, buffer, bytes);
}

EXPORT ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset)
{
    if (device_file(fd))
        return libc_result(-ESPIPE);
    before_read(fd, offset);
    return REAL(pread)(fd, buffer, bytes, offset);
}
EXPORT_ALIAS(pread64, pread);

EXPORT ssize_t __pread_chk(int fd, void *buffer, size_t bytes, off_t offset, size_t room)
{
    if (bytes > room)
        __chk_fail();
    return pread(fd, buffer, bytes, offset);
}
EXPORT_ALIAS(__pread64_chk, __pread_chk);

EXPORT ssize_t write(int fd, const void *buffer, size_t bytes)
{
    struct guest_file *file = device_file(fd);

    if (file)
        return libc_result(file->ops->write ? file->ops->write(file, fd, buffer, bytes) : -EINVAL);
    return REAL(write)(fd, buffer, bytes);
}

/* Linux gives such a device one part at a time, until one falls short. */
static ssize_t move_parts(int fd, const struct iovec *parts, int count, bool writing)
{
    ssize_t total = 0;

    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (!part->iov_len)
            continue;
        ssize_t moved =
            writing ? write(fd, part->iov_base, part->iov_len) : read(fd, part->iov_base, part->iov_len);
        if (moved < 0)
            return total ? total : moved;
        total += moved;
        if ((size_t)moved != part->iov_len)
            break;
    }
    return total;
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    return device_file(fd) ? move_parts(fd, parts, count, false) : REAL(readv)(fd, parts, count);
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return device_file(fd) ? move_parts(fd, parts, count, true) : REAL(writev)(fd, parts, count);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    int result;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    /* The kernel reads only the low half, and callers that hold the request in an int rely on that. */
    request = (uint32_t)request;
    struct guest_file *file = device_file(fd);
    if (file && request != FIONBIO && request != FIOCLEX && request != FIONCLEX)
        return (int)libc_result(file->ops->ioctl ? file->ops->ioctl(file, fd, request, argument) : -ENOTTY);
    if (interface_ioctl(request, argument, &result))
        return (int)libc_result(result);
    return REAL(ioctl)(fd, request, argument);
}

static void before_close(int fd)
{
    enum fd_mark mark = mark_of(fd);

    if ((!mark && !device_file(fd)) || in_vfork_child())
        return;
    int saved_errno = errno;
    if (mark == MARK_TCP_TO_HOST)
        tally_tcp(fd);
    mark_fd(fd, MARK_NONE);
    if (core)
        core->fd_forget(fd);
    errno = saved_errno;
}

/* The core's own descriptors are not the program's to close, as a daemon that closes them all would. */
static int next_hidden_fd(unsigned first, unsigned last)
{
    return core ? core->next_hidden_fd(first, last) : -1;
}

EXPORT int close(int fd)
{
    if (next_hidden_fd((unsigned)fd, (unsigned)fd) >= 0)
        return (int)libc_result(-EBADF);
    before_close(fd);
    return REAL(close)(fd);
}

EXPORT int close_range(unsigned first, unsigned last, int flags)
{
    if (first > last || flags & CLOSE_RANGE_CLOEXEC)
        return REAL(close_range)(first, last, flags);

    unsigned devices_end = core ? *core->fd_end : 0;
    for (unsigned fd = first; fd <= last && (fd < devices_end || fd < (unsigned)marks_end); fd++)
        before_close((int)fd);
    for (int hidden; (hidden = next_hidden_fd(first, last)) >= 0; first = (unsigned)hidden + 1)
        if ((unsigned)hidden > first && REAL(close_range)(first, (unsigned)hidden - 1, flags))
            return -1;
    return first <= last ? REAL(close_range)(first, last, flags) : 0;
}

EXPORT void closefrom(int first)
{
    if (close_range(first < 0 ? 0 : (unsigned)first, UINT_MAX, 0))
        REAL(closefrom)(first);
}

static int after_dup(int fd, int copy)
{
    struct guest_file *file = device_file(fd);

    if (copy < 0 || copy == fd || (!file && !device_file(copy)) || in_vfork_child())
        return copy;
    if (file)
        core->fd_install(copy, file);
    else
        core->fd_forget(copy);
    return copy;
}

EXPORT int dup(int fd)
{
    return after_dup(fd, REAL(dup)(fd));
}

EXPORT int dup2(int fd, int copy)
{
    return after_dup(fd, REAL(dup2)(fd, copy));
}

EXPORT int dup3(int fd, int copy, int flags)
{
    return after_dup(fd, REAL(dup3)(fd, copy, flags));
}

EXPORT int fcntl(int fd, int command, ...)
{
    va_list arguments;

    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    int result = REAL(fcntl)(fd, command, argument);
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? after_dup(fd, result) : result;
}
EXPORT_ALIAS(fcntl64, fcntl);
