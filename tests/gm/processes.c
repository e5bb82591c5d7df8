/* Peers in other processes: ones that do not poll, and ones that die. */
#include "tests/gm/rig.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

enum {
    CHILD_PORT = 6,
    BULK = 300000
};

/* The child opens its port, and has `prepare` make a value for the parent. Then it runs `live` until killed.
 */
static pid_t spawn(unsigned board, uintptr_t (*prepare)(struct end *), void (*live)(struct end *),
                   uintptr_t *value)
{
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        struct end *end = end_open(board, CHILD_PORT);
        *value = prepare(end);
        if (write(ends[1], value, sizeof(*value)) > 0)
            for (;;)
                live(end);
        _exit(1);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], value, sizeof(*value)), sizeof(*value));
    close(ends[0]);
    return pid;
}

static void reap(pid_t pid)
{
    int status;

    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* The port is free once the server has heard of the death. */
static void await_release(unsigned board)
{
    struct gm_port *port;

    while (gm_open(&port, board, CHILD_PORT, "test", GM_API_VERSION) == GM_BUSY)
        serve();
    gm_close(port);
}

static uintptr_t expose(struct end *end)
{
    gm_allow_remote_memory_access(end->port);
    return (uintptr_t)filled(end, BULK, 1);
}

static void rest(struct end *end)
{
    pause();
}

static void put_and_get_need_no_running_target(void **state)
{
    gm_status_t *statuses[] = {new_status(), new_status(), new_status()};
    uint8_t *before = filled(a, BULK, 0), *after = filled(a, BULK, 0);
    uintptr_t remote;
    pid_t child = spawn(2, expose, rest, &remote);

    kill(child, SIGSTOP);
    gm_get(a->port, remote, before, BULK, GM_LOW_PRIORITY, node_of(a, 2), CHILD_PORT, record, statuses[0]);
    assert_int_equal(await(statuses[0]), GM_SUCCESS);
    gm_put(a->port, filled(a, BULK, 2), remote, BULK, GM_LOW_PRIORITY, node_of(a, 2), CHILD_PORT, record,
           statuses[1]);
    gm_get(a->port, remote, after, BULK, GM_LOW_PRIORITY, node_of(a, 2), CHILD_PORT, record, statuses[2]);
    assert_int_equal(await(statuses[1]) | await(statuses[2]), GM_SUCCESS);
    assert_true(has_pattern(before, BULK, 1) && has_pattern(after, BULK, 2));
    reap(child);
    await_release(2);
}

static uint8_t *target;

static uintptr_t put_to_parent(struct end *end)
{
    gm_put(end->port, filled(end, 9 << 20, 3), (uintptr_t)target, 9 << 20, GM_LOW_PRIORITY, node_of(end, 1),
           2, nullptr, nullptr);
    return 0;
}

static void a_put_lands_though_neither_end_polls(void **state)
{
    uintptr_t unused;

    target = filled(b, 9 << 20, 0);
    gm_allow_remote_memory_access(b->port);
    pid_t child = spawn(2, put_to_parent, rest, &unused);
    for (int tries = 0; !has_pattern(target, 9 << 20, 3); tries++) {
        assert_true(tries < 3000);
        usleep(20000);
    }
    reap(child);
    await_release(2);
}

static uintptr_t provide_one(struct end *end)
{
    return (uintptr_t)provide(end, BULK, LOW);
}

static void a_dead_peers_port_is_closed(void **state)
{
    static const struct end peer = {.board = 2, .id = CHILD_PORT};
    uintptr_t unused;
    pid_t child = spawn(2, provide_one, rest, &unused);

    assert_int_equal(await(send_to(a, &peer, BULK, LOW, 1)), GM_SUCCESS);
    gm_status_t *waiting = send_to(a, &peer, BULK, LOW, 1);
    reap(child);
    assert_int_equal(await(waiting), GM_SEND_TARGET_PORT_CLOSED);
}

static size_t doomed_length;

static uint8_t *map_registered(struct end *end, size_t length)
{
    uint8_t *bytes = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    gm_register_memory(end->port, bytes, length);
    return bytes;
}

static void send_to_board_1(struct end *end, uint8_t *bytes, size_t length)
{
    gm_send_with_callback(end->port, bytes, gm_min_size_for_length(length), length, LOW, node_of(end, 1), 2,
                          nullptr, nullptr);
}

/* A process that is killed loses its memory a moment before its port closes. This makes that moment last. */
static uintptr_t send_and_lose_memory(struct end *end)
{
    uint8_t *bytes = map_registered(end, doomed_length);

    send_to_board_1(end, memcpy(bytes, filled(end, doomed_length, 5), doomed_length), doomed_length);
    return (uintptr_t)munmap(bytes, doomed_length);
}

static void a_dying_senders_message_arrives_whole_or_not_at_all(void **state)
{
    static const size_t lengths[] = {2000, 20000};

    for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
        unsigned before = b->count;
        uintptr_t unused;

        doomed_length = lengths[i];
        pid_t child = spawn(2, send_and_lose_memory, rest, &unused);
        serve_for_ms(10);
        provide(b, doomed_length, LOW);
        serve_for_ms(30);
        reap(child);
        await_release(2);
        if (b->count > before)
            expect_message(b, before, doomed_length, 5);
    }
}

