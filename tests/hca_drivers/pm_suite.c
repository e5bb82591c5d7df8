/* PM's calls, among three nodes that share this process and its port. It leaves their file in ./pm.conf. */
#include "drivers/pm/include/pm.h"
#include "tests/hca_drivers/port.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <unistd.h>

#define OK(call) assert_int_equal(call, PM_SUCCESS)
#define AWAIT(result, call)                                                                                  \
    do {                                                                                                     \
        int got_;                                                                                            \
        WHILE_IN_TIME((got_ = (call)) == ENOBUFS || got_ == EBUSY)                                           \
            let_all_run();                                                                                   \
        assert_int_equal(got_, result);                                                                      \
    } while (0)

enum {
    NODES = 3
};

static bool shares_queue;
static pmDevice *devices[NODES];
static pmContext *contexts[NODES];

static void let_all_run(void)
{
    for (int node = 0; node < NODES; node++)
        if (contexts[node])
            OK(pmBeforeSelect(contexts[node]));
}

static void open_node(int node, int channel)
{
    OK(pmOpenContext(devices[node], 0, &contexts[node]));
    if (channel >= 0)
        OK(pmBindChannel(contexts[node], channel));
}

static void close_node(int node)
{
    if (contexts[node])
        OK(pmCloseContext(contexts[node]));
    contexts[node] = nullptr;
}

static int open_nodes(bool checkpoints)
{
    char host[HAL_HOST_NAME_BYTES], address[INET6_ADDRSTRLEN];
    FILE *file = fopen("pm.conf", "w");

    hal_host_name(host);
    if (port.info.is_roce)
        inet_ntop(AF_INET6, port.self.gid, address, sizeof(address));
    else
        sprintf(address, "%04x", port.self.lid);
    fprintf(file, "srqmode %d\nckptmode %d\n", shares_queue, checkpoints);
    for (int node = 0; node < NODES; node++)
        fprintf(file, "%d %s %s\n", node, host, address);
    fclose(file);
    for (int node = 0; node < NODES; node++) {
        OK(pmOpenDevice("infiniband", 4, (char *[]){"-config", "pm.conf", "-node", (char[]){'0' + node, 0}},
                        &devices[node]));
        open_node(node, 0);
    }
    return 0;
}

static int set_up(void **state)
{
    return open_nodes(false);
}

static int set_up_with_checkpoints(void **state)
{
    return open_nodes(true);
}

static int tear_down(void **state)
{
    for (int node = 0; node < NODES; node++) {
        close_node(node);
        OK(pmCloseDevice(devices[node]));
    }
    return 0;
}

static size_t length_of(uint32_t serial)
{
    return serial % 7 == 3 ? PM_MTU : 5 + serial * 37 % 300;
}

static void fill_and_send(int from, char *buffer, uint32_t serial)
{
    memset(buffer, from, length_of(serial));
    memcpy(buffer, &serial, sizeof(serial));
    OK(pmSend(contexts[from]));
}

static void send_to(int from, int to, uint32_t serial)
{
    char *buffer;

    AWAIT(PM_SUCCESS, pmGetSendBuffer(contexts[from], to, &buffer, length_of(serial)));
    fill_and_send(from, buffer, serial);
}

/* `next` has the serial that is due from each node. */
static void check_and_release(int to, const char *buffer, size_t bytes, uint32_t next[NODES])
{
    int from = (unsigned char)buffer[bytes - 1];

    assert_in_range(from, 0, NODES - 1);
    assert_int_equal(*(const uint32_t *)(const void *)buffer, next[from]);
    assert_int_equal(bytes, length_of(next[from]++));
    OK(pmReleaseReceiveBuffer(contexts[to]));
}

static void expect_from(int to, int from, uint32_t serial)
{
    uint32_t next[NODES] = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
    char *buffer;
    size_t bytes;

    next[from] = serial;
    AWAIT(PM_SUCCESS, pmReceive(contexts[to], &buffer, &bytes));
    check_and_release(to, buffer, bytes, next);
}

static int save(int node)
{
    int fd = memfd_create("checkpoint", 0);

    OK(pmSaveContext(contexts[node], fd));
    close_node(node);
    return fd;
}

static int restore(int node, int fd)
{
    close_node(node);
    open_node(node, -1);
    lseek(fd, 0, SEEK_SET);
    return pmRestoreContext(contexts[node], fd);
}

/* Each node sends to each, itself too, in a seeded order. Now and then one is replaced from its checkpoint.
 */
