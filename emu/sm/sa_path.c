/* PathRecord and MultiPathRecord: each path is traced through the forwarding tables as they stand. */
#include "emu/sm/sa.h"

enum {
    REVERSIBLE = 0x80,
    MAX_PAIRS = SA_REPLY_MAX_BYTES / sizeof(ib_path_rec_t),
};

/* One end of the paths that are asked for. */
struct path_end {
    uint32_t port;
    unsigned lid, lid_count;
    ib_gid_t gid;
};

static struct path_end end_at(const struct sm *sm, uint32_t port)
{
    struct path_end end = {port, sm->ports[port].lid, 1U << sm->ports[port].lmc};

    port_gid(sm->arena, port, 0, end.gid.raw);
    return end;
}

static bool trace(const struct sm *sm, uint32_t from, uint32_t to, unsigned dlid, ib_path_rec_t *record)
{
    struct lid_route route;
    uint32_t arrival = follow_lid(sm->arena, from, (uint16_t)dlid, &route);

    if (arrival == IB_NONE || end_port_of(sm->arena, arrival) != to)
        return false;
    if (!route.hop_count)
        route.hops[route.hop_count++] = from;
    struct link_rate slowest = fabric_port(sm->arena, route.hops[0])->rate;
    for (unsigned hop = 0; hop < route.hop_count; hop++) {
        const struct port_info *port = fabric_port(sm->arena, route.hops[hop]);
        record->mtu = MIN(record->mtu, port->mtu);
        if (link_rate_bits_per_s(port->rate) < link_rate_bits_per_s(slowest))
            slowest = port->rate;
    }
    uint8_t rate = sa_rate_of(slowest);
    if (!record->rate || sa_compare(SA_RATE, rate, record->rate) < 0)
        record->rate = rate;
    return true;
}

/* Gives the record what the request may choose freely, and adds it if it meets the rest. */
static bool offer_path(struct sa_request *request, ib_path_rec_t record, bool may_choose)
{
    const ib_path_rec_t *wanted = request->wanted;
    __be64 given = request->components;

    if (!sa_select(request, SA_MTU, IB_PR_COMPMASK_MTUSELEC, wanted->mtu, may_choose, &record.mtu) ||
        !sa_select(request, SA_RATE, IB_PR_COMPMASK_RATESELEC, wanted->rate, may_choose, &record.rate) ||
        !sa_select(request, SA_LIFE, IB_PR_COMPMASK_PKTLIFETIMESELEC, wanted->pkt_life, may_choose,
                   &record.pkt_life))
        return false;
    record.mtu = sa_exactly(record.mtu);
    record.rate = sa_exactly(record.rate);
    record.pkt_life = sa_exactly(record.pkt_life);
    if (given & IB_PR_COMPMASK_SERVICEID)
        record.service_id = wanted->service_id;
    /* The routes hold on every lane, so any service level will do. */
    if (given & IB_PR_COMPMASK_SL && may_choose)
        ib_path_rec_set_sl(&record, ib_path_rec_sl(wanted));
    if (given & IB_PR_COMPMASK_TCLASS && may_choose)
        record.tclass = wanted->tclass;
    if (given & IB_PR_COMPMASK_FLOWLABEL && may_choose)
        record.hop_flow_raw |= htobe32(ib_path_rec_flow_lbl(wanted) << 8);
    sa_add(request, &record);
    return true;
}

static uint16_t wanted_pkey(const struct sa_request *request)
{
    return request->components & IB_PR_COMPMASK_PKEY ? be16toh(((const ib_path_rec_t *)request->wanted)->pkey)
                                                     : 0;
}

