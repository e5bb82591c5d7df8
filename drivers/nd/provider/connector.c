/* Connectors: the program's steps in making and ending a connection. */
#include "drivers/nd/provider/core.h"

static bool is_in(const struct connector *connector, enum link_state state)
{
    return connector->link && connector->link->state == state;
}

/* Cancelling Connect() or Accept() abandons the connection. */
static void connector_cancel(struct object *object)
{
    struct connector *connector = (struct connector *)object;

    if (is_in(connector, LINK_SURVEYING) || is_in(connector, LINK_REQUESTED) ||
        is_in(connector, LINK_ACCEPTING))
        link_close(connector->link, ND_CONNECTION_ABORTED, nullptr);
}

static void connector_destroy(struct object *object)
{
    struct connector *connector = (struct connector *)object;
    struct link *link = connector->link;

    if (connector->listener)
        listener_forget(connector);
    if (link) {
        link_close(link,
                   link->was_established         ? ND_SUCCESS
                   : link->state == LINK_OFFERED ? ND_CONNECTION_REFUSED
                                                 : ND_CONNECTION_ABORTED,
                   nullptr);
        if (link->qp)
            qp_flush(link->qp, QP_CLOSED, ND_SUCCESS);
        link_free(link);
    }
    port_release(connector->port);
}

HRESULT connector_create(const struct creation *creation)
{
    static const struct object_class class = {connector_destroy, connector_cancel};

    return object_new(sizeof(struct connector), &class, creation) ? ND_SUCCESS : ND_NO_MEMORY;
}

bool connector_make_free(struct connector *connector)
{
    if (is_in(connector, LINK_CLOSED) && !connector->link->was_established) {
        link_free(connector->link);
        connector->link = nullptr;
    }
    return !connector->link && !connector->listener;
}

HRESULT connector_bind(struct connector *connector, const struct sockaddr *address, size_t bytes)
{
    struct sockaddr_in wanted;
    HRESULT status = adapter_import_local(connector->object.adapter, address, bytes, &wanted);

    if (status)
        return status;
    uint16_t port = ntohs(wanted.sin_port);

    enter();
    /* Version 1 names its port again with each attempt. */
    if (connector->port)
        return leave(connector->object.adapter->is_v1 && port == connector->port
                         ? ND_SUCCESS
                         : STATUS_ADDRESS_ALREADY_ASSOCIATED);
    status = port_claim(&port, false);
    connector->port = status ? 0 : port;
    return leave(status);
}

static HRESULT check_private_data(const struct private_data *data)
{
    return data->length > MAX_PRIVATE_BYTES ? ND_INVALID_BUFFER_SIZE
           : data->length && !data->bytes   ? ND_ACCESS_VIOLATION
                                            : ND_SUCCESS;
}

static HRESULT check_terms(const struct terms *terms)
{
    return !terms->qp           ? ND_INVALID_PARAMETER_1
           : !terms->overlapped ? ND_INVALID_PARAMETER
                                : check_private_data(&terms->data);
}

static void attach(struct link *link, const struct terms *terms)
{
    link->qp = terms->qp;
    link->qp->link = link;
    link->qp->state = QP_CONNECTING;
    link->reads.inbound = min(link->reads.inbound, terms->reads.inbound);
    link->reads.outbound = min(link->reads.outbound, terms->reads.outbound);
}

static HRESULT start_connecting(struct connector *connector, const struct sockaddr_in *peer, uint64_t nic_id,
                                const struct terms *terms)
{
    if (terms->qp->state != QP_IDLE || !connector_make_free(connector))
        return ND_CONNECTION_ACTIVE;
    HRESULT status = connector->port ? ND_SUCCESS : port_claim(&connector->port, false);
    struct link *link = status ? nullptr : link_new(LINK_SURVEYING);

    if (!link)
        return status ? status : ND_INSUFFICIENT_RESOURCES;
    status = pending_add(&connector->object, terms->overlapped, WAIT_CONNECT, nullptr);
    if (status != ND_PENDING) {
        link_free(link);
        return status;
    }
    connector->link = link;
    link->connector = connector;
    link->local.sin_addr = connector->object.adapter->address;
    link->local.sin_port = htons(connector->port);
    link->peer.sin_addr = peer->sin_addr;
    link->peer.sin_port = peer->sin_port;
    link->reads = (struct read_limits){MAX_READS, MAX_READS};
    link->private_bytes = terms->data.length;
    if (terms->data.length)
        memcpy(link->private_data, terms->data.bytes, terms->data.length);
    attach(link, terms);
    LOG(CONNECTOR, "connection %#x to %s, at NIC %012" PRIx64, link->id, address_text(peer).text, nic_id);
    survey_start(link, nic_id);
    return ND_PENDING;
}