static void exchange_at_random(unsigned restarts)
{
    enum {
        EACH = 60
    };
    uint32_t sent[NODES][NODES] = {{}}, next[NODES][NODES] = {{}}, left = NODES * NODES * EACH;
    unsigned seed = 1;

    WHILE_IN_TIME(left) {
        int node = rand_r(&seed) % NODES, to = rand_r(&seed) % NODES;
        char *buffer;
        size_t bytes;

        if (sent[node][to] < EACH && !pmGetSendBuffer(contexts[node], to, &buffer, length_of(sent[node][to])))
            fill_and_send(node, buffer, sent[node][to]++);
        if (rand_r(&seed) % 2 || pmReceive(contexts[node], &buffer, &bytes))
            continue;
        check_and_release(node, buffer, bytes, next[node]);
        if (--left % 40 == 0 && restarts) {
            int fd = save(node);
            OK(restore(node, fd));
            close(fd);
            restarts--;
        }
    }
    for (int node = 0; node < NODES; node++)
        AWAIT(PM_SUCCESS, pmIsSendStable(contexts[node]));
}

static void messages_arrive_once_and_in_order(void **state)
{
    exchange_at_random(0);
}

static void restarts_from_checkpoints_lose_and_repeat_nothing(void **state)
{
    exchange_at_random(10);
}

static void misuse_is_refused(void **state)
{
    pmContext *context = contexts[0], *second;
    char *buffer;
    size_t bytes;
    int fd, count = 0;

    assert_int_equal(pmGetSendBuffer(context, 1, &buffer, 0), EINVAL);
    assert_int_equal(pmGetSendBuffer(context, 1, &buffer, PM_MTU + 1), EINVAL);
    assert_int_equal(pmGetSendBuffer(context, NODES, &buffer, 1), EINVAL);
    assert_int_equal(pmGetMulticastBuffer(context, (int[]){1, 1}, 2, &buffer, 1), EINVAL);
    assert_int_equal(pmSend(context), EINVAL);
    assert_int_equal(pmReleaseReceiveBuffer(context), EIO);
    assert_int_equal(pmReceive(context, &buffer, &bytes), ENOBUFS);
    assert_int_equal(pmGetFd(context, &fd, &count), ENOSPC);
    assert_int_equal(count, 2);
    assert_int_equal(pmSaveContext(context, -1), ENOSYS);
    assert_int_equal(pmCloseDevice(devices[0]), EBUSY);
    assert_int_equal(pmOpenContext(devices[0], 0, &second), EBUSY);
    OK(pmOpenContext(devices[0], 1, &second));
    assert_int_equal(pmGetSendBuffer(second, 1, &buffer, 1), EINVAL);
    assert_int_equal(pmBindChannel(second, PM_MAX_CHANNELS), EINVAL);
    assert_int_equal(pmBindChannel(second, 0), EBUSY);
    OK(pmCloseContext(second));

    AWAIT(PM_SUCCESS, pmGetSendBuffer(context, 1, &buffer, 1000));
    assert_int_equal(pmGetSendBuffer(context, 1, &buffer, 1), EBUSY);
    assert_int_equal(pmTruncateBuffer(context, 1001), EINVAL);
    OK(pmTruncateBuffer(context, length_of(0)));
    fill_and_send(0, buffer, 0);
    expect_from(1, 0, 0);
}

static void channels_are_apart_and_contexts_have_their_own_ranks(void **state)
{
    pmContext *first[] = {contexts[0], contexts[1]};
    int self;

    send_to(0, 1, 7);
    for (int node = 0; node < 2; node++) {
        OK(pmOpenContext(devices[node], 1, &contexts[node]));
        OK(pmAssociateNodes(contexts[node], (int[]){1, 0}, 2));
        OK(pmBindChannel(contexts[node], PM_MAX_CHANNELS - 1));
    }
    OK(pmGetSelf(contexts[0], &self));
    assert_int_equal(self, 1);
    send_to(0, 0, 8);
    expect_from(1, 0, 8);
    for (int node = 0; node < 2; node++) {
        close_node(node);
        contexts[node] = first[node];
    }
    expect_from(1, 0, 7);
}

static void a_multicast_reaches_each_node_named(void **state)
{
    char *buffer;

    for (uint32_t serial = 0; serial < 300; serial++) {
        AWAIT(PM_SUCCESS, pmGetMulticastBuffer(contexts[0], (int[]){1, 2}, 2, &buffer, length_of(serial)));
        fill_and_send(0, buffer, serial);
        expect_from(1, 0, serial);
        expect_from(2, 0, serial);
    }
}

