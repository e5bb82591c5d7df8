/* Which UD QPs of each adapter take a multicast group's packets. */
#include "emu/hca/qp.h"

#include <errno.h>

struct group_name {
    uint32_t node;
    uint8_t gid[16];
};

static GBytes *name_of(uint32_t node, const uint8_t gid[16])
{
    struct group_name name = {node};

    memcpy(name.gid, gid, sizeof(name.gid));
    return g_bytes_new(&name, sizeof(name));
}

GHashTable *multicast_groups_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 (GDestroyNotify)g_ptr_array_unref);
}

GPtrArray *multicast_members(struct hca *hca, uint32_t node, const uint8_t gid[16])
{
    g_autoptr(GBytes) name = name_of(node, gid);

    return g_hash_table_lookup(hca->multicast_groups, name);
}

static bool is_group(const struct hca *hca, const uint8_t gid[16], uint16_t lid)
{
    if (!hca->tables.fabric->roce)
        return gid[0] == 0xff && lid >= LID_MULTICAST_FIRST && lid != LID_PERMISSIVE;
    return gid_is_multicast(gid);
}

int hca_attach_multicast(struct hca_context *context, uint32_t handle, const uint8_t gid[16], uint16_t lid)
{
    struct hca_qp *qp = object_find(context, OBJECT_QP, handle);

    if (!qp || qp->shared->transport != TRANSPORT_UD || !is_group(context->hca, gid, lid))
        return -EINVAL;
    GPtrArray *members = multicast_members(context->hca, context->node, gid);
    if (members && g_ptr_array_find(members, qp, nullptr))
        return 0;
    if (qp->multicast_groups == HCA_MAX_MULTICAST_GROUPS ||
        (members && members->len == HCA_MAX_MULTICAST_QPS))
        return -ENOMEM;
    if (!members) {
        members = g_ptr_array_new();
        g_hash_table_insert(context->hca->multicast_groups, name_of(context->node, gid), members);
    }
    g_ptr_array_add(members, qp);
    qp->multicast_groups++;
    return 0;
}

/* Returns whether that leaves the group empty. */
static gboolean leave(void *name, void *members, void *data)
{
    struct hca_qp *qp = data;

    qp->multicast_groups -= g_ptr_array_remove(members, qp);
    return ((GPtrArray *)members)->len == 0;
}

int hca_detach_multicast(struct hca_context *context, uint32_t handle, const uint8_t gid[16], uint16_t lid)
{
    struct hca_qp *qp = object_find(context, OBJECT_QP, handle);
    GPtrArray *members = multicast_members(context->hca, context->node, gid);
    g_autoptr(GBytes) name = name_of(context->node, gid);

    if (!qp || !members || !g_ptr_array_find(members, qp, nullptr))
        return -EINVAL;
    if (leave(name, members, qp))
        g_hash_table_remove(context->hca->multicast_groups, name);
    return 0;
}

void multicast_detach_all(struct hca_qp *qp)
{
    if (qp->multicast_groups)
        g_hash_table_foreach_remove(qp->hca->multicast_groups, leave, qp);
}
