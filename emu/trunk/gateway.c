/* Left out: IPv6, multicast, VLANs, routers, pause frames and congestion control. */
#include "emu/trunk/gateway.h"

#include "emu/kernel/hosts.h"
#include "emu/trunk/poller.h"
#include "fabric/base/bytes.h"
#include "fabric/base/input_error.h"
#include "fabric/ib/wire.h"

#include <arpa/inet.h>
#include <netinet/if_ether.h>

#define ASK_AGAIN_NS (250 * NS_PER_MS)
/* After this long without a word from it, a neighbour's address is asked for again, while still in use. */
#define STALE_NS (10 * NS_PER_S)

enum {
    ASKS = 12,
    MAX_WAITING_FRAMES = 256,
    MAX_HEADER_BYTES = ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES + BTH_BYTES + 20 + ICRC_BYTES,
};

struct neighbour {
    struct gateway *gateway;
    uint32_t address, asker;
    uint8_t mac[ETH_ALEN];
    bool known;
    uint64_t heard_ns;
    unsigned asks;
    struct timer timer;
    GQueue waiting; /* Of GByteArray: frames that lack only its MAC address. */
};

struct gateway {
    struct poller poller;
    struct fabric_gateway way;
    struct emu *emu;
    GHashTable *neighbours; /* By address. */
    struct timer flush;
    uint64_t tended_ns;
};

bool gateway_parse(const char *text, struct gateway_options *options, GError **error)
{
    g_auto(GStrv) fields = g_strsplit(text, ":", 3);
    char *slash = g_strv_length(fields) == 3 ? strchr(fields[1], '/') : nullptr;
    struct in_addr address;
    guint64 bits;

    if (!slash || !fields[2][0])
        return input_error(error, "'%s' is not HOST:ADDRESS/BITS:DEVICE", text);
    *slash = '\0';
    uint32_t first = inet_pton(AF_INET, fields[1], &address) == 1 ? ntohl(address.s_addr) : 0;
    if (first >> 24 == 0 || first >> 24 == IN_LOOPBACKNET || first >= INADDR_UNSPEC_GROUP)
        return input_error(error, "'%s' is no IPv4 address that an adapter can have", fields[1]);
    if (!g_ascii_string_to_unsigned(slash + 1, 10, 16, 30, &bits, nullptr))
        return input_error(error, "a subnet has 16 to 30 bits, not '%s'", slash + 1);
    g_free(options->host);
    g_free(options->device);
    *options = (struct gateway_options){g_strdup(fields[0]), g_strdup(fields[2]), first, ~0U << (32 - bits)};
    return true;
}

static void send_frame(struct gateway *gateway, const void *head, size_t head_bytes, const void *body,
                       size_t body_bytes)
{
    dpdk_port_send(gateway->poller.port, head, head_bytes, body, body_bytes);
    if (!timer_running(&gateway->flush))
        timer_start(gateway->emu->clock, &gateway->flush, 0);
}

static void on_flush(struct timer *timer)
{
    struct gateway *gateway = container_of(timer, struct gateway, flush);

    gateway->poller.port->flush();
    poller_note_data(&gateway->poller);
}

/* With no `mac` it is a request. */
static void send_arp(struct gateway *gateway, uint32_t from, uint32_t to, const uint8_t *mac)
{
    struct ether_header ethernet = {.ether_type = htons(ETHERTYPE_ARP)};
    struct ether_arp arp = {
        {htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, 4, htons(mac ? ARPOP_REPLY : ARPOP_REQUEST)}};

    memset(ethernet.ether_dhost, 0xff, ETH_ALEN);
    if (mac) {
        memcpy(ethernet.ether_dhost, mac, ETH_ALEN);
        memcpy(arp.arp_tha, mac, ETH_ALEN);
    }
    memcpy(ethernet.ether_shost, gateway->poller.facts.mac, ETH_ALEN);
    memcpy(arp.arp_sha, gateway->poller.facts.mac, ETH_ALEN);
    store_be(arp.arp_spa, from, 4);
    store_be(arp.arp_tpa, to, 4);
    send_frame(gateway, &ethernet, sizeof(ethernet), &arp, sizeof(arp));
}

static void note_drop(struct gateway *gateway, const char *what, uint32_t address, const char *why)
{
    journal_add(gateway->emu->journal, JOURNAL_DROP, JOURNAL_NO_HOST, 0, "the gateway dropped %s %s: %s",
                what, inet_ntoa((struct in_addr){htonl(address)}), why);
}

