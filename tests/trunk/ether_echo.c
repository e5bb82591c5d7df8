/* The HAL's Ethernet port. `ether_echo` returns frames to their sender; `ether_echo ask` checks that. */
#include "drivers/hal.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#define MS UINT64_C(1000000)

static const uint8_t type[2] = {0x90, 0x00};

static size_t receive(struct hal_ether *port, uint8_t *frame, uint64_t wait_ns)
{
    for (uint64_t deadline_ns = hal_now_ns() + wait_ns; hal_now_ns() < deadline_ns;) {
        size_t length = hal_ether_receive(port, frame);

        if (length && memcmp(frame + 12, type, sizeof(type)) == 0)
            return length;
        if (!length)
            hal_ether_wait(port, deadline_ns);
    }
    return 0;
}

static void ask(struct hal_ether *port, size_t length)
{
    uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES], answer[HAL_ETHER_MAX_FRAME_BYTES];
    int tries = 0;

    for (size_t i = 0; i < length; i++)
        frame[i] = i < 6 ? 0xff : (uint8_t)(i * 7 + i / 256);
    memcpy(frame + 6, hal_ether_mac(port), 6);
    memcpy(frame + 12, type, sizeof(type));
    do {
        tries++;
        assert(tries < 1000);
        assert(hal_ether_send(port, frame, length) == 0);
    } while (receive(port, answer, 50 * MS) != length);
    assert(memcmp(frame + 12, answer + 12, length - 12) == 0);
}

int main(int argc, char **argv)
{
    uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES];
    struct hal_ether *port, *other;

    assert(hal_ether_open(0, &port) == 0);
    assert(hal_ether_open(0, &other) == -EBUSY);
    assert(hal_ether_open(1, &other) == -ENODEV);
    assert(hal_ether_send(port, frame, sizeof(frame) + 1) == -EMSGSIZE);
    for (size_t length = 60; argc > 1 && length <= sizeof(frame); length += 530)
        ask(port, length);
    for (size_t length; argc == 1 && (length = receive(port, frame, 60000 * MS));) {
        memcpy(frame, frame + 6, 6);
        memcpy(frame + 6, hal_ether_mac(port), 6);
        hal_ether_send(port, frame, length);
    }
    hal_ether_close(port);
    return 0;
}
