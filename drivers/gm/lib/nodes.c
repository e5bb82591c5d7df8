/*
 * Nodes' names, addresses and ids. In GM 2 ids are local to a board, and its own is 1. Programs for GM 1 send
 * their ids to each other, so there an id is the last two bytes of the address.
 */
#include "drivers/gm/lib/port.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* How long a look-up that finds nothing waits for a new map. */
enum {
    DEFAULT_LOOK_UP_US = 5000000
};

unsigned port_node_id(const struct gm_port *port, uint32_t peer)
{
    return port->has_fabric_ids ? (uint16_t)gm_global_id_of(mapper_peer(port->mapper, peer)->mac) : peer + 1;
}

static uint32_t find_fabric_id(const struct gm_port *port, unsigned node_id)
{
    const uint8_t *own = mapper_peer(port->mapper, MAPPER_SELF)->mac;
    /* Cards of one batch differ in just those bytes, which saves the search. */
    uint32_t peer =
        mapper_find(port->mapper, (uint8_t[]){own[0], own[1], own[2], own[3], node_id >> 8, node_id});

    for (uint32_t i = 0; peer == MAPPER_NO_PEER && i < port->mapper->peer_count; i++)
        if (port_node_id(port, i) == node_id)
            peer = i;
    return peer;
}

uint32_t port_peer(const struct gm_port *port, unsigned node_id)
{
    if (port->has_fabric_ids)
        return node_id <= UINT16_MAX ? find_fabric_id(port, node_id) : MAPPER_NO_PEER;
    return node_id - 1 < port->mapper->peer_count ? node_id - 1 : MAPPER_NO_PEER;
}

static const struct mapper_peer *peer_of(const struct gm_port *port, unsigned node_id)
{
    uint32_t peer = port_peer(port, node_id);

    return peer == MAPPER_NO_PEER ? nullptr : mapper_peer(port->mapper, peer);
}

static void map_again(struct gm_port *port, unsigned timeout_us)
{
    mapper_wait(port->lanai, port->mapper, true,
                hal_now_ns() + (timeout_us ? timeout_us : DEFAULT_LOOK_UP_US) * UINT64_C(1000));
}

static gm_status_t give_node_id(const struct gm_port *port, uint32_t peer, unsigned *node_id)
{
    *node_id = peer == MAPPER_NO_PEER ? GM_NO_SUCH_NODE_ID : port_node_id(port, peer);
    return peer == MAPPER_NO_PEER ? GM_NO_MATCH : GM_SUCCESS;
}

gm_status_t gm_get_node_id(struct gm_port *port, unsigned *node_id)
{
    return give_node_id(port, MAPPER_SELF, node_id);
}

gm_status_t gm_max_node_id(struct gm_port *port, unsigned *node_id)
{
    gm_max_node_id_in_use(port, node_id);
    *node_id = MAX(*node_id, port->mapper->max_peers);
    return GM_SUCCESS;
}

gm_status_t gm_max_node_id_in_use(struct gm_port *port, unsigned *node_id)
{
    *node_id = GM_NO_SUCH_NODE_ID;
    for (uint32_t peer = 0; peer < port->mapper->peer_count; peer++)
        *node_id = MAX(*node_id, port_node_id(port, peer));
    return GM_SUCCESS;
}

gm_status_t gm_max_node_id_inuse(struct gm_port *port, unsigned *node_id)
{
    return gm_max_node_id_in_use(port, node_id);
}

gm_status_t gm_get_node_type(struct gm_port *port, int *type)
{
    *type = 0;
    return GM_SUCCESS;
}

gm_status_t gm_get_host_name(struct gm_port *port, char *name)
{
    gm_peer_name(mapper_peer(port->mapper, MAPPER_SELF), name);
    return GM_SUCCESS;
}

/* "HOST:UNIT", or "HOST" for its first board on this network. */
static uint32_t find_name(const struct mapper *mapper, const char *name)
{
    char host[LANAI_NAME_BYTES], *end;
    const char *colon = strrchr(name, ':');
    uint32_t peer = mapper_find_name(mapper, name, 0);

    if (peer == MAPPER_NO_PEER)
        peer = mapper_find_name(mapper, name, -1);
    if (peer != MAPPER_NO_PEER || !colon || colon - name >= LANAI_NAME_BYTES)
        return peer;
    unsigned long unit = strtoul(colon + 1, &end, 10);
    snprintf(host, sizeof(host), "%.*s", (int)(colon - name), name);
    return *end || end == colon + 1 || unit > UINT8_MAX ? MAPPER_NO_PEER
                                                        : mapper_find_name(mapper, host, (int)unit);
}

