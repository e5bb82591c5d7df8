/* Completion queues, their notifications, and shared receive queues. */
#include "tests/nd/pair.h"

static void deliver(ULONG flags)
{
    post_receive(&passive, 8);
    post_send(&active, 8, flags);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeSend);
}

static HRESULT state_of(OVERLAPPED *overlapped)
{
    return CALL(passive.cq, GetOverlappedResult, overlapped, FALSE);
}

static void arm(ULONG type, OVERLAPPED *overlapped)
{
    EXPECT(CALL(passive.cq, Notify, type, overlapped), ND_PENDING);
}

static unsigned drain(void)
{
    return CALL(passive.cq, GetResults, (ND2_RESULT[DEPTH]){{}}, DEPTH);
}

static void notifications_fire_by_their_type(void **state)
{
    OVERLAPPED first = {}, second = {};

    pair_connect(0);
    arm(ND_CQ_NOTIFY_SOLICITED, &first);
    deliver(0);
    EXPECT(state_of(&first), ND_PENDING);
    arm(ND_CQ_NOTIFY_ANY, &second);
    OK(state_of(&first) | state_of(&second));
    assert_int_equal(drain(), 1);

    arm(ND_CQ_NOTIFY_SOLICITED, &first);
    deliver(ND_OP_FLAG_SEND_AND_SOLICIT_EVENT);
    OK(state_of(&first));
    arm(ND_CQ_NOTIFY_ERRORS, &first);
    EXPECT(state_of(&first), ND_PENDING);
    post_receive(&passive, 8);
    OK(CALL(passive.qp, Flush));
    OK(state_of(&first));
}

static void completions_reach_events_and_ports(void **state)
{
    OVERLAPPED overlapped = {.hEvent = CreateEvent(nullptr, FALSE, TRUE, nullptr)}, *taken;
    ULONG_PTR key;
    DWORD bytes;

    pair_connect(0);
    HANDLE port = CreateIoCompletionPort(passive.file, nullptr, 42, 0);

    arm(ND_CQ_NOTIFY_ANY, &overlapped);
    assert_int_equal(WaitForSingleObject(overlapped.hEvent, 1), WAIT_TIMEOUT);
    post_receive(&passive, 8);
    post_send(&active, 8, 0);
    assert_int_equal(WaitForSingleObject(overlapped.hEvent, PATIENCE_MS), WAIT_OBJECT_0);
    assert_true(GetQueuedCompletionStatus(port, &bytes, &key, &taken, PATIENCE_MS) && key == 42 &&
                taken == &overlapped);
    assert_int_equal(drain(), 1);

    arm(ND_CQ_NOTIFY_ANY, &overlapped);
    OK(CALL(passive.cq, CancelOverlappedRequests));
    assert_false(GetQueuedCompletionStatus(port, &bytes, &key, &taken, 0));
    assert_true(taken == &overlapped && GetLastError() == ERROR_OPERATION_ABORTED);
    EXPECT(state_of(&overlapped), ND_CANCELED);
    assert_true(CloseHandle(port) && CloseHandle(overlapped.hEvent));
}

static void resizing_loses_nothing_and_an_overrun_is_fatal(void **state)
{
    OVERLAPPED overlapped = {};

    pair_connect(0);
    for (uint32_t bytes = 1; bytes <= 4; bytes++) {
        post_receive(&passive, 8);
        post_send(&active, bytes, 0);
        next_result(&active, ND_SUCCESS, Nd2RequestTypeSend);
    }
    next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive);
    EXPECT(CALL(passive.cq, Resize, 2), ND_BUFFER_OVERFLOW);
    EXPECT(CALL(passive.cq, Resize, UINT32_MAX), ND_INVALID_PARAMETER);
    OK(CALL(passive.cq, Resize, 3));
    assert_int_equal(next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive).BytesTransferred, 2);
    arm(ND_CQ_NOTIFY_ERRORS, &overlapped);
    deliver(0);
    deliver(0);
    EXPECT(state_of(&overlapped), ND_BUFFER_OVERFLOW);
    EXPECT(CALL(passive.cq, Notify, ND_CQ_NOTIFY_ANY, &overlapped), ND_BUFFER_OVERFLOW);
    post_receive(&active, 8);
    next_result(&active, ND_CANCELED, Nd2RequestTypeReceive);
}

static void a_shared_queue_serves_queue_pairs_and_warns_when_low(void **state)
{
    IND2SharedReceiveQueue *srq;
    IUnknown *cq = (IUnknown *)passive.cq;
    OVERLAPPED low = {};

    OK(CALL(passive.adapter, CreateSharedReceiveQueue, &IID_IND2SharedReceiveQueue, passive.file, 3, 1, 2, 0,
            0, (void **)&srq));
    for (uint32_t i = 0; i < 4; i++)
        EXPECT(CALL(srq, Receive, passive.buffer + i, (ND2_SGE[]){piece(&passive, i, 1)}, 1),
               i < 3 ? ND_SUCCESS : ND_NO_MORE_ENTRIES);
    EXPECT(CALL(srq, Modify, 2, 0), ND_BUFFER_OVERFLOW);
    EXPECT(CALL(srq, Notify, &low), ND_PENDING);
    for (uint32_t i = 0; i < 2; i++) {
        EXPECT(state_of(&low), ND_PENDING);
        release(&passive.qp);
        OK(CALL(passive.adapter, CreateQueuePairWithSrq, &IID_IND2QueuePair, cq, cq, (IUnknown *)srq,
                &passive, 1, 1, 0, (void **)&passive.qp));
        new_qp(&active);
        pair_connect(0);
        post_send(&active, 1, ND_OP_FLAG_SILENT_SUCCESS);
        assert_ptr_equal(next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive).RequestContext,
                         passive.buffer + i);
    }
    OK(state_of(&low));
    release(&srq);
}

static void limits_name_the_parameter(void **state)
{
    IUnknown *cq = (IUnknown *)active.cq;
    void *object;

    EXPECT(CALL(active.adapter, CreateCompletionQueue, &IID_IND2CompletionQueue, active.file, UINT32_MAX, 0,
                0, &object),
           ND_INVALID_PARAMETER_3);
    EXPECT(
        CALL(passive.adapter, CreateQueuePair, &IID_IND2QueuePair, cq, cq, nullptr, 1, 1, 1, 1, 0, &object),
        ND_INVALID_PARAMETER_2);
    EXPECT(CALL(active.adapter, CreateQueuePair, &IID_IND2QueuePair, cq, cq, nullptr, 16385, 1, 1, 1, 0,
                &object),
           ND_INVALID_PARAMETER_5);
    EXPECT(
        CALL(active.adapter, CreateQueuePair, &IID_IND2QueuePair, cq, cq, nullptr, 1, 1, 1, 1, 513, &object),
        ND_INVALID_PARAMETER_9);
}

int run_queue_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(notifications_fire_by_their_type),
        CASE(completions_reach_events_and_ports),
        CASE(resizing_loses_nothing_and_an_overrun_is_fatal),
        CASE(a_shared_queue_serves_queue_pairs_and_warns_when_low),
        CASE(limits_name_the_parameter),
    };

    return cmocka_run_group_tests_name("queues", cases, nullptr, nullptr);
}
