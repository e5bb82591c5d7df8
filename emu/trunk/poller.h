/* A DPDK port on the server's loop. It cannot wake us, so it is polled: hard after data, else once a tick. */
#pragma once

#include "emu/server/server.h"
#include "emu/trunk/dpdk/port.h"

enum {
    POLLER_TICK_MS = 1
};

/* How often the owner is to call tend(). */
#define POLLER_TEND_NS (100 * NS_PER_MS)

/* Caller-owned. */
struct poller {
    /* Receives and sends. Returns whether any frame came. */
    bool (*turn)(struct poller *poller);
    const struct dpdk_port *port;
    struct dpdk_port_facts facts;
    uint64_t data_ns;
    uv_timer_t *tick;
    uv_idle_t *spin;
};

/* Loads the module, and opens the process's one port. */
bool poller_open(struct poller *poller, struct emu *emu, const char *device, GError **error);
void poller_close(struct poller *poller);

/* Data has come or gone, so more is likely. */
void poller_note_data(struct poller *poller);

/* Passes on the waiting frames, up to a turn's worth. Returns whether there were any. */
bool poller_receive(struct poller *poller, void (*take)(void *context, const uint8_t *frame, size_t length),
                    void *context);