gm_status_t gm_host_name_to_node_id_ex(struct gm_port *port, unsigned timeout_us, const char *name,
                                       unsigned *node_id)
{
    if (!name)
        return GM_INVALID_PARAMETER;
    if (find_name(port->mapper, name) == MAPPER_NO_PEER)
        map_again(port, timeout_us);
    return give_node_id(port, find_name(port->mapper, name), node_id) == GM_SUCCESS ? GM_SUCCESS
                                                                                    : GM_YP_NO_MATCH;
}

unsigned gm_host_name_to_node_id(struct gm_port *port, const char *name)
{
    unsigned node_id = GM_NO_SUCH_NODE_ID;

    gm_host_name_to_node_id_ex(port, 0, name, &node_id);
    return node_id;
}

gm_status_t gm_node_id_to_host_name_ex(struct gm_port *port, unsigned timeout_us, unsigned node_id,
                                       char (*name)[GM_MAX_HOST_NAME_LEN + 1])
{
    if (!peer_of(port, node_id))
        return GM_INVALID_PARAMETER;
    gm_peer_name(peer_of(port, node_id), *name);
    return GM_SUCCESS;
}

char *gm_node_id_to_host_name(struct gm_port *port, unsigned node_id)
{
    const struct mapper_peer *peer = peer_of(port, node_id);

    /* Where it can, it returns a name that the next call leaves alone. */
    if (peer && peer->unit)
        return gm_peer_name(peer, port->name_given);
    return peer ? (char *)peer->host_name : nullptr;
}

gm_status_t gm_node_id_to_global_id(struct gm_port *port, unsigned node_id, unsigned *global_id)
{
    if (!peer_of(port, node_id))
        return GM_INVALID_PARAMETER;
    *global_id = gm_global_id_of(peer_of(port, node_id)->mac);
    return GM_SUCCESS;
}

gm_status_t gm_global_id_to_node_id(struct gm_port *port, unsigned global_id, unsigned *node_id)
{
    if (gm_find_global_id(port->mapper, global_id) == MAPPER_NO_PEER)
        map_again(port, 0);
    return give_node_id(port, gm_find_global_id(port->mapper, global_id), node_id);
}

gm_status_t gm_node_id_to_unique_id(struct gm_port *port, unsigned node_id, char unique[6])
{
    if (!peer_of(port, node_id))
        return GM_INVALID_PARAMETER;
    memcpy(unique, peer_of(port, node_id)->mac, LANAI_MAC_BYTES);
    return GM_SUCCESS;
}

gm_status_t gm_unique_id_to_node_id(struct gm_port *port, char unique[6], unsigned *node_id)
{
    if (mapper_find(port->mapper, (const uint8_t *)unique) == MAPPER_NO_PEER)
        map_again(port, 0);
    return give_node_id(port, mapper_find(port->mapper, (const uint8_t *)unique), node_id);
}

gm_status_t gm_get_unique_board_id(struct gm_port *port, char unique[6])
{
    return gm_node_id_to_unique_id(port, port_node_id(port, MAPPER_SELF), unique);
}

gm_status_t gm_unique_id(struct gm_port *port, char unique[6])
{
    return gm_get_unique_board_id(port, unique);
}

gm_status_t gm_get_mapper_unique_id(struct gm_port *port, char unique[6])
{
    memcpy(unique, port->mapper->mapper_mac, LANAI_MAC_BYTES);
    return GM_SUCCESS;
}

gm_status_t _gm_get_route(struct gm_port *port, unsigned node_id, char *route, unsigned *length)
{
    const struct mapper_peer *peer = peer_of(port, node_id);

    if (!peer)
        return GM_INVALID_PARAMETER;
    *length = peer->reachable ? peer->route.length : 0;
    memcpy(route, peer->route.bytes, *length);
    return peer->reachable ? GM_SUCCESS : GM_SEND_TARGET_NODE_UNREACHABLE;
}
