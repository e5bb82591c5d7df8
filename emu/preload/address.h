/* IPv4 addresses in either family's socket address. They are in host byte order here. */
#pragma once

#include <netinet/in.h>
#include <string.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Copies it, unless it is missing, cut short or of another family. */
static inline bool address_load(union socket_address *to, const struct sockaddr *from, socklen_t bytes)
{
    if (!from || bytes < sizeof(to->v4) ||
        (from->sa_family != AF_INET && (from->sa_family != AF_INET6 || bytes < sizeof(to->v6))))
        return false;
    memcpy(to, from, from->sa_family == AF_INET ? sizeof(to->v4) : sizeof(to->v6));
    return true;
}

static inline socklen_t address_bytes(const union socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
}

static inline bool address_is_ipv4(const union socket_address *address)
{
    return address->any.sa_family == AF_INET || IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
}

/* INADDR_NONE for a true IPv6 address. */
static inline uint32_t address_ipv4(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr);
    return address_is_ipv4(address) ? ntohl(address->v6.sin6_addr.s6_addr32[3]) : INADDR_NONE;
}

/* Keeps the family and the port. */
static inline void address_set_ipv4(union socket_address *address, uint32_t ipv4)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_addr.s_addr = htonl(ipv4);
    else
        address->v6.sin6_addr = (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(ipv4)}};
}

static inline bool address_is_wildcard(const union socket_address *address)
{
    return address_is_ipv4(address) ? address_ipv4(address) == INADDR_ANY
                                    : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

static inline bool address_is_localhost(const union socket_address *address)
{
    return address_is_ipv4(address) ? address_ipv4(address) == INADDR_LOOPBACK
                                    : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}
