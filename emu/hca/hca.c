/* Adapters, contexts, protection domains and asynchronous events. */
#include "emu/hca/event_pipe.h"
#include "emu/hca/qp.h"
#include "emu/seeded/seeded.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

/* QP0 and QP1 are special, and adapters keep the next few for themselves. */
enum {
    FIRST_QPN = 0x11
};

static struct slots *slots_of(struct hca *hca, enum object_kind kind)
{
    struct slots *const tables[OBJECT_KINDS] = {
        [OBJECT_QP] = &hca->qps,   [OBJECT_AH] = &hca->ahs, [OBJECT_WINDOW] = &hca->keys,
        [OBJECT_SRQ] = &hca->srqs, [OBJECT_CQ] = &hca->cqs, [OBJECT_REGION] = &hca->keys,
        [OBJECT_PD] = &hca->pds,
    };

    return tables[kind];
}

void *object_new(struct hca_context *context, enum object_kind kind, size_t bytes)
{
    struct object *object = g_malloc0(bytes);

    object->handle = slots_take(slots_of(context->hca, kind), object, &context->objects[kind]);
    if (!object->handle) {
        g_free(object);
        return nullptr;
    }
    object->context = context;
    object->process = context->caller ? process_ref(context->caller) : nullptr;
    object->link.data = object;
    g_queue_push_tail_link(&context->objects[kind], &object->link);
    return object;
}

void *object_find(struct hca_context *context, enum object_kind kind, uint32_t handle)
{
    return slots_get_owned(slots_of(context->hca, kind), handle, &context->objects[kind]);
}

void object_remove(struct object *object, enum object_kind kind, struct events_read *events)
{
    struct hca_context *context = object->context;

    if (object->async_events)
        object->async_events -=
            event_pipe_withdraw(context->events, sizeof(struct ib_uverbs_async_event_desc),
                                &object->user_handle, sizeof(object->user_handle));
    if (events)
        events->async = object->async_events;
    g_queue_unlink(&context->objects[kind], &object->link);
    slots_vacate(slots_of(context->hca, kind), object->handle);
    if (kind != OBJECT_AH)
        slots_offer(slots_of(context->hca, kind), object->handle);
    if (object->process)
        process_unref(context->hca->emu, g_steal_pointer(&object->process));
}

static size_t mapped_bytes(const struct ring *ring)
{
    return MAX(ring_bytes(ring), (size_t)getpagesize());
}

bool ring_alloc(struct hca *hca, struct ring *ring)
{
    ring->offset = arena_alloc(&hca->emu->arena, ARENA_WRITABLE, mapped_bytes(ring));
    if (ring->offset)
        ring_reset(&hca->emu->arena, ring);
    return ring->offset;
}

void ring_free(struct hca *hca, const struct ring *ring)
{
    arena_free(&hca->emu->arena, ring->offset, mapped_bytes(ring));
}

uint32_t context_host(const struct hca_context *context)
{
    return context->hca->emu->topology->nodes[context->node].host;
}

const char *context_name(const struct hca_context *context)
{
    return context->hca->emu->topology->nodes[context->node].name;
}

