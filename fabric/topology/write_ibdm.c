/* IBDM's .topo, with a system for each chip, of a type that ibutils knows wherever one is large enough. */
#include "fabric/topology/scan.h"
#include "fabric/topology/write.h"

static void write_system(FILE *out, const struct topo_node *node)
{
    g_autofree char *name = g_strdelimit(g_strdup(node->name), "/", *IBDM_SLASH);
    unsigned ports = node->port_count;

    if (node->kind == TOPO_SWITCH && ports <= 36)
        fputs(ports <= 24 ? "MTS2400" : "MTS3600", out);
    else if (node->kind == TOPO_SWITCH)
        fprintf(out, "IBSW%u", ports);
    else if (node->host == TOPO_NONE)
        fprintf(out, "%s%u", node->kind == TOPO_ROUTER ? "ROUTER" : "AN", ports);
    else if (ports <= 2)
        fputs(ports == 1 ? "MT25204" : "MT25408", out);
    else
        fprintf(out, "HCA%u", ports);
    fprintf(out, " %s", name);
}

static void write_cable(const struct topology *topology, FILE *out, const struct topo_port *near)
{
    const struct topo_port *far = &topology->ports[near->peer];

    fprintf(out, "   P%u -%ux-", near->number, near->rate.lanes);
    /* ibutils drops a cable faster than QDR. It can take EDR ones, because that is what no speed means to us.
     */
    if (near->rate.speed != SPEED_EDR)
        fprintf(out, "%s-", link_speed_lane_name(near->rate.speed));
    fputs("> ", out);
    write_system(out, &topology->nodes[far->node]);
    fprintf(out, " P%u\n", far->number);
}

void topology_write_ibdm(const struct topology *topology, FILE *out)
{
    fputs("# IBDM topology: written by fauxband\n", out);
    for (const struct topo_node *node = topology->nodes; node < topology->nodes + topology->node_count;
         node++) {
        fputc('\n', out);
        write_system(out, node);
        fputc('\n', out);
        for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++)
            if (topology->ports[port].peer != TOPO_NONE)
                write_cable(topology, out, &topology->ports[port]);
    }
}
