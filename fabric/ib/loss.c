/* Every lost packet gets a counter and a cause. */
#include "fabric/ib/private.h"

#include <arpa/inet.h>

static void count(struct fabric *fabric, uint32_t port, enum loss loss)
{
    uint64_t *counters = port_counters(fabric->arena, port);

    switch (loss) {
    case LOSS_OUTPUT_INACTIVE:
        counters[COUNTER_INACTIVE_DISCARDS]++;
        counters[COUNTER_XMIT_DISCARDS]++;
        break;
    case LOSS_MTU:
        counters[COUNTER_MTU_DISCARDS]++;
        counters[COUNTER_XMIT_DISCARDS]++;
        break;
    case LOSS_HOQ_LIFETIME:
        counters[COUNTER_HOQ_DISCARDS]++;
        counters[COUNTER_XMIT_DISCARDS]++;
        break;
    case LOSS_QUEUE_FULL:
    case LOSS_UNKNOWN_GID:
        counters[COUNTER_XMIT_DISCARDS]++;
        break;
    case LOSS_NO_ROUTE:
    case LOSS_ROUTED_BACK:
    case LOSS_ROUTING_LOOP:
    case LOSS_NO_VL:
        counters[node_of(fabric, port)->is_switch ? COUNTER_RCV_SWITCH_RELAY_ERRORS
                                                  : COUNTER_XMIT_DISCARDS]++;
        break;
    case LOSS_PKEY_INBOUND:
        counters[COUNTER_RCV_CONSTRAINT_ERRORS]++;
        break;
    case LOSS_PKEY_OUTBOUND:
        counters[COUNTER_XMIT_CONSTRAINT_ERRORS]++;
        break;
    case LOSS_WRONG_LID:
        counters[COUNTER_RCV_ERRORS]++;
        break;
    case LOSS_INPUT_INACTIVE:
    case LOSS_SWITCH_HAS_NO_QP:
    case LOSS_NONE:
        break;
    }
}

static void name_port(const struct fabric *fabric, GString *text, uint32_t port)
{
    g_autofree char *name = topology_port_name(fabric->topology, port);

    g_string_append(text, name);
}

static void explain_state(const struct fabric *fabric, GString *text, uint32_t port)
{
    const struct port_info *info = &fabric->ports[port];
    const struct fault *cut = network_link(&fabric->network, port).cut;

    if (cut) {
        g_autofree char *cause = network_cause(&fabric->network, port, cut);

        g_string_append(text, cause);
        return;
    }
    name_port(fabric, text, port);
    if (info->peer == IB_NONE) {
        g_string_append(text, ", which has no cable");
    } else if (info->state != PORT_DOWN) {
        g_string_append_printf(text, ", which no subnet manager has made active (it is %s)",
                               info->state == PORT_INIT ? "in Init" : "Armed");
    } else if (border_cuts(fabric, port, info->peer)) {
        g_string_append(text, ", down because the instance at one end of its cable has gone");
    } else if (node_of(fabric, port)->removed || node_of(fabric, info->peer)->removed) {
        g_string_append(text, ", down with a removed adapter");
        fault_append_since(text, port_faults_find(fabric->port_faults, FAULT_REMOVE_DEVICE, port));
    } else if (info->phys_state == PHYS_DISABLED || fabric->ports[info->peer].phys_state == PHYS_DISABLED) {
        g_string_append(text, ", whose link is disabled");
    } else {
        g_string_append(text, ", whose ends have no width and speed in common");
    }
}

static uint32_t owner_of_lid(const struct fabric *fabric, unsigned lid)
{
    if (fabric->roce)
        return roce_port(fabric->roce, lid);
    for (uint32_t index = 0; index < fabric->state->node_count; index++) {
        const struct node_info *node = &fabric->nodes[index];

        for (unsigned number = 0; number <= (node->is_switch ? 0 : node->port_count); number++)
            if (port_has_lid(&fabric->ports[node->first_port + number], lid))
                return node->first_port + number;
    }
    return IB_NONE;
}

