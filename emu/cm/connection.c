/* The steps of the connection protocol that a program asks for. */
#include "emu/cm/cm_private.h"

#include <errno.h>

/* Linux's choices: about four seconds for each of sixteen tries. */
enum {
    RESPONSE_TIME = 20,
    MAX_CM_RETRIES = 15,
    MAX_QP_RETRIES = 7,
};

size_t cm_private_room(const struct cm_id *id)
{
    bool datagram = id->qp_type == IBV_QPT_UD;

    if (id->state >= ID_CONNECT)
        return cm_private_bytes(datagram ? UMAD_CM_ATTR_SIDR_REP : UMAD_CM_ATTR_REP);
    return cm_private_bytes(datagram ? UMAD_CM_ATTR_SIDR_REQ : UMAD_CM_ATTR_REQ) -
           cm_ip_header_bytes(id->route.source.family);
}

uint32_t cm_qkey(const struct cm_id *id)
{
    struct umad_sa_mcmember_record broadcast;

    if (id->qkey || id->port_space != RDMA_PS_IPOIB)
        return id->qkey ? id->qkey : RDMA_UDP_QKEY;
    sa_broadcast_mgid(id->route.pkey, broadcast.mgid);
    return sa_find_group(id->cm->emu, id->port, broadcast.mgid, &broadcast) ? be32toh(broadcast.qkey) : 0;
}

/* What a REQ and a REP both say about the sender's QP. */
static void offer_qp(struct cm_id *id, const struct ucma_abi_conn_param *parameters,
                     const struct ucma_abi_ece *ece, struct cm_message *message)
{
    struct cm_connection *connection = &id->connection;

    message->ca_guid = cm_adapter(id->cm, id->port)->guid;
    message->qpn = connection->local_qpn = parameters->qp_num & 0xffffff;
    message->psn = id->receive_psn;
    message->responder_resources = connection->responder_resources = parameters->responder_resources;
    message->initiator_depth = connection->initiator_depth = parameters->initiator_depth;
    message->flow_control = parameters->flow_control;
    message->rnr_retry_count = MIN(parameters->rnr_retry_count, MAX_QP_RETRIES);
    message->srq = parameters->srq != 0;
    message->vendor_id = ece->vendor_id;
    message->vendor_options = ece->attr_mod;
}

int cm_connect(struct cm_id *id, const struct ucma_abi_connect *command)
{
    const struct ucma_abi_conn_param *parameters = &command->conn_param;
    struct cm_connection *connection = &id->connection;
    bool datagram = id->qp_type == IBV_QPT_UD;
    struct mad_address address;

    if (!parameters->valid || id->state != ID_ROUTE_RESOLVED ||
        parameters->private_data_len > cm_private_room(id) ||
        !(datagram || id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_UC))
        return -EINVAL;
    int error = cm_path_address(id->cm, id->port, &id->route.path, &address);
    if (error)
        return error;

    cm_connection_open(id, &address);
    connection->tid = be64toh(mad_new_tid(&id->cm->agent));
    connection->service_id = cm_address_service_id(&id->route.destination, id->port_space);
    connection->max_retries = MAX_CM_RETRIES;
    connection->timeout_ns = cm_time_ns(RESPONSE_TIME);

    struct cm_message request = cm_message_for(id, datagram ? UMAD_CM_ATTR_SIDR_REQ : UMAD_CM_ATTR_REQ);
    request.service_id = connection->service_id;
    cm_describe_path(&id->route.path, &request);
    cm_ip_header_write(id->cm, &id->route, request.private_data);
    memcpy(request.private_data + cm_ip_header_bytes(id->route.source.family), parameters->private_data,
           parameters->private_data_len);
    if (!datagram) {
        connection->timeout_ns += 2 * cm_time_ns(umad_sa_get_rate_mtu_or_life(id->route.path.packetlifetime));
        request.transport = connection->transport =
            id->qp_type == IBV_QPT_UC ? CM_TRANSPORT_UC : CM_TRANSPORT_RC;
        request.retry_count = connection->retry_count = MIN(parameters->retry_count, MAX_QP_RETRIES);
        request.local_response_time = request.remote_response_time = RESPONSE_TIME;
        request.max_retries = MAX_CM_RETRIES;
        offer_qp(id, parameters, &command->ece, &request);
    }
    cm_send_until_answered(id, &request, datagram ? CONNECTION_SIDR_SENT : CONNECTION_REQ_SENT);
    return 0;
}

static int answer_sidr(struct cm_id *id, struct cm_message *reply, const void *private_data, size_t bytes)
{
    if (id->connection.state != CONNECTION_SIDR_RECEIVED || bytes > cm_private_bytes(reply->attribute))
        return -EINVAL;
    reply->service_id = id->connection.service_id;
    memcpy(reply->private_data, private_data, bytes);
    cm_send(id->cm, &id->connection.address, reply);
    cm_enter(id, CONNECTION_IDLE);
    return 0;
}

static int accept_datagrams(struct cm_id *id, const struct ucma_abi_accept *command)
{
    const struct ucma_abi_conn_param *parameters = &command->conn_param;
    struct cm_message reply = cm_message_for(id, UMAD_CM_ATTR_SIDR_REP);
    /* The kernel's header calls this member qkey. */
    uint32_t own_qkey = id->route.source.family == AF_IB ? parameters->reserved : 0;

    reply.qpn = parameters->qp_num;
    reply.qkey = id->qkey = own_qkey ? own_qkey : cm_qkey(id);
    reply.vendor_id = command->ece.vendor_id;
    reply.vendor_options = command->ece.attr_mod;
    return answer_sidr(id, &reply, parameters->private_data, parameters->private_data_len);
}

