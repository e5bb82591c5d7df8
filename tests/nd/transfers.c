/* Sends, writes, reads, regions and windows, and each way in which they fail. */
#include "tests/nd/pair.h"

#include <sched.h>

static const uint32_t lengths[] = {0, 1, 65, 4072, 4073, 4096, 4097, 131071, 131072, BUFFER_BYTES};

static void split(struct side *side, uint32_t length, uint32_t cut, ND2_SGE sges[3])
{
    sges[0] = piece(side, 0, cut);
    sges[1] = (ND2_SGE){};
    sges[2] = piece(side, cut, length - cut);
}

static void every_length_by_send_write_and_read(void **state)
{
    pair_connect(1);
    for (size_t i = 0; i < ARRAYSIZE(lengths); i++) {
        uint32_t length = lengths[i];
        ND2_SGE ours[3], theirs[3];

        split(&active, length, length - length / 100000, ours);
        split(&passive, length, length / 3, theirs);
        pattern_fill(active.buffer, length, 1);
        OK(CALL(passive.qp, Receive, theirs, theirs, 3));
        OK(CALL(active.qp, Send, ours, ours, 3, 0));
        ND2_RESULT result = next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive);

        assert_true(result.BytesTransferred == length && result.RequestContext == theirs);
        assert_ptr_equal(next_result(&active, ND_SUCCESS, Nd2RequestTypeSend).RequestContext, ours);
        assert_int_equal(pattern_check(passive.buffer, length, 1), length);

        pattern_fill(active.buffer, length, 2);
        OK(CALL(active.qp, Write, nullptr, ours, 3, (uintptr_t)passive.buffer, passive.token, 0));
        next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
        assert_int_equal(pattern_check(passive.buffer, length, 2), length);

        pattern_fill(passive.buffer, length, 3);
        OK(CALL(active.qp, Read, nullptr, ours, 3, (uintptr_t)passive.buffer, passive.token, 0));
        next_result(&active, ND_SUCCESS, Nd2RequestTypeRead);
        assert_int_equal(pattern_check(active.buffer, length, 3), length);
    }
}

static void writes_land_in_order_while_the_target_only_watches(void **state)
{
    const uint32_t flag = BUFFER_BYTES - 1;

    pair_connect(0);
    for (uint8_t round = 1; round <= 6; round++) {
        uint32_t length = round % 2 ? flag : 20000;

        pattern_fill(active.buffer, length, round);
        active.buffer[flag] = round;
        passive.buffer[flag] = 0;
        post_write(length, passive.token);
        OK(CALL(active.qp, Write, nullptr, (ND2_SGE[]){piece(&active, flag, 1)}, 1,
                (uintptr_t)&passive.buffer[flag], passive.token, 0));
        while (__atomic_load_n(&passive.buffer[flag], __ATOMIC_ACQUIRE) != round)
            sched_yield();
        assert_int_equal(pattern_check(passive.buffer, length, round), length);
        next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
        next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
    }
}

static void write_and_watch(struct side *from, struct side *to, uint8_t value, ULONG flags)
{
    from->buffer[0] = value;
    OK(CALL(from->qp, Write, nullptr, (ND2_SGE[]){piece(from, 0, 1)}, 1, (uintptr_t)&to->buffer[1], to->token,
            flags | ND_OP_FLAG_INLINE));
    while (__atomic_load_n(&to->buffer[1], __ATOMIC_ACQUIRE) != value)
        sched_yield();
}

/* By then acknowledgements wait for an answer to ride on, and this program neither answers nor polls. */
static void a_write_completes_when_its_target_stops_answering(void **state)
{
    OVERLAPPED overlapped = {.hEvent = CreateEvent(nullptr, FALSE, FALSE, nullptr)};

    pair_connect(0);
    active.buffer[1] = passive.buffer[1] = 0;
    for (uint8_t round = 1; round < UINT8_MAX; round++) {
        write_and_watch(&active, &passive, round, ND_OP_FLAG_SILENT_SUCCESS);
        write_and_watch(&passive, &active, round, ND_OP_FLAG_SILENT_SUCCESS);
    }
    EXPECT(CALL(active.cq, Notify, ND_CQ_NOTIFY_ANY, &overlapped), ND_PENDING);
    write_and_watch(&active, &passive, UINT8_MAX, 0);
    EXPECT(WaitForSingleObject(overlapped.hEvent, PATIENCE_MS), WAIT_OBJECT_0);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
    CloseHandle(overlapped.hEvent);
}

