/*
 * A completion queue's entries. A small SEND is staged: its bytes travel in the entry, and the receiver's
 * poll places them before it returns the completion. That spares the sender a system call.
 */
#pragma once

#include "emu/hca/shared/txn.h"

struct cq_entry {
    /* Its position, salted so that no old payload looks like one. Stored last. */
    _Atomic uint64_t tag;
    struct completion completion; /* QP number 0 marks one that was withdrawn. */
    uint64_t destination;
    char staged[];
};

enum {
    STAGE_MAX_BYTES = 8192,
    /* Room for staged bytes, besides that for entries. */
    STAGE_TOTAL_BYTES = 128 * 1024,
    /* An entry never wraps: it runs past the ring's end, into this. */
    CQ_SLACK_BYTES = STAGE_MAX_BYTES + CQ_ENTRY_BYTES,
};

static inline size_t cq_entry_bytes(uint16_t staged_bytes)
{
    size_t bytes =
        sizeof(struct cq_entry) + (staged_bytes < STAGE_MAX_BYTES ? staged_bytes : STAGE_MAX_BYTES);

    return (bytes + CQ_ENTRY_BYTES - 1) & ~(size_t)(CQ_ENTRY_BYTES - 1);
}

static inline struct cq_entry *cq_entry_at(const struct hca_tables *tables, const struct cq *cq,
                                           uint64_t position)
{
    return arena_at(tables->arena,
                    cq->ring + (position & (cq->ring_bytes - 1) & ~(uint64_t)(CQ_ENTRY_BYTES - 1)));
}

/* nullptr if none has been published there yet. */
static inline struct cq_entry *cq_entry_find(const struct hca_tables *tables, const struct cq *cq,
                                             uint64_t position)
{
    struct cq_entry *entry = cq_entry_at(tables, cq, position);

    return atomic_load_explicit(&entry->tag, memory_order_acquire) == (position ^ cq->salt) ? entry : nullptr;
}

static inline bool cq_ring_is_empty(const struct hca_tables *tables, const struct cq *cq)
{
    return !cq_entry_find(tables, cq, guard_peek(tables, &cq->consumer, struct cq_consumer)->head);
}

/* The receiver is polling this line, so each separate write to it would cost a trip between the cores. */
static inline void cq_entry_publish(struct cq_entry *entry, const struct publication *publication)
{
    memcpy((char *)entry + sizeof(entry->tag), &publication->first_line[1],
           CQ_ENTRY_BYTES - sizeof(entry->tag));
    atomic_store_explicit(&entry->tag, publication->first_line[0], memory_order_release);
}

/* For txn_commit: locks the CQs, and turns the pending completions into publications. */
enum txn_result cq_ring_prepare(struct executor *executor);

/* The rest are transactions of their own. */

/* The caller keeps other pollers out. Returns how many completions it took. */
unsigned cq_ring_poll(struct executor *executor, const struct cq *cq, unsigned count, struct ibv_wc *wcs);

/* Places all staged bytes, with no help from the receiver. False if its memory cannot be reached. */
bool cq_ring_drain(struct executor *executor, const struct cq *cq);

void cq_ring_arm(struct executor *executor, const struct cq *cq, enum cq_arm arm);
/* Raises the event now, if the CQ is armed for any completion and already holds one. */
void cq_ring_fire_if_missed(struct executor *executor, uint32_t slot);
