/* Queue depths, completion queues with their channels, shared receive queues and multicast. */
#include "tests/verbs/rig.h"

#include <pthread.h>

#include <fcntl.h>

static void replace_cq(struct side *side, int depth)
{
    assert_int_equal(ibv_destroy_cq(side->cq), 0);
    side->cq = ibv_create_cq(side->context, depth, side, side->channel, 0);
    assert_non_null(side->cq);
}

/* Sends `count` small messages, and returns once they have all arrived. */
static void send_small(struct rig *rig, int count, unsigned flags)
{
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);

    wr.send_flags |= flags;
    for (int i = 0; i < count; i++) {
        post_receive(&rig->b, (uint64_t)i, 8 * (size_t)i, 8);
        post(&rig->a, &wr);
        expect_completion(&rig->a, IBV_WC_SUCCESS);
    }
}

static void take_cq_event(const struct side *side)
{
    struct ibv_cq *cq;
    void *context;

    assert_int_equal(ibv_get_cq_event(side->channel, &cq, &context), 0);
    assert_true(cq == side->cq && context == side);
    ibv_ack_cq_events(cq, 1);
}

static void an_unsignalled_send_keeps_its_slot_until_a_later_one_is_polled(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sge = sge_of(&rig->a, 0, 8);

    rig_connect(rig, IBV_QPT_RC);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_RDMA_WRITE, &sge);
    for (int round = 0; round < 5; round++) {
        for (int i = 1; i <= DEPTH; i++) {
            wr.send_flags = i == DEPTH ? IBV_SEND_SIGNALED : 0;
            post(&rig->a, &wr);
        }
        assert_int_equal(try_post(&rig->a, &wr), ENOMEM);
        expect_completion(&rig->a, IBV_WC_SUCCESS);
    }
    expect_no_completion(&rig->a);
}

static void a_receive_queue_holds_what_was_asked_for(void **state)
{
    struct rig *rig = *state;
    struct ibv_sge sges[5] = {};

    rig_connect(rig, IBV_QPT_RC);
    assert_int_equal(try_receive(&rig->b, 0, sges, 5), EINVAL);
    for (int i = 0; i < DEPTH; i++)
        post_receive(&rig->b, 0, 0, 8);
    assert_int_equal(try_receive(&rig->b, 0, sges, 1), ENOMEM);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    expect_completion(&rig->b, IBV_WC_SUCCESS);
    assert_int_equal(try_receive(&rig->b, 0, sges, 1), 0);
}

static void sizes_above_the_devices_limits_are_refused(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    struct ibv_qp_init_attr_ex attr = side_qp_attr(side, IBV_QPT_RC);
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(side->context, &device), 0);
    assert_null(ibv_create_cq(side->context, device.max_cqe + 1, nullptr, nullptr, 0));
    assert_null(ibv_create_cq(side->context, 1, nullptr, nullptr, side->context->num_comp_vectors));
    assert_null(
        ibv_create_srq(side->pd, &(struct ibv_srq_init_attr){.attr = {(uint32_t)device.max_srq_wr + 1, 1}}));
    attr.cap.max_send_wr = (uint32_t)device.max_qp_wr + 1;
    assert_null(ibv_create_qp_ex(side->context, &attr));
    assert_int_equal(errno, EINVAL);
    attr.cap = (struct ibv_qp_cap){device.max_qp_wr, device.max_qp_wr, device.max_sge, device.max_sge};
    side->qp = ibv_create_qp_ex(side->context, &attr);
    assert_non_null(side->qp);
    assert_int_equal(ibv_destroy_cq(side->cq), EBUSY);
}

static void arming_gives_one_event_for_what_comes_after(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    send_small(rig, 1, 0);
    assert_int_equal(ibv_req_notify_cq(rig->b.cq, 0), 0);
    assert_false(is_readable(rig->b.channel->fd, 0));
    send_small(rig, 2, 0);
    take_cq_event(&rig->b);
    assert_false(is_readable(rig->b.channel->fd, 0));

    fcntl(rig->b.channel->fd, F_SETFL, O_NONBLOCK);
    assert_int_equal(ibv_get_cq_event(rig->b.channel, &(struct ibv_cq *){}, &(void *){}), -1);
    assert_int_equal(errno, EAGAIN);
}

