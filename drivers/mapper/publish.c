/* Handing the map to every host in it: one chunk at a time to each, and to a few at a time. */
#include "drivers/mapper/map.h"

#include <string.h>
#include <sys/param.h>

enum {
    HOSTS_AT_ONCE = 8
};

#define RECEIVED_ALL UINT32_MAX

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a * UINT64_C(0x9e3779b97f4a7c15) ^ b) * UINT64_C(0xbf58476d1ce4e5b9);

    return mixed ^ mixed >> 29;
}

static uint64_t port_digest(const struct map *map, struct map_port port)
{
    return port.crossbar == MAP_NO_CROSSBAR ? 0 : mix(map->crossbars[port.crossbar].id, port.number);
}

static uint64_t digest(const struct map *map)
{
    const struct map_summary *summary = &map->work->summary;
    uint64_t sum = 0;

    for (unsigned i = 0; i < summary->host_count; i++) {
        uint64_t mac = 0;

        memcpy(&mac, map->hosts[i].mac, LANAI_MAC_BYTES);
        sum += mix(port_digest(map, map->hosts[i].at), mac);
    }
    for (uint16_t i = 0; i < summary->crossbar_count; i++)
        for (unsigned number = 1; number <= MYRINET_MAX_CROSSBAR_PORTS; number++)
            if (map->crossbars[i].links[number - 1].number)
                sum += mix(port_digest(map, (struct map_port){i, (uint16_t)number}),
                           port_digest(map, map->crossbars[i].links[number - 1]));
    return sum | 1;
}

/* The chunk at that offset, in the tables. Its length is 0 past the end. */
static uint8_t *chunk_at(const struct map *map, uint32_t offset, uint32_t *bytes)
{
    const struct map_summary *summary = &map->work->summary;
    uint32_t hosts_end = summary->host_count * (uint32_t)sizeof(struct map_host);
    uint32_t end = hosts_end + summary->crossbar_count * (uint32_t)sizeof(struct map_crossbar);

    offset = MIN(offset, end);
    *bytes = MIN((offset < hosts_end ? hosts_end : end) - offset, LANAI_MTU);
    return offset < hosts_end ? (uint8_t *)map->hosts + offset
                              : (uint8_t *)map->crossbars + (offset - hosts_end);
}

static void install(const struct map *map)
{
    const struct map_summary *summary = &map->work->summary;

    if (!routes_install(map))
        return;
    map->work->installed_digest = summary->digest;
    memcpy(map->mapper->mapper_mac, summary->maker, LANAI_MAC_BYTES);
    map->mapper->version = summary->version;
}

void publish_start(const struct map *map)
{
    struct mapper_work *work = map->work;
    struct map_summary *summary = &work->summary;

    summary->digest = digest(map);
    bool changed = summary->digest != work->installed_digest;
    summary->version = changed ? work->newest_version + 1 : map->mapper->version;
    memcpy(summary->maker, changed ? map->card->info->mac : map->mapper->mapper_mac, LANAI_MAC_BYTES);
    if (changed)
        install(map);
    for (unsigned i = 0; i < summary->host_count; i++)
        map->notes[i].received_bytes = i ? 0 : RECEIVED_ALL;
}

static void send_chunk(const struct map *map, uint32_t host)
{
    uint32_t peer = mapper_find(map->mapper, map->hosts[host].mac), bytes;
    const uint8_t *body = chunk_at(map, map->notes[host].received_bytes, &bytes);
    struct message chunk;

    if (peer == MAPPER_NO_PEER || !mapper_peer(map->mapper, peer)->reachable)
        return;
    memset(&chunk, 0, sizeof(chunk));
    chunk.kind = MESSAGE_CHUNK;
    chunk.host = host;
    chunk.offset = map->notes[host].received_bytes;
    map_send(map, &mapper_peer(map->mapper, peer)->route, &chunk, body, bytes);
}

bool publish_pump(const struct map *map)
{
    struct mapper_work *work = map->work;

    for (; work->cursor < work->summary.host_count && work->in_flight < HOSTS_AT_ONCE; work->cursor++) {
        if (map->notes[work->cursor].received_bytes == RECEIVED_ALL)
            continue;
        if (!lanai_can_send(map->card))
            return true;
        send_chunk(map, work->cursor);
        work->in_flight++;
    }
    if (work->cursor == work->summary.host_count)
        return false;
    /* Hosts that have fallen silent must not keep the others from their turn. */
    if (lanai_now_ns(map->card) >= work->last_activity_ns + work->patience_ns)
        work->in_flight = 0;
    return true;
}

bool publish_complete(const struct map *map)
{
    for (unsigned i = 0; i < map->work->summary.host_count; i++)
        if (map->notes[i].received_bytes != RECEIVED_ALL)
            return false;
    return true;
}

void publish_continue(const struct map *map, const struct message *got)
{
    if (got->host >= map->work->summary.host_count)
        return;
    uint32_t *received = &map->notes[got->host].received_bytes;
    bool further = got->offset > *received;

    if (*received != RECEIVED_ALL)
        *received = got->offset;
    if (!further)
        return;
    map_note_progress(map);
    if (*received != RECEIVED_ALL)
        send_chunk(map, got->host);
    else if (map->work->in_flight)
        map->work->in_flight--;
}

/* Returns the offset of the chunk that it wants next. */
static uint32_t store_chunk(const struct map *map, const struct lanai_packet *packet,
                            const struct message *chunk)
{
    struct mapper_work *work = map->work;
    const struct map_summary *offered = &chunk->summary;
    uint32_t bytes;

    if (offered->digest == work->installed_digest)
        return RECEIVED_ALL;
    if (MAX(offered->host_count, offered->crossbar_count) > map->mapper->max_peers) {
        lanai_report(map->card, "the map is too large: this card's SRAM has room for %u hosts",
                     map->mapper->max_peers);
        return RECEIVED_ALL;
    }
    if (offered->digest != work->summary.digest ||
        memcmp(chunk->sender, work->publisher, LANAI_MAC_BYTES) != 0 ||
        chunk->round != work->publisher_round) {
        memcpy(work->publisher, chunk->sender, LANAI_MAC_BYTES);
        work->publisher_round = chunk->round;
        work->summary = *offered;
        work->received_bytes = 0;
    }
    uint8_t *place = chunk_at(map, work->received_bytes, &bytes);
    if (chunk->offset != work->received_bytes || packet->present - sizeof(*chunk) < bytes)
        return work->received_bytes;
    memcpy(place, packet->bytes + sizeof(*chunk), bytes);
    work->received_bytes += bytes;
    chunk_at(map, work->received_bytes, &bytes);
    if (bytes)
        return work->received_bytes;
    install(map);
    return RECEIVED_ALL;
}

void publish_take_chunk(const struct map *map, const struct lanai_packet *packet, struct message *chunk)
{
    bool follows = map_yield_to(map, chunk);

    chunk->offset = follows ? store_chunk(map, packet, chunk) : RECEIVED_ALL;
    if (follows && chunk->summary.digest == map->work->installed_digest) {
        map->mapper->served = map->mapper->requested;
        map->work->not_before_ns = lanai_now_ns(map->card) + MAP_REST_NS;
    }
    chunk->kind = MESSAGE_GOT;
    map_answer(map, packet, chunk, nullptr, 0);
}
