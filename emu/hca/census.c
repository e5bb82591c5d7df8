/* What there is on the adapters, for those who only look. */
#include "emu/hca/qp.h"

GArray *hca_list_contexts(const struct hca *hca, uint32_t node)
{
    GArray *entries = g_array_new(false, false, sizeof(struct object_entry));

    for (const GList *link = hca->contexts.head; link; link = link->next) {
        struct hca_context *context = link->data;

        if (context->node == node)
            g_array_append_val(entries,
                               ((struct object_entry){context, context->id, .pid = context->first_pid}));
    }
    return entries;
}

GArray *hca_list_objects(const struct hca *hca, uint32_t node, enum object_kind kind)
{
    g_autoptr(GArray) contexts = hca_list_contexts(hca, node);
    GArray *entries = g_array_new(false, false, sizeof(struct object_entry));

    for (unsigned i = 0; i < contexts->len; i++) {
        struct hca_context *context = g_array_index(contexts, struct object_entry, i).context;

        for (const GList *link = context->objects[kind].head; link; link = link->next) {
            const struct object *object = link->data;
            struct object_entry entry = {context, object->handle, object->users,
                                         object->process ? object->process->pid : 0};
            g_array_append_val(entries, entry);
        }
    }
    return entries;
}

void hca_count_qps(const struct hca *hca, struct qp_census *by_port)
{
    for (uint32_t slot = 0; slot < hca->qps.used->len; slot++) {
        const struct hca_qp *qp = slots_get(&hca->qps, slot);

        if (!qp)
            continue;
        /* It has no port until it leaves Reset. */
        uint32_t port = hca_port(qp->object.context, MAX(qp->attr.port_num, 1));
        by_port[port].all++;
        by_port[port].failed += qp->shared->state == IBV_QPS_ERR || qp->shared->state == IBV_QPS_SQE;
    }
}
