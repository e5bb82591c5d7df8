/* What all management datagrams have in common. Needs libc alone. */
#pragma once

#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <stddef.h>

enum {
    MAD_BYTES = 256
};

/* The two ends of a MAD's way, as seen from here. Host byte order. */
struct mad_address {
    uint32_t port; /* Ours: an end port of the fabric. */
    uint16_t pkey_index;
    uint8_t path_bits;
    uint8_t sl;
    uint16_t lid; /* Theirs, as is the rest. */
    uint32_t qpn, qkey;
    bool has_grh;
    uint8_t gid_index; /* Ours. */
    uint8_t gid[16];
    uint8_t hop_limit, traffic_class;
    uint32_t flow_label;
};

static inline bool mad_class_is_smp(uint8_t mgmt_class)
{
    return mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED || mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

static inline bool mad_class_has_oui(uint8_t mgmt_class)
{
    return mgmt_class >= UMAD_CLASS_VENDOR_RANGE2_START && mgmt_class <= UMAD_CLASS_VENDOR_RANGE2_END;
}

/* The headers that each RMPP segment of the class repeats; the common header alone if it has no RMPP. */
static inline size_t mad_header_bytes(uint8_t mgmt_class)
{
    switch (mgmt_class) {
    case UMAD_CLASS_SUBN_ADM:
        return offsetof(struct umad_sa_packet, data);
    case UMAD_CLASS_DEVICE_MGMT:
    case UMAD_CLASS_DEVICE_ADM:
    case UMAD_CLASS_BIS:
        return offsetof(struct umad_dm_packet, data);
    default:
        return mad_class_has_oui(mgmt_class) ? offsetof(struct umad_vendor_packet, data)
                                             : sizeof(struct umad_hdr);
    }
}

static inline bool mad_class_has_rmpp(uint8_t mgmt_class)
{
    return mad_header_bytes(mgmt_class) > sizeof(struct umad_hdr);
}

static inline bool mad_rmpp_active(const void *mad)
{
    const struct umad_rmpp_packet *packet = mad;

    return mad_class_has_rmpp(packet->mad_hdr.mgmt_class) &&
           packet->rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE;
}

static inline bool mad_is_response(const struct umad_hdr *header)
{
    return header->method & UMAD_METHOD_RESP_MASK || header->method == UMAD_METHOD_TRAP_REPRESS ||
           (header->mgmt_class == UMAD_CLASS_BM && be32toh(header->attr_mod) & 1);
}

static inline bool mad_is_get_or_set(const struct umad_hdr *header)
{
    return header->method == UMAD_METHOD_GET || header->method == UMAD_METHOD_SET;
}

/* Turns a Get or Set into its response. */
static inline void mad_make_response(struct umad_hdr *header, uint16_t status)
{
    header->method = UMAD_METHOD_GET_RESP;
    header->status =
        htobe16(status | (header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ? UMAD_SMP_DIRECTION : 0));
}

/* Responses find their agent by the top half of the transaction id. In and out in wire order. */
static inline __be64 mad_tid(uint32_t agent_id, __be64 tid)
{
    return htobe64((uint64_t)agent_id << 32 | (uint32_t)be64toh(tid));
}
