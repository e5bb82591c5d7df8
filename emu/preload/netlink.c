/* The socket calls that must make a Unix socket pass for a netlink one. See emu/kernel/guest/netlink.h. */
#include "emu/preload/preload.h"

#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

EXPORT int socket(int domain, int type, int protocol)
{
    int flags = type & (SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (domain != AF_NETLINK || (protocol != NETLINK_RDMA && protocol != NETLINK_ROUTE) || !load_core())
        return REAL(socket)(domain, type, protocol);
    type ^= flags;
    return (int)libc_result(type == SOCK_RAW || type == SOCK_DGRAM ? core->open_netlink(protocol, flags)
                                                                   : -ESOCKTNOSUPPORT);
}

EXPORT ssize_t send(int fd, const void *data, size_t bytes, int flags)
{
    return netlink_at(fd) ? write(fd, data, bytes) : REAL(send)(fd, data, bytes, flags);
}

int netlink_take_address(int fd, const struct sockaddr *given, socklen_t bytes, bool ours)
{
    struct sockaddr_nl address;

    if (!given || bytes < sizeof(address) || given->sa_family != AF_NETLINK)
        return (int)libc_result(-EINVAL);
    memcpy(&address, given, sizeof(address));
    if (address.nl_pid && !ours)
        return (int)libc_result(-ECONNREFUSED);
    if (address.nl_pid)
        netlink_at(fd)->port_id = address.nl_pid;
    return 0;
}

int netlink_give_address(uint32_t port_id, struct sockaddr *stored, socklen_t room, socklen_t *bytes)
{
    struct sockaddr_nl address = {AF_NETLINK, .nl_pid = port_id};

    if (stored && bytes) {
        memcpy(stored, &address, room < sizeof(address) ? room : sizeof(address));
        *bytes = sizeof(address);
    }
    return 0;
}

ssize_t netlink_send_parts(int fd, const struct msghdr *message)
{
    size_t bytes = 0;

    for (size_t i = 0; i < message->msg_iovlen; i++)
        bytes += message->msg_iov[i].iov_len;
    char *whole = malloc(bytes + 1), *end = whole;
    if (!whole)
        return -1;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        end = mempcpy(end, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    ssize_t sent = write(fd, whole, bytes);
    free(whole);
    return sent;
}
