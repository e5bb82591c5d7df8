/* fauxband topo */
#include "fabric/topology/write.h"
#include "tools/fauxband/command.h"

#include <string.h>

#define FORMAT_NAMES "ibnetdiscover|ibdm|dot|svg|json"

static const struct format {
    const char *name;
    void (*write)(const struct topology *topology, FILE *out);
} formats[] = {
    {"summary", topology_write_summary}, {"ibnetdiscover", topology_write_ibnetdiscover},
    {"ibdm", topology_write_ibdm},       {"dot", topology_write_dot},
    {"svg", topology_write_svg},         {"json", topology_write_json},
};

static const struct format *find_format(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    return nullptr;
}

int topo_main(int argc, char **argv)
{
    g_autofree char *to = nullptr, *rate = nullptr, *map = nullptr;
    gboolean json = false;
    const GOptionEntry entries[] = {
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &to, "Write it in this format", FORMAT_NAMES},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "The same as --to json", nullptr},
        {"rate", 0, 0, G_OPTION_ARG_FILENAME, &rate, "The rate of links that state none (4xEDR)", "RATE"},
        {"node-name-map", 0, 0, G_OPTION_ARG_FILENAME, &map, "Names for the nodes, by GUID", "FILE"},
        {},
    };
    GError *error = nullptr;

    if (!parse_arguments(&argc, &argv, &(struct syntax){.options = entries}, &error))
        return refuse_error(error);
    if (argc != 1)
        return refuse("topo takes one topology: a file, or one such as fat-tree:16");
    if (json && to)
        return refuse("give --json or --to, not both");

    const struct format *format = to ? find_format(to) : find_format(json ? "json" : "summary");
    struct topology_options options = {.node_name_map = map};

    if (!format)
        return refuse("unknown format '%s'; --to takes " FORMAT_NAMES, to);
    if (rate && !link_rate_parse(rate, &options.rate, &error))
        return refuse_error(error);

    struct topology *topology = topology_load(argv[0], &options, &error);

    if (!topology)
        return refuse_error(error);
    format->write(topology, stdout);
    topology_free(topology);
    return 0;
}
