/* What ports and switches do with packets. Each case runs with wires that take time and wires that take none.
 */
#include "tests/fabric/bench.h"

#define TREE "fat-tree:4,radix=4" /* node0 and node1 on leaf0, node2 and node3 on leaf1. */

static bool timed;

static struct bench *open_tree(bool roce)
{
    return bench_open(TREE, (struct fabric_options){.roce = roce, .timed = timed});
}

static uint8_t *routes_of(const struct bench *bench, const char *node)
{
    return fabric_edit_routes(bench->fabric, node_named(node), 64);
}

static void packets_count_on_the_ports_that_a_trace_names(void **state)
{
    struct bench *bench = open_tree(false);
    struct headers headers = headers_to("node2/P1");
    struct path path;

    send_packets("node0/P1", headers, 100, 10);
    run_for(NS_PER_MS);
    assert_int_equal(bench->arrivals->len, 10);
    assert_int_equal(arrival_at(9)->headers.slid, info_of("node0/P1")->lid);
    /* LRH, BTH, payload and ICRC. */
    assert_int_equal(counter_of("node0/P1", COUNTER_XMIT_BYTES), 10 * (8 + 12 + 100 + 4));
    assert_int_equal(counter_of("node2/P1", COUNTER_RCV_UNICAST), 10);
    assert_int_equal(counter_of("node1/P1", COUNTER_RCV_PACKETS), 0);
    assert_int_equal(fabric_totals(bench->fabric).packet_hops, 40);
    assert_int_equal(fabric_trace(bench->fabric, port_named("node0/P1"), &headers, &path), !timed);
    assert_int_equal(path.hop_count, timed ? 0 : 4);
    for (unsigned hop = 0; hop < path.hop_count; hop++)
        assert_int_equal(port_counters(&bench->emu->arena, path.hops[hop])[COUNTER_XMIT_PACKETS], 10);
}

static void a_port_reaches_itself_without_its_cable(void **state)
{
    open_tree(false);
    expect_delivery("node0/P1", "node0/P1");
    assert_int_equal(counter_of("node0/P1", COUNTER_XMIT_PACKETS), 0);
}

static void a_grh_with_no_dlid_is_routed_by_gid(void **state)
{
    struct bench *bench = open_tree(false);
    struct headers headers = headers_to("node3/P1");

    headers.dlid = 0;
    headers.has_grh = true;
    fabric_set_guid(bench->fabric, port_named("node3/P1"), 2, 0x1234);
    port_gid(&bench->emu->arena, port_named("node3/P1"), 2, headers.grh.dgid);
    send_packets("node0/P1", headers, 0, 1);
    run_for(NS_PER_MS);
    assert_int_equal(arrival_at(0)->port, port_named("node3/P1"));
    headers.grh.dgid[1]++;
    expect_loss("node0/P1", headers, 0, "no port with a LID has GID fe81::1234");
}

static void bad_tables_lose_packets_with_a_cause(void **state)
{
    struct bench *bench = open_tree(false);
    struct headers headers = headers_to("node1/P1");
    uint8_t *leaf0 = routes_of(bench, "leaf0");

    leaf0[headers.dlid] = SWITCH_NO_ROUTE;
    expect_loss("node0/P1", headers, 0, "^leaf0, which has no route to node1/P1$");
    leaf0[headers.dlid] = 1;
    expect_loss("node0/P1", headers, 0, "^leaf0/P1, whose switch routes LID [0-9]+ back");
    assert_int_equal(counter_of("leaf0/P1", COUNTER_RCV_SWITCH_RELAY_ERRORS), 2);
    expect_loss("node2/P1", headers, 0, "^node0/P1, which does not have LID");
    assert_false(is_clean("node2/P1", "node1/P1"));
    headers.dlid = info_of("leaf0/P0")->lid;
    expect_loss("node2/P1", headers, 0, "that switch's own");
}

static void a_forwarding_loop_ends(void **state)
{
    struct bench *bench = bench_open("torus:3x1x1", (struct fabric_options){.timed = timed});
    struct headers headers = headers_to("node0/P1");

    for (int i = 0; i < 3; i++)
        routes_of(bench, (const char *[]){"leaf0", "leaf1", "leaf2"}[i])[headers.dlid] = 2;
    expect_loss("node1/P1", headers, 0, "forwarding loop");
    assert_false(is_clean("node1/P1", "node0/P1"));
}

