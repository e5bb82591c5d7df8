#include "tests/trunk/held_mcp.h"

#include <signal.h>
#include <unistd.h>

static bool start(struct lanai *card, char why[LANAI_TEXT_BYTES])
{
    return true;
}

static void send_more(struct lanai *card)
{
    const struct held_sram *sram = card->sram;

    while (sram->sent != sram->wanted &&
           lanai_send(card, &(struct lanai_send){&(struct lanai_route){}, "\0\1", 2})) {
        ++*LANAI_CHANGE(card, uint32_t, &sram->sent);
        lanai_commit(card);
    }
}

static void doorbell(struct lanai *card, unsigned client)
{
    struct held_sram *sram = (struct held_sram *)card->sram;

    if (atomic_compare_exchange_strong(&sram->holder, &(int32_t){getpid()}, 0))
        raise(SIGSTOP);
    send_more(card);
}

static void receive(struct lanai *card, const struct lanai_packet *packet)
{
    const struct held_sram *sram = card->sram;

    lanai_publish(card, &sram->received_shown, ++*LANAI_CHANGE(card, uint32_t, &sram->received));
}

const struct mcp mcp_program = {"held", start, doorbell, receive, send_more};
