/* Reads the error counters of every cabled port twice. It clears none, since others may be watching them. */
#include "fabric/base/input_error.h"
#include "tools/ibcablecheck/check.h"

#include <infiniband/iba/ib_types.h>

/* Those that tell of the cable. Discards and relay errors tell of congestion and routing. */
static const struct {
    const char *name;
    uint16_t max;
} counters[] = {{"SymbolErrorCounter", UINT16_MAX}, {"LinkErrorRecoveryCounter", UINT8_MAX},
                {"LinkDownedCounter", UINT8_MAX},   {"PortRcvErrors", UINT16_MAX},
                {"LocalLinkIntegrityErrors", 15},   {"ExcessiveBufferOverrunErrors", 15}};

struct sample {
    bool is_valid;
    uint16_t values[G_N_ELEMENTS(counters)];
};

static void on_answer(void *context, struct madlayer_mad *mad, struct madlayer_mad *request)
{
    const ib_perfmgt_mad_t *answer = mad->data;
    const ib_port_counters_t *port = (const void *)answer->data;

    *(struct sample *)request->context = (struct sample){
        !answer->header.status,
        {be16toh(port->symbol_err_cnt), port->link_err_recover, port->link_downed, be16toh(port->rcv_err),
         PC_LINK_INT(port->link_int_buffer_overrun), PC_BUF_OVERRUN(port->link_int_buffer_overrun)}};
    madlayer_put_mad(mad);
    madlayer_put_mad(request);
}

static void on_failure(void *context, struct madlayer_mad *request, int error)
{
    madlayer_put_mad(request);
}

static struct sample *sample_ports(const struct discovery *discovery, struct madlayer_binding *binding)
{
    const struct topology *found = discovery->topology;
    struct sample *samples = g_new0(struct sample, found->port_count);

    for (uint32_t index = 0; index < found->port_count; index++) {
        const struct topo_port *port = &found->ports[index];
        const struct topo_node *node = &found->nodes[port->node];
        uint16_t lid = node->kind == TOPO_SWITCH ? found->ports[node->first_port].lid : port->lid;
        struct madlayer_mad *mad =
            port->peer != TOPO_NONE && lid ? madlayer_get_mad(binding, 0, lid) : nullptr;

        if (!mad)
            continue;
        ib_perfmgt_mad_t *request = mad->data;
        request->header.method = UMAD_METHOD_GET;
        request->header.attr_id = IB_MAD_ATTR_PORT_CNTRS;
        ((ib_port_counters_t *)(void *)request->data)->port_select = port->number;
        mad->context = &samples[index];
        madlayer_send(binding, mad, true);
    }
    madlayer_drain(discovery->mads);
    return samples;
}

static json_t *finding_for(struct check *check, uint32_t found)
{
    uint32_t planned = plan_port(check, found), peer = check->found->ports[found].peer;

    if (planned != TOPO_NONE && check->plan->ports[planned].peer != TOPO_NONE &&
        check->plan->ports[planned].peer == plan_port(check, peer))
        return add_cable_finding(check, "error-counters", planned);
    g_autofree char *from = found_port_name(check, found), *to = found_port_name(check, peer);
    return add_finding(check, "error-counters", "Error with the unplanned cable from %s to %s", from, to);
}

static void compare_samples(struct check *check, uint32_t found, const struct sample *before,
                            const struct sample *after, json_t **finding)
{
    g_autofree char *name = found_port_name(check, found);

    if (!before->is_valid || !after->is_valid) {
        *finding = *finding ? *finding : finding_for(check, found);
        add_detail(*finding, "the counters of %s cannot be read", name);
        return;
    }
    for (unsigned i = 0; i < G_N_ELEMENTS(counters); i++) {
        unsigned from = before->values[i], to = after->values[i];

        if (to <= from && to < counters[i].max)
            continue;
        *finding = *finding ? *finding : finding_for(check, found);
        if (to > from)
            add_detail(*finding, "%s at %s rose from %u to %u", counters[i].name, name, from, to);
        else
            add_detail(*finding, "%s at %s is stuck at its maximum; clear it", counters[i].name, name);
        if (!json_object_get(*finding, "counters"))
            json_object_set_new(*finding, "counters", json_array());
        json_array_append_new(
            json_object_get(*finding, "counters"),
            json_pack("{sssssisi}", "port", name, "counter", counters[i].name, "before", from, "after", to));
    }
}

bool watch_counters(struct check *check, struct discovery *discovery, const struct discovery_options *options,
                    uint64_t duration_ns, GError **error)
{
    struct madlayer_port_info port;

    if (madlayer_query_port(discovery->mads, &port) || !port.is_active)
        return input_error(error, "--watch needs an active port, and so a subnet manager");
    struct madlayer_binding *binding = discovery_bind(
        discovery, options,
        (struct madlayer_bind_info){UMAD_CLASS_PERF_MGMT, 1, .on_receive = on_answer, on_failure}, error);
    if (!binding)
        return false;
    g_autofree struct sample *before = sample_ports(discovery, binding);
    g_usleep(duration_ns / 1000);
    g_autofree struct sample *after = sample_ports(discovery, binding);
    madlayer_unbind(binding);
    for (uint32_t index = 0; index < check->found->port_count; index++) {
        uint32_t peer = check->found->ports[index].peer;
        json_t *finding = nullptr;

        if (!topology_starts_cable(check->found, index))
            continue;
        compare_samples(check, index, &before[index], &after[index], &finding);
        compare_samples(check, peer, &before[peer], &after[peer], &finding);
    }
    return true;
}
