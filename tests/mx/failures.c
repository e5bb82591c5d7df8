/* Bad calls, and peers that are closed, reopened or silent. */
#include "tests/mx/pair.h"

#include <mx_io.h>

static void bad_calls_get_their_errors(void **state)
{
    mx_segment_t segment = {nullptr, 1};
    mx_endpoint_t endpoint;
    mx_request_t request;

    assert_int_equal(mx_init(), MX_ALREADY_INITIALIZED);
    assert_int_equal(mx_open_endpoint(0, SENDER_ID, 0, nullptr, 0, &endpoint), MX_BUSY);
    assert_int_equal(mx_open_endpoint(0, 16, 0, nullptr, 0, &endpoint), MX_BAD_ENDPOINT);
    assert_int_equal(mx_open_endpoint(9, 0, 0, nullptr, 0, &endpoint), MX_BOARD_UNKNOWN);
    assert_int_equal(mx_open_endpoint(0, 2, 0, nullptr, 1, &endpoint), MX_BAD_PARAM_LIST);
    assert_int_equal(mx_open_endpoint(0, 2, 0, &(mx_param_t){9}, 1, &endpoint), MX_BAD_PARAM_NAME);
    assert_int_equal(
        mx_open_endpoint(0, 2, 0, &(mx_param_t){MX_PARAM_CONTEXT_ID, {.context_id = {17}}}, 1, &endpoint),
        MX_BAD_PARAM_VAL);
    assert_int_equal(mx_isend(nullptr, nullptr, 0, to_receiver, 0, nullptr, &request), MX_BAD_ENDPOINT);
    assert_int_equal(mx_isend(sender, nullptr, 1, to_receiver, 0, nullptr, &request), MX_BAD_SEG_LIST);
    assert_int_equal(mx_isend(sender, &segment, 1, to_receiver, 0, nullptr, &request), MX_BAD_SEG_MEM);
    assert_int_equal(mx_isend(sender, &segment, MX_MAX_SEGMENTS + 1, to_receiver, 0, nullptr, &request),
                     MX_BAD_SEG_CNT);
    assert_int_equal(mx_isend(receiver, nullptr, 0, to_receiver, 0, nullptr, &request), MX_BAD_ADDR_LIST);
    assert_int_equal(mx_irecv(receiver, nullptr, 0, 3, 1, nullptr, &request), MX_BAD_MATCH_MASK);
    OK(mx_finalize());
    assert_int_equal(mx_open_endpoint(0, 0, 0, nullptr, 0, &endpoint), MX_NOT_INITIALIZED);
    OK(mx_init());
}

static mx_return_t disguise(char *text, mx_return_t code)
{
    return strstr(text, "mx_irecv") && code == MX_BAD_MATCH_MASK ? MX_NO_MATCH : code;
}

static void an_endpoint_has_its_own_error_handler(void **state)
{
    reopen_receiver(&(mx_param_t){MX_PARAM_ERROR_HANDLER, {.error_handler = disguise}}, 1);
    assert_int_equal(mx_irecv(receiver, nullptr, 0, 3, 1, nullptr, nullptr), MX_NO_MATCH);
    assert_int_equal(mx_irecv(sender, nullptr, 0, 3, 1, nullptr, nullptr), MX_BAD_MATCH_MASK);
}

static void a_board_has_sixteen_endpoints(void **state)
{
    mx_endpoint_t endpoint;

    for (unsigned i = 2; i < 16; i++)
        OK(mx_open_endpoint(0, MX_ANY_ENDPOINT, 0, nullptr, 0, &endpoint));
    assert_int_equal(mx_open_endpoint(MX_ANY_NIC, MX_ANY_ENDPOINT, 0, nullptr, 0, &endpoint), MX_BUSY);
}

static void names_and_information(void **state)
{
    char name[MX_MAX_HOSTNAME_LEN];
    uint64_t other, bare, ids[2] = {1, 1};
    uint32_t value;
    uint8_t board = 0;
    mx_endpt_handle_t handle;
    mx_mapper_state_t mapper;

    OK(mx_hostname_to_nic_id("node2:0", &other));
    OK(mx_hostname_to_nic_id("node2", &bare));
    OK(mx_nic_id_to_hostname(other, name));
    assert_true(other == bare && other != nic);
    assert_string_equal(name, "node2:0");
    assert_int_equal(mx_hostname_to_nic_id("node", &bare), MX_HOST_NOT_FOUND);
    assert_int_equal(mx_nic_id_to_board_number(other, &value), MX_BOARD_UNKNOWN);
    OK(mx_get_info(nullptr, MX_NIC_IDS, nullptr, 0, ids, sizeof ids));
    assert_true(ids[0] == nic && !ids[1]);
    OK(mx_get_info(nullptr, MX_COPY_SEND_MAX, &board, sizeof board, &value, sizeof value));
    assert_int_equal(value, 32768);
    assert_int_equal(mx_get_info(nullptr, MX_NIC_COUNT, nullptr, 0, &value, 2), MX_BAD_INFO_LENGTH);
    assert_int_equal(mx_get_info(nullptr, 99, nullptr, 0, &value, sizeof value), MX_BAD_INFO_KEY);
    OK(mx_open_board(0, &handle));
    OK(mx__get_mapper_state(handle, &mapper));
    assert_true(mapper.network_configured && mapper.num_hosts >= 2);
}

