/* Local addresses: which device an address means, who has each port number, and who listens there. */
#include "emu/cm/cm_private.h"
#include "fabric/base/hash.h"

#include <errno.h>
#include <unistd.h>

enum {
    FIRST_UNPRIVILEGED_PORT = 1024,
    /* Linux's default ip_local_port_range and net.rdma_ucm.max_backlog. */
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 61000 - FIRST_EPHEMERAL_PORT,
    MAX_BACKLOG = 1024,
};

/* The identifiers that share a port number on one host. */
struct cm_binding {
    uint64_t key;
    GQueue owners;
};

static uint64_t binding_key(uint32_t host, uint16_t port_space, uint16_t number)
{
    return (uint64_t)host << 32 | (uint32_t)port_space << 16 | number;
}

GHashTable *cm_bindings_new(void)
{
    return g_hash_table_new_full(hash_64_at, g_int64_equal, g_free, nullptr);
}

const struct host_interface *cm_address_interface(const struct cm *cm, const union cm_address *address)
{
    return address->family == AF_INET
               ? host_interface_by_address(cm->hosts, be32toh(address->ip4.sin_addr.s_addr))
               : nullptr;
}

bool cm_address_is_any(const struct cm *cm, const union cm_address *address)
{
    uint32_t ip4 = be32toh(address->ip4.sin_addr.s_addr);

    switch (address->family) {
    case AF_INET:
        /* The hosts' own network lies within 127.0.0.0/8, but is not the loopback. */
        return ip4 >> 24 == 0 ||
               (ip4 >> 24 == IN_LOOPBACKNET && (ip4 & cm->hosts->netmask) != cm->hosts->network);
    case AF_INET6:
        return IN6_IS_ADDR_UNSPECIFIED(&address->ip6.sin6_addr) ||
               IN6_IS_ADDR_LOOPBACK(&address->ip6.sin6_addr);
    default:
        return ib_addr_any(&address->ib.sib_addr) || ib_addr_loopback(&address->ib.sib_addr);
    }
}

static bool same_address(const union cm_address *a, const union cm_address *b)
{
    if (a->family != b->family)
        return false;
    if (a->family == AF_INET)
        return a->ip4.sin_addr.s_addr == b->ip4.sin_addr.s_addr;
    return a->family == AF_INET6 ? IN6_ARE_ADDR_EQUAL(&a->ip6.sin6_addr, &b->ip6.sin6_addr)
                                 : !ib_addr_cmp(&a->ib.sib_addr, &b->ib.sib_addr);
}

union ibv_gid cm_interface_gid(const struct cm *cm, const struct host_interface *interface)
{
    union ibv_gid gid = {.global.interface_id = htobe64(UINT64_C(0xffff) << 32 |
                                                        host_address_outside(cm->hosts, interface->address))};

    if (!cm->hosts->roce)
        port_gid(&cm->emu->arena, interface->port, 0, gid.raw);
    return gid;
}

void cm_attach(struct cm_id *id, const struct host_interface *interface)
{
    id->port = interface->port;
    id->route.sgid = cm_interface_gid(id->cm, interface);
    /* IPoIB's parent interface takes the first P_Key, and always names it as a full member. */
    id->route.pkey = port_pkey(&id->cm->emu->arena, id->port, 0) | PKEY_FULL;
}

int cm_attach_by_gid(struct cm_id *id, const struct sockaddr_ib *address, bool or_subnet)
{
    const struct cm *cm = id->cm;
    union ibv_gid gid, first;
    uint32_t port;

    memcpy(&gid, &address->sib_addr, sizeof(gid));
    for (uint32_t index = 0; (port = host_port(cm->emu->topology, id->host, index)) != TOPO_NONE; index++) {
        port_gid(&cm->emu->arena, port, 0, first.raw);
        bool exact = cm_find_gid(cm, port, &gid) >= 0;
        bool near = or_subnet && first.global.subnet_prefix == gid.global.subnet_prefix &&
                    cm_port(cm, port)->state == PORT_ACTIVE;
        if ((!exact && !near) || cm_is_removed(cm, port) ||
            (or_subnet && mad_find_pkey(cm->emu, port, be16toh(address->sib_pkey)) < 0))
            continue;
        id->port = port;
        id->route.sgid = exact ? gid : first;
        id->route.pkey = be16toh(address->sib_pkey);
        return 0;
    }
    return -ENODEV;
}