/* A link that a fault keeps down at the edge of all that can still be reached from `port`. */
static uint32_t nearest_cut(const struct fabric *fabric, uint32_t port)
{
    g_autofree uint32_t *queue = g_new(uint32_t, fabric->state->node_count);
    g_autofree bool *seen = g_new0(bool, fabric->state->node_count);
    uint32_t queued = 0;

    queue[queued++] = fabric->ports[port].node;
    seen[queue[0]] = true;
    for (uint32_t next = 0; next < queued; next++) {
        const struct node_info *node = &fabric->nodes[queue[next]];

        for (uint32_t at = node->first_port + 1; at <= node->first_port + node->port_count; at++) {
            uint32_t peer = fabric->ports[at].peer;

            if (peer == IB_NONE || !node_of(fabric, peer)->is_switch || seen[fabric->ports[peer].node])
                continue;
            if (network_link(&fabric->network, at).cut || border_cuts(fabric, at, peer))
                return at;
            seen[fabric->ports[peer].node] = true;
            queue[queued++] = fabric->ports[peer].node;
        }
    }
    return IB_NONE;
}

/* A manager withdraws the route to a port that it cannot reach, so the real cause lies further on. */
static void explain_no_route(const struct fabric *fabric, GString *text, uint32_t port, unsigned lid)
{
    uint32_t owner = owner_of_lid(fabric, lid);
    const struct fault *took = port_faults_took_lid(fabric->port_faults, lid);

    if (owner != IB_NONE && fabric->ports[owner].state == PORT_DOWN) {
        explain_state(fabric, text, fabric->ports[owner].peer == IB_NONE ? owner : fabric->ports[owner].peer);
        return;
    }
    g_string_append_printf(text, "%s, which has no route to ",
                           fabric->topology->nodes[fabric->ports[port].node].name);
    if (owner == IB_NONE) {
        g_string_append_printf(text, "LID %u", lid);
        if (took) {
            g_string_append(text, ", no longer that of ");
            name_port(fabric, text, took->port);
            fault_append_since(text, took);
        }
        return;
    }
    name_port(fabric, text, owner);

    uint32_t cut = fabric->ports[owner].state == PORT_ACTIVE ? nearest_cut(fabric, owner) : owner;
    if (cut != IB_NONE) {
        g_string_append(text, ": see ");
        explain_state(fabric, text, cut);
    }
}

static void explain(struct fabric *fabric, GString *text, const struct packet *packet, uint32_t port,
                    enum loss loss)
{
    const struct headers *headers = &packet->headers;
    const struct port_info *info = &fabric->ports[port];
    char gid[INET6_ADDRSTRLEN];

