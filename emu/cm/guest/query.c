#include "emu/cm/guest/query.h"

#include <errno.h>

int ucma_respond(const struct ucma_command *command, uint64_t address, const void *response, size_t bytes)
{
    if (!address)
        return -EFAULT;
    memcpy((void *)(uintptr_t)address, response, bytes < command->header.out ? bytes : command->header.out);
    return 0;
}

static struct ib_user_path_rec unpack_path(const struct ibv_path_record *path)
{
    struct ib_user_path_rec unpacked = {
        .dlid = path->dlid,
        .slid = path->slid,
        .flow_label = htobe32(path_flow_label(path)),
        .reversible = (path->reversible_numpath & IBV_PATH_RECORD_REVERSIBLE) != 0,
        .mtu = umad_sa_get_rate_mtu_or_life(path->mtu),
        .pkey = path->pkey,
        .hop_limit = path_hop_limit(path),
        .traffic_class = path->tclass,
        .numb_path = path->reversible_numpath & ~IBV_PATH_RECORD_REVERSIBLE,
        .sl = path_sl(path),
        .mtu_selector = path->mtu >> UMAD_SA_SELECTOR_SHIFT,
        .rate_selector = path->rate >> UMAD_SA_SELECTOR_SHIFT,
        .rate = umad_sa_get_rate_mtu_or_life(path->rate),
        .packet_life_time_selector = path->packetlifetime >> UMAD_SA_SELECTOR_SHIFT,
        .packet_life_time = umad_sa_get_rate_mtu_or_life(path->packetlifetime),
        .preference = path->preference,
    };

    memcpy(unpacked.dgid, &path->dgid, sizeof(unpacked.dgid));
    memcpy(unpacked.sgid, &path->sgid, sizeof(unpacked.sgid));
    return unpacked;
}

static int query_route(const struct ucma_command *command, const struct ucma_view *view)
{
    const struct cm_route *route = &view->route;
    struct ibv_path_record ends = {.dgid = route->dgid, .sgid = route->sgid, .pkey = htobe16(route->pkey)};
    struct ucma_abi_query_route_resp response = {.node_guid = view->node_guid,
                                                 .src_addr = route->source.ip6,
                                                 .dst_addr = route->destination.ip6,
                                                 .num_paths = route->has_path,
                                                 .port_num = view->port_number,
                                                 .ibdev_index = view->device_index};

    if (view->node_guid)
        response.ib_route[0] = unpack_path(route->has_path ? &route->path : &ends);
    return ucma_respond(command, command->query.response, &response, sizeof(response));
}

static union cm_address as_gid(const struct ucma_view *view, const union cm_address *address,
                               const union ibv_gid *gid)
{
    union cm_address converted = {.ib = {AF_IB}};

    if (address->family == AF_IB)
        return *address;
    converted.ib.sib_sid = htobe64(cm_address_service_id(address, view->port_space));
    if (view->node_guid) {
        converted.ib.sib_pkey = htobe16(view->route.pkey);
        memcpy(&converted.ib.sib_addr, gid, sizeof(*gid));
    }
    return converted;
}

static int query_addresses(const struct ucma_command *command, const struct ucma_view *view,
                           union cm_address source, union cm_address destination)
{
    struct ucma_abi_query_addr_resp response = {.node_guid = view->node_guid,
                                                .port_num = view->port_number,
                                                .pkey = view->node_guid ? htobe16(view->route.pkey) : 0,
                                                .src_size = cm_address_bytes(source.family),
                                                .dst_size = cm_address_bytes(destination.family),
                                                .ibdev_index = view->device_index};

    if (command->header.out < offsetof(struct ucma_abi_query_addr_resp, ibdev_index))
        return -ENOSPC;
    memcpy(&response.src_addr, &source, response.src_size);
    memcpy(&response.dst_addr, &destination, response.dst_size);
    return ucma_respond(command, command->query.response, &response, sizeof(response));
}

static int query_path(const struct ucma_command *command, const struct cm_route *route)
{
    struct ucma_abi_query_path_resp head = {.num_paths = route->has_path};
    struct ibv_path_data path = {IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL, 0,
                                 route->path};

    if (command->header.out < sizeof(head))
        return -ENOSPC;
    int error = ucma_respond(command, command->query.response, &head, sizeof(head));
    if (error || !route->has_path || command->header.out < sizeof(head) + sizeof(path))
        return error;
    return ucma_respond(command, command->query.response + sizeof(head), &path, sizeof(path));
}

static int query_qp(const struct ucma_command *command, const struct ucma_view *view)
{
    uint32_t state = command->init_qp_attr.qp_state;
    int32_t mask = state <= IBV_QPS_ERR ? view->qp_masks[state] : -EINVAL;
    struct ib_uverbs_qp_attr response = view->qp;

    if (mask < 0)
        return mask;
    response.qp_state = state;
    response.qp_attr_mask = (uint32_t)mask;
    return ucma_respond(command, command->init_qp_attr.response, &response, sizeof(response));
}

int ucma_answer(const struct ucma_command *command, const struct ucma_view *view)
{
    const struct cm_route *route = &view->route;

    if (command->header.cmd == UCMA_CMD_INIT_QP_ATTR)
        return query_qp(command, view);
    if (command->header.cmd == UCMA_CMD_QUERY_ROUTE)
        return query_route(command, view);
    switch (command->query.option) {
    case UCMA_QUERY_ADDR:
        return query_addresses(command, view, route->source, route->destination);
    case UCMA_QUERY_GID:
        return query_addresses(command, view, as_gid(view, &route->source, &route->sgid),
                               as_gid(view, &route->destination, &route->dgid));
    case UCMA_QUERY_PATH:
        return query_path(command, route);
    default:
        return -ENOSYS;
    }
}
