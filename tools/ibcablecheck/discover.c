#include "tools/ibcablecheck/discover.h"

#include "fabric/base/input_error.h"
#include "fabric/topology/builder.h"

#include <errno.h>
#include <infiniband/iba/ib_types.h>
#include <infiniband/umad_sm.h>

enum {
    PERMISSIVE_LID = 0xffff,
    MAX_HOPS = UMAD_SMP_MAX_HOPS - 1,
    MAX_OUTSTANDING = 1024,
    /* LinkSpeedExtActive2, in the top byte of PortInfo's LinkRoundTripLatency word. */
    XDR_ACTIVE = 1 << 29,
    FDR10_ACTIVE = 1,
};

/* A cable takes the first three steps, from whichever end the walk meets first. */
enum step {
    STEP_LINK,
    STEP_FDR10,
    STEP_NEIGHBOUR,
    STEP_DESCRIPTION,
    STEP_LID
};

/* It travels as a request's context. */
union question {
    struct {
        uint32_t node;
        uint8_t port, step;
        struct link_rate rate;
    };
    void *context;
};
static_assert(sizeof(union question) == sizeof(void *), "a question is one word");

struct route {
    uint8_t hops, path[UMAD_SMP_MAX_HOPS];
};

struct trouble {
    struct port_ref port;
    enum port_trouble kind;
};

struct walk {
    const struct discovery_options *options;
    struct madlayer_binding *binding;
    struct builder builder;
    GHashTable *node_by_guid;
    GArray *routes, *troubles;
    struct port_ref next; /* The next port to look through. */
    uint8_t local_port;
    bool saw_manager;
    int outstanding, first_error;
};

static void ask(struct walk *walk, const struct route *route, union question question)
{
    static const uint16_t attributes[] = {[STEP_LINK] = UMAD_SM_ATTR_PORT_INFO,
                                          [STEP_FDR10] = UMAD_SM_ATTR_MLNX_EXT_PORT_INFO,
                                          [STEP_NEIGHBOUR] = UMAD_SM_ATTR_NODE_INFO,
                                          [STEP_DESCRIPTION] = UMAD_SM_ATTR_NODE_DESC,
                                          [STEP_LID] = UMAD_SM_ATTR_PORT_INFO};
    struct madlayer_mad *mad = madlayer_get_mad(walk->binding, 0, PERMISSIVE_LID);

    if (!mad)
        g_error("out of memory");
    struct umad_smp *smp = mad->data;
    smp->method = UMAD_METHOD_GET;
    smp->attr_id = htobe16(attributes[question.step]);
    if (question.step != STEP_NEIGHBOUR && question.step != STEP_DESCRIPTION)
        smp->attr_mod = htobe32(question.port);
    smp->dr_slid = smp->dr_dlid = PERMISSIVE_LID;
    smp->hop_cnt = route->hops;
    memcpy(smp->initial_path, route->path, sizeof(route->path));
    mad->context = question.context;
    walk->outstanding++;
    madlayer_send(walk->binding, mad, true);
}

static const struct route *route_to(const struct walk *walk, uint32_t node)
{
    return &g_array_index(walk->routes, struct route, node);
}

static void note_trouble(struct walk *walk, union question question, enum port_trouble kind)
{
    g_array_append_vals(walk->troubles, &(struct trouble){{question.node, question.port}, kind}, 1);
}

static struct route route_through(const struct walk *walk, union question question)
{
    struct route route = *route_to(walk, question.node);

    route.path[++route.hops] = question.port;
    return route;
}

static void ask_neighbour(struct walk *walk, union question question)
{
    if (route_to(walk, question.node)->hops == MAX_HOPS) {
        note_trouble(walk, question, TROUBLE_TOO_FAR);
        return;
    }
    struct route route = route_through(walk, question);
    question.step = STEP_NEIGHBOUR;
    ask(walk, &route, question);
}

