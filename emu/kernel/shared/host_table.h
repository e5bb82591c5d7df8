/*
 * The hosts of a run, with their names and IP addresses. It never changes, apart from the TCP tally and
 * `tunnelled`. One copy is the arena's ARENA_ROOT_HOSTS; another is a file in the run's folder, for the
 * preload. Needs libc alone.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define RUN_HOST_TABLE "hosts"

enum {
    HOST_NAME_BYTES = 72,
    HARDWARE_ADDRESS_MAX_BYTES = 20,
    LOOPBACK_IFINDEX = 1,
    FIRST_IB_IFINDEX = 2, /* Of ib0. */
};

/* Interface ibN stands on the host's Nth cabled port. A host with no cable has ib0 on its first port. */
struct host_interface {
    uint64_t node_guid, port_guid;
    uint32_t address; /* Host byte order, as are all addresses here. */
    uint32_t host;
    uint32_t port;    /* The topology's index. */
    uint32_t adapter; /* N of mlx5_N. */
    uint32_t number;  /* N of ibN. */
    uint32_t port_number;
    /* IPoIB's 20 bytes, or on RoCE a MAC address. */
    uint8_t hardware_bytes, hardware[HARDWARE_ADDRESS_MAX_BYTES];
};

struct host_entry {
    alignas(struct host_interface) char name[HOST_NAME_BYTES]; /* The interfaces follow the last entry. */
    uint32_t interface_count;
    uint32_t second_interface; /* Index of its ib1, which the rest follow. Host N's ib0 has index N. */
    uint16_t part;             /* The instance of a trunk that has it. */
    bool tunnelled;            /* That instance has another loopback, or has gone. */
};

struct host_table {
    uint32_t network, netmask; /* Interface N has address network + N + 1. */
    /* With a gateway, interface N is known outside as first_outside + N. Otherwise these are 0. */
    uint32_t first_outside, outside_netmask;
    uint32_t host_count, interface_count;
    uint32_t mtu_bytes; /* Of the ibN. */
    bool roce;
    uint16_t part; /* Ours. */
    /* What went between hosts by TCP, and so not across the fabric. Kept in the file only. */
    _Atomic uint64_t tcp_connections, tcp_bytes;
    struct host_entry hosts[]; /* The interfaces follow. */
};

static inline const struct host_interface *host_table_interfaces(const struct host_table *table)
{
    return (const struct host_interface *)(const void *)&table->hosts[table->host_count];
}

static inline size_t host_table_bytes(uint32_t host_count, uint32_t interface_count)
{
    return sizeof(struct host_table) + host_count * sizeof(struct host_entry) +
           interface_count * sizeof(struct host_interface);
}

/* The host's ib<number>, or nullptr. */
static inline const struct host_interface *host_interface(const struct host_table *table, uint32_t host,
                                                          uint32_t number)
{
    const struct host_entry *entry = &table->hosts[host];

    if (number >= entry->interface_count)
        return nullptr;
    return &host_table_interfaces(table)[number ? entry->second_interface + number - 1 : host];
}

/* The address that the host's name resolves to. */
static inline uint32_t host_address(const struct host_table *table, uint32_t host)
{
    return table->network + host + 1;
}

/* The interface, on any host, that has this address, or nullptr. */
static inline const struct host_interface *host_interface_by_address(const struct host_table *table,
                                                                     uint32_t address)
{
    uint32_t index = address - table->network - 1;

    return index < table->interface_count ? &host_table_interfaces(table)[index] : nullptr;
}

/* The address in an interface's GID, given its own. Any other address stays as it is. */
static inline uint32_t host_address_outside(const struct host_table *table, uint32_t address)
{
    uint32_t index = address - table->network - 1;

    return table->first_outside && index < table->interface_count ? table->first_outside + index : address;
}

/* The inverse. */
static inline uint32_t host_address_inside(const struct host_table *table, uint32_t address)
{
    uint32_t index = address - table->first_outside;

    return table->first_outside && index < table->interface_count ? table->network + 1 + index : address;
}

/* The host's interface on this port, or nullptr. */
static inline const struct host_interface *host_interface_by_port(const struct host_table *table,
                                                                  uint32_t host, uint32_t port)
{
    const struct host_interface *interface;

    for (uint32_t number = 0; (interface = host_interface(table, host, number)); number++)
        if (interface->port == port)
            break;
    return interface;
}

/*
 * All hosts share the machine's loopback, so each has further addresses, which programs never see. They keep
 * apart the sockets that on a real host could have one port number.
 */
enum address_plane {
    PLANE_PUBLIC,
    PLANE_LOOPBACK,  /* Stands for 127.0.0.1. */
    PLANE_ANY6,      /* For :: with IPV6_V6ONLY. */
    PLANE_LOOPBACK6, /* For ::1. */
    PLANE_COUNT
};

static inline uint32_t host_plane_address(const struct host_table *table, uint32_t host,
                                          enum address_plane plane)
{
    return host_address(table, host) + plane * (~table->netmask + 1);
}
