/* Data arrives whole, in the right place, with the right completion. */
#include "fabric/base/rng.h"
#include "tests/verbs/rig.h"

#include <endian.h>

/* Either side of the MTU, of the largest staged message, and of the acknowledgement interval. */
static const size_t sizes[] = {0, 1, 8, 9, 1023, 1024, 1025, 8192, 8193, 32768, 32769, BUFFER_BYTES - 1};

static void expect_arrival(struct rig *rig, size_t bytes)
{
    assert_int_equal(memcmp(rig->a.buffer, rig->b.buffer, bytes), 0);
    assert_int_equal(rig->b.buffer[bytes], 0);
    memset(rig->b.buffer, 0, bytes);
}

static void push_every_size(struct rig *rig, enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
    bool writes = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

    rig_connect(rig, type);
    for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
        struct ibv_sge sge = sge_of(&rig->a, 0, sizes[i]);
        struct ibv_send_wr wr = request_of(&rig->a, opcode, &sge);

        wr.imm_data = htobe32(0x01020300 + i);
        post_receive(&rig->b, i, 0, writes ? 0 : sizes[i]);
        post(&rig->a, &wr);
        assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).opcode,
                         writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
        struct ibv_wc wc = expect_completion(&rig->b, IBV_WC_SUCCESS);
        assert_int_equal(wc.wr_id, i);
        assert_int_equal(wc.opcode, writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
        assert_int_equal(wc.byte_len, sizes[i]);
        assert_int_equal(wc.qp_num, rig->b.qp->qp_num);
        assert_int_equal(wc.wc_flags, opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM);
        assert_true(opcode == IBV_WR_SEND || wc.imm_data == wr.imm_data);
        expect_arrival(rig, sizes[i]);
    }
}

static void rc_sends(void **state)
{
    push_every_size(*state, IBV_QPT_RC, IBV_WR_SEND);
}

static void rc_sends_with_immediate_into_an_srq(void **state)
{
    side_make_srq(&((struct rig *)*state)->b);
    push_every_size(*state, IBV_QPT_RC, IBV_WR_SEND_WITH_IMM);
}

static void rc_writes_with_immediate(void **state)
{
    push_every_size(*state, IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM);
}

static void uc_sends(void **state)
{
    push_every_size(*state, IBV_QPT_UC, IBV_WR_SEND);
}

static void uc_writes_with_immediate(void **state)
{
    push_every_size(*state, IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM);
}

static void rc_writes_and_reads(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
        post_plain(&rig->a, IBV_WR_RDMA_WRITE, sizes[i]);
        expect_completion(&rig->a, IBV_WC_SUCCESS);
        expect_arrival(rig, sizes[i]);
        post_plain(&rig->b, IBV_WR_RDMA_READ, sizes[i]);
        struct ibv_wc wc = expect_completion(&rig->b, IBV_WC_SUCCESS);
        assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
        assert_int_equal(wc.byte_len, sizes[i]);
        expect_arrival(rig, sizes[i]);
    }
}

static uint64_t run_atomic(struct side *side, enum ibv_wr_opcode opcode, uint64_t compare_add, uint64_t swap)
{
    struct ibv_sge sge = sge_of(side, 0, 8);
    struct ibv_send_wr wr = request_of(side, opcode, &sge);

    wr.wr.atomic.compare_add = compare_add;
    wr.wr.atomic.swap = swap;
    post(side, &wr);
    assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).opcode,
                     opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
    return *(uint64_t *)side->buffer;
}

static void atomics_return_what_was_there(void **state)
{
    struct rig *rig = *state;
    uint64_t *target = (uint64_t *)rig->b.buffer;

    rig_connect(rig, IBV_QPT_RC);
    *target = UINT32_MAX;
    assert_int_equal(run_atomic(&rig->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), UINT32_MAX);
    assert_int_equal(run_atomic(&rig->a, IBV_WR_ATOMIC_CMP_AND_SWP, 1, 7), 0x100000001);
    assert_int_equal(run_atomic(&rig->a, IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000001, 9), 0x100000001);
    assert_int_equal(*target, 9);
}

