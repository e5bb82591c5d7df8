/* One message with descriptors over a Unix socket. Raw system calls: no preload sees them, none cancels. */
#pragma once

#include "emu/server/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

union fd_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(CALL_MAX_FDS * sizeof(int))];
};

/* Each returns the bytes moved, or a negative errno. */
static inline ssize_t message_send(int socket, struct iovec parts[2], const int *fds, unsigned fd_count,
                                   int flags)
{
    union fd_control control = {};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t sent;

    if (fd_count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    /* The structs in a call have padding, which a guest under Valgrind must not be blamed for. */
    VALGRIND_DISABLE_ERROR_REPORTING;
    do
        sent = syscall(SYS_sendmsg, socket, &message, flags | MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    VALGRIND_ENABLE_ERROR_REPORTING;
    return sent < 0 ? -errno : sent;
}

static inline ssize_t message_receive(int socket, struct iovec parts[2], int fds[CALL_MAX_FDS],
                                      unsigned *fd_count, int flags)
{
    union fd_control control;
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &control, .msg_controllen = sizeof(control)};
    ssize_t received;

    *fd_count = 0;
    do
        received = syscall(SYS_recvmsg, socket, &message, flags | MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (received < 0)
        return -errno;
    if (message.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS) {
        *fd_count = (unsigned)((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(fds, control.bytes + CMSG_LEN(0), *fd_count * sizeof(int));
    }
    return message.msg_flags & MSG_CTRUNC ? -EMFILE : received;
}
