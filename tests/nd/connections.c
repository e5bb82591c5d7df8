/* Adapters, listeners, and the making and ending of connections. */
#include "tests/nd/pair.h"

static HRESULT accept_with(const void *data, ULONG bytes)
{
    return CALL(passive.connector, Accept, (IUnknown *)passive.qp, 1, 9, data, bytes, &passive.overlapped);
}

static void nothing_opens_before_startup(void **state)
{
    struct sockaddr_in address = {AF_INET};
    void *adapter;

    EXPECT(NdOpenAdapter(&IID_IND2Adapter, ADDRESS(address), &adapter), ND_DEVICE_NOT_READY);
}

static void addresses_and_short_buffers(void **state)
{
    struct sockaddr_in foreign = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    ND2_ADAPTER_INFO info;
    SIZE_T bytes = 0;
    ULONG info_bytes = 1;
    void *object;

    EXPECT(NdQueryAddressList(0, nullptr, &bytes), ND_BUFFER_OVERFLOW);
    SOCKET_ADDRESS_LIST *list = malloc(bytes);

    NdFlushProviders();
    OK(NdQueryAddressList(ND_QUERY_EXCLUDE_NDv2_ADDRESSES, list, &bytes));
    assert_int_equal(list->iAddressCount, 1);
    OK(NdCheckAddress(list->Address[0].lpSockaddr, list->Address[0].iSockaddrLength));
    OK(NdQueryAddressList(ND_QUERY_EXCLUDE_NDv1_ADDRESSES | ND_QUERY_EXCLUDE_NDv2_ADDRESSES, list, &bytes));
    assert_int_equal(list->iAddressCount, 0);
    free(list);
    EXPECT(NdCheckAddress(ADDRESS(foreign)), ND_INVALID_ADDRESS);
    EXPECT(NdOpenAdapter(&IID_IND2Adapter, ADDRESS(foreign), &object), ND_INVALID_ADDRESS);
    EXPECT(CALL(active.adapter, Query, &info, &info_bytes), ND_BUFFER_OVERFLOW);
    assert_int_equal(info_bytes, sizeof info);
    EXPECT(CALL(active.adapter, CreateConnector, &IID_IND2Connector, nullptr, &object), ND_INVALID_HANDLE);
    EXPECT(CALL(active.adapter, CreateConnector, &IID_IND2Listener, active.file, &object), E_NOINTERFACE);
    EXPECT(CALL(active.qp, QueryInterface, &IID_IND2Overlapped, &object), E_NOINTERFACE);
    OK(CALL(active.cq, QueryInterface, &IID_IND2Overlapped, &object));
    release(&object);
}

static void private_data_limits_and_addresses_cross(void **state)
{
    struct sockaddr_in local, peer;
    uint8_t data[257], seen[256];
    ULONG bytes = 10, inbound, outbound;

    pattern_fill(data, sizeof data, 1);
    EXPECT(CALL(active.connector, GetPrivateData, seen, &bytes), ND_CONNECTION_INVALID);
    EXPECT(start_connect(&listening_address, 4, data, 257), ND_INVALID_BUFFER_SIZE);
    EXPECT(start_connect(&listening_address, 4, nullptr, 1), ND_ACCESS_VIOLATION);
    EXPECT(start_connect(&listening_address, 4, data, 256), ND_PENDING);
    take_request();
    EXPECT(CALL(passive.connector, GetPrivateData, seen, &bytes), ND_BUFFER_OVERFLOW);
    OK(CALL(passive.connector, GetPrivateData, seen, &bytes));
    assert_true(bytes == 256 && pattern_check(seen, 256, 1) == 256);
    EXPECT(accept_with(data, 257), ND_INVALID_BUFFER_SIZE);
    EXPECT(accept_with("yes", 4), ND_PENDING);
    OK(finish(&active, ND_PENDING));
    OK(CALL(active.connector, GetPrivateData, seen, &bytes));
    OK(CALL(active.connector, GetReadLimits, &inbound, &outbound));
    assert_true(bytes == 4 && !strcmp((char *)seen, "yes") && inbound == 4 && outbound == 1);
    EXPECT(CALL(passive.connector, GetOverlappedResult, &passive.overlapped, FALSE), ND_PENDING);
    OK(finish(&active, CALL(active.connector, CompleteConnect, &active.overlapped)));
    OK(finish(&passive, ND_PENDING));

    bytes = sizeof local;
    OK(CALL(active.connector, GetLocalAddress, (struct sockaddr *)&local, &bytes));
    OK(CALL(passive.connector, GetPeerAddress, (struct sockaddr *)&peer, &bytes));
    assert_memory_equal(&local, &peer, sizeof local);
    assert_true(ntohs(local.sin_port) >= 49152);
    EXPECT(start_connect(&listening_address, 0, nullptr, 0), ND_CONNECTION_ACTIVE);
}

