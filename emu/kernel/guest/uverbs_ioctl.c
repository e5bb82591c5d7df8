/*
 * The ioctl interface. INVOKE_WRITE carries every command of the write interface, and libibverbs falls back
 * to it for each method that we refuse. So the methods here are those that write cannot express.
 */
#include "emu/hca/guest/data_path.h"
#include "emu/hca/shared/keys.h"
#include "emu/kernel/guest/uverbs.h"
#include "emu/kernel/shared/adapter.h"
#include "emu/kernel/shared/host_table.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/param.h>

/* In the last word of the extended port response, from Linux 6.7: the speed of XDR does not fit the old byte.
 */
enum {
    ACTIVE_SPEED_EX_OFFSET = offsetof(struct ib_uverbs_query_port_resp_ex, port_cap_flags2) + 4
};

static struct ib_uverbs_attr *find(struct ib_uverbs_ioctl_hdr *call, uint16_t id)
{
    for (struct ib_uverbs_attr *attr = call->attrs; attr < call->attrs + call->num_attrs; attr++)
        if (attr->attr_id == id)
            return attr;
    return nullptr;
}

/* Up to eight bytes of input stand in the attribute itself. */
static const void *input(const struct ib_uverbs_attr *attr)
{
    return !attr                             ? nullptr
           : attr->len <= sizeof(attr->data) ? (const void *)&attr->data
                                             : (const void *)attr->data;
}

/* A missing one reads as all ones, which nothing accepts. */
static uint64_t number(struct ib_uverbs_ioctl_hdr *call, uint16_t id)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    return !attr ? UINT64_MAX : attr->len == sizeof(uint32_t) ? (uint32_t)attr->data : attr->data;
}

static bool lacks_buffer(const struct ib_uverbs_attr *output)
{
    return output && output->len && !output->data;
}

static void *output(struct ib_uverbs_attr *attr)
{
    if (!attr || !attr->data)
        return nullptr;
    attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    return memset((void *)attr->data, 0, attr->len);
}

static int give(struct ib_uverbs_ioctl_hdr *call, uint16_t id, const void *value, size_t bytes)
{
    struct ib_uverbs_attr *attr = find(call, id);

    if (!attr || !attr->data)
        return attr ? -EFAULT : -EINVAL;
    memcpy(output(attr), value, MIN(bytes, attr->len));
    return 0;
}

static size_t length(const struct ib_uverbs_attr *attr)
{
    return attr ? attr->len : 0;
}

static int invoke_write(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call)
{
    uint64_t which = number(call, UVERBS_ATTR_WRITE_CMD);
    struct ib_uverbs_attr *in = find(call, UVERBS_ATTR_CORE_IN), *out = find(call, UVERBS_ATTR_CORE_OUT),
                          *driver_in = find(call, UVERBS_ATTR_UHW_IN),
                          *driver = find(call, UVERBS_ATTR_UHW_OUT);
    unsigned op = which & IB_USER_VERBS_CMD_COMMAND_MASK;

    if (op >= UVERBS_EXTENDED)
        return -EOPNOTSUPP;
    /* This is how libibverbs asks whether the method exists. */
    if (!in)
        return -ENOSPC;
    if (lacks_buffer(out) || lacks_buffer(driver))
        return -EFAULT;
    return rxe_execute(
        device, &(struct uverbs_command){op | (which & IB_USER_VERBS_CMD_FLAG_EXTENDED ? UVERBS_EXTENDED : 0),
                                         input(in), length(in), output(out), length(out), output(driver),
                                         length(driver), input(driver_in), length(driver_in)});
}

static uint32_t find_port(const struct uverbs_device *device, uint64_t port_number)
{
    const struct node_info *node = fabric_node(&guest_arena, device->node);

    return port_number >= 1 && port_number <= node->port_count ? node->first_port + (uint32_t)port_number
                                                               : IB_NONE;
}

static int query_port(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call)
{
    uint64_t port_number = number(call, UVERBS_ATTR_QUERY_PORT_PORT_NUM);
    struct ib_uverbs_query_port in = {.port_num = (uint8_t)port_number};
    struct ib_uverbs_query_port_resp_ex out = {};
    uint32_t port = find_port(device, port_number);

    if (port == IB_NONE)
        return -EINVAL;
    int error = uverbs_execute(device, &(struct uverbs_command){IB_USER_VERBS_CMD_QUERY_PORT, &in, sizeof(in),
                                                                &out.legacy_resp, sizeof(out.legacy_resp)});
    uint32_t speed = verbs_speed(fabric_port(&guest_arena, port)->rate.speed);
    memcpy((char *)&out + ACTIVE_SPEED_EX_OFFSET, &speed, sizeof(speed));
    return error ? error : give(call, UVERBS_ATTR_QUERY_PORT_RESP, &out, sizeof(out));
}

