/*
 * What programs expect of the kernel, in the parts that a seeded run emulates. The same cases pass in a live
 * run, where the real kernel answers, so they are checked against it.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    SHORT_US = 2000,
    SHORT_NS = SHORT_US * 1000
};

static volatile sig_atomic_t caught;
static siginfo_t caught_info;

static void note_signal(int number, siginfo_t *info, void *context)
{
    caught++;
    caught_info = *info;
}

static void catch_signal(int number, int flags)
{
    caught = 0;
    sigaction(number, &(struct sigaction){.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | flags},
              nullptr);
}

static sigset_t mask_signal(int how, int number)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(how, &set, nullptr);
    return set;
}

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void expect_exit(pid_t child, int wanted)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, W_EXITCODE(wanted, 0));
}

static void *shared_page(void)
{
    return mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void a_signal_interrupts_or_restarts_a_read(void **state)
{
    struct itimerval often = {{0, SHORT_US}, {0, SHORT_US}};
    int ends[2];
    char byte;

    assert_int_equal(pipe(ends), 0);
    catch_signal(SIGALRM, 0);
    setitimer(ITIMER_REAL, &often, nullptr);
    assert_int_equal(read(ends[0], &byte, 1), -1);
    assert_int_equal(errno, EINTR);

    catch_signal(SIGALRM, SA_RESTART);
    pid_t child = fork();
    if (!child) {
        usleep(5 * SHORT_US);
        _exit(write(ends[1], "x", 1) != 1);
    }
    assert_int_equal(read(ends[0], &byte, 1), 1);
    setitimer(ITIMER_REAL, &(struct itimerval){}, nullptr);
    assert_true(caught > 0);
    expect_exit(child, 0);
}

static void blocked_signals_wait_and_real_time_ones_queue(void **state)
{
    sigset_t none;

    sigemptyset(&none);
    catch_signal(SIGRTMIN, 0);
    mask_signal(SIG_BLOCK, SIGRTMIN);
    for (int i = 0; i < 3; i++)
        sigqueue(getpid(), SIGRTMIN, (union sigval){7});
    assert_int_equal(caught, 0);
    assert_int_equal(sigsuspend(&none), -1);
    mask_signal(SIG_UNBLOCK, SIGRTMIN);
    assert_int_equal(caught, 3);
    assert_int_equal(caught_info.si_value.sival_int, 7);
    assert_int_equal(caught_info.si_pid, getpid());
}

static void signalfd_and_sigtimedwait_take_signals(void **state)
{
    sigset_t set = mask_signal(SIG_BLOCK, SIGUSR2);
    int fd = signalfd(-1, &set, 0);
    struct signalfd_siginfo info;

    assert_int_equal(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 0);
    raise(SIGUSR2);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN}, 1, -1), 1);
    assert_int_equal(read(fd, &info, sizeof(info)), sizeof(info));
    assert_int_equal(info.ssi_signo, SIGUSR2);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 0);
    close(fd);
    assert_int_equal(sigtimedwait(&set, nullptr, &(struct timespec){0, SHORT_NS}), -1);
    kill(getpid(), SIGUSR2);
    assert_int_equal(sigtimedwait(&set, nullptr, nullptr), SIGUSR2);
}

static void timers_fire_no_earlier_than_asked(void **state)
{
    struct itimerspec soon = {.it_value = {0, SHORT_NS}};
    int fd = timerfd_create(CLOCK_MONOTONIC, 0), epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    int64_t start_ns = now_ns();
    uint64_t count;
    timer_t timer;

    timerfd_settime(fd, 0, &soon, nullptr);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    assert_int_equal(epoll_wait(epoll, &event, 1, -1), 1);
    assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
    assert_int_equal(count, 1);
    assert_true(now_ns() - start_ns >= SHORT_NS);

    sigset_t set = mask_signal(SIG_BLOCK, SIGUSR1);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){{42}, SIGUSR1, SIGEV_SIGNAL}, &timer);
    timer_settime(timer, 0, &soon, nullptr);
    assert_int_equal(sigwaitinfo(&set, &caught_info), SIGUSR1);
    assert_int_equal(caught_info.si_value.sival_int, 42);
    assert_int_equal(select(0, nullptr, nullptr, nullptr, &(struct timeval){0, SHORT_US}), 0);
    assert_true(now_ns() - start_ns >= INT64_C(3) * SHORT_NS);
}

static void children_stop_continue_and_die(void **state)
{
    siginfo_t info;
    int status;
    pid_t child = fork();

    if (!child)
        _exit(pause());
    kill(child, SIGSTOP);
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);
    assert_true(WIFSTOPPED(status));
    kill(child, SIGCONT);
    assert_int_equal(waitpid(child, &status, WCONTINUED), child);
    assert_true(WIFCONTINUED(status));
    kill(child, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)child, &info, WEXITED), 0);
    assert_int_equal(info.si_code, CLD_KILLED);
    assert_int_equal(info.si_status, SIGKILL);
    assert_int_equal(wait(nullptr), -1);
}

static void spawning_reports_failure_and_survives_an_empty_environment(void **state)
{
    char *argv[] = {"/bin/sh", "-c", "exit 3", nullptr}, *environment[] = {nullptr};
    pid_t child;

    assert_int_equal(posix_spawn(&child, "/no/such/program", nullptr, nullptr, argv, environment), ENOENT);
    assert_int_equal(posix_spawn(&child, argv[0], nullptr, nullptr, argv, environment), 0);
    expect_exit(child, 3);
}

static void processes_share_semaphores_and_file_locks(void **state)
{
    sem_t *semaphores = shared_page();
    int lock = open("lock", O_CREAT | O_RDWR, 0600);

    sem_init(&semaphores[0], true, 0);
    sem_init(&semaphores[1], true, 0);
    flock(lock, LOCK_EX);
    pid_t child = fork();
    if (!child) {
        sem_post(&semaphores[0]);
        int error = flock(open("lock", O_RDWR), LOCK_EX);
        _exit(error || sem_trywait(&semaphores[1]));
    }
    assert_int_equal(sem_wait(&semaphores[0]), 0);
    usleep(SHORT_US);
    sem_post(&semaphores[1]);
    flock(lock, LOCK_UN);
    expect_exit(child, 0);
}

static void *read_for_ever(void *fd)
{
    char byte;

    return read(*(int *)fd, &byte, 1) ? nullptr : fd;
}

static void a_blocked_thread_can_be_cancelled(void **state)
{
    pthread_t thread;
    void *result;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    pthread_create(&thread, nullptr, read_for_ever, &ends[0]);
    usleep(SHORT_US);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static void a_blocked_read_outlives_a_close(void **state)
{
    pthread_t thread;
    void *result;
    int ends[2];

    /* Only in virtual time is the thread sure to have blocked after a sleep. */
    if (!getenv("FAUXBAND_SEEDED"))
        skip();
    assert_int_equal(pipe(ends), 0);
    pthread_create(&thread, nullptr, read_for_ever, &ends[0]);
    usleep(SHORT_US);
    close(ends[0]);
    usleep(SHORT_US);
    assert_int_equal(pthread_tryjoin_np(thread, &result), EBUSY);
    close(ends[1]);
    pthread_join(thread, &result);
    assert_ptr_equal(result, &ends[0]);
}

