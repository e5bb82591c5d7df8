#include "emu/sm/sa.h"

#include "emu/agents/bits.h"
#include "fabric/base/bytes.h"

#include <inttypes.h>

enum {
    HEADER_BYTES = offsetof(struct umad_sa_packet, data),
    RESPONSE_TIME = 18,
    RATE_CODES = 25,
    SA_KEY = 1, /* opensm's default. */
};

/* By enum ibv_rate. */
static const uint16_t rate_100_mbps[RATE_CODES] = {0,    0,    25,  100,  300,  50,   200,  400,  600,
                                                   800,  1200, 140, 560,  1120, 1680, 250,  1000, 2000,
                                                   3000, 280,  500, 4000, 6000, 8000, 12000};

static unsigned magnitude(enum sa_quantity quantity, unsigned value)
{
    return quantity != SA_RATE ? value : value < RATE_CODES ? rate_100_mbps[value] : 0;
}

static uint8_t best_up_to(enum sa_quantity quantity, unsigned limit)
{
    uint8_t best = 0;

    for (uint8_t value = 1; value <= UMAD_SA_RATE_MTU_PKT_LIFE_MASK; value++)
        if (magnitude(quantity, value) <= limit && magnitude(quantity, value) > magnitude(quantity, best))
            best = value;
    return best;
}

uint8_t sa_rate_of(struct link_rate rate)
{
    static const uint16_t lane_100_mbps[SPEED_COUNT] = {25, 50, 100, 100, 140, 250, 500, 1000, 2000};

    return best_up_to(SA_RATE, rate.lanes * lane_100_mbps[rate.speed]);
}

int sa_compare(enum sa_quantity quantity, uint8_t one, uint8_t other)
{
    return (int)magnitude(quantity, one) - (int)magnitude(quantity, other);
}

bool sa_select(const struct sa_request *request, enum sa_quantity quantity, __be64 selector, uint8_t field,
               bool may_lower, uint8_t *value)
{
    uint8_t wanted = umad_sa_get_rate_mtu_or_life(field);
    unsigned how =
        request->components & selector ? field >> UMAD_SA_SELECTOR_SHIFT : UMAD_SA_SELECTOR_EXACTLY;

    if (!(request->components & htobe64(be64toh(selector) << 1)) || how == UMAD_SA_SELECTOR_LARGEST_AVAIL)
        return true;
    if (how == UMAD_SA_SELECTOR_GREATER_THAN)
        return sa_compare(quantity, *value, wanted) > 0;
    bool below = how == UMAD_SA_SELECTOR_LESS_THAN;
    if (may_lower && sa_compare(quantity, *value, wanted) >= 0)
        *value = below && magnitude(quantity, wanted) ? best_up_to(quantity, magnitude(quantity, wanted) - 1)
                                                      : wanted;
    if (quantity != SA_LIFE && !magnitude(quantity, *value))
        return false;
    return below ? sa_compare(quantity, *value, wanted) < 0 : *value == wanted;
}

bool sa_matches(const struct sa_request *request, const void *record, __be64 components)
{
    const uint16_t *width = request->kind->field_widths;
    unsigned offset = 0;

    for (uint64_t left = be64toh(request->components & components); left && *width; left >>= 1) {
        for (unsigned done = 0; left & 1 && done < *width; done += 8) {
            unsigned bits = MIN(8, *width - done);
            if (get_bits(record, offset + done, bits) != get_bits(request->wanted, offset + done, bits))
                return false;
        }
        offset += *width++;
    }
    return true;
}

void sa_add(struct sa_request *request, const void *record)
{
    if (request->reply->len <= SA_REPLY_MAX_BYTES)
        g_byte_array_append(request->reply, record, request->kind->record_bytes);
}

void sa_offer(struct sa_request *request, const void *record)
{
    if (sa_matches(request, record, UINT64_MAX))
        sa_add(request, record);
}

