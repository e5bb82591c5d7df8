/*
 * Channels over a DPDK port. Instances find each other by broadcast. A channel opens once the peer has echoed
 * our session, and closes when the peer's changes or it falls silent; then we take a new one, so it closes
 * too.
 */
#include "emu/trunk/poller.h"
#include "emu/trunk/private.h"
#include "fabric/trunk/stream.h"

#include <unistd.h>

#define SILENCE_NS (5 * NS_PER_S)
#define DRAIN_NS NS_PER_S

struct peer {
    struct stream stream; /* Has rings while the channel is open. */
    uint32_t own_session, session;
    uint8_t mac[6];
    size_t max_frame_bytes; /* What both ports take. */
    uint64_t heard_ns;
    bool has_news, owes_greeting;
};

struct ethernet {
    struct poller poller;
    struct carrier carrier;
    struct trunk *trunk;
    uint64_t now_ns, heartbeat_ns;
    struct peer peers[];
};

static void forget_peer(struct peer *peer)
{
    *peer = (struct peer){.own_session = g_random_int() | 1, .mac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
}

static void close_peer(struct ethernet *ethernet, unsigned part)
{
    forget_peer(&ethernet->peers[part]);
    channel_close(ethernet->trunk, part);
}

static void send_segment(struct ethernet *ethernet, const struct segment *segment)
{
    uint8_t *frame = ethernet->poller.port->queue(SEGMENT_HEADER_BYTES + segment->length);

    if (frame)
        segment_encode(segment, frame);
}

static void transmit(struct ethernet *ethernet, unsigned part)
{
    struct peer *peer = &ethernet->peers[part];
    const struct dpdk_port_facts *facts = &ethernet->poller.facts;

    if (part == ethernet->trunk->options->part || (!peer->stream.out && !peer->owes_greeting))
        return;

    struct segment segment = {.from_part = (uint8_t)ethernet->trunk->options->part,
                              .to_part = (uint8_t)part,
                              .from_session = peer->own_session,
                              .to_session = peer->session,
                              .max_frame_bytes = (uint16_t)facts->max_jumbo_bytes,
                              .trusts_wire = facts->is_memory};
    memcpy(segment.destination, peer->mac, sizeof(peer->mac));
    memcpy(segment.source, facts->mac, sizeof(segment.source));
    if (peer->stream.out) {
        peer->stream.out->header->reader_awake = 0;
        peer->stream.owes_answer |= peer->owes_greeting;
        while (stream_next(&peer->stream, peer->max_frame_bytes - SEGMENT_HEADER_BYTES, ethernet->now_ns,
                           &segment))
            send_segment(ethernet, &segment);
    } else {
        send_segment(ethernet, &segment);
    }
    peer->owes_greeting = false;
}

static void open_peer(struct ethernet *ethernet, unsigned part)
{
    struct channel *channel = &ethernet->trunk->channels[part];
    int fd = ring_file_new(2);

    if (fd < 0)
        return;
    if (channel_open(ethernet->trunk, part, fd, 0))
        ethernet->peers[part].stream = (struct stream){&channel->out, &channel->in};
    close(fd);
}

static void take_frame(void *context, const uint8_t *frame, size_t length)
{
    struct ethernet *ethernet = context;
    const struct trunk_options *options = ethernet->trunk->options;
    struct segment segment;

    if (!segment_decode(frame, length, &segment) || segment.to_part != options->part ||
        segment.from_part >= options->part_count || segment.from_part == options->part ||
        segment.max_frame_bytes < SEGMENT_MIN_FRAME_BYTES)
        return;

    struct peer *peer = &ethernet->peers[segment.from_part];
    if (segment.from_session != peer->session) {
        if (peer->stream.out)
            close_peer(ethernet, segment.from_part);
        peer->session = segment.from_session;
        peer->owes_greeting = true;
        peer->max_frame_bytes = MIN(segment.max_frame_bytes, ethernet->poller.facts.max_jumbo_bytes);
        memcpy(peer->mac, segment.source, sizeof(peer->mac));
    }
    if (segment.to_session != peer->own_session)
        return;
    peer->heard_ns = ethernet->now_ns;
    if (!peer->stream.out)
        open_peer(ethernet, segment.from_part);
    if (peer->stream.out)
        stream_receive(&peer->stream, &segment);
    peer->has_news = true;
    if (segment.length)
        poller_note_data(&ethernet->poller);
}

static void beat(struct ethernet *ethernet)
{
    bool up = ethernet->poller.port->tend();

    ethernet->heartbeat_ns = ethernet->now_ns;
    for (unsigned part = 0; part < ethernet->trunk->options->part_count; part++) {
        struct peer *peer = &ethernet->peers[part];

        if (peer->stream.out && (!up || ethernet->now_ns - peer->heard_ns > SILENCE_NS))
            close_peer(ethernet, part);
        else if (!peer->stream.out && ethernet->now_ns - peer->heard_ns > SILENCE_NS)
            memset(peer->mac, 0xff, sizeof(peer->mac));
        peer->owes_greeting = true;
    }
}

static bool turn(struct poller *poller)
{
    struct ethernet *ethernet = container_of(poller, struct ethernet, poller);

    server_sync_clock(ethernet->trunk->emu->server);
    ethernet->now_ns = uv_hrtime();
    bool any = poller_receive(poller, take_frame, ethernet);
    if (ethernet->now_ns - ethernet->heartbeat_ns >= POLLER_TEND_NS)
        beat(ethernet);
    for (unsigned part = 0; part < ethernet->trunk->options->part_count; part++)
        transmit(ethernet, part);
    ethernet->poller.port->flush();
    for (unsigned part = 0; part < ethernet->trunk->options->part_count; part++) {
        if (ethernet->peers[part].has_news)
            channel_read(ethernet->trunk, part);
        ethernet->peers[part].has_news = false;
    }
    return any;
}

static void kick(struct carrier *carrier, unsigned part)
{
    struct ethernet *ethernet = container_of(carrier, struct ethernet, carrier);

    ethernet->now_ns = uv_hrtime();
    if (ethernet->peers[part].stream.out)
        transmit(ethernet, part);
    ethernet->poller.port->flush();
    poller_note_data(&ethernet->poller);
}

static void drain(struct carrier *carrier)
{
    struct ethernet *ethernet = container_of(carrier, struct ethernet, carrier);
    uint64_t deadline_ns = uv_hrtime() + DRAIN_NS;

    for (unsigned part = 0; part < ethernet->trunk->options->part_count; part++) {
        const struct stream *stream = &ethernet->peers[part].stream;

        while (stream->out && !stream_is_drained(stream) && uv_hrtime() < deadline_ns)
            if (!turn(&ethernet->poller))
                g_usleep(POLLER_TICK_MS * 1000);
    }
}

/* A new session tells each peer at once that this one is over. */
static void ethernet_free(struct carrier *carrier)
{
    struct ethernet *ethernet = container_of(carrier, struct ethernet, carrier);

    for (unsigned part = 0; part < ethernet->trunk->options->part_count; part++) {
        forget_peer(&ethernet->peers[part]);
        ethernet->peers[part].owes_greeting = true;
        transmit(ethernet, part);
    }
    poller_close(&ethernet->poller);
    g_free(ethernet);
}

struct carrier *ethernet_carrier_new(struct trunk *trunk, GError **error)
{
    const struct trunk_options *options = trunk->options;
    struct ethernet *ethernet = g_malloc(sizeof(*ethernet) + options->part_count * sizeof(struct peer));

    *ethernet = (struct ethernet){{turn}, {kick, drain, ethernet_free}, trunk};
    for (unsigned part = 0; part < options->part_count; part++)
        forget_peer(&ethernet->peers[part]);
    if (poller_open(&ethernet->poller, trunk->emu, options->address, error))
        return &ethernet->carrier;
    g_free(ethernet);
    return nullptr;
}
