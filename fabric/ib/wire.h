/* Packets as bytes: native InfiniBand from LRH to VCRC, and RoCEv2 in an Ethernet frame without its FCS. */
#pragma once

#include "fabric/ib/packet.h"

#include <stddef.h>

enum {
    WIRE_MAX_PAYLOAD_BYTES = 4096,
    WIRE_MAX_BYTES = WIRE_MAX_PAYLOAD_BYTES + 128,
    ROCE_UDP_PORT = 4791,
};

/* What a RoCE frame has beyond a packet's headers. */
struct wire_ethernet {
    uint8_t destination[6]; /* For a multicast GID, the encoder uses the group's address. */
    uint8_t source[6];
    uint16_t ip_id;
    uint16_t udp_source_port; /* For 0, the encoder hashes the flow. */
};

enum wire_error {
    WIRE_OK,
    WIRE_NOT_OURS, /* Another protocol, or a version, transport or operation that we do not have. */
    WIRE_BAD_LENGTH,
    WIRE_BAD_IP_CHECKSUM,
    WIRE_BAD_ICRC,
    WIRE_BAD_VCRC,
};

/* Each returns the length. A payload that was left out is written as zeroes. */
size_t wire_encode_ib(const struct packet *packet, uint8_t out[WIRE_MAX_BYTES]);
size_t wire_encode_roce(const struct packet *packet, const struct wire_ethernet *ethernet,
                        uint8_t out[WIRE_MAX_BYTES]);

/* Safe on any bytes. With WIRE_OK, the caller owns *packet. */
enum wire_error wire_decode_ib(const uint8_t *bytes, size_t length, struct packet **packet);
enum wire_error wire_decode_roce(const uint8_t *bytes, size_t length, struct wire_ethernet *ethernet,
                                 struct packet **packet);
