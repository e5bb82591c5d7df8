/* The guest's half of the verbs commands: the data path, and what needs the program's own descriptors. */
#include "emu/kernel/guest/uverbs.h"

#include "emu/hca/guest/data_path.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

/* A larger region has only its ends checked for protection, so that registering it costs nothing. */
enum {
    POPULATE_MAX_BYTES = 1 << 20
};

static void release(struct guest_file *file)
{
    guest_close(file->lifeline);
    free(file);
}

/* Once the device is closed the program may free its buffers, so nothing may still be on its way to them. */
static void release_device(struct guest_file *file)
{
    uint32_t id = file->id;

    release(file);
    /* A forked child that has made no call has no buffers. */
    if (guest_process_id)
        guest_call(&(struct guest_call){SERVICE_CORE, CORE_CLOSED, id});
}

static ssize_t read_channel(struct guest_file *file, int fd, void *buffer, size_t bytes)
{
    struct ib_uverbs_comp_event_desc event;
    uint64_t user_handle;

    if (bytes < sizeof(event))
        return -EINVAL;
    int error = guest_read_channel(file->id, fd, &user_handle);
    if (error)
        return error;
    event.cq_handle = user_handle;
    memcpy(buffer, &event, sizeof(event));
    return sizeof(event);
}

static const struct guest_file_ops channel_ops = {.read = read_channel, .release = release};

static int create_channel(const struct uverbs_command *command)
{
    struct uverbs_open open = {.is_channel = true};
    struct guest_call call = {SERVICE_UVERBS, .in = &open, .in_bytes = sizeof(open)};

    if (command->out_bytes < sizeof(struct ib_uverbs_create_comp_channel_resp))
        return -ENOSPC;
    struct guest_file *file = calloc(1, sizeof(*file));
    int error = file ? guest_file_open(file, &call) : -ENOMEM;
    if (error) {
        free(file);
        return error;
    }
    file->ops = &channel_ops;
    file->lifeline = guest_hide_fd(file->lifeline);
    guest_fd_install(call.out_fds[0], file);
    ((struct ib_uverbs_create_comp_channel_resp *)command->out)->fd = (uint32_t)call.out_fds[0];
    return 0;
}

static int name_channel(int32_t *channel)
{
    const struct guest_file *file = guest_fd_find(*channel);

    if (*channel < 0)
        return 0;
    if (!file || file->ops != &channel_ops)
        return -EBADF;
    *channel = (int32_t)file->id;
    return 0;
}

int uverbs_check_range(uint64_t start, uint64_t bytes, bool writable, bool all_pages)
{
    uint64_t page = (uint64_t)getpagesize(), first = start & ~(page - 1),
             last = (start + bytes - 1) & ~(page - 1);
    int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ, saved_errno = errno;

    if (!bytes || start + bytes < start)
        return -EINVAL;
    VALGRIND_DISABLE_ERROR_REPORTING;
    bool failed = all_pages ? madvise((void *)first, last + page - first, advice)
                            : syscall(SYS_msync, first, last + page - first, MS_ASYNC) ||
                                  madvise((void *)first, page, advice) || madvise((void *)last, page, advice);
    VALGRIND_ENABLE_ERROR_REPORTING;
    errno = saved_errno;
    return failed ? -EFAULT : 0;
}

static int prepare_region(const struct ib_uverbs_reg_mr *region)
{
    bool writable = region->access_flags & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

    if (region->access_flags & IBV_ACCESS_ON_DEMAND)
        return 0;
    int error =
        uverbs_check_range(region->start, region->length, writable, region->length <= POPULATE_MAX_BYTES);
    /* Valgrind does not see what other processes write here. */
    if (!error && writable)
        VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(region->start, region->length);
    return error;
}

static void deliver_reply(const struct uverbs_command *command, const struct uverbs_reply *reply)
{
    size_t core_bytes = MIN(reply->core_bytes, command->out_bytes);

    if (core_bytes)
        memcpy(command->out, reply->core, core_bytes);
    if (command->driver_out)
        memcpy(command->driver_out, reply->driver, MIN(reply->driver_bytes, command->driver_out_bytes));
    else if (core_bytes)
        memcpy((char *)command->out + core_bytes, reply->driver,
               MIN(reply->driver_bytes, command->out_bytes - core_bytes));
}

