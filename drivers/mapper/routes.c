/*
 * Up/down routing. Crossbars are ranked by their distance from a root, and no route goes towards the root
 * once it has gone away from it, so blocked packets can form no cycle. The root is a crossbar with hosts:
 * in a Clos network that leaves every spine usable.
 */
#include "drivers/mapper/map.h"

#include <string.h>

enum leg {
    LEG_UP,
    LEG_DOWN
};

struct place {
    uint16_t crossbar;
    enum leg leg;
};

static bool is_port(const struct map *map, struct map_port port)
{
    return port.crossbar < map->work->summary.crossbar_count && port.number >= 1 &&
           port.number <= MYRINET_MAX_CROSSBAR_PORTS;
}

static bool is_consistent(const struct map *map)
{
    for (uint16_t i = 0; i < map->work->summary.crossbar_count; i++) {
        const struct map_crossbar *crossbar = &map->crossbars[i];

        if (crossbar->port_count > MYRINET_MAX_CROSSBAR_PORTS)
            return false;
        for (unsigned port = 0; port < crossbar->port_count; port++)
            if (crossbar->links[port].number && !is_port(map, crossbar->links[port]))
                return false;
    }
    for (unsigned i = 0; map->work->summary.crossbar_count && i < map->work->summary.host_count; i++)
        if (!is_port(map, map->hosts[i].at))
            return false;
    return true;
}

static uint16_t *queue_entry(const struct map *map, unsigned position)
{
    return &map->notes[position / 2].queue[position % 2];
}

static void rank_crossbars(const struct map *map)
{
    uint16_t root = map->hosts[0].at.crossbar;
    unsigned end = 0;

    for (unsigned i = 0; i < map->work->summary.host_count; i++)
        if (map->crossbars[map->hosts[i].at.crossbar].id < map->crossbars[root].id)
            root = map->hosts[i].at.crossbar;
    for (unsigned i = 0; i < map->work->summary.crossbar_count; i++)
        map->notes[i].depth = map->notes[i].distance[LEG_UP] = map->notes[i].distance[LEG_DOWN] =
            MAP_UNREACHED;
    map->notes[root].depth = 0;
    *queue_entry(map, end++) = root;
    for (unsigned next = 0; next < end; next++) {
        uint16_t from = *queue_entry(map, next);

        for (unsigned port = 0; port < map->crossbars[from].port_count; port++) {
            struct map_port to = map->crossbars[from].links[port];
            if (to.number && map->notes[to.crossbar].depth == MAP_UNREACHED) {
                map->notes[to.crossbar].depth = map->notes[from].depth + 1;
                *queue_entry(map, end++) = to.crossbar;
            }
        }
    }
}

static enum leg leg_between(const struct map *map, uint16_t from, uint16_t to)
{
    if (map->notes[from].depth != map->notes[to].depth)
        return map->notes[to].depth < map->notes[from].depth ? LEG_UP : LEG_DOWN;
    return map->crossbars[to].id < map->crossbars[from].id ? LEG_UP : LEG_DOWN;
}

static void measure_from(const struct map *map, uint16_t start)
{
    unsigned end = 0;

    map->notes[start].distance[LEG_UP] = 0;
    *queue_entry(map, end++) = (uint16_t)(start * 2 + LEG_UP);
    for (unsigned next = 0; next < end; next++) {
        struct place from = {*queue_entry(map, next) / 2, *queue_entry(map, next) % 2};

        for (unsigned port = 0; port < map->crossbars[from.crossbar].port_count; port++) {
            struct map_port to = map->crossbars[from.crossbar].links[port];
            if (!to.number)
                continue;
            enum leg leg = leg_between(map, from.crossbar, to.crossbar);
            if (leg >= from.leg && map->notes[to.crossbar].distance[leg] == MAP_UNREACHED) {
                map->notes[to.crossbar].distance[leg] = map->notes[from.crossbar].distance[from.leg] + 1;
                *queue_entry(map, end++) = (uint16_t)(to.crossbar * 2 + leg);
            }
        }
    }
}