static int attach_by_address(struct cm_id *id, const union cm_address *address)
{
    const struct host_interface *interface = cm_address_interface(id->cm, address);

    if (address->family == AF_IB)
        return cm_attach_by_gid(id, &address->ib, false);
    if (!interface || interface->host != id->host || cm_is_removed(id->cm, interface->port))
        return -EADDRNOTAVAIL;
    cm_attach(id, interface);
    return 0;
}

/* An AF_IB address names its port space in its service id, as far as the mask lets it. 0 if none fits. */
static uint16_t choose_port_space(struct cm_id *id)
{
    static const uint16_t spaces[] = {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP};
    struct sockaddr_ib *address = &id->route.source.ib;

    if (address->sib_family != AF_IB)
        return id->port_space;
    uint64_t mask = be64toh(address->sib_sid_mask) & RDMA_IB_IP_PS_MASK;
    for (size_t i = 0; i < G_N_ELEMENTS(spaces); i++)
        if ((id->port_space == RDMA_PS_IB || id->port_space == spaces[i]) &&
            !((be64toh(address->sib_sid) ^ (uint64_t)spaces[i] << 16) & mask))
            return spaces[i];
    return 0;
}

static int check_sharing(const struct cm_binding *binding, const struct cm_id *id, bool reuse)
{
    const union cm_address *ours = &id->route.source;

    for (const GList *link = binding ? binding->owners.head : nullptr; link; link = link->next) {
        const struct cm_id *other = link->data;
        const union cm_address *theirs = &other->route.source;

        if (other == id || (reuse && other->reuse_address) ||
            (id->family_only && other->family_only && ours->family != theirs->family))
            continue;
        if (cm_address_is_any(id->cm, ours) || cm_address_is_any(id->cm, theirs))
            return -EADDRNOTAVAIL;
        if (same_address(ours, theirs))
            return -EADDRINUSE;
    }
    return 0;
}

static bool surely_differ(const struct cm *cm, const union cm_address *a, const union cm_address *b)
{
    return !cm_address_is_any(cm, a) && !cm_address_is_any(cm, b) && !same_address(a, b);
}

/* A port that we choose may be shared with those whose connections cannot be mistaken for this one's. */
static bool is_distinct(const struct cm_binding *binding, const struct cm_id *id)
{
    const struct cm_route *ours = &id->route;
    uint16_t our_port = cm_address_port(&ours->destination);

    for (const GList *link = binding ? binding->owners.head : nullptr; link; link = link->next) {
        const struct cm_route *theirs = &((const struct cm_id *)link->data)->route;
        uint16_t their_port = cm_address_port(&theirs->destination);

        if (!(our_port && their_port && our_port != their_port) &&
            !surely_differ(id->cm, &ours->source, &theirs->source) &&
            !surely_differ(id->cm, &ours->destination, &theirs->destination))
            return false;
    }
    return true;
}

static struct cm_binding *find_binding(const struct cm *cm, uint64_t key)
{
    return g_hash_table_lookup(cm->bindings, &key);
}

/* Returns the port number. */
static int choose_port(struct cm_id *id, uint16_t space)
{
    uint16_t number = cm_address_port(&id->route.source);

    if (number) {
        if (number < FIRST_UNPRIVILEGED_PORT && geteuid())
            return -EACCES;
        int error =
            check_sharing(find_binding(id->cm, binding_key(id->host, space, number)), id, id->reuse_address);
        id->named_port |= !error;
        return error ? error : number;
    }
    unsigned start = (unsigned)rng_below(&id->cm->rng, EPHEMERAL_PORTS);
    for (unsigned tried = 0; tried < EPHEMERAL_PORTS; tried++) {
        number = (uint16_t)(FIRST_EPHEMERAL_PORT + (start + tried) % EPHEMERAL_PORTS);
        if (is_distinct(find_binding(id->cm, binding_key(id->host, space, number)), id))
            return number;
    }
    return -EADDRNOTAVAIL;
}

