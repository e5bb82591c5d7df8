/* When to map, and who does. Of two cards that map at once, the one with the higher address goes on. */
#include "drivers/mapper/map.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

enum {
    MYRINET_TYPE_MAPPING = 0x700f,
    ETHER_TYPE_MAPPING = 0x88b6, /* Set aside for local experiments. */

    PACE_NS = 20000,
    /* How long to wait for answers. It follows the slowest that has come. */
    MIN_PATIENCE_NS = 1000000,
    MAX_PATIENCE_NS = 1000000000,
    /* With 1% loss on each of five links, both ways, five tries miss one live port in 100,000. */
    IDLE_PASSES = 5,
    MAX_PASSES = 100,
    MESSAGE_CYCLES = 300,
};

struct map_host map_own_host(const struct map *map)
{
    const struct lanai_info *info = map->card->info;
    struct map_host host;

    memset(&host, 0, sizeof(host));
    memcpy(host.mac, info->mac, LANAI_MAC_BYTES);
    memcpy(host.name, info->host_name, LANAI_NAME_BYTES);
    host.at.crossbar = MAP_NO_CROSSBAR;
    host.unit = info->unit;
    return host;
}

void mapper_start(struct lanai *card, const struct mapper *mapper, uint32_t max_peers)
{
    assert(max_peers >= 1 && max_peers <= MAPPER_MAX_PEERS);
    ((struct mapper *)mapper)->max_peers = max_peers;
    struct map map = map_open(card, mapper);
    struct map_host self = map_own_host(&map);

    map_show_peer(&map, map_peer_for(&map, &self));
    map.work->patience_ns = MIN_PATIENCE_NS;
}

static uint16_t type_for(const struct map *map, enum message_kind kind)
{
    if (map_on_ethernet(map))
        return ETHER_TYPE_MAPPING;
    return kind == MESSAGE_SCOUT ? MYRINET_TYPE_SCOUT : MYRINET_TYPE_MAPPING;
}

static void transmit(const struct map *map, const struct lanai_route *route, struct message *message,
                     const void *body, size_t body_bytes)
{
    uint8_t packet[sizeof(*message) + LANAI_MTU];
    uint16_t type = type_for(map, message->kind);

    message->scout.type[0] = (uint8_t)(type >> 8);
    message->scout.type[1] = (uint8_t)type;
    memcpy(message->sender, map->card->info->mac, LANAI_MAC_BYTES);
    memcpy(packet, message, sizeof(*message));
    if (body_bytes)
        memcpy(packet + sizeof(*message), body, body_bytes);
    lanai_spend(map->card, MESSAGE_CYCLES);
    lanai_send(map->card, &(struct lanai_send){route, packet, (uint32_t)(sizeof(*message) + body_bytes),
                                               .flags = LANAI_MANAGEMENT});
}

void map_send(const struct map *map, const struct lanai_route *route, struct message *message,
              const void *body, size_t body_bytes)
{
    if (!map_on_ethernet(map)) {
        message->scout.back_length = route->length;
        for (unsigned i = 0; i < route->length; i++)
            message->scout.back[i] = myrinet_route_byte(-myrinet_hop(route->bytes[route->length - 1 - i]));
    }
    message->sent_ns = map->work->last_activity_ns = lanai_now_ns(map->card);
    message->round = map->work->round;
    memcpy(&message->summary, &map->work->summary, sizeof(message->summary));
    transmit(map, route, message, body, body_bytes);
}

void map_answer(const struct map *map, const struct lanai_packet *packet, struct message *answer,
                const void *body, size_t body_bytes)
{
    struct lanai_route route = {map_on_ethernet(map) ? LANAI_MAC_BYTES : answer->scout.back_length};

    memcpy(route.bytes, map_on_ethernet(map) ? packet->source : answer->scout.back, route.length);
    transmit(map, &route, answer, body, body_bytes);
}

void map_note_progress(const struct map *map)
{
    map->work->idle_passes = 0;
    map->work->last_activity_ns = lanai_now_ns(map->card);
}

bool map_yield_to(const struct map *map, const struct message *message)
{
    struct mapper_work *work = map->work;

    if (work->phase != MAPPER_IDLE && memcmp(message->sender, map->card->info->mac, LANAI_MAC_BYTES) < 0)
        return false;
    work->phase = MAPPER_IDLE;
    work->not_before_ns =
        lanai_now_ns(map->card) + (2 + (uint64_t)message->summary.crossbar_count) * MAP_REST_NS;
    return true;
}

static void enter_phase(struct mapper_work *work, enum mapper_phase phase)
{
    work->phase = phase;
    work->cursor = work->in_flight = work->passes = work->idle_passes = 0;
}

