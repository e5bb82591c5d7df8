/*
 * `held_card send` sends packets until it is ended. `held_card` prints its process id and stops, holding up
 * its card. Once it is continued, it ends when more packets have come than the card could have kept.
 */
#include "tests/trunk/held_mcp.h"

#include <stdio.h>
#include <unistd.h>

enum {
    PACKETS_PER_PAUSE = 8,
    PAUSE_NS = 1000000,
    AWAITED_PACKETS = 1500,
};

extern const struct hal_firmware held_mcp_firmware;

static void send_without_end(struct hal_lanai *lanai)
{
    for (struct held_sram *sram = lanai->sram;; hal_sleep(PAUSE_NS)) {
        sram->wanted += PACKETS_PER_PAUSE;
        hal_lanai_doorbell(lanai);
    }
}

int main(int argc, char **argv)
{
    struct hal_lanai *lanai;
    char why[LANAI_TEXT_BYTES];

    if (hal_lanai_open(&(struct hal_lanai_options){0, &held_mcp_firmware}, &lanai, why)) {
        fprintf(stderr, "%s\n", why);
        return 1;
    }
    struct held_sram *sram = lanai->sram;
    if (argc > 1)
        send_without_end(lanai);
    printf("%d\n", getpid());
    fflush(stdout);
    for (sram->holder = getpid(); sram->holder;)
        hal_lanai_doorbell(lanai);
    for (uint32_t before = sram->received_shown; sram->received_shown - before < AWAITED_PACKETS;)
        hal_sleep(PAUSE_NS);
    hal_lanai_close(lanai);
    return 0;
}
