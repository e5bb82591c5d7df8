/* Requests that arrive for a connection or for a UD service, and their way to a listener. */
#include "emu/cm/cm_private.h"

void cm_refuse(struct cm *cm, const struct mad_address *from, const struct cm_message *message,
               enum cm_reject_reason reason)
{
    cm_send(
        cm, from,
        &(struct cm_message){.attribute = UMAD_CM_ATTR_REJ,
                             .tid = message->tid,
                             .local_id = message->remote_id,
                             .remote_id = message->local_id,
                             .subject = message->attribute == UMAD_CM_ATTR_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP,
                             .reason = reason});
}

bool cm_refuse_stale(struct cm *cm, const struct mad_address *from, const struct cm_message *message)
{
    struct cm_peer qp = {message->ca_guid, cm_adapter(cm, from->port)->host, message->qpn};
    struct cm_id *stale = g_hash_table_lookup(cm->by_remote_qpn, &qp);

    if (!stale)
        return false;
    cm_explain(cm, qp.host, "rejected a %s as stale (10): its QP 0x%x is still in another connection",
               cm_attribute_name(message->attribute), message->qpn);
    cm_refuse(cm, from, message, CM_REJECT_STALE_CONNECTION);
    if (stale->connection.state == CONNECTION_ESTABLISHED)
        cm_send_dreq(stale);
    return true;
}

static struct sockaddr_ib gid_address(const struct cm_route *route, const union ibv_gid *gid)
{
    struct sockaddr_ib address = {AF_IB, htobe16(route->pkey), htobe32(path_flow_label(&route->path))};

    memcpy(&address.sib_addr, gid, sizeof(*gid));
    return address;
}

/* Finds who wants the request, and completes `route` with the addresses that it would see. */
static struct cm_id *find_listener(struct cm *cm, const struct mad_address *from,
                                   const struct cm_message *request, struct cm_route *route)
{
    bool has_addresses = cm_ip_header_read(cm, request, route);
    struct cm_id *listener =
        cm_find_listener(cm, from->port, request->service_id, has_addresses ? &route->source : nullptr);

    if (!listener) {
        cm_explain(cm, cm_adapter(cm, from->port)->host, "refused a %s: nothing listens on port %u",
                   cm_attribute_name(request->attribute), (uint16_t)request->service_id);
    } else if (listener->route.source.family == AF_IB) {
        route->source.ib = gid_address(route, &route->sgid);
        route->source.ib.sib_sid = htobe64(request->service_id);
        route->source.ib.sib_sid_mask = UINT64_MAX;
        route->destination.ib = gid_address(route, &route->dgid);
    }
    return listener;
}

/* nullptr if the listener has as many unread requests as it allows. */
static struct cm_id *make_child(struct cm_id *listener, uint32_t port, const struct cm_route *route)
{
    cm_events_advance(listener->channel);
    if (listener->events.length >= listener->backlog) {
        cm_explain(listener->cm, listener->host,
                   "turned a request away: the backlog of %u on port %u is full", listener->backlog,
                   cm_address_port(&listener->route.source));
        return nullptr;
    }
    struct cm_id *child = cm_id_new(listener->channel);
    if (child) {
        child->port_space = listener->port_space;
        child->qp_type = listener->qp_type;
        child->port = port;
        child->route = *route;
    }
    return child;
}

static void announce(struct cm_id *listener, struct cm_id *child, const struct cm_message *request,
                     struct cm_peer sender, enum connection_state state)
{
    struct ucma_abi_event_resp event = cm_event_from(child, RDMA_CM_EVENT_CONNECT_REQUEST, request,
                                                     cm_ip_header_bytes(listener->route.source.family));

    child->connection.tid = request->tid;
    child->connection.service_id = request->service_id;
    child->connection.remote_id = sender;
    cm_enter(child, state);
    cm_list_peer(child);
    cm_report_request(listener, child, &event);
}

