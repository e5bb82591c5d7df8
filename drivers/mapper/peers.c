/* The mapper's SRAM: the header, the peers, their hash table, the work state, and the map's three tables. */
#include "drivers/mapper/map.h"

#include <string.h>
#include <strings.h>

static size_t aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

static uint32_t bucket_count(uint32_t max_peers)
{
    return UINT32_C(4) << (31 - __builtin_clz(max_peers));
}

static size_t buckets_offset(uint32_t max_peers)
{
    return aligned(sizeof(struct mapper) + max_peers * sizeof(struct mapper_peer));
}

static size_t work_offset(uint32_t max_peers)
{
    return buckets_offset(max_peers) + bucket_count(max_peers) * sizeof(uint16_t);
}

size_t mapper_bytes(uint32_t max_peers)
{
    return aligned(work_offset(max_peers) + sizeof(struct mapper_work) +
                   max_peers *
                       (sizeof(struct map_crossbar) + sizeof(struct map_notes) + sizeof(struct map_host)));
}

struct map map_open(struct lanai *card, const struct mapper *mapper)
{
    struct map map = {card, (struct mapper *)mapper};

    map.work = (struct mapper_work *)((char *)map.mapper + work_offset(mapper->max_peers));
    map.crossbars = (struct map_crossbar *)(map.work + 1);
    map.notes = (struct map_notes *)(map.crossbars + mapper->max_peers);
    map.hosts = (struct map_host *)(map.notes + mapper->max_peers);
    return map;
}

/* The bucket that holds this peer's index plus one, or the empty one that would. */
static _Atomic uint16_t *find_bucket(const struct mapper *mapper, const uint8_t mac[LANAI_MAC_BYTES])
{
    _Atomic uint16_t *buckets = (_Atomic uint16_t *)((char *)mapper + buckets_offset(mapper->max_peers));
    uint32_t mask = bucket_count(mapper->max_peers) - 1;
    uint32_t at = (uint32_t)(mac[3] << 16 | mac[4] << 8 | mac[5]) * UINT32_C(0x9e3779b1) >> 16;

    for (;; at++) {
        uint16_t entry = buckets[at & mask];

        if (!entry || memcmp(mapper_peer(mapper, entry - 1U)->mac, mac, LANAI_MAC_BYTES) == 0)
            return &buckets[at & mask];
    }
}

uint32_t mapper_find(const struct mapper *mapper, const uint8_t mac[LANAI_MAC_BYTES])
{
    uint32_t index = *find_bucket(mapper, mac) - UINT32_C(1);

    /* The empty bucket may have been filled since, with another peer. */
    return index != MAPPER_NO_PEER && memcmp(mapper_peer(mapper, index)->mac, mac, LANAI_MAC_BYTES) == 0
               ? index
               : MAPPER_NO_PEER;
}

uint32_t mapper_find_name(const struct mapper *mapper, const char *host_name, int unit)
{
    for (uint32_t i = 0, count = mapper->peer_count; i < count; i++) {
        const struct mapper_peer *peer = mapper_peer(mapper, i);

        if (strcasecmp(peer->host_name, host_name) == 0 && (unit < 0 || peer->unit == unit))
            return i;
    }
    return MAPPER_NO_PEER;
}

struct mapper_peer *map_peer_for(const struct map *map, const struct map_host *host)
{
    uint32_t index = mapper_find(map->mapper, host->mac);

    if (index != MAPPER_NO_PEER)
        return (struct mapper_peer *)mapper_peer(map->mapper, index);
    if (map->mapper->peer_count == map->mapper->max_peers)
        return nullptr;
    struct mapper_peer *peer = (struct mapper_peer *)mapper_peer(map->mapper, map->mapper->peer_count);
    memcpy(peer->mac, host->mac, LANAI_MAC_BYTES);
    memcpy(peer->host_name, host->name, LANAI_NAME_BYTES - 1);
    peer->unit = host->unit;
    return peer;
}

void map_show_peer(const struct map *map, const struct mapper_peer *peer)
{
    if (peer == mapper_peer(map->mapper, map->mapper->peer_count))
        *find_bucket(map->mapper, peer->mac) = (uint16_t)++map->mapper->peer_count;
}
