/* What faults do to cables and to the packets on them. */
#include "fabric/fault/private.h"

void network_attach(struct network *network, struct faults *faults)
{
    network->faults = faults;
    g_ptr_array_add(faults->networks, network);
}

void network_detach(struct network *network)
{
    if (network->faults)
        g_ptr_array_remove(network->faults->networks, network);
    for (uint32_t port = 0; network->ends && port < network->topology->port_count; port++)
        g_slist_free(network->ends[port].faults);
    g_clear_pointer(&network->ends, g_free);
    network->faults = nullptr;
}

static struct site *site_at(const struct armed_fault *armed, unsigned index)
{
    return &g_array_index(armed->sites, struct site, index);
}

static int by_number(const void *a, const void *b)
{
    return (int)((const struct armed_fault *)a)->fault.number -
           (int)((const struct armed_fault *)b)->fault.number;
}

void sites_install(struct armed_fault *armed)
{
    for (unsigned i = 0; i < armed->sites->len; i++) {
        struct network *network = site_at(armed, i)->network;

        if (!network->ends) {
            network->ends = g_new0(struct cable_end, network->topology->port_count);
            for (uint32_t port = 0; port < network->topology->port_count; port++)
                network->ends[port].peer = network->topology->ports[port].peer;
        }
        struct cable_end *end = &network->ends[site_at(armed, i)->port];
        end->faults = g_slist_insert_sorted(end->faults, armed, by_number);
    }
}

void sites_remove(struct armed_fault *armed)
{
    for (unsigned i = 0; i < armed->sites->len; i++) {
        struct cable_end *end = &site_at(armed, i)->network->ends[site_at(armed, i)->port];

        end->faults = g_slist_remove(end->faults, armed);
    }
}

void sites_announce(struct armed_fault *armed)
{
    for (unsigned i = 0; i < armed->sites->len; i++) {
        struct network *network = site_at(armed, i)->network;
        uint32_t port = site_at(armed, i)->port, peer = network->ends[port].peer;

        network->link_changed(network, port);
        if (peer != TOPO_NONE)
            network->link_changed(network, peer);
    }
}

static void plug(struct network *network, uint32_t port, uint32_t peer)
{
    network->ends[port].peer = peer;
    if (peer != TOPO_NONE)
        network->ends[peer].peer = port;
}

/* Both links go down while the plugs are out. */
void sites_swap(struct armed_fault *armed)
{
    armed->cutting = true;
    sites_announce(armed);
    for (unsigned i = 0; i < armed->sites->len; i += 2) {
        struct network *network = site_at(armed, i)->network;
        uint32_t a = site_at(armed, i)->port, b = site_at(armed, i + 1)->port;
        uint32_t a_peer = network->ends[a].peer, b_peer = network->ends[b].peer;

        if (a_peer == b) /* An earlier swap has joined them. */
            continue;
        plug(network, a, b_peer);
        plug(network, b, a_peer);
    }
    armed->cutting = false;
}

static bool must_see_packets(const struct armed_fault *armed)
{
    switch (armed->phase) {
    case PHASE_WAITING:
        return armed->fault.spec.trigger == TRIGGER_AFTER_PACKETS;
    case PHASE_ACTIVE:
        return acts_on_packets(armed->fault.spec.kind);
    case PHASE_DUE:
    case PHASE_DRAINING:
        return true;
    case PHASE_OVER:
        break;
    }
    return false;
}

static void limit_rate(struct link_rate *rate, struct link_rate limit)
{
    if (!rate->lanes)
        *rate = limit;
    else if (limit.lanes)
        *rate = (struct link_rate){MIN(rate->lanes, limit.lanes), MIN(rate->speed, limit.speed)};
}

static void apply_end(const struct network *network, uint32_t port, struct link_condition *link)
{
    limit_rate(&link->rate, network->topology->ports[port].rate);
    for (const GSList *item = network->ends[port].faults; item; item = item->next) {
        const struct armed_fault *armed = item->data;

        link->watched |= must_see_packets(armed);
        if (armed->cutting && !link->cut)
            link->cut = &armed->fault;
        if (armed->phase == PHASE_ACTIVE)
            limit_rate(&link->rate, armed->rate_limit);
    }
}

