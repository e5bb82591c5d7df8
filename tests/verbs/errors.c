/* Every completion status that a program can provoke, and what each does to both queue pairs. */
#include "tests/verbs/rig.h"

/* The request fails, the one behind it is flushed, and the target's memory is as it was. */
static struct ibv_wc expect_failure(struct rig *rig, struct ibv_send_wr wr, enum ibv_wc_status status)
{
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);
    struct ibv_send_wr behind =
        request_of(&rig->a, rig->a.qp->qp_type == IBV_QPT_UD ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, &sge);

    wr.wr_id = 1;
    behind.wr_id = 2;
    /* Errors are reported whether signalled or not. */
    wr.send_flags = behind.send_flags = 0;
    wr.next = &behind;
    post(&rig->a, &wr);
    struct ibv_wc wc = expect_completion(&rig->a, status);
    assert_int_equal(wc.wr_id, 1);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
    assert_int_equal(state_of(&rig->a), rig->a.qp->qp_type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
    expect_zeroes(rig->b.buffer, BUFFER_BYTES);
    return wc;
}

static struct ibv_wc expect_plain_failure(struct rig *rig, enum ibv_wr_opcode opcode, size_t bytes,
                                          enum ibv_wc_status status)
{
    struct ibv_sge sge = sge_of(&rig->a, 0, bytes);

    return expect_failure(rig, request_of(&rig->a, opcode, &sge), status);
}

static void expect_responder_failure(struct rig *rig, enum ibv_event_type event)
{
    assert_ptr_equal(expect_event(&rig->b, event).element.qp, rig->b.qp);
    assert_int_equal(state_of(&rig->b), IBV_QPS_ERR);
}

static void register_again(struct side *side, size_t bytes, int access)
{
    assert_int_equal(ibv_dereg_mr(side->mr), 0);
    side->mr = ibv_reg_mr(side->pd, side->buffer, bytes, access);
    assert_non_null(side->mr);
}

static void a_datagram_above_the_mtu_is_a_local_length_error(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_UD);
    post_receive(&rig->a, 7, 0, 1024);
    expect_plain_failure(rig, IBV_WR_SEND, 4097, IBV_WC_LOC_LEN_ERR);
    /* Only the send queue has failed, and it can be restarted. */
    post_plain(&rig->b, IBV_WR_SEND, 8);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).wr_id, 7);
    set_state(&rig->a, IBV_QPS_RTS);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
}

static void a_read_on_uc_is_a_local_operation_error(void **state)
{
    rig_connect(*state, IBV_QPT_UC);
    expect_plain_failure(*state, IBV_WR_RDMA_READ, 8, IBV_WC_LOC_QP_OP_ERR);
}

static void a_wrong_lkey_is_a_local_protection_error(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);

    rig_connect(rig, IBV_QPT_RC);
    sge.lkey++;
    expect_failure(rig, request_of(&rig->a, IBV_WR_RDMA_WRITE, &sge), IBV_WC_LOC_PROT_ERR);
    assert_int_equal(state_of(&rig->b), IBV_QPS_RTS);
}

static void a_source_past_its_region_sends_nothing(void **state)
{
    struct rig *rig = *state;

    register_again(&rig->a, 8191, 0);
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 8192, IBV_WC_LOC_PROT_ERR);
}

static void a_read_into_a_read_only_region_is_a_local_protection_error(void **state)
{
    struct rig *rig = *state;

    register_again(&rig->a, BUFFER_BYTES, 0);
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_READ, 8, IBV_WC_LOC_PROT_ERR);
    assert_int_not_equal(rig->a.buffer[0], 0);
}

static void a_key_of_another_pd_is_a_remote_access_error(void **state)
{
    struct rig *rig = *state;
    struct ibv_pd *pd = ibv_alloc_pd(rig->b.context);
    struct ibv_mr *mr = ibv_reg_mr(pd, rig->b.buffer, BUFFER_BYTES, ALL_ACCESS);

    rig_connect(rig, IBV_QPT_RC);
    rig->a.peer.rkey = mr->rkey;
    expect_plain_failure(rig, IBV_WR_RDMA_READ, 8, IBV_WC_REM_ACCESS_ERR);
    expect_responder_failure(rig, IBV_EVENT_QP_ACCESS_ERR);
    assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_int_equal(ibv_dealloc_pd(pd), 0);
}

