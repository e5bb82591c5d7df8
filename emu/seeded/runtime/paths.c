/* The file system as a guest sees it: the run's own scratch folders, /proc by virtual ids, and no real times.
 */
#include "emu/seeded/runtime/calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    DIRECTORY_BATCH_BYTES = 32768,
    SMALLEST_ENTRY_BYTES = 24
};

/* What follows `folder` in the path, or NULL. */
static const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length
                                                                                        : NULL;
}

/* Takes "/NUMBER" from the path, if that is a guest's id, and returns the kernel's. */
static pid_t take_id(const char **path)
{
    const char *digit = *path + (**path == '/');
    pid_t id = 0;

    for (; *digit >= '0' && *digit <= '9' && id < INT_MAX / 20; digit++)
        id = 10 * id + *digit - '0';
    const struct guest_thread *thread = *digit && *digit != '/' ? NULL : world_find_thread(world, id);
    if (!thread)
        return 0;
    *path = digit;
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

static int write_cpus(char *text, size_t room)
{
    int length = 0;

    for (int cpu = 0; cpu < VIRTUAL_CPUS; cpu++)
        length += snprintf(text + length, room - (size_t)length,
                           "processor\t: %d\nmodel name\t: Fauxband seeded processor\ncpu MHz\t\t: %d.000\n"
                           "physical id\t: 0\ncore id\t\t: %d\ncpu cores\t: %d\n"
                           "flags\t\t: tsc constant_tsc nonstop_tsc rdtscp\n\n",
                           cpu, TSC_TICKS_PER_NS * 1000, cpu, VIRTUAL_CPUS);
    return length;
}

static int write_uuid(char *text, size_t room)
{
    uint16_t parts[8];

    fill_random(parts, sizeof(parts));
    return snprintf(text, room, "%04x%04x-%04x-4%03x-8%03x-%04x%04x%04x\n", parts[0], parts[1], parts[2],
                    parts[3] >> 4, parts[4] >> 4, parts[5], parts[6], parts[7]);
}

/* Returns the length of the text, or 0 if the real file will do. */
static int write_stand_in(const char *path, char *text, size_t room)
{
    if (strcmp(path, "/proc/cpuinfo") == 0)
        return write_cpus(text, room);
    if (strcmp(path, "/proc/sys/kernel/random/uuid") == 0)
        return write_uuid(text, room);
    if (strcmp(path, "/proc/uptime") == 0)
        return snprintf(text, room, "%lu.00 0.00\n", clock_reading_ns(CLOCK_BOOTTIME) / NS_PER_S);
    if (strcmp(path, "/proc/loadavg") == 0)
        return snprintf(text, room, "0.00 0.00 0.00 1/1 %d\n", world->last_pid);
    if (strcmp(path, "/proc/meminfo") == 0)
        return snprintf(text, room,
                        "MemTotal: %1$8lu kB\nMemFree: %1$8lu kB\nMemAvailable: %1$8lu kB\n"
                        "HugePages_Total: 0\nHugePages_Free: 0\nHugepagesize: 2048 kB\n",
                        VIRTUAL_MEMORY_BYTES >> 10);
    const char *set = below(path, "/sys/devices/system/cpu");
    if (set && (strcmp(set, "/online") == 0 || strcmp(set, "/possible") == 0 || strcmp(set, "/present") == 0))
        return snprintf(text, room, "0-%d\n", VIRTUAL_CPUS - 1);
    return 0;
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
        below(path, "/proc") || below(path, "/dev"))
        return pass(call);
    call->consequence = CALL_EVENT;
    return open_fifo(folder, path, flags);
}

/* A file that has changed during the run did so at its start, as far as guests can tell. */
static struct timespec file_time(struct timespec real)
{
    if (real.tv_sec < world->real_start_s)
        return real;
    return ns_timespec(clock_reading_ns(CLOCK_REALTIME) - world->now_ns);
}

long sys_stat(struct call *call)
{
    struct stat *status = (struct stat *)call->arg[call->number == SYS_newfstatat ? 2 : 1];
    long error = pass(call);

    if (!error)
        status->st_atim = status->st_ctim = status->st_mtim = file_time(status->st_mtim);
    return error;
}

long sys_statx(struct call *call)
{
    struct statx *status = (struct statx *)call->arg[4];
    long error = pass(call);

    if (error)
        return error;
    struct timespec time = file_time((struct timespec){status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec});
    status->stx_atime = status->stx_btime = status->stx_ctime = status->stx_mtime =
        (struct statx_timestamp){time.tv_sec, (uint32_t)time.tv_nsec};
    return 0;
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

/* File systems differ in the order of their entries, so each batch is sorted by name. */
long sys_getdents(struct call *call)
{
    _Alignas(struct dirent64) char batch[DIRECTORY_BATCH_BYTES];
    const struct dirent64 *sorted[DIRECTORY_BATCH_BYTES / SMALLEST_ENTRY_BYTES];
    long bytes = kernel(SYS_getdents64, call->arg[0], batch, earliest((unsigned)call->arg[2], sizeof(batch)));
    size_t count = 0;

    for (long offset = 0; offset < bytes;) {
        const struct dirent64 *entry = (const void *)(batch + offset);
        size_t place = count++;
        for (; place && strcmp(sorted[place - 1]->d_name, entry->d_name) > 0; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = entry;
        offset += entry->d_reclen;
    }
    char *out = (char *)call->arg[1];
    for (size_t i = 0; i < count; i++)
        out = mempcpy(out, sorted[i], sorted[i]->d_reclen);
    return bytes;
}
