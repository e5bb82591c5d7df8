/* The program's half of /dev/infiniband/rdma_cm. emu/cm/shared/ucma.h explains the division of work. */
#include "emu/cm/guest/query.h"
#include "emu/guest/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct channel {
    struct guest_file file;
    uint32_t opener;
    struct ucma_rings *rings;
    struct ucma_object *objects;
    const _Atomic uint32_t *may_fail;
    pthread_mutex_t lock;
    unsigned stale_tokens; /* For withdrawn events, and in the hands of threads that wait for the lock. */
};

static const struct guest_file_ops channel_ops;

static struct channel *channel_of(struct guest_file *file)
{
    return (struct channel *)file;
}

static int catch_up(struct channel *channel)
{
    return (int)guest_call(&(struct guest_call){SERVICE_UCMA, UCMA_CATCH_UP, channel->file.id});
}

static int call_with(struct channel *channel, enum ucma_op op, const struct ucma_command *command)
{
    return (int)guest_call(&(struct guest_call){SERVICE_UCMA, op, channel->file.id, .in = command,
                                                .in_bytes = sizeof(*command)});
}

static int execute(struct channel *channel, const struct ucma_command *command)
{
    return call_with(channel, UCMA_EXECUTE, command);
}

/* Leaves a command for the server, which with `urgent` is woken for it. */
static int post(struct channel *channel, const struct ucma_command *command, bool urgent)
{
    struct ucma_rings *rings = channel->rings;
    uint32_t head = rings->command_head;
    int error = head - rings->command_tail < UCMA_COMMAND_SLOTS ? 0 : catch_up(channel);

    if (error)
        return error;
    channel->objects[command->handle].posted++;
    rings->commands[head % UCMA_COMMAND_SLOTS] = *command;
    rings->command_head = head + 1;
    if (!urgent || atomic_exchange(&rings->rung, true))
        return 0;
    return (int)guest_call(
        &(struct guest_call){SERVICE_UCMA, UCMA_CATCH_UP, channel->file.id, .one_way = true});
}

/* False if the server was writing it, in write_view. */
static bool read_view(const struct ucma_object *object, struct ucma_view *view)
{
    uint32_t version = object->version;

    *view = object->view;
    atomic_thread_fence(memory_order_acquire);
    return !(version & 1) && version == object->version;
}

static bool is_ours(const struct channel *channel, const struct ucma_object *object,
                    const struct ucma_view *view)
{
    return view->file == channel->file.id && !(object->queued & UCMA_CLOSED);
}

/* Which commands may be posted for this identifier; 0 whenever there is doubt. */
static unsigned sure_commands(const struct channel *channel, uint32_t handle, uint8_t *private_room)
{
    const struct ucma_object *object = &channel->objects[handle];
    struct ucma_view view;

    if (!read_view(object, &view) || !is_ours(channel, object, &view))
        return 0;
    *private_room = view.private_room;
    return view.handled == object->posted ? view.sure
                                          : view.sure & (UCMA_SURE_DISCONNECT | UCMA_SURE_DESTROY);
}

static bool cannot_fail(const struct channel *channel, const struct ucma_command *command)
{
    uint8_t room = 0;
    unsigned sure = sure_commands(channel, command->handle, &room);
    const struct ucma_abi_conn_param *request = &command->connect.conn_param;
    const struct ucma_abi_conn_param *reply = &command->accept.conn_param;

    switch (command->header.cmd) {
    case UCMA_CMD_RESOLVE_ROUTE:
        return sure & UCMA_SURE_RESOLVE_ROUTE && command->resolve_route.timeout_ms;
    case UCMA_CMD_CONNECT:
        return sure & UCMA_SURE_CONNECT && request->valid && request->private_data_len <= room;
    case UCMA_CMD_ACCEPT:
        return reply->valid ? sure & UCMA_SURE_ACCEPT && reply->private_data_len <= room
                            : sure & UCMA_SURE_ESTABLISH;
    case UCMA_CMD_DISCONNECT:
        return sure & UCMA_SURE_DISCONNECT;
    case UCMA_CMD_DESTROY_ID:
        return sure & UCMA_SURE_DESTROY;
    default:
        return false;
    }
}

static int change(struct channel *channel, int fd, struct ucma_command *command)
{
    return cannot_fail(channel, command) ? post(channel, command, true) : execute(channel, command);
}

