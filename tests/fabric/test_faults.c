/* The fault grammar, and what each fault does to packets. */

#include "tests/fabric/bench.h"

static struct bench *open_star(void)
{
    return bench_open("star:4", (struct fabric_options){});
}

static void send_to_node1(uint32_t payload_bytes, unsigned count)
{
    send_packets("node0/P1", headers_to("node1/P1"), payload_bytes, count);
    run_for(0);
}

static void a_fault_that_could_never_match_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"link-dwon node0/P1", "no fault called 'link-dwon'; there are link-down, "},
        {"link-down", "expected PORT but found the end; write link-down PORT"},
        {"link-down node9/P1", "no cabled port, host or switch called 'node9/P1'"},
        {"link-down leaf0/P30", "leaf0/P30 has no cable"},
        {"link-down node0/P1 at 1s after 5 packets", "not both"},
        {"link-down node0/P1 after 0 packets", "from 1 up"},
        {"link-down node0/P1 for 0s", "no time at all"},
        {"link-down node0/P1 at soon", "not a duration"},
        {"link-down node0/P1 please", "expected the end but found 'please'"},
        {"switch-down node0", "not a switch"},
        {"switch-down leaf0/P1", "not a switch"},
        {"flap node0/P1 every 1ms down 1ms", "never be up"},
        {"drop 0% on node0/P1", "not a percentage"},
        {"drop 101% on node0/P1", "not a percentage"},
        {"drop nan% on node0/P1", "not a percentage"},
        {"drop 1% node0/P1", "expected 'on' but found 'node0/P1'"},
        {"drop 1% packet 3 on node0/P1", "not both"},
        {"drop akc on node0/P1", "no kind of packet called 'akc'"},
        {"drop over 4096 on node0/P1", "no packet carries more than 4096"},
        {"drop ack over 0 on node0/P1", "no 'ack' packet has a payload"},
        {"drop over 100 under 101 on node0/P1", "no packet has such a size"},
        {"degrade node0/P1 to 4xHDR", "only 4xEDR as it is"},
        {"degrade node0/P1 to 3xSDR", "not a rate"},
        {"swap-cables node0/P1 leaf0/P1", "same cable"},
        {"swap-cables leaf0/P20 leaf0/P21", "neither"},
        {"swap-cables leaf0 leaf0/P1", "'leaf0' is not one port"},
        {"lid-change node0 for 1s", "cannot be undone"},
        {"lid-change node0 to 2", "in use"},
        {"pkey leaf0/P1 to 0x8001", "not an adapter's port"},
        {"mtu node0/P1 to 1000", "not 256"},
        {"remove-device leaf0", "no adapter"},
        {"kill node0", "nothing that kill could act on"},
        {"memlock 1M on leaf0", "no host"},
        {"fail post_send", "no control verb called 'post_send'"},
        {"fail reg_mr with ENOPE", "not an error name"},
    };
    struct bench *bench = open_star();

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;

        assert_null(faults_add(bench->emu->faults, cases[i][0], &error));
        expect_text(error->message, cases[i][1]);
    }
    assert_int_equal(faults_count(bench->emu->faults), 0);
}

static void after_lets_exactly_that_many_pass(void **state)
{
    struct bench *bench = open_star();
    const struct fault *fault = inject("link-down node1/P1 after 10 packets for 2s");

    assert_false(is_clean("node0/P1", "node1/P1"));
    assert_true(is_clean("node0/P1", "node2/P1"));
    send_packets("node1/P1", headers_to("node2/P1"), 0, 4);
    run_for(NS_PER_S);
    g_autofree char *unfired = fault_explain_unfired(fault);
    expect_text(unfired, "never fired: only 4 packets crossed$");

    send_to_node1(0, 20);
    assert_true(fault->fired && bench->arrivals->len == 10 && bench->losses == 14);
    assert_string_equal(bench->cause, "leaf0/P2, down since 1.000 s (fault 1)");
    /* The cause stays the same when the manager has withdrawn the route. */
    run_for(NS_PER_S);
    expect_loss("node0/P1", headers_to("node1/P1"), 0, "^leaf0/P2, down since 1.000 s \\(fault 1\\)$");
    run_for(2 * NS_PER_S);
    assert_true(is_clean("node0/P1", "node1/P1"));
}

