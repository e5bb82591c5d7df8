/* The Myrinet and Ethernet fabrics, in virtual time, with the test in place of the cards. */
#include "fabric/base/rng.h"
#include "fabric/ethernet/ethernet.h"
#include "fabric/myrinet/myrinet.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
    MAX_HOSTS = 8,
    NS_PER_BYTE = 4 /* At 2 Gb/s. */
};

static struct rig {
    struct topology *topology;
    struct arena arena;
    struct clock *clock;
    struct journal *journal;
    struct faults *faults;
    struct lan *lan;
    struct {
        unsigned count;
        uint64_t time_ns;
        struct lan_packet packet;
        uint8_t start[64];
    } arrived[MAX_HOSTS];
    unsigned lost;
    char cause[200];
} rig;

static uint32_t port_of(unsigned host)
{
    return rig.topology->nodes[rig.topology->hosts[host].adapters[0]].first_port + 1;
}

static void on_receive(struct lan_endpoint *endpoint, uint32_t port, const struct lan_packet *packet)
{
    uint32_t host = lan_wiring(rig.lan)[port].card;

    rig.arrived[host].count++;
    rig.arrived[host].time_ns = clock_now_ns(rig.clock);
    rig.arrived[host].packet = *packet;
    memcpy(rig.arrived[host].start, packet->bytes, MIN(packet->length, sizeof(rig.arrived[host].start)));
}

static void on_sent(struct lan_endpoint *endpoint, uint32_t port)
{
}

static void on_lost(struct lan_endpoint *endpoint, const struct lan_packet *packet, const char *cause)
{
    rig.lost++;
    g_strlcpy(rig.cause, cause, sizeof(rig.cause));
}

static void build(const char *topology, bool ethernet, const char *fault)
{
    static struct lan_endpoint endpoint = {on_receive, on_sent, on_lost};

    memset(&rig, 0, sizeof(rig));
    rig.topology = topology_load(topology, &(struct topology_options){}, nullptr);
    rig.clock = clock_new();
    assert_int_equal(arena_create(&rig.arena), 0);
    rig.journal = journal_new(rig.clock);
    rig.faults = faults_new(rig.topology, rig.clock, rig.journal, 1);
    struct lan_options options = {rig.topology, &rig.arena, rig.clock, rig.journal,  rig.faults,
                                  nullptr,      &endpoint,  2000,      .timed = true};
    rig.lan = ethernet ? ethernet_new(&options) : myrinet_new(&options, nullptr);
    for (unsigned host = 0; host < rig.topology->host_count; host++)
        lan_wiring(rig.lan)[port_of(host)].card = host;
    if (fault)
        assert_non_null(faults_add(rig.faults, fault, nullptr));
    faults_start(rig.faults);
}

static int take_down(void **state)
{
    lan_free(rig.lan);
    faults_free(rig.faults);
    journal_free(rig.journal);
    clock_free(rig.clock);
    arena_destroy(&rig.arena);
    topology_free(rig.topology);
    return 0;
}

static void run_until(uint64_t time_ns)
{
    while (clock_step(rig.clock, time_ns))
        ;
}

static void run(void)
{
    run_until(CLOCK_NEVER - 1);
}

/* `start` is padded with zeroes to that length. */
static void send_bytes(unsigned host, const void *start, size_t start_bytes, uint32_t length)
{
    struct lan_packet *packet = lan_packet_new(rig.lan, length);

    memcpy(memset(packet->bytes, 0, length), start, start_bytes);
    lan_send(rig.lan, port_of(host), packet);
}

#define SEND(host, length, ...)                                                                              \
    send_bytes(host, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}), length)
#define HOP(ports) myrinet_route_byte(ports)

static void crc8_is_the_polynomials_remainder(void **state)
{
    struct rng rng = {1};
    uint8_t bytes[300], crc = 0;

    assert_int_equal(myrinet_crc8((const uint8_t *)"123456789", 9), 0xf4);
    for (size_t i = 0; i < sizeof(bytes); i++) {
        crc ^= bytes[i] = (uint8_t)rng_next(&rng);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint8_t)(crc << 1 ^ (crc & 0x80 ? 0x07 : 0));
        assert_int_equal(myrinet_crc8(bytes, i + 1), crc);
    }
}

static void a_hop_is_six_signed_bits(void **state)
{
    assert_int_equal(HOP(1), 0x81);
    assert_int_equal(HOP(-1), 0xbf);
    for (int hop = -32; hop < 32; hop++)
        assert_int_equal(myrinet_hop(HOP(hop)), hop);
}

static void crossbars_strip_the_route_and_cut_through(void **state)
{
    build("clos:4", false, nullptr);
    SEND(0, 1003, HOP(8), HOP(4), HOP(-7), 0x00, 0x08);
    SEND(1, 101, HOP(0), 0x12);
    run();
    assert_int_equal(rig.arrived[3].packet.length, 1000);
    assert_memory_equal(rig.arrived[3].start, "\0\x08", 2);
    assert_int_equal(rig.arrived[3].time_ns, 800 + 1005 * NS_PER_BYTE);
    assert_int_equal(rig.arrived[1].start[0], 0x12);
    assert_int_equal(rig.arrived[1].time_ns, 500 + 103 * NS_PER_BYTE);
}

