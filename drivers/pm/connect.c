/*
 * Connections, made on first use. The file gives only addresses, so QP numbers travel in management datagrams
 * of a vendor's class. There is one message, the hello: "here is my QP, and this is the QP of yours that it
 * is connected to". A peer is ready once its hello names our QP. Either side may start, or both at once, and
 * a hello with a new QP replaces the old connection. It also says how many messages have arrived, so the next
 * connection goes on where the last one stopped.
 */
#include "drivers/pm/private.h"

#include <stdlib.h>

enum {
    /* The class tells apart the nodes on one port, and the method their channels. */
    FIRST_CLASS = 0x40,
    FIRST_METHOD = 0x10,
    CLASS_VERSION = 1,
    HELLO_ATTRIBUTE = 0x504d,
    PSN_MASK = 0xffffff,
    FIRST_TIMEOUT_MS = 10,
    MAX_DOUBLINGS = 5,
    /* For a peer that we have nothing to send to. */
    UNWANTED_TRIES = 8,
};

enum hello_flag {
    HELLO_WANTS_ANSWER = 1,
    HELLO_FAILED = 2,
};

struct hello {
    __be64 session, your_session, ticket, your_ticket;
    __be32 qpn, received;
    __be16 from, to;
    uint8_t mtu, flags;
};

static struct hello *hello_in(union hal_mad *mad)
{
    return (void *)((struct umad_vendor_packet *)(void *)&mad->packet)->data;
}

int listen_for_hellos(pmContext *context)
{
    struct hal_mad_class hellos = {FIRST_CLASS + context->device->self->slot, CLASS_VERSION, UMAD_OPENIB_OUI};
    unsigned method = FIRST_METHOD + (unsigned)context->channel;

    hellos.methods[method / 64] = UINT64_C(1) << method % 64;
    context->agent = hal_mad_register(context->mads, &hellos);
    if (context->agent == -EINVAL)
        return fail(EBUSY, "channel %d of node %d is taken", context->channel,
                    context->device->self->entry.number);
    return check_hal(context->agent, "register for management datagrams");
}

static struct hal_address address_of(const pmContext *context, const struct peer *peer)
{
    struct hal_address address = peer->node->address;

    address.gid_index = context->device->gid_index;
    return address;
}

/* Nothing answers a hello as a response would, so one with a timeout comes back then. That is our timer. */
static int send_hello(pmContext *context, struct peer *peer)
{
    union hal_mad mad = {
        .packet.mad_hdr = {UMAD_BASE_VERSION, FIRST_CLASS + peer->node->slot, CLASS_VERSION,
                           FIRST_METHOD + context->channel, .attr_id = htobe16(HELLO_ATTRIBUTE),
                           .tid = htobe64(node_place(context, peer->node) << 16 | ++context->hello_serial)}};
    const struct hal_address address = address_of(context, peer);
    bool wants_answer = !peer->is_ready && !peer->stream.has_failed;

    memcpy(((struct umad_vendor_packet *)(void *)&mad.packet)->oui,
           (uint8_t[]){UMAD_OPENIB_OUI >> 16, UMAD_OPENIB_OUI >> 8 & 0xff, UMAD_OPENIB_OUI & 0xff}, 3);
    *hello_in(&mad) = (struct hello){.session = htobe64(context->session),
                                     .your_session = htobe64(peer->stream.session),
                                     .ticket = htobe64(peer->ticket),
                                     .your_ticket = htobe64(peer->remote_ticket),
                                     .qpn = htobe32(peer->qp ? hal_qp_number(peer->qp) : 0),
                                     .received = htobe32(peer->stream.received),
                                     .from = htobe16((uint16_t)context->device->self->entry.number),
                                     .to = htobe16((uint16_t)peer->node->entry.number),
                                     .mtu = context->device->port_info.mtu,
                                     .flags = (wants_answer ? HELLO_WANTS_ANSWER : 0) |
                                              (peer->stream.has_failed ? HELLO_FAILED : 0)};
    mad.header = (ib_user_mad_t){.agent_id = (uint32_t)context->agent};
    if (wants_answer && !peer->hello_is_timed)
        mad.header.timeout_ms = FIRST_TIMEOUT_MS
                                << (peer->hellos_unanswered < MAX_DOUBLINGS ? peer->hellos_unanswered
                                                                            : MAX_DOUBLINGS);
    hal_mad_address(&mad.header, &address);
    int error = hal_mad_send(context->mads, &mad.header, HAL_MAD_BYTES);
    if (error)
        return fail_at(EHOSTUNREACH, &context->device->config, peer->node->entry.line,
                       "cannot send to %s: %s", peer->node->entry.address, strerror(-error));
    peer->hello_is_timed |= mad.header.timeout_ms != 0;
    return 0;
}

