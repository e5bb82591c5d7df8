/* Credits between two timed parts, in virtual time: node0 is one part, and its switch and node1 the other. */
#include "emu/server/emu.h"
#include "fabric/base/rng.h"
#include "fabric/fault/faults.h"
#include "fabric/ib/border.h"
#include "fabric/trunk/parts.h"

#include <setjmp.h>

#include <cmocka.h>

enum {
    PAYLOAD_BYTES = 4096,
    WINDOW_PACKETS = 7, /* With their headers, in a buffer of 32 KiB. */
};

static struct topology *topology;
static uint8_t *parts;
static struct part {
    struct emu *emu;
    struct border border;
} halves[2];
static struct {
    unsigned exported, arrived, most_ahead;
    bool loses_packets;
    unsigned credits_lost_percent;
    struct rng rng;
    GArray *credits[2]; /* On their way to each part. */
} trunk;

static bool send_packet(struct border *border, unsigned part, const struct border_packet *packet,
                        const void *payload)
{
    if (packet->payload_bytes != PAYLOAD_BYTES)
        return true;
    trunk.exported++;
    trunk.most_ahead = MAX(trunk.most_ahead, trunk.exported - trunk.arrived);
    if (!trunk.loses_packets)
        assert_true(border_receive(halves[part].emu->fabric, border->part, packet, payload));
    return true;
}

static void send_credits(struct border *border, unsigned part, const struct border_credits *credits)
{
    if (rng_below(&trunk.rng, 100) >= trunk.credits_lost_percent)
        g_array_append_val(trunk.credits[part], *credits);
}

static void ignore_loss(struct border *border, unsigned part, const struct border_packet *packet,
                        const char *cause)
{
}

static void on_receive(struct endpoint *endpoint, uint32_t port, struct packet *packet)
{
    trunk.arrived++;
    packet_free(packet);
}

static int set_up(void **state)
{
    static struct endpoint probe = {on_receive};
    const struct emu_options options = {
        {mtu_from_bytes(PAYLOAD_BYTES), .timed = true}, .builtin_sm = true, .fixed_addresses = true};

    topology = topology_load("star:2", nullptr, nullptr);
    parts = memset(g_malloc(topology->node_count), 1, topology->node_count);
    parts[topology->ports[topology_find_port(topology, "node0/P1")].node] = 0;
    memset(&trunk, 0, sizeof(trunk));
    for (unsigned i = 0; i < 2; i++) {
        halves[i] = (struct part){emu_new(topology, &options, nullptr),
                                  {parts, i, send_packet, .lost = ignore_loss, .credits = send_credits}};
        trunk.credits[i] = g_array_new(false, false, sizeof(struct border_credits));
        fabric_use_border(halves[i].emu->fabric, &halves[i].border);
        fabric_attach(halves[i].emu->fabric, ENDPOINT_DATA, &probe);
        emu_start_faults(halves[i].emu);
    }
    return 0;
}

static int tear_down(void **state)
{
    for (unsigned i = 0; i < 2; i++) {
        emu_free(halves[i].emu);
        g_array_unref(trunk.credits[i]);
    }
    g_free(parts);
    topology_free(topology);
    return 0;
}

static void run_for(uint64_t ns)
{
    for (uint64_t turn = 0; turn < 2 * ns / NS_PER_US; turn++) {
        struct emu *emu = halves[turn % 2].emu;
        GArray *credits = trunk.credits[turn % 2];
        uint64_t until_ns = clock_now_ns(emu->clock) + NS_PER_US;

        for (unsigned i = 0; i < credits->len; i++)
            assert_true(border_receive_credits(emu->fabric, 1 - turn % 2,
                                               &g_array_index(credits, struct border_credits, i)));
        g_array_set_size(credits, 0);
        while (clock_step(emu->clock, until_ns))
            ;
        clock_set(emu->clock, until_ns);
    }
}

