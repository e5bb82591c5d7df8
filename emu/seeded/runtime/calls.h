/* The emulated system calls. Each returns what the kernel would. */
#pragma once

#include "emu/seeded/runtime/runtime.h"

typedef long call_handler(struct call *call);

/* clocks.c */
call_handler sys_clock_gettime, sys_clock_getres, sys_gettimeofday, sys_time, sys_times, sys_getrusage,
    sys_nanosleep, sys_clock_nanosleep;
/* timers.c */
call_handler sys_alarm, sys_setitimer, sys_getitimer, sys_timer_create, sys_timer_delete, sys_timer_settime,
    sys_timer_gettime, sys_timer_getoverrun, sys_timerfd_create;
/* descriptors.c */
call_handler sys_close, sys_close_range, sys_dup_onto, sys_signalfd, sys_fcntl, sys_flock, sys_ioctl;
/* futex.c */
call_handler sys_futex;
/* tasks.c */
call_handler sys_clone, sys_exit, sys_exit_group, sys_set_tid_address, sys_wait4, sys_waitid;
/* exec.c */
call_handler sys_execve;
/* signals.c and delivery.c */
call_handler sys_sigaction, sys_sigprocmask, sys_sigpending, sys_sigsuspend, sys_sigtimedwait,
    sys_sigaltstack, sys_kill, sys_tgkill, sys_sigqueue, sys_sigreturn;
/* io.c */
call_handler sys_read, sys_write, sys_recvfrom, sys_sendto, sys_recvmsg, sys_sendmsg, sys_sendmmsg,
    sys_recvmmsg;
/* readiness.c */
call_handler sys_poll, sys_select, sys_epoll_wait;
/* sockets.c */
call_handler sys_socket, sys_bind, sys_listen, sys_connect, sys_accept, sys_getname, sys_setsockopt,
    sys_getsockopt;
/* paths.c and metadata.c */
call_handler sys_open, sys_readlink, sys_getcwd, sys_stat, sys_statx, sys_statfs, sys_getdents;
/* identity.c */
call_handler sys_getpid, sys_gettid, sys_getppid, sys_getgroup, sys_setpgid, sys_setsid, sys_getrandom,
    sys_getcpu, sys_sched_getaffinity, sys_sysinfo, sys_prctl, sys_with_pid, sys_shmget, sys_with_segment;
