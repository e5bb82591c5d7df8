#include "fabric/base/rng.h"
#include "fabric/topology/write.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char *const samples[] = {SAMPLES "grouped.ibnetdiscover", SAMPLES "table.ports",
                                      SAMPLES "ibsim.net", SAMPLES "plan.topo", SAMPLES "topology.conf"};

static struct topology *load(const char *source)
{
    GError *error = nullptr;
    struct topology *topology = topology_load(source, nullptr, &error);

    if (!topology)
        fail_msg("%s", error->message);
    return topology;
}

static struct topology *parse(const char *text, size_t bytes, GError **error)
{
    struct text_file file;

    if (!text_file_from_bytes(&file, "in", text, bytes, error))
        return nullptr;

    struct topology *topology = topology_parse(&file, nullptr, error);

    text_file_clear(&file);
    return topology;
}

static char *written(const struct topology *topology, void (*write)(const struct topology *, FILE *))
{
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);

    write(topology, out);
    fclose(out);
    return text;
}

static const struct topo_node *node_named(const struct topology *topology, const char *name)
{
    uint32_t node = topology_find_node(topology, name);

    if (node == TOPO_NONE)
        fail_msg("no node %s", name);
    return &topology->nodes[node];
}

static const struct topo_port *port_named(const struct topology *topology, const char *name)
{
    uint32_t port = topology_find_port(topology, name);

    if (port == TOPO_NONE)
        fail_msg("no port %s", name);
    return &topology->ports[port];
}

/* `expected` is the peer and the rate, such as "leaf0/P1 4xEDR". */
static void expect_cable(const struct topology *topology, const char *from, const char *expected)
{
    const struct topo_port *port = port_named(topology, from);

    assert_int_not_equal(port->peer, TOPO_NONE);

    g_autofree char *peer = topology_port_name(topology, port->peer);
    g_autofree char *seen =
        g_strdup_printf("%s %ux%s", peer, port->rate.lanes, link_speed_name(port->rate.speed));

    assert_string_equal(seen, expected);
}

static void expect_counts(const struct topology *topology, unsigned hosts, unsigned switches, unsigned links)
{
    assert_int_equal(topology->host_count, hosts);
    assert_int_equal(topology_count(topology).switches, switches);
    assert_int_equal(topology_count(topology).links, links);
}

/* The most cables between the first node and any other; TOPO_NONE if one cannot be reached. */
static uint32_t farthest(const struct topology *topology)
{
    g_autofree uint32_t *queue = g_new0(uint32_t, topology->node_count);
    g_autofree uint32_t *hops = g_new0(uint32_t, topology->node_count);
    uint32_t length = 1;

    for (uint32_t i = 0; i < length; i++) {
        const struct topo_node *node = &topology->nodes[queue[i]];

        for (uint32_t port = node->first_port; port <= node->first_port + node->port_count; port++) {
            uint32_t peer = topology->ports[port].peer,
                     next = peer == TOPO_NONE ? 0 : topology->ports[peer].node;

            if (next && !hops[next]) {
                hops[next] = hops[queue[i]] + 1;
                queue[length++] = next;
            }
        }
    }
    return length == topology->node_count ? hops[queue[length - 1]] : TOPO_NONE;
}

static void generators_have_their_textbook_shapes(void **state)
{
    static const struct {
        const char *source;
        unsigned hosts, switches, links, farthest;
    } cases[] = {
        {nullptr, 4, 1, 4, 2},
        {"pair", 2, 0, 1, 1},
        {"star:254", 254, 1, 254, 2},
        {"star:2,adapters=2,ports=2", 2, 1, 8, 2},
        {"fat-tree:4", 4, 4, 40, 4},
        {"fat-tree:648", 648, 54, 1296, 4},
        {"fat-tree:16,radix=4", 16, 20, 48, 6},
        {"fat-tree:9,radix=4", 9, 15, 31, 6},
        {"torus:4x4x4", 64, 64, 256, 8},
        {"torus:5,hosts=2", 10, 5, 15, 4},
        {"dragonfly:9", 72, 36, 162, 5},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct topology *topology = load(cases[i].source);

        expect_counts(topology, cases[i].hosts, cases[i].switches, cases[i].links);
        assert_int_equal(farthest(topology), cases[i].farthest);
        for (uint32_t host = 0; host < topology->host_count; host++)
            assert_int_equal(strtoul(topology->hosts[host].name + strlen("node"), nullptr, 10), host);
        topology_free(topology);
    }
}

