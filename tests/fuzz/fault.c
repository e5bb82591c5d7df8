/* Any lines, as faults, are refused with one line each or run their course on a small fabric. */
#include "emu/server/emu.h"
#include "fabric/fault/faults.h"

#include "tests/fuzz/fuzz.h"

#include <assert.h>

enum {
    MAX_FAULTS = 16,
    MAX_STEPS = 200
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    g_autofree char *text = g_strndup((const char *)data, bytes);
    g_auto(GStrv) lines = g_strsplit(text, "\n", MAX_FAULTS);
    struct topology *topology = topology_load("fat-tree:4,radix=4", NULL, NULL);
    struct emu *emu =
        emu_new(topology, &(struct emu_options){.builtin_sm = true, .fixed_addresses = true}, NULL);

    for (char **line = lines; *line; line++) {
        g_autoptr(GError) error = NULL;
        const struct fault *fault = faults_add(emu->faults, *line, &error);

        assert(!fault != !error);
        assert(fault || !strchr(error->message, '\n'));
    }
    emu_start_faults(emu);
    for (unsigned steps = 0; steps < MAX_STEPS && clock_step(emu->clock, CLOCK_NEVER); steps++)
        ;
    for (uint32_t port = 0; port < topology->port_count; port++) {
        const struct port_info *info = fabric_port(&emu->arena, port);

        assert(info->peer == IB_NONE || fabric_port(&emu->arena, info->peer)->peer == port);
        assert(info->peer != IB_NONE || info->number == 0 || info->state == PORT_DOWN);
    }
    emu_free(emu);
    topology_free(topology);
    return 0;
}
