/* The packet path's edge: each port's turn-taking among its QPs, and the packets that come and go. */
#include "emu/hca/qp.h"
#include "fabric/fault/faults.h"

/* Then other events get a turn. */
enum {
    PACKETS_PER_TURN = 64
};

enum {
    QPN_MULTICAST = 0xffffff
};

struct port_sender {
    struct hca *hca;
    uint32_t port;
    struct timer timer;
    unsigned waiting_levels; /* A bit for each queue that may have a QP in it. */
    GQueue ready[SERVICE_LEVELS];
};

/* A UD QP waits on the service level of its next datagram. */
static uint8_t service_level_of(const struct hca_qp *qp)
{
    const struct work *work = qp->sending.cursor;

    return (work ? work->plan.address : &qp->shared->address)->sl % SERVICE_LEVELS;
}

static void enqueue(struct port_sender *sender, struct hca_qp *qp)
{
    if (qp->ready_queue)
        return;
    qp->ready_queue = &sender->ready[service_level_of(qp)];
    g_queue_push_tail_link(qp->ready_queue, &qp->ready_link);
    sender->waiting_levels |= 1U << service_level_of(qp);
}

void wire_unschedule(struct hca_qp *qp)
{
    if (qp->ready_queue)
        g_queue_unlink(qp->ready_queue, &qp->ready_link);
    qp->ready_queue = nullptr;
}

/* Gives one QP of each service level a turn. Returns whether any had one. */
static bool send_round(struct port_sender *sender)
{
    bool any = false;

    for (unsigned levels = sender->waiting_levels; levels; levels &= levels - 1) {
        unsigned sl = (unsigned)__builtin_ctz(levels);
        struct hca_qp *qp = g_queue_peek_head(&sender->ready[sl]);

        if (!qp) {
            sender->waiting_levels &= ~(1U << sl);
        } else if (fabric_can_send(sender->hca->emu->fabric, sender->port, (uint8_t)sl)) {
            any = true;
            wire_unschedule(qp);
            /* Responses and requests take turns, so that neither a long read nor a long write starves the
             * other. */
            bool responded = receiver_send_packet(qp);
            if (sender_send_packet(qp) || responded)
                enqueue(sender, qp);
        }
    }
    return any;
}

static void send_packets(struct timer *timer)
{
    struct port_sender *sender = container_of(timer, struct port_sender, timer);

    for (unsigned rounds = 0; rounds < PACKETS_PER_TURN; rounds++)
        if (!send_round(sender))
            return;
    timer_start(sender->hca->emu->clock, timer, 0);
}

static void wake(struct port_sender *sender)
{
    if (sender && sender->waiting_levels && !timer_running(&sender->timer))
        timer_start(sender->hca->emu->clock, &sender->timer, 0);
}

void wire_schedule(struct hca_qp *qp)
{
    uint32_t port = qp->shared->address.port;
    struct port_sender **sender = &qp->hca->senders[port];

    if (qp->ready_queue)
        return;
    if (!*sender) {
        *sender = g_new(struct port_sender, 1);
        **sender = (struct port_sender){qp->hca, port, {send_packets}};
    }
    enqueue(*sender, qp);
    wake(*sender);
}

static void on_writable(struct endpoint *endpoint, uint32_t port)
{
    wake(container_of(endpoint, struct hca, endpoint)->senders[port]);
}

struct packet *wire_packet(struct hca_qp *qp, const struct headers *headers, const struct spans *payload,
                           uint32_t bytes, enum copy_result *result)
{
    struct packet *packet = packet_new(bytes, bytes && payload->process != PROCESS_NONE);
    struct spans into;

    packet->headers = *headers;
    wire_payload(packet, &into);
    *result =
        packet->payload ? txn_copy(&qp->hca->executor, &into, payload, bytes, false, &(size_t){}) : COPY_DONE;
    if (*result == COPY_DONE)
        return packet;
    packet_free(packet);
    return nullptr;
}

void wire_payload(const struct packet *packet, struct spans *payload)
{
    spans_of(payload, packet->payload ? PROCESS_HERE : PROCESS_NONE, packet->payload, packet->payload_bytes);
}

/* The QP whose request this packet is, or answers. */
static struct hca_qp *requester_of(struct hca *hca, const struct packet *packet)
{
    const struct headers *headers = &packet->headers;
    bool is_response = operation_traits(headers->operation) & OP_IS_RESPONSE;
    struct hca_qp *qp = hca_find_qp(hca, is_response ? headers->dest_qp : headers->src_qp);

