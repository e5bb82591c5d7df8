/* Connections, UD services and multicast as a program on node0 sees them. */
#include "tests/cm/harness.h"

#include <string.h>

enum {
    REQ_ROOM = 56,
    REP_ROOM = 196,
    REJ_ROOM = 148,
    SIDR_REQ_ROOM = 180,
    SIDR_REP_ROOM = 136,
    REJECTED_TIMEOUT = 4,
    REJECTED_NO_SERVICE = 8,
    REJECTED_STALE = 10,
    REJECTED_BY_CONSUMER = 28,
};

static uint8_t pattern[256];

static void assert_carries(const struct event *event, unsigned bytes)
{
    assert_int_equal(event->is.param.conn.private_data_len, bytes);
    assert_memory_equal(event->private_data, pattern, bytes);
}

static struct ibv_qp_attr attributes_for(struct rdma_cm_id *id, enum ibv_qp_state state)
{
    struct ibv_qp_attr attributes = {.qp_state = state};
    int mask;

    assert_int_equal(rdma_init_qp_attr(id, &attributes, &mask), 0);
    return attributes;
}

static void each_side_gets_the_others_parameters(void **state)
{
    struct rdma_cm_id *listener = listen_on("node0", 0, RDMA_PS_TCP, 0);
    struct rdma_cm_id *client = route_to("node0", port_of(listener), RDMA_PS_TCP);
    struct rdma_conn_param request = {pattern, REQ_ROOM, 3, 2, 1, 6, 5, 1, 0x123456};
    struct rdma_conn_param reply = {pattern, REP_ROOM, 0, 1, 0, 0, 9, 0, 0x654321};

    assert_int_equal(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){11}, 1),
                     0);
    assert_int_equal(rdma_connect(client, &request), 0);
    assert_fails(rdma_init_qp_attr(client, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, &(int){}), EINVAL);

    struct event event = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    struct rdma_cm_id *server = event.is.id;
    const struct rdma_conn_param *seen = &event.is.param.conn;
    assert_carries(&event, REQ_ROOM);
    assert_memory_equal(&seen->responder_resources, ((uint8_t[]){2, 3, 1, 6, 5, 1}), 6);
    assert_int_equal(seen->qp_num, request.qp_num);
    assert_memory_equal(rdma_get_peer_addr(server), rdma_get_local_addr(client), sizeof(struct sockaddr_in));
    assert_memory_equal(rdma_get_local_addr(server), rdma_get_peer_addr(client), sizeof(struct sockaddr_in));

    assert_int_equal(rdma_accept(server, &reply), 0);
    event = expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_carries(&event, REP_ROOM);
    assert_memory_equal(&seen->responder_resources, ((uint8_t[]){1, 0, 0, 0, 7, 0}), 6);

    struct ibv_qp_attr receiving = attributes_for(server, IBV_QPS_RTR);
    struct ibv_qp_attr sending = attributes_for(client, IBV_QPS_RTS);
    assert_int_equal(receiving.rq_psn, sending.sq_psn);
    assert_int_equal(receiving.dest_qp_num, request.qp_num);
    assert_int_equal(receiving.ah_attr.is_global, is_roce(server));
    assert_int_equal(sending.timeout, 11);
    assert_int_equal(sending.retry_cnt, 6);
    assert_int_equal(sending.rnr_retry, 7);
    assert_int_equal(attributes_for(server, IBV_QPS_RTS).rnr_retry, 5);
    /* With no responder resources, a QP takes no reads. */
    assert_int_equal(attributes_for(server, IBV_QPS_INIT).qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
    assert_true(attributes_for(client, IBV_QPS_INIT).qp_access_flags & IBV_ACCESS_REMOTE_READ);
}

static void private_data_past_the_limit_is_refused(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param request = parameters(pattern, REQ_ROOM + 1),
                           reply = parameters(pattern, REP_ROOM + 1);

    assert_fails(rdma_connect(route_to("node0", 4000, RDMA_PS_TCP), &request), EINVAL);
    assert_fails(rdma_reject(pair.server, pattern, REJ_ROOM + 1), EINVAL);
    assert_fails(rdma_accept(pair.server, &reply), EINVAL);
    expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
}

