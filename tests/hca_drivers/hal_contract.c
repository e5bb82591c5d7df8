/* What drivers/hal/hca.h promises, on either back end and any adapter. mad_suite.c does the same for mad.h.
 */
#include "tests/hca_drivers/port.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    DEPTH = 8,
    HALF = 1 << 16,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    PATIENCE_MS = 30000,
};

/* Two connected QPs. The first has the first half of the memory, which holds a pattern. */
static struct {
    struct hal_cq *cqs[2];
    struct hal_qp *qps[2];
    struct hal_srq *srq;
    struct hal_region region;
    uint8_t *memory;
} rig;

static struct hal_buffer buffer_at(size_t offset, uint32_t bytes)
{
    return (struct hal_buffer){(uintptr_t)rig.memory + offset, bytes, rig.region.lkey};
}

static int build_rig(void **state)
{
    rig.memory = aligned_alloc(HALF, 2 * (size_t)HALF);
    for (size_t i = 0; i < 2 * (size_t)HALF; i++)
        rig.memory[i] = i < HALF ? i % 251 + 1 : 0;
    assert_int_equal(hal_region_register(port.hca, rig.memory, 2 * (size_t)HALF, (uintptr_t)rig.memory,
                                         ALL_ACCESS, &rig.region),
                     0);
    for (unsigned i = 0; i < 2; i++) {
        assert_int_equal(hal_cq_create(port.hca, 1024, &rig.cqs[i]), 0);
        struct hal_qp_spec spec = {rig.cqs[i], i ? rig.srq : nullptr, DEPTH, DEPTH, port.number};
        assert_int_equal(hal_qp_create(port.hca, &spec, &rig.qps[i]), 0);
    }
    for (unsigned i = 0; i < 2; i++) {
        struct hal_connection to = {port.self,     port.number, port.info.mtu, hal_qp_number(rig.qps[!i]),
                                    0xfffffd + !i, 0xfffffd + i};
        assert_int_equal(hal_qp_connect(rig.qps[i], &to), 0);
    }
    return 0;
}

static int build_rig_with_srq(void **state)
{
    assert_int_equal(hal_srq_create(port.hca, DEPTH, &rig.srq), 0);
    return build_rig(state);
}

static int remove_rig(void **state)
{
    for (unsigned i = 0; i < 2; i++) {
        if (rig.qps[i])
            hal_qp_destroy(rig.qps[i]);
        hal_cq_destroy(rig.cqs[i]);
    }
    if (rig.srq)
        hal_srq_destroy(rig.srq);
    hal_region_deregister(port.hca, &rig.region);
    free(rig.memory);
    memset(&rig, 0, sizeof(rig));
    return 0;
}

static struct ibv_wc expect(unsigned side, uint64_t id, enum ibv_wc_status status)
{
    struct ibv_wc completion;

    WHILE_IN_TIME(hal_cq_poll(rig.cqs[side], 1, &completion) != 1)
        ;
    assert_int_equal(completion.wr_id, id);
    assert_int_equal(completion.status, status);
    return completion;
}

static void post(struct hal_send send)
{
    assert_int_equal(hal_qp_post_send(rig.qps[0], &send), 0);
}

static void post_receive(uint64_t id, uint32_t bytes)
{
    assert_int_equal(hal_qp_post_receive(rig.qps[1], id, buffer_at(HALF, bytes)), 0);
}

static struct hal_send write_of(uint64_t id, uint32_t bytes)
{
    return (struct hal_send){id,
                             IBV_WR_RDMA_WRITE,
                             IBV_SEND_SIGNALED,
                             buffer_at(0, bytes),
                             .rkey = rig.region.rkey,
                             (uintptr_t)rig.memory + HALF};
}

