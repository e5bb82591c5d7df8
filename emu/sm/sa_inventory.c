/* The records that describe nodes, ports and tables. Each wraps an attribute that the node's agent has. */
#include "emu/sm/sa.h"

/* Every one of these records starts with a LID. */
#define COMPONENT_LID IB_NR_COMPMASK_LID

static uint16_t get_by_port(struct sa_request *request)
{
    GArray *ports = request->sm->end_ports;

    /* Who is in which partition is a secret (IBA C15-0.2.2). */
    if (request->kind->attribute == UMAD_SA_ATTR_PKEY_TABLE_REC && !request->trusted)
        return SA_STATUS(REQ_INVALID);
    if (request->components & COMPONENT_LID) {
        uint32_t port = sa_port_by_lid(request, *(const __be16 *)request->wanted);
        /* Any of a port's LIDs names it, though its records have only the first. */
        request->components &= ~COMPONENT_LID;
        if (sa_can_see(request, port))
            request->kind->list(request, port);
        return 0;
    }
    for (unsigned i = 0; i < ports->len && request->reply->len <= SA_REPLY_MAX_BYTES; i++)
        if (sa_can_see(request, g_array_index(ports, uint32_t, i)))
            request->kind->list(request, g_array_index(ports, uint32_t, i));
    return 0;
}

/* An end port, with what its records need. */
struct subject {
    const struct arena *arena;
    uint32_t port;
    const struct node_info *node;
    __be16 lid;
    unsigned first_number, last_number; /* The ports that go by this LID: all of a switch's. */
};

static struct subject subject_of(const struct sa_request *request, uint32_t index)
{
    const struct arena *arena = request->sm->arena;
    const struct port_info *port = fabric_port(arena, index);
    const struct node_info *node = fabric_node(arena, port->node);

    return (struct subject){arena,        index,
                            node,         htobe16(port->lid),
                            port->number, node->is_switch ? node->port_count : port->number};
}

static bool fetch(const struct subject *subject, uint16_t attribute, uint32_t modifier, void *into,
                  size_t bytes)
{
    uint64_t data[UMAD_LEN_SMP_DATA / sizeof(uint64_t)];
    uint16_t status = sma_get(subject->arena, subject->port, attribute, modifier, data);

    memcpy(into, data, bytes);
    return status == UMAD_STATUS_SUCCESS;
}

#define FETCH(subject, attribute, modifier, member)                                                          \
    fetch(&(subject), UMAD_SM_ATTR_##attribute, modifier, &(member), sizeof(member))

static void list_nodes(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    ib_node_record_t record = {subject.lid};

    FETCH(subject, NODE_INFO, 0, record.node_info);
    FETCH(subject, NODE_DESC, 0, record.node_desc);
    sa_offer(request, &record);
}

static void list_ports(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    __be32 capabilities = ((const ib_portinfo_record_t *)request->wanted)->port_info.capability_mask;
    /* The modifier's top bit asks for ports that have at least these capabilities. */
    __be64 loosely = request->modifier >> 31 ? request->components & IB_PIR_COMPMASK_CAPMASK : 0;

    for (unsigned number = subject.first_number; number <= subject.last_number; number++) {
        ib_portinfo_record_t record = {subject.lid, (uint8_t)number};
        FETCH(subject, PORT_INFO, number, record.port_info);
        if (!request->trusted)
            record.port_info.m_key = 0;
        if ((!loosely || (record.port_info.capability_mask & capabilities) == capabilities) &&
            sa_matches(request, &record, ~(loosely | IB_PIR_COMPMASK_OPTIONS)))
            sa_add(request, &record);
    }
}

static void list_sl_to_vl(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    unsigned last_input = subject.node->is_switch ? subject.last_number : 0;

    for (unsigned output = subject.first_number; output <= subject.last_number; output++) {
        for (unsigned input = 0; input <= last_input; input++) {
            ib_slvl_table_record_t record = {subject.lid, (uint8_t)input, (uint8_t)output};
            FETCH(subject, SLVL_TABLE, input << 8 | output, record.slvl_tbl);
            sa_offer(request, &record);
        }
    }
}

static void list_switches(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    ib_switch_info_record_t record = {subject.lid};

    if (FETCH(subject, SWITCH_INFO, 0, record.switch_info))
        sa_offer(request, &record);
}

static void list_linear_tables(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);

    for (unsigned block = 0; block <= subject.node->switch_info.linear_top / LINEAR_BLOCK_LIDS; block++) {
        ib_lft_record_t record = {subject.lid, htobe16((uint16_t)block)};
        if (FETCH(subject, LINEAR_FT, block, record.lft))
            sa_offer(request, &record);
    }
}

static void list_multicast_tables(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);

    for (unsigned block = 0; block * MULTICAST_BLOCK_LIDS < request->sm->groups->len; block++) {
        for (unsigned position = 0; position <= subject.last_number / 16; position++) {
            ib_mft_record_t record = {subject.lid, htobe16((uint16_t)(position << 12 | block))};
            if (FETCH(subject, MCAST_FT, position << IB_MCAST_POSITION_SHIFT | block, record.mft))
                sa_offer(request, &record);
        }
    }
}