struct link_condition network_link(const struct network *network, uint32_t port)
{
    const struct topo_port *plan = &network->topology->ports[port];
    struct link_condition link = {.peer = plan->peer, .rate = plan->rate};

    if (network->ends) {
        link.peer = network->ends[port].peer;
        apply_end(network, port, &link);
        if (link.peer != TOPO_NONE)
            apply_end(network, link.peer, &link);
    }
    return link;
}

static bool matches(const struct armed_fault *armed, const struct network *network,
                    const struct crossing *crossing)
{
    const struct fault_spec *spec = &armed->fault.spec;
    const struct site *site = site_at(armed, 0);

    if (crossing->payload_bytes < spec->min_bytes || crossing->payload_bytes > spec->max_bytes)
        return false;
    if (!spec->word)
        return !(spec->nth && crossing->management);
    while (site->network != network)
        site++;
    return crossing->kinds & site->kinds;
}

static void expose(struct armed_fault *armed, const struct network *network, const struct crossing *crossing,
                   struct verdict *verdict)
{
    const struct fault *fault = &armed->fault;
    enum fault_kind kind = fault->spec.kind;
    uint64_t now_ns = clock_now_ns(armed->faults->clock);

    if (armed->phase == PHASE_WAITING && fault->spec.trigger == TRIGGER_AFTER_PACKETS &&
        !crossing->management) {
        fault_count_packet(armed);
    } else if (armed->phase == PHASE_DRAINING) {
        verdict->delay_ns = MAX(verdict->delay_ns, MAX(armed->last_release_ns, now_ns) - now_ns);
    } else if (armed->cutting) {
        verdict->dropped = fault;
    } else if (in_force(armed) && acts_on_packets(kind) && matches(armed, network, crossing) &&
               fault_draw(armed)) {
        if (kind == FAULT_DROP && !verdict->dropped)
            verdict->dropped = fault;
        if (kind == FAULT_CORRUPT && !verdict->corrupted)
            verdict->corrupted = fault;
        if (kind == FAULT_DELAY)
            verdict->delayed = fault;
        verdict->duplicated |= kind == FAULT_DUPLICATE;
        verdict->delay_ns += fault->spec.delay_ns;
        /* A delay of only some packets is meant to reorder them. */
        if (kind == FAULT_DELAY && !fault->spec.nth && fault->spec.probability == 1)
            armed->last_release_ns = now_ns + verdict->delay_ns;
    }
}

struct verdict network_cross(struct network *network, uint32_t port, const struct crossing *crossing)
{
    struct verdict verdict = {};

    if (!network->ends)
        return verdict;

    const struct cable_end *near = &network->ends[port];
    for (GSList *item = near->faults; item; item = item->next)
        expose(item->data, network, crossing, &verdict);
    for (GSList *item = near->peer == TOPO_NONE ? nullptr : network->ends[near->peer].faults; item;
         item = item->next) {
        struct armed_fault *armed = item->data;

        /* One with no target counts each packet once, as it leaves its adapter. */
        if (armed->fault.spec.target && !g_slist_find(near->faults, armed))
            expose(armed, network, crossing, &verdict);
    }
    return verdict;
}

char *network_cause(const struct network *network, uint32_t port, const struct fault *fault)
{
    g_autofree char *name = topology_port_name(network->topology, port);
    GString *text = g_string_new(nullptr);
    enum fault_kind kind = fault->spec.kind;
    const char *how = kind == FAULT_FLAP      ? "flapping"
                      : kind == FAULT_DROP    ? "dropping"
                      : kind == FAULT_CORRUPT ? "corrupting"
                      : kind == FAULT_DELAY   ? "delaying"
                                              : "down";

    g_string_printf(text, "%s, %s", name, how);
    if (kind == FAULT_SWITCH_DOWN)
        g_string_append_printf(text, " with %s", fault->spec.target);
    fault_append_since(text, fault);
    return g_string_free(text, false);
}
