/* Which paths lead into the host's own tree, and the calls that only need to be sent there or back. */
#include "emu/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

[[noreturn]] void __chk_fail(void);

/* Each is ours with all that lies below it. A final * stands for the rest of a name. */
static const char *const our_paths[] = {
    "/sys/class/infiniband*",
    "/sys/class/net",
    "/sys/class/misc/rdma_cm",
    ("/sys/devices/pci" PCI_DOMAIN ":*"),
    "/sys/devices/virtual/net",
    "/sys/devices/virtual/misc/rdma_cm",
    ("/sys/bus/pci/devices/" PCI_DOMAIN ":*"),
    "/sys/bus/pci/drivers/mlx5_core",
    "/sys/module/ib_*",
    "/sys/module/mlx5_*",
    "/sys/module/rdma_*",
    "/sys/dev/char/231:*",
    "/dev/char/231:*",
    "/dev/infiniband",
    "/proc/sys/kernel/random/boot_id",
    "/proc/sys/kernel/hostname",
    "/proc/net/dev",
    "/proc/net/if_inet6",
    "/proc/net/route",
    "/etc/hostname",
    "/var/log/opensm.log",
};

static bool is_ours(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(our_paths); i++) {
        size_t bytes = strcspn(our_paths[i], "*");

        if (strncmp(path, our_paths[i], bytes) == 0 &&
            (our_paths[i][bytes] || !path[bytes] || path[bytes] == '/'))
            return true;
    }
    return false;
}

/* Copies an absolute path without its doubled slashes and its "." steps. */
static bool tidy(const char *path, char *to, const char *end)
{
    while (*path && to < end - 1) {
        if (path[0] == '/' && path[1] == '/')
            path++;
        else if (path[0] == '/' && path[1] == '.' && path[2] == '/')
            path += 2;
        else
            *to++ = *path++;
    }
    *to = '\0';
    return !*path;
}

static bool is_folder(const char *path, const char *folder)
{
    size_t bytes = strlen(folder);

    return strncmp(path, folder, bytes) == 0 && !path[bytes + (path[bytes] == '/')];
}

static bool have_tree(void)
{
    static atomic_bool built;

    if (!built) {
        int saved_errno = errno;

        built = syscall(SYS_faccessat, AT_FDCWD, attachment()->tree, F_OK) == 0 ||
                call_server(SERVICE_SYSFS, SYSFS_BUILD, nullptr, 0) == 0;
        errno = saved_errno;
    }
    return built;
}

static const char *redirect_path(const char *path, struct path_buffer *buffer, bool for_entries)
{
    if (!path || path[0] != '/' || !path[1] || !strchr("sdpev/.", path[1]) || !attachment())
        return path;

    char *tidied = stpcpy(buffer->text, attachment()->tree);
    if (!tidy(path, tidied, buffer->text + sizeof(buffer->text)))
        return path;
    /* The tree has links to the machine's entries of these. In /sys/class they stand for folders. */
    bool partly_ours =
        is_folder(tidied, "/sys/bus/pci/devices") || (for_entries && is_folder(tidied, "/sys/class"));
    return (partly_ours || is_ours(tidied)) && have_tree() ? buffer->text : path;
}

const char *redirect(const char *path, struct path_buffer *buffer)
{
    return redirect_path(path, buffer, false);
}

const char *redirect_folder(const char *path, struct path_buffer *buffer)
{
    return redirect_path(path, buffer, true);
}

size_t tree_prefix_bytes(const char *path, size_t bytes)
{
    const char *tree = attachment() ? attachment()->tree : "";
    size_t prefix = strlen(tree);

    return bytes > prefix && memcmp(path, tree, prefix) == 0 && path[prefix] == '/' ? prefix : 0;
}

bool is_tree_file(mode_t kind, mode_t mode, dev_t file_system)
{
    static _Atomic dev_t ours;
    struct stat status;

    if (mode != kind || !attachment())
        return false;
    if (!ours && syscall(SYS_newfstatat, AT_FDCWD, attachment()->folder, &status, 0) == 0)
        ours = status.st_dev;
    return file_system == ours;
}

/* Turns a real path back into the one that the program knows. */
static char *conceal(char *path)
{
    size_t bytes = path ? strlen(path) : 0, prefix = tree_prefix_bytes(path, bytes);

    if (prefix)
        memmove(path, path + prefix, bytes - prefix + 1);
    return path;
}

/* Defines a function that has a `path` among its parameters, and needs only to have it sent through `route`.
 */
#define REDIRECTED(route, type, name, parameters, ...)                                                       \
    EXPORT type name parameters                                                                              \
    {                                                                                                        \
        struct path_buffer buffer;                                                                           \
        path = route(path, &buffer);                                                                         \
        return REAL(name)(__VA_ARGS__);                                                                      \
    }

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

