#include "fabric/base/rng.h"
#include "tests/gm/rig.h"

static void each_length_arrives_whole_and_no_more(void **state)
{
    static const size_t lengths[] = {
        0, 1, 8, 9, 128, 129, 4095, 4096, 4097, 8192, 8193, 300001, (4 << 20) + 4097};

    for (unsigned i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
        uint8_t *buffer = provide(b, lengths[i], LOW);

        assert_int_equal(await(send_to(a, b, lengths[i], LOW, i + 1)), GM_SUCCESS);
        expect_message(b, i, lengths[i], i + 1);
        assert_int_equal(buffer[lengths[i]], 0);
    }
}

static void an_event_describes_its_message(void **state)
{
    struct end *from = end_open(0, 6);
    uint8_t *buffer = filled(b, 64, 0);
    gm_u16_t sender = 0;

    gm_provide_receive_buffer_with_tag(b->port, buffer, 9, HIGH, 0xa5);
    gm_send_with_callback(from->port, filled(from, 20, 1), 9, 20, HIGH, node_of(from, 1), 2, nullptr,
                          nullptr);
    while (!gm_receive_pending(b->port))
        ;
    assert_int_equal(gm_next_event_peek(b->port, &sender), GM_HIGH_RECV_EVENT);
    assert_int_equal(sender, node_of(b, 0));

    const gm_recv_t *event = &gm_receive(b->port)->recv;
    assert_int_equal(gm_ntoh_u8(event->type), GM_HIGH_RECV_EVENT);
    assert_ptr_equal(gm_ntohp(event->buffer), buffer);
    assert_ptr_equal(gm_memorize_message(gm_ntohp(event->message), buffer, 20), buffer);
    assert_true(has_pattern(buffer, 20, 1));
    assert_memory_equal((const uint8_t *)event + 52,
                        ((uint8_t[]){0, 0, 0, 20, 0, (uint8_t)sender, 0, 0, 0xa5, 9, 6, 12}), 12);
}

static void only_a_buffer_of_its_size_and_priority_will_do(void **state)
{
    provide(b, 200, LOW);
    provide(b, 100, HIGH);
    gm_status_t *status = send_to(a, b, 100, LOW, 1);
    serve_for_ms(10);
    assert_int_equal(*status, PENDING);
    assert_int_equal(b->count, 0);
    provide(b, 100, LOW);
    assert_int_equal(await(status), GM_SUCCESS);
    expect_message(b, 0, 100, 1);
}

static void a_waiting_stream_holds_up_only_itself(void **state)
{
    struct end *other = end_open(1, 4);

    send_to(a, b, 9000, LOW, 1);
    provide(b, 10, LOW);
    send_to(a, b, 10, LOW, 2);
    provide(b, 10, HIGH);
    provide(other, 10, LOW);
    assert_int_equal(await(send_to(a, b, 10, HIGH, 3)), GM_SUCCESS);
    assert_int_equal(await(send_to(a, other, 10, LOW, 4)), GM_SUCCESS);
    provide(b, 9000, LOW);
    expect_message(b, 0, 10, 3);
    expect_message(b, 1, 9000, 1);
    expect_message(b, 2, 10, 2);
}

static void a_board_reaches_its_own_ports(void **state)
{
    struct end *neighbour = end_open(0, 7);

    provide(a, 50000, LOW);
    provide(neighbour, 5, LOW);
    send_to(a, a, 50000, LOW, 1);
    send_to(a, neighbour, 5, LOW, 2);
    expect_message(a, 0, 50000, 1);
    expect_message(neighbour, 0, 5, 2);
    assert_int_equal(gm_ntoh_u16(await_event(a, 0)->sender_node_id), 1);
}

static void an_unwanted_event_gives_its_buffer_back(void **state)
{
    provide(b, 30, LOW);
    send_to(a, b, 30, LOW, 1);
    send_to(a, b, 31, LOW, 2);
    await_event(b, 0);
    gm_unknown(b->port, &b->events[0]);
    expect_message(b, 1, 31, 2);
}

static void old_style_sends_end_in_a_list(void **state)
{
    uint8_t *message = filled(a, 8, 1);

    provide(b, 8, LOW);
    gm_send(a->port, message, 4, 8, LOW, node_of(a, 1), 2);
    assert_int_equal(gm_ntoh_u8(await_event(a, 0)->type), GM_SENT_EVENT);
    const gm_up_n_t *list = gm_ntohp(a->events[0].sent.message_list);
    assert_ptr_equal(gm_ntohp(list[0]), message);
    assert_null(gm_ntohp(list[1]));
    gm_send(a->port, message, 4, 8, LOW, node_of(a, 1), 5);
    assert_int_equal(gm_ntoh_u8(await_event(a, 1)->type), GM_SENDS_FAILED_EVENT);
}

