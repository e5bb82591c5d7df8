/* The format of ibnetdiscover, which ibsim reads too. */
#include "fabric/topology/index.h"
#include "fabric/topology/write.h"

#include <inttypes.h>

static void write_id(FILE *out, const struct topo_node *node)
{
    fprintf(out, "\"%c-%016" PRIx64 "\"", kind_letter(node->kind), node->guid);
}

static void write_port(FILE *out, const struct topo_node *node, const struct topo_port *port)
{
    fprintf(out, "[%u]", port->number);
    if (node->kind != TOPO_SWITCH)
        fprintf(out, "(%" PRIx64 ") ", port->guid);
}

static void write_cable(const struct topology *topology, FILE *out, const struct topo_port *near)
{
    const struct topo_port *far = &topology->ports[near->peer];
    const struct topo_node *node = &topology->nodes[near->node], *peer = &topology->nodes[far->node];

    write_port(out, node, near);
    fputc('\t', out);
    write_id(out, peer);
    write_port(out, peer, far);
    fputs("\t\t# ", out);
    if (node->kind != TOPO_SWITCH)
        fprintf(out, "lid %u lmc %u ", near->lid, near->lmc);
    fprintf(out, "\"%s\" lid %u %ux%s\n", peer->description,
            peer->kind == TOPO_SWITCH ? topology->ports[peer->first_port].lid : far->lid, near->rate.lanes,
            link_speed_name(near->rate.speed));
}

static void write_node(const struct topology *topology, FILE *out, const struct topo_node *node)
{
    static const char *const guid_keys[] = {
        [TOPO_ADAPTER] = "ca", [TOPO_SWITCH] = "switch", [TOPO_ROUTER] = "rt"};
    static const char *const keywords[] = {
        [TOPO_ADAPTER] = "Ca", [TOPO_SWITCH] = "Switch", [TOPO_ROUTER] = "Rt"};
    const struct topo_port *ports = &topology->ports[node->first_port];

    fprintf(out, "\nvendid=0x%x\ndevid=0x%x\nsysimgguid=0x%" PRIx64 "\n%sguid=0x%" PRIx64, node->vendor_id,
            node->device_id, node->system_guid, guid_keys[node->kind], node->guid);
    if (node->kind == TOPO_SWITCH)
        fprintf(out, "(%" PRIx64 ")", ports[0].guid);
    fprintf(out, "\n%s\t%u ", keywords[node->kind], node->port_count);
    write_id(out, node);
    fprintf(out, "\t\t# \"%s\"", node->description);
    if (node->kind == TOPO_SWITCH)
        fprintf(out, " %s port 0 lid %u lmc %u", node->enhanced_port0 ? "enhanced" : "base", ports[0].lid,
                ports[0].lmc);
    fputc('\n', out);
    for (unsigned number = 1; number <= node->port_count; number++)
        if (ports[number].peer != TOPO_NONE)
            write_cable(topology, out, &ports[number]);
}

void topology_write_ibnetdiscover(const struct topology *topology, FILE *out)
{
    fputs("#\n# Topology file: written by fauxband\n#\n", out);
    for (uint32_t node = 0; node < topology->node_count; node++)
        write_node(topology, out, &topology->nodes[node]);
}
