/* Requests, and the polling that moves them. */
#include "drivers/multirail/private.h"

#include <sched.h>

enum {
    /* A rail with nothing under way is polled this seldom, so that it costs the first rail no latency. */
    POLLS_PER_IDLE_RAIL = 16,
    EMPTY_POLLS_PER_YIELD = 1024,
    EMPTY_POLLS_PER_CHECK = 16 * EMPTY_POLLS_PER_YIELD,
};

struct multirail_request *request_new(struct multirail *job)
{
    GList *spare = g_queue_pop_head_link(&job->spare);
    struct multirail_request *request = spare ? spare->data : g_new(struct multirail_request, 1);

    if (!spare)
        g_ptr_array_add(job->requests, request);
    *request = (struct multirail_request){.link = {request}};
    return request;
}

void request_free(struct multirail *job, struct multirail_request *request)
{
    if (request->is_early)
        g_clear_pointer(&request->data, g_free);
    g_queue_push_head_link(&job->spare, &request->link);
}

/* Once the providers are closed, and before their caches go. */
void free_requests(struct multirail *job)
{
    for (unsigned i = 0; i < job->requests->len; i++) {
        struct multirail_request *request = job->requests->pdata[i];

        if (request->registration)
            request->registration->handle = DAT_HANDLE_NULL;
        request_finish(request);
        if (request->is_early)
            g_free(request->data);
        g_free(request);
    }
    g_ptr_array_unref(job->requests);
}

void request_finish(struct multirail_request *request)
{
    g_clear_pointer(&request->registration, cache_release);
    request->is_done = true;
}

static void handle_completion(struct multirail *job, const DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
    struct operation *operation = completion->user_cookie.as_ptr;
    struct connection *connection = operation->connection;
    bool is_receive = operation->kind == OPERATION_RECEIVE;

    if (completion->status != DAT_DTO_SUCCESS ||
        (is_receive && completion->transfered_length < sizeof(struct packet))) {
        /* Those who leave the last barrier first close their connections. */
        if (job->is_ending)
            return;
        fail(EPIPE, "%s: the connection to rank %d is broken (DAT status %d)",
             connection->rail->provider.name, connection->peer->rank, completion->status);
        fail_job(job);
        return;
    }
    if (is_receive) {
        struct inbound *inbound = (struct inbound *)operation;

        inbound->payload_bytes = completion->transfered_length - sizeof(struct packet);
        handle_inbound(job, inbound);
        return;
    }
    connection->rail->outstanding--;
    if (operation->kind == OPERATION_SEND) {
        connection->sends_in_flight -= SENDS_PER_COMPLETION;
    } else {
        connection->transfers_in_flight--;
        continue_transfer(job, (struct multirail_request *)operation);
    }
    push(job, connection);
}

bool progress(struct multirail *job)
{
    bool polls_all = job->held_packets || ++job->polls % POLLS_PER_IDLE_RAIL == 0, any = false;

    repost_spent(job);
    for (struct rail *rail = job->rails; rail < job->rails + job->rail_count && !job->failure; rail++) {
        DAT_EVENT event;

        if ((rail == job->rails || rail->outstanding || polls_all) &&
            dat_evd_dequeue(rail->transfer_events, &event) == DAT_SUCCESS) {
            handle_completion(job, &event.event_data.dto_completion_event_data);
            any = true;
            /* More may be right behind. */
            if (rail != job->rails)
                job->polls = POLLS_PER_IDLE_RAIL - 1;
        }
    }
    job->empty_polls = any ? 0 : job->empty_polls + 1;
    if (any || job->empty_polls % EMPTY_POLLS_PER_YIELD)
        return any;
    sched_yield();
    /* No provider tells a rank that only waits of another's death. Rank 0 hears of all, and all hear of it.
     */
    if (job->empty_polls % EMPTY_POLLS_PER_CHECK == 0 && !job->is_ending && bootstrap_check(job->bootstrap))
        fail_job(job);
    return false;
}

