#include "tools/fauxband/run/plan.h"

#include "fabric/base/duration.h"
#include "fabric/base/input_error.h"
#include "fabric/fault/spec.h"
#include "fabric/trunk/parts.h"
#include "tools/fauxband/command.h"

#include <infiniband/verbs.h>
#include <string.h>

#define COMMAND_SEPARATOR ":::"

static void command_free(void *data)
{
    struct plan_command *command = data;

    g_free(command->host);
    g_strfreev(command->argv);
    g_strfreev(command->environment);
    g_clear_pointer(&command->ready_output, g_regex_unref);
    g_free(command);
}

struct run_plan *plan_new(void)
{
    struct run_plan *plan = g_new0(struct run_plan, 1);

    plan->emu.fabric.mtu = IBV_MTU_4096;
    plan->emu.builtin_sm = true;
    plan->faults = g_ptr_array_new_with_free_func(g_free);
    plan->commands = g_ptr_array_new_with_free_func(command_free);
    plan->places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    plan->settings = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    plan->seed.options.compute_limit_ns = 10 * NS_PER_S;
    plan->grace_ns = 2 * NS_PER_S;
    return plan;
}

void plan_free(struct run_plan *plan)
{
    g_free(plan->topology);
    g_free((char *)plan->topology_options.node_name_map);
    g_free((char *)plan->emu.pcap_path);
    g_free((char *)plan->emu.partitions);
    g_ptr_array_unref(plan->faults);
    g_ptr_array_unref(plan->commands);
    g_ptr_array_unref(plan->settings);
    g_free(plan->seed.replay_file);
    g_free(plan->seed.input);
    g_free(plan->seed.scenario);
    g_free(plan->emu.trunk.address);
    g_free(plan->emu.gateway.host);
    g_free(plan->emu.gateway.device);
    g_strfreev(plan->named_parts);
    g_free(plan->name);
    g_free(plan->folder);
    g_free(plan->report);
    g_hash_table_unref(plan->places);
    g_free(plan);
}

struct plan_command *plan_add_command(struct run_plan *plan, char *host, char **argv)
{
    struct plan_command *command = g_new(struct plan_command, 1);

    *command = (struct plan_command){.host = host, .argv = argv};
    g_ptr_array_add(plan->commands, command);
    return command;
}

bool plan_parse_commands(struct run_plan *plan, int count, char **words, GError **error)
{
    if (!count)
        return input_error(error, "no command to run; give one after --");
    for (int next = 0; next <= count; next++) {
        const char *host = next < count && words[next][0] == '@' ? words[next++] + 1 : nullptr;
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

        for (; next < count && strcmp(words[next], COMMAND_SEPARATOR) != 0; next++)
            g_strv_builder_add(builder, words[next]);
        if (!plan_add_command(plan, g_strdup(host), g_strv_builder_end(builder))->argv[0])
            return input_error(error, "command %u is empty", plan->commands->len);
    }
    return true;
}

bool plan_blame(const struct run_plan *plan, const char *text, GError **error)
{
    const char *place = text ? g_hash_table_lookup(plan->places, text) : nullptr;

    if (place)
        g_prefix_error(error, "%s: ", place);
    return false;
}

struct topology *plan_load_topology(const struct run_plan *plan, GError **error)
{
    struct topology *topology = topology_load(plan->topology, &plan->topology_options, error);

    if (!topology)
        plan_blame(plan, plan->topology, error);
    return topology;
}

const char *plan_find_input(const struct run_plan *plan, bool (*matches)(const char *path))
{
    const char *paths[] = {plan->topology, plan->topology_options.node_name_map, plan->emu.partitions};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i] && matches(paths[i]))
            return paths[i];
    return nullptr;
}

static bool set_text(char **text, const char *value)
{
    g_free(*text);
    *text = g_strdup(value);
    return true;
}

static bool set_choice(bool *choice, const char *value, const char *no, const char *yes, GError **error)
{
    *choice = strcmp(value, yes) == 0;
    return *choice || strcmp(value, no) == 0 ||
           input_error(error, "'%s' is neither %s nor %s", value, no, yes);
}

