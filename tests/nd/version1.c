/* Version 1's face. */
#include "tests/nd/pair.h"

#include <endian.h>

static INDAdapter *adapter;
static ND_MR_HANDLE region;
static uint8_t memory[2][200000];

static struct end {
    INDCompletionQueue *cq;
    INDConnector *connector;
    INDEndpoint *endpoint;
    OVERLAPPED overlapped;
} client, server;

static HRESULT await(struct end *end, HRESULT status)
{
    SIZE_T bytes;

    return status == ND_PENDING ? CALL(end->connector, GetOverlappedResult, &end->overlapped, &bytes, TRUE)
                                : status;
}

static void expect_result(struct end *end, ND_RESULT *wanted, HRESULT status)
{
    ND_RESULT *result;

    while (!CALL(end->cq, GetResults, &result, 1))
        OK(await(end, CALL(end->cq, Notify, ND_CQ_NOTIFY_ANY, &end->overlapped)));
    assert_ptr_equal(result, wanted);
    EXPECT(result->Status, status);
}

static void end_open(struct end *end, SIZE_T reads)
{
    SIZE_T max_inline = 0;

    OK(CALL(adapter, CreateCompletionQueue, 16, &end->cq));
    OK(CALL(adapter, CreateConnector, &end->connector));
    OK(CALL(end->connector, CreateEndpoint, end->cq, end->cq, 4, 4, 2, 2, reads, reads, &max_inline,
            &end->endpoint));
    assert_true(max_inline);
}

static int set_up(void **state)
{
    struct sockaddr_in address;
    SIZE_T inbound, outbound, bytes = 8;
    INDListen *own_listener;
    USHORT port;
    char data[8];

    pair_open(state);
    address = listening_address;
    OK(NdOpenV1Adapter(ADDRESS(address), &adapter));
    end_open(&client, 4);
    end_open(&server, 2);
    OK(await(&client, CALL(adapter, RegisterMemory, memory, sizeof memory, &client.overlapped, &region)));
    EXPECT(CALL(adapter, Listen, 0, IPPROTO_TCP, PORT, nullptr, &own_listener), ND_SHARING_VIOLATION);
    OK(CALL(adapter, Listen, 0, IPPROTO_TCP, 0, &port, &own_listener));
    address.sin_port = htons(port);
    EXPECT(CALL(client.connector, Connect, client.endpoint, ADDRESS(address), IPPROTO_TCP, 1234, "hello", 6,
                &client.overlapped),
           ND_PENDING);
    OK(await(&server, CALL(own_listener, GetConnectionRequest, server.connector, &server.overlapped)));
    OK(CALL(server.connector, GetConnectionData, &inbound, &outbound, data, &bytes));
    assert_true(inbound == 4 && bytes == 6 && !strcmp(data, "hello"));
    EXPECT(CALL(server.connector, Accept, server.endpoint, nullptr, 0, &server.overlapped), ND_PENDING);
    OK(await(&client, ND_PENDING));
    OK(CALL(client.connector, GetConnectionData, &inbound, &outbound, nullptr, nullptr));
    assert_int_equal(outbound, 2);
    OK(await(&client, CALL(client.connector, CompleteConnect, &client.overlapped)));
    OK(await(&server, ND_PENDING));
    OK(CALL(server.connector, GetPeerAddress, (struct sockaddr *)&address, &(SIZE_T){sizeof address}));
    assert_int_equal(ntohs(address.sin_port), 1234);
    release(&own_listener);
    return 0;
}

static int tear_down(void **state)
{
    for (struct end *end = &client; end; end = end == &client ? &server : nullptr) {
        release(&end->endpoint);
        release(&end->connector);
        release(&end->cq);
    }
    release(&adapter);
    return pair_close(state);
}

static void the_adapter_describes_itself(void **state)
{
    ND_ADAPTER_INFO info;
    SIZE_T bytes = 0;

    EXPECT(CALL(adapter, Query, ND_VERSION_1, nullptr, &bytes), ND_BUFFER_OVERFLOW);
    OK(CALL(adapter, Query, ND_VERSION_1, &info, &bytes));
    assert_true(info.VendorId == 0x14c1 && info.LargeRequestThreshold == 131072 &&
                sizeof(ND_MW_DESCRIPTOR) == 20);
    OK(CALL(adapter, DeregisterMemory, region, &client.overlapped));
    EXPECT(CALL(adapter, DeregisterMemory, region, &client.overlapped), ND_INVALID_HANDLE);
}

