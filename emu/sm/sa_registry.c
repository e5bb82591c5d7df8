/* What programs leave with the SA: service records, and subscriptions to traps. */
#include "emu/sm/sa.h"

enum {
    MAX_ENTRIES = 1 << 16, /* Of either kind. */
    REPORT_RETRIES = 3,
    ANY_16 = 0xffff,
    ANY_24 = 0xffffff,
};
#define REPORT_TIMEOUT_NS (500 * NS_PER_MS)
#define LEASE_FOR_EVER UINT32_MAX
#define SERVICE_IDENTITY (IB_SR_COMPMASK_SID | IB_SR_COMPMASK_SGID | IB_SR_COMPMASK_SPKEY)

struct service_entry {
    ib_service_record_t record;
    uint64_t end_ns;
};

struct subscription {
    ib_inform_info_record_t record;
    struct mad_address address;
};

struct report {
    struct mad_request request;
    struct sa *sa;
    GList link;
};

/* Drops the services whose leases have run out, and brings the others' up to date. */
static GArray *current_services(const struct sa_request *request)
{
    GArray *services = request->sm->sa->services;
    uint64_t now_ns = clock_now_ns(request->sm->emu->clock);

    for (unsigned i = services->len; i--;) {
        struct service_entry *entry = &g_array_index(services, struct service_entry, i);
        if (entry->end_ns <= now_ns)
            g_array_remove_index(services, i);
        else if (entry->end_ns != CLOCK_NEVER)
            entry->record.service_lease =
                htobe32((uint32_t)((entry->end_ns - now_ns + NS_PER_S - 1) / NS_PER_S));
    }
    return services;
}

static void add_service(struct sa_request *request, ib_service_record_t record)
{
    if (!request->trusted)
        memset(record.service_key, 0, sizeof(record.service_key));
    sa_add(request, &record);
}

static bool may_use(const struct sa_request *request, const ib_service_record_t *record)
{
    return !record->service_pkey ||
           find_pkey_index(request->sm->arena, request->requester, be16toh(record->service_pkey)) >= 0;
}

static uint16_t get_services(struct sa_request *request)
{
    GArray *services = current_services(request);

    for (unsigned i = 0; i < services->len; i++) {
        const ib_service_record_t *record = &g_array_index(services, struct service_entry, i).record;
        if (sa_matches(request, record, ~IB_SR_COMPMASK_SLEASE) && may_use(request, record))
            add_service(request, *record);
    }
    return 0;
}

static uint16_t set_service(struct sa_request *request)
{
    const __be64 needed = IB_SR_COMPMASK_SID | IB_SR_COMPMASK_SGID;
    struct service_entry entry = {*(const ib_service_record_t *)request->wanted, CLOCK_NEVER};
    GArray *services = current_services(request);
    unsigned place = 0;

    if ((request->components & needed) != needed)
        return SA_STATUS(INSUF_COMPS);
    if (!may_use(request, &entry.record))
        return SA_STATUS(REQ_INVALID);
    if (!(request->components & IB_SR_COMPMASK_SLEASE))
        entry.record.service_lease = LEASE_FOR_EVER;
    if (entry.record.service_lease != LEASE_FOR_EVER)
        entry.end_ns = clock_now_ns(request->sm->emu->clock) + be32toh(entry.record.service_lease) * NS_PER_S;
    while (
        place < services->len &&
        !sa_matches(request, &g_array_index(services, struct service_entry, place).record, SERVICE_IDENTITY))
        place++;
    if (place == MAX_ENTRIES)
        return SA_STATUS(NO_RESOURCES);
    g_array_set_size(services, MAX(services->len, place + 1));
    g_array_index(services, struct service_entry, place) = entry;
    add_service(request, entry.record);
    return 0;
}

static uint16_t remove_service(struct sa_request *request)
{
    GArray *services = current_services(request);

    for (unsigned i = 0; i < services->len; i++) {
        const ib_service_record_t *record = &g_array_index(services, struct service_entry, i).record;
        if (sa_matches(request, record, ~IB_SR_COMPMASK_SLEASE) && may_use(request, record)) {
            add_service(request, *record);
            g_array_remove_index(services, i);
            return 0;
        }
    }
    return SA_STATUS(NO_RECORDS);
}

