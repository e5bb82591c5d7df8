/* Multicast groups. Each uses the part of the routes' spanning tree that joins its members. */
#include "emu/sm/sm_private.h"

struct sm_group *sm_group_at(const struct sm *sm, unsigned lid)
{
    return lid - LID_MULTICAST_FIRST < sm->groups->len ? sm->groups->pdata[lid - LID_MULTICAST_FIRST]
                                                       : nullptr;
}

struct sm_group *sm_group_find(const struct sm *sm, const uint8_t mgid[16])
{
    for (unsigned i = 0; i < sm->groups->len; i++) {
        struct sm_group *group = sm->groups->pdata[i];
        if (group && memcmp(group->record.mgid, mgid, sizeof(group->record.mgid)) == 0)
            return group;
    }
    return nullptr;
}

bool sm_find_group(struct sm *sm, uint32_t port, const uint8_t mgid[16],
                   struct umad_sa_mcmember_record *record)
{
    const struct sm_group *group = sm_manages(sm, port) ? sm_group_find(sm, mgid) : nullptr;

    if (group)
        *record = group->record;
    return group != nullptr;
}

static int compare_ports(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

struct sm_group *sm_group_new(struct sm *sm, const struct umad_sa_mcmember_record *record)
{
    unsigned index;

    if (!g_ptr_array_find(sm->groups, nullptr, &index)) {
        index = sm->groups->len;
        if (index == SWITCH_MULTICAST_LIDS)
            return nullptr;
        g_ptr_array_add(sm->groups, nullptr);
    }
    struct sm_group *group = g_new(struct sm_group, 1);
    *group = (struct sm_group){*record, false, g_tree_new(compare_ports),
                               g_array_new(false, false, sizeof(uint32_t))};
    group->record.mlid = htobe16((uint16_t)(LID_MULTICAST_FIRST + index));
    memset(group->record.portgid, 0, sizeof(record->portgid));
    umad_sa_mcm_set_join_state(&group->record, 0);
    /* IBA 4.1.1: an MGID of the SA's making has the signature 0xa01b, and the subnet's prefix. */
    for (uint16_t serial = 0; !group->record.mgid[0] || sm_group_find(sm, group->record.mgid); serial++) {
        ib_gid_t mgid = {.raw = {0xff, 0x10 | record->scope_state >> 4, 0xa0, 0x1b, 0xfe, 0x80}};
        memcpy(&mgid.raw[12], &group->record.mlid, sizeof(group->record.mlid));
        memcpy(&mgid.raw[14], &serial, sizeof(serial));
        memcpy(group->record.mgid, &mgid, sizeof(mgid));
    }
    sm->groups->pdata[index] = group;
    sa_announce(sm->sa, UMAD_SM_MGID_CREATED_TRAP, group->record.mgid);
    return group;
}

void sm_group_free(void *data)
{
    struct sm_group *group = data;

    if (!group)
        return;
    g_tree_unref(group->members);
    g_array_unref(group->tree);
    g_free(group);
}

static void program_ports(struct sm *sm, const struct sm_group *group, bool forward)
{
    unsigned lid = be16toh(group->record.mlid);

    for (unsigned i = 0; i < group->tree->len; i++) {
        const struct port_info *port = fabric_port(sm->arena, g_array_index(group->tree, uint32_t, i));
        const struct node_info *node = fabric_node(sm->arena, port->node);
        unsigned position = port->number / 16U, bit = 1U << port->number % 16;
        unsigned mask = switch_multicast_mask(sm->arena, node, lid, position);
        if (sm->ports[node->first_port].seat != SEAT_FOREIGN)
            fabric_set_multicast_mask(sm->emu->fabric, port->node, lid, position,
                                      (uint16_t)(forward ? mask | bit : 0));
    }
}

/* A cable of the spanning tree belongs to the group's if there are members on both sides of it. */
static void find_tree(const struct sm *sm, struct sm_group *group)
{
    g_autofree uint32_t *members_below = g_new0(uint32_t, fabric_state(sm->arena)->node_count);
    g_autofree uint32_t *root_of = g_new(uint32_t, fabric_state(sm->arena)->node_count);
    g_autoptr(GArray) passed = g_array_new(false, false, sizeof(uint32_t));

    for (GTreeNode *member = g_tree_node_first(group->members); member; member = g_tree_node_next(member)) {
        uint32_t end_port = GPOINTER_TO_UINT(g_tree_node_key(member));
        const struct port_info *port = fabric_port(sm->arena, end_port);
        uint32_t at = port->number ? port->peer : end_port, first_new = passed->len, node;
        if (at == IB_NONE || !fabric_node(sm->arena, fabric_port(sm->arena, at)->node)->is_switch ||
            !sm_manages(sm, end_port_of(sm->arena, at)))
            continue;
        g_array_append_val(group->tree, at);
        do {
            node = fabric_port(sm->arena, at)->node;
            if (members_below[node]++ == 0)
                g_array_append_val(passed, node);
            at = sm_port_to_root(sm, node);
        } while (at != IB_NONE && (at = fabric_port(sm->arena, at)->peer) != IB_NONE);
        for (unsigned i = first_new; i < passed->len; i++)
            root_of[g_array_index(passed, uint32_t, i)] = node;
    }
    for (unsigned i = 0; i < passed->len; i++) {
        uint32_t node = g_array_index(passed, uint32_t, i), up = sm_port_to_root(sm, node);
        if (members_below[node] < members_below[root_of[node]])
            g_array_append_vals(group->tree, (uint32_t[]){up, fabric_port(sm->arena, up)->peer}, 2);
    }
}

static bool has_full_member(const struct sm_group *group)
{
    for (GTreeNode *member = g_tree_node_first(group->members); member; member = g_tree_node_next(member))
        if (GPOINTER_TO_UINT(g_tree_node_value(member)) & JOIN_STATES_FULL)
            return true;
    return false;
}

static void update(struct sm *sm, struct sm_group *group)
{
    program_ports(sm, group, false);
    g_array_set_size(group->tree, 0);
    if (!group->permanent && !has_full_member(group)) {
        sm->groups->pdata[be16toh(group->record.mlid) - LID_MULTICAST_FIRST] = nullptr;
        sa_announce(sm->sa, UMAD_SM_MGID_DESTROYED_TRAP, group->record.mgid);
        sm_group_free(group);
    } else if (g_tree_nnodes(group->members)) {
        find_tree(sm, group);
        program_ports(sm, group, true);
    }
}

unsigned sm_group_state(const struct sm_group *group, uint32_t port)
{
    return GPOINTER_TO_UINT(g_tree_lookup(group->members, GUINT_TO_POINTER(port)));
}

void sm_group_set_state(struct sm *sm, struct sm_group *group, uint32_t port, unsigned join_state)
{
    if (join_state)
        g_tree_insert(group->members, GUINT_TO_POINTER(port), GUINT_TO_POINTER(join_state));
    else
        g_tree_remove(group->members, GUINT_TO_POINTER(port));
    update(sm, group);
}

void sm_groups_refresh(struct sm *sm)
{
    for (unsigned i = 0; i < sm->groups->len; i++) {
        struct sm_group *group = sm->groups->pdata[i];
        if (!group)
            continue;
        for (GTreeNode *member = g_tree_node_first(group->members); member;) {
            void *port = g_tree_node_key(member);
            if (!sm->ports[GPOINTER_TO_UINT(port)].in_service)
                g_tree_remove(group->members, port);
            member = g_tree_upper_bound(group->members, port);
        }
        update(sm, group);
    }
}
