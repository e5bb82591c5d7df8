/*
 * IP sockets. All hosts share the machine's loopback: a wildcard bind takes this host's address, a connection
 * to another host leaves from it, and localhost is this host first. See enum address_plane.
 */
#include "emu/preload/address.h"
#include "emu/preload/preload.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <poll.h>
#include <unistd.h>

[[noreturn]] void __chk_fail(void);

enum {
    /* The loopback answers a SYN at once, unless the listener's queue is full or the machine very busy. */
    REFUSAL_WAIT_MS = 100,
    MAX_CANDIDATES = 4,
    TUNNEL_POLL_MS = 1,
    TCP_STATE_CLOSED = 7, /* TCP_CLOSE, whose header clashes with the kernel's. */
};

static uint32_t own_address(enum address_plane plane)
{
    return host_plane_address(run_hosts(), attachment()->host, plane);
}

static const struct host_interface *interface_at(const union socket_address *address)
{
    return host_interface_by_address(run_hosts(), address_ipv4(address));
}

static bool is_other_host(const union socket_address *address)
{
    return interface_at(address) && interface_at(address)->host != attachment()->host;
}

static bool load(union socket_address *address, const struct sockaddr *given, socklen_t bytes)
{
    return address_load(address, given, bytes) && run_hosts();
}

static int get_option(int fd, int level, int option)
{
    int value = 0;

    getsockopt(fd, level, option, &value, &(socklen_t){sizeof(value)});
    return value;
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof(value));
}

static int bind_to(int fd, const union socket_address *address)
{
    return REAL(bind)(fd, &address->any, address_bytes(address));
}

static int connect_to(int fd, const union socket_address *address)
{
    return REAL(connect)(fd, &address->any, address_bytes(address));
}

static bool local_address(int fd, union socket_address *address)
{
    *address = (union socket_address){};
    return REAL(getsockname)(fd, &address->any, &(socklen_t){sizeof(*address)}) == 0 &&
           (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6);
}

static int bind_on_host(int fd, union socket_address address)
{
    bool ipv6 = !address_is_ipv4(&address);
    enum address_plane plane;

    if (is_other_host(&address))
        return (int)libc_result(-EADDRNOTAVAIL);
    /* A port of the kernel's choosing cannot collide, so on localhost it stays open to the whole machine. */
    if (address_is_wildcard(&address))
        plane = ipv6 && get_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) ? PLANE_ANY6 : PLANE_PUBLIC;
    else if (address_is_localhost(&address) && address.v4.sin_port)
        plane = ipv6 ? PLANE_LOOPBACK6 : PLANE_LOOPBACK;
    else
        return bind_to(fd, &address);
    if (ipv6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    address_set_ipv4(&address, own_address(plane));
    return bind_to(fd, &address);
}

EXPORT int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t bytes)
{
    union socket_address address;

    if (netlink_at(fd))
        return netlink_take_address(fd, given.__sockaddr__, bytes, true);
    return load(&address, given.__sockaddr__, bytes) ? bind_on_host(fd, address)
                                                     : REAL(bind)(fd, given, bytes);
}

/* Where the kernel would bind a socket by itself, it must be to this host. */
static void bind_if_unbound(int fd, bool for_connection)
{
    union socket_address address;

    if (!local_address(fd, &address) || address.v4.sin_port || !address_is_wildcard(&address))
        return;
    if (for_connection)
        set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    bind_on_host(fd, address);
}

EXPORT int listen(int fd, int backlog)
{
    union socket_address address;

    if (!local_address(fd, &address) || !run_hosts())
        return REAL(listen)(fd, backlog);
    bind_if_unbound(fd, false);
    if (REAL(listen)(fd, backlog))
        return -1;
    /* No other command could know such a port: it is a library talking to itself, as DAPL does. */
    if (!address_is_localhost(&address))
        call_server(SERVICE_NET, NET_LISTENING, nullptr, 0);
    return 0;
}

/* Where a socket that the program means by `address` may really be, best first. The last is the last resort.
 */
static unsigned list_candidates(const union socket_address *address,
                                union socket_address list[MAX_CANDIDATES])
{
    const struct host_interface *interface = interface_at(address);
    unsigned count = 0;

    for (unsigned i = 0; i < MAX_CANDIDATES; i++)
        list[i] = *address;
    if (address_is_localhost(address) || address_is_wildcard(address)) {
        address_set_ipv4(&list[count++],
                         own_address(address_is_ipv4(address) ? PLANE_LOOPBACK : PLANE_LOOPBACK6));
        if (!address_is_ipv4(address))
            address_set_ipv4(&list[count++], own_address(PLANE_ANY6));
        address_set_ipv4(&list[count++], own_address(PLANE_PUBLIC));
    } else if (interface && interface->number) {
        /* A wildcard bind there has taken only the address of ib0. */
        address_set_ipv4(&list[++count], host_address(run_hosts(), interface->host));
    }
    return count + 1;
}

