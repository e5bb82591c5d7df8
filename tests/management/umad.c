/* The umad and issm devices, through libibumad, on node0 of the default fabric. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    MAD_BYTES = 256,
    PATIENCE_MS = 30000,
    TEST_CLASS = UMAD_CLASS_VENDOR_RANGE2_START + 1,
    VENDOR_HEADER_BYTES = offsetof(struct umad_vendor_packet, data),
    OWN_LID = 1,
    SWITCH_LID = 5,
};

struct message {
    ib_user_mad_t header;
    union {
        struct umad_smp smp;
        struct umad_vendor_packet vendor;
    };
};

static int open_port(void)
{
    int port = umad_open_port(nullptr, 0);

    assert_true(port >= 0);
    return port;
}

static int register_vendor(int port, uint64_t methods, uint32_t flags)
{
    uint32_t agent;
    int error = umad_register2(
        port, &(struct umad_reg_attr){TEST_CLASS, 1, flags, {methods}, UMAD_OPENIB_OUI, UMAD_RMPP_VERSION},
        &agent);

    return error ? -error : (int)agent;
}

static struct message smp(uint8_t method, uint16_t attribute, uint16_t lid, uint32_t tid)
{
    return (struct message){.header.addr.lid = htobe16(lid),
                            .smp = {1, UMAD_CLASS_SUBN_LID_ROUTED, 1, method, .tid = htobe64(tid),
                                    .attr_id = htobe16(attribute)}};
}

static struct message vendor_mad(uint8_t method, uint8_t rmpp_flags)
{
    return (struct message){.header.addr = {htobe32(1), htobe32(UMAD_QKEY), htobe16(OWN_LID)},
                            .vendor = {{1, TEST_CLASS, 1, method, .tid = htobe64(9)},
                                       {.rmpp_rtime_flags = rmpp_flags},
                                       .oui = {0x00, 0x14, 0x05}}};
}

static struct message receive(int port, int agent, int wanted_length)
{
    struct message message;
    int length = MAD_BYTES;

    assert_int_equal(umad_recv(port, &message, &length, PATIENCE_MS), agent);
    assert_int_equal(length, wanted_length);
    return message;
}

static void a_method_has_one_agent_on_a_port(void **state)
{
    int one = open_port(), other = open_port(), agent = register_vendor(one, 1 << UMAD_METHOD_GET, 0);

    assert_int_equal(agent, 0);
    assert_int_equal(register_vendor(other, 1 << UMAD_METHOD_GET | 1 << UMAD_METHOD_SET, 0), -EINVAL);
    assert_int_equal(register_vendor(other, 1 << UMAD_METHOD_SET, 0), 0);
    assert_int_equal(umad_unregister(one, agent), 0);
    assert_int_equal(register_vendor(other, 1 << UMAD_METHOD_GET, 0), 1);
    for (int count = 2; count < 32; count++)
        assert_int_equal(register_vendor(other, 0, 0), count);
    assert_int_equal(register_vendor(other, 0, 0), -ENOMEM);

    struct message message = vendor_mad(UMAD_METHOD_GET, 0);
    assert_int_not_equal(umad_send(one, agent, &message, MAD_BYTES, 0, 0), 0);
    assert_int_equal(errno, EIO);
    umad_close_port(one);
    umad_close_port(other);
}

static void a_request_is_repeated_and_then_comes_back_as_a_timeout(void **state)
{
    int server = open_port(), client = open_port();
    struct message message = vendor_mad(UMAD_METHOD_GET, 0);

    register_vendor(server, 1 << UMAD_METHOD_GET, 0);
    assert_int_equal(umad_send(client, register_vendor(client, 0, 0), &message, MAD_BYTES, 10, 2), 0);
    message = receive(client, 0, sizeof(struct umad_hdr));
    assert_int_equal(umad_status(&message), ETIMEDOUT);
    assert_int_equal((uint32_t)be64toh(message.smp.tid), 9);
    for (int sends = 0; sends < 3; sends++)
        assert_int_equal(receive(server, 0, MAD_BYTES).smp.tid, message.smp.tid);
    assert_int_equal(umad_poll(server, 0), -ETIMEDOUT);
    umad_close_port(server);
    umad_close_port(client);
}

static void a_request_that_nobody_takes_is_refused(void **state)
{
    int port = open_port();
    struct message message = vendor_mad(UMAD_METHOD_SET, 0);

    umad_send(port, register_vendor(port, 0, 0), &message, MAD_BYTES, PATIENCE_MS, 0);
    assert_int_equal(be16toh(receive(port, 0, MAD_BYTES).smp.status), UMAD_STATUS_ATTR_NOT_SUPPORTED);
    umad_close_port(port);
}

static void bad_sends_fail_at_once(void **state)
{
    int port = open_port(), agent = umad_register(port, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, nullptr);
    struct message message = smp(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 999, 1);

    assert_int_equal(umad_send(port, agent, &message, MAD_BYTES, PATIENCE_MS, 0), 0);
    assert_int_not_equal(umad_send(port, agent, &message, MAD_BYTES, PATIENCE_MS, 0), 0);
    assert_int_equal(errno, EINVAL);

    /* A directed route that starts at another port. */
    message.smp = (struct umad_smp){1,
                                    UMAD_CLASS_SUBN_DIRECTED_ROUTE,
                                    1,
                                    UMAD_METHOD_GET,
                                    .hop_cnt = 1,
                                    .dr_slid = 0xffff,
                                    .dr_dlid = 0xffff,
                                    .initial_path = {0, 2}};
    assert_int_not_equal(umad_send(port, agent, &message, MAD_BYTES, PATIENCE_MS, 0), 0);
    assert_int_equal(errno, EINVAL);
    umad_close_port(port);
}

