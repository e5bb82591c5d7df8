/* Making and connecting sockets. See addresses.c for what becomes of Internet ones. */
#include "emu/seeded/runtime/calls.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/un.h>

enum {
    TYPE_MASK = 0xf,
    STATE_ESTABLISHED = 1,
    COUNTED_DESCRIPTORS = 4096,
    USUAL_SEGMENT_BYTES = 32768
};

/* For TCP_INFO, from which the summary learns how much went round the fabric. */
static struct traffic {
    uint64_t sent, received;
} traffic[COUNTED_DESCRIPTORS];

void socket_count_bytes(long fd, bool sent, long bytes)
{
    if ((unsigned)fd < COUNTED_DESCRIPTORS && bytes > 0)
        *(sent ? &traffic[(unsigned)fd].sent : &traffic[(unsigned)fd].received) += (uint64_t)bytes;
}

static void begin_counting(long fd)
{
    if ((unsigned)fd < COUNTED_DESCRIPTORS)
        traffic[(unsigned)fd] = (struct traffic){};
}

static void describe_connection(long fd, void *result, size_t bytes)
{
    struct sockaddr_un peer;

    if ((unsigned)fd >= COUNTED_DESCRIPTORS || kernel(SYS_getpeername, fd, &peer, &(socklen_t){sizeof(peer)}))
        return;
    /* The SYN counts as a byte. */
    struct tcp_info info = {.tcpi_state = STATE_ESTABLISHED,
                            .tcpi_snd_mss = USUAL_SEGMENT_BYTES,
                            .tcpi_bytes_acked = traffic[(unsigned)fd].sent + 1,
                            .tcpi_bytes_received = traffic[(unsigned)fd].received};
    memcpy(result, &info, earliest(bytes, sizeof(info)));
}

long sys_socket(struct call *call)
{
    int family = (int)call->arg[0], type = (int)call->arg[1] & TYPE_MASK;

    if (family == AF_UNIX)
        return pass(call);
    /* Netlink would show the machine's own interfaces. */
    if (family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    if (type != SOCK_STREAM && type != SOCK_DGRAM)
        return -EPROTONOSUPPORT;
    long fd = kernel(SYS_socket, AF_UNIX, call->arg[1], 0);
    if (fd >= 0)
        socket_set_family(fd, family);
    begin_counting(fd);
    return fd;
}

long sys_bind(struct call *call)
{
    return socket_bind(call->arg[0], (const void *)call->arg[1], (socklen_t)call->arg[2]);
}

long sys_listen(struct call *call)
{
    long error = socket_ensure_bound(call->arg[0], nullptr);

    /* TCP would have a client try again when the backlog is full. */
    return error ? error : kernel(SYS_listen, call->arg[0], SOMAXCONN);
}

static long attempt_connect(struct call *call)
{
    long result = pass_without_blocking(call);

    if (result == -ECONNREFUSED && address_widen((struct sockaddr_un *)call->arg[1]))
        result = pass_without_blocking(call);
    return result;
}

long sys_connect(struct call *call)
{
    long fd = call->arg[0];
    struct sockaddr_un real;
    long bytes = address_to_reach(fd, (const void *)call->arg[1], (socklen_t)call->arg[2], &real);
    long error = bytes < 0 ? bytes : socket_ensure_bound(fd, &real);

    if (error)
        return error;
    if (address_is_servers(&real, bytes))
        local()->server_fd = (int)fd;
    error = when_ready(&(struct call){SYS_connect, {fd, (long)&real, bytes}}, attempt_connect, SO_SNDTIMEO);

    /* Programs connect a UDP socket to learn their own address, with nobody at the other end. */
    int type = 0;
    kernel(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    return error == -ECONNREFUSED && type == SOCK_DGRAM && socket_family(fd) ? 0 : error;
}

long sys_accept(struct call *call)
{
    struct sockaddr_un peer;
    socklen_t bytes = sizeof(peer);
    struct call real = {
        SYS_accept4,
        {call->arg[0], (long)&peer, (long)&bytes, call->number == SYS_accept4 ? call->arg[3] : 0},
        .consequence = CALL_EVENT};
    long fd = when_ready(&real, pass_without_blocking, SO_RCVTIMEO);
    int family = socket_family(call->arg[0]);

    call->consequence = real.consequence;
    begin_counting(fd);
    if (fd >= 0 && family)
        socket_set_family(fd, family);
    if (fd >= 0 && call->arg[1])
        address_to_guest(fd, &peer, bytes, (void *)call->arg[1], (unsigned *)call->arg[2]);
    return fd;
}

long sys_getname(struct call *call)
{
    struct sockaddr_un real;
    socklen_t bytes = sizeof(real);
    long error = kernel(call->number, call->arg[0], &real, &bytes);

    if (!error)
        address_to_guest(call->arg[0], &real, bytes, (void *)call->arg[1], (unsigned *)call->arg[2]);
    return error;
}

/* Such options only tune a protocol that is not in use. */
static bool is_moot(const struct call *call)
{
    int level = (int)call->arg[1], option = (int)call->arg[2];

    if (level == SOL_SOCKET && option == SO_PRIORITY)
        return true;
    return (level != SOL_SOCKET || option == SO_REUSEPORT) && socket_family(call->arg[0]);
}

long sys_setsockopt(struct call *call)
{
    return is_moot(call) ? 0 : pass(call);
}

long sys_getsockopt(struct call *call)
{
    int level = (int)call->arg[1], option = (int)call->arg[2], *value = (int *)call->arg[3];
    socklen_t bytes = *(socklen_t *)call->arg[4];

    if (is_moot(call)) {
        memset(value, 0, bytes);
        if (level == IPPROTO_TCP && option == TCP_MAXSEG && bytes >= sizeof(*value))
            *value = USUAL_SEGMENT_BYTES;
        if (level == IPPROTO_TCP && option == TCP_INFO)
            describe_connection(call->arg[0], value, bytes);
        return 0;
    }
    long error = pass(call);
    if (error || level != SOL_SOCKET || bytes < sizeof(*value))
        return error;
    if (option == SO_DOMAIN && socket_family(call->arg[0]))
        *value = socket_family(call->arg[0]);
    if (option == SO_PEERCRED) {
        const struct guest_process *peer = world_find_real_process(world, *value);
        *value = peer ? peer->pid : 1;
    }
    return 0;
}
