/* MX's packets. The library and the MCP share this, and the bodies are the same on Myrinet and on Ethernet.
 */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum {
    WIRE_ETHERTYPE = 0x86df,
    WIRE_ETHERNET_PREFIX_BYTES = 4, /* The EtherType, and the receiver's index for the sender. */
    WIRE_MYRINET_TYPE = 0x0018,
    WIRE_MYRINET_PREFIX_BYTES = 8, /* The type, and the sender's MAC. */
    WIRE_MAX_HEADER_BYTES = 32,
    WIRE_TINY_MAX = 32,
    WIRE_SMALL_MAX = 128,
    WIRE_MEDIUM_MAX = 32768,
    WIRE_FRAGMENT_LOG = 12,
    WIRE_FRAGMENT_BYTES = 1 << WIRE_FRAGMENT_LOG,
    WIRE_PULL_BLOCK_BYTES = 8 * WIRE_FRAGMENT_BYTES,
    WIRE_ENDPOINT_IDS = 256,
    WIRE_RNDV_LENGTH = 8,     /* The `length` of a RNDV. */
    WIRE_CONTROL_LENGTH = 16, /* That of a CONNECT and a TRUC. */
    WIRE_TRUC_ACK = 0x55,
    WIRE_CONNECT_BAD_KEY = 11,
};

enum wire_type {
    WIRE_HOST_QUERY = 3,
    WIRE_HOST_REPLY = 4,
    WIRE_TRUC = 35,
    WIRE_CONNECT,
    WIRE_TINY,
    WIRE_SMALL,
    WIRE_MEDIUM,
    WIRE_RNDV,
    WIRE_PULL,
    WIRE_PULL_REPLY,
    WIRE_NOTIFY,
    WIRE_NACK_LIB,
    WIRE_NACK_MCP,
};

enum wire_nack_reason {
    WIRE_NACK_BAD_ENDPOINT = 1,
    WIRE_NACK_CLOSED,
    WIRE_NACK_BAD_SESSION,
    WIRE_NACK_BAD_WINDOW,
};

/* What a TRUC asks for, in its `resent` byte. */
enum wire_ack_wish {
    WIRE_WISH_NOTHING,
    WIRE_WISH_ANSWER,
    WIRE_WISH_RESEND,
};

/* What a message is for, in the two bytes that MX leaves to a debugging checksum. */
enum wire_service {
    WIRE_SERVICE_MATCH,
    WIRE_SERVICE_PUT,
    WIRE_SERVICE_GET,
    WIRE_SERVICE_GET_REPLY,
};

/* Every field of every type, in host order. */
struct wire_header {
    uint64_t match;
    uint32_t session;          /* The receiver's. */
    uint32_t src_session, key; /* In the reply to a CONNECT: the requester's session, and the target's. */
    uint32_t acknum;
    uint32_t total_length;
    uint32_t pull_handle, magic, frame_index, offset;
    uint16_t length, service, seqnum, piggyack, peer_index;
    uint16_t frame_length, first_frame_offset;
    uint16_t rdma_offset;
    uint8_t type, dst_endpoint, src_endpoint, src_generation;
    uint8_t short_length, frame_seqnum, fragment_log;
    uint8_t rdma_id, rdma_seqnum;
    uint8_t is_reply, connect_seqnum, status, truc_kind, wish;
};

[[gnu::always_inline]] static inline void wire_copy_reversed(void *to, const void *from, size_t bytes)
{
    uint64_t value = 0;

    memcpy(&value, from, bytes);
    value = be64toh(value);
    memcpy(to, (const uint8_t *)&value + (BYTE_ORDER == LITTLE_ENDIAN ? sizeof value - bytes : 0), bytes);
}

