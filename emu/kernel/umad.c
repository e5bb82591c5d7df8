#include "emu/kernel/umad.h"

#include "emu/kernel/hosts.h"
#include "emu/kernel/mad.h"
#include "emu/kernel/shared/umad_abi.h"
#include "emu/server/service.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    UNREAD_LIMIT = 200000, /* Linux's. */
    STAGE_MAX_BYTES = 1 << 30,
};

struct umad_service {
    struct emu *emu;
    struct service service;
    struct fabric_observer observer;
    GQueue files;
    struct smp_tally *tally;
};

struct umad_file {
    GList link;
    struct umad_service *umad;
    uint32_t port, host;
    int event_fd;
    struct umad_shared *shared;
    uint32_t tail;             /* Of the server's ring. */
    GQueue backlog;            /* Slots that it has no room for. */
    GHashTable *long_messages; /* From id to GBytes. */
    uint32_t last_long_id;
    struct umad_agent *agents[UMAD_AGENTS];
};

struct umad_agent {
    struct mad_agent agent;
    struct umad_file *file;
    uint32_t number;
    bool on_qp0;
    GQueue sends;
};

/* A MAD that awaits its response, with what the program gets back if none comes. */
struct umad_send {
    struct mad_request request;
    GList link;
    struct umad_agent *agent;
    ib_user_mad_t header;
    struct umad_hdr mad;
};

static bool ring_has_room(const struct umad_file *file)
{
    return file->tail - file->shared->from_server.head < UMAD_RING_SLOTS;
}

static void put_in_ring(struct umad_file *file, const struct umad_slot *slot)
{
    file->shared->from_server.slots[file->tail++ % UMAD_RING_SLOTS] = *slot;
    file->shared->from_server.tail = file->tail;
}

static void refill(struct umad_file *file)
{
    unsigned count = 0;

    /* The guest looks at the flag after it makes room. */
    file->shared->has_backlog = true;
    for (; file->backlog.length && ring_has_room(file); count++) {
        g_autofree struct umad_slot *slot = g_queue_pop_head(&file->backlog);
        put_in_ring(file, slot);
    }
    if (!file->backlog.length)
        file->shared->has_backlog = false;
    if (count)
        eventfd_write(file->event_fd, count);
}

static void queue_message(struct umad_file *file, const ib_user_mad_t *header, const void *mad, size_t bytes)
{
    struct umad_slot slot = {(uint32_t)bytes, 0, *header};

    if (file->backlog.length >= UNREAD_LIMIT && !header->status)
        return;
    memcpy(&slot.mad, mad, MIN(bytes, MAD_BYTES));
    if (bytes > MAD_BYTES) {
        slot.long_id = ++file->last_long_id;
        g_hash_table_insert(file->long_messages, GUINT_TO_POINTER(slot.long_id), g_bytes_new(mad, bytes));
    }
    if (!file->backlog.length && ring_has_room(file)) {
        put_in_ring(file, &slot);
        eventfd_write(file->event_fd, 1);
    } else {
        g_queue_push_tail(&file->backlog, g_memdup2(&slot, sizeof(slot)));
        refill(file);
    }
}

static void on_mad(struct mad_agent *receiver, const struct mad *mad)
{
    struct umad_agent *agent = container_of(receiver, struct umad_agent, agent);
    const struct mad_address *from = &mad->address;
    ib_user_mad_t header = {agent->number, .addr = {.qpn = htobe32(from->qpn),
                                                    .lid = htobe16(from->lid),
                                                    .sl = from->sl,
                                                    .path_bits = from->path_bits,
                                                    .grh_present = from->has_grh,
                                                    .gid_index = from->gid_index,
                                                    .hop_limit = from->hop_limit,
                                                    .traffic_class = from->traffic_class,
                                                    .flow_label = htobe32(from->flow_label),
                                                    .pkey_index = from->pkey_index}};

    memcpy(header.addr.gid, from->gid, sizeof(from->gid));
    queue_message(agent->file, &header, mad->data, mad->bytes);
}

static void send_free(struct umad_send *send)
{
    umad_count_pending(send->agent->file->shared, &send->mad, -1);
    g_queue_unlink(&send->agent->sends, &send->link);
    g_free(send);
}