static void a_dump_keeps_its_quirks(void **state)
{
    struct topology *topology = load(SAMPLES "grouped.ibnetdiscover");

    expect_counts(topology, 4, 2, 9);
    expect_cable(topology, "gpu1/P1", "edge-1/P2 4xNDR");
    expect_cable(topology, "gpu1/mlx5_1/P2", "Chassis1/Line3/P6 4xFDR10");
    expect_cable(topology, "edge-1/P149", "Chassis1/Line3/U1/P1 1xXDR");
    expect_cable(topology, "edge-1/P8", "edge-1/P7 4xNDR");
    expect_cable(topology, "edge-1/P5", "H-b000000000000050/P1 4xEDR");
    expect_cable(topology, "edge-1/P6", "R-c000000000000001/P1 2xHDR");
    assert_string_equal(node_named(topology, "0xc000000000000001")->description, "a=b; #1 \"<&>\" \\ 12xSDR");
    assert_string_equal(node_named(topology, "gpu1/mlx5_1")->description, "gpu1 mlx5_10");
    assert_int_equal(node_named(topology, "b000000000000060")->host, TOPO_NONE);
    assert_true(node_named(topology, "edge-1")->enhanced_port0);
    assert_int_equal(port_named(topology, "edge-1/P0")->lid, 7);
    assert_int_equal(port_named(topology, "gpu1/mlx5_0/P1")->lid, 6);
    assert_int_equal(port_named(topology, "b000:0000:0000:0012")->lmc, 1);
    assert_int_equal(topology_find_host(topology, "gpu1 mlx5_10"), 0);
    assert_int_equal(topology_find_host(topology, "MT4129"), TOPO_NONE);
    assert_int_equal(topology_find_host(topology, "localhost"), TOPO_NONE);
    assert_int_equal(topology_find_port(topology, "gpu1/P0"), TOPO_NONE);
    assert_int_equal(topology_find_port(topology, "edge-1/P150"), TOPO_NONE);
    topology_free(topology);
}

static void a_port_table_joins_the_ports_of_an_adapter(void **state)
{
    struct topology *topology = load(SAMPLES "table.ports");

    expect_counts(topology, 2, 1, 3);
    expect_cable(topology, "edge/P1", "alpha/P1 4xQDR");
    expect_cable(topology, "edge/P2", "alpha/P2 1xFDR10");
    expect_cable(topology, "edge/P3", "beta/P1 4xEDR");
    assert_int_equal(node_named(topology, "edge")->port_count, 8);
    topology_free(topology);
}

static void ibsim_settings_give_rates(void **state)
{
    struct topology *topology = load(SAMPLES "ibsim.net");

    expect_cable(topology, "left/P1", "top/P1 12xDDR");
    expect_cable(topology, "right/P2", "top/P2 4xEDR");
    expect_cable(topology, "right/P1", "top/P3 4xDDR");
    topology_free(topology);
}

static void a_plan_knows_plugs_and_boards(void **state)
{
    struct topology *topology = load(SAMPLES "plan.topo");
    const struct topo_node *chip = &topology->nodes[port_named(topology, "director/Leaf2/P1")->node];

    expect_counts(topology, 3, 23 + 11, 23 * 11 + 3);
    expect_cable(topology, "H-2/P2", "director/Leaf2/P1 4xEDR");
    expect_cable(topology, "director/Leaf1/P12", "store/P1 1xDDR");
    expect_cable(topology, "director/Leaf2/P13", "director/Spine1/U1/P2 4xEDR");
    assert_string_equal(chip->system, "director");
    assert_string_equal(chip->board, "Leaf2");
    assert_int_equal(chip->system_guid, node_named(topology, "director/Spine3")->system_guid);
    assert_null(node_named(topology, "store")->board);
    topology_free(topology);
}

