/* mkpmibconf: writes PM's configuration file from a live fabric. */
#include "fabric/base/input_error.h"
#include "tools/ibcablecheck/discover.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>

struct request {
    struct discovery_options discovery;
    gboolean srq, checkpoints;
    char **hosts; /* Or nullptr for all. */
};

struct listing {
    GString *text;
    unsigned count;
    bool has_manager;
};

static void add_node(struct listing *listing, const char *host, const char *address)
{
    g_string_append_printf(listing->text, "%-6u %-24s %s\n", listing->count++, host, address);
}

/* RoCE has no manager to ask, so the names are looked up. */
static bool list_by_address(const struct request *request, struct listing *listing, GError **error)
{
    if (!request->hosts)
        return input_error(error, "a RoCE network cannot be walked: name the hosts");
    for (char **host = request->hosts; *host; host++) {
        struct addrinfo *found;
        char address[NI_MAXHOST];
        int result = getaddrinfo(*host, nullptr, nullptr, &found);

        if (result)
            return input_error(error, "%s: %s", *host, gai_strerror(result));
        getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof(address), nullptr, 0, NI_NUMERICHOST);
        freeaddrinfo(found);
        add_node(listing, *host, address);
    }
    return true;
}

/* The port that PM would take there: the first that has a LID. Returns 0 if none has. */
static uint16_t first_lid(const struct topology *fabric, const struct topo_host *host)
{
    for (uint32_t adapter = 0; adapter < host->adapter_count; adapter++) {
        const struct topo_node *node = &fabric->nodes[host->adapters[adapter]];

        for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++)
            if (fabric->ports[port].lid)
                return fabric->ports[port].lid;
    }
    return 0;
}

static bool add_host(const struct topology *fabric, uint32_t index, struct listing *listing, GError **error)
{
    const struct topo_host *host = &fabric->hosts[index];
    /* Without a manager the LIDs are ours to choose. */
    uint16_t lid = listing->has_manager ? first_lid(fabric, host) : (uint16_t)(index + 1);
    g_autofree char *address = g_strdup_printf("%04x", lid);

    if (!lid)
        return input_error(error, "%s has no LID: is a subnet manager running?", host->name);
    add_node(listing, host->name, address);
    return true;
}

static bool list_by_lid(const struct request *request, const struct discovery *discovery,
                        struct listing *listing, GError **error)
{
    const struct topology *fabric = discovery->topology;
    bool is_direct = fabric->node_count == 2 && fabric->host_count == 2;

    listing->has_manager = !is_direct || discovery->saw_manager;
    for (uint32_t index = 0; !request->hosts && index < fabric->host_count; index++)
        if (!add_host(fabric, index, listing, error))
            return false;
    for (char **name = request->hosts; name && *name; name++) {
        uint32_t index = topology_find_host(fabric, *name);

        if (index == TOPO_NONE)
            return input_error(error, "the fabric has no host '%s'", *name);
        if (!add_host(fabric, index, listing, error))
            return false;
    }
    return true;
}

static bool write_file(const struct request *request, struct discovery *discovery, GError **error)
{
    g_autoptr(GString) nodes = g_string_new(nullptr);
    struct listing listing = {nodes};
    struct madlayer_port_info port;

    if (!discovery_open(discovery, &request->discovery, error))
        return false;
    if (madlayer_query_port(discovery->mads, &port))
        return input_error(error, "cannot query the port");
    if (port.is_roce ? !list_by_address(request, &listing, error)
                     : !discovery_walk(discovery, &request->discovery, error) ||
                           !list_by_lid(request, discovery, &listing, error))
        return false;
    printf("# PM/InfiniBand-FJ, as seen from %s port %u\nexistsm %d\nsrqmode %d\nckptmode %d\n\n"
           "# Node Hostname                 %s\n%s",
           port.adapter, port.number, listing.has_manager, request->srq, request->checkpoints,
           port.is_roce ? "Address" : "DLID", nodes->str);
    return !fflush(stdout) || input_error(error, "cannot write the file: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GOptionContext) context = g_option_context_new("[HOST...]");
    struct request request = {DISCOVERY_DEFAULTS};
    struct discovery discovery = {};
    const GOptionEntry entries[] = {
        {"srq", 0, 0, G_OPTION_ARG_NONE, &request.srq, "Write srqmode 1", nullptr},
        {"ckpt", 0, 0, G_OPTION_ARG_NONE, &request.checkpoints, "Write ckptmode 1", nullptr},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_STRING_ARRAY, &request.hosts, nullptr, nullptr},
        {nullptr}};

    request.discovery.with_lids = true;
    g_option_context_set_summary(context,
                                 "Prints a PM configuration for the hosts named, or for all on the fabric.");
    g_option_context_add_main_entries(context, entries, nullptr);
    discovery_add_options(context, &request.discovery);
    if (!g_option_context_parse(context, &argc, &argv, &error) || !write_file(&request, &discovery, &error))
        fprintf(stderr, "mkpmibconf: %s\n", error->message);
    discovery_clear(&discovery);
    g_strfreev(request.hosts);
    g_free(request.discovery.adapter);
    return error ? 2 : 0;
}
