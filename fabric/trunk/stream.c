#include "fabric/trunk/stream.h"

#include "fabric/base/bytes.h"
#include "fabric/base/clock.h"

#include <glib.h>
#include <isa-l/crc.h>
#include <string.h>

#define FIRST_TIMEOUT_NS (8 * NS_PER_MS)

enum {
    MAX_DOUBLINGS = 5,
    WINDOW_SEGMENTS = 128, /* Well within a port's receive ring. */
    CRC_AT = 14,
    CHECKED_FROM = 18,
};

static uint32_t checksum(const uint8_t *frame, const struct segment *segment)
{
    size_t end = SEGMENT_HEADER_BYTES + (segment->trusts_wire ? 0 : segment->length);

    return crc32_iscsi((uint8_t *)frame + CHECKED_FROM, (int)(end - CHECKED_FROM), ~0U);
}

void segment_encode(const struct segment *segment, uint8_t *frame)
{
    uint8_t *at = frame + CHECKED_FROM;

    memcpy(frame, segment->destination, 6);
    memcpy(frame + 6, segment->source, 6);
    store_be(frame + 12, SEGMENT_ETHERTYPE, 2);
    *at++ = segment->from_part;
    *at++ = segment->to_part;
    at = store_be(store_be(at, segment->from_session, 4), segment->to_session, 4);
    at = store_be(store_be(at, segment->offset, 8), segment->acknowledged, 8);
    at = store_be(store_be(at, segment->length, 2), segment->gap, 2);
    store_be(store_be(at, segment->max_frame_bytes, 2), segment->trusts_wire, 2);
    if (segment->length)
        memcpy(frame + SEGMENT_HEADER_BYTES, segment->bytes, segment->length);
    store_be(frame + CRC_AT, checksum(frame, segment), 4);
}

bool segment_decode(const uint8_t *frame, size_t length, struct segment *segment)
{
    if (length < SEGMENT_HEADER_BYTES || load_be(frame + 12, 2) != SEGMENT_ETHERTYPE)
        return false;

    const uint8_t *at = frame + CHECKED_FROM;
    *segment = (struct segment){
        .from_part = at[0],
        .to_part = at[1],
        .from_session = (uint32_t)load_be(at + 2, 4),
        .to_session = (uint32_t)load_be(at + 6, 4),
        .offset = load_be(at + 10, 8),
        .acknowledged = load_be(at + 18, 8),
        .length = load_be(at + 26, 2),
        .gap = load_be(at + 28, 2) != 0,
        .max_frame_bytes = (uint16_t)load_be(at + 30, 2),
        .trusts_wire = load_be(at + 32, 2) != 0,
        .bytes = frame + SEGMENT_HEADER_BYTES,
    };
    memcpy(segment->destination, frame, 6);
    memcpy(segment->source, frame + 6, 6);
    /* A short frame is padded. */
    return segment->length <= length - SEGMENT_HEADER_BYTES && segment->from_session &&
           checksum(frame, segment) == load_be(frame + CRC_AT, 4);
}

bool stream_next(struct stream *stream, size_t max_bytes, uint64_t now_ns, struct segment *segment)
{
    uint64_t head = stream->out->header->head, tail = stream->out->header->tail;

    if (stream->deadline_ns && now_ns >= stream->deadline_ns) {
        stream->sent = tail;
        stream->deadline_ns = 0;
        stream->timeouts += stream->timeouts < MAX_DOUBLINGS;
    }
    segment->offset = stream->sent;
    segment->bytes = ring_at(stream->out, stream->sent);
    segment->length =
        stream->sent - tail < WINDOW_SEGMENTS * max_bytes ? MIN(head - stream->sent, max_bytes) : 0;
    segment->acknowledged = stream->in->header->head;
    segment->gap = stream->gap;
    stream->sent += segment->length;
    if (stream->sent != tail && !stream->deadline_ns)
        stream->deadline_ns = now_ns + (FIRST_TIMEOUT_NS << stream->timeouts);

    bool worth_sending = segment->length || stream->owes_answer;
    stream->owes_answer = false;
    return worth_sending;
}

static void take_acknowledgement(struct stream *stream, const struct segment *segment)
{
    struct ring_header *out = stream->out->header;

    if (segment->acknowledged < out->tail || segment->acknowledged > out->head)
        return;
    if (segment->acknowledged > out->tail) {
        atomic_store_explicit(&out->tail, segment->acknowledged, memory_order_release);
        stream->sent = MAX(stream->sent, segment->acknowledged);
        stream->deadline_ns = stream->timeouts = 0;
    }
    if (segment->gap && stream->rewound_to != segment->acknowledged + 1) {
        stream->sent = segment->acknowledged;
        stream->rewound_to = segment->acknowledged + 1;
    }
}

void stream_receive(struct stream *stream, const struct segment *segment)
{
    struct ring_header *in = stream->in->header;
    uint64_t head = in->head;

    take_acknowledgement(stream, segment);
    if (!segment->length)
        return;
    stream->owes_answer = true;
    stream->gap = segment->offset > head;
    if (stream->gap || head - segment->offset >= segment->length)
        return;

    /* What is sent again may be cut differently. */
    size_t known = head - segment->offset,
           bytes = MIN(segment->length - known, RING_BYTES - (head - in->tail));
    memcpy(ring_at(stream->in, head), segment->bytes + known, bytes);
    atomic_store_explicit(&in->head, head + bytes, memory_order_release);
}