static void ask(struct timer *timer)
{
    struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
    struct gateway *gateway = neighbour->gateway;

    if (neighbour->asks++ == ASKS) {
        note_drop(gateway, "packets for", neighbour->address, "it does not answer ARP");
        g_hash_table_remove(gateway->neighbours, GUINT_TO_POINTER(neighbour->address));
        return;
    }
    send_arp(gateway, neighbour->asker, neighbour->address, nullptr);
    timer_start(gateway->emu->clock, timer, ASK_AGAIN_NS);
}

static void neighbour_free(void *data)
{
    struct neighbour *neighbour = data;

    timer_stop(neighbour->gateway->emu->clock, &neighbour->timer);
    g_queue_clear_full(&neighbour->waiting, (GDestroyNotify)g_byte_array_unref);
    g_free(neighbour);
}

static struct neighbour *neighbour_at(struct gateway *gateway, uint32_t address)
{
    struct neighbour *neighbour = g_hash_table_lookup(gateway->neighbours, GUINT_TO_POINTER(address));

    if (!neighbour) {
        neighbour = g_new(struct neighbour, 1);
        *neighbour = (struct neighbour){gateway, address, .timer.fire = ask};
        g_hash_table_insert(gateway->neighbours, GUINT_TO_POINTER(address), neighbour);
    }
    return neighbour;
}

static void learn(struct gateway *gateway, uint32_t address, const uint8_t mac[ETH_ALEN])
{
    struct neighbour *neighbour = neighbour_at(gateway, address);

    memcpy(neighbour->mac, mac, ETH_ALEN);
    neighbour->known = true;
    neighbour->heard_ns = clock_now_ns(gateway->emu->clock);
    neighbour->asks = 0;
    timer_stop(gateway->emu->clock, &neighbour->timer);
    for (GByteArray *frame; (frame = g_queue_pop_head(&neighbour->waiting)); g_byte_array_unref(frame))
        send_frame(gateway, mac, ETH_ALEN, frame->data + ETH_ALEN, frame->len - ETH_ALEN);
}

static uint32_t address_in(const uint8_t gid[16])
{
    return (uint32_t)load_be(&gid[12], 4);
}

static void forward(struct fabric_gateway *way, const struct packet *packet)
{
    struct gateway *gateway = container_of(way, struct gateway, way);
    const struct global_route *route = &packet->headers.grh;
    struct wire_ethernet ethernet = {};
    uint8_t frame[WIRE_MAX_BYTES];

    if (!gid_is_ipv4(route->sgid)) {
        note_drop(gateway, "a packet for", address_in(route->dgid),
                  "its source is not IPv4; use GID index 1");
        return;
    }
    struct neighbour *neighbour = neighbour_at(gateway, address_in(route->dgid));
    memcpy(ethernet.destination, neighbour->mac, ETH_ALEN);
    memcpy(ethernet.source, gateway->poller.facts.mac, ETH_ALEN);
    size_t length = wire_encode_roce(packet, &ethernet, frame);
    if (length > gateway->poller.facts.max_frame_bytes)
        note_drop(gateway, "a packet for", neighbour->address, "it is too long for the port");
    else if (neighbour->known)
        send_frame(gateway, frame, length, nullptr, 0);
    else if (neighbour->waiting.length < MAX_WAITING_FRAMES)
        g_queue_push_tail(&neighbour->waiting, g_byte_array_new_take(g_memdup2(frame, length), length));
    if (!timer_running(&neighbour->timer) &&
        (!neighbour->known || clock_now_ns(gateway->emu->clock) - neighbour->heard_ns > STALE_NS)) {
        neighbour->asker = address_in(route->sgid);
        ask(&neighbour->timer);
    }
}

/* Whether it goes from the subnet to one of our hosts. A port may also show us what others send, and we do.
 */
static bool is_inbound(const struct gateway *gateway, uint32_t from, uint32_t to)
{
    const struct host_table *hosts = hosts_table(gateway->emu->hosts);

    return (from & gateway->way.netmask) == gateway->way.network &&
           host_address_inside(hosts, from) == from && host_address_inside(hosts, to) != to;
}

static void take_arp(struct gateway *gateway, const uint8_t *bytes)
{
    struct ether_arp arp;

    memcpy(&arp, bytes, sizeof(arp));
    uint32_t from = (uint32_t)load_be(arp.arp_spa, 4), to = (uint32_t)load_be(arp.arp_tpa, 4);
    if (arp.arp_hrd != htons(ARPHRD_ETHER) || arp.arp_pro != htons(ETHERTYPE_IP) || arp.arp_hln != ETH_ALEN ||
        arp.arp_pln != 4 || !is_inbound(gateway, from, to))
        return;
    learn(gateway, from, arp.arp_sha);
    if (arp.arp_op == htons(ARPOP_REQUEST))
        send_arp(gateway, to, from, arp.arp_sha);
}