/* An adapter passes nothing on, so only our own port and those of switches lead further. */
static void look_through_next_ports(struct walk *walk)
{
    struct port_ref *next = &walk->next;

    while (walk->outstanding < walk->options->outstanding && next->node < walk->builder.nodes->len &&
           !walk->builder.error) {
        const struct draft_node *draft = builder_node(&walk->builder, next->node);
        bool is_switch = draft->node.kind == TOPO_SWITCH;

        if (++next->number > draft->node.port_count || (next->node && !is_switch))
            *next = (struct port_ref){next->node + 1};
        else if (!draft->ports[next->number].peer_number && (is_switch || next->number == walk->local_port))
            ask(walk, route_to(walk, next->node), (union question){{next->node, next->number, STEP_LINK}});
    }
}

static struct link_rate active_rate(const ib_port_info_t *info)
{
    static const uint8_t lanes[] = {[IB_LINK_WIDTH_ACTIVE_1X] = 1,
                                    [IB_LINK_WIDTH_ACTIVE_2X] = 2,
                                    [IB_LINK_WIDTH_ACTIVE_4X] = 4,
                                    [IB_LINK_WIDTH_ACTIVE_8X] = 8,
                                    [IB_LINK_WIDTH_ACTIVE_12X] = 12};
    unsigned extended = ib_port_info_get_link_speed_ext_active(info);
    unsigned classic = ib_port_info_get_link_speed_active(info);

    /* Each generation has a bit, in a field that older ports leave at 0. */
    return (struct link_rate){info->link_width_active < sizeof(lanes) ? lanes[info->link_width_active] : 0,
                              be32toh(info->link_rt_latency) & XDR_ACTIVE ? SPEED_XDR
                              : extended ? SPEED_FDR + __builtin_ctz(extended)
                                         : SPEED_SDR + __builtin_ctz(classic | IB_LINK_SPEED_ACTIVE_10)};
}

static void on_link(struct walk *walk, union question question, const ib_port_info_t *info)
{
    if (ib_port_info_get_port_state(info) <= IB_LINK_DOWN)
        return;
    question.rate = active_rate(info);
    question.step = STEP_FDR10;
    /* FDR10 shows as QDR everywhere but in Mellanox's own attribute. */
    if (question.rate.speed == SPEED_QDR &&
        builder_node(&walk->builder, question.node)->node.vendor_id == MELLANOX_VENDOR_ID)
        ask(walk, route_to(walk, question.node), question);
    else
        ask_neighbour(walk, question);
}

static enum topo_kind kind_of(const ib_node_info_t *info)
{
    return info->node_type == IB_NODE_TYPE_SWITCH   ? TOPO_SWITCH
           : info->node_type == IB_NODE_TYPE_ROUTER ? TOPO_ROUTER
                                                    : TOPO_ADAPTER;
}

/* Returns TOPO_NONE after a failure. */
static uint32_t meet_node(struct walk *walk, const struct route *route, const ib_node_info_t *info)
{
    void *key = GSIZE_TO_POINTER(be64toh(info->node_guid)), *known;

    if (g_hash_table_lookup_extended(walk->node_by_guid, key, nullptr, &known))
        return GPOINTER_TO_UINT(known);
    uint32_t index = builder_add_node(&walk->builder, kind_of(info), "");
    if (index == TOPO_NONE || !builder_declare_ports(&walk->builder, index, info->num_ports))
        return TOPO_NONE;
    struct topo_node *node = &builder_node(&walk->builder, index)->node;
    node->guid = be64toh(info->node_guid);
    node->system_guid = be64toh(info->sys_guid);
    node->vendor_id = be32toh(ib_node_info_get_vendor_id(info));
    node->device_id = be16toh(info->device_id);
    g_hash_table_insert(walk->node_by_guid, key, GUINT_TO_POINTER(index));
    g_array_append_vals(walk->routes, route, 1);
    ask(walk, route, (union question){{index, 0, STEP_DESCRIPTION}});
    if (walk->options->with_lids && node->kind == TOPO_SWITCH)
        ask(walk, route, (union question){{index, 0, STEP_LID}});
    return index;
}

static bool is_free_for(const struct walk *walk, struct port_ref port, struct port_ref peer)
{
    const struct draft_node *draft = builder_node(&walk->builder, port.node);

    if (!port.number || port.number > draft->node.port_count)
        return false;
    const struct draft_port *state = &draft->ports[port.number];
    return !state->peer_number || (state->peer_node == peer.node && state->peer_number == peer.number);
}