static void take_parameters(struct cm_id *child, const struct cm_message *request)
{
    struct cm_connection *connection = &child->connection;

    connection->remote_qpn = (struct cm_peer){request->ca_guid, child->host, request->qpn};
    connection->timeout_ns = cm_time_ns(request->local_response_time);
    connection->max_retries = (uint8_t)request->max_retries;
    connection->transport = (uint8_t)request->transport;
    connection->send_psn = request->psn;
    connection->initiator_depth = (uint8_t)request->responder_resources;
    connection->responder_resources = (uint8_t)request->initiator_depth;
    connection->retry_count = (uint8_t)request->retry_count;
    connection->rnr_retry_count = (uint8_t)request->rnr_retry_count;
}

void cm_receive_req(struct cm *cm, const struct mad_address *from, const struct cm_message *request)
{
    struct cm_peer sender = {request->ca_guid, cm_adapter(cm, from->port)->host, request->local_id};
    struct cm_id *known = g_hash_table_lookup(cm->by_remote_id, &sender);

    if (known && known->connection.state == CONNECTION_REQ_RECEIVED)
        cm_send_mra(known, CM_ABOUT_REQ);
    if (known || cm_refuse_stale(cm, from, request))
        return;

    struct ibv_path_record path = cm_reverse_path(cm, request, from);
    struct cm_route route = {
        .sgid = path.sgid, .dgid = path.dgid, .pkey = be16toh(path.pkey), .has_path = true, .path = path};
    struct cm_id *listener = find_listener(cm, from, request, &route);
    unsigned qp_type = request->transport == CM_TRANSPORT_RC ? IBV_QPT_RC : IBV_QPT_UC;
    struct mad_address address;
    enum cm_reject_reason reason = 0;

    if (!listener)
        reason = CM_REJECT_INVALID_SERVICE_ID;
    else if (cm_path_address(cm, from->port, &path, &address))
        reason = CM_REJECT_INVALID_GID;
    else if (request->transport > CM_TRANSPORT_UC || (listener->qp_type && listener->qp_type != qp_type))
        reason = CM_REJECT_CONSUMER;
    if (reason) {
        cm_refuse(cm, from, request, reason);
        return;
    }
    /* A request that finds no room is dropped, so that its sender tries again. */
    struct cm_id *child = make_child(listener, from->port, &route);
    if (!child)
        return;
    child->qp_type = (uint8_t)qp_type;
    cm_connection_open(child, &address);
    take_parameters(child, request);
    announce(listener, child, request, sender, CONNECTION_REQ_RECEIVED);
}

void cm_receive_sidr_req(struct cm *cm, const struct mad_address *from, const struct cm_message *request)
{
    struct cm_route route = {.pkey = (uint16_t)request->pkey};

    port_gid(&cm->emu->arena, from->port, from->gid_index, route.sgid.raw);
    if (from->has_grh)
        memcpy(&route.dgid, from->gid, sizeof(route.dgid));
    /* It names no adapter, so the address that it came from stands in. */
    struct cm_peer sender = {~(route.dgid.global.interface_id ^ from->lid), cm_adapter(cm, from->port)->host,
                             request->local_id};
    if (g_hash_table_contains(cm->by_remote_id, &sender))
        return;

    struct cm_id *listener = find_listener(cm, from, request, &route);
    bool fits = listener && (!listener->qp_type || listener->qp_type == IBV_QPT_UD);
    struct cm_id *child = fits ? make_child(listener, from->port, &route) : nullptr;
    if (!child) {
        cm_send(cm, from,
                &(struct cm_message){.attribute = UMAD_CM_ATTR_SIDR_REP,
                                     .tid = request->tid,
                                     .service_id = request->service_id,
                                     .remote_id = request->local_id,
                                     .reason = listener ? CM_SIDR_REJECT : CM_SIDR_UNSUPPORTED});
        return;
    }
    child->qp_type = IBV_QPT_UD;
    cm_connection_open(child, from);
    announce(listener, child, request, sender, CONNECTION_SIDR_RECEIVED);
}
