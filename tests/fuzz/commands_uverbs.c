/* The uverbs device: commands by write and by ioctl, and the rings that a program can write to. */
#include "tests/fuzz/commands_uverbs.h"
#include "emu/hca/guest/data_path.h"
#include "emu/kernel/shared/uverbs_calls.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_ATTRIBUTES = 8
};

static int device;

void verbs_start(void)
{
    device = uverbs_open(0, 0);
    assert(device >= 0);
}

static uint32_t context_id(void)
{
    return ((struct uverbs_device *)guest_fd_find(device))->context;
}

/* The guest core follows user handles to libibverbs' objects, which all start with their context. */
static uint64_t library_object(void)
{
    static struct ibv_context context;
    static union {
        struct ibv_cq_ex cq;
        struct ibv_qp_ex qp;
    } object = {{&context}};

    return (uintptr_t)&object;
}

/* Descriptors differ from run to run, so 0 stands for the first channel. */
static int32_t channel_fd(int32_t number)
{
    for (int fd = 0; number == 0 && fd < (int)guest_fd_end; fd++)
        if (guest_fd_find(fd) && guest_fd_find(fd)->ops->read)
            return fd;
    return number;
}

static void confine(unsigned command, void *in, size_t bytes)
{
    bool extended = command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    unsigned op = command & IB_USER_VERBS_CMD_COMMAND_MASK;
    union {
        struct ib_uverbs_reg_mr region;
        struct ib_uverbs_create_cq cq;
        struct ib_uverbs_create_qp qp;
    } copy = {};
    /* An extended command is the classic one without its first member. */
    size_t skipped = extended ? sizeof(uint64_t) : 0;

    bytes = MIN(bytes, sizeof(copy) - skipped);
    memcpy((char *)&copy + skipped, in, bytes);
    if (op == IB_USER_VERBS_CMD_REG_MR && !extended) {
        copy.region.start %= MACHINE_MEMORY_BYTES;
        copy.region.length %= MACHINE_MEMORY_BYTES + 4096 - copy.region.start;
        copy.region.start += (uintptr_t)machine_memory();
    } else if (op == IB_USER_VERBS_CMD_CREATE_CQ) {
        copy.cq.user_handle = library_object();
        copy.cq.comp_channel = channel_fd(copy.cq.comp_channel);
    } else if (op == IB_USER_VERBS_CMD_CREATE_QP) {
        copy.qp.user_handle = library_object();
    }
    memcpy(in, (char *)&copy + skipped, bytes);
}

static void write_command(struct input *record)
{
    size_t bytes = record->bytes;
    uint8_t *command = memcpy(buffer_new(bytes), record->data, bytes);
    struct ib_uverbs_cmd_hdr header;
    struct ib_uverbs_ex_cmd_hdr extension;
    size_t head_bytes = sizeof(header);

    take_bytes(record, &header, sizeof(header));
    take_bytes(record, &extension, sizeof(extension));
    if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
        supply_buffer(command, bytes, head_bytes,
                      (header.out_words + extension.provider_out_words) * sizeof(uint64_t));
        head_bytes += sizeof(extension);
    } else if (header.out_words) {
        supply_buffer(command, bytes, head_bytes, header.out_words * sizeof(uint32_t));
    }
    if (bytes > head_bytes)
        confine(header.command, command + head_bytes, bytes - head_bytes);
    machine_write(device, command, bytes);
}

static bool is_output(unsigned method, unsigned id)
{
    switch (method) {
    case UVERBS_METHOD_INVOKE_WRITE:
        return id == UVERBS_ATTR_CORE_OUT || id == UVERBS_ATTR_UHW_OUT;
    case UVERBS_METHOD_QUERY_PORT:
        return id == UVERBS_ATTR_QUERY_PORT_RESP;
    case UVERBS_METHOD_QUERY_GID_ENTRY:
        return id == UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY;
    case UVERBS_METHOD_QUERY_GID_TABLE:
        return id == UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES ||
               id == UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES;
    default:
        return false;
    }
}

static struct ib_uverbs_attr *find_attribute(struct ib_uverbs_ioctl_hdr *call, unsigned id)
{
    for (unsigned i = 0; i < call->num_attrs; i++)
        if (call->attrs[i].attr_id == id)
            return &call->attrs[i];
    return nullptr;
}

