/* An InfiniBand or RoCE packet, with its headers decoded. Bytes on a wire exist only at the edges. */
#pragma once

#include <stdint.h>
#include <string.h>

/* The low five bits of BTH:OpCode; the top three are the enum transport. */
enum operation {
    OP_SEND_FIRST,
    OP_SEND_MIDDLE,
    OP_SEND_LAST,
    OP_SEND_LAST_IMM,
    OP_SEND_ONLY,
    OP_SEND_ONLY_IMM,
    OP_WRITE_FIRST,
    OP_WRITE_MIDDLE,
    OP_WRITE_LAST,
    OP_WRITE_LAST_IMM,
    OP_WRITE_ONLY,
    OP_WRITE_ONLY_IMM,
    OP_READ_REQUEST,
    OP_READ_RESPONSE_FIRST,
    OP_READ_RESPONSE_MIDDLE,
    OP_READ_RESPONSE_LAST,
    OP_READ_RESPONSE_ONLY,
    OP_ACK,
    OP_ATOMIC_ACK,
    OP_COMPARE_SWAP,
    OP_FETCH_ADD,
    OP_SEND_LAST_INVALIDATE = 0x16,
    OP_SEND_ONLY_INVALIDATE,
    OP_ATOMIC_WRITE = 0x1d,
    OP_COUNT = 0x20,
};

enum transport {
    TRANSPORT_RC = 0,
    TRANSPORT_UC = 1,
    TRANSPORT_UD = 3
};

/* What an operation's packets carry, and where they stand in their message. */
enum operation_trait {
    OP_HAS_RETH = 1 << 0,
    OP_HAS_ATOMIC_ETH = 1 << 1,
    OP_HAS_AETH = 1 << 2,
    OP_HAS_ATOMIC_ACK_ETH = 1 << 3,
    OP_HAS_IMM = 1 << 4,
    OP_HAS_IETH = 1 << 5,
    OP_HAS_PAYLOAD = 1 << 6,
    OP_STARTS = 1 << 7,
    OP_ENDS = 1 << 8,
    OP_IS_SEND = 1 << 9,
    OP_IS_WRITE = 1 << 10,
    OP_IS_RESPONSE = 1 << 11,
};

/* 0 for a reserved operation. */
static inline unsigned operation_traits(unsigned operation)
{
    enum {
        SEND = OP_IS_SEND | OP_HAS_PAYLOAD,
        WRITE = OP_IS_WRITE | OP_HAS_PAYLOAD,
        READ = OP_IS_RESPONSE | OP_HAS_PAYLOAD,
        ONLY = OP_STARTS | OP_ENDS,
    };
    static const uint16_t traits[OP_COUNT] = {
        [OP_SEND_FIRST] = SEND | OP_STARTS,
        [OP_SEND_MIDDLE] = SEND,
        [OP_SEND_LAST] = SEND | OP_ENDS,
        [OP_SEND_LAST_IMM] = SEND | OP_ENDS | OP_HAS_IMM,
        [OP_SEND_ONLY] = SEND | ONLY,
        [OP_SEND_ONLY_IMM] = SEND | ONLY | OP_HAS_IMM,
        [OP_WRITE_FIRST] = WRITE | OP_STARTS | OP_HAS_RETH,
        [OP_WRITE_MIDDLE] = WRITE,
        [OP_WRITE_LAST] = WRITE | OP_ENDS,
        [OP_WRITE_LAST_IMM] = WRITE | OP_ENDS | OP_HAS_IMM,
        [OP_WRITE_ONLY] = WRITE | ONLY | OP_HAS_RETH,
        [OP_WRITE_ONLY_IMM] = WRITE | ONLY | OP_HAS_RETH | OP_HAS_IMM,
        [OP_READ_REQUEST] = ONLY | OP_HAS_RETH,
        [OP_READ_RESPONSE_FIRST] = READ | OP_STARTS | OP_HAS_AETH,
        [OP_READ_RESPONSE_MIDDLE] = READ,
        [OP_READ_RESPONSE_LAST] = READ | OP_ENDS | OP_HAS_AETH,
        [OP_READ_RESPONSE_ONLY] = READ | ONLY | OP_HAS_AETH,
        [OP_ACK] = OP_IS_RESPONSE | ONLY | OP_HAS_AETH,
        [OP_ATOMIC_ACK] = OP_IS_RESPONSE | ONLY | OP_HAS_AETH | OP_HAS_ATOMIC_ACK_ETH,
        [OP_COMPARE_SWAP] = ONLY | OP_HAS_ATOMIC_ETH,
        [OP_FETCH_ADD] = ONLY | OP_HAS_ATOMIC_ETH,
        [OP_SEND_LAST_INVALIDATE] = SEND | OP_ENDS | OP_HAS_IETH,
        [OP_SEND_ONLY_INVALIDATE] = SEND | ONLY | OP_HAS_IETH,
        [OP_ATOMIC_WRITE] = WRITE | ONLY | OP_HAS_RETH,
    };

    return traits[operation % OP_COUNT];
}