static mx_status_t connect_to(uint64_t nic_id, uint32_t id, uint32_t key, mx_status_code_t code)
{
    mx_request_t request;

    OK(mx_iconnect(sender, nic_id, id, key, 5, nullptr, &request));
    return finish(sender, request, code);
}

static void connects_fail_for_their_reasons(void **state)
{
    mx_endpoint_addr_t address;
    uint64_t idle_host;
    void *context;

    OK(mx_hostname_to_nic_id("node1", &idle_host));
    assert_int_equal(mx_connect(sender, nic, RECEIVER_ID, KEY + 1, PATIENCE_MS, &address),
                     MX_BAD_CONNECTION_KEY);
    assert_int_equal(mx_connect(sender, nic, 99, KEY, PATIENCE_MS, &address), MX_BAD_ENDPOINT_ID);
    assert_int_equal(mx_connect(sender, 0x1234, 0, KEY, PATIENCE_MS, &address), MX_NIC_NOT_FOUND);
    assert_int_equal(mx_connect(sender, nic, 5, KEY, 200, &address), MX_CONNECTION_FAILED);
    connect_to(idle_host, 0, KEY, MX_STATUS_ENDPOINT_CLOSED);
    connect_to(nic, RECEIVER_ID, KEY + 1, MX_STATUS_BAD_KEY);

    OK(mx_set_endpoint_addr_context(to_receiver, &context));
    mx_status_t status = connect_to(nic, RECEIVER_ID, KEY, MX_STATUS_SUCCESS);

    OK(mx_get_endpoint_addr_context(status.source, &context));
    assert_true(context == &context && status.match_info == 5);
}

static void a_closed_endpoint_and_its_successor_refuse_old_addresses(void **state)
{
    mx_request_t unmatched = start_synchronous(nullptr, 0, 0);
    mx_endpoint_addr_t old = to_receiver;

    await_unexpected(0);
    OK(mx_close_endpoint(receiver));
    receiver = nullptr;
    finish(sender, start_synchronous(nullptr, 0, 0), MX_STATUS_ENDPOINT_CLOSED);
    finish(sender, unmatched, MX_STATUS_ENDPOINT_CLOSED);
    finish(sender, start_send(nullptr, 0, 0), MX_STATUS_ENDPOINT_CLOSED);

    reopen_receiver(nullptr, 0);
    finish(sender, start_send(nullptr, 0, 1), MX_STATUS_SUCCESS);
    await_unexpected(1);
    OK(mx_isend(sender, nullptr, 0, old, 0, nullptr, &unmatched));
    finish(sender, unmatched, MX_STATUS_BAD_SESSION);

    OK(mx_close_endpoint(receiver));
    OK(mx_open_endpoint(0, RECEIVER_ID, KEY, nullptr, 0, &receiver));
    finish(sender, start_synchronous(nullptr, 0, 0), MX_STATUS_BAD_SESSION);
}

static void a_silent_peer_times_out_and_can_be_connected_again(void **state)
{
    mx_endpoint_addr_t address;
    uint32_t cancelled;

    OK(mx_disable_progression(receiver));
    assert_int_equal(mx_connect(sender, nic, RECEIVER_ID, KEY, 10, &address), MX_TIMEOUT);
    mx_request_t request;

    OK(mx_iconnect(sender, nic, RECEIVER_ID, KEY, 0, nullptr, &request));
    OK(mx_cancel(sender, &request, &cancelled));
    assert_true(cancelled);
    request = start_synchronous(nullptr, 0, 1);
    OK(mx_set_request_timeout(sender, request, 20));
    finish(sender, request, MX_STATUS_ENDPOINT_UNREACHABLE);

    OK(mx_reenable_progression(receiver));
    OK(mx_connect(sender, nic, RECEIVER_ID, KEY, PATIENCE_MS, &to_receiver));
    request = start_synchronous(nullptr, 0, 2);
    finish(receiver, start_receive(nullptr, 0, 2, MX_MATCH_MASK_NONE), MX_STATUS_SUCCESS);
    finish(sender, request, MX_STATUS_SUCCESS);
}

static void disconnecting_ends_the_requests_of_both_sides(void **state)
{
    static uint8_t data[100000];
    mx_request_t send = start_send(data, sizeof data, 1);

    await_unexpected(1);
    OK(mx_disconnect(sender, to_receiver));
    finish(sender, send, MX_STATUS_ENDPOINT_UNREACHABLE);
    assert_int_equal(
        finish(receiver, start_receive(data, sizeof data, 0, 0), MX_STATUS_BAD_RDMAWIN).xfer_length, 0);
}

int run_failure_cases(void)
{
    const struct CMUnitTest cases[] = {
        CASE(bad_calls_get_their_errors),
        CASE(an_endpoint_has_its_own_error_handler),
        CASE(a_board_has_sixteen_endpoints),
        CASE(names_and_information),
        CASE(connects_fail_for_their_reasons),
        CASE(a_closed_endpoint_and_its_successor_refuse_old_addresses),
        CASE(a_silent_peer_times_out_and_can_be_connected_again),
        CASE(disconnecting_ends_the_requests_of_both_sides),
    };

    return cmocka_run_group_tests_name("failures", cases, nullptr, nullptr);
}