/* Cuts `bytes` into four pieces with gaps between them. */
static void scatter(const struct side *side, struct rng *rng, size_t bytes, struct ibv_sge sges[4])
{
    for (int i = 0; i < 4; i++) {
        size_t piece = i == 3 ? bytes : rng_below(rng, bytes + 1);
        sges[i] = sge_of(side, (size_t)i * BUFFER_BYTES / 4 + rng_below(rng, 100), piece);
        bytes -= piece;
    }
}

static void gather(uint8_t *to, const struct ibv_sge sges[4])
{
    for (int i = 0; i < 4; to += sges[i++].length)
        memcpy(to, (void *)sges[i].addr, sges[i].length);
}

static void scatter_lists_of_any_shape_carry_the_same_bytes(void **state)
{
    static uint8_t sent[1 << 16], received[1 << 16];
    struct rig *rig = *state;
    struct rng rng = {7};

    rig_connect(rig, IBV_QPT_RC);
    for (int round = 0; round < 200; round++) {
        size_t bytes = rng_below(&rng, UINT64_C(2) << rng_below(&rng, 16));
        struct ibv_sge from[4], to[4];
        bool reads = round % 2;

        scatter(&rig->a, &rng, bytes, from);
        scatter(&rig->b, &rng, bytes, to);
        struct ibv_send_wr wr =
            request_of(reads ? &rig->b : &rig->a, reads ? IBV_WR_RDMA_READ : IBV_WR_SEND, reads ? to : from);
        wr.num_sge = 4;
        wr.send_flags |= !reads && bytes <= 128 && round % 4 ? IBV_SEND_INLINE : 0;
        if (!reads)
            assert_int_equal(try_receive(&rig->b, 0, to, 4), 0);
        post(reads ? &rig->b : &rig->a, &wr);
        if (!reads)
            expect_completion(&rig->a, IBV_WC_SUCCESS);
        assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).byte_len, bytes);
        gather(sent, from);
        gather(received, to);
        assert_int_equal(memcmp(reads ? rig->a.buffer : sent, received, bytes), 0);
    }
}

static void inline_data_needs_no_key_and_is_taken_at_once(void **state)
{
    struct rig *rig = *state;
    char text[] = "inline";
    struct ibv_sge sge = {(uintptr_t)text, sizeof(text), 0};

    rig_connect(rig, IBV_QPT_RC);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);
    wr.send_flags |= IBV_SEND_INLINE;
    post(&rig->a, &wr);
    text[0] = 'X';
    post_receive(&rig->b, 0, 0, 64);
    expect_completion(&rig->b, IBV_WC_SUCCESS);
    assert_string_equal((char *)rig->b.buffer, "inline");
}

static void a_fence_waits_for_the_read_before_it(void **state)
{
    struct rig *rig = *state;
    enum {
        HALF = BUFFER_BYTES / 2
    };

    rig_connect(rig, IBV_QPT_RC);
    struct ibv_sge sge = sge_of(&rig->b, 0, HALF);
    struct ibv_send_wr read = request_of(&rig->b, IBV_WR_RDMA_READ, &sge),
                       write = request_of(&rig->b, IBV_WR_RDMA_WRITE, &sge);
    read.next = &write;
    write.send_flags |= IBV_SEND_FENCE;
    write.wr.rdma.remote_addr += HALF;
    post(&rig->b, &read);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, IBV_WR_RDMA_READ);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).wr_id, IBV_WR_RDMA_WRITE);
    assert_int_equal(memcmp(rig->a.buffer, rig->a.buffer + HALF, HALF), 0);
}

static void a_read_sees_the_send_before_it_though_nobody_polled(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 0, 0, 64);
    post_plain(&rig->a, IBV_WR_SEND, 64);
    struct ibv_sge sge = sge_of(&rig->a, 4096, 64);
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_RDMA_READ, &sge);
    post(&rig->a, &wr);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->a.buffer + 4096, 64);
}

static void a_send_reaches_a_receiver_that_only_spins_on_its_buffer(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 0, 0, 64);
    post_plain(&rig->a, IBV_WR_SEND, 64);
    for (double start_s = now_s(); !((volatile uint8_t *)rig->b.buffer)[63];)
        assert_true(now_s() - start_s < 30);
}

