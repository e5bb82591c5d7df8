/* Peers that stop, die, fork, exec, or run at the same time. */
#include "tests/verbs/child.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    INCREMENTS = 300
};

static void stop_and_check(struct side *child)
{
    post_receive(child, 5, 8192, 64);
    assert_int_equal(raise(SIGSTOP), 0);
    assert_int_equal(expect_completion(child, IBV_WC_SUCCESS).wr_id, 5);
    assert_int_equal(*(uint64_t *)child->buffer, 42);
    assert_int_equal(*(uint64_t *)(child->buffer + 8192), 42);
}

static void a_stopped_target_is_still_served(void **state)
{
    struct rig *rig = *state;
    struct side *side = &rig->b;
    uint64_t *word = (uint64_t *)side->buffer;

    side_make_qp(side, IBV_QPT_RC);
    pid_t child = child_start(side, stop_and_check);
    assert_int_equal(waitpid(child, nullptr, WUNTRACED), child);
    post_plain(side, IBV_WR_RDMA_READ, BUFFER_BYTES);
    expect_completion(side, IBV_WC_SUCCESS);
    fill(rig->a.buffer, BUFFER_BYTES, 2);
    assert_int_equal(memcmp(side->buffer, rig->a.buffer, BUFFER_BYTES), 0);

    *word = 41;
    post_plain(side, IBV_WR_RDMA_WRITE, 8);
    expect_completion(side, IBV_WC_SUCCESS);
    *word = 0;
    post_plain(side, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    expect_completion(side, IBV_WC_SUCCESS);
    assert_int_equal((*word)++, 41);
    post_plain(side, IBV_WR_SEND, 8);
    expect_completion(side, IBV_WC_SUCCESS);
    kill(child, SIGCONT);
    child_expect_success(child);
}

enum {
    STALLING_ROUND = 4
};

static volatile uint8_t *watched;

/* A signal that comes during a system call is handled just after it, before the helper can report. */
static void stall_during_one_write(int signal_number)
{
    if (watched[0] >= STALLING_ROUND && watched[0] != watched[BUFFER_BYTES - 1])
        pause();
}

static void poll_for_ever(struct side *child)
{
    watched = memset(child->buffer, 0, BUFFER_BYTES);
    signal(SIGALRM, stall_during_one_write);
    post_plain(child, IBV_WR_RDMA_WRITE, 1);
    ualarm(40, 40);
    while (ibv_poll_cq(child->cq, 1, &(struct ibv_wc){}) >= 0)
        ;
}

static void a_target_that_helps_to_copy_may_stall(void **state)
{
    struct rig *rig = *state;
    struct side *side = &rig->b;

    side_make_qp(side, IBV_QPT_RC);
    side->buffer[0] = 1;
    pid_t child = child_start(side, poll_for_ever);
    while (*(volatile uint8_t *)side->buffer)
        usleep(100);
    for (int round = 1; round < 2 * STALLING_ROUND; round++) {
        memset(side->buffer, round, BUFFER_BYTES);
        post_plain(side, IBV_WR_RDMA_WRITE, BUFFER_BYTES);
        expect_completion(side, IBV_WC_SUCCESS);
        memset(side->buffer, 0, BUFFER_BYTES);
        post_plain(side, IBV_WR_RDMA_READ, BUFFER_BYTES);
        expect_completion(side, IBV_WC_SUCCESS);
        assert_int_equal(memcmp(side->buffer, memset(rig->a.buffer, round, BUFFER_BYTES), BUFFER_BYTES), 0);
    }
    child_kill(child);
}

static void wait_for_death(struct side *child)
{
    pause();
}

static void expect_dead_peer(struct side *side)
{
    post_receive(side, 9, 0, 8);
    post_plain(side, IBV_WR_RDMA_WRITE, 100000);
    post_plain(side, IBV_WR_SEND, 8);
    assert_int_equal(expect_completion(side, IBV_WC_RETRY_EXC_ERR).wr_id, IBV_WR_RDMA_WRITE);
    assert_int_equal(expect_completion(side, IBV_WC_WR_FLUSH_ERR).wr_id, IBV_WR_SEND);
    assert_int_equal(expect_completion(side, IBV_WC_WR_FLUSH_ERR).wr_id, 9);
}

static void a_killed_peer_exceeds_the_retries_and_then_all_is_flushed(void **state)
{
    struct side *side = &((struct rig *)*state)->b;

    side->attr.timeout = 10;
    side_make_qp(side, IBV_QPT_RC);
    child_kill(child_start(side, wait_for_death));
    double start_s = now_s();
    expect_dead_peer(side);
    assert_true(now_s() - start_s >= 8 * 4.096e-6 * (1 << 10));
}

static void become_another_program(struct side *child)
{
    post_receive(child, 0, 0, 100000);
    expect_completion(child, IBV_WC_SUCCESS);
    execlp("sh", "sh", "-c", "kill -STOP $$", nullptr);
}

static void a_peer_that_has_called_exec_is_out_of_reach(void **state)
{
    struct side *side = &((struct rig *)*state)->b;

    side->attr.timeout = 10;
    side_make_qp(side, IBV_QPT_RC);
    pid_t child = child_start(side, become_another_program);
    post_plain(side, IBV_WR_SEND, 100000);
    expect_completion(side, IBV_WC_SUCCESS);
    assert_int_equal(waitpid(child, nullptr, WUNTRACED), child);
    expect_dead_peer(side);
    kill(child, SIGCONT);
    child_expect_success(child);
}

static void close_with_a_message_unpolled(struct side *child)
{
    memset(child->buffer, 0, 64);
    post_receive(child, 0, 0, 64);
    assert_int_equal(raise(SIGSTOP), 0);
    assert_int_equal(ibv_close_device(child->context), 0);
    assert_int_equal(child->buffer[63], 42);
}

static void closing_the_device_leaves_no_bytes_still_to_come(void **state)
{
    struct side *side = &((struct rig *)*state)->b;

    side_make_qp(side, IBV_QPT_RC);
    pid_t child = child_start(side, close_with_a_message_unpolled);
    assert_int_equal(waitpid(child, nullptr, WUNTRACED), child);
    side->buffer[63] = 42;
    post_plain(side, IBV_WR_SEND, 64);
    expect_completion(side, IBV_WC_SUCCESS);
    kill(child, SIGCONT);
    child_expect_success(child);
}

static void a_forked_child_changes_nothing_for_its_parent(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    pid_t child = fork();
    if (!child)
        _exit(close(rig->a.context->cmd_fd));
    child_expect_success(child);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 5000);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 5000);
}

