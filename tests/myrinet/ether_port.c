/* The HAL's Ethernet port. It needs a host with three on one switch. */
#include "drivers/hal.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct hal_ether *ports[3];

static void expect_frame(struct hal_ether *port, const uint8_t *wanted, size_t bytes)
{
    uint64_t deadline_ns = hal_now_ns() + UINT64_C(30000000000);
    uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES];
    size_t received;

    while (!(received = hal_ether_receive(port, frame)) && hal_now_ns() < deadline_ns)
        hal_ether_wait(port, deadline_ns);
    assert_int_equal(received, bytes);
    assert_memory_equal(frame, wanted, bytes);
}

static void frames_reach_those_they_are_for(void **state)
{
    uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES + 1];
    struct hal_ether *another;

    for (unsigned unit = 0; unit < 3; unit++)
        assert_int_equal(hal_ether_open(unit, &ports[unit]), 0);
    assert_int_equal(hal_ether_open(0, &another), -EBUSY);
    assert_int_equal(hal_ether_open(3, &another), -ENODEV);

    for (size_t i = 0; i < sizeof(frame); i++)
        frame[i] = (uint8_t)(i * 7);
    memcpy(frame, hal_ether_mac(ports[1]), 6);
    memcpy(frame + 6, hal_ether_mac(ports[0]), 6);
    assert_int_equal(hal_ether_send(ports[0], frame, sizeof(frame)), -EMSGSIZE);
    for (size_t bytes = HAL_ETHER_MAX_FRAME_BYTES; bytes >= HAL_ETHER_HEADER_BYTES; bytes -= 14) {
        assert_int_equal(hal_ether_send(ports[0], frame, bytes), 0);
        expect_frame(ports[1], frame, bytes);
    }
    memset(frame, 0xff, 6);
    assert_int_equal(hal_ether_send(ports[0], frame, 60), 0);
    expect_frame(ports[1], frame, 60);
    expect_frame(ports[2], frame, 60);
    assert_int_equal(hal_ether_receive(ports[0], frame), 0);
    for (unsigned unit = 0; unit < 3; unit++)
        hal_ether_close(ports[unit]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(frames_reach_those_they_are_for)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