static bool same_subscription(const struct subscription *one, const struct subscription *other)
{
    return memcmp(&one->record.subscriber_gid, &other->record.subscriber_gid, sizeof(ib_gid_t)) == 0 &&
           memcmp(&one->record.inform_info, &other->record.inform_info, sizeof(ib_inform_info_t)) == 0;
}

static uint16_t subscribe(struct sa_request *request)
{
    const ib_inform_info_t *wanted = request->wanted;
    GArray *subscriptions = request->sm->sa->subscriptions;
    struct subscription entry = {{.inform_info = *wanted}, request->mad->address};
    unsigned place, next_enum = 0;

    if (wanted->subscribe > 1 || wanted->is_generic > 1)
        return SA_STATUS(REQ_INVALID);
    port_gid(request->sm->arena, request->requester, 0, entry.record.subscriber_gid.raw);
    entry.record.inform_info.subscribe = 1;
    ib_inform_info_set_qpn(&entry.record.inform_info, htobe32(entry.address.qpn));
    for (place = 0; place < subscriptions->len; place++) {
        const struct subscription *known = &g_array_index(subscriptions, struct subscription, place);
        if (same_subscription(known, &entry))
            break;
        if (known->address.lid == entry.address.lid)
            next_enum = MAX(next_enum, be16toh(known->record.subscriber_enum) + 1U);
    }
    if (place == subscriptions->len && (!wanted->subscribe || place == MAX_ENTRIES))
        return wanted->subscribe ? SA_STATUS(NO_RESOURCES) : SA_STATUS(REQ_INVALID);
    entry.record.subscriber_enum = htobe16((uint16_t)next_enum);
    if (!wanted->subscribe)
        g_array_remove_index(subscriptions, place);
    else if (place == subscriptions->len)
        g_array_append_val(subscriptions, entry);
    sa_add(request, wanted);
    return 0;
}

static uint16_t get_subscriptions(struct sa_request *request)
{
    GArray *subscriptions = request->sm->sa->subscriptions;

    for (unsigned i = 0; i < subscriptions->len; i++) {
        ib_inform_info_record_t record = g_array_index(subscriptions, struct subscription, i).record;
        if (!request->trusted)
            ib_inform_info_set_qpn(&record.inform_info, 0);
        if (sa_can_see(request, sa_port_by_gid(request, record.subscriber_gid.raw)))
            sa_offer(request, &record);
    }
    return 0;
}

static bool is_wanted(const ib_inform_info_t *wanted, const ib_mad_notice_attr_t *notice)
{
    static const ib_gid_t any_gid;
    unsigned lid = be16toh(notice->issuer_lid), first = be16toh(wanted->lid_range_begin);
    __be32 producer = ib_inform_info_get_prod_type(wanted);
    bool issuer_fits =
        memcmp(&wanted->gid, &any_gid, sizeof(any_gid)) != 0
            ? memcmp(&wanted->gid, &notice->issuer_gid, sizeof(any_gid)) == 0
            : first == ANY_16 || (lid >= first && lid <= MAX(first, be16toh(wanted->lid_range_end)));

    return issuer_fits && wanted->is_generic == (ib_notice_is_generic(notice) != 0) &&
           (wanted->trap_type == ANY_16 || be16toh(wanted->trap_type) == ib_notice_get_type(notice)) &&
           (wanted->g_or_v.generic.trap_num == ANY_16 ||
            wanted->g_or_v.generic.trap_num == notice->g_or_v.generic.trap_num) &&
           (be32toh(producer) == ANY_24 || producer == ib_notice_get_prod_type(notice));
}

static void on_report_done(struct mad_request *request, const struct mad *response)
{
    struct report *report = container_of(request, struct report, request);

    g_queue_unlink(&report->sa->reports, &report->link);
    g_free(report);
}