static const char *event_name(enum ibv_event_type type)
{
    static const char *const names[] = {
        [IBV_EVENT_CQ_ERR] = "CQ error",
        [IBV_EVENT_QP_FATAL] = "QP fatal error",
        [IBV_EVENT_QP_REQ_ERR] = "invalid request",
        [IBV_EVENT_QP_ACCESS_ERR] = "access violation",
        [IBV_EVENT_COMM_EST] = "communication established",
        [IBV_EVENT_SQ_DRAINED] = "send queue drained",
        [IBV_EVENT_PATH_MIG] = "path migrated",
        [IBV_EVENT_DEVICE_FATAL] = "device fatal error",
        [IBV_EVENT_PORT_ACTIVE] = "port active",
        [IBV_EVENT_PORT_ERR] = "port error",
        [IBV_EVENT_LID_CHANGE] = "LID change",
        [IBV_EVENT_PKEY_CHANGE] = "P_Key change",
        [IBV_EVENT_SM_CHANGE] = "SM change",
        [IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ limit reached",
        [IBV_EVENT_QP_LAST_WQE_REACHED] = "last request reached",
        [IBV_EVENT_CLIENT_REREGISTER] = "client re-register",
        [IBV_EVENT_GID_CHANGE] = "GID change",
    };

    return names[type];
}

static bool raise_event(struct hca_context *context, uint64_t element, enum ibv_event_type type,
                        const char *subject, const char *cause)
{
    struct ib_uverbs_async_event_desc event = {.element = element, .event_type = type};

    journal_add(context->hca->emu->journal, JOURNAL_EVENT, context_host(context), (int)type, "%s %s: %s%s%s",
                context_name(context), subject, event_name(type), cause ? ": " : "", cause ? cause : "");
    if (context->events >= 0)
        event_pipe_write(context->events, &event, sizeof(event));
    seeded_notify(context->hca->emu->seeded);
    return context->events >= 0;
}

void object_raise(struct object *object, enum ibv_event_type type, const char *subject, const char *cause)
{
    object->async_events += raise_event(object->context, object->user_handle, type, subject, cause);
}

static void tell_port_change(struct hca_context *context, const struct port_info *port, unsigned changes)
{
    static const struct {
        unsigned change;
        enum ibv_event_type type;
    } events[] = {
        {PORT_CHANGED_LID, IBV_EVENT_LID_CHANGE},
        {PORT_CHANGED_PKEYS, IBV_EVENT_PKEY_CHANGE},
        {PORT_CHANGED_GIDS, IBV_EVENT_GID_CHANGE},
        {PORT_CHANGED_SM, IBV_EVENT_SM_CHANGE},
        {PORT_CHANGED_REREGISTER, IBV_EVENT_CLIENT_REREGISTER},
    };
    char subject[16];

    g_snprintf(subject, sizeof(subject), "port %u", port->number);
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        if (changes & events[i].change)
            raise_event(context, port->number, events[i].type, subject, nullptr);
    if (changes & PORT_CHANGED_STATE)
        raise_event(context, port->number,
                    port->state == PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, subject,
                    nullptr);
    if (changes & PORT_CHANGED_REMOVED && port->number == 1) {
        raise_event(context, 0, IBV_EVENT_DEVICE_FATAL, "adapter", nullptr);
        for (GList *link = context->objects[OBJECT_QP].head; link; link = link->next)
            qp_fail(link->data, IBV_QPS_ERR);
    }
}

static void on_port_changed(struct fabric_observer *observer, uint32_t index, unsigned changes)
{
    struct hca *hca = container_of(observer, struct hca, observer);
    const struct port_info *port = fabric_port(&hca->emu->arena, index);

    for (GList *link = hca->contexts.head; link; link = link->next)
        if (((struct hca_context *)link->data)->node == port->node)
            tell_port_change(link->data, port, changes);
}

static void on_settle_counters(struct fabric_observer *observer)
{
    paths_settle(container_of(observer, struct hca, observer));
}

static void make_tables(struct arena *arena, uint32_t host_count)
{
    uint64_t offset = arena_alloc(arena, ARENA_TRUSTED, sizeof(struct hca_root));

    *(struct hca_root *)arena_at(arena, offset) = (struct hca_root){
        .qps = arena_alloc(arena, ARENA_TRUSTED, QP_SLOTS * sizeof(struct qp)),
        .cqs = arena_alloc(arena, ARENA_TRUSTED, CQ_SLOTS * sizeof(struct cq)),
        .srqs = arena_alloc(arena, ARENA_TRUSTED, SRQ_SLOTS * sizeof(struct srq)),
        .keys = arena_alloc(arena, ARENA_TRUSTED, KEY_SLOTS * sizeof(struct key)),
        .ahs = arena_alloc(arena, ARENA_TRUSTED, AH_SLOTS * sizeof(struct ah)),
        .atomic_locks = arena_alloc(arena, ARENA_TRUSTED, host_count * sizeof(guard_ref)),
        .qp_flags = arena_alloc(arena, ARENA_WRITABLE, QP_SLOTS * sizeof(struct qp_flags)),
        .cq_flags = arena_alloc(arena, ARENA_WRITABLE, CQ_SLOTS * sizeof(struct cq_flags)),
        .watched_cqs = arena_alloc(arena, ARENA_WRITABLE, CQ_SLOTS / 8),
        .ah_traffic = arena_alloc(arena, ARENA_WRITABLE, AH_SLOTS * sizeof(struct ah_traffic)),
        .channel_flags = arena_alloc(arena, ARENA_WRITABLE, CHANNEL_SLOTS * sizeof(struct channel_flags)),
        .shares = arena_alloc(arena, ARENA_WRITABLE, SHARE_SLOTS * sizeof(struct share)),
    };
    arena_header(arena)->roots[ARENA_ROOT_HCA] = offset;
}

struct hca *hca_new(struct emu *emu)
{
    struct hca *hca = g_new0(struct hca, 1);

    make_tables(&emu->arena, emu->topology->host_count);
    hca->emu = emu;
    hca->tables = hca_tables(&emu->arena);
    /* The last slot would yield the multicast QP number. */
    slots_init(&hca->qps, FIRST_QPN, QP_SLOTS - 1);
    slots_init(&hca->cqs, 1, CQ_SLOTS);
    slots_init(&hca->srqs, 1, SRQ_SLOTS);
    slots_init(&hca->keys, 1, KEY_SLOTS);
    slots_init(&hca->ahs, 1, AH_SLOTS);
    slots_init(&hca->pds, 1, HCA_MAX_PDS);
    hca->channels = g_hash_table_new(nullptr, nullptr);
    hca->multicast_groups = multicast_groups_new();
    hca->guards = guards_new(hca);
    executor_init(hca);
    wire_init(hca);
    hca->observer = (struct fabric_observer){on_port_changed, on_settle_counters};
    fabric_observe(emu->fabric, &hca->observer);
    return hca;
}

void hca_free(struct hca *hca)
{
    while (hca->contexts.head)
        hca_close(hca->contexts.head->data);
    timer_stop(hca->emu->clock, &hca->watch_timer);
    wire_clear(hca);
    guards_free(hca->guards);
    g_hash_table_unref(hca->channels);
    g_hash_table_unref(hca->multicast_groups);
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
        if (kind != OBJECT_WINDOW)
            slots_clear(slots_of(hca, kind));
    g_free(hca->executor.intent);
    g_free(hca);
}

const struct hca_tables *hca_get_tables(const struct hca *hca)
{
    return &hca->tables;
}

struct hca_context *hca_open(struct hca *hca, uint32_t node)
{
    struct hca_context *context = g_new(struct hca_context, 1);

    *context =
        (struct hca_context){hca, nullptr, ++hca->last_context_id, node, .events = -1, .link.data = context};
    g_queue_push_tail_link(&hca->contexts, &context->link);
    guard_ref *atomic_lock = &hca->tables.atomic_locks[context_host(context)];
    if (!*atomic_lock)
        guard_create(hca, atomic_lock, 0, nullptr);
    return context;
}

void hca_set_caller(struct hca_context *context, struct process *process)
{
    context->caller = process;
    if (process && !context->first_pid)
        context->first_pid = process->pid;
}

static int destroy(struct hca_context *context, enum object_kind kind, struct object *object)
{
    switch (kind) {
    case OBJECT_QP:
        multicast_detach_all((struct hca_qp *)object);
        return hca_destroy_qp(context, object->handle, nullptr);
    case OBJECT_AH:
        return hca_destroy_ah(context, object->handle);
    case OBJECT_WINDOW:
        return hca_dealloc_window(context, object->handle);
    case OBJECT_SRQ:
        return hca_destroy_srq(context, object->handle, nullptr);
    case OBJECT_CQ:
        return hca_destroy_cq(context, object->handle, nullptr);
    case OBJECT_REGION:
        return hca_deregister(context, object->handle);
    case OBJECT_PD:
    case OBJECT_KINDS:
        break;
    }
    return hca_dealloc_pd(context, object->handle);
}

void hca_close(struct hca_context *context)
{
    /* The kinds are in an order in which nothing is still in use when its turn comes. */
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
        while (context->objects[kind].head) {
            int error = destroy(context, kind, context->objects[kind].head->data);
            g_assert(!error);
        }
    }
    ahs_offer_slots(context);
    if (context->events >= 0)
        close(context->events);
    g_queue_unlink(&context->hca->contexts, &context->link);
    g_free(context);
}

uint32_t hca_context_id(const struct hca_context *context)
{
    return context->id;
}

uint32_t hca_port(const struct hca_context *context, unsigned number)
{
    const struct node_info *node = fabric_node(&context->hca->emu->arena, context->node);

    return number >= 1 && number <= node->port_count ? node->first_port + number : IB_NONE;
}

int hca_open_events(struct hca_context *context)
{
    int reader;

    if (context->events >= 0)
        return -EINVAL;
    int pipe = event_pipe_open(&reader);
    if (pipe < 0)
        return pipe;
    context->events = pipe;
    return reader;
}

int hca_alloc_pd(struct hca_context *context, uint32_t *handle)
{
    struct object *pd = object_new(context, OBJECT_PD, sizeof(*pd));

    if (!pd)
        return -ENOMEM;
    *handle = pd->handle;
    return 0;
}

int hca_dealloc_pd(struct hca_context *context, uint32_t handle)
{
    struct object *pd = object_find(context, OBJECT_PD, handle);

    if (!pd || pd->users)
        return pd ? -EBUSY : -EINVAL;
    object_remove(pd, OBJECT_PD, nullptr);
    g_free(pd);
    return 0;
}