/* The layouts, for both directions. Returns the header's size, or 0 for an unknown type. */
[[gnu::always_inline]] static inline unsigned wire_transfer(struct wire_header *header, uint8_t *body,
                                                            bool encode)
{
#define FIELD(at, member)                                                                                    \
    wire_copy_reversed(encode ? (void *)&body[at] : &header->member,                                         \
                       encode ? (void *)&header->member : &body[at], sizeof header->member)
#define ENDPOINTS() (FIELD(1, dst_endpoint), FIELD(2, src_endpoint), FIELD(3, src_generation))
#define MESSAGE()                                                                                            \
    (ENDPOINTS(), FIELD(4, length), FIELD(6, service), FIELD(8, seqnum), FIELD(10, piggyack),                \
     FIELD(12, match), FIELD(20, session))
#define WINDOW()                                                                                             \
    (ENDPOINTS(), FIELD(4, session), FIELD(8, total_length), FIELD(12, rdma_id), FIELD(13, rdma_seqnum))
#define NACK() (FIELD(1, src_endpoint), FIELD(2, src_generation), FIELD(3, status))

    FIELD(0, type);
    switch ((enum wire_type)header->type) {
    case WIRE_TINY:
    case WIRE_SMALL:
        MESSAGE();
        return 24;
    case WIRE_MEDIUM:
        MESSAGE(), FIELD(24, frame_length), FIELD(26, frame_seqnum), FIELD(27, fragment_log);
        return 32;
    case WIRE_RNDV:
        MESSAGE(), FIELD(24, total_length), FIELD(28, rdma_id), FIELD(29, rdma_seqnum),
            FIELD(30, rdma_offset);
        return 32;
    case WIRE_PULL:
        WINDOW(), FIELD(14, rdma_offset), FIELD(16, pull_handle), FIELD(20, magic);
        FIELD(24, first_frame_offset), FIELD(26, frame_length), FIELD(28, frame_index);
        return 32;
    case WIRE_PULL_REPLY:
        FIELD(1, frame_seqnum), FIELD(2, frame_length), FIELD(4, offset), FIELD(8, pull_handle);
        FIELD(12, magic);
        return 16;
    case WIRE_NOTIFY:
        WINDOW(), FIELD(18, seqnum), FIELD(20, piggyack);
        return 24;
    case WIRE_CONNECT:
        ENDPOINTS(), FIELD(4, short_length), FIELD(8, seqnum), FIELD(10, peer_index), FIELD(16, src_session);
        FIELD(20, key), FIELD(24, piggyack), FIELD(26, is_reply), FIELD(27, connect_seqnum),
            FIELD(28, status);
        return 32;
    case WIRE_TRUC:
        ENDPOINTS(), FIELD(4, short_length), FIELD(8, session), FIELD(12, truc_kind), FIELD(14, piggyack);
        FIELD(16, src_session), FIELD(20, acknum), FIELD(24, seqnum), FIELD(26, wish);
        return 28;
    case WIRE_NACK_LIB:
        NACK(), FIELD(9, dst_endpoint), FIELD(10, peer_index), FIELD(12, seqnum);
        return 16;
    case WIRE_NACK_MCP:
        NACK(), FIELD(8, pull_handle), FIELD(12, magic);
        return 16;
    case WIRE_HOST_QUERY:
    case WIRE_HOST_REPLY:
        FIELD(1, short_length), FIELD(2, peer_index), FIELD(8, magic);
        return 16;
    }
    return 0;

#undef FIELD
#undef ENDPOINTS
#undef MESSAGE
#undef WINDOW
#undef NACK
}

/* Returns the header's size. */
static inline unsigned wire_encode(const struct wire_header *header, uint8_t body[WIRE_MAX_HEADER_BYTES])
{
    memset(body, 0, WIRE_MAX_HEADER_BYTES);
    return wire_transfer((struct wire_header *)header, body, true);
}

/* The bytes of data that follow this header. A burst of PULL_REPLY has more. */
static inline uint32_t wire_data_bytes(const struct wire_header *header)
{
    switch (header->type) {
    case WIRE_TINY:
    case WIRE_SMALL:
        return header->length;
    case WIRE_MEDIUM:
    case WIRE_PULL_REPLY:
        return header->frame_length;
    case WIRE_HOST_REPLY:
        return header->short_length;
    default:
        return 0;
    }
}

/* Returns the header's size, or 0 if this is no packet of ours or is cut short. */
static inline unsigned wire_decode(struct wire_header *header, const uint8_t *body, uint32_t length)
{
    uint8_t padded[WIRE_MAX_HEADER_BYTES];

    if (length < sizeof padded) {
        memset(padded, 0, sizeof padded);
        body = memcpy(padded, body, length);
    }
    *header = (struct wire_header){};
    unsigned bytes = wire_transfer(header, (uint8_t *)body, false);
    uint32_t data_bytes = wire_data_bytes(header);

    return data_bytes <= WIRE_FRAGMENT_BYTES && bytes + data_bytes <= length ? bytes : 0;
}

/* The NACK that refuses a packet for the library. */
static inline struct wire_header wire_nack(const struct wire_header *refused, enum wire_nack_reason reason)
{
    return (struct wire_header){.type = WIRE_NACK_LIB,
                                .src_endpoint = refused->dst_endpoint,
                                .dst_endpoint = refused->src_endpoint,
                                .src_generation = refused->src_generation,
                                .status = reason,
                                .seqnum = refused->seqnum};
}

/* A sequence number is 14 bits of count under 2 bits of connection generation. */
enum {
    SEQ_COUNT_BITS = 14,
    SEQ_COUNT_MASK = (1 << SEQ_COUNT_BITS) - 1,
};

static inline uint16_t seq_first(unsigned generation)
{
    return (uint16_t)(generation << SEQ_COUNT_BITS);
}

static inline unsigned seq_generation(uint16_t seq)
{
    return seq >> SEQ_COUNT_BITS;
}

static inline uint16_t seq_next(uint16_t seq)
{
    return (seq & ~SEQ_COUNT_MASK) | ((seq + 1) & SEQ_COUNT_MASK);
}

/* How far `seq` is ahead of `base`: negative if it is behind. */
static inline int seq_ahead(uint16_t seq, uint16_t base)
{
    int distance = (seq - base) & SEQ_COUNT_MASK;

    return distance > SEQ_COUNT_MASK / 2 ? distance - SEQ_COUNT_MASK - 1 : distance;
}