/*
 * Steps `at` back by one link of a shortest route, and returns the number of the port that it was entered
 * by, or 0. Where there is a choice, `spread` makes it, so that routes to different hosts share the links.
 */
static unsigned step_back(const struct map *map, struct place *at, uint32_t *spread)
{
    const struct map_crossbar *crossbar = &map->crossbars[at->crossbar];
    unsigned wanted = map->notes[at->crossbar].distance[at->leg] - 1U, count = 0;
    uint8_t choices[MYRINET_MAX_CROSSBAR_PORTS];

    for (unsigned port = 0; port < crossbar->port_count; port++) {
        if (!crossbar->links[port].number)
            continue;
        uint16_t from = crossbar->links[port].crossbar;
        const uint16_t *distance = map->notes[from].distance;
        if ((distance[LEG_UP] == wanted || distance[at->leg] == wanted) &&
            leg_between(map, from, at->crossbar) == at->leg)
            choices[count++] = (uint8_t)port;
    }
    if (!count)
        return 0;
    unsigned port = choices[*spread % count];
    *spread = *spread / count + crossbar->id;
    at->crossbar = crossbar->links[port].crossbar;
    if (map->notes[at->crossbar].distance[LEG_UP] == wanted)
        at->leg = LEG_UP;
    return port + 1;
}

static bool find_route(const struct map *map, struct map_port from, struct map_port to,
                       struct lanai_route *route)
{
    const uint16_t *distance = map->notes[to.crossbar].distance;
    struct place at = {to.crossbar, distance[LEG_UP] <= distance[LEG_DOWN] ? LEG_UP : LEG_DOWN};
    uint32_t spread = to.number - 1U;
    int exit = to.number;

    if (distance[at.leg] >= LANAI_MAX_ROUTE)
        return false;
    *route = (struct lanai_route){(uint8_t)(distance[at.leg] + 1)};
    for (unsigned hop = route->length - 1U; hop; hop--) {
        const struct map_crossbar *crossbar = &map->crossbars[at.crossbar];
        unsigned entry = step_back(map, &at, &spread);

        if (!entry)
            return false;
        route->bytes[hop] = myrinet_route_byte(exit - (int)entry);
        exit = crossbar->links[entry - 1].number;
    }
    route->bytes[0] = myrinet_route_byte(exit - from.number);
    return true;
}

static bool route_to(const struct map *map, const struct map_host *self, const struct map_host *host,
                     struct lanai_route *route)
{
    if (map->work->summary.crossbar_count)
        return find_route(map, self->at, host->at, route);
    /* With no crossbar, a Myrinet cable leads straight to the other host. */
    *route = (struct lanai_route){map_on_ethernet(map) ? LANAI_MAC_BYTES : 0};
    memcpy(route->bytes, host->mac, route->length);
    return true;
}

bool routes_install(const struct map *map)
{
    const struct map_host *end = map->hosts + map->work->summary.host_count, *self = map->hosts;
    uint8_t reached[MAPPER_MAX_PEERS] = {};

    while (self < end && memcmp(self->mac, map->card->info->mac, LANAI_MAC_BYTES) != 0)
        self++;
    if (self == end || !is_consistent(map))
        return false;
    if (map->work->summary.crossbar_count) {
        rank_crossbars(map);
        measure_from(map, self->at.crossbar);
    }
    for (const struct map_host *host = map->hosts; host < end; host++) {
        struct lanai_route route;
        struct mapper_peer *peer = route_to(map, self, host, &route) ? map_peer_for(map, host) : nullptr;

        if (!peer)
            continue;
        peer->route = route;
        peer->reachable = true;
        reached[peer - mapper_peer(map->mapper, 0)] = true;
        map_show_peer(map, peer);
    }
    /* The host may be reading, so a peer that stays never looks unreachable meanwhile. */
    uint32_t count = 0;
    for (uint32_t i = 0; i < map->mapper->peer_count; i++) {
        ((struct mapper_peer *)mapper_peer(map->mapper, i))->reachable = reached[i];
        count += reached[i];
    }
    map->mapper->reachable_count = count;
    return true;
}
