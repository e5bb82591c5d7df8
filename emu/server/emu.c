#include "emu/server/emu.h"

#include "emu/agents/agents.h"
#include "emu/cm/cm.h"
#include "emu/hca/hca.h"
#include "emu/kernel/hosts.h"
#include "emu/kernel/mad_sa.h"
#include "emu/kernel/netlink.h"
#include "emu/kernel/sysfs.h"
#include "emu/kernel/umad.h"
#include "emu/kernel/uverbs.h"
#include "emu/lanai/lanai.h"
#include "emu/seeded/seeded.h"
#include "emu/server/server.h"
#include "emu/sm/sm.h"
#include "fabric/base/input_error.h"
#include "fabric/base/memory_file.h"
#include "fabric/capture/capture.h"
#include "fabric/fault/faults.h"

#include <inttypes.h>

static void add_capture(struct emu *emu)
{
    uint64_t epoch_ns = emu->options.virtual_time ? 0 : (uint64_t)g_get_real_time() * NS_PER_US;

    emu->capture = capture_new(emu->options.pcap_path, emu->clock, epoch_ns);
    fabric_use_capture(emu->fabric, emu->capture);
}

/* The topology's adapters then only say where the other cards are. */
static void take_out_hcas(struct emu *emu)
{
    emu->options.builtin_sm = false;
    for (uint32_t node = 0; node < emu->topology->node_count; node++)
        fabric_node(&emu->arena, node)->removed = emu->topology->nodes[node].kind == TOPO_ADAPTER;
}

static bool reach_outside(struct emu *emu, GError **error)
{
    if (emu->options.gateway.device && !(emu->gateway = gateway_new(emu, error)))
        return false;
    return !emu->options.trunk.part_count || (emu->trunk = trunk_new(emu, error));
}

static bool start_management(struct emu *emu, GError **error)
{
    emu->agents = agents_new(emu);
    emu->mad = mad_layer_new(emu);
    if (emu->options.builtin_sm && !emu->options.fabric.roce) {
        emu->sm = sm_new(emu, error);
        if (!emu->sm)
            return false;
    } else if (emu->options.partitions) {
        return input_error(error, "--partitions needs the built-in subnet manager");
    }
    emu->sa_client = sa_client_new(emu);
    emu->umad = umad_service_new(emu);
    emu->issm = issm_new(emu);
    return true;
}

struct emu *emu_new(const struct topology *topology, const struct emu_options *options, GError **error)
{
    struct emu *emu = g_new0(struct emu, 1);
    int result = arena_create(&emu->arena);

    if (result) {
        (void)input_error(error, "cannot map the shared memory (%" PRIu64 " GiB of address space): %s",
                          ARENA_BYTES >> 30, memory_file_error(-result));
        g_free(emu);
        return nullptr;
    }
    emu->options = *options;
    emu->topology = topology;
    emu->clock = clock_new();
    emu->journal = journal_new(emu->clock);
    emu->faults = faults_new(topology, emu->clock, emu->journal, options->fabric.seed);
    emu->fabric = fabric_new(topology, &options->fabric, &emu->arena, emu->clock, emu->journal);
    fabric_use_faults(emu->fabric, emu->faults);
    if (!nics_have_hca(&options->nics))
        take_out_hcas(emu);
    if (options->pcap_path)
        add_capture(emu);
    emu->server = server_new(emu, error);
    emu->hosts = emu->server ? hosts_new(emu, error) : nullptr;
    if (!emu->hosts || !reach_outside(emu, error) || !start_management(emu, error)) {
        emu_free(emu);
        return nullptr;
    }
    emu->sysfs = sysfs_new(emu);
    emu->hca = hca_new(emu);
    emu->uverbs = uverbs_new(emu);
    emu->cm = cm_new(emu);
    emu->netlink = netlink_new(emu);
    if (options->nics.count && !(emu->lanais = lanais_new(emu, error))) {
        emu_free(emu);
        return nullptr;
    }
    return emu;
}

void emu_free(struct emu *emu)
{
    if (emu->server)
        server_disconnect(emu->server);
    g_clear_pointer(&emu->lanais, lanais_free);
    g_clear_pointer(&emu->netlink, netlink_free);
    g_clear_pointer(&emu->cm, cm_free);
    g_clear_pointer(&emu->uverbs, uverbs_free);
    g_clear_pointer(&emu->hca, hca_free);
    g_clear_pointer(&emu->sysfs, sysfs_free);
    g_clear_pointer(&emu->issm, issm_free);
    g_clear_pointer(&emu->umad, umad_service_free);
    g_clear_pointer(&emu->sa_client, sa_client_free);
    g_clear_pointer(&emu->sm, sm_free);
    g_clear_pointer(&emu->mad, mad_layer_free);
    g_clear_pointer(&emu->agents, agents_free);
    g_clear_pointer(&emu->gateway, gateway_free);
    g_clear_pointer(&emu->trunk, trunk_free);
    g_clear_pointer(&emu->hosts, hosts_free);
    g_clear_pointer(&emu->server, server_free);
    g_clear_pointer(&emu->seeded, seeded_free);
    fabric_free(emu->fabric);
    g_clear_pointer(&emu->capture, capture_free);
    faults_free(emu->faults);
    journal_free(emu->journal);
    clock_free(emu->clock);
    arena_destroy(&emu->arena);
    g_free(emu);
}

struct fabric_totals emu_totals(struct emu *emu)
{
    struct fabric_totals totals = fabric_totals(emu->fabric);

    if (emu->lanais)
        lanais_add_totals(emu->lanais, &totals);
    return totals;
}

void emu_start_faults(struct emu *emu)
{
    faults_start(emu->faults);
    if (emu->sm)
        sm_catch_up(emu->sm);
}
