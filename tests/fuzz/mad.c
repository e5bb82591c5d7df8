/*
 * MADs from one adapter, to any agent of a small fabric or to its SA. Each takes a byte for the destination
 * LID and then its own MAD_BYTES. Whatever they do to the fabric, it must come to rest.
 */
#include "emu/kernel/mad.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

enum {
    LID_COUNT = 12,
    MAX_STEPS = 1000000
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct topology *topology = topology_load("fat-tree:6,radix=4", &(struct topology_options){0}, NULL);
    struct emu *emu = emu_new(
        topology, &(struct emu_options){{.mtu = 5}, .builtin_sm = true, .fixed_addresses = true}, NULL);
    struct mad_agent agent = {topology_find_port(topology, "node0/P1")};

    mad_register(emu, &agent);
    for (; bytes > MAD_BYTES; data += 1 + MAD_BYTES, bytes -= 1 + MAD_BYTES) {
        struct mad mad = {{agent.port, .lid = data[0] % LID_COUNT, .qpn = 1}, data + 1, MAD_BYTES};
        unsigned steps = 0;

        mad_send(&agent, &mad, NULL);
        while (clock_step(emu->clock, clock_now_ns(emu->clock) + NS_PER_S))
            steps++;
        assert(steps < MAX_STEPS);
    }
    mad_unregister(&agent);
    emu_free(emu);
    topology_free(topology);
    return 0;
}
