/* What becomes of each system call. One that is not in the table stops the run by name. */
#include "emu/seeded/runtime/calls.h"

enum {
    SYS_USER_DISPATCH_CODE = 2,
    /* Newer than the headers that we may be built with. */
    NR_FCHMODAT2 = 452,
    NR_MSEAL = 462,
};

struct rule {
    call_handler *handler;
    enum consequence consequence; /* Unless the handler finds otherwise. */
    unsigned paths;               /* A bit for each argument that is one. */
};

long pass(struct call *call)
{
    const long *arg = call->arg;

    return kernel_call(call->number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

static long pass_and_announce(struct call *call)
{
    announce_io();
    return pass(call);
}

static long succeed(struct call *call)
{
    return 0;
}

/* For calls that programs try, and can do without. */
static long lack(struct call *call)
{
    return -ENOSYS;
}

#define PASSED(name) [SYS_##name] = {pass}
#define LACKING(name) [SYS_##name] = {lack}
#define PRIVATE(name, handler) [SYS_##name] = {handler}
#define EVENT(name, handler) [SYS_##name] = {handler, CALL_EVENT}
#define PATHS(name, handler, arguments) [SYS_##name] = {handler, CALL_PRIVATE, arguments}

// clang-format off
static const struct rule rules[] = {
    /* Memory */
    PASSED(brk), PASSED(mmap), PASSED(munmap), PASSED(mremap), PASSED(mprotect), PASSED(madvise), PASSED(msync),
    PASSED(mlock), PASSED(mlock2), PASSED(munlock), PASSED(mlockall), PASSED(munlockall), PASSED(mincore),
    PASSED(mbind), PASSED(get_mempolicy), PASSED(set_mempolicy), PASSED(memfd_create), PASSED(membarrier),
    PASSED(pkey_alloc), PASSED(pkey_free), PASSED(pkey_mprotect), PASSED(shmdt), [NR_MSEAL] = {pass},
    PRIVATE(shmget, sys_shmget), PRIVATE(shmat, sys_with_segment), PRIVATE(shmctl, sys_with_segment),
    PRIVATE(process_vm_readv, sys_with_pid), PRIVATE(process_vm_writev, sys_with_pid),
    LACKING(move_pages), LACKING(migrate_pages), LACKING(userfaultfd),

    /* Files by name */
    PATHS(open, sys_open, 1), PATHS(openat, sys_open, 2), PATHS(creat, pass, 1), LACKING(openat2),
    PATHS(stat, sys_stat, 1), PATHS(lstat, sys_stat, 1), PATHS(newfstatat, sys_stat, 2), PATHS(statx, sys_statx, 2),
    PATHS(readlink, sys_readlink, 1), PATHS(readlinkat, sys_readlink, 2), PATHS(statfs, sys_statfs, 1),
    PATHS(access, pass, 1), PATHS(faccessat, pass, 2), PATHS(faccessat2, pass, 2), PATHS(chdir, pass, 1),
    PATHS(mkdir, pass, 1), PATHS(mkdirat, pass, 2), PATHS(rmdir, pass, 1), PATHS(mknod, pass, 1),
    PATHS(mknodat, pass, 2), PATHS(unlink, pass, 1), PATHS(unlinkat, pass, 2), PATHS(truncate, pass, 1),
    PATHS(rename, pass, 1 | 2), PATHS(renameat, pass, 2 | 8), PATHS(renameat2, pass, 2 | 8),
    PATHS(link, pass, 1 | 2), PATHS(linkat, pass, 2 | 8), PATHS(symlink, pass, 1 | 2), PATHS(symlinkat, pass, 1 | 4),
    PATHS(chmod, pass, 1), PATHS(fchmodat, pass, 2), [NR_FCHMODAT2] = {pass, CALL_PRIVATE, 2},
    PATHS(chown, pass, 1), PATHS(lchown, pass, 1), PATHS(fchownat, pass, 2), PATHS(utime, pass, 1),
    PATHS(utimes, pass, 1), PATHS(utimensat, pass, 2), PATHS(getxattr, pass, 1), PATHS(lgetxattr, pass, 1),
    PATHS(listxattr, pass, 1), PATHS(llistxattr, pass, 1), PATHS(setxattr, pass, 1), PATHS(lsetxattr, pass, 1),
    PRIVATE(getcwd, sys_getcwd), PASSED(umask), LACKING(inotify_init), LACKING(inotify_init1),

    /* Descriptors */
    PASSED(lseek), PASSED(pread64), PASSED(pwrite64), PASSED(preadv), PASSED(pwritev), PASSED(fsync),
    PASSED(fdatasync), PASSED(sync), PASSED(ftruncate), PASSED(fallocate), PASSED(fadvise64), PASSED(readahead),
    PASSED(fchdir), PASSED(fchmod), PASSED(fchown), PRIVATE(fstatfs, sys_statfs), PASSED(fgetxattr), PASSED(fsetxattr),
    PASSED(flistxattr), PASSED(dup), PASSED(pipe), PASSED(pipe2), PASSED(eventfd), PASSED(eventfd2),
    PRIVATE(fstat, sys_stat), PRIVATE(getdents64, sys_getdents), PRIVATE(fcntl, sys_fcntl),
    PRIVATE(flock, sys_flock), PRIVATE(ioctl, sys_ioctl), EVENT(close, sys_close),
    EVENT(close_range, sys_close_range), EVENT(dup2, sys_dup_onto), EVENT(dup3, sys_dup_onto),
    EVENT(read, sys_read), EVENT(readv, sys_read), EVENT(write, sys_write), EVENT(writev, sys_write),
    LACKING(preadv2), LACKING(pwritev2), LACKING(sendfile), LACKING(splice), LACKING(copy_file_range),

    /* Readiness */
    EVENT(poll, sys_poll), EVENT(ppoll, sys_poll), EVENT(select, sys_select), EVENT(pselect6, sys_select),
    PASSED(epoll_create), PASSED(epoll_create1), EVENT(epoll_ctl, pass_and_announce),
    EVENT(epoll_wait, sys_epoll_wait), EVENT(epoll_pwait, sys_epoll_wait), EVENT(epoll_pwait2, sys_epoll_wait),

    /* Sockets */
    PRIVATE(socket, sys_socket), PASSED(socketpair), EVENT(bind, sys_bind), EVENT(listen, sys_listen),
    EVENT(connect, sys_connect), EVENT(accept, sys_accept), EVENT(accept4, sys_accept),
    EVENT(shutdown, pass_and_announce), PRIVATE(getsockname, sys_getname), PRIVATE(getpeername, sys_getname),
    PRIVATE(setsockopt, sys_setsockopt), PRIVATE(getsockopt, sys_getsockopt), EVENT(sendto, sys_sendto),
    EVENT(recvfrom, sys_recvfrom), EVENT(sendmsg, sys_sendmsg), EVENT(recvmsg, sys_recvmsg),
    EVENT(sendmmsg, sys_sendmmsg), EVENT(recvmmsg, sys_recvmmsg),

    /* Time */
    PRIVATE(clock_gettime, sys_clock_gettime), PRIVATE(clock_getres, sys_clock_getres),
    PRIVATE(gettimeofday, sys_gettimeofday), PRIVATE(time, sys_time), PRIVATE(times, sys_times),
    PRIVATE(getrusage, sys_getrusage), EVENT(nanosleep, sys_nanosleep), EVENT(clock_nanosleep, sys_clock_nanosleep),
    PRIVATE(alarm, sys_alarm), PRIVATE(setitimer, sys_setitimer), PRIVATE(getitimer, sys_getitimer),
    PRIVATE(timer_create, sys_timer_create), PRIVATE(timer_delete, sys_timer_delete),
    PRIVATE(timer_settime, sys_timer_settime), PRIVATE(timer_getoverrun, sys_timer_getoverrun),
    [SYS_timer_gettime] = {sys_timer_gettime, CALL_IDLE}, [SYS_timerfd_gettime] = {sys_timer_gettime, CALL_IDLE},
    PRIVATE(timerfd_create, sys_timerfd_create), PRIVATE(timerfd_settime, sys_timer_settime),

    /* Threads and processes. glibc falls back from clone3 to clone. */
    EVENT(clone, sys_clone), EVENT(fork, sys_clone), EVENT(vfork, sys_clone), LACKING(clone3),
    PATHS(execve, sys_execve, 1), PATHS(execveat, sys_execve, 2), PRIVATE(exit, sys_exit),
    PRIVATE(exit_group, sys_exit_group), EVENT(wait4, sys_wait4), EVENT(waitid, sys_waitid),
    EVENT(futex, sys_futex), PRIVATE(set_tid_address, sys_set_tid_address), PRIVATE(set_robust_list, succeed),
    [SYS_sched_yield] = {succeed, CALL_IDLE}, LACKING(rseq), LACKING(pidfd_open), PRIVATE(prctl, sys_prctl),
    PASSED(arch_prctl),

    /* Signals */
    PRIVATE(rt_sigaction, sys_sigaction), PRIVATE(rt_sigprocmask, sys_sigprocmask),
    PRIVATE(rt_sigpending, sys_sigpending), PRIVATE(sigaltstack, sys_sigaltstack),
    PRIVATE(rt_sigreturn, sys_sigreturn), EVENT(rt_sigsuspend, sys_sigsuspend), EVENT(pause, sys_sigsuspend),
    EVENT(rt_sigtimedwait, sys_sigtimedwait), EVENT(kill, sys_kill), EVENT(tkill, sys_tgkill),
    EVENT(tgkill, sys_tgkill), EVENT(rt_sigqueueinfo, sys_sigqueue), EVENT(rt_tgsigqueueinfo, sys_sigqueue),
    PRIVATE(signalfd, sys_signalfd), PRIVATE(signalfd4, sys_signalfd),

    /* Identity. The whole run stays on one processor, whatever guests ask for. */
    PRIVATE(getpid, sys_getpid), PRIVATE(gettid, sys_gettid), PRIVATE(getppid, sys_getppid),
    PRIVATE(getpgid, sys_getgroup), PRIVATE(getpgrp, sys_getgroup), PRIVATE(getsid, sys_getgroup),
    PRIVATE(setpgid, sys_setpgid), PRIVATE(setsid, sys_setsid), PRIVATE(getrandom, sys_getrandom),
    PRIVATE(getcpu, sys_getcpu), PRIVATE(sysinfo, sys_sysinfo), PASSED(uname),
    PASSED(getuid), PASSED(geteuid), PASSED(getgid), PASSED(getegid), PASSED(getresuid), PASSED(getresgid),
    PASSED(getgroups), PASSED(setuid), PASSED(setgid), PASSED(setreuid), PASSED(setregid), PASSED(setresuid),
    PASSED(setresgid), PASSED(setgroups), PASSED(setfsuid), PASSED(setfsgid), PASSED(capget), PASSED(capset),
    PASSED(getrlimit), PASSED(setrlimit), PRIVATE(prlimit64, sys_with_pid), PASSED(getpriority),
    PRIVATE(setpriority, succeed), PRIVATE(sched_getaffinity, sys_sched_getaffinity),
    PRIVATE(sched_setaffinity, succeed), PRIVATE(sched_setscheduler, succeed), PRIVATE(sched_setparam, succeed),
    PRIVATE(sched_getscheduler, succeed), PRIVATE(sched_getparam, sys_with_pid), PASSED(sched_get_priority_max),
    PASSED(sched_get_priority_min), LACKING(sched_getattr), LACKING(sched_setattr), LACKING(perf_event_open),
};
// clang-format on

static long apply(const struct rule *rule, struct call *call)
{
    char buffers[2][PATH_MAX];
    int used = 0;

    for (int i = 0; rule->paths >> i; i++)
        if (rule->paths >> i & 1)
            call->arg[i] = (long)path_translate((const char *)call->arg[i], buffers[used++]);
    call->consequence = rule->consequence;
    return rule->handler(call);
}

/* The handlers follow a guest's pointers. A bad one comes back here, by way of on_fault(). */
[[gnu::noinline]] static long apply_guarded(const struct rule *rule, struct call *call)
{
    void *on_bad_pointer[5];

    if (__builtin_setjmp(on_bad_pointer)) {
        kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)}, 0,
               SIGSET_BYTES);
        return -EFAULT;
    }
    local()->on_fault = on_bad_pointer;
    return apply(rule, call);
}

static long carry_out(struct call *call)
{
    if ((unsigned long)call->number >= COUNT_OF(rules) || !rules[call->number].handler) {
        world->refused_call = (int)call->number;
        refuse("makes the system call");
    }
    local()->entries++;
    self()->call = (int32_t)call->number;
    long result = apply_guarded(&rules[call->number], call);
    local()->on_fault = nullptr;
    descriptor_return();
    conclude(call, result);
    return result;
}

void on_system_call(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    struct call call = {info->si_syscall,
                        {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
                         registers[REG_R8], registers[REG_R9]},
                        context};

    if (info->si_code != SYS_USER_DISPATCH_CODE)
        refuse("got SIGSYS from outside the run");
    registers[REG_RAX] = carry_out(&call);
    signals_deliver(context, &call);
}
