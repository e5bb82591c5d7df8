/* Writers of the tables that state.c reads. A table takes no memory until it differs from the default. */
#include "fabric/ib/private.h"

#include <assert.h>

void fabric_set_pkeys(struct fabric *fabric, uint32_t port, unsigned first, const uint16_t *pkeys,
                      unsigned count)
{
    struct port_info *info = &fabric->ports[port];
    uint16_t *hidden = port_faults_hidden_pkeys(fabric->port_faults, port);
    unsigned same = 0;

    assert(first + count <= PORT_PKEYS);
    if (hidden) {
        memcpy(&hidden[first], pkeys, count * sizeof(*pkeys));
        return;
    }
    while (same < count && pkeys[same] == port_pkey(fabric->arena, port, first + same))
        same++;
    if (same == count)
        return;
    if (!info->pkeys) {
        uint32_t table = fabric_allocate(fabric, sizeof(uint16_t[PORT_PKEYS]));

        *(uint16_t *)arena_at(fabric->arena, table) = port_pkey(fabric->arena, port, 0);
        info->pkeys = table;
    }
    memcpy((uint16_t *)arena_at(fabric->arena, info->pkeys) + first, pkeys, count * sizeof(*pkeys));
    fabric_port_changed(fabric, port, PORT_CHANGED_PKEYS);
}

void fabric_set_guid(struct fabric *fabric, uint32_t port, unsigned index, uint64_t guid)
{
    struct port_info *info = &fabric->ports[port];

    assert(index < PORT_GIDS);
    if (index == 0 || guid == port_guid(fabric->arena, port, index))
        return;
    if (!info->guids)
        info->guids = fabric_allocate(fabric, sizeof(uint64_t[PORT_GIDS]));
    ((uint64_t *)arena_at(fabric->arena, info->guids))[index] = guid;
    fabric_port_changed(fabric, port, PORT_CHANGED_GIDS);
}

void fabric_set_address(struct fabric *fabric, uint32_t port, uint32_t ipv4)
{
    fabric->ports[port].ipv4 = ipv4;
    fabric_port_changed(fabric, port, fabric->roce ? PORT_CHANGED_GIDS : 0);
}

void fabric_set_sl_to_vl(struct fabric *fabric, uint32_t port, unsigned input,
                         const uint8_t vls[SERVICE_LEVELS])
{
    struct port_info *info = &fabric->ports[port];
    size_t inputs = node_of(fabric, port)->port_count + 1U;
    unsigned same = 0;

    assert(input < inputs);
    while (same < SERVICE_LEVELS && vls[same] == port_sl_to_vl(fabric->arena, port, input, same))
        same++;
    if (same == SERVICE_LEVELS)
        return;
    if (!info->sl_to_vl) {
        uint32_t offset = fabric_allocate(fabric, inputs * SERVICE_LEVELS);
        uint8_t *table = arena_at(fabric->arena, offset);

        for (size_t i = 0; i < inputs * SERVICE_LEVELS; i++)
            table[i] = port_sl_to_vl(fabric->arena, port, 0, i % SERVICE_LEVELS);
        info->sl_to_vl = offset;
    }
    memcpy(arena_at(fabric->arena, info->sl_to_vl + input * SERVICE_LEVELS), vls, SERVICE_LEVELS);
    fabric_new_epoch(fabric);
}

void fabric_set_vl_arbitration(struct fabric *fabric, uint32_t port, const struct vl_arbitration *table)
{
    struct port_info *info = &fabric->ports[port];

    if (!info->vl_arbitration)
        info->vl_arbitration = fabric_allocate(fabric, sizeof(*table));
    memmove(arena_at(fabric->arena, info->vl_arbitration), table, sizeof(*table));
}

uint8_t *routes_grow(struct fabric *fabric, uint32_t node, unsigned entries)
{
    struct switch_info *info = &fabric->nodes[node].switch_info;

    assert(fabric->nodes[node].is_switch && entries <= LID_MULTICAST_FIRST);
    /* Room for every LID, so that it never moves under a reader. Only the pages in use cost memory. */
    if (!info->linear_table)
        info->linear_table = fabric_allocate(fabric, LID_MULTICAST_FIRST);

    uint8_t *table = arena_at(fabric->arena, info->linear_table);
    if (entries > info->linear_entries) {
        memset(&table[info->linear_entries], SWITCH_NO_ROUTE, entries - info->linear_entries);
        info->linear_entries = (uint16_t)entries;
    }
    return table;
}

uint8_t *fabric_edit_routes(struct fabric *fabric, uint32_t node, unsigned entries)
{
    fabric_new_epoch(fabric);
    return routes_grow(fabric, node, entries);
}

void fabric_set_multicast_mask(struct fabric *fabric, uint32_t index, unsigned lid, unsigned position,
                               uint16_t mask)
{
    struct node_info *node = &fabric->nodes[index];
    unsigned group = lid - LID_MULTICAST_FIRST, words = switch_multicast_words(node);

    assert(node->is_switch && group < SWITCH_MULTICAST_LIDS);
    if (fabric->ports[node->first_port].foreign)
        fabric->border->mask_set(fabric->border, index, lid, position, mask);
    if (position >= words || mask == switch_multicast_mask(fabric->arena, node, lid, position))
        return;
    if (!node->switch_info.multicast_table)
        node->switch_info.multicast_table =
            fabric_allocate(fabric, words * sizeof(uint16_t[SWITCH_MULTICAST_LIDS]));
    ((uint16_t *)arena_at(fabric->arena, node->switch_info.multicast_table))[group * words + position] = mask;
}

/* The prefix is left out: a manager may change it at any time, and the low half is unique without it. */
static void *gid_key(const uint8_t gid[16])
{
    uint64_t low_half;

    memcpy(&low_half, &gid[8], sizeof(low_half));
    return GSIZE_TO_POINTER(GUINT64_FROM_BE(low_half));
}

static GHashTable *index_gids(struct fabric *fabric)
{
    GHashTable *ports = g_hash_table_new(nullptr, nullptr);

    /* Backwards, so that the first port wins if two share a GID. */
    for (uint32_t port = fabric->state->port_count; port-- > 0;) {
        if (!is_end_port(fabric, port))
            continue;
        for (unsigned index = 0; index < PORT_GIDS; index++) {
            uint8_t gid[16];

            port_gid(fabric->arena, port, index, gid);
            if (gid_key(gid))
                g_hash_table_insert(ports, gid_key(gid), GUINT_TO_POINTER(port + 1));
        }
    }
    return ports;
}

uint32_t fabric_find_gid(struct fabric *fabric, const uint8_t gid[16])
{
    if (!fabric->ports_by_gid)
        fabric->ports_by_gid = index_gids(fabric);

    uint32_t port = GPOINTER_TO_UINT(g_hash_table_lookup(fabric->ports_by_gid, gid_key(gid))) - 1;
    for (unsigned index = 0; port != IB_NONE && index < PORT_GIDS; index++) {
        uint8_t candidate[16];

        port_gid(fabric->arena, port, index, candidate);
        if (memcmp(candidate, gid, sizeof(candidate)) == 0)
            return port;
    }
    return IB_NONE;
}
