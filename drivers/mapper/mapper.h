/*
 * The mapper: the part of an MCP that finds the other cards, their names, and deadlock-free routes to them.
 * add_mcp() and add_driver() link it in. It works on Myrinet and on Ethernet.
 *
 * Whichever card needs a map makes one and hands it to all the others, so cards with no client have routes
 * too. A card that has no route to the sender of a packet drops it and calls mapper_refresh().
 */
#pragma once

#include "drivers/hal.h"

#define MAPPER_NO_PEER UINT32_MAX

enum {
    MAPPER_TIMER = LANAI_MANAGEMENT_TIMER,
    MAPPER_SELF = 0, /* The first peer is the card itself. It has a route like any other. */
    MAPPER_MAX_PEERS = 4096,
};

/* Peers are only ever added, so an index stays good while the MCP runs. The host may read them. */
struct mapper_peer {
    uint8_t mac[LANAI_MAC_BYTES];
    bool reachable; /* It is in the latest map. Otherwise `route` is the last that was known. */
    struct lanai_route route;
    uint8_t unit;
    char host_name[LANAI_NAME_BYTES];
};

/* In SRAM, on an 8-byte boundary, at the start of mapper_bytes() bytes. */
struct mapper {
    uint32_t max_peers;
    _Atomic uint32_t peer_count;
    _Atomic uint32_t version; /* Of the map; 0 before the first. */
    uint32_t reachable_count;
    uint8_t mapper_mac[LANAI_MAC_BYTES]; /* Who made it. */
    /* A refresh is over once `served` has caught up with `requested`. */
    _Atomic uint32_t requested, served;
};

static inline const struct mapper_peer *mapper_peer(const struct mapper *mapper, uint32_t index)
{
    return (const struct mapper_peer *)(mapper + 1) + index;
}

/* For both sides. */

size_t mapper_bytes(uint32_t max_peers);

/* A hash look-up. Returns an index or MAPPER_NO_PEER. */
uint32_t mapper_find(const struct mapper *mapper, const uint8_t mac[LANAI_MAC_BYTES]);

/* For the MCP. */

void mapper_start(struct lanai *card, const struct mapper *mapper, uint32_t max_peers);

/* Offer it each good packet of a type that is not yours. Returns whether it was the mapper's. */
bool mapper_receive(struct lanai *card, const struct mapper *mapper, const struct lanai_packet *packet);

/* Call it when MAPPER_TIMER expires. */
void mapper_timer(struct lanai *card, const struct mapper *mapper);

/* A peer has stopped answering, or is not in the map: map again soon. It limits its own rate. */
void mapper_refresh(struct lanai *card, const struct mapper *mapper);

/* For the host. */

/* Waits for a first map or, with `fresh`, has a new one made. False at the deadline. */
bool mapper_wait(struct hal_lanai *lanai, const struct mapper *mapper, bool fresh, uint64_t deadline_ns);

/* The card with this name and unit, or with any unit if that is negative. An index or MAPPER_NO_PEER. */
uint32_t mapper_find_name(const struct mapper *mapper, const char *host_name, int unit);
