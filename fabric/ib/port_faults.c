/* Faults that change what a port holds: its LID, its P_Keys, its MTU, or whether its adapter is there at all.
 */
#include "fabric/base/input_error.h"
#include "fabric/ib/private.h"

/* One fault in force, and what it has displaced. */
struct change {
    const struct fault *fault;
    uint16_t former_lid;
    uint16_t pkeys[PORT_PKEYS];
};

struct port_faults {
    struct fault_handler handler;
    struct fabric *fabric;
    GPtrArray *changes; /* Oldest first. */
    bool writing_pkeys;
};

static struct fabric *fabric_of(struct fault_handler *handler)
{
    return container_of(handler, struct port_faults, handler)->fabric;
}

static struct change *change_at(const struct port_faults *port_faults, unsigned index)
{
    return port_faults->changes->pdata[index];
}

static bool lid_is_free(const struct fabric *fabric, unsigned lid, uint8_t lmc)
{
    for (uint32_t index = 0; index < fabric->state->port_count; index++) {
        const struct port_info *port = &fabric->ports[index];

        if (port->lid && port->lid >> MAX(lmc, port->lmc) == (int)lid >> MAX(lmc, port->lmc))
            return false;
    }
    return true;
}

static bool check(struct fault_handler *handler, const struct fault *fault, GError **error)
{
    const struct fabric *fabric = fabric_of(handler);
    const struct fault_spec *spec = &fault->spec;

    if (spec->kind == FAULT_REMOVE_DEVICE)
        return (fault->node != TOPO_NONE && fault->host != TOPO_NONE) ||
               input_error(error, "there is no adapter called '%s'", spec->target);
    if (fault->port == TOPO_NONE || fabric->ports[fault->port].peer == IB_NONE)
        return input_error(error, "'%s' is not one port with a cable", spec->target);
    if (spec->kind == FAULT_MTU)
        return spec->value < fabric->network.max_payload_bytes ||
               input_error(error, "the MTU is only %u as it is", fabric->network.max_payload_bytes);
    if (fabric->roce)
        return input_error(error, "RoCE has no %s", spec->kind == FAULT_PKEY ? "partitions" : "LIDs");
    if (node_of(fabric, fault->port)->is_switch)
        return input_error(error, "%s is not an adapter's port", spec->target);
    if (spec->kind == FAULT_LID_CHANGE && spec->value && !lid_is_free(fabric, spec->value, 0))
        return input_error(error, "LID %u is in use", (unsigned)spec->value);
    return true;
}

/* The first block above every LID in use, or else the highest that is free; 0 if there is none. */
static unsigned spare_lid(const struct fabric *fabric, uint8_t lmc)
{
    g_autofree bool *used = g_new0(bool, LID_MULTICAST_FIRST);
    unsigned top = 0;

    for (uint32_t index = 0; index < fabric->state->port_count; index++) {
        const struct port_info *port = &fabric->ports[index];

        for (unsigned lid = port->lid; lid < LID_MULTICAST_FIRST && port_has_lid(port, lid); lid++) {
            used[lid >> lmc] = true;
            top = MAX(top, lid >> lmc);
        }
    }
    unsigned block = MIN(top + 1, (LID_MULTICAST_FIRST >> lmc) - 1U);
    while (block && used[block])
        block--;
    return block << lmc;
}

/* As a manager would do it: the routes move with the LID. */
static bool change_lid(struct fabric *fabric, struct change *change)
{
    struct port_info *port = &fabric->ports[change->fault->port];
    unsigned count = 1U << port->lmc, from = port->lid & -count;
    unsigned to =
        change->fault->spec.value ? change->fault->spec.value & -count : spare_lid(fabric, port->lmc);

    if (!from || from >= LID_MULTICAST_FIRST || !to || !lid_is_free(fabric, to, port->lmc))
        return false;
    for (uint32_t node = 0; node < fabric->state->node_count; node++) {
        struct switch_info *info = &fabric->nodes[node].switch_info;

        if (!info->linear_table)
            continue;
        uint8_t *routes = fabric_edit_routes(fabric, node, MAX(from, to) + count);
        memcpy(&routes[to], &routes[from], count);
        memset(&routes[from], SWITCH_NO_ROUTE, count);
        info->linear_top = (uint16_t)MAX(info->linear_top, to + count - 1);
    }
    change->former_lid = port->lid;
    port->lid = (uint16_t)to;
    fabric_port_changed(fabric, change->fault->port, PORT_CHANGED_LID);
    return true;
}

static void write_pkeys(struct port_faults *port_faults, uint32_t port, const uint16_t *pkeys)
{
    port_faults->writing_pkeys = true;
    fabric_set_pkeys(port_faults->fabric, port, 0, pkeys, PORT_PKEYS);
    port_faults->writing_pkeys = false;
}

/* The newest fault on the port decides; with none left, it gets `restored`. */
static void update_pkeys(struct port_faults *port_faults, uint32_t port, const uint16_t *restored)
{
    const struct fault *newest = port_faults_find(port_faults, FAULT_PKEY, port);
    const uint16_t alone[PORT_PKEYS] = {newest ? (uint16_t)newest->spec.value : 0};

    write_pkeys(port_faults, port, newest ? alone : restored);
}

