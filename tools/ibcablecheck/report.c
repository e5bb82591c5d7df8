#include "tools/ibcablecheck/check.h"

#include <stdio.h>

json_t *add_finding(struct check *check, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    json_t *finding = json_pack("{sssos[]s[]}", "kind", kind, "message", json_vsprintf(format, arguments),
                                "details", "found");
    va_end(arguments);
    json_array_append_new(check->findings, finding);
    return finding;
}

void add_detail(json_t *finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    json_array_append_new(json_object_get(finding, "details"), json_vsprintf(format, arguments));
    va_end(arguments);
}

uint32_t first_end(const struct topology *topology, uint32_t port)
{
    uint32_t low = MIN(port, topology->ports[port].peer), high = topology->ports[low].peer;

    return topology->nodes[topology->ports[low].node].kind != TOPO_SWITCH &&
                   topology->nodes[topology->ports[high].node].kind == TOPO_SWITCH
               ? high
               : low;
}

json_t *add_cable_finding(struct check *check, const char *kind, uint32_t port)
{
    uint32_t end = first_end(check->plan, port);
    g_autofree char *from = topology_port_name(check->plan, end);
    g_autofree char *to = topology_port_name(check->plan, check->plan->ports[end].peer);
    json_t *finding = add_finding(check, kind, "Error with cable from %s to %s", from, to);

    json_object_update_new(finding, json_pack("{ssss}", "from", from, "to", to));
    return finding;
}

char *found_port_name(const struct check *check, uint32_t found)
{
    const struct topo_port *port = &check->found->ports[found];
    uint32_t planned = plan_port(check, found), node = check->plan_of[port->node];

    if (planned != TOPO_NONE)
        return topology_port_name(check->plan, planned);
    return node == TOPO_NONE ? topology_port_name(check->found, found)
                             : g_strdup_printf("%s/P%u", check->plan->nodes[node].name, port->number);
}

void print_report(const struct check *check, bool as_json)
{
    size_t count = json_array_size(check->findings);

    if (as_json) {
        json_t *report =
            json_pack("{sbsisisO}", "matches", !count, "cables", check->cables_checked, "cables_out_of_reach",
                      check->cables_out_of_reach, "mistakes", check->findings);
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(report);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *finding = json_array_get(check->findings, i),
                     *details = json_object_get(finding, "details");

        puts(json_string_value(json_object_get(finding, "message")));
        for (size_t n = 0; n < json_array_size(details); n++)
            printf("    %s\n", json_string_value(json_array_get(details, n)));
    }
    printf("%u cable%s checked: ", check->cables_checked, check->cables_checked == 1 ? "" : "s");
    if (count)
        printf("%zu mistake%s\n", count, count == 1 ? "" : "s");
    else
        puts("all as planned");
    if (check->cables_out_of_reach)
        printf("%u more in the plan cannot be reached from this port\n", check->cables_out_of_reach);
}
