/*
 * cm_group send|send-only|receive GROUP: checked datagrams to a multicast group. A receiver listens once it
 * has joined. A sender must not hear itself, since its QP asks not to.
 */
#include "tests/cm/harness.h"

#include <rdma/rdma_verbs.h>
#include <string.h>

enum {
    DATAGRAMS = 20,
    BYTES = 1000
};

static struct {
    struct ibv_grh grh;
    uint8_t payload[BYTES];
} slots[DATAGRAMS];

static bool sends, send_only;
static const char *group;

static void fill(uint8_t *payload, int datagram)
{
    for (int i = 0; i < BYTES; i++)
        payload[i] = (uint8_t)(datagram * 31 + i);
}

static void send_all(struct rdma_cm_id *id, struct ibv_mr *region, struct rdma_ud_param *joined)
{
    struct ibv_ah *address = ibv_create_ah(id->pd, &joined->ah_attr);
    struct ibv_wc done;

    assert_non_null(address);
    assert_int_equal(rdma_post_recv(id, nullptr, &slots[0], sizeof(slots[0]), region), 0);
    for (int i = 0; i < DATAGRAMS; i++) {
        fill(slots[i].payload, i);
        assert_int_equal(rdma_post_ud_send(id, nullptr, slots[i].payload, BYTES, region, IBV_SEND_SIGNALED,
                                           address, joined->qp_num),
                         0);
        assert_int_equal(rdma_get_send_comp(id, &done), 1);
        assert_int_equal(done.status, IBV_WC_SUCCESS);
    }
    assert_int_equal(ibv_poll_cq(id->recv_cq, 1, &done), 0);
    ibv_destroy_ah(address);
}

static void receive_all(struct rdma_cm_id *id, struct ibv_mr *region)
{
    uint8_t wanted[BYTES];
    struct ibv_wc done;

    for (int i = 0; i < DATAGRAMS; i++)
        assert_int_equal(rdma_post_recv(id, nullptr, &slots[i], sizeof(slots[i]), region), 0);
    listen_on("0.0.0.0", 0, RDMA_PS_TCP, 0);
    for (int i = 0; i < DATAGRAMS; i++) {
        assert_int_equal(rdma_get_recv_comp(id, &done), 1);
        assert_int_equal(done.status, IBV_WC_SUCCESS);
        assert_true(done.wc_flags & IBV_WC_GRH);
        fill(wanted, i);
        assert_memory_equal(slots[i].payload, wanted, BYTES);
    }
}

static void every_datagram_arrives_once_and_intact(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_UDP);
    struct ibv_qp_init_attr_ex qp = {.cap = {1, DATAGRAMS, 1, 1},
                                     .qp_type = IBV_QPT_UD,
                                     .comp_mask = IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                     .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
    struct rdma_cm_join_mc_attr_ex join = {
        RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER : RDMA_MC_JOIN_FLAG_FULLMEMBER, ADDRESS(group, 0)};

    assert_int_equal(rdma_resolve_addr(id, nullptr, join.addr, 1000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(rdma_create_qp_ex(id, &qp), 0);
    struct ibv_mr *region = rdma_reg_msgs(id, slots, sizeof(slots));
    assert_int_equal(rdma_join_multicast_ex(id, &join, nullptr), 0);

    struct event event = expect(active, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
    if (sends) {
        /* opensm answers a join before it has programmed the switches. */
        assert_false(is_readable(active, 1000));
        send_all(id, region, &event.is.param.ud);
    } else {
        receive_all(id, region);
    }
    assert_int_equal(rdma_leave_multicast(id, join.addr), 0);
    rdma_dereg_mr(region);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {CM_TEST(every_datagram_arrives_once_and_intact)};

    if (argc != 3)
        return 2;
    sends = strcmp(argv[1], "receive") != 0;
    send_only = !strcmp(argv[1], "send-only");
    group = argv[2];
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
