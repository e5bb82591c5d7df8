/* The RDMA IP CM service's private data header (InfiniBand annex A11). */
#include "emu/cm/cm_private.h"
#include "fabric/base/bytes.h"

struct ip_header {
    uint8_t version;
    uint8_t ip_version; /* In the top four bits. */
    __be16 source_port;
    uint8_t source[16], destination[16]; /* An IPv4 address takes the last four bytes. */
};

static_assert(sizeof(struct ip_header) == 36, "the annex's layout");

size_t cm_ip_header_bytes(sa_family_t family)
{
    return family == AF_IB ? 0 : sizeof(struct ip_header);
}

static void write_address(const struct cm *cm, const union cm_address *address, uint8_t bytes[16])
{
    if (address->family == AF_INET)
        store_be(&bytes[12], host_address_outside(cm->hosts, be32toh(address->ip4.sin_addr.s_addr)), 4);
    else
        memcpy(bytes, &address->ip6.sin6_addr, 16);
}

static union cm_address read_address(const struct cm *cm, unsigned ip_version, const uint8_t bytes[16],
                                     __be16 port)
{
    union cm_address address;

    memset(&address, 0, sizeof(address));
    if (ip_version == 4) {
        address.ip4 = (struct sockaddr_in){AF_INET, port};
        address.ip4.sin_addr.s_addr =
            htobe32(host_address_inside(cm->hosts, (uint32_t)load_be(&bytes[12], 4)));
    } else {
        address.ip6 = (struct sockaddr_in6){AF_INET6, port};
        memcpy(&address.ip6.sin6_addr, bytes, 16);
    }
    return address;
}

void cm_ip_header_write(const struct cm *cm, const struct cm_route *route, uint8_t *private_data)
{
    struct ip_header header = {.ip_version = (route->source.family == AF_INET ? 4 : 6) << 4,
                               .source_port = htobe16(cm_address_port(&route->source))};

    if (route->source.family == AF_IB)
        return;
    write_address(cm, &route->source, header.source);
    write_address(cm, &route->destination, header.destination);
    memcpy(private_data, &header, sizeof(header));
}

bool cm_ip_header_read(const struct cm *cm, const struct cm_message *request, struct cm_route *route)
{
    struct ip_header header;

    memcpy(&header, request->private_data, sizeof(header));
    unsigned ip_version = header.ip_version >> 4;
    if (header.version || (ip_version != 4 && ip_version != 6))
        return false;
    route->source = read_address(cm, ip_version, header.destination, htobe16((uint16_t)request->service_id));
    route->destination = read_address(cm, ip_version, header.source, header.source_port);
    return true;
}