static void a_long_write_goes_through_a_connection_whole(void **state)
{
    enum {
        BYTES = 4 << 20
    };
    static char sent[BYTES], received[BYTES];
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, peer;
    socklen_t bytes = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

    for (size_t i = 0; i < BYTES; i++)
        sent[i] = (char)(i % 251);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, bytes), 0);
    getsockname(listener, (struct sockaddr *)&address, &bytes);
    assert_int_equal(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, bytes), -1);
    assert_int_equal(errno, ECONNREFUSED);
    listen(listener, 1);
    assert_int_equal(connect(client, (struct sockaddr *)&address, bytes), 0);
    int server = accept(listener, (struct sockaddr *)&peer, &bytes);
    getsockname(client, (struct sockaddr *)&address, &bytes);
    assert_int_equal(peer.sin_port, address.sin_port);

    pid_t child = fork();
    if (!child)
        _exit(writev(client, (struct iovec[]){{sent, 1000}, {sent + 1000, BYTES - 1000}}, 2) != BYTES);
    assert_int_equal(recv(server, received, BYTES, MSG_WAITALL), BYTES);
    assert_memory_equal(sent, received, BYTES);
    expect_exit(child, 0);

    close(client);
    catch_signal(SIGPIPE, 0);
    assert_int_equal(write(server, "x", 1), 1);
    while (write(server, "x", 1) == 1)
        usleep(SHORT_US);
    assert_int_equal(write(server, "x", 1), -1);
    assert_true(caught > 0);
}

