/* Opening files: an attribute is brought up to date, and a device's placeholder leads to the core. */
#include "emu/preload/preload.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns -ENOENT for a file that is no attribute. */
static int refresh(const struct stat *status)
{
    uint64_t inode = status->st_ino;

    if (!is_tree_file(ATTRIBUTE_MODE, status->st_mode, status->st_dev) &&
        !is_tree_file(ATTRIBUTE_BUSY_MODE, status->st_mode, status->st_dev))
        return -ENOENT;
    return (int)call_server(SERVICE_SYSFS, SYSFS_REFRESH, &inode, sizeof(inode));
}

bool refresh_attribute(int fd)
{
    struct stat status;

    return syscall(SYS_fstat, fd, &status) == 0 && refresh(&status) == 0;
}

/* A relative path may start in the tree, and only the opened file can tell. */
static bool may_lead_into_tree(const char *path)
{
    return attachment() && (path[0] != '/' || tree_prefix_bytes(path, strlen(path)));
}

/* Takes `fd`. Returns the descriptor that the program gets, or a negative errno. */
static int adopt(int fd, int flags)
{
    struct stat status;

    if (syscall(SYS_fstat, fd, &status) != 0)
        return fd;
    if (is_tree_file(DEVICE_MODE, status.st_mode, status.st_dev)) {
        syscall(SYS_close, fd);
        return load_core() ? core->open_device((dev_t)status.st_size, flags) : -ENXIO;
    }
    int error = refresh(&status);
    if (error == -ENOENT)
        return fd;
    if (error || (flags & O_ACCMODE) != O_RDONLY) {
        syscall(SYS_close, fd);
        return error ? error : -EACCES;
    }
    mark_fd(fd, MARK_ATTRIBUTE);
    return fd;
}

static int open_at(int at, const char *path, int flags, mode_t mode)
{
    struct path_buffer buffer;
    const char *real_path = redirect(path, &buffer);
    int fd = REAL(openat)(at, real_path, real_path == path ? flags : flags & ~(O_CREAT | O_TRUNC), mode);

    if (fd < 0 && real_path != path && flags & O_CREAT && errno == ENOENT)
        errno = EACCES;
    if (fd < 0 || flags & (O_DIRECTORY | O_PATH) || !may_lead_into_tree(real_path))
        return fd;
    return (int)libc_result(adopt(fd, flags));
}

static mode_t mode_argument(int flags, va_list *arguments)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(*arguments, mode_t) : 0;
}

EXPORT int openat(int at, const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, &arguments);
    va_end(arguments);
    return open_at(at, path, flags, mode);
}
EXPORT_ALIAS(openat64, openat);

EXPORT int open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, &arguments);
    va_end(arguments);
    return open_at(AT_FDCWD, path, flags, mode);
}
EXPORT_ALIAS(open64, open);

EXPORT int __openat_2(int at, const char *path, int flags)
{
    return open_at(at, path, flags, 0);
}
EXPORT_ALIAS(__openat64_2, __openat_2);

EXPORT int __open_2(const char *path, int flags)
{
    return open_at(AT_FDCWD, path, flags, 0);
}
EXPORT_ALIAS(__open64_2, __open_2);

static FILE *open_stream_in_tree(const char *path, const char *mode)
{
    int access_mode = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT;
    int fd = open_at(AT_FDCWD, path, access_mode | (strchr(mode, 'e') ? O_CLOEXEC : 0), 0);
    FILE *stream = fd < 0 ? nullptr : fdopen(fd, mode);

    if (!stream && fd >= 0)
        close(fd);
    return stream;
}

static FILE *refresh_stream(FILE *stream, const char *path)
{
    if (stream && path && may_lead_into_tree(path))
        refresh_attribute(fileno(stream));
    return stream;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    struct path_buffer buffer;

    if (redirect(path, &buffer) != path)
        return open_stream_in_tree(path, mode);
    return refresh_stream(REAL(fopen)(path, mode), path);
}
EXPORT_ALIAS(fopen64, fopen);

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    struct path_buffer buffer;

    if (mode[0] == 'r')
        path = redirect(path, &buffer);
    return refresh_stream(REAL(freopen)(path, mode, stream), path);
}
EXPORT_ALIAS(freopen64, freopen);

/* libc closes the descriptor unseen. */
EXPORT int fclose(FILE *stream)
{
    int saved_errno = errno, fd = core ? fileno(stream) : -1;

    if (device_file(fd))
        core->fd_forget(fd);
    errno = saved_errno;
    return REAL(fclose)(stream);
}
