/* A context's life: its queues, its names for nodes, and its channel. */
#include "drivers/pm/private.h"

#include <stdlib.h>
#include <sys/random.h>

/* How long closing waits for messages that are on their way. */
static const uint64_t LINGER_NS = 2000000000;

uint64_t random_id(void)
{
    uint64_t id = 0;

    while (getrandom(&id, sizeof(id), 0) != sizeof(id) || !id)
        ;
    return id;
}

static void disconnect_all(pmContext *context)
{
    for (int i = 0; i < context->device->config.node_count; i++)
        if (context->peers[i])
            peer_disconnect(context, context->peers[i]);
}

/* Peers and their pools stay, since a completion that is still to come may name them. */
void forget_messages(pmContext *context)
{
    disconnect_all(context);
    for (int i = 0; i < context->device->config.node_count; i++)
        if (context->peers[i])
            context->peers[i]->stream = (struct stream){};
    if (context->current)
        pmReleaseReceiveBuffer(context);
    for (struct slot *slot; (slot = STAILQ_FIRST(&context->inbox)); slot_recycle(context, slot))
        STAILQ_REMOVE_HEAD(&context->inbox, link);
    for (context->free_count = 0; context->free_count < SEND_BUFFERS; context->free_count++)
        context->free_buffers[context->free_count] = SEND_BUFFERS - 1 - context->free_count;
    memset(context->references, 0, sizeof(context->references));
    memset(context->remote_failure, 0, sizeof(context->remote_failure));
    context->undelivered = 0;
    context->draft_peer_count = 0;
    context->lost_to = nullptr;
    context->session = random_id();
}

static void destroy(pmContext *context)
{
    if (context->peers)
        forget_messages(context);
    unpin_all(context);
    if (context->srq)
        hal_srq_destroy(context->srq);
    for (int i = 0; context->peers && i < context->device->config.node_count; i++) {
        if (context->peers[i])
            pool_destroy(context, context->peers[i]->pool);
        free(context->peers[i]);
    }
    pool_destroy(context, context->shared_pool);
    free_buffers(context, context->send_memory, &context->send_region);
    if (context->cq)
        hal_cq_destroy(context->cq);
    if (context->mads)
        hal_mad_close(context->mads);
    free(context->peers);
    free(context->draft_peers);
    free(context->ranks);
    free(context);
}

static int create_queues(pmContext *context)
{
    const pmDevice *device = context->device;
    bool is_shared = device->config.shares_receive_queue;
    unsigned receives =
        is_shared ? SHARED_RECEIVE_BUFFERS : (unsigned)device->config.node_count * PEER_RECEIVE_BUFFERS;
    struct hal_cq *cq;
    struct hal_srq *srq;
    int error = check_hal(hal_cq_create(device->hca, MAX_POSTED + receives, &cq), "create a CQ");

    if (error)
        return error;
    context->cq = cq;
    if (!is_shared || (error = check_hal(hal_srq_create(device->hca, receives, &srq), "create an SRQ")))
        return error;
    context->srq = srq;
    if (!(error = pool_create(context, nullptr, receives, &context->shared_pool)))
        pool_post(context, context->shared_pool);
    return error;
}

static int set_up(pmContext *context)
{
    const pmDevice *device = context->device;

    context->peers = calloc((size_t)device->config.node_count, sizeof(struct peer *));
    context->draft_peers = calloc((size_t)device->config.node_count, sizeof(struct peer *));
    if (!context->peers || !context->draft_peers)
        return check_hal(-ENOMEM, "open a context");
    forget_messages(context);
    int error =
        check_hal(hal_mad_open(device->hca, device->port, &context->mads), "open the port's umad device");
    if (!error)
        error = allocate_buffers(context, SEND_BUFFERS, &context->send_memory, &context->send_region);
    return error ? error : create_queues(context);
}

int pmOpenContext(pmDevice *device, int number, pmContext **opened)
{
    if (number < 0 || number >= MAX_CONTEXTS)
        return fail(EINVAL, "contexts have the numbers 0 to %d, not %d", MAX_CONTEXTS - 1, number);
    if (device->open_contexts >> number & 1)
        return fail(EBUSY, "context %d is open already", number);
    pmContext *context = malloc(sizeof(*context));
    if (!context)
        return check_hal(-ENOMEM, "open a context");
    *context = (pmContext){device, number, NO_CHANNEL, .may_send = true, .may_receive = true};
    STAILQ_INIT(&context->inbox);
    int error = set_up(context);
    if (error) {
        destroy(context);
        return error;
    }
    device->open_contexts |= UINT64_C(1) << number;
    *opened = context;
    return PM_SUCCESS;
}