static void call_method(struct input *record)
{
    struct ib_uverbs_ioctl_hdr header;

    take_bytes(record, &header, sizeof(header));
    header.num_attrs %= MAX_ATTRIBUTES;

    struct ib_uverbs_ioctl_hdr *call = buffer_new(sizeof(header) + header.num_attrs * sizeof(call->attrs[0]));
    *call = header;
    take_bytes(record, call->attrs, call->num_attrs * sizeof(call->attrs[0]));
    for (struct ib_uverbs_attr *attr = call->attrs; attr < call->attrs + call->num_attrs; attr++) {
        bool output = call->object_id == UVERBS_OBJECT_DEVICE && is_output(call->method_id, attr->attr_id);

        if (!attr->data || (!output && attr->len <= sizeof(attr->data)))
            continue;
        attr->data = (uintptr_t)buffer_new(attr->len);
        if (!output)
            take_bytes(record, (void *)attr->data, attr->len);
    }

    const struct ib_uverbs_attr *which = find_attribute(call, UVERBS_ATTR_WRITE_CMD);
    const struct ib_uverbs_attr *in = find_attribute(call, UVERBS_ATTR_CORE_IN);
    if (call->method_id == UVERBS_METHOD_INVOKE_WRITE && which && in && in->data &&
        in->len > sizeof(in->data))
        confine((unsigned)which->data, (void *)in->data, in->len);
    machine_ioctl(device, RDMA_VERBS_IOCTL, call);
}

/* nullptr unless the program has such a ring. */
static const struct ring *find_ring(uint32_t handle, bool receive)
{
    const struct qp *qp = &guest_hca_tables()->qps[handle % QP_SLOTS];

    if (qp->context != context_id())
        return nullptr;
    return !receive ? &qp->sq : qp->srq ? &guest_hca_tables()->srqs[qp->srq].ring : &qp->rq;
}

static void announce(uint32_t qp, bool receive)
{
    if (receive)
        guest_receive_posted(qp);
    else
        guest_doorbell(context_id(), qp);
}

static void post(struct input *record)
{
    struct post post;

    take_bytes(record, &post, sizeof(post));

    const struct ring *ring = find_ring(post.qp, post.is_receive);
    struct send_wqe send = {.opcode = post.opcode,
                            .flags = post.flags,
                            .immediate = post.immediate,
                            .rkey = post.rkey,
                            .remote_address = post.remote_address,
                            .sge_count = post.sge_count % 3U,
                            .sges = {post.sges[0], post.sges[1]}};
    if (!ring)
        return;
    memcpy(&send.bind, post.operands, sizeof(post.operands));
    for (unsigned i = 0; i < send.sge_count; i++)
        send.bytes += send.sges[i].length;
    send.inline_data = post.flags & IBV_SEND_INLINE ? machine_memory() : nullptr;
    if (post.is_receive)
        ring_post_receive(
            &guest_arena, ring,
            &(struct receive_wqe){.sge_count = send.sge_count, .sges = {post.sges[0], post.sges[1]}});
    else
        ring_post_send(&guest_arena, ring, &send);
    announce(post.qp, post.is_receive);
}

static void scribble(struct input *record)
{
    struct scribble where;

    take_bytes(record, &where, sizeof(where));

    const struct ring *ring = find_ring(where.qp, where.is_receive);
    if (!ring || where.offset + record->bytes > ring_bytes(ring))
        return;
    take_bytes(record, (char *)arena_at(&guest_arena, ring->offset) + where.offset, record->bytes);
    announce(where.qp, where.is_receive);
}

static void poll_cq(struct input *record)
{
    struct ibv_wc completions[4];
    uint32_t handle;

    take_bytes(record, &handle, sizeof(handle));
    if (guest_hca_tables()->cqs[handle % CQ_SLOTS].context == context_id())
        guest_poll_cq(handle, G_N_ELEMENTS(completions), completions);
}

void verbs_act(enum action action, struct input *record)
{
    static void (*const handlers[])(struct input *record) = {
        [VERBS_WRITE] = write_command, [VERBS_IOCTL] = call_method, [VERBS_POST] = post,
        [VERBS_SCRIBBLE] = scribble,   [VERBS_POLL] = poll_cq,
    };

    handlers[action](record);
}