static void update_mtu(struct port_faults *port_faults, uint32_t port)
{
    struct fabric *fabric = port_faults->fabric;
    const struct fault *newest = port_faults_find(port_faults, FAULT_MTU, port);
    const uint32_t ends[] = {port, fabric->ports[port].peer};

    for (size_t i = 0; i < G_N_ELEMENTS(ends) && ends[i] != IB_NONE; i++) {
        struct port_info *info = &fabric->ports[ends[i]];

        info->mtu = info->mtu_cap =
            mtu_from_bytes(newest ? newest->spec.value : fabric->network.max_payload_bytes);
        fabric_port_changed(fabric, ends[i], 0);
    }
}

static bool remove_adapter(struct fabric *fabric, uint32_t index)
{
    struct node_info *node = &fabric->nodes[index];

    if (node->removed)
        return false;
    node->removed = true;
    for (unsigned number = 1; number <= node->port_count; number++)
        fabric_port_changed(fabric, node->first_port + number, PORT_CHANGED_REMOVED);
    for (unsigned number = 1; number <= node->port_count; number++)
        link_update(fabric, node->first_port + number);
    return true;
}

static bool begin(struct fault_handler *handler, const struct fault *fault)
{
    struct port_faults *port_faults = container_of(handler, struct port_faults, handler);
    struct fabric *fabric = port_faults->fabric;
    struct change *change = g_new0(struct change, 1);

    change->fault = fault;
    for (unsigned i = 0; fault->spec.kind == FAULT_PKEY && i < PORT_PKEYS; i++)
        change->pkeys[i] = port_pkey(fabric->arena, fault->port, i);
    g_ptr_array_add(port_faults->changes, change);

    if (fault->spec.kind == FAULT_LID_CHANGE)
        return change_lid(fabric, change);
    if (fault->spec.kind == FAULT_REMOVE_DEVICE)
        return remove_adapter(fabric, fault->node);
    if (fault->spec.kind == FAULT_PKEY)
        update_pkeys(port_faults, fault->port, nullptr);
    else
        update_mtu(port_faults, fault->port);
    return true;
}

static void end(struct fault_handler *handler, const struct fault *fault)
{
    struct port_faults *port_faults = container_of(handler, struct port_faults, handler);
    const uint16_t *hidden = port_faults_hidden_pkeys(port_faults, fault->port);
    uint16_t managed[PORT_PKEYS] = {};

    if (hidden)
        memcpy(managed, hidden, sizeof(managed));
    for (unsigned i = 0; i < port_faults->changes->len; i++)
        if (change_at(port_faults, i)->fault == fault)
            g_ptr_array_remove_index(port_faults->changes, i);

    if (fault->spec.kind == FAULT_MTU) {
        update_mtu(port_faults, fault->port);
        return;
    }
    /* If another fault still holds the table, the manager's version passes to that one. */
    fabric_set_pkeys(port_faults->fabric, fault->port, 0, managed, PORT_PKEYS);
    update_pkeys(port_faults, fault->port, managed);
}

struct port_faults *port_faults_new(struct fabric *fabric, struct faults *faults)
{
    struct port_faults *port_faults = g_new(struct port_faults, 1);

    *port_faults = (struct port_faults){{check, begin, end}, fabric, g_ptr_array_new_with_free_func(g_free)};
    faults_handle(faults, FAULT_LID_CHANGE, &port_faults->handler);
    faults_handle(faults, FAULT_PKEY, &port_faults->handler);
    faults_handle(faults, FAULT_MTU, &port_faults->handler);
    faults_handle(faults, FAULT_REMOVE_DEVICE, &port_faults->handler);
    return port_faults;
}

void port_faults_free(struct port_faults *port_faults)
{
    g_ptr_array_unref(port_faults->changes);
    g_free(port_faults);
}

uint16_t *port_faults_hidden_pkeys(struct port_faults *port_faults, uint32_t port)
{
    for (unsigned i = 0; port_faults && !port_faults->writing_pkeys && i < port_faults->changes->len; i++) {
        struct change *change = change_at(port_faults, i);

        if (change->fault->spec.kind == FAULT_PKEY && change->fault->port == port)
            return change->pkeys;
    }
    return nullptr;
}

static bool covers(const struct fabric *fabric, const struct fault *fault, uint32_t port)
{
    if (port == IB_NONE)
        return false;
    return fault->spec.kind == FAULT_REMOVE_DEVICE ? fabric->ports[port].node == fault->node
                                                   : port == fault->port;
}

const struct fault *port_faults_find(struct port_faults *port_faults, enum fault_kind kind, uint32_t port)
{
    for (unsigned i = port_faults ? port_faults->changes->len : 0; i-- > 0;) {
        const struct fabric *fabric = port_faults->fabric;
        const struct fault *fault = change_at(port_faults, i)->fault;

        if (fault->spec.kind == kind &&
            (covers(fabric, fault, port) ||
             (kind != FAULT_PKEY && covers(fabric, fault, fabric->ports[port].peer))))
            return fault;
    }
    return nullptr;
}

const struct fault *port_faults_took_lid(struct port_faults *port_faults, unsigned lid)
{
    for (unsigned i = port_faults ? port_faults->changes->len : 0; i-- > 0;) {
        const struct change *change = change_at(port_faults, i);

        if (change->former_lid && change->former_lid >> port_faults->fabric->ports[change->fault->port].lmc ==
                                      (int)lid >> port_faults->fabric->ports[change->fault->port].lmc)
            return change->fault;
    }
    return nullptr;
}