static void a_rejection_has_a_reason_and_private_data(void **state)
{
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_int_equal(rdma_reject(request_pair().server, pattern, REJ_ROOM), 0);
    struct event event = expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    assert_carries(&event, REJ_ROOM);

    assert_int_equal(rdma_reject_ece(request_pair().server, nullptr, 0), 0);
    expect(active, RDMA_CM_EVENT_REJECTED, 35);

    assert_int_equal(rdma_connect(route_to("node1", 4000, RDMA_PS_TCP), &request), 0);
    expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_NO_SERVICE);
}

static void a_request_may_come_between_bind_and_listen(void **state)
{
    struct rdma_cm_id *listener = new_id(passive, RDMA_PS_TCP);
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_int_equal(rdma_bind_addr(listener, ADDRESS("node0", 4001)), 0);
    assert_int_equal(rdma_connect(route_to("node0", 4001, RDMA_PS_TCP), &request), 0);
    expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_NO_SERVICE);

    assert_int_equal(rdma_connect(route_to("node0", 4001, RDMA_PS_TCP), &request), 0);
    assert_false(is_readable(active, 2));
    assert_int_equal(rdma_listen(listener, 1), 0);
    expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

static void a_reply_can_be_rejected_too(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param reply = parameters(nullptr, 0);

    assert_int_equal(rdma_accept(pair.server, &reply), 0);
    expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_int_equal(rdma_reject(pair.client, pattern, REJ_ROOM), 0);
    struct event event = expect(passive, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);
    assert_carries(&event, REJ_ROOM);
}

static void a_qp_that_is_still_connected_is_stale(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param again = {.qp_num = attributes_for(pair.server, IBV_QPS_RTR).dest_qp_num};

    establish(pair);
    assert_int_equal(rdma_connect(route_to("node0", port_of(pair.listener), RDMA_PS_TCP), &again), 0);
    expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_STALE);
    assert_ptr_equal(expect(active, RDMA_CM_EVENT_DISCONNECTED, 0).is.id, pair.client);
}

