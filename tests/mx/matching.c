/* Which receive a message finds, the unexpected handler and queue, and the ways to finish a request. */
#include "tests/mx/pair.h"

#include <pthread.h>

static void send_number(uint32_t number, uint64_t match)
{
    OK(mx_isend(sender, &(mx_segment_t){&number, sizeof number}, 1, to_receiver, match, nullptr, nullptr));
}

static uint32_t receive_number(uint64_t match, uint64_t mask)
{
    uint32_t number = 0;

    finish(receiver, start_receive(&number, sizeof number, match, mask), MX_STATUS_SUCCESS);
    return number;
}

static void the_first_posted_receive_wins(void **state)
{
    static const uint64_t patterns[][2] = {{0x20, 0xf0}, {0x15, MX_MATCH_MASK_NONE}, {0x05, 0x0f}, {0, 0}};
    mx_request_t requests[4];
    uint32_t numbers[4];

    for (unsigned i = 0; i < 4; i++)
        requests[i] = start_receive(&numbers[i], sizeof *numbers, patterns[i][0], patterns[i][1]);
    for (unsigned i = 1; i <= 4; i++)
        send_number(i % 4, i < 4 ? 0x15 : 0x2f);
    for (unsigned i = 0; i < 4; i++) {
        finish(receiver, requests[i], MX_STATUS_SUCCESS);
        assert_int_equal(numbers[i], i);
    }
}

static void unexpected_messages_wait_in_arrival_order(void **state)
{
    mx_status_t status;
    uint32_t found;

    for (uint32_t i = 0; i < 6; i++)
        send_number(i, i < 5 ? 0x10 + i % 2 : 0x99);
    await_unexpected(0x99);
    OK(mx_iprobe(receiver, 1, 1, &status, &found));
    assert_true(found && status.match_info == 0x11 && status.msg_length == sizeof(uint32_t));
    OK(mx_iprobe(receiver, 0x12, MX_MATCH_MASK_NONE, &status, &found));
    assert_false(found);
    assert_int_equal(receive_number(0x11, MX_MATCH_MASK_NONE), 1);
    assert_int_equal(receive_number(0, 0), 0);
    assert_int_equal(receive_number(1, 1), 3);
    assert_int_equal(receive_number(0x10, 0xf0), 2);
}

static void a_full_unexpected_queue_holds_the_sender_back(void **state)
{
    static uint8_t data[1000];
    mx_status_t status;
    uint32_t found;

    reopen_receiver(&(mx_param_t){MX_PARAM_UNEXP_QUEUE_MAX, {.unexp_queue_max = 2500}}, 1);
    for (uint64_t match = 0; match < 6; match++)
        OK(mx_isend(sender, &(mx_segment_t){data, sizeof data}, 1, to_receiver, match, nullptr, nullptr));
    await_unexpected(1);
    OK(mx_probe(receiver, 20, 2, MX_MATCH_MASK_NONE, &status, &found));
    assert_false(found);
    for (uint64_t match = 0; match < 6; match++)
        assert_int_equal(
            finish(receiver, start_receive(data, sizeof data, 0, 0), MX_STATUS_SUCCESS).match_info, match);
}

enum {
    DISCARD = 1,
    POST,
    QUEUE,
    CLOSE
};

static struct {
    unsigned calls, whole;
    mx_return_t close_result;
    mx_request_t request;
    uint8_t data[50000];
} seen;

static mx_unexp_handler_action_t handle(void *context, mx_endpoint_addr_t source, uint64_t match,
                                        uint32_t length, void *data)
{
    seen.calls++;
    seen.whole += data && pattern_check(data, length, 3) == length;
    if (match == POST)
        mx_irecv(context, &(mx_segment_t){seen.data, length}, 1, POST, MX_MATCH_MASK_NONE, nullptr,
                 &seen.request);
    if (match == CLOSE)
        seen.close_result = mx_close_endpoint(context);
    return match == DISCARD ? MX_RECV_FINISHED : MX_RECV_CONTINUE;
}

static void the_handler_discards_posts_or_lets_pass(void **state)
{
    static uint8_t data[sizeof seen.data];
    static const uint32_t lengths[] = {0, 100, 4096, 4097, sizeof data};
    mx_status_t status;
    uint32_t found;

    memset(&seen, 0, sizeof seen);
    pattern_fill(data, sizeof data, 3);
    OK(mx_register_unexp_handler(receiver, handle, receiver));
    for (unsigned i = 0; i < 5; i++)
        finish(sender, start_send(data, lengths[i], DISCARD), MX_STATUS_SUCCESS);
    finish(sender, start_send(data, sizeof data, POST), MX_STATUS_SUCCESS);
    send_number(0, CLOSE);
    send_number(0, QUEUE);
    await_unexpected(QUEUE);
    assert_int_equal(seen.calls, 8);
    assert_int_equal(seen.whole, 3);
    assert_int_equal(seen.close_result, MX_CLOSE_IN_HANDLER);
    finish(receiver, seen.request, MX_STATUS_SUCCESS);
    assert_memory_equal(seen.data, data, sizeof data);
    OK(mx_iprobe(receiver, DISCARD, MX_MATCH_MASK_NONE, &status, &found));
    assert_false(found);
}

static void add_length(void *total, uint64_t match, int length)
{
    *(int *)total += length;
}

