/* Closing and controlling descriptors, file locks, and the eventfds that stand in for timerfd and signalfd.
 */
#include "emu/seeded/runtime/calls.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#define LOCK_RETRY_NS (100 * NS_PER_US)

enum {
    FIRST_LENT_DESCRIPTOR = 400
};

static long signal_fd = -1;
static bool signal_fd_is_readable;

bool is_signalfd(long fd)
{
    return own_process()->signalfd_set && (int)fd == signal_fd;
}

static void refresh_signalfd(void)
{
    bool readable = (self()->pending.set | own_process()->pending.set) & own_process()->signalfd_set;
    uint64_t count = 1;

    if (readable != signal_fd_is_readable)
        kernel(readable ? SYS_write : SYS_read, signal_fd, &count, sizeof(count));
    signal_fd_is_readable = readable;
}

/* Timers fire in whichever process holds the baton, so their owner has to bring the news to the kernel. */
void descriptors_refresh(void)
{
    for (uint32_t slot = 0; slot < world->timer_end; slot++) {
        struct guest_timer *timer = &world->timers[slot];
        if (timer->process == self()->process && timer->kind == TIMER_DESCRIPTOR && timer->expirations) {
            kernel(SYS_write, timer->id, &timer->expirations, sizeof(timer->expirations));
            timer->expirations = 0;
        }
    }
    if (own_process()->signalfd_set)
        refresh_signalfd();
}

long sys_signalfd(struct call *call)
{
    uint64_t set = *(const uint64_t *)call->arg[1];

    if ((int)call->arg[0] == -1) {
        if (own_process()->signalfd_set)
            refuse("opens a second signalfd");
        signal_fd = kernel(SYS_eventfd2, 0, call->number == SYS_signalfd4 ? call->arg[3] : 0);
        signal_fd_is_readable = false;
    } else if ((int)call->arg[0] != signal_fd) {
        return -EINVAL;
    }
    if (signal_fd >= 0)
        own_process()->signalfd_set = set;
    return signal_fd;
}

long signalfd_read(void *buffer, size_t bytes)
{
    struct signalfd_siginfo *record = buffer;
    siginfo_t info;

    if (bytes < sizeof(*record))
        return -EINVAL;
    if (!signal_take(own_process()->signalfd_set, &info))
        return -EAGAIN;
    *record = (struct signalfd_siginfo){.ssi_signo = (uint32_t)info.si_signo,
                                        .ssi_code = info.si_code,
                                        .ssi_pid = (uint32_t)info.si_pid,
                                        .ssi_uid = info.si_uid,
                                        .ssi_status = info.si_status,
                                        .ssi_int = info.si_int,
                                        .ssi_ptr = (uintptr_t)info.si_ptr};
    return sizeof(*record);
}

static void forget_range(unsigned first, unsigned last)
{
    for (uint32_t slot = 0; slot < world->timer_end; slot++) {
        struct guest_timer *timer = &world->timers[slot];
        if (timer->process == self()->process && timer->kind == TIMER_DESCRIPTOR &&
            (unsigned)timer->id - first <= last - first)
            timer->process = SERVER;
    }
    if ((unsigned)signal_fd - first <= last - first)
        own_process()->signalfd_set = 0;
    if ((unsigned)local()->server_fd - first <= last - first)
        local()->server_fd = -1;
}

long wait_on_descriptor(struct call *call, uint64_t deadline_ns)
{
    local()->awaited_fd = &call->arg[0];
    long result = wait_once(WAIT_FILE, (uint64_t)call->arg[0], deadline_ns);
    local()->awaited_fd = nullptr;
    return result;
}

void descriptor_return(void)
{
    if (!local()->borrowed_fd)
        return;
    kernel(SYS_close, local()->borrowed_fd);
    local()->borrowed_fd = 0;
    announce_io();
}

