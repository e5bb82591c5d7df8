/* Opening a provider, and connecting every two ranks on the rails that they use. */
#include "drivers/multirail/private.h"

#include <stdlib.h>

enum {
    ASYNC_EVENTS = 8,
    CONNECT_TIMEOUT_US = 30000000,
    MAX_TRANSFER_BYTES = 1 << 30,
    /* A round of connecting brings a rank two events, and a queue holds one fewer than its length. */
    EVENTS_PER_ROUND = 2,
    MIN_EVD_SIZE = EVENTS_PER_ROUND + 2,
};

struct rail_record {
    struct sockaddr_in6 address;
    DAT_CONN_QUAL qualifier;
    int32_t evd_size;
};

static int create_queue(struct rail *rail, int length, DAT_EVD_FLAGS kind, DAT_EVD_HANDLE *queue)
{
    return check_dat(rail, dat_evd_create(rail->adapter, length, DAT_HANDLE_NULL, kind, queue),
                     "create an event queue");
}

int rail_open(struct multirail *job, struct rail *rail)
{
    DAT_EVD_HANDLE async_events = DAT_HANDLE_NULL;
    DAT_IA_HANDLE adapter;
    DAT_IA_ATTR attr;
    int size = MAX(rail->provider.conn_evd_size, MIN_EVD_SIZE);
    int error =
        check_dat(rail, dat_ia_open((char *)rail->provider.name, ASYNC_EVENTS, &async_events, &adapter),
                  "open the provider");

    if (error)
        return error;
    rail->adapter = adapter;
    rail->provider.conn_evd_size = size;
    cache_init(rail);
    if ((error = check_dat(rail, dat_ia_query(adapter, &async_events, DAT_IA_FIELD_ALL, &attr, 0, nullptr),
                           "query the adapter")) ||
        (error = check_dat(rail, dat_pz_create(adapter, &rail->zone), "create a protection zone")) ||
        (error = create_queue(rail, job->size * (2 * BUFFERS + MAX_TRANSFERS), DAT_EVD_DTO_FLAG,
                              &rail->transfer_events)) ||
        (error = create_queue(rail, size, DAT_EVD_CONNECTION_FLAG, &rail->connection_events)) ||
        (error = create_queue(rail, size, DAT_EVD_CR_FLAG, &rail->connection_requests)))
        return error;
    memcpy(&rail->address, attr.ia_address_ptr, sizeof(rail->address));
    rail->max_transfer_bytes = MIN(attr.max_rdma_size, MAX_TRANSFER_BYTES);
    rail->max_reads = MIN(MIN(attr.max_rdma_read_per_ep_in, attr.max_rdma_read_per_ep_out), MAX_TRANSFERS);
    return check_dat(rail,
                     dat_psp_create_any(adapter, &rail->qualifier, rail->connection_requests,
                                        DAT_PSP_CONSUMER_FLAG, &rail->listener),
                     "listen");
}

void rail_close(struct rail *rail)
{
    /* This takes with it every object that was made on the adapter, so no transfer outlives it. */
    if (rail->adapter)
        dat_ia_close(rail->adapter, DAT_CLOSE_ABRUPT_FLAG);
}

void rail_free(struct multirail *job, struct rail *rail)
{
    size_t index = (size_t)(rail - job->rails);

    cache_destroy(rail);
    for (int rank = 0; job->peers && rank < job->size; rank++) {
        struct connection *connection = job->peers[rank].connections[index];

        if (connection)
            free(connection->memory);
        g_free(connection);
    }
    g_free((char *)rail->provider.name);
}

int post_inbound(struct inbound *inbound)
{
    const struct connection *connection = inbound->operation.connection;
    DAT_LMR_TRIPLET buffer = {(uintptr_t)inbound->packet, BUFFER_BYTES, connection->buffers.lkey};

    return check_dat(connection->rail,
                     dat_ep_post_recv(connection->endpoint, 1, &buffer, (DAT_DTO_COOKIE){.as_ptr = inbound},
                                      DAT_COMPLETION_DEFAULT_FLAG),
                     "post a receive");
}