static void solicited_only_waits_for_a_solicited_message_or_an_error(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    assert_int_equal(ibv_req_notify_cq(rig->b.cq, 1), 0);
    send_small(rig, 1, 0);
    assert_false(is_readable(rig->b.channel->fd, 0));
    send_small(rig, 1, IBV_SEND_SOLICITED);
    take_cq_event(&rig->b);
    assert_int_equal(ibv_req_notify_cq(rig->b.cq, 1), 0);
    post_receive(&rig->b, 0, 0, 8);
    set_state(&rig->b, IBV_QPS_ERR);
    take_cq_event(&rig->b);
}

static void destroying_withdraws_unread_events(void **state)
{
    struct rig *rig = *state;

    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    assert_int_equal(ibv_req_notify_cq(rig->b.cq, 0), 0);
    send_small(rig, 1, 0);
    set_state(&rig->b, IBV_QPS_ERR);
    assert_true(is_readable(rig->b.channel->fd, 0) && is_readable(rig->b.context->async_fd, 0));
    assert_int_equal(ibv_destroy_qp(rig->b.qp), 0);
    rig->b.qp = nullptr;
    expect_no_completion(&rig->b);
    replace_cq(&rig->b, 1);
    assert_false(is_readable(rig->b.channel->fd, 0) || is_readable(rig->b.context->async_fd, 0));
}

static void destroying_leaves_the_events_of_others_in_order(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    struct ibv_qp *qps[400]; /* Their events fit the two pages that a user with very many pipes gets. */

    side_make_srq(side);
    for (size_t i = 0; i < sizeof(qps) / sizeof(qps[0]); i++) {
        side_make_qp(side, IBV_QPT_RC);
        assert_int_equal(side_step(side, IBV_QPS_INIT), 0);
        set_state(side, IBV_QPS_ERR);
        qps[i] = side->qp;
    }
    side->qp = nullptr;
    for (size_t i = 0; i < sizeof(qps) / sizeof(qps[0]); i += 2) {
        assert_int_equal(ibv_destroy_qp(qps[i + 1]), 0);
        assert_ptr_equal(expect_event(side, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, qps[i]);
        assert_int_equal(ibv_destroy_qp(qps[i]), 0);
    }
    assert_false(is_readable(side->context->async_fd, 0));
}

static void an_overrun_fails_the_cq_and_then_its_qps(void **state)
{
    struct rig *rig = *state;

    replace_cq(&rig->b, 4);
    rig_connect(rig, IBV_QPT_RC);
    send_small(rig, rig->b.cq->cqe, 0);
    assert_false(is_readable(rig->b.context->async_fd, 20));
    send_small(rig, 1, 0);
    assert_ptr_equal(expect_event(&rig->b, IBV_EVENT_CQ_ERR).element.cq, rig->b.cq);
    assert_ptr_equal(expect_event(&rig->b, IBV_EVENT_QP_FATAL).element.qp, rig->b.qp);
    assert_int_equal(state_of(&rig->b), IBV_QPS_ERR);
}

static void resizing_keeps_the_completions(void **state)
{
    struct rig *rig = *state;

    replace_cq(&rig->b, 4);
    rig_connect(rig, IBV_QPT_RC);
    send_small(rig, 4, 0);
    assert_int_equal(ibv_resize_cq(rig->b.cq, 3), EINVAL);
    assert_int_equal(ibv_resize_cq(rig->b.cq, 100000), 0);
    send_small(rig, 20, 0);
    for (unsigned i = 0; i < 24; i++)
        assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, i < 4 ? i : i - 4);
    assert_memory_equal(rig->a.buffer, rig->b.buffer + 24, 8);
}

static void many_unpolled_messages_all_arrive(void **state)
{
    struct rig *rig = *state;
    enum {
        BYTES = 8000
    };

    rig_connect(rig, IBV_QPT_RC);
    for (size_t i = 0; i < DEPTH; i++) {
        post_receive(&rig->b, i, i * BYTES, BYTES);
        post_plain(&rig->a, IBV_WR_SEND, BYTES);
    }
    for (size_t i = 0; i < DEPTH; i++)
        expect_completion(&rig->a, IBV_WC_SUCCESS);
    for (size_t i = 0; i < DEPTH; i++) {
        assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, i);
        assert_int_equal(memcmp(rig->a.buffer, rig->b.buffer + i * BYTES, BYTES), 0);
    }
}

