/*
 * Which pages of a port's process the card may reach: a count of registrations for each, in a tree of three
 * levels. The library writes it while the card reads, so nodes are added and never taken away.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    GM_PAGE_SHIFT = 12,
    GM_PAGE_NODE_BITS = 12,
    GM_PAGE_NODE_ENTRIES = 1 << GM_PAGE_NODE_BITS,
    GM_PAGE_LEVELS = 3,
    GM_ADDRESS_BITS = GM_PAGE_SHIFT + GM_PAGE_LEVELS * GM_PAGE_NODE_BITS,
    GM_PAGE_NODES = 4000, /* A leaf covers 16 MiB. */
};

/* Node 0 is the root. Above the leaves, an entry is a node's index, or 0. */
struct gm_pages {
    _Atomic uint16_t nodes[GM_PAGE_NODES][GM_PAGE_NODE_ENTRIES];
};

static inline unsigned gm_page_entry(uint64_t page, int level)
{
    return (page >> (level * GM_PAGE_NODE_BITS)) % GM_PAGE_NODE_ENTRIES;
}

static inline bool gm_range_is_valid(uint64_t address, uint64_t length)
{
    return !((address | length | (address + length)) >> GM_ADDRESS_BITS);
}

/* The leaf that counts this page, or 0. */
static inline unsigned gm_page_leaf(const struct gm_pages *pages, uint64_t page)
{
    unsigned middle = pages->nodes[0][gm_page_entry(page, 2)] % GM_PAGE_NODES;

    return middle ? pages->nodes[middle][gm_page_entry(page, 1)] % GM_PAGE_NODES : 0;
}

static inline bool gm_pages_cover(const struct gm_pages *pages, uint64_t address, uint64_t length)
{
    unsigned leaf = 0;

    if (!length || !gm_range_is_valid(address, length))
        return !length;
    for (uint64_t page = address >> GM_PAGE_SHIFT; page <= (address + length - 1) >> GM_PAGE_SHIFT; page++) {
        if (!leaf || !gm_page_entry(page, 0))
            leaf = gm_page_leaf(pages, page);
        if (!leaf || !pages->nodes[leaf][gm_page_entry(page, 0)])
            return false;
    }
    return true;
}