/* In the kernel, a call that has blocked keeps its file. */
static void lend_to_waiters(unsigned fd)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++) {
        struct local *other = world->threads[slot].process == self()->process ? locals[slot] : nullptr;
        if (!other || !other->awaited_fd || (unsigned)*other->awaited_fd != fd)
            continue;
        long copy = kernel(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_LENT_DESCRIPTOR);
        if (copy > 0)
            *other->awaited_fd = other->borrowed_fd = copy;
    }
}

/* Closing a pipe or a socket may be what another thread waits for. */
static long close_by(struct call *call, unsigned fd)
{
    struct stat status;

    if (kernel(SYS_fstat, fd, &status) || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ||
        S_ISCHR(status.st_mode)) {
        call->consequence = CALL_PRIVATE;
        return pass(call);
    }
    lend_to_waiters(fd);
    forget_range(fd, fd);
    announce_io();
    return pass(call);
}

long sys_close(struct call *call)
{
    return close_by(call, (unsigned)call->arg[0]);
}

long sys_dup_onto(struct call *call)
{
    return (int)call->arg[0] == (int)call->arg[1] ? pass(call) : close_by(call, (unsigned)call->arg[1]);
}

long sys_close_range(struct call *call)
{
    long result = pass(call);

    if (!result && !(call->arg[2] & CLOSE_RANGE_CLOEXEC))
        forget_range((unsigned)call->arg[0], (unsigned)call->arg[1]);
    announce_io();
    return result;
}

/* Such as a lock on coverage counts. Waiting for it must not show in the schedule. */
static bool is_locked_from_outside(const struct call *call)
{
    struct flock lock = *(const struct flock *)call->arg[2];

    return !kernel(SYS_fcntl, call->arg[0], F_GETLK, &lock) &&
           (lock.l_type == F_UNLCK || (lock.l_pid >= 0 && !world_find_real_process(world, lock.l_pid)));
}

/* `attempt` is the form of the call that does not wait. */
static long take_lock(struct call attempt)
{
    long result;

    while ((result = pass(&attempt)) == -EAGAIN || result == -EACCES) {
        if (attempt.number == SYS_fcntl && is_locked_from_outside(&attempt)) {
            kernel(SYS_nanosleep, &(struct timespec){.tv_nsec = LOCK_RETRY_NS});
            continue;
        }
        if (signal_is_waiting())
            return -ERESTARTSYS;
        park(WAIT_FILE, (uint64_t)attempt.arg[0],
             world->now_ns + LOCK_RETRY_NS + (world->now_ns - world->progress_ns));
    }
    return result;
}

long sys_flock(struct call *call)
{
    if (call->arg[1] & LOCK_NB)
        return pass(call);
    return take_lock((struct call){SYS_flock, {call->arg[0], call->arg[1] | LOCK_NB}});
}

long sys_fcntl(struct call *call)
{
    int command = (int)call->arg[1];

    if (command == F_SETLKW || command == F_OFD_SETLKW)
        return take_lock((struct call){
            SYS_fcntl, {call->arg[0], command == F_SETLKW ? F_SETLK : F_OFD_SETLK, call->arg[2]}});
    if (command == F_SETFL && call->arg[2] & O_ASYNC)
        refuse("asks for SIGIO");
    /* An owner gets only SIGIO and SIGURG, which are refused. The kernel would take its id for a real one. */
    if (command == F_SETOWN || command == F_SETOWN_EX)
        return kernel(SYS_fcntl, call->arg[0], F_SETOWN, 0);
    return pass(call);
}

long sys_ioctl(struct call *call)
{
    unsigned request = (unsigned)call->arg[1];

    if (request == FIOASYNC && *(const int *)call->arg[2])
        refuse("asks for SIGIO");
    long result = pass(call);
    if (result != -ENOTTY || !socket_family(call->arg[0]))
        return result;
    /* Only a real Internet socket can be asked about interfaces. */
    long real = kernel(SYS_socket, AF_INET, SOCK_DGRAM, 0);
    result = kernel(SYS_ioctl, real, call->arg[1], call->arg[2]);
    kernel(SYS_close, real);
    return result;
}
