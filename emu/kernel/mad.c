#include "emu/kernel/mad_private.h"

#include <errno.h>

/* Linux's limits. */
enum {
    CLASS_VERSION_LIMIT = 0x83,
    CLASS_LIMIT = 0x50
};
#define RMPP_ACK_TIMEOUT_NS (2 * NS_PER_S)

static GPtrArray *agents_on(const struct mad_layer *layer, uint32_t port)
{
    return g_hash_table_lookup(layer->agents_by_port, GUINT_TO_POINTER(port));
}

static bool registration_valid(const struct mad_agent *agent)
{
    if (!agent->mgmt_class)
        return true;
    return agent->receive && agent->class_version < CLASS_VERSION_LIMIT &&
           (agent->mgmt_class < CLASS_LIMIT || agent->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE) &&
           (agent->oui || !mad_class_has_oui(agent->mgmt_class)) &&
           (!agent->rmpp || mad_class_has_rmpp(agent->mgmt_class));
}

/* The agent on `port` that takes any of the requests that `wanted` does. */
static struct mad_agent *find_taker(const struct mad_layer *layer, uint32_t port,
                                    const struct mad_agent *wanted)
{
    GPtrArray *agents = agents_on(layer, port);

    for (unsigned i = 0; agents && wanted->mgmt_class && i < agents->len; i++) {
        struct mad_agent *agent = agents->pdata[i];
        if (agent->mgmt_class == wanted->mgmt_class && agent->class_version == wanted->class_version &&
            (agent->oui == wanted->oui || !mad_class_has_oui(agent->mgmt_class)) &&
            (agent->methods[0] & wanted->methods[0] || agent->methods[1] & wanted->methods[1]))
            return agent;
    }
    return nullptr;
}

int mad_register(struct emu *emu, struct mad_agent *agent)
{
    struct mad_layer *layer = emu->mad;

    if (!registration_valid(agent) || find_taker(layer, agent->port, agent))
        return -EINVAL;
    agent->layer = layer;
    agent->id = ++layer->last_agent_id;
    g_queue_init(&agent->transfers);
    g_hash_table_insert(layer->agents_by_id, GUINT_TO_POINTER(agent->id), agent);
    if (!agents_on(layer, agent->port))
        g_hash_table_insert(layer->agents_by_port, GUINT_TO_POINTER(agent->port), g_ptr_array_new());
    g_ptr_array_add(agents_on(layer, agent->port), agent);
    return 0;
}

static void transfer_free(struct mad_transfer *transfer)
{
    if (transfer->request)
        transfer->request->transfer = nullptr;
    timer_stop(transfer->agent->layer->emu->clock, &transfer->timer);
    g_queue_unlink(&transfer->agent->transfers, &transfer->link);
    g_free(transfer);
}

void mad_unregister(struct mad_agent *agent)
{
    for (GList *link = agent->transfers.head, *next; link; link = next) {
        next = link->next;
        transfer_free(link->data);
    }
    g_hash_table_remove(agent->layer->agents_by_id, GUINT_TO_POINTER(agent->id));
    g_ptr_array_remove(agents_on(agent->layer, agent->port), agent);
    agent->layer = nullptr;
}

__be64 mad_new_tid(struct mad_agent *agent)
{
    return mad_tid(agent->id, htobe64(++agent->layer->last_tid));
}

void transfer_finish(struct mad_transfer *transfer, const struct mad *response)
{
    struct mad_request *request = transfer->request;

    transfer_free(transfer);
    if (request && request->done)
        request->done(request, response);
}

void transfer_wait(struct mad_transfer *transfer)
{
    uint64_t timeout_ns = transfer->timeout_ns;

    if (transfer->last_acked < transfer->segment_count && (!timeout_ns || timeout_ns > RMPP_ACK_TIMEOUT_NS))
        timeout_ns = RMPP_ACK_TIMEOUT_NS;
    timer_start(transfer->agent->layer->emu->clock, &transfer->timer, timeout_ns);
}

static void on_timeout(struct timer *timer)
{
    struct mad_transfer *transfer = container_of(timer, struct mad_transfer, timer);

    if (!transfer->retries_left) {
        transfer_finish(transfer, nullptr);
        return;
    }
    transfer->retries_left--;
    if (transfer->segment_count)
        rmpp_resend(transfer);
    else
        agents_send(transfer->agent->layer->emu->agents, &transfer->address, transfer->data);
    transfer_wait(transfer);
}

int mad_send(struct mad_agent *agent, const struct mad *mad, struct mad_request *request)
{
    struct emu *emu = agent->layer->emu;
    struct umad_packet first = {};

    if (request)
        mad_cancel(request);
    memcpy(&first, mad->data, MIN(mad->bytes, MAD_BYTES));
    bool segmented = agent->rmpp && mad_rmpp_active(&first);
    if (mad->bytes < mad_header_bytes(first.mad_hdr.mgmt_class) || (!segmented && mad->bytes > MAD_BYTES) ||
        !mad_can_leave(&emu->arena, &mad->address, &first))
        return -EINVAL;
    if (!segmented)
        agents_send(emu->agents, &mad->address, &first);
    if (!segmented && !request)
        return 0;

    struct mad_transfer *transfer = g_malloc0(sizeof(*transfer) + MAX(mad->bytes, MAD_BYTES));
    *transfer = (struct mad_transfer){.link.data = transfer,
                                      .agent = agent,
                                      .request = request,
                                      .timer.fire = on_timeout,
                                      .address = mad->address,
                                      .bytes = mad->bytes};
    memcpy(transfer->data, mad->data, mad->bytes);
    g_queue_push_tail_link(&agent->transfers, &transfer->link);
    if (request) {
        request->transfer = transfer;
        transfer->timeout_ns = request->timeout_ns;
        transfer->retries = request->retries;
    } else {
        transfer->retries = 3;
    }
    transfer->retries_left = transfer->retries;
    if (segmented)
        rmpp_start(transfer);
    transfer_wait(transfer);
    return 0;
}

