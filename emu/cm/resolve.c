/*
 * From an address to a GID, and from there to a path. There is no IP stack below, so no ARP: an address
 * resolves once the ports at both ends are Active.
 */
#include "emu/cm/cm_private.h"

#include <arpa/inet.h>
#include <errno.h>

#define NEIGHBOUR_RETRY_NS (10 * NS_PER_MS)

enum {
    ROCE_PACKET_LIFETIME = 18,
    ROCE_HOP_LIMIT = 64
};

static bool is_active(const struct cm *cm, const struct host_interface *interface)
{
    return cm_port(cm, interface->port)->state == PORT_ACTIVE;
}

/* The interface that it sends from: its own, or else the host's first that works. nullptr with no adapter. */
static const struct host_interface *source_interface(const struct cm_id *id)
{
    const struct host_interface *interface, *first = nullptr;

    if (id->port != IB_NONE)
        return host_interface_by_port(id->cm->hosts, id->host, id->port);
    for (uint32_t number = 0; (interface = host_interface(id->cm->hosts, id->host, number)); number++) {
        if (is_active(id->cm, interface))
            return interface;
        if (!first && !cm_is_removed(id->cm, interface->port))
            first = interface;
    }
    return first;
}

static void send_from(struct cm_id *id, const struct host_interface *interface)
{
    cm_attach(id, interface);
    id->route.source.ip4.sin_addr.s_addr = htobe32(interface->address);
}

static void finish_address(struct cm_id *id, int error)
{
    id->state = error ? ID_ADDRESS_BOUND : ID_ADDRESS_RESOLVED;
    cm_report_status(id, error ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED, error);
}

static void fail_address(struct cm_id *id, int error, const char *cause)
{
    const union cm_address *address = &id->route.destination;
    char text[INET6_ADDRSTRLEN];

    inet_ntop(address->family,
              address->family == AF_INET ? (const void *)&address->ip4.sin_addr : &address->ip6.sin6_addr,
              text, sizeof(text));
    cm_explain(id->cm, id->host, "cannot resolve %s: %s", text, cause);
    finish_address(id, error);
}

static void give_up_on_neighbour(struct cm_id *id, const struct host_interface *inactive)
{
    g_autofree char *port = inactive ? topology_port_name(id->cm->emu->topology, inactive->port) : nullptr;
    g_autofree char *cause = port ? g_strconcat(port, " is not active", nullptr) : nullptr;

    fail_address(id, -ETIMEDOUT, cause ? cause : "no host has that address");
}

static void find_neighbour(struct timer *timer)
{
    struct cm_id *id = container_of(timer, struct cm_id, resolver);
    struct cm *cm = id->cm;
    struct clock *clock = cm->emu->clock;
    const struct host_interface *theirs = cm_address_interface(cm, &id->route.destination);
    bool is_local = theirs && theirs->host == id->host && !cm_is_removed(cm, theirs->port);
    const struct host_interface *ours = is_local && id->port == IB_NONE ? theirs : source_interface(id);

    if (!ours) {
        fail_address(id, -ENODEV, "the host has no adapter");
    } else if (theirs && (is_local || (is_active(cm, ours) && is_active(cm, theirs)))) {
        send_from(id, ours);
        id->route.dgid = cm_interface_gid(cm, theirs);
        finish_address(id, 0);
    } else if (clock_now_ns(clock) < id->resolve_by_ns) {
        timer_start(clock, timer, MIN(NEIGHBOUR_RETRY_NS, id->resolve_by_ns - clock_now_ns(clock)));
    } else {
        give_up_on_neighbour(id, theirs && !is_active(cm, ours) ? ours : theirs);
    }
}

static void resolve_loopback(struct cm_id *id)
{
    union cm_address *source = &id->route.source;

    if (id->port == IB_NONE) {
        cm_attach(id, source_interface(id));
        if (source->family == AF_INET)
            source->ip4.sin_addr.s_addr = htobe32(INADDR_LOOPBACK);
        else if (source->family == AF_INET6)
            source->ip6.sin6_addr = in6addr_loopback;
        else
            ib_addr_set(&source->ib.sib_addr, 0, 0, 0, htobe32(1));
    }
    id->route.dgid = id->route.sgid;
    finish_address(id, 0);
}

static int resolve_gid(struct cm_id *id)
{
    struct cm_route *route = &id->route;

    if (id->port == IB_NONE) {
        int error = cm_attach_by_gid(id, &route->destination.ib, true);
        if (error)
            return error;
        memcpy(&route->source.ib.sib_addr, &route->sgid, sizeof(route->sgid));
    }
    memcpy(&route->dgid, &route->destination.ib.sib_addr, sizeof(route->dgid));
    finish_address(id, 0);
    return 0;
}

static bool is_on_gateway_subnet(const struct host_table *hosts, const union cm_address *address)
{
    return hosts->first_outside && address->family == AF_INET &&
           !((be32toh(address->ip4.sin_addr.s_addr) ^ hosts->first_outside) & hosts->outside_netmask);
}

static int bind_source(struct cm_id *id, const union cm_address *source, const union cm_address *destination)
{
    union cm_address any = {};

    if (id->state != ID_IDLE && id->state != ID_ADDRESS_BOUND)
        return -EINVAL;
    id->route.destination = *destination;
    if (id->state == ID_ADDRESS_BOUND)
        return 0;
    any.family = destination->family;
    if (any.family == AF_IB)
        any.ib.sib_pkey = destination->ib.sib_pkey;
    return cm_bind(id, source->family ? source : &any);
}