static void on_neighbour(struct walk *walk, union question question, const ib_node_info_t *info)
{
    bool is_own = question.node == TOPO_NONE;
    struct route route = is_own ? (struct route){} : route_through(walk, question);
    struct port_ref near = {question.node, question.port};
    struct port_ref far = {meet_node(walk, &route, info), ib_node_info_get_local_port_num(info)};

    if (far.node == TOPO_NONE)
        return;
    if (is_own) {
        walk->local_port = (uint8_t)far.number;
    } else if (builder_node(&walk->builder, far.node)->node.kind == kind_of(info) &&
               is_free_for(walk, near, far) && is_free_for(walk, far, near) &&
               (near.node != far.node || near.number != far.number)) {
        builder_connect(&walk->builder, near, far, question.rate);
    } else {
        note_trouble(walk, question, TROUBLE_DUPLICATE_GUID);
        return;
    }
    if (walk->options->with_lids && kind_of(info) != TOPO_SWITCH)
        ask(walk, &route, (union question){{far.node, (uint8_t)far.number, STEP_LID}});
}

/* A description is whatever its node's owner typed. */
static void on_description(struct walk *walk, uint32_t node, const uint8_t *data)
{
    char text[TOPO_MAX_DESCRIPTION_BYTES + 1] = "";

    for (unsigned i = 0; i < TOPO_MAX_DESCRIPTION_BYTES && data[i]; i++)
        text[i] = g_ascii_isprint(data[i]) ? (char)data[i] : '?';
    builder_describe(&walk->builder, node, text);
}

static void on_lid(struct walk *walk, union question question, const ib_port_info_t *info)
{
    struct draft_node *draft = builder_node(&walk->builder, question.node);

    walk->saw_manager |= (info->capability_mask & IB_PORT_CAP_IS_SM) != 0;
    if (question.port <= draft->node.port_count && be16toh(info->base_lid) <= TOPO_MAX_LIDS)
        draft->ports[question.port].lid = be16toh(info->base_lid);
}

static void on_failure(void *context, struct madlayer_mad *request, int error)
{
    struct walk *walk = context;
    union question question = {.context = request->context};

    madlayer_put_mad(request);
    walk->outstanding--;
    if (question.node == TOPO_NONE)
        walk->first_error = error;
    else if (question.step == STEP_FDR10)
        ask_neighbour(walk, question);
    else if (question.step == STEP_LINK || question.step == STEP_NEIGHBOUR)
        note_trouble(walk, question, TROUBLE_SILENT);
    look_through_next_ports(walk);
}

static void on_answer(void *context, struct madlayer_mad *mad, struct madlayer_mad *request)
{
    struct walk *walk = context;
    union question question = {.context = request->context};
    const struct umad_smp *smp = mad->data;
    const void *data = smp->data;

    if (be16toh(smp->status) & ~UMAD_SMP_DIRECTION) {
        madlayer_put_mad(mad);
        on_failure(context, request, -EREMOTEIO);
        return;
    }
    madlayer_put_mad(request);
    walk->outstanding--;
    switch ((enum step)question.step) {
    case STEP_LINK:
        on_link(walk, question, data);
        break;
    case STEP_FDR10:
        if (((const ib_mlnx_ext_port_info_t *)data)->link_speed_active & FDR10_ACTIVE)
            question.rate.speed = SPEED_FDR10;
        ask_neighbour(walk, question);
        break;
    case STEP_NEIGHBOUR:
        on_neighbour(walk, question, data);
        break;
    case STEP_DESCRIPTION:
        on_description(walk, question.node, data);
        break;
    case STEP_LID:
        on_lid(walk, question, data);
        break;
    }
    madlayer_put_mad(mad);
    look_through_next_ports(walk);
}

void discovery_add_options(GOptionContext *context, struct discovery_options *options)
{
    const GOptionEntry entries[] = {
        {"adapter", 'C', 0, G_OPTION_ARG_STRING, &options->adapter, "The adapter to start from", "NAME"},
        {"port", 'P', 0, G_OPTION_ARG_INT, &options->port, "Its port; by default the first active one", "N"},
        {"timeout", 't', 0, G_OPTION_ARG_INT, &options->timeout_ms, "For each try of a request (200)", "MS"},
        {"retries", 0, 0, G_OPTION_ARG_INT, &options->retries, "Further tries (3)", "N"},
        {"outstanding", 'o', 0, G_OPTION_ARG_INT, &options->outstanding, "Requests in flight (8)", "N"},
        {nullptr}};

    g_option_context_add_main_entries(context, entries, nullptr);
}