static void select_sleeps_until_a_message_comes(void **state)
{
    int fds[2], count = 2;
    fd_set set;

    send_to(0, 1, 0);
    expect_from(1, 0, 0);
    OK(pmGetFd(contexts[1], fds, &count));
    OK(pmBeforeSelect(contexts[1]));
    assert_false(is_readable(fds[0], 0));
    send_to(0, 1, 1);
    FD_ZERO(&set);
    FD_SET(fds[0], &set);
    assert_int_equal(select(fds[0] + 1, &set, nullptr, nullptr, &(struct timeval){30}), 1);
    OK(pmAfterSelect(contexts[1]));
    expect_from(1, 0, 1);
}

static void control_holds_messages_back(void **state)
{
    char *buffer;
    size_t bytes;

    send_to(0, 1, 0);
    AWAIT(PM_SUCCESS, pmIsSendDone(contexts[0]));
    OK(pmControlSend(contexts[0], 0));
    OK(pmControlReceive(contexts[1], 0));
    assert_int_equal(pmGetSendBuffer(contexts[0], 1, &buffer, 1), ENOBUFS);
    assert_int_equal(pmReceive(contexts[1], &buffer, &bytes), ENOBUFS);
    OK(pmControlReceive(contexts[1], 1));
    expect_from(1, 0, 0);
}

static void remote_memory_goes_by_handles_with_offsets(void **state)
{
    static char near[30000], far[30000];
    pmAddrHandle local, remote;

    memset(far, 0, sizeof(far));
    for (size_t i = 0; i < sizeof(near); i++)
        near[i] = (char)(i % 251);
    OK(pmMLock(contexts[0], 1, near, sizeof(near), &local));
    OK(pmMLock(contexts[1], PM_NODE_ANY, far, sizeof(far), &remote));
    AWAIT(PM_SUCCESS, pmWrite(contexts[0], 1, remote + 11, local + 5, 10000));
    AWAIT(PM_SUCCESS, pmIsWriteDone(contexts[0]));
    assert_memory_equal(far + 11, near + 5, 10000);
    AWAIT(PM_SUCCESS, pmRead(contexts[0], 1, remote + 11, local + 20000, 10000));
    AWAIT(PM_SUCCESS, pmIsReadDone(contexts[0]));
    assert_memory_equal(near + 20000, near + 5, 10000);
    assert_int_equal(pmWrite(contexts[0], 1, remote, local + 20001, 10000), EINVAL);
    assert_int_equal(pmWrite(contexts[0], 2, remote, local, 1), EINVAL);

    /* A bad remote range breaks the QPs, and yet no message around it is lost. */
    send_to(0, 1, 0);
    OK(pmWrite(contexts[0], 1, remote + sizeof(far), local, 8));
    send_to(0, 1, 1);
    AWAIT(EIO, pmIsWriteDone(contexts[0]));
    expect_from(1, 0, 0);
    expect_from(1, 0, 1);
    OK(pmMUnlock(contexts[0], 1, near, sizeof(near)));
    assert_int_equal(pmRead(contexts[0], 1, remote, local, 1), EINVAL);
}

static void a_range_that_is_pinned_twice_is_unpinned_newest_first(void **state)
{
    static char memory[3][8];
    pmAddrHandle older, newer, other, remote;

    OK(pmMLock(contexts[0], 1, memory[0], sizeof(*memory), &older));
    OK(pmMLock(contexts[0], 1, memory[1], sizeof(*memory), &other));
    OK(pmMLock(contexts[0], 1, memory[0], sizeof(*memory), &newer));
    OK(pmMLock(contexts[1], 0, memory[2], sizeof(*memory), &remote));
    assert_int_equal(pmMUnlock(contexts[0], 1, memory[0], 1), EINVAL);
    OK(pmMUnlock(contexts[0], 1, memory[0], sizeof(*memory)));
    assert_int_equal(pmWrite(contexts[0], 1, remote, newer, 1), EINVAL);
    AWAIT(PM_SUCCESS, pmWrite(contexts[0], 1, remote, older, 1));
    AWAIT(PM_SUCCESS, pmIsWriteDone(contexts[0]));
    OK(pmMUnlock(contexts[0], 1, memory[0], sizeof(*memory)));
    assert_int_equal(pmMUnlock(contexts[0], 1, memory[0], sizeof(*memory)), EINVAL);
    assert_int_equal(pmWrite(contexts[0], 1, remote, older, 1), EINVAL);
    assert_int_equal(pmWrite(contexts[0], 1, remote, other - 1, 1), EINVAL);
}

static void a_node_that_is_gone_is_reported_and_may_come_back(void **state)
{
    char *buffer;

    send_to(0, 1, 0);
    expect_from(1, 0, 0);
    close_node(1);
    send_to(0, 1, 1);
    AWAIT(EPIPE, pmIsSendDone(contexts[0]));
    assert_int_equal(pmGetSendBuffer(contexts[0], 1, &buffer, 1), EPIPE);
    assert_non_null(strstr(pmErrorDetail(), "node 1"));
    open_node(1, 0);
    send_to(1, 0, 5);
    expect_from(0, 1, 5);
    send_to(0, 1, 2);
    expect_from(1, 0, 2);
}

