/* Messages that arrive for a connection that we already know. */
#include "emu/cm/cm_private.h"

#include <errno.h>

struct ucma_abi_event_resp cm_event_from(const struct cm_id *id, enum rdma_cm_event_type type,
                                         const struct cm_message *message, size_t skip)
{
    struct ucma_abi_event_resp event = {.event = type, .ece = {message->vendor_id, message->vendor_options}};
    struct ucma_abi_conn_param *parameters = &event.param.conn;
    uint8_t bytes = (uint8_t)(cm_private_bytes(message->attribute) - skip);

    if (id->qp_type == IBV_QPT_UD) {
        event.param.ud.private_data_len = bytes;
        memcpy(event.param.ud.private_data, message->private_data + skip, bytes);
        return event;
    }
    parameters->private_data_len = bytes;
    memcpy(parameters->private_data, message->private_data + skip, bytes);
    parameters->qp_num = message->qpn;
    parameters->srq = (uint8_t)message->srq;
    parameters->responder_resources = (uint8_t)message->initiator_depth;
    parameters->initiator_depth = (uint8_t)message->responder_resources;
    parameters->flow_control = (uint8_t)message->flow_control;
    parameters->retry_count = (uint8_t)message->retry_count;
    parameters->rnr_retry_count = (uint8_t)message->rnr_retry_count;
    return event;
}

static void receive_rep(struct cm_id *id, const struct mad_address *from, const struct cm_message *reply)
{
    struct cm_connection *connection = &id->connection;
    struct cm_peer sender = {reply->ca_guid, id->host, reply->local_id};

    if (connection->state == CONNECTION_ESTABLISHED) {
        struct cm_message ready = cm_message_for(id, UMAD_CM_ATTR_RTU);
        cm_send(id->cm, from, &ready);
    } else if (connection->state == CONNECTION_REP_RECEIVED) {
        cm_send_mra(id, CM_ABOUT_REP);
    }
    if (connection->state != CONNECTION_REQ_SENT || g_hash_table_contains(id->cm->by_remote_id, &sender) ||
        cm_refuse_stale(id->cm, from, reply))
        return;

    connection->remote_id = sender;
    connection->remote_qpn = (struct cm_peer){reply->ca_guid, id->host, reply->qpn};
    connection->initiator_depth = (uint8_t)reply->responder_resources;
    connection->responder_resources = (uint8_t)reply->initiator_depth;
    connection->send_psn = reply->psn;
    connection->rnr_retry_count = (uint8_t)reply->rnr_retry_count;
    connection->ack_timeout = cm_ack_timeout(reply->ack_delay, connection->ack_timeout - 1U);
    cm_enter(id, CONNECTION_REP_RECEIVED);
    cm_list_peer(id);

    struct ucma_abi_event_resp event = cm_event_from(id, RDMA_CM_EVENT_CONNECT_RESPONSE, reply, 0);
    cm_report(id, nullptr, &event);
}

static void receive_mra(struct cm_id *id, const struct cm_message *message)
{
    struct cm_connection *connection = &id->connection;
    enum connection_state waiting =
        message->subject == CM_ABOUT_REQ ? CONNECTION_REQ_SENT : CONNECTION_REP_SENT;

    if (message->subject > CM_ABOUT_REP || connection->state != waiting || connection->postponed)
        return;
    connection->postponed = true;
    mad_postpone(&connection->request,
                 cm_time_ns(message->service_time) + cm_time_ns(connection->ack_timeout));
}

static void receive_rej(struct cm_id *id, const struct cm_message *rejection)
{
    enum connection_state state = id->connection.state;

    if (state < CONNECTION_REQ_SENT || state > CONNECTION_DREQ_SENT)
        return;
    /* Once a QP may have sent something, its packets need time to leave the fabric. */
    bool linger = state >= CONNECTION_REP_RECEIVED || rejection->reason == CM_REJECT_STALE_CONNECTION;
    cm_enter(id, linger ? CONNECTION_TIMEWAIT : CONNECTION_IDLE);

    struct ucma_abi_event_resp event = cm_event_from(id, RDMA_CM_EVENT_REJECTED, rejection, 0);
    event.status = rejection->reason;
    id->missed_rejection = (int)rejection->reason;
    cm_report(id, nullptr, &event);
}

static void send_drep(struct cm *cm, const struct mad_address *from, const struct cm_message *request)
{
    cm_send(cm, from,
            &(struct cm_message){.attribute = UMAD_CM_ATTR_DREP,
                                 .tid = request->tid,
                                 .local_id = request->remote_id,
                                 .remote_id = request->local_id});
}

