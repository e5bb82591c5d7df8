/*
 * For tools/bench: what an 8-byte message costs, from post to completion, when messages take turns on many
 * QPs. perftest cannot say, as it scans all its QPs between polls.
 *
 *     many_qps QPS write|send
 */
#include "tests/verbs/rig.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MESSAGES = 2000000,
    WARM_UP_LAPS = 20,
    QUEUE_DEPTH = 4
};

static void make_small_qp(struct side *side)
{
    struct ibv_qp_init_attr_ex attr = side_qp_attr(side, IBV_QPT_RC);

    attr.cap = (struct ibv_qp_cap){QUEUE_DEPTH, QUEUE_DEPTH, 1, 1};
    side->qp = ibv_create_qp_ex(side->context, &attr);
    assert_non_null(side->qp);
}

static void await_success(const struct side *side)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(side->cq, 1, &wc) == 0)
        ;
    assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

static void send_in_turn(struct rig *rig, struct ibv_qp *(*pairs)[2], size_t qps, size_t messages,
                         enum ibv_wr_opcode opcode)
{
    for (size_t i = 0; i < messages; i++) {
        rig->a.qp = pairs[i % qps][0];
        rig->b.qp = pairs[i % qps][1];
        if (opcode == IBV_WR_SEND)
            post_receive(&rig->b, 0, 0, 8);
        post_plain(&rig->a, opcode, 8);
        await_success(&rig->a);
        if (opcode == IBV_WR_SEND)
            await_success(&rig->b);
    }
}

int main(int argc, char **argv)
{
    size_t qps = argc == 3 ? strtoul(argv[1], nullptr, 10) : 0;
    struct rig rig;

    if (!qps) {
        fputs("usage: many_qps QPS write|send\n", stderr);
        return 2;
    }
    enum ibv_wr_opcode opcode = strcmp(argv[2], "send") == 0 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
    struct ibv_qp *(*pairs)[2] = calloc(qps, sizeof(*pairs));
    side_open(&rig.a, 0);
    side_open(&rig.b, 1);
    for (size_t i = 0; i < qps; i++) {
        make_small_qp(&rig.a);
        make_small_qp(&rig.b);
        rig_connect(&rig, IBV_QPT_RC);
        pairs[i][0] = rig.a.qp;
        pairs[i][1] = rig.b.qp;
    }
    send_in_turn(&rig, pairs, qps, WARM_UP_LAPS * qps, opcode);
    double start_s = now_s();
    send_in_turn(&rig, pairs, qps, MESSAGES, opcode);
    printf("%.0f ns\n", (now_s() - start_s) * 1e9 / MESSAGES);
    free(pairs);
    return 0;
}