static int check_request(const struct multirail *job, int rank, int tag, int lowest)
{
    if (job->failure)
        return fail(EPIPE, "%s", job->failure);
    if (rank < lowest || rank >= job->size)
        return fail(EINVAL, "a job of %d has no rank %d", job->size, rank);
    return tag < lowest ? fail(EINVAL, "a tag cannot be %d", tag) : 0;
}

static void choose_way(const struct multirail *job, struct multirail_status *message)
{
    bool is_small = message->bytes <= job->rails->provider.direct_copy_threshold;

    message->provider = is_small ? 0 : (int)job->peers[message->rank].large_rail;
    const struct multirail_provider *provider = &job->rails[message->provider].provider;
    message->protocol = message->bytes <= provider->direct_copy_threshold ? MULTIRAIL_EAGER
                        : provider->rndv_write                            ? MULTIRAIL_RDMA_WRITE
                                                                          : MULTIRAIL_RDMA_READ;
}

static int start_send(struct multirail *job, struct multirail_request *request)
{
    choose_way(job, &request->status);

    struct rail *rail = &job->rails[request->status.provider];
    bool is_eager = request->status.protocol == MULTIRAIL_EAGER;
    int error =
        is_eager ? 0 : cache_acquire(rail, request->data, request->capacity, false, &request->registration);
    if (error)
        return error;
    rail->provider.messages_sent++;
    rail->provider.bytes_sent += request->status.bytes;
    request->sequence = job->peers[request->status.rank].next_out++;
    request->step = is_eager ? STEP_EAGER : STEP_OFFER;
    enqueue(job, request, is_eager ? (unsigned)request->status.provider : 0);
    return 0;
}

int multirail_isend(struct multirail *job, int rank, int tag, const void *data, size_t bytes,
                    struct multirail_request **started)
{
    int error = check_request(job, rank, tag, 0);

    if (error)
        return error;
    struct multirail_request *request = request_new(job);
    request->is_send = true;
    request->status = (struct multirail_status){rank, tag, bytes, 0, MULTIRAIL_SELF};
    request->data = (char *)data;
    request->capacity = bytes;
    if (rank == job->rank) {
        deliver_to_self(job, request);
        request_finish(request);
    } else if ((error = start_send(job, request))) {
        request_free(job, request);
        return error;
    }
    *started = request;
    return 0;
}

int multirail_irecv(struct multirail *job, int rank, int tag, void *data, size_t capacity,
                    struct multirail_request **started)
{
    int error = check_request(job, rank, tag, MULTIRAIL_ANY);

    if (error)
        return error;
    struct multirail_request *request = *started = request_new(job);
    request->status = (struct multirail_status){rank, tag};
    request->data = data;
    request->capacity = capacity;
    post_receive(job, request);
    return 0;
}

int multirail_test(struct multirail *job, struct multirail_request *request, struct multirail_status *status)
{
    int result = 0;

    while (!request->is_done && progress(job))
        ;
    /* A failed job's queues are never looked at again, and its requests go with it. */
    if (!request->is_done)
        return job->failure ? fail(EPIPE, "%s", job->failure) : -EINPROGRESS;
    if (status)
        *status = request->status;
    if (!request->is_send && request->status.bytes > request->capacity)
        result =
            fail(EMSGSIZE, "a message of %zu bytes was cut to %zu", request->status.bytes, request->capacity);
    request_free(job, request);
    return result;
}

int multirail_wait(struct multirail *job, struct multirail_request *request, struct multirail_status *status)
{
    int result;

    while ((result = multirail_test(job, request, status)) == -EINPROGRESS)
        ;
    return result;
}

int multirail_send(struct multirail *job, int rank, int tag, const void *data, size_t bytes,
                   struct multirail_status *status)
{
    struct multirail_request *request;
    int error = multirail_isend(job, rank, tag, data, bytes, &request);

    return error ? error : multirail_wait(job, request, status);
}

int multirail_recv(struct multirail *job, int rank, int tag, void *data, size_t capacity,
                   struct multirail_status *status)
{
    struct multirail_request *request;
    int error = multirail_irecv(job, rank, tag, data, capacity, &request);

    return error ? error : multirail_wait(job, request, status);
}