static void a_write_one_byte_too_long_changes_nothing(void **state)
{
    struct rig *rig = *state;

    register_again(&rig->b, 8191, ALL_ACCESS);
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 8192, IBV_WC_REM_ACCESS_ERR);
    expect_responder_failure(rig, IBV_EVENT_QP_ACCESS_ERR);
}

static void an_atomic_needs_its_own_right(void **state)
{
    struct rig *rig = *state;

    register_again(&rig->b, BUFFER_BYTES, ALL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC);
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_WC_REM_ACCESS_ERR);
}

static void a_deregistered_key_stays_dead(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    register_again(&rig->b, BUFFER_BYTES, ALL_ACCESS);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 8, IBV_WC_REM_ACCESS_ERR);
}

static void a_refused_write_with_immediate_is_a_local_access_error_there(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 7, 0, 0);
    rig->a.peer.rkey++;
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE_WITH_IMM, 8, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_LOC_ACCESS_ERR).wr_id, 7);
}

static void an_operation_that_the_qp_forbids_is_an_invalid_request(void **state)
{
    struct rig *rig = *state;

    rig->b.attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_READ, 8, IBV_WC_REM_INV_REQ_ERR);
    expect_responder_failure(rig, IBV_EVENT_QP_REQ_ERR);
}

static void a_send_too_long_for_its_receive_fails_on_both_sides(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 7, 0, 99);
    post_receive(&rig->b, 8, 0, 100);
    expect_plain_failure(rig, IBV_WR_SEND, 100, IBV_WC_REM_INV_REQ_ERR);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_LOC_LEN_ERR).wr_id, 7);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_WR_FLUSH_ERR).wr_id, 8);
}

static void unequal_path_mtus_pass_small_messages_only(void **state)
{
    struct rig *rig = *state;

    rig->b.attr.path_mtu = IBV_MTU_512;
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 512);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    memset(rig->b.buffer, 0, 512);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 513, IBV_WC_REM_INV_REQ_ERR);
}

static void a_receive_with_a_wrong_lkey_is_a_remote_operation_error(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sge = sge_of(&rig->b, 0, 100);

    rig_connect(rig, IBV_QPT_RC);
    sge.lkey++;
    assert_int_equal(try_receive(&rig->b, 7, &sge, 1), 0);
    expect_plain_failure(rig, IBV_WR_SEND, 100, IBV_WC_REM_OP_ERR);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_LOC_PROT_ERR).wr_id, 7);
}

static void a_peer_that_is_gone_exceeds_the_retries_in_due_time(void **state)
{
    struct rig *rig = *state;

    rig->a.attr.timeout = 11;
    rig->a.attr.retry_cnt = 3;
    rig_connect(rig, IBV_QPT_RC);
    set_state(&rig->b, IBV_QPS_RESET);
    double start_s = now_s();
    assert_int_equal(expect_plain_failure(rig, IBV_WR_SEND, 8, IBV_WC_RETRY_EXC_ERR).vendor_err, 0x81);
    assert_true(now_s() - start_s >= 4 * 4.096e-6 * (1 << 11));
}

static void psns_that_differ_exceed_the_retries(void **state)
{
    struct rig *rig = *state;

    rig->a.attr.timeout = 8;
    rig->a.attr.sq_psn += 5;
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 8, IBV_WC_RETRY_EXC_ERR);
}

static void an_empty_p_key_entry_exceeds_the_retries_and_is_counted(void **state)
{
    struct rig *rig = *state;
    struct ibv_port_attr before, after;

    if (rig->a.roce)
        skip();
    assert_int_equal(ibv_query_port(rig->b.context, 1, &before), 0);
    rig->a.attr.timeout = 8;
    rig->b.attr.pkey_index = 5;
    rig_connect(rig, IBV_QPT_RC);
    expect_plain_failure(rig, IBV_WR_RDMA_WRITE, 8, IBV_WC_RETRY_EXC_ERR);
    assert_int_equal(ibv_query_port(rig->b.context, 1, &after), 0);
    assert_true(after.bad_pkey_cntr >= before.bad_pkey_cntr + 8);
}