static bool set_switch(bool *on, const char *value, GError **error)
{
    /* YAML also has True and TRUE. */
    g_autofree char *lower = g_ascii_strdown(value, -1);

    return set_choice(on, lower, "false", "true", error);
}

static bool set_topology(struct run_plan *plan, const char *value, GError **error)
{
    return set_text(&plan->topology, value);
}

static bool set_node_name_map(struct run_plan *plan, const char *value, GError **error)
{
    return set_text((char **)&plan->topology_options.node_name_map, value);
}

static bool set_partitions(struct run_plan *plan, const char *value, GError **error)
{
    return set_text((char **)&plan->emu.partitions, value);
}

static bool set_sm(struct run_plan *plan, const char *value, GError **error)
{
    return set_choice(&plan->emu.builtin_sm, value, "none", "builtin", error);
}

static bool set_link_layer(struct run_plan *plan, const char *value, GError **error)
{
    return set_choice(&plan->emu.fabric.roce, value, "infiniband", "roce", error);
}

static bool add_nics(struct run_plan *plan, const char *value, GError **error)
{
    return nics_parse(&plan->emu.nics, value, error);
}

static bool set_rate(struct run_plan *plan, const char *value, GError **error)
{
    return link_rate_parse(value, &plan->topology_options.rate, error);
}

static bool set_mtu(struct run_plan *plan, const char *value, GError **error)
{
    guint64 bytes = 0;

    g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT64, &bytes, nullptr);
    for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
        if (bytes == mtu_bytes(mtu)) {
            plan->emu.fabric.mtu = mtu;
            return true;
        }
    return input_error(error, "'%s' is not 256, 512, 1024, 2048 or 4096", value);
}

static bool add_fault(struct run_plan *plan, const char *value, GError **error)
{
    struct fault_spec spec;

    /* Its names are checked once there is a topology. */
    if (!fault_spec_parse(value, &spec, error))
        return false;
    fault_spec_clear(&spec);
    g_ptr_array_add(plan->faults, g_strdup(value));
    return true;
}

static bool set_pace(struct run_plan *plan, const char *value, GError **error)
{
    bool valid = set_switch(&plan->emu.fabric.timed, value, error);

    plan->emu.fabric.timed |= plan->emu.seeded;
    return valid;
}

static bool set_pcap(struct run_plan *plan, const char *value, GError **error)
{
    return set_text((char **)&plan->emu.pcap_path, value);
}

static bool set_report(struct run_plan *plan, const char *value, GError **error)
{
    return set_text(&plan->report, value);
}

static bool set_timeout(struct run_plan *plan, const char *value, GError **error)
{
    return duration_parse(value, &plan->timeout_ns, error);
}

static bool set_grace(struct run_plan *plan, const char *value, GError **error)
{
    return duration_parse(value, &plan->grace_ns, error);
}

static bool set_quiet(struct run_plan *plan, const char *value, GError **error)
{
    return set_switch(&plan->quiet, value, error);
}

static bool set_seed(struct run_plan *plan, const char *value, GError **error)
{
    plan->emu.seeded = plan->emu.virtual_time = plan->emu.fabric.timed = plan->emu.fixed_addresses = true;
    return g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT64, &plan->emu.fabric.seed, nullptr) ||
           input_error(error, "'%s' is not a whole number of at most 64 bits", value);
}

static bool set_replay_file(struct run_plan *plan, const char *value, GError **error)
{
    return set_text(&plan->seed.replay_file, value);
}

static bool set_compute_limit(struct run_plan *plan, const char *value, GError **error)
{
    return duration_parse(value, &plan->seed.options.compute_limit_ns, error);
}

static bool set_trunk(struct run_plan *plan, const char *value, GError **error)
{
    return trunk_parse(value, &plan->emu.trunk, error);
}

static bool set_gateway(struct run_plan *plan, const char *value, GError **error)
{
    return gateway_parse(value, &plan->emu.gateway, error);
}