static void send_report(struct sa *sa, const struct mad_address *address, const ib_mad_notice_attr_t *notice)
{
    struct umad_sa_packet packet = {{UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
                                     UMAD_METHOD_REPORT, .tid = mad_new_tid(&sa->agent),
                                     .attr_id = htobe16(UMAD_ATTR_NOTICE)}};
    struct report *report = g_new(struct report, 1);

    *report = (struct report){{REPORT_TIMEOUT_NS, REPORT_RETRIES, on_report_done}, sa, {report}};
    g_queue_push_tail_link(&sa->reports, &report->link);
    memcpy(packet.data, notice, sizeof(*notice));
    if (mad_send(&sa->agent, &(struct mad){*address, &packet, sizeof(packet)}, &report->request))
        on_report_done(&report->request, nullptr);
}

/* Without `issuer_known`, the manager itself is the issuer. */
static void report_to_all(struct sa *sa, ib_mad_notice_attr_t notice, bool issuer_known)
{
    const struct sm *sm = sa->sm;

    for (unsigned i = 0; i < sa->subscriptions->len; i++) {
        const struct subscription *entry = &g_array_index(sa->subscriptions, struct subscription, i);
        if (!issuer_known) {
            notice.issuer_lid = htobe16(sm->ports[entry->address.port].lid);
            port_gid(sm->arena, entry->address.port, 0, notice.issuer_gid.raw);
        }
        if (sm_sits_at(sm, entry->address.port) && is_wanted(&entry->record.inform_info, &notice))
            send_report(sa, &entry->address, &notice);
    }
}

void sa_report(struct sa *sa, const ib_mad_notice_attr_t *notice)
{
    report_to_all(sa, *notice, true);
}

void sa_announce(struct sa *sa, uint16_t trap, const uint8_t gid[16])
{
    ib_mad_notice_attr_t notice = {0x80 | IB_NOTICE_TYPE_SUBN_MGMT, .g_or_v.generic.trap_num = htobe16(trap)};

    /* A port that leaves the subnet loses its subscriptions. */
    for (unsigned i = sa->subscriptions->len; trap == UMAD_SM_GID_OUT_OF_SERVICE_TRAP && i--;)
        if (memcmp(&g_array_index(sa->subscriptions, struct subscription, i).record.subscriber_gid, gid,
                   16) == 0)
            g_array_remove_index(sa->subscriptions, i);
    ib_notice_set_prod_type(&notice, IB_NOTICE_PRODUCER_TYPE_CLASS_MGR);
    memcpy(&notice.data_details.ntc_64_67.gid, gid, sizeof(ib_gid_t));
    report_to_all(sa, notice, false);
}

void sa_registry_init(struct sa *sa)
{
    sa->services = g_array_new(false, false, sizeof(struct service_entry));
    sa->subscriptions = g_array_new(false, false, sizeof(struct subscription));
}

void sa_registry_clear(struct sa *sa)
{
    for (GList *link; (link = g_queue_pop_head_link(&sa->reports));)
        g_free(link->data);
    g_array_unref(sa->services);
    g_array_unref(sa->subscriptions);
}

#define EIGHT(width) width, width, width, width, width, width, width, width

const struct sa_kind sa_registry_kinds[] = {
    {UMAD_SA_ATTR_SERVICE_REC, sizeof(ib_service_record_t),
     FIELD_WIDTHS(64, 128, 16, 16, 32, 128, 512, EIGHT(8), EIGHT(8), EIGHT(16), 32, 32, 32, 32, 64, 64),
     get_services, set_service, remove_service},
    {UMAD_ATTR_INFORM_INFO, (sizeof(ib_inform_info_t) + 7) / 8 * 8, .set = subscribe},
    {UMAD_SA_ATTR_INFORM_INFO_REC, sizeof(ib_inform_info_record_t),
     FIELD_WIDTHS(128, 16, 48, 128, 16, 16, 16, 8, 8, 16, 16, 24, 3, 5, 8, 24), get_subscriptions},
    {},
};