static int describe_gid(const struct uverbs_device *device, uint64_t port_number, uint64_t index,
                        struct ib_uverbs_gid_entry *entry)
{
    uint32_t port = find_port(device, port_number);

    if (port == IB_NONE || index >= PORT_GIDS)
        return -EINVAL;
    *entry = (struct ib_uverbs_gid_entry){
        .gid_index = (uint32_t)index, .port_num = (uint32_t)port_number, .gid_type = IB_UVERBS_GID_TYPE_IB};
    port_gid(&guest_arena, port, (unsigned)index, (uint8_t *)entry->gid);
    if (fabric_state(&guest_arena)->roce) {
        const struct host_interface *interface =
            host_interface_by_port(arena_root(&guest_arena, ARENA_ROOT_HOSTS), guest_host, port);
        entry->gid_type = IB_UVERBS_GID_TYPE_ROCE_V2;
        entry->netdev_ifindex = interface ? FIRST_IB_IFINDEX + interface->number : 0;
    }
    return entry->gid[1] ? 0 : -ENODATA;
}

static int query_gid_entry(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call)
{
    struct ib_uverbs_gid_entry entry;

    if (number(call, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS))
        return -EINVAL;
    int error = describe_gid(device, number(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT),
                             number(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX), &entry);
    return error ? error : give(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry, sizeof(entry));
}

static int query_gid_table(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call)
{
    uint64_t entry_bytes = number(call, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE), count = 0;
    struct ib_uverbs_attr *table = find(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
    struct ib_uverbs_gid_entry entry;

    if (!table || !entry_bytes || table->len < entry_bytes || number(call, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS))
        return -EINVAL;
    char *entries = output(table);
    if (!entries)
        return -EFAULT;
    for (unsigned port = 1; find_port(device, port) != IB_NONE; port++) {
        for (unsigned index = 0; index < PORT_GIDS; index++) {
            if (describe_gid(device, port, index, &entry))
                continue;
            if (count == table->len / entry_bytes)
                return -EINVAL;
            memcpy(entries + count++ * entry_bytes, &entry, MIN(entry_bytes, sizeof(entry)));
        }
    }
    return give(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count, sizeof(count));
}

/* Prefetching for on-demand paging brings the pages in. */
static int advise_mr(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call)
{
    const struct ib_uverbs_attr *list = find(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
    uint64_t advice = number(call, UVERBS_ATTR_ADVISE_MR_ADVICE);
    bool writable = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    const struct ibv_sge *sges = input(list);
    struct spans spans;

    if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return -EOPNOTSUPP;
    for (size_t i = 0; i < length(list) / sizeof(*sges); i++) {
        if (keys_local(guest_hca_tables(), &(struct qp){},
                       (uint32_t)number(call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE), &sges[i], 1,
                       writable ? IBV_ACCESS_LOCAL_WRITE : 0, 0, sges[i].length, &spans) ||
            (spans.count && !spans.may_fault))
            return -EINVAL;
        int error =
            spans.count && advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
                ? uverbs_check_range((uint64_t)spans.at[0].iov_base, spans.at[0].iov_len, writable, true)
                : 0;
        if (error && number(call, UVERBS_ATTR_ADVISE_MR_FLAGS) & IB_UVERBS_ADVISE_MR_FLAG_FLUSH)
            return error;
    }
    return list ? 0 : -EINVAL;
}

int uverbs_ioctl(struct guest_file *file, int fd, unsigned long request, void *argument)
{
    static const struct {
        uint16_t object, method;
        int (*run)(struct uverbs_device *device, struct ib_uverbs_ioctl_hdr *call);
    } methods[] = {
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, invoke_write},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, query_port},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, query_gid_entry},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, query_gid_table},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, advise_mr},
    };
    struct ib_uverbs_ioctl_hdr *call = argument;

    if ((uint32_t)request != RDMA_VERBS_IOCTL)
        return -ENOTTY;
    if (!call)
        return -EFAULT;
    if (call->length != sizeof(*call) + call->num_attrs * sizeof(call->attrs[0]))
        return -EINVAL;
    for (const struct ib_uverbs_attr *attr = call->attrs; attr < call->attrs + call->num_attrs; attr++)
        if (!input(attr))
            return -EFAULT;
    for (size_t i = 0; i < sizeof(methods) / sizeof(methods[0]); i++)
        if (methods[i].object == call->object_id && methods[i].method == call->method_id)
            return methods[i].run((struct uverbs_device *)file, call);
    return -EPROTONOSUPPORT;
}
