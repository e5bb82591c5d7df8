/* The attributes that can change, in the formats of Linux's drivers/infiniband/core/sysfs.c. */
#include "emu/kernel/sysfs.h"
#include "emu/kernel/sysfs_private.h"

#include <inttypes.h>

static const struct port_info *port_of(const struct attribute *attribute)
{
    return fabric_port(&attribute->emu->arena, attribute->port);
}

static const struct node_info *node_of(const struct attribute *attribute)
{
    return fabric_node(&attribute->emu->arena, port_of(attribute)->node);
}

static bool is_roce(const struct attribute *attribute)
{
    return attribute->emu->options.fabric.roce;
}

static char *format_guid(uint64_t guid)
{
    return g_strdup_printf("%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48), (uint16_t)(guid >> 32),
                           (uint16_t)(guid >> 16), (uint16_t)guid);
}

static char *show_node_guid(const struct attribute *attribute)
{
    return format_guid(node_of(attribute)->guid);
}

static char *show_system_guid(const struct attribute *attribute)
{
    return format_guid(node_of(attribute)->system_guid);
}

static char *show_description(const struct attribute *attribute)
{
    return g_strndup(node_of(attribute)->description, sizeof(node_of(attribute)->description));
}

const struct attribute_kind adapter_attributes[] = {
    {"node_guid", show_node_guid},
    {"sys_image_guid", show_system_guid},
    {"node_desc", show_description},
    {nullptr},
};

static char *show_state(const struct attribute *attribute)
{
    static const char *const names[] = {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"};
    uint8_t state = port_of(attribute)->state;

    return g_strdup_printf("%u: %s", state, state < G_N_ELEMENTS(names) ? names[state] : "UNKNOWN");
}

static char *show_phys_state(const struct attribute *attribute)
{
    static const char *const names[] = {
        "<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp"};
    uint8_t state = port_of(attribute)->phys_state;

    return g_strdup_printf("%u: %s", state, names[state < G_N_ELEMENTS(names) ? state : 0]);
}

/* The speed's round figure, not what the link carries. */
static unsigned nominal_mbit_per_s(struct link_rate rate)
{
    static const unsigned lane[SPEED_COUNT] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000, 200000};

    return lane[rate.speed] * rate.lanes;
}

static char *show_rate(const struct attribute *attribute)
{
    struct link_rate rate = port_of(attribute)->rate;
    unsigned mbit_per_s = nominal_mbit_per_s(rate);

    return g_strdup_printf("%u%s Gb/sec (%uX %s)", mbit_per_s / 1000, mbit_per_s % 1000 ? ".5" : "",
                           rate.lanes, link_speed_name(rate.speed));
}

static char *show_lid(const struct attribute *attribute)
{
    return g_strdup_printf("0x%x", is_roce(attribute) ? 0 : port_of(attribute)->lid);
}

static char *show_lmc(const struct attribute *attribute)
{
    return g_strdup_printf("%u", port_of(attribute)->lmc);
}

static char *show_sm_lid(const struct attribute *attribute)
{
    return g_strdup_printf("0x%x", port_of(attribute)->sm_lid);
}

static char *show_sm_sl(const struct attribute *attribute)
{
    return g_strdup_printf("%u", port_of(attribute)->sm_sl);
}

static char *show_capabilities(const struct attribute *attribute)
{
    return g_strdup_printf("0x%08x", port_of(attribute)->capabilities);
}

static char *show_link_layer(const struct attribute *attribute)
{
    return g_strdup(is_roce(attribute) ? "Ethernet" : "InfiniBand");
}

const struct attribute_kind port_attributes[] = {
    {"state", show_state},
    {"phys_state", show_phys_state},
    {"rate", show_rate},
    {"lid", show_lid},
    {"lid_mask_count", show_lmc},
    {"sm_lid", show_sm_lid},
    {"sm_sl", show_sm_sl},
    {"cap_mask", show_capabilities},
    {"link_layer", show_link_layer},
    {nullptr},
};

char *show_gid(const struct attribute *attribute)
{
    GString *text = g_string_new(nullptr);
    uint8_t gid[16];

    port_gid(&attribute->emu->arena, attribute->port, attribute->index, gid);
    for (size_t i = 0; i < sizeof(gid); i += 2)
        g_string_append_printf(text, "%s%02x%02x", i ? ":" : "", gid[i], gid[i + 1]);
    return g_string_free(text, false);
}

static bool has_gid(const struct attribute *attribute)
{
    static const uint8_t empty[16];
    uint8_t gid[16];

    port_gid(&attribute->emu->arena, attribute->port, attribute->index, gid);
    return memcmp(gid, empty, sizeof(gid)) != 0;
}

