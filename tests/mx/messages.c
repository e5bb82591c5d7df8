/* Moving data: the four classes, segments, truncation, puts and gets, threads. */
#include "tests/mx/pair.h"

#include <pthread.h>
#include <sys/param.h>

enum {
    LARGEST = 300001
};

static const uint32_t lengths[] = {0, 1, 32, 33, 128, 129, 4096, 4097, 32768, 32769, LARGEST};
static uint8_t out[LARGEST], in[LARGEST + 1];

#define EACH_LENGTH(length)                                                                                  \
    for (uint32_t index = 0, length;                                                                         \
         index < sizeof lengths / sizeof *lengths && ((length) = lengths[index], true); index++)

static void transfer(uint32_t length, uint32_t room, bool expected)
{
    uint32_t stored = MIN(length, room), id;
    uint64_t source_nic;

    pattern_fill(out, length, length);
    memset(in, 0xee, stored + 1);
    mx_request_t receive = expected ? start_receive(in, room, 7, MX_MATCH_MASK_NONE) : nullptr;
    mx_request_t send = start_send(out, length, 7);

    if (!expected) {
        await_unexpected(7);
        receive = start_receive(in, room, 7, MX_MATCH_MASK_NONE);
    }
    mx_status_t status = finish(receiver, receive, room < length ? MX_STATUS_TRUNCATED : MX_STATUS_SUCCESS);

    assert_int_equal(status.msg_length, length);
    assert_int_equal(status.xfer_length, stored);
    assert_int_equal(status.match_info, 7);
    assert_ptr_equal(status.context, in);
    assert_int_equal(pattern_check(in, stored, length), stored);
    assert_int_equal(in[stored], 0xee);
    OK(mx_decompose_endpoint_addr(status.source, &source_nic, &id));
    assert_true(source_nic == nic && id == SENDER_ID);
    assert_ptr_equal(finish(sender, send, MX_STATUS_SUCCESS).context, out);
}

static void every_class_arrives_expected_or_not(void **state)
{
    EACH_LENGTH(length)
    {
        transfer(length, LARGEST, true);
        transfer(length, length, false);
    }
}

static void a_short_receive_is_truncated(void **state)
{
    EACH_LENGTH(length)
    {
        transfer(length, length / 2, true);
        transfer(length, length / 3, false);
    }
}

static void each_length_takes_its_class(void **state)
{
    static const struct {
        uint32_t length;
        const char *counter;
    } classes[] = {{32, "Send tiny"},
                   {33, "Send small"},
                   {128, "Send small"},
                   {129, "Send medium fragment"},
                   {32768, "Send medium fragment"},
                   {32769, "Send rendezvous"}};

    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
        uint32_t before = counter(classes[i].counter);

        transfer(classes[i].length, LARGEST, true);
        assert_true(counter(classes[i].counter) > before);
    }
}

/* Cuts a buffer into uneven pieces, one of them empty, and lists them back to front. */
static void cut(uint8_t *buffer, uint32_t length, mx_segment_t *segments, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t bytes = i == 1 ? 0 : i + 1 == count ? length : length / 3;

        length -= bytes;
        segments[i] = (mx_segment_t){buffer + length, bytes};
    }
}

static void flatten(const mx_segment_t *segments, uint32_t count, uint8_t *flat)
{
    for (uint32_t i = 0; i < count; i++)
        flat = mempcpy(flat, segments[i].segment_ptr, segments[i].segment_length);
}

static void segments_are_gathered_and_scattered(void **state)
{
    static uint8_t sent[LARGEST], received[LARGEST];
    mx_segment_t from[MX_MAX_SEGMENTS], to[5];
    mx_request_t send, receive;

    EACH_LENGTH(length)
    {
        pattern_fill(out, length, length);
        cut(out, length, from, MX_MAX_SEGMENTS);
        cut(in, length, to, 5);
        OK(mx_irecv(receiver, to, 5, 0, 0, nullptr, &receive));
        OK(mx_isend(sender, from, MX_MAX_SEGMENTS, to_receiver, 0, nullptr, &send));
        finish(receiver, receive, MX_STATUS_SUCCESS);
        finish(sender, send, MX_STATUS_SUCCESS);
        flatten(from, MX_MAX_SEGMENTS, sent);
        flatten(to, 5, received);
        assert_int_equal(memcmp(sent, received, length), 0);
    }
}