static int query(struct channel *channel, int fd, struct ucma_command *command)
{
    const struct ucma_object *object = &channel->objects[command->handle];
    struct ucma_view view;

    /* The server has run all that was posted after one call, but may be writing again by then. */
    for (bool caught_up = false; !read_view(object, &view) || (!caught_up && view.handled != object->posted);
         caught_up = true) {
        int error = catch_up(channel);
        if (error)
            return error;
    }
    if (!is_ours(channel, object, &view))
        return -ENOENT;
    return view.error ? view.error : ucma_answer(command, &view);
}

static int create_id(struct channel *channel, int fd, struct ucma_command *command)
{
    uint16_t space = command->create_id.ps;

    if (space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IPOIB && space != RDMA_PS_IB)
        return -EINVAL;
    int error = channel->rings->spare == UCMA_NO_HANDLE ? catch_up(channel) : 0;
    command->handle = channel->rings->spare;
    if (error || command->handle == UCMA_NO_HANDLE)
        return error ? error : -ENOMEM;
    error = ucma_respond(command, command->create_id.response, &command->handle, sizeof(command->handle));
    if (error)
        return error;
    channel->rings->spare = UCMA_NO_HANDLE;
    return post(channel, command, false);
}

/* Takes back the readiness of events that the server has withdrawn. Passes an error on. */
static int withdraw_tokens(struct channel *channel, int fd, int count)
{
    char tokens[UCMA_EVENT_SLOTS];

    if (count <= 0)
        return count;
    int saved_errno = errno;
    long taken = syscall(SYS_recvfrom, fd, tokens, count < UCMA_EVENT_SLOTS ? count : UCMA_EVENT_SLOTS,
                         MSG_DONTWAIT, nullptr, nullptr);
    channel->stale_tokens += (unsigned)(count - (taken > 0 ? taken : 0));
    errno = saved_errno;
    return 0;
}

/* For DESTROY_ID and LEAVE_MCAST. The library waits until as many events are acknowledged as were read. */
static int destroy(struct channel *channel, int fd, struct ucma_command *command)
{
    struct ucma_object *object = &channel->objects[command->handle];
    uint32_t reported = object->reported;
    bool all_read =
        cannot_fail(channel, command) &&
        atomic_compare_exchange_strong(&object->queued, &(uint32_t){reported}, reported | UCMA_CLOSED);
    int error =
        all_read ? post(channel, command, true) : withdraw_tokens(channel, fd, execute(channel, command));

    return error ? error : ucma_respond(command, command->destroy_id.response, &reported, sizeof(reported));
}

static int join(struct channel *channel, int fd, struct ucma_command *command)
{
    int handle = execute(channel, command);

    return handle < 0 ? handle : ucma_respond(command, command->join_mcast.response, &handle, sizeof(handle));
}

static int choose_path(struct ucma_command *command, const struct ibv_path_data *paths, size_t bytes)
{
    for (size_t i = 0; bytes % sizeof(*paths) == 0 && i < bytes / sizeof(*paths); i++)
        if (paths[i].flags == (IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL)) {
            command->option.path = paths[i].path;
            return 0;
        }
    return -EINVAL;
}

static int set_option(struct channel *channel, int fd, struct ucma_command *command)
{
    const struct ucma_abi_set_option *option = &command->set_option;
    const void *value = (const void *)(uintptr_t)option->optval;
    int error = 0;

    if (option->optlen && !value)
        error = -EFAULT;
    else if (option->level == RDMA_OPTION_IB && option->optname == RDMA_OPTION_IB_PATH)
        error = choose_path(command, value, option->optlen);
    else if (option->optlen && option->optlen <= sizeof(command->option))
        memcpy(&command->option, value, option->optlen);
    return error ? error : execute(channel, command);
}

static int migrate(struct channel *to, struct ucma_command *command)
{
    int old_fd = (int)command->migrate_id.fd;
    struct guest_file *file = guest_fd_find(old_fd);

    if (!file || file->ops != &channel_ops)
        return syscall(SYS_fcntl, old_fd, F_GETFD) < 0 ? -ENOENT : -EINVAL;
    struct channel *from = channel_of(file);
    struct channel *first = from->file.id < to->file.id ? from : to, *second = first == to ? from : to;

    command->migrate_id.fd = file->id;
    pthread_mutex_lock(&first->lock);
    if (second != first)
        pthread_mutex_lock(&second->lock);
    int error = withdraw_tokens(from, old_fd, execute(to, command));
    uint32_t reported = to->objects[command->handle].reported;
    if (second != first)
        pthread_mutex_unlock(&second->lock);
    pthread_mutex_unlock(&first->lock);
    return error ? error : ucma_respond(command, command->migrate_id.response, &reported, sizeof(reported));
}

