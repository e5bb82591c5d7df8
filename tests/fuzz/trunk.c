/* Any Ethernet frames, and any messages in well-formed ones, from the other part of a trunk. */
#include "emu/kernel/hosts.h"
#include "emu/kernel/mad.h"
#include "emu/kernel/shared/host_calls.h"
#include "emu/server/service.h"
#include "emu/trunk/private.h"
#include "fabric/trunk/stream.h"
#include "tests/fuzz/harness/machine.h"

#include <infiniband/verbs.h>

enum kind {
    TIMED = 1 << 0,
    ROCE = 1 << 1,
    UNGREETED = 1 << 2,
};

/* A lower tag is the kind of a message. */
enum action {
    FRAME = 0x20,
    WAIT,
    RECONNECT,
    OPEN_TUNNEL,
};

enum {
    PEER = 1,
    MAX_SEGMENT_BYTES = 1400,
};

static struct segment peer;
static GArray *far_ends;

/* In place of libuv's: a tunnel leads to a socket pair of our own, and no address is ever used. */
int uv_tcp_bind(uv_tcp_t *socket, const struct sockaddr *address, unsigned flags)
{
    int ends[2], error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);

    if (error)
        return UV_EMFILE;
    g_array_append_val(far_ends, ends[1]);
    return uv_tcp_open(socket, ends[0]);
}

int uv_tcp_connect(uv_connect_t *request, uv_tcp_t *socket, const struct sockaddr *address,
                   uv_connect_cb done)
{
    request->handle = (uv_stream_t *)socket;
    done(request, 0);
    return 0;
}

int uv_tcp_nodelay(uv_tcp_t *socket, int enable)
{
    return 0;
}

int uv_listen(uv_stream_t *socket, int backlog, uv_connection_cb on_connection)
{
    return 0;
}

static void send_segment(const uint8_t *bytes, size_t length)
{
    const struct channel *channel = &machine->trunk->channels[PEER];
    uint8_t frame[SEGMENT_HEADER_BYTES + MAX_SEGMENT_BYTES];

    peer.bytes = bytes;
    peer.length = length;
    peer.acknowledged = channel->out.header ? channel->out.header->head : 0;
    segment_encode(&peer, frame);
    port_receive(frame, SEGMENT_HEADER_BYTES + length);
    peer.offset += length;
}

static void send_message(uint32_t kind, const void *body, size_t bytes)
{
    const uint32_t header[] = {kind, (uint32_t)bytes};
    size_t total = sizeof(header) + (bytes + 7) / 8 * 8;
    g_autofree uint8_t *message = g_malloc0(total);

    memcpy(mempcpy(message, header, sizeof(header)), body, bytes);
    for (size_t done = 0; done < total; done += MAX_SEGMENT_BYTES)
        send_segment(message + done, MIN(total - done, MAX_SEGMENT_BYTES));
}

static void open_channel(void)
{
    struct segment answer;

    peer = (struct segment){.from_part = PEER,
                            .from_session = peer.from_session + 1,
                            .max_frame_bytes = SEGMENT_HEADER_BYTES + MAX_SEGMENT_BYTES};
    send_segment(nullptr, 0);
    segment_decode(port_last_sent(), SEGMENT_HEADER_BYTES, &answer);
    peer.to_session = answer.from_session;
    send_segment(nullptr, 0);
}

/* The first message that the peer should send, with its header: ours, but for its place. */
static GByteArray *greeting(void)
{
    const uint32_t *ours = (const void *)machine->trunk->channels[PEER].out.bytes;
    GByteArray *message =
        g_byte_array_append(g_byte_array_new(), (const void *)ours, 2 * sizeof(*ours) + ours[1]);

    *(char *)memmem(message->data, message->len, "0/2", sizeof("0/2")) = '0' + PEER;
    return message;
}

static void greet(void)
{
    g_autoptr(GByteArray) message = greeting();

    send_segment(message->data, message->len);
    assert(machine->trunk->channels[PEER].joined);
}

