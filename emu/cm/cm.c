/* The life of rdma_cm's identifiers. */
#include "emu/cm/cm_private.h"

#include <assert.h>

uint32_t cm_handle_take(struct cm *cm)
{
    GArray *free_handles = cm->free_handles;
    uint32_t handle = cm->ids->len;

    if (free_handles->len) {
        handle = g_array_index(free_handles, uint32_t, free_handles->len - 1);
        g_array_set_size(free_handles, free_handles->len - 1);
    } else if (handle < UCMA_HANDLES) {
        g_ptr_array_add(cm->ids, nullptr);
    } else {
        return UCMA_NO_HANDLE;
    }
    struct ucma_object *object = cm_object(cm, handle);
    object->queued = object->reported = object->posted = 0;
    return handle;
}

void cm_handle_release(struct cm *cm, uint32_t handle)
{
    cm->ids->pdata[handle] = nullptr;
    g_array_append_val(cm->free_handles, handle);
}

void cm_id_move(struct cm_id *id, struct cm_channel *channel)
{
    if (id->channel)
        g_queue_unlink(&id->channel->ids, &id->in_channel);
    id->channel = channel;
    if (channel)
        g_queue_push_tail_link(&channel->ids, &id->in_channel);
}

struct cm_id *cm_id_new(struct cm_channel *channel)
{
    struct cm *cm = channel->cm;
    uint32_t handle = cm_handle_take(cm);

    if (handle == UCMA_NO_HANDLE)
        return nullptr;
    struct cm_id *id = g_new(struct cm_id, 1);
    *id = (struct cm_id){.cm = cm,
                         .host = channel->file->process->host,
                         .in_channel.data = id,
                         .in_binding.data = id,
                         .handle = handle,
                         .port = IB_NONE,
                         .receive_psn = (uint32_t)rng_below(&cm->rng, 1 << 24)};
    cm->ids->pdata[handle] = id;
    cm_id_move(id, channel);
    return id;
}

static void let_go_of_device(struct cm_id *id)
{
    cm_resolve_cancel(id);
    cm_abandon(id);
    for (GList *link = id->groups.head; link; link = link->next)
        sa_leave(&((struct cm_group *)link->data)->member);
    cm_unbind(id);
}

unsigned cm_id_free(struct cm_id *id)
{
    unsigned withdrawn = cm_events_withdraw(id, nullptr);

    let_go_of_device(id);
    while (id->groups.head)
        cm_leave(id->groups.head->data);
    cm_unpublish(id);
    cm_id_move(id, nullptr);
    cm_handle_release(id->cm, id->handle);
    g_free(id);
    return withdrawn;
}

void cm_explain(struct cm *cm, uint32_t host, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    journal_add(cm->emu->journal, JOURNAL_DROP, host, 0, "%s rdma_cm: %s", cm->hosts->hosts[host].name, text);
}

GArray *cm_list_ids(struct cm *cm, uint32_t node)
{
    static const uint8_t linux_states[] = {
        [ID_ADDRESS_QUERY] = 1,  [ID_ADDRESS_RESOLVED] = 2, [ID_ROUTE_QUERY] = 3,
        [ID_ROUTE_RESOLVED] = 4, [ID_CONNECT] = 5,          [ID_DISCONNECT] = 6,
        [ID_ADDRESS_BOUND] = 7,  [ID_LISTEN] = 8,           [ID_DEVICE_REMOVED] = 9,
    };
    GArray *entries = g_array_new(false, false, sizeof(struct cm_entry));

    for (unsigned handle = 0; handle < cm->ids->len; handle++) {
        const struct cm_id *id = cm->ids->pdata[handle];
        const struct port_info *port = id && id->port != IB_NONE ? cm_port(cm, id->port) : nullptr;

        if (port ? port->node == node
                 : id && id->state == ID_LISTEN && id->host == cm->emu->topology->nodes[node].host) {
            struct cm_entry entry = {handle,
                                     id->channel->file->process->pid,
                                     id->port_space,
                                     port ? port->number : 0,
                                     linux_states[id->state],
                                     id->route.source,
                                     id->route.destination};
            g_array_append_val(entries, entry);
        }
    }
    return entries;
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct cm *cm = container_of(observer, struct cm, observer);

    if (!(changes & PORT_CHANGED_REMOVED))
        return;
    for (unsigned handle = 0; handle < cm->ids->len; handle++) {
        struct cm_id *id = cm->ids->pdata[handle];
        if (!id || id->port != port || id->state == ID_DEVICE_REMOVED)
            continue;
        let_go_of_device(id);
        id->state = ID_DEVICE_REMOVED;
        cm_report_status(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
    }
}

struct cm *cm_new(struct emu *emu)
{
    struct cm *cm = g_new(struct cm, 1);

    *cm = (struct cm){
        .emu = emu,
        .hosts = hosts_table(emu->hosts),
        .service = cm_service,
        .agent = {.port = MAD_ANY_PORT,
                  .mgmt_class = UMAD_CLASS_CM,
                  .class_version = CM_CLASS_VERSION,
                  .methods = {1 << UMAD_METHOD_SEND},
                  .receive = cm_receive},
        .observer.port_changed = on_port_changed,
        .rng = rng_stream(emu->options.fabric.seed, "rdma_cm", 0),
        .objects = arena_alloc(&emu->arena, ARENA_WRITABLE, UCMA_HANDLES * sizeof(struct ucma_object)),
        .may_fail = arena_alloc(&emu->arena, ARENA_TRUSTED, sizeof(_Atomic uint32_t)),
        .ids = g_ptr_array_new(),
        .free_handles = g_array_new(false, false, sizeof(uint32_t)),
        .groups = g_hash_table_new(nullptr, nullptr),
        .bindings = cm_bindings_new(),
        .by_local_id = g_hash_table_new(nullptr, nullptr),
        .by_remote_id = cm_peers_new(),
        .by_remote_qpn = cm_peers_new(),
    };
    cm->last_local_id = (uint32_t)rng_next(&cm->rng);
    int error = mad_register(emu, &cm->agent);
    assert(!error && cm->objects);
    fabric_observe(emu->fabric, &cm->observer);
    service_register(emu, SERVICE_UCMA, &cm->service);
    return cm;
}

void cm_free(struct cm *cm)
{
    assert(cm->free_handles->len == cm->ids->len);
    cm_drop_early_requests(cm);
    mad_unregister(&cm->agent);
    g_ptr_array_unref(cm->ids);
    g_array_unref(cm->free_handles);
    g_hash_table_unref(cm->groups);
    g_hash_table_unref(cm->bindings);
    g_hash_table_unref(cm->by_local_id);
    g_hash_table_unref(cm->by_remote_id);
    g_hash_table_unref(cm->by_remote_qpn);
    g_free(cm);
}