static void on_send_done(struct mad_request *request, const struct mad *response)
{
    struct umad_send *pending = container_of(request, struct umad_send, request);
    struct umad_send send = *pending;

    /* First, so that a program which hears of a Set's end finds none pending. */
    send_free(pending);
    send.header.status = ETIMEDOUT;
    if (!response)
        queue_message(send.agent->file, &send.header, &send.mad, sizeof(send.mad));
    else if (send.header.timeout_ms && !mad_is_response(&send.mad))
        on_mad(&send.agent->agent, response);
}

static int send_mad(struct umad_agent *agent, const ib_user_mad_t *header, const struct umad_packet *start,
                    const void *data)
{
    struct mad mad = {umad_address(agent->file->port, &header->addr), data, header->length};
    bool segmented = mad_rmpp_active(start);

    /* An agent that runs RMPP itself sends many MADs under one transaction id. */
    if ((agent->agent.rmpp || !segmented) && mad_is_duplicate(&agent->agent, &mad))
        return -EINVAL;
    /* Linux would send it, and the other end would drop it. */
    if (mad_class_is_smp(start->mad_hdr.mgmt_class) != agent->on_qp0)
        return -EINVAL;
    if (!header->timeout_ms && !(segmented && agent->agent.rmpp)) {
        int error = mad_send(&agent->agent, &mad, nullptr);
        if (!error)
            umad_count_pending(agent->file->shared, &start->mad_hdr, -1);
        return error;
    }
    struct umad_send *send = g_new(struct umad_send, 1);
    *send = (struct umad_send){{header->timeout_ms * NS_PER_MS, header->retries, on_send_done},
                               {send},
                               agent,
                               *header,
                               start->mad_hdr};
    int error = mad_send(&agent->agent, &mad, &send->request);
    if (error)
        g_free(send);
    else
        g_queue_push_tail_link(&agent->sends, &send->link);
    return error;
}

static int serve_send(struct umad_file *file, struct request *request)
{
    const ib_user_mad_t *header = request_input(request, ib_user_mad_t);
    g_autoptr(GByteArray) staged = g_steal_pointer(&request->caller->state[SERVICE_UMAD]);
    struct umad_packet start = {};

    if (!header || header->length < sizeof(struct umad_hdr) ||
        header->length >
            (header->length > MAD_BYTES ? (staged ? staged->len : 0) : request->in_bytes - sizeof(*header)))
        return -EINVAL;
    struct umad_agent *agent = header->agent_id < UMAD_AGENTS ? file->agents[header->agent_id] : nullptr;
    uint8_t *data = (uint8_t *)&start;
    if (header->length > MAD_BYTES)
        data = g_byte_array_remove_range(staged, 0, staged->len - header->length)->data;
    memcpy(&start, header->length > MAD_BYTES ? data : (const void *)(header + 1),
           MIN(header->length, MAD_BYTES));
    if (agent && !mad_is_response(&start.mad_hdr))
        ((struct umad_hdr *)(void *)data)->tid = start.mad_hdr.tid =
            mad_tid(agent->agent.id, start.mad_hdr.tid);
    int error = agent ? send_mad(agent, header, &start, data) : -EIO;
    if (error)
        umad_count_pending(file->shared, &start.mad_hdr, -1);
    return error;
}

static int stage(struct request *request)
{
    void **staged = &request->caller->state[SERVICE_UMAD];

    if (!*staged)
        *staged = g_byte_array_new();
    if (g_byte_array_append(*staged, request->in, (unsigned)request->in_bytes)->len <= STAGE_MAX_BYTES)
        return 0;
    g_byte_array_unref(g_steal_pointer(staged));
    return -ENOMEM;
}

static void on_caller_gone(struct service *service, struct caller *caller)
{
    g_byte_array_unref(caller->state[SERVICE_UMAD]);
}

