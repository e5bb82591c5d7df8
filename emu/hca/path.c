/* Addresses, address handles, and the clean routes that the express path follows. */
#include "emu/hca/qp.h"

#include <errno.h>

enum {
    DESTROYED_AHS_PER_LOOK = 256
};

struct hca_ah {
    struct object object;
    struct object *pd;
    struct traced_path path;
};

int address_from_attr(const struct hca_context *context, const struct ibv_ah_attr *attr,
                      struct address *address)
{
    static const uint8_t no_gid[16];
    const struct hca_tables *tables = &context->hca->tables;
    uint32_t port = hca_port(context, attr->port_num);

    if (port == IB_NONE || attr->sl >= SERVICE_LEVELS || (tables->fabric->roce && !attr->is_global))
        return -EINVAL;
    *address = (struct address){.port = port,
                                .dlid = tables->fabric->roce ? 0 : attr->dlid,
                                .path_bits = attr->src_path_bits,
                                .sl = attr->sl,
                                .has_grh = attr->is_global};
    if (!attr->is_global)
        return 0;
    address->grh = (struct global_route){.flow_label = attr->grh.flow_label & 0xfffff,
                                         .traffic_class = attr->grh.traffic_class,
                                         .hop_limit = attr->grh.hop_limit};
    memcpy(address->grh.dgid, attr->grh.dgid.raw, sizeof(address->grh.dgid));
    port_gid(tables->arena, port, attr->grh.sgid_index, address->grh.sgid);
    if (attr->grh.sgid_index >= PORT_GIDS)
        return -EINVAL;
    return memcmp(address->grh.sgid, no_gid, sizeof(no_gid)) ? 0 : -ENODATA;
}

static void settle(struct hca *hca, struct traced_path *path)
{
    struct traffic total = path->total(path);

    if (total.packets > path->counted.packets && total.wire_bytes > path->counted.wire_bytes) {
        fabric_count(hca->emu->fabric, path->hops, path->hop_count, total.packets - path->counted.packets,
                     total.wire_bytes - path->counted.wire_bytes);
        path->counted = total;
    }
}

void paths_settle(struct hca *hca)
{
    for (GList *link = hca->traced_paths.head; link; link = link->next)
        settle(hca, link->data);
}

void path_forget(struct hca *hca, struct traced_path *path, struct route *route)
{
    route->epoch = path->epoch = 0;
    if (!path->link.data)
        return;
    settle(hca, path);
    g_queue_unlink(&hca->traced_paths, &path->link);
    path->link.data = nullptr;
    g_clear_pointer(&path->hops, g_free);
}

bool path_refresh(struct hca *hca, struct traced_path *path, struct address *address,
                  const struct headers *headers)
{
    uint64_t epoch = hca->tables.fabric->epoch + 1;
    struct route *route = &address->route;
    struct path traced;

    if (path->epoch == epoch)
        return route->epoch == epoch;
    /* An unclean path keeps its old hops, for a message that was already under way. */
    bool clean = fabric_trace(hca->emu->fabric, address->port, headers, &traced);
    if (clean) {
        path_forget(hca, path, route);
        path->hop_count = traced.hop_count;
        path->hops = g_memdup2(traced.hops, traced.hop_count * sizeof(traced.hops[0]));
        path->link.data = path;
        g_queue_push_tail_link(&hca->traced_paths, &path->link);
        route->destination = traced.destination;
        route->dlid = traced.dlid;
        route->slid = traced.slid;
        route->mtu = traced.mtu;
    }
    route->pkey = headers->pkey;
    route->epoch = clean ? epoch : 0;
    path->epoch = epoch;
    return clean;
}

static struct traffic ah_total(const struct traced_path *path)
{
    const struct hca_ah *ah = container_of(path, const struct hca_ah, path);
    const struct ah_traffic *traffic = &ah->object.context->hca->tables.ah_traffic[ah->object.handle];

    return (struct traffic){traffic->packets, traffic->wire_bytes};
}