static void take_frame(void *context, const uint8_t *frame, size_t length)
{
    struct gateway *gateway = context;
    uint64_t type =
        length >= ETHERNET_BYTES + sizeof(struct ether_arp) ? load_be(frame + 2 * ETH_ALEN, 2) : 0;
    struct wire_ethernet ethernet;
    struct packet *packet;

    if (type == ETHERTYPE_ARP)
        take_arp(gateway, frame + ETHERNET_BYTES);
    if (type != ETHERTYPE_IP)
        return;

    uint32_t from = (uint32_t)load_be(frame + ETHERNET_BYTES + 12, 4);
    if (!is_inbound(gateway, from, (uint32_t)load_be(frame + ETHERNET_BYTES + 16, 4)))
        return;
    enum wire_error error = wire_decode_roce(frame, length, &ethernet, &packet);
    if (error != WIRE_OK) {
        if (error != WIRE_NOT_OURS)
            note_drop(gateway, "a packet from", from, "its length or a checksum is wrong");
        return;
    }
    /* RoCE has no QP 0, and a datagram is always one send. */
    if (!packet->headers.dest_qp ||
        (packet->headers.transport == TRANSPORT_UD && packet->headers.operation != OP_SEND_ONLY &&
         packet->headers.operation != OP_SEND_ONLY_IMM)) {
        note_drop(gateway, "a packet from", from, "no queue pair takes its kind");
        packet_free(packet);
        return;
    }
    learn(gateway, from, ethernet.source);
    poller_note_data(&gateway->poller);
    fabric_send(gateway->emu->fabric, gateway->way.port, packet);
}

static bool turn(struct poller *poller)
{
    struct gateway *gateway = container_of(poller, struct gateway, poller);

    server_sync_clock(gateway->emu->server);
    if (uv_hrtime() - gateway->tended_ns >= POLLER_TEND_NS) {
        poller->port->tend();
        gateway->tended_ns = uv_hrtime();
    }
    return poller_receive(poller, take_frame, gateway);
}

static bool check(const struct emu *emu, uint32_t host, GError **error)
{
    const struct gateway_options *options = &emu->options.gateway;
    uint32_t count = hosts_table(emu->hosts)->interface_count,
             place = options->first_address & ~options->netmask;

    if (!emu->options.fabric.roce)
        return input_error(error, "--gateway needs --link-layer roce");
    if (emu->options.seeded || emu->options.trunk.part_count)
        return input_error(error, "--gateway cannot be used with %s",
                           emu->options.seeded ? "--seed" : "--trunk");
    if (host == TOPO_NONE)
        return input_error(error, "--gateway: the topology has no host '%s'", options->host);
    if (!place || place + count > ~options->netmask)
        return input_error(error, "--gateway: the subnet has no room for %u hosts from that address on",
                           count);
    return true;
}

struct gateway *gateway_new(struct emu *emu, GError **error)
{
    const struct gateway_options *options = &emu->options.gateway;
    uint32_t host = topology_find_host(emu->topology, options->host);

    if (!check(emu, host, error))
        return nullptr;

    struct gateway *gateway = g_new(struct gateway, 1);
    *gateway = (struct gateway){
        .poller.turn = turn,
        .way = {host_interface(hosts_table(emu->hosts), host, 0)->port,
                options->first_address & options->netmask, options->netmask, forward},
        .emu = emu,
        .flush.fire = on_flush,
    };
    if (!poller_open(&gateway->poller, emu, options->device, error)) {
        g_free(gateway);
        return nullptr;
    }
    gateway->neighbours = g_hash_table_new_full(nullptr, nullptr, nullptr, neighbour_free);

    size_t room = gateway->poller.facts.max_frame_bytes - MAX_HEADER_BYTES;
    if (mtu_bytes(emu->options.fabric.mtu) > room) {
        (void)input_error(error,
                          "--gateway: the port's frames are too short for the fabric's MTU; give --mtu %u",
                          1U << (g_bit_storage(room) - 1));
        gateway_free(gateway);
        return nullptr;
    }
    fabric_use_gateway(emu->fabric, &gateway->way);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    fabric_use_gateway(gateway->emu->fabric, nullptr);
    timer_stop(gateway->emu->clock, &gateway->flush);
    g_hash_table_unref(gateway->neighbours);
    poller_close(&gateway->poller);
    g_free(gateway);
}
