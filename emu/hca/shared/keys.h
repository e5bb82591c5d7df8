/* Memory keys: from a program's addresses to spans, with every check that an adapter makes. */
#pragma once

#include "emu/hca/shared/objects.h"

static inline bool key_covers(const struct key *entry, uint64_t iova, uint64_t bytes)
{
    return iova >= entry->iova && bytes <= entry->bytes && iova - entry->iova <= entry->bytes - bytes;
}

/* Each returns nullptr, or why the access is refused. `access` is of enum ibv_access_flags. */

/* The part of a scatter list that holds `bytes` from `offset` on. The list must be long enough. */
const char *keys_local(const struct hca_tables *tables, const struct qp *qp, uint32_t pd,
                       const struct ibv_sge *sges, uint32_t sge_count, unsigned access, uint64_t offset,
                       uint64_t bytes, struct spans *spans);

const char *keys_remote(const struct hca_tables *tables, const struct qp *qp, uint32_t rkey, unsigned access,
                        uint64_t iova, uint64_t bytes, struct spans *spans);

const char *keys_may_invalidate(const struct hca_tables *tables, const struct qp *qp, uint32_t rkey);
