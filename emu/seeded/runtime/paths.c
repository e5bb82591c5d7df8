/* The file system as a guest sees it: the run's own scratch folders, /proc by virtual ids.
 */
#include "emu/seeded/runtime/calls.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length
                                                                                        : NULL;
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

    if (!path || *path != '/' || below(path, world->folder))
        return path;
    if ((rest = below(path, "/proc")))
        return translate_proc(path, rest, buffer);
    bool shared_memory = (rest = below(path, "/dev/shm"));
    if (!shared_memory && !(rest = below(path, SEEDED_TMPDIR)))
        return path;
    return snprintf(buffer, PATH_MAX, "%s/%s%s", world->folder, shared_memory ? "shm" : "tmp", rest) <
                   PATH_MAX
               ? buffer
               : path;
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
    char text[PAGE_BYTES];
    struct stat status;

    /* A terminal delivers in its own time. Programs that want one fall back on pipes. */
    if (strcmp(path, "/dev/ptmx") == 0 || strcmp(path, "/dev/tty") == 0)
        return -ENXIO;
    if (strstr(path, ".so") && !strstr(path, "ld.so.") && flags == (O_RDONLY | O_CLOEXEC))
        note_code_file(path);
    int length = write_stand_in(path, text, sizeof(text));
    if (length) {
        long fd = kernel(SYS_memfd_create, "fauxband", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
        kernel(SYS_pwrite64, fd, text, length, 0);
        return fd;
    }
    if (flags & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL) ||
        kernel(SYS_newfstatat, folder, path, &status, 0) || !S_ISFIFO(status.st_mode) ||
        below(path, "/proc") || (below(path, "/dev") && !below(path, world->folder)))
        return pass(call);
    call->consequence = CALL_EVENT;
    return open_fifo(folder, path, flags);
}

long sys_readlink(struct call *call)
{
    const long *arg = call->arg + (call->number == SYS_readlinkat);
    char pid[16];

    if (strcmp((const char *)arg[0], "/proc/self") != 0)
        return pass(call);
    size_t length = earliest((size_t)snprintf(pid, sizeof(pid), "%d", own_process()->pid), (size_t)arg[2]);
    memcpy((char *)arg[1], pid, length);
    return (long)length;
}