static void an_srq_tells_once_when_it_falls_below_its_limit(void **state)
{
    struct rig *rig = *state;
    struct ibv_srq_attr attr = {.srq_limit = 3};

    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    for (int i = 0; i < 4; i++)
        post_receive(&rig->b, 0, 0, 8);
    assert_int_equal(ibv_modify_srq(rig->b.srq, &attr, IBV_SRQ_LIMIT), 0);
    for (int left = 3; left >= 0; left--) {
        post_plain(&rig->a, IBV_WR_SEND, 8);
        expect_completion(&rig->b, IBV_WC_SUCCESS);
        if (left == 2)
            assert_ptr_equal(expect_event(&rig->b, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, rig->b.srq);
        assert_false(is_readable(rig->b.context->async_fd, 0));
    }
    assert_int_equal(ibv_query_srq(rig->b.srq, &attr), 0);
    assert_int_equal(attr.srq_limit, 0);
}

static int resize_srq(const struct side *side, uint32_t depth)
{
    return ibv_modify_srq(side->srq, &(struct ibv_srq_attr){.max_wr = depth}, IBV_SRQ_MAX_WR);
}

/* Returns the next id. */
static uint64_t fill_srq(const struct side *side, uint64_t id)
{
    struct ibv_sge sge = sge_of(side, 0, 8);

    while (try_receive(side, id, &sge, 1) == 0)
        id++;
    return id;
}

static void a_resized_srq_keeps_its_requests_and_has_the_new_depth(void **state)
{
    static const uint32_t depths[] = {DEPTH + 1, 20, 127, 128, 1000, 30};
    struct rig *rig = *state;
    struct ibv_srq_attr attr;
    uint64_t posted = 0, polled = 0;

    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    for (const uint32_t *depth = depths; depth < depths + sizeof(depths) / sizeof(*depths); depth++) {
        posted = fill_srq(&rig->b, posted);
        assert_int_equal(resize_srq(&rig->b, (uint32_t)(posted - polled - 1)), EINVAL);
        /* Leaves 15 requests, of which 5 are complete but not polled. */
        for (uint64_t sent = polled; sent < posted - 10; sent++) {
            post_plain(&rig->a, IBV_WR_SEND, 8);
            expect_completion(&rig->a, IBV_WC_SUCCESS);
            if (polled < posted - 15)
                assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, polled++);
        }
        assert_int_equal(resize_srq(&rig->b, *depth), 0);
        assert_int_equal(ibv_query_srq(rig->b.srq, &attr), 0);
        assert_int_equal(attr.max_wr, *depth);
        posted = fill_srq(&rig->b, posted);
        assert_int_equal(posted - polled, *depth);
        for (int i = 0; i < 5; i++)
            assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, polled++);
    }
    assert_int_equal(resize_srq(&rig->b, 1 << 20), EINVAL);
    attr = (struct ibv_srq_attr){.max_wr = 50, .srq_limit = 40};
    assert_int_equal(ibv_modify_srq(rig->b.srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);
    assert_int_equal(resize_srq(&rig->b, 39), EINVAL);
}

enum {
    STREAM_MESSAGES = 3000
};

static void *stream_into_srq(void *state)
{
    struct rig *rig = state;

    for (uint64_t id = 0; id < STREAM_MESSAGES; id++) {
        post_receive(&rig->b, id + 1, 0, 8);
        post_plain(&rig->a, IBV_WR_SEND, 8);
        expect_completion(&rig->a, IBV_WC_SUCCESS);
        assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, id);
    }
    return nullptr;
}

static void an_srq_that_grows_under_traffic_loses_no_slot(void **state)
{
    struct rig *rig = *state;
    uint32_t depth = DEPTH;
    pthread_t thread;

    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 0, 0, 8);
    assert_int_equal(pthread_create(&thread, nullptr, stream_into_srq, rig), 0);
    while (depth < 10000)
        assert_int_equal(resize_srq(&rig->b, depth += depth / 8), 0);
    assert_int_equal(pthread_join(thread, nullptr), 0);
    assert_int_equal(fill_srq(&rig->b, 1), depth);
}

