/* The DPDK module's interface: one Ethernet port for each process. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define DPDK_MODULE "libfauxband-dpdk.so"
#define DPDK_SYMBOL "fauxband_dpdk_port"
#define DPDK_MISSING "DPDK is missing: install libdpdk-dev and build again"

enum {
    DPDK_BURST_FRAMES = 32
};

struct dpdk_port_facts {
    uint8_t mac[6];
    size_t max_frame_bytes; /* Without the frame check sequence. */
    size_t max_jumbo_bytes; /* The same or more, for a peer that is known to take as much. */
    bool is_memory;         /* No wire can damage a frame. */
    char reason[512];       /* Why it could not be opened, in DPDK's words, and the usual remedy. */
};

struct dpdk_port {
    /* `device` is a virtual device or a PCI address, with its arguments. DPDK keeps its files in `folder`, if
     * that is given. */
    bool (*open)(const char *device, const char *folder, struct dpdk_port_facts *facts);
    void (*close)(void);
    /* Call it now and then: it reconnects a port that has lost its peer. Returns whether the link is up. */
    bool (*tend)(void);
    /* Queues a frame, to be filled in before the next call. nullptr if there is no room, and then it is lost.
     */
    uint8_t *(*queue)(size_t bytes);
    void (*flush)(void);
    /* Lends each waiting frame, up to a burst of them, and returns their number. */
    unsigned (*receive)(void (*take)(void *context, const uint8_t *frame, size_t length), void *context);
};

static inline void dpdk_port_send(const struct dpdk_port *port, const void *header, size_t header_bytes,
                                  const void *body, size_t body_bytes)
{
    uint8_t *frame = port->queue(header_bytes + body_bytes);

    if (frame)
        memcpy(frame, header, header_bytes);
    if (frame && body_bytes)
        memcpy(frame + header_bytes, body, body_bytes);
}
