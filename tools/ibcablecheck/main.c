/* ibcablecheck: compares a live fabric with its plan. */
#include "fabric/base/duration.h"
#include "fabric/base/input_error.h"
#include "tools/ibcablecheck/check.h"

#include <errno.h>
#include <stdio.h>

enum {
    EXIT_MISMATCH = 1,
    EXIT_TROUBLE = 2
};

struct request {
    struct discovery_options discovery;
    const char *plan;
    char *system, *rate_text, *watch_text;
    gboolean as_json;
    struct link_rate rate;
    uint64_t watch_ns;
};

static bool read_arguments(struct request *request, int argc, char **argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new("PLAN");
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &request->as_json, "Report in JSON", nullptr},
        {"system", 's', 0, G_OPTION_ARG_STRING, &request->system, "The plan's name for this adapter", "NAME"},
        {"rate", 0, 0, G_OPTION_ARG_STRING, &request->rate_text,
         "Of cables that the plan gives none; by default the commonest", "4xEDR"},
        {"watch", 'w', 0, G_OPTION_ARG_STRING, &request->watch_text,
         "Also report error counters that rise within this time", "DURATION"},
        {nullptr}};

    g_option_context_set_summary(context,
                                 "Compares the fabric's cables with a plan, such as an IBDM .topo file.");
    g_option_context_add_main_entries(context, entries, nullptr);
    discovery_add_options(context, &request->discovery);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (argc != 2)
        return input_error(error, "give one plan; see --help");
    request->plan = argv[1];
    request->discovery.with_lids = request->watch_text != nullptr;
    return (!request->rate_text || link_rate_parse(request->rate_text, &request->rate, error)) &&
           (!request->watch_text || duration_parse(request->watch_text, &request->watch_ns, error));
}

static bool check_fabric(const struct request *request, struct check *check, struct discovery *discovery,
                         GError **error)
{
    uint32_t local = request->system ? topology_find_node(check->plan, request->system) : TOPO_NONE;

    if (request->system && local == TOPO_NONE)
        return input_error(error, "--system: %s has no node '%s'", request->plan, request->system);
    if (!discovery_open(discovery, &request->discovery, error) ||
        !discovery_walk(discovery, &request->discovery, error))
        return false;
    check->found = discovery->topology;
    if (!match_nodes(check, local, error))
        return false;
    compare_cables(check, request->rate);
    if (request->watch_text &&
        !watch_counters(check, discovery, &request->discovery, request->watch_ns, error))
        return false;
    print_report(check, request->as_json);
    return !fflush(stdout) || input_error(error, "cannot write the report: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    struct request request = {DISCOVERY_DEFAULTS};
    struct discovery discovery = {};
    struct check check = {.discovery = &discovery, .findings = json_array()};
    struct topology *plan = nullptr;

    if (read_arguments(&request, argc, argv, &error))
        check.plan = plan =
            topology_load(request.plan, &(struct topology_options){{UNSTATED, UNSTATED}}, &error);
    int status = !plan || !check_fabric(&request, &check, &discovery, &error) ? EXIT_TROUBLE
                 : json_array_size(check.findings)                            ? EXIT_MISMATCH
                                                                              : 0;
    if (error)
        fprintf(stderr, "ibcablecheck: %s\n", error->message);
    json_decref(check.findings);
    g_free(check.found_of);
    g_free(check.plan_of);
    discovery_clear(&discovery);
    g_clear_pointer(&plan, topology_free);
    g_free(request.system);
    g_free(request.rate_text);
    g_free(request.watch_text);
    g_free(request.discovery.adapter);
    return status;
}
