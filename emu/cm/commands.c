/* The server's half of /dev/infiniband/rdma_cm: channels, and the commands that change something. */
#include "emu/cm/cm_private.h"

#include <errno.h>

static union cm_address address_from(const void *bytes, size_t capacity)
{
    union cm_address address = {};

    memcpy(&address.family, bytes, sizeof(address.family));
    if (cm_address_bytes(address.family) <= capacity)
        memcpy(&address, bytes, cm_address_bytes(address.family));
    return address;
}

/* An address that comes with its size must have that size. */
static bool sized_address(const struct sockaddr_storage *storage, size_t bytes, union cm_address *address)
{
    *address = address_from(storage, sizeof(*storage));
    return bytes && bytes == cm_address_bytes(address->family);
}

/* The older commands have room for IP addresses only. */
static bool ip_address(const struct sockaddr_in6 *storage, union cm_address *address)
{
    *address = address_from(storage, sizeof(*storage));
    return address->family == AF_INET || address->family == AF_INET6;
}

static int bind_id(struct cm_id *id, const struct ucma_command *command)
{
    union cm_address address;
    bool valid = command->header.cmd == UCMA_CMD_BIND_IP
                     ? ip_address(&command->bind_ip.addr, &address)
                     : !command->bind.reserved &&
                           sized_address(&command->bind.addr, command->bind.addr_size, &address);
    int error = valid ? cm_bind(id, &address) : -EINVAL;

    id->named_port |= !error;
    return error;
}

static int resolve_ip(struct cm_id *id, const struct ucma_abi_resolve_ip *command)
{
    union cm_address source, destination;

    if ((!ip_address(&command->src_addr, &source) && source.family) ||
        !ip_address(&command->dst_addr, &destination))
        return -EINVAL;
    return cm_resolve_address(id, &source, &destination, command->timeout_ms);
}

static int resolve_address(struct cm_id *id, const struct ucma_abi_resolve_addr *command)
{
    union cm_address source, destination;

    if (command->reserved ||
        (!sized_address(&command->src_addr, command->src_size, &source) && command->src_size) ||
        !sized_address(&command->dst_addr, command->dst_size, &destination))
        return -EINVAL;
    return cm_resolve_address(id, &source, &destination, command->timeout_ms);
}

static int join(struct cm_id *id, const struct ucma_command *command)
{
    const struct ucma_abi_join_mcast *full = &command->join_mcast;
    union cm_address address;

    if (command->header.cmd == UCMA_CMD_JOIN_IP_MCAST)
        return ip_address(&command->join_ip_mcast.addr, &address)
                   ? cm_join(id, &address, RDMA_MC_JOIN_FLAG_FULLMEMBER, command->join_ip_mcast.uid)
                   : -EINVAL;
    return sized_address(&full->addr, full->addr_size, &address)
               ? cm_join(id, &address, full->join_flags, full->uid)
               : -EINVAL;
}

static int reject(struct cm_id *id, const struct ucma_abi_reject *command)
{
    unsigned reason = command->reason ? command->reason : CM_REJECT_CONSUMER;

    if (reason != CM_REJECT_CONSUMER && reason != CM_REJECT_VENDOR_OPTION)
        return -EINVAL;
    return cm_reject(id, reason, command->private_data, command->private_data_len);
}

static int set_option(struct cm_id *id, const struct ucma_command *command)
{
    const struct ucma_abi_set_option *option = &command->set_option;
    bool is_byte = option->optlen == sizeof(uint8_t), is_flag = option->optlen == sizeof(int);

    if (option->level == RDMA_OPTION_IB && option->optname == RDMA_OPTION_IB_PATH)
        return cm_set_path(id, &command->option.path);
    if (option->level != RDMA_OPTION_ID)
        return -ENOSYS;
    switch (option->optname) {
    case RDMA_OPTION_ID_TOS:
        if (!is_byte)
            return -EINVAL;
        id->type_of_service = command->option.byte;
        return 0;
    case RDMA_OPTION_ID_REUSEADDR:
        if (!is_flag || !(id->state == ID_IDLE || (command->option.flag && id->state != ID_LISTEN)))
            return -EINVAL;
        id->reuse_address = command->option.flag;
        return 0;
    case RDMA_OPTION_ID_AFONLY:
        if (!is_flag || (id->state != ID_IDLE && id->state != ID_ADDRESS_BOUND))
            return -EINVAL;
        id->family_only = command->option.flag;
        id->family_only_set = true;
        return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
        if (!is_byte || id->qp_type != IBV_QPT_RC)
            return -EINVAL;
        id->ack_timeout = command->option.byte;
        id->ack_timeout_set = true;
        return 0;
    default:
        return -ENOSYS;
    }
}