static void results_keep_their_order_and_a_fence_waits_for_reads(void **state)
{
    const uint32_t half = BUFFER_BYTES / 2;

    pair_connect(2);
    pattern_fill(passive.buffer, half, 4);
    post_read(half, passive.token);
    post_read(1, passive.token);
    post_read(1, passive.token);
    OK(CALL(active.qp, Write, nullptr, (ND2_SGE[]){piece(&active, 0, half)}, 1,
            (uintptr_t)passive.buffer + half, passive.token,
            ND_OP_FLAG_READ_FENCE | ND_OP_FLAG_SILENT_SUCCESS));
    post_write(0, 0);
    assert_int_equal(next_result(&active, ND_SUCCESS, Nd2RequestTypeRead).BytesTransferred, half);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeRead);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeRead);
    assert_int_equal(next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite).BytesTransferred, 0);
    assert_int_equal(pattern_check(passive.buffer + half, half, 4), half);
}

static void inline_data_needs_no_region_and_is_copied_at_once(void **state)
{
    char text[INLINE_BYTES + 1] = "first";

    pair_connect(0);
    post_receive(&passive, 100);
    post_write(BUFFER_BYTES, passive.token);
    EXPECT(CALL(active.qp, Send, nullptr, &(ND2_SGE){text, sizeof text}, 1, ND_OP_FLAG_INLINE),
           ND_BUFFER_OVERFLOW);
    OK(CALL(active.qp, Send, nullptr, &(ND2_SGE){text, INLINE_BYTES}, 1, ND_OP_FLAG_INLINE));
    text[0] = 'w';
    next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive);
    assert_string_equal((char *)passive.buffer, "first");
}

static void immediate_errors_leave_the_queue_pair_usable(void **state)
{
    ND2_SGE many[SGES + 1] = {{}}, huge = piece(&active, 0, UINT32_MAX);

    pair_connect(0);
    EXPECT(CALL(active.qp, Send, nullptr, many, SGES + 1, 0), ND_DATA_OVERRUN);
    EXPECT(CALL(active.qp, Send, nullptr, &huge, 1, 0), ND_BUFFER_OVERFLOW);
    EXPECT(CALL(active.qp, Send, nullptr, nullptr, 0, ND_OP_FLAG_ALLOW_READ), ND_INVALID_PARAMETER_4);
    for (unsigned i = 0; i < DEPTH; i++) {
        post_receive(&passive, 0);
        post_send(&active, 0, 0);
    }
    EXPECT(CALL(passive.qp, Receive, nullptr, nullptr, 0), ND_NO_MORE_ENTRIES);
    EXPECT(CALL(active.qp, Send, nullptr, nullptr, 0, 0), ND_NO_MORE_ENTRIES);
    for (unsigned i = 0; i < DEPTH; i++)
        next_result(&active, ND_SUCCESS, Nd2RequestTypeSend);
    post_write(1, passive.token);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
}

/* The request after a failed one is cancelled, and so are the receives of both sides. */
static void expect_break(HRESULT status, ND2_REQUEST_TYPE type)
{
    post_write(1, passive.token);
    next_result(&active, status, type);
    next_result(&active, ND_CANCELED, Nd2RequestTypeWrite);
    post_receive(&passive, 1);
    next_result(&passive, ND_CANCELED, Nd2RequestTypeReceive);
    pair_reconnect();
}

static void a_missing_or_short_receive_breaks_the_connection(void **state)
{
    pair_connect(0);
    for (uint32_t length = 100; length <= BUFFER_BYTES; length *= 3000) {
        post_send(&active, length, ND_OP_FLAG_SILENT_SUCCESS);
        expect_break(ND_IO_TIMEOUT, Nd2RequestTypeSend);
        post_receive(&passive, length - 1);
        post_send(&active, length, 0);
        next_result(&passive, ND_BUFFER_OVERFLOW, Nd2RequestTypeReceive);
        expect_break(ND_REMOTE_ERROR, Nd2RequestTypeSend);
    }
}

static void bad_memory_breaks_the_connection(void **state)
{
    pair_connect(0);
    post_read(1, passive.token);
    expect_break(ND_INVALID_DEVICE_REQUEST, Nd2RequestTypeRead);
    OK(CALL(active.qp, Send, nullptr, (ND2_SGE[]){piece(&active, 1, BUFFER_BYTES)}, 1, 0));
    expect_break(ND_ACCESS_VIOLATION, Nd2RequestTypeSend);
    OK(CALL(active.qp, Send, nullptr, (ND2_SGE[]){piece(&passive, 0, 1)}, 1, 0));
    expect_break(ND_ACCESS_VIOLATION, Nd2RequestTypeSend);
    post_write(1, passive.token + 1);
    expect_break(ND_REMOTE_ERROR, Nd2RequestTypeWrite);
    OK(CALL(active.qp, Read, nullptr, (ND2_SGE[]){piece(&active, 0, BUFFER_BYTES)}, 1,
            (uintptr_t)passive.buffer + 1, passive.token, 0));
    expect_break(ND_REMOTE_ERROR, Nd2RequestTypeRead);

    post_receive(&passive, 1);
    OK(CALL(passive.region, Deregister, &passive.overlapped));
    post_send(&active, 1, 0);
    next_result(&passive, ND_ACCESS_VIOLATION, Nd2RequestTypeReceive);
    expect_break(ND_REMOTE_ERROR, Nd2RequestTypeSend);
}