union command_input {
    struct ib_uverbs_create_cq create_cq;
    struct ib_uverbs_ex_create_cq ex_create_cq;
    struct ib_uverbs_reg_mr reg_mr;
    struct ib_uverbs_modify_qp modify_qp;
    struct ib_uverbs_destroy_qp destroy_qp;
    char bytes[UVERBS_CORE_MAX_BYTES];
};

static int forward(struct uverbs_device *device, const struct uverbs_command *command,
                   const union command_input *in)
{
    struct uverbs_reply reply;
    struct guest_call call = {SERVICE_UVERBS,
                              (uint16_t)command->op,
                              device->file.id,
                              .in = in,
                              .in_bytes = MIN(command->in_bytes, sizeof(*in)),
                              .out = &reply,
                              .out_capacity = sizeof(reply)};
    int error = (int)guest_call(&call);

    if (error)
        return error;
    if (command->op == IB_USER_VERBS_CMD_GET_CONTEXT)
        ((struct ib_uverbs_get_context_resp *)(void *)reply.core)->async_fd = (uint32_t)call.out_fds[0];
    if (command->op == (UVERBS_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE))
        ((struct ib_uverbs_ex_query_device_resp *)(void *)reply.core)->response_length =
            (uint32_t)MIN(reply.core_bytes, command->out_bytes);
    deliver_reply(command, &reply);
    return 0;
}

/* A poll frees slots in the QP's rings after its transaction, so none may run while those are reset or freed.
 */
static int forward_without_polls(struct uverbs_device *device, const struct uverbs_command *command,
                                 const union command_input *in, uint32_t handle)
{
    const struct hca_tables *tables = guest_hca_tables();
    const struct qp *qp = &tables->qps[handle % QP_SLOTS];

    if (qp->context != device->context)
        return -EINVAL;
    _Atomic bool *first = &tables->cq_flags[MIN(qp->send_cq, qp->receive_cq)].polling;
    _Atomic bool *second = &tables->cq_flags[MAX(qp->send_cq, qp->receive_cq)].polling;
    guest_lock(first);
    if (second != first)
        guest_lock(second);
    int error = forward(device, command, in);
    if (second != first)
        guest_unlock(second);
    guest_unlock(first);
    return error;
}

static int execute_control(struct uverbs_device *device, const struct uverbs_command *command)
{
    union command_input in = {.bytes = {}};
    int error = 0;

    if (command->in_bytes)
        memcpy(&in, command->in, MIN(command->in_bytes, sizeof(in)));
    /* libibverbs leaves padding, and attributes outside a mask, undefined. */
    VALGRIND_MAKE_MEM_DEFINED(&in, sizeof(in));
    switch (command->op) {
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
        return create_channel(command);
    case IB_USER_VERBS_CMD_DESTROY_QP:
        return forward_without_polls(device, command, &in, in.destroy_qp.qp_handle);
    case IB_USER_VERBS_CMD_MODIFY_QP:
    case UVERBS_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP:
        if (in.modify_qp.attr_mask & IBV_QP_STATE && in.modify_qp.qp_state == IBV_QPS_RESET)
            return forward_without_polls(device, command, &in, in.modify_qp.qp_handle);
        break;
    case IB_USER_VERBS_CMD_CREATE_CQ:
        error = name_channel(&in.create_cq.comp_channel);
        break;
    case UVERBS_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ:
        error = name_channel(&in.ex_create_cq.comp_channel);
        break;
    case IB_USER_VERBS_CMD_ALLOC_PD:
        /* A forked child has not opened the device itself. */
        error = guest_offer_memory();
        break;
    case IB_USER_VERBS_CMD_REG_MR:
        error = prepare_region(&in.reg_mr);
        break;
    default:
        break;
    }
    return error ? error : forward(device, command, &in);
}

