/* Completion queues. */
#include "drivers/nd/provider/core.h"

static struct cq_entry *entry_at(const struct cq *cq, uint32_t position)
{
    uint32_t index = cq->first + position;

    return &cq->entries[index < cq->depth ? index : index - cq->depth];
}

static uint32_t count_of(const struct cq *cq)
{
    return atomic_load_explicit(&cq->count, memory_order_relaxed);
}

static void cq_destroy(struct object *object)
{
    LOG(CQ, "queue %p destroyed", (void *)object);
    free(((struct cq *)object)->entries);
}

static void cq_disarm(struct object *object)
{
    ((struct cq *)object)->armed = URGENCY_NONE;
}

HRESULT cq_create(const struct creation *creation, uint32_t depth)
{
    static const struct object_class class = {cq_destroy, cq_disarm};
    struct cq_entry *entries = malloc(depth * sizeof *entries);
    struct cq *cq = entries ? object_new(sizeof *cq, &class, creation) : nullptr;

    if (!cq) {
        free(entries);
        return ND_NO_MEMORY;
    }
    cq->entries = entries;
    cq->depth = depth;
    LOG(CQ, "queue %p created, %u entries", (void *)cq, depth);
    return ND_SUCCESS;
}

HRESULT cq_resize(struct cq *cq, size_t depth)
{
    if (!depth || depth > MAX_CQ_DEPTH)
        return ND_INVALID_PARAMETER;
    enter();
    if (depth < count_of(cq) || cq->overrun)
        return leave(ND_BUFFER_OVERFLOW);
    struct cq_entry *entries = malloc(depth * sizeof *entries);

    if (!entries)
        return leave(ND_NO_MEMORY);
    for (uint32_t i = 0; i < count_of(cq); i++)
        entries[i] = *entry_at(cq, i);
    free(cq->entries);
    cq->entries = entries;
    cq->depth = depth;
    cq->first = 0;
    return leave(ND_SUCCESS);
}

static void fire_if_due(struct cq *cq)
{
    if (!cq->armed || cq->fresh < cq->armed)
        return;
    LOG(CQ, "queue %p notifies", (void *)cq);
    cq->armed = URGENCY_NONE;
    pending_complete_all(&cq->object, WAIT_NOTIFY, ND_SUCCESS);
}

HRESULT cq_notify(struct cq *cq, ULONG type, OVERLAPPED *overlapped)
{
    static const uint8_t urgencies[] = {[ND_CQ_NOTIFY_ERRORS] = URGENCY_ERROR,
                                        [ND_CQ_NOTIFY_ANY] = URGENCY_ANY,
                                        [ND_CQ_NOTIFY_SOLICITED] = URGENCY_SOLICITED};

    if (type >= ARRAYSIZE(urgencies))
        return ND_INVALID_PARAMETER_1;
    enter();
    HRESULT status =
        cq->overrun ? ND_BUFFER_OVERFLOW : pending_add(&cq->object, overlapped, WAIT_NOTIFY, nullptr);

    if (status == ND_PENDING) {
        cq->armed = cq->armed ? min(cq->armed, urgencies[type]) : urgencies[type];
        fire_if_due(cq);
    }
    return leave(status);
}

bool cq_add(struct cq *cq, const ND2_RESULT *result, bool solicited, uint32_t *slots_used)
{
    if (count_of(cq) == cq->depth && !cq->overrun) {
        warn("a completion queue of %u entries has overrun", cq->depth);
        cq->overrun = true;
        pending_complete_all(&cq->object, WAIT_NOTIFY, ND_BUFFER_OVERFLOW);
    }
    if (cq->overrun)
        return false;
    LOG(CQ, "queue %p: request %p of type %d, status %#x, %u bytes", (void *)cq, result->RequestContext,
        result->RequestType, result->Status, result->BytesTransferred);
    uint8_t urgency = result->Status ? URGENCY_ERROR : solicited ? URGENCY_SOLICITED : URGENCY_ANY;

    *entry_at(cq, count_of(cq)) = (struct cq_entry){*result, slots_used};
    atomic_store_explicit(&cq->count, count_of(cq) + 1, memory_order_relaxed);
    cq->fresh = max(cq->fresh, urgency);
    fire_if_due(cq);
    return true;
}

MESSAGE_PATH uint32_t cq_take(struct cq *cq, ND2_RESULT *results, uint32_t count)
{
    if (count_of(cq) || !engine_poll()) {
        if (!count_of(cq))
            return 0;
        enter();
    }
    count = min(count, count_of(cq));
    for (uint32_t i = 0; i < count; i++) {
        const struct cq_entry *entry = entry_at(cq, i);

        results[i] = entry->result;
        if (entry->slots_used)
            --*entry->slots_used;
    }
    atomic_store_explicit(&cq->count, count_of(cq) - count, memory_order_relaxed);
    /* Starting over keeps a deep queue to the few entries that are in the cache. */
    cq->first = count_of(cq) ? entry_at(cq, count) - cq->entries : 0;
    if (!count_of(cq))
        cq->fresh = URGENCY_NONE;
    leave(ND_SUCCESS);
    return count;
}

void cq_forget_queue(struct cq *cq, const uint32_t *slots_used)
{
    for (uint32_t i = 0; i < count_of(cq); i++)
        if (entry_at(cq, i)->slots_used == slots_used)
            entry_at(cq, i)->slots_used = nullptr;
}
