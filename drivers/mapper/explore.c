/*
 * Finding what is there. On Myrinet a scout goes out of each port of each crossbar found so far: a host
 * answers with its name, a crossbar with its identity, and an empty port not at all. On Ethernet, scouts are
 * broadcast.
 */
#include "drivers/mapper/map.h"

#include <string.h>
#include <sys/param.h>

/* On Ethernet each scout asks one in so many hosts, lest all the answers overflow a switch's queue. */
enum {
    ETHERNET_SLICES = 16
};

void explore_start(const struct map *map)
{
    struct mapper_work *work = map->work;

    work->round++;
    work->newest_version = map->mapper->version;
    work->received_bytes = 0;
    memset(&work->summary, 0, sizeof(work->summary));
    map->hosts[work->summary.host_count++] = map_own_host(map);
}

/* The port by which our scouts enter that crossbar. */
static int entry_port(const struct map *map, uint16_t crossbar)
{
    struct map_port parent = map->notes[crossbar].parent;

    return crossbar ? map->crossbars[parent.crossbar].links[parent.number - 1].number
                    : map->hosts[0].at.number;
}

static bool route_out_of(const struct map *map, struct map_port port, struct lanai_route *route)
{
    uint8_t hops[LANAI_MAX_ROUTE];
    unsigned first = LANAI_MAX_ROUTE;

    for (; port.crossbar != MAP_NO_CROSSBAR; port = map->notes[port.crossbar].parent) {
        if (!first)
            return false;
        hops[--first] = myrinet_route_byte(port.number - entry_port(map, port.crossbar));
    }
    route->length = (uint8_t)(LANAI_MAX_ROUTE - first);
    memcpy(route->bytes, hops + first, route->length);
    return true;
}

static void send_scout(const struct map *map, struct map_port port)
{
    struct lanai_route route = {LANAI_MAC_BYTES, {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    struct message scout;

    memset(&scout, 0, sizeof(scout));
    scout.kind = MESSAGE_SCOUT;
    scout.probed = port;
    if (map_on_ethernet(map) || route_out_of(map, port, &route))
        map_send(map, &route, &scout, nullptr, 0);
}

static uint32_t port_bit(unsigned number)
{
    return UINT32_C(1) << (number - 1);
}

bool explore_pump(const struct map *map)
{
    struct mapper_work *work = map->work;

    if (map_on_ethernet(map)) {
        if (work->cursor < ETHERNET_SLICES && lanai_can_send(map->card))
            send_scout(map, (struct map_port){MAP_NO_CROSSBAR, (uint16_t)work->cursor++});
        return work->cursor < ETHERNET_SLICES;
    }
    /* The cursor's first stop is our own cable, and the rest are the crossbars' ports. */
    if (!work->cursor) {
        work->cursor++;
        if (!work->summary.crossbar_count && work->summary.host_count == 1)
            send_scout(map, (struct map_port){MAP_NO_CROSSBAR});
    }
    for (; work->cursor <= work->summary.crossbar_count * (uint32_t)MYRINET_MAX_CROSSBAR_PORTS;
         work->cursor++) {
        struct map_port port = {(uint16_t)((work->cursor - 1) / MYRINET_MAX_CROSSBAR_PORTS),
                                (uint16_t)((work->cursor - 1) % MYRINET_MAX_CROSSBAR_PORTS + 1)};

        if (!(map->notes[port.crossbar].silent_ports & port_bit(port.number)))
            continue;
        if (!lanai_can_send(map->card))
            return true;
        send_scout(map, port);
    }
    return false;
}

void explore_answer_scout(const struct map *map, const struct lanai_packet *packet, struct message *scout)
{
    struct map_host self = map_own_host(map);

    if (memcmp(scout->sender, self.mac, LANAI_MAC_BYTES) == 0 ||
        (map_on_ethernet(map) && self.mac[5] % ETHERNET_SLICES != scout->probed.number))
        return;
    map_yield_to(map, scout);
    scout->kind = MESSAGE_HOST;
    scout->summary.version = map->mapper->version;
    map_answer(map, packet, scout, &self, sizeof(self));
}

/* Whether this is the first answer from that port. */
static bool claim_port(const struct map *map, struct map_port port)
{
    const struct map_summary *summary = &map->work->summary;

    if (port.crossbar == MAP_NO_CROSSBAR)
        return !summary->crossbar_count && summary->host_count == 1;
    if (port.crossbar >= summary->crossbar_count || port.number < 1 ||
        port.number > MYRINET_MAX_CROSSBAR_PORTS ||
        !(map->notes[port.crossbar].silent_ports & port_bit(port.number)))
        return false;
    map->notes[port.crossbar].silent_ports &= ~port_bit(port.number);
    return true;
}

static bool has_room(const struct map *map, uint32_t count, const char *what)
{
    if (count == map->mapper->max_peers)
        lanai_report(map->card, "the map is incomplete: this card's SRAM has room for %u %s", count, what);
    return count < map->mapper->max_peers;
}

void explore_found_crossbar(const struct map *map, const struct message *answer)
{
    struct map_summary *summary = &map->work->summary;
    const struct myrinet_scout *scout = &answer->scout;
    uint32_t port_count = MIN(scout->crossbar_ports, MYRINET_MAX_CROSSBAR_PORTS), id;
    struct map_port from = answer->probed, to = {0, scout->entry_port};

    if (to.number < 1 || to.number > port_count || !claim_port(map, from))
        return;
    memcpy(&id, scout->crossbar_id, sizeof(id));
    while (to.crossbar < summary->crossbar_count && map->crossbars[to.crossbar].id != id)
        to.crossbar++;
    if (to.crossbar == summary->crossbar_count) {
        if (!has_room(map, summary->crossbar_count, "crossbars"))
            return;
        map->crossbars[summary->crossbar_count++] = (struct map_crossbar){id, port_count};
        map->notes[to.crossbar].silent_ports = UINT32_MAX >> (MYRINET_MAX_CROSSBAR_PORTS - port_count);
        map->notes[to.crossbar].parent = from;
    }
    map_note_progress(map);
    if (!claim_port(map, to))
        return;
    if (from.crossbar == MAP_NO_CROSSBAR) {
        map->hosts[0].at = to;
        return;
    }
    map->crossbars[from.crossbar].links[from.number - 1] = to;
    map->crossbars[to.crossbar].links[to.number - 1] = from;
}

void explore_found_host(const struct map *map, const struct message *answer, const struct map_host *host)
{
    struct mapper_work *work = map->work;

    if (!map_on_ethernet(map) && !claim_port(map, answer->probed))
        return;
    for (unsigned i = 0; i < work->summary.host_count; i++)
        if (memcmp(map->hosts[i].mac, host->mac, LANAI_MAC_BYTES) == 0)
            return;
    if (!has_room(map, work->summary.host_count, "hosts"))
        return;
    struct map_host *added = memcpy(&map->hosts[work->summary.host_count++], host, sizeof(*host));
    added->at = map_on_ethernet(map) ? (struct map_port){MAP_NO_CROSSBAR} : answer->probed;
    work->newest_version = MAX(work->newest_version, answer->summary.version);
    map_note_progress(map);
}