static int take_port(struct cm_id *id)
{
    union cm_address *address = &id->route.source;
    uint16_t space = choose_port_space(id);
    int number = space ? choose_port(id, space) : -EPROTONOSUPPORT;

    if (number < 0)
        return number;
    if (address->family == AF_IB) {
        address->ib.sib_sid = htobe64((uint64_t)space << 16 | (unsigned)number);
        address->ib.sib_sid_mask = UINT64_MAX;
    } else {
        address->ip4.sin_port = htobe16((uint16_t)number); /* Where IPv6 has it too. */
    }

    uint64_t key = binding_key(id->host, space, (uint16_t)number);
    id->binding = find_binding(id->cm, key);
    if (!id->binding) {
        id->binding = g_new0(struct cm_binding, 1);
        id->binding->key = key;
        g_hash_table_add(id->cm->bindings, id->binding);
    }
    g_queue_push_head_link(&id->binding->owners, &id->in_binding);
    return 0;
}

int cm_bind(struct cm_id *id, const union cm_address *address)
{
    if (!cm_address_bytes(address->family))
        return -EAFNOSUPPORT;
    if (id->state != ID_IDLE ||
        (address->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->ip6.sin6_addr) &&
         !address->ip6.sin6_scope_id))
        return -EINVAL;

    id->route.source = *address;
    id->route.destination.family = address->family;
    if (!id->family_only_set)
        id->family_only = address->family == AF_INET;
    int error = cm_address_is_any(id->cm, address) ? 0 : attach_by_address(id, address);
    if (!error)
        error = take_port(id);
    if (error)
        id->port = IB_NONE;
    else
        id->state = ID_ADDRESS_BOUND;
    return error;
}

void cm_unbind(struct cm_id *id)
{
    struct cm_binding *binding = g_steal_pointer(&id->binding);

    if (!binding)
        return;
    g_queue_unlink(&binding->owners, &id->in_binding);
    if (!binding->owners.head)
        g_hash_table_remove(id->cm->bindings, binding);
}

int cm_listen(struct cm_id *id, uint32_t backlog)
{
    /* Linux takes the new backlog even when it goes on to fail, as it does for one that listens already. */
    id->backlog = backlog && backlog <= MAX_BACKLOG ? backlog : MAX_BACKLOG;

    int error = id->state == ID_ADDRESS_BOUND ? 0 : cm_bind(id, &(union cm_address){.ip4 = {AF_INET}});
    if (!error && id->reuse_address)
        error = check_sharing(id->binding, id, false);
    if (error)
        return error;
    id->reuse_address = false;
    id->state = ID_LISTEN;
    hosts_note_listening(id->cm->emu->hosts, id->host);
    return 0;
}

static bool takes_request(const struct cm_id *listener, uint32_t port, const union cm_address *address)
{
    const struct cm *cm = listener->cm;
    const union cm_address *bound = &listener->route.source;

    if (listener->port != IB_NONE && cm_adapter(cm, listener->port) != cm_adapter(cm, port))
        return false;
    if (bound->family == AF_IB)
        return address || listener->port == IB_NONE || listener->port == port;
    if (!address)
        return false;
    if (cm_address_is_any(cm, bound))
        return !listener->family_only || bound->family == address->family;
    return same_address(bound, address);
}

static GList *owners_of(struct cm *cm, uint32_t port, uint64_t service_id)
{
    uint64_t key =
        binding_key(cm_adapter(cm, port)->host, (uint16_t)(service_id >> 16), (uint16_t)service_id);
    const struct cm_binding *binding = service_id >> 32 ? nullptr : find_binding(cm, key);

    return binding ? binding->owners.head : nullptr;
}

bool cm_may_listen_soon(struct cm *cm, uint32_t port, uint64_t service_id)
{
    const GList *owners = owners_of(cm, port, service_id);

    return owners && !owners->next && ((const struct cm_id *)owners->data)->state == ID_ADDRESS_BOUND;
}

struct cm_id *cm_find_listener(struct cm *cm, uint32_t port, uint64_t service_id,
                               const union cm_address *address)
{
    for (GList *link = owners_of(cm, port, service_id); link; link = link->next) {
        struct cm_id *id = link->data;
        if (id->state == ID_LISTEN && takes_request(id, port, address))
            return id;
    }
    return nullptr;
}