static void finish(const struct map *map)
{
    struct mapper_work *work = map->work;
    uint64_t now_ns = lanai_now_ns(map->card);

    enter_phase(work, MAPPER_IDLE);
    work->not_before_ns = now_ns + MAX(now_ns - work->began_ns, MAP_REST_NS);
    work->patience_ns = MAX(work->patience_ns * 3 / 4, MIN_PATIENCE_NS);
    map->mapper->served = work->serving;
}

static void end_pass(const struct map *map)
{
    struct mapper_work *work = map->work;

    work->cursor = work->in_flight = 0;
    if (++work->idle_passes < IDLE_PASSES && ++work->passes < MAX_PASSES)
        return;
    if (work->phase == MAPPER_PUBLISHING) {
        finish(map);
        return;
    }
    enter_phase(work, MAPPER_PUBLISHING);
    publish_start(map);
}

/* Does what is due, and returns how long it is until more may be; or 0 if nothing will be. */
static uint64_t advance(const struct map *map)
{
    struct mapper_work *work = map->work;
    uint64_t now_ns = lanai_now_ns(map->card);

    for (;;) {
        if (work->phase == MAPPER_IDLE) {
            if (map->mapper->requested == map->mapper->served)
                return 0;
            if (now_ns < work->not_before_ns)
                return work->not_before_ns - now_ns;
            enter_phase(work, MAPPER_EXPLORING);
            work->serving = map->mapper->requested;
            work->began_ns = work->last_activity_ns = now_ns;
            explore_start(map);
        }
        if (work->phase == MAPPER_EXPLORING ? explore_pump(map) : publish_pump(map))
            return PACE_NS;
        if (work->phase == MAPPER_PUBLISHING && publish_complete(map))
            finish(map);
        else if (now_ns < work->last_activity_ns + work->patience_ns)
            return work->last_activity_ns + work->patience_ns - now_ns;
        else
            end_pass(map);
    }
}

void mapper_timer(struct lanai *card, const struct mapper *mapper)
{
    struct map map = map_open(card, mapper);
    uint64_t delay_ns = advance(&map);

    if (delay_ns)
        lanai_timer_start(card, MAPPER_TIMER, delay_ns);
}

void mapper_refresh(struct lanai *card, const struct mapper *mapper)
{
    /* Outside the transaction, as a request too many does no harm. */
    ((struct mapper *)mapper)->requested++;
    lanai_timer_start(card, MAPPER_TIMER, PACE_NS);
}

/* Whether it answers what we are asking now, in this phase. */
static bool is_awaited(const struct map *map, const struct message *answer, enum mapper_phase phase)
{
    struct mapper_work *work = map->work;
    uint64_t needed_ns = MIN(2 * (lanai_now_ns(map->card) - answer->sent_ns), MAX_PATIENCE_NS);
    bool awaited = work->phase == phase && answer->round == work->round;

    /* If it came too late for its map, that map may lack its sender. */
    if (needed_ns > work->patience_ns && !awaited && phase == MAPPER_EXPLORING)
        map->mapper->requested++;
    work->patience_ns = MAX(work->patience_ns, needed_ns);
    return awaited;
}

static void dispatch(const struct map *map, const struct lanai_packet *packet, struct message *message)
{
    struct map_host host;

    switch ((enum message_kind)message->kind) {
    case MESSAGE_SCOUT:
        if (!message->scout.crossbar_ports)
            explore_answer_scout(map, packet, message);
        else if (is_awaited(map, message, MAPPER_EXPLORING))
            explore_found_crossbar(map, message);
        break;
    case MESSAGE_HOST:
        if (packet->present < sizeof(*message) + sizeof(host) || !is_awaited(map, message, MAPPER_EXPLORING))
            break;
        memcpy(&host, packet->bytes + sizeof(*message), sizeof(host));
        explore_found_host(map, message, &host);
        break;
    case MESSAGE_CHUNK:
        publish_take_chunk(map, packet, message);
        break;
    case MESSAGE_GOT:
        if (is_awaited(map, message, MAPPER_PUBLISHING))
            publish_continue(map, message);
        break;
    }
}

bool mapper_receive(struct lanai *card, const struct mapper *mapper, const struct lanai_packet *packet)
{
    struct map map = map_open(card, mapper);
    struct message message;

    if (!packet->management || packet->present < sizeof(message))
        return false;
    memcpy(&message, packet->bytes, sizeof(message));
    if ((message.scout.type[0] << 8 | message.scout.type[1]) != type_for(&map, message.kind))
        return false;
    lanai_spend(card, MESSAGE_CYCLES);
    if (message.scout.back_length <= LANAI_MAX_ROUTE)
        dispatch(&map, packet, &message);
    if (map.work->phase != MAPPER_IDLE || mapper->requested != mapper->served)
        lanai_timer_start(card, MAPPER_TIMER, PACE_NS);
    return true;
}
