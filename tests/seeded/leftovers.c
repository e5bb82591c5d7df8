/* Sends with a number from standard input in the fields of the request that a plain send does not use. */
#include "tests/verbs/rig.h"

#include <unistd.h>

static void send_with_leftovers(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);
    uint32_t leftover = 0;

    assert_int_equal(read(STDIN_FILENO, &leftover, sizeof(leftover)), sizeof(leftover));
    rig_connect(rig, IBV_QPT_RC);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);
    wr.wr.rdma.remote_addr = wr.wr.rdma.rkey = wr.imm_data = leftover;
    post_receive(&rig->b, 1, 0, 8);
    post(&rig->a, &wr);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(send_with_leftovers)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
