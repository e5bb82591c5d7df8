#include "emu/trunk/poller.h"

#include "emu/trunk/private.h"
#include "fabric/base/input_error.h"

#include <dlfcn.h>
#include <sched.h>

/* Longer than a peer's sleep between ticks. Otherwise the two can take turns to sleep, for good. */
#define SPIN_NS (3 * POLLER_TICK_MS * NS_PER_MS)

enum {
    BURSTS_PER_TURN = 4
};

static void on_spin(uv_idle_t *spin)
{
    struct poller *poller = spin->data;

    if (poller->turn(poller))
        return;
    if (uv_hrtime() - poller->data_ns > SPIN_NS)
        uv_idle_stop(spin);
    else
        sched_yield();
}

static void on_tick(uv_timer_t *tick)
{
    struct poller *poller = tick->data;

    poller->turn(poller);
}

void poller_note_data(struct poller *poller)
{
    poller->data_ns = uv_hrtime();
    uv_idle_start(poller->spin, on_spin);
}

bool poller_receive(struct poller *poller, void (*take)(void *context, const uint8_t *frame, size_t length),
                    void *context)
{
    unsigned bursts = 0;

    while (bursts < BURSTS_PER_TURN && poller->port->receive(take, context))
        bursts++;
    return bursts;
}

static const struct dpdk_port *load_module(GError **error)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", nullptr);
    g_autofree char *path = g_canonicalize_filename("../../lib/" DPDK_MODULE, program);
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    const struct dpdk_port *port = module ? dlsym(module, DPDK_SYMBOL) : nullptr;

    if (!port)
        (void)input_error(error, DPDK_MISSING " (%s)", dlerror());
    return port;
}

bool poller_open(struct poller *poller, struct emu *emu, const char *device, GError **error)
{
    poller->port = load_module(error);
    if (!poller->port)
        return false;
    if (!poller->port->open(device, emu->options.folder, &poller->facts))
        return input_error(error, "%s", poller->facts.reason);
    poller->tick = g_new(uv_timer_t, 1);
    poller->spin = g_new(uv_idle_t, 1);
    uv_timer_init(server_loop(emu->server), poller->tick);
    uv_idle_init(server_loop(emu->server), poller->spin);
    poller->tick->data = poller->spin->data = poller;
    uv_timer_start(poller->tick, on_tick, 0, POLLER_TICK_MS);
    return true;
}

void poller_close(struct poller *poller)
{
    poller->port->close();
    trunk_close_handle(poller->spin);
    trunk_close_handle(poller->tick);
}