uint16_t sa_common_pkey(const struct sm *sm, uint32_t one, uint32_t other, uint16_t wanted)
{
    for (unsigned index = 0; index < PORT_PKEYS; index++) {
        uint16_t pkey = port_pkey(sm->arena, one, index);
        if (!(pkey & ~PKEY_FULL) || (wanted && (pkey ^ wanted) & ~PKEY_FULL))
            continue;
        int match = find_pkey_index(sm->arena, other, pkey);
        if (match >= 0 && (one == other || pkeys_match(pkey, port_pkey(sm->arena, other, (unsigned)match))))
            return pkey;
    }
    return 0;
}

static uint32_t if_in_subnet(const struct sa_request *request, uint32_t port)
{
    const struct sm_port *ports = request->sm->ports;

    return port != IB_NONE && ports[port].in_service && ports[port].seat == request->mad->address.port
               ? port
               : IB_NONE;
}

bool sa_can_see(const struct sa_request *request, uint32_t port)
{
    return if_in_subnet(request, port) != IB_NONE && sa_common_pkey(request->sm, request->requester, port, 0);
}

uint32_t sa_port_by_lid(const struct sa_request *request, __be16 lid)
{
    return be16toh(lid) < LID_MULTICAST_FIRST ? if_in_subnet(request, request->sm->port_by_lid[be16toh(lid)])
                                              : IB_NONE;
}

uint32_t sa_port_by_gid(const struct sa_request *request, const uint8_t gid[16])
{
    return if_in_subnet(request, fabric_find_gid(request->sm->emu->fabric, gid));
}

static uint16_t get_class_port_info(struct sa_request *request)
{
    sa_add(
        request,
        &(ib_class_port_info_t){
            UMAD_BASE_VERSION, UMAD_SA_CLASS_VERSION,
            htobe16(UMAD_SA_CAP_MASK_IS_SUBNET_OPT_REC_SUP | UMAD_SA_CAP_MASK_IS_UD_MCAST_SUP |
                    UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP | UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP),
            htobe32((UMAD_SA_CAP_MASK2_IS_FULL_PORTINFO_REC_SUP | UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP) << 5 |
                    RESPONSE_TIME),
            .redir_qkey = htobe32(UMAD_QKEY), .trap_qkey = htobe32(UMAD_QKEY)});
    return 0;
}

static const struct sa_kind *find_kind(uint16_t attribute)
{
    static const struct sa_kind general[] = {
        {UMAD_ATTR_CLASS_PORT_INFO, sizeof(ib_class_port_info_t), .get = get_class_port_info}, {}};
    static const struct sa_kind *const lists[] = {sa_path_kinds, sa_multicast_kinds, sa_inventory_kinds,
                                                  sa_registry_kinds, general};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const struct sa_kind *kind = lists[i]; kind->attribute; kind++)
            if (kind->attribute == attribute)
                return kind;
    return nullptr;
}

static uint16_t serve(struct sa_request *request)
{
    const struct sa_kind *kind = request->kind;

    if (!kind ||
        (request->method == UMAD_SA_METHOD_GET_MULTI) != (kind->attribute == UMAD_SA_ATTR_MULTI_PATH_REC))
        return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    uint16_t (*handler)(struct sa_request *) = request->method == UMAD_METHOD_SET         ? kind->set
                                               : request->method == UMAD_SA_METHOD_DELETE ? kind->remove
                                                                                          : kind->get;
    uint16_t status = handler ? handler(request) : UMAD_STATUS_ATTR_NOT_SUPPORTED;
    size_t count = (request->reply->len - HEADER_BYTES) / kind->record_bytes;
    if (status)
        return status;
    if (request->method == UMAD_METHOD_GET && count != 1)
        return count ? SA_STATUS(TOO_MANY_RECORDS) : SA_STATUS(NO_RECORDS);
    return request->reply->len > SA_REPLY_MAX_BYTES ? SA_STATUS(NO_RESOURCES) : 0;
}