/* The GRH, or on RoCE the IP header. */
struct global_route {
    uint8_t sgid[16], dgid[16];
    uint32_t flow_label;
    uint8_t traffic_class, hop_limit;
};

static inline bool gid_is_ipv4(const uint8_t gid[16])
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid, mapped, sizeof(mapped)) == 0;
}

static inline bool gid_is_multicast(const uint8_t gid[16])
{
    return gid[0] == 0xff || (gid_is_ipv4(gid) && gid[12] >> 4 == 0xe);
}

/* Host byte order throughout. A field counts only if the operation's traits name its header. */
struct headers {
    uint16_t dlid, slid; /* On RoCE the fabric fills in stand-ins, which programs never see. */
    uint8_t sl, vl;
    bool has_grh;
    uint8_t transport, operation;
    bool solicited, ack_request;
    uint8_t syndrome; /* AETH */
    uint16_t pkey;
    bool crossed_trunk; /* No header's: it has left its source's instance, and may have come back. */
    uint32_t dest_qp, psn;
    uint32_t src_qp;          /* DETH. Set for every transport: it tells the sender whose packet was lost. */
    uint32_t qkey;            /* DETH */
    uint32_t msn;             /* AETH */
    uint32_t immediate;       /* ImmDt, or the IETH's key. */
    uint32_t rkey, dma_bytes; /* RETH, AtomicETH */
    uint64_t address;
    uint64_t swap_add, compare; /* AtomicETH. The first is also the AtomicAckETH's original value. */
    struct global_route grh;
};

enum {
    LRH_BYTES = 8,
    GRH_BYTES = 40, /* And an IPv6 header. */
    ETHERNET_BYTES = 14,
    IPV4_BYTES = 20,
    UDP_BYTES = 8,
    BTH_BYTES = 12,
    ICRC_BYTES = 4,
    VCRC_BYTES = 2,
};

/* From the BTH to the ICRC. */
static inline uint32_t headers_transport_bytes(const struct headers *headers, uint32_t payload_bytes)
{
    unsigned traits = operation_traits(headers->operation);

    return BTH_BYTES + (headers->transport == TRANSPORT_UD ? 8 : 0) + (traits & OP_HAS_RETH ? 16 : 0) +
           (traits & OP_HAS_ATOMIC_ETH ? 28 : 0) + (traits & OP_HAS_AETH ? 4 : 0) +
           (traits & OP_HAS_ATOMIC_ACK_ETH ? 8 : 0) + (traits & (OP_HAS_IMM | OP_HAS_IETH) ? 4 : 0) +
           ((payload_bytes + 3) & ~3U) + ICRC_BYTES;
}

/* The whole packet, headers and CRCs included; on RoCE, without the frame check sequence. */
static inline uint32_t headers_wire_bytes(const struct headers *headers, bool roce, uint32_t payload_bytes)
{
    uint32_t around =
        roce ? ETHERNET_BYTES + (gid_is_ipv4(headers->grh.sgid) ? IPV4_BYTES : GRH_BYTES) + UDP_BYTES
             : LRH_BYTES + (headers->has_grh ? GRH_BYTES : 0) + VCRC_BYTES;

    return around + headers_transport_bytes(headers, payload_bytes);
}

/*
 * The GRH as on the wire, and as a UD receive buffer has it. On RoCE it is the IPv6 header, or 20 zeroes and
 * the IPv4 header. Guests can call this.
 */
void headers_encode_grh(const struct headers *headers, bool roce, uint32_t payload_bytes,
                        uint8_t out[GRH_BYTES]);

/* The checksum of an IPv4 header; 0 if the one in it is right. */
uint16_t ipv4_checksum(const uint8_t header[IPV4_BYTES]);

struct packet {
    struct packet *next; /* For the queue that owns it. */
    uint32_t source_port;
    uint32_t payload_bytes;
    uint8_t *payload; /* Owned. nullptr for built-in traffic, which leaves the bytes out. */
    struct {
        uint32_t port;
        uint16_t wire_bytes;
        uint8_t hop_count;
        uint8_t vl;
    } transit; /* The fabric's own. */
    struct headers headers;
};

/* The headers are zeroed, the payload is not. */
struct packet *packet_new(uint32_t payload_bytes, bool with_payload);
struct packet *packet_copy(const struct packet *packet);
void packet_free(struct packet *packet);
