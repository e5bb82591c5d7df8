#include "tests/mx/pair.h"

uint64_t nic;
mx_endpoint_t sender, receiver;
mx_endpoint_addr_t to_receiver;

void reopen_receiver(mx_param_t *parameters, uint32_t count)
{
    if (receiver)
        OK(mx_close_endpoint(receiver));
    OK(mx_open_endpoint(0, RECEIVER_ID, KEY, parameters, count, &receiver));
    OK(mx_connect(sender, nic, RECEIVER_ID, KEY, PATIENCE_MS, &to_receiver));
}

int pair_open(void **state)
{
    OK(mx_init());
    OK(mx_board_number_to_nic_id(0, &nic));
    OK(mx_open_endpoint(MX_ANY_NIC, SENDER_ID, KEY, nullptr, 0, &sender));
    receiver = nullptr;
    reopen_receiver(nullptr, 0);
    return 0;
}

int pair_close(void **state)
{
    return mx_finalize();
}

mx_request_t start_send(const void *data, uint32_t bytes, uint64_t match)
{
    mx_request_t request;

    OK(mx_isend(sender, &(mx_segment_t){(void *)data, bytes}, 1, to_receiver, match, (void *)data, &request));
    return request;
}

mx_request_t start_synchronous(const void *data, uint32_t bytes, uint64_t match)
{
    mx_request_t request;

    OK(mx_issend(sender, &(mx_segment_t){(void *)data, bytes}, 1, to_receiver, match, nullptr, &request));
    return request;
}

mx_request_t start_receive(void *data, uint32_t bytes, uint64_t match, uint64_t mask)
{
    mx_request_t request;

    OK(mx_irecv(receiver, &(mx_segment_t){data, bytes}, 1, match, mask, data, &request));
    return request;
}

mx_status_t finish(mx_endpoint_t endpoint, mx_request_t request, mx_status_code_t code)
{
    mx_status_t status;
    uint32_t found = 0;

    OK(mx_wait(endpoint, &request, PATIENCE_MS, &status, &found));
    assert_true(found);
    assert_string_equal(mx_strstatus(status.code), mx_strstatus(code));
    return status;
}

bool is_done(mx_endpoint_t endpoint, mx_request_t request)
{
    mx_status_t status;
    uint32_t found = 0;

    OK(mx_wait(endpoint, &request, 10, &status, &found));
    return found;
}

void await_unexpected(uint64_t match)
{
    mx_status_t status;
    uint32_t found = 0;

    OK(mx_probe(receiver, PATIENCE_MS, match, MX_MATCH_MASK_NONE, &status, &found));
    assert_true(found);
}

uint32_t counter(const char *label)
{
    enum {
        ROOM = 64
    };
    char labels[ROOM][MX_MAX_STR_LEN];
    uint32_t values[ROOM], count = 0;

    OK(mx_get_info(sender, MX_COUNTERS_COUNT, nullptr, 0, &count, sizeof count));
    OK(mx_get_info(sender, MX_COUNTERS_LABELS, nullptr, 0, labels, sizeof labels));
    OK(mx_get_info(sender, MX_COUNTERS_VALUES, nullptr, 0, values, sizeof values));
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(labels[i], label))
            return values[i];
    fail_msg("no counter is called %s", label);
    return 0;
}