struct peer *peer_get(pmContext *context, const struct node *node)
{
    struct peer **peer = &context->peers[node_place(context, node)];

    if (!*peer && (*peer = calloc(1, sizeof(**peer))))
        (*peer)->node = node;
    return *peer;
}

static int create_qp(pmContext *context, struct peer *peer)
{
    struct hal_qp_spec spec = {context->cq, context->srq, 2 * PEER_WINDOW, PEER_RECEIVE_BUFFERS,
                               context->device->port};
    struct hal_qp *qp;

    if (peer->qp)
        return 0;
    int error =
        context->srq || peer->pool ? 0 : pool_create(context, peer, PEER_RECEIVE_BUFFERS, &peer->pool);
    if (error || (error = check_hal(hal_qp_create(context->device->hca, &spec, &qp), "create a QP")))
        return error;
    peer->qp = qp;
    peer->ticket = random_id();
    peer->hellos_unanswered = 0;
    if (peer->pool)
        pool_post(context, peer->pool);
    return 0;
}

int peer_greet(pmContext *context, struct peer *peer)
{
    int error = create_qp(context, peer);

    return error ? error : send_hello(context, peer);
}

/* Afterwards the counts of messages are final: all that the peer saw acknowledged is in the inbox. */
void peer_disconnect(pmContext *context, struct peer *peer)
{
    if (!peer->qp)
        return;
    hal_qp_break(peer->qp);
    while (take_completions(context) > 0)
        ;
    hal_qp_destroy(peer->qp);
    for (enum remote_kind kind = 0; kind < REMOTE_KINDS; kind++)
        while (peer->remote_pending[kind])
            finish_remote(context, peer, kind, IBV_WC_WR_FLUSH_ERR);
    peer->qp = nullptr;
    peer->generation++;
    peer->ticket = peer->remote_ticket = 0;
    peer->is_ready = peer->is_broken = false;
}

static void drop_messages(pmContext *context, struct peer *peer)
{
    peer_disconnect(context, peer);
    if (peer->stream.queued != peer->stream.delivered)
        context->lost_to = peer->node;
    retire_messages(context, peer, peer->stream.queued - peer->stream.delivered);
}

static void fail_peer(pmContext *context, struct peer *peer)
{
    drop_messages(context, peer);
    peer->stream.has_failed = true;
}

int report_failed_peer(const struct node *node)
{
    return fail(EPIPE, "node %d (%.64s) stopped answering or started afresh, and messages may be lost",
                node->entry.number, node->entry.hostname);
}

static bool is_needed(const struct peer *peer)
{
    return peer->is_wanted || peer->stream.queued != peer->stream.delivered;
}

/* With checkpoints a silent peer may only be between two processes, so its messages are kept. */
void mend_broken_peers(pmContext *context)
{
    context->has_broken_peer = false;
    for (int i = 0; i < context->device->config.node_count; i++) {
        struct peer *peer = context->peers[i];

        if (!peer || !peer->is_broken)
            continue;
        if (peer->cause == IBV_WC_RETRY_EXC_ERR && !context->device->config.checkpoints) {
            fail_peer(context, peer);
            continue;
        }
        peer_disconnect(context, peer);
        if (is_needed(peer) && peer_greet(context, peer) && !context->device->config.checkpoints)
            fail_peer(context, peer);
    }
}

void peer_mark_ready(pmContext *context, struct peer *peer)
{
    peer->is_ready = true;
    peer->is_wanted = false;
    peer->posted = peer->stream.delivered;
    context->statistics.connections++;
    post_messages(context, peer);
}

