/* The timed fabric against arithmetic. Links are 4xEDR, on which a byte takes 0.08 ns. */
#include "fabric/base/rng.h"
#include "tests/fabric/bench.h"

enum {
    FULL_PACKET_NS = 330 /* 4096 + 26 bytes. */
};

static struct bench *open_timed(const char *topology)
{
    return bench_open(topology, (struct fabric_options){.timed = true});
}

static void switches_cut_through(void **state)
{
    open_timed("fat-tree:4,radix=4");
    send_packets("node0/P1", headers_to("node2/P1"), 4096, 1);
    run_for(NS_PER_MS);
    assert_in_range(arrival_at(0)->time_ns, FULL_PACKET_NS + 4 * 10 + 3 * 100 - 1,
                    FULL_PACKET_NS + 4 * 10 + 3 * 100);
}

static void a_fast_output_waits_for_a_slow_input(void **state)
{
    open_timed("star:2");
    inject("degrade node0/P1 to 1xSDR");
    send_packets("node0/P1", headers_to("node1/P1"), 4096, 1);
    run_for(NS_PER_MS);
    assert_in_range(arrival_at(0)->time_ns, 4122 * 4 + 115, 4122 * 4 + 120);
}

static void packets_of_any_size_keep_their_order(void **state)
{
    struct bench *bench = open_timed("fat-tree:4,radix=4");
    struct rng rng = {1};

    inject("degrade node0/P1 to 1xQDR");
    inject("degrade node2/P1 to 4xFDR");
    inject("delay 3us on node2/P1 at 200us for 300us");
    for (int i = 0; i < 2000; i++)
        send_packets("node0/P1", headers_to("node2/P1"), (uint32_t)rng_below(&rng, i % 2 ? 4097 : 8), 1);
    run_for(NS_PER_S);
    assert_int_equal(bench->arrivals->len, 2000);
    for (unsigned i = 0; i < 2000; i++)
        assert_int_equal(arrival_at(i)->headers.psn, i);
}

static uint64_t victim_time_ns(uint8_t sl)
{
    struct bench *bench = open_timed("star:4");
    struct headers victim = headers_to("node2/P1");
    uint64_t time_ns = 0;

    victim.sl = sl;
    inject("degrade node1/P1 to 1xSDR");
    for (int i = 0; i < 100; i++) {
        send_packets("node0/P1", headers_to("node1/P1"), 4096, 1);
        send_packets("node0/P1", victim, 4096, 1);
    }
    run_for(NS_PER_S);
    assert_true(bench->arrivals->len == 200 && counter_of("node0/P1", COUNTER_XMIT_WAIT) > 0);
    for (unsigned i = 0; i < 200; i++)
        time_ns = arrival_at(i)->port == port_named("node2/P1") ? arrival_at(i)->time_ns : time_ns;
    bench_close(nullptr);
    return time_ns;
}

static void congestion_spreads_within_a_lane_and_not_beyond(void **state)
{
    assert_in_range(victim_time_ns(0), 90 * 4122 * 4, 100 * 4122 * 4);
    assert_in_range(victim_time_ns(1), 100 * FULL_PACKET_NS - 100, 112 * FULL_PACKET_NS);
}

/* How many of the first 400 packets to leave are on VL1. */
static unsigned share_of_vl1(struct vl_arbitration table, uint8_t high_limit)
{
    struct bench *bench = open_timed("pair");
    struct headers headers = headers_to("node1/P1");
    unsigned count = 0;

    fabric_set_vl_arbitration(bench->fabric, port_named("node0/P1"), &table);
    info_of("node0/P1")->vl_high_limit = high_limit;
    for (headers.sl = 0; headers.sl < 2; headers.sl++)
        send_packets("node0/P1", headers, 998, 500); /* Just over 16 blocks. */
    run_for(NS_PER_MS);
    assert_int_equal(bench->arrivals->len, 1000);
    for (unsigned i = 0; i < 400; i++)
        count += arrival_at(i)->headers.vl;
    bench_close(nullptr);
    return count;
}

static void arbitration_follows_weights_and_priority(void **state)
{
    const struct vl_arbitration priority = {.low = {{0, 17}}, .high = {{1, 17}}};

    assert_in_range(share_of_vl1((struct vl_arbitration){.low = {{0, 17}, {1, 51}}}, 0), 298, 302);
    assert_int_equal(share_of_vl1(priority, 255), 400);
    assert_int_equal(share_of_vl1(priority, 0), 200);
    assert_int_equal(share_of_vl1(priority, 1), 320);
}

static void a_packet_that_waits_too_long_is_discarded(void **state)
{
    struct bench *bench = open_timed("fat-tree:4,radix=4");

    inject("degrade node2/P1 to 1xSDR");
    info_of("spine0/P2")->hoq_life = info_of("spine1/P2")->hoq_life = 1;
    send_packets("node0/P1", headers_to("node2/P1"), 4096, 50);
    run_for(NS_PER_S);
    assert_true(bench->losses > 0 && bench->losses + bench->arrivals->len == 50);
    assert_int_equal(counter_of("spine0/P2", COUNTER_HOQ_DISCARDS) +
                         counter_of("spine1/P2", COUNTER_HOQ_DISCARDS),
                     bench->losses);
    expect_text(bench->cause, "^spine./P2, whose VL0 had no credit for the head-of-queue lifetime$");
}

static void faults_leak_no_credits(void **state)
{
    struct bench *bench = open_timed("fat-tree:4,radix=4");

    inject("drop 20% on leaf0 for 100us");
    inject("duplicate 20% on leaf1 for 100us");
    inject("corrupt 20% on node0/P1 for 100us");
    inject("swap-cables leaf0/P3 leaf0/P4 at 50us");
    inject("link-down node2/P1 at 30us for 10us");
    send_packets("node0/P1", headers_to("node2/P1"), 4096, 500);
    send_packets("node1/P1", headers_to("node2/P1"), 4096, 500);
    run_for(NS_PER_S);

    g_array_set_size(bench->arrivals, 0);
    send_packets("node0/P1", headers_to("node2/P1"), 4096, 500);
    run_for(500 * FULL_PACKET_NS + 500);
    assert_int_equal(bench->arrivals->len, 500);
    assert_int_equal(clock_next_ns(bench->emu->clock), CLOCK_NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(switches_cut_through),
        BENCH_TEST(a_fast_output_waits_for_a_slow_input),
        BENCH_TEST(packets_of_any_size_keep_their_order),
        cmocka_unit_test(congestion_spreads_within_a_lane_and_not_beyond),
        cmocka_unit_test(arbitration_follows_weights_and_priority),
        BENCH_TEST(a_packet_that_waits_too_long_is_discarded),
        BENCH_TEST(faults_leak_no_credits),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