static void a_synchronous_send_waits_for_its_match(void **state)
{
    for (uint32_t length = 0; length <= 8; length += 8) {
        mx_request_t send = start_synchronous(out, length, 1);
        uint32_t buffered = 1;

        await_unexpected(1);
        OK(mx_ibuffered(sender, &send, &buffered));
        assert_false(buffered || is_done(sender, send));
        finish(receiver, start_receive(in, 8, 0, 0), MX_STATUS_SUCCESS);
        OK(mx_buffered(sender, &send, PATIENCE_MS, &buffered));
        assert_true(buffered);
        finish(sender, send, MX_STATUS_SUCCESS);
    }
}

static void an_endpoint_sends_to_itself(void **state)
{
    mx_request_t send, receive = start_receive(in, LARGEST, 0, 0);
    mx_endpoint_addr_t self;

    pattern_fill(out, LARGEST, 5);
    OK(mx_get_endpoint_addr(receiver, &self));
    OK(mx_isend(receiver, &(mx_segment_t){out, LARGEST}, 1, self, 0, nullptr, &send));
    finish(receiver, send, MX_STATUS_SUCCESS);
    finish(receiver, receive, MX_STATUS_SUCCESS);
    assert_int_equal(pattern_check(in, LARGEST, 5), LARGEST);
}

/* Nothing here calls into the receiver: its own thread does the work. */
static void puts_and_gets_reach_the_peers_memory(void **state)
{
    mx_request_t request;

    pattern_fill(out, LARGEST, 6);
    OK(mx_iput(sender, out, LARGEST, to_receiver, (uintptr_t)in, nullptr, &request));
    finish(sender, request, MX_STATUS_SUCCESS);
    assert_int_equal(pattern_check(in, LARGEST, 6), LARGEST);
    pattern_fill(in, 1000, 7);
    OK(mx_iget(sender, out, 1000, to_receiver, (uintptr_t)in, nullptr, &request));
    assert_int_equal(finish(sender, request, MX_STATUS_SUCCESS).xfer_length, 1000);
    assert_int_equal(pattern_check(out, 1000, 7), 1000);

    OK(mx_iput(sender, out, 8, to_receiver, 16, nullptr, &request));
    finish(sender, request, MX_STATUS_BAD_RDMAWIN);
    OK(mx_iget(sender, out, 8, to_receiver, 16, nullptr, &request));
    finish(sender, request, MX_STATUS_BAD_RDMAWIN);
}

static void closing_delivers_what_was_sent(void **state)
{
    enum {
        COUNT = 500
    };

    for (uint32_t i = 0; i < COUNT; i++)
        OK(mx_isend(sender, &(mx_segment_t){&i, sizeof i}, 1, to_receiver, 0, nullptr, nullptr));
    OK(mx_close_endpoint(sender));
    for (uint32_t i = 0, value; i < COUNT; i++) {
        finish(receiver, start_receive(&value, sizeof value, 0, 0), MX_STATUS_SUCCESS);
        assert_int_equal(value, i);
    }
}

/* Returns nullptr if all went well: cmocka's checks are for the main thread. */
static void *exchange(void *tag)
{
    uint8_t from[40000], to[sizeof from];

    for (uint32_t round = 0; round < 100; round++) {
        uint32_t length = round % 10 ? round : sizeof from, seed = round + (uintptr_t)tag, sent = 0,
                 received = 0;
        mx_request_t send, receive;
        mx_status_t status;

        pattern_fill(from, length, seed);
        if (mx_isend(sender, &(mx_segment_t){from, length}, 1, to_receiver, (uintptr_t)tag, nullptr, &send) ||
            mx_irecv(receiver, &(mx_segment_t){to, sizeof to}, 1, (uintptr_t)tag, MX_MATCH_MASK_NONE, nullptr,
                     &receive) ||
            mx_wait(sender, &send, PATIENCE_MS, &status, &sent) ||
            mx_wait(receiver, &receive, PATIENCE_MS, &status, &received) || !sent || !received ||
            status.xfer_length != length || pattern_check(to, length, seed) != length)
            return tag;
    }
    return nullptr;
}

static void threads_share_endpoints(void **state)
{
    pthread_t threads[4];
    void *failure;

    OK(mx_set_wait_spin(receiver, 0));
    for (uintptr_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, exchange, (void *)(1000 * (i + 1))), 0);
    for (unsigned i = 0; i < 4; i++) {
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
}

int run_message_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(every_class_arrives_expected_or_not),
        CASE(a_short_receive_is_truncated),
        CASE(each_length_takes_its_class),
        CASE(segments_are_gathered_and_scattered),
        CASE(a_synchronous_send_waits_for_its_match),
        CASE(an_endpoint_sends_to_itself),
        CASE(puts_and_gets_reach_the_peers_memory),
        CASE(closing_delivers_what_was_sent),
        CASE(threads_share_endpoints),
    };

    return cmocka_run_group_tests_name("messages", cases, nullptr, nullptr);
}