static int fetch(struct umad_file *file, struct request *request)
{
    const struct umad_fetch *part = request_input(request, struct umad_fetch);
    GBytes *message =
        part ? g_hash_table_lookup(file->long_messages, GUINT_TO_POINTER(part->long_id)) : nullptr;
    size_t bytes;

    if (!message || part->offset >= g_bytes_get_size(message))
        return -EINVAL;
    const char *data = g_bytes_get_data(message, &bytes);
    request->out_bytes = MIN(bytes - part->offset, CALL_MAX_BYTES);
    memcpy(request->out, data + part->offset, request->out_bytes);
    if (part->offset + request->out_bytes == bytes)
        g_hash_table_remove(file->long_messages, GUINT_TO_POINTER(part->long_id));
    return 0;
}

static bool is_removed(const struct umad_file *file)
{
    const struct arena *arena = &file->umad->emu->arena;

    return fabric_node(arena, fabric_port(arena, file->port)->node)->removed;
}

static int add_agent(struct umad_file *file, const struct umad_registration *wanted)
{
    struct emu *emu = file->umad->emu;
    uint32_t number = 0;

    if (is_removed(file))
        return -EPIPE;
    if (!wanted || wanted->qpn > 1)
        return -EINVAL;
    while (number < UMAD_AGENTS && file->agents[number])
        number++;
    if (number == UMAD_AGENTS)
        return -ENOMEM;
    if (wanted->qpn == 0 && emu->options.fabric.roce)
        return -EPROTONOSUPPORT;
    if (wanted->rmpp_version > UMAD_RMPP_VERSION ||
        (wanted->mgmt_class
             ? mad_class_is_smp(wanted->mgmt_class) != (wanted->qpn == 0) || wanted->oui >> 24 ||
                   (wanted->rmpp_version && !mad_class_has_rmpp(wanted->mgmt_class))
             : wanted->own_rmpp))
        return -EINVAL;

    struct umad_agent *agent = g_new(struct umad_agent, 1);
    *agent = (struct umad_agent){{file->port,
                                  wanted->mgmt_class,
                                  wanted->class_version,
                                  wanted->oui,
                                  {wanted->methods[0], wanted->methods[1]},
                                  wanted->rmpp_version && !wanted->own_rmpp,
                                  !wanted->rmpp_version || wanted->own_rmpp,
                                  on_mad},
                                 file,
                                 number,
                                 wanted->qpn == 0};
    int error = mad_register(emu, &agent->agent);
    if (error) {
        g_free(agent);
        return error;
    }
    file->agents[number] = agent;
    file->shared->agents[number].on_qp0 = agent->on_qp0;
    file->shared->agents[number].id = agent->agent.id;
    /* A server such as ibping's. */
    if (mad_class_has_oui(wanted->mgmt_class) && (wanted->methods[0] || wanted->methods[1]))
        hosts_note_listening(emu->hosts, file->host);
    return (int)number;
}

static int remove_agent(struct umad_file *file, const uint32_t *number)
{
    struct umad_agent *agent =
        number && *number < UMAD_AGENTS ? g_steal_pointer(&file->agents[*number]) : nullptr;

    if (!agent)
        return -EINVAL;
    file->shared->agents[*number].id = 0;
    mad_unregister(&agent->agent);
    for (GList *link = agent->sends.head, *next; link; link = next) {
        next = link->next;
        send_free(link->data);
    }
    g_free(agent);
    return 0;
}

static void remove_agents(struct umad_file *file)
{
    for (uint32_t number = 0; number < UMAD_AGENTS; number++)
        remove_agent(file, &number);
}

static int64_t on_call(struct service *service, struct request *request)
{
    struct umad_file *file = request->file ? request->file->state : nullptr;

    if (!file)
        return -EBADF;
    switch ((enum umad_op)request->op) {
    case UMAD_REGISTER:
        return add_agent(file, request_input(request, struct umad_registration));
    case UMAD_UNREGISTER:
        return remove_agent(file, request_input(request, uint32_t));
    case UMAD_STAGE:
        return stage(request);
    case UMAD_SEND:
        return serve_send(file, request);
    case UMAD_FETCH:
        return fetch(file, request);
    case UMAD_REFILL:
        refill(file);
        return 0;
    }
    return -EINVAL;
}

