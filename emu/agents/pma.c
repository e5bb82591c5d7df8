/* The performance management agent. A counter that two attributes show is one counter: either resets it. */
#include "emu/agents/agents_private.h"
#include "emu/agents/bits.h"

enum {
    ATTR_PORT_COUNTERS = 0x12,
    ATTR_RCV_ERROR_DETAILS = 0x15,
    ATTR_XMIT_DISCARD_DETAILS = 0x16,
    ATTR_PORT_COUNTERS_EXTENDED = 0x1d,
    ALL_PORTS = 0xff,
    RESPONSE_TIME = 18,
};

struct counter_field {
    uint8_t counter;
    uint8_t select_bit; /* In CounterSelect; from 16 on, in CounterSelect2. */
    uint16_t offset;
    uint8_t width; /* 0 ends a table. */
};

#define FIELD(type, member) 8 * offsetof(type, member), 8 * sizeof(((type *)0)->member)
#define BASIC(member) FIELD(ib_port_counters_t, member)
#define EXTENDED(member) FIELD(ib_port_counters_ext_t, member)
#define NIBBLES (8 * offsetof(ib_port_counters_t, link_int_buffer_overrun))

static const struct counter_field basic_fields[] = {
    {COUNTER_SYMBOL_ERRORS, 0, BASIC(symbol_err_cnt)},
    {COUNTER_LINK_ERROR_RECOVERIES, 1, BASIC(link_err_recover)},
    {COUNTER_LINK_DOWNED, 2, BASIC(link_downed)},
    {COUNTER_RCV_ERRORS, 3, BASIC(rcv_err)},
    {COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, 4, BASIC(rcv_rem_phys_err)},
    {COUNTER_RCV_SWITCH_RELAY_ERRORS, 5, BASIC(rcv_switch_relay_err)},
    {COUNTER_XMIT_DISCARDS, 6, BASIC(xmit_discards)},
    {COUNTER_XMIT_CONSTRAINT_ERRORS, 7, BASIC(xmit_constraint_err)},
    {COUNTER_RCV_CONSTRAINT_ERRORS, 8, BASIC(rcv_constraint_err)},
    {COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, 9, NIBBLES, 4},
    {COUNTER_BUFFER_OVERRUNS, 10, NIBBLES + 4, 4},
    {COUNTER_VL15_DROPPED, 11, BASIC(vl15_dropped)},
    {COUNTER_XMIT_BYTES, 12, BASIC(xmit_data)},
    {COUNTER_RCV_BYTES, 13, BASIC(rcv_data)},
    {COUNTER_XMIT_PACKETS, 14, BASIC(xmit_pkts)},
    {COUNTER_RCV_PACKETS, 15, BASIC(rcv_pkts)},
    {COUNTER_XMIT_WAIT, 16, BASIC(xmit_wait)},
    {},
};

static const struct counter_field extended_fields[] = {
    {COUNTER_XMIT_BYTES, 0, EXTENDED(xmit_data)},
    {COUNTER_RCV_BYTES, 1, EXTENDED(rcv_data)},
    {COUNTER_XMIT_PACKETS, 2, EXTENDED(xmit_pkts)},
    {COUNTER_RCV_PACKETS, 3, EXTENDED(rcv_pkts)},
    {COUNTER_XMIT_UNICAST, 4, EXTENDED(unicast_xmit_pkts)},
    {COUNTER_RCV_UNICAST, 5, EXTENDED(unicast_rcv_pkts)},
    {COUNTER_XMIT_MULTICAST, 6, EXTENDED(multicast_xmit_pkts)},
    {COUNTER_RCV_MULTICAST, 7, EXTENDED(multicast_rcv_pkts)},
    {COUNTER_SYMBOL_ERRORS, 16, EXTENDED(symbol_err_cnt)},
    {COUNTER_LINK_ERROR_RECOVERIES, 17, EXTENDED(link_err_recover)},
    {COUNTER_LINK_DOWNED, 18, EXTENDED(link_downed)},
    {COUNTER_RCV_ERRORS, 19, EXTENDED(rcv_err)},
    {COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, 20, EXTENDED(rcv_rem_phys_err)},
    {COUNTER_RCV_SWITCH_RELAY_ERRORS, 21, EXTENDED(rcv_switch_relay_err)},
    {COUNTER_XMIT_DISCARDS, 22, EXTENDED(xmit_discards)},
    {COUNTER_XMIT_CONSTRAINT_ERRORS, 23, EXTENDED(xmit_constraint_err)},
    {COUNTER_RCV_CONSTRAINT_ERRORS, 24, EXTENDED(rcv_constraint_err)},
    {COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, 25, EXTENDED(link_integrity_err)},
    {COUNTER_BUFFER_OVERRUNS, 26, EXTENDED(buffer_overrun)},
    {COUNTER_VL15_DROPPED, 27, EXTENDED(vl15_dropped)},
    {COUNTER_XMIT_WAIT, 28, EXTENDED(xmit_wait)},
    {},
};

