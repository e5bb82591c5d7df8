/* Runs a pattern as a verbs program would: a QP at each end of a flow, RDMA writes, and a CQ for each host.
 */
#include "tools/fauxband/traffic/traffic.h"

#include "emu/hca/hca.h"

enum {
    QUEUE_DEPTH = 4,
    RETRY_COUNT = 7, /* For RNR, that is for ever. */
    BUFFER_ADDRESS = 0x10000,
    STEPS_PER_LOOK_AT_THE_WALL = 4096,
};

struct load;

struct station {
    struct load *load;
    struct timer wake;
    struct hca_context *context;
    uint32_t port, pd, cq, key;
    uint32_t cq_depth;
    struct connection *outgoing; /* The one whose messages wait for those that the station receives. */
};

/* One chain of flows, at the flow that it has reached. */
struct connection {
    struct flow *flow, *chain_end;
    uint32_t sender, receiver; /* QPs. */
    uint32_t allowed, posted, completed;
};

struct load {
    struct emu *emu;
    const struct pattern *pattern;
    const struct load_options *options;
    struct station *stations;
    struct connection *connections;
    uint64_t start_ns;
    uint64_t outstanding;
};

/* Our own requests are valid and the patterns' limits keep within the adapters', so none of these can fail.
 */
static void must(int result)
{
    if (result < 0)
        g_error("built-in traffic: %s", g_strerror(-result));
}

static const struct qp *qp_at(const struct load *load, uint32_t handle)
{
    return &hca_get_tables(load->emu->hca)->qps[handle];
}

static uint32_t create_qp(const struct station *station)
{
    const struct qp_spec spec = {
        IBV_QPT_RC,        station->pd, station->cq, station->cq, .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1},
        .signal_all = true};
    uint32_t handle;

    must(hca_create_qp(station->context, &spec, &handle));
    return handle;
}

