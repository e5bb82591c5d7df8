/* The GRH and the IP headers that stand in for it. Guests link this too, so it needs libc alone. */
#include "fabric/base/bytes.h"
#include "fabric/ib/packet.h"

#include <netinet/ip.h>

enum {
    NEXT_HEADER_BTH = 0x1b
};

uint16_t ipv4_checksum(const uint8_t header[IPV4_BYTES])
{
    uint32_t sum = 0;

    for (unsigned at = 0; at < IPV4_BYTES; at += 2)
        sum += (uint32_t)load_be(&header[at], 2);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~(sum + (sum >> 16));
}

void headers_encode_grh(const struct headers *headers, bool roce, uint32_t payload_bytes,
                        uint8_t out[GRH_BYTES])
{
    const struct global_route *grh = &headers->grh;
    uint32_t length = headers_transport_bytes(headers, payload_bytes) + (roce ? UDP_BYTES : 0);

    if (roce && gid_is_ipv4(grh->sgid)) {
        uint8_t *ip = &out[GRH_BYTES - IPV4_BYTES];

        memset(out, 0, GRH_BYTES);
        ip[0] = IPVERSION << 4 | IPV4_BYTES / 4;
        ip[1] = grh->traffic_class;
        store_be(&ip[2], IPV4_BYTES + length, 2);
        store_be(&ip[6], IP_DF, 2);
        ip[8] = grh->hop_limit;
        ip[9] = IPPROTO_UDP;
        memcpy(&ip[12], &grh->sgid[12], 4);
        memcpy(&ip[16], &grh->dgid[12], 4);
        store_be(&ip[10], ipv4_checksum(ip), 2);
        return;
    }
    store_be(out, 6U << 28 | (uint32_t)grh->traffic_class << 20 | (grh->flow_label & 0xfffff), 4);
    store_be(&out[4], length, 2);
    out[6] = roce ? IPPROTO_UDP : NEXT_HEADER_BTH;
    out[7] = grh->hop_limit;
    memcpy(&out[8], grh->sgid, 16);
    memcpy(&out[24], grh->dgid, 16);
}
