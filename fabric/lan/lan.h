/* What Myrinet and Ethernet have in common: a network in the shape of a topology, with cards at its edge. */
#pragma once

#include "fabric/base/arena.h"
#include "fabric/capture/capture.h"
#include "fabric/fault/faults.h"
#include "fabric/lan/wiring.h"

struct lan;

struct lan_packet {
    uint8_t *bytes; /* Crossbars move this on, as they strip the route. */
    uint32_t length;
    uint32_t payload_bytes;
    uint32_t source_port;
    bool management;
    /* What the receiver's check of the link's CRC yields: 0 unless the packet is damaged. */
    uint8_t syndrome;
};

/* Caller-owned. Calls come from the clock or the fault engine, never from inside lan_send(). */
struct lan_endpoint {
    /* Borrows the packet. */
    void (*receive)(struct lan_endpoint *endpoint, uint32_t port, const struct lan_packet *packet);
    /* A packet has left this port, so lan_backlog() is shorter. */
    void (*sent)(struct lan_endpoint *endpoint, uint32_t port);
    /* `cause` reads "leaf0/P2, down since 2.000 s (fault 1)". Management packets are lost in silence. */
    void (*lost)(struct lan_endpoint *endpoint, const struct lan_packet *packet, const char *cause);
};

/* The network borrows all of these. */
struct lan_options {
    const struct topology *topology;
    struct arena *arena;
    struct clock *clock;
    struct journal *journal;
    struct faults *faults;
    struct capture *capture; /* Or nullptr. */
    struct lan_endpoint *endpoint;
    uint32_t link_mbit_per_s;
    bool timed; /* Otherwise a wire takes no time. */
    uint64_t seed;
    /* With a trunk: each node's part, and ours. Our cards' packets cross the whole network here. */
    const uint8_t *parts;
    unsigned part;
};

/* myrinet_new() and ethernet_new() make one. */
void lan_free(struct lan *lan);
struct lan_port *lan_wiring(struct lan *lan);

/* Fill in `bytes`, and send it. */
struct lan_packet *lan_packet_new(struct lan *lan, uint32_t length);

/* Takes the packet. */
void lan_send(struct lan *lan, uint32_t port, struct lan_packet *packet);

/* How many packets have yet to leave this port. */
unsigned lan_backlog(const struct lan *lan, uint32_t port);

/* Whether a management packet is on its way that no fault has delayed. */
bool lan_carries_management(const struct lan *lan);

/* The cables to a part that is absent are down. */
void lan_set_absent(struct lan *lan, unsigned part, bool absent);

/* The card at `port` says STOP, or GO again: no further packet starts to arrive meanwhile. */
void lan_stop(struct lan *lan, uint32_t port, bool stop);
