/* Looks up the names in a fault, and refuses one that could never match. */
#include "fabric/base/input_error.h"
#include "fabric/fault/private.h"

static void add_cabled_ports(GArray *ports, const struct topology *topology, uint32_t index)
{
    const struct topo_node *node = &topology->nodes[index];

    for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++)
        if (topology->ports[port].peer != TOPO_NONE)
            g_array_append_val(ports, port);
}

/* The nodes of a host or a chassis, or a single one. With no name, every adapter. */
static GArray *find_nodes(const struct topology *topology, const char *name)
{
    GArray *nodes = g_array_new(false, false, sizeof(uint32_t));
    uint32_t host = name ? topology_find_host(topology, name) : TOPO_NONE;
    uint32_t named = name ? topology_find_node(topology, name) : TOPO_NONE;

    if (host != TOPO_NONE && (named == TOPO_NONE || g_strcmp0(name, topology->hosts[host].name) == 0))
        return g_array_append_vals(nodes, topology->hosts[host].adapters,
                                   topology->hosts[host].adapter_count);
    if (named != TOPO_NONE)
        return g_array_append_val(nodes, named);
    for (uint32_t index = 0; index < topology->node_count; index++) {
        const struct topo_node *node = &topology->nodes[index];

        if (name ? g_strcmp0(node->system, name) == 0 : node->kind == TOPO_ADAPTER)
            g_array_append_val(nodes, index);
    }
    return nodes;
}

/* The port of that name, or else the cabled ports of find_nodes(). */
static GArray *find_ports(const struct topology *topology, const char *name)
{
    GArray *ports = g_array_new(false, false, sizeof(uint32_t));
    uint32_t port = name ? topology_find_port(topology, name) : TOPO_NONE;

    if (port != TOPO_NONE && topology->ports[port].number)
        return g_array_append_val(ports, port);

    g_autoptr(GArray) nodes = find_nodes(topology, name);
    for (unsigned i = 0; i < nodes->len; i++)
        add_cabled_ports(ports, topology, g_array_index(nodes, uint32_t, i));
    return ports;
}

static uint32_t only(const GArray *indices)
{
    return indices->len == 1 ? g_array_index(indices, uint32_t, 0) : TOPO_NONE;
}

static void locate(struct fault *fault, const struct topology *topology)
{
    g_autoptr(GArray) ports = find_ports(topology, fault->spec.target);
    uint32_t host = topology_find_host(topology, fault->spec.target);

    fault->port = only(ports);
    fault->node = fault->port == TOPO_NONE ? topology_find_node(topology, fault->spec.target)
                                           : topology->ports[fault->port].node;
    fault->host = host == TOPO_NONE && fault->node != TOPO_NONE ? topology->nodes[fault->node].host : host;
}

static bool find_swap_sites(struct armed_fault *armed, struct network *network, uint32_t port, GError **error)
{
    const struct fault_spec *spec = &armed->fault.spec;
    const struct topo_port *plan = network->topology->ports;
    g_autoptr(GArray) others = find_ports(network->topology, spec->second_target);
    const struct site sites[] = {{network, port}, {network, only(others)}};

    if (port == TOPO_NONE || only(others) == TOPO_NONE)
        return input_error(error, "'%s' is not one port",
                           port == TOPO_NONE ? spec->target : spec->second_target);
    if (port == only(others) || plan[port].peer == only(others))
        return input_error(error, "both ports are on the same cable");
    if (plan[port].peer == TOPO_NONE && plan[only(others)].peer == TOPO_NONE)
        return input_error(error, "neither port has a cable");
    g_array_append_vals(armed->sites, sites, G_N_ELEMENTS(sites));
    return true;
}

/* "1xSDR", or the width or the speed alone. */
static bool parse_rate_limit(const char *word, struct link_rate *limit, GError **error)
{
    bool no_width = !g_ascii_isdigit(*word), no_speed = g_ascii_tolower(word[strlen(word) - 1]) == 'x';
    g_autofree char *whole =
        g_strconcat(no_width ? "12x" : "", word, no_speed ? link_speed_name(SPEED_COUNT - 1) : "", nullptr);

    return link_rate_parse(whole, limit, nullptr) ||
           input_error(error, "'%s' is not a rate such as 1xSDR, 2x or QDR", word);
}

