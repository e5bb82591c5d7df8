/* Binding, listening and resolution, on node0 of the default fabric. */
#include "tests/cm/harness.h"

#include <infiniband/ib.h>
#include <string.h>

static void set_flag(struct rdma_cm_id *id, int option)
{
    assert_int_equal(rdma_set_option(id, RDMA_OPTION_ID, option, &(int){1}, sizeof(int)), 0);
}

static void only_a_hosts_own_address_binds_to_a_device(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_TCP);

    assert_null(listen_on("127.0.0.1", 0, RDMA_PS_TCP, 0)->verbs);
    assert_null(listen_on("::", 0, RDMA_PS_TCP, 0)->verbs);
    assert_fails(rdma_bind_addr(id, ADDRESS("node1", 0)), EADDRNOTAVAIL);
    assert_int_equal(rdma_bind_addr(id, ADDRESS("node0", 0)), 0);
    assert_string_equal(ibv_get_device_name(id->verbs->device), "mlx5_0");
    assert_int_equal(ibv_get_device_index(id->verbs->device), 0);
    assert_int_equal(id->port_num, 1);
    assert_in_range(port_of(id), 32768, 60999);
    assert_fails(rdma_bind_addr(id, ADDRESS("node0", 0)), EINVAL);
}

static void a_port_has_one_owner_in_each_space(void **state)
{
    struct rdma_cm_id *first = listen_on("node0", 4000, RDMA_PS_TCP, 0), *id = new_id(active, RDMA_PS_TCP);

    listen_on("node0", 4000, RDMA_PS_UDP, 0);
    assert_fails(rdma_bind_addr(id, ADDRESS("node0", 4000)), EADDRINUSE);
    assert_fails(rdma_bind_addr(id, ADDRESS("0.0.0.0", 4000)), EADDRNOTAVAIL);
    assert_fails(rdma_bind_addr(id, ADDRESS("node0", 1023)), EACCES);
    destroy_id(first);
    assert_int_equal(rdma_bind_addr(id, ADDRESS("node0", 4000)), 0);
}

static void those_who_reuse_an_address_cannot_listen_on_it(void **state)
{
    struct rdma_cm_id *ids[] = {new_id(active, RDMA_PS_TCP), new_id(active, RDMA_PS_TCP)};

    for (int i = 0; i < 2; i++) {
        set_flag(ids[i], RDMA_OPTION_ID_REUSEADDR);
        assert_int_equal(rdma_bind_addr(ids[i], ADDRESS("node0", 4000)), 0);
    }
    assert_fails(rdma_listen(ids[0], 0), EADDRINUSE);
    destroy_id(ids[1]);
    assert_int_equal(rdma_listen(ids[0], 0), 0);
}

static struct event request_to(const char *host, uint16_t port)
{
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_int_equal(rdma_connect(route_to(host, port, RDMA_PS_TCP), &request), 0);
    return expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

static void an_ipv6_wildcard_takes_both_families_unless_told_not_to(void **state)
{
    struct rdma_cm_id *both = listen_on("::", 4000, RDMA_PS_TCP, 0), *only = new_id(passive, RDMA_PS_TCP);

    assert_int_equal(rdma_get_local_addr(request_to("node0", 4000).is.id)->sa_family, AF_INET);
    assert_ptr_equal(request_to("::1", 4000).is.listen_id, both);

    set_flag(only, RDMA_OPTION_ID_AFONLY);
    assert_int_equal(rdma_bind_addr(only, ADDRESS("::", 4001)), 0);
    assert_int_equal(rdma_listen(only, 0), 0);
    struct rdma_cm_id *ipv4 = listen_on("0.0.0.0", 4001, RDMA_PS_TCP, 0);
    assert_ptr_equal(request_to("127.0.0.1", 4001).is.listen_id, ipv4);
    assert_ptr_equal(request_to("::1", 4001).is.listen_id, only);
}

static void a_route_agrees_with_the_port(void **state)
{
    struct rdma_cm_id *id = route_to("node1", 4000, RDMA_PS_TCP);
    const struct ibv_sa_path_rec *path = id->route.path_rec;
    struct sockaddr_in *own = (struct sockaddr_in *)ADDRESS("node0", 0);
    struct ibv_port_attr port;
    union ibv_gid gid;

    assert_int_equal(id->route.addr.src_sin.sin_addr.s_addr, own->sin_addr.s_addr);
    assert_int_equal(id->route.num_paths, 1);
    assert_int_equal(ibv_query_port(id->verbs, 1, &port), 0);
    assert_int_equal(path->mtu, port.active_mtu);
    assert_int_equal(be16toh(path->slid), port.lid);
    assert_int_equal(path->pkey, 0xffff);
    assert_memory_not_equal(&path->dgid, &path->sgid, sizeof(gid));
    assert_memory_equal(&path->dgid, &id->route.addr.addr.ibaddr.dgid, sizeof(gid));
    if (is_roce(id)) {
        assert_memory_equal(&path->sgid.raw[12], &own->sin_addr, 4);
    } else {
        assert_int_equal(ibv_query_gid(id->verbs, 1, 0, &gid), 0);
        assert_memory_equal(&path->sgid, &gid, sizeof(gid));
    }
}

static void an_address_that_nobody_has_does_not_resolve(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_TCP);
    struct sockaddr_in *vacant = (struct sockaddr_in *)ADDRESS("node3", 4000);