/* Call it with a token in hand. Returns false if that was for an event since withdrawn. */
static bool take_event(struct channel *channel, struct ucma_abi_event_resp *response)
{
    struct ucma_rings *rings = channel->rings;
    uint32_t tail = rings->event_tail, count = rings->event_head - tail;

    if (channel->stale_tokens) {
        channel->stale_tokens--;
        return false;
    }
    if (!count)
        return false;

    const struct ucma_event *event = &rings->events[tail % UCMA_EVENT_SLOTS];
    *response = event->response;
    channel->objects[event->id].reported++;
    if (event->group != UCMA_NO_HANDLE)
        channel->objects[event->group].reported++;
    rings->event_tail = tail + 1;
    /* Refilled before it runs dry, so that the descriptor stays readable. See cm_events_advance. */
    if (count <= UCMA_EVENT_SLOTS / 4 && rings->overflowing)
        catch_up(channel);
    return true;
}

static int wait_for_event(struct channel *channel, int fd, const struct ucma_command *command)
{
    struct ucma_abi_event_resp response;

    for (bool taken = false; !taken;) {
        int error = guest_file_wait(fd);
        if (error)
            return error;
        pthread_mutex_lock(&channel->lock);
        taken = take_event(channel, &response);
        pthread_mutex_unlock(&channel->lock);
    }
    return ucma_respond(command, command->get_event.response, &response, sizeof(response));
}

/* Keeps the channel alive: another thread may close the descriptor while this one waits. */
static int get_event(struct channel *channel, int fd, const struct ucma_command *command)
{
    int error;

    channel->file.references++;
    pthread_cleanup_push(guest_file_unref, &channel->file);
    error = command->get_event.response ? wait_for_event(channel, fd, command) : -EFAULT;
    pthread_cleanup_pop(true);
    return error;
}

struct handler {
    int (*run)(struct channel *channel, int fd, struct ucma_command *command); /* With the lock held. */
    uint16_t least_bytes, most_bytes;
    uint16_t handle_offset; /* 0 for a command that names no object. */
    uint16_t least_response_bytes;
};

