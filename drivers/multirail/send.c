/*
 * All that goes out. A request waits in a connection's queue until its next step has what it needs: a credit
 * and a buffer for a packet, or a place for an RDMA operation.
 *
 *   eager            EAGER, MORE...                                      on the rail of its size
 *   large, by read   OFFER ->, the receiver reads, <- READ               packets on the first rail
 *   large, by write  OFFER ->, <- CLEAR, the sender writes, WRITTEN ->   WRITTEN behind the data, on its rail
 */
#include "drivers/multirail/private.h"

static size_t bytes_to_transfer(const struct multirail_request *request)
{
    return MIN(request->capacity, request->status.bytes);
}

static struct packet *next_packet(const struct connection *connection)
{
    return (void *)(connection->memory + (size_t)connection->next_buffer * BUFFER_BYTES);
}

static void note_post(struct multirail *job, struct connection *connection, DAT_RETURN result)
{
    if (check_dat(connection->rail, result, "post a request"))
        fail_job(job);
}

static void send_packet(struct multirail *job, struct connection *connection, struct packet header,
                        size_t payload_bytes)
{
    struct packet *packet = next_packet(connection);
    DAT_LMR_TRIPLET buffer = {(uintptr_t)packet, (DAT_SEG_LENGTH)(sizeof(*packet) + payload_bytes),
                              connection->buffers.lkey};

    *packet = header;
    packet->credits = (uint8_t)connection->credits_owed;
    connection->credits_owed = 0;
    connection->credits -= header.kind != PACKET_CREDITS;
    connection->next_buffer = (connection->next_buffer + 1) % BUFFERS;
    connection->sends_in_flight++;

    bool completes = connection->next_buffer % SENDS_PER_COMPLETION == 0;
    connection->rail->outstanding += completes;
    note_post(job, connection,
              dat_ep_post_send(connection->endpoint, 1, &buffer,
                               (DAT_DTO_COOKIE){.as_ptr = &connection->sending},
                               completes ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG));
}

static struct packet describe(const struct multirail_request *request, enum packet_kind kind)
{
    return (struct packet){.kind = kind,
                           .rail = (uint8_t)request->status.provider,
                           .by_write = request->status.protocol == MULTIRAIL_RDMA_WRITE,
                           .sequence = request->sequence,
                           .tag = request->status.tag,
                           .rkey = request->registration ? request->registration->rkey : 0,
                           .bytes = kind == PACKET_CLEAR ? bytes_to_transfer(request) : request->status.bytes,
                           .address = request->registration ? (uintptr_t)request->data : 0};
}

static void send_fragment(struct multirail *job, struct connection *connection,
                          struct multirail_request *request)
{
    size_t bytes = MIN(request->status.bytes - request->moved, PAYLOAD_BYTES);

    if (bytes)
        memcpy(next_packet(connection)->payload, request->data + request->moved, bytes);
    send_packet(job, connection, describe(request, request->moved ? PACKET_MORE : PACKET_EAGER), bytes);
    request->moved += bytes;
    if (request->moved < request->status.bytes)
        g_queue_push_head_link(&connection->outgoing, &request->link);
    else
        request_finish(request);
}

static void start_transfer(struct multirail *job, struct connection *connection,
                           struct multirail_request *request)
{
    DAT_SEG_LENGTH bytes = (DAT_SEG_LENGTH)MIN(bytes_to_transfer(request) - request->moved,
                                               connection->rail->max_transfer_bytes);
    DAT_LMR_TRIPLET local = {(uintptr_t)request->data + request->moved, bytes, request->registration->lkey};
    DAT_RMR_TRIPLET remote = {request->remote_address + request->moved, bytes, request->remote_key};
    DAT_DTO_COOKIE cookie = {.as_ptr = &request->transfer};

    request->transfer = (struct operation){OPERATION_TRANSFER, connection};
    request->moved += bytes;
    connection->transfers_in_flight++;
    connection->rail->outstanding++;
    note_post(job, connection,
              (request->is_send ? dat_ep_post_rdma_write : dat_ep_post_rdma_read)(
                  connection->endpoint, 1, &local, cookie, &remote, DAT_COMPLETION_DEFAULT_FLAG));
}

static void take_step(struct multirail *job, struct connection *connection, struct multirail_request *request)
{
    switch (request->step) {
    case STEP_EAGER:
        send_fragment(job, connection, request);
        break;
    case STEP_OFFER:
    case STEP_CLEAR:
        send_packet(job, connection, describe(request, request->is_send ? PACKET_OFFER : PACKET_CLEAR), 0);
        g_queue_push_tail_link(&connection->peer->awaiting, &request->link);
        break;
    case STEP_TRANSFER:
        start_transfer(job, connection, request);
        break;
    case STEP_FINISH:
        send_packet(job, connection, describe(request, request->is_send ? PACKET_WRITTEN : PACKET_READ), 0);
        request_finish(request);
        break;
    }
}

void push(struct multirail *job, struct connection *connection)
{
    while (connection->outgoing.head && !job->failure) {
        struct multirail_request *request = connection->outgoing.head->data;

        if (request->step == STEP_TRANSFER ? connection->transfers_in_flight == MAX_TRANSFERS
                                           : !connection->credits || connection->sends_in_flight == BUFFERS)
            break;
        g_queue_pop_head_link(&connection->outgoing);
        take_step(job, connection, request);
    }
    if (connection->credits_owed >= CREDITS / 2 && connection->sends_in_flight < BUFFERS)
        send_packet(job, connection, (struct packet){PACKET_CREDITS}, 0);
}

void enqueue(struct multirail *job, struct multirail_request *request, unsigned rail)
{
    struct connection *connection = job->peers[request->status.rank].connections[rail];

    g_queue_push_tail_link(&connection->outgoing, &request->link);
    push(job, connection);
}

void continue_transfer(struct multirail *job, struct multirail_request *request)
{
    request->step = request->moved < bytes_to_transfer(request) ? STEP_TRANSFER : STEP_FINISH;
    enqueue(job, request,
            request->step == STEP_FINISH && !request->is_send ? 0 : (unsigned)request->status.provider);
}