void mad_reply(struct mad_agent *agent, const struct mad *received, const void *data, size_t bytes)
{
    mad_send(agent, &(struct mad){received->address, data, bytes}, nullptr);
}

void mad_cancel(struct mad_request *request)
{
    if (request->transfer)
        transfer_free(request->transfer);
}

void mad_postpone(struct mad_request *request, uint64_t timeout_ns)
{
    if (!request->transfer)
        return;
    request->transfer->timeout_ns = timeout_ns;
    transfer_wait(request->transfer);
}

static struct mad_transfer *find_transaction(const struct mad_agent *agent, const struct mad *mad,
                                             bool sent_a_response)
{
    const struct umad_hdr *header = mad->data;

    for (GList *link = agent->transfers.head; link; link = link->next) {
        struct mad_transfer *transfer = link->data;
        const struct umad_hdr *sent = (const void *)transfer->data;
        /* A requester's transaction ids are its own, but a responder may see one id from many. */
        if (sent->tid == header->tid && sent->mgmt_class == header->mgmt_class &&
            transfer->address.port == mad->address.port && mad_is_response(sent) == sent_a_response &&
            (!sent_a_response || transfer->address.lid == mad->address.lid))
            return transfer;
    }
    return nullptr;
}

struct mad_transfer *transfer_find(const struct mad_agent *agent, const struct mad *received)
{
    return find_transaction(agent, received, !mad_is_response(received->data));
}

bool mad_is_duplicate(const struct mad_agent *agent, const struct mad *mad)
{
    return find_transaction(agent, mad, mad_is_response(mad->data)) != nullptr;
}

void mad_deliver(struct mad_agent *agent, const struct mad *mad)
{
    bool is_response = mad_is_response(mad->data);
    struct mad_transfer *transfer = is_response ? transfer_find(agent, mad) : nullptr;

    if (transfer)
        transfer_finish(transfer, mad);
    else if (agent->receive && (!is_response || (agent->own_rmpp && mad_rmpp_active(mad->data))))
        agent->receive(agent, mad);
}

static struct mad_agent *find_agent(const struct mad_layer *layer, const struct mad *mad)
{
    const struct umad_vendor_packet *packet = mad->data;
    const struct umad_hdr *header = &packet->mad_hdr;
    uint32_t port = mad->address.port;

    if (mad_is_response(header)) {
        struct mad_agent *agent =
            g_hash_table_lookup(layer->agents_by_id, GUINT_TO_POINTER(be64toh(header->tid) >> 32));
        return agent && (agent->port == port || agent->port >= MAD_ANY_END_PORT) ? agent : nullptr;
    }
    struct mad_agent wanted = {.mgmt_class = header->mgmt_class,
                               .class_version = header->class_version,
                               .oui =
                                   (uint32_t)(packet->oui[0] << 16 | packet->oui[1] << 8 | packet->oui[2])};
    wanted.methods[header->method / 64] = UINT64_C(1) << header->method % 64;
    struct mad_agent *agent = find_taker(layer, port, &wanted);
    if (!agent && fabric_port(&layer->emu->arena, port)->number)
        agent = find_taker(layer, MAD_ANY_PORT, &wanted);
    return agent ? agent : find_taker(layer, MAD_ANY_END_PORT, &wanted);
}

static void on_mad(struct mad_sink *sink, const struct mad_address *address, const void *data)
{
    struct mad_layer *layer = container_of(sink, struct mad_layer, sink);
    const struct mad mad = {*address, data, MAD_BYTES};
    struct mad_agent *agent = find_agent(layer, &mad);

    if (agent && agent->rmpp && mad_rmpp_active(data)) {
        rmpp_receive(agent, &mad);
    } else if (agent) {
        mad_deliver(agent, &mad);
    } else if (mad_is_get_or_set(data)) {
        struct umad_packet refusal = *(const struct umad_packet *)data;
        mad_make_response(&refusal.mad_hdr, UMAD_STATUS_ATTR_NOT_SUPPORTED);
        agents_send(layer->emu->agents, address, &refusal);
    }
}

int mad_find_pkey(const struct emu *emu, uint32_t port, uint16_t pkey)
{
    return find_pkey_index(&emu->arena, port, pkey);
}

struct mad_layer *mad_layer_new(struct emu *emu)
{
    struct mad_layer *layer = g_new0(struct mad_layer, 1);

    layer->emu = emu;
    layer->sink.receive = on_mad;
    layer->agents_by_id = g_hash_table_new(nullptr, nullptr);
    layer->agents_by_port =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref);
    layer->assemblies = rmpp_assemblies_new();
    agents_attach(emu->agents, &layer->sink);
    return layer;
}

void mad_layer_free(struct mad_layer *layer)
{
    g_hash_table_unref(layer->assemblies);
    g_hash_table_unref(layer->agents_by_port);
    g_hash_table_unref(layer->agents_by_id);
    g_free(layer);
}