static void each_bad_route_has_its_cause(void **state)
{
    build("star:2", false, nullptr);
    SEND(0, 10, HOP(-1));
    run();
    assert_string_equal(rig.cause, "leaf0/P1, where its route names no port");
    SEND(0, 10, HOP(5));
    run();
    assert_string_equal(rig.cause, "leaf0/P6, which has no cable");
    SEND(1, 10, 0);
    run();
    assert_string_equal(rig.cause, "leaf0/P2, where its route ran out");
    assert_int_equal(rig.arrived[0].count + rig.arrived[1].count, 0);
}

static void a_blocked_packet_holds_its_path_until_go(void **state)
{
    build("star:4", false, nullptr);
    lan_stop(rig.lan, port_of(1), true);
    SEND(0, 100, HOP(1));
    SEND(0, 100, HOP(2));
    SEND(3, 100, HOP(-1));
    run_until(NS_PER_MS);
    assert_int_equal(rig.arrived[1].count, 0);
    assert_int_equal(rig.arrived[2].count, 1);
    assert_int_equal(lan_backlog(rig.lan, port_of(0)), 2);
    lan_stop(rig.lan, port_of(1), false);
    run();
    assert_int_equal(rig.arrived[1].count, 1);
    assert_int_equal(rig.arrived[2].count, 2);
    assert_int_equal(rig.lost, 0);
}

static void a_timeout_clears_a_cycle_of_blocked_packets(void **state)
{
    build("torus:3", false, nullptr);
    for (unsigned host = 0; host < 3; host++)
        SEND(host, 4000, HOP(1), HOP(-1), HOP(-2));
    run_until(MYRINET_STUCK_NS);
    assert_int_equal(rig.arrived[0].count + rig.arrived[1].count + rig.arrived[2].count + rig.lost, 0);
    run();
    assert_non_null(strstr(rig.cause, "where its path was blocked for 50 ms"));
    assert_int_equal(rig.arrived[0].count + rig.arrived[1].count + rig.arrived[2].count + rig.lost, 3);
}

static void damage_on_the_first_cable_shows_after_the_last(void **state)
{
    build("clos:4", false, "corrupt 100% on node0/P1");
    for (int i = 0; i < 100; i++) {
        rig.arrived[3].packet.syndrome = 1;
        SEND(0, 1003, HOP(8), HOP(4), HOP(-7));
        run();
        assert_int_not_equal(rig.arrived[3].packet.syndrome, 0);
    }
    assert_in_range(rig.arrived[3].count, 95, 100);
}

static void a_crossbar_answers_a_scout(void **state)
{
    build("clos:4", false, nullptr);
    SEND(1, 50, HOP(9), 0x70, 0x0e, 1, HOP(-9));
    run();
    const struct myrinet_scout *answer = myrinet_as_scout(rig.arrived[1].start, rig.arrived[1].packet.length);
    assert_non_null(answer);
    assert_int_equal(answer->crossbar_ports, 16);
    assert_int_equal(answer->entry_port, 3);
    assert_int_equal(answer->crossbar_id[3], topology_find_node(rig.topology, "spine0"));
}

#define MAC(host) 2, 0, 0, 0, 0, host

static void a_switch_floods_once_and_then_learns(void **state)
{
    build("clos:4", true, nullptr);
    SEND(0, 60, MAC(3), MAC(0));
    run();
    SEND(3, 60, MAC(0), MAC(3));
    run();
    SEND(0, 60, MAC(3), MAC(0));
    run();
    assert_int_equal(rig.arrived[0].count, 1);
    assert_int_equal(rig.arrived[1].count, 1);
    assert_int_equal(rig.arrived[2].count, 1);
    assert_int_equal(rig.arrived[3].count, 2);
}

static void the_tree_forms_again_round_a_dead_switch(void **state)
{
    build("clos:4", true, "switch-down spine0 at 1ms");
    SEND(3, 60, MAC(0), MAC(3));
    run();
    SEND(0, 60, MAC(3), MAC(0));
    run();
    assert_int_equal(rig.arrived[0].count, 1);
    assert_int_equal(rig.arrived[3].count, 1);
}

static void a_full_queue_drops_frames(void **state)
{
    build("star:3", true, nullptr);
    SEND(2, 60, MAC(0), MAC(2));
    run();
    for (int i = 0; i < 2 * ETHERNET_QUEUE_FRAMES; i++) {
        SEND(0, 1500, MAC(2), MAC(0));
        SEND(1, 1500, MAC(2), MAC(1));
    }
    run();
    assert_string_equal(rig.cause, "leaf0/P3, whose queue was full");
    assert_in_range(rig.lost, ETHERNET_QUEUE_FRAMES - 2, ETHERNET_QUEUE_FRAMES + 2);
    assert_int_equal(rig.arrived[2].count + rig.lost, 4 * ETHERNET_QUEUE_FRAMES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crc8_is_the_polynomials_remainder),
        cmocka_unit_test(a_hop_is_six_signed_bits),
        cmocka_unit_test_teardown(crossbars_strip_the_route_and_cut_through, take_down),
        cmocka_unit_test_teardown(each_bad_route_has_its_cause, take_down),
        cmocka_unit_test_teardown(a_blocked_packet_holds_its_path_until_go, take_down),
        cmocka_unit_test_teardown(a_timeout_clears_a_cycle_of_blocked_packets, take_down),
        cmocka_unit_test_teardown(damage_on_the_first_cable_shows_after_the_last, take_down),
        cmocka_unit_test_teardown(a_crossbar_answers_a_scout, take_down),
        cmocka_unit_test_teardown(a_switch_floods_once_and_then_learns, take_down),
        cmocka_unit_test_teardown(the_tree_forms_again_round_a_dead_switch, take_down),
        cmocka_unit_test_teardown(a_full_queue_drops_frames, take_down),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