    vacant->sin_addr.s_addr = htobe32(be32toh(vacant->sin_addr.s_addr) + 1);
    assert_int_equal(rdma_resolve_addr(id, nullptr, (struct sockaddr *)vacant, 20), 0);
    expect(active, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    /* An address kept for documentation. Resolving it is a look-up in a table, and sends nothing. */
    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("192.0.2.1", 4000), 20), 0);
    expect(active, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node1", 4000), 20), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void steps_out_of_order_are_refused(void **state)
{
    struct rdma_cm_id *id = listen_on("node0", 0, RDMA_PS_TCP, 0);
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_fails(rdma_listen(id, 0), EINVAL);
    assert_fails(rdma_resolve_route(id, 1000), EINVAL);
    assert_fails(rdma_connect(id, &request), EINVAL);
    assert_fails(rdma_accept(id, &request), EINVAL);
    assert_fails(rdma_reject(id, nullptr, 0), EINVAL);

    id = new_id(active, RDMA_PS_TCP);
    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node1", 4000), 1000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_fails(rdma_disconnect(id), EINVAL);
    assert_fails(rdma_resolve_route(id, 0), EINVAL);
    assert_int_equal(rdma_resolve_route(id, 1000), 0);
    assert_fails(rdma_resolve_route(id, 1000), EINVAL);
}

static void options_are_checked(void **state)
{
    struct rdma_cm_id *id = new_id(active, RDMA_PS_UDP);
    uint8_t byte = 14;

    assert_int_equal(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &byte, 1), 0);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &byte, 1), EINVAL);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &byte, 1), EINVAL);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, 99, &byte, 1), ENOSYS);
    assert_fails(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &byte, 1), EINVAL);
}

static void a_program_can_bring_its_own_path(void **state)
{
    struct rdma_cm_id *listener = listen_on("0.0.0.0", 4000, RDMA_PS_TCP, 0);
    const struct ibv_sa_path_rec *known = route_to("node0", 4000, RDMA_PS_TCP)->route.path_rec;
    struct ibv_path_data own = {IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                                .path = {.dgid = known->dgid,
                                         .sgid = known->sgid,
                                         .dlid = known->dlid,
                                         .slid = known->slid,
                                         .flowlabel_hoplimit = htobe32(known->hop_limit),
                                         .pkey = known->pkey,
                                         .mtu = IBV_MTU_512}};
    struct rdma_cm_id *id = new_id(active, RDMA_PS_TCP);
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node0", 4000), 1000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &own, sizeof(own)), 0);
    expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    assert_int_equal(rdma_connect(id, &request), 0);

    struct event event = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_ptr_equal(event.is.listen_id, listener);
    assert_int_equal(event.is.id->route.path_rec->mtu, IBV_MTU_512);
}

static void a_gid_serves_as_an_address_and_frees_all_the_private_data(void **state)
{
    struct rdma_cm_id *listener = new_id(passive, RDMA_PS_TCP), *id = new_id(active, RDMA_PS_TCP);
    struct sockaddr_ib address = {AF_IB, 0xffff, .sib_sid = htobe64(RDMA_IB_IP_PS_TCP + 4000),
                                  .sib_sid_mask = UINT64_MAX};
    uint8_t data[92];
    struct rdma_conn_param request = parameters(memset(data, 0x5a, sizeof(data)), sizeof(data));

    memcpy(&address.sib_addr, &route_to("node0", 1, RDMA_PS_TCP)->route.path_rec->sgid, 16);
    assert_int_equal(rdma_bind_addr(listener, (struct sockaddr *)&address), 0);
    assert_int_equal(rdma_listen(listener, 0), 0);
    assert_int_equal(rdma_resolve_addr(id, nullptr, (struct sockaddr *)&address, 1000), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(rdma_resolve_route(id, 100000), 0);
    expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    assert_int_equal(rdma_connect(id, &request), 0);

    struct event event = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_int_equal(event.is.param.conn.private_data_len, sizeof(data));
    assert_memory_equal(event.private_data, data, sizeof(data));
    assert_int_equal(rdma_get_peer_addr(event.is.id)->sa_family, AF_IB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CM_TEST(only_a_hosts_own_address_binds_to_a_device),
        CM_TEST(a_port_has_one_owner_in_each_space),
        CM_TEST(those_who_reuse_an_address_cannot_listen_on_it),
        CM_TEST(an_ipv6_wildcard_takes_both_families_unless_told_not_to),
        CM_TEST(a_route_agrees_with_the_port),
        CM_TEST(an_address_that_nobody_has_does_not_resolve),
        CM_TEST(steps_out_of_order_are_refused),
        CM_TEST(options_are_checked),
        CM_TEST(a_program_can_bring_its_own_path),
        CM_TEST(a_gid_serves_as_an_address_and_frees_all_the_private_data),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
