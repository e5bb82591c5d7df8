/* A client of an emulated card. Its process runs the card, and now and then the cards that it sends to. */
#pragma once

#include "drivers/hal/lanai.h"
#include "emu/guest/guest.h"
#include "emu/lanai/shared/turn.h"

enum {
    CLIENT_UNSERVED = 8
};

struct client {
    struct hal_lanai lanai;
    struct card_site site;
    struct guest_file file;
    const struct card *card;
    struct card_state *state;
    const struct mcp *mcp;
    uint32_t image;

    /* Cards that were left packets to pick up for themselves: each index plus one, by its remainder. */
    _Atomic uint32_t unserved[CLIENT_UNSERVED];
    _Atomic bool any_unserved;
    _Atomic uint64_t help_due_ns; /* 0 until a poll finds nothing to do. */
};

static inline struct client *client_of(const struct hal_lanai *lanai)
{
    return (struct client *)lanai;
}

void client_init_site(struct client *client);
void client_report(uint32_t card, const char *text);
