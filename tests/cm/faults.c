/* What faults and slow peers do to rdma_cm. Its timeouts last minutes, so this runs in virtual time. */
#include "tests/cm/harness.h"

#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void inject(const char *fault)
{
    int status;

    assert_int_equal(posix_spawnp(nullptr, "fauxband", nullptr, nullptr,
                                  (char *[]){"fauxband", "fault", (char *)fault, nullptr}, environ),
                     0);
    wait(&status);
    assert_int_equal(status, 0);
}

static void a_lost_request_is_sent_again(void **state)
{
    struct rdma_cm_id *id = route_to("node1", 4000, RDMA_PS_TCP);
    struct rdma_conn_param request = parameters(nullptr, 0);

    inject("drop 100% on node1/P1 for 20s");
    time_t start = time(nullptr);
    assert_int_equal(rdma_connect(id, &request), 0);
    expect(active, RDMA_CM_EVENT_REJECTED, 8);
    assert_in_range(time(nullptr) - start, 19, 27);
}

static void a_silent_peer_is_unreachable(void **state)
{
    struct rdma_cm_id *ids[] = {route_to("node2", 4000, RDMA_PS_UDP), route_to("node2", 4000, RDMA_PS_TCP)};
    struct rdma_conn_param request = parameters(nullptr, 0);
    time_t start = time(nullptr);

    inject("drop 100% on node2/P1");
    for (int i = 0; i < 2; i++)
        assert_int_equal(rdma_connect(ids[i], &request), 0);
    for (int i = 0; i < 2; i++)
        assert_ptr_equal(expect(active, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT).is.id, ids[i]);
    assert_in_range(time(nullptr) - start, 16 * 4, 16 * 7);
}

static void a_slow_program_keeps_its_peer_waiting(void **state)
{
    struct pair pair = request_pair();
    struct rdma_conn_param reply = parameters(nullptr, 0);

    /* Each pause is longer than all the retries would last without an MRA. */
    assert_false(is_readable(active, 200000));
    assert_int_equal(rdma_accept(pair.server, &reply), 0);
    expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_false(is_readable(passive, 200000));
    assert_int_equal(rdma_establish(pair.client), 0);
    expect(passive, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void a_full_backlog_delays_a_request(void **state)
{
    struct rdma_cm_id *listener = listen_on("0.0.0.0", 0, RDMA_PS_TCP, 1);

    for (int i = 0; i < 2; i++) {
        struct rdma_conn_param request = parameters(nullptr, 0);
        assert_int_equal(rdma_connect(route_to("node0", port_of(listener), RDMA_PS_TCP), &request), 0);
    }
    sleep(1);
    expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_false(is_readable(passive, 1000));
    expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

static void an_unanswered_disconnection_times_out_and_timewait_ends(void **state)
{
    struct pair pair = request_pair();

    establish(pair);
    assert_int_equal(rdma_disconnect(pair.client), 0);
    expect(passive, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(active, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
    expect(active, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

static void an_address_resolves_once_its_link_is_back(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_TCP);

    inject("link-down node3/P1 for 10s");
    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node3", 4000), 2000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node3", 4000), 60000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void routes_and_groups_depend_on_the_subnet_manager(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_UDP);

    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node1", 4000), 2000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    if (is_roce(id))
        skip();
    assert_int_equal(rdma_join_multicast(id, ADDRESS("239.1.2.3", 0), nullptr), 0);
    expect(active, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
    inject("link-down node0/P1 for 1s");
    expect(active, RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET);
    sleep(20);

    inject("sm-down for 10s");
    assert_int_equal(rdma_resolve_route(id, 2000), 0);
    expect(active, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
    sleep(20);
    assert_int_equal(rdma_resolve_route(id, 2000), 0);
    expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

static void a_removed_device_takes_its_identifiers_along(void **state)
{
    struct pair pair = request_pair();

    establish(pair);
    inject("remove-device node0");
    assert_ptr_equal(expect(active, RDMA_CM_EVENT_DEVICE_REMOVAL, 0).is.id, pair.client);
    assert_ptr_equal(expect(passive, RDMA_CM_EVENT_DEVICE_REMOVAL, 0).is.id, pair.server);
    assert_false(is_readable(passive, 0));
    assert_fails(rdma_disconnect(pair.client), ENXIO);
    assert_fails(rdma_bind_addr(new_id(active, RDMA_PS_TCP), ADDRESS("node0", 0)), EADDRNOTAVAIL);
    assert_fails(rdma_resolve_addr(new_id(active, RDMA_PS_TCP), nullptr, ADDRESS("127.0.0.1", 1), 100),
                 ENODEV);
}

static void a_call_that_is_made_to_fail_changes_nothing(void **state)
{
    struct rdma_cm_id *listener = listen_on("node0", 0, RDMA_PS_TCP, 1);
    struct rdma_cm_id *id = route_to("node0", port_of(listener), RDMA_PS_TCP), *unmade;
    struct rdma_conn_param request = parameters(nullptr, 0), reply = parameters(nullptr, 0);

    inject("fail rdma_create_event_channel call 1");
    assert_null(rdma_create_event_channel());
    inject("fail rdma_create_id call 1");
    assert_fails(rdma_create_id(active, &unmade, nullptr, RDMA_PS_TCP), ENOMEM);
    inject("fail rdma_connect call 1 with EAGAIN on node0");
    assert_fails(rdma_connect(id, &request), EAGAIN);
    assert_int_equal(rdma_connect(id, &request), 0);

    struct rdma_cm_id *server = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0).is.id;
    inject("fail rdma_establish call 1");
    assert_int_equal(rdma_accept(server, &reply), 0);
    expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_fails(rdma_establish(id), ENOMEM);
    assert_int_equal(rdma_establish(id), 0);
    expect(passive, RDMA_CM_EVENT_ESTABLISHED, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CM_TEST(a_call_that_is_made_to_fail_changes_nothing),
        CM_TEST(a_lost_request_is_sent_again),
        CM_TEST(a_silent_peer_is_unreachable),
        CM_TEST(a_slow_program_keeps_its_peer_waiting),
        CM_TEST(a_full_backlog_delays_a_request),
        CM_TEST(an_unanswered_disconnection_times_out_and_timewait_ends),
        CM_TEST(an_address_resolves_once_its_link_is_back),
        CM_TEST(routes_and_groups_depend_on_the_subnet_manager),
        CM_TEST(a_removed_device_takes_its_identifiers_along),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