    if (!qp || !qp->sending.on_wire)
        return nullptr;
    return (is_response ? qp->shared->dest_qp == headers->src_qp
                        : qp->shared->address.port == packet->source_port)
               ? qp
               : nullptr;
}

void wire_note_cause(struct hca *hca, const struct packet *packet, bool lost, const char *cause)
{
    struct hca_qp *qp = requester_of(hca, packet);

    if (!qp)
        return;
    qp->sending.lost_packets += lost;
    char **note = lost ? &qp->sending.loss : &qp->sending.refusal;
    if (g_strcmp0(*note, cause) != 0) {
        g_free(*note);
        *note = g_strdup(cause);
    }
}

void wire_discard(struct hca *hca, uint32_t port, const struct packet *packet, const char *why)
{
    const struct topology *topology = hca->emu->topology;
    g_autofree char *name = topology_port_name(topology, port);
    g_autofree char *cause = g_strdup_printf("%s, where %s", name, why);

    journal_add(hca->emu->journal, JOURNAL_DROP, topology->nodes[topology->ports[port].node].host, 0,
                "packet discarded at %s", cause);
    wire_note_cause(hca, packet, true, cause);
}

bool wire_counts_in_flight(const struct headers *headers)
{
    return headers->transport != TRANSPORT_RC && !headers->crossed_trunk && headers->dest_qp > 1 &&
           headers->dest_qp != QPN_MULTICAST;
}

static void end_flight(struct hca *hca, const struct packet *packet)
{
    struct hca_qp *qp = wire_counts_in_flight(&packet->headers) ? requester_of(hca, packet) : nullptr;

    if (qp)
        sender_packet_ended(qp);
}

static void on_lost(struct endpoint *endpoint, const struct packet *packet, const char *cause)
{
    struct hca *hca = container_of(endpoint, struct hca, endpoint);

    wire_note_cause(hca, packet, true, cause);
    end_flight(hca, packet);
}

static void on_delayed(struct endpoint *endpoint, const struct packet *packet, uint32_t port,
                       const struct fault *fault)
{
    struct hca_qp *qp = requester_of(container_of(endpoint, struct hca, endpoint), packet);

    if (qp && (!qp->sending.delay || fault->spec.delay_ns > qp->sending.delay->spec.delay_ns)) {
        qp->sending.delay = fault;
        qp->sending.delay_port = port;
    }
}

static void on_left(struct endpoint *endpoint, const struct packet *packet)
{
    end_flight(container_of(endpoint, struct hca, endpoint), packet);
}

static void receive_multicast(struct hca *hca, uint32_t port, const struct packet *packet)
{
    const struct headers *headers = &packet->headers;
    GPtrArray *members = headers->has_grh ? multicast_members(hca, fabric_port(hca->tables.arena, port)->node,
                                                              headers->grh.dgid)
                                          : nullptr;

    for (unsigned i = 0; members && i < members->len; i++) {
        struct hca_qp *qp = members->pdata[i];
        bool own = packet->source_port == port && headers->src_qp == qp->shared->qpn;

        if (qp->shared->address.port == port &&
            !(own && hca->tables.qp_flags[qp->object.handle].blocks_own_multicast))
            receiver_receive(qp, packet);
    }
}

/* A peer that has migrated shows it by the path that its packets take. */
static void follow_migration(struct hca_qp *qp, uint32_t port, const struct headers *headers)
{
    const struct ibv_ah_attr *alternate = &qp->attr.alt_ah_attr;
    const struct address *primary = &qp->shared->address;

    if (qp->attr.path_mig_state != IBV_MIG_ARMED || hca_port(qp->object.context, alternate->port_num) != port)
        return;
    bool by_gid = alternate->is_global && headers->has_grh &&
                  memcmp(alternate->grh.dgid.raw, headers->grh.sgid, sizeof(headers->grh.sgid)) == 0 &&
                  memcmp(primary->grh.dgid, headers->grh.sgid, sizeof(headers->grh.sgid)) != 0;
    if (port != primary->port || by_gid ||
        (headers->slid == alternate->dlid && headers->slid != primary->dlid))
        qp_migrate(qp);
}