static struct message *long_message(uint8_t method, int bytes)
{
    struct message *message = malloc(sizeof(ib_user_mad_t) + (size_t)bytes);
    uint8_t *mad = umad_get_mad(message);

    *message = vendor_mad(method, UMAD_RMPP_FLAG_ACTIVE);
    for (int i = VENDOR_HEADER_BYTES; i < bytes; i++)
        mad[i] = (uint8_t)(i % 251 + method);
    return message;
}

/* Returns its transaction id. */
static __be64 receive_long(int port, struct message *sent, int bytes)
{
    struct message first, *whole = calloc(1, sizeof(ib_user_mad_t) + (size_t)bytes);
    int length = MAD_BYTES;

    assert_int_equal(umad_recv(port, &first, &length, PATIENCE_MS), -ENOSPC);
    assert_int_equal(length, bytes);
    assert_int_equal(umad_recv(port, whole, &length, PATIENCE_MS), 0);
    assert_memory_equal((char *)umad_get_mad(whole) + VENDOR_HEADER_BYTES,
                        (char *)umad_get_mad(sent) + VENDOR_HEADER_BYTES,
                        (size_t)bytes - VENDOR_HEADER_BYTES);
    free(whole);
    return first.smp.tid;
}

static void rmpp_carries_a_long_request_and_its_long_response(void **state)
{
    enum {
        REQUEST_BYTES = 200000,
        RESPONSE_BYTES = 70001
    };
    int server = open_port(), client = open_port();
    struct message *request = long_message(UMAD_METHOD_SET, REQUEST_BYTES);
    struct message *response = long_message(UMAD_METHOD_GET_RESP, RESPONSE_BYTES);

    /* The acknowledgements of a GetResp come as Gets. */
    register_vendor(server, 1 << UMAD_METHOD_SET | 1 << UMAD_METHOD_GET, 0);
    assert_int_equal(umad_send(client, register_vendor(client, 0, 0), request, REQUEST_BYTES, PATIENCE_MS, 0),
                     0);
    response->smp.tid = receive_long(server, request, REQUEST_BYTES);
    assert_int_equal(umad_send(server, 0, response, RESPONSE_BYTES, 0, 0), 0);
    receive_long(client, response, RESPONSE_BYTES);
    free(request);
    free(response);
    umad_close_port(server);
    umad_close_port(client);
}

static void an_agent_that_runs_rmpp_itself_gets_the_segments(void **state)
{
    enum {
        DATA = 1,
        ACK = 2,
        BYTES = VENDOR_HEADER_BYTES + 2 * UMAD_LEN_VENDOR_DATA + 10,
        CLASS_HEADER_BYTES = UMAD_LEN_RMPP_DATA - UMAD_LEN_VENDOR_DATA
    };
    int server = open_port(), client = open_port();
    struct message *request = long_message(UMAD_METHOD_SEND, BYTES);

    register_vendor(server, 1 << UMAD_METHOD_SEND, UMAD_USER_RMPP);
    umad_send(client, register_vendor(client, 0, 0), request, BYTES, 0, 0);
    struct message segment = receive(server, 0, MAD_BYTES);
    assert_int_equal(segment.vendor.rmpp_hdr.rmpp_type, DATA);
    assert_int_equal(be32toh(segment.vendor.rmpp_hdr.paylen_newwin),
                     2 * UMAD_LEN_RMPP_DATA + CLASS_HEADER_BYTES + 10);
    segment.vendor.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
    segment.vendor.rmpp_hdr =
        (struct umad_rmpp_hdr){1, ACK, UMAD_RMPP_FLAG_ACTIVE, 0, htobe32(1), htobe32(3)};
    assert_int_equal(umad_send(server, 0, &segment, MAD_BYTES, 0, 0), 0);
    assert_int_equal(be32toh(receive(server, 0, MAD_BYTES).vendor.rmpp_hdr.seg_num), 2);
    assert_int_equal(be32toh(receive(server, 0, MAD_BYTES).vendor.rmpp_hdr.paylen_newwin),
                     CLASS_HEADER_BYTES + 10);
    free(request);
    umad_close_port(server);
    umad_close_port(client);
}