static void the_adapter_describes_itself(void **state)
{
    const struct hal_hca_info *info = hal_hca_info(port.hca);
    char name[HAL_HOST_NAME_BYTES], expected[HAL_HOST_NAME_BYTES];
    struct hal_port_info other;
    uint8_t gid[HAL_GID_BYTES];

    assert_true(*info->name && info->guid);
    assert_in_range(port.number, 1, info->port_count);
    assert_in_range(port.info.mtu, IBV_MTU_256, IBV_MTU_4096);
    assert_true(port.info.is_roce ? port.self.has_gid : port.info.lid && port.info.sm_lid);
    assert_int_equal(hal_hca_query_gid(port.hca, port.number, port.self.gid_index, gid), 0);
    assert_int_equal(hal_hca_query_gid(port.hca, port.number, port.info.gid_count - 1, gid), -ENODATA);
    assert_int_equal(hal_hca_query_port(port.hca, 0, &other), -EINVAL);
    assert_int_equal(hal_hca_query_port(port.hca, info->port_count + 1, &other), -EINVAL);
    hal_host_name(name);
    gethostname(expected, sizeof(expected));
    assert_string_equal(name, expected);
}

static void adapters_open_by_name(void **state)
{
    struct hal_hca *hca;
    unsigned number = port.number;

    assert_int_equal(hal_hca_open(1000, &hca), -ENODEV);
    assert_int_equal(hal_hca_open_port("no such", &number, &hca), -ENODEV);
    assert_int_equal(hal_hca_open_port(hal_hca_info(port.hca)->name, &number, &hca), 0);
    assert_int_equal(hal_hca_info(hca)->guid, hal_hca_info(port.hca)->guid);
    hal_hca_close(hca);
    number = 200;
    assert_int_equal(hal_hca_open_port(nullptr, &number, &hca), -ENODEV);
}

