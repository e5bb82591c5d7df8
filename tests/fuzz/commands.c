/*
 * Any commands to uverbs, rdma_cm and netlink, from a program on a host with two adapters. Only the addresses
 * of buffers are supplied, because the guest core trusts a program's pointers as a library would.
 */
#include "tests/fuzz/commands.h"

#include "emu/kernel/guest/netlink.h"
#include "fabric/fault/faults.h"

#include <infiniband/verbs.h>
#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

static GPtrArray *buffers;
static GByteArray *example;

void *buffer_new(size_t bytes)
{
    g_ptr_array_add(buffers, bytes ? g_malloc0(bytes) : g_malloc0(1));
    return buffers->pdata[buffers->len - 1];
}

void *supply_buffer(uint8_t *command, size_t command_bytes, size_t place, size_t buffer_bytes)
{
    if (place + sizeof(uint64_t) > command_bytes || !memcmp(command + place, &(uint64_t){}, sizeof(uint64_t)))
        return nullptr;

    void *buffer = buffer_new(buffer_bytes);
    memcpy(command + place, &buffer, sizeof(buffer));
    return buffer;
}

static void ask_netlink(struct input *record)
{
    int fd = netlink_open(take_byte(record) % 2 ? NETLINK_ROUTE : NETLINK_RDMA, SOCK_NONBLOCK);

    machine_write(fd, record->data, record->bytes);
    machine_close(fd);
}

static void act(enum action action, struct input *record)
{
    static const char *const faults[] = {"link-down leaf0/P2 for 1s", "remove-device node0/mlx5_1",
                                         "drop 30% on leaf0/P1 for 1ms", "sm-down for 1s",
                                         "link-down leaf0/P1"};

    g_ptr_array_set_size(buffers, 0);
    if (action <= VERBS_POLL)
        verbs_act(action, record);
    else if (action <= CM_REPEAT)
        rdma_cm_act(action, record);
    else if (action == NETLINK_WRITE)
        ask_netlink(record);
    else if (action == WAIT)
        machine_run(NS_PER_US << take_byte(record) % 28);
    else
        faults_add(machine->faults, faults[take_byte(record) % G_N_ELEMENTS(faults)], nullptr);
    machine_run(NS_PER_US);
}

static void start(uint8_t flags)
{
    buffers = g_ptr_array_new_with_free_func(g_free);
    machine_start("star:1,adapters=2",
                  (struct emu_options){{IBV_MTU_1024, .roce = flags & ROCE, .timed = flags & TIMED},
                                       .builtin_sm = true});
    verbs_start();
    rdma_cm_start();
}

static void stop(void)
{
    rdma_cm_stop();
    machine_stop();
    g_ptr_array_unref(buffers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = {data, bytes}, record;

    start(take_byte(&input));
    for (uint8_t tag; take_record(&input, &tag, &record);)
        act(tag % ACTIONS, &record);
    machine_run(NS_PER_S);
    stop();
    return 0;
}

const void *perform(enum action action, const void *data, size_t bytes)
{
    example_record(example, action, data, bytes);
    act(action, &(struct input){data, bytes});
    return buffers->len ? buffers->pdata[buffers->len - 1] : nullptr;
}

static void perform_netlink(bool route, uint16_t type, uint16_t flags, const void *body, size_t bytes)
{
    const struct nlmsghdr header = {NLMSG_LENGTH(bytes), type, NLM_F_REQUEST | flags};
    g_autoptr(GByteArray) record = g_byte_array_append(g_byte_array_new(), &(uint8_t){route}, 1);

    g_byte_array_append(g_byte_array_append(record, (const uint8_t *)&header, sizeof(header)), body,
                        (unsigned)bytes);
    perform(NETLINK_WRITE, record->data, record->len);
}

static void netlink_example(unsigned variant)
{
    const struct {
        struct nlattr header;
        [[gnu::nonstring]] char value[4];
    } attributes[] = {{{8, RDMA_NLDEV_ATTR_DEV_INDEX}},
                      {{8, RDMA_NLDEV_ATTR_PORT_INDEX}, {1}},
                      {{11, RDMA_NLDEV_ATTR_CHARDEV_TYPE}, "uver"},
                      {{'b' | 's' << 8}}};
    const struct {
        struct rtmsg message;
        struct rtattr header;
        uint8_t address[4];
    } route = {{AF_INET, 32}, {8, RTA_DST}, {127, 0, 0, 1}};

    for (unsigned command = RDMA_NLDEV_CMD_GET; command <= RDMA_NLDEV_CMD_GET_CHARDEV; command++)
        perform_netlink(false, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), variant ? NLM_F_DUMP : NLM_F_ACK,
                        attributes, sizeof(attributes) - 4);
    for (unsigned type = RTM_GETLINK; type <= RTM_GETNEIGH; type += 4)
        perform_netlink(true, type, variant ? NLM_F_DUMP : 0, &route, sizeof(route));
}

static void add_examples(void (*write)(unsigned variant), unsigned count)
{
    for (unsigned i = 0; i < 3 * count; i++) {
        example = example_new((uint8_t)(i / count));
        start(example->data[0]);
        write(i % count);
        stop();
    }
}

void fuzz_examples(void)
{
    add_examples(verbs_example, VERBS_EXAMPLES);
    add_examples(rdma_cm_example, RDMA_CM_EXAMPLES);
    add_examples(netlink_example, 2);
}
