#include "tests/fabric/bench.h"

static struct bench bench;

static void on_receive(struct endpoint *endpoint, uint32_t port, struct packet *packet)
{
    const struct arrival arrival = {port, clock_now_ns(bench.emu->clock), packet->headers};

    g_array_append_val(bench.arrivals, arrival);
    packet_free(packet);
}

static void on_lost(struct endpoint *endpoint, const struct packet *packet, const char *cause)
{
    bench.losses++;
    g_free(bench.cause);
    bench.cause = g_strdup(cause);
}

struct bench *bench_open(const char *topology, struct fabric_options options)
{
    const struct emu_options emu_options = {options, .builtin_sm = true, .fixed_addresses = true};

    bench = (struct bench){topology_load(topology, nullptr, nullptr), .probe = {on_receive, on_lost}};
    assert_non_null(bench.topology);
    bench.emu = emu_new(bench.topology, &emu_options, nullptr);
    assert_non_null(bench.emu);
    bench.fabric = bench.emu->fabric;
    bench.arrivals = g_array_new(false, false, sizeof(struct arrival));
    fabric_attach(bench.fabric, ENDPOINT_DATA, &bench.probe);
    emu_start_faults(bench.emu);
    return &bench;
}

int bench_close(void **state)
{
    emu_free(bench.emu);
    topology_free(bench.topology);
    g_array_unref(bench.arrivals);
    g_free(bench.cause);
    return 0;
}

uint32_t port_named(const char *name)
{
    uint32_t port = topology_find_port(bench.topology, name);

    assert_int_not_equal(port, TOPO_NONE);
    return port;
}

uint32_t node_named(const char *name)
{
    uint32_t node = topology_find_node(bench.topology, name);

    assert_int_not_equal(node, TOPO_NONE);
    return node;
}

struct port_info *info_of(const char *port)
{
    return fabric_port(&bench.emu->arena, port_named(port));
}

uint64_t counter_of(const char *port, enum port_counter counter)
{
    fabric_settle_counters(bench.fabric);
    return port_counters(&bench.emu->arena, port_named(port))[counter];
}

const struct fault *inject(const char *text)
{
    GError *error = nullptr;
    const struct fault *fault = faults_add(bench.emu->faults, text, &error);

    if (!fault)
        fail_msg("%s", error->message);
    return fault;
}

struct headers headers_to(const char *port)
{
    struct headers headers = {
        .dlid = info_of(port)->lid,
        .has_grh = bench.emu->options.fabric.roce,
        .operation = OP_SEND_ONLY,
        .pkey = 0xffff,
        .dest_qp = 0x20,
    };

    port_gid(&bench.emu->arena, port_named(port), 0, headers.grh.dgid);
    return headers;
}

void send_packets(const char *port, struct headers headers, uint32_t payload_bytes, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct packet *packet = packet_new(payload_bytes, false);

        packet->headers = headers;
        packet->headers.psn = bench.next_psn++;
        fabric_send(bench.fabric, port_named(port), packet);
    }
}

void run_for(uint64_t ns)
{
    uint64_t until_ns = clock_now_ns(bench.emu->clock) + ns;

    while (clock_step(bench.emu->clock, until_ns))
        ;
    clock_set(bench.emu->clock, until_ns);
}

const struct arrival *arrival_at(unsigned index)
{
    assert_true(index < bench.arrivals->len);
    return &g_array_index(bench.arrivals, struct arrival, index);
}

bool is_clean(const char *from, const char *to)
{
    struct headers headers = headers_to(to);
    struct path path;

    return fabric_trace(bench.fabric, port_named(from), &headers, &path) &&
           path.destination == port_named(to);
}

void expect_text(const char *text, const char *pattern)
{
    if (!g_regex_match_simple(pattern, text, 0, 0))
        fail_msg("'%s' does not match '%s'", text, pattern);
}

void expect_delivery(const char *from, const char *to)
{
    unsigned before = bench.arrivals->len;

    send_packets(from, headers_to(to), 8, 1);
    run_for(100 * NS_PER_US);
    assert_int_equal(bench.arrivals->len, before + 1);
    assert_int_equal(arrival_at(before)->port, port_named(to));
}

void expect_loss(const char *from, struct headers headers, uint32_t payload_bytes, const char *pattern)
{
    unsigned arrivals = bench.arrivals->len, losses = bench.losses;

    send_packets(from, headers, payload_bytes, 1);
    assert_int_equal(bench.losses, losses); /* Only the clock calls back. */
    run_for(100 * NS_PER_US);
    assert_int_equal(bench.arrivals->len, arrivals);
    assert_int_equal(bench.losses, losses + 1);
    expect_text(bench.cause, pattern);
}
