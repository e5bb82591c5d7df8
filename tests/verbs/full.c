/* A program that takes queues until there are no more harms neither the server nor those who come later. */
#include "tests/verbs/rig.h"

enum {
    MANY = 2000
};

static struct ibv_qp *small_qp(const struct side *side)
{
    struct ibv_qp_init_attr_ex attr = side_qp_attr(side, IBV_QPT_RC);

    return ibv_create_qp_ex(side->context, &attr);
}

static void large_queues_make_room_for_small_ones(void **state)
{
    struct rig *rig = *state;
    static struct ibv_qp *qps[MANY];
    struct ibv_cq *large = ibv_create_cq(rig->a.context, 1 << 21, nullptr, nullptr, 0);
    struct hoard hoard;
    int qp_count = 0;

    hoard_take(&hoard, &rig->a);
    while (qp_count < MANY && (qps[qp_count] = small_qp(&rig->a)))
        qp_count++;
    assert_true(qp_count < MANY);
    assert_int_equal(errno, ENOMEM);

    assert_int_equal(ibv_destroy_cq(large), 0);
    for (; qp_count < MANY; qp_count++)
        assert_non_null(qps[qp_count] = small_qp(&rig->a));
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 5000);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 5000);

    while (qp_count--)
        assert_int_equal(ibv_destroy_qp(qps[qp_count]), 0);
    hoard_release(&hoard);
}

static void small_queues_make_room_for_a_large_one(void **state)
{
    enum {
        LARGE_DEPTH = 1 << 16
    };
    struct rig *rig = *state;
    static struct ibv_qp *qps[MANY];
    struct ibv_cq *large = ibv_create_cq(rig->a.context, LARGE_DEPTH, nullptr, nullptr, 0);
    struct hoard hoard;
    int qp_count = 0;

    hoard_take(&hoard, &rig->a);
    assert_int_equal(ibv_destroy_cq(large), 0);
    while (qp_count < MANY && (qps[qp_count] = small_qp(&rig->a)))
        qp_count++;
    assert_null(ibv_create_cq(rig->a.context, LARGE_DEPTH, nullptr, nullptr, 0));
    while (qp_count--)
        assert_int_equal(ibv_destroy_qp(qps[qp_count]), 0);
    assert_non_null(large = ibv_create_cq(rig->a.context, LARGE_DEPTH, nullptr, nullptr, 0));
    assert_int_equal(ibv_destroy_cq(large), 0);
    hoard_release(&hoard);
}

/* Each doorbell looks ahead at the QP that came next last time, which may be gone. */
static void many_qps_take_turns_while_some_are_destroyed(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    static struct ibv_qp *qps[MANY];

    for (int i = 0; i < MANY; i++) {
        side->qp = qps[i] = small_qp(side);
        side_connect(side, side_card(side));
    }
    for (int step = 1; step <= 4; step *= 2) {
        for (int i = 0; i < MANY; i += step) {
            side->qp = qps[i];
            post_receive(side, 0, 8, 8);
            post_plain(side, IBV_WR_SEND, 8);
            for (int end = 0; end < 2; end++)
                assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).qp_num, qps[i]->qp_num);
            if (step == 4 || i % (2 * step))
                assert_int_equal(ibv_destroy_qp(qps[i]), 0);
        }
    }
    side->qp = nullptr;
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(large_queues_make_room_for_small_ones),
                                       RIG_TEST(small_queues_make_room_for_a_large_one),
                                       RIG_TEST(many_qps_take_turns_while_some_are_destroyed)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