static void list_managers(struct sa_request *request, uint32_t port)
{
    if (port == request->mad->address.port)
        sa_offer(request,
                 &(ib_sminfo_record_t){subject_of(request, port).lid, .sm_info = sm_info(request->sm, port)});
}

static void list_links(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    __be16 wanted_lid = ((const ib_link_record_t *)request->wanted)->to_lid;

    for (unsigned number = subject.first_number; number <= subject.last_number; number++) {
        const struct port_info *near = fabric_port(subject.arena, subject.node->first_port + number);
        if (near->peer == IB_NONE || near->state == PORT_DOWN)
            continue;
        uint32_t far = end_port_of(subject.arena, near->peer);
        ib_link_record_t record = {subject.lid, (uint8_t)number,
                                   fabric_port(subject.arena, near->peer)->number,
                                   htobe16(fabric_port(subject.arena, far)->lid)};
        if ((!(request->components & IB_LR_COMPMASK_TO_LID) || sa_port_by_lid(request, wanted_lid) == far) &&
            sa_matches(request, &record, ~IB_LR_COMPMASK_TO_LID) && sa_can_see(request, far))
            sa_add(request, &record);
    }
}

static void list_guids(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);
    ib_guidinfo_record_t record = {subject.lid};

    FETCH(subject, GUID_INFO, 0, record.guid_info);
    sa_offer(request, &record);
}

static void list_pkeys(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);

    for (unsigned number = subject.first_number; number <= subject.last_number; number++) {
        ib_pkey_table_record_t record = {subject.lid, 0, (uint8_t)number};
        for (uint16_t block = 0; FETCH(subject, PKEY_TABLE, number << 16 | block, record.pkey_tbl); block++) {
            record.block_num = htobe16(block);
            sa_offer(request, &record);
        }
    }
}

static void list_vl_arbitration(struct sa_request *request, uint32_t port)
{
    struct subject subject = subject_of(request, port);

    for (unsigned number = subject.first_number; number <= subject.last_number; number++) {
        for (unsigned block = VL_ARBITRATION_LOW_BLOCK; block <= VL_ARBITRATION_HIGH_BLOCK; block++) {
            ib_vl_arb_table_record_t record = {subject.lid, (uint8_t)number, (uint8_t)block};
            if (FETCH(subject, VL_ARB_TABLE, block << 16 | number, record.vl_arb_tbl))
                sa_offer(request, &record);
        }
    }
}

#define KIND(attribute, type, lister, ...)                                                                   \
    {UMAD_SA_ATTR_##attribute, sizeof(type), FIELD_WIDTHS(__VA_ARGS__), get_by_port, .list = (lister)}

const struct sa_kind sa_inventory_kinds[] = {
    KIND(NODE_REC, ib_node_record_t, list_nodes, 16, 16, 8, 8, 8, 8, 64, 64, 64, 16, 16, 32, 8, 24, 512),
    KIND(PORT_INFO_REC, ib_portinfo_record_t, list_ports, 16, 8, 8, 64, 64, 16, 16, 32, 16, 16, 8, 8, 8, 8, 4,
         4, 4, 4, 2, 3, 3, 4, 4, 4, 4, 4, 4, 8, 8, 8, 4, 4, 3, 5, 4, 1, 1, 1, 1, 16, 16, 16, 8, 1, 2, 5, 3, 5,
         4, 4, 16, 8, 24, 16, 4, 4, 3, 5),
    KIND(SLVL_REC, ib_slvl_table_record_t, list_sl_to_vl, 16, 8, 8, 32, 64),
    KIND(SWITCH_INFO_REC, ib_switch_info_record_t, list_switches, 16, 16, 16, 16, 16, 16, 8, 8, 8, 5, 1, 2,
         16, 16, 1, 1, 1, 1, 1),
    KIND(LINEAR_FT_REC, ib_lft_record_t, list_linear_tables, 16, 16, 32, 512),
    KIND(MCAST_FT_REC, ib_mft_record_t, list_multicast_tables, 16, 4, 3, 9, 32, 512),
    KIND(SM_INFO_REC, ib_sminfo_record_t, list_managers, 16, 16, 64, 64, 32, 4, 4),
    KIND(LINK_REC, ib_link_record_t, list_links, 16, 8, 8, 16),
    KIND(GUID_INFO_REC, ib_guidinfo_record_t, list_guids, 16, 8, 8, 32, 64, 64, 64, 64, 64, 64, 64, 64),
    KIND(PKEY_TABLE_REC, ib_pkey_table_record_t, list_pkeys, 16, 16, 8, 24, 512),
    KIND(VL_ARB_REC, ib_vl_arb_table_record_t, list_vl_arbitration, 16, 8, 8, 32, 512),
    {},
};
