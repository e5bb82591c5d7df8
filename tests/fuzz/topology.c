/* Any bytes give one line of error, or a sound topology that every writer takes and that can be read back. */
#include "fabric/topology/write.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct topology *parse(const void *data, size_t bytes, GError **error)
{
    struct text_file file;

    /* In a folder with no .ibnl files. */
    if (!text_file_from_bytes(&file, "/nonexistent/input", data, bytes, error))
        return NULL;

    struct topology *topology = topology_parse(&file, NULL, error);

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
    assert(g_utf8_validate_len(text, bytes, NULL));
    if (read_back) {
        struct topology *copy = parse(text, bytes, NULL);

        assert(copy && copy->node_count == topology->node_count);
        assert(topology_count(copy).links == topology_count(topology).links);
        topology_free(copy);
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    g_autoptr(GError) error = NULL;
    struct topology *topology = parse(data, bytes, &error);

    assert(!topology != !error);
    if (!topology) {
        assert(!strchr(error->message, '\n'));
        return 0;
    }
    check_graph(topology);
    check_writer(topology, topology_write_ibnetdiscover, true);
    check_writer(topology, topology_write_ibdm, topology_count(topology).links > 0);
    check_writer(topology, topology_write_summary, false);
    check_writer(topology, topology_write_json, false);
    check_writer(topology, topology_write_dot, false);
    check_writer(topology, topology_write_svg, false);
    topology_free(topology);
    return 0;
}