static void connect_qp(const struct station *here, uint32_t qp, const struct station *there, uint32_t peer_qp)
{
    const struct load *load = here->load;
    const struct arena *arena = &load->emu->arena;
    const struct port_info *port = fabric_port(arena, here->port), *peer = fabric_port(arena, there->port);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = port->number,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = MIN(port->mtu, peer->mtu),
        .dest_qp_num = qp_at(load, peer_qp)->qpn,
        .ah_attr = {.dlid = peer->lid, .port_num = port->number, .is_global = fabric_state(arena)->roce},
        .min_rnr_timer = 1,
        .timeout = load->options->qp_timeout,
        .retry_cnt = RETRY_COUNT,
        .rnr_retry = RETRY_COUNT,
    };

    attr.ah_attr.grh.hop_limit = PATH_MAX_HOPS;
    attr.ah_attr.grh.sgid_index = attr.ah_attr.is_global && port->ipv4 && peer->ipv4;
    port_gid(arena, there->port, attr.ah_attr.grh.sgid_index, attr.ah_attr.grh.dgid.raw);
    must(hca_modify_qp(here->context, qp, &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    must(hca_modify_qp(here->context, qp, &attr,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    must(hca_modify_qp(here->context, qp, &attr,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC));
}

/* A completion's id names the connection, and whether it is for a receive: a failed one has no opcode. */
static uint64_t request_id(const struct load *load, const struct connection *connection, bool receive)
{
    return (uint64_t)(connection - load->connections) << 1 | receive;
}

static void post_receive(struct load *load, const struct connection *connection)
{
    const struct receive_wqe wqe = {.wr_id = request_id(load, connection, true)};

    must(ring_post_receive(&load->emu->arena, &qp_at(load, connection->receiver)->rq, &wqe));
}

static void post_sends(struct load *load, struct connection *connection)
{
    const struct flow *flow = connection->flow;
    const struct send_wqe wqe = {
        .wr_id = request_id(load, connection, false),
        .opcode = load->pattern->messages > 1 ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
        .rkey = load->stations[flow->destination].key,
        .remote_address = BUFFER_ADDRESS,
        .bytes = flow->message_bytes,
        .sge_count = 1,
        .sges = {{BUFFER_ADDRESS, flow->message_bytes, load->stations[flow->source].key}},
    };

    while (flow->outcome == FLOW_UNFINISHED &&
           connection->posted < MIN(connection->allowed, load->pattern->messages) &&
           connection->posted - connection->completed < QUEUE_DEPTH) {
        must(ring_post_send(&load->emu->arena, &qp_at(load, connection->sender)->sq, &wqe));
        hca_ring_doorbell(load->emu->hca, qp_at(load, connection->sender)->qpn);
        connection->posted++;
        load->outstanding++;
    }
}

static uint64_t elapsed_ns(const struct load *load)
{
    return clock_now_ns(load->emu->clock) - load->start_ns;
}

static void start_flow(struct load *load, struct connection *connection, struct flow *flow)
{
    struct station *source = &load->stations[flow->source], *destination = &load->stations[flow->destination];

    *connection = (struct connection){flow, connection->chain_end, .allowed = 1};
    connection->sender = create_qp(source);
    connection->receiver = create_qp(destination);
    connect_qp(source, connection->sender, destination, connection->receiver);
    connect_qp(destination, connection->receiver, source, connection->sender);
    for (unsigned i = 0; load->pattern->messages > 1 && i < QUEUE_DEPTH; i++)
        post_receive(load, connection);
    source->outgoing = connection;
    flow->start_ns = elapsed_ns(load);
    post_sends(load, connection);
}

static void end_flow(struct load *load, struct connection *connection, enum flow_outcome outcome)
{
    struct flow *flow = connection->flow;

    flow->outcome = outcome;
    flow->end_ns = elapsed_ns(load);
    if (flow + 1 == connection->chain_end)
        return;
    must(hca_destroy_qp(load->stations[flow->source].context, connection->sender, nullptr));
    must(hca_destroy_qp(load->stations[flow->destination].context, connection->receiver, nullptr));
    start_flow(load, connection, flow + 1);
}

static void on_completion(struct station *station, const struct ibv_wc *wc)
{
    struct load *load = station->load;
    struct connection *connection = &load->connections[wc->wr_id >> 1];

    if (wc->wr_id & 1) {
        if (wc->status != IBV_WC_SUCCESS)
            return;
        post_receive(load, connection);
        station->outgoing->allowed++;
        post_sends(load, station->outgoing);
        return;
    }
    load->outstanding--;
    if (connection->flow->outcome != FLOW_UNFINISHED)
        return;
    if (wc->status != IBV_WC_SUCCESS)
        end_flow(load, connection, FLOW_FAILED);
    else if (++connection->completed == load->pattern->messages)
        end_flow(load, connection, FLOW_COMPLETED);
    else
        post_sends(load, connection);
}

static void poll_station(struct timer *timer)
{
    struct station *station = container_of(timer, struct station, wake);
    struct ibv_wc wc;

    while (hca_poll_cq(station->load->emu->hca, station->cq, 1, &wc))
        on_completion(station, &wc);
}

static void open_station(struct load *load, uint32_t host)
{
    struct station *station = &load->stations[host];
    struct hca *hca = load->emu->hca;

    station->load = load;
    station->wake.fire = poll_station;
    station->port = traffic_port(load->emu->topology, host);
    station->context = hca_open(hca, load->emu->topology->ports[station->port].node);
    must(hca_alloc_pd(station->context, &station->pd));
    must(hca_register(station->context,
                      &(struct region_spec){station->pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
                                            BUFFER_ADDRESS, HCA_MAX_MESSAGE_BYTES, BUFFER_ADDRESS},
                      &station->key));
    must(hca_create_cq(station->context, &(struct cq_spec){.depth = station->cq_depth}, &station->cq));
    hca_wake_on_completion(hca, station->cq, &station->wake);
}

static void open_stations(struct load *load)
{
    const struct pattern *pattern = load->pattern;

    for (unsigned i = 0; i < pattern->flows->len; i++) {
        const struct flow *flow = &g_array_index(pattern->flows, struct flow, i);
        struct station *destination = &load->stations[flow->destination];

        if (i % pattern->chain_length == 0)
            load->stations[flow->source].cq_depth += QUEUE_DEPTH;
        if (!destination->cq_depth || pattern->messages > 1)
            destination->cq_depth += QUEUE_DEPTH;
    }
    for (uint32_t host = 0; host < load->emu->topology->host_count; host++)
        if (load->stations[host].cq_depth)
            open_station(load, host);
}

struct load_result load_run(struct emu *emu, struct pattern *pattern, const struct load_options *options)
{
    unsigned chains = pattern->flows->len / pattern->chain_length;
    g_autofree struct station *stations = g_new0(struct station, emu->topology->host_count);
    g_autofree struct connection *connections = g_new0(struct connection, chains);
    struct load load = {emu, pattern, options, stations, connections, clock_now_ns(emu->clock)};
    bool timed_out = false;

    open_stations(&load);
    for (unsigned i = 0; i < chains; i++) {
        struct flow *first = &g_array_index(pattern->flows, struct flow, i * pattern->chain_length);

        connections[i].chain_end = first + pattern->chain_length;
        start_flow(&load, &connections[i], first);
    }
    for (unsigned steps = 1; load.outstanding && !timed_out && clock_step(emu->clock, CLOCK_NEVER); steps++)
        timed_out = steps % STEPS_PER_LOOK_AT_THE_WALL == 0 && options->deadline_us &&
                    g_get_monotonic_time() > options->deadline_us;

    for (uint32_t host = 0; host < emu->topology->host_count; host++) {
        if (stations[host].context)
            hca_close(stations[host].context);
        timer_stop(emu->clock, &stations[host].wake);
    }
    return (struct load_result){elapsed_ns(&load), timed_out};
}