static void reconnect(void)
{
    open_channel();
    greet();
}

static void on_part(struct trunk_listener *listener, unsigned part)
{
}

static void on_refused(struct trunk_listener *listener, const char *reason)
{
    assert(g_utf8_validate(reason, -1, nullptr));
}

static bool on_news(struct trunk_listener *listener, unsigned part, const struct trunk_news *news)
{
    return true;
}

static void start(uint8_t kind)
{
    static struct trunk_listener listener = {on_part, on_part, on_refused, on_news};
    /* node0, node1, leaf0, leaf1, spine0 and spine1. */
    static uint8_t parts[] = {0, PEER, 0, PEER, 0, PEER};
    struct emu_options options = {{IBV_MTU_1024, .roce = kind & ROCE, .timed = kind & TIMED},
                                  .trunk = {0, 2, true, "none", parts, ""},
                                  .builtin_sm = true};

    nics_parse(&options.nics, "hca,lanai4,myri10g-eth", nullptr);
    far_ends = g_array_new(false, false, sizeof(int));
    peer.from_session = 0;
    g_random_set_seed(1);
    machine_start("fat-tree:2,radix=4", options);
    machine->options.folder = "/nonexistent";
    trunk_listen(machine->trunk, &listener);
    open_channel();
    if (!(kind & UNGREETED))
        greet();
    trunk_start(machine->trunk);
    machine_run(NS_PER_S / 10);
}

static void stop(void)
{
    machine_stop();
    for (unsigned i = 0; i < far_ends->len; i++)
        close(g_array_index(far_ends, int, i));
    g_array_unref(far_ends);
}

static struct net_tunnel tunnel_from(uint32_t host)
{
    const struct host_table *hosts = hosts_table(machine->hosts);

    return (struct net_tunnel){host_address(hosts, host), host_address(hosts, !host), 1};
}

static void act(uint8_t tag, struct input *record)
{
    const struct net_tunnel ends = tunnel_from(0);

    if (tag == FRAME)
        port_receive(record->data, record->bytes);
    else if (tag == WAIT)
        machine_run(NS_PER_US << take_byte(record) % 24);
    else if (tag == RECONNECT)
        reconnect();
    else if (tag == OPEN_TUNNEL)
        trunk_open_tunnel(machine->trunk, &(struct request){&(struct caller){}, .in = &ends, sizeof(ends)});
    else
        send_message(tag % FRAME, record->data, record->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = {data, bytes}, record;

    start(take_byte(&input));
    for (uint8_t tag; take_record(&input, &tag, &record);) {
        act(tag, &record);
        machine_run(10 * NS_PER_US);
    }
    machine_run(NS_PER_S);
    stop();
    return 0;
}

#define WORDS(example, tag, ...)                                                                             \
    example_record(example, tag, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))

static uint32_t port_named(const char *name)
{
    return topology_find_port(machine->topology, name);
}

static void add_packet(GByteArray *example, uint8_t tag, uint32_t qpn, uint8_t mgmt_class)
{
    struct {
        struct border_packet packet;
        struct umad_packet mad;
    } message = {
        {port_named("spine1/P1"),
         port_named("node1/P1"),
         2,
         MAD_BYTES,
         {fabric_port(&guest_arena, machine_port(0))->lid,
          fabric_port(&guest_arena, port_named("node1/P1"))->lid, .vl = qpn ? 0 : VL_MANAGEMENT,
          machine->options.fabric.roce, qpn > 1 ? TRANSPORT_RC : TRANSPORT_UD, OP_SEND_ONLY, .pkey = 0xffff,
          .dest_qp = qpn, .src_qp = qpn, .qkey = qpn ? UMAD_QKEY : 0}},
        {{UMAD_BASE_VERSION, mgmt_class, 1, UMAD_METHOD_GET, .attr_id = htobe16(UMAD_SM_ATTR_NODE_INFO)}}};

    port_gid(&guest_arena, machine_port(0), 0, message.packet.headers.grh.dgid);
    example_record(example, tag, &message, sizeof(message));
}

