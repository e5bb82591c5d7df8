/* The wire formats. Left out: RD and XRC, raw packets, path migration, ECN marks, VLAN tags and IP options.
 */
#include "fabric/ib/wire.h"

#include "fabric/base/bytes.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <net/ethernet.h>
#include <netinet/ip.h>

enum {
    LNH_LOCAL = 2,
    LNH_GLOBAL = 3,
    VCRC_POLYNOMIAL_REFLECTED = 0xd008, /* x^16 + x^12 + x^3 + x + 1 */
};

static uint16_t vcrc(const uint8_t *bytes, size_t length)
{
    static uint16_t table[256];
    uint16_t crc = 0xffff;

    for (unsigned byte = table[255] ? 256 : 0; byte < 256; byte++) {
        unsigned entry = byte;

        for (int bit = 0; bit < 8; bit++)
            entry = entry >> 1 ^ (entry & 1 ? VCRC_POLYNOMIAL_REFLECTED : 0);
        table[byte] = (uint16_t)entry;
    }
    for (size_t i = 0; i < length; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 0xff];
    return htole16((uint16_t)~crc);
}

/*
 * The ICRC takes as ones all that may change on the way. `lrh` is nullptr if a router could replace it, and
 * `route` is what stands between it and the BTH: nothing, a GRH, or IP and UDP headers.
 */
static uint32_t icrc(const uint8_t *lrh, const uint8_t *route, size_t route_bytes, const uint8_t *end)
{
    uint8_t masked[LRH_BYTES + GRH_BYTES + UDP_BYTES + BTH_BYTES];
    uint8_t *ip = &masked[LRH_BYTES], *bth = ip + route_bytes;
    const uint8_t *rest = route + route_bytes + BTH_BYTES;

    memset(masked, 0xff, LRH_BYTES);
    if (lrh) {
        memcpy(masked, lrh, LRH_BYTES);
        masked[0] |= 0xf0;
    }
    memcpy(ip, route, route_bytes + BTH_BYTES);
    if (route_bytes >= GRH_BYTES) {
        ip[0] |= 0x0f;
        ip[1] = ip[2] = ip[3] = ip[7] = 0xff;
    } else if (route_bytes) {
        ip[1] = ip[8] = ip[10] = ip[11] = 0xff;
    }
    if (route_bytes && route_bytes != GRH_BYTES)
        bth[-2] = bth[-1] = 0xff; /* The UDP checksum. */
    bth[4] = 0xff;

    uint32_t crc = crc32_gzip_refl(0, masked, LRH_BYTES + route_bytes + BTH_BYTES);
    return htole32(crc32_gzip_refl(crc, rest, (uint64_t)(end - rest)));
}

/* From the BTH to the padding. Returns where the ICRC goes. */
static uint8_t *encode_transport(const struct packet *packet, uint8_t *at)
{
    const struct headers *headers = &packet->headers;
    unsigned traits = operation_traits(headers->operation), pad = -packet->payload_bytes & 3;

    *at++ = (uint8_t)(headers->transport << 5 | headers->operation);
    *at++ = (uint8_t)(headers->solicited << 7 | pad << 4);
    at = store_be(at, headers->pkey, 2);
    at = store_be(at, headers->dest_qp & 0xffffff, 4);
    at = store_be(at, (uint32_t)headers->ack_request << 31 | (headers->psn & 0xffffff), 4);
    if (headers->transport == TRANSPORT_UD)
        at = store_be(store_be(at, headers->qkey, 4), headers->src_qp & 0xffffff, 4);
    if (traits & (OP_HAS_RETH | OP_HAS_ATOMIC_ETH))
        at = store_be(store_be(at, headers->address, 8), headers->rkey, 4);
    if (traits & OP_HAS_RETH)
        at = store_be(at, headers->dma_bytes, 4);
    if (traits & OP_HAS_ATOMIC_ETH)
        at = store_be(store_be(at, headers->swap_add, 8), headers->compare, 8);
    if (traits & OP_HAS_AETH)
        at = store_be(store_be(at, headers->syndrome, 1), headers->msn, 3);
    if (traits & OP_HAS_ATOMIC_ACK_ETH)
        at = store_be(at, headers->swap_add, 8);
    if (traits & (OP_HAS_IMM | OP_HAS_IETH))
        at = store_be(at, headers->immediate, 4);

    if (packet->payload)
        memcpy(at, packet->payload, packet->payload_bytes);
    else
        memset(at, 0, packet->payload_bytes);
    return store_be(at + packet->payload_bytes, 0, pad);
}