int uverbs_execute(struct uverbs_device *device, const struct uverbs_command *command)
{
    if (command->op == IB_USER_VERBS_CMD_POST_SEND) {
        const struct ib_uverbs_post_send *post = command->in;
        return command->in_bytes < sizeof(*post) || post->wr_count
                   ? -EINVAL
                   : guest_doorbell(device->context, post->qp_handle);
    }
    if (command->op == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ) {
        const struct ib_uverbs_req_notify_cq *arm = command->in;
        return command->in_bytes < sizeof(*arm)
                   ? -EINVAL
                   : guest_arm_cq(device->context, arm->cq_handle, arm->solicited_only);
    }
    return execute_control(device, command);
}

static int parse_extended(const struct ib_uverbs_cmd_hdr *header, size_t bytes,
                          struct uverbs_command *command)
{
    const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);

    if (bytes < sizeof(*header) + sizeof(*extension) ||
        bytes != sizeof(*header) + sizeof(*extension) +
                     (header->in_words + extension->provider_in_words) * sizeof(uint64_t))
        return -EINVAL;
    char *response = (char *)extension->response;
    size_t out_bytes = header->out_words * sizeof(uint64_t);
    *command = (struct uverbs_command){command->op | UVERBS_EXTENDED,
                                       extension + 1,
                                       header->in_words * sizeof(uint64_t),
                                       response,
                                       out_bytes,
                                       response ? response + out_bytes : nullptr,
                                       extension->provider_out_words * sizeof(uint64_t)};
    return response || !out_bytes ? 0 : -EINVAL;
}

/* A classic command that has a response starts with its address. */
static int parse_classic(const struct ib_uverbs_cmd_hdr *header, size_t bytes, struct uverbs_command *command)
{
    command->in = header + 1;
    command->in_bytes = bytes - sizeof(*header);
    if (header->in_words * sizeof(uint32_t) != bytes)
        return -EINVAL;
    if (header->out_words && command->in_bytes >= sizeof(uint64_t)) {
        memcpy(&command->out, command->in, sizeof(command->out));
        command->out_bytes = header->out_words * sizeof(uint32_t);
    }
    return command->out || !command->out_bytes ? 0 : -EFAULT;
}

static ssize_t write_device(struct guest_file *file, int fd, const void *buffer, size_t bytes)
{
    const struct ib_uverbs_cmd_hdr *header = buffer;

    if (bytes < sizeof(*header) ||
        header->command & ~(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK))
        return -EINVAL;
    struct uverbs_command command = {header->command & IB_USER_VERBS_CMD_COMMAND_MASK};
    if (command.op >= UVERBS_EXTENDED)
        return -EOPNOTSUPP;
    int error = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED ? parse_extended(header, bytes, &command)
                                                                  : parse_classic(header, bytes, &command);
    if (!error)
        error = rxe_execute((struct uverbs_device *)file, &command);
    return error ? error : (ssize_t)bytes;
}

/* The provider maps its rings from the device's descriptor, so that is one of the arena. */
static int open_arena(int flags)
{
    int fd = (int)syscall(SYS_fcntl, guest_arena.fd, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, 0);

    return fd < 0 ? -errno : fd;
}

int uverbs_open(unsigned index, int flags)
{
    static const struct guest_file_ops ops = {
        .write = write_device, .ioctl = uverbs_ioctl, .release = release_device};
    struct uverbs_device *device = calloc(1, sizeof(*device));
    struct uverbs_open open = {.adapter = index};
    struct uverbs_opened opened;
    int error = device ? guest_offer_memory() : -ENOMEM;

    if (!error)
        error = guest_file_open(&device->file,
                                &(struct guest_call){SERVICE_UVERBS, .in = &open, .in_bytes = sizeof(open),
                                                     .out = &opened, .out_capacity = sizeof(opened)});
    if (error) {
        free(device);
        return error;
    }
    device->file.ops = &ops;
    device->file.lifeline = guest_hide_fd(device->file.lifeline);
    device->context = opened.context;
    device->node = opened.node;
    int fd = open_arena(flags);
    if (fd < 0)
        release(&device->file);
    else
        guest_fd_install(fd, &device->file);
    return fd;
}
