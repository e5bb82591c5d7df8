/* ether.h on a DPDK port. */
#include "drivers/hal/dpdk/wire.h"
#include "drivers/hal/system.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* There is one port, and wire.c has its state. */
struct hal_ether {
    char unused;
};

int hal_ether_open(unsigned unit, struct hal_ether **port)
{
    static struct hal_ether only;

    if (unit || !wire_is_there())
        return -ENODEV;
    if (!wire_claim(WIRE_FOR_ETHER))
        return -EBUSY;
    *port = &only;
    return 0;
}

void hal_ether_close(struct hal_ether *port)
{
    wire_release();
}

const uint8_t *hal_ether_mac(const struct hal_ether *port)
{
    return wire_mac();
}

int hal_ether_send(struct hal_ether *port, const void *frame, size_t bytes)
{
    if (bytes < HAL_ETHER_HEADER_BYTES || bytes > HAL_ETHER_MAX_FRAME_BYTES)
        return -EMSGSIZE;
    wire_send(frame, (const uint8_t *)frame + 12, bytes - 12);
    wire_flush();
    return 0;
}

size_t hal_ether_receive(struct hal_ether *port, uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES])
{
    size_t length = 0;
    const uint8_t *next = wire_receive(&length);

    if (next)
        memcpy(frame, next, length);
    return length;
}

void hal_ether_wait(struct hal_ether *port, uint64_t deadline_ns)
{
    uint64_t now_ns = hal_now_ns();

    if (deadline_ns > now_ns)
        hal_sleep(MIN(deadline_ns - now_ns, WIRE_REST_NS));
}