bool discovery_open(struct discovery *discovery, const struct discovery_options *options, GError **error)
{
    *discovery = (struct discovery){};
    if (options->timeout_ms < 1 || options->retries < 0 || options->port < 0)
        return input_error(error, "--timeout must be above 0, and --retries and --port not below it");
    if (options->outstanding < 1 || options->outstanding > MAX_OUTSTANDING)
        return input_error(error, "--outstanding takes 1 to %d, not %d", MAX_OUTSTANDING,
                           options->outstanding);
    int result = madlayer_open(options->adapter, (unsigned)options->port, &discovery->mads);
    if (result == -ENODEV)
        return input_error(error, options->adapter || options->port ? "there is no such adapter or port"
                                                                    : "there is no InfiniBand adapter");
    return !result || input_error(error, "cannot open the port's umad device: %s", strerror(-result));
}

struct madlayer_binding *discovery_bind(struct discovery *discovery, const struct discovery_options *options,
                                        struct madlayer_bind_info info, GError **error)
{
    struct madlayer_binding *binding;

    info.timeout_ms = (unsigned)options->timeout_ms;
    info.tries = (unsigned)options->retries + 1;
    info.max_in_flight = (unsigned)options->outstanding;
    int result = madlayer_bind(discovery->mads, &info, &binding);
    if (result)
        (void)input_error(error, "cannot register for management datagrams: %s", strerror(-result));
    return result ? nullptr : binding;
}

bool discovery_walk(struct discovery *discovery, const struct discovery_options *options, GError **error)
{
    struct madlayer_port_info port;
    struct text_file source = {.path = "the fabric"};
    struct walk walk = {options};

    if (!madlayer_query_port(discovery->mads, &port) && port.is_roce)
        return input_error(error, "%s port %u is RoCE, which has no subnet to walk", port.adapter,
                           port.number);
    walk.binding = discovery_bind(discovery, options,
                                  (struct madlayer_bind_info){UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1,
                                                              .on_receive = on_answer, on_failure, &walk},
                                  error);
    if (!walk.binding)
        return false;
    walk.node_by_guid = g_hash_table_new(nullptr, nullptr);
    walk.routes = g_array_new(false, false, sizeof(struct route));
    g_autoptr(GArray) troubles = walk.troubles = g_array_new(false, false, sizeof(struct trouble));
    builder_init(&walk.builder, &source);
    ask(&walk, &(struct route){}, (union question){{TOPO_NONE, 0, STEP_NEIGHBOUR}});
    int result = madlayer_drain(discovery->mads);
    madlayer_unbind(walk.binding);
    g_hash_table_unref(walk.node_by_guid);
    g_array_unref(walk.routes);
    if (result || walk.first_error)
        (void)builder_fail_at(&walk.builder, 0, "our own adapter does not answer: %s",
                              strerror(result ? -result : -walk.first_error));

    const struct topology *found = discovery->topology = builder_finish(&walk.builder, nullptr, error);
    if (!found)
        return false;
    discovery->local_port = found->nodes[0].first_port + walk.local_port;
    discovery->saw_manager = walk.saw_manager;
    discovery->troubles = g_new0(uint8_t, found->port_count);
    for (unsigned i = 0; i < troubles->len; i++) {
        const struct trouble *trouble = &g_array_index(troubles, struct trouble, i);
        uint32_t index = found->nodes[trouble->port.node].first_port + trouble->port.number;

        if (found->ports[index].peer == TOPO_NONE)
            discovery->troubles[index] = trouble->kind;
    }
    return true;
}

void discovery_clear(struct discovery *discovery)
{
    g_clear_pointer(&discovery->mads, madlayer_close);
    g_clear_pointer(&discovery->topology, topology_free);
    g_clear_pointer(&discovery->troubles, g_free);
}