bool ah_refresh(struct hca_qp *qp, uint32_t handle)
{
    struct hca_ah *ah = object_find(qp->object.context, OBJECT_AH, handle);
    struct headers headers;

    if (!ah)
        return false;
    struct address *address = &qp->hca->tables.ahs[handle].address;
    qp_headers(&qp->hca->tables, qp->shared, address, &headers);
    headers.dest_qp = qp->shared->qpn;
    /* Switches may let one partition through and not another. */
    if (address->route.pkey != headers.pkey)
        path_forget(qp->hca, &ah->path, &address->route);
    return path_refresh(qp->hca, &ah->path, address, &headers);
}

int hca_create_ah(struct hca_context *context, uint32_t pd_handle, const struct ibv_ah_attr *attr,
                  uint32_t *handle)
{
    struct hca_tables *tables = &context->hca->tables;
    struct object *pd = object_find(context, OBJECT_PD, pd_handle);
    struct address address;
    int error = pd ? address_from_attr(context, attr, &address) : -EINVAL;

    if (error)
        return error;
    struct hca_ah *ah = object_new(context, OBJECT_AH, sizeof(*ah));
    if (!ah)
        return -ENOMEM;
    *handle = ah->object.handle;
    ah->pd = pd;
    pd->users++;
    ah->path.total = ah_total;
    ah->path.counted = ah_total(&ah->path);
    tables->ahs[*handle] = (struct ah){pd_handle, address};
    /* Most are used at once, by the newest QP: tracing now keeps their first datagram on the express path. */
    struct hca_qp *qp = g_queue_peek_tail(&context->objects[OBJECT_QP]);
    if (qp && qp->shared->address.port == address.port)
        ah_refresh(qp, *handle);
    return 0;
}

static void add_named_ahs(const struct hca_qp *qp, GHashTable *named)
{
    const struct hca_tables *tables = &qp->hca->tables;
    const struct ring *sq = &qp->shared->sq;
    uint32_t index = guard_peek(tables, &qp->shared->requester, struct requester)->next;
    struct send_wqe wqe = {};

    for (uint32_t end = ring_end(tables->arena, sq); (index & sq->mask) != end; index++) {
        ring_read_send(tables->arena, sq, index, &wqe);
        g_hash_table_add(named, GUINT_TO_POINTER(wqe.ud.ah));
    }
}

void ahs_offer_slots(struct hca_context *context)
{
    g_autoptr(GHashTable) named = g_hash_table_new(nullptr, nullptr);

    for (const GList *link = context->objects[OBJECT_QP].head; link; link = link->next)
        if (((const struct hca_qp *)link->data)->shared->transport == TRANSPORT_UD)
            add_named_ahs(link->data, named);
    for (unsigned left = context->destroyed_ahs.length; left--;) {
        void *slot = g_queue_pop_head(&context->destroyed_ahs);

        if (g_hash_table_contains(named, slot))
            g_queue_push_tail(&context->destroyed_ahs, slot);
        else
            slots_offer(&context->hca->ahs, GPOINTER_TO_UINT(slot));
    }
    context->destroyed_ahs_in_use = context->destroyed_ahs.length;
}

int hca_destroy_ah(struct hca_context *context, uint32_t handle)
{
    struct hca_ah *ah = object_find(context, OBJECT_AH, handle);

    if (!ah)
        return -EINVAL;
    /* The address stays in its slot: adapters copy it as a request is posted, and programs count on that. */
    path_forget(context->hca, &ah->path, &context->hca->tables.ahs[handle].address.route);
    ah->pd->users--;
    object_remove(&ah->object, OBJECT_AH, nullptr);
    g_free(ah);
    g_queue_push_tail(&context->destroyed_ahs, GUINT_TO_POINTER(handle));
    /* So seldom that the look at every queue costs each call little. */
    if (context->destroyed_ahs.length >
        2 * context->destroyed_ahs_in_use + context->objects[OBJECT_QP].length + DESTROYED_AHS_PER_LOOK)
        ahs_offer_slots(context);
    return 0;
}
