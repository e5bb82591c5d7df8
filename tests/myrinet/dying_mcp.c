#include "tests/myrinet/dying_mcp.h"

#include <signal.h>

static bool start(struct lanai *card, char why[LANAI_TEXT_BYTES])
{
    return true;
}

static void doorbell(struct lanai *card, unsigned client)
{
    struct dying_sram *sram = (struct dying_sram *)card->sram;

    while (sram->counted != sram->wanted) {
        uint32_t count = ++*LANAI_CHANGE(card, uint32_t, &sram->counted);

        lanai_send(card, &(struct lanai_send){nullptr, &count, sizeof(count), .flags = LANAI_LOOPBACK});
        if (atomic_compare_exchange_strong(&sram->fatal_count, &count, 0))
            raise((int)sram->signal);
        lanai_commit(card);
    }
}

/* It shows the packets' numbers as the digits of one. */
static void receive(struct lanai *card, const struct lanai_packet *packet)
{
    const struct dying_sram *sram = card->sram;
    uint32_t *received = LANAI_CHANGE(card, uint32_t, &sram->received);

    *received = *received * 10 + *(const uint32_t *)packet->bytes;
    lanai_publish(card, &sram->received_shown, *received);
}

const struct mcp mcp_program = {"dying", start, doorbell, receive};