static void slurm_ranges_expand(void **state)
{
    struct topology *topology = load(SAMPLES "topology.conf");

    expect_counts(topology, 10, 3, 13);
    expect_cable(topology, "r1n08/P1", "s0/P1 4xEDR");
    expect_cable(topology, "r2n12/P1", "s0/P8 4xEDR");
    expect_cable(topology, "login/mlx5_1/P1", "s1/P1 4xEDR");
    expect_cable(topology, "top/P2", "s1/P3 4xEDR");
    topology_free(topology);
}

static void contradictions_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"", "in: the file is empty"},
        {"hello", "in: not a topology"},
        {"Switch 255 \"s\"", "in:1: \"s\" has 255 ports"},
        {"Switch 2 \"s\"\n[3] \"s\"[1]", "in:2: \"s\" has no port 3"},
        {"Switch 2 \"s\"\n[1] \"s\"[1]", "in:2: port 1 of \"s\" is cabled to itself"},
        {"Switch 3 \"s\"\n[1] \"s\"[2]\n[3] \"s\"[2]",
         "in:3: port 2 of \"s\" is cabled to port 3 of \"s\" here"},
        {"Switch 2 \"s\"\n[1] \"h\"[2]\nCa 1 \"h\"", "in:3: \"h\" has 1 ports, but line 2 uses port 2"},
        {"Switch 2 \"s\"\n[1] \"h\"[1]", "in:2: \"h\" is never defined"},
        {"Switch 2 \"s\"\nSwitch 2 \"s\"", "in:2: \"s\" is already defined on line 1"},
        {"Switch 2 \"s\"\nSwtich 2 \"t\"", "in:2: expected a node"},
        {"Switch 2 \"s\"\n[1] \"s\"[2] # 4xZDR", "in:2: '4xZDR' is no link width and speed"},
        {"caguid=0x1\nCa 1 \"a\"\ncaguid=0x1\nCa 1 \"b\"",
         "in:4: \"b\" (0x0000000000000001) has the GUID of another"},
        {"SW 1 1 0x1 4x QDR 'a'\nSW 1 2 0x1 4x QDR - CA", "in:2: expected a row"},
        {"HCA a\n P3 -> HCA b P1", "in:2: a (HCA) has no port P3"},
        {"HCA a\n P1 -> Unheard b P1", "in:2: unknown system type 'Unheard'"},
        {"HCA a\n P1 -> HCA b P1\n P2 -> HCA b P1",
         "in:3: b/P1 is cabled to a/P2 here, but to a/P1 on line 2"},
        {"HCA a\n P1 -> HCA b P1\nIBSW8 b", "in:3: b has the type IBSW8 here"},
        {"IBSW288 s CFG: Leaf25=R\n Leaf1/P1 -> HCA b P1", "in:1: CFG: names the board s/Leaf25"},
        {"SwitchName=a Switches=b", "in:1: no SwitchName line defines 'b'"},
        {"SwitchName=a Nodes=n[3-1]", "in:1: expected rising ranges"},
        {"SwitchName=a Nodes=n[1-4000000000][1-4000000000]", "in:1: more than 254 names"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;

        assert_null(parse(cases[i][0], strlen(cases[i][0]), &error));
        if (!g_str_has_prefix(error->message, cases[i][1]))
            fail_msg("got '%s', not '%s'", error->message, cases[i][1]);
    }
}

static void editors_change_nothing(void **state)
{
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};

    for (size_t i = 0; i < G_N_ELEMENTS(samples) * G_N_ELEMENTS(encodings); i++) {
        const char *path = samples[i / G_N_ELEMENTS(encodings)];
        g_autofree char *clean = nullptr;
        size_t bytes;

        assert_true(g_file_get_contents(path, &clean, nullptr, nullptr));

        g_autoptr(GString) text = g_string_new(clean);

        g_string_replace(g_string_prepend(text, "\xef\xbb\xbf\nadmin@login:~$ cat file\n\n"), "\n", " \r\n",
                         0);
        g_string_replace(text, " ", "\xc2\xa0", 0);

        g_autofree char *saved = g_convert(text->str, -1, encodings[i % G_N_ELEMENTS(encodings)], "UTF-8",
                                           nullptr, &bytes, nullptr);
        struct topology *original = load(path), *variant = parse(saved, bytes, nullptr);

        assert_non_null(variant);

        g_autofree char *expected = written(original, topology_write_json);
        g_autofree char *seen = written(variant, topology_write_json);

        assert_string_equal(seen, expected);
        topology_free(original);
        topology_free(variant);
    }
}

