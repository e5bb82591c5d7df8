/*
 * Connecting: the two endpoints learn each other's session, and agree on a generation. A side that has
 * dropped its state is one generation ahead, and the other follows it.
 */
#include "drivers/mx/endpoint.h"

/* Programs that start together connect to each other at once, so mx_connect() bears with a closed peer. */
#define CLOSED_PATIENCE_NS (3000 * MILLISECOND_NS)
#define CLOSED_PAUSE_NS (5 * MILLISECOND_NS)

static void send_connect(struct partner *partner, struct wire_header *header, unsigned flags)
{
    header->type = WIRE_CONNECT;
    header->short_length = WIRE_CONTROL_LENGTH;
    header->seqnum = partner->next_seqnum;
    header->peer_index = partner->peer;
    command_send(partner, header, nullptr, flags);
}

static void send_request(const struct request *request, unsigned flags)
{
    send_connect(request->partner,
                 &(struct wire_header){.key = request->key, .connect_seqnum = request->seqnum}, flags);
}

void connect_resend(struct partner *partner, unsigned flags)
{
    const struct request *request;

    TAILQ_FOREACH(request, &partner->connects, link)
    send_request(request, flags);
}

/* Returns false if the other side is behind us. */
static bool agree(struct partner *partner, uint32_t session, const struct wire_header *header)
{
    unsigned theirs = seq_generation(header->piggyack);
    unsigned ahead = seq_generation(seq_first(theirs - partner->generation));
    bool follow = !partner->has_session || partner->session != session || ahead == 1 || ahead == 2;

    if (follow || partner->failure)
        partner_establish(partner, session, follow ? theirs : partner->generation);
    return follow || !ahead;
}

static void take_request(struct partner *partner, const struct wire_header *request)
{
    struct wire_header reply = {.src_session = request->src_session,
                                .key = partner->endpoint->session,
                                .is_reply = true,
                                .connect_seqnum = request->connect_seqnum};

    if (request->key == partner->endpoint->key)
        agree(partner, request->src_session, request);
    else
        reply.status = WIRE_CONNECT_BAD_KEY;
    send_connect(partner, &reply, 0);
}

static void take_reply(struct partner *partner, const struct wire_header *reply)
{
    struct request *request;

    TAILQ_FOREACH(request, &partner->connects, link)
    if (request->seqnum == reply->connect_seqnum)
        break;
    if (!request || reply->src_session != partner->endpoint->session)
        return;
    if (!reply->status && !agree(partner, reply->key, reply))
        return;
    TAILQ_REMOVE(&partner->connects, request, link);
    request->status.source = partner_address(partner);
    request_finish(partner->endpoint, request, reply->status ? MX_STATUS_BAD_KEY : MX_STATUS_SUCCESS);
}

void connect_take(struct mx_endpoint *endpoint, uint16_t peer, const struct wire_header *header)
{
    struct partner *partner = partner_get(endpoint, peer, header->src_endpoint);

    if (header->is_reply)
        take_reply(partner, header);
    else
        take_request(partner, header);
}

static struct request *connect_start(struct partner *partner, uint32_t key, mx_request_t *handle,
                                     void *context)
{
    struct request *request = request_new(partner->endpoint, REQUEST_CONNECT);

    request->partner = partner;
    request->key = key;
    request->seqnum = partner->next_connect++;
    request->status.source = partner_address(partner);
    request_hand_out(request, handle, context);
    partner->sending.moved |= TAILQ_EMPTY(&partner->unacked) && TAILQ_EMPTY(&partner->connects);
    TAILQ_INSERT_TAIL(&partner->connects, request, link);
    partner_note_timeout(partner, request->timeout_ns);
    send_request(request, 0);
    return request;
}

/* Locks the endpoint. */
static mx_return_t find_partner(struct mx_endpoint *endpoint, uint64_t nic_id, uint32_t id,
                                struct partner **partner)
{
    uint32_t peer = board_find_peer(endpoint->lanai, nic_id);