static void a_failed_connect_leaves_the_queue_pair_usable(void **state)
{
    struct sockaddr_in elsewhere = listening_address, far = {AF_INET, 1, {htonl(INADDR_LOOPBACK)}};
    char reason[8];

    post_receive(&active, 8);
    elsewhere.sin_port++;
    EXPECT(finish(&active, start_connect(&elsewhere, 0, nullptr, 0)), ND_CONNECTION_REFUSED);
    elsewhere.sin_addr.s_addr = htonl(ntohl(elsewhere.sin_addr.s_addr) + 1);
    EXPECT(finish(&active, start_connect(&elsewhere, 0, nullptr, 0)), ND_CONNECTION_REFUSED);
    EXPECT(start_connect(&far, 0, nullptr, 0), ND_NETWORK_UNREACHABLE);
    EXPECT(start_connect(&listening_address, 0, nullptr, 0), ND_PENDING);
    take_request();
    OK(CALL(passive.connector, Reject, "busy", 5));
    EXPECT(finish(&active, ND_PENDING), ND_CONNECTION_REFUSED);
    OK(CALL(active.connector, GetPrivateData, reason, &(ULONG){sizeof reason}));
    assert_string_equal(reason, "busy");
    pair_connect(0);
    post_send(&passive, 8, 0);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeReceive);
}

static void a_full_backlog_and_a_closed_listener_refuse(void **state)
{
    EXPECT(start_connect(&listening_address, 0, nullptr, 0), ND_PENDING);
    EXPECT(finish(&passive, CALL(passive.connector, Connect, (IUnknown *)passive.qp,
                                 ADDRESS(listening_address), 0, 0, nullptr, 0, &passive.overlapped)),
           ND_CONNECTION_REFUSED);
    EXPECT(CALL(active.connector, GetOverlappedResult, &active.overlapped, FALSE), ND_PENDING);
    release(&listener);
    EXPECT(finish(&active, ND_PENDING), ND_CONNECTION_REFUSED);
}

static void accept_hears_that_the_peer_gave_up(void **state)
{
    EXPECT(start_connect(&listening_address, 0, nullptr, 0), ND_PENDING);
    take_request();
    OK(CALL(active.connector, CancelOverlappedRequests));
    EXPECT(finish(&active, ND_PENDING), ND_CANCELED);
    EXPECT(finish(&passive, accept_with(nullptr, 0)), ND_CONNECTION_ABORTED);

    EXPECT(start_connect(&listening_address, 0, nullptr, 0), ND_PENDING);
    take_request();
    EXPECT(accept_with(nullptr, 0), ND_PENDING);
    OK(finish(&active, ND_PENDING));
    OK(CALL(active.connector, Reject, nullptr, 0));
    EXPECT(finish(&passive, ND_PENDING), ND_CONNECTION_REFUSED);
}

