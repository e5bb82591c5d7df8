/*
 * Carries a pair of rings over Ethernet frames that may be lost. Bytes are cut to fit the frames, numbered,
 * and sent again from the first that was not acknowledged. So a loss costs time and nothing else.
 */
#pragma once

#include "fabric/trunk/ring.h"

enum {
    SEGMENT_HEADER_BYTES = 52,  /* With Ethernet's. */
    SEGMENT_ETHERTYPE = 0x88b5, /* IEEE 802's first for local experiments. */
    SEGMENT_MIN_FRAME_BYTES = 64,
};

/* One frame. Each end names its life with a session, which is never 0. */
struct segment {
    uint8_t destination[6], source[6];
    uint8_t from_part, to_part;
    uint32_t from_session, to_session;
    uint16_t max_frame_bytes; /* The most that the sender's port takes. */
    bool trusts_wire;         /* Then the checksum covers the header alone. */
    uint64_t offset;          /* Of `bytes`. */
    uint64_t acknowledged;    /* The sender has all before this. */
    bool gap;                 /* It has also seen later bytes, and dropped them. */
    const uint8_t *bytes;
    size_t length;
};

/* The frame is a header, and then the segment's bytes. */
void segment_encode(const struct segment *segment, uint8_t *frame);
/* Safe on any bytes. The segment borrows the frame. */
bool segment_decode(const uint8_t *frame, size_t length, struct segment *segment);

/* Starts zeroed but for the rings: it reads `out`, and writes `in`. */
struct stream {
    const struct ring *out, *in;
    uint64_t sent;
    uint64_t rewound_to; /* Plus one: a gap there has been answered. */
    uint64_t deadline_ns;
    unsigned timeouts;
    bool owes_answer, gap;
};

/* Fills in the next segment, from `offset` on. Returns false if there is nothing to say. */
bool stream_next(struct stream *stream, size_t max_bytes, uint64_t now_ns, struct segment *segment);
void stream_receive(struct stream *stream, const struct segment *segment);

static inline bool stream_is_drained(const struct stream *stream)
{
    return stream->out->header->tail == stream->out->header->head;
}
