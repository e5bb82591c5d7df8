/* The queue pair's state machine. */
#include "tests/verbs/rig.h"

static void each_step_needs_exactly_its_attributes(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    enum {
        TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS
    };

    side_make_qp(side, IBV_QPT_RC);
    side->peer = side_card(side);
    assert_int_equal(side_step(side, IBV_QPS_RTR), EINVAL);
    assert_int_equal(side_step(side, IBV_QPS_ERR), EINVAL);
    side->attr.qp_state = IBV_QPS_INIT;
    assert_int_equal(ibv_modify_qp(side->qp, &side->attr, TO_INIT & ~IBV_QP_PORT), EINVAL);
    assert_int_equal(ibv_modify_qp(side->qp, &side->attr, TO_INIT | IBV_QP_QKEY), EINVAL);
    side->attr.port_num = 3;
    assert_int_equal(side_step(side, IBV_QPS_INIT), EINVAL);
    side->attr.port_num = 1;
    assert_int_equal(side_step(side, IBV_QPS_INIT), 0);
    assert_int_equal(side_step(side, IBV_QPS_RTS), EINVAL);
    side->attr.max_dest_rd_atomic = 17;
    assert_int_equal(side_step(side, IBV_QPS_RTR), EINVAL);
    assert_int_equal(state_of(side), IBV_QPS_INIT);
}

static void a_query_returns_what_was_set(void **state)
{
    struct rig *rig = *state;
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;

    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 20 * (size_t)1024);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_int_equal(ibv_query_qp(rig->a.qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &init), 0);
    assert_int_equal(attr.dest_qp_num, rig->b.qp->qp_num);
    assert_int_equal(attr.path_mtu, IBV_MTU_1024);
    assert_int_equal(attr.timeout, 14);
    assert_int_equal(attr.ah_attr.dlid, rig->a.peer.lid);
    assert_int_equal(attr.sq_psn, 4);
    assert_int_equal(init.cap.max_send_wr, DEPTH);
}

static void a_send_before_rts_is_refused_and_never_sent(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);

    side_make_qp(&rig->a, IBV_QPT_RC);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);
    assert_int_equal(try_post(&rig->a, &wr), EINVAL);
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 8);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).wr_id, IBV_WR_RDMA_WRITE);
}

static void the_first_message_in_rtr_establishes_communication(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    for (enum ibv_qp_state step = IBV_QPS_RESET; step <= IBV_QPS_RTR; step++)
        assert_int_equal(side_step(&rig->b, step), 0);
    for (int i = 0; i < 2; i++) {
        post_plain(&rig->a, IBV_WR_RDMA_WRITE, 8);
        expect_completion(&rig->a, IBV_WC_SUCCESS);
    }
    expect_event(&rig->b, IBV_EVENT_COMM_EST);
    assert_false(is_readable(rig->b.context->async_fd, 0));
}

static void the_error_state_flushes_in_order_also_what_is_posted_later(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    post_plain(&rig->a, IBV_WR_RDMA_READ, 8);
    set_state(&rig->a, IBV_QPS_ERR);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_WR_FLUSH_ERR).wr_id, IBV_WR_SEND);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_WR_FLUSH_ERR).wr_id, IBV_WR_RDMA_READ);
    expect_no_completion(&rig->a);
    post_receive(&rig->a, 99, 0, 8);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_WR_FLUSH_ERR).wr_id, 99);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 8);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_WR_FLUSH_ERR).wr_id, IBV_WR_RDMA_WRITE);
}

static void a_reset_discards_requests_and_allows_a_new_connection(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->a, 1, 0, 8);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    set_state(&rig->a, IBV_QPS_RESET);
    expect_no_completion(&rig->a);
    set_state(&rig->b, IBV_QPS_RESET);
    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->a, 2, 0, 8);
    post_plain(&rig->b, IBV_WR_SEND, 8);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).wr_id, 2);
}

static void draining_finishes_what_has_begun_and_holds_the_rest(void **state)
{
    struct rig *rig = *state;
    struct ibv_qp_attr drain = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};

    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    /* By then the request has met its first RNR NAK. */
    for (struct ibv_qp_attr attr = rig->a.attr; attr.sq_psn == rig->a.attr.sq_psn;)
        assert_int_equal(ibv_query_qp(rig->a.qp, &attr, IBV_QP_SQ_PSN, &(struct ibv_qp_init_attr){}), 0);
    assert_int_equal(ibv_modify_qp(rig->a.qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 8);
    assert_false(is_readable(rig->a.context->async_fd, 0));
    post_receive(&rig->b, 0, 0, 8);
    expect_event(&rig->a, IBV_EVENT_SQ_DRAINED);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).wr_id, IBV_WR_SEND);
    expect_no_completion(&rig->a);
    set_state(&rig->a, IBV_QPS_RTS);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).wr_id, IBV_WR_RDMA_WRITE);
}

static void arm_alternate(struct side *side, struct card peer, uint8_t port)
{
    struct ibv_qp_attr attr = {.path_mig_state = IBV_MIG_REARM,
                               .alt_ah_attr = side_address(side, &peer),
                               .alt_port_num = port,
                               .alt_timeout = 14};

    attr.alt_ah_attr.port_num = port;
    assert_int_equal(ibv_modify_qp(side->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE), 0);
}

static void a_dead_path_migrates_both_ends_to_the_alternate(void **state)
{
    struct rig *rig = *state;

    side_make_qp(&rig->a, IBV_QPT_RC);
    side_make_qp(&rig->b, IBV_QPT_RC);
    struct card nowhere = side_card(&rig->b);
    nowhere.lid = nowhere.lid ? 0x4000 : 0;
    nowhere.gid.raw[14] ^= 0x40;
    rig->a.attr.timeout = 8;
    side_connect(&rig->a, nowhere);
    side_connect(&rig->b, side_card(&rig->a));
    rig->a.attr.port_num = 2;
    arm_alternate(&rig->a, side_card(&rig->b), 2);
    arm_alternate(&rig->b, side_card(&rig->a), 1);

    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 5000);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 5000);
    expect_event(&rig->a, IBV_EVENT_PATH_MIG);
    expect_event(&rig->b, IBV_EVENT_PATH_MIG);
}

int run_state_tests(void)
{
    const struct CMUnitTest states[] = {
        RIG_TEST(each_step_needs_exactly_its_attributes),
        RIG_TEST(a_query_returns_what_was_set),
        RIG_TEST(a_send_before_rts_is_refused_and_never_sent),
        RIG_TEST(the_first_message_in_rtr_establishes_communication),
        RIG_TEST(the_error_state_flushes_in_order_also_what_is_posted_later),
        RIG_TEST(a_reset_discards_requests_and_allows_a_new_connection),
        RIG_TEST(draining_finishes_what_has_begun_and_holds_the_rest),
        RIG_TEST(a_dead_path_migrates_both_ends_to_the_alternate),
    };

    return cmocka_run_group_tests(states, nullptr, nullptr);
}
