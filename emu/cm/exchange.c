/* The mechanics of the connection protocol: who is known by which id, sending, retries and timewait. */
#include "emu/cm/cm_private.h"
#include "fabric/base/hash.h"

#include <errno.h>

enum {
    MRA_SERVICE_TIME = 24 /* About a minute, as Linux asks for. */
};

uint8_t cm_ack_timeout(unsigned ack_delay, unsigned lifetime)
{
    unsigned round_trip = lifetime + 1, longer = MAX(round_trip, ack_delay);

    /* The sum of two powers of two is rounded up only if they are within a factor of two. */
    return (uint8_t)MIN(longer + (longer - MIN(round_trip, ack_delay) <= 1), 31);
}

static guint hash_peer(const void *key)
{
    const struct cm_peer *peer = key;

    return hash_64(peer->guid ^ (uint64_t)peer->host << 40) + peer->number;
}

static gboolean same_peer(const void *a, const void *b)
{
    return !memcmp(a, b, sizeof(struct cm_peer));
}

GHashTable *cm_peers_new(void)
{
    return g_hash_table_new(hash_peer, same_peer);
}

void cm_list_peer(struct cm_id *id)
{
    struct cm_connection *connection = &id->connection;

    connection->peer_listed = true;
    g_hash_table_insert(id->cm->by_remote_id, &connection->remote_id, id);
    if (connection->state != CONNECTION_SIDR_RECEIVED)
        g_hash_table_insert(id->cm->by_remote_qpn, &connection->remote_qpn, id);
}

static void unlist_peer(struct cm_id *id)
{
    struct cm_connection *connection = &id->connection;

    if (!connection->peer_listed)
        return;
    connection->peer_listed = false;
    g_hash_table_remove(id->cm->by_remote_id, &connection->remote_id);
    if (connection->state != CONNECTION_SIDR_RECEIVED)
        g_hash_table_remove(id->cm->by_remote_qpn, &connection->remote_qpn);
}

void cm_enter(struct cm_id *id, enum connection_state state)
{
    struct cm_connection *connection = &id->connection;

    mad_cancel(&connection->request);
    if (state == CONNECTION_IDLE || state == CONNECTION_TIMEWAIT)
        unlist_peer(id);
    if (state == CONNECTION_TIMEWAIT)
        timer_start(id->cm->emu->clock, &connection->timewait, cm_time_ns(connection->ack_timeout));
    connection->state = state;
    connection->postponed = false;
}

static void on_timewait_over(struct timer *timer)
{
    struct cm_id *id = container_of(timer, struct cm_id, connection.timewait);

    cm_enter(id, CONNECTION_IDLE);
    if (id->state == ID_DISCONNECT)
        cm_report_status(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

void cm_disconnected(struct cm_id *id, int status)
{
    if (id->state != ID_CONNECT) {
        cm_publish(id);
        return;
    }
    id->state = ID_DISCONNECT;
    cm_report_status(id, RDMA_CM_EVENT_DISCONNECTED, status);
}

void cm_established(struct cm_id *id)
{
    cm_enter(id, CONNECTION_ESTABLISHED);
    cm_report_status(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    if (id->connection.disconnect_wanted)
        cm_send_dreq(id);
}

static void on_no_answer(struct mad_request *request, const struct mad *response)
{
    struct cm_id *id = container_of(request, struct cm_id, connection.request);
    enum connection_state state = id->connection.state;
    unsigned attribute = state == CONNECTION_REQ_SENT    ? UMAD_CM_ATTR_REQ
                         : state == CONNECTION_REP_SENT  ? UMAD_CM_ATTR_REP
                         : state == CONNECTION_DREQ_SENT ? UMAD_CM_ATTR_DREQ
                                                         : UMAD_CM_ATTR_SIDR_REQ;

    cm_explain(id->cm, id->host, "no answer to a %s for port %u, sent %u times", cm_attribute_name(attribute),
               (uint16_t)id->connection.service_id, id->connection.max_retries + 1U);
    if (state == CONNECTION_DREQ_SENT) {
        cm_enter(id, CONNECTION_TIMEWAIT);
        cm_disconnected(id, -ETIMEDOUT);
    } else {
        cm_enter(id, CONNECTION_IDLE);
        cm_report_status(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    }
}

void cm_connection_open(struct cm_id *id, const struct mad_address *address)
{
    struct cm *cm = id->cm;

    while (!++cm->last_local_id ||
           g_hash_table_contains(cm->by_local_id, GUINT_TO_POINTER(cm->last_local_id)))
        ;
    id->connection = (struct cm_connection){
        .address = *address,
        .request.done = on_no_answer,
        .timewait.fire = on_timewait_over,
        .local_id = cm->last_local_id,
        .ack_timeout = umad_sa_get_rate_mtu_or_life(id->route.path.packetlifetime) + 1,
    };
    g_hash_table_insert(cm->by_local_id, GUINT_TO_POINTER(cm->last_local_id), id);
    id->state = ID_CONNECT;
}

void cm_connection_close(struct cm_id *id)
{
    cm_enter(id, CONNECTION_IDLE);
    timer_stop(id->cm->emu->clock, &id->connection.timewait);
    g_hash_table_remove(id->cm->by_local_id, GUINT_TO_POINTER(id->connection.local_id));
    id->connection.local_id = 0;
}

struct cm_message cm_message_for(const struct cm_id *id, unsigned attribute)
{
    return (struct cm_message){.attribute = attribute,
                               .tid = id->connection.tid,
                               .local_id = id->connection.local_id,
                               .remote_id = id->connection.remote_id.number};
}

static void transmit(struct cm *cm, const struct mad_address *address, const struct cm_message *message,
                     struct mad_request *request)
{
    struct umad_packet packet;

    cm_message_encode(message, &packet);
    if (mad_send(&cm->agent, &(struct mad){*address, &packet, sizeof(packet)}, request))
        cm_explain(cm, cm_adapter(cm, address->port)->host, "the port cannot send a %s on its path",
                   cm_attribute_name(message->attribute));
}

void cm_send(struct cm *cm, const struct mad_address *address, const struct cm_message *message)
{
    transmit(cm, address, message, nullptr);
}

void cm_send_until_answered(struct cm_id *id, const struct cm_message *message, enum connection_state state)
{
    struct cm_connection *connection = &id->connection;

    cm_enter(id, state);
    connection->request.timeout_ns = connection->timeout_ns;
    connection->request.retries = connection->max_retries;
    transmit(id->cm, &connection->address, message, &connection->request);
}

void cm_send_dreq(struct cm_id *id)
{
    struct cm_message request = cm_message_for(id, UMAD_CM_ATTR_DREQ);

    request.tid = be64toh(mad_new_tid(&id->cm->agent));
    request.qpn = id->connection.remote_qpn.number;
    cm_send_until_answered(id, &request, CONNECTION_DREQ_SENT);
    cm_publish(id);
}

void cm_send_mra(struct cm_id *id, enum cm_subject subject)
{
    struct cm_message message = cm_message_for(id, UMAD_CM_ATTR_MRA);

    message.subject = subject;
    message.service_time = MRA_SERVICE_TIME;
    cm_send(id->cm, &id->connection.address, &message);
}
