/*
 * A sender is stopped, or killed, after each instruction of an express operation in turn. Meanwhile another
 * sender must get through the same SRQ, CQ and channel, and afterwards the first one's operation must have
 * happened exactly once, or not at all.
 *
 *     each_step [STRIDE]     tries every STRIDEth instruction
 */
#include "tests/verbs/child.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LARGE_BYTES = 20000,
    SLOT_BYTES = 32768,
    BYSTANDER_BYTES = 24
};

enum fate {
    RESUMED,
    KILLED,
    SHUT_OUT
};

static unsigned stride = 1;
static enum ibv_wr_opcode opcode;
static size_t bytes;
static bool memory_is_full;

/* The address of each instruction that the operation runs, in order. */
static uint64_t trace[1 << 15];
static unsigned trace_length;

static bool is_send(void)
{
    return opcode == IBV_WR_SEND;
}

static void victim(struct side *child)
{
    struct ibv_sge sge = sge_of(child, 0, bytes);
    struct ibv_send_wr wr = request_of(child, opcode, &sge);

    assert_int_equal(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr), 0);
    /* The first round fetches descriptors and binds symbols, so that the second is the operation alone. */
    for (int round = 0; round < 2; round++) {
        (void)raise(SIGSTOP);
        int error = try_post(child, &wr);
        (void)raise(SIGUSR1);
        assert_int_equal(error, 0);
        enum ibv_wc_status status = next_completion(child).status;
        assert_true(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR);
    }
}

static int wait_for_stop(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSTOPPED(status));
    return WSTOPSIG(status);
}

static int proceed(pid_t child, enum __ptrace_request how)
{
    assert_int_equal(ptrace(how, child, nullptr, nullptr), 0);
    return wait_for_stop(child);
}

static uint64_t next_instruction(pid_t child)
{
    return (uint64_t)ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), nullptr);
}

static void record_trace(pid_t child)
{
    for (trace_length = 0; proceed(child, PTRACE_SINGLESTEP) == SIGTRAP;) {
        assert_true(trace_length < sizeof(trace) / sizeof(trace[0]));
        trace[trace_length] = next_instruction(child);
        /* A repeated string instruction traps once a byte. */
        trace_length += !trace_length || trace[trace_length] != trace[trace_length - 1];
    }
}

/* A breakpoint is far quicker than stepping there. False if this run never came by. */
static bool run_to(pid_t child, unsigned step)
{
    enum {
        INT3 = 0xcc
    };
    uint64_t address = trace[step];
    long code = ptrace(PTRACE_PEEKTEXT, child, address, nullptr);

    for (unsigned i = 0; i <= step; i++) {
        if (trace[i] != address)
            continue;
        ptrace(PTRACE_POKETEXT, child, address, (code & ~0xffL) | INT3);
        bool reached = proceed(child, PTRACE_CONT) == SIGTRAP;
        ptrace(PTRACE_POKETEXT, child, address, code);
        if (!reached)
            return false;
        ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rip), address);
        while (i < step && next_instruction(child) == address)
            if (proceed(child, PTRACE_SINGLESTEP) != SIGTRAP)
                return false;
    }
    return true;
}

static void take_event(const struct side *target)
{
    struct ibv_cq *cq;

    assert_true(is_readable(target->channel->fd, 30000));
    assert_int_equal(ibv_get_cq_event(target->channel, &cq, &(void *){}), 0);
    ibv_ack_cq_events(cq, 1);
}

/* Checks one message, and returns whether it was the victim's. */
static bool check_message(const struct side *target, struct ibv_wc wc)
{
    static uint8_t expected[LARGE_BYTES];
    bool from_victim = wc.byte_len != BYSTANDER_BYTES;

    assert_int_equal(wc.status, IBV_WC_SUCCESS);
    fill(expected, wc.byte_len, from_victim ? 2 : 1);
    assert_memory_equal(target->buffer + wc.wr_id, expected, wc.byte_len);
    memset(target->buffer + wc.wr_id, 0, wc.byte_len);
    post_receive(target, wc.wr_id, wc.wr_id, SLOT_BYTES);
    return from_victim;
}

/* Returns how many of the victim's messages came first. */
static unsigned bystander_gets_through(struct rig *rig)
{
    unsigned from_victim = 0;

    post_plain(&rig->a, IBV_WR_SEND, BYSTANDER_BYTES);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    take_event(&rig->b);
    while (check_message(&rig->b, next_completion(&rig->b)))
        from_victim++;
    struct ibv_sge sge = sge_of(&rig->a, SLOT_BYTES, 8);
    struct ibv_send_wr atomic = request_of(&rig->a, IBV_WR_ATOMIC_FETCH_AND_ADD, &sge);
    atomic.wr.atomic.remote_addr += LARGE_BYTES;
    post(&rig->a, &atomic);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    return from_victim;
}

static pid_t start_victim(struct rig *rig, struct side *target)
{
    *target = rig->b;
    target->mr = ibv_reg_mr(target->pd, target->buffer, LARGE_BYTES, ALL_ACCESS);
    side_make_qp(target, IBV_QPT_RC);
    pid_t child = child_start(target, victim);
    assert_int_equal(wait_for_stop(child), SIGSTOP);
    assert_int_equal(proceed(child, PTRACE_CONT), SIGUSR1);
    assert_int_equal(proceed(child, PTRACE_CONT), SIGSTOP);
    if (is_send())
        assert_true(check_message(&rig->b, next_completion(target)));
    memset(target->buffer, 0, LARGE_BYTES);
    assert_int_equal(ibv_req_notify_cq(target->cq, 0), 0);
    return child;
}

