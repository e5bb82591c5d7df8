#include "emu/hca/shared/keys.h"

#include <sys/param.h>

static const char *check(const struct key *entry, uint32_t key, uint32_t pd, unsigned access, uint64_t iova,
                         uint64_t bytes)
{
    if (!key || entry->key != key)
        return "is not a valid key";
    if (entry->pd != pd)
        return "belongs to another protection domain";
    if (access & ~entry->access)
        return access & IBV_ACCESS_LOCAL_WRITE     ? "does not allow local writes"
               : access & IBV_ACCESS_REMOTE_WRITE  ? "does not allow remote writes"
               : access & IBV_ACCESS_REMOTE_ATOMIC ? "does not allow atomics"
                                                   : "does not allow remote reads";
    if (!key_covers(entry, iova, bytes))
        return "does not cover the range";
    return nullptr;
}

static void start_spans(struct spans *spans, const struct qp *qp)
{
    spans->process = qp->process;
    spans->count = 0;
    spans->may_fault = false;
}

static void add_span(struct spans *spans, const struct key *entry, uint64_t iova, uint64_t bytes)
{
    spans->at[spans->count++] = (struct iovec){(void *)(entry->address + (iova - entry->iova)), bytes};
    spans->may_fault |= (entry->access & IBV_ACCESS_ON_DEMAND) != 0;
}

const char *keys_local(const struct hca_tables *tables, const struct qp *qp, uint32_t pd,
                       const struct ibv_sge *sges, uint32_t sge_count, unsigned access, uint64_t offset,
                       uint64_t bytes, struct spans *spans)
{
    start_spans(spans, qp);
    for (const struct ibv_sge *sge = sges; bytes && sge < sges + sge_count; sge++) {
        if (offset >= sge->length) {
            offset -= sge->length;
            continue;
        }
        const struct key *entry = key_slot(tables, sge->lkey);
        uint64_t taken = MIN(bytes, sge->length - offset);
        /* An adapter notices only what it touches, so a receive may name more than is registered. */
        const char *refusal = check(entry, sge->lkey, pd, access, sge->addr + offset, taken);
        if (refusal || entry->kind != KEY_REGION) {
            spans->refused_key = sge->lkey;
            return refusal ? refusal : "is a window's, which grants only remote access";
        }
        add_span(spans, entry, sge->addr + offset, taken);
        bytes -= taken;
        offset = 0;
    }
    return nullptr;
}

static const char *check_binding(const struct key *entry, const struct qp *qp)
{
    return entry->kind == KEY_WINDOW_2 && entry->bound_qpn != qp->qpn ? "is bound to another QP" : nullptr;
}

const char *keys_remote(const struct hca_tables *tables, const struct qp *qp, uint32_t rkey, unsigned access,
                        uint64_t iova, uint64_t bytes, struct spans *spans)
{
    const struct key *entry = key_slot(tables, rkey);

    start_spans(spans, qp);
    /* An empty read or write needs no valid key. */
    if (!bytes)
        return nullptr;
    const char *refusal = check(entry, rkey, qp->pd, access, iova, bytes);
    if (refusal)
        return refusal;
    add_span(spans, entry, iova, bytes);
    return check_binding(entry, qp);
}

const char *keys_may_invalidate(const struct hca_tables *tables, const struct qp *qp, uint32_t rkey)
{
    const struct key *entry = key_slot(tables, rkey);
    const char *refusal = check(entry, rkey, qp->pd, 0, entry->iova, 0);

    if (refusal)
        return refusal;
    return entry->kind == KEY_WINDOW_2 ? check_binding(entry, qp) : "is not a type 2 window's";
}
