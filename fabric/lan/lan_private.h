/* For the two kinds of network. */
#pragma once

#include "fabric/base/rng.h"
#include "fabric/fault/network.h"
#include "fabric/lan/lan.h"
#include "fabric/trunk/parts.h"

/* A route's 24 crossbars, and the sender's own link. */
enum {
    LAN_MAX_HOPS = 25
};

/* A packet on its way. */
struct flight {
    struct lan_packet packet;
    struct lan *lan;
    struct timer timer;
    GList in_lan, in_queue;
    uint32_t port; /* Where its head is. */
    uint64_t delay_ns;
    bool delayed; /* It has met such a fault, or answers a packet that has. */
    bool duplicated;
    /* On Myrinet: the channels that it holds, and how long its tail takes to pass the slowest. */
    uint32_t held[LAN_MAX_HOPS];
    unsigned held_count;
    uint64_t passing_ns;
    uint8_t storage[];
};

/* One direction of a cable, named by the port that it leaves. */
struct channel {
    struct lan *lan;
    struct timer freed;
    GQueue waiting; /* Of flights. */
    bool busy;
    bool stopped;          /* By the card at this port: it concerns the opposite channel. */
    struct flight *parked; /* At the door of that card. */
    uint32_t mbit_per_s;
};

struct lan_medium {
    const char *name;
    /* The flight has the channel of its `port`, until channel_free_in(). */
    void (*transmit)(struct flight *flight);
    /* A card that had said STOP takes this one now. May be nullptr if the medium parks none. */
    void (*resume)(struct flight *flight);
    void (*capture_sent)(struct lan *lan, const struct lan_packet *packet);
    /* These may be nullptr. */
    void (*rewired)(struct lan *lan);
    GDestroyNotify free_state;
};

struct lan {
    struct network network;
    struct lan_options options;
    const struct lan_medium *medium;
    struct lan_port *wiring;
    struct channel *channels;
    GQueue flights;
    struct rng rng;
    bool absent_parts[MAX_PARTS];
    void *state; /* The medium's. */
};

struct lan *lan_new(const struct lan_options *options, const struct lan_medium *medium, void *state);

/* These are 0 unless the network is timed. */
uint64_t lan_latency_ns(const struct lan *lan, uint64_t ns);
uint64_t lan_passing_ns(const struct lan *lan, uint32_t port, uint32_t bytes);

/* Queues the flight for that port's channel. Returns whether it had to wait. */
bool channel_request(struct flight *flight, uint32_t port);
void channel_withdraw(struct flight *flight);
void channel_free_in(struct lan *lan, uint32_t port, uint64_t delay_ns);

struct flight *flight_copy(const struct flight *flight);
void flight_free(struct flight *flight);
void flight_after(struct flight *flight, uint64_t delay_ns, void (*step)(struct timer *timer));

/*
 * Takes the flight across the cable at its `port`, which becomes the far one, and sets `corrupted`. If it
 * is lost instead, this says why and returns false; the caller still frees it.
 */
bool flight_cross(struct flight *flight, bool *corrupted);

/* Says that it was lost at its `port`, for this reason. */
void flight_report(struct flight *flight, const char *reason);

/* A timer's step: hands the flight to the card at its `port`, and frees it. */
void flight_deliver(struct timer *timer);
