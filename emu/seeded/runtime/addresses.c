/*
 * Socket names. An Internet socket is really an AF_UNIX one, whose abstract name holds the run's id, the
 * address and the port: so delivery is immediate, runs side by side never clash, and none can reach outside.
 */
#include "emu/seeded/runtime/calls.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>

/*
 * Which sockets these are must follow them through dup, fork and exec, so it is kept in an option that means
 * nothing to AF_UNIX: SO_PRIORITY, whose values up to 6 need no privilege.
 */
enum {
    MARK_INET = 3,
    MARK_INET6 = 5,
    MARK_FORGIVEN = 1, /* Is added. */
    FIRST_PORT = 32768,
    PORT_COUNT = 28000,
};

struct [[gnu::packed]] abstract_prefix {
    sa_family_t family;
    char zero;
    uint64_t run_id;
};

struct [[gnu::packed, gnu::may_alias]] internet_name {
    struct abstract_prefix prefix;
    struct in_addr address;
    in_port_t port;
};

static int socket_option(long fd, int option)
{
    int value = 0;

    kernel(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof(value)});
    return value;
}

static void set_mark(long fd, int mark)
{
    kernel(SYS_setsockopt, fd, SOL_SOCKET, SO_PRIORITY, &mark, sizeof(mark));
}

int socket_family(long fd)
{
    int mark = socket_option(fd, SO_PRIORITY);

    return mark >= MARK_INET6 ? AF_INET6 : mark >= MARK_INET ? AF_INET : 0;
}

void socket_set_family(long fd, int family)
{
    set_mark(fd, family == AF_INET6 ? MARK_INET6 : MARK_INET);
}

bool socket_forgives_write(long fd)
{
    int mark = socket_option(fd, SO_PRIORITY);

    if (mark != MARK_INET && mark != MARK_INET6)
        return false;
    set_mark(fd, mark + MARK_FORGIVEN);
    return true;
}

static struct abstract_prefix run_prefix(void)
{
    return (struct abstract_prefix){AF_UNIX, 0, world->run_id};
}