static void receive_unicast(struct hca *hca, uint32_t port, const struct packet *packet)
{
    struct hca_qp *qp = hca_find_qp(hca, packet->headers.dest_qp);
    char text[CAUSE_BYTES];

    if (qp)
        follow_migration(qp, port, &packet->headers);
    if (!qp || qp->shared->address.port != port)
        wire_discard(hca, port, packet,
                     refusal_text(&(struct refusal){"QP", packet->headers.dest_qp, "does not exist"}, text));
    else if (operation_traits(packet->headers.operation) & OP_IS_RESPONSE)
        completer_receive(qp, packet);
    else
        receiver_receive(qp, packet);
}

static void receive_train(struct hca *hca, uint32_t port, struct packet *train)
{
    struct hca_qp *qp = train->next ? hca_find_qp(hca, train->headers.dest_qp) : nullptr;
    bool accepted = qp && qp->shared->address.port == port && qp->attr.path_mig_state != IBV_MIG_ARMED &&
                    receiver_accept_train(qp, train);

    for (const struct packet *packet = train; packet; packet = packet->next) {
        if (packet->headers.dest_qp == QPN_MULTICAST)
            receive_multicast(hca, port, packet);
        else if (!accepted)
            receive_unicast(hca, port, packet);
        end_flight(hca, packet);
    }
    train_free(train);
}

static void end_train(struct timer *timer)
{
    struct hca *hca = container_of(timer, struct hca, arriving.timer);

    timer_stop(hca->emu->clock, timer);
    hca->arriving.packets = 0;
    receive_train(hca, hca->arriving.port, g_steal_pointer(&hca->arriving.first));
}

static void on_receive(struct endpoint *endpoint, uint32_t port, struct packet *packet)
{
    struct hca *hca = container_of(endpoint, struct hca, endpoint);
    struct arriving_train *train = &hca->arriving;

    packet->next = nullptr;
    if (hca->emu->options.fabric.timed) {
        receive_train(hca, port, packet);
        return;
    }
    if (train->first && (port != train->port || !train_takes(train->last, packet)))
        end_train(&train->timer);
    *(train->first ? &train->last->next : &train->first) = packet;
    train->last = packet;
    train->port = port;
    if (++train->packets == TRAIN_PACKETS || !train_may_go_on(packet))
        end_train(&train->timer);
    else if (train->packets == 1)
        timer_start(hca->emu->clock, &train->timer, 0);
}

static void on_expect(struct endpoint *endpoint, const struct packet *packet, unsigned round)
{
    const struct hca *hca = container_of(endpoint, struct hca, endpoint);
    uint32_t slot = packet->headers.dest_qp % QP_SLOTS;
    const struct qp *shared = &hca->tables.qps[slot];

    if (slot >= hca->qps.used->len)
        return;
    if (round == 0) {
        __builtin_prefetch(shared);
        __builtin_prefetch(&shared->pkey_index);
        __builtin_prefetch(&shared->address.port);
        __builtin_prefetch(slots_at(&hca->qps, slot));
        return;
    }
    const struct hca_qp *qp = slots_at(&hca->qps, slot)->object;
    if (!qp)
        return;
    __builtin_prefetch(guard_at(hca->tables.arena, shared->responder));
    __builtin_prefetch(guard_at(hca->tables.arena, shared->responder + 1));
    __builtin_prefetch(&qp->shared);
    __builtin_prefetch(&qp->attr.path_mig_state);
    __builtin_prefetch(&qp->responding.nak_sent);
    __builtin_prefetch(key_slot(&hca->tables, packet->headers.rkey));
}

void wire_init(struct hca *hca)
{
    hca->senders = g_new0(struct port_sender *, hca->emu->topology->port_count);
    hca->endpoint = (struct endpoint){on_receive, on_lost, on_writable, on_expect, on_left, on_delayed};
    hca->arriving.timer.fire = end_train;
    fabric_attach(hca->emu->fabric, ENDPOINT_DATA, &hca->endpoint);
}

void wire_clear(struct hca *hca)
{
    timer_stop(hca->emu->clock, &hca->arriving.timer);
    train_free(hca->arriving.first);
    for (uint32_t port = 0; port < hca->emu->topology->port_count; port++) {
        if (hca->senders[port])
            timer_stop(hca->emu->clock, &hca->senders[port]->timer);
        g_free(hca->senders[port]);
    }
    g_free(hca->senders);
}
