/*
 * Reads and writes. The kernel keeps the files, pipes and sockets. A call that would block is tried without
 * blocking, and again whenever another thread has done something.
 */
#include "emu/seeded/runtime/calls.h"
#include "emu/server/protocol.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

/* Set-up calls are slow beside a packet's flight, as on hardware. */
#define ANSWER_NS (10 * NS_PER_US)

enum {
    MEMORY_DEVICES = 1,
    RANDOM_DEVICE = 8,
    URANDOM_DEVICE = 9
};

long pass_without_blocking(struct call *call)
{
    long flags = kernel(SYS_fcntl, call->arg[0], F_GETFL);

    if (flags < 0 || flags & O_NONBLOCK)
        return pass(call);
    /* Others share this flag, but none of them is running. */
    kernel(SYS_fcntl, call->arg[0], F_SETFL, flags | O_NONBLOCK);
    long result = pass(call);
    kernel(SYS_fcntl, call->arg[0], F_SETFL, flags);
    return result;
}

static bool blocks(long fd)
{
    return !(kernel(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK);
}

static uint64_t socket_deadline(long fd, int option)
{
    struct timeval timeout = {};

    kernel(SYS_getsockopt, fd, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof(timeout)});
    return timeval_ns(&timeout) ? deadline_after(timeval_ns(&timeout)) : CLOCK_NEVER;
}

static bool is_to_server(const struct call *call)
{
    return (int)call->arg[0] == local()->server_fd;
}

static bool is_send(const struct call *call)
{
    return call->number == SYS_sendmsg || call->number == SYS_write || call->number == SYS_writev;
}

/* The server's answer is due at once, and no signal may come between. */
static long call_server(struct call *call, long (*attempt)(struct call *call))
{
    bool sends = is_send(call);
    long result = sends || world->called_ns == CLOCK_NEVER ? attempt(call) : -EAGAIN;

    while (result == -EAGAIN) {
        park(WAIT_FILE, (uint64_t)call->arg[0], world->called_ns == CLOCK_NEVER ? CLOCK_NEVER : 0);
        result = attempt(call);
    }
    if (sends)
        world_call_server(world, ERRAND_CALLS);
    else if (local()->is_setting_up)
        park(WAIT_STALL, 0, world->now_ns + ANSWER_NS + rng_below(&world->schedule, ANSWER_NS));
    return result;
}

long when_ready(struct call *call, long (*attempt)(struct call *call), int timeout)
{
    long fd = (int)call->arg[0], result = attempt(call);

    if (result == -EAGAIN && timeout && blocks(fd)) {
        uint64_t deadline_ns = socket_deadline(fd, timeout);
        do {
            long end = wait_on_descriptor(call, deadline_ns);
            if (end)
                return end == -ETIMEDOUT ? -EAGAIN : deadline_ns == CLOCK_NEVER ? -ERESTARTSYS : -EINTR;
        } while ((result = attempt(call)) == -EAGAIN);
    }
    if (call->number != SYS_accept4)
        socket_count_bytes(fd, is_send(call), result);
    if (result == -EAGAIN)
        call->consequence = CALL_IDLE;
    else
        announce_io();
    return result;
}

/* What is left of a list of buffers. */
struct transfer {
    const struct iovec *parts;
    size_t count, done;
    struct iovec rest; /* Of a buffer that is partly done. */
};

/* Points `next` at what is left after `bytes` more, and returns the number of its parts. */
static size_t advance(struct transfer *transfer, size_t bytes, const struct iovec **next)
{
    transfer->done += bytes;
    for (; transfer->count && transfer->done >= transfer->parts->iov_len; transfer->count--)
        transfer->done -= transfer->parts++->iov_len;
    *next = transfer->parts;
    if (!transfer->count || !transfer->done)
        return transfer->count;
    transfer->rest = (struct iovec){(char *)transfer->parts->iov_base + transfer->done,
                                    transfer->parts->iov_len - transfer->done};
    *next = &transfer->rest;
    return 1;
}

