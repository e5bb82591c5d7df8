/* Opening, tuning and closing endpoints. */
#include "drivers/mx/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_UNEXPECTED_BYTES ((size_t)256 << 20)
#define DEFAULT_SPIN_NS (50 * MICROSECOND_NS)
#define LINGER_NS (3000 * MILLISECOND_NS)

static pthread_mutex_t open_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mx_endpoint) open_endpoints;

static mx_return_t take_parameter(struct mx_endpoint *endpoint, const mx_param_t *parameter, bool *announce)
{
    switch (parameter->key) {
    case MX_PARAM_ERROR_HANDLER:
        endpoint->error_handler = parameter->val.error_handler;
        return MX_SUCCESS;
    case MX_PARAM_UNEXP_QUEUE_MAX:
        endpoint->unexpected_max = parameter->val.unexp_queue_max;
        return MX_SUCCESS;
    case MX_PARAM_CONTEXT_ID: {
        unsigned bits = parameter->val.context_id.bits, shift = parameter->val.context_id.shift;

        if (bits > MX_CONTEXT_ID_BITS_MAX || bits + shift > 64)
            return MX_BAD_PARAM_VAL;
        endpoint->context_mask = bits ? ((UINT64_C(1) << bits) - 1) << shift : 0;
        return MX_SUCCESS;
    }
    case MX_PARAM_ANNOUNCE_LATER:
        *announce = false;
        return MX_SUCCESS;
    }
    return MX_BAD_PARAM_NAME;
}

static mx_return_t claim(struct mx_endpoint *endpoint, uint32_t id)
{
    /* The card counts the opens of an id. The time covers the case that its MCP was loaded anew. */
    struct control control = {.op = CONTROL_OPEN,
                              .open = {.memory_address = (uintptr_t)endpoint->lanai->host_memory,
                                       .id = id,
                                       .session = hal_now_ns() / MICROSECOND_NS,
                                       .loop_self = !settings.disable_self,
                                       .loop_host = !settings.disable_shmem}};
    int error = board_control(endpoint->lanai, &control);

    if (error) {
        hal_lanai_close(endpoint->lanai);
        endpoint->lanai = nullptr;
        return error == -EBUSY ? MX_BUSY : error == -EINVAL ? MX_BAD_ENDPOINT : MX_NIC_DEAD;
    }
    endpoint->id = control.open.id;
    endpoint->session = control.open.session;
    endpoint->memory = endpoint->lanai->host_memory;
    return MX_SUCCESS;
}

static struct mx_endpoint *endpoint_new(uint32_t key)
{
    struct mx_endpoint *endpoint = allocate(sizeof *endpoint);

    pthread_mutex_init(&endpoint->mutex, nullptr);
    endpoint->key = key;
    endpoint->timeout_ns = MAX(settings.max_retries, 1) * RESEND_MAX_NS;
    endpoint->spin_ns = DEFAULT_SPIN_NS;
    endpoint->unexpected_max = DEFAULT_UNEXPECTED_BYTES;
    endpoint->fresh_window = 1;
    endpoint->window_owners = allocate(WINDOW_SLOTS * sizeof *endpoint->window_owners);
    endpoint->deadline_ns = HAL_FOREVER;
    endpoint->pid = getpid();
    TAILQ_INIT(&endpoint->arrivals);
    TAILQ_INIT(&endpoint->done);
    TAILQ_INIT(&endpoint->free_requests);
    TAILQ_INIT(&endpoint->watched);
    return endpoint;
}

/* The card lets go of the user's buffers first. */
static void endpoint_free(struct mx_endpoint *endpoint)
{
    if (endpoint->lanai)
        hal_lanai_close(endpoint->lanai);
    partners_destroy(endpoint);
    requests_destroy(endpoint);
    match_destroy(&endpoint->posted);
    match_destroy(&endpoint->unexpected);
    free(endpoint->window_owners);
    pthread_mutex_destroy(&endpoint->mutex);
    free(endpoint);
}

