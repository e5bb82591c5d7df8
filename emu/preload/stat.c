/* The stat family: a device's placeholder, and its open descriptor, show as a character device. */
#include "emu/preload/preload.h"

#include <fcntl.h>

#define CHARACTER_DEVICE_MODE (S_IFCHR | 0666)

/* The device that the file stands for, or 0. */
static dev_t device_behind(int at, const char *path, mode_t mode, dev_t file_system, uint64_t size)
{
    struct guest_file *file = !path || !path[0] ? device_file(at) : nullptr;

    if (file)
        return file->device;
    return is_tree_file(DEVICE_MODE, mode, file_system) ? size : 0;
}

static int show_device(int result, int at, const char *path, struct stat *status)
{
    dev_t device =
        result ? 0 : device_behind(at, path, status->st_mode, status->st_dev, (uint64_t)status->st_size);

    if (device) {
        status->st_mode = CHARACTER_DEVICE_MODE;
        status->st_rdev = device;
        status->st_size = status->st_blocks = 0;
    }
    return result;
}

EXPORT int fstatat(int at, const char *path, struct stat *status, int flags)
{
    struct path_buffer buffer;

    return show_device(REAL(fstatat)(at, redirect(path, &buffer), status, flags), at, path, status);
}
EXPORT_ALIAS(fstatat64, fstatat);

EXPORT int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}
EXPORT_ALIAS(stat64, stat);

EXPORT int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
EXPORT_ALIAS(lstat64, lstat);

EXPORT int fstat(int fd, struct stat *status)
{
    return show_device(REAL(fstat)(fd, status), fd, "", status);
}
EXPORT_ALIAS(fstat64, fstat);

EXPORT int statx(int at, const char *path, int flags, unsigned mask, struct statx *status)
{
    struct path_buffer buffer;

    if (REAL(statx)(at, redirect(path, &buffer), flags, mask, status))
        return -1;
    dev_t device = device_behind(at, path, status->stx_mode,
                                 makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_size);
    if (device) {
        status->stx_mode = CHARACTER_DEVICE_MODE;
        status->stx_rdev_major = major(device);
        status->stx_rdev_minor = minor(device);
        status->stx_size = status->stx_blocks = 0;
    }
    return 0;
}

/* Programs built before glibc 2.33 call these. There has been one version of struct stat on 64 bits. */

EXPORT int __xstat(int version, const char *path, struct stat *status)
{
    return stat(path, status);
}
EXPORT_ALIAS(__xstat64, __xstat);

EXPORT int __lxstat(int version, const char *path, struct stat *status)
{
    return lstat(path, status);
}
EXPORT_ALIAS(__lxstat64, __lxstat);

EXPORT int __fxstat(int version, int fd, struct stat *status)
{
    return fstat(fd, status);
}
EXPORT_ALIAS(__fxstat64, __fxstat);

EXPORT int __fxstatat(int version, int at, const char *path, struct stat *status, int flags)
{
    return fstatat(at, path, status, flags);
}
EXPORT_ALIAS(__fxstatat64, __fxstatat);