static void a_datagram_names_its_sender(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_UD);
    post_receive(&rig->b, 0, 0, GRH_BYTES + 4096);
    post_plain(&rig->a, IBV_WR_SEND, 4096);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    struct ibv_wc wc = expect_completion(&rig->b, IBV_WC_SUCCESS);
    assert_int_equal(wc.byte_len, GRH_BYTES + 4096);
    assert_int_equal(wc.src_qp, rig->a.qp->qp_num);
    assert_int_equal(wc.slid, rig->b.peer.lid);
    assert_int_equal(wc.wc_flags, rig->b.roce ? IBV_WC_GRH : 0);
    assert_memory_equal(rig->a.buffer, rig->b.buffer + GRH_BYTES, 4096);
}

static void a_global_address_with_no_lid_is_routed_and_can_be_answered(void **state)
{
    struct rig *rig = *state;

    side_make_qp(&rig->a, IBV_QPT_UD);
    side_make_qp(&rig->b, IBV_QPT_UD);
    struct card by_gid = side_card(&rig->b);
    by_gid.lid = 0;
    side_connect(&rig->a, by_gid);
    side_connect(&rig->b, side_card(&rig->a));
    post_receive(&rig->a, 0, 4096, 1024);
    post_receive(&rig->b, 0, 0, 1024);
    post_plain(&rig->a, IBV_WR_SEND, 100);
    struct ibv_wc wc = expect_completion(&rig->b, IBV_WC_SUCCESS);
    assert_int_equal(wc.wc_flags, IBV_WC_GRH);

    assert_int_equal(ibv_destroy_ah(rig->b.ah), 0);
    rig->b.ah = ibv_create_ah_from_wc(rig->b.pd, &wc, (struct ibv_grh *)rig->b.buffer, 1);
    assert_non_null(rig->b.ah);
    post_plain(&rig->b, IBV_WR_SEND, 50);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    assert_int_equal(expect_completion(&rig->a, IBV_WC_SUCCESS).byte_len, GRH_BYTES + 50);
}

static void an_adapters_second_port_carries_traffic(void **state)
{
    struct rig *rig = *state;

    rig->a.attr.port_num = 2;
    push_every_size(rig, IBV_QPT_RC, IBV_WR_SEND);
}

static void a_qp_can_talk_to_itself(void **state)
{
    struct side *side = &((struct rig *)*state)->a;

    side_make_qp(side, IBV_QPT_RC);
    side_connect(side, side_card(side));
    post_receive(side, 0, 4096, 100);
    post_plain(side, IBV_WR_SEND, 100);
    assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
    assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    assert_memory_equal(side->buffer, side->buffer + 4096, 100);
}

static void the_extended_interfaces_post_and_poll(void **state)
{
    struct rig *rig = *state;
    struct ibv_cq_ex *cq = ibv_create_cq_ex(
        rig->b.context, &(struct ibv_cq_init_attr_ex){.cqe = 3, .wc_flags = IBV_WC_STANDARD_FLAGS});
    struct ibv_qp_init_attr_ex attr = side_qp_attr(&rig->a, IBV_QPT_RC);

    assert_int_equal(ibv_destroy_cq(rig->b.cq), 0);
    rig->b.cq = ibv_cq_ex_to_cq(cq);
    attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    rig->a.qp = ibv_create_qp_ex(rig->a.context, &attr);
    rig_connect(rig, IBV_QPT_RC);

    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(rig->a.qp);
    for (unsigned round = 0; round < 10; round++) {
        post_receive(&rig->b, 1, 0, 100);
        post_receive(&rig->b, 2, 100, 100);
        ibv_wr_start(qp);
        qp->wr_flags = 0;
        ibv_wr_send(qp);
        ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){sge_of(&rig->a, 0, 10), sge_of(&rig->a, 10, 30)});
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_send_imm(qp, round);
        ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){{"two ", 4}, {"parts", 6}});
        assert_int_equal(ibv_wr_complete(qp), 0);
        expect_completion(&rig->a, IBV_WC_SUCCESS);

        assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), 0);
        assert_int_equal(cq->wr_id, 1);
        assert_int_equal(ibv_wc_read_byte_len(cq), 40);
        assert_int_equal(ibv_next_poll(cq), 0);
        assert_int_equal(cq->wr_id, 2);
        assert_int_equal(ibv_wc_read_imm_data(cq), round);
        assert_int_equal(ibv_next_poll(cq), ENOENT);
        ibv_end_poll(cq);
        assert_memory_equal(rig->a.buffer, rig->b.buffer, 40);
        assert_string_equal((char *)rig->b.buffer + 100, "two parts");
    }
}