static void expect_round_trip(const char *source, void (*write)(const struct topology *, FILE *))
{
    struct topology *original = load(source);
    g_autofree char *text = written(original, write);
    struct topology *copy = parse(text, strlen(text), nullptr);

    assert_non_null(copy);
    expect_counts(copy, original->host_count, topology_count(original).switches,
                  topology_count(original).links);
    for (uint32_t p = 0; p < original->port_count; p++) {
        if (!topology_starts_cable(original, p))
            continue;

        const struct topo_port *ends[] = {&original->ports[p], &original->ports[original->ports[p].peer]};
        uint32_t copied[2];

        for (size_t end = 0; end < 2; end++) {
            const struct topo_node *node = &original->nodes[ends[end]->node];
            g_autofree char *guid = g_strdup_printf("%" G_GINT64_MODIFIER "x", node->guid);

            /* One format keeps the names, the other the GUIDs. */
            copied[end] = node_named(copy, write == topology_write_ibdm ? node->name : guid)->first_port +
                          ends[end]->number;
        }
        assert_int_equal(copy->ports[copied[0]].peer, copied[1]);
        assert_memory_equal(&copy->ports[copied[0]].rate, &ends[0]->rate, sizeof(struct link_rate));
    }
    topology_free(original);
    topology_free(copy);
}

static void what_is_written_reads_back(void **state)
{
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(g_free);
    struct rng rng = {1};

    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
        g_ptr_array_add(sources, g_strdup(samples[i]));
    for (int round = 0; round < 8; round++) {
        unsigned a = 1 + rng_below(&rng, 4), b = 1 + rng_below(&rng, 4), c = 1 + rng_below(&rng, 3);

        g_ptr_array_add(sources, g_strdup_printf("star:%u,adapters=%u,ports=%u", a, b, c));
        g_ptr_array_add(sources, g_strdup_printf("fat-tree:%u,radix=6", a * b * c));
        g_ptr_array_add(sources, g_strdup_printf("torus:%ux%ux%u", a, b, c));
        g_ptr_array_add(sources, g_strdup_printf("dragonfly:%u,switches=%u,global=%u", a, b + 2, c));
    }
    for (unsigned i = 0; i < sources->len; i++) {
        expect_round_trip(sources->pdata[i], topology_write_ibnetdiscover);
        expect_round_trip(sources->pdata[i], topology_write_ibdm);
    }
}

static void rates_parse_and_carry_their_nominal_bits(void **state)
{
    struct link_rate rate;

    assert_true(link_rate_parse("4xQDR", &rate, nullptr));
    assert_int_equal(link_rate_bits_per_s(rate), 32000000000);
    assert_true(link_rate_parse("2xndr", &rate, nullptr));
    assert_int_equal(link_rate_bits_per_s(rate), 200000000000);
    assert_true(link_rate_parse("FDR10", &rate, nullptr));
    assert_int_equal(link_rate_bits_per_s(rate), 40000000000);
    assert_false(link_rate_parse("3xEDR", &rate, nullptr));
    assert_false(link_rate_parse("4xFDR1", &rate, nullptr));
    assert_false(link_rate_parse("100G", &rate, nullptr));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generators_have_their_textbook_shapes),
        cmocka_unit_test(a_dump_keeps_its_quirks),
        cmocka_unit_test(a_port_table_joins_the_ports_of_an_adapter),
        cmocka_unit_test(ibsim_settings_give_rates),
        cmocka_unit_test(a_plan_knows_plugs_and_boards),
        cmocka_unit_test(slurm_ranges_expand),
        cmocka_unit_test(contradictions_name_their_line),
        cmocka_unit_test(editors_change_nothing),
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(rates_parse_and_carry_their_nominal_bits),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
