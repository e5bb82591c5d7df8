/* The mapper's own state and messages. Integers are in the hosts' byte order, which all must share. */
#pragma once

#include "drivers/mapper/mapper.h"

#define MAP_NO_CROSSBAR UINT16_MAX
#define MAP_UNREACHED UINT16_MAX

/* Between one map and the next; a rival gets as long again for each crossbar that it has found. */
#define MAP_REST_NS UINT64_C(10000000)

/* A port's place in `links` is its number less one. */
struct map_port {
    uint16_t crossbar;
    uint16_t number; /* 0 if there is none. */
};

struct map_host {
    uint8_t mac[LANAI_MAC_BYTES];
    struct map_port at;
    uint8_t unit;
    char name[LANAI_NAME_BYTES];
};

struct map_crossbar {
    uint32_t id;
    uint32_t port_count;
    struct map_port links[MYRINET_MAX_CROSSBAR_PORTS]; /* To other crossbars only. */
};

/* A map is this, its hosts, and its crossbars. */
struct map_summary {
    uint64_t digest; /* Of the wiring, whatever the order in which it was found. */
    uint32_t version;
    uint16_t host_count, crossbar_count;
    uint8_t maker[LANAI_MAC_BYTES];
};

/* What a card notes about entry N of the map, and sends to nobody. */
struct map_notes {
    /* Crossbar N, while exploring. */
    uint32_t silent_ports;
    struct map_port parent; /* Where scouts leave the crossbar before it. */
    /* Crossbar N, while routing: hops from the root, and from here while still going up and after. */
    uint16_t depth, distance[2], queue[2];
    /* Host N, while publishing: how much of the map it has. */
    uint32_t received_bytes;
};

enum mapper_phase {
    MAPPER_IDLE,
    MAPPER_EXPLORING,
    MAPPER_PUBLISHING,
};

struct mapper_work {
    enum mapper_phase phase;
    struct map_summary summary; /* Of the map in the tables, which may be incomplete. */
    uint64_t installed_digest;
    uint32_t round, serving, newest_version;
    uint64_t began_ns, not_before_ns;

    /* Each phase makes passes over its list, and ends after several that bring nothing new. */
    uint32_t cursor, in_flight, passes, idle_passes;
    uint64_t last_activity_ns, patience_ns;

    /* The map that another card is sending. */
    uint8_t publisher[LANAI_MAC_BYTES];
    uint32_t publisher_round, received_bytes;
};

enum message_kind {
    MESSAGE_SCOUT = 1,
    MESSAGE_HOST,  /* Answers a scout. A struct map_host follows. */
    MESSAGE_CHUNK, /* Part of a map follows. */
    MESSAGE_GOT,   /* Answers a chunk. */
};

struct message {
    struct myrinet_scout scout;
    uint8_t kind;
    uint8_t sender[LANAI_MAC_BYTES];
    /* An answer repeats these. */
    uint64_t sent_ns;
    uint32_t round;
    struct map_port probed; /* A scout's. On Ethernet, `number` says which hosts are to answer. */
    uint32_t host;          /* A chunk's: its receiver's place in the map. */
    /* Of a chunk, or in its answer of the next that is wanted. */
    uint32_t offset;
    struct map_summary summary;
};

/* One supervised call's view of the SRAM. */
struct map {
    struct lanai *card;
    struct mapper *mapper;
    struct mapper_work *work;
    struct map_host *hosts;
    struct map_crossbar *crossbars;
    struct map_notes *notes;
};

static inline bool map_on_ethernet(const struct map *map)
{
    return map->card->info->medium == LANAI_ETHERNET;
}

/* peers.c */
struct map map_open(struct lanai *card, const struct mapper *mapper);

/* Finds or adds the peer, or returns nullptr if there is no room. Others see a new one after map_show_peer().
 */
struct mapper_peer *map_peer_for(const struct map *map, const struct map_host *host);
void map_show_peer(const struct map *map, const struct mapper_peer *peer);

/* mapper.c */
struct map_host map_own_host(const struct map *map);
void map_note_progress(const struct map *map);
void map_send(const struct map *map, const struct lanai_route *route, struct message *message,
              const void *body, size_t body_bytes);
void map_answer(const struct map *map, const struct lanai_packet *packet, struct message *answer,
                const void *body, size_t body_bytes);

/* Whether the sender's claim to be the mapper beats ours. If so, we stop. */
bool map_yield_to(const struct map *map, const struct message *message);

/* explore.c and publish.c. Each pump sends what it may now, and returns whether it has more for this pass. */
void explore_start(const struct map *map);
bool explore_pump(const struct map *map);
void explore_answer_scout(const struct map *map, const struct lanai_packet *packet, struct message *scout);
void explore_found_crossbar(const struct map *map, const struct message *answer);
void explore_found_host(const struct map *map, const struct message *answer, const struct map_host *host);

void publish_start(const struct map *map);
bool publish_pump(const struct map *map);
bool publish_complete(const struct map *map);
void publish_take_chunk(const struct map *map, const struct lanai_packet *packet, struct message *chunk);
void publish_continue(const struct map *map, const struct message *got);

/* routes.c: gives each peer its route by the map in the tables. False if that is no map with us in it. */
bool routes_install(const struct map *map);
