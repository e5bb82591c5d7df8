/* trunk_rate TRUNK BYTES: part 0 of a pair floods part 1, which checks the order and prints packets a second.
 */
#include "emu/server/server.h"
#include "fabric/trunk/parts.h"

#include <glib/gstdio.h>
#include <stdio.h>

enum {
    PSNS = 1 << 24
};

static struct emu *emu;
static uint32_t port, payload_bytes;
static uint64_t sent, received, first_ns;
static bool over;

static void flood(struct endpoint *endpoint, uint32_t unused)
{
    const struct port_info *far = fabric_port(&emu->arena, fabric_port(&emu->arena, port)->peer);

    while (!over && fabric_can_send(emu->fabric, port, 0)) {
        struct packet *packet = packet_new(payload_bytes, true);

        /* As with testpmd's frames, only the headers are filled in. */
        packet->headers =
            (struct headers){.dlid = far->lid, .operation = OP_SEND_ONLY, .dest_qp = 2, .psn = sent++ % PSNS};
        fabric_send(emu->fabric, port, packet);
    }
}

static void count(struct endpoint *endpoint, uint32_t unused, struct packet *packet)
{
    if (packet->headers.psn != received % PSNS)
        g_error("packet %u came out of turn", packet->headers.psn);
    packet_free(packet);
    if (!received++)
        first_ns = uv_hrtime();
    if (received % 1024 == 0 && !over && uv_hrtime() - first_ns >= NS_PER_S) {
        printf("%.0f packets/s\n", (double)received * NS_PER_S / (double)(uv_hrtime() - first_ns));
        over = true;
    }
}

static void on_joined(struct trunk_listener *listener, unsigned part)
{
    trunk_start(emu->trunk);
    if (part == 1)
        flood(nullptr, port);
}

static void on_left(struct trunk_listener *listener, unsigned part)
{
    over = true;
}

static void on_refused(struct trunk_listener *listener, const char *reason)
{
    g_error("%s", reason);
}

/* The caller makes the folder that this runs in, and removes it. */
int main(int argc, char **argv)
{
    struct topology *topology = topology_load("pair", nullptr, nullptr);
    g_autofree char *folder = g_get_current_dir();
    struct emu_options options = {.fabric.mtu = mtu_from_bytes(4096), .builtin_sm = true, .folder = folder};
    GError *error = nullptr;

    options.trunk.parts = parts_cut(topology, 2, nullptr, nullptr);
    options.trunk.settings = "";
    if (argc != 3 || !trunk_parse(argv[1], &options.trunk, &error) ||
        !(emu = emu_new(topology, &options, &error))) {
        fprintf(stderr, "%s\n", error ? error->message : "usage: trunk_rate TRUNK BYTES");
        return 1;
    }
    payload_bytes = (uint32_t)g_ascii_strtoull(argv[2], nullptr, 10);
    port = topology_find_port(topology, "node0/P1");

    struct endpoint endpoint = {.receive = count, .writable = flood};
    struct trunk_listener listener = {on_joined, on_left, on_refused};
    fabric_attach(emu->fabric, ENDPOINT_DATA, &endpoint);
    trunk_listen(emu->trunk, &listener);
    while (!over)
        uv_run(server_loop(emu->server), UV_RUN_ONCE);
    emu_free(emu);
    return 0;
}