static void a_flap_repeats_until_it_ends(void **state)
{
    open_star();
    inject("flap node1/P1 every 100ms down 20ms at 1s for 450ms");
    run_for(1110 * NS_PER_MS);
    expect_loss("node0/P1", headers_to("node1/P1"), 0, "flapping since 1.000 s");
    run_for(50 * NS_PER_MS);
    expect_delivery("node0/P1", "node1/P1");
    run_for(10 * NS_PER_S);
    assert_int_equal(counter_of("node1/P1", COUNTER_LINK_DOWNED), 5);
    assert_int_equal(info_of("node1/P1")->state, PORT_ACTIVE);
}

static void percentages_hold_and_corruption_counts(void **state)
{
    struct bench *bench = open_star();
    const struct fault *drop = inject("drop 10% on node0/P1"), *corrupt = inject("corrupt 5% on leaf0/P2");
    const struct fault *duplicate = inject("duplicate 2.5% on leaf0/P2");

    assert_false(drop->fired);
    send_to_node1(0, 10000);
    assert_in_range(drop->strikes, 880, 1120);
    assert_in_range(corrupt->strikes, 370, 530);
    assert_in_range(duplicate->strikes, 165, 285);
    assert_int_equal(bench->losses, drop->strikes + corrupt->strikes);
    assert_in_range(bench->arrivals->len + bench->losses, 10000 + duplicate->strikes - 40,
                    10000 + duplicate->strikes);
    assert_int_equal(counter_of("node1/P1", COUNTER_RCV_ERRORS), corrupt->strikes);
    assert_int_equal(counter_of("leaf0/P1", COUNTER_RCV_ERRORS), 0);
}

static guint digest_of_losses(uint64_t seed, const char *other_fault)
{
    struct bench *bench = bench_open("star:4", (struct fabric_options){.seed = seed});
    guint digest = 0;

    inject(other_fault);
    inject("drop 30% on node0/P1");
    send_to_node1(0, 100);
    for (unsigned i = 0; i < bench->arrivals->len; i++)
        digest = digest * 31 + arrival_at(i)->headers.psn;
    bench_close(nullptr);
    return digest;
}

static void draws_depend_on_the_seed_and_on_no_other_fault(void **state)
{
    assert_int_equal(digest_of_losses(1, "link-down node3"), digest_of_losses(1, "drop 50% ack on node0"));
    assert_int_not_equal(digest_of_losses(1, "link-down node3"), digest_of_losses(2, "link-down node3"));
}

static void filters_choose_by_size_kind_and_number(void **state)
{
    struct bench *bench = open_star();
    struct headers ack = headers_to("node1/P1");

    inject("drop over 1K under 2K on node1");
    inject("drop under 1 on node2");
    send_to_node1(1024, 1);
    send_to_node1(2048, 1);
    expect_loss("node0/P1", headers_to("node1/P1"), 1025, "dropping since .* \\(fault 1\\)");
    expect_loss("node0/P1", headers_to("node2/P1"), 0, "fault 2");
    expect_delivery("node0/P1", "node2/P1");

    inject("drop ACK packet 2 on node0/P1");
    ack.operation = OP_ACK;
    send_packets("node0/P1", ack, 0, 1);
    send_to_node1(0, 1);
    expect_loss("node0/P1", ack, 0, "fault 3");
    assert_int_equal(bench->losses, 3);
    assert_true(is_clean("node0/P1", "node3/P1"));
}

static void a_delay_that_ends_reorders_nothing(void **state)
{
    struct bench *bench = open_star();

    inject("delay 5ms on node1/P1 for 2ms");
    for (int i = 0; i < 10; i++) {
        send_to_node1(0, 1);
        run_for(NS_PER_MS);
    }
    assert_int_equal(bench->arrivals->len, 10);
    assert_int_equal(arrival_at(0)->time_ns, 5 * NS_PER_MS);
    for (unsigned i = 0; i < 10; i++)
        assert_int_equal(arrival_at(i)->headers.psn, i);
    assert_true(is_clean("node0/P1", "node1/P1"));
}

