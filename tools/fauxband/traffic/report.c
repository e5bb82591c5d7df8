/* What a load did: completion times and the busiest links. */
#include "fabric/base/plain_text.h"
#include "tools/fauxband/traffic/traffic.h"

#include <inttypes.h>
#include <jansson.h>

enum {
    BUSIEST_LINKS = 5
};

static const struct {
    const char *name;
    unsigned percent;
} quantiles[] = {{"min", 0}, {"median", 50}, {"p99", 99}, {"max", 100}};

static const char *const outcomes[] = {"unfinished", "completed", "failed"};

struct link_load {
    uint32_t port;
    uint64_t bytes;
    double busy, waiting; /* Shares of the load's duration. */
};

struct digest {
    uint64_t flows[G_N_ELEMENTS(outcomes)];
    uint64_t bytes;
    uint64_t quantiles_ns[G_N_ELEMENTS(quantiles)];
    struct fabric_totals totals;
    struct link_load links[BUSIEST_LINKS];
    unsigned link_count;
};

static const struct flow *flow_at(const struct traffic_report *report, unsigned index)
{
    return &g_array_index(report->pattern->flows, struct flow, index);
}

static uint64_t flow_bytes(const struct traffic_report *report, const struct flow *flow)
{
    return (uint64_t)flow->message_bytes * report->pattern->messages;
}