static void steps_out_of_turn_are_refused(void **state)
{
    IND2Listener *unbound = new_listener();

    EXPECT(CALL(active.connector, CompleteConnect, &active.overlapped), ND_CONNECTION_INVALID);
    EXPECT(CALL(active.connector, Disconnect, &active.overlapped), ND_CONNECTION_INVALID);
    EXPECT(CALL(active.connector, NotifyDisconnect, &active.overlapped), ND_CONNECTION_INVALID);
    EXPECT(accept_with(nullptr, 0), ND_CONNECTION_INVALID);
    EXPECT(CALL(active.qp, Send, nullptr, nullptr, 0, 0), ND_CONNECTION_INVALID);
    EXPECT(CALL(unbound, Listen, 0), ND_INVALID_DEVICE_STATE);
    release(&unbound);
    EXPECT(CALL(listener, GetConnectionRequest, (IUnknown *)passive.connector, &passive.overlapped),
           ND_PENDING);
    OK(CALL(listener, CancelOverlappedRequests));
    EXPECT(finish(&passive, ND_PENDING), ND_CANCELED);
}

static void ports_are_exclusive_and_run_out(void **state)
{
    enum {
        EPHEMERAL_PORTS = 16384
    };
    static IND2Connector *holders[EPHEMERAL_PORTS];
    struct sockaddr_in any = {AF_INET};
    IND2Listener *second = new_listener();

    EXPECT(CALL(second, Bind, ADDRESS(listening_address)), ND_SHARING_VIOLATION);
    for (unsigned i = 0; i < EPHEMERAL_PORTS; i++) {
        OK(CALL(active.adapter, CreateConnector, &IID_IND2Connector, active.file, (void **)&holders[i]));
        OK(CALL(holders[i], Bind, ADDRESS(any)));
    }
    EXPECT(CALL(second, Bind, ADDRESS(any)), ND_TOO_MANY_ADDRESSES);
    for (unsigned i = 0; i < EPHEMERAL_PORTS; i++)
        release(&holders[i]);
    OK(CALL(second, Bind, ADDRESS(any)));
    OK(CALL(second, Listen, 0));
    OK(CALL(second, GetLocalAddress, (struct sockaddr *)&any, &(ULONG){sizeof any}));
    assert_true(ntohs(any.sin_port) >= 49152);
    release(&second);
}

static void a_peer_that_asked_is_only_notified_of_a_disconnect(void **state)
{
    pair_connect(0);
    post_receive(&active, 8);
    post_receive(&passive, 8);
    EXPECT(CALL(passive.connector, NotifyDisconnect, &passive.overlapped), ND_PENDING);
    OK(finish(&active, CALL(active.connector, Disconnect, &active.overlapped)));
    next_result(&active, ND_CANCELED, Nd2RequestTypeReceive);
    EXPECT(CALL(active.qp, Send, nullptr, nullptr, 0, 0), ND_CONNECTION_INVALID);
    OK(finish(&passive, ND_PENDING));
    assert_true(has_no_result(&passive));
    OK(finish(&passive, CALL(passive.connector, Disconnect, &passive.overlapped)));
    next_result(&passive, ND_CANCELED, Nd2RequestTypeReceive);
}

static void releasing_a_queue_pair_in_mid_transfer_disconnects_it(void **state)
{
    pair_connect(1);
    post_receive(&passive, 8);
    post_write(BUFFER_BYTES, passive.token);
    post_read(BUFFER_BYTES, passive.token);
    release(&active.qp);
    assert_int_equal(CALL(active.cq, GetResults, (ND2_RESULT[4]){{}}, 4), 2);
    next_result(&passive, ND_CANCELED, Nd2RequestTypeReceive);
}

int run_connection_cases(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(nothing_opens_before_startup),
        CASE(addresses_and_short_buffers),
        CASE(private_data_limits_and_addresses_cross),
        CASE(a_failed_connect_leaves_the_queue_pair_usable),
        CASE(a_full_backlog_and_a_closed_listener_refuse),
        CASE(accept_hears_that_the_peer_gave_up),
        CASE(steps_out_of_turn_are_refused),
        CASE(ports_are_exclusive_and_run_out),
        CASE(a_peer_that_asked_is_only_notified_of_a_disconnect),
        CASE(releasing_a_queue_pair_in_mid_transfer_disconnects_it),
    };

    return cmocka_run_group_tests_name("connections", cases, nullptr, nullptr);
}
