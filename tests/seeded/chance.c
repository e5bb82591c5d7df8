/* A program that prints all that is left to chance in a live run; or, by its argument, one that gets stuck.
 */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum {
    THREADS = 4,
    ROUNDS = 40,
    SAVED_RIP = 7
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static char order[THREADS * ROUNDS + 1];
static volatile unsigned long flag, work;

static void *race(void *letter)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_mutex_lock(&lock);
        order[strlen(order)] = *(char *)letter;
        pthread_mutex_unlock(&lock);
        usleep(1);
    }
    return nullptr;
}

/* Whatever a clock reading leaves there, the loader saves on the stack when it next binds a function. */
static unsigned long vector_after_clock(void)
{
    unsigned long left;

    __asm__ volatile("pcmpeqd %%xmm15, %%xmm15" : : : "xmm15");
    time(nullptr);
    __asm__ volatile("movq %%xmm15, %0" : "=r"(left));
    return left;
}

/* The compiler keeps this call, so the loop around it stores to the stack. */
[[gnu::noinline]] static unsigned long read_flag(void)
{
    return flag;
}

/* It computes for long enough that the probing timer fires, at some other point in each run. */
static void *follow(void *unused)
{
    for (unsigned long round = 1; round < ROUNDS; round += 2) {
        while (read_flag() != round)
            _mm_pause();
        for (int i = 0; i < 100000; i++)
            work++;
        flag++;
    }
    return nullptr;
}

static void show_last_trap(int number, siginfo_t *info, void *context)
{
    printf("\ntrap %lld\n", ((ucontext_t *)context)->uc_mcontext.gregs[REG_TRAPNO]);
}

static void show_spins(void)
{
    pthread_t follower;

    pthread_create(&follower, nullptr, follow, nullptr);
    while (flag < ROUNDS) {
        unsigned long round = ++flag;
        while (flag == round)
            ;
        printf("%llu ", work + __rdtsc());
    }
    pthread_join(follower, nullptr);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = show_last_trap, .sa_flags = SA_SIGINFO}, nullptr);
    raise(SIGUSR1);
}

static void show_chance(void)
{
    static char letters[THREADS + 1] = "abcd";
    pthread_t threads[THREADS];
    unsigned long drawn[2] = {};
    struct timespec now;
    unsigned processor;
    jmp_buf place;

    pthread_barrier_init(&barrier, nullptr, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], nullptr, race, &letters[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], nullptr);
    printf("order %s\n", order);
    if (getrandom(&drawn[0], sizeof(*drawn), 0) < 0 ||
        read(open("/dev/urandom", O_RDONLY), &drawn[1], sizeof(*drawn)) < 0)
        exit(1);
    printf("random %lx %lx %lx\n", drawn[0], drawn[1], *(unsigned long *)getauxval(AT_RANDOM));
    printf("ids %d %d %d %d\n", getpid(), getppid(), gettid(), sched_getcpu());
    printf("addresses %p %p %p\n", (void *)&now, (void *)stdout, (void *)threads[0]);
    /* glibc mangles what it saves here, and what it leaves on the stack may be sent as padding. */
    if (!setjmp(place))
        printf("mangled %lx\n", place->__jmpbuf[SAVED_RIP]);
    printf("vector %lx\n", vector_after_clock());
    for (clockid_t clock = 0; clock <= CLOCK_BOOTTIME; clock++)
        printf("%ld.%09ld ", clock_gettime(clock, &now) ? 0 : now.tv_sec,
               clock_gettime(clock, &now) ? 0 : now.tv_nsec);
    printf("%ld %ld %llu\n", time(nullptr), syscall(SYS_time, nullptr), __rdtscp(&processor));
    show_spins();
}

static void *take_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    return nullptr;
}

static void *read_pipe(void *unused)
{
    int ends[2];

    return pipe(ends) || read(ends[0], order, 1) ? nullptr : unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc < 2) {
        show_chance();
    } else if (strcmp(argv[1], "deadlock") == 0) {
        take_lock(nullptr);
        pthread_create(&thread, nullptr, take_lock, nullptr);
        pthread_create(&thread, nullptr, read_pipe, nullptr);
        while (!flag)
            ;
    } else if (strcmp(argv[1], "count") == 0) {
        while (!flag)
            work++;
    } else if (strcmp(argv[1], "urgent") == 0) {
        int ends[2];
        return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || fcntl(ends[0], F_SETOWN, getpid()) ||
               send(ends[1], "!", 1, MSG_OOB) != 1;
    } else if (strcmp(argv[1], "sigio") == 0) {
        return ioctl(STDIN_FILENO, FIOASYNC, &(int){1});
    } else {
        syscall(SYS_io_uring_setup, 0, nullptr);
    }
}