static mx_return_t abandon(struct mx_endpoint *endpoint, mx_return_t code, uint32_t id)
{
    mx_error_handler_t handler = endpoint->error_handler;

    endpoint_free(endpoint);
    if (id == MX_ANY_ENDPOINT)
        return raise_error(handler, code, "mx_open_endpoint");
    return raise_error(handler, code, "mx_open_endpoint: endpoint %u", id);
}

mx_return_t mx_open_endpoint(uint32_t board_number, uint32_t endpoint_id, uint32_t endpoint_key,
                             mx_param_t *params_array, uint32_t params_count, mx_endpoint_t *opened)
{
    struct mx_endpoint *endpoint = endpoint_new(endpoint_key);
    mx_return_t code = !opened                         ? MX_BAD_ENDPOINT
                       : params_count && !params_array ? MX_BAD_PARAM_LIST
                                                       : MX_SUCCESS;
    bool announce = true;

    for (uint32_t i = 0; !code && i < params_count; i++)
        code = take_parameter(endpoint, &params_array[i], &announce);
    if (code)
        return abandon(endpoint, code, endpoint_id);
    for (endpoint->board = board_number == MX_ANY_NIC ? 0 : board_number;; endpoint->board++) {
        bool is_last = board_number != MX_ANY_NIC || endpoint->board + 1 >= board_count();

        code = board_attach(endpoint->board, sizeof *endpoint->memory, &endpoint->lanai,
                            is_last ? endpoint->error_handler : MX_ERRORS_RETURN);
        if (code && (is_last || code == MX_NOT_INITIALIZED)) {
            endpoint_free(endpoint);
            return code;
        }
        if (!code && !(code = claim(endpoint, endpoint_id)))
            break;
        if (is_last)
            return abandon(endpoint, code, endpoint_id);
    }
    board_map(endpoint->lanai, false);
    endpoint->self = partner_get(endpoint, MAPPER_SELF, endpoint->id);
    partner_establish(endpoint->self, endpoint->session, 0);
    if (progress_thread_start(endpoint))
        return abandon(endpoint, MX_NO_RESOURCES, endpoint_id);

    pthread_mutex_lock(&open_mutex);
    LIST_INSERT_HEAD(&open_endpoints, endpoint, link);
    pthread_mutex_unlock(&open_mutex);
    if (announce)
        hal_announce_ready();
    *opened = endpoint;
    return MX_SUCCESS;
}

static bool is_drained(struct mx_endpoint *endpoint, void *unused)
{
    struct partner *partner;
    bool drained = true;

    TAILQ_FOREACH(partner, &endpoint->watched, watch_link)
    {
        if (partner->packets_to_ack)
            partner_send_ack(partner, WIRE_WISH_NOTHING, 0);
        drained &= TAILQ_EMPTY(&partner->unacked) && TAILQ_EMPTY(&partner->queued);
    }
    return drained;
}

static bool is_idle(struct mx_endpoint *endpoint, void *unused)
{
    return command_room(endpoint) == COMMAND_SLOTS;
}

/* A send can complete before its data has arrived, and the peers wait for our acknowledgements. */
static void linger(struct mx_endpoint *endpoint)
{
    const uint64_t step_ns = 100 * MICROSECOND_NS;

    endpoint->disabled = false;
    endpoint->handler = nullptr;
    endpoint->callback = nullptr;
    progress_until(endpoint, LINGER_NS, false, is_drained, nullptr);
    /* No interrupt says that the command ring is empty. */
    for (uint64_t waited_ns = 0; waited_ns < LINGER_NS; waited_ns += step_ns)
        if (progress_until(endpoint, step_ns, false, is_idle, nullptr))
            break;
}

static bool runs_handler(const struct mx_endpoint *endpoint)
{
    return endpoint->in_handler && pthread_equal(endpoint->handler_thread, pthread_self());
}