static void a_datagram_needs_a_buffer_there_and_then(void **state)
{
    gm_status_t *unwanted = new_status(), *too_long = new_status();
    uint32_t word = 0x01020304;

    if (lossy)
        skip();
    gm_datagram_send(a->port, filled(a, 99, 1), 13, 99, LOW, node_of(a, 1), 2, record, unwanted);
    assert_int_equal(await(unwanted), GM_SUCCESS);
    provide(b, 1, HIGH);
    await(send_to(a, b, 1, HIGH, 2));
    provide(b, GM_MTU, LOW);
    uint8_t *small = provide(b, 4, LOW);
    gm_datagram_send(a->port, filled(a, GM_MTU + 1, 3), 13, GM_MTU + 1, LOW, node_of(a, 1), 2, record,
                     too_long);
    gm_datagram_send(a->port, filled(a, GM_MTU, 4), 13, GM_MTU, LOW, node_of(a, 1), 2, nullptr, nullptr);
    gm_datagram_send_4(a->port, word, 4, 4, LOW, node_of(a, 1), 2, nullptr, nullptr);
    assert_int_equal(await(too_long), GM_INVALID_PARAMETER);
    expect_message(b, 1, GM_MTU, 4);
    await_event(b, 2);
    assert_memory_equal(small, &word, 4);
}

enum {
    STREAMS = 4,
    EACH = 150
};

static size_t length_of(unsigned stream, unsigned number)
{
    struct rng rng = rng_stream(stream, "length", number);

    return rng_below(&rng, UINT64_C(1) << rng_below(&rng, 16));
}

/* Buffers come late and at random, so messages are refused and sent again all the time. */
static void streams_keep_their_order_however_buffers_come(void **state)
{
    struct end *from[STREAMS] = {a, a, end_open(0, 5), end_open(2, 2)};
    unsigned sent[STREAMS] = {}, provided[STREAMS] = {}, received[STREAMS] = {};
    gm_status_t *statuses[STREAMS][EACH];
    struct rng rng = {7};

    for (unsigned seen = 0; seen < STREAMS * EACH; serve()) {
        unsigned s = (unsigned)rng_below(&rng, STREAMS), priority = s == 1;

        if (sent[s] < EACH && (sent[s] < 25 || *statuses[s][sent[s] - 25] != PENDING)) {
            statuses[s][sent[s]] =
                send_to(from[s], b, length_of(s, sent[s]), priority, 1 + s * EACH + sent[s]);
            sent[s]++;
        }
        /* Streams share the buffers of a size, so each must be able to hold any message of it. */
        if (provided[s] < sent[s] && provided[s] < received[s] + 40 && rng_below(&rng, 3) == 0)
            provide(b, gm_max_length_for_size(gm_min_size_for_length(length_of(s, provided[s]++))), priority);
        for (; seen < b->count; seen++) {
            const gm_recv_t *event = await_event(b, seen);

            s = gm_ntoh_u16(event->sender_node_id) == node_of(b, 2) ? 3
                : gm_ntoh_u8(event->sender_port_id) == 5 ? 2
                                                         : gm_ntoh_u8(event->type) == GM_HIGH_RECV_EVENT;
            expect_message(b, seen, length_of(s, received[s]), 1 + s * EACH + received[s]);
            received[s]++;
        }
    }
    for (unsigned i = 0; i < STREAMS * EACH; i++)
        assert_int_equal(await(statuses[i / EACH][i % EACH]), GM_SUCCESS);
}

int test_messages(void)
{
    const struct CMUnitTest messages[] = {
        GM_TEST(each_length_arrives_whole_and_no_more),
        GM_TEST(an_event_describes_its_message),
        GM_TEST(only_a_buffer_of_its_size_and_priority_will_do),
        GM_TEST(a_waiting_stream_holds_up_only_itself),
        GM_TEST(a_board_reaches_its_own_ports),
        GM_TEST(an_unwanted_event_gives_its_buffer_back),
        GM_TEST(old_style_sends_end_in_a_list),
        GM_TEST(a_datagram_needs_a_buffer_there_and_then),
        GM_TEST(streams_keep_their_order_however_buffers_come),
    };

    return cmocka_run_group_tests(messages, nullptr, nullptr);
}