static void use_own_memory(struct side *side)
{
    assert_null(ibv_reg_mr(side->pd, side->buffer, BUFFER_BYTES, ALL_ACCESS));
    assert_int_equal(errno, EACCES);
    side->pd = ibv_alloc_pd(side->context);
    side->mr = ibv_reg_mr(side->pd, side->buffer, BUFFER_BYTES, ALL_ACCESS);
    assert_non_null(side->mr);
}

static void a_forked_child_moves_its_own_memory_through_an_inherited_context(void **state)
{
    struct rig *rig = *state;
    pid_t child = fork();

    if (!child) {
        /* A copy, so that the inherited objects are not leaked when ours take their place. */
        static struct rig own;
        own = *rig;
        rig = &own;
        setenv("CMOCKA_TEST_ABORT", "1", true);
        use_own_memory(&rig->a);
        use_own_memory(&rig->b);
        fill(rig->a.buffer, BUFFER_BYTES, 2);
        rig_connect(rig, IBV_QPT_RC);
        for (size_t bytes = 64; bytes <= 65536; bytes *= 32) {
            post_receive(&rig->b, 0, 0, bytes);
            post_plain(&rig->a, IBV_WR_SEND, bytes);
            expect_completion(&rig->a, IBV_WC_SUCCESS);
            expect_completion(&rig->b, IBV_WC_SUCCESS);
            assert_memory_equal(rig->a.buffer, rig->b.buffer, bytes);
        }
        _exit(ibv_destroy_qp(rig->a.qp) || ibv_destroy_qp(rig->b.qp));
    }
    child_expect_success(child);
    expect_zeroes(rig->b.buffer, BUFFER_BYTES);
}

static void increment(struct side *child)
{
    for (int i = 0; i < INCREMENTS; i++) {
        post_plain(child, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
        expect_completion(child, IBV_WC_SUCCESS);
    }
}

static void atomics_from_many_processes_lose_no_update(void **state)
{
    enum {
        CHILDREN = 4
    };
    struct side *side = &((struct rig *)*state)->b;
    struct ibv_qp *qps[CHILDREN];
    pid_t children[CHILDREN];

    for (int i = 0; i < CHILDREN; i++) {
        side_make_qp(side, IBV_QPT_RC);
        qps[i] = side->qp;
        children[i] = child_start(side, increment);
    }
    for (int i = 0; i < CHILDREN; i++) {
        child_expect_success(children[i]);
        assert_int_equal(ibv_destroy_qp(qps[i]), 0);
    }
    side->qp = nullptr;
    assert_int_equal(*(uint64_t *)side->buffer, CHILDREN * INCREMENTS);
}

static void *post_and_poll(void *side)
{
    increment(side);
    return nullptr;
}

static void threads_can_share_a_qp_and_a_cq(void **state)
{
    struct rig *rig = *state;
    pthread_t threads[3];

    rig_connect(rig, IBV_QPT_RC);
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, post_and_poll, &rig->a), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], nullptr);
    assert_int_equal(*(uint64_t *)rig->b.buffer, 3 * INCREMENTS);
}

static void write_for_ever(struct side *child)
{
    do
        post_plain(child, IBV_WR_RDMA_WRITE, BUFFER_BYTES);
    while (next_completion(child).status == IBV_WC_SUCCESS);
}

static void deregistering_shuts_out_a_writer(void **state)
{
    struct side *side = &((struct rig *)*state)->b;

    side_make_qp(side, IBV_QPT_RC);
    pid_t child = child_start(side, write_for_ever);
    while (!((volatile uint8_t *)side->buffer)[BUFFER_BYTES - 1])
        usleep(100);
    assert_int_equal(ibv_dereg_mr(side->mr), 0);
    side->mr = nullptr;
    for (size_t at = BUFFER_BYTES; at; at -= 4096)
        memset(side->buffer + at - 4096, 0, 4096);
    child_expect_success(child);
    expect_zeroes(side->buffer, BUFFER_BYTES);
}

int run_process_tests(void)
{
    const struct CMUnitTest processes[] = {
        RIG_TEST(a_stopped_target_is_still_served),
        RIG_TEST(a_target_that_helps_to_copy_may_stall),
        RIG_TEST(a_killed_peer_exceeds_the_retries_and_then_all_is_flushed),
        RIG_TEST(a_peer_that_has_called_exec_is_out_of_reach),
        RIG_TEST(closing_the_device_leaves_no_bytes_still_to_come),
        RIG_TEST(a_forked_child_changes_nothing_for_its_parent),
        RIG_TEST(a_forked_child_moves_its_own_memory_through_an_inherited_context),
        RIG_TEST(atomics_from_many_processes_lose_no_update),
        RIG_TEST(threads_can_share_a_qp_and_a_cq),
        RIG_TEST(deregistering_shuts_out_a_writer),
    };

    return cmocka_run_group_tests(processes, nullptr, nullptr);
}
