/* The kinds of card, and the list of them that --nic names. */
#pragma once

#include "emu/lanai/shared/mcp.h"

#include <glib.h>

struct card_model {
    const char *name;
    struct lanai_info info; /* What all cards of the kind have in common. */
    /* The host's bus: a write to the card, the start of a DMA, and DMA from and to host memory. */
    uint32_t doorbell_ns, dma_setup_ns, read_mb_per_s, write_mb_per_s;
};

enum {
    NICS_MAX = 8
};

/* Each entry is a network of its own, in the topology's shape. Zeroed, it means an HCA and nothing else. */
struct nic_list {
    struct {
        const struct card_model *model;
        uint32_t sram_bytes;
    } cards[NICS_MAX];
    unsigned count;
    bool hca_named;
};

static inline bool nics_have_hca(const struct nic_list *nics)
{
    return nics->hca_named || !nics->count;
}

/* Adds those of a text such as "hca,lanai9,lanai4:sram=512K". */
bool nics_parse(struct nic_list *nics, const char *text, GError **error);