static int create_connection(struct multirail *job, unsigned index, int rank)
{
    struct rail *rail = &job->rails[index];
    struct connection *connection = job->peers[rank].connections[index] = g_new(struct connection, 1);
    const size_t half = (size_t)BUFFERS * BUFFER_BYTES;
    const DAT_EP_ATTR attr = {.service_type = DAT_SERVICE_TYPE_RC,
                              .max_message_size = BUFFER_BYTES,
                              .max_rdma_size = (DAT_SEG_LENGTH)rail->max_transfer_bytes,
                              .max_recv_dtos = BUFFERS + 1,
                              .max_request_dtos = BUFFERS + MAX_TRANSFERS + 1,
                              .max_recv_iov = 1,
                              .max_request_iov = 1,
                              .max_rdma_read_in = rail->max_reads,
                              .max_rdma_read_out = rail->max_reads};
    char *memory = aligned_alloc(BUFFER_BYTES, 2 * half);

    *connection =
        (struct connection){.sending = {OPERATION_SEND, connection},
                            .rail = rail,
                            .peer = &job->peers[rank],
                            .memory = memory,
                            .buffers = {.start = (uintptr_t)memory, .end = (uintptr_t)memory + 2 * half},
                            .credits = CREDITS};
    int error = memory ? register_memory(rail, &connection->buffers,
                                         DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
                       : fail(ENOMEM, "no memory for buffers");
    if (!error)
        error =
            check_dat(rail,
                      dat_ep_create(rail->adapter, rail->zone, rail->transfer_events, rail->transfer_events,
                                    rail->connection_events, &attr, &connection->endpoint),
                      "create an endpoint");
    for (unsigned i = 0; i < BUFFERS && !error; i++) {
        struct inbound *inbound = &connection->inbound[i];

        *inbound = (struct inbound){
            {OPERATION_RECEIVE, connection}, {inbound}, (void *)(memory + half + (size_t)i * BUFFER_BYTES)};
        error = post_inbound(inbound);
    }
    return error;
}

static bool uses_rail(const struct multirail *job, int rank, unsigned index)
{
    return rank >= 0 && rank < job->size && (!index || job->peers[rank].large_rail == index);
}

static int await_event(struct rail *rail, DAT_EVD_HANDLE queue, DAT_EVENT_NUMBER wanted, DAT_EVENT *event)
{
    DAT_COUNT more;
    int error =
        check_dat(rail, dat_evd_wait(queue, CONNECT_TIMEOUT_US, 1, event, &more), "connect to every rank");

    if (!error && event->event_number != wanted)
        return fail(EHOSTUNREACH,
                    "%s: a rank cannot be reached (DAT event 0x%x); do all use the same providers?",
                    rail->provider.name, event->event_number);
    return error;
}

static int accept_one(struct multirail *job, unsigned index)
{
    struct rail *rail = &job->rails[index];
    DAT_EVENT event;
    DAT_CR_PARAM param;
    int32_t rank = -1;
    int error = await_event(rail, rail->connection_requests, DAT_CONNECTION_REQUEST_EVENT, &event);

    if (error)
        return error;
    DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
    if (!dat_cr_query(request, DAT_CR_FIELD_ALL, &param) && param.private_data_size >= (int)sizeof(rank))
        memcpy(&rank, param.private_data, sizeof(rank));
    if (!uses_rail(job, rank, index) || job->peers[rank].connections[index])
        return fail(EPROTO, "%s: a connection has come from outside the job", rail->provider.name);
    if ((error = create_connection(job, index, rank)))
        return error;
    return check_dat(rail, dat_cr_accept(request, job->peers[rank].connections[index]->endpoint, 0, nullptr),
                     "accept a connection");
}

static int connect_one(struct multirail *job, unsigned index, int rank, struct rail_record *record)
{
    int32_t self = job->rank;
    int error = create_connection(job, index, rank);

    return error ? error
                 : check_dat(&job->rails[index],
                             dat_ep_connect(job->peers[rank].connections[index]->endpoint,
                                            (DAT_IA_ADDRESS_PTR)&record->address, record->qualifier,
                                            CONNECT_TIMEOUT_US, sizeof(self), &self, DAT_QOS_BEST_EFFORT,
                                            DAT_CONNECT_DEFAULT_FLAG),
                             "connect");
}

/* In round n each rank connects to the one n above it. This does the rounds from `first` to before `end`. */
static int connect_rounds(struct multirail *job, unsigned index, struct rail_record *records, int first,
                          int end)
{
    struct rail *rail = &job->rails[index];
    int error = 0, outgoing = 0, incoming = 0;
    DAT_EVENT event;

    for (int round = first; round < end && !error; round++) {
        incoming += uses_rail(job, job->rank - round, index);
        if (uses_rail(job, job->rank + round, index)) {
            error = connect_one(job, index, job->rank + round, &records[job->rank + round]);
            outgoing++;
        }
    }
    for (int i = 0; i < incoming && !error; i++)
        error = accept_one(job, index);
    for (int i = 0; i < incoming + outgoing && !error; i++)
        error = await_event(rail, rail->connection_events, DAT_CONNECTION_EVENT_ESTABLISHED, &event);
    return error;
}

/* The ranks keep in step, so that no more events come at once than the shortest queue holds. */
static int connect_rail(struct multirail *job, unsigned index)
{
    const struct rail *rail = &job->rails[index];
    g_autofree struct rail_record *records = g_new(struct rail_record, job->size);
    struct rail_record mine;

    memset(&mine, 0, sizeof(mine));
    mine.address = rail->address;
    mine.qualifier = rail->qualifier;
    mine.evd_size = rail->provider.conn_evd_size;
    int error = bootstrap_exchange(job, &mine, records, sizeof(mine), nullptr), rounds = job->size;
    for (int rank = 0; rank < job->size && !error; rank++)
        rounds = MIN(rounds, MAX((records[rank].evd_size - 1) / EVENTS_PER_ROUND, 1));
    for (int first = 1; first < job->size && !error; first += rounds)
        if (!(error = connect_rounds(job, index, records, first, first + rounds)))
            error = bootstrap_barrier(job, nullptr);
    return error;
}

int connect_rails(struct multirail *job)
{
    int error = 0;

    for (unsigned index = 0; index < job->rail_count && !error; index++) {
        error = connect_rail(job, index);
        dat_psp_free(job->rails[index].listener);
    }
    return error;
}