int pmCloseContext(pmContext *context)
{
    pmDevice *own_device = context->owns_device ? context->device : nullptr;

    for (uint64_t start_ns = hal_now_ns();
         context->channel != NO_CHANNEL && context->undelivered && hal_now_ns() - start_ns < LINGER_NS;)
        progress(context);
    context->device->open_contexts &= ~(UINT64_C(1) << context->number);
    destroy(context);
    return own_device ? pmCloseDevice(own_device) : PM_SUCCESS;
}

int pmResetContext(pmContext *context)
{
    forget_messages(context);
    return PM_SUCCESS;
}

int pmBindChannel(pmContext *context, int channel)
{
    if (channel < 0 || channel >= PM_MAX_CHANNELS)
        return fail(EINVAL, "channels have the numbers 0 to %d, not %d", PM_MAX_CHANNELS - 1, channel);
    if (context->channel != NO_CHANNEL)
        return fail(EBUSY, "the context is bound to channel %d", context->channel);
    context->channel = channel;
    int error = listen_for_hellos(context);
    if (error) {
        context->channel = NO_CHANNEL;
        return error;
    }
    /* Those who knew us before need not wait until their old connections time out. */
    for (int i = 0; i < context->device->config.node_count; i++) {
        struct peer *peer = context->peers[i];

        if (peer)
            peer->hello_is_timed = false;
        if (peer && peer->stream.session && !peer->stream.has_failed)
            peer_greet(context, peer);
    }
    hal_announce_ready();
    return PM_SUCCESS;
}

int pmUnbindChannel(pmContext *context)
{
    if (context->channel == NO_CHANNEL)
        return fail(EINVAL, "the context is bound to no channel");
    disconnect_all(context);
    hal_mad_unregister(context->mads, context->agent);
    context->channel = NO_CHANNEL;
    return PM_SUCCESS;
}

int find_rank(const pmContext *context, int rank, const struct node **node)
{
    int number = !context->ranks ? rank : rank >= 0 && rank < context->rank_count ? context->ranks[rank] : -1;

    *node = config_find(&context->device->config, number);
    return *node ? 0 : fail(EINVAL, "there is no node %d", rank);
}

int pmAssociateNodes(pmContext *context, const int *nodes, int count)
{
    const struct config *config = &context->device->config;

    if (count < 1)
        return fail(EINVAL, "a context needs at least one node");
    for (int i = 0; i < count; i++)
        if (!config_find(config, nodes[i]))
            return fail(EINVAL, "%s: has no node %d", config->path, nodes[i]);
    int *ranks = reallocarray(context->ranks, (size_t)count, sizeof(*ranks));
    if (!ranks)
        return check_hal(-ENOMEM, "associate nodes");
    context->ranks = memcpy(ranks, nodes, (size_t)count * sizeof(*ranks));
    context->rank_count = count;
    return PM_SUCCESS;
}

int pmGetSelf(pmContext *context, int *node)
{
    *node = context->device->self->entry.number;
    if (!context->ranks)
        return PM_SUCCESS;
    for (int rank = 0; rank < context->rank_count; rank++) {
        if (context->ranks[rank] == *node) {
            *node = rank;
            return PM_SUCCESS;
        }
    }
    return fail(EINVAL, "this node is not among those of the context");
}

int pmGetMtu(pmContext *context, int node, size_t *bytes)
{
    const struct node *found;

    *bytes = PM_MTU;
    return node == PM_NODE_ANY ? PM_SUCCESS : find_rank(context, node, &found);
}

int pmControlSend(pmContext *context, int enable)
{
    context->may_send = enable;
    return PM_SUCCESS;
}

int pmControlReceive(pmContext *context, int enable)
{
    context->may_receive = enable;
    return PM_SUCCESS;
}

int pmGetStatistics(pmContext *context, pmStatistics *statistics)
{
    *statistics = context->statistics;
    return PM_SUCCESS;
}