static void send_packets(unsigned count)
{
    struct emu *emu = halves[0].emu;

    while (count--) {
        struct packet *packet = packet_new(PAYLOAD_BYTES, false);

        packet->headers = (struct headers){
            fabric_port(&emu->arena, topology_find_port(topology, "node1/P1"))->lid,
            .operation = OP_SEND_ONLY,
            .pkey = 0xffff,
            .dest_qp = 0x20,
        };
        fabric_send(emu->fabric, topology_find_port(topology, "node0/P1"), packet);
    }
}

static void inject(const char *fault)
{
    for (unsigned i = 0; i < 2; i++)
        assert_non_null(faults_add(halves[i].emu->faults, fault, nullptr));
}

/* No more and no fewer packets leave than the far buffer holds, while no credit comes back. */
static void expect_whole_window(void)
{
    unsigned before = trunk.exported;

    trunk.credits_lost_percent = 100;
    send_packets(2 * WINDOW_PACKETS);
    run_for(100 * NS_PER_US);
    assert_int_equal(trunk.exported - before, WINDOW_PACKETS);
}

static void a_slow_cable_holds_back_a_sender_in_another_part(void **state)
{
    struct emu *emu = halves[0].emu;

    inject("degrade node1/P1 to 1xSDR");
    send_packets(100);
    run_for(2 * NS_PER_MS);
    assert_int_equal(trunk.arrived, 100);
    assert_in_range(trunk.most_ahead, WINDOW_PACKETS, WINDOW_PACKETS + 1);
    fabric_settle_counters(emu->fabric);
    assert_true(port_counters(&emu->arena, topology_find_port(topology, "node0/P1"))[COUNTER_XMIT_WAIT] > 0);
    expect_whole_window();
}

static void a_later_credit_makes_up_for_lost_ones(void **state)
{
    trunk.credits_lost_percent = 10;
    send_packets(300);
    run_for(NS_PER_MS);
    assert_int_equal(trunk.arrived, 300);
    trunk.credits_lost_percent = 0;
    send_packets(1);
    run_for(100 * NS_PER_US);
    expect_whole_window();
}

static void packets_that_faults_drop_return_their_credits(void **state)
{
    inject("drop 30% on node0/P1");
    inject("drop 30% on node1/P1");
    inject("duplicate 10% on node0/P1");
    inject("delay 5us on node0/P1");
    send_packets(300);
    run_for(2 * NS_PER_MS);
    assert_in_range(trunk.arrived, 100, 250);
    trunk.most_ahead = trunk.exported = trunk.arrived = 0;
    send_packets(300);
    run_for(2 * NS_PER_MS);
    assert_in_range(trunk.arrived, 100, 250);
}

static void packets_that_vanish_with_a_part_leak_nothing(void **state)
{
    trunk.loses_packets = true;
    send_packets(WINDOW_PACKETS);
    run_for(100 * NS_PER_US);
    trunk.loses_packets = false;
    border_set_absent(halves[0].emu->fabric, 1, true);
    border_set_absent(halves[0].emu->fabric, 1, false);
    run_for(20 * NS_PER_MS);
    send_packets(20);
    run_for(100 * NS_PER_US);
    assert_int_equal(trunk.arrived, 20);
    expect_whole_window();
}

static void impossible_credits_are_refused(void **state)
{
    struct fabric *fabric = halves[0].emu->fabric;
    uint32_t port = topology_find_port(topology, "node0/P1");

    assert_false(border_receive_credits(fabric, 1, &(struct border_credits){topology->port_count}));
    assert_false(border_receive_credits(fabric, 1, &(struct border_credits){port, DATA_VLS}));
    assert_false(border_receive_credits(fabric, 2, &(struct border_credits){topology->ports[port].peer}));
}

#define PARTS_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PARTS_TEST(a_slow_cable_holds_back_a_sender_in_another_part),
        PARTS_TEST(a_later_credit_makes_up_for_lost_ones),
        PARTS_TEST(packets_that_faults_drop_return_their_credits),
        PARTS_TEST(packets_that_vanish_with_a_part_leak_nothing),
        PARTS_TEST(impossible_credits_are_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