static void respond(struct sa *sa, struct sa_request *request, uint16_t status)
{
    bool is_table =
        request->method == UMAD_SA_METHOD_GET_TABLE || request->method == UMAD_SA_METHOD_GET_MULTI;
    struct umad_sa_packet header;

    memcpy(&header, request->mad->data, HEADER_BYTES);
    header.mad_hdr.method =
        request->method == UMAD_METHOD_SET ? UMAD_METHOD_GET_RESP : request->method | UMAD_METHOD_RESP_MASK;
    header.mad_hdr.status = htobe16(status);
    if (request->method == UMAD_SA_METHOD_GET_MULTI)
        header.mad_hdr.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC);
    header.rmpp_hdr =
        (struct umad_rmpp_hdr){.rmpp_rtime_flags = is_table && !status ? UMAD_RMPP_FLAG_ACTIVE : 0};
    memset(header.sm_key, 0, sizeof(header.sm_key));
    header.attr_offset = htobe16(status ? 0 : request->kind->record_bytes / 8);
    /* A refusal returns what was asked. */
    if (status) {
        g_byte_array_set_size(request->reply, HEADER_BYTES);
        g_byte_array_append(request->reply, request->wanted, UMAD_LEN_SA_DATA);
    }
    memcpy(request->reply->data, &header, HEADER_BYTES);
    struct mad response = {request->mad->address, request->reply->data, request->reply->len};
    /* A repeated request need not start a long table over. */
    if (!mad_is_duplicate(&sa->agent, &response))
        mad_send(&sa->agent, &response, nullptr);
}

static void on_request(struct mad_agent *agent, const struct mad *mad)
{
    struct sa *sa = container_of(agent, struct sa, agent);
    struct sm *sm = sa->sm;
    const struct umad_sa_packet *packet = mad->data;
    uint64_t key = load_be(packet->sm_key, sizeof(packet->sm_key));

    sm_catch_up(sm);
    if (!sm_sits_at(sm, mad->address.port))
        return;
    if (key && key != SA_KEY) {
        journal_add(sm->emu->journal, JOURNAL_DROP, JOURNAL_NO_HOST, 0,
                    "the SA ignored a request with SM_Key %#" PRIx64 ": its own is %d", key, SA_KEY);
        return;
    }
    struct sa_request request = {.sm = sm,
                                 .kind = find_kind(be16toh(packet->mad_hdr.attr_id)),
                                 .mad = mad,
                                 .method = packet->mad_hdr.method,
                                 .modifier = be32toh(packet->mad_hdr.attr_mod),
                                 .components = packet->comp_mask,
                                 .wanted = packet->data,
                                 .wanted_bytes = mad->bytes - HEADER_BYTES,
                                 .trusted = key == SA_KEY};
    request.requester = sa_port_by_lid(&request, htobe16(mad->address.lid));
    if (request.requester == IB_NONE ||
        faults_strike(sm->emu->faults, FAULT_SA_OVERLOAD,
                      sm->emu->topology->nodes[fabric_port(sm->arena, request.requester)->node].host,
                      nullptr))
        return;
    g_autoptr(GByteArray) reply = g_byte_array_set_size(g_byte_array_sized_new(MAD_BYTES), HEADER_BYTES);
    request.reply = reply;
    respond(sa, &request, serve(&request));
}

struct sa *sa_new(struct sm *sm)
{
    static struct fault_handler by_occasion;
    struct sa *sa = g_new0(struct sa, 1);

    sa->sm = sm;
    sa->agent = (struct mad_agent){.port = MAD_ANY_END_PORT,
                                   .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                   .class_version = UMAD_SA_CLASS_VERSION,
                                   .methods = {1 << UMAD_METHOD_GET | 1 << UMAD_METHOD_SET |
                                               1 << UMAD_SA_METHOD_GET_TABLE | 1 << UMAD_SA_METHOD_GET_MULTI |
                                               1 << UMAD_SA_METHOD_DELETE},
                                   .rmpp = true,
                                   .receive = on_request};
    mad_register(sm->emu, &sa->agent);
    sa_registry_init(sa);
    faults_handle(sm->emu->faults, FAULT_SA_OVERLOAD, &by_occasion);
    return sa;
}

void sa_free(struct sa *sa)
{
    mad_unregister(&sa->agent);
    sa_registry_clear(sa);
    g_free(sa);
}
