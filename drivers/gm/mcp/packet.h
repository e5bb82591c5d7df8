/* GM's packets. Each starts with this 24-byte header, in big-endian order. */
#pragma once

#include <endian.h>
#include <stdint.h>

enum {
    GM_MYRINET_TYPE = 0x0008,
    GM_ETHER_TYPE = 0x88b5, /* Set aside for local experiments. */
};

enum subtype {
    SUBTYPE_GET = 256 + 2,
    SUBTYPE_GOT = 256 + 3,
    SUBTYPE_WHOLE = 256 + 7, /* This, the first segment and the datagram add the size. */
    SUBTYPE_FIRST = 256 + 39,
    SUBTYPE_MIDDLE = 256 + 71,
    SUBTYPE_LAST = 256 + 72,
    SUBTYPE_PUT = 256 + 73,
    SUBTYPE_DATAGRAM = 256 + 77,

    /* Answers. Each names the sequence number that the receiver expects. */
    SUBTYPE_ACK = 256 + 128,
    SUBTYPE_NACK = 256 + 129,
    SUBTYPE_NACK_DOWN = 256 + 130,
    SUBTYPE_NACK_REJECT = 256 + 131,
    SUBTYPE_NACK_OPEN = 256 + 132, /* Names the receiver's session instead: the sender's is older. */
    SUBTYPE_NACK_CLOSE = 256 + 133,
    SUBTYPE_NACK_NO_BUFFER = 256 + 134,

    SUBTYPE_CLOSE = 256 + 135, /* Asks the receiver to take no more in this session. */
    SUBTYPE_READY = 256 + 136, /* There is a buffer now. */
};

struct header {
    uint16_t type, subtype;
    uint32_t target_global_id;
    uint16_t session, sequence;
    uint16_t length; /* Of the payload; 0 in a burst. */
    uint8_t target_subport, sender_subport;
    uint32_t sender_global_id;
    uint16_t
        sender_at_target; /* The target's id for the sender, if the sender knows it. It saves a search. */
    uint16_t target_at_sender;
};

static_assert(sizeof(struct header) == 24, "the header has no padding");

/* Follows the header of a put, a get and a got. */
struct extension {
    uint64_t address; /* In a got, the offset. */
    uint32_t length;  /* Of the whole get. In a got, GET_FAILED means that no data will come. */
    uint32_t cookie;  /* Tells the asker which get it is. */
};

#define GET_FAILED UINT32_MAX

/* Each goes either way between the host's order and the wire's. */
static inline struct header header_swapped(struct header header)
{
    return (struct header){htobe16(header.type),
                           htobe16(header.subtype),
                           htobe32(header.target_global_id),
                           htobe16(header.session),
                           htobe16(header.sequence),
                           htobe16(header.length),
                           header.target_subport,
                           header.sender_subport,
                           htobe32(header.sender_global_id),
                           htobe16(header.sender_at_target),
                           htobe16(header.target_at_sender)};
}

static inline struct extension extension_swapped(struct extension extension)
{
    return (struct extension){htobe64(extension.address), htobe32(extension.length),
                              htobe32(extension.cookie)};
}
