/* MCMemberRecord: listing, joining and leaving multicast groups. */
#include "emu/sm/sa.h"

#define TO_JOIN (IB_MCR_COMPMASK_PORT_GID | IB_MCR_COMPMASK_JOIN_STATE)
#define TO_CREATE                                                                                            \
    (IB_MCR_COMPMASK_QKEY | IB_MCR_COMPMASK_PKEY | IB_MCR_COMPMASK_SL | IB_MCR_COMPMASK_FLOW |               \
     IB_MCR_COMPMASK_TCLASS)
/* What a request must agree with a group in, bit for bit. */
#define PLAIN                                                                                                \
    (IB_MCR_COMPMASK_MGID | IB_MCR_COMPMASK_QKEY | IB_MCR_COMPMASK_MLID | IB_MCR_COMPMASK_TCLASS |           \
     IB_MCR_COMPMASK_SL | IB_MCR_COMPMASK_FLOW | IB_MCR_COMPMASK_HOP | IB_MCR_COMPMASK_SCOPE)

static bool select_all(const struct sa_request *request, struct umad_sa_mcmember_record *record,
                       bool may_lower)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;

    return sa_select(request, SA_MTU, IB_MCR_COMPMASK_MTU_SEL, wanted->mtu, may_lower, &record->mtu) &&
           sa_select(request, SA_RATE, IB_MCR_COMPMASK_RATE_SEL, wanted->rate, may_lower, &record->rate) &&
           sa_select(request, SA_LIFE, IB_MCR_COMPMASK_LIFE_SEL, wanted->pkt_life, may_lower,
                     &record->pkt_life);
}

static bool group_fits(const struct sa_request *request, struct umad_sa_mcmember_record record,
                       __be64 components)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;

    return sa_matches(request, &record, components) && select_all(request, &record, false) &&
           (!(request->components & IB_MCR_COMPMASK_PKEY) ||
            !(be16toh(wanted->pkey ^ record.pkey) & ~PKEY_FULL));
}

/* `gid` may be nullptr, for the group itself. */
static void add_member(struct sa_request *request, struct umad_sa_mcmember_record record, const uint8_t *gid,
                       unsigned join_state)
{
    if (gid)
        memcpy(record.portgid, gid, sizeof(record.portgid));
    umad_sa_mcm_set_join_state(&record, (uint8_t)join_state);
    record.mtu = sa_exactly(record.mtu);
    record.rate = sa_exactly(record.rate);
    record.pkt_life = sa_exactly(record.pkt_life);
    sa_add(request, &record);
}

static void list_member(struct sa_request *request, const struct sm_group *group, uint32_t port)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;
    unsigned state = sm_group_state(group, port);
    uint8_t gid[16];

    if (!state || (request->components & IB_MCR_COMPMASK_JOIN_STATE && state != (wanted->scope_state & 15U)))
        return;
    port_gid(request->sm->arena, port, 0, gid);
    add_member(request, group->record, gid, state);
}

/* Only a trusted request learns who the members are. */
static uint16_t get_members(struct sa_request *request)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;
    const struct sm *sm = request->sm;

    for (unsigned i = 0; i < sm->groups->len; i++) {
        const struct sm_group *group = sm->groups->pdata[i];
        if (!group || !group_fits(request, group->record, PLAIN) ||
            find_pkey_index(sm->arena, request->requester, be16toh(group->record.pkey)) < 0)
            continue;
        if (request->components & IB_MCR_COMPMASK_PORT_GID)
            list_member(request, group, sa_port_by_gid(request, wanted->portgid));
        else if (!request->trusted)
            add_member(request, group->record, nullptr, 0);
        else
            for (GTreeNode *member = g_tree_node_first(group->members); member;
                 member = g_tree_node_next(member))
                list_member(request, group, GPOINTER_TO_UINT(g_tree_node_key(member)));
    }
    return 0;
}

static bool port_can_join(const struct sm *sm, uint32_t index, const struct umad_sa_mcmember_record *group)
{
    const struct port_info *port = fabric_port(sm->arena, index);

    return find_pkey_index(sm->arena, index, be16toh(group->pkey)) >= 0 && group->mtu <= port->mtu &&
           sa_compare(SA_RATE, group->rate, sa_rate_of(port->rate)) <= 0;
}