static int on_open(struct service *service, struct request *request)
{
    struct umad_service *umad = container_of(service, struct umad_service, service);
    struct emu *emu = umad->emu;
    const struct umad_open *wanted = request_input(request, struct umad_open);
    uint32_t host = request->file->process->host;
    struct umad_file file = {
        .umad = umad, wanted ? host_port(emu->topology, host, wanted->index) : TOPO_NONE, host};

    if (file.port == TOPO_NONE || is_removed(&file))
        return -ENXIO;
    file.event_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    if (file.event_fd < 0)
        return -errno;
    uint64_t shared = arena_alloc(&emu->arena, ARENA_WRITABLE, sizeof(struct umad_shared));
    if (!shared) {
        close(file.event_fd);
        return -ENOMEM;
    }
    file.shared = arena_at(&emu->arena, shared);
    file.long_messages = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_bytes_unref);
    struct umad_file *kept = request->file->state = g_memdup2(&file, sizeof(file));
    kept->link.data = kept;
    g_queue_push_tail_link(&umad->files, &kept->link);

    struct umad_opened *opened = memset(request->out, 0, request->out_bytes = sizeof(*opened));
    opened->shared = shared;
    opened->tally = umad->tally ? arena_offset(&emu->arena, umad->tally) : 0;
    opened->port = file.port;
    request_reply_fd(request, file.event_fd, false);
    return 0;
}

static void on_release(struct service *service, struct file *open)
{
    struct umad_file *file = open->state;
    struct arena *arena = &file->umad->emu->arena;

    remove_agents(file);
    g_queue_unlink(&file->umad->files, &file->link);
    g_queue_clear_full(&file->backlog, g_free);
    g_hash_table_unref(file->long_messages);
    arena_free(arena, arena_offset(arena, file->shared), sizeof(*file->shared));
    close(file->event_fd);
    g_free(file);
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct umad_service *umad = container_of(observer, struct umad_service, observer);

    for (GList *link = umad->files.head; link && changes & PORT_CHANGED_REMOVED; link = link->next) {
        struct umad_file *file = link->data;
        if (file->port != port || !is_removed(file))
            continue;
        remove_agents(file);
        file->shared->removed = true;
        eventfd_write(file->event_fd, 1);
    }
}

static void on_settle_counters(struct fabric_observer *observer)
{
    struct umad_service *umad = container_of(observer, struct umad_service, observer);
    const struct arena *arena = &umad->emu->arena;
    const struct headers headers = {.transport = TRANSPORT_UD, .operation = OP_SEND_ONLY};
    uint64_t bytes = headers_wire_bytes(&headers, false, MAD_BYTES) - VCRC_BYTES;

    if (!umad->tally || !atomic_exchange(&umad->tally->is_dirty, false))
        return;
    for (uint32_t port = 0; port < fabric_state(arena)->port_count; port++) {
        uint32_t peer = fabric_port(arena, port)->peer;
        if (!umad->tally->departures[port] || peer == IB_NONE)
            continue;
        uint64_t count = atomic_exchange(&umad->tally->departures[port], 0);
        uint64_t *out = port_counters(arena, port), *in = port_counters(arena, peer);
        out[COUNTER_XMIT_BYTES] += count * bytes;
        out[COUNTER_XMIT_PACKETS] += count;
        out[COUNTER_XMIT_UNICAST] += count;
        in[COUNTER_RCV_BYTES] += count * bytes;
        in[COUNTER_RCV_PACKETS] += count;
        in[COUNTER_RCV_UNICAST] += count;
    }
}

struct umad_service *umad_service_new(struct emu *emu)
{
    struct umad_service *umad = g_new(struct umad_service, 1);
    size_t tally_bytes = sizeof(struct smp_tally) + emu->topology->port_count * sizeof(uint32_t);
    uint64_t tally = emu->options.fabric.timed ? 0 : arena_alloc(&emu->arena, ARENA_WRITABLE, tally_bytes);

    *umad = (struct umad_service){emu,
                                  {on_open, on_call, on_release, on_caller_gone},
                                  {.port_changed = on_port_changed, .settle_counters = on_settle_counters},
                                  .tally = tally ? arena_at(&emu->arena, tally) : nullptr};
    service_register(emu, SERVICE_UMAD, &umad->service);
    fabric_observe(emu->fabric, &umad->observer);
    return umad;
}

void umad_service_free(struct umad_service *umad)
{
    g_free(umad);
}