static void no_receive_exceeds_the_rnr_retries_in_due_time(void **state)
{
    struct rig *rig = *state;

    rig->a.attr.rnr_retry = 2;
    rig->b.attr.min_rnr_timer = 20;
    rig_connect(rig, IBV_QPT_RC);
    double start_s = now_s();
    expect_plain_failure(rig, IBV_WR_SEND, 8, IBV_WC_RNR_RETRY_EXC_ERR);
    assert_true(now_s() - start_s >= 2 * 10.24e-3);
    assert_int_equal(state_of(&rig->b), IBV_QPS_RTS);
}

static void seven_rnr_retries_never_run_out(void **state)
{
    struct rig *rig = *state;

    rig->b.attr.min_rnr_timer = 5;
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE_WITH_IMM, 5000);
    expect_no_completion(&rig->a);
    post_receive(&rig->b, 7, 0, 0);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).byte_len, 5000);
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 5000);
}

static void a_wrong_q_key_drops_the_datagram_and_is_counted(void **state)
{
    struct rig *rig = *state;
    struct ibv_port_attr before, after;
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);

    assert_int_equal(ibv_query_port(rig->b.context, 1, &before), 0);
    rig_connect(rig, IBV_QPT_UD);
    post_receive(&rig->b, 7, 0, 1024);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);
    wr.wr.ud.remote_qkey++;
    post(&rig->a, &wr);
    /* The top bit stands for the sender's own Q_Key. */
    wr.wr.ud.remote_qkey = 0x80000000;
    sge.length = 16;
    post(&rig->a, &wr);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).byte_len, GRH_BYTES + 16);
    assert_int_equal(ibv_query_port(rig->b.context, 1, &after), 0);
    assert_int_equal(after.qkey_viol_cntr, before.qkey_viol_cntr + 1);
}

static void uc_drops_a_refused_write_and_carries_on(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_UC);
    post_receive(&rig->b, 7, 8192, 100);
    rig->a.peer.rkey++;
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 5000);
    post_plain(&rig->a, IBV_WR_SEND, 100);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, 7);
    expect_zeroes(rig->b.buffer, 8192);
}

int run_error_tests(void)
{
    const struct CMUnitTest errors[] = {
        RIG_TEST(a_datagram_above_the_mtu_is_a_local_length_error),
        RIG_TEST(a_read_on_uc_is_a_local_operation_error),
        RIG_TEST(a_wrong_lkey_is_a_local_protection_error),
        RIG_TEST(a_source_past_its_region_sends_nothing),
        RIG_TEST(a_read_into_a_read_only_region_is_a_local_protection_error),
        RIG_TEST(a_key_of_another_pd_is_a_remote_access_error),
        RIG_TEST(a_write_one_byte_too_long_changes_nothing),
        RIG_TEST(an_atomic_needs_its_own_right),
        RIG_TEST(a_deregistered_key_stays_dead),
        RIG_TEST(a_refused_write_with_immediate_is_a_local_access_error_there),
        RIG_TEST(an_operation_that_the_qp_forbids_is_an_invalid_request),
        RIG_TEST(a_send_too_long_for_its_receive_fails_on_both_sides),
        RIG_TEST(unequal_path_mtus_pass_small_messages_only),
        RIG_TEST(a_receive_with_a_wrong_lkey_is_a_remote_operation_error),
        RIG_TEST(a_peer_that_is_gone_exceeds_the_retries_in_due_time),
        RIG_TEST(psns_that_differ_exceed_the_retries),
        RIG_TEST(an_empty_p_key_entry_exceeds_the_retries_and_is_counted),
        RIG_TEST(no_receive_exceeds_the_rnr_retries_in_due_time),
        RIG_TEST(seven_rnr_retries_never_run_out),
        RIG_TEST(a_wrong_q_key_drops_the_datagram_and_is_counted),
        RIG_TEST(uc_drops_a_refused_write_and_carries_on),
    };

    return cmocka_run_group_tests(errors, nullptr, nullptr);
}
