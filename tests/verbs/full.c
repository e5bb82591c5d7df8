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
    struct ibv_device_attr device;
    static struct ibv_cq *cqs[MANY];
    static struct ibv_qp *qps[MANY];
    int cq_count = 0, qp_count = 0;

    assert_int_equal(ibv_query_device(rig->a.context, &device), 0);
    for (int depth = device.max_cqe; depth; depth /= 2)
        while (cq_count < MANY && (cqs[cq_count] = ibv_create_cq(rig->a.context, depth, NULL, NULL, 0)))
            cq_count++;
    while (qp_count < MANY && (qps[qp_count] = small_qp(&rig->a)))
        qp_count++;
    assert_true(cq_count < MANY && qp_count < MANY);
    assert_int_equal(errno, ENOMEM);

    assert_int_equal(ibv_destroy_cq(cqs[0]), 0);
    for (; qp_count < MANY; qp_count++)
        assert_non_null(qps[qp_count] = small_qp(&rig->a));
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, 5000);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 5000);

    while (qp_count--)
        assert_int_equal(ibv_destroy_qp(qps[qp_count]), 0);
    while (--cq_count)
        assert_int_equal(ibv_destroy_cq(cqs[cq_count]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(large_queues_make_room_for_small_ones)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
