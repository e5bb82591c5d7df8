/* The file system as a guest sees it: the run's own scratch folders, /proc by virtual ids. */
#include "emu/seeded/runtime/calls.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

enum {
    LONGEST_KIND = 32
};

const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length
                                                                                        : nullptr;
}

pid_t take_number(const char **path)
{
    const char *digit = *path + (**path == '/');
    pid_t number = 0;

    for (; *digit >= '0' && *digit <= '9' && number < INT_MAX / 20; digit++)
        number = 10 * number + *digit - '0';
    *path = digit;
    return number && (!*digit || *digit == '/') ? number : -1;
}

/* Takes "/NUMBER" from the path, if that is a guest's id, and returns the kernel's. */
static pid_t take_id(const char **path)
{
    const char *rest = *path;
    const struct guest_thread *thread = world_find_thread(world, take_number(&rest));

    if (!thread)
        return 0;
    *path = rest;
    return thread->real_tid;
}

static const char *translate_proc(const char *path, const char *rest, char buffer[PATH_MAX])
{
    pid_t pid = take_id(&rest), tid = 0;

    if (!pid && !(rest = below(rest, "/self")))
        return path;
    const char *in_task = below(rest, "/task");
    if (in_task)
        tid = take_id(&in_task);
    if (tid)
        snprintf(buffer, PATH_MAX, "/proc/%d/task/%d%s", pid ? pid : own_process()->real_pid, tid, in_task);
    else if (pid)
        snprintf(buffer, PATH_MAX, "/proc/%d%s", pid, rest);
    return pid || tid ? buffer : path;
}

const char *path_translate(const char *path, char buffer[PATH_MAX])
{
    const char *rest;
    const char *const folders[][2] = {{world->alias, ""}, {"/dev/shm", "/shm"}, {SEEDED_TMPDIR, "/tmp"}};

    if (!path || *path != '/')
        return path;
    if ((rest = below(path, "/proc")))
        return translate_proc(path, rest, buffer);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if ((rest = below(path, folders[i][0])) &&
            snprintf(buffer, PATH_MAX, "%s%s%s", world->folder, folders[i][1], rest) < PATH_MAX)
            return buffer;
    return path;
}

/* Opening one blocks until its other end is open. A reader cannot see that, and waits for the first bytes. */
static long open_fifo(long folder, const char *path, int flags)
{
    long fd;

    while ((fd = kernel(SYS_openat, folder, path, flags | O_NONBLOCK)) == -ENXIO)
        if (wait_once(WAIT_FILE, (uint64_t)-1, CLOCK_NEVER))
            return -ERESTARTSYS;
    announce_io();
    while (fd >= 0 && (flags & O_ACCMODE) == O_RDONLY &&
           !kernel(SYS_poll, &((struct pollfd){(int)fd, POLLIN}), 1, 0))
        if (wait_once(WAIT_FILE, (uint64_t)fd, CLOCK_NEVER))
            break;
    kernel(SYS_fcntl, fd, F_SETFL, flags);
    return fd;
}

void note_code_file(const char *path)
{
    char link[64], real[PATH_MAX], *known = world->code_files;
    long fd = kernel(SYS_open, path, O_PATH);

    if (fd < 0)
        return;
    snprintf(link, sizeof(link), "/proc/thread-self/fd/%ld", fd);
    long length = kernel(SYS_readlink, link, real, sizeof(real) - 1);
    kernel(SYS_close, fd);
    if (length < 0)
        return;
    real[length] = '\0';
    while (*known && strcmp(known, real) != 0)
        known += strlen(known) + 1;
    if (known + length + 1 < world->code_files + sizeof(world->code_files))
        memcpy(known, real, (size_t)length);
}

long sys_open(struct call *call)
{
    bool at = call->number == SYS_openat;
    long folder = at ? call->arg[0] : AT_FDCWD;
    const char *path = (const char *)call->arg[at];
    int flags = (int)call->arg[at + 1];
    struct stat status;

    /* A terminal delivers in its own time. Programs that want one fall back on pipes. */
    if (strcmp(path, "/dev/ptmx") == 0 || strcmp(path, "/dev/tty") == 0)
        return -ENXIO;
    if (strstr(path, ".so") && !strstr(path, "ld.so.") && flags == (O_RDONLY | O_CLOEXEC))
        note_code_file(path);
    long stand_in = open_stand_in(path, flags);
    if (stand_in != -ENOSYS)
        return stand_in;
    if (flags & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL) ||
        kernel(SYS_newfstatat, folder, path, &status, 0) || !S_ISFIFO(status.st_mode) ||
        below(path, "/proc") || (below(path, "/dev") && !below(path, world->folder)))
        return pass(call);
    call->consequence = CALL_EVENT;
    return open_fifo(folder, path, flags);
}

/* Writes what the link holds, as guests are to see it. */
static long read_link(long folder, const char *path, char target[PATH_MAX])
{
    struct stat status;

    if (strcmp(path, "/proc/self") == 0)
        return snprintf(target, PATH_MAX, "%d", own_process()->pid);
    if (strcmp(path, "/proc/thread-self") == 0)
        return snprintf(target, PATH_MAX, "%d/task/%d", own_process()->pid, self()->tid);
    long length = kernel(SYS_readlinkat, folder, path, target, PATH_MAX);
    if (length <= 0)
        return length;
    alias_apply(target, (size_t)length);

    /* As in "pipe:[1234]". */
    char *bracket = memchr(target, '[', earliest((size_t)length, LONGEST_KIND));
    if (!bracket || *target == '/' || target[length - 1] != ']' || bracket[1] < '0' || bracket[1] > '9' ||
        kernel(SYS_newfstatat, folder, path, &status, AT_SYMLINK_NOFOLLOW) ||
        status.st_dev != world->numbered_devices[DEVICE_PROC] ||
        kernel(SYS_newfstatat, folder, path, &status, 0))
        return length;
    return bracket - target +
           snprintf(bracket, PATH_MAX - LONGEST_KIND, "[%lu]",
                    inode_number(status.st_dev, status.st_ino, status.st_mode));
}

long sys_readlink(struct call *call)
{
    bool at = call->number == SYS_readlinkat;
    char target[PATH_MAX];
    int room = (int)call->arg[at + 2];
    long length =
        room > 0 ? read_link(at ? call->arg[0] : AT_FDCWD, (const char *)call->arg[at], target) : -EINVAL;

    if (length < 0)
        return length;
    length = length < room ? length : room;
    memcpy((char *)call->arg[at + 1], target, (size_t)length);
    return length;
}

long sys_getcwd(struct call *call)
{
    long bytes = pass(call);

    if (bytes > 0)
        alias_apply((char *)call->arg[0], (size_t)bytes);
    return bytes;
}