/* A blocking write moves everything. `first` is what the first attempt moved. */
static long move_rest(struct call *call, long number, struct transfer transfer, long first)
{
    const struct iovec *next;
    long total = 0;

    for (long moved = first; moved > 0;) {
        total += moved;
        size_t count = advance(&transfer, (size_t)moved, &next);
        if (!count || !blocks(call->arg[0]))
            break;
        moved = when_ready(&(struct call){number, {call->arg[0], (long)next, (long)count}},
                           pass_without_blocking, number == SYS_writev ? SO_SNDTIMEO : SO_RCVTIMEO);
    }
    return total ? total : first;
}

static long total_bytes(struct transfer transfer)
{
    size_t bytes = 0;

    for (size_t i = 0; i < transfer.count; i++)
        bytes += transfer.parts[i].iov_len;
    return (long)bytes;
}

static long finish_write(struct call *call, struct transfer transfer, long result, int flags)
{
    if (result == -EPIPE && socket_forgives_write(call->arg[0]))
        return total_bytes(transfer);
    if (result == -EPIPE && !(flags & MSG_NOSIGNAL))
        signal_self(SIGPIPE);
    return flags & MSG_DONTWAIT ? result : move_rest(call, SYS_writev, transfer, result);
}

static struct transfer buffers_of(const struct call *call, struct iovec *single)
{
    *single = (struct iovec){(void *)call->arg[1], (size_t)call->arg[2]};
    if (call->number == SYS_readv || call->number == SYS_writev)
        return (struct transfer){single->iov_base, single->iov_len};
    return (struct transfer){single, 1};
}

static long attempt_read(struct call *call)
{
    descriptors_refresh();
    if (is_signalfd(call->arg[0]) && call->number == SYS_read)
        return signalfd_read((void *)call->arg[1], (size_t)call->arg[2]);
    return pass_without_blocking(call);
}

static bool is_random_device(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && (status->st_rdev == makedev(MEMORY_DEVICES, RANDOM_DEVICE) ||
                                        status->st_rdev == makedev(MEMORY_DEVICES, URANDOM_DEVICE));
}

/* Whether calls on it never wait for another thread. A bad descriptor is such a one. */
static bool is_plain(struct call *call, struct stat *status)
{
    *status = (struct stat){};
    if (kernel(SYS_fstat, call->arg[0], status) == 0 && !S_ISREG(status->st_mode) &&
        !S_ISDIR(status->st_mode) && !(S_ISCHR(status->st_mode) && major(status->st_rdev) == MEMORY_DEVICES))
        return false;
    call->consequence = CALL_PRIVATE;
    return true;
}

long sys_read(struct call *call)
{
    struct stat status;
    struct iovec single;

    if (!is_plain(call, &status)) {
        if (S_ISFIFO(status.st_mode) && status.st_ino == world->input_inode) {
            world->input_reader = world->holder;
            world_call_server(world, ERRAND_ANYTHING);
            park(WAIT_NOTHING, 0, 0);
        }
        return when_ready(call, attempt_read, SO_RCVTIMEO);
    }
    if (!is_random_device(&status))
        return pass(call);
    struct transfer transfer = buffers_of(call, &single);
    for (size_t i = 0; i < transfer.count; i++)
        fill_random(transfer.parts[i].iov_base, transfer.parts[i].iov_len);
    return total_bytes(transfer);
}

long sys_write(struct call *call)
{
    struct stat status;
    struct iovec single;

    if (is_plain(call, &status))
        return pass(call);
    struct transfer transfer = buffers_of(call, &single);
    long result = finish_write(call, transfer, when_ready(call, pass_without_blocking, SO_SNDTIMEO), 0);
    /* What a program prints is part of what must repeat. */
    if (result > 0 && (call->arg[0] == 1 || call->arg[0] == 2))
        for (size_t i = 0; i < transfer.count; i++)
            call->content =
                digest_bytes(call->content, transfer.parts[i].iov_base, transfer.parts[i].iov_len);
    return result;
}

static long attempt_send(struct call *call)
{
    struct msghdr *message = (struct msghdr *)call->arg[1];
    long result = pass(call);

    if (result == -ECONNREFUSED && message->msg_name && address_widen(message->msg_name))
        result = pass(call);
    return result;
}