static void both_ends_report_a_degraded_rate(void **state)
{
    open_star();
    inject("degrade leaf0/P1 to 1x for 2s");
    inject("degrade node0/P1 to QDR for 1s");
    assert_true(info_of("node0/P1")->rate.lanes == 1 && info_of("leaf0/P1")->rate.speed == SPEED_QDR);
    assert_true(is_clean("node0/P1", "node1/P1"));
    run_for(NS_PER_S);
    assert_true(info_of("leaf0/P1")->rate.lanes == 1 && info_of("node0/P1")->rate.speed == SPEED_EDR);
    run_for(NS_PER_S);
    assert_int_equal(info_of("node0/P1")->rate.lanes, 4);
}

static void swapped_cables_lead_elsewhere(void **state)
{
    open_star();
    inject("swap-cables leaf0/P1 leaf0/P2 for 2s");
    inject("swap-cables leaf0/P3 leaf0/P9");
    run_for(NS_PER_S);
    assert_int_equal(info_of("node0/P1")->peer, port_named("leaf0/P2"));
    assert_int_equal(info_of("leaf0/P3")->state, PORT_DOWN);
    expect_delivery("node0/P1", "node2/P1");
    assert_int_equal(counter_of("leaf0/P9", COUNTER_XMIT_PACKETS), 1);
    run_for(2 * NS_PER_S);
    assert_int_equal(info_of("node0/P1")->peer, port_named("leaf0/P1"));
    expect_delivery("node0/P1", "node1/P1");
}

static void only_the_new_lid_answers(void **state)
{
    open_star();
    struct headers old = headers_to("node1/P1");

    inject("lid-change node1 to 0x100");
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(info_of("node1/P1")->lid, 0x100);
        expect_delivery("node0/P1", "node1/P1");
        expect_loss("node0/P1", old, 0, "no longer that of node1/P1 since 0.000 s \\(fault 1\\)$");
        run_for(NS_PER_S);
    }
}

static void a_wrong_pkey_outlasts_the_manager_and_then_goes(void **state)
{
    struct bench *bench = open_star();
    const uint16_t managed = 0x8007;
    uint32_t port = port_named("node1/P1");

    inject("pkey node1 to 0x8001 for 1s");
    inject("pkey node1 to 0x0002 for 2s");
    fabric_set_pkeys(bench->fabric, port, 5, &managed, 1);
    run_for(NS_PER_S);
    assert_true(port_pkey(&bench->emu->arena, port, 0) == 2 && port_pkey(&bench->emu->arena, port, 5) == 0);
    run_for(NS_PER_S);
    assert_true(port_pkey(&bench->emu->arena, port, 0) == 0xffff &&
                port_pkey(&bench->emu->arena, port, 5) == managed);
}

static void a_small_mtu_loses_only_long_packets(void **state)
{
    struct bench *bench = open_star();

    inject("mtu node1/P1 to 512 for 1s");
    send_to_node1(512, 1);
    expect_loss("node0/P1", headers_to("node1/P1"), 513, "MTU of 512 since 0.000 s \\(fault 1\\)$");
    run_for(NS_PER_S);
    send_to_node1(4096, 1);
    assert_int_equal(bench->arrivals->len, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_fault_that_could_never_match_is_refused),
        BENCH_TEST(after_lets_exactly_that_many_pass),
        BENCH_TEST(a_flap_repeats_until_it_ends),
        BENCH_TEST(percentages_hold_and_corruption_counts),
        cmocka_unit_test(draws_depend_on_the_seed_and_on_no_other_fault),
        BENCH_TEST(filters_choose_by_size_kind_and_number),
        BENCH_TEST(a_delay_that_ends_reorders_nothing),
        BENCH_TEST(both_ends_report_a_degraded_rate),
        BENCH_TEST(swapped_cables_lead_elsewhere),
        BENCH_TEST(only_the_new_lid_answers),
        BENCH_TEST(a_wrong_pkey_outlasts_the_manager_and_then_goes),
        BENCH_TEST(a_small_mtu_loses_only_long_packets),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