mx_return_t mx_close_endpoint(mx_endpoint_t endpoint)
{
    struct mx_endpoint *known;
    mx_return_t code = MX_BAD_ENDPOINT;

    pthread_mutex_lock(&open_mutex);
    LIST_FOREACH(known, &open_endpoints, link)
    if (known == endpoint)
        break;
    if (known) {
        endpoint_lock(endpoint);
        code = runs_handler(endpoint) ? MX_CLOSE_IN_HANDLER : MX_SUCCESS;
        endpoint_unlock(endpoint);
    }
    if (!code)
        LIST_REMOVE(endpoint, link);
    pthread_mutex_unlock(&open_mutex);
    if (code)
        return raise_error(known ? known->error_handler : nullptr, code, "%s", __func__);
    /* A forked child has neither the thread nor the card. */
    if (endpoint->pid != getpid())
        return MX_SUCCESS;

    progress_thread_stop(endpoint);
    endpoint_lock(endpoint);
    linger(endpoint);
    endpoint_unlock(endpoint);
    endpoint_free(endpoint);
    return MX_SUCCESS;
}

void endpoints_close_all(void)
{
    for (;;) {
        pthread_mutex_lock(&open_mutex);
        struct mx_endpoint *endpoint = LIST_FIRST(&open_endpoints);

        pthread_mutex_unlock(&open_mutex);
        if (!endpoint || mx_close_endpoint(endpoint))
            return;
    }
}

uint32_t endpoints_board(void)
{
    pthread_mutex_lock(&open_mutex);
    uint32_t board = LIST_EMPTY(&open_endpoints) ? 0 : LIST_FIRST(&open_endpoints)->board;

    pthread_mutex_unlock(&open_mutex);
    return board;
}

/* Many programs exit straight after their last send. Their other threads may still use the endpoints. */
[[gnu::destructor]] static void linger_at_exit(void)
{
    struct mx_endpoint *endpoint;

    if (pthread_mutex_trylock(&open_mutex))
        return;
    LIST_FOREACH(endpoint, &open_endpoints, link)
    {
        struct timespec limit;

        /* exit() may have been called by a signal handler that interrupted the holder of the lock. */
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec++;
        if (endpoint->pid != getpid() || pthread_mutex_timedlock(&endpoint->mutex, &limit))
            continue;
        if (!runs_handler(endpoint))
            linger(endpoint);
        endpoint_unlock(endpoint);
    }
    pthread_mutex_unlock(&open_mutex);
}

mx_return_t mx_register_unexp_handler(mx_endpoint_t endpoint, mx_unexp_handler_t handler, void *context)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->handler = handler;
    endpoint->handler_context = context;
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_register_unexp_callback(mx_endpoint_t endpoint, mx_matching_callback_t callback, void *context)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->callback = callback;
    endpoint->callback_context = context;
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_set_wait_spin(mx_endpoint_t endpoint, uint32_t micro_seconds)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->spin_ns = micro_seconds * MICROSECOND_NS;
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_wakeup(mx_endpoint_t endpoint)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->wakeups++;
    endpoint_rouse_sleepers(endpoint);
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

static bool is_outside_handler(struct mx_endpoint *endpoint, void *unused)
{
    return !endpoint->in_handler;
}

/* Callers take this for a lock against the handler, so it waits for one that another thread is running. */
mx_return_t mx_disable_progression(mx_endpoint_t endpoint)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->disabled = true;
    if (!runs_handler(endpoint))
        progress_until(endpoint, HAL_FOREVER, false, is_outside_handler, nullptr);
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_reenable_progression(mx_endpoint_t endpoint)
{
    REQUIRE_ENDPOINT(endpoint);
    endpoint_lock(endpoint);
    endpoint->disabled = false;
    endpoint->must_wake = endpoint->sleepers || endpoint->parked_until_ns;
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}
