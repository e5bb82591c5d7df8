/* Texts that stand in for the files of /proc and /sys whose contents would differ from run to run. */
#include "emu/seeded/runtime/runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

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

static int write_stat(const struct guest_process *process, char *text, size_t room)
{
    enum {
        FIRST_IDLE_FIELD = 7,
        START_TIME_FIELD = 22,
        LAST_FIELD = 52
    };
    int length = snprintf(text, room, "%d (%.15s) %c %d %d %d", process->pid, process->name,
                          process == own_process() ? 'R' : 'S', world->processes[process->parent].pid,
                          process->group, process->session);

    /* UCX tells by the start time whether a pid still means the same process, and takes 0 for an error. */
    for (int field = FIRST_IDLE_FIELD; field <= LAST_FIELD; field++)
        length += snprintf(text + length, room - (size_t)length, " %d",
                           field == START_TIME_FIELD ? process->pid : 0);
    return length + snprintf(text + length, room - (size_t)length, "\n");
}

static int write_status(const struct guest_process *process, char *text, size_t room)
{
    unsigned threads = 0;

    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        threads += world->threads[slot].process == process_slot(world, process);
    return snprintf(
        text, room,
        "Name:\t%1$.15s\nState:\tR (running)\nTgid:\t%2$d\nPid:\t%2$d\nPPid:\t%3$d\nTracerPid:\t0\n"
        "Uid:\t%4$ld\t%4$ld\t%4$ld\t%4$ld\nGid:\t%5$ld\t%5$ld\t%5$ld\t%5$ld\n"
        "VmPeak:\t0 kB\nVmSize:\t0 kB\nVmLck:\t0 kB\nVmPin:\t0 kB\nVmHWM:\t0 kB\nVmRSS:\t0 "
        "kB\nThreads:\t%6$u\n"
        "Cpus_allowed:\t%7$x\nCpus_allowed_list:\t0-%8$d\nMems_allowed:\t00000001\nMems_allowed_list:\t0\n",
        process->name, process->pid, world->processes[process->parent].pid, kernel(SYS_getuid),
        kernel(SYS_getgid), threads, (1 << VIRTUAL_CPUS) - 1, VIRTUAL_CPUS - 1);
}

/* `path` is what follows /proc, and has the kernel's ids in it. */
static int write_about_process(const char *path, char *text, size_t room)
{
    const char *file = strrchr(path, '/'), *rest = path;
    const struct guest_process *process = below(path, "/self") || below(path, "/thread-self")
                                              ? own_process()
                                              : world_find_real_process(world, take_number(&rest));

    if (!file || !process)
        return 0;
    if (strcmp(file, "/stat") == 0)
        return write_stat(process, text, room);
    if (strcmp(file, "/status") == 0)
        return write_status(process, text, room);
    return strcmp(file, "/statm") == 0 ? snprintf(text, room, "0 0 0 0 0 0 0\n") : 0;
}

static int write_kernel_stat(char *text, size_t room)
{
    int length = snprintf(text, room, "cpu  0 0 0 0 0 0 0 0 0 0\n");

    for (int cpu = 0; cpu < VIRTUAL_CPUS; cpu++)
        length += snprintf(text + length, room - (size_t)length, "cpu%d 0 0 0 0 0 0 0 0 0 0\n", cpu);
    return length +
           snprintf(text + length, room - (size_t)length, "btime %lu\n",
                    (clock_reading_ns(CLOCK_REALTIME) - clock_reading_ns(CLOCK_BOOTTIME)) / NS_PER_S);
}

/* Returns the length of the text, or 0 if there is none. */
static int write_stand_in(const char *path, char *text, size_t room)
{
    if (strcmp(path, "/proc/stat") == 0)
        return write_kernel_stat(text, room);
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
    if (below(path, "/sys/devices/system/node") && strcmp(strrchr(path, '/'), "/meminfo") == 0)
        return snprintf(text, room, "Node 0 MemTotal: %1$8lu kB\nNode 0 MemFree: %1$8lu kB\n",
                        VIRTUAL_MEMORY_BYTES >> 10);
    const char *set = below(path, "/sys/devices/system/cpu");
    if (set && (strcmp(set, "/online") == 0 || strcmp(set, "/possible") == 0 || strcmp(set, "/present") == 0))
        return snprintf(text, room, "0-%d\n", VIRTUAL_CPUS - 1);
    return below(path, "/proc") ? write_about_process(below(path, "/proc"), text, room) : 0;
}

/* Files without a disk get another inode number in each run. In a line of "maps", blanks follow it. */
static void hide_inodes(char *text, size_t bytes)
{
    static const char no_disk[] = " 00:";

    for (char *end = text + bytes; (text = memmem(text, (size_t)(end - text), no_disk, strlen(no_disk)));) {
        char *digit = text = memchr(text + 1, ' ', (size_t)(end - text - 1));
        if (!digit)
            return;
        for (bool first = true; ++digit < end && *digit >= '0' && *digit <= '9'; first = false)
            *digit = !first ? ' ' : *digit == '0' ? '0' : '1';
    }
}

static long copy_censored(const char *path, long copy, bool is_maps)
{
    char chunk[PAGE_BYTES];
    long real = kernel(SYS_open, path, O_RDONLY), bytes = 0, got;

    if (real < 0)
        return real;
    while ((got = kernel(SYS_read, real, chunk, sizeof(chunk))) > 0)
        bytes += kernel(SYS_pwrite64, copy, chunk, got, bytes) == got ? got : 0;
    kernel(SYS_close, real);
    long text = kernel(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, copy);
    if (text < 0)
        return bytes ? text : 0;
    alias_apply((char *)text, (size_t)bytes);
    if (is_maps)
        hide_inodes((char *)text, (size_t)bytes);
    return kernel(SYS_munmap, text, bytes);
}

long open_stand_in(const char *path, int flags)
{
    char text[PAGE_BYTES];
    const char *file = below(path, "/proc") ? strrchr(path, '/') : "";
    bool is_maps = strcmp(file, "/maps") == 0;
    int length = write_stand_in(path, text, sizeof(text));

    if (!length && !is_maps && strcmp(file, "/environ") != 0)
        return -ENOSYS;
    long fd = kernel(SYS_memfd_create, "fauxband", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd < 0)
        return fd;
    long result = length ? kernel(SYS_pwrite64, fd, text, length, 0) : copy_censored(path, fd, is_maps);
    if (result >= 0)
        return fd;
    kernel(SYS_close, fd);
    return result;
}