static void a_queued_datagram_outlives_its_address_handle(void **state)
{
    struct rig *rig = *state;
    struct ibv_ah *others[600];

    rig_connect(rig, IBV_QPT_UD);
    post_receive(&rig->b, 7, 0, 100);
    set_state(&rig->a, IBV_QPS_SQD);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    assert_int_equal(ibv_destroy_ah(rig->a.ah), 0);
    rig->a.ah = nullptr;

    struct card own = side_card(&rig->a);
    struct ibv_ah_attr elsewhere = side_address(&rig->a, &own);
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof(others) / sizeof(others[0]); i++)
            assert_non_null(others[i] = ibv_create_ah(rig->a.pd, &elsewhere));
        for (size_t i = 0; i < sizeof(others) / sizeof(others[0]); i++)
            assert_int_equal(ibv_destroy_ah(others[i]), 0);
    }
    set_state(&rig->a, IBV_QPS_RTS);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, 7);
}

static void a_failed_qp_leaves_its_srq_to_the_others(void **state)
{
    struct rig *rig = *state;

    side_make_srq(&rig->b);
    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 77, 0, 8);
    set_state(&rig->b, IBV_QPS_ERR);
    assert_ptr_equal(expect_event(&rig->b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, rig->b.qp);
    expect_no_completion(&rig->b);
    assert_int_equal(ibv_destroy_srq(rig->b.srq), EBUSY);

    assert_int_equal(ibv_destroy_qp(rig->b.qp), 0);
    rig->b.qp = nullptr;
    set_state(&rig->a, IBV_QPS_RESET);
    rig_connect(rig, IBV_QPT_RC);
    post_plain(&rig->a, IBV_WR_SEND, 8);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, 77);
}

/* With no group joined, switches forward nothing, so only the adapter's own copy arrives. */
static void a_multicast_reaches_attached_qps_only(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    union ibv_gid group = {.raw = {0xff, 0x12, [15] = 1}};
    enum {
        MLID = 0xc123
    };

    if (side->roce)
        group = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
    side_make_qp(side, IBV_QPT_UD);
    side_connect(side, side_card(side));
    assert_int_equal(ibv_destroy_ah(side->ah), 0);
    side->ah = ibv_create_ah(side->pd, &(struct ibv_ah_attr){.grh = {.dgid = group, .sgid_index = side->roce},
                                                             .dlid = MLID,
                                                             .is_global = 1,
                                                             .port_num = 1});
    side->peer.qpn = 0xffffff;
    post_receive(side, 1, 4096, 1024);
    post_receive(side, 2, 4096, 1024);

    assert_int_equal(ibv_attach_mcast(side->qp, &group, MLID), 0);
    post_plain(side, IBV_WR_SEND, 8);
    assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).wr_id, 1);
    assert_int_equal(ibv_destroy_qp(side->qp), EBUSY);
    assert_int_equal(ibv_detach_mcast(side->qp, &group, MLID), 0);
    assert_int_equal(ibv_detach_mcast(side->qp, &group, MLID), EINVAL);
    post_plain(side, IBV_WR_SEND, 8);
    expect_completion(side, IBV_WC_SUCCESS);
    expect_no_completion(side);
}

int run_queue_tests(void)
{
    const struct CMUnitTest queues[] = {
        RIG_TEST(an_unsignalled_send_keeps_its_slot_until_a_later_one_is_polled),
        RIG_TEST(a_receive_queue_holds_what_was_asked_for),
        RIG_TEST(sizes_above_the_devices_limits_are_refused),
        RIG_TEST(arming_gives_one_event_for_what_comes_after),
        RIG_TEST(solicited_only_waits_for_a_solicited_message_or_an_error),
        RIG_TEST(destroying_withdraws_unread_events),
        RIG_TEST(destroying_leaves_the_events_of_others_in_order),
        RIG_TEST(an_overrun_fails_the_cq_and_then_its_qps),
        RIG_TEST(resizing_keeps_the_completions),
        RIG_TEST(many_unpolled_messages_all_arrive),
        RIG_TEST(an_srq_tells_once_when_it_falls_below_its_limit),
        RIG_TEST(a_resized_srq_keeps_its_requests_and_has_the_new_depth),
        RIG_TEST(an_srq_that_grows_under_traffic_loses_no_slot),
        RIG_TEST(a_queued_datagram_outlives_its_address_handle),
        RIG_TEST(a_failed_qp_leaves_its_srq_to_the_others),
        RIG_TEST(a_multicast_reaches_attached_qps_only),
    };

    return cmocka_run_group_tests(queues, nullptr, nullptr);
}
