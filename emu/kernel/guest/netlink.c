#include "emu/kernel/guest/netlink.h"

#include <errno.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each goes in a datagram of its own, which no reader's buffer is too small for. */
static int queue_answers(const struct netlink_socket *netlink, const struct nlmsghdr *answer, size_t bytes)
{
    for (; NLMSG_OK(answer, bytes); answer = NLMSG_NEXT(answer, bytes))
        if (syscall(SYS_sendto, netlink->file.lifeline, answer, answer->nlmsg_len,
                    MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0) < 0)
            return -ENOBUFS;
    return 0;
}

/* Returns how much of the datagram it used; as in Linux, what is malformed is ignored. */
static ssize_t ask(const struct netlink_socket *netlink, const char *bytes, size_t left,
                   struct nlmsghdr *scratch)
{
    if (left < sizeof(*scratch))
        return (ssize_t)left;
    memcpy(scratch, bytes, sizeof(*scratch));
    size_t length = scratch->nlmsg_len;
    if (!NLMSG_OK(scratch, left))
        return (ssize_t)left;
    memcpy(scratch, bytes, length);
    scratch->nlmsg_pid = netlink->port_id;

    struct guest_call call = {SERVICE_NETLINK,    netlink->protocol, .in = scratch,
                              .in_bytes = length, .out = scratch,    .out_capacity = CALL_MAX_BYTES};
    int error = (int)guest_call(&call);
    if (!error)
        error = queue_answers(netlink, scratch, call.out_bytes);
    return error ? error : (ssize_t)NLMSG_ALIGN(length);
}

static ssize_t netlink_write(struct guest_file *file, int fd, const void *buffer, size_t bytes)
{
    if (bytes > CALL_MAX_BYTES)
        return -EMSGSIZE;

    struct nlmsghdr *scratch = malloc(CALL_MAX_BYTES);
    ssize_t used = scratch ? 0 : -ENOMEM;
    for (size_t done = 0; used >= 0 && done < bytes; done += (size_t)used)
        used = ask((struct netlink_socket *)file, (const char *)buffer + done, bytes - done, scratch);
    free(scratch);
    return used < 0 ? used : (ssize_t)bytes;
}

static ssize_t netlink_read(struct guest_file *file, int fd, void *buffer, size_t bytes)
{
    ssize_t received = recv(fd, buffer, bytes, 0);

    return received < 0 ? -errno : received;
}

static void netlink_release(struct guest_file *file)
{
    guest_close(file->lifeline);
    free(file);
}

int netlink_open(int protocol, int flags)
{
    static const struct guest_file_ops ops = {netlink_read, netlink_write, .release = netlink_release};
    struct netlink_socket *netlink = malloc(sizeof(*netlink));
    int ends[2];

    if (!netlink || socketpair(AF_UNIX, SOCK_DGRAM | flags, 0, ends)) {
        int error = -errno;
        free(netlink);
        return error;
    }
    *netlink = (struct netlink_socket){
        {&ops, .lifeline = guest_hide_fd(ends[1])}, (uint32_t)getpid(), (uint16_t)protocol};
    guest_fd_install(ends[0], &netlink->file);
    return ends[0];
}
