/* Nodes' names, addresses and ids. As in GM 2, ids are local to a board, and its own is 1. */
#include "drivers/gm/lib/port.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a look-up that finds nothing waits for a new map. */
enum {
    DEFAULT_LOOK_UP_US = 5000000
};

static const struct mapper_peer *peer_of(const struct gm_port *port, unsigned node_id)
{
    return node_id - 1 < port->mapper->peer_count ? mapper_peer(port->mapper, node_id - 1) : nullptr;
}

static void map_again(struct gm_port *port, unsigned timeout_us)
{
    mapper_wait(port->lanai, port->mapper, true,
                hal_now_ns() + (timeout_us ? timeout_us : DEFAULT_LOOK_UP_US) * UINT64_C(1000));
}

static gm_status_t give_node_id(uint32_t peer, unsigned *node_id)
{
    *node_id = peer + 1;
    return peer == MAPPER_NO_PEER ? GM_NO_MATCH : GM_SUCCESS;
}

gm_status_t gm_get_node_id(struct gm_port *port, unsigned *node_id)
{
    return give_node_id(MAPPER_SELF, node_id);
}

gm_status_t gm_max_node_id(struct gm_port *port, unsigned *node_id)
{
    return give_node_id(port->mapper->max_peers - 1, node_id);
}

gm_status_t gm_max_node_id_in_use(struct gm_port *port, unsigned *node_id)
{
    return give_node_id(port->mapper->peer_count - 1, node_id);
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
    gm_peer_name(peer_of(port, MAPPER_SELF + 1), name);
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
    return give_node_id(find_name(port->mapper, name), node_id) == GM_SUCCESS ? GM_SUCCESS : GM_YP_NO_MATCH;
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
    return give_node_id(gm_find_global_id(port->mapper, global_id), node_id);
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
    return give_node_id(mapper_find(port->mapper, (const uint8_t *)unique), node_id);
}

gm_status_t gm_get_unique_board_id(struct gm_port *port, char unique[6])
{
    return gm_node_id_to_unique_id(port, MAPPER_SELF + 1, unique);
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
