/* Memory for large tables that are read at random, where misses in the TLB would cost more than the work. */
#pragma once

#include <stddef.h>

enum {
    HUGE_PAGE_BYTES = 2 * 1024 * 1024
};

/* Aligned to a cache line at least, and not cleared. Free it with g_aligned_free(). */
void *huge_pages_alloc(size_t bytes);