/* No public header has these two layouts; the offsets are those of libibmad's field table. */
static const struct counter_field rcv_detail_fields[] = {
    {COUNTER_RCV_ERRORS, 0, 32, 16},              /* PortLocalPhysicalErrors */
    {COUNTER_RCV_SWITCH_RELAY_ERRORS, 3, 80, 16}, /* PortDLIDMappingErrors */
    {},
};

static const struct counter_field discard_detail_fields[] = {
    {COUNTER_INACTIVE_DISCARDS, 0, 32, 16},
    {COUNTER_MTU_DISCARDS, 1, 48, 16},
    {COUNTER_HOQ_DISCARDS, 3, 80, 16},
    {},
};

static uint64_t selected_counters(const struct counter_field *fields, const void *data)
{
    const ib_port_counters_t *basic = data;
    const ib_port_counters_ext_t *extended = data;
    uint64_t more = fields == basic_fields      ? basic->counter_select2
                    : fields == extended_fields ? be32toh(extended->counter_select2)
                                                : 0;

    return more << 16 | be16toh(basic->counter_select);
}

static uint16_t serve_counters(struct emu *emu, uint32_t end_port, const struct counter_field *fields,
                               ib_perfmgt_mad_t *mad)
{
    const struct node_info *node = fabric_node(&emu->arena, fabric_port(&emu->arena, end_port)->node);
    const ib_port_counters_t asked = *(const ib_port_counters_t *)mad->data;
    uint64_t reset = mad->header.method == UMAD_METHOD_SET ? selected_counters(fields, mad->data) : 0;
    uint32_t first = asked.port_select ? node->first_port + asked.port_select : end_port, last = first;

    if (asked.port_select == ALL_PORTS) {
        first = node->first_port + 1;
        last = node->first_port + node->port_count;
    } else if (asked.port_select > node->port_count) {
        return UMAD_STATUS_INVALID_ATTR_VALUE;
    }
    fabric_settle_counters(emu->fabric);
    memset(mad->data, 0, sizeof(mad->data));
    memcpy(mad->data, &asked, offsetof(ib_port_counters_t, symbol_err_cnt));
    for (const struct counter_field *field = fields; field->width; field++) {
        uint64_t sum = 0;
        for (uint32_t port = first; port <= last; port++) {
            uint64_t *counter = &port_counters(&emu->arena, port)[field->counter];
            if (reset >> field->select_bit & 1)
                *counter = 0;
            sum += *counter;
        }
        if (field->counter == COUNTER_XMIT_BYTES || field->counter == COUNTER_RCV_BYTES)
            sum /= 4;
        put_bits(mad->data, field->offset, field->width, MIN(sum, UINT64_MAX >> (64 - field->width)));
    }
    return UMAD_STATUS_SUCCESS;
}

static uint16_t serve(struct emu *emu, uint32_t end_port, ib_perfmgt_mad_t *mad)
{
    if (mad->header.class_ver != 1)
        return UMAD_STATUS_BAD_VERSION;
    switch (be16toh(mad->header.attr_id)) {
    case UMAD_ATTR_CLASS_PORT_INFO:
        memset(mad->data, 0, sizeof(mad->data));
        *(ib_class_port_info_t *)mad->data = (ib_class_port_info_t){
            UMAD_BASE_VERSION, 1, IB_PM_ALL_PORT_SELECT | IB_PM_EXT_WIDTH_SUPPORTED | IB_PM_PC_XMIT_WAIT_SUP,
            htobe32(be32toh(IB_PM_IS_ADDL_PORT_CTRS_EXT_SUP) << 5 | RESPONSE_TIME)};
        return UMAD_STATUS_SUCCESS;
    case ATTR_PORT_COUNTERS:
        return serve_counters(emu, end_port, basic_fields, mad);
    case ATTR_PORT_COUNTERS_EXTENDED:
        return serve_counters(emu, end_port, extended_fields, mad);
    case ATTR_RCV_ERROR_DETAILS:
        return serve_counters(emu, end_port, rcv_detail_fields, mad);
    case ATTR_XMIT_DISCARD_DETAILS:
        return serve_counters(emu, end_port, discard_detail_fields, mad);
    default:
        return UMAD_STATUS_ATTR_NOT_SUPPORTED;
    }
}

void pma_handle(struct agents *agents, uint32_t end_port, ib_perfmgt_mad_t *mad)
{
    mad_make_response((void *)mad, serve(agents->emu, end_port, mad));
}
