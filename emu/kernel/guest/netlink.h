/* A netlink socket. It is one end of a Unix socket pair: we put the server's answers into the other. */
#pragma once

#include "emu/guest/guest.h"

struct netlink_socket {
    struct guest_file file; /* Its `lifeline` is that other end. */
    uint32_t port_id;
    uint16_t protocol; /* NETLINK_RDMA or NETLINK_ROUTE: the op of its calls. */
};

/* Takes SOCK_NONBLOCK and SOCK_CLOEXEC. Returns an installed descriptor or a negative errno. */
int netlink_open(int protocol, int flags);
