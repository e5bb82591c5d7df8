/*
 * What a guest learns about files. Even a number that it ignores must not vary, since it stays in memory that
 * may later be sent uninitialised.
 */
#include "emu/seeded/runtime/calls.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

enum {
    DIRECTORY_BATCH_BYTES = 32768,
    SMALLEST_ENTRY_BYTES = 24,
    THREAD_ENTRY_BYTES = 32
};

static bool is_numbered(uint64_t device, unsigned mode)
{
    for (size_t i = 0; i < NUMBERED_DEVICES; i++)
        if (device == world->numbered_devices[i])
            return true;
    return S_ISFIFO(mode) || S_ISSOCK(mode);
}

/* Files that come and go with the run are numbered as guests meet them, for as long as there is room. */
uint64_t inode_number(uint64_t device, uint64_t inode, unsigned mode)
{
    uint64_t key = device << 48 ^ inode, place = key % WORLD_INODES;

    if (!is_numbered(device, mode))
        return inode;
    while (world->inodes[place].number && world->inodes[place].key != key)
        place = (place + 1) % WORLD_INODES;
    if (!world->inodes[place].number && world->inode_count < WORLD_INODES / 2) {
        world->real_inodes[world->inode_count] = inode;
        world->inodes[place] = (struct known_inode){key, FIRST_VIRTUAL_INODE + world->inode_count++};
    }
    return world->inodes[place].number ? world->inodes[place].number : inode;
}

/*
 * A file that has changed during the run did so at its start, as far as guests can tell. So did each
 * directory, whose time, size and links would show what others do in /tmp and the like.
 */
static struct timespec file_time(struct timespec real, unsigned mode)
{
    if (real.tv_sec < world->real_start_s && !S_ISDIR(mode))
        return real;
    return ns_timespec(clock_reading_ns(CLOCK_REALTIME) - world->now_ns);
}

long sys_stat(struct call *call)
{
    struct stat *status = (struct stat *)call->arg[call->number == SYS_newfstatat ? 2 : 1];
    long error = pass(call);

    if (error)
        return error;
    status->st_atim = status->st_ctim = status->st_mtim = file_time(status->st_mtim, status->st_mode);
    status->st_ino = inode_number(status->st_dev, status->st_ino, status->st_mode);
    if (S_ISDIR(status->st_mode)) {
        status->st_nlink = 1;
        status->st_size = status->st_blocks = 0;
    }
    return 0;
}

long sys_statx(struct call *call)
{
    struct statx *status = (struct statx *)call->arg[4];
    long error = pass(call);

    if (error)
        return error;
    uint64_t device = makedev(status->stx_dev_major, status->stx_dev_minor);
    status->stx_ino = inode_number(device, status->stx_ino, status->stx_mode);
    if (S_ISDIR(status->stx_mode)) {
        status->stx_nlink = 1;
        status->stx_size = status->stx_blocks = 0;
    }
    struct timespec time =
        file_time((struct timespec){status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec}, status->stx_mode);
    status->stx_atime = status->stx_btime = status->stx_ctime = status->stx_mtime =
        (struct statx_timestamp){time.tv_sec, (uint32_t)time.tv_nsec};
    return 0;
}

long sys_statfs(struct call *call)
{
    struct statfs *status = (struct statfs *)call->arg[1];
    long error = pass(call);

    if (!error) {
        status->f_bfree = status->f_bavail = status->f_blocks;
        status->f_ffree = status->f_files;
    }
    return error;
}

static long list_threads(const struct guest_process *process, char *out, size_t room)
{
    size_t bytes = 0;

    for (uint32_t slot = 1; slot < world->thread_end && bytes + THREAD_ENTRY_BYTES <= room; slot++) {
        if (world->threads[slot].process != process_slot(world, process))
            continue;
        struct dirent64 entry = {(ino64_t)world->threads[slot].tid, 0, THREAD_ENTRY_BYTES, DT_DIR};
        snprintf(entry.d_name, sizeof(entry.d_name), "%d", world->threads[slot].tid);
        memcpy(out + bytes, &entry, THREAD_ENTRY_BYTES);
        bytes += THREAD_ENTRY_BYTES;
    }
    return (long)bytes;
}

/* File systems differ in the order of their entries, so each batch is sorted by name. */
static long sort_entries(char *batch, long bytes, char *out, uint64_t device, bool is_in_proc)
{
    const struct dirent64 *sorted[DIRECTORY_BATCH_BYTES / SMALLEST_ENTRY_BYTES];
    size_t count = 0;

    for (long offset = 0; offset < bytes;
         offset += ((const struct dirent64 *)(void *)(batch + offset))->d_reclen) {
        const struct dirent64 *entry = (const void *)(batch + offset);
        size_t place = count++;
        for (; place && strcmp(sorted[place - 1]->d_name, entry->d_name) > 0; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = entry;
    }
    for (size_t i = 0; i < count; out += sorted[i++]->d_reclen) {
        struct dirent64 *entry = memset(out, 0, sorted[i]->d_reclen);
        memcpy(entry, sorted[i], offsetof(struct dirent64, d_name) + strlen(sorted[i]->d_name));
        entry->d_ino = is_in_proc ? 1 : inode_number(device, entry->d_ino, 0);
        entry->d_off = 0;
    }
    return bytes;
}

long sys_getdents(struct call *call)
{
    alignas(struct dirent64) char batch[DIRECTORY_BATCH_BYTES];
    char link[64], path[PATH_MAX] = "", *out = (char *)call->arg[1];
    size_t room = earliest((unsigned)call->arg[2], sizeof(batch));
    long bytes = kernel(SYS_getdents64, call->arg[0], batch, room);
    struct stat status;

    if (bytes <= 0 || kernel(SYS_fstat, call->arg[0], &status))
        return bytes;
    snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", (int)call->arg[0]);
    kernel(SYS_readlink, link, path, sizeof(path) - 1);
    const char *rest = below(path, "/proc");
    if (rest && !*rest)
        refuse("lists the machine's processes in /proc");
    const struct guest_process *process = rest ? world_find_real_process(world, take_number(&rest)) : nullptr;
    if (process && strcmp(rest, "/task") == 0)
        return list_threads(process, out, room);
    return sort_entries(batch, bytes, out, status.st_dev, rest != nullptr);
}
