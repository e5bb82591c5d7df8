/* What a program can ask about an identifier, kept up to date in the arena. */
#include "emu/cm/cm_private.h"

#include <errno.h>

static bool is_open(enum connection_state state)
{
    return state >= CONNECTION_REQ_SENT && state <= CONNECTION_ESTABLISHED;
}

/* Before there is a connection, and for UD throughout, every state gets what Init needs. */
static void describe_unconnected_qp(const struct cm_id *id, struct ucma_view *view)
{
    int pkey_index = mad_find_pkey(id->cm->emu, id->port, id->route.pkey);
    bool datagram = id->qp_type == IBV_QPT_UD;
    int32_t mask =
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);

    view->qp.pkey_index = (uint16_t)pkey_index;
    view->qp.qkey = datagram ? cm_qkey(id) : 0;
    if (pkey_index < 0)
        mask = -ENOENT;
    else if (datagram && !view->qp.qkey)
        mask = -EADDRNOTAVAIL;
    for (unsigned state = 0; state <= IBV_QPS_ERR; state++)
        view->qp_masks[state] = mask;
}

static void describe_connected_qp(const struct cm_id *id, struct ucma_view *view)
{
    const struct cm_connection *connection = &id->connection;
    struct ib_uverbs_qp_attr *qp = &view->qp;
    bool reliable = connection->transport == CM_TRANSPORT_RC;

    qp->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (connection->responder_resources)
        qp->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    qp->pkey_index = connection->address.pkey_index;
    view->qp_masks[IBV_QPS_INIT] = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    if (connection->state == CONNECTION_REQ_SENT)
        return;

    qp->ah_attr =
        cm_address_handle(id->cm, &connection->address, umad_sa_get_rate_mtu_or_life(id->route.path.rate));
    qp->path_mtu = umad_sa_get_rate_mtu_or_life(id->route.path.mtu);
    qp->dest_qp_num = connection->remote_qpn.number;
    qp->sq_psn = connection->send_psn;
    view->qp_masks[IBV_QPS_RTR] =
        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    view->qp_masks[IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (!reliable)
        return;

    qp->max_dest_rd_atomic = connection->responder_resources;
    qp->max_rd_atomic = connection->initiator_depth;
    qp->retry_cnt = connection->retry_count;
    qp->rnr_retry = connection->rnr_retry_count;
    qp->timeout = id->ack_timeout_set ? id->ack_timeout : connection->ack_timeout;
    view->qp_masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    view->qp_masks[IBV_QPS_RTS] |=
        IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT;
}

static void describe_device(const struct cm_id *id, struct ucma_view *view)
{
    const struct topo_node *adapter = cm_adapter(id->cm, id->port);

    view->node_guid = htobe64(adapter->guid);
    view->device_index = adapter->adapter;
    view->port_number = view->qp.port_num = cm_port(id->cm, id->port)->number;
    view->qp.rq_psn = id->receive_psn;
    if (id->qp_type == IBV_QPT_UD || id->state < ID_CONNECT)
        describe_unconnected_qp(id, view);
    else if (is_open(id->connection.state))
        describe_connected_qp(id, view);
}

static uint8_t sure_commands(const struct cm_id *id)
{
    struct mad_address address;

    switch (id->state) {
    case ID_ADDRESS_RESOLVED:
        return id->cm->hosts->roce || cm_port(id->cm, id->port)->sm_lid ? UCMA_SURE_RESOLVE_ROUTE : 0;
    case ID_ROUTE_RESOLVED:
        return id->qp_type == IBV_QPT_RC && !cm_path_address(id->cm, id->port, &id->route.path, &address)
                   ? UCMA_SURE_CONNECT
                   : 0;
    case ID_CONNECT:
    case ID_DISCONNECT:
        /* A port that the program knows must be free for all as soon as the destroy returns. */
        return UCMA_SURE_DISCONNECT | (id->named_port ? 0 : UCMA_SURE_DESTROY) |
               (id->connection.state == CONNECTION_REQ_RECEIVED ? UCMA_SURE_ACCEPT : 0) |
               (id->connection.state == CONNECTION_REP_RECEIVED ? UCMA_SURE_ESTABLISH : 0);
    default:
        return 0;
    }
}

/* A sequence lock, whose reader is read_view in guest/ucma.c. */
static void write_view(const struct cm_id *id, const struct ucma_view *view)
{
    struct ucma_object *object = cm_object(id->cm, id->handle);
    uint32_t version = atomic_load_explicit(&object->version, memory_order_relaxed) | 1;

    atomic_store_explicit(&object->version, version, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    object->view = *view;
    atomic_store_explicit(&object->version, version + 1, memory_order_release);
}

void cm_publish(struct cm_id *id)
{
    struct ucma_view view = {.file = id->channel->file->id,
                             .handled = id->handled,
                             .error = id->state == ID_DEVICE_REMOVED ? -ENXIO : 0,
                             .port_space = id->port_space,
                             .sure = sure_commands(id),
                             .private_room = (uint8_t)cm_private_room(id),
                             .route = id->route};

    for (unsigned state = 0; state <= IBV_QPS_ERR; state++)
        view.qp_masks[state] = -EINVAL;
    if (id->port != IB_NONE)
        describe_device(id, &view);
    write_view(id, &view);
}

void cm_unpublish(struct cm_id *id)
{
    write_view(id, &(struct ucma_view){});
}