static void datagrams_name_their_sender_and_receives_time_out(void **state)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, source;
    socklen_t bytes = sizeof(address);
    int server = socket(AF_INET, SOCK_DGRAM, 0), client = socket(AF_INET, SOCK_DGRAM, 0);
    char text[8];

    assert_int_equal(bind(server, (struct sockaddr *)&address, bytes), 0);
    getsockname(server, (struct sockaddr *)&address, &bytes);
    assert_int_equal(sendto(client, "ping", 4, 0, (struct sockaddr *)&address, bytes), 4);
    assert_int_equal(recvfrom(server, text, sizeof(text), 0, (struct sockaddr *)&source, &bytes), 4);
    assert_int_equal(sendto(server, "pong!", 5, 0, (struct sockaddr *)&source, bytes), 5);
    assert_int_equal(recv(client, text, sizeof(text), 0), 5);
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, SHORT_US}, sizeof(struct timeval));
    assert_int_equal(recv(client, text, sizeof(text), 0), -1);
    assert_int_equal(errno, EAGAIN);
}

static sigjmp_buf after_fault;

static void leave_fault(int number, siginfo_t *info, void *context)
{
    caught_info = *info;
    siglongjmp(after_fault, 1);
}

static void bad_pointers_fault_in_programs_and_fail_in_calls(void **state)
{
    char *forbidden = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (int i = 0; i < 2; i++) {
        assert_int_equal(syscall(SYS_nanosleep, forbidden, nullptr), -1);
        assert_int_equal(errno, EFAULT);
    }
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = leave_fault, .sa_flags = SA_SIGINFO}, nullptr);
    if (!sigsetjmp(after_fault, true))
        *(volatile char *)forbidden = 1;
    assert_ptr_equal(caught_info.si_addr, forbidden);
}

static void a_signal_ends_a_spin(void **state)
{
    catch_signal(SIGALRM, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, SHORT_US}}, nullptr);
    while (!caught)
        ;
    assert_int_equal(caught_info.si_signo, SIGALRM);
}

static void processes_spin_for_each_other(void **state)
{
    enum {
        ROUNDS = 6
    };
    atomic_int *turn = shared_page();
    pid_t child = fork();

    for (int mine = !child; mine < ROUNDS; mine += 2)
        for (int expected = mine; !atomic_compare_exchange_strong(turn, &expected, mine + 1);)
            expected = mine;
    if (!child)
        _exit(0);
    expect_exit(child, 0);
    assert_int_equal(*turn, ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_interrupts_or_restarts_a_read),
        cmocka_unit_test(blocked_signals_wait_and_real_time_ones_queue),
        cmocka_unit_test(signalfd_and_sigtimedwait_take_signals),
        cmocka_unit_test(timers_fire_no_earlier_than_asked),
        cmocka_unit_test(children_stop_continue_and_die),
        cmocka_unit_test(spawning_reports_failure_and_survives_an_empty_environment),
        cmocka_unit_test(processes_share_semaphores_and_file_locks),
        cmocka_unit_test(a_blocked_thread_can_be_cancelled),
        cmocka_unit_test(a_blocked_read_outlives_a_close),
        cmocka_unit_test(a_long_write_goes_through_a_connection_whole),
        cmocka_unit_test(datagrams_name_their_sender_and_receives_time_out),
        cmocka_unit_test(bad_pointers_fault_in_programs_and_fail_in_calls),
        cmocka_unit_test(a_signal_ends_a_spin),
        cmocka_unit_test(processes_spin_for_each_other),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
