/* Who sends to whom. */
#include "tools/fauxband/traffic/traffic.h"

#include "emu/hca/shared/objects.h"
#include "emu/kernel/hosts.h"
#include "fabric/base/input_error.h"
#include "fabric/base/rng.h"
#include "fabric/base/size.h"

enum {
    MAX_FILE_BYTES = 64 * 1024 * 1024
};

uint32_t traffic_port(const struct topology *topology, uint32_t host)
{
    for (uint32_t index = 0, port; (port = host_port(topology, host, index)) != TOPO_NONE; index++)
        if (topology->ports[port].peer != TOPO_NONE)
            return port;
    return TOPO_NONE;
}

struct cast {
    uint32_t *hosts; /* Those that have a cable. */
    uint32_t count, bytes;
    uint64_t seed;
};

static void add_flow(struct pattern *pattern, uint32_t source, uint32_t destination, uint32_t bytes)
{
    const struct flow flow = {source, destination, bytes};

    g_array_append_val(pattern->flows, flow);
}

/* Sattolo's shuffle, which leaves no host sending to itself. */
static void make_permutation(struct pattern *pattern, const struct cast *cast)
{
    g_autofree uint32_t *partners = g_memdup2(cast->hosts, cast->count * sizeof(uint32_t));
    struct rng rng = rng_stream(cast->seed, "permutation", 0);

    for (uint32_t i = cast->count - 1; i > 0; i--) {
        uint32_t other = (uint32_t)rng_below(&rng, i), partner = partners[other];

        partners[other] = partners[i];
        partners[i] = partner;
    }
    for (uint32_t i = 0; i < cast->count; i++)
        add_flow(pattern, cast->hosts[i], partners[i], cast->bytes);
}

static void make_incast(struct pattern *pattern, const struct cast *cast)
{
    for (uint32_t i = 1; i < cast->count; i++)
        add_flow(pattern, cast->hosts[i], cast->hosts[0], cast->bytes);
}

static void make_all_to_all(struct pattern *pattern, const struct cast *cast)
{
    pattern->chain_length = cast->count - 1;
    for (uint32_t i = 0; i < cast->count; i++)
        for (uint32_t shift = 1; shift < cast->count; shift++)
            add_flow(pattern, cast->hosts[i], cast->hosts[(i + shift) % cast->count], cast->bytes);
}

/* A reduce-scatter and then an all-gather, each of N - 1 steps. */
static void make_ring_allreduce(struct pattern *pattern, const struct cast *cast)
{
    pattern->messages = 2 * (cast->count - 1);
    for (uint32_t i = 0; i < cast->count; i++)
        add_flow(pattern, cast->hosts[i], cast->hosts[(i + 1) % cast->count],
                 (cast->bytes - 1) / cast->count + 1);
}

static const struct built_in {
    const char *name;
    void (*make)(struct pattern *pattern, const struct cast *cast);
} built_ins[] = {
    {"permutation", make_permutation},  {"incast", make_incast},
    {"all-to-all", make_all_to_all},    {"ring-allreduce", make_ring_allreduce},
    {"allreduce", make_ring_allreduce},
};

static bool make_built_in(struct pattern *pattern, const struct built_in *built_in,
                          const struct topology *topology, uint32_t bytes, uint64_t seed, GError **error)
{
    g_autofree uint32_t *hosts = g_new(uint32_t, topology->host_count);
    struct cast cast = {hosts, 0, bytes, seed};

    for (uint32_t host = 0; host < topology->host_count; host++)
        if (traffic_port(topology, host) != TOPO_NONE)
            hosts[cast.count++] = host;
    if (!bytes)
        return input_error(error, "say how much each flow sends, with --bytes");
    if (cast.count < 2)
        return input_error(error, "%s needs two hosts with cables", built_in->name);
    if (built_in->make == make_all_to_all && (uint64_t)cast.count * (cast.count - 1) > TRAFFIC_MAX_FLOWS)
        return input_error(error, "all-to-all among %u hosts is more than %d flows", cast.count,
                           TRAFFIC_MAX_FLOWS);
    built_in->make(pattern, &cast);
    return true;
}

static bool check_size(uint64_t bytes, GError **error)
{
    return bytes <= HCA_MAX_MESSAGE_BYTES || input_error(error, "a flow can send at most 1 GiB");
}

static bool read_flow(struct pattern *pattern, const struct topology *topology, char *line, uint64_t bytes,
                      GError **error)
{
    char *words[4] = {}, *rest;
    uint32_t hosts[2];
    unsigned count = 0;

    line[strcspn(line, "#")] = '\0';
    while (count < G_N_ELEMENTS(words) && (words[count] = strtok_r(count ? nullptr : line, " \t", &rest)))
        count++;
    if (count == 0)
        return true;
    if (count != 2 && count != 3)
        return input_error(error, "expected SOURCE DESTINATION [BYTES]");
    for (int i = 0; i < 2; i++) {
        hosts[i] = topology_find_host(topology, words[i]);
        if (hosts[i] == TOPO_NONE)
            return input_error(error, "there is no host called '%.200s'", words[i]);
        if (traffic_port(topology, hosts[i]) == TOPO_NONE)
            return input_error(error, "%s has no cable", words[i]);
    }
    if (hosts[0] == hosts[1])
        return input_error(error, "%s would send to itself, which never reaches the fabric", words[0]);
    if (!words[2] && !bytes)
        return input_error(error, "the flow has no size, and there is no --bytes");
    if (words[2] && (!size_parse(words[2], &bytes, error) || !check_size(bytes, error)))
        return false;
    if (pattern->flows->len == TRAFFIC_MAX_FLOWS_AT_ONCE)
        return input_error(error, "there can be at most %d flows", TRAFFIC_MAX_FLOWS_AT_ONCE);
    add_flow(pattern, hosts[0], hosts[1], (uint32_t)bytes);
    return true;
}

static bool read_flows(struct pattern *pattern, const struct topology *topology, const char *path,
                       uint64_t bytes, GError **error)
{
    struct text_file file;
    bool ok = true;

    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return input_error(
            error, "'%s' is neither a file nor permutation, incast, all-to-all or ring-allreduce", path);
    if (!text_file_read(&file, path, MAX_FILE_BYTES, error))
        return false;
    text_file_replace_no_break_spaces(&file);
    for (char *line; ok && (line = text_file_next_line(&file));)
        ok = read_flow(pattern, topology, line, bytes, error);
    if (!ok)
        g_prefix_error(error, "%s:%u: ", path, file.line);
    text_file_clear(&file);
    return ok && (pattern->flows->len || input_error(error, "%s: there is no flow in it", path));
}

bool pattern_make(struct pattern *pattern, const struct topology *topology, const char *name, uint64_t bytes,
                  uint64_t seed, GError **error)
{
    *pattern =
        (struct pattern){g_array_new(false, false, sizeof(struct flow)), .chain_length = 1, .messages = 1};
    if (!check_size(bytes, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(built_ins); i++)
        if (strcmp(name, built_ins[i].name) == 0)
            return make_built_in(pattern, &built_ins[i], topology, (uint32_t)bytes, seed, error);
    return read_flows(pattern, topology, name, bytes, error);
}

void pattern_clear(struct pattern *pattern)
{
    g_clear_pointer(&pattern->flows, g_array_unref);
}