/* More of them than any queue on the way holds. */
static void each_get_sees_the_set_before_it(void **state)
{
    enum {
        PAIRS = 400
    };
    int port = open_port(), agent = umad_register(port, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, nullptr);
    uint8_t answers[2 * PAIRS] = {};

    for (uint32_t tid = 0; tid < 2 * PAIRS; tid++) {
        struct message message =
            smp(tid % 2 ? UMAD_METHOD_GET : UMAD_METHOD_SET, UMAD_SM_ATTR_LINEAR_FT, SWITCH_LID, tid);
        message.smp.attr_mod = htobe32(7);
        message.smp.data[0] = tid % 2 ? 0 : (uint8_t)(tid / 2);
        assert_int_equal(umad_send(port, agent, &message, MAD_BYTES, PATIENCE_MS, 0), 0);
    }
    for (int i = 0; i < 2 * PAIRS; i++) {
        struct message message = receive(port, agent, MAD_BYTES);
        uint32_t tid = (uint32_t)be64toh(message.smp.tid);
        assert_int_equal(answers[tid]++, 0);
        assert_int_equal(message.smp.data[0], (uint8_t)(tid / 2));
    }
    assert_int_equal(umad_poll(port, 0), -ETIMEDOUT);
    umad_close_port(port);
}

static void a_hundred_clients_share_a_port(void **state)
{
    int ports[100];

    for (uint32_t i = 0; i < 100; i++) {
        struct message message = smp(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, (uint16_t)(1 + i % 4), 1);
        ports[i] = open_port();
        umad_send(ports[i], umad_register(ports[i], UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, nullptr), &message,
                  MAD_BYTES, PATIENCE_MS, 0);
    }
    for (int i = 0; i < 100; i++) {
        assert_int_equal(receive(ports[i], 0, MAD_BYTES).smp.data[strlen("node")], '0' + i % 4);
        umad_close_port(ports[i]);
    }
}

static void a_child_reads_what_its_parent_asked_for(void **state)
{
    int port = open_port(), length = MAD_BYTES, status;
    struct message message = smp(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, SWITCH_LID, 1);

    umad_send(port, umad_register(port, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, nullptr), &message, MAD_BYTES,
              PATIENCE_MS, 0);
    if (fork() == 0)
        execlp(umad_recv(port, &message, &length, PATIENCE_MS) == 0 && message.smp.data[0] == 'l' ? "true"
                                                                                                  : "false",
               "child", nullptr);
    wait(&status);
    assert_int_equal(status, 0);
    assert_int_equal(umad_poll(port, 0), -ETIMEDOUT);
    umad_close_port(port);
}

static bool is_sm(void)
{
    umad_port_t port;

    assert_int_equal(umad_get_port(nullptr, 0, &port), 0);
    umad_release_port(&port);
    return be32toh(port.capmask) & 2;
}

static void *open_issm(void *fd)
{
    *(int *)fd = open("/dev/infiniband/issm0", O_RDWR);
    return nullptr;
}

static void issm_has_one_holder_at_a_time(void **state)
{
    pthread_t thread;
    int first, second;

    assert_false(is_sm());
    open_issm(&first);
    assert_true(is_sm());
    assert_int_equal(open("/dev/infiniband/issm0", O_RDWR | O_NONBLOCK), -1);
    assert_int_equal(errno, EAGAIN);
    pthread_create(&thread, nullptr, open_issm, &second);
    close(first);
    pthread_join(thread, nullptr);
    assert_true(second >= 0 && is_sm());
    close(second);
    assert_false(is_sm());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_method_has_one_agent_on_a_port),
        cmocka_unit_test(a_request_is_repeated_and_then_comes_back_as_a_timeout),
        cmocka_unit_test(a_request_that_nobody_takes_is_refused),
        cmocka_unit_test(bad_sends_fail_at_once),
        cmocka_unit_test(rmpp_carries_a_long_request_and_its_long_response),
        cmocka_unit_test(an_agent_that_runs_rmpp_itself_gets_the_segments),
        cmocka_unit_test(each_get_sees_the_set_before_it),
        cmocka_unit_test(a_hundred_clients_share_a_port),
        cmocka_unit_test(a_child_reads_what_its_parent_asked_for),
        cmocka_unit_test(issm_has_one_holder_at_a_time),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