static int stall_pipe[2];

static void stall_and_die(int number)
{
    if (write(stall_pipe[1], "", 1) == 1)
        poll(nullptr, 0, 100);
    raise(SIGKILL);
}

/* The card's DMA faults in this process, which then keeps the card as if it had lost its processor. */
static void stall_inside_the_mcp(struct end *end)
{
    uint8_t *bytes = map_registered(end, 2000);

    signal(SIGSEGV, stall_and_die);
    mprotect(bytes, 2000, PROT_NONE);
    send_to_board_1(end, bytes, 2000);
    stall_and_die(0);
}

static uintptr_t find_board_1(struct end *end)
{
    return node_of(end, 1);
}

static void a_card_that_is_held_up_stays_in_the_map(void **state)
{
    unsigned node = node_of(a, 2), length;
    uintptr_t unused;
    char route[32];

    if (RUNNING_ON_VALGRIND)
        skip();
    assert_int_equal(pipe(stall_pipe), 0);
    pid_t child = spawn(2, find_board_1, stall_inside_the_mcp, &unused);
    assert_int_equal(read(stall_pipe[0], route, 1), 1);
    /* An unknown name makes it map again. */
    assert_int_equal(gm_host_name_to_node_id(a->port, "nobody"), GM_NO_SUCH_NODE_ID);
    gm_status_t status = _gm_get_route(a->port, node, route, &length);
    reap(child);
    await_release(2);
    close(stall_pipe[0]);
    close(stall_pipe[1]);
    assert_int_equal(status, GM_SUCCESS);
}

/* By processor time, so that it comes while the process runs and not while it waits its turn. */
static void arm_own_death(void)
{
    timer_t timer;

    timer_create(CLOCK_THREAD_CPUTIME_ID,
                 &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 500000}, nullptr);
}

static uintptr_t board_1;

/* A put has its sender run both cards, so nearly all of this process's time is spent in their MCP. */
static void keep_both_cards_busy(struct end *end)
{
    static unsigned turns, in_flight;

    if (!turns++)
        arm_own_death();
    if (in_flight < 30) {
        in_flight++;
        gm_put(end->port, nullptr, 0, 0, GM_LOW_PRIORITY, (unsigned)board_1, 2, nullptr, nullptr);
    }
    gm_recv_event_t *event = gm_receive(end->port);
    for (int i = 0; GM_RECV_EVENT_TYPE(event) == GM_SENT_TOKENS_EVENT && i < 31; i++)
        in_flight -= gm_ntoh_u8(event->tokens_sent.report[i].token) != 0;
    gm_unknown(end->port, event);
}

static void dying_inside_the_mcp_harms_no_other_port(void **state)
{
    unsigned number = 0;

    gm_allow_remote_memory_access(b->port);
    for (int death = 0; death < (direct ? 40 : 3); death++) {
        pid_t child = spawn(0, find_board_1, keep_both_cards_busy, &board_1);
        gm_status_t *last = nullptr;

        /* They wait for buffers on the connection that the child is using, so it keeps sending them. */
        for (unsigned i = 1; i <= 8; i++)
            last = send_to(a, b, 200, LOW, number + i);
        for (unsigned i = 0; i < 4; i++)
            provide(b, 200, LOW);
        waitpid(child, nullptr, 0);
        for (unsigned i = 0; i < 4; i++)
            provide(b, 200, LOW);
        for (unsigned i = 0; i < 8; i++, number++)
            expect_message(b, number, 200, number + 1);
        assert_int_equal(await(last), GM_SUCCESS);
        await_release(0);
    }
    assert_int_equal(b->count, number);
}

int test_processes(void)
{
    const struct CMUnitTest processes[] = {
        GM_TEST(put_and_get_need_no_running_target),
        GM_TEST(a_put_lands_though_neither_end_polls),
        GM_TEST(a_dead_peers_port_is_closed),
        GM_TEST(a_dying_senders_message_arrives_whole_or_not_at_all),
        GM_TEST(a_card_that_is_held_up_stays_in_the_map),
        GM_TEST(dying_inside_the_mcp_harms_no_other_port),
    };

    return cmocka_run_group_tests(processes, nullptr, nullptr);
}