/* Datagrams are not refused in time, so ask whether the port is taken. */
static bool has_datagram_socket(const union socket_address *address)
{
    int probe = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool taken = probe >= 0 && bind_to(probe, address) != 0 && errno == EADDRINUSE;

    if (probe >= 0)
        close(probe);
    return taken;
}

static union socket_address datagram_destination(const union socket_address *address)
{
    union socket_address list[MAX_CANDIDATES];
    unsigned count = list_candidates(address, list), chosen = 0;

    while (chosen + 1 < count && !has_datagram_socket(&list[chosen]))
        chosen++;
    return list[chosen];
}

static bool has_error(int fd, int timeout_ms)
{
    struct pollfd waiting = {fd, POLLOUT};

    return poll(&waiting, 1, timeout_ms) > 0 && waiting.revents & POLLERR;
}

/* Not if the program is only asking how its earlier call has ended. */
static bool needs_tunnel(int fd, const union socket_address *address)
{
    struct tcp_info info;

    return interface_at(address) && run_hosts()->hosts[interface_at(address)->host].tunnelled &&
           getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0 &&
           info.tcpi_state == TCP_STATE_CLOSED && !has_error(fd, 0);
}

static int connect_by_tunnel(int fd, const union socket_address *list, unsigned count)
{
    union socket_address local;
    int64_t result = -ECONNREFUSED;

    local_address(fd, &local);
    for (unsigned i = 0; i < count && result == -ECONNREFUSED; i++) {
        const struct net_tunnel ends = {address_ipv4(&local), address_ipv4(&list[i]),
                                        ntohs(list[i].v4.sin_port)};

        while ((result = call_server(SERVICE_NET, NET_TUNNEL, &ends, sizeof(ends))) == -EAGAIN)
            poll(nullptr, 0, TUNNEL_POLL_MS);
        if (result == 0)
            return connect_to(fd, &list[i]);
    }
    return (int)libc_result(result);
}

static int connect_stream(int fd, const union socket_address *address)
{
    union socket_address list[MAX_CANDIDATES];
    unsigned count = list_candidates(address, list);

    if (needs_tunnel(fd, address))
        return connect_by_tunnel(fd, list, count);
    /* With an error waiting, the program is asking how its earlier call has ended. */
    for (unsigned i = count > 1 && has_error(fd, 0) ? count : 0; i + 1 < count; i++) {
        if (connect_to(fd, &list[i]) == 0)
            return 0;
        if (errno == EINPROGRESS && !has_error(fd, REFUSAL_WAIT_MS))
            return (int)libc_result(-EINPROGRESS);
        /* A second call takes the error, and leaves the socket as new. */
        if (errno == EINPROGRESS)
            connect_to(fd, &list[i]);
        if (errno != ECONNREFUSED && errno != ENETUNREACH)
            return -1;
    }
    return connect_to(fd, &list[count - 1]);
}

/* A socket that was bound to a wildcard, and so to this host, cannot leave the loopback: give it a successor.
 */
static void free_for_outside(int fd, const union socket_address *destination)
{
    union socket_address local;

    if (address_ipv4(destination) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
        address_is_localhost(destination) || address_is_wildcard(destination) || !local_address(fd, &local) ||
        !interface_at(&local))
        return;
    int successor = socket(local.any.sa_family, get_option(fd, SOL_SOCKET, SO_TYPE) | SOCK_CLOEXEC, 0);
    if (successor < 0)
        return;
    fcntl(successor, F_SETFL, fcntl(fd, F_GETFL));
    set_option(successor, SOL_SOCKET, SO_BROADCAST, get_option(fd, SOL_SOCKET, SO_BROADCAST));
    dup3(successor, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    close(successor);
    bind_to(fd, &(union socket_address){.v6 = {local.any.sa_family, local.v4.sin_port}});
}

static void choose_source(int fd, const union socket_address *destination, bool stream)
{
    if (interface_at(destination))
        bind_if_unbound(fd, stream);
    else
        free_for_outside(fd, destination);
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG given, socklen_t bytes)
{
    union socket_address address;

    if (netlink_at(fd))
        return netlink_take_address(fd, given.__sockaddr__, bytes, false);
    if (!load(&address, given.__sockaddr__, bytes))
        return REAL(connect)(fd, given, bytes);

    bool stream = get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
    choose_source(fd, &address, stream);
    if (!stream) {
        address = datagram_destination(&address);
        return connect_to(fd, &address);
    }
    int result = connect_stream(fd, &address);
    if ((result == 0 || errno == EINPROGRESS) && is_other_host(&address))
        mark_fd(fd, MARK_TCP_TO_HOST);
    return result;
}

void tally_tcp(int fd)
{
    struct tcp_info info = {};

    /* The SYN counts as a byte. */
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0 &&
        info.tcpi_bytes_acked) {
        run_hosts()->tcp_connections++;
        run_hosts()->tcp_bytes += info.tcpi_bytes_acked - 1 + info.tcpi_bytes_received;
    }
}