static long internet_name(const void *address, size_t bytes, struct sockaddr_un *real, long error_if_foreign)
{
    const struct sockaddr_in *v4 = address;
    const struct sockaddr_in6 *v6 = address;
    struct internet_name name = {run_prefix()};

    if (bytes >= sizeof(*v4) && v4->sin_family == AF_INET)
        name.address = v4->sin_addr;
    else if (bytes < offsetof(struct sockaddr_in6, sin6_scope_id) || v6->sin6_family != AF_INET6)
        return -EINVAL;
    else if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr))
        name.address.s_addr = v6->sin6_addr.s6_addr32[3];
    else if (IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr))
        name.address.s_addr = htonl(INADDR_LOOPBACK);
    else
        return error_if_foreign;
    if (name.address.s_addr && ntohl(name.address.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
        return error_if_foreign;
    name.port = v4->sin_port;
    memcpy(real, &name, sizeof(name));
    return sizeof(name);
}

static long local_name(const struct sockaddr_un *address, size_t bytes, struct sockaddr_un *real)
{
    size_t length = bytes - offsetof(struct sockaddr_un, sun_path);
    char path[sizeof(address->sun_path) + 1] = "", buffer[PATH_MAX];

    if (length > sizeof(address->sun_path))
        return -EINVAL;
    if (address->sun_family != AF_UNIX || !length) {
        memcpy(real, address, bytes);
        return (long)bytes;
    }
    if (address->sun_path[0]) {
        real->sun_family = AF_UNIX;
        size_t path_bytes = (size_t)snprintf(real->sun_path, sizeof(real->sun_path), "%s",
                                             path_translate(memcpy(path, address->sun_path, length), buffer));
        return path_bytes < sizeof(real->sun_path) ? (long)(sizeof(sa_family_t) + path_bytes + 1)
                                                   : -ENAMETOOLONG;
    }
    struct abstract_prefix prefix = run_prefix();
    if (sizeof(prefix) + length > sizeof(*real))
        return -ENAMETOOLONG;
    memcpy(real, &prefix, sizeof(prefix));
    memcpy((char *)real + sizeof(prefix), address->sun_path, length);
    return (long)(sizeof(prefix) + length);
}

static uint64_t inode_of(const char *path)
{
    struct stat status;

    return kernel(SYS_stat, path, &status) ? 0 : status.st_ino;
}

static bool has_path(const struct sockaddr_un *real, long bytes)
{
    return bytes > (long)sizeof(sa_family_t) && real->sun_family == AF_UNIX && real->sun_path[0];
}

static bool belongs_to_run(const char *path)
{
    uint64_t inode = inode_of(path);

    for (uint32_t i = 0; i < world->socket_count && i < WORLD_NAMES; i++)
        if (world->socket_inodes[i] == inode)
            return true;
    return false;
}

long address_to_reach(long fd, const void *address, size_t bytes, struct sockaddr_un *real)
{
    if (socket_family(fd))
        return internet_name(address, bytes, real, -ENETUNREACH);
    long real_bytes = local_name(address, bytes, real);
    /* The machine's own services, such as nscd and syslog, would answer in their own time. */
    return has_path(real, real_bytes) && !belongs_to_run(real->sun_path) ? -ENOENT : real_bytes;
}

bool address_is_servers(const struct sockaddr_un *real, long bytes)
{
    return has_path(real, bytes) && inode_of(real->sun_path) == world->socket_inodes[0];
}

static bool is_internet_name(const struct sockaddr_un *real)
{
    const struct internet_name *name = (const void *)real;

    return real->sun_family == AF_UNIX && !name->prefix.zero &&
           ntohl(name->address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_widen(struct sockaddr_un *real)
{
    if (!is_internet_name(real))
        return false;
    ((struct internet_name *)real)->address.s_addr = htonl(INADDR_ANY);
    return true;
}

static long bind_internet(long fd, struct internet_name name)
{
    long result = -EADDRINUSE;

    if (name.port)
        return kernel(SYS_bind, fd, &name, sizeof(name));
    for (int tries = 0; tries < PORT_COUNT && result == -EADDRINUSE; tries++) {
        name.port = htons((uint16_t)(FIRST_PORT + world->last_port++ % PORT_COUNT));
        result = kernel(SYS_bind, fd, &name, sizeof(name));
    }
    return result;
}

long socket_ensure_bound(long fd, const struct sockaddr_un *destination)
{
    struct internet_name name;
    socklen_t bytes = sizeof(name);

    if (!socket_family(fd) || kernel(SYS_getsockname, fd, &name, &bytes) || bytes == sizeof(name))
        return 0;
    return bind_internet(fd,
                         (struct internet_name){run_prefix(), {destination ? htonl(INADDR_LOOPBACK) : 0}});
}

long socket_bind(long fd, const void *address, size_t bytes)
{
    struct sockaddr_un real, chosen = {AF_UNIX};

    if (socket_family(fd)) {
        long error = internet_name(address, bytes, &real, -EADDRNOTAVAIL);
        return error < 0 ? error : bind_internet(fd, *(struct internet_name *)&real);
    }
    if (bytes == sizeof(sa_family_t) && ((const struct sockaddr *)address)->sa_family == AF_UNIX) {
        /* The kernel would choose five digits at random. */
        bytes += 1 + (size_t)snprintf(chosen.sun_path + 1, 6, "%05x", world->last_port++ & 0xfffff);
        address = &chosen;
    }
    long real_bytes = local_name(address, bytes, &real);
    long result = real_bytes < 0 ? real_bytes : kernel(SYS_bind, fd, &real, real_bytes);
    if (result || !has_path(&real, real_bytes))
        return result;
    if (world->socket_count == WORLD_NAMES)
        refuse("needs more than the %d named sockets of a seeded run", WORLD_NAMES);
    world->socket_inodes[world->socket_count++] = inode_of(real.sun_path);
    return 0;
}

void address_to_guest(long fd, const struct sockaddr_un *real, size_t real_bytes, void *address,
                      unsigned *bytes)
{
    struct internet_name name = {};
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } seen;
    int family = socket_family(fd);

    memcpy(&name, real, earliest(real_bytes, sizeof(name)));
    if (family == AF_INET) {
        seen.v4 = (struct sockaddr_in){AF_INET, name.port, name.address};
        real_bytes = sizeof(seen.v4);
    } else if (family == AF_INET6) {
        seen.v6 = (struct sockaddr_in6){AF_INET6, name.port};
        seen.v6.sin6_addr.s6_addr32[2] = name.address.s_addr ? htonl(UINT16_MAX) : 0;
        seen.v6.sin6_addr.s6_addr32[3] = name.address.s_addr;
        real_bytes = sizeof(seen.v6);
    } else if (real_bytes > sizeof(name.prefix) && name.prefix.run_id == world->run_id) {
        seen.local.sun_family = AF_UNIX;
        real_bytes -= sizeof(name.prefix);
        memcpy(seen.local.sun_path, (const char *)real + sizeof(name.prefix), real_bytes);
        real_bytes += sizeof(sa_family_t);
    } else {
        seen.local = *real;
        alias_apply((char *)&seen.local, earliest(real_bytes, sizeof(seen.local)));
    }
    memcpy(address, &seen, earliest(*bytes, real_bytes));
    *bytes = (unsigned)real_bytes;
}