/* Returns whether the victim was caught at that step. With no trace yet, records one. */
static bool try_step(struct rig *rig, unsigned step, enum fate fate)
{
    struct side target;
    struct hoard hoard = {};
    pid_t child = start_victim(rig, &target);
    bool inside = trace_length && run_to(child, step);

    if (!trace_length)
        record_trace(child);
    if (memory_is_full)
        hoard_take(&hoard, &rig->a);
    if (fate == KILLED)
        child_kill(child);
    if (fate == SHUT_OUT) {
        assert_int_equal(ibv_dereg_mr(target.mr), 0);
        memset(target.buffer, 0, LARGE_BYTES);
    }
    unsigned messages = bystander_gets_through(rig);
    hoard_release(&hoard);
    if (fate != KILLED) {
        if (inside)
            assert_int_equal(proceed(child, PTRACE_CONT), SIGUSR1);
        assert_int_equal(ptrace(PTRACE_DETACH, child, nullptr, nullptr), 0);
        child_expect_success(child);
    }

    /* A receive that the victim had claimed comes back flushed. */
    set_state(&target, IBV_QPS_ERR);
    for (struct ibv_wc wc; ibv_poll_cq(target.cq, 1, &wc);) {
        if (wc.status == IBV_WC_WR_FLUSH_ERR)
            post_receive(&rig->b, wc.wr_id, wc.wr_id, SLOT_BYTES);
        else
            messages += check_message(&rig->b, wc);
    }
    unsigned effects = is_send() ? messages : *(uint64_t *)target.buffer;
    if (fate == SHUT_OUT)
        expect_zeroes(target.buffer, LARGE_BYTES);
    else
        assert_in_range(effects, fate == RESUMED, 1);
    assert_int_equal(ibv_destroy_qp(target.qp), 0);
    assert_false(fate != SHUT_OUT && ibv_dereg_mr(target.mr));
    return inside;
}

static void try_each_step(struct rig *rig, enum ibv_wr_opcode tried, size_t tried_bytes, enum fate first,
                          enum fate last)
{
    unsigned trials = 0, caught = 0;

    opcode = tried;
    bytes = tried_bytes;
    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    /* So few that losing one would soon show. */
    for (size_t slot = 1; slot <= 2; slot++)
        post_receive(&rig->b, slot * SLOT_BYTES, slot * SLOT_BYTES, SLOT_BYTES);
    trace_length = 0;
    try_step(rig, 0, first);
    for (unsigned step = 0; step < trace_length; step += stride)
        for (enum fate fate = first; fate <= last; fate++, trials++)
            caught += try_step(rig, step, fate);
    print_message("%u instructions; caught in %u of %u trials\n", trace_length, caught, trials);
    assert_true(trace_length > 300 && caught > trials / 2);
}

static void a_staged_send(void **state)
{
    try_each_step(*state, IBV_WR_SEND, 8, RESUMED, KILLED);
}

static void a_send_while_the_shared_memory_is_full(void **state)
{
    memory_is_full = true;
    try_each_step(*state, IBV_WR_SEND, 8, RESUMED, RESUMED);
    memory_is_full = false;
}

/* The reserve holds one ring of the largest size, so the second has nowhere to go. */
static void a_cq_that_cannot_be_moved_fails(void **state)
{
    struct rig *rig = *state;
    struct ibv_device_attr device;
    struct hoard hoard;
    struct side target;

    opcode = IBV_WR_SEND;
    bytes = 8;
    side_make_srq(&rig->b);
    assert_int_equal(ibv_query_device(rig->b.context, &device), 0);
    assert_int_equal(ibv_resize_cq(rig->b.cq, device.max_cqe), 0);
    trace_length = 0;
    for (unsigned step = 0; !is_readable(rig->b.context->async_fd, 0); step += 16) {
        for (int i = 0; i < 2; i++)
            (void)try_receive(&rig->b, 0, (struct ibv_sge[]){sge_of(&rig->b, 0, 8)}, 1);
        pid_t child = start_victim(rig, &target);
        if (trace_length)
            run_to(child, step % trace_length);
        else
            record_trace(child);
        assert_true(step < 4 * trace_length);
        hoard_take(&hoard, &rig->a);
        assert_int_equal(ibv_dereg_mr(target.mr), 0);
        assert_int_equal(ibv_destroy_qp(target.qp), 0);
        hoard_release(&hoard);
        child_kill(child);
    }
    assert_ptr_equal(expect_event(&rig->b, IBV_EVENT_CQ_ERR).element.cq, rig->b.cq);
}

static void a_large_send(void **state)
{
    try_each_step(*state, IBV_WR_SEND, LARGE_BYTES, RESUMED, KILLED);
}

static void an_atomic(void **state)
{
    try_each_step(*state, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, RESUMED, KILLED);
}

static void a_write_to_a_region_that_goes(void **state)
{
    try_each_step(*state, IBV_WR_RDMA_WRITE, LARGE_BYTES, SHUT_OUT, SHUT_OUT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest each_step[] = {RIG_TEST(a_staged_send),
                                           RIG_TEST(a_send_while_the_shared_memory_is_full),
                                           RIG_TEST(a_cq_that_cannot_be_moved_fails),
                                           RIG_TEST(a_large_send),
                                           RIG_TEST(an_atomic),
                                           RIG_TEST(a_write_to_a_region_that_goes)};

    if (argc > 1)
        stride = (unsigned)strtoul(argv[1], nullptr, 10);
    return cmocka_run_group_tests(each_step, nullptr, nullptr);
}