static long send_message(struct call *call, struct msghdr message, int flags)
{
    struct transfer transfer = {message.msg_iov, message.msg_iovlen};
    struct call real = {SYS_sendmsg,
                        {call->arg[0], (long)&message, flags | MSG_DONTWAIT | MSG_NOSIGNAL},
                        .consequence = CALL_EVENT};
    struct sockaddr_un destination;

    if (is_to_server(call)) {
        /* The adapter's own calls are part of posting and polling. */
        local()->is_setting_up =
            ((const struct call_header *)message.msg_iov->iov_base)->service != SERVICE_HCA;
        return call_server(&real, pass);
    }
    if (flags & MSG_OOB)
        refuse("sends urgent data");
    bool is_datagram = message.msg_name && socket_family(call->arg[0]);
    if (message.msg_name) {
        long bytes = address_to_reach(call->arg[0], message.msg_name, message.msg_namelen, &destination);
        long error = bytes < 0 ? bytes : socket_ensure_bound(call->arg[0], &destination);
        if (error)
            return error;
        message.msg_name = &destination;
        message.msg_namelen = (socklen_t)bytes;
    }
    long result = when_ready(&real, attempt_send, flags & MSG_DONTWAIT ? 0 : SO_SNDTIMEO);
    call->consequence = real.consequence;
    if (result == -ECONNREFUSED && is_datagram)
        return total_bytes(transfer);
    return finish_write(call, transfer, result, flags);
}

static long receive_message(struct call *call, struct msghdr *message, int flags)
{
    struct msghdr copy = *message;
    struct sockaddr_un source;
    struct call real = {
        SYS_recvmsg, {call->arg[0], (long)&copy, flags | MSG_DONTWAIT}, .consequence = CALL_EVENT};

    copy.msg_name = &source;
    copy.msg_namelen = sizeof(source);
    long result = is_to_server(call) ? call_server(&real, pass)
                                     : when_ready(&real, pass, flags & MSG_DONTWAIT ? 0 : SO_RCVTIMEO);
    call->consequence = real.consequence;
    if (result < 0)
        return result;
    message->msg_controllen = copy.msg_controllen;
    message->msg_flags = copy.msg_flags;
    if (message->msg_name)
        address_to_guest(call->arg[0], &source, copy.msg_namelen, message->msg_name, &message->msg_namelen);

    int type = 0;
    if ((flags & (MSG_WAITALL | MSG_PEEK | MSG_DONTWAIT)) == MSG_WAITALL)
        kernel(SYS_getsockopt, call->arg[0], SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    if (type == SOCK_STREAM)
        return move_rest(call, SYS_readv, (struct transfer){copy.msg_iov, copy.msg_iovlen}, result);
    return result;
}

long sys_sendmsg(struct call *call)
{
    return send_message(call, *(const struct msghdr *)call->arg[1], (int)call->arg[2]);
}

long sys_recvmsg(struct call *call)
{
    return receive_message(call, (struct msghdr *)call->arg[1], (int)call->arg[2]);
}

long sys_sendto(struct call *call)
{
    struct iovec buffer = {(void *)call->arg[1], (size_t)call->arg[2]};

    return send_message(call, (struct msghdr){(void *)call->arg[4], (socklen_t)call->arg[5], &buffer, 1},
                        (int)call->arg[3]);
}

long sys_recvfrom(struct call *call)
{
    struct iovec buffer = {(void *)call->arg[1], (size_t)call->arg[2]};
    socklen_t *name_bytes = call->arg[4] ? (socklen_t *)call->arg[5] : &(socklen_t){};
    struct msghdr message = {(void *)call->arg[4], *name_bytes, &buffer, 1};
    long result = receive_message(call, &message, (int)call->arg[3]);

    *name_bytes = message.msg_namelen;
    return result;
}

/* These two may move fewer messages than they are given, and move one. */
static long count_first(struct call *call, long result)
{
    if (result < 0)
        return result;
    ((struct mmsghdr *)call->arg[1])->msg_len = (unsigned)result;
    return 1;
}

long sys_sendmmsg(struct call *call)
{
    const struct mmsghdr *first = (const struct mmsghdr *)call->arg[1];

    return call->arg[2] ? count_first(call, send_message(call, first->msg_hdr, (int)call->arg[3])) : 0;
}

long sys_recvmmsg(struct call *call)
{
    struct mmsghdr *first = (struct mmsghdr *)call->arg[1];
    int flags = (int)call->arg[3] & ~MSG_WAITFORONE;

    return call->arg[2] ? count_first(call, receive_message(call, &first->msg_hdr, flags)) : 0;
}
