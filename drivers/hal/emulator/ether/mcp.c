#include "drivers/hal/emulator/ether/rings.h"

#include <errno.h>
#include <string.h>

struct sram {
    bool owned;
    unsigned owner;
    uint32_t sent, received;
};

static bool start(struct lanai *card, char why[LANAI_TEXT_BYTES])
{
    return true;
}

static int control(struct lanai *card, unsigned client, void *data, size_t bytes)
{
    if (((const struct sram *)card->sram)->owned)
        return -EBUSY;
    *LANAI_CHANGE(card, struct sram, card->sram) = (struct sram){true, client};
    return 0;
}

static void detach(struct lanai *card, unsigned client)
{
    if (((const struct sram *)card->sram)->owner == client)
        LANAI_CHANGE(card, struct sram, card->sram)->owned = false;
}

static struct ether_rings *rings_of(struct lanai *card)
{
    const struct sram *sram = card->sram;

    return sram->owned ? lanai_host_memory(card, sram->owner) : nullptr;
}

static void send_frames(struct lanai *card)
{
    const struct sram *sram = card->sram;
    struct ether_rings *rings = rings_of(card);

    while (rings && sram->sent != rings->send.produced && lanai_can_send(card)) {
        const struct ether_frame *frame = &rings->send.frames[sram->sent % ETHER_RING_FRAMES];
        struct lanai_route route = {LANAI_MAC_BYTES};
        uint32_t length = frame->length;

        memcpy(route.bytes, frame->bytes, LANAI_MAC_BYTES);
        if (length >= HAL_ETHER_HEADER_BYTES && length <= HAL_ETHER_MAX_FRAME_BYTES)
            lanai_send(card, &(struct lanai_send){&route, frame->bytes + ETHER_ADDRESSES_BYTES,
                                                  length - ETHER_ADDRESSES_BYTES});
        lanai_publish(card, &rings->send.consumed, ++LANAI_CHANGE(card, struct sram, sram)->sent);
        lanai_commit(card);
    }
}

static void doorbell(struct lanai *card, unsigned client)
{
    send_frames(card);
}

static void receive(struct lanai *card, const struct lanai_packet *packet)
{
    const struct sram *sram = card->sram;
    struct ether_rings *rings = rings_of(card);

    if (!rings || packet->status != LANAI_PACKET_GOOD || packet->present != packet->length)
        return;
    if (sram->received - rings->receive.consumed >= ETHER_RING_FRAMES) {
        lanai_report(card, "a frame was dropped, as the receive ring was full");
        return;
    }
    struct ether_frame *frame = &rings->receive.frames[sram->received % ETHER_RING_FRAMES];
    frame->length = ETHER_ADDRESSES_BYTES + packet->length;
    memcpy(frame->bytes, packet->destination, LANAI_MAC_BYTES);
    memcpy(frame->bytes + LANAI_MAC_BYTES, packet->source, LANAI_MAC_BYTES);
    lanai_write_host(card, frame->bytes + ETHER_ADDRESSES_BYTES, packet->bytes, packet->length);
    lanai_publish(card, &rings->receive.produced, ++LANAI_CHANGE(card, struct sram, sram)->received);
    lanai_interrupt(card, sram->owner);
}

const struct mcp mcp_program = {"Ethernet", start, doorbell, receive, send_frames, nullptr, control, detach};
