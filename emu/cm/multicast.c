/* Multicast joins: through the subnet administrator on InfiniBand, and with nobody to ask on RoCE. */
#include "emu/cm/cm_private.h"

#include <errno.h>

enum {
    MULTICAST_QPN = 0xffffff,
    ROCE_MULTICAST_HOP_LIMIT = 64,
};

static void on_joined(struct sa_member *member, int error)
{
    struct cm_group *group = container_of(member, struct cm_group, member);
    const struct umad_sa_mcmember_record *record = &member->record;
    struct cm_id *id = group->id;
    struct ucma_abi_event_resp event = {.event = RDMA_CM_EVENT_MULTICAST_ERROR, .status = (uint32_t)error};

    if (!error) {
        struct mad_address address = {.port = id->port,
                                      .lid = be16toh(record->mlid),
                                      .has_grh = true,
                                      .gid_index =
                                          (uint8_t)MAX(cm_find_gid(id->cm, id->port, &id->route.sgid), 0),
                                      .traffic_class = record->tclass};

        memcpy(address.gid, record->mgid, sizeof(address.gid));
        umad_sa_mcm_get_sl_flow_hop(record->sl_flow_hop, &address.sl, &address.flow_label,
                                    &address.hop_limit);
        event.event = RDMA_CM_EVENT_MULTICAST_JOIN;
        event.param.ud.ah_attr =
            cm_address_handle(id->cm, &address, umad_sa_get_rate_mtu_or_life(record->rate));
        event.param.ud.qp_num = MULTICAST_QPN;
        event.param.ud.qkey = be32toh(record->qkey);
    }
    cm_report(id, group, &event);
}

/* Turns the broadcast group's MGID into the address's: RFC 4391, section 4. */
static void map_to_mgid(const struct cm_id *id, const union cm_address *address, uint8_t mgid[16])
{
    const uint8_t *ip6 = address->ip6.sin6_addr.s6_addr;
    /* Such an IPv6 address is an MGID that the administrator once assigned. */
    bool is_mgid = ip6[0] == 0xff && ip6[1] >> 4 == 1 && ip6[2] == 0xa0 && ip6[3] == 0x1b;

    if (cm_address_is_any(id->cm, address)) {
        memset(mgid, 0, 16);
        return;
    }
    if (address->family == AF_IB || (address->family == AF_INET6 && is_mgid)) {
        memcpy(mgid, address->family == AF_IB ? address->ib.sib_addr.sib_raw : ip6, 16);
        return;
    }
    if (address->family == AF_INET6) {
        mgid[2] = 0x60;
        memcpy(&mgid[6], &ip6[6], 10);
    } else {
        memcpy(&mgid[12], &address->ip4.sin_addr, 4);
        mgid[12] &= 0x0f;
    }
    /* The UDP port space has a signature of its own, so that its groups are not IPoIB's. */
    if (id->port_space == RDMA_PS_UDP)
        mgid[3] = 0x01;
}

static int describe_ib_group(struct cm_id *id, const union cm_address *address, struct sa_member *member)
{
    struct umad_sa_mcmember_record *record = &member->record;
    uint8_t broadcast[16];

    sa_broadcast_mgid(id->route.pkey, broadcast);
    if (!sa_find_group(id->cm->emu, id->port, broadcast, record))
        return -EADDRNOTAVAIL;
    map_to_mgid(id, address, record->mgid);
    memcpy(record->portgid, &id->route.sgid, sizeof(record->portgid));
    record->pkey = htobe16(id->route.pkey);
    member->components = UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
                         UMAD_SA_MCM_COMP_MASK_PKEY | UMAD_SA_MCM_COMP_MASK_JOIN_STATE |
                         UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_SL |
                         UMAD_SA_MCM_COMP_MASK_FLOW_LABEL | UMAD_SA_MCM_COMP_MASK_TCLASS;
    if (id->port_space == RDMA_PS_IPOIB)
        member->components |= UMAD_SA_MCM_COMP_MASK_RATE | UMAD_SA_MCM_COMP_MASK_RATE_SEL |
                              UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_MTU_SEL |
                              UMAD_SA_MCM_COMP_MASK_HOP_LIMIT;
    return 0;
}

static int describe_roce_group(struct cm_id *id, const union cm_address *address, struct sa_member *member)
{
    struct umad_sa_mcmember_record *record = &member->record;

    if (cm_address_is_any(id->cm, address))
        return -EINVAL;
    if (address->family != AF_INET)
        return -EOPNOTSUPP;
    record->mgid[10] = record->mgid[11] = 0xff;
    memcpy(&record->mgid[12], &address->ip4.sin_addr, 4);
    record->sl_flow_hop = umad_sa_mcm_set_sl_flow_hop(0, 0, ROCE_MULTICAST_HOP_LIMIT);
    return 0;
}

int cm_join(struct cm_id *id, const union cm_address *address, unsigned flags, uint64_t uid)
{
    struct cm *cm = id->cm;
    struct sa_member member = {.joined = on_joined};

    if (flags > RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER || id->port == IB_NONE || id->qp_type != IBV_QPT_UD ||
        (id->state != ID_ADDRESS_BOUND && id->state != ID_ADDRESS_RESOLVED))
        return -EINVAL;
    int error = (cm->hosts->roce ? describe_roce_group : describe_ib_group)(id, address, &member);
    if (error)
        return error;
    uint32_t handle = cm_handle_take(cm);
    if (handle == UCMA_NO_HANDLE)
        return -ENOMEM;

    id->qkey = cm_qkey(id);
    member.record.qkey = htobe32(id->qkey);
    umad_sa_mcm_set_join_state(&member.record, flags == RDMA_MC_JOIN_FLAG_FULLMEMBER
                                                   ? UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER
                                                   : UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER);
    struct cm_group *group = g_new(struct cm_group, 1);
    *group = (struct cm_group){id, uid, handle, member};
    g_queue_push_tail(&id->groups, group);
    g_hash_table_insert(cm->groups, GUINT_TO_POINTER(handle), group);
    if (cm->hosts->roce)
        on_joined(&group->member, 0);
    else
        sa_join(cm->emu, id->port, &group->member);
    return (int)handle;
}

unsigned cm_leave(struct cm_group *group)
{
    struct cm_id *id = group->id;
    unsigned withdrawn = cm_events_withdraw(id, group);

    sa_leave(&group->member);
    g_queue_remove(&id->groups, group);
    g_hash_table_remove(id->cm->groups, GUINT_TO_POINTER(group->handle));
    cm_handle_release(id->cm, group->handle);
    g_free(group);
    return withdrawn;
}
