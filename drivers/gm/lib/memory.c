/* Registration, and the allocator of registered memory. */
#include "drivers/gm/lib/port.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Lies just before what gm_dma_malloc() returns. */
struct block {
    alignas(GM_RDMA_GRANULARITY) struct block *next;
    struct block **place; /* What points to it. */
    size_t length;
};

/* The page's count, with the nodes above it made as needed; nullptr if there are no more. */
static _Atomic uint16_t *count_of(struct gm_port *port, uint64_t page)
{
    struct gm_pages *pages = &port->host->pages;
    unsigned node = 0;

    for (int level = GM_PAGE_LEVELS - 1; level; level--) {
        _Atomic uint16_t *entry = &pages->nodes[node][gm_page_entry(page, level)];

        if (!*entry && port->page_nodes_used == GM_PAGE_NODES)
            return nullptr;
        if (!*entry)
            *entry = (uint16_t)port->page_nodes_used++;
        node = *entry;
    }
    return &pages->nodes[node][gm_page_entry(page, 0)];
}

static uint64_t first_page(const void *memory)
{
    return (uintptr_t)memory >> GM_PAGE_SHIFT;
}

static uint64_t end_page(const void *memory, size_t length)
{
    return length ? (((uintptr_t)memory + length - 1) >> GM_PAGE_SHIFT) + 1 : first_page(memory);
}

static void add_to_counts(struct gm_port *port, const void *memory, size_t length, int change)
{
    for (uint64_t page = first_page(memory); page < end_page(memory, length); page++) {
        _Atomic uint16_t *count = count_of(port, page);

        atomic_store_explicit(count, (uint16_t)(*count + change), memory_order_release);
    }
}

static gm_status_t pin(struct gm_port *port, void *memory, size_t length)
{
    for (uint64_t page = first_page(memory); page < end_page(memory, length); page++) {
        const _Atomic uint16_t *count = count_of(port, page);

        if (!count)
            return GM_PAGE_TABLE_FULL;
        if (*count == UINT16_MAX)
            return GM_PTE_REF_CNT_OVERFLOW;
    }
    add_to_counts(port, memory, length, 1);
    /* A put raises no event, so this is the only chance to say so. */
    hal_mark_written(memory, length);
    return GM_SUCCESS;
}

static void unpin(struct gm_port *port, void *memory, size_t length)
{
    add_to_counts(port, memory, length, -1);
    if (port->remote_allowed && !gm_pages_cover(&port->host->pages, (uintptr_t)memory, length))
        port_control(port, (struct gm_control){GM_CONTROL_SETTLE});
}

gm_status_t gm_register_memory(struct gm_port *port, void *memory, gm_size_t length)
{
    if (!gm_range_is_valid((uintptr_t)memory, length))
        return GM_INVALID_PARAMETER;
    return !length || hal_is_mapped((uintptr_t)memory, length) ? pin(port, memory, length) : GM_MEMORY_FAULT;
}

gm_status_t gm_register_memory_ex(struct gm_port *port, void *memory, gm_size_t length, void *pvma)
{
    return pvma == memory ? gm_register_memory(port, memory, length) : GM_INVALID_PARAMETER;
}

gm_status_t gm_deregister_memory(struct gm_port *port, void *memory, gm_size_t length)
{
    if (!gm_pages_cover(&port->host->pages, (uintptr_t)memory, length))
        return GM_INVALID_PARAMETER;
    unpin(port, memory, length);
    return GM_SUCCESS;
}

gm_status_t gm_allow_remote_memory_access(struct gm_port *port)
{
    port->remote_allowed = true;
    return port_control(port, (struct gm_control){GM_CONTROL_ALLOW_REMOTE});
}

static void link_block(struct block **list, struct block *block)
{
    block->next = *list;
    block->place = list;
    if (block->next)
        block->next->place = &block->next;
    *list = block;
}

static void unlink_block(struct block *block)
{
    *block->place = block->next;
    if (block->next)
        block->next->place = block->place;
}

static bool is_being_sent(const struct gm_port *port, const struct block *block)
{
    for (const struct send_token *send = port->sends; send < port->sends + GM_SEND_TOKENS; send++)
        if (send->state == TOKEN_SENDING && send->address - (uintptr_t)(block + 1) < block->length)
            return true;
    return false;
}

/* Programs free a buffer that is still being sent. GM's pool kept it pinned and whole, and so do we. */
static void release_freed_blocks(struct gm_port *port)
{
    for (struct block *block = port->freed_blocks, *next; block; block = next) {
        next = block->next;
        if (is_being_sent(port, block))
            continue;
        unlink_block(block);
        unpin(port, block + 1, block->length);
        free(block);
    }
}

void *gm_dma_malloc(struct gm_port *port, gm_size_t length)
{
    /* The kernel copies between processes page by page, so large pages make that quicker. */
    size_t alignment = length >= HUGE_PAGE_BYTES / 4 ? HUGE_PAGE_BYTES : sizeof(struct block);
    size_t bytes = (sizeof(struct block) + length + alignment - 1) / alignment * alignment;

    release_freed_blocks(port);
    struct block *block = length >> GM_ADDRESS_BITS ? nullptr : aligned_alloc(alignment, bytes);
    if (!block)
        return nullptr;
    if (alignment == HUGE_PAGE_BYTES)
        madvise(block, bytes, MADV_HUGEPAGE);
    block->length = bytes - sizeof(*block);
    if (pin(port, block + 1, block->length) != GM_SUCCESS) {
        free(block);
        return nullptr;
    }
    link_block(&port->blocks, block);
    return block + 1;
}

void *gm_dma_calloc(struct gm_port *port, gm_size_t count, gm_size_t length)
{
    size_t bytes;
    void *memory = ckd_mul(&bytes, count, length) ? nullptr : gm_dma_malloc(port, bytes);

    return memory ? memset(memory, 0, bytes) : nullptr;
}

void gm_dma_free(struct gm_port *port, void *memory)
{
    if (!memory)
        return;
    struct block *block = (struct block *)memory - 1;
    unlink_block(block);
    link_block(&port->freed_blocks, block);
    release_freed_blocks(port);
}

static void free_all(struct block *block)
{
    for (struct block *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

void port_free_blocks(struct gm_port *port)
{
    free_all(port->blocks);
    free_all(port->freed_blocks);
}
