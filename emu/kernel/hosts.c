#include "emu/kernel/hosts.h"

#include "emu/kernel/shared/host_calls.h"
#include "emu/server/service.h"
#include "fabric/base/input_error.h"
#include "fabric/trunk/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Addresses are reserved in blocks, 127.N.0.0/16. Block 0 is the machine's own. */
enum {
    BLOCK_ADDRESSES = 1 << 16,
    BLOCK_COUNT = 192,
    TRUNK_BLOCKS = 63, /* They follow. A trunk's instances work theirs out alike, and reserve none. */
    MAX_RUN_BLOCKS = 32,
    IPOIB_HEADER_BYTES = 4,
};

struct hosts {
    struct service service;
    struct emu *emu;
    struct host_table *table; /* The file's, in a run with guests. */
    size_t mapped_bytes;
    int reservations[MAX_RUN_BLOCKS];
    unsigned reservation_count;
    void (*listening)(void *context, uint32_t host);
    void *context;
};

static void release_blocks(struct hosts *hosts)
{
    while (hosts->reservation_count)
        close(hosts->reservations[--hosts->reservation_count]);
}

/* An abstract socket's name has the loopback's own scope, and is free again however its owner ends. */
static bool reserve_block(struct hosts *hosts, unsigned block)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = g_snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "fauxband/127.%u", block);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    hosts->reservations[hosts->reservation_count++] = fd;
    return !bind(fd, (struct sockaddr *)&name,
                 (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* Returns the first of `count` free blocks, or 0. Runs start their search apart, to avoid recent ports. */
static unsigned reserve_blocks(struct hosts *hosts, unsigned count)
{
    unsigned places = BLOCK_COUNT / count - 1;

    for (unsigned tried = 0; tried < places; tried++) {
        unsigned first = (1 + ((unsigned)getpid() + tried) % places) * count, got = 0;

        while (got < count && reserve_block(hosts, first + got))
            got++;
        if (got == count)
            return first;
        release_blocks(hosts);
    }
    return 0;
}

uint32_t host_port(const struct topology *topology, uint32_t host, uint32_t index)
{
    for (uint32_t adapter = 0; adapter < topology->hosts[host].adapter_count; adapter++) {
        const struct topo_node *node = &topology->nodes[topology->hosts[host].adapters[adapter]];

        if (index < node->port_count)
            return node->first_port + 1 + index;
        index -= node->port_count;
    }
    return TOPO_NONE;
}

static uint32_t count_interfaces(const struct topology *topology, uint32_t host)
{
    uint32_t count = 0;

    for (uint32_t index = 0, port; (port = host_port(topology, host, index)) != TOPO_NONE; index++)
        count += topology->ports[port].peer != TOPO_NONE;
    return MAX(count, 1);
}

static void set_interface(struct host_table *table, const struct topology *topology, uint32_t port,
                          uint32_t number)
{
    const struct topo_node *node = &topology->nodes[topology->ports[port].node];
    struct host_interface *interface = (struct host_interface *)host_interface(table, node->host, number);

    *interface = (struct host_interface){
        .node_guid = node->guid,
        .port_guid = topology->ports[port].guid,
        .address = table->network + (uint32_t)(interface - host_table_interfaces(table)) + 1,
        .host = node->host,
        .port = port,
        .adapter = node->adapter,
        .number = number,
        .port_number = topology->ports[port].number,
    };
}

static void fill_hosts(struct host_table *table, const struct topology *topology)
{
    uint32_t next_interface = topology->host_count;

    for (uint32_t host = 0; host < topology->host_count; host++) {
        struct host_entry *entry = &table->hosts[host];
        uint32_t number = 0;

        g_strlcpy(entry->name, topology->hosts[host].name, sizeof(entry->name));
        entry->interface_count = count_interfaces(topology, host);
        entry->second_interface = next_interface;
        next_interface += entry->interface_count - 1;
        for (uint32_t index = 0, port; (port = host_port(topology, host, index)) != TOPO_NONE; index++)
            if (topology->ports[port].peer != TOPO_NONE)
                set_interface(table, topology, port, number++);
        if (!number)
            set_interface(table, topology, host_port(topology, host, 0), 0);
    }
}

static void attach_to_port(struct emu *emu, const struct host_table *table, struct host_interface *interface)
{
    /* Flags and a QP number, and then the port's GID. */
    static const uint8_t ipoib_start[4] = {0, 0, 0, 2};

    if (emu->options.fabric.roce) {
        fabric_set_address(emu->fabric, interface->port, host_address_outside(table, interface->address));
        port_mac(&emu->arena, interface->port, interface->hardware);
        interface->hardware_bytes = 6;
    } else {
        memcpy(interface->hardware, ipoib_start, sizeof(ipoib_start));
        port_gid(&emu->arena, interface->port, 0, interface->hardware + sizeof(ipoib_start));
        interface->hardware_bytes = HARDWARE_ADDRESS_MAX_BYTES;
    }
}

static bool copy_to_file(struct hosts *hosts, const char *folder, size_t bytes, GError **error)
{
    g_autofree char *path = g_build_filename(folder, RUN_HOST_TABLE, nullptr);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *copy = MAP_FAILED;

    errno = fd < 0 ? errno : ENOSPC;
    if (fd >= 0 && write(fd, hosts->table, bytes) == (ssize_t)bytes)
        copy = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (copy == MAP_FAILED) {
        (void)input_error(error, "cannot write %s: %s", path, g_strerror(errno));
    } else {
        hosts->table = copy;
        hosts->mapped_bytes = bytes;
    }
    if (fd >= 0)
        close(fd);
    return copy != MAP_FAILED;
}

static int64_t serve(struct service *service, struct request *request)
{
    struct trunk *trunk = container_of(service, struct hosts, service)->emu->trunk;

    if (request->op == NET_TUNNEL && trunk)
        return trunk_open_tunnel(trunk, request);
    if (request->op != NET_LISTENING)
        return -EINVAL;
    hosts_note_listening(container_of(service, struct hosts, service), request->caller->process->host);
    return 0;
}

static bool publish(struct hosts *hosts, struct emu *emu, GError **error)
{
    const struct topology *topology = emu->topology;
    const struct emu_options *options = &emu->options;
    uint32_t interface_count = 0, plane_addresses = BLOCK_ADDRESSES / PLANE_COUNT;

    for (uint32_t host = 0; host < topology->host_count; host++)
        interface_count += count_interfaces(topology, host);
    while (plane_addresses < interface_count + 2)
        plane_addresses *= 2;
    unsigned blocks = plane_addresses / (BLOCK_ADDRESSES / PLANE_COUNT);
    if (blocks > MAX_RUN_BLOCKS)
        return input_error(error, "%u cabled adapter ports are too many for 127.0.0.0/8", interface_count);
    unsigned first = blocks;
    if (options->trunk.part_count)
        first = BLOCK_COUNT + trunk_identity(emu) % (TRUNK_BLOCKS / blocks) * blocks;
    else if (options->folder && !options->fixed_addresses)
        first = reserve_blocks(hosts, blocks);
    if (!first)
        return input_error(error, "other runs have taken all the addresses in 127.0.0.0/8");

    size_t bytes = host_table_bytes(topology->host_count, interface_count);
    uint64_t offset = arena_alloc(&emu->arena, ARENA_TRUSTED, bytes);
    arena_header(&emu->arena)->roots[ARENA_ROOT_HOSTS] = offset;
    hosts->table = arena_at(&emu->arena, offset);
    *hosts->table = (struct host_table){
        .network = (127U << 24) + first * BLOCK_ADDRESSES,
        .netmask = ~(plane_addresses - 1),
        .first_outside = options->gateway.first_address,
        .outside_netmask = options->gateway.netmask,
        .host_count = topology->host_count,
        .interface_count = interface_count,
        .mtu_bytes = options->fabric.roce ? 9000 : mtu_bytes(options->fabric.mtu) - IPOIB_HEADER_BYTES,
        .roce = options->fabric.roce,
        .part = (uint16_t)options->trunk.part,
    };
    fill_hosts(hosts->table, topology);
    for (uint32_t host = 0; options->trunk.part_count && host < topology->host_count; host++)
        hosts->table->hosts[host].part = (uint16_t)part_of_host(topology, options->trunk.parts, host);
    for (uint32_t i = 0; i < interface_count; i++)
        attach_to_port(emu, hosts->table, (struct host_interface *)&host_table_interfaces(hosts->table)[i]);
    return !options->folder || copy_to_file(hosts, options->folder, bytes, error);
}

struct hosts *hosts_new(struct emu *emu, GError **error)
{
    struct hosts *hosts = g_new0(struct hosts, 1);

    hosts->emu = emu;
    if (!publish(hosts, emu, error)) {
        hosts_free(hosts);
        return nullptr;
    }
    hosts->service.call = serve;
    service_register(emu, SERVICE_NET, &hosts->service);
    return hosts;
}

void hosts_free(struct hosts *hosts)
{
    if (hosts->mapped_bytes)
        munmap(hosts->table, hosts->mapped_bytes);
    release_blocks(hosts);
    g_free(hosts);
}

const struct host_table *hosts_table(const struct hosts *hosts)
{
    return hosts->table;
}

void hosts_set_tunnelled(struct hosts *hosts, unsigned part, bool tunnelled)
{
    for (uint32_t host = 0; host < hosts->emu->topology->host_count; host++)
        if (hosts->table->hosts[host].part == part)
            hosts->table->hosts[host].tunnelled = tunnelled;
}

void hosts_note_listening(struct hosts *hosts, uint32_t host)
{
    if (hosts->listening)
        hosts->listening(hosts->context, host);
}

void hosts_on_listening(struct hosts *hosts, void (*listening)(void *context, uint32_t host), void *context)
{
    hosts->listening = listening;
    hosts->context = context;
}
