/* Graphviz's dot, with every node and cable. */
#include "fabric/topology/write.h"

/* Graphviz gives a meaning to backslashes and to HTML entities, even in quotes. */
static void write_quoted(FILE *out, const char *text)
{
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        if (*text == '&')
            fputs("&amp;", out);
        else
            fputc(g_ascii_iscntrl(*text) ? ' ' : *text, out);
    }
    fputc('"', out);
}

void topology_write_dot(const struct topology *topology, FILE *out)
{
    static const char *const shapes[] = {
        [TOPO_ADAPTER] = "ellipse", [TOPO_SWITCH] = "box", [TOPO_ROUTER] = "diamond"};

    fputs("graph fabric {\n    rankdir=BT;\n    edge [fontsize=8];\n", out);
    for (const struct topo_node *node = topology->nodes; node < topology->nodes + topology->node_count;
         node++) {
        fputs("    ", out);
        write_quoted(out, node->name);
        fprintf(out, " [shape=%s, tooltip=", shapes[node->kind]);
        write_quoted(out, node->description);
        fputs("];\n", out);
    }
    for (uint32_t port = 0; port < topology->port_count; port++) {
        if (!topology_starts_cable(topology, port))
            continue;

        const struct topo_port *near = &topology->ports[port], *far = &topology->ports[near->peer];

        fputs("    ", out);
        write_quoted(out, topology->nodes[near->node].name);
        fputs(" -- ", out);
        write_quoted(out, topology->nodes[far->node].name);
        fprintf(out, " [taillabel=\"%u\", headlabel=\"%u\", tooltip=\"%ux%s\"];\n", near->number, far->number,
                near->rate.lanes, link_speed_name(near->rate.speed));
    }
    fputs("}\n", out);
}