int cm_resolve_address(struct cm_id *id, const union cm_address *source, const union cm_address *destination,
                       uint32_t timeout_ms)
{
    const struct host_table *hosts = id->cm->hosts;
    int error = bind_source(id, source, destination);

    if (error)
        return error;
    if (id->route.source.family != destination->family)
        return -EINVAL;
    if (cm_address_is_any(id->cm, destination)) {
        if (id->port == IB_NONE && !source_interface(id))
            return -ENODEV;
        resolve_loopback(id);
    } else if (destination->family == AF_IB) {
        return resolve_gid(id);
    } else if (destination->family == AF_INET &&
               (be32toh(destination->ip4.sin_addr.s_addr) & hosts->netmask) == hosts->network) {
        id->state = ID_ADDRESS_QUERY;
        id->resolve_by_ns = clock_now_ns(id->cm->emu->clock) + timeout_ms * NS_PER_MS;
        id->resolver.fire = find_neighbour;
        find_neighbour(&id->resolver);
    } else if (is_on_gateway_subnet(hosts, destination) && source_interface(id)) {
        /* The gateway asks for its MAC address when the first packet comes. */
        send_from(id, source_interface(id));
        id->route.dgid =
            (union ibv_gid){.global.interface_id =
                                htobe64(UINT64_C(0xffff) << 32 | be32toh(destination->ip4.sin_addr.s_addr))};
        finish_address(id, 0);
    } else if (destination->family == AF_INET && IN_MULTICAST(be32toh(destination->ip4.sin_addr.s_addr)) &&
               source_interface(id)) {
        /* This only picks the device for a join. */
        send_from(id, source_interface(id));
        finish_address(id, 0);
    } else {
        fail_address(id, -ENODEV, "it is not on the fabric");
    }
    return 0;
}

static void finish_route(struct cm_id *id, const struct ibv_path_record *path)
{
    id->route.path = *path;
    id->route.has_path = true;
    id->state = ID_ROUTE_RESOLVED;
    cm_report_status(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

static void on_path(struct sa_query *query, int error, const void *record)
{
    struct cm_id *id = container_of(query, struct cm_id, path_query);
    struct ibv_path_record path;
    char gid[INET6_ADDRSTRLEN];

    if (!error) {
        memcpy(&path, record, sizeof(path));
        finish_route(id, &path);
        return;
    }
    cm_explain(id->cm, id->host, "no route to %s: the subnet administrator %s",
               inet_ntop(AF_INET6, &id->route.dgid, gid, sizeof(gid)),
               error == -ETIMEDOUT ? "did not answer" : "has no path");
    id->state = ID_ADDRESS_RESOLVED;
    cm_report_status(id, RDMA_CM_EVENT_ROUTE_ERROR, error);
}

static int ask_for_path(struct cm_id *id, struct ibv_path_record *wanted, uint32_t timeout_ms)
{
    const union cm_address *source = &id->route.source;
    uint64_t components = SA_PATH_SERVICE_ID | SA_PATH_DGID | SA_PATH_SGID | SA_PATH_PKEY |
                          SA_PATH_NUMB_PATH | SA_PATH_REVERSIBLE;

    wanted->service_id = htobe64(cm_address_service_id(&id->route.destination, id->port_space));
    wanted->reversible_numpath |= 1;
    if (source->family == AF_INET) {
        wanted->qosclass_sl = htobe16((uint16_t)(id->type_of_service << 4));
        components |= SA_PATH_QOS_CLASS;
    } else {
        __be32 flow = source->family == AF_IB ? source->ib.sib_flowinfo : source->ip6.sin6_flowinfo;
        wanted->tclass = (uint8_t)(be32toh(flow) >> 20);
        components |= SA_PATH_TRAFFIC_CLASS;
    }
    id->path_query.done = on_path;

    int error =
        sa_get_path(id->cm->emu, id->port, wanted, components, timeout_ms * NS_PER_MS, &id->path_query);
    if (!error)
        id->state = ID_ROUTE_QUERY;
    return error;
}

int cm_resolve_route(struct cm_id *id, uint32_t timeout_ms)
{
    const struct cm_route *route = &id->route;
    struct ibv_path_record path = {.dgid = route->dgid,
                                   .sgid = route->sgid,
                                   .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
                                   .pkey = htobe16(route->pkey)};

    if (!timeout_ms || id->state != ID_ADDRESS_RESOLVED)
        return -EINVAL;
    if (!id->cm->hosts->roce)
        return ask_for_path(id, &path, timeout_ms);

    /* The flow label becomes the UDP source port, so Linux spreads connections by their port numbers. */
    uint32_t flow_label =
        (cm_address_port(&route->source) * 31U + cm_address_port(&route->destination)) & 0xfffff;
    path.flowlabel_hoplimit = htobe32(flow_label << 8 | ROCE_HOP_LIMIT);
    path.tclass = id->type_of_service;
    path.mtu = path_exactly(cm_port(id->cm, id->port)->mtu);
    path.rate = path_exactly(IBV_RATE_MAX);
    path.packetlifetime = path_exactly(id->ack_timeout ? id->ack_timeout - 1U : ROCE_PACKET_LIFETIME);
    finish_route(id, &path);
    return 0;
}

int cm_set_path(struct cm_id *id, const struct ibv_path_record *path)
{
    if (id->state != ID_ADDRESS_RESOLVED)
        return -EINVAL;
    finish_route(id, path);
    return 0;
}

void cm_resolve_cancel(struct cm_id *id)
{
    timer_stop(id->cm->emu->clock, &id->resolver);
    sa_cancel(&id->path_query);
}
