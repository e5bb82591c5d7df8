/* Any bytes, as a file that is not a topology, give a result or an error that names the file. Nothing is run.
 */
#include "drivers/nd/support/catalogue.h"
#include "drivers/pm/config.h"
#include "emu/sm/partitions.h"
#include "fabric/trunk/parts.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tools/fauxband/replay/record.h"
#include "tools/fauxband/scenario/scenario.h"
#include "tools/fauxband/traffic/traffic.h"

enum kind {
    SCENARIO,
    REPLAY,
    PARTITIONS,
    PM_CONFIGURATION,
    PATTERN,
    CATALOGUE,
    PARTS,
    KINDS
};

static struct topology *topology;

static void read_scenario(const char *path)
{
    g_autoptr(GError) error = nullptr;
    struct scenario *scenario = scenario_load(path, &error);

    expect_result_or_error(scenario, error, path);
    if (!scenario)
        return;
    assert(scenario->plan->commands->len);
    bool fits = scenario_check(scenario, topology, &error);
    expect_result_or_error(fits, error, path);
    scenario_free(scenario);
}

static void read_replay(const char *path)
{
    g_autoptr(GError) error = nullptr;
    struct record *record = record_read(path, &error);

    expect_result_or_error(record, error, path);
    if (!record)
        return;
    /* A file from elsewhere cannot choose what gets written. */
    assert(!record->plan->emu.pcap_path && !record->plan->report && !record->plan->seed.replay_file);
    assert(record->plan->commands->len && record->plan->emu.seeded);
    record_free(record);
}

static void read_partitions(const char *path)
{
    g_autoptr(GError) error = nullptr;
    struct partitions *partitions = partitions_load(path, &error);
    uint16_t pkeys[4];

    expect_result_or_error(partitions, error, path);
    if (!partitions)
        return;
    /* The manager is always in the default partition. */
    assert(partitions_of_port(partitions, 1, TOPO_SWITCH, true, pkeys, G_N_ELEMENTS(pkeys)) > 0);
    partitions_of_port(partitions, 0x0002c90300000101, TOPO_ADAPTER, false, pkeys, G_N_ELEMENTS(pkeys));
    partitions_free(partitions);
}

static void read_pm_configuration(const char *path)
{
    struct config config;
    int error = config_read(&config, path);

    assert(!error || g_str_has_prefix(pmErrorDetail(), path));
    for (int i = 0; !error && i < config.node_count; i++) {
        assert(config_find(&config, config.entries[i].number) == &config.nodes[i]);
        assert(config.nodes[i].slot < MAX_NODES_PER_PORT);
    }
    config_clear(&config);
}

static void read_pattern_file(const char *path)
{
    g_autoptr(GError) error = nullptr;
    struct pattern pattern;
    bool made = pattern_make(&pattern, topology, path, 1, 0, &error);

    expect_result_or_error(made, error, path);
    for (unsigned i = 0; i < pattern.flows->len; i++) {
        const struct flow *flow = &g_array_index(pattern.flows, struct flow, i);

        assert(flow->source != flow->destination &&
               MAX(flow->source, flow->destination) < topology->host_count);
    }
    pattern_clear(&pattern);
}

static void read_catalogue(const char *path)
{
    struct catalogue catalogue;

    if (!g_getenv("ND_CATALOGUE"))
        g_setenv("ND_CATALOGUE", path, true);
    silence_errors(true);
    catalogue_read(&catalogue);
    silence_errors(false);
    for (size_t i = 0; i < catalogue.count; i++)
        assert(catalogue.lines[i].is_entry == (*catalogue.lines[i].text == '/'));
    catalogue_free(&catalogue);
}

/* Each line is the value of one --part. */
static void cut_parts(struct input *input)
{
    unsigned count = 2 + take_byte(input) % 4;
    g_autofree char *text = take_text(input);
    g_auto(GStrv) named = g_strsplit(text, "\n", -1);
    g_autoptr(GError) error = nullptr;
    g_autofree uint8_t *parts = parts_cut(topology, count, named, &error);

    expect_result_or_error(parts, error, "");
    for (uint32_t node = 0; parts && node < topology->node_count; node++)
        assert(parts[node] < count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static void (*const readers[KINDS])(const char *path) = {
        [SCENARIO] = read_scenario,     [REPLAY] = read_replay,
        [PARTITIONS] = read_partitions, [PM_CONFIGURATION] = read_pm_configuration,
        [PATTERN] = read_pattern_file,  [CATALOGUE] = read_catalogue,
    };
    struct input input = {data, bytes};
    enum kind kind = take_byte(&input) % KINDS;

    if (!topology)
        topology = topology_load("fat-tree:6,radix=4", nullptr, nullptr);
    if (kind == PARTS)
        cut_parts(&input);
    else
        readers[kind](take_file(&input, "input"));
    return 0;
}

void fuzz_examples(void)
{
    example_files(SCENARIO, "scenarios/[dk]*.yaml");
    example_files(SCENARIO, "scenarios/gm/*.yaml");
    example_text(SCENARIO,
                 "version: 1\nseed: 7\nnic: hca,lanai4:sram=512K\nrate: 4xQDR\nmtu: 1024\npace: True\n"
                 "sm: none\nlink-layer: roce\ntimeout: 5s\ngrace: 1s\npartitions: p.conf\nquiet: false\n"
                 "trunk: 1/2:shm:name\npart: leaf0\ngateway: node3:192.0.2.128/24:net_null0\n"
                 "commands:\n- &first {run: [a, b], host: node1, env: {A: b}, ready: {output: 'x+'}}\n"
                 "- *first\n- {run: c, ready: 1s, expect: {status: killed, no-output: [y], time: {max: 1}}}\n"
                 "expect:\n- {event: IBV_EVENT_PORT_ERR, host: node0, count: {min: 2}, at: {min: 1ms}}\n"
                 "- {counter: symbol_error, port: leaf0/P1, value: 3}\n- summary: z\n- time: {min: 1s}\n");
    example_text(REPLAY,
                 "{\"fauxband_replay\": 1, \"seed\": \"7\", \"options\": [[\"topology\", \"pair\"], "
                 "[\"timeout\", \"1s\"]], \"faults\": [\"drop 1% on node0\"], \"commands\": [{\"host\": "
                 "\"node1\", \"argv\": [\"a\", {\"base64\": \"/w==\"}], \"environment\": [\"A=b\"], "
                 "\"may_fail\": false, \"ready\": \"output\", \"ready_delay_ns\": 0, \"ready_output\": "
                 "\"x+\"}], \"input\": \"/dev/null\", \"status\": 1, \"timed_out\": false, \"trail\": "
                 "{\"events\": 2, \"digest\": \"00ff\", \"stride\": 1, \"marks\": \"AAAAAAAAAAA=\"}, "
                 "\"surroundings\": {}, \"folder\": \".\", \"scenario\": \"s.yaml\"}");
    example_files(PARTITIONS, "tests/management/partitions.conf");
    example_files(PM_CONFIGURATION, "scenarios/drivers/pm-*.conf");
    example_text(PM_CONFIGURATION,
                 "srqmode 1\nckoptmode 0\n1 a fe80::1\n0 b 127.0.0.2 # Twice.\n2 B 127.0.0.2\n");
    example_text(PATTERN, "# Flows\nnode0 node1\nnode2\tnode5 64KiB\n");
    example_text(CATALOGUE, "# Providers\r\n/lib/one.so\r\n\n /lib/two.so \r/lib/three.so");
    example_text(PARTS, "1leaf0,node1*\nspine?,node5");
    example_text(PARTS, "1*not UTF-8 \xe5");
}
