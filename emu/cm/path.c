/* A path in its several forms: an SA record, a request's fields, a MAD's address and an address handle. */
#include "emu/cm/cm_private.h"

#include <errno.h>

int cm_find_gid(const struct cm *cm, uint32_t port, const union ibv_gid *gid)
{
    if (!gid->global.interface_id)
        return -1;
    for (int index = 0; index < PORT_GIDS; index++) {
        union ibv_gid entry;

        port_gid(&cm->emu->arena, port, (unsigned)index, entry.raw);
        if (!memcmp(&entry, gid, sizeof(entry)))
            return index;
    }
    return -1;
}

int cm_path_address(const struct cm *cm, uint32_t port, const struct ibv_path_record *path,
                    struct mad_address *address)
{
    int gid_index = cm_find_gid(cm, port, &path->sgid);
    int pkey_index = mad_find_pkey(cm->emu, port, be16toh(path->pkey));

    if (gid_index < 0 || pkey_index < 0)
        return gid_index < 0 ? -EINVAL : -ENOENT;
    *address = (struct mad_address){
        .port = port,
        .pkey_index = (uint16_t)pkey_index,
        .path_bits = (uint8_t)(be16toh(path->slid) & ((1U << cm_port(cm, port)->lmc) - 1)),
        .sl = path_sl(path),
        .lid = be16toh(path->dlid),
        .qpn = 1,
        .qkey = UMAD_QKEY,
        .has_grh = cm->hosts->roce || path_hop_limit(path),
    };
    if (address->has_grh) {
        address->gid_index = (uint8_t)gid_index;
        memcpy(address->gid, &path->dgid, sizeof(address->gid));
        address->hop_limit = path_hop_limit(path);
        address->traffic_class = path->tclass;
        address->flow_label = path_flow_label(path);
    }
    return 0;
}

struct ib_uverbs_ah_attr cm_address_handle(const struct cm *cm, const struct mad_address *address,
                                           uint8_t rate)
{
    struct ib_uverbs_ah_attr handle = {.grh = {.flow_label = address->flow_label,
                                               .sgid_index = address->gid_index,
                                               .hop_limit = address->hop_limit,
                                               .traffic_class = address->traffic_class},
                                       .dlid = address->lid,
                                       .sl = address->sl,
                                       .src_path_bits = address->path_bits,
                                       .static_rate = rate,
                                       .is_global = address->has_grh,
                                       .port_num = cm_port(cm, address->port)->number};

    memcpy(handle.grh.dgid, address->gid, sizeof(address->gid));
    return handle;
}

void cm_describe_path(const struct ibv_path_record *path, struct cm_message *request)
{
    request->hop_limit = path_hop_limit(path);
    request->subnet_local = request->hop_limit <= 1;
    request->local_lid = request->subnet_local ? be16toh(path->slid) : LID_PERMISSIVE;
    request->remote_lid = request->subnet_local ? be16toh(path->dlid) : LID_PERMISSIVE;
    memcpy(request->local_gid, &path->sgid, sizeof(request->local_gid));
    memcpy(request->remote_gid, &path->dgid, sizeof(request->remote_gid));
    request->pkey = be16toh(path->pkey);
    request->mtu = umad_sa_get_rate_mtu_or_life(path->mtu);
    request->rate = umad_sa_get_rate_mtu_or_life(path->rate);
    request->flow_label = path_flow_label(path);
    request->traffic_class = path->tclass;
    request->sl = path_sl(path);
    request->ack_timeout =
        cm_ack_timeout(ADAPTER_ACK_DELAY, umad_sa_get_rate_mtu_or_life(path->packetlifetime));
}

struct ibv_path_record cm_reverse_path(const struct cm *cm, const struct cm_message *request,
                                       const struct mad_address *from)
{
    /* Beyond its subnet a sender cannot know the LIDs, so those of its packet stand in. */
    bool routed = !request->subnet_local;
    uint32_t dlid = routed && request->local_lid == LID_PERMISSIVE ? from->lid : request->local_lid;
    uint32_t slid = routed && request->remote_lid == LID_PERMISSIVE
                        ? cm_port(cm, from->port)->lid | from->path_bits
                        : request->remote_lid;
    uint32_t hop_limit = from->has_grh ? MAX(request->hop_limit, 1) : 0;
    struct ibv_path_record path = {
        .service_id = htobe64(request->service_id),
        .dlid = cm->hosts->roce ? 0 : htobe16((uint16_t)dlid),
        .slid = cm->hosts->roce ? 0 : htobe16((uint16_t)slid),
        .flowlabel_hoplimit = htobe32(request->flow_label << 8 | hop_limit),
        .tclass = (uint8_t)request->traffic_class,
        .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
        .pkey = htobe16((uint16_t)request->pkey),
        .qosclass_sl = htobe16((uint16_t)request->sl),
        .mtu = path_exactly(request->mtu),
        .rate = path_exactly(request->rate),
        .packetlifetime = path_exactly(MAX(request->ack_timeout, 1) - 1),
    };

    memcpy(&path.dgid, request->local_gid, sizeof(path.dgid));
    memcpy(&path.sgid, request->remote_gid, sizeof(path.sgid));
    return path;
}
