/* The addresses and paths of rdma_cm, in the byte order of its interface. */
#pragma once

#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>
#include <netinet/in.h>

union cm_address {
    sa_family_t family;
    struct sockaddr_in ip4;
    struct sockaddr_in6 ip6;
    struct sockaddr_ib ib;
};

/* Where an identifier's two ends are, as far as that is known yet. */
struct cm_route {
    union cm_address source, destination;
    union ibv_gid sgid, dgid;
    uint16_t pkey;
    bool has_path;
    struct ibv_path_record path;
};

/* 0 for a family that rdma_cm does not know. */
static inline uint16_t cm_address_bytes(sa_family_t family)
{
    switch (family) {
    case AF_INET:
        return sizeof(struct sockaddr_in);
    case AF_INET6:
        return sizeof(struct sockaddr_in6);
    case AF_IB:
        return sizeof(struct sockaddr_ib);
    default:
        return 0;
    }
}

static inline uint16_t cm_address_port(const union cm_address *address)
{
    if (address->family == AF_IB)
        return (uint16_t)be64toh(address->ib.sib_sid & address->ib.sib_sid_mask);
    return be16toh(address->family == AF_INET ? address->ip4.sin_port : address->ip6.sin6_port);
}

/* InfiniBand's annex A11 puts an IP port below its port space. */
static inline uint64_t cm_address_service_id(const union cm_address *address, uint16_t port_space)
{
    return address->family == AF_IB ? be64toh(address->ib.sib_sid)
                                    : (uint64_t)port_space << 16 | cm_address_port(address);
}

static inline uint32_t path_flow_label(const struct ibv_path_record *path)
{
    return be32toh(path->flowlabel_hoplimit) >> 8 & 0xfffff;
}

static inline uint8_t path_hop_limit(const struct ibv_path_record *path)
{
    return (uint8_t)be32toh(path->flowlabel_hoplimit);
}

static inline uint8_t path_sl(const struct ibv_path_record *path)
{
    return be16toh(path->qosclass_sl) & 0xf;
}

/* An MTU, rate or packet lifetime, with its selector. */
static inline uint8_t path_exactly(unsigned value)
{
    return umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, (uint8_t)value);
}