/* clang-format off */
REDIRECTED(redirect, int, access, (const char *path, int mode), path, mode)
REDIRECTED(redirect, int, euidaccess, (const char *path, int mode), path, mode)
REDIRECTED(redirect, int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
REDIRECTED(redirect, int, statfs, (const char *path, struct statfs *status), path, status)
REDIRECTED(redirect, int, statvfs, (const char *path, struct statvfs *status), path, status)
REDIRECTED(redirect, int, inotify_add_watch, (int fd, const char *path, uint32_t mask), fd, path, mask)
REDIRECTED(redirect, ssize_t, getxattr, (const char *path, const char *name, void *value, size_t bytes),
           path, name, value, bytes)
REDIRECTED(redirect, ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t bytes),
           path, name, value, bytes)
REDIRECTED(redirect, ssize_t, listxattr, (const char *path, char *list, size_t bytes), path, list, bytes)
REDIRECTED(redirect, ssize_t, llistxattr, (const char *path, char *list, size_t bytes), path, list, bytes)
REDIRECTED(redirect, int, ftw, (const char *path, __ftw_func_t visit, int fds), path, visit, fds)
REDIRECTED(redirect, int, nftw, (const char *path, __nftw_func_t visit, int fds, int flags),
           path, visit, fds, flags)
REDIRECTED(redirect_folder, int, chdir, (const char *path), path)
REDIRECTED(redirect_folder, DIR *, opendir, (const char *path), path)
REDIRECTED(redirect_folder, int, scandir,
           (const char *path, struct dirent ***list, entry_filter *filter, entry_order *order),
           path, list, filter, order)
REDIRECTED(redirect_folder, int, scandirat,
           (int at, const char *path, struct dirent ***list, entry_filter *filter, entry_order *order),
           at, path, list, filter, order)

EXPORT_ALIAS(eaccess, euidaccess);
/* clang-format on */
EXPORT_ALIAS(statfs64, statfs);
EXPORT_ALIAS(statvfs64, statvfs);
EXPORT_ALIAS(ftw64, ftw);
EXPORT_ALIAS(nftw64, nftw);
EXPORT_ALIAS(scandir64, scandir);
EXPORT_ALIAS(scandirat64, scandirat);

static void *open_folder(const char *path)
{
    return opendir(path);
}

static struct dirent *read_folder(void *folder)
{
    return readdir(folder);
}

static void close_folder(void *folder)
{
    closedir(folder);
}

/* libc's glob calls its own opendir and stat, unless it is handed others. */
EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    if (flags & GLOB_ALTDIRFUNC || !found)
        return REAL(glob)(pattern, flags, on_error, found);
    found->gl_opendir = open_folder;
    found->gl_readdir = read_folder;
    found->gl_closedir = close_folder;
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    int result = REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    if (result == 0)
        found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return result;
}
EXPORT_ALIAS(glob64, glob);

EXPORT ssize_t readlinkat(int at, const char *path, char *target, size_t room)
{
    struct path_buffer buffer;
    ssize_t bytes = REAL(readlinkat)(at, redirect(path, &buffer), target, room);
    /* A full buffer tells the caller to try a larger one. */
    size_t prefix = bytes > 0 && (size_t)bytes < room ? tree_prefix_bytes(target, (size_t)bytes) : 0;

    if (prefix)
        memmove(target, target + prefix, (size_t)bytes - prefix);
    return bytes - (ssize_t)prefix;
}

EXPORT ssize_t readlink(const char *path, char *target, size_t room)
{
    return readlinkat(AT_FDCWD, path, target, room);
}

EXPORT ssize_t __readlinkat_chk(int at, const char *path, char *target, size_t room, size_t real_room)
{
    if (room > real_room)
        __chk_fail();
    return readlinkat(at, path, target, room);
}

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t room, size_t real_room)
{
    return __readlinkat_chk(AT_FDCWD, path, target, room, real_room);
}

EXPORT char *canonicalize_file_name(const char *path)
{
    struct path_buffer buffer;

    return conceal(REAL(canonicalize_file_name)(redirect(path, &buffer)));
}

EXPORT char *realpath(const char *path, char *resolved)
{
    struct path_buffer buffer;

    /* dlsym may give us the old version of realpath, which does not allocate. */
    return resolved ? conceal(REAL(realpath)(redirect(path, &buffer), resolved))
                    : canonicalize_file_name(path);
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t room)
{
    if (room < PATH_MAX)
        __chk_fail();
    return realpath(path, resolved);
}

EXPORT char *getcwd(char *path, size_t room)
{
    return conceal(REAL(getcwd)(path, room));
}

EXPORT char *__getcwd_chk(char *path, size_t room, size_t real_room)
{
    if (room > real_room)
        __chk_fail();
    return getcwd(path, room);
}

EXPORT char *get_current_dir_name(void)
{
    return conceal(REAL(get_current_dir_name)());
}