    endpoint_lock(endpoint);
    if (peer == MAPPER_NO_PEER)
        return MX_NIC_NOT_FOUND;
    if (id >= WIRE_ENDPOINT_IDS)
        return MX_BAD_ENDPOINT_ID;
    *partner = partner_get(endpoint, peer, id);
    return MX_SUCCESS;
}

mx_return_t mx_iconnect(mx_endpoint_t endpoint, uint64_t nic_id, uint32_t endpoint_id, uint32_t key,
                        uint64_t match_info, void *context, mx_request_t *request)
{
    struct partner *partner;

    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = find_partner(endpoint, nic_id, endpoint_id, &partner);

    if (!code)
        connect_start(partner, key, request, context)->status.match_info = match_info;
    return endpoint_leave(endpoint, code, __func__);
}

static bool is_answered(struct mx_endpoint *endpoint, void *request)
{
    return ((struct request *)request)->done;
}

/* MX_STATUS_PENDING if the time ran out, or mx_wakeup() was called. */
static mx_status_t connect_and_wait(struct partner *partner, uint32_t key, uint64_t timeout_ns)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    struct request *request = connect_start(partner, key, nullptr, nullptr);

    request->owned = request->tracked = request->unlisted = true;
    if (!progress_until(endpoint, timeout_ns, true, is_answered, request)) {
        TAILQ_REMOVE(&partner->connects, request, link);
        request_finish(endpoint, request, MX_STATUS_PENDING);
    }
    mx_status_t status = request->status;

    request_release(endpoint, request);
    return status;
}

static mx_return_t connect_result(mx_status_code_t code)
{
    switch (code) {
    case MX_STATUS_SUCCESS:
        return MX_SUCCESS;
    case MX_STATUS_PENDING:
        return MX_TIMEOUT;
    case MX_STATUS_BAD_KEY:
        return MX_BAD_CONNECTION_KEY;
    case MX_STATUS_BAD_ENDPOINT:
        return MX_BAD_ENDPOINT_ID;
    default:
        return MX_CONNECTION_FAILED;
    }
}

mx_return_t mx_connect(mx_endpoint_t endpoint, uint64_t nic_id, uint32_t endpoint_id, uint32_t key,
                       uint32_t timeout, mx_endpoint_addr_t *addr)
{
    struct partner *partner;
    mx_status_t status = {.code = MX_STATUS_ENDPOINT_UNKNOWN};

    REQUIRE_ENDPOINT(endpoint);
    mx_return_t code = find_partner(endpoint, nic_id, endpoint_id, &partner);
    uint64_t timeout_ns = timeout_from_ms(timeout), start_ns = hal_now_ns();
    unsigned wakeups = endpoint->wakeups;

    for (uint64_t spent_ns = 0; !code;) {
        bool was_closed = status.code == MX_STATUS_ENDPOINT_CLOSED;

        status = connect_and_wait(partner, key, timeout_ns - spent_ns);
        if (was_closed && status.code == MX_STATUS_PENDING)
            status.code = MX_STATUS_ENDPOINT_CLOSED;
        if (status.code == MX_STATUS_ENDPOINT_CLOSED)
            progress_until(endpoint, CLOSED_PAUSE_NS, true, wait_in_vain, nullptr);
        if (status.code == MX_STATUS_ENDPOINT_CLOSED && endpoint->wakeups != wakeups)
            status.code = MX_STATUS_PENDING;
        spent_ns = hal_now_ns() - start_ns;
        if (status.code != MX_STATUS_ENDPOINT_CLOSED || spent_ns >= MIN(timeout_ns, CLOSED_PATIENCE_NS)) {
            code = connect_result(status.code);
            break;
        }
    }
    endpoint_unlock(endpoint);
    if (code)
        return raise_error(endpoint->error_handler, code, "%s: NIC %012" PRIx64 ", endpoint %u: %s", __func__,
                           nic_id, endpoint_id, mx_strstatus(status.code));
    *addr = status.source;
    return MX_SUCCESS;
}
