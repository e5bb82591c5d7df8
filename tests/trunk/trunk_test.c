/* The parts of a trunk that do no I/O: cutting, frames, the stream, and what a fabric takes from outside. */
#include "fabric/base/rng.h"
#include "fabric/ib/border.h"
#include "fabric/trunk/parts.h"
#include "fabric/trunk/stream.h"

#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    FRAME_BYTES = 300
};

static void a_cut_is_even_and_keeps_hosts_with_their_leaf(void **state)
{
    struct topology *topology = topology_load("fat-tree:64,radix=16", nullptr, nullptr);
    g_autofree uint8_t *parts = parts_cut(topology, 4, nullptr, nullptr);
    unsigned hosts[4] = {};

    for (uint32_t host = 0; host < topology->host_count; host++) {
        uint32_t port = topology->nodes[topology->hosts[host].adapters[0]].first_port + 1;

        hosts[part_of_host(topology, parts, host)]++;
        assert_int_equal(part_of_host(topology, parts, host),
                         parts[topology->ports[topology->ports[port].peer].node]);
    }
    for (int part = 0; part < 4; part++)
        assert_int_equal(hosts[part], 16);
    topology_free(topology);
}

static size_t frame_of(const struct segment *segment, uint8_t frame[FRAME_BYTES])
{
    segment_encode(segment, frame);
    return SEGMENT_HEADER_BYTES + segment->length;
}

static void a_damaged_or_short_frame_is_refused(void **state)
{
    struct segment segment = {.from_session = 7, .offset = 9, .bytes = (const void *)"trunk", .length = 5};
    uint8_t frame[FRAME_BYTES] = {};
    size_t length = frame_of(&segment, frame);

    assert_true(segment_decode(frame, length + 7, &segment));
    assert_int_equal(segment.length, 5);
    for (size_t cut = 0; cut < length; cut++)
        assert_false(segment_decode(frame, cut, &segment));
    for (size_t bit = 12 * 8; bit < length * 8; bit++) {
        frame[bit / 8] ^= 1 << bit % 8;
        assert_false(segment_decode(frame, length, &segment));
        frame[bit / 8] ^= 1 << bit % 8;
    }
}

/* One frame in ten is lost, and one in ten arrives twice. */
static void pass_frames(struct stream *from, struct stream *to, uint64_t now_ns, struct rng *rng)
{
    struct segment segment = {.from_session = 1}, arrived;
    uint8_t frame[FRAME_BYTES];

    while (stream_next(from, FRAME_BYTES - SEGMENT_HEADER_BYTES, now_ns, &segment)) {
        uint64_t fate = rng_below(rng, 10);

        assert_true(segment_decode(frame, frame_of(&segment, frame), &arrived));
        for (uint64_t copies = fate == 0 ? 0 : fate == 1 ? 2 : 1; copies; copies--)
            stream_receive(to, &arrived);
    }
}

static uint8_t byte_at(uint64_t position)
{
    return (uint8_t)(position * 131 + position / 251);
}

static void a_lossy_wire_loses_no_byte_and_no_room(void **state)
{
    const uint64_t total = RING_BYTES + RING_BYTES / 4;
    struct ring rings[4];
    struct rng rng = {1};
    int fd = ring_file_new(4);

    for (unsigned i = 0; i < 4; i++)
        assert_true(ring_map(&rings[i], fd, i));
    assert_false(ring_map(&(struct ring){}, fd, 4));

    struct stream near = {&rings[0], &rings[1]}, far = {&rings[2], &rings[3]};
    struct ring_header *out = near.out->header, *in = far.in->header;
    for (uint64_t now_ns = 1; in->tail < total || !stream_is_drained(&near); now_ns += NS_PER_MS) {
        assert_true(now_ns < 100 * NS_PER_S);
        for (uint64_t more = rng_below(&rng, 2000); more && out->head < MIN(total, out->tail + RING_BYTES);
             more--, out->head++)
            *ring_at(near.out, out->head) = byte_at(out->head);
        pass_frames(&near, &far, now_ns, &rng);
        pass_frames(&far, &near, now_ns, &rng);
        for (; in->tail < in->head; in->tail++)
            assert_int_equal(*ring_at(far.in, in->tail), byte_at(in->tail));
    }
    assert_int_equal(in->tail, total);
    for (unsigned i = 0; i < 4; i++)
        ring_unmap(&rings[i]);
    close(fd);
}

static unsigned received;

static void count_packet(struct endpoint *endpoint, uint32_t port, struct packet *packet)
{
    received++;
    packet_free(packet);
}

static void an_impossible_packet_is_refused(void **state)
{
    struct topology *topology = topology_load("pair", nullptr, nullptr);
    g_autofree uint8_t *parts = parts_cut(topology, 2, nullptr, nullptr);
    struct clock *clock = clock_new();
    struct journal *journal = journal_new(clock);
    struct arena arena;

    assert_int_equal(arena_create(&arena), 0);
    struct fabric *fabric = fabric_new(topology, &(struct fabric_options){}, &arena, clock, journal);
    struct border border = {parts, 0};
    struct endpoint endpoint = {count_packet};
    uint32_t far = topology_find_port(topology, "node1/P1");
    const struct border_packet good = {
        far,
        far,
        0,
        4,
        {.dlid = LID_PERMISSIVE, .vl = VL_MANAGEMENT, .transport = TRANSPORT_UD, .operation = OP_SEND_ONLY}};
    struct border_packet bad[] = {good, good, good, good, good, good, good, good, good, good};

    fabric_use_border(fabric, &border);
    fabric_attach(fabric, ENDPOINT_MANAGEMENT, &endpoint);
    bad[0].port = topology->port_count;
    bad[1].port = topology->ports[far].peer;
    bad[2].source_port = topology->port_count;
    bad[3].payload_bytes = 4097;
    bad[4].headers.operation = OP_COUNT + OP_SEND_ONLY;
    bad[5].headers.operation = OP_WRITE_ONLY;
    bad[6].headers.transport = 2;
    bad[7].headers.vl = DATA_VLS;
    bad[8].headers.sl = SERVICE_LEVELS;
    bad[9].hop_count = PATH_MAX_HOPS + 1;
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(border_receive(fabric, 1, &bad[i], "data"));
    assert_int_equal(received, 0);
    assert_true(border_receive(fabric, 1, &good, "data"));
    assert_int_equal(received, 1);

    fabric_free(fabric);
    arena_destroy(&arena);
    journal_free(journal);
    clock_free(clock);
    topology_free(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_is_even_and_keeps_hosts_with_their_leaf),
        cmocka_unit_test(a_damaged_or_short_frame_is_refused),
        cmocka_unit_test(a_lossy_wire_loses_no_byte_and_no_room),
        cmocka_unit_test(an_impossible_packet_is_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