static void disabled_progression_delays_the_callback(void **state)
{
    mx_status_t status;
    uint32_t found;
    int total = 0;

    OK(mx_register_unexp_callback(receiver, add_length, &total));
    OK(mx_disable_progression(receiver));
    send_number(0, 1);
    OK(mx_progress(receiver));
    OK(mx_probe(receiver, 20, 0, 0, &status, &found));
    assert_false(found || total);
    OK(mx_reenable_progression(receiver));
    await_unexpected(1);
    assert_int_equal(total, sizeof(uint32_t));
}

static void peeking_frees_nothing_and_any_chooses_by_match(void **state)
{
    uint32_t numbers[2], found;
    mx_request_t first = start_receive(&numbers[0], 4, 1, 0xf), peeked;
    mx_status_t status;
    void *context;

    start_receive(&numbers[1], 4, 2, 0xf);
    OK(mx_ipeek(receiver, &peeked, &found));
    assert_false(found);
    send_number(0, 0x11);
    send_number(0, 0x22);
    OK(mx_wait_any(receiver, PATIENCE_MS, 0x20, 0xf0, &status, &found));
    assert_true(found && status.context == &numbers[1]);
    OK(mx_peek(receiver, PATIENCE_MS, &peeked, &found));
    OK(mx_context(&peeked, &context));
    assert_true(found && peeked == first && context == &numbers[0]);
    OK(mx_test(receiver, &peeked, &status, &found));
    assert_true(found);
    assert_int_equal(mx_test(receiver, &first, &status, &found), MX_BAD_REQUEST);
    OK(mx_test_any(receiver, 0, 0, &status, &found));
    assert_false(found);
}

static void only_an_unmatched_receive_is_cancelled(void **state)
{
    uint32_t number = 0, forgotten = 0, result;
    mx_request_t request = start_receive(&number, 4, 0, 0), peeked;

    OK(mx_cancel(receiver, &request, &result));
    assert_true(result);
    request = start_receive(&forgotten, 4, 0, 0);
    OK(mx_forget(receiver, &request));
    request = start_receive(&number, 4, 0, 0);
    send_number(8, 0);
    send_number(9, 0);
    OK(mx_peek(receiver, PATIENCE_MS, &peeked, &result));
    assert_true(peeked == request && forgotten == 8 && number == 9);
    OK(mx_cancel(receiver, &request, &result));
    assert_false(result);
    finish(receiver, request, MX_STATUS_SUCCESS);
    request = start_synchronous(nullptr, 0, 0);
    assert_int_equal(mx_cancel(sender, &request, &result), MX_CANCEL_NOT_SUPPORTED);
}

static void *wait_for_ever(void *result)
{
    mx_status_t status;

    mx_wait_any(receiver, MX_INFINITE, 0, 0, &status, result);
    return nullptr;
}

static void *peek_for_ever(void *result)
{
    mx_request_t request;

    mx_peek(receiver, MX_INFINITE, &request, result);
    return nullptr;
}

static void *probe_for_ever(void *result)
{
    mx_status_t status;

    mx_probe(receiver, MX_INFINITE, 0, 0, &status, result);
    return nullptr;
}

static void *connect_for_ever(void *result)
{
    mx_endpoint_addr_t address;

    *(uint32_t *)result = mx_connect(receiver, nic, SENDER_ID, KEY, MX_INFINITE, &address);
    return nullptr;
}

static uint32_t result_once_woken(void *(*block)(void *result))
{
    uint32_t result = 1;
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, nullptr, block, &result), 0);
    do {
        usleep(2000);
        OK(mx_wakeup(receiver));
    } while (pthread_tryjoin_np(thread, nullptr));
    return result;
}

static void wakeup_ends_each_blocking_call(void **state)
{
    assert_int_equal(result_once_woken(wait_for_ever), 0);
    assert_int_equal(result_once_woken(peek_for_ever), 0);
    assert_int_equal(result_once_woken(probe_for_ever), 0);
    OK(mx_disable_progression(sender));
    assert_int_equal(result_once_woken(connect_for_ever), MX_TIMEOUT);
    OK(mx_reenable_progression(sender));
}

static void context_ids_cannot_be_wildcards(void **state)
{
    mx_request_t request;
    uint32_t found;

    reopen_receiver(&(mx_param_t){MX_PARAM_CONTEXT_ID, {.context_id = {4, 8}}}, 1);
    assert_int_equal(mx_irecv(receiver, nullptr, 0, 0, 0x700, nullptr, &request),
                     MX_BAD_MATCHING_FOR_CONTEXT_ID_MASK);
    assert_int_equal(mx_ipeek(receiver, &request, &found), MX_NOT_SUPPORTED_WITH_CONTEXT_ID);
    send_number(1, 0x1aa);
    send_number(2, 0x2bb);
    assert_int_equal(receive_number(0x200, 0xf00), 2);
}

int run_matching_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(the_first_posted_receive_wins),
        CASE(unexpected_messages_wait_in_arrival_order),
        CASE(a_full_unexpected_queue_holds_the_sender_back),
        CASE(the_handler_discards_posts_or_lets_pass),
        CASE(disabled_progression_delays_the_callback),
        CASE(peeking_frees_nothing_and_any_chooses_by_match),
        CASE(only_an_unmatched_receive_is_cancelled),
        CASE(wakeup_ends_each_blocking_call),
        CASE(context_ids_cannot_be_wildcards),
    };

    return cmocka_run_group_tests_name("matching", cases, nullptr, nullptr);
}