static void sends_of_each_size_arrive_with_their_immediates(void **state)
{
    static const uint32_t sizes[] = {0, 1, 4096, 4097, HALF};

    for (unsigned i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        post_receive(100 + i, HALF);
        post((struct hal_send){i, IBV_WR_SEND_WITH_IMM, IBV_SEND_SIGNALED, buffer_at(0, sizes[i]),
                               0x01020304});
        struct ibv_wc received = expect(1, 100 + i, IBV_WC_SUCCESS);
        assert_int_equal(received.byte_len, sizes[i]);
        assert_int_equal(be32toh(received.imm_data), 0x01020304);
        assert_int_equal(received.qp_num, hal_qp_number(rig.qps[1]));
        assert_memory_equal(rig.memory + HALF, rig.memory, sizes[i]);
        assert_int_equal(expect(0, i, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    }
}

static void inline_data_is_taken_at_once_and_needs_no_key(void **state)
{
    uint8_t data[HAL_INLINE_BYTES];

    memcpy(data, rig.memory, sizeof(data));
    post_receive(2, HALF);
    post((struct hal_send){1, IBV_WR_SEND, IBV_SEND_INLINE, {(uintptr_t)data, sizeof(data)}});
    memset(data, 0, sizeof(data));
    expect(1, 2, IBV_WC_SUCCESS);
    assert_memory_equal(rig.memory + HALF, rig.memory, sizeof(data));
}

static void only_signalled_requests_complete(void **state)
{
    struct hal_send quiet = write_of(1, 8);

    quiet.flags = 0;
    post(quiet);
    post(write_of(2, 8));
    expect(0, 2, IBV_WC_SUCCESS);
}

static void writes_and_reads_go_by_io_addresses(void **state)
{
    const uint64_t offset = 24;
    struct hal_region window;

    assert_int_equal(
        hal_region_register(port.hca, rig.memory + HALF + offset, 20000, offset, ALL_ACCESS, &window), 0);
    post((struct hal_send){1, IBV_WR_RDMA_WRITE, 0, buffer_at(0, 9000), .rkey = window.rkey, offset + 100});
    post((struct hal_send){2,
                           IBV_WR_RDMA_READ,
                           IBV_SEND_SIGNALED,
                           {offset + 10000, 9000, window.lkey},
                           .rkey = window.rkey,
                           offset + 100});
    assert_int_equal(expect(0, 2, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
    assert_memory_equal(rig.memory + HALF + offset + 100, rig.memory, 9000);
    assert_memory_equal(rig.memory + HALF + offset + 10000, rig.memory, 9000);
    hal_region_deregister(port.hca, &window);
}

static void a_write_past_the_region_fails_and_flushes_the_rest(void **state)
{
    struct hal_send beyond = write_of(1, 8);

    beyond.remote_address += HALF - 4;
    post(beyond);
    expect(0, 1, IBV_WC_REM_ACCESS_ERR);
    post(write_of(2, 8));
    expect(0, 2, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(rig.memory[2 * HALF - 1], 0);
}

static void a_full_queue_refuses(void **state)
{
    unsigned posted = 0;
    int result;

    while (!(result = hal_qp_post_receive(rig.qps[1], posted, buffer_at(HALF, 8))))
        assert_true(++posted < 1000);
    assert_int_equal(result, -ENOMEM);
    assert_true(posted >= DEPTH);
}

static void a_slow_receiver_is_waited_for(void **state)
{
    struct ibv_wc completion;

    post((struct hal_send){1, IBV_WR_SEND, IBV_SEND_SIGNALED, buffer_at(0, 8)});
    hal_sleep(30000000);
    assert_int_equal(hal_cq_poll(rig.cqs[0], 1, &completion), 0);
    post_receive(2, 8);
    expect(1, 2, IBV_WC_SUCCESS);
    expect(0, 1, IBV_WC_SUCCESS);
}

static void a_peer_that_is_gone_exceeds_the_retries(void **state)
{
    hal_qp_destroy(rig.qps[1]);
    rig.qps[1] = nullptr;
    assert_int_equal(hal_cq_arm(rig.cqs[0]), 0);
    post(write_of(1, 8));
    assert_true(is_readable(hal_cq_fd(rig.cqs[0]), PATIENCE_MS));
    expect(0, 1, IBV_WC_RETRY_EXC_ERR);
}

static void breaking_a_qp_flushes_its_receives(void **state)
{
    post_receive(1, 8);
    assert_int_equal(hal_qp_break(rig.qps[1]), 0);
    expect(1, 1, IBV_WC_WR_FLUSH_ERR);
}

static void the_descriptor_is_readable_from_a_completion_until_the_next_arming(void **state)
{
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(hal_cq_arm(rig.cqs[0]), 0);
        assert_false(is_readable(hal_cq_fd(rig.cqs[0]), 0));
        post(write_of(i, 8));
        assert_true(is_readable(hal_cq_fd(rig.cqs[0]), PATIENCE_MS));
        expect(0, i, IBV_WC_SUCCESS);
    }
}

static void a_shared_queue_gives_its_buffers_in_order(void **state)
{
    for (unsigned i = 0; i < DEPTH; i++)
        assert_int_equal(hal_srq_post(rig.srq, i, buffer_at(HALF + 16 * i, 16)), 0);
    for (unsigned i = 0; i < DEPTH; i++) {
        post((struct hal_send){i, IBV_WR_SEND, 0, buffer_at(16 * (size_t)i, 16)});
        assert_int_equal(expect(1, i, IBV_WC_SUCCESS).qp_num, hal_qp_number(rig.qps[1]));
    }
    assert_memory_equal(rig.memory + HALF, rig.memory, 16 * (size_t)DEPTH);
}

#define ON_RIG(test) cmocka_unit_test_setup_teardown(test, build_rig, remove_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_adapter_describes_itself),
        cmocka_unit_test(adapters_open_by_name),
        ON_RIG(sends_of_each_size_arrive_with_their_immediates),
        ON_RIG(inline_data_is_taken_at_once_and_needs_no_key),
        ON_RIG(only_signalled_requests_complete),
        ON_RIG(writes_and_reads_go_by_io_addresses),
        ON_RIG(a_write_past_the_region_fails_and_flushes_the_rest),
        ON_RIG(a_full_queue_refuses),
        ON_RIG(a_slow_receiver_is_waited_for),
        ON_RIG(a_peer_that_is_gone_exceeds_the_retries),
        ON_RIG(breaking_a_qp_flushes_its_receives),
        ON_RIG(the_descriptor_is_readable_from_a_completion_until_the_next_arming),
        cmocka_unit_test_setup_teardown(a_shared_queue_gives_its_buffers_in_order, build_rig_with_srq,
                                        remove_rig),
    };

    return cmocka_run_group_tests(tests, open_test_port, close_test_port);
}