static uint64_t take(const uint8_t **at, unsigned bytes)
{
    *at += bytes;
    return load_be(*at - bytes, bytes);
}

/* `length` runs from the BTH to the end of the ICRC, and covers at least those two. */
static enum wire_error decode_transport(const uint8_t *at, size_t length, struct headers *headers,
                                        struct packet **packet)
{
    unsigned opcode = (unsigned)take(&at, 1), flags = (unsigned)take(&at, 1), pad = flags >> 4 & 3;
    unsigned traits = operation_traits(opcode % OP_COUNT);

    headers->transport = (uint8_t)(opcode >> 5);
    headers->operation = opcode % OP_COUNT;
    if (!traits || flags & 0x0f ||
        (headers->transport != TRANSPORT_RC && headers->transport != TRANSPORT_UC &&
         headers->transport != TRANSPORT_UD))
        return WIRE_NOT_OURS;

    size_t overhead = headers_transport_bytes(headers, 0) + pad;
    size_t max_payload_bytes = traits & OP_HAS_PAYLOAD ? WIRE_MAX_PAYLOAD_BYTES : 0;
    if (length % 4 || length < overhead || length - overhead > max_payload_bytes)
        return WIRE_BAD_LENGTH;

    headers->solicited = flags >> 7;
    headers->pkey = (uint16_t)take(&at, 2);
    headers->dest_qp = take(&at, 4) & 0xffffff;
    headers->ack_request = take(&at, 1) >> 7;
    headers->psn = (uint32_t)take(&at, 3);
    if (headers->transport == TRANSPORT_UD) {
        headers->qkey = (uint32_t)take(&at, 4);
        headers->src_qp = take(&at, 4) & 0xffffff;
    }
    if (traits & (OP_HAS_RETH | OP_HAS_ATOMIC_ETH)) {
        headers->address = take(&at, 8);
        headers->rkey = (uint32_t)take(&at, 4);
    }
    if (traits & OP_HAS_RETH)
        headers->dma_bytes = (uint32_t)take(&at, 4);
    if (traits & OP_HAS_ATOMIC_ETH) {
        headers->swap_add = take(&at, 8);
        headers->compare = take(&at, 8);
    }
    if (traits & OP_HAS_AETH) {
        headers->syndrome = (uint8_t)take(&at, 1);
        headers->msn = (uint32_t)take(&at, 3);
    }
    if (traits & OP_HAS_ATOMIC_ACK_ETH)
        headers->swap_add = take(&at, 8);
    if (traits & (OP_HAS_IMM | OP_HAS_IETH))
        headers->immediate = (uint32_t)take(&at, 4);

    *packet = packet_new((uint32_t)(length - overhead), true);
    (*packet)->headers = *headers;
    memcpy((*packet)->payload, at, length - overhead);
    return WIRE_OK;
}

static void decode_grh(const uint8_t *grh, struct headers *headers)
{
    headers->has_grh = true;
    headers->grh.traffic_class = (uint8_t)(load_be(grh, 2) >> 4);
    headers->grh.flow_label = load_be(grh, 4) & 0xfffff;
    headers->grh.hop_limit = grh[7];
    memcpy(headers->grh.sgid, &grh[8], 16);
    memcpy(headers->grh.dgid, &grh[24], 16);
}

