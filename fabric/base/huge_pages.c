#include "fabric/base/huge_pages.h"

#include <glib.h>
#include <sys/mman.h>

void *huge_pages_alloc(size_t bytes)
{
    if (bytes < HUGE_PAGE_BYTES)
        return g_aligned_alloc(1, bytes, 64);

    void *memory = g_aligned_alloc(1, bytes, HUGE_PAGE_BYTES);
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}