static void a_checkpoint_keeps_what_was_unread_and_undelivered(void **state)
{
    for (uint32_t serial = 0; serial < 4; serial++)
        send_to(0, 1, serial);
    AWAIT(PM_SUCCESS, pmIsSendStable(contexts[0]));
    int receiver = save(1);
    send_to(0, 1, 4);
    int sender = save(0);
    OK(restore(1, receiver));
    OK(restore(0, sender));
    for (uint32_t serial = 0; serial <= 4; serial++)
        expect_from(1, 0, serial);
    AWAIT(PM_SUCCESS, pmIsSendDone(contexts[0]));

    /* The sender has run past this checkpoint by now. */
    char *buffer;
    OK(restore(1, receiver));
    AWAIT(EPIPE, pmGetSendBuffer(contexts[1], 0, &buffer, 1));
    close(receiver);
    close(sender);
}

static void a_wrong_or_damaged_checkpoint_is_refused(void **state)
{
    send_to(0, 1, 0);
    AWAIT(PM_SUCCESS, pmIsSendDone(contexts[0]));
    int fd = save(1);
    off_t end = lseek(fd, 0, SEEK_CUR);

    assert_int_equal(restore(2, fd), EINVAL);
    open_node(1, -1);
    for (off_t at = 0; at < end; at++) {
        char byte;

        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(char){(char)(byte ^ 1)}, 1, at), 1);
        lseek(fd, 0, SEEK_SET);
        assert_int_not_equal(pmRestoreContext(contexts[1], fd), PM_SUCCESS);
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    OK(restore(1, fd));
    expect_from(1, 0, 0);
    close(fd);
}

static void a_context_is_attached_from_a_descriptor_alone(void **state)
{
    pmContext *context;
    int self;

    send_to(0, 1, 0);
    AWAIT(PM_SUCCESS, pmIsSendDone(contexts[0]));
    int fd = save(1);

    assert_int_equal(pmAttachContext("infiniband", fd, &context), EINVAL);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(pmAttachContext("myrinet", fd, &context), ENODEV);
    lseek(fd, 0, SEEK_SET);
    int folder = open(".", O_RDONLY | O_DIRECTORY);
    assert_int_equal(chdir("/"), 0);
    int result = pmAttachContext("infiniband", fd, &contexts[1]);
    assert_int_equal(fchdir(folder), 0);
    OK(result);
    OK(pmGetSelf(contexts[1], &self));
    assert_int_equal(self, 1);
    expect_from(1, 0, 0);
    send_to(0, 1, 1);
    expect_from(1, 0, 1);

    lseek(fd, 0, SEEK_SET);
    assert_int_equal(pmAttachContext("infiniband", fd, &context), EBUSY);
    assert_int_equal(pmDetachContext(contexts[0]), EINVAL);
    OK(pmDetachContext(contexts[1]));
    contexts[1] = nullptr;
    close(folder);
    close(fd);
}

#define PLAIN(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define WITH_CHECKPOINTS(test) cmocka_unit_test_setup_teardown(test, set_up_with_checkpoints, tear_down)

int main(void)
{
    const struct CMUnitTest once[] = {
        PLAIN(misuse_is_refused),
        PLAIN(channels_are_apart_and_contexts_have_their_own_ranks),
        PLAIN(a_multicast_reaches_each_node_named),
        PLAIN(control_holds_messages_back),
        PLAIN(a_range_that_is_pinned_twice_is_unpinned_newest_first),
        PLAIN(a_node_that_is_gone_is_reported_and_may_come_back),
        WITH_CHECKPOINTS(a_wrong_or_damaged_checkpoint_is_refused),
        WITH_CHECKPOINTS(a_context_is_attached_from_a_descriptor_alone),
    };
    const struct CMUnitTest in_both_modes[] = {
        PLAIN(messages_arrive_once_and_in_order),
        PLAIN(select_sleeps_until_a_message_comes),
        PLAIN(remote_memory_goes_by_handles_with_offsets),
        WITH_CHECKPOINTS(restarts_from_checkpoints_lose_and_repeat_nothing),
        WITH_CHECKPOINTS(a_checkpoint_keeps_what_was_unread_and_undelivered),
    };
    int failures = cmocka_run_group_tests(once, open_test_port, close_test_port);

    failures += cmocka_run_group_tests(in_both_modes, open_test_port, close_test_port);
    shares_queue = true;
    return failures + cmocka_run_group_tests(in_both_modes, open_test_port, close_test_port);
}
