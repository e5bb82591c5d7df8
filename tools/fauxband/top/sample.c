#include "tools/fauxband/top/sample.h"

#include "emu/hca/hca.h"
#include "tools/fauxband/run/run.h"

#include <jansson.h>

enum {
    LATEST_ENTRIES = 5
};

static json_t *string_of(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return json_string(valid);
}

static json_t *sample_port(const struct emu *emu, uint32_t index, struct qp_census qps)
{
    const struct port_info *port = fabric_port(&emu->arena, index);
    const uint64_t *counters = port_counters(&emu->arena, index);
    uint64_t errors = 0;

    for (int counter = COUNTER_SYMBOL_ERRORS; counter <= COUNTER_VL15_DROPPED; counter++)
        errors += counters[counter];
    if (emu->topology->ports[index].peer == TOPO_NONE ||
        (emu->topology->nodes[port->node].host == TOPO_NONE && port->state == PORT_ACTIVE && !errors &&
         !counters[COUNTER_XMIT_BYTES] && !counters[COUNTER_RCV_BYTES]))
        return nullptr;

    g_autofree char *name = topology_port_name(emu->topology, index);
    return json_pack("[ioioiiIIII]", (int)index, string_of(name), port->state,
                     json_sprintf("%ux%s", port->rate.lanes, link_speed_name(port->rate.speed)), (int)qps.all,
                     (int)qps.failed, (json_int_t)counters[COUNTER_XMIT_BYTES],
                     (json_int_t)counters[COUNTER_RCV_BYTES], (json_int_t)counters[COUNTER_XMIT_PACKETS],
                     (json_int_t)errors);
}

static json_t *sample_ports(struct emu *emu)
{
    json_t *ports = json_array();

    if (!nics_have_hca(&emu->options.nics))
        return ports;

    g_autofree struct qp_census *census = g_new0(struct qp_census, emu->topology->port_count);
    hca_count_qps(emu->hca, census);
    fabric_settle_counters(emu->fabric);
    for (uint32_t index = 0; index < emu->topology->port_count; index++) {
        json_t *port = sample_port(emu, index, census[index]);

        if (port)
            json_array_append_new(ports, port);
    }
    return ports;
}

void sample_take(struct emu *emu, GString *text)
{
    const GPtrArray *entries = emu->journal->entries;
    g_autoptr(GString) traffic = g_string_new(nullptr);
    json_t *latest = json_array();

    for (unsigned i = entries->len; i && json_array_size(latest) < LATEST_ENTRIES; i--) {
        const struct journal_entry *entry = entries->pdata[i - 1];

        if (!run_is_routine(entry))
            json_array_insert_new(latest, 0, string_of(entry->text));
    }
    run_traffic(emu, traffic);

    json_auto_t *sample = json_pack("{sIsssoso}", "time_ns", (json_int_t)clock_now_ns(emu->clock), "traffic",
                                    g_strchomp(traffic->str), "latest", latest, "ports", sample_ports(emu));
    g_autofree char *json = json_dumps(sample, JSON_COMPACT);
    g_string_append(text, json);
}
