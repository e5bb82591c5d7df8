/* Any bytes give one line of error, or a sound topology that every writer takes and that can be read back. */
#include "fabric/topology/sources.h"
#include "fabric/topology/write.h"
#include "tests/fuzz/harness/fuzz.h"

#include <stdlib.h>

enum kind {
    TOPOLOGY_FILE,
    SYSTEM_TYPE, /* A plan, a NUL, and the .ibnl file beside it. */
    NAME_MAP,
    GENERATOR,
    KINDS
};

enum {
    MAX_WRITTEN_PORTS = 1500 /* More would only slow the search. */
};

static struct topology *parse(const void *data, size_t bytes, GError **error)
{
    struct text_file file;

    /* In a folder with no .ibnl files. */
    if (!text_file_from_bytes(&file, "/nonexistent/input", data, bytes, error))
        return nullptr;

    struct topology *topology = topology_parse(&file, nullptr, error);

    text_file_clear(&file);
    return topology;
}

static void check_graph(const struct topology *topology)
{
    for (uint32_t n = 0; n < topology->node_count; n++) {
        const struct topo_node *node = &topology->nodes[n];

        assert(node->guid && node->port_count && topology_find_node(topology, node->name) == n);
        assert(node->host == TOPO_NONE || topology->hosts[node->host].adapters[node->adapter] == n);
    }
    for (uint32_t p = 0; p < topology->port_count; p++) {
        const struct topo_port *port = &topology->ports[p];

        assert(topology->nodes[port->node].first_port + port->number == p);
        if (port->peer == TOPO_NONE)
            continue;
        assert(port->number && port->peer != p && topology->ports[port->peer].peer == p);
        assert(memcmp(&port->rate, &topology->ports[port->peer].rate, sizeof(port->rate)) == 0);
    }
}

static void check_writer(const struct topology *topology, void (*write)(const struct topology *, FILE *),
                         bool read_back)
{
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);

    write(topology, out);
    fclose(out);
    assert(g_utf8_validate_len(text, bytes, nullptr));
    if (read_back) {
        struct topology *copy = parse(text, bytes, nullptr);

        assert(copy && copy->node_count == topology->node_count);
        assert(topology_count(copy).links == topology_count(topology).links);
        topology_free(copy);
    }
    free(text);
}

static struct topology *load_system_type(struct input *input, GError **error)
{
    struct input plan = take_part(input);

    take_file(input, "types.ibnl");

    const char *path = take_file(&plan, "plan");
    return topology_load(path, nullptr, error);
}

static struct topology *load_name_map(struct input *input, GError **error)
{
    return topology_load(SOURCE_FOLDER "/tests/topology/samples/grouped.ibnetdiscover",
                         &(struct topology_options){.node_name_map = take_file(input, "names")}, error);
}

static struct topology *load(struct input *input, GError **error)
{
    enum kind kind = take_byte(input) % KINDS;

    if (kind == SYSTEM_TYPE)
        return load_system_type(input, error);
    if (kind == NAME_MAP)
        return load_name_map(input, error);
    if (kind == TOPOLOGY_FILE)
        return parse(input->data, input->bytes, error);

    g_autofree char *text = take_text(input);
    return topology_load(is_generator(text) ? text : nullptr, nullptr, error);
}

static void check_writers(const struct topology *topology)
{
    check_writer(topology, topology_write_ibnetdiscover, true);
    check_writer(topology, topology_write_ibdm, topology_count(topology).links > 0);
    check_writer(topology, topology_write_summary, false);
    check_writer(topology, topology_write_json, false);
    check_writer(topology, topology_write_dot, false);
    check_writer(topology, topology_write_svg, false);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    g_autoptr(GError) error = nullptr;
    struct topology *topology = load(&(struct input){data, bytes}, &error);

    expect_result_or_error(topology, error, "");
    if (!topology)
        return 0;
    check_graph(topology);
    if (topology->port_count <= MAX_WRITTEN_PORTS)
        check_writers(topology);
    topology_free(topology);
    return 0;
}

void fuzz_examples(void)
{
    static const char *const generators[] = {
        "pair:adapters=2,ports=2", "star:3,ports=2",
        "fat-tree:9,radix=4",      "clos:9",
        "torus:2x3x1,hosts=2",     "dragonfly:3,switches=2,hosts=1,global=1"};
    static const char plan_and_type[] =
        "BOX box CFG: left=R\n L/P1 -4x-10G-> HCA a P1\n R/P1 -> HCA b P2\n\0"
        "SYSTEM CHIP,CHIP:4x\nNODE SW 4 MT47396 U1\n1 -> P1\n2 -4x-5G-> P2\n"
        "SYSTEM PAIR\nSUBSYSTEM CHIP a\nP1 -> P1\nP2 -> b P2\n"
        "SUBSYSTEM CHIP b\nP1 -> P2\n"
        "TOPSYSTEM BOX,BOX2\nSUBSYSTEM PAIR L CFG: a=4x\nP1 -> L/P1\nP2 -> R P2\n"
        "SUBSYSTEM CHIP R\nP1 -> R/P1\nSUBSYSTEM CHIP left\n"
        "NODE CA 1 MT25204 U2\n1 -> left P1\n";

    example_files(TOPOLOGY_FILE, "tests/topology/samples/*");
    example_files(TOPOLOGY_FILE, "scenarios/drivers/two-rails.topo");
    example_files(TOPOLOGY_FILE, "tests/verbs/dual.ibnetdiscover");
    g_byte_array_append(example_new(SYSTEM_TYPE), (const uint8_t *)plan_and_type, sizeof(plan_and_type) - 1);
    example_text(NAME_MAP,
                 "# Names\n0xa000000000000001 \"edge 1\"\n0xb000000000000010 gpu1 mlx5_0 # A host\n");
    for (size_t i = 0; i < G_N_ELEMENTS(generators); i++)
        example_text(GENERATOR, generators[i]);
}
