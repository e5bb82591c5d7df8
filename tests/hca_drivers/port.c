#include "tests/hca_drivers/port.h"

#include <netinet/in.h>
#include <poll.h>

struct test_port port;

int open_test_port(void **state)
{
    port = (struct test_port){};
    assert_int_equal(hal_hca_open_port(nullptr, &port.number, &port.hca), 0);
    assert_int_equal(hal_hca_query_port(port.hca, port.number, &port.info), 0);
    assert_int_equal(port.info.state, IBV_PORT_ACTIVE);
    port.self.lid = port.self_for_responses.lid = port.info.lid;
    for (unsigned index = 0; port.info.is_roce && index < port.info.gid_count; index++) {
        struct in6_addr gid;

        if (hal_hca_query_gid(port.hca, port.number, index, gid.s6_addr))
            continue;
        struct hal_address *address = IN6_IS_ADDR_V4MAPPED(&gid) ? &port.self : &port.self_for_responses;
        *address = (struct hal_address){.has_gid = true, .gid_index = (uint8_t)index};
        memcpy(address->gid, &gid, sizeof(gid));
    }
    if (!port.self.has_gid)
        port.self = port.self_for_responses;
    return 0;
}

int close_test_port(void **state)
{
    hal_hca_close(port.hca);
    return 0;
}

uint64_t test_deadline(void)
{
    return hal_now_ns() + UINT64_C(30000000000);
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms) > 0;
}
