/* Memory regions and windows. Registering touches no memory: it only fills in a key. */
#include "emu/hca/qp.h"
#include "emu/hca/shared/keys.h"

#include <errno.h>

enum {
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    KNOWN_ACCESS = REMOTE_ACCESS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |
                   IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE,
    KEY_TAG_MASK = (1 << KEY_TAG_BITS) - 1,
};

struct hca_key {
    struct object object;
    struct key *shared;
    struct object *pd;
    struct object *region; /* That a window is bound to, or nullptr. */
};

static bool needs_local_write(unsigned access)
{
    return access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
}

static int key_new(struct hca_context *context, enum object_kind kind, struct key entry, uint32_t *value)
{
    struct hca *hca = context->hca;
    struct object *pd = object_find(context, OBJECT_PD, entry.pd);
    struct hca_key *key = pd ? object_new(context, kind, sizeof(*key)) : nullptr;

    if (!key)
        return pd ? -ENOMEM : -EINVAL;
    uint32_t slot = key->object.handle;
    /* The tags of neighbours differ, so that a key that is off by a slot finds nothing. */
    *value = slot << KEY_TAG_BITS | ((slots_at(&hca->keys, slot)->generation + 37 * slot) & KEY_TAG_MASK);
    key->pd = pd;
    pd->users++;
    key->shared = &hca->tables.keys[slot];
    *key->shared = entry;
    if (kind == OBJECT_REGION)
        key->shared->key = *value;
    return 0;
}

/* Once this returns, no copy that the key allowed is still to come. */
static void withdraw(struct hca_key *key)
{
    struct hca_context *context = key->object.context;

    if (key->region)
        key->region->users--;
    key->region = nullptr;
    if (atomic_exchange(&key->shared->key, 0) && key->pd->process)
        guards_quiesce(context->hca, key->pd->process->id);
}

static int key_destroy(struct hca_context *context, enum object_kind kind, uint32_t handle)
{
    struct hca_key *key = object_find(context, kind, handle);

    if (!key || key->object.users)
        return key ? -EBUSY : -EINVAL;
    withdraw(key);
    if (kind == OBJECT_REGION && key->shared->access & IBV_ACCESS_LOCAL_WRITE)
        cqs_drain(context);
    key->pd->users--;
    object_remove(&key->object, kind, nullptr);
    g_free(key);
    return 0;
}

int hca_register(struct hca_context *context, const struct region_spec *spec, uint32_t *key)
{
    const struct object *pd = object_find(context, OBJECT_PD, spec->pd);

    if (pd && pd->process != context->caller) {
        journal_add(context->hca->emu->journal, JOURNAL_NOTE, context_host(context), 0,
                    "%s: a region gets EACCES: a forked child needs a protection domain of its own",
                    context_name(context));
        return -EACCES;
    }
    if (spec->access & ~KNOWN_ACCESS ||
        (needs_local_write(spec->access) && !(spec->access & IBV_ACCESS_LOCAL_WRITE)) ||
        spec->address + spec->bytes < spec->address || spec->iova + spec->bytes < spec->iova)
        return -EINVAL;
    if (!(spec->access & IBV_ACCESS_ON_DEMAND) &&
        !may_pin(context, pinned_pages_bytes(spec->address, spec->bytes), "region"))
        return -ENOMEM;
    return key_new(context, OBJECT_REGION,
                   (struct key){.pd = spec->pd,
                                .access = spec->access,
                                .kind = KEY_REGION,
                                .bytes = spec->bytes,
                                .address = spec->address,
                                .iova = spec->access & IBV_ACCESS_ZERO_BASED ? 0 : spec->iova},
                   key);
}

int hca_deregister(struct hca_context *context, uint32_t handle)
{
    return key_destroy(context, OBJECT_REGION, handle);
}

int hca_alloc_window(struct hca_context *context, uint32_t pd, enum ibv_mw_type type, uint32_t *key)
{
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
        return -EINVAL;
    return key_new(context, OBJECT_WINDOW,
                   (struct key){.pd = pd, .kind = type == IBV_MW_TYPE_1 ? KEY_WINDOW_1 : KEY_WINDOW_2}, key);
}

int hca_dealloc_window(struct hca_context *context, uint32_t handle)
{
    return key_destroy(context, OBJECT_WINDOW, handle);
}

static struct hca_key *find_key(struct hca_qp *qp, enum object_kind kind, uint32_t value)
{
    struct hca_key *key = object_find(qp->object.context, kind, value >> KEY_TAG_BITS);

    return key && key->pd == qp->pd && (kind == OBJECT_WINDOW || key->shared->key == value) ? key : nullptr;
}

/* The rules are those of the specification's C10-72 to C10-75, and o10-37 for type 2. */
static const char *check_bind(const struct hca_key *window, const struct hca_key *region,
                              const struct send_wqe *wqe)
{
    if (!window)
        return "is no window of the QP's protection domain";
    bool type_2 = window->shared->kind == KEY_WINDOW_2;
    if (type_2 && window->region)
        return "is still bound";
    if (!wqe->bind.bytes)
        return type_2 ? "is of type 2, which cannot be bound to nothing" : nullptr;
    if (!type_2 && wqe->bind.access & IBV_ACCESS_ZERO_BASED)
        return "is of type 1, which cannot be zero-based";
    if (!region)
        return "was to be bound to an invalid region";

    const struct key *under = region->shared;
    if (!(under->access & IBV_ACCESS_MW_BIND) || under->access & IBV_ACCESS_ZERO_BASED)
        return "was to be bound to a region that allows no windows";
    if (needs_local_write(wqe->bind.access) && !(under->access & IBV_ACCESS_LOCAL_WRITE))
        return "would allow writes to a read-only region";
    return key_covers(under, wqe->remote_address, wqe->bind.bytes) ? nullptr
                                                                   : "would reach outside its region";
}

bool window_bind(struct hca_qp *qp, const struct send_wqe *wqe, struct refusal *refusal)
{
    struct hca_key *window = find_key(qp, OBJECT_WINDOW, wqe->bind.window_key);
    struct hca_key *region = find_key(qp, OBJECT_REGION, wqe->bind.region_key);

    *refusal = (struct refusal){"window", wqe->bind.window_key, check_bind(window, region, wqe)};
    if (refusal->text)
        return false;
    withdraw(window);
    if (!wqe->bind.bytes)
        return true;

    struct key *entry = window->shared;
    window->region = &region->object;
    window->region->users++;
    entry->access = (wqe->bind.access & REMOTE_ACCESS) | (region->shared->access & IBV_ACCESS_ON_DEMAND);
    entry->bound_qpn = qp->shared->qpn;
    entry->iova = wqe->bind.access & IBV_ACCESS_ZERO_BASED ? 0 : wqe->remote_address;
    entry->bytes = wqe->bind.bytes;
    entry->address = region->shared->address + (wqe->remote_address - region->shared->iova);
    entry->key = window->object.handle << KEY_TAG_BITS | (wqe->rkey & KEY_TAG_MASK);
    return true;
}

bool window_invalidate(struct hca_qp *qp, uint32_t rkey, struct refusal *refusal)
{
    *refusal = (struct refusal){"the key to invalidate", rkey,
                                keys_may_invalidate(&qp->hca->tables, qp->shared, rkey)};
    if (!refusal->text)
        withdraw(find_key(qp, OBJECT_WINDOW, rkey));
    return !refusal->text;
}
