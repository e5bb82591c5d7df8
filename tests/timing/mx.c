/* time_mx COUNT HOST, where HOST has an mx_pingpong that waits. MX's own errors end the program. */
#include "tests/timing/laps.h"

#include <myriexpress.h>

enum {
    PINGPONG_KEY = 0x12345,
    PINGPONG_ENDPOINT = 1
};

static void await(mx_endpoint_t endpoint, mx_request_t *request)
{
    mx_status_t status;
    uint32_t found;

    mx_wait(endpoint, request, MX_INFINITE, &status, &found);
    assert_int_equal(status.code, MX_STATUS_SUCCESS);
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 2, "COUNT HOST");
    mx_request_t *requests = calloc(count, sizeof(mx_request_t)), request;
    mx_endpoint_t endpoint;
    mx_endpoint_addr_t peer, self;
    uint64_t nic_id;
    uint32_t cancelled;

    mx_init();
    mx_open_endpoint(0, MX_ANY_ENDPOINT, 0, nullptr, 0, &endpoint);
    lap("open", 1);
    mx_hostname_to_nic_id(argv[2], &nic_id);
    mx_connect(endpoint, nic_id, PINGPONG_ENDPOINT, PINGPONG_KEY, MX_INFINITE, &peer);
    lap("connect", 1);
    for (size_t i = 0; i < count; i++)
        mx_hostname_to_nic_id(argv[2], &nic_id);
    lap("find", count);
    mx_get_endpoint_addr(endpoint, &self);
    for (size_t i = 0; i < count; i++)
        mx_isend(endpoint, nullptr, 0, self, i, nullptr, &requests[i]);
    for (size_t i = 0; i < count; i++)
        await(endpoint, &requests[i]);
    lap("send", count);
    for (size_t i = count; i--;) {
        mx_irecv(endpoint, nullptr, 0, i, MX_MATCH_MASK_NONE, nullptr, &request);
        await(endpoint, &request);
    }
    lap("unexpected", count);
    for (size_t i = 0; i < count; i++)
        mx_irecv(endpoint, nullptr, 0, i, MX_MATCH_MASK_NONE, nullptr, &requests[i]);
    for (size_t i = 0; i < count; i++)
        mx_cancel(endpoint, &requests[i], &cancelled);
    lap("cancel", count);
    mx_close_endpoint(endpoint);
    mx_finalize();
    lap("close", 1);
    free(requests);
    return 0;
}