static void switches_check_mtu_partition_and_lane(void **state)
{
    struct bench *bench = open_tree(false);
    struct headers headers = headers_to("node1/P1");
    const uint16_t limited = 0x0005;
    const uint8_t vls[SERVICE_LEVELS] = {3, VL_MANAGEMENT};

    info_of("leaf0/P2")->mtu = mtu_from_bytes(1024);
    expect_loss("node0/P1", headers, 1025, "^leaf0/P2, too long for its MTU of 1024$");

    fabric_set_sl_to_vl(bench->fabric, port_named("leaf0/P2"), 1, vls);
    expect_delivery("node0/P1", "node1/P1");
    assert_int_equal(arrival_at(0)->headers.vl, 3);
    headers.sl = 1;
    expect_loss("node0/P1", headers, 0, "maps SL 1 to VL15");

    headers.sl = 0;
    fabric_set_pkeys(bench->fabric, port_named("leaf0/P1"), 0, &limited, 1);
    info_of("leaf0/P1")->enforces_inbound = true;
    headers.pkey = 0x8006;
    expect_loss("node0/P1", headers, 0, "^leaf0/P1, which does not allow P_Key 0x8006$");
    assert_int_equal(counter_of("leaf0/P1", COUNTER_RCV_CONSTRAINT_ERRORS), 1);
    headers.pkey = limited;
    send_packets("node0/P1", headers, 0, 1);
    run_for(NS_PER_MS);
    assert_int_equal(bench->arrivals->len, 2);
}

static void a_link_trains_to_what_both_ends_enable(void **state)
{
    struct bench *bench = open_tree(false);
    struct port_info *near = info_of("leaf0/P2"), *far = info_of("node1/P1");

    near->widths_enabled = link_width_bit(1);
    far->speeds_enabled = 1 << SPEED_SDR | 1 << SPEED_QDR;
    fabric_retrain_link(bench->fabric, port_named("leaf0/P2"));
    assert_true(far->rate.lanes == 1 && far->rate.speed == SPEED_QDR && near->rate.speed == SPEED_QDR);
    assert_int_equal(far->state, PORT_INIT);
    assert_false(fabric_set_port_state(bench->fabric, port_named("node1/P1"), PORT_ACTIVE));
    expect_loss("node0/P1", headers_to("node1/P1"), 0, "^leaf0/P2, which no subnet manager has made active");
    run_for(NS_PER_S);
    expect_delivery("node0/P1", "node1/P1");

    fabric_disable_link(bench->fabric, port_named("leaf0/P2"));
    assert_true(near->phys_state == PHYS_DISABLED && far->phys_state == PHYS_POLLING &&
                far->state == PORT_DOWN);
    assert_int_equal(counter_of("node1/P1", COUNTER_LINK_DOWNED), 2);
    run_for(NS_PER_S);
    expect_loss("node2/P1", headers_to("node1/P1"), 0, "^leaf0/P2, whose link is disabled$");
}

static void a_directed_route_stops_at_a_watched_or_dead_link(void **state)
{
    const struct arena *arena = &open_tree(false)->emu->arena;
    uint8_t back[3];

    assert_int_equal(fabric_follow_route(arena, port_named("node0/P1"), (uint8_t[]){0, 1, 2}, 2, back),
                     port_named("node1/P1"));
    assert_true(back[1] == 1 && back[2] == 1);
    assert_int_equal(fabric_follow_route(arena, port_named("node0/P1"), (uint8_t[]){0, 1, 2, 1}, 3, nullptr),
                     IB_NONE);
    assert_int_equal(fabric_follow_route(arena, port_named("node0/P1"), (uint8_t[]){0, 1, 200}, 2, nullptr),
                     IB_NONE);
    inject("drop 1% on node1/P1");
    assert_int_equal(fabric_follow_route(arena, port_named("node0/P1"), (uint8_t[]){0, 1, 2}, 2, nullptr),
                     IB_NONE);
}

static unsigned arrivals_at(const struct bench *bench, const char *port)
{
    unsigned count = 0;

    for (unsigned i = 0; i < bench->arrivals->len; i++)
        count += arrival_at(i)->port == port_named(port);
    return count;
}