static bool check_cable(struct armed_fault *armed, const struct site *site, GError **error)
{
    const struct fault_spec *spec = &armed->fault.spec;
    const struct topology *topology = site->network->topology;
    const struct topo_port *port = &topology->ports[site->port];

    if (port->peer == TOPO_NONE && network_link(site->network, site->port).peer == TOPO_NONE)
        return input_error(error, "%s has no cable", spec->target);
    if (spec->kind == FAULT_SWITCH_DOWN && (topology->nodes[port->node].kind != TOPO_SWITCH ||
                                            topology_find_port(topology, spec->target) == site->port))
        return input_error(error, "%s is not a switch; use link-down", spec->target);
    if (spec->kind == FAULT_DEGRADE && port->rate.lanes <= armed->rate_limit.lanes &&
        port->rate.speed <= armed->rate_limit.speed)
        return input_error(error, "%s runs at only %ux%s as it is", spec->target, port->rate.lanes,
                           link_speed_name(port->rate.speed));
    if (acts_on_packets(spec->kind) && spec->word && !site->kinds)
        return input_error(error, "this network has no kind of packet called '%s'", spec->word);
    if (spec->min_bytes && site->kinds && !(site->kinds & ~site->network->empty_kinds))
        return input_error(error, "no '%s' packet has a payload", spec->word);
    if (site->network->max_payload_bytes && spec->min_bytes > site->network->max_payload_bytes)
        return input_error(error, "no packet carries more than %u bytes", site->network->max_payload_bytes);
    return true;
}

/* Sets *error to why the first cable that did not match was left out. */
static void find_sites(struct armed_fault *armed, struct network *network, GError **error)
{
    const struct fault_spec *spec = &armed->fault.spec;
    g_autoptr(GArray) ports = find_ports(network->topology, spec->target);
    struct site site = {network};

    if (ports->len && spec->kind == FAULT_SWAP_CABLES) {
        find_swap_sites(armed, network, only(ports), error);
        return;
    }
    if (acts_on_packets(spec->kind) && spec->word && network->packet_kinds)
        site.kinds = network->packet_kinds(spec->word);
    for (unsigned i = 0; i < ports->len; i++) {
        site.port = g_array_index(ports, uint32_t, i);
        if (check_cable(armed, &site, *error ? nullptr : error))
            g_array_append_val(armed->sites, site);
    }
}

static bool takes_host(enum fault_kind kind)
{
    return kind >= FAULT_KILL;
}

bool fault_find_target(struct armed_fault *armed, GError **error)
{
    struct fault *fault = &armed->fault;
    const struct fault_spec *spec = &fault->spec;
    const struct faults *faults = armed->faults;
    g_autoptr(GError) refusal = nullptr;

    if (spec->target)
        locate(fault, faults->topology);
    if (spec->target && takes_host(spec->kind) &&
        topology_find_host(faults->topology, spec->target) == TOPO_NONE)
        return input_error(error, "there is no host called '%s'", spec->target);
    if (spec->kind == FAULT_DEGRADE && !parse_rate_limit(spec->word, &armed->rate_limit, error))
        return false;
    if (!acts_on_cables(spec->kind) && spec->trigger != TRIGGER_AFTER_PACKETS)
        return true;

    /* It is enough that one cable of one network matches. */
    for (unsigned i = 0; i < faults->networks->len; i++) {
        g_autoptr(GError) reason = nullptr;

        find_sites(armed, faults->networks->pdata[i], &reason);
        if (!refusal)
            refusal = g_steal_pointer(&reason);
    }
    if (armed->sites->len)
        return true;
    if (refusal)
        return input_error(error, "%s", refusal->message);
    return input_error(error, "there is no cabled port, host or switch called '%s'",
                       spec->target ? spec->target : "");
}