#define SHAPE(name) sizeof(struct ucma_abi_##name), sizeof(struct ucma_abi_##name)
#define ON_ID(name) SHAPE(name), offsetof(struct ucma_abi_##name, id)
/* Older libraries leave out the ECE options. */
#define WITH_ECE(name)                                                                                       \
    offsetof(struct ucma_abi_##name, ece), sizeof(struct ucma_abi_##name),                                   \
        offsetof(struct ucma_abi_##name, id)

static const struct handler handlers[] = {
    [UCMA_CMD_CREATE_ID] = {create_id, SHAPE(create_id), 0, sizeof(struct ucma_abi_create_id_resp)},
    [UCMA_CMD_DESTROY_ID] = {destroy, ON_ID(destroy_id), sizeof(struct ucma_abi_destroy_id_resp)},
    [UCMA_CMD_BIND_IP] = {change, ON_ID(bind_ip)},
    [UCMA_CMD_RESOLVE_IP] = {change, ON_ID(resolve_ip)},
    [UCMA_CMD_RESOLVE_ROUTE] = {change, ON_ID(resolve_route)},
    [UCMA_CMD_QUERY_ROUTE] = {query, ON_ID(query), offsetof(struct ucma_abi_query_route_resp, ibdev_index)},
    [UCMA_CMD_CONNECT] = {change, WITH_ECE(connect)},
    [UCMA_CMD_LISTEN] = {change, ON_ID(listen)},
    [UCMA_CMD_ACCEPT] = {change, WITH_ECE(accept)},
    [UCMA_CMD_REJECT] = {change, ON_ID(reject)},
    [UCMA_CMD_DISCONNECT] = {change, ON_ID(disconnect)},
    [UCMA_CMD_INIT_QP_ATTR] = {query, ON_ID(init_qp_attr), sizeof(struct ib_uverbs_qp_attr)},
    [UCMA_CMD_GET_EVENT] = {nullptr, SHAPE(get_event), 0, offsetof(struct ucma_abi_event_resp, ece) - 4},
    [UCMA_CMD_SET_OPTION] = {set_option, ON_ID(set_option)},
    [UCMA_CMD_NOTIFY] = {change, ON_ID(notify)},
    [UCMA_CMD_JOIN_IP_MCAST] = {join, ON_ID(join_ip_mcast), sizeof(struct ucma_abi_create_id_resp)},
    [UCMA_CMD_LEAVE_MCAST] = {destroy, ON_ID(destroy_id), sizeof(struct ucma_abi_destroy_id_resp)},
    [UCMA_CMD_MIGRATE_ID] = {nullptr, ON_ID(migrate_id)},
    [UCMA_CMD_QUERY] = {query, ON_ID(query)},
    [UCMA_CMD_BIND] = {change, ON_ID(bind)},
    [UCMA_CMD_RESOLVE_ADDR] = {change, ON_ID(resolve_addr)},
    [UCMA_CMD_JOIN_MCAST] = {join, ON_ID(join_mcast), sizeof(struct ucma_abi_create_id_resp)},
    [UCMA_WRITE_EVENT] = {change, ON_ID(write_event)},
};

static int parse(const void *buffer, size_t bytes, struct ucma_command *command)
{
    struct ucma_abi_cmd_hdr header;

    if (bytes < sizeof(header))
        return -EINVAL;
    memcpy(&header, buffer, sizeof(header));
    size_t given = sizeof(header) + header.in;
    if (header.cmd >= sizeof(handlers) / sizeof(*handlers) || given > bytes)
        return -EINVAL;

    const struct handler *handler = &handlers[header.cmd];
    if (!handler->most_bytes)
        return -ENOSYS;
    if (header.out < handler->least_response_bytes)
        return -ENOSPC;
    if (given < handler->least_bytes)
        return -EINVAL;
    memset(command, 0, sizeof(*command));
    memcpy((char *)command + offsetof(struct ucma_command, header), buffer,
           given < handler->most_bytes ? given : handler->most_bytes);
    if (handler->handle_offset)
        memcpy(&command->handle, (const char *)buffer + handler->handle_offset, sizeof(command->handle));
    return command->handle < UCMA_HANDLES ? 0 : -ENOENT;
}

static ssize_t channel_write(struct guest_file *file, int fd, const void *buffer, size_t bytes)
{
    struct channel *channel = channel_of(file);
    struct ucma_command command;
    /* Linux refuses a forked child too: its credentials are a copy of those that opened the file. */
    int error = channel->opener != guest_process_id ? -EACCES : parse(buffer, bytes, &command);

    if (!error && *channel->may_fail & 1U << command.header.cmd)
        error = call_with(channel, UCMA_TRY_FAULTS, &command);
    if (error)
        return error;
    if (command.header.cmd == UCMA_CMD_GET_EVENT) {
        error = get_event(channel, fd, &command);
    } else if (command.header.cmd == UCMA_CMD_MIGRATE_ID) {
        error = migrate(channel, &command);
    } else {
        pthread_mutex_lock(&channel->lock);
        error = handlers[command.header.cmd].run(channel, fd, &command);
        pthread_mutex_unlock(&channel->lock);
    }
    return error ? error : (ssize_t)bytes;
}

static void channel_release(struct guest_file *file)
{
    free(file);
}

static const struct guest_file_ops channel_ops = {.write = channel_write, .release = channel_release};

int ucma_open(unsigned index, int flags)
{
    struct ucma_opened opened;
    struct channel *channel = calloc(1, sizeof(*channel));
    int error = channel
                    ? guest_file_open(&channel->file, &(struct guest_call){SERVICE_UCMA, .out = &opened,
                                                                           .out_capacity = sizeof(opened)})
                    : -ENOMEM;

    if (error) {
        free(channel);
        return error;
    }
    channel->file.ops = &channel_ops;
    channel->opener = guest_process_id;
    channel->rings = arena_at(&guest_arena, opened.rings);
    channel->objects = arena_at(&guest_arena, opened.objects);
    channel->may_fail = arena_at(&guest_arena, opened.may_fail);
    pthread_mutex_init(&channel->lock, nullptr);
    return guest_fd_give(channel->file.lifeline, &channel->file, flags);
}