static void add_paths(struct sa_request *request, const struct path_end *from, const struct path_end *to)
{
    const ib_path_rec_t *wanted = request->wanted;
    const struct sm *sm = request->sm;
    uint16_t pkey = sa_common_pkey(sm, from->port, to->port, wanted_pkey(request));
    unsigned left = request->method == UMAD_METHOD_GET              ? 1
                    : request->components & IB_PR_COMPMASK_NUMBPATH ? MAX(ib_path_rec_num_path(wanted), 1)
                                                                    : UINT_MAX;

    /* The first paths pair each source LID with another destination LID, and so overlap the least. */
    for (unsigned i = 0; pkey && left && i < from->lid_count * to->lid_count; i++) {
        unsigned dlid = to->lid + i % to->lid_count;
        unsigned slid = from->lid + (i % to->lid_count + i / to->lid_count) % from->lid_count;
        ib_path_rec_t record = {.dgid = to->gid,
                                .sgid = from->gid,
                                .dlid = htobe16((uint16_t)dlid),
                                .slid = htobe16((uint16_t)slid),
                                .pkey = htobe16(wanted_pkey(request) ? wanted_pkey(request) : pkey),
                                .mtu = IB_MTU_LEN_4096,
                                .pkt_life = from->port == to->port ? 0 : PACKET_LIFE};
        if (!trace(sm, from->port, to->port, dlid, &record))
            continue;
        if (trace(sm, to->port, from->port, slid, &record))
            record.num_path = REVERSIBLE;
        else if (request->components & IB_PR_COMPMASK_REVERSIBLE && wanted->num_path & REVERSIBLE)
            continue;
        left -= offer_path(request, record, true);
    }
}

static void add_group_path(struct sa_request *request, const struct path_end *from,
                           const struct sm_group *group)
{
    const struct umad_sa_mcmember_record *member = &group->record;
    ib_path_rec_t record = {.sgid = from->gid,
                            .dlid = member->mlid,
                            .slid = htobe16((uint16_t)from->lid),
                            .hop_flow_raw = member->sl_flow_hop & htobe32(0x0fffffff),
                            .tclass = member->tclass,
                            .pkey = member->pkey,
                            .qos_class_sl = htobe16((uint16_t)(be32toh(member->sl_flow_hop) >> 28)),
                            .mtu = member->mtu,
                            .rate = member->rate,
                            .pkt_life = member->pkt_life};

    memcpy(&record.dgid, member->mgid, sizeof(member->mgid));
    if (find_pkey_index(request->sm->arena, from->port, be16toh(member->pkey)) >= 0)
        offer_path(request, record, false);
}

/* The ports that one end may be: the one that `gid` and `lid` name, or with neither, all. */
static uint16_t find_ends(const struct sa_request *request, const ib_gid_t *gid, const __be16 *lid,
                          GArray *ends)
{
    const struct sm *sm = request->sm;

    if (!gid && !lid) {
        for (unsigned i = 0; i < sm->end_ports->len; i++) {
            struct path_end end = end_at(sm, g_array_index(sm->end_ports, uint32_t, i));
            if (sa_can_see(request, end.port))
                g_array_append_val(ends, end);
        }
        return 0;
    }
    uint32_t port = gid ? sa_port_by_gid(request, gid->raw) : sa_port_by_lid(request, *lid);
    if (port == IB_NONE)
        return gid ? SA_STATUS(INVALID_GID) : SA_STATUS(NO_RECORDS);
    struct path_end end = end_at(sm, port);
    if (gid)
        end.gid = *gid;
    if (lid) {
        end.lid = be16toh(*lid);
        end.lid_count = 1;
    }
    if ((!lid || sa_port_by_lid(request, *lid) == port) && sa_can_see(request, port))
        g_array_append_val(ends, end);
    return 0;
}

static uint16_t add_all_paths(struct sa_request *request, GArray *sources, GArray *destinations)
{
    if ((uint64_t)sources->len * destinations->len > MAX_PAIRS)
        return SA_STATUS(NO_RESOURCES);
    for (unsigned i = 0; i < sources->len; i++)
        for (unsigned j = 0; j < destinations->len && request->reply->len <= SA_REPLY_MAX_BYTES; j++)
            add_paths(request, &g_array_index(sources, struct path_end, i),
                      &g_array_index(destinations, struct path_end, j));
    return 0;
}

static uint16_t get_paths(struct sa_request *request)
{
    const ib_path_rec_t *wanted = request->wanted;
    __be64 given = request->components;
    const ib_gid_t *dgid = given & IB_PR_COMPMASK_DGID ? &wanted->dgid : nullptr;
    const __be16 *dlid = given & IB_PR_COMPMASK_DLID ? &wanted->dlid : nullptr;
    g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct path_end));
    g_autoptr(GArray) destinations = g_array_new(false, false, sizeof(struct path_end));
    uint16_t status = find_ends(request, given & IB_PR_COMPMASK_SGID ? &wanted->sgid : nullptr,
                                given & IB_PR_COMPMASK_SLID ? &wanted->slid : nullptr, sources);

    if (status)
        return status;
    if (dgid ? !ib_gid_is_multicast(dgid) : !dlid || be16toh(*dlid) < LID_MULTICAST_FIRST) {
        status = find_ends(request, dgid, dlid, destinations);
        return status ? status : add_all_paths(request, sources, destinations);
    }
    const struct sm_group *group =
        dgid ? sm_group_find(request->sm, dgid->raw) : sm_group_at(request->sm, be16toh(*dlid));
    if (!group)
        return dgid ? SA_STATUS(INVALID_GID) : SA_STATUS(NO_RECORDS);
    struct path_end requester = end_at(request->sm, request->requester);
    if (sources->len)
        add_group_path(request, sources->len == 1 ? (struct path_end *)(void *)sources->data : &requester,
                       group);
    return 0;
}