static double gigabits_per_s(uint64_t bytes, uint64_t ns)
{
    return ns ? 8.0 * (double)bytes / (double)ns : 0;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void digest_flows(const struct traffic_report *report, struct digest *digest)
{
    g_autofree uint64_t *times = g_new(uint64_t, report->pattern->flows->len);
    uint64_t count = 0;

    for (unsigned i = 0; i < report->pattern->flows->len; i++) {
        const struct flow *flow = flow_at(report, i);

        digest->flows[flow->outcome]++;
        if (flow->outcome == FLOW_COMPLETED) {
            times[count++] = flow->end_ns - flow->start_ns;
            digest->bytes += flow_bytes(report, flow);
        }
    }
    qsort(times, count, sizeof(*times), compare_times);
    for (size_t i = 0; count && i < G_N_ELEMENTS(quantiles); i++)
        digest->quantiles_ns[i] = times[MAX((count * quantiles[i].percent + 99) / 100, 1) - 1];
}

static void digest_links(const struct traffic_report *report, struct digest *digest)
{
    const struct arena *arena = &report->emu->arena;

    for (uint32_t port = 0; report->duration_ns && port < fabric_state(arena)->port_count; port++) {
        const uint64_t *counters = port_counters(arena, port);
        struct link_rate rate = fabric_port(arena, port)->rate;
        double capacity_bytes =
            (double)link_rate_bits_per_s(rate) / 8 * (double)report->duration_ns / NS_PER_S;
        struct link_load link = {port, counters[COUNTER_XMIT_BYTES],
                                 (double)counters[COUNTER_XMIT_BYTES] / capacity_bytes,
                                 (double)counters[COUNTER_XMIT_WAIT] * rate.lanes / capacity_bytes};
        unsigned at = digest->link_count;

        while (at > 0 && link.busy > digest->links[at - 1].busy)
            at--;
        if (!link.bytes || at == BUSIEST_LINKS)
            continue;
        digest->link_count = MIN(digest->link_count + 1, BUSIEST_LINKS);
        memmove(&digest->links[at + 1], &digest->links[at], (digest->link_count - 1 - at) * sizeof(link));
        digest->links[at] = link;
    }
}

static struct digest digest_of(const struct traffic_report *report)
{
    struct digest digest = {.totals = fabric_totals(report->emu->fabric)};

    digest.totals.packet_hops -= report->before.packet_hops;
    digest.totals.lost_packets -= report->before.lost_packets;
    digest_flows(report, &digest);
    digest_links(report, &digest);
    return digest;
}

static char *far_end_name(const struct traffic_report *report, uint32_t port)
{
    uint32_t peer = fabric_port(&report->emu->arena, port)->peer;

    return peer == IB_NONE ? g_strdup("nothing") : topology_port_name(report->emu->topology, peer);
}

static void print_time(FILE *out, const char *before, uint64_t ns)
{
    uint64_t unit_ns = ns >= NS_PER_S ? NS_PER_S : ns >= NS_PER_MS ? NS_PER_MS : NS_PER_US;

    fprintf(out, "%s %.3f %s", before, (double)ns / (double)unit_ns,
            unit_ns == NS_PER_S    ? "s"
            : unit_ns == NS_PER_MS ? "ms"
                                   : "us");
}

static void print_flow(const struct traffic_report *report, const struct flow *flow, FILE *out)
{
    const struct topo_host *hosts = report->emu->topology->hosts;

    fprintf(out, "  %s -> %s: %s", hosts[flow->source].name, hosts[flow->destination].name,
            outcomes[flow->outcome]);
    if (flow->outcome != FLOW_UNFINISHED)
        print_time(out, " after", flow->end_ns - flow->start_ns);
    if (flow->outcome == FLOW_COMPLETED)
        fprintf(out, ", %.2f Gb/s", gigabits_per_s(flow_bytes(report, flow), flow->end_ns - flow->start_ns));
    fputc('\n', out);
}

void report_as_text(const struct traffic_report *report, FILE *out)
{
    struct digest digest = digest_of(report);

    fprintf(out, "%" PRIu64 " of %u flows completed", digest.flows[FLOW_COMPLETED],
            report->pattern->flows->len);
    print_time(out, " in", report->duration_ns);
    fprintf(out, " of virtual time: %.2f Gb/s in all, %" PRIu64 " packet hops\n",
            gigabits_per_s(digest.bytes, report->duration_ns), digest.totals.packet_hops);
    for (size_t i = 0; digest.flows[FLOW_COMPLETED] && i < G_N_ELEMENTS(quantiles); i++) {
        fputs(i ? ", " : "completion times: ", out);
        print_time(out, quantiles[i].name, digest.quantiles_ns[i]);
        fputs(i + 1 == G_N_ELEMENTS(quantiles) ? "\n" : "", out);
    }
    for (unsigned i = 0; i < digest.link_count; i++) {
        const struct link_load *link = &digest.links[i];
        g_autofree char *from = topology_port_name(report->emu->topology, link->port);
        g_autofree char *to = far_end_name(report, link->port);

        fprintf(out, "%s  %s -> %s: %.1f%% busy, %.1f%% waiting for credits\n", i ? "" : "busiest links:\n",
                blank_controls(from), blank_controls(to), 100 * link->busy, 100 * link->waiting);
    }
    for (unsigned i = 0; report->each_flow && i < report->pattern->flows->len; i++) {
        fputs(i ? "" : "flows:\n", out);
        print_flow(report, flow_at(report, i), out);
    }
}

static double seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

static json_t *links_json(const struct traffic_report *report, const struct digest *digest)
{
    json_t *links = json_array();

    for (const struct link_load *link = digest->links; link < digest->links + digest->link_count; link++) {
        g_autofree char *from = topology_port_name(report->emu->topology, link->port);
        g_autofree char *to = far_end_name(report, link->port);

        json_array_append_new(links, json_pack("{ss ss sI sf sf}", "from", from, "to", to, "bytes",
                                               (json_int_t)link->bytes, "busy", link->busy, "waiting",
                                               link->waiting));
    }
    return links;
}

static json_t *flows_json(const struct traffic_report *report)
{
    const struct topo_host *hosts = report->emu->topology->hosts;
    json_t *flows = json_array();

    for (unsigned i = 0; i < report->pattern->flows->len; i++) {
        const struct flow *flow = flow_at(report, i);

        json_array_append_new(
            flows,
            json_pack("{ss ss sI ss sf so}", "source", hosts[flow->source].name, "destination",
                      hosts[flow->destination].name, "bytes", (json_int_t)flow_bytes(report, flow), "outcome",
                      outcomes[flow->outcome], "start_seconds", seconds(flow->start_ns), "end_seconds",
                      flow->outcome == FLOW_UNFINISHED ? json_null() : json_real(seconds(flow->end_ns))));
    }
    return flows;
}

void report_as_json(const struct traffic_report *report, FILE *out)
{
    struct digest digest = digest_of(report);
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"flows", report->pattern->flows->len},     {"completed", digest.flows[FLOW_COMPLETED]},
        {"failed", digest.flows[FLOW_FAILED]},      {"bytes", digest.bytes},
        {"packet_hops", digest.totals.packet_hops}, {"lost_packets", digest.totals.lost_packets},
    };
    json_t *root = json_object(), *times = json_object();

    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        json_object_set_new(root, counts[i].name, json_integer((json_int_t)counts[i].value));
    for (size_t i = 0; digest.flows[FLOW_COMPLETED] && i < G_N_ELEMENTS(quantiles); i++)
        json_object_set_new(times, quantiles[i].name, json_real(seconds(digest.quantiles_ns[i])));
    json_object_set_new(root, "deadlocked",
                        json_boolean(digest.totals.credit_loops > report->before.credit_loops));
    json_object_set_new(root, "virtual_seconds", json_real(seconds(report->duration_ns)));
    json_object_set_new(root, "gigabits_per_second",
                        json_real(gigabits_per_s(digest.bytes, report->duration_ns)));
    json_object_set_new(root, "completion_seconds", times);
    json_object_set_new(root, "busiest_links", links_json(report, &digest));
    if (report->each_flow)
        json_object_set_new(root, "each_flow", flows_json(report));
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    fputc('\n', out);
    json_decref(root);
}