static bool add_part(struct run_plan *plan, const char *value, GError **error)
{
    unsigned count = plan->named_parts ? g_strv_length(plan->named_parts) : 0;

    if (count == MAX_PARTS)
        return input_error(error, "a trunk has at most %d parts", MAX_PARTS);
    plan->named_parts = g_renew(char *, plan->named_parts, count + 2);
    plan->named_parts[count] = g_strdup(value);
    plan->named_parts[count + 1] = nullptr;
    return true;
}

const struct plan_option plan_options[] = {
    {"topology", "TOPOLOGY",
     "A file, pair, star:HOSTS, fat-tree:HOSTS, clos:HOSTS, torus:XxYxZ or dragonfly:...", set_topology},
    {"node-name-map", "FILE", "Names for the topology's nodes, by GUID", set_node_name_map},
    {"sm", "builtin|none", "The subnet manager (builtin)", set_sm},
    {"partitions", "FILE", "A partitions.conf for the built-in subnet manager", set_partitions},
    {"link-layer", "infiniband|roce", "The link layer (infiniband)", set_link_layer},
    {"nic", "CARD,...", "Each host's cards: hca, lanai4, lanai9, lanai-x, myri10g, myri10g-eth (hca)",
     add_nics},
    {"rate", "RATE", "Width and speed of links that state none (4xEDR)", set_rate},
    {"mtu", "BYTES", "The links' MTU (4096)", set_mtu},
    {"fault", "FAULT", "Such as 'link-down node1/P1 at 1s'; may be repeated", add_fault},
    {"pace", nullptr, "Give links their rates, latency and queues", set_pace},
    {"pcap", "FILE", "Capture every packet", set_pcap},
    {"report", "FILE.html", "Write a page with the fabric, a timeline and each failure", set_report},
    {"seed", "N", "Run in virtual time, the same way each time", set_seed},
    {"replay-file", "FILE", "With a seed: write the replay file here, even if the run passes",
     set_replay_file},
    {"compute-limit", "DURATION", "With a seed: how long a thread may run without a call (10s)",
     set_compute_limit},
    {"trunk", "PART/PARTS:TRUNK", "Be one part of the fabric, joined to the rest by shm:NAME or dpdk:DEVICE",
     set_trunk},
    {"part", "NAME,...", "With a trunk: the switches and hosts of the next part; may be repeated", add_part},
    {"gateway", "HOST:ADDRESS/BITS:DEVICE", "Join a RoCE fabric, at that host's port, to a DPDK port",
     set_gateway},
    {"timeout", "DURATION", "Stop after this long by the wall clock, with status 124", set_timeout},
    {"grace", "DURATION", "How long other commands may outlast the run's end (2s)", set_grace},
    {"quiet", nullptr, "Print no summary", set_quiet},
    {nullptr},
};

bool plan_set(struct run_plan *plan, const char *name, const char *value, GError **error)
{
    const struct plan_option *option = plan_options;

    while (option->name && strcmp(option->name, name) != 0)
        option++;
    if (!option->name)
        return input_error(error, "unknown option '%s'", name);
    g_ptr_array_add(plan->settings, g_strdupv((char *[]){(char *)name, (char *)value, nullptr}));
    return option->set(plan, value, error);
}

const char *plan_find_setting(const struct run_plan *plan, const char *const *names)
{
    for (unsigned i = 0; i < plan->settings->len; i++) {
        const char *name = *(char **)plan->settings->pdata[i];

        if (g_strv_contains(names, name))
            return name;
    }
    return nullptr;
}

static gboolean on_option(const char *spelling, const char *value, void *plan, GError **error)
{
    if (!check_value(spelling + strlen("--"), value, error))
        return false;
    if (plan_set(plan, spelling + strlen("--"), value ? value : "true", error))
        return true;
    g_prefix_error(error, "%s: ", spelling);
    return false;
}

void plan_add_options(GOptionGroup *group)
{
    for (const struct plan_option *option = plan_options; option->name; option++) {
        /* As a "file name", a value keeps its bytes whatever the locale. */
        GOptionEntry entries[2] = {
            {.long_name = option->name,
             .flags = option->value_name ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG,
             .arg = G_OPTION_ARG_CALLBACK,
             .arg_data = on_option,
             .description = option->help,
             .arg_description = option->value_name}};

        g_option_group_add_entries(group, entries);
    }
}