/* Returns false if the program's own address will do. */
static bool route_datagram(int fd, const struct sockaddr *given, socklen_t bytes,
                           union socket_address *address)
{
    if (!load(address, given, bytes) || get_option(fd, SOL_SOCKET, SO_TYPE) != SOCK_DGRAM)
        return false;
    choose_source(fd, address, false);
    *address = datagram_destination(address);
    return true;
}

EXPORT ssize_t sendto(int fd, const void *data, size_t data_bytes, int flags, __CONST_SOCKADDR_ARG given,
                      socklen_t bytes)
{
    union socket_address address;

    if (netlink_at(fd))
        return write(fd, data, data_bytes);
    if (route_datagram(fd, given.__sockaddr__, bytes, &address))
        return REAL(sendto)(fd, data, data_bytes, flags, &address.any, address_bytes(&address));
    return REAL(sendto)(fd, data, data_bytes, flags, given, bytes);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    union socket_address address;

    if (message && netlink_at(fd))
        return netlink_send_parts(fd, message);
    if (!message || !route_datagram(fd, message->msg_name, message->msg_namelen, &address))
        return REAL(sendmsg)(fd, message, flags);

    struct msghdr routed = *message;
    routed.msg_name = &address;
    routed.msg_namelen = address_bytes(&address);
    return REAL(sendmsg)(fd, &routed, flags);
}

/* Turns the address of a hidden plane, which the kernel has just stored, into the one that it stands for. */
static long conceal(int fd, long result, struct sockaddr *stored, socklen_t room, socklen_t *bytes)
{
    union socket_address address;

    if (result >= 0 && netlink_at(fd))
        netlink_give_address(0, stored, room, bytes);
    if (result < 0 || !bytes || *bytes > room || !load(&address, stored, *bytes))
        return result;
    if (address_ipv4(&address) == own_address(PLANE_LOOPBACK))
        address_set_ipv4(&address, INADDR_LOOPBACK);
    else if (stored->sa_family == AF_INET6 && address_ipv4(&address) == own_address(PLANE_ANY6))
        address.v6.sin6_addr = in6addr_any;
    else if (stored->sa_family == AF_INET6 && address_ipv4(&address) == own_address(PLANE_LOOPBACK6))
        address.v6.sin6_addr = in6addr_loopback;
    memcpy(stored, &address, address_bytes(&address));
    return result;
}

EXPORT int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *bytes)
{
    socklen_t room = bytes ? *bytes : 0;

    if (netlink_at(fd))
        return netlink_give_address(netlink_at(fd)->port_id, address.__sockaddr__, room, bytes);
    return (int)conceal(fd, REAL(getsockname)(fd, address, bytes), address.__sockaddr__, room, bytes);
}

EXPORT int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *bytes)
{
    socklen_t room = bytes ? *bytes : 0;

    return (int)conceal(fd, REAL(getpeername)(fd, address, bytes), address.__sockaddr__, room, bytes);
}

EXPORT ssize_t recvfrom(int fd, void *data, size_t data_room, int flags, __SOCKADDR_ARG address,
                        socklen_t *bytes)
{
    socklen_t room = address.__sockaddr__ && bytes ? *bytes : 0;

    return conceal(fd, REAL(recvfrom)(fd, data, data_room, flags, address, bytes), address.__sockaddr__, room,
                   room ? bytes : nullptr);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *data, size_t data_room, size_t real_room, int flags,
                              struct sockaddr *address, socklen_t *bytes)
{
    if (data_room > real_room)
        __chk_fail();
    return recvfrom(fd, data, data_room, flags, address, bytes);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    if (!message || !message->msg_name)
        return REAL(recvmsg)(fd, message, flags);

    socklen_t room = message->msg_namelen;
    return conceal(fd, REAL(recvmsg)(fd, message, flags), message->msg_name, room, &message->msg_namelen);
}
