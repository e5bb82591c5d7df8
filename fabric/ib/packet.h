/* An InfiniBand or RoCE packet, with its headers decoded. Bytes on a wire exist only at the edges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* Host byte order throughout. A field counts only if the operation's traits name its header. */
struct headers {
    uint16_t dlid, slid; /* On RoCE the fabric fills in stand-ins, which programs never see. */
    uint8_t sl, vl;
    bool has_grh;
    uint8_t transport, operation;
    bool solicited, ack_request;
    uint8_t syndrome; /* AETH */
    uint16_t pkey;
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

/* The whole packet, headers and CRCs included, as PortXmitData counts it. */
static inline uint32_t headers_wire_bytes(const struct headers *headers, bool roce, uint32_t payload_bytes)
{
    enum {
        LRH = 8,
        GRH = 40,
        VCRC = 2,
        ETHERNET_IP_UDP = 14 + 20 + 8,
        BTH = 12,
        DETH = 8,
        ICRC = 4
    };
    unsigned traits = operation_traits(headers->operation);

    return (roce ? ETHERNET_IP_UDP : LRH + (headers->has_grh ? GRH : 0) + VCRC) + BTH +
           (headers->transport == TRANSPORT_UD ? DETH : 0) + (traits & OP_HAS_RETH ? 16 : 0) +
           (traits & OP_HAS_ATOMIC_ETH ? 28 : 0) + (traits & OP_HAS_AETH ? 4 : 0) +
           (traits & OP_HAS_ATOMIC_ACK_ETH ? 8 : 0) + (traits & (OP_HAS_IMM | OP_HAS_IETH) ? 4 : 0) +
           ((payload_bytes + 3) & ~3U) + ICRC;
}

struct packet {
    struct packet *next; /* For the queue that owns it. */
    uint32_t source_port;
    uint32_t payload_bytes;
    uint8_t *payload; /* Owned. NULL for built-in traffic, which leaves the bytes out. */
    struct {
        uint32_t port; /* The last one that it arrived at, or IB_NONE. */
        uint16_t wire_bytes;
        uint8_t hop_count;
        uint8_t arrival_vl; /* Whose buffer it takes up there. */
    } transit;              /* The fabric's own. */
    struct headers headers;
};

/* The headers are zeroed, the payload is not. */
struct packet *packet_new(uint32_t payload_bytes, bool with_payload);
struct packet *packet_copy(const struct packet *packet);
void packet_free(struct packet *packet);
