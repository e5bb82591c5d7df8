#include "tests/gm/rig.h"

static gm_status_t *reopen(void (*how)(struct gm_port *, unsigned, unsigned, unsigned,
                                       gm_send_completion_callback_t, void *),
                           struct end *from, const struct end *to)
{
    gm_status_t *status = new_status();

    how(from->port, LOW, node_of(from, to->board), to->id, record, status);
    return status;
}

static void a_closed_port_freezes_the_stream_until_it_is_resumed(void **state)
{
    static const struct end closed = {.board = 1, .id = 4};
    gm_status_t *first = send_to(a, &closed, 10, LOW, 1), *second = send_to(a, &closed, 11, LOW, 2);

    assert_int_equal(await(first), GM_SEND_TARGET_PORT_CLOSED);
    struct end *late = end_open(1, 4);
    provide(late, 11, LOW);
    provide(late, 12, HIGH);
    assert_int_equal(await(send_to(a, late, 12, HIGH, 3)), GM_SUCCESS);
    assert_int_equal(*second, PENDING);
    assert_int_equal(await(reopen(gm_resume_sending, a, late)), GM_SUCCESS);
    assert_int_equal(await(second), GM_SUCCESS);
    expect_message(late, 1, 11, 2);
}

static void a_missing_buffer_times_out_and_the_rest_can_be_dropped(void **state)
{
    struct end *from = end_open_impatient(0, 4);
    gm_status_t *statuses[60];

    for (unsigned i = 0; i < 60; i++)
        statuses[i] = send_to(from, b, 10, LOW, 1);
    assert_int_equal(await(statuses[0]), GM_SEND_TIMED_OUT);
    provide(b, 10, LOW);
    assert_int_equal(await(reopen(gm_drop_sends, from, b)), GM_SUCCESS);
    for (unsigned i = 1; i < 60; i++)
        assert_int_equal(*statuses[i], GM_SEND_DROPPED);
    assert_int_equal(await(send_to(from, b, 10, LOW, 2)), GM_SUCCESS);
    expect_message(b, 0, 10, 2);
}

static void a_size_outside_the_mask_is_rejected(void **state)
{
    assert_int_equal(gm_set_acceptable_sizes(b->port, GM_LOW_PRIORITY, 1 << 5), GM_SUCCESS);
    provide(b, 24, LOW);
    provide(b, 25, LOW);
    provide(b, 25, HIGH);
    assert_int_equal(await(send_to(a, b, 24, LOW, 1)), GM_SUCCESS);
    assert_int_equal(await(send_to(a, b, 25, LOW, 1)), GM_SEND_REJECTED);
    assert_int_equal(await(send_to(a, b, 25, HIGH, 1)), GM_SUCCESS);
}

static void without_nack_down_a_closed_port_looks_like_a_missing_buffer(void **state)
{
    static const struct end quiet = {.board = 2, .id = 7};
    struct end *end = end_open(quiet.board, quiet.id);

    assert_int_equal(gm_set_enable_nack_down(end->port, 0), GM_SUCCESS);
    end_close(end);
    assert_int_equal(await(send_to(end_open_impatient(0, 4), &quiet, 1, LOW, 1)), GM_SEND_TIMED_OUT);
}

static gm_status_t try_send(unsigned size, size_t length, unsigned priority, unsigned node, unsigned port)
{
    gm_status_t *status = new_status();

    gm_send_with_callback(a->port, filled(a, length, 1), size, length, priority, node, port, record, status);
    return await(status);
}

static void malformed_sends_fail_at_once(void **state)
{
    unsigned node = node_of(a, 1);

    assert_int_equal(try_send(4, 9, LOW, node, 2), GM_INVALID_PARAMETER);
    assert_int_equal(try_send(32, 1, LOW, node, 2), GM_INVALID_PARAMETER);
    assert_int_equal(try_send(4, 1, 2, node, 2), GM_INVALID_PARAMETER);
    assert_int_equal(try_send(4, 1, LOW, GM_NO_SUCH_NODE_ID, 2), GM_SEND_TARGET_NODE_UNREACHABLE);
    assert_int_equal(try_send(4, 1, LOW, 0x10000 + node, 2), GM_SEND_TARGET_NODE_UNREACHABLE);
    assert_int_equal(try_send(4, 1, LOW, node, 15), GM_SEND_TARGET_PORT_CLOSED);
    assert_int_equal(try_send(4, 1, LOW, node, 130), GM_SEND_TARGET_PORT_CLOSED);
}

static void overdrawn_tokens_are_reported(void **state)
{
    unsigned sends = gm_num_send_tokens(a->port);

    for (unsigned i = 0; i <= sends; i++)
        send_to(a, b, 1, LOW, i + 1);
    for (unsigned i = 0; i <= gm_num_receive_tokens(b->port); i++)
        provide(b, 1, LOW);
    assert_int_equal(gm_ntoh_u8(await_event(a, 0)->type), GM_SEND_TOKEN_VIOLATION_EVENT);
    assert_int_equal(gm_ntoh_u8(await_event(b, 0)->type), GM_RECV_TOKEN_VIOLATION_EVENT);
    expect_message(b, sends, 1, sends);
    gm_provide_receive_buffer(b->port, nullptr, 32, LOW);
    assert_int_equal(gm_ntoh_u8(await_event(b, sends + 1)->type), GM_BAD_RECV_TOKEN_EVENT);
}

static void closing_a_port_in_mid_message_harms_no_other(void **state)
{
    for (unsigned round = 0; round < 6; round++) {
        struct end *doomed = end_open(0, 4), *sink = end_open(1, 4);

        provide(sink, 600000, LOW);
        provide(b, 5000, LOW);
        provide(b, 5000, LOW);
        send_to(a, b, 5000, LOW, 2 * round + 1);
        gm_status_t *status = send_to(doomed, sink, 600000, LOW, 1);
        send_to(a, b, 5000, LOW, 2 * round + 2);
        end_close(round % 2 ? sink : doomed);
        expect_message(b, 2 * round, 5000, 2 * round + 1);
        expect_message(b, 2 * round + 1, 5000, 2 * round + 2);
        if (round % 2 && await(status) != GM_SUCCESS)
            assert_int_equal(*status, GM_SEND_TARGET_PORT_CLOSED);
        end_close(round % 2 ? doomed : sink);
    }
}

int test_errors(void)
{
    const struct CMUnitTest errors[] = {
        GM_TEST(a_closed_port_freezes_the_stream_until_it_is_resumed),
        GM_TEST(a_missing_buffer_times_out_and_the_rest_can_be_dropped),
        GM_TEST(a_size_outside_the_mask_is_rejected),
        GM_TEST(without_nack_down_a_closed_port_looks_like_a_missing_buffer),
        GM_TEST(malformed_sends_fail_at_once),
        GM_TEST(overdrawn_tokens_are_reported),
        GM_TEST(closing_a_port_in_mid_message_harms_no_other),
    };

    return cmocka_run_group_tests(errors, nullptr, nullptr);
}