static void add_fabric_examples(uint8_t kind)
{
    static const char fault[] = "drop 50% on leaf0 after 1 packets";
    uint32_t far = port_named("spine1/P1"), near = machine->topology->ports[far].peer;
    GByteArray *example = example_new(kind);

    add_packet(example, MESSAGE_PACKET, 0, UMAD_CLASS_SUBN_LID_ROUTED);
    add_packet(example, MESSAGE_PACKET, 1, UMAD_CLASS_PERF_MGMT);
    WORDS(example, MESSAGE_CREDITS, near, 1, 8);
    WORDS(example, MESSAGE_CREDITS, far, 0, 20);

    example = example_new(kind);
    example_record(example, MESSAGE_FAULT_ADDED, fault, strlen(fault));
    example_record(example, MESSAGE_FAULT_FIRED, fault, strlen(fault));
    add_packet(example, MESSAGE_PACKET, 0x11, 0);
    add_packet(example, MESSAGE_LOSS, 0x11, 0);
    WORDS(example, MESSAGE_CORRUPT, near, 1);

    example = example_new(kind);
    WORDS(example, MESSAGE_LINK, far, 1);
    WORDS(example, MESSAGE_MANAGER, port_named("node1/P1"), 1);
    WORDS(example, MESSAGE_PORT, port_named("node1/P1"), PORT_ACTIVE << 24 | 9);
    WORDS(example, MESSAGE_MASK, machine->topology->ports[near].node, LID_MULTICAST_FIRST, 6);
    WORDS(example, WAIT, 15);
    WORDS(example, RECONNECT, 0);
    WORDS(example, MESSAGE_NEWS, 0, 1, 0, 0);
    for (uint32_t card = 0; card < 4; card++) {
        example = example_new(kind);
        WORDS(example, MESSAGE_STOP, card, 1);
        WORDS(example, MESSAGE_FRAME, card, 0, UINT32_MAX, 1, 2, 3, 4);
    }
}

static void add_tunnel_example(void)
{
    const struct net_tunnel ends = tunnel_from(PEER);
    GByteArray *example = example_new(0);

    WORDS(example, MESSAGE_TCP_OPEN, 1, PEER, 0, 0, ends.from, ends.to, ends.port);
    WORDS(example, MESSAGE_TCP_CREDIT, 1, PEER, 0, 0);
    WORDS(example, MESSAGE_TCP_DATA, 1, PEER, 0, 0, 7);
    WORDS(example, MESSAGE_TCP_END, 1, PEER, 0, 0);
    WORDS(example, MESSAGE_TCP_RESET, 1, PEER, 0, 0);
    WORDS(example, OPEN_TUNNEL, 0);
    WORDS(example, MESSAGE_TCP_ANSWER, 1, 0, 0, 0);
    WORDS(example, OPEN_TUNNEL, 0);
}

/* The greeting, in two frames that overlap. */
static void add_frame_example(void)
{
    g_autoptr(GByteArray) stream = greeting();
    GByteArray *example = example_new(UNGREETED);
    uint8_t frame[SEGMENT_HEADER_BYTES + MAX_SEGMENT_BYTES];

    for (size_t start = 0; start < stream->len / 2; start += stream->len / 3) {
        peer.offset = start;
        peer.bytes = stream->data + start;
        peer.length = start ? stream->len - start : stream->len / 2;
        segment_encode(&peer, frame);
        example_record(example, FRAME, frame, SEGMENT_HEADER_BYTES + peer.length);
    }
}

void fuzz_examples(void)
{
    for (unsigned kind = 0; kind <= ROCE; kind++) {
        start(kind);
        add_fabric_examples(kind);
        if (!kind)
            add_tunnel_example();
        stop();
    }
    start(UNGREETED);
    add_frame_example();
    stop();
}