static bool mgid_given(const struct sa_request *request)
{
    static const uint8_t none[16];

    return request->components & IB_MCR_COMPMASK_MGID && memcmp(request->wanted, none, sizeof(none)) != 0;
}

/* IBA 4.1.1. Three flag bits are reserved, and link-local MGIDs with the SA's signature are its to give. */
static bool mgid_valid(const uint8_t mgid[16])
{
    return mgid[0] == 0xff && (mgid_is_ipoib(mgid) || !(mgid[1] & 0xe0)) &&
           !((mgid[1] & 15) == UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL && mgid[2] == 0xa0 && mgid[3] == 0x1b);
}

static uint16_t create_group(struct sa_request *request, uint32_t port, struct sm_group **group)
{
    struct umad_sa_mcmember_record record = *(const struct umad_sa_mcmember_record *)request->wanted;
    const struct port_info *info = fabric_port(request->sm->arena, port);
    uint8_t scope = mgid_given(request)                           ? record.mgid[1] & 15
                    : request->components & IB_MCR_COMPMASK_SCOPE ? record.scope_state >> 4
                                                                  : UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL;

    if ((request->components & TO_CREATE) != TO_CREATE)
        return SA_STATUS(INSUF_COMPS);
    if (!(record.scope_state & JOIN_STATES_FULL) || (mgid_given(request) && !mgid_valid(record.mgid)))
        return SA_STATUS(REQ_INVALID);
    if (!mgid_given(request))
        memset(record.mgid, 0, sizeof(record.mgid));
    record.scope_state = umad_sa_mcm_set_scope_state(scope, 0);
    record.proxy_join = 0;
    record.mtu = info->mtu;
    record.rate = sa_rate_of(info->rate);
    record.pkt_life = PACKET_LIFE;
    if (!select_all(request, &record, true) || !port_can_join(request->sm, port, &record))
        return SA_STATUS(REQ_INVALID);
    *group = sm_group_new(request->sm, &record);
    return *group ? 0 : SA_STATUS(NO_RESOURCES);
}

/* Finds the port and, if it exists, the group that a join or leave names. */
static uint16_t find_membership(const struct sa_request *request, uint32_t *port, struct sm_group **group)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;

    *port = sa_port_by_gid(request, wanted->portgid);
    *group = mgid_given(request) ? sm_group_find(request->sm, wanted->mgid) : nullptr;
    return (request->components & TO_JOIN) == TO_JOIN && wanted->scope_state & 15 &&
                   sa_can_see(request, *port)
               ? 0
               : SA_STATUS(REQ_INVALID);
}

static uint16_t join(struct sa_request *request)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;
    struct sm_group *group;
    uint32_t port;
    uint16_t status = find_membership(request, &port, &group);

    if (!status && !group)
        status = create_group(request, port, &group);
    else if (!status && !(group_fits(request, group->record, PLAIN & ~IB_MCR_COMPMASK_SCOPE) &&
                          port_can_join(request->sm, port, &group->record)))
        status = SA_STATUS(REQ_INVALID);
    if (status)
        return status;
    unsigned state = sm_group_state(group, port) | (wanted->scope_state & 15U);
    add_member(request, group->record, wanted->portgid, state);
    sm_group_set_state(request->sm, group, port, state);
    return 0;
}

static uint16_t leave(struct sa_request *request)
{
    const struct umad_sa_mcmember_record *wanted = request->wanted;
    unsigned given_up = wanted->scope_state & 15U;
    struct sm_group *group;
    uint32_t port;

    if (find_membership(request, &port, &group) || !group || given_up & ~sm_group_state(group, port))
        return SA_STATUS(REQ_INVALID);
    unsigned state = sm_group_state(group, port) & ~given_up;
    add_member(request, group->record, wanted->portgid, state);
    sm_group_set_state(request->sm, group, port, state);
    return 0;
}

const struct sa_kind sa_multicast_kinds[] = {
    {UMAD_SA_ATTR_MCMEMBER_REC, sizeof(struct umad_sa_mcmember_record),
     FIELD_WIDTHS(128, 128, 32, 16, 2, 6, 8, 16, 2, 6, 2, 6, 4, 20, 8, 4, 4, 1), get_members, join, leave},
    {},
};
