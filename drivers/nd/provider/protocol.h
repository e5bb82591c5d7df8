/*
 * What two providers say to each other over MX. Every message reaches the unexpected handler, and its match
 * value says what it is, which connection it is for, and how many of our operations the peer has carried out.
 *
 * Below the zero-copy threshold, data travels in messages of one packet each. From there on an operation is
 * announced and followed by one MX rendezvous, and nothing is sent after it until it is acknowledged. So
 * operations take effect in order.
 */
#pragma once

#include <stdint.h>

enum {
    ENDPOINT_KEY = 0x4e444d31, /* "NDM1". A new version of the protocol takes a new key. */
    CHUNK_BYTES = 4096,
    /* The end of a write is stored last and in ascending order, for a target that spins on it. */
    TAIL_BYTES = 64,
    LINK_ID_BITS = 24,
    MAX_PRIVATE_BYTES = 256,
};

enum message_kind {
    MESSAGE_CONTROL, /* A struct control. */
    MESSAGE_ACK,
    MESSAGE_SEND,      /* A whole send, with no header. */
    MESSAGE_OPERATION, /* A struct operation, then the first data. For a bulk write, that is the tail. */
    MESSAGE_MORE,
    MESSAGE_BULK,
    MESSAGE_READ_DATA,
    MESSAGE_READ_BULK,
    MESSAGE_PING,      /* `ack` and `read` are the halves of the sender's id for the connection. */
    MESSAGE_SURVEY,    /* Never sent: it marks the completion of an mx_iconnect(). */
    MESSAGE_WAKE = 16, /* To ourselves. It has the top bit of the match value to itself. */
};

struct envelope {
    enum message_kind kind;
    bool solicited;
    uint32_t link; /* The receiver's id for the connection. */
    uint16_t ack;
    uint16_t read; /* The number of the operation that read data answers. */
};

static inline uint64_t envelope_pack(struct envelope envelope)
{
    return (uint64_t)envelope.kind << 59 | (uint64_t)envelope.solicited << 58 |
           (uint64_t)envelope.link << 32 | (uint32_t)envelope.ack << 16 | envelope.read;
}

static inline struct envelope envelope_unpack(uint64_t match)
{
    return (struct envelope){match >> 59, match >> 58 & 1, match >> 32 & ((1 << LINK_ID_BITS) - 1),
                             match >> 16, match};
}

/* Big-endian. */
struct operation {
    uint64_t address;
    uint32_t length;
    uint32_t token; /* For a send, that of a window to invalidate, or 0. */
    uint8_t type;   /* An ND2_REQUEST_TYPE. */
    uint8_t bulk;
    uint8_t padding[6];
};

enum control_verb {
    CONTROL_CONNECT,    /* To each provider on the target host, since any may have the port. */
    CONTROL_PORT_QUERY, /* Likewise, on our own host. */
    CONTROL_NOT_MINE,
    CONTROL_MINE,
    CONTROL_ACCEPT,
    CONTROL_READY,
    CONTROL_CLOSE,
};

/* The words are big-endian on the wire. The private data is as long as the message allows. */
struct control {
    union {
        struct {
            uint32_t verb;
            uint32_t from;   /* The sender's id for the connection. */
            uint32_t reason; /* Of a close: a status. ND_SUCCESS is an orderly disconnect. */
            uint32_t source_ip, source_port, target_ip, target_port;
            uint32_t inbound_reads, outbound_reads;
        };
        uint32_t words[9];
    };
    uint8_t private_data[MAX_PRIVATE_BYTES];
};