static int send_rep(struct cm_id *id, const struct ucma_abi_accept *command)
{
    const struct ucma_abi_conn_param *parameters = &command->conn_param;
    struct cm_message reply = cm_message_for(id, UMAD_CM_ATTR_REP);

    if (id->connection.state != CONNECTION_REQ_RECEIVED || parameters->private_data_len > cm_private_room(id))
        return -EINVAL;
    offer_qp(id, parameters, &command->ece, &reply);
    reply.ack_delay = ADAPTER_ACK_DELAY;
    memcpy(reply.private_data, parameters->private_data, parameters->private_data_len);
    cm_send_until_answered(id, &reply, CONNECTION_REP_SENT);
    return 0;
}

static int send_last_word(struct cm_id *id, enum connection_state from, unsigned attribute,
                          enum connection_state to)
{
    struct cm_message message = cm_message_for(id, attribute);

    if (id->connection.state != from)
        return -EINVAL;
    cm_send(id->cm, &id->connection.address, &message);
    cm_enter(id, to);
    return 0;
}

int cm_accept(struct cm_id *id, const struct ucma_abi_accept *command)
{
    if (id->state != ID_CONNECT)
        return -EINVAL;

    int error = id->connection.state == CONNECTION_SIDR_RECEIVED ? accept_datagrams(id, command)
                : command->conn_param.valid
                    ? send_rep(id, command)
                    : send_last_word(id, CONNECTION_REP_RECEIVED, UMAD_CM_ATTR_RTU, CONNECTION_ESTABLISHED);
    if (error)
        cm_reject(id, CM_REJECT_CONSUMER, "", 0);
    else if (command->conn_param.valid)
        id->uid = command->uid;
    return error;
}

int cm_reject(struct cm_id *id, enum cm_reject_reason reason, const void *private_data, size_t bytes)
{
    enum connection_state state = id->connection.state;
    struct cm_message rejection = cm_message_for(id, UMAD_CM_ATTR_REJ);

    if (state == CONNECTION_SIDR_RECEIVED) {
        rejection.attribute = UMAD_CM_ATTR_SIDR_REP;
        rejection.reason = CM_SIDR_REJECT;
        return answer_sidr(id, &rejection, private_data, bytes);
    }
    if (state < CONNECTION_REQ_SENT || state > CONNECTION_REP_RECEIVED ||
        bytes > cm_private_bytes(UMAD_CM_ATTR_REJ))
        return -EINVAL;
    rejection.subject = state == CONNECTION_REQ_RECEIVED   ? CM_ABOUT_REQ
                        : state == CONNECTION_REP_RECEIVED ? CM_ABOUT_REP
                                                           : CM_ABOUT_OTHER;
    rejection.reason = reason;
    if (reason == CM_REJECT_TIMEOUT) {
        rejection.ca_guid = cm_adapter(id->cm, id->port)->guid;
        rejection.info_bytes = sizeof(rejection.ca_guid);
    }
    memcpy(rejection.private_data, private_data, bytes);
    cm_send(id->cm, &id->connection.address, &rejection);
    cm_enter(id, state == CONNECTION_REP_SENT ? CONNECTION_TIMEWAIT : CONNECTION_IDLE);
    return 0;
}

int cm_disconnect(struct cm_id *id)
{
    if (id->state < ID_CONNECT)
        return id->state == ID_LISTEN && id->port != IB_NONE ? 0 : -EINVAL;
    /* On the express path data overtakes the RTU, which on a wire it does not. Act as if that had come. */
    id->connection.disconnect_wanted = true;
    if (id->connection.state == CONNECTION_ESTABLISHED)
        cm_send_dreq(id);
    else
        send_last_word(id, CONNECTION_DREQ_RECEIVED, UMAD_CM_ATTR_DREP, CONNECTION_TIMEWAIT);
    return 0;
}

int cm_notify(struct cm_id *id, enum ibv_event_type event)
{
    enum connection_state state = id->connection.state;

    if (event == IBV_EVENT_COMM_EST && state == CONNECTION_REP_SENT) {
        cm_established(id);
        return 0;
    }
    if (state != CONNECTION_ESTABLISHED)
        return -EINVAL;
    return event == IBV_EVENT_COMM_EST ? -EISCONN : event == IBV_EVENT_PATH_MIG ? 0 : -EINVAL;
}

void cm_abandon(struct cm_id *id)
{
    enum connection_state state = id->connection.state;

    if (!id->connection.local_id)
        return;
    /* As on Linux, nobody is left to repeat this last message if it is lost. */
    if (state == CONNECTION_ESTABLISHED || state == CONNECTION_DREQ_RECEIVED)
        cm_disconnect(id);
    else if (state != CONNECTION_IDLE && state != CONNECTION_TIMEWAIT)
        cm_reject(id, state == CONNECTION_REQ_SENT ? CM_REJECT_TIMEOUT : CM_REJECT_CONSUMER, "", 0);
    cm_connection_close(id);
}
