/* Every clock shows the virtual time. */
#include "emu/seeded/runtime/calls.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

/* Every run begins at midnight on 1 January 2030, on machines that have been up for a while. */
#define START_OF_RUN_NS (UINT64_C(1893456000) * NS_PER_S)
#define UPTIME_NS (1000 * NS_PER_S)
#define NS_PER_TICK (10 * NS_PER_MS)
/* Programs ask for such times when they mean for ever. */
#define ETERNITY_NS (NS_PER_S * 86400 * 365 * 10)

uint64_t timespec_ns(const struct timespec *time)
{
    if ((uint64_t)time->tv_sec >= CLOCK_NEVER / NS_PER_S)
        return CLOCK_NEVER;
    return (uint64_t)time->tv_sec * NS_PER_S + (uint64_t)time->tv_nsec;
}

struct timespec ns_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

uint64_t timeval_ns(const struct timeval *time)
{
    return timespec_ns(&(struct timespec){time->tv_sec, time->tv_usec * (long)NS_PER_US});
}

struct timeval ns_timeval(uint64_t ns)
{
    return (struct timeval){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S / NS_PER_US)};
}

bool timespec_is_valid(const struct timespec *time)
{
    return !time || (time->tv_sec >= 0 && (uint64_t)time->tv_nsec < NS_PER_S);
}

uint64_t clock_reading_ns(long clock)
{
    switch ((clockid_t)clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI:
        return START_OF_RUN_NS + world->now_ns;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM:
        return UPTIME_NS + world->now_ns;
    default: /* Processor time. */
        return world->now_ns;
    }
}

uint64_t deadline_after(uint64_t delay_ns)
{
    return delay_ns >= ETERNITY_NS ? CLOCK_NEVER : world->now_ns + delay_ns;
}

uint64_t deadline_of(long clock, const struct timespec *time, bool absolute)
{
    if (!time)
        return CLOCK_NEVER;
    uint64_t ns = timespec_ns(time);
    return deadline_after(absolute ? ns - earliest(ns, clock_reading_ns(clock)) : ns);
}

uint64_t time_left_ns(uint64_t deadline_ns)
{
    return earliest(deadline_ns - earliest(deadline_ns, world->now_ns), ETERNITY_NS);
}

static long notice_read(long key)
{
    notice_clock_read((uint64_t)key);
    return 0;
}

/* Where the result goes tells a loop on one reading from a program that takes several. */
static uint64_t read_clock(long clock, const void *destination, bool trapped)
{
    if (trapped)
        notice_read((long)destination);
    else
        run_in_runtime(notice_read, (long)destination);
    return clock_reading_ns(clock);
}

static long get_time(long clock, struct timespec *time, bool trapped)
{
    if ((clockid_t)clock > CLOCK_TAI)
        return -EINVAL;
    *time = ns_timespec(read_clock(clock, time, trapped));
    return 0;
}

static long get_time_of_day(struct timeval *time, struct timezone *zone, bool trapped)
{
    if (time)
        *time = ns_timeval(read_clock(CLOCK_REALTIME, time, trapped));
    if (zone)
        *zone = (struct timezone){};
    return 0;
}

static long get_seconds(time_t *place, bool trapped)
{
    time_t seconds = (time_t)(read_clock(CLOCK_REALTIME, place, trapped) / NS_PER_S);

    if (place)
        *place = seconds;
    return seconds;
}

static long get_resolution(long clock, struct timespec *resolution)
{
    if (resolution)
        *resolution = ns_timespec(1);
    return (clockid_t)clock > CLOCK_TAI ? -EINVAL : 0;
}

long sys_clock_gettime(struct call *call)
{
    return get_time(call->arg[0], (struct timespec *)call->arg[1], true);
}

long sys_clock_getres(struct call *call)
{
    return get_resolution(call->arg[0], (struct timespec *)call->arg[1]);
}

long sys_gettimeofday(struct call *call)
{
    return get_time_of_day((struct timeval *)call->arg[0], (struct timezone *)call->arg[1], true);
}

long sys_time(struct call *call)
{
    return get_seconds((time_t *)call->arg[0], true);
}