static void a_batch_of_inline_and_registered_data_waits_for_its_submit(void **state)
{
    ND_RESULT sent, received, *result;
    char text[] = "abc";

    memcpy(memory[0], "def", 4);
    OK(CALL(server.endpoint, Receive, &received, &(ND_SGE){memory[1], 100, region}, 1));
    CALL(client.endpoint, StartRequestBatch);
    OK(CALL(client.endpoint, Send, &sent, (ND_SGE[]){{text, 3}, {memory[0], 4, region}}, 2, 0));
    text[0] = 'x';
    Sleep(5);
    assert_int_equal(CALL(server.cq, GetResults, &result, 1), 0);
    CALL(client.endpoint, SubmitRequestBatch);
    expect_result(&server, &received, ND_SUCCESS);
    expect_result(&client, &sent, ND_SUCCESS);
    assert_true(received.BytesTransferred == 7 && !strcmp((char *)memory[1], "abcdef"));
}

static void a_window_is_used_and_then_invalidated_by_the_peer(void **state)
{
    const uint32_t bytes = sizeof *memory - 10;
    ND_RESULT result, received, invalidated;
    ND_MW_DESCRIPTOR descriptor;
    INDMemoryWindow *window;

    OK(CALL(adapter, CreateMemoryWindow, &invalidated, &window));
    EXPECT(CALL(server.endpoint, Bind, &result, region, window, memory[1], 1, 0, &descriptor),
           ND_INVALID_PARAMETER_6);
    OK(CALL(server.endpoint, Bind, &result, region, window, memory[1], sizeof *memory,
            ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE, &descriptor));
    expect_result(&server, &result, ND_SUCCESS);
    assert_int_equal(be64toh(descriptor.Length), sizeof *memory);
    pattern_fill(memory[0], bytes, 5);
    OK(CALL(client.endpoint, Write, &result, &(ND_SGE){memory[0], bytes, region}, 1, &descriptor, 10, 0));
    expect_result(&client, &result, ND_SUCCESS);
    assert_int_equal(pattern_check(memory[1] + 10, bytes, 5), bytes);
    OK(CALL(client.endpoint, Read, &result, &(ND_SGE){memory[0], 4, region}, 1, &descriptor, 14, 0));
    expect_result(&client, &result, ND_SUCCESS);
    assert_memory_equal(memory[0], memory[0] + 4, 4);

    for (HRESULT status = ND_SUCCESS, round = 0; round < 2; round++, status = ND_INVALIDATION_ERROR) {
        OK(CALL(server.endpoint, Receive, &received, nullptr, 0));
        OK(CALL(client.endpoint, SendAndInvalidate, &result, nullptr, 0, &descriptor, 0));
        if (!status)
            expect_result(&server, &invalidated, ND_SUCCESS);
        expect_result(&server, &received, status);
        expect_result(&client, &result, status ? ND_REMOTE_ERROR : ND_SUCCESS);
    }
    release(&window);
}

static void a_region_is_closed_to_the_peer(void **state)
{
    ND_MW_DESCRIPTOR forged = {htobe64((uintptr_t)memory[1]), htobe64(1), htobe32((uintptr_t)region)};
    ND_RESULT result;

    OK(CALL(client.endpoint, Write, &result, &(ND_SGE){memory[0], 1, region}, 1, &forged, 0, 0));
    expect_result(&client, &result, ND_REMOTE_ERROR);
}

static void a_disconnect_flushes_both_sides(void **state)
{
    ND_RESULT ours, theirs;

    OK(CALL(client.endpoint, Receive, &ours, nullptr, 0));
    OK(CALL(server.endpoint, Receive, &theirs, nullptr, 0));
    EXPECT(CALL(server.connector, NotifyDisconnect, &server.overlapped), ND_PENDING);
    OK(await(&client, CALL(client.connector, Disconnect, &client.overlapped)));
    OK(await(&server, ND_PENDING));
    expect_result(&client, &ours, ND_CANCELED);
    expect_result(&server, &theirs, ND_CANCELED);
}

int run_version1_cases(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test_setup_teardown(the_adapter_describes_itself, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_batch_of_inline_and_registered_data_waits_for_its_submit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_window_is_used_and_then_invalidated_by_the_peer, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_region_is_closed_to_the_peer, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_disconnect_flushes_both_sides, set_up, tear_down),
    };

    return cmocka_run_group_tests_name("version 1", cases, nullptr, nullptr);
}
