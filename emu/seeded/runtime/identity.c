/* Ids, randomness and facts about the machine: the same in each run of a seed. */
#include "emu/seeded/runtime/calls.h"

#include <sys/ipc.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/sysinfo.h>

void fill_random(void *buffer, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t))
        memcpy((char *)buffer + done, &(uint64_t){rng_next(&world->entropy)},
               earliest(bytes - done, sizeof(uint64_t)));
}

long sys_getrandom(struct call *call)
{
    fill_random((void *)call->arg[0], (size_t)call->arg[1]);
    return call->arg[1];
}

long sys_getpid(struct call *call)
{
    return own_process()->pid;
}

long sys_gettid(struct call *call)
{
    return self()->tid;
}

long sys_getppid(struct call *call)
{
    return world->processes[own_process()->parent].pid;
}

static struct guest_process *process_or_own(long pid)
{
    return (pid_t)pid ? world_find_process(world, (pid_t)pid) : own_process();
}

long sys_getgroup(struct call *call)
{
    const struct guest_process *process = process_or_own(call->number == SYS_getpgrp ? 0 : call->arg[0]);

    return !process ? -ESRCH : call->number == SYS_getsid ? process->session : process->group;
}

long sys_setpgid(struct call *call)
{
    struct guest_process *process = process_or_own(call->arg[0]);

    if (!process)
        return -ESRCH;
    process->group = (pid_t)call->arg[1] ? (pid_t)call->arg[1] : process->pid;
    return 0;
}

long sys_setsid(struct call *call)
{
    struct guest_process *process = own_process();

    return process->group == process->pid ? -EPERM : (process->group = process->session = process->pid);
}

/* For calls whose first argument is a process or thread, or 0. */
long sys_with_pid(struct call *call)
{
    const struct guest_thread *thread = world_find_thread(world, (pid_t)call->arg[0]);

    if ((pid_t)call->arg[0] && !thread)
        return -ESRCH;
    if (thread)
        call->arg[0] = thread->real_tid;
    return pass(call);
}

long sys_getcpu(struct call *call)
{
    for (int i = 0; i < 2; i++)
        if (call->arg[i])
            *(unsigned *)call->arg[i] = 0;
    return 0;
}

long sys_sched_getaffinity(struct call *call)
{
    if ((size_t)call->arg[1] < sizeof(uint64_t))
        return -EINVAL;
    *(uint64_t *)call->arg[2] = (1 << VIRTUAL_CPUS) - 1;
    return sizeof(uint64_t);
}

long sys_sysinfo(struct call *call)
{
    *(struct sysinfo *)call->arg[0] =
        (struct sysinfo){.uptime = (long)(clock_reading_ns(CLOCK_BOOTTIME) / NS_PER_S),
                         .totalram = VIRTUAL_MEMORY_BYTES,
                         .freeram = VIRTUAL_MEMORY_BYTES,
                         .procs = 1,
                         .mem_unit = 1};
    return 0;
}

long sys_prctl(struct call *call)
{
    switch ((int)call->arg[0]) {
    case PR_SET_PDEATHSIG:
        if ((unsigned long)call->arg[1] > WORLD_SIGNALS)
            return -EINVAL;
        own_process()->orphan_signal = (int)call->arg[1];
        return 0;
    case PR_GET_PDEATHSIG:
        *(int *)call->arg[1] = own_process()->orphan_signal;
        return 0;
    case PR_SET_PTRACER:
        return 0;
    case PR_SET_TSC:
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_CHILD_SUBREAPER:
        refuse("calls prctl with option %d", (int)call->arg[0]);
    default:
        return pass(call);
    }
}

/* System V shared memory. Programs send its ids to each other, so they too must repeat. */
long sys_shmget(struct call *call)
{
    if ((key_t)call->arg[0] != IPC_PRIVATE)
        call->arg[0] ^= (long)(world->run_id & INT_MAX);
    long real = pass(call);
    uint32_t id = 0;

    if (real < 0)
        return real;
    while (id < world->segment_count && world->segments[id] != real)
        id++;
    if (id == WORLD_NAMES)
        refuse("needs more than the %d shared memory segments of a seeded run", WORLD_NAMES);
    world->segment_count += id == world->segment_count;
    world->segments[id] = (int)real;
    return id + 1;
}

long sys_with_segment(struct call *call)
{
    uint32_t id = (uint32_t)call->arg[0];

    if (id > world->segment_count)
        return -EINVAL;
    call->arg[0] = id ? world->segments[id - 1] : 0; /* IPC_INFO takes no id. */
    long result = pass(call);
    if (result >= 0 && call->number == SYS_shmctl && (int)call->arg[1] == IPC_STAT) {
        struct shmid_ds *status = (struct shmid_ds *)call->arg[2];
        *status = (struct shmid_ds){{.uid = status->shm_perm.uid,
                                     .gid = status->shm_perm.gid,
                                     .cuid = status->shm_perm.cuid,
                                     .cgid = status->shm_perm.cgid,
                                     .mode = status->shm_perm.mode},
                                    .shm_segsz = status->shm_segsz,
                                    .shm_nattch = status->shm_nattch};
    }
    /* IPC_INFO would tell how many segments the machine has. */
    return call->number == SYS_shmctl && result > 0 ? 0 : result;
}