size_t wire_encode_ib(const struct packet *packet, uint8_t out[WIRE_MAX_BYTES])
{
    const struct headers *headers = &packet->headers;
    size_t length = headers_wire_bytes(headers, false, packet->payload_bytes);
    size_t grh_bytes = headers->has_grh ? GRH_BYTES : 0;

    out[0] = (uint8_t)(headers->vl << 4);
    out[1] = (uint8_t)(headers->sl << 4 | (grh_bytes ? LNH_GLOBAL : LNH_LOCAL));
    store_be(&out[2], headers->dlid, 2);
    store_be(&out[4], length / 4, 2);
    store_be(&out[6], headers->slid, 2);
    if (grh_bytes)
        headers_encode_grh(headers, false, packet->payload_bytes, &out[LRH_BYTES]);

    uint8_t *end = encode_transport(packet, &out[LRH_BYTES + grh_bytes]);
    uint32_t invariant = icrc(grh_bytes ? nullptr : out, &out[LRH_BYTES], grh_bytes, end);
    memcpy(end, &invariant, ICRC_BYTES);
    uint16_t variant = vcrc(out, length - VCRC_BYTES);
    memcpy(end + ICRC_BYTES, &variant, VCRC_BYTES);
    return length;
}

enum wire_error wire_decode_ib(const uint8_t *bytes, size_t length, struct packet **packet)
{
    if (length < LRH_BYTES || length != (load_be(&bytes[4], 2) & 0x7ff) * 4 + VCRC_BYTES)
        return WIRE_BAD_LENGTH;

    size_t grh_bytes = (bytes[1] & 3) == LNH_GLOBAL ? GRH_BYTES : 0, before = LRH_BYTES + grh_bytes;
    if (length < before + BTH_BYTES + ICRC_BYTES + VCRC_BYTES)
        return WIRE_BAD_LENGTH;

    const uint8_t *end = &bytes[length - VCRC_BYTES - ICRC_BYTES];
    uint16_t variant = vcrc(bytes, length - VCRC_BYTES);
    if (memcmp(&variant, end + ICRC_BYTES, VCRC_BYTES) != 0)
        return WIRE_BAD_VCRC;
    if (bytes[0] & 0x0f || (bytes[1] & 3) < LNH_LOCAL || (grh_bytes && bytes[LRH_BYTES] >> 4 != 6))
        return WIRE_NOT_OURS;
    uint32_t invariant = icrc(grh_bytes ? nullptr : bytes, &bytes[LRH_BYTES], grh_bytes, end);
    if (memcmp(&invariant, end, ICRC_BYTES) != 0)
        return WIRE_BAD_ICRC;

    struct headers headers = {
        .vl = bytes[0] >> 4,
        .sl = bytes[1] >> 4,
        .dlid = (uint16_t)load_be(&bytes[2], 2),
        .slid = (uint16_t)load_be(&bytes[6], 2),
    };
    if (grh_bytes)
        decode_grh(&bytes[LRH_BYTES], &headers);
    return decode_transport(&bytes[before], length - before - VCRC_BYTES, &headers, packet);
}

/* RFC 1112 and RFC 2464. */
static void encode_group_mac(const uint8_t gid[16], bool ipv4, uint8_t mac[6])
{
    uint64_t low = load_be(&gid[12], 4);

    store_be(mac, ipv4 ? UINT64_C(0x01005e000000) | (low & 0x7fffff) : UINT64_C(0x333300000000) | low, 6);
}

/* The same for all of a QP's packets, and within the range that RoCEv2 has for it. */
static uint16_t flow_port(const struct headers *headers)
{
    uint32_t flow =
        headers->grh.flow_label ? headers->grh.flow_label : headers->src_qp * 31 + headers->dest_qp;

    return 0xc000 | ((flow ^ flow >> 14) & 0x3fff);
}