    if (loss != LOSS_OUTPUT_INACTIVE && loss != LOSS_INPUT_INACTIVE && loss != LOSS_NO_ROUTE)
        name_port(fabric, text, port);
    switch (loss) {
    case LOSS_OUTPUT_INACTIVE:
    case LOSS_INPUT_INACTIVE:
        explain_state(fabric, text, port);
        break;
    case LOSS_NO_ROUTE:
        explain_no_route(fabric, text, port, headers->dlid);
        break;
    case LOSS_UNKNOWN_GID:
        g_string_append_printf(text, ", because no port %shas GID %s", fabric->roce ? "" : "with a LID ",
                               inet_ntop(AF_INET6, headers->grh.dgid, gid, sizeof(gid)));
        break;
    case LOSS_ROUTED_BACK:
        g_string_append_printf(text, ", whose switch routes LID %u back out of it", headers->dlid);
        break;
    case LOSS_ROUTING_LOOP:
        g_string_append_printf(text, ", in a forwarding loop for LID %u", headers->dlid);
        break;
    case LOSS_WRONG_LID:
        g_string_append_printf(text, ", which does not have LID %u", headers->dlid);
        fault_append_since(text, port_faults_took_lid(fabric->port_faults, headers->dlid));
        break;
    case LOSS_SWITCH_HAS_NO_QP:
        g_string_append_printf(text, ", because LID %u is that switch's own", headers->dlid);
        break;
    case LOSS_MTU:
        g_string_append_printf(text, ", too long for its MTU of %u", mtu_bytes(info->mtu));
        fault_append_since(text, port_faults_find(fabric->port_faults, FAULT_MTU, port));
        break;
    case LOSS_NO_VL:
        g_string_append_printf(text, ", which maps SL %u to VL15", headers->sl);
        break;
    case LOSS_PKEY_INBOUND:
    case LOSS_PKEY_OUTBOUND:
        g_string_append_printf(text, ", which does not allow P_Key 0x%04x", headers->pkey);
        fault_append_since(text, port_faults_find(fabric->port_faults, FAULT_PKEY, port));
        break;
    case LOSS_HOQ_LIFETIME:
        g_string_append_printf(text, ", whose VL%u had no credit for the head-of-queue lifetime",
                               headers->vl);
        break;
    case LOSS_QUEUE_FULL:
        g_string_append_printf(text, ", whose queue for VL%u is full", headers->vl);
        break;
    case LOSS_NONE:
        break;
    }
}

static void report(struct fabric *fabric, struct packet *packet, const char *cause, bool routine)
{
    const struct topo_node *source = &fabric->topology->nodes[fabric->ports[packet->source_port].node];
    bool management = is_management(&packet->headers);
    struct endpoint *endpoint = fabric->endpoints[management ? ENDPOINT_MANAGEMENT : ENDPOINT_DATA];

    if (!routine) {
        fabric->totals.lost_packets++;
        journal_add(fabric->journal, JOURNAL_DROP, source->host, 0, "%s from %s lost at %s",
                    management ? "management packet" : "packet", source->name, cause);
    }
    for (unsigned i = 0; i < fabric->observers->len; i++) {
        struct fabric_observer *observer = fabric->observers->pdata[i];
        if (observer->packet_lost)
            observer->packet_lost(observer, packet);
    }
    if (endpoint && endpoint->lost)
        endpoint->lost(endpoint, packet, cause);
    border_report_loss(fabric, packet, cause);
    packet_free(packet);
}

/* Finding a cause can take a search of the fabric, and losses come in runs. */
static const char *cause_of(struct fabric *fabric, const struct packet *packet, uint32_t port, enum loss loss)
{
    struct last_loss *last = &fabric->last_loss;
    uint64_t epoch = fabric->state->epoch;

    if (loss != LOSS_NO_ROUTE || last->loss != loss || last->port != port || last->epoch != epoch ||
        last->dlid != packet->headers.dlid) {
        explain(fabric, g_string_truncate(last->cause, 0), packet, port, loss);
        *last = (struct last_loss){last->cause, epoch, port, packet->headers.dlid, loss};
    }
    return last->cause->str;
}

void lose(struct fabric *fabric, struct packet *packet, uint32_t port, enum loss loss)
{
    /* Probing ports that turn out to be down is how a subnet is discovered. */
    bool routine = packet->headers.dlid == LID_PERMISSIVE && packet->headers.vl == VL_MANAGEMENT;

    if (!routine)
        count(fabric, port, loss);
    report(fabric, packet, cause_of(fabric, packet, port, loss), routine);
}

char *fabric_fault_cause(const struct fabric *fabric, uint32_t port, const struct fault *fault)
{
    return network_cause(&fabric->network, port, fault);
}

void lose_to_fault(struct fabric *fabric, struct packet *packet, uint32_t port, const struct fault *fault)
{
    g_autofree char *cause = network_cause(&fabric->network, port, fault);

    report(fabric, packet, cause, false);
}