static int write_event(struct cm_id *id, const struct ucma_abi_write_event *command)
{
    struct ucma_abi_event_resp event = {.event = command->event, .status = command->status};

    if ((command->event != UCMA_EVENT_USER && command->event != UCMA_EVENT_INTERNAL) || !id->uid)
        return -EINVAL;
    memcpy(&event.param, &command->argument, sizeof(command->argument));
    cm_report(id, nullptr, &event);
    return 0;
}

static int change(struct cm_id *id, const struct ucma_command *command)
{
    if (id->state == ID_DEVICE_REMOVED)
        return -ENXIO;
    switch (command->header.cmd) {
    case UCMA_CMD_BIND_IP:
    case UCMA_CMD_BIND:
        return bind_id(id, command);
    case UCMA_CMD_RESOLVE_IP:
        return resolve_ip(id, &command->resolve_ip);
    case UCMA_CMD_RESOLVE_ADDR:
        return resolve_address(id, &command->resolve_addr);
    case UCMA_CMD_RESOLVE_ROUTE:
        return cm_resolve_route(id, command->resolve_route.timeout_ms);
    case UCMA_CMD_LISTEN:
        return cm_listen(id, command->listen.backlog);
    case UCMA_CMD_CONNECT:
        return cm_connect(id, &command->connect);
    case UCMA_CMD_ACCEPT:
        return cm_accept(id, &command->accept);
    case UCMA_CMD_REJECT:
        return reject(id, &command->reject);
    case UCMA_CMD_DISCONNECT:
        return cm_disconnect(id);
    case UCMA_CMD_NOTIFY:
        return cm_notify(id, command->notify.event);
    case UCMA_CMD_SET_OPTION:
        return set_option(id, command);
    case UCMA_CMD_JOIN_IP_MCAST:
    case UCMA_CMD_JOIN_MCAST:
        return join(id, command);
    case UCMA_WRITE_EVENT:
        return write_event(id, &command->write_event);
    default:
        return -EINVAL;
    }
}

static struct cm_id *find_id(const struct cm_channel *channel, uint32_t handle)
{
    struct cm_id *id = handle < channel->cm->ids->len ? channel->cm->ids->pdata[handle] : nullptr;

    return id && id->channel == channel && id != channel->spare ? id : nullptr;
}

static void offer_spare(struct cm_channel *channel)
{
    if (channel->spare)
        return;
    channel->spare = cm_id_new(channel);
    if (channel->spare)
        channel->rings->spare = channel->spare->handle;
}

static void create(struct cm_channel *channel, const struct ucma_command *command)
{
    struct cm_id *id = channel->spare;

    if (!id || id->handle != command->handle)
        return;
    channel->spare = nullptr;
    id->uid = command->create_id.uid;
    id->port_space = command->create_id.ps;
    id->qp_type = id->port_space == RDMA_PS_IB    ? command->create_id.qp_type
                  : id->port_space == RDMA_PS_TCP ? IBV_QPT_RC
                                                  : IBV_QPT_UD;
    id->handled++;
    cm_publish(id);
}

/*
 * A posted command has already returned success, but the wire may have changed the state since. The program
 * then gets the event that it would have had if the command had come first.
 */
