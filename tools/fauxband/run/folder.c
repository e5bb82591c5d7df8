#include "tools/fauxband/run/folder.h"

#include "emu/server/protocol.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/run/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARENT "/dev/shm"
#define RUN_PREFIX "fauxband-run-"
#define NAMED_PREFIX "fauxband-up-"

enum {
    NAME_MAX_BYTES = 48, /* The path of the socket in the folder must fit a sockaddr_un. */
    CREATE_ATTEMPTS = 100,
};

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static bool still_linked(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

/* Anyone can make a name in the parent folder, so only a private folder of the user's own counts. */
static int open_own(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, &status) || status.st_uid != geteuid() || status.st_mode & 077)) {
        close(fd);
        return -1;
    }
    return fd;
}

static void sweep(void)
{
    g_autoptr(GDir) parent = g_dir_open(PARENT, 0, nullptr);

    for (const char *name; parent && (name = g_dir_read_name(parent));) {
        if (!g_str_has_prefix(name, RUN_PREFIX) && !g_str_has_prefix(name, NAMED_PREFIX))
            continue;
        g_autofree char *path = g_build_filename(PARENT, name, nullptr);
        int fd = open_own(path);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 && still_linked(fd)) {
            guests_signal(path, ANY_HOST, SIGKILL);
            remove_tree(path);
        }
        close(fd);
    }
}

static char *named_path(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");

    if (length && !name[length] && length <= NAME_MAX_BYTES)
        return g_strdup_printf(PARENT "/" NAMED_PREFIX "%u-%s", geteuid(), name);
    (void)input_error(error, "'%s' is no name for a fabric: use up to %d letters, digits, '.', '_' and '-'",
                      name, NAME_MAX_BYTES);
    return nullptr;
}

static bool make_folder(char *path, const char *name, GError **error)
{
    if (name ? mkdir(path, 0700) == 0 : mkdtemp(path) != nullptr)
        return true;
    if (name && errno == EEXIST)
        return input_error(error, "a fabric named '%s' is already up", name);
    return input_error(error, "cannot make a folder in " PARENT ": %s", g_strerror(errno));
}

bool folder_create(struct run_folder *folder, const char *name, GError **error)
{
    sweep();
    /* Until it is locked, a new folder looks stale to another run's sweep. */
    for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++) {
        g_autofree char *path = name ? named_path(name, error) : g_strdup(PARENT "/" RUN_PREFIX "XXXXXX");

        if (!path || !make_folder(path, name, error))
            return false;
        int fd = open_own(path);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX) == 0 && still_linked(fd)) {
            *folder = (struct run_folder){g_steal_pointer(&path), fd};
            return true;
        }
        close(fd);
    }
    return input_error(error, "cannot keep a private folder in " PARENT);
}

void folder_remove(struct run_folder *folder)
{
    /* A later run may have the same name by now. */
    if (still_linked(folder->lock))
        remove_tree(folder->path);
    close(folder->lock);
    g_clear_pointer(&folder->path, g_free);
}

static bool is_alive(const char *path)
{
    int fd = open_own(path);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0;

    if (fd >= 0)
        close(fd);
    return locked;
}

char *folder_find(const char *name, GError **error)
{
    const char *own = name ? nullptr : g_getenv(ENV_RUN);
    g_autofree char *path = own ? g_strdup(own) : named_path(name ? name : DEFAULT_FABRIC_NAME, error);

    if (!path || is_alive(path))
        return g_steal_pointer(&path);
    sweep();
    if (own)
        (void)input_error(error, "the run that this command belongs to has ended");
    else if (name)
        (void)input_error(error, "no fabric named '%s' is up", name);
    else
        (void)input_error(error, "no fabric is up; start one with fauxband up, or choose one with --name");
    return nullptr;
}

void folder_await_end(int fd)
{
    while (flock(fd, LOCK_SH) != 0 && errno == EINTR)
        ;
}