static int connect_qp(pmContext *context, struct peer *peer, const struct hello *hello)
{
    const pmDevice *device = context->device;
    struct hal_connection connection = {address_of(context, peer),
                                        device->port,
                                        hello->mtu < device->port_info.mtu ? hello->mtu
                                                                           : device->port_info.mtu,
                                        be32toh(hello->qpn),
                                        be64toh(hello->ticket) & PSN_MASK,
                                        peer->ticket & PSN_MASK};
    uint32_t arrived = be64toh(hello->your_session) == context->session ? be32toh(hello->received) : 0;
    struct stream *stream = &peer->stream;

    /* One of us has gone back to a checkpoint that the other has since run past. */
    if (arrived - stream->delivered > stream->queued - stream->delivered) {
        fail_peer(context, peer);
        return 0;
    }
    retire_messages(context, peer, arrived - stream->delivered);
    int error = hal_qp_connect(peer->qp, &connection);
    if (error)
        peer_disconnect(context, peer);
    else
        peer->remote_ticket = be64toh(hello->ticket);
    return error;
}

static void handle_hello(pmContext *context, struct peer *peer, const struct hello *hello)
{
    uint64_t session = be64toh(hello->session), ticket = be64toh(hello->ticket);
    uint64_t ours = be64toh(hello->your_ticket);

    if (session != peer->stream.session) {
        if (peer->stream.session)
            drop_messages(context, peer);
        peer->stream = (struct stream){session};
    }
    if (hello->flags & HELLO_FAILED) {
        if (be64toh(hello->your_session) == context->session)
            fail_peer(context, peer);
        return;
    }
    if (peer->remote_ticket && peer->remote_ticket != ticket)
        peer_disconnect(context, peer);
    if (!peer->stream.has_failed && create_qp(context, peer))
        return;
    /* A QP that is connected to an earlier one of ours is no use. Our answer makes the peer replace it. */
    bool is_current = !ours || ours == peer->ticket;
    if (peer->qp && is_current && !peer->remote_ticket && connect_qp(context, peer, hello))
        return;
    if (peer->remote_ticket && ours == peer->ticket && !peer->is_ready)
        peer_mark_ready(context, peer);
    if (hello->flags & HELLO_WANTS_ANSWER || !peer->is_ready)
        send_hello(context, peer);
}

static void handle_timeout(pmContext *context, uint32_t place)
{
    struct peer *peer =
        place < (uint32_t)context->device->config.node_count ? context->peers[place] : nullptr;

    if (!peer)
        return;
    peer->hello_is_timed = false;
    if (peer->qp && !peer->is_ready && (++peer->hellos_unanswered < UNWANTED_TRIES || is_needed(peer)))
        send_hello(context, peer);
}

void handle_hellos(pmContext *context)
{
    union hal_mad mad;

    for (size_t bytes = HAL_MAD_BYTES; !hal_mad_receive(context->mads, &mad.header, &bytes);
         bytes = HAL_MAD_BYTES) {
        const struct hello *hello = hello_in(&mad);

        if (context->channel == NO_CHANNEL || mad.packet.mad_hdr.method != FIRST_METHOD + context->channel)
            continue;
        if (mad.header.status) {
            handle_timeout(context, (uint32_t)be64toh(mad.packet.mad_hdr.tid) >> 16);
            continue;
        }
        if (be16toh(mad.packet.mad_hdr.attr_id) != HELLO_ATTRIBUTE || !hello->session ||
            be16toh(hello->to) != context->device->self->entry.number)
            continue;
        const struct node *node = config_find(&context->device->config, be16toh(hello->from));
        struct peer *peer = node ? peer_get(context, node) : nullptr;
        if (peer)
            handle_hello(context, peer, hello);
    }
}

static int start_connecting(pmContext *context, struct peer *peer)
{
    /* A manager that does not answer is no reason to stop. */
    if (!peer->is_checked && pmCheckNode(context->device, peer->node->entry.number) == EHOSTUNREACH)
        return EHOSTUNREACH;
    peer->is_checked = peer->is_wanted = true;
    return peer->qp && peer->hello_is_timed ? 0 : peer_greet(context, peer);
}

int peer_reach(pmContext *context, int rank, struct peer **reached)
{
    const struct node *node;
    int error = find_rank(context, rank, &node);

    if (error)
        return error;
    struct peer *peer = *reached = peer_get(context, node);
    if (!peer)
        return check_hal(-ENOMEM, "add a peer");
    if (peer->is_ready)
        return 0;
    if (context->channel == NO_CHANNEL)
        return fail(EINVAL, "the context is bound to no channel");
    if (peer->stream.has_failed)
        return report_failed_peer(node);
    error = start_connecting(context, peer);
    return error ? error : ENOBUFS;
}