static void multicast_follows_the_masks_and_loops_back(void **state)
{
    struct bench *bench = bench_open("star:20", (struct fabric_options){.timed = timed});
    struct headers headers = {
        .dlid = 0xc155, .transport = TRANSPORT_UD, .operation = OP_SEND_ONLY, .dest_qp = 0xffffff};

    fabric_set_multicast_mask(bench->fabric, node_named("leaf0"), headers.dlid, 0, 1 << 1 | 1 << 3);
    fabric_set_multicast_mask(bench->fabric, node_named("leaf0"), headers.dlid, 1, 1 << 4);
    send_packets("node0/P1", headers, 4096, 100);
    run_for(NS_PER_MS);
    assert_int_equal(bench->arrivals->len, 300);
    assert_true(arrivals_at(bench, "node0/P1") == 100 && arrivals_at(bench, "node19/P1") == 100);
    assert_int_equal(counter_of("node2/P1", COUNTER_RCV_MULTICAST), 100);
    assert_int_equal(counter_of("node0/P1", COUNTER_RCV_PACKETS), 0);
}

static void a_multicast_loop_ends(void **state)
{
    struct bench *bench = bench_open("torus:3x1x1", (struct fabric_options){.timed = timed});
    struct headers headers = {
        .dlid = 0xc155, .transport = TRANSPORT_UD, .operation = OP_SEND_ONLY, .dest_qp = 0xffffff};

    for (int i = 0; i < 3; i++)
        fabric_set_multicast_mask(bench->fabric, node_named((const char *[]){"leaf0", "leaf1", "leaf2"}[i]),
                                  headers.dlid, 0, 0xe);
    send_packets("node0/P1", headers, 0, 1);
    run_for(NS_PER_S);
    expect_text(bench->cause, "forwarding loop");
}

static void roce_routes_by_gid_and_round_failures(void **state)
{
    struct bench *bench = open_tree(true);
    struct headers headers = headers_to("node3/P1");

    assert_int_equal(info_of("node3/P1")->lid, 0);
    expect_delivery("node0/P1", "node3/P1");
    fabric_set_address(bench->fabric, port_named("node3/P1"), 0x7f010203);
    port_gid(&bench->emu->arena, port_named("node3/P1"), 1, headers.grh.dgid);
    assert_memory_equal(headers.grh.dgid, "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\1\2\3", 16);
    assert_int_equal(fabric_find_gid(bench->fabric, headers.grh.dgid), port_named("node3/P1"));

    inject("switch-down spine0 for 1s");
    expect_delivery("node0/P1", "node3/P1");
    inject("switch-down spine1");
    expect_loss("node0/P1", headers, 0,
                "^leaf0, which has no route to node3/P1: see leaf1/P3, down with spine0");
    run_for(NS_PER_S);
    expect_delivery("node0/P1", "node3/P1");
}

static void roce_multicast_reaches_each_port_once(void **state)
{
    struct bench *bench = bench_open("torus:3x3x2", (struct fabric_options){.roce = true, .timed = timed});
    struct headers headers = {.has_grh = true,
                              .transport = TRANSPORT_UD,
                              .operation = OP_SEND_ONLY,
                              .dest_qp = 0xffffff,
                              .grh.dgid = {[10] = 0xff, 0xff, 239, 1, 1, 1}};

    send_packets("node5/P1", headers, 8, 1);
    run_for(NS_PER_MS);
    assert_int_equal(bench->arrivals->len, 18);
    for (int host = 0; host < 18; host++) {
        g_autofree char *port = g_strdup_printf("node%d/P1", host);

        assert_int_equal(arrivals_at(bench, port), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(packets_count_on_the_ports_that_a_trace_names),
        BENCH_TEST(a_port_reaches_itself_without_its_cable),
        BENCH_TEST(a_grh_with_no_dlid_is_routed_by_gid),
        BENCH_TEST(bad_tables_lose_packets_with_a_cause),
        BENCH_TEST(a_forwarding_loop_ends),
        BENCH_TEST(switches_check_mtu_partition_and_lane),
        BENCH_TEST(a_link_trains_to_what_both_ends_enable),
        BENCH_TEST(a_directed_route_stops_at_a_watched_or_dead_link),
        BENCH_TEST(multicast_follows_the_masks_and_loops_back),
        BENCH_TEST(a_multicast_loop_ends),
        BENCH_TEST(roce_routes_by_gid_and_round_failures),
        BENCH_TEST(roce_multicast_reaches_each_port_once),
    };
    int failures = cmocka_run_group_tests_name("instant", tests, nullptr, nullptr);

    timed = true;
    return failures + cmocka_run_group_tests_name("timed", tests, nullptr, nullptr);
}
