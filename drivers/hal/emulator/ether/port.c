#include "drivers/hal/emulator/ether/rings.h"

#include <errno.h>
#include <string.h>

extern const struct hal_firmware ether_mcp_firmware;

/* A port is its card's client under another name. */
static struct hal_lanai *lanai_of(const struct hal_ether *port)
{
    return (struct hal_lanai *)port;
}

static struct ether_rings *rings_of(const struct hal_ether *port)
{
    return lanai_of(port)->host_memory;
}

int hal_ether_open(unsigned unit, struct hal_ether **port)
{
    struct hal_lanai_options options = {0, &ether_mcp_firmware, sizeof(struct ether_rings)};
    char why[LANAI_TEXT_BYTES];
    struct lanai_info info;
    struct hal_lanai *lanai;
    int error;

    while (!(error = hal_lanai_probe(options.unit, &info)) && (info.medium != LANAI_ETHERNET || unit--))
        options.unit++;
    if (!error)
        error = hal_lanai_open(&options, &lanai, why);
    if (error)
        return error;
    error = hal_lanai_control(lanai, nullptr, 0);
    if (error)
        hal_lanai_close(lanai);
    else
        *port = (struct hal_ether *)lanai;
    return error;
}

void hal_ether_close(struct hal_ether *port)
{
    hal_lanai_close(lanai_of(port));
}

const uint8_t *hal_ether_mac(const struct hal_ether *port)
{
    return lanai_of(port)->info->mac;
}

int hal_ether_send(struct hal_ether *port, const void *frame, size_t bytes)
{
    struct ether_ring *ring = &rings_of(port)->send;

    if (bytes < HAL_ETHER_HEADER_BYTES || bytes > HAL_ETHER_MAX_FRAME_BYTES)
        return -EMSGSIZE;
    if (ring->produced - ring->consumed == ETHER_RING_FRAMES) {
        hal_lanai_poll(lanai_of(port));
        return -EAGAIN;
    }
    struct ether_frame *slot = &ring->frames[ring->produced % ETHER_RING_FRAMES];
    slot->length = (uint32_t)bytes;
    memcpy(slot->bytes, frame, bytes);
    ring->produced++;
    hal_lanai_doorbell(lanai_of(port));
    return 0;
}

size_t hal_ether_receive(struct hal_ether *port, uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES])
{
    struct ether_ring *ring = &rings_of(port)->receive;

    if (ring->consumed == ring->produced)
        hal_lanai_poll(lanai_of(port));
    if (ring->consumed == ring->produced)
        return 0;
    const struct ether_frame *slot = &ring->frames[ring->consumed % ETHER_RING_FRAMES];
    size_t bytes = slot->length;
    memcpy(frame, slot->bytes, bytes);
    ring->consumed++;
    return bytes;
}

void hal_ether_wait(struct hal_ether *port, uint64_t deadline_ns)
{
    const struct ether_ring *ring = &rings_of(port)->receive;
    uint32_t seen = hal_lanai_interrupts(lanai_of(port));

    if (ring->consumed == ring->produced)
        hal_lanai_wait(lanai_of(port), seen, deadline_ns);
}