/* Sizes and operations in any mix, many at a time, with receives that come late. */
static void a_mixed_stream_arrives_once_and_in_order(void **state)
{
    enum {
        MESSAGES = 3000,
        SLOT_BYTES = BUFFER_BYTES / DEPTH
    };
    struct rig *rig = *state;
    struct rng sending = {11}, checking = {11};
    unsigned posted = 0, sent = 0, completed = 0, received = 0;
    struct ibv_wc wc;

    rig->b.attr.min_rnr_timer = 1;
    rig_connect(rig, IBV_QPT_RC);
    for (double start_s = now_s(); received < MESSAGES; assert_true(now_s() - start_s < 100)) {
        if (sent < MESSAGES && sent - completed < DEPTH && sent - received < DEPTH) {
            struct ibv_sge sge =
                sge_of(&rig->a, sent, rng_below(&sending, SLOT_BYTES >> rng_below(&sending, 12)));
            struct ibv_send_wr wr =
                request_of(&rig->a, sent % 3 ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM, &sge);
            wr.wr.rdma.remote_addr += (uint64_t)(sent % DEPTH) * SLOT_BYTES;
            wr.imm_data = sent++;
            post(&rig->a, &wr);
        }
        while (posted == received && posted < sent)
            for (int i = 0; i < DEPTH / 2; i++, posted++)
                post_receive(&rig->b, posted, (size_t)(posted % DEPTH) * SLOT_BYTES, SLOT_BYTES);
        if (ibv_poll_cq(rig->a.cq, 1, &wc)) {
            assert_int_equal(wc.status, IBV_WC_SUCCESS);
            completed++;
        }
        if (ibv_poll_cq(rig->b.cq, 1, &wc)) {
            assert_true(wc.status == IBV_WC_SUCCESS && wc.wr_id == received && wc.imm_data == received);
            assert_int_equal(wc.byte_len, rng_below(&checking, SLOT_BYTES >> rng_below(&checking, 12)));
            assert_int_equal(memcmp(rig->a.buffer + received,
                                    rig->b.buffer + (size_t)(received % DEPTH) * SLOT_BYTES, wc.byte_len),
                             0);
            received++;
        }
    }
}

int run_transfer_tests(void)
{
    const struct CMUnitTest transfers[] = {
        RIG_TEST(rc_sends),
        RIG_TEST(rc_sends_with_immediate_into_an_srq),
        RIG_TEST(rc_writes_with_immediate),
        RIG_TEST(uc_sends),
        RIG_TEST(uc_writes_with_immediate),
        RIG_TEST(rc_writes_and_reads),
        RIG_TEST(atomics_return_what_was_there),
        RIG_TEST(scatter_lists_of_any_shape_carry_the_same_bytes),
        RIG_TEST(inline_data_needs_no_key_and_is_taken_at_once),
        RIG_TEST(a_fence_waits_for_the_read_before_it),
        RIG_TEST(a_read_sees_the_send_before_it_though_nobody_polled),
        RIG_TEST(a_send_reaches_a_receiver_that_only_spins_on_its_buffer),
        RIG_TEST(a_datagram_names_its_sender),
        RIG_TEST(a_global_address_with_no_lid_is_routed_and_can_be_answered),
        RIG_TEST(an_adapters_second_port_carries_traffic),
        RIG_TEST(a_qp_can_talk_to_itself),
        RIG_TEST(the_extended_interfaces_post_and_poll),
        RIG_TEST(a_mixed_stream_arrives_once_and_in_order),
    };

    return cmocka_run_group_tests(transfers, nullptr, nullptr);
}
