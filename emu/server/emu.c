#include "emu/server/emu.h"

#include "emu/cm/netlink.h"
#include "emu/kernel/hosts.h"
#include "emu/kernel/sysfs.h"
#include "emu/server/server.h"
#include "fabric/base/input_error.h"

#include <inttypes.h>

struct emu *emu_new(const struct topology *topology, const struct emu_options *options, GError **error)
{
    struct emu *emu = g_new0(struct emu, 1);
    int result = arena_create(&emu->arena);

    if (result) {
        (void)input_error(error, "cannot map the shared memory (%" PRIu64 " GiB of address space): %s",
                          ARENA_BYTES >> 30, g_strerror(-result));
        g_free(emu);
        return NULL;
    }
    emu->options = *options;
    emu->topology = topology;
    emu->clock = clock_new();
    emu->journal = journal_new(emu->clock);
    emu->fabric = fabric_new(topology, &options->fabric, &emu->arena, emu->clock, emu->journal);
    emu->server = server_new(emu, error);
    emu->hosts = emu->server ? hosts_new(emu, error) : NULL;
    if (!emu->hosts) {
        emu_free(emu);
        return NULL;
    }
    emu->sysfs = sysfs_new(emu);
    emu->netlink = netlink_new(emu);
    return emu;
}

void emu_free(struct emu *emu)
{
    if (emu->server)
        server_disconnect(emu->server);
    g_clear_pointer(&emu->netlink, netlink_free);
    g_clear_pointer(&emu->sysfs, sysfs_free);
    g_clear_pointer(&emu->hosts, hosts_free);
    g_clear_pointer(&emu->server, server_free);
    fabric_free(emu->fabric);
    journal_free(emu->journal);
    clock_free(emu->clock);
    arena_destroy(&emu->arena);
    g_free(emu);
}