static HRESULT bind_window(IND2MemoryWindow *window, uint32_t bytes, ULONG flags)
{
    return CALL(passive.qp, Bind, nullptr, (IUnknown *)passive.region, (IUnknown *)window, passive.buffer,
                bytes, flags);
}

static void a_window_gives_only_what_was_bound(void **state)
{
    IND2MemoryWindow *window;

    pair_connect(1);
    OK(CALL(passive.adapter, CreateMemoryWindow, &IID_IND2MemoryWindow, (void **)&window));
    EXPECT(bind_window(window, BUFFER_BYTES + 1, ND_OP_FLAG_ALLOW_READ), ND_ACCESS_VIOLATION);
    OK(bind_window(window, 100, ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_SILENT_SUCCESS));
    EXPECT(CALL(passive.region, Deregister, &passive.overlapped), ND_DEVICE_BUSY);
    post_read(100, CALL(window, GetRemoteToken));
    next_result(&active, ND_SUCCESS, Nd2RequestTypeRead);
    post_write(1, CALL(window, GetRemoteToken));
    expect_break(ND_REMOTE_ERROR, Nd2RequestTypeWrite);

    OK(bind_window(window, 100, ND_OP_FLAG_ALLOW_WRITE));
    UINT32 stale = CALL(window, GetRemoteToken);

    OK(CALL(passive.qp, Invalidate, nullptr, (IUnknown *)window, 0));
    OK(bind_window(window, 100, ND_OP_FLAG_ALLOW_WRITE | ND_OP_FLAG_SILENT_SUCCESS));
    next_result(&passive, ND_SUCCESS, Nd2RequestTypeBind);
    next_result(&passive, ND_SUCCESS, Nd2RequestTypeInvalidate);
    post_write(100, CALL(window, GetRemoteToken));
    next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
    post_write(1, stale);
    expect_break(ND_REMOTE_ERROR, Nd2RequestTypeWrite);

    OK(CALL(passive.qp, Invalidate, nullptr, (IUnknown *)window, 0));
    next_result(&passive, ND_INVALID_DEVICE_REQUEST, Nd2RequestTypeInvalidate);
    release(&window);
}

static void a_posted_receive_loses_its_memory_with_its_region(void **state)
{
    pair_connect(0);
    post_receive(&passive, 8);
    passive.buffer[0] = 1;
    active.buffer[0] = 2;
    OK(finish(&passive, CALL(passive.region, Deregister, &passive.overlapped)));
    post_send(&active, 8, 0);
    next_result(&passive, ND_ACCESS_VIOLATION, Nd2RequestTypeReceive);
    next_result(&active, ND_REMOTE_ERROR, Nd2RequestTypeSend);
    assert_int_equal(passive.buffer[0], 1);
}

static void registration_checks_its_buffer(void **state)
{
    OK(CALL(active.region, Deregister, &active.overlapped));
    EXPECT(CALL(active.region, Register, nullptr, 0, 0, &active.overlapped), ND_INVALID_PARAMETER);
    EXPECT(CALL(active.region, Register, active.buffer, 0, 0, &active.overlapped), ND_INVALID_BUFFER_SIZE);
    EXPECT(CALL(active.region, Register, nullptr, 8, 0, &active.overlapped), ND_ACCESS_VIOLATION);
}

int run_transfer_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(every_length_by_send_write_and_read),
        CASE(writes_land_in_order_while_the_target_only_watches),
        CASE(a_write_completes_when_its_target_stops_answering),
        CASE(results_keep_their_order_and_a_fence_waits_for_reads),
        CASE(inline_data_needs_no_region_and_is_copied_at_once),
        CASE(immediate_errors_leave_the_queue_pair_usable),
        CASE(a_missing_or_short_receive_breaks_the_connection),
        CASE(bad_memory_breaks_the_connection),
        CASE(a_posted_receive_loses_its_memory_with_its_region),
        CASE(a_window_gives_only_what_was_bound),
        CASE(registration_checks_its_buffer),
    };

    return cmocka_run_group_tests_name("transfers", cases, nullptr, nullptr);
}
