#include "tools/fauxband/command.h"
#include "tools/fauxband/explore/trial.h"
#include "tools/fauxband/run/processes.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* In shared memory, since a trial's results come from its server process. */
struct job {
    pid_t pid; /* 0 if the job is free, -1 if its fork failed. */
    const struct scenario *scenario;
    struct trial trial;
};

struct pool {
    struct run_plan *plan;
    const struct scenario *scenario;
    cpu_set_t processors;
    sigset_t signals, old_mask;
    int interruption;
    unsigned size, running;
    struct job *jobs;
};

struct pool *pool_new(struct run_plan *plan, const struct scenario *scenario, unsigned jobs)
{
    struct pool *pool = g_new0(struct pool, 1);

    pool->plan = plan;
    pool->scenario = scenario;
    sched_getaffinity(0, sizeof(pool->processors), &pool->processors);
    pool->size = jobs ? jobs : (unsigned)CPU_COUNT(&pool->processors);
    pool->jobs = mmap(nullptr, pool->size * sizeof(struct job), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert(pool->jobs != MAP_FAILED);
    signals_block(&pool->signals, &pool->old_mask);
    return pool;
}

void pool_free(struct pool *pool)
{
    sigprocmask(SIG_SETMASK, &pool->old_mask, nullptr);
    munmap(pool->jobs, pool->size * sizeof(struct job));
    g_free(pool);
}

bool pool_has_room(const struct pool *pool)
{
    return pool->running < pool->size && !pool->interruption;
}

int pool_interruption(const struct pool *pool)
{
    return pool->interruption;
}

static void take_processor(const struct pool *pool, unsigned job)
{
    unsigned skipped = job % (unsigned)CPU_COUNT(&pool->processors);
    int processor = 0;
    cpu_set_t own;

    /* With fewer jobs than processors, the kernel knows best which are free. */
    if (pool->size < (unsigned)CPU_COUNT(&pool->processors))
        return;
    while (!CPU_ISSET(processor, &pool->processors) || skipped--)
        processor++;
    CPU_ZERO(&own);
    CPU_SET(processor, &own);
    sched_setaffinity(0, sizeof(own), &own);
}

static int judge(void *context, const struct run_result *result)
{
    struct job *job = context;

    trial_judge(&job->trial, job->scenario, result);
    return 0;
}

[[noreturn]] static void run_trial(const struct pool *pool, struct job *job)
{
    struct run_plan *plan = pool->plan;
    struct trial *trial = &job->trial;

    /* Away from the terminal, whose signals would look like crashes. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_SETMASK, &pool->old_mask, nullptr);
    take_processor(pool, (unsigned)(job - pool->jobs));
    plan->seed.has_drawn_faults = true;
    plan->emu.fabric.seed = trial->seed;
    for (unsigned i = 0; i < trial->fault_count; i++)
        g_ptr_array_add(plan->faults, g_strdup(trial->faults[i].text));
    _exit(run_execute(plan, &(struct run_hooks){.judge = judge, .context = job}));
}

void pool_start(struct pool *pool, const struct trial *trial)
{
    struct job *job = pool->jobs;

    while (job->pid)
        job++;
    job->scenario = pool->scenario;
    job->trial = *trial;
    job->trial.end = TRIAL_BROKEN;
    job->trial.account[0] = '\0';
    pool->running++;
    fflush(nullptr);
    pid_t pid = fork();
    if (pid == 0)
        run_trial(pool, job);
    if (pid < 0)
        say("cannot start a run: %s", g_strerror(errno));
    job->pid = pid;
}

static void interrupt(struct pool *pool, int signal)
{
    pool->interruption = signal;
    for (struct job *job = pool->jobs; job < pool->jobs + pool->size; job++)
        if (job->pid > 0)
            kill(job->pid, SIGTERM);
}

bool pool_finish(struct pool *pool, struct trial *trial)
{
    while (pool->running) {
        for (struct job *job = pool->jobs; job < pool->jobs + pool->size; job++) {
            if (!job->pid || (job->pid > 0 && waitpid(job->pid, nullptr, WNOHANG) == 0))
                continue;
            job->pid = 0;
            pool->running--;
            *trial = job->trial;
            if (pool->interruption)
                trial->end = TRIAL_INTERRUPTED;
            return true;
        }
        int signal = sigwaitinfo(&pool->signals, nullptr);
        if (signal > 0 && signal != SIGCHLD)
            interrupt(pool, signal);
    }
    return false;
}