HRESULT connector_connect(struct connector *connector, const struct sockaddr *address, size_t bytes,
                          const struct terms *terms)
{
    struct sockaddr_in peer;
    uint64_t nic_id;
    HRESULT status = check_terms(terms);

    if (status || (status = address_import(address, bytes, &peer)) ||
        (status = resolve_nic(peer.sin_addr, &nic_id)))
        return status;
    enter();
    return leave(start_connecting(connector, &peer, nic_id, terms));
}

/* What a step of the handshake gives when the link is not ready for it. */
static HRESULT refusal(const struct connector *connector)
{
    bool peer_left = connector->link && connector->link->peer_left;

    return peer_left ? ND_CONNECTION_ABORTED : ND_CONNECTION_INVALID;
}

HRESULT connector_complete(struct connector *connector, OVERLAPPED *overlapped)
{
    enter();
    HRESULT status = is_in(connector, LINK_ACCEPTED)
                         ? pending_add(&connector->object, overlapped, WAIT_CONNECT, nullptr)
                         : refusal(connector);

    if (status == ND_PENDING) {
        link_send(connector->link, CONTROL_READY, ND_SUCCESS, nullptr);
        link_establish(connector->link);
    }
    return leave(status);
}

HRESULT connector_accept(struct connector *connector, const struct terms *terms)
{
    HRESULT status = check_terms(terms);

    if (status)
        return status;
    enter();
    if (terms->qp->state != QP_IDLE)
        return leave(ND_CONNECTION_ACTIVE);
    status = is_in(connector, LINK_OFFERED)
                 ? pending_add(&connector->object, terms->overlapped, WAIT_CONNECT, nullptr)
                 : refusal(connector);
    if (status == ND_PENDING) {
        LOG(CONNECTOR, "connection %#x accepted", connector->link->id);
        attach(connector->link, terms);
        connector->link->state = LINK_ACCEPTING;
        link_send(connector->link, CONTROL_ACCEPT, ND_SUCCESS, &terms->data);
    }
    return leave(status);
}

HRESULT connector_reject(struct connector *connector, const struct private_data *data)
{
    HRESULT status = check_private_data(data);

    if (status)
        return status;
    enter();
    if (!is_in(connector, LINK_OFFERED) && !is_in(connector, LINK_ACCEPTED))
        return leave(refusal(connector));
    link_close(connector->link, ND_CONNECTION_REFUSED, data);
    return leave(ND_SUCCESS);
}

static bool has_heard_from_peer(const struct connector *connector)
{
    return connector->link && !is_in(connector, LINK_SURVEYING) && !is_in(connector, LINK_REQUESTED);
}

HRESULT connector_read_limits(struct connector *connector, struct read_limits *reads)
{
    enter();
    if (!has_heard_from_peer(connector))
        return leave(ND_CONNECTION_INVALID);
    *reads = connector->link->reads;
    return leave(ND_SUCCESS);
}

HRESULT connector_private_data(struct connector *connector, void *data, SIZE_T *bytes)
{
    enter();
    if (!has_heard_from_peer(connector))
        return leave(ND_CONNECTION_INVALID);
    /* A short buffer still gets what fits. */
    if (data && bytes)
        memcpy(data, connector->link->private_data, min(*bytes, connector->link->private_bytes));
    return leave(export_bytes(connector->link->private_data, connector->link->private_bytes, data, bytes));
}

HRESULT connector_address(struct connector *connector, bool of_peer, struct sockaddr *address, SIZE_T *bytes)
{
    enter();
    const struct link *link = connector->link;

    if (!link || (link->state == LINK_CLOSED && !link->was_established))
        return leave(ND_CONNECTION_INVALID);
    return leave(export_bytes(of_peer ? &link->peer : &link->local, sizeof link->peer, address, bytes));
}

static bool was_connected(const struct connector *connector)
{
    return connector->link && connector->link->was_established;
}

HRESULT connector_notify_disconnect(struct connector *connector, OVERLAPPED *overlapped)
{
    enter();
    if (!was_connected(connector))
        return leave(ND_CONNECTION_INVALID);
    HRESULT status = pending_add(&connector->object, overlapped, WAIT_NOTIFY, nullptr);

    if (is_in(connector, LINK_CLOSED))
        pending_complete_all(&connector->object, WAIT_NOTIFY, ND_SUCCESS);
    return leave(status);
}

/* It completes once every request of the queue pair has. */
HRESULT connector_disconnect(struct connector *connector, OVERLAPPED *overlapped)
{
    enter();
    if (!was_connected(connector) || connector->disconnected)
        return leave(ND_CONNECTION_INVALID);
    struct qp *qp = connector->link->qp;
    HRESULT status = pending_add(&connector->object, overlapped, WAIT_DISCONNECT, nullptr);

    if (status != ND_PENDING)
        return leave(status);
    connector->disconnected = true;
    link_close(connector->link, ND_SUCCESS, nullptr);
    if (qp)
        qp_flush(qp, QP_CLOSED, ND_SUCCESS);
    if (!qp || !qp->transfers)
        pending_complete_all(&connector->object, WAIT_DISCONNECT, ND_SUCCESS);
    return leave(ND_PENDING);
}
