/* Any lines, as faults, are refused with one line each, or run their course on a small, busy fabric. */
#include "emu/server/emu.h"
#include "fabric/fault/faults.h"
#include "tests/fuzz/harness/fuzz.h"

#include <infiniband/verbs.h>

enum {
    TIMED = 1 << 0,
    ROCE = 1 << 1,
    MAX_FAULTS = 16,
    ROUNDS = 12,
    STEPS_PER_ROUND = 24,
};

static void send_packet(struct emu *emu, unsigned round)
{
    const struct topology *topology = emu->topology;
    uint32_t from = topology->nodes[topology->hosts[round % topology->host_count].adapters[0]].first_port + 1;
    uint32_t to =
        topology->nodes[topology->hosts[round / 3 % topology->host_count].adapters[0]].first_port + 1;
    struct packet *packet = packet_new(round * 256, false);

    packet->headers = (struct headers){.dlid = fabric_port(&emu->arena, to)->lid,
                                       .operation = round % 2 ? OP_SEND_ONLY : OP_WRITE_FIRST,
                                       .has_grh = emu->options.fabric.roce,
                                       .pkey = 0xffff,
                                       .dest_qp = 0x99};
    port_gid(&emu->arena, from, 0, packet->headers.grh.sgid);
    port_gid(&emu->arena, to, 0, packet->headers.grh.dgid);
    fabric_send(emu->fabric, from, packet);
}

static void check_cables(struct emu *emu)
{
    for (uint32_t port = 0; port < emu->topology->port_count; port++) {
        const struct port_info *info = fabric_port(&emu->arena, port);

        assert(info->peer == IB_NONE || fabric_port(&emu->arena, info->peer)->peer == port);
        assert(info->peer != IB_NONE || info->number == 0 || info->state == PORT_DOWN);
    }
}

static void add_fault(struct emu *emu, const char *text)
{
    g_autoptr(GError) error = nullptr;
    bool added = faults_add(emu->faults, text, &error);

    expect_result_or_error(added, error, "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = {data, bytes};
    uint8_t kind = take_byte(&input);
    g_autofree char *text = take_text(&input);
    g_auto(GStrv) lines = g_strsplit(text, "\n", MAX_FAULTS);
    struct topology *topology = topology_load("fat-tree:4,radix=4", nullptr, nullptr);
    struct emu *emu =
        emu_new(topology,
                &(struct emu_options){{IBV_MTU_4096, .roce = kind & ROCE, .timed = kind & TIMED},
                                      .builtin_sm = true,
                                      .fixed_addresses = true},
                nullptr);
    char **line = lines;

    /* Those after an empty line come while the fabric runs. */
    for (; *line && **line; line++)
        add_fault(emu, *line);
    emu_start_faults(emu);
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (*line)
            add_fault(emu, *line++);
        send_packet(emu, round);
        faults_strike(emu->faults, FAULT_FAIL_CALL, round % topology->host_count, "reg_mr");
        for (unsigned steps = 0; steps < STEPS_PER_ROUND; steps++)
            clock_step(emu->clock, clock_now_ns(emu->clock) + (NS_PER_US << 2 * round));
        check_cables(emu);
    }
    for (unsigned i = 0; i < faults_count(emu->faults); i++)
        if (!faults_get(emu->faults, i)->fired)
            g_free(fault_explain_unfired(faults_get(emu->faults, i)));
    emu_free(emu);
    topology_free(topology);
    return 0;
}

void fuzz_examples(void)
{
    static const char *const texts[] = {
        "link-down node1/P1 after 2 packets for 5ms\nswitch-down spine0 at 1ms for 30ms",
        "flap leaf0/P3 every 7ms down 1ms\ndegrade leaf1/P4 to 1xSDR at 5ms for 1s\ndegrade node0 to QDR",
        "swap-cables leaf0/P1 spine0/P4 for 3ms\n\nswap-cables node1/P1 leaf1/P4 after 1 packet",
        "drop 50% send over 100 under 2K on node0/P1\ncorrupt write_first packet 2 on \"leaf0\"",
        "duplicate on spine1 for 1m\ndelay 50us 10% on node1\ndelay 1us on leaf0/P3\ndrop mad on leaf1",
        "lid-change node0/P1 to 0x20 at 1ms\npkey node1/P1 to 0x8001 for 2ms\nmtu leaf0/P3 to 1024 for 9ms",
        "remove-device node2 at 2us\nsm-down for 10ms\nsa-overload 5%\nkill node1 at 1s\nlid-change node3",
        "memlock 64K on node0\npath-mtu 256 on node1\nfail 50% reg_mr with EIO\nfail dereg_mr call 3",
        "late-dma 5% by 1ms on node0\nstall by 1s\n\nlink-down leaf1 for 1ms\nswitch-down leaf0",
    };

    for (size_t i = 0; i < 3 * G_N_ELEMENTS(texts); i++)
        example_text((uint8_t)(i / G_N_ELEMENTS(texts)), texts[i % G_N_ELEMENTS(texts)]);
}
