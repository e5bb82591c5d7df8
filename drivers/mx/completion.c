/* Testing, waiting, peeking, probing and cancelling. Each test is its wait with no time to spare. */
#include "drivers/mx/endpoint.h"

struct query {
    struct request *request;
    uint64_t bits, mask;
    mx_status_t *status;
    mx_request_t *found;
};

static bool collect(struct mx_endpoint *endpoint, struct request *request, mx_status_t *status)
{
    if (status)
        *status = request->status;
    request_release(endpoint, request);
    return true;
}

static bool collect_one(struct mx_endpoint *endpoint, void *argument)
{
    const struct query *query = argument;

    return query->request->owned && query->request->done && collect(endpoint, query->request, query->status);
}

static bool collect_any(struct mx_endpoint *endpoint, void *argument)
{
    const struct query *query = argument;
    struct request *request;

    TAILQ_FOREACH(request, &endpoint->done, order_link)
    if ((request->status.match_info & query->mask) == query->bits)
        return collect(endpoint, request, query->status);
    return false;
}

static bool name_first_done(struct mx_endpoint *endpoint, void *argument)
{
    const struct query *query = argument;

    if (TAILQ_EMPTY(&endpoint->done))
        return false;
    *query->found = (mx_request_t)TAILQ_FIRST(&endpoint->done);
    return true;
}

static bool describe_unexpected(struct mx_endpoint *endpoint, void *argument)
{
    const struct query *query = argument;
    const struct request *message = receive_find_unexpected(endpoint, query->bits, query->mask);

    if (message && query->status) {
        *query->status = message->status;
        query->status->code = MX_STATUS_SUCCESS;
        query->status->xfer_length = message->status.msg_length;
    }
    return message;
}

static bool is_buffered(struct mx_endpoint *endpoint, void *argument)
{
    const struct query *query = argument;

    return query->request->kind == REQUEST_EAGER || query->request->done;
}

static bool is_owned(const mx_request_t *handle)
{
    return handle && *handle && request_of(*handle)->owned;
}

static mx_return_t await_request(struct mx_endpoint *endpoint, const char *call, mx_request_t *handle,
                                 uint64_t timeout_ns, wait_check *check, mx_status_t *status,
                                 uint32_t *result)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    if (!is_owned(handle))
        return endpoint_leave(endpoint, MX_BAD_REQUEST, call);
    *result =
        progress_call(endpoint, timeout_ns, check, &(struct query){request_of(*handle), .status = status});
    return MX_SUCCESS;
}

static mx_return_t await_match(struct mx_endpoint *endpoint, const char *call, uint64_t timeout_ns,
                               wait_check *check, struct query query, uint32_t *result)
{
    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = query.found && endpoint->context_mask ? MX_NOT_SUPPORTED_WITH_CONTEXT_ID
                                                             : match_check(endpoint, query.bits, query.mask);

    endpoint_lock(endpoint);
    if (code)
        return endpoint_leave(endpoint, code, call);
    *result = progress_call(endpoint, timeout_ns, check, &query);
    return MX_SUCCESS;
}

mx_return_t mx_test(mx_endpoint_t endpoint, mx_request_t *request, mx_status_t *status, uint32_t *result)
{
    return await_request(endpoint, __func__, request, 0, collect_one, status, result);
}

mx_return_t mx_wait(mx_endpoint_t endpoint, mx_request_t *request, uint32_t timeout, mx_status_t *status,
                    uint32_t *result)
{
    return await_request(endpoint, __func__, request, timeout_from_ms(timeout), collect_one, status, result);
}

mx_return_t mx_ibuffered(mx_endpoint_t endpoint, mx_request_t *request, uint32_t *result)
{
    return await_request(endpoint, __func__, request, 0, is_buffered, nullptr, result);
}

mx_return_t mx_buffered(mx_endpoint_t endpoint, mx_request_t *request, uint32_t timeout, uint32_t *result)
{
    return await_request(endpoint, __func__, request, timeout_from_ms(timeout), is_buffered, nullptr, result);
}

mx_return_t mx_test_any(mx_endpoint_t endpoint, uint64_t match_info, uint64_t match_mask, mx_status_t *status,
                        uint32_t *result)
{
    return await_match(endpoint, __func__, 0, collect_any,
                       (struct query){nullptr, match_info, match_mask, status}, result);
}

mx_return_t mx_wait_any(mx_endpoint_t endpoint, uint32_t timeout, uint64_t match_info, uint64_t match_mask,
                        mx_status_t *status, uint32_t *result)
{
    return await_match(endpoint, __func__, timeout_from_ms(timeout), collect_any,
                       (struct query){nullptr, match_info, match_mask, status}, result);
}

mx_return_t mx_ipeek(mx_endpoint_t endpoint, mx_request_t *request, uint32_t *result)
{
    return await_match(endpoint, __func__, 0, name_first_done, (struct query){.found = request}, result);
}

mx_return_t mx_peek(mx_endpoint_t endpoint, uint32_t timeout, mx_request_t *request, uint32_t *result)
{
    return await_match(endpoint, __func__, timeout_from_ms(timeout), name_first_done,
                       (struct query){.found = request}, result);
}

mx_return_t mx_iprobe(mx_endpoint_t endpoint, uint64_t match_info, uint64_t match_mask, mx_status_t *status,
                      uint32_t *result)
{
    return await_match(endpoint, __func__, 0, describe_unexpected,
                       (struct query){nullptr, match_info, match_mask, status}, result);
}

mx_return_t mx_probe(mx_endpoint_t endpoint, uint32_t timeout, uint64_t match_info, uint64_t match_mask,
                     mx_status_t *status, uint32_t *result)
{
    return await_match(endpoint, __func__, timeout_from_ms(timeout), describe_unexpected,
                       (struct query){nullptr, match_info, match_mask, status}, result);
}

mx_return_t mx_progress(mx_endpoint_t endpoint)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    progress_call(endpoint, 0, wait_in_vain, nullptr);
    return MX_SUCCESS;
}

mx_return_t mx_cancel(mx_endpoint_t endpoint, mx_request_t *handle, uint32_t *result)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    if (!is_owned(handle))
        return endpoint_leave(endpoint, MX_BAD_REQUEST, __func__);
    struct request *request = request_of(*handle);

    *result = request->kind == REQUEST_CONNECT ? !request->done
                                               : request->kind == REQUEST_RECEIVE && !request->partner;
    if (request->kind != REQUEST_CONNECT && request->kind != REQUEST_RECEIVE)
        return endpoint_leave(endpoint, MX_CANCEL_NOT_SUPPORTED, __func__);
    if (*result) {
        if (request->kind == REQUEST_CONNECT)
            TAILQ_REMOVE(&request->partner->connects, request, link);
        else
            match_remove(&endpoint->posted, &request->entry);
        request_release(endpoint, request);
        request_finish(endpoint, request, MX_STATUS_CANCELLED);
    }
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_forget(mx_endpoint_t endpoint, mx_request_t *request)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    if (!is_owned(request))
        return endpoint_leave(endpoint, MX_BAD_REQUEST, __func__);
    request_release(endpoint, request_of(*request));
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_context(mx_request_t *request, void **context)
{
    if (!is_owned(request))
        return raise_error(nullptr, MX_BAD_REQUEST, "%s", __func__);
    *context = request_of(*request)->status.context;
    return MX_SUCCESS;
}