size_t wire_encode_roce(const struct packet *packet, const struct wire_ethernet *ethernet,
                        uint8_t out[WIRE_MAX_BYTES])
{
    const struct headers *headers = &packet->headers;
    bool ipv4 = gid_is_ipv4(headers->grh.sgid);
    size_t ip_bytes = ipv4 ? IPV4_BYTES : GRH_BYTES;
    uint8_t grh[GRH_BYTES], *ip = &out[ETHERNET_BYTES], *udp = ip + ip_bytes;

    memcpy(out, ethernet->destination, ETH_ALEN);
    if (gid_is_multicast(headers->grh.dgid))
        encode_group_mac(headers->grh.dgid, ipv4, out);
    memcpy(&out[ETH_ALEN], ethernet->source, ETH_ALEN);
    store_be(&out[2 * ETH_ALEN], ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);

    headers_encode_grh(headers, true, packet->payload_bytes, grh);
    memcpy(ip, &grh[GRH_BYTES - ip_bytes], ip_bytes);
    if (ipv4) {
        store_be(&ip[4], ethernet->ip_id, 2);
        store_be(&ip[10], 0, 2);
        store_be(&ip[10], ipv4_checksum(ip), 2);
    }
    store_be(udp, ethernet->udp_source_port ? ethernet->udp_source_port : flow_port(headers), 2);
    store_be(&udp[2], ROCE_UDP_PORT, 2);
    store_be(&udp[4], UDP_BYTES + headers_transport_bytes(headers, packet->payload_bytes), 2);
    store_be(&udp[6], 0, 2);

    uint8_t *end = encode_transport(packet, udp + UDP_BYTES);
    uint32_t invariant = icrc(nullptr, ip, ip_bytes + UDP_BYTES, end);
    memcpy(end, &invariant, ICRC_BYTES);
    return (size_t)(end - out) + ICRC_BYTES;
}

static void decode_ipv4(const uint8_t *ip, struct headers *headers)
{
    headers->has_grh = true;
    headers->grh.traffic_class = ip[1];
    headers->grh.hop_limit = ip[8];
    memcpy(store_be(&headers->grh.sgid[10], 0xffff, 2), &ip[12], 4);
    memcpy(store_be(&headers->grh.dgid[10], 0xffff, 2), &ip[16], 4);
}

enum wire_error wire_decode_roce(const uint8_t *bytes, size_t length, struct wire_ethernet *ethernet,
                                 struct packet **packet)
{
    if (length < ETHERNET_BYTES)
        return WIRE_BAD_LENGTH;

    uint64_t type = load_be(&bytes[2 * ETH_ALEN], 2);
    bool ipv4 = type == ETHERTYPE_IP;
    size_t ip_bytes = ipv4 ? IPV4_BYTES : GRH_BYTES;
    if ((!ipv4 && type != ETHERTYPE_IPV6) || length < ETHERNET_BYTES + ip_bytes + UDP_BYTES)
        return WIRE_NOT_OURS;

    const uint8_t *ip = &bytes[ETHERNET_BYTES], *udp = ip + ip_bytes;
    bool plain_udp = ipv4 ? ip[0] == (IPVERSION << 4 | IPV4_BYTES / 4) && ip[9] == IPPROTO_UDP &&
                                !(load_be(&ip[6], 2) & (IP_MF | IP_OFFMASK))
                          : ip[0] >> 4 == 6 && ip[6] == IPPROTO_UDP;
    if (!plain_udp || load_be(&udp[2], 2) != ROCE_UDP_PORT)
        return WIRE_NOT_OURS;
    if (ipv4 && ipv4_checksum(ip))
        return WIRE_BAD_IP_CHECKSUM;

    /* The frame may be padded beyond the datagram. */
    size_t udp_bytes = load_be(&udp[4], 2);
    if (udp_bytes != (ipv4 ? load_be(&ip[2], 2) - IPV4_BYTES : load_be(&ip[4], 2)) ||
        udp_bytes < UDP_BYTES + BTH_BYTES + ICRC_BYTES || udp_bytes > length - ETHERNET_BYTES - ip_bytes)
        return WIRE_BAD_LENGTH;

    const uint8_t *end = udp + udp_bytes - ICRC_BYTES;
    uint32_t invariant = icrc(nullptr, ip, ip_bytes + UDP_BYTES, end);
    if (memcmp(&invariant, end, ICRC_BYTES) != 0)
        return WIRE_BAD_ICRC;

    struct headers headers = {};
    memcpy(ethernet->destination, bytes, ETH_ALEN);
    memcpy(ethernet->source, &bytes[ETH_ALEN], ETH_ALEN);
    ethernet->ip_id = ipv4 ? (uint16_t)load_be(&ip[4], 2) : 0;
    ethernet->udp_source_port = (uint16_t)load_be(udp, 2);
    if (ipv4)
        decode_ipv4(ip, &headers);
    else
        decode_grh(ip, &headers);
    return decode_transport(udp + UDP_BYTES, udp_bytes - UDP_BYTES, &headers, packet);
}