static void report_overtaken(struct cm_id *id, const struct ucma_command *command, int error)
{
    bool accepted = command->header.cmd == UCMA_CMD_ACCEPT && command->accept.conn_param.valid;

    if (accepted)
        id->uid = command->accept.uid;
    if (accepted && id->state == ID_DEVICE_REMOVED)
        cm_report_status(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
    else if (accepted)
        cm_report_status(id, RDMA_CM_EVENT_REJECTED, id->missed_rejection);
    else if (command->header.cmd == UCMA_CMD_CONNECT && id->state != ID_DEVICE_REMOVED)
        cm_report_status(id, RDMA_CM_EVENT_CONNECT_ERROR, error);
    else if (command->header.cmd == UCMA_CMD_RESOLVE_ROUTE && id->state != ID_DEVICE_REMOVED)
        cm_report_status(id, RDMA_CM_EVENT_ROUTE_ERROR, error);
}

static void run_posted(struct cm_channel *channel, const struct ucma_command *command)
{
    struct cm_id *id = find_id(channel, command->handle);

    if (command->header.cmd == UCMA_CMD_CREATE_ID) {
        create(channel, command);
    } else if (id && command->header.cmd == UCMA_CMD_DESTROY_ID) {
        cm_id_free(id);
    } else if (id) {
        id->handled++;
        int error = change(id, command);
        if (error < 0)
            report_overtaken(id, command, error);
        cm_publish(id);
    }
}

static void run_all_posted(struct cm_channel *channel)
{
    struct ucma_rings *rings = channel->rings;

    /* Cleared before the head is read; the program moves the head before it sets this. */
    rings->rung = false;
    for (uint32_t left = MIN(rings->command_head - channel->command_tail, UCMA_COMMAND_SLOTS); left; left--) {
        struct ucma_command command = rings->commands[channel->command_tail++ % UCMA_COMMAND_SLOTS];
        run_posted(channel, &command);
    }
    atomic_store_explicit(&rings->command_tail, channel->command_tail, memory_order_release);
}

static int migrate(struct cm_channel *to, const struct ucma_command *command)
{
    struct file *file = file_find(to->cm->emu, command->migrate_id.fd);

    if (!file || file->service != to->file->service || file->process != to->file->process)
        return -EINVAL;
    run_all_posted(file->state);

    struct cm_id *id = find_id(file->state, command->handle);
    if (!id)
        return -ENOENT;
    unsigned withdrawn = cm_events_migrate(id, to);
    cm_publish(id);
    return (int)withdrawn;
}

static int leave(struct cm_channel *channel, uint32_t handle)
{
    struct cm_group *group = g_hash_table_lookup(channel->cm->groups, GUINT_TO_POINTER(handle));

    if (!group)
        return -ENOENT;
    return group->id->channel == channel ? (int)cm_leave(group) : -EINVAL;
}

static int execute(struct cm_channel *channel, const struct ucma_command *command)
{
    if (command->header.cmd == UCMA_CMD_MIGRATE_ID)
        return migrate(channel, command);
    if (command->header.cmd == UCMA_CMD_LEAVE_MCAST)
        return leave(channel, command->handle);

    struct cm_id *id = find_id(channel, command->handle);
    if (!id)
        return -ENOENT;
    if (command->header.cmd == UCMA_CMD_DESTROY_ID)
        return (int)cm_id_free(id);
    int result = change(id, command);
    cm_publish(id);
    return result;
}

static int64_t on_call(struct service *service, struct request *request)
{
    const struct ucma_command *command = request_input(request, struct ucma_command);

    if (!request->file || (request->op != UCMA_CATCH_UP && !command))
        return -EINVAL;
    struct cm_channel *channel = request->file->state;
    if (request->op == UCMA_TRY_FAULTS)
        return cm_try_faults(channel->cm, request, command);
    run_all_posted(channel);
    int result = request->op == UCMA_EXECUTE ? execute(channel, command) : 0;
    offer_spare(channel);
    cm_events_advance(channel);
    return result;
}

static int on_open(struct service *service, struct request *request)
{
    struct cm *cm = container_of(service, struct cm, service);
    int error = cm_try_faults_on_open(cm, request);

    if (error)
        return error;
    uint64_t rings = arena_alloc(&cm->emu->arena, ARENA_WRITABLE, sizeof(struct ucma_rings));
    if (!rings)
        return -ENOMEM;
    struct cm_channel *channel = g_new(struct cm_channel, 1);
    *channel = (struct cm_channel){cm, request->file, arena_at(&cm->emu->arena, rings)};
    channel->rings->spare = UCMA_NO_HANDLE;
    offer_spare(channel);
    request->file->state = channel;
    *(struct ucma_opened *)request->out = (struct ucma_opened){rings, cm->objects, cm->may_fail};
    request->out_bytes = sizeof(struct ucma_opened);
    return 0;
}

static void on_release(struct service *service, struct file *file)
{
    struct cm_channel *channel = file->state;
    struct arena *arena = &channel->cm->emu->arena;

    run_all_posted(channel);
    while (channel->ids.head)
        cm_id_free(channel->ids.head->data);
    arena_free(arena, arena_offset(arena, channel->rings), sizeof(*channel->rings));
    g_free(channel);
}

const struct service cm_service = {.open = on_open, .call = on_call, .release = on_release};
