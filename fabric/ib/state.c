/* Readers of the fabric's tables. Guests link this too, so it needs libc alone. */
#include "fabric/ib/state.h"

#include <endian.h>
#include <string.h>

uint16_t port_pkey(const struct arena *arena, uint32_t port, unsigned index)
{
    uint32_t table = fabric_port(arena, port)->pkeys;

    if (!table || index >= PORT_PKEYS)
        return index ? 0 : 0xffff;
    return ((const uint16_t *)arena_at(arena, table))[index];
}

uint64_t port_guid(const struct arena *arena, uint32_t port, unsigned index)
{
    const struct port_info *info = fabric_port(arena, port);

    if (index == 0)
        return info->guid;
    return info->guids && index < PORT_GIDS ? ((const uint64_t *)arena_at(arena, info->guids))[index] : 0;
}

void port_mac(const struct arena *arena, uint32_t port, uint8_t mac[6])
{
    uint32_t index = htobe32(port);

    mac[0] = 0x02; /* Locally administered. */
    mac[1] = 0xfb;
    memcpy(&mac[2], &index, sizeof(index));
}

/* The modified EUI-64 of RFC 4291, appendix A. */
static uint64_t interface_id(const struct arena *arena, uint32_t port)
{
    uint8_t mac[6];
    uint64_t id;

    port_mac(arena, port, mac);
    const uint8_t bytes[8] = {mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
    memcpy(&id, bytes, sizeof(id));
    return be64toh(id);
}

void port_gid(const struct arena *arena, uint32_t port, unsigned index, uint8_t gid[16])
{
    const struct port_info *info = fabric_port(arena, port);
    uint64_t prefix = 0, id = 0;

    if (!fabric_state(arena)->roce) {
        id = port_guid(arena, port, index);
        prefix = id ? info->gid_prefix : 0;
    } else if (index == 0) {
        prefix = GID_PREFIX_DEFAULT;
        id = interface_id(arena, port);
    } else if (index == 1 && info->ipv4) {
        id = UINT64_C(0xffff) << 32 | info->ipv4;
    }
    const uint64_t halves[2] = {htobe64(prefix), htobe64(id)};
    memcpy(gid, halves, sizeof(halves));
}

uint8_t port_sl_to_vl(const struct arena *arena, uint32_t port, unsigned input, unsigned sl)
{
    uint32_t table = fabric_port(arena, port)->sl_to_vl;

    if (!table)
        return sl % DATA_VLS;
    return ((const uint8_t *)arena_at(arena, table))[input * SERVICE_LEVELS + sl];
}

const struct vl_arbitration *port_vl_arbitration(const struct arena *arena, uint32_t port)
{
    static const struct vl_arbitration equal_shares = {
        .low = {{0, 64}, {1, 64}, {2, 64}, {3, 64}, {4, 64}, {5, 64}, {6, 64}, {7, 64}},
    };
    uint32_t table = fabric_port(arena, port)->vl_arbitration;

    return table ? arena_at(arena, table) : &equal_shares;
}

uint16_t switch_multicast_mask(const struct arena *arena, const struct node_info *node, unsigned lid,
                               unsigned position)
{
    const uint16_t *table = arena_at(arena, node->switch_info.multicast_table);
    unsigned group = lid - LID_MULTICAST_FIRST, words = switch_multicast_words(node);

    if (!node->switch_info.multicast_table || group >= SWITCH_MULTICAST_LIDS || position >= words)
        return 0;
    return table[group * words + position];
}

uint32_t fabric_follow_route(const struct arena *arena, uint32_t port, const uint8_t *path,
                             unsigned hop_count, uint8_t *return_path)
{
    for (unsigned hop = 1; hop <= hop_count; hop++) {
        const struct port_info *here = fabric_port(arena, port);
        const struct node_info *node = fabric_node(arena, here->node);

        /* An adapter forwards nothing, and sends only by the port that was asked. */
        if (!node->is_switch && (hop > 1 || path[hop] != here->number))
            return IB_NONE;
        if (path[hop] == 0 || path[hop] > node->port_count)
            return IB_NONE;

        const struct port_info *out = fabric_port(arena, node->first_port + path[hop]);
        port = out->peer;
        if (port == IB_NONE || out->state == PORT_DOWN || out->watched)
            return IB_NONE;
        if (return_path)
            return_path[hop] = fabric_port(arena, port)->number;
    }
    return port;
}
