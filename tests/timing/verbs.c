/* time_verbs COUNT qps|regions, on a host with two adapters. */
#include "tests/timing/laps.h"
#include "tests/verbs/rig.h"

static void write_once(struct rig *rig, const struct ibv_mr *local, const struct ibv_mr *remote)
{
    struct ibv_sge sge = {(uintptr_t)local->addr, 8, local->lkey};
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_RDMA_WRITE, &sge);

    wr.wr.rdma.rkey = remote->rkey;
    post(&rig->a, &wr);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
}

static void time_qps(struct rig *rig, size_t count)
{
    struct ibv_qp *(*pairs)[2] = calloc(count, sizeof(*pairs));

    for (size_t i = 0; i < count; i++) {
        rig->a.qp = rig->b.qp = nullptr;
        rig_connect(rig, IBV_QPT_RC);
        pairs[i][0] = rig->a.qp;
        pairs[i][1] = rig->b.qp;
    }
    lap("connect", count);
    for (size_t i = 0; i < count; i++) {
        rig->a.qp = pairs[i][0];
        write_once(rig, rig->a.mr, rig->b.mr);
    }
    lap("write", count);
    /* The other half goes with the device. */
    for (size_t i = 0; i < count; i++)
        assert_int_equal(ibv_destroy_qp(pairs[i][0]), 0);
    lap("destroy", count);
    free(pairs);
}

static void time_regions(struct rig *rig, size_t count)
{
    struct ibv_mr *(*pairs)[2] = calloc(count, sizeof(*pairs));

    rig_connect(rig, IBV_QPT_RC);
    lap("connect", 1);
    for (size_t i = 0; i < count; i++) {
        pairs[i][0] = ibv_reg_mr(rig->a.pd, rig->a.buffer, 8, ALL_ACCESS);
        pairs[i][1] = ibv_reg_mr(rig->b.pd, rig->b.buffer, 8, ALL_ACCESS);
        assert_true(pairs[i][0] && pairs[i][1]);
    }
    lap("register", 2 * count);
    for (size_t i = 0; i < count; i++)
        write_once(rig, pairs[i][0], pairs[i][1]);
    lap("write", count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(ibv_dereg_mr(pairs[i][0]), 0);
    lap("deregister", count);
    free(pairs);
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 2, "COUNT qps|regions");
    struct rig rig;

    side_open(&rig.a, 0);
    side_open(&rig.b, 1);
    lap("open", 2);
    (strcmp(argv[2], "qps") ? time_regions : time_qps)(&rig, count);
    assert_int_equal(ibv_close_device(rig.b.context), 0);
    /* Closing does not wait for the server, and the next call does. */
    assert_int_equal(ibv_query_port(rig.a.context, 1, &(struct ibv_port_attr){}), 0);
    lap("close", 1);
    return 0;
}
