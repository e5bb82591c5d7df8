/* The topology, with what crossed each link and where faults struck. */
#include "fabric/topology/write.h"
#include "tools/fauxband/page/figures.h"

static void mark_fault(const struct topology *topology, const struct fault *fault, bool *ports, bool *nodes)
{
    uint32_t second =
        fault->spec.second_target ? topology_find_port(topology, fault->spec.second_target) : TOPO_NONE;

    if (second != TOPO_NONE)
        ports[second] = true;
    if (fault->port != TOPO_NONE)
        ports[fault->port] = true;
    else if (fault->node != TOPO_NONE)
        nodes[fault->node] = true;
    else if (fault->host != TOPO_NONE)
        nodes[topology->hosts[fault->host].adapters[0]] = true;
}

void write_map(struct emu *emu, FILE *out)
{
    const struct topology *topology = emu->topology;
    g_autofree uint64_t *sent_bytes = g_new(uint64_t, topology->port_count);
    g_autofree bool *ports = g_new0(bool, topology->port_count);
    g_autofree bool *nodes = g_new0(bool, topology->node_count);

    fabric_settle_counters(emu->fabric);
    for (uint32_t port = 0; port < topology->port_count; port++)
        sent_bytes[port] = port_counters(&emu->arena, port)[COUNTER_XMIT_BYTES];
    for (unsigned i = 0; i < faults_count(emu->faults); i++)
        if (faults_get(emu->faults, i)->fired)
            mark_fault(topology, faults_get(emu->faults, i), ports, nodes);
    topology_write_marked_svg(topology, &(struct topology_marks){sent_bytes, ports, nodes}, out);
}
