/*
 * The locked-memory limit, which only a fault sets. As on Linux it is each process's own, and queues count
 * towards it as well as regions.
 */
#include "emu/hca/qp.h"
#include "fabric/fault/faults.h"

#include <inttypes.h>
#include <unistd.h>

uint64_t pinned_pages_bytes(uint64_t address, uint64_t bytes)
{
    uint64_t page = (uint64_t)getpagesize();

    return bytes ? ((address + bytes - 1) / page - address / page + 1) * page : 0;
}

uint64_t pinned_ring_bytes(const struct ring *ring)
{
    return ring->mask ? pinned_pages_bytes(0, ring_bytes(ring)) : 0;
}

/* As hardware has them: our own ring is larger, for the payloads that it stages. */
uint64_t pinned_cq_bytes(uint32_t depth)
{
    return pinned_pages_bytes(0, (uint64_t)depth * 64);
}

static uint64_t pinned_by(const struct hca_tables *tables, enum object_kind kind, uint32_t handle)
{
    switch (kind) {
    case OBJECT_REGION:
        return tables->keys[handle].access & IBV_ACCESS_ON_DEMAND
                   ? 0
                   : pinned_pages_bytes(tables->keys[handle].address, tables->keys[handle].bytes);
    case OBJECT_QP:
        return pinned_ring_bytes(&tables->qps[handle].sq) + pinned_ring_bytes(&tables->qps[handle].rq);
    case OBJECT_SRQ:
        return pinned_ring_bytes(&tables->srqs[handle].ring);
    case OBJECT_CQ:
        return pinned_cq_bytes(tables->cqs[handle].depth);
    default:
        return 0;
    }
}

bool may_pin(const struct hca_context *asker, uint64_t bytes, const char *what)
{
    const struct hca *hca = asker->hca;
    uint64_t pinned = 0;

    if (!asker->caller || !faults_have(hca->emu->faults, FAULT_MEMLOCK))
        return true;
    for (const GList *link = hca->contexts.head; link; link = link->next) {
        const struct hca_context *context = link->data;

        for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
            for (const GList *object = context->objects[kind].head; object; object = object->next)
                if (((const struct object *)object->data)->process == asker->caller)
                    pinned += pinned_by(&hca->tables, kind, ((const struct object *)object->data)->handle);
    }

    const struct fault *fault =
        faults_exceed(hca->emu->faults, FAULT_MEMLOCK, context_host(asker), pinned + bytes);
    if (fault)
        journal_add(hca->emu->journal, JOURNAL_NOTE, context_host(asker), 0,
                    "%s: a %s of %" PRIu64 " bytes gets ENOMEM: %" PRIu64 " of %" PRIu64
                    " bytes are locked already (fault %u)",
                    context_name(asker), what, bytes, pinned, fault->spec.value, fault->number);
    return !fault;
}