long sys_times(struct call *call)
{
    struct tms *times = (struct tms *)call->arg[0];
    uint64_t used_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID, times, true);

    if (times)
        *times = (struct tms){.tms_utime = (clock_t)(used_ns / NS_PER_TICK)};
    return (long)((UPTIME_NS + used_ns) / NS_PER_TICK);
}

long sys_getrusage(struct call *call)
{
    struct rusage *usage = (struct rusage *)call->arg[1];

    *usage = (struct rusage){.ru_utime = ns_timeval(read_clock(CLOCK_PROCESS_CPUTIME_ID, usage, true))};
    return 0;
}

static long sleep_on(long clock, bool absolute, const struct timespec *time, struct timespec *left)
{
    long result;

    if (!time || !timespec_is_valid(time))
        return time ? -EINVAL : -EFAULT;
    uint64_t deadline_ns = deadline_of(clock, time, absolute);
    while (!(result = wait_once(WAIT_TIME, 0, deadline_ns)))
        ;
    if (result == -EINTR && left && !absolute)
        *left = ns_timespec(time_left_ns(deadline_ns));
    return result == -EINTR ? result : 0;
}

long sys_nanosleep(struct call *call)
{
    return sleep_on(CLOCK_MONOTONIC, false, (struct timespec *)call->arg[0], (struct timespec *)call->arg[1]);
}

long sys_clock_nanosleep(struct call *call)
{
    return sleep_on(call->arg[0], call->arg[1] & TIMER_ABSTIME, (struct timespec *)call->arg[2],
                    (struct timespec *)call->arg[3]);
}

/* The vdso answers without a system call, so its entries are made to jump here. */

static long vdso_clock_gettime(long clock, struct timespec *time)
{
    return get_time(clock, time, false);
}

static long vdso_gettimeofday(struct timeval *time, struct timezone *zone)
{
    return get_time_of_day(time, zone, false);
}

static long vdso_time(time_t *place)
{
    return get_seconds(place, false);
}

static long vdso_getcpu(unsigned *cpu, unsigned *node)
{
    return sys_getcpu(&(struct call){.arg = {(long)cpu, (long)node}});
}

static long vdso_getrandom(void *buffer, size_t bytes, unsigned flags, void *state, size_t state_bytes)
{
    if (state_bytes == SIZE_MAX)
        return -ENOSYS; /* libc is asking whether to use this. */
    fill_random(buffer, bytes);
    return (long)bytes;
}

static const struct {
    const char *name;
    void *replacement;
} vdso_entries[] = {
    {"__vdso_clock_gettime", (void *)vdso_clock_gettime},
    {"__vdso_clock_getres", (void *)get_resolution},
    {"__vdso_gettimeofday", (void *)vdso_gettimeofday},
    {"__vdso_time", (void *)vdso_time},
    {"__vdso_getcpu", (void *)vdso_getcpu},
    {"__vdso_getrandom", (void *)vdso_getrandom},
};

/* Written through /proc, since newer kernels seal the vdso against mprotect(). */
static void redirect(long memory, const char *entry, const void *replacement)
{
    struct [[gnu::packed]] {
        uint8_t opcode;
        int32_t distance;
    } jump = {0xe9};
    intptr_t distance = (intptr_t)replacement - (intptr_t)(entry + sizeof(jump));

    jump.distance = (int32_t)distance;
    if (jump.distance != distance || kernel(SYS_pwrite64, memory, &jump, sizeof(jump), entry) < 0)
        refuse("has clocks in its vdso that cannot be replaced");
}

void patch_vdso(const void *image)
{
    if (!image)
        return;
    const char *base = image;
    const Elf64_Ehdr *header = image;
    const Elf64_Shdr *sections = (const void *)(base + header->e_shoff), *table = sections;
    long memory = kernel(SYS_open, "/proc/self/mem", O_RDWR);

    while (table->sh_type != SHT_DYNSYM)
        table++;
    const Elf64_Sym *symbols = (const void *)(base + table->sh_offset);
    const char *names = base + sections[table->sh_link].sh_offset;
    for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++)
        for (size_t j = 0; j < COUNT_OF(vdso_entries); j++)
            if (strcmp(names + symbols[i].st_name, vdso_entries[j].name) == 0)
                redirect(memory, base + symbols[i].st_value, vdso_entries[j].replacement);
    kernel(SYS_close, memory);
}
