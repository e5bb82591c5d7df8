/* This host's name, and the resolution of every host's. Other names go to libc. */
#include "emu/preload/address.h"
#include "emu/preload/preload.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

[[noreturn]] void __chk_fail(void);

static const char *name_of(const struct host_interface *interface)
{
    return run_hosts()->hosts[interface->host].name;
}

static const struct host_interface *find_name(const char *name)
{
    /* Dumps do have adapters that call their host so. */
    const struct host_table *table = name && strcasecmp(name, "localhost") != 0 ? run_hosts() : nullptr;

    for (uint32_t host = 0; table && host < table->host_count; host++)
        if (strcasecmp(name, table->hosts[host].name) == 0)
            return host_interface(table, host, 0);
    return nullptr;
}

static const struct host_interface *find_address(const union socket_address *address)
{
    return run_hosts() ? host_interface_by_address(run_hosts(), address_ipv4(address)) : nullptr;
}

EXPORT int uname(struct utsname *names)
{
    int result = REAL(uname)(names);

    if (result == 0 && run_hosts())
        snprintf(names->nodename, sizeof(names->nodename), "%.64s",
                 run_hosts()->hosts[attachment()->host].name);
    return result;
}

EXPORT int gethostname(char *name, size_t room)
{
    struct utsname names;

    if (uname(&names))
        return -1;
    size_t bytes = strlen(names.nodename) + 1;
    memcpy(name, names.nodename, bytes < room ? bytes : room);
    return (int)libc_result(bytes > room ? -ENAMETOOLONG : 0);
}

EXPORT int __gethostname_chk(char *name, size_t room, size_t real_room)
{
    if (room > real_room)
        __chk_fail();
    return gethostname(name, room);
}

/* As libc derives it where there is no /etc/hostid. */
EXPORT long gethostid(void)
{
    if (!run_hosts())
        return REAL(gethostid)();
    uint32_t address = htonl(host_address(run_hosts(), attachment()->host));
    return (int32_t)(address << 16 | address >> 16);
}

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **list)
{
    const struct host_interface *interface =
        hints && hints->ai_flags & AI_NUMERICHOST ? nullptr : find_name(name);
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){};
    char text[INET_ADDRSTRLEN];

    if (!interface)
        return REAL(getaddrinfo)(name, service, hints, list);
    /* The host has an IPv4 address, whether or not the machine has. */
    numeric.ai_flags = (numeric.ai_flags & ~AI_ADDRCONFIG) | AI_NUMERICHOST;
    inet_ntop(AF_INET, &(uint32_t){htonl(interface->address)}, text, sizeof(text));
    int error = REAL(getaddrinfo)(text, service, &numeric, list);
    char *canonical = !error && (*list)->ai_canonname ? strdup(name_of(interface)) : nullptr;
    if (canonical) {
        free((*list)->ai_canonname);
        (*list)->ai_canonname = canonical;
    }
    return error;
}

EXPORT int getnameinfo(const struct sockaddr *given, socklen_t bytes, char *name, socklen_t name_room,
                       char *service, socklen_t service_room, int flags)
{
    union socket_address address;
    bool wants_name = name && name_room && !(flags & NI_NUMERICHOST);
    const struct host_interface *interface =
        wants_name && address_load(&address, given, bytes) ? find_address(&address) : nullptr;

    if (!interface)
        return REAL(getnameinfo)(given, bytes, name, name_room, service, service_room, flags);
    if ((socklen_t)snprintf(name, name_room, "%s", name_of(interface)) >= name_room)
        return EAI_OVERFLOW;
    return service ? REAL(getnameinfo)(given, bytes, nullptr, 0, service, service_room, flags & ~NI_NAMEREQD)
                   : 0;
}

/* What a struct hostent points to. */
struct entry_storage {
    char *aliases[1], *addresses[2];
    uint32_t address;
    char name[HOST_NAME_BYTES];
};

static struct hostent *fill_entry(const struct host_interface *interface, struct hostent *entry,
                                  struct entry_storage *storage)
{
    *storage = (struct entry_storage){.addresses = {(char *)&storage->address},
                                      .address = htonl(interface->address)};
    memcpy(storage->name, name_of(interface), sizeof(storage->name));
    *entry = (struct hostent){storage->name, storage->aliases, AF_INET, sizeof(storage->address),
                              storage->addresses};
    return entry;
}

static struct hostent *static_entry(const struct host_interface *interface)
{
    static struct hostent entry;
    static struct entry_storage storage;

    return fill_entry(interface, &entry, &storage);
}

static int buffered_entry(const struct host_interface *interface, struct hostent *entry, char *buffer,
                          size_t room, struct hostent **result, int *error)
{
    size_t padding = -(uintptr_t)buffer % alignof(struct entry_storage);
    bool fits = room >= padding + sizeof(struct entry_storage);

    *result = fits ? fill_entry(interface, entry, (void *)(buffer + padding)) : nullptr;
    *error = fits ? NETDB_SUCCESS : NETDB_INTERNAL;
    return fits ? 0 : (errno = ERANGE);
}

EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
    const struct host_interface *interface = find_name(name);

    if (!interface)
        return REAL(gethostbyname2)(name, family);
    h_errno = family == AF_INET ? NETDB_SUCCESS : NO_DATA;
    return family == AF_INET ? static_entry(interface) : nullptr;
}

EXPORT struct hostent *gethostbyname(const char *name)
{
    return gethostbyname2(name, AF_INET);
}

EXPORT int gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer, size_t room,
                            struct hostent **result, int *error)
{
    const struct host_interface *interface = find_name(name);

    if (!interface)
        return REAL(gethostbyname2_r)(name, family, entry, buffer, room, result, error);
    if (family == AF_INET)
        return buffered_entry(interface, entry, buffer, room, result, error);
    *result = nullptr;
    *error = NO_DATA;
    return 0;
}

EXPORT int gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t room,
                           struct hostent **result, int *error)
{
    return gethostbyname2_r(name, AF_INET, entry, buffer, room, result, error);
}

static const struct host_interface *find_raw_address(const void *raw, socklen_t bytes, int family)
{
    union socket_address address = {.v4.sin_family = AF_INET};

    if (family != AF_INET || bytes != sizeof(address.v4.sin_addr))
        return nullptr;
    memcpy(&address.v4.sin_addr, raw, bytes);
    return find_address(&address);
}

EXPORT struct hostent *gethostbyaddr(const void *raw, socklen_t bytes, int family)
{
    const struct host_interface *interface = find_raw_address(raw, bytes, family);

    return interface ? static_entry(interface) : REAL(gethostbyaddr)(raw, bytes, family);
}

EXPORT int gethostbyaddr_r(const void *raw, socklen_t bytes, int family, struct hostent *entry, char *buffer,
                           size_t room, struct hostent **result, int *error)
{
    const struct host_interface *interface = find_raw_address(raw, bytes, family);

    return interface ? buffered_entry(interface, entry, buffer, room, result, error)
                     : REAL(gethostbyaddr_r)(raw, bytes, family, entry, buffer, room, result, error);
}