char *show_gid_type(const struct attribute *attribute)
{
    return has_gid(attribute) ? g_strdup(is_roce(attribute) ? "RoCE v2" : "IB/RoCE v1") : nullptr;
}

char *show_gid_netdev(const struct attribute *attribute)
{
    const struct emu *emu = attribute->emu;
    const struct host_interface *interface = host_interface_by_port(
        hosts_table(emu->hosts), emu->topology->nodes[port_of(attribute)->node].host, attribute->port);

    return is_roce(attribute) && has_gid(attribute) && interface ? g_strdup_printf("ib%u", interface->number)
                                                                 : nullptr;
}

char *show_pkey(const struct attribute *attribute)
{
    return g_strdup_printf("0x%04x", port_pkey(&attribute->emu->arena, attribute->port, attribute->index));
}

/* A counter's index also holds the width of its field, at whose top it sticks. */
#define COUNTER(name, counter, bits) {name, show_counter, (bits) * PORT_COUNTERS + (counter)}

static uint64_t read_counter(const struct arena *arena, uint32_t port, unsigned index)
{
    unsigned counter = index % PORT_COUNTERS, bits = index / PORT_COUNTERS;
    uint64_t value = port_counters(arena, port)[counter];

    if (counter == COUNTER_XMIT_BYTES || counter == COUNTER_RCV_BYTES)
        value /= 4;
    return MIN(value, UINT64_MAX >> (64 - bits));
}

static char *show_counter(const struct attribute *attribute)
{
    fabric_settle_counters(attribute->emu->fabric);
    return g_strdup_printf("%" PRIu64,
                           read_counter(&attribute->emu->arena, attribute->port, attribute->index));
}

const struct attribute_kind counter_attributes[] = {
    COUNTER("port_xmit_data", COUNTER_XMIT_BYTES, 64),
    COUNTER("port_rcv_data", COUNTER_RCV_BYTES, 64),
    COUNTER("port_xmit_packets", COUNTER_XMIT_PACKETS, 64),
    COUNTER("port_rcv_packets", COUNTER_RCV_PACKETS, 64),
    COUNTER("unicast_xmit_packets", COUNTER_XMIT_UNICAST, 64),
    COUNTER("unicast_rcv_packets", COUNTER_RCV_UNICAST, 64),
    COUNTER("multicast_xmit_packets", COUNTER_XMIT_MULTICAST, 64),
    COUNTER("multicast_rcv_packets", COUNTER_RCV_MULTICAST, 64),
    COUNTER("port_xmit_wait", COUNTER_XMIT_WAIT, 32),
    COUNTER("symbol_error", COUNTER_SYMBOL_ERRORS, 16),
    COUNTER("link_error_recovery", COUNTER_LINK_ERROR_RECOVERIES, 8),
    COUNTER("link_downed", COUNTER_LINK_DOWNED, 8),
    COUNTER("port_rcv_errors", COUNTER_RCV_ERRORS, 16),
    COUNTER("port_rcv_remote_physical_errors", COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, 16),
    COUNTER("port_rcv_switch_relay_errors", COUNTER_RCV_SWITCH_RELAY_ERRORS, 16),
    COUNTER("port_xmit_discards", COUNTER_XMIT_DISCARDS, 16),
    COUNTER("port_xmit_constraint_errors", COUNTER_XMIT_CONSTRAINT_ERRORS, 8),
    COUNTER("port_rcv_constraint_errors", COUNTER_RCV_CONSTRAINT_ERRORS, 8),
    COUNTER("local_link_integrity_errors", COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, 4),
    COUNTER("excessive_buffer_overrun_errors", COUNTER_BUFFER_OVERRUNS, 4),
    COUNTER("VL15_dropped", COUNTER_VL15_DROPPED, 16),
    {nullptr},
};

const char *sysfs_counter_name(unsigned index)
{
    return counter_attributes[index].name;
}

uint64_t sysfs_counter_value(const struct arena *arena, uint32_t port, unsigned index)
{
    return read_counter(arena, port, counter_attributes[index].index);
}

static char *show_operstate(const struct attribute *attribute)
{
    return g_strdup(port_of(attribute)->state == PORT_ACTIVE ? "up" : "down");
}

static char *show_carrier(const struct attribute *attribute)
{
    return g_strdup(port_of(attribute)->state == PORT_ACTIVE ? "1" : "0");
}

static char *show_speed(const struct attribute *attribute)
{
    return g_strdup_printf("%u", nominal_mbit_per_s(port_of(attribute)->rate));
}

const struct attribute_kind netdev_attributes[] = {
    {"operstate", show_operstate},
    {"carrier", show_carrier},
    {"speed", show_speed},
    {nullptr},
};