static void a_disconnection_waits_for_the_peers_answer(void **state)
{
    struct pair pair = request_pair();

    establish(pair);
    assert_int_equal(rdma_disconnect(pair.client), 0);
    expect(passive, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_false(is_readable(active, 0));
    assert_int_equal(rdma_disconnect(pair.server), 0);
    expect(active, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_int_equal(rdma_disconnect(pair.client), 0);
}

static void both_sides_can_disconnect_at_once(void **state)
{
    struct pair pair = request_pair();

    establish(pair);
    assert_int_equal(rdma_disconnect(pair.client), 0);
    assert_int_equal(rdma_disconnect(pair.server), 0);
    expect(passive, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(active, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void the_peer_of_a_destroyed_identifier_is_told(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param reply = parameters(nullptr, 0);

    destroy_id(pair.server);
    expect(active, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER);

    pair = request_pair();
    establish(pair);
    destroy_id(pair.client);
    expect(passive, RDMA_CM_EVENT_DISCONNECTED, 0);

    /* The rejection races with the accept, and with the reply. Whichever wins, the server learns of it. */
    for (int round = 0; round < 50; round++) {
        struct rdma_cm_event *event;

        pair = request_pair();
        destroy_id(pair.client);
        if (rdma_accept(pair.server, &reply)) {
            assert_int_equal(errno, EINVAL);
            continue;
        }
        assert_int_equal(rdma_get_cm_event(passive, &event), 0);
        assert_int_equal(event->event, RDMA_CM_EVENT_REJECTED);
        assert_true(event->status == REJECTED_TIMEOUT || event->status == REJECTED_BY_CONSUMER);
        rdma_ack_cm_event(event);
    }
}

static void notify_stands_in_for_a_late_rtu(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param reply = parameters(nullptr, 0);

    assert_fails(rdma_notify(pair.server, IBV_EVENT_COMM_EST), EINVAL);
    assert_int_equal(rdma_accept(pair.server, &reply), 0);
    assert_int_equal(rdma_notify(pair.server, IBV_EVENT_COMM_EST), 0);
    expect(passive, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_fails(rdma_notify(pair.server, IBV_EVENT_COMM_EST), EISCONN);
}

static void a_ud_service_resolves_to_its_qp(void **state)
{
    struct rdma_cm_id *listener = listen_on("0.0.0.0", 0, RDMA_PS_UDP, 0);
    struct rdma_conn_param request = parameters(pattern, SIDR_REQ_ROOM),
                           reply = parameters(pattern, SIDR_REP_ROOM);
    struct rdma_cm_id *client = route_to("node0", port_of(listener), RDMA_PS_UDP);

    assert_int_equal(rdma_connect(client, &request), 0);
    struct event event = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_carries(&event, SIDR_REQ_ROOM);
    assert_int_equal(rdma_accept(event.is.id, &reply), 0);
    event = expect(active, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_carries(&event, SIDR_REP_ROOM);
    assert_int_equal(event.is.param.ud.qp_num, reply.qp_num);
    assert_int_equal(event.is.param.ud.qkey, RDMA_UDP_QKEY);
    assert_int_equal(event.is.param.ud.ah_attr.dlid, be16toh(client->route.path_rec->dlid));

    assert_int_equal(rdma_connect(route_to("node0", port_of(listener), RDMA_PS_UDP), &request), 0);
    assert_int_equal(rdma_reject(expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0).is.id, nullptr, 0), 0);
    expect(active, RDMA_CM_EVENT_UNREACHABLE, 2);
    assert_int_equal(rdma_connect(route_to("node1", 4000, RDMA_PS_UDP), &request), 0);
    expect(active, RDMA_CM_EVENT_UNREACHABLE, 1);
}

static void a_join_names_the_group(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_UDP);
    struct sockaddr *group = ADDRESS("239.1.2.3", 0);

    assert_fails(rdma_join_multicast(id, group, nullptr), EINVAL);
    assert_int_equal(rdma_resolve_addr(id, nullptr, group, 1000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(rdma_join_multicast(id, group, pattern), 0);

    struct rdma_ud_param joined = expect(active, RDMA_CM_EVENT_MULTICAST_JOIN, 0).is.param.ud;
    static const uint8_t ib[16] = {0xff, 0x12, 0x40, 0x01, 0xff, 0xff, [12] = 15, 1, 2, 3};
    static const uint8_t roce[16] = {[10] = 0xff, 0xff, 239, 1, 2, 3};
    assert_memory_equal(&joined.ah_attr.grh.dgid, is_roce(id) ? roce : ib, 16);
    assert_true(is_roce(id) || joined.ah_attr.dlid >= 0xc000);
    assert_ptr_equal(joined.private_data, pattern);
    assert_int_equal(joined.qp_num, 0xffffff);
    assert_int_equal(joined.qkey, RDMA_UDP_QKEY);
    assert_int_equal(rdma_leave_multicast(id, group), 0);

    /* Leaving withdraws an unread event. */
    assert_int_equal(rdma_join_multicast(id, group, nullptr), 0);
    assert_true(is_readable(active, -1));
    assert_int_equal(rdma_leave_multicast(id, group), 0);
    assert_false(is_readable(active, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CM_TEST(each_side_gets_the_others_parameters),
        CM_TEST(private_data_past_the_limit_is_refused),
        CM_TEST(a_request_may_come_between_bind_and_listen),
        CM_TEST(a_rejection_has_a_reason_and_private_data),
        CM_TEST(a_reply_can_be_rejected_too),
        CM_TEST(a_qp_that_is_still_connected_is_stale),
        CM_TEST(a_disconnection_waits_for_the_peers_answer),
        CM_TEST(both_sides_can_disconnect_at_once),
        CM_TEST(the_peer_of_a_destroyed_identifier_is_told),
        CM_TEST(notify_stands_in_for_a_late_rtu),
        CM_TEST(a_ud_service_resolves_to_its_qp),
        CM_TEST(a_join_names_the_group),
    };

    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (uint8_t)(i * 7 + 1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