static void receive_dreq(struct cm_id *id, const struct mad_address *from, const struct cm_message *request)
{
    struct cm_connection *connection = &id->connection;
    enum connection_state state = connection->state;

    if (request->qpn != connection->local_qpn)
        return;
    if (state == CONNECTION_TIMEWAIT)
        send_drep(id->cm, from, request);
    if (state != CONNECTION_REP_SENT && state != CONNECTION_ESTABLISHED && state != CONNECTION_DREQ_SENT)
        return;
    connection->tid = request->tid;
    cm_enter(id, CONNECTION_DREQ_RECEIVED);
    cm_disconnected(id, 0);
}

static void receive_sidr_rep(struct cm_id *id, const struct cm_message *reply)
{
    struct ucma_abi_event_resp event = cm_event_from(id, RDMA_CM_EVENT_ESTABLISHED, reply, 0);

    cm_enter(id, CONNECTION_IDLE);
    if (reply->reason != CM_SIDR_SUCCESS) {
        event.event = RDMA_CM_EVENT_UNREACHABLE;
        event.status = reply->reason;
    } else if (!reply->qkey || (id->qkey && id->qkey != reply->qkey)) {
        event.event = RDMA_CM_EVENT_ADDR_ERROR;
        event.status = (uint32_t)-EINVAL;
    } else {
        event.param.ud.qkey = id->qkey = reply->qkey;
        event.param.ud.qp_num = reply->qpn;
        event.param.ud.ah_attr = cm_address_handle(id->cm, &id->connection.address,
                                                   umad_sa_get_rate_mtu_or_life(id->route.path.rate));
    }
    cm_report(id, nullptr, &event);
}

static struct cm_id *find_addressee(struct cm *cm, uint32_t host, const struct cm_message *message)
{
    /* One who gives up before any reply does not know our id. */
    if (message->attribute == UMAD_CM_ATTR_REJ && message->reason == CM_REJECT_TIMEOUT)
        return g_hash_table_lookup(cm->by_remote_id,
                                   &(struct cm_peer){message->ca_guid, host, message->local_id});

    struct cm_id *id = g_hash_table_lookup(cm->by_local_id, GUINT_TO_POINTER(message->remote_id));
    if (!id || id->host != host)
        return nullptr;
    bool awaits_first_answer =
        id->connection.state == CONNECTION_REQ_SENT || id->connection.state == CONNECTION_SIDR_SENT;
    return awaits_first_answer || id->connection.remote_id.number == message->local_id ? id : nullptr;
}

static void deliver(struct cm_id *id, const struct mad_address *from, const struct cm_message *message)
{
    enum connection_state state = id->connection.state;

    switch (message->attribute) {
    case UMAD_CM_ATTR_REP:
        receive_rep(id, from, message);
        break;
    case UMAD_CM_ATTR_MRA:
        receive_mra(id, message);
        break;
    case UMAD_CM_ATTR_REJ:
        receive_rej(id, message);
        break;
    case UMAD_CM_ATTR_RTU:
        if (state == CONNECTION_REP_SENT)
            cm_established(id);
        break;
    case UMAD_CM_ATTR_DREQ:
        receive_dreq(id, from, message);
        break;
    case UMAD_CM_ATTR_DREP:
        if (state == CONNECTION_DREQ_SENT || state == CONNECTION_DREQ_RECEIVED) {
            cm_enter(id, CONNECTION_TIMEWAIT);
            cm_disconnected(id, 0);
        }
        break;
    case UMAD_CM_ATTR_SIDR_REP:
        if (state == CONNECTION_SIDR_SENT)
            receive_sidr_rep(id, message);
        break;
    default:
        break;
    }
}

void cm_receive(struct mad_agent *agent, const struct mad *mad)
{
    struct cm *cm = container_of(agent, struct cm, agent);
    const struct mad_address *from = &mad->address;
    uint32_t host = cm_adapter(cm, from->port)->host;
    struct cm_message message;
    struct cm_id *id;

    if (host == TOPO_NONE || !cm_message_decode(mad->data, &message))
        return;
    if (message.attribute == UMAD_CM_ATTR_REQ)
        cm_receive_req_when_due(cm, from, &message);
    else if (message.attribute == UMAD_CM_ATTR_SIDR_REQ)
        cm_receive_sidr_req(cm, from, &message);
    else if ((id = find_addressee(cm, host, &message)))
        deliver(id, from, &message);
    else if (message.attribute == UMAD_CM_ATTR_DREQ)
        send_drep(cm, from, &message);
}