static uint16_t get_multipaths(struct sa_request *request)
{
    static const __be64 same_components[][2] = {
        {IB_MPR_COMPMASK_FLOWLABEL, IB_PR_COMPMASK_FLOWLABEL},
        {IB_MPR_COMPMASK_TCLASS, IB_PR_COMPMASK_TCLASS},
        {IB_MPR_COMPMASK_REVERSIBLE, IB_PR_COMPMASK_REVERSIBLE},
        {IB_MPR_COMPMASK_PKEY, IB_PR_COMPMASK_PKEY},
        {IB_MPR_COMPMASK_SL, IB_PR_COMPMASK_SL},
        {IB_MPR_COMPMASK_MTUSELEC, IB_PR_COMPMASK_MTUSELEC},
        {IB_MPR_COMPMASK_MTU, IB_PR_COMPMASK_MTU},
        {IB_MPR_COMPMASK_RATESELEC, IB_PR_COMPMASK_RATESELEC},
        {IB_MPR_COMPMASK_RATE, IB_PR_COMPMASK_RATE},
        {IB_MPR_COMPMASK_PKTLIFETIMESELEC, IB_PR_COMPMASK_PKTLIFETIMESELEC},
        {IB_MPR_COMPMASK_PKTLIFETIME, IB_PR_COMPMASK_PKTLIFETIME},
    };
    const ib_multipath_rec_t *wanted = request->wanted;
    const ib_gid_t *gids = (const void *)((const char *)wanted + offsetof(ib_multipath_rec_t, gids));
    unsigned count = wanted->sgid_count + wanted->dgid_count, header_bytes = request->reply->len;
    ib_path_rec_t path = {.hop_flow_raw = wanted->hop_flow_raw,
                          .tclass = wanted->tclass,
                          .num_path = wanted->num_path,
                          .pkey = wanted->pkey,
                          .qos_class_sl = wanted->qos_class_sl,
                          .mtu = wanted->mtu,
                          .rate = wanted->rate,
                          .pkt_life = wanted->pkt_life};
    struct sa_request as_path = *request;
    g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct path_end));
    g_autoptr(GArray) destinations = g_array_new(false, false, sizeof(struct path_end));
    uint16_t status = 0;

    if (!(request->components & IB_MPR_COMPMASK_SGIDCOUNT) ||
        !(request->components & IB_MPR_COMPMASK_DGIDCOUNT))
        return SA_STATUS(INSUF_COMPS);
    if (!wanted->sgid_count || !wanted->dgid_count ||
        offsetof(ib_multipath_rec_t, gids) + count * sizeof(*gids) > request->wanted_bytes)
        return SA_STATUS(REQ_INVALID);
    as_path.wanted = &path;
    as_path.components = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(same_components); i++)
        as_path.components |= request->components & same_components[i][0] ? same_components[i][1] : 0;
    for (unsigned i = 0; i < count && !status; i++)
        status = find_ends(request, &gids[i], nullptr, i < wanted->sgid_count ? sources : destinations);
    if (!status)
        status = add_all_paths(&as_path, sources, destinations);
    /* Here NumbPath limits the total. */
    unsigned most_bytes = header_bytes + ib_multipath_rec_num_path(wanted) * sizeof(path);
    if (request->components & IB_MPR_COMPMASK_NUMBPATH && request->reply->len > most_bytes)
        g_byte_array_set_size(request->reply, most_bytes);
    return status;
}

const struct sa_kind sa_path_kinds[] = {
    {UMAD_SA_ATTR_PATH_REC, sizeof(ib_path_rec_t), .get = get_paths},
    {UMAD_SA_ATTR_MULTI_PATH_REC, sizeof(ib_path_rec_t), .get = get_multipaths},
    {},
};
