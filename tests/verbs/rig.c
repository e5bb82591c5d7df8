#include "tests/verbs/rig.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
    PATIENCE_MS = 30000,
    QUIET_MS = 20
};

void side_open(struct side *side, int adapter)
{
    int count;
    struct ibv_device **devices = ibv_get_device_list(&count);
    struct ibv_port_attr port;

    assert_true(count > adapter);
    *side = (struct side){.context = ibv_open_device(devices[adapter])};
    ibv_free_device_list(devices);
    assert_non_null(side->context);
    assert_int_equal(ibv_query_port(side->context, 1, &port), 0);
    side->roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    side->channel = ibv_create_comp_channel(side->context);
    side->pd = ibv_alloc_pd(side->context);
    side->cq = ibv_create_cq(side->context, 4 * DEPTH, side, side->channel, 0);
    side->buffer = mmap(nullptr, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    side->mr = ibv_reg_mr(side->pd, side->buffer, BUFFER_BYTES, ALL_ACCESS);
    assert_true(side->channel && side->cq && side->mr);
    side->attr = (struct ibv_qp_attr){
        .port_num = 1,
        .qkey = QKEY,
        .qp_access_flags = ALL_REMOTE,
        .path_mtu = IBV_MTU_1024,
        /* Close to where PSNs wrap. */
        .sq_psn = 0xfffff0,
        .rq_psn = 0xfffff0,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .min_rnr_timer = 12,
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
    };
}

void side_close(struct side *side)
{
    assert_false(side->qp && ibv_destroy_qp(side->qp));
    assert_false(side->ah && ibv_destroy_ah(side->ah));
    assert_false(side->srq && ibv_destroy_srq(side->srq));
    assert_false(side->mr && ibv_dereg_mr(side->mr));
    assert_false(side->cq && ibv_destroy_cq(side->cq));
    assert_int_equal(ibv_destroy_comp_channel(side->channel), 0);
    assert_int_equal(ibv_dealloc_pd(side->pd), 0);
    assert_int_equal(ibv_close_device(side->context), 0);
    munmap(side->buffer, BUFFER_BYTES);
}

struct ibv_qp_init_attr_ex side_qp_attr(const struct side *side, enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr_ex){.send_cq = side->cq,
                                        .recv_cq = side->cq,
                                        .srq = side->srq,
                                        .cap = {DEPTH, DEPTH, 4, 4, 128},
                                        .qp_type = type,
                                        .comp_mask = IBV_QP_INIT_ATTR_PD,
                                        .pd = side->pd};
}

void side_make_qp(struct side *side, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr_ex attr = side_qp_attr(side, type);

    side->qp = ibv_create_qp_ex(side->context, &attr);
    assert_non_null(side->qp);
}

void side_make_srq(struct side *side)
{
    side->srq = ibv_create_srq(side->pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 4}});
    assert_non_null(side->srq);
}

struct card side_card(const struct side *side)
{
    struct card card = {.address = (uintptr_t)side->buffer, .qpn = side->qp->qp_num, .rkey = side->mr->rkey};
    struct ibv_port_attr port;

    assert_int_equal(ibv_query_port(side->context, side->attr.port_num, &port), 0);
    assert_int_equal(ibv_query_gid(side->context, side->attr.port_num, side->roce, &card.gid), 0);
    card.lid = port.lid;
    return card;
}

struct ibv_ah_attr side_address(const struct side *side, const struct card *peer)
{
    return (struct ibv_ah_attr){.grh = {.dgid = peer->gid, .sgid_index = side->roce, .hop_limit = 1},
                                .dlid = peer->lid,
                                .is_global = !peer->lid,
                                .port_num = side->attr.port_num};
}

int side_step(struct side *side, enum ibv_qp_state state)
{
    bool datagram = side->qp->qp_type == IBV_QPT_UD, reliable = side->qp->qp_type == IBV_QPT_RC;
    int mask = IBV_QP_STATE;

    side->attr.qp_state = state;
    side->attr.dest_qp_num = side->peer.qpn;
    side->attr.ah_attr = side_address(side, &side->peer);
    if (state == IBV_QPS_INIT)
        mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (state == IBV_QPS_RTR && !datagram)
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    if (state == IBV_QPS_RTS)
        mask |=
            IBV_QP_SQ_PSN |
            (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
    return ibv_modify_qp(side->qp, &side->attr, mask);
}

void side_connect(struct side *side, struct card peer)
{
    side->peer = peer;
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
        assert_int_equal(side_step(side, state), 0);
    if (side->qp->qp_type == IBV_QPT_UD && !side->ah) {
        side->ah = ibv_create_ah(side->pd, &side->attr.ah_attr);
        assert_non_null(side->ah);
    }
}

void hoard_take(struct hoard *hoard, const struct side *side)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(side->context, &device), 0);
    hoard->count = 0;
    for (int depth = device.max_cqe; depth; depth /= 2)
        while ((hoard->cqs[hoard->count] = ibv_create_cq(side->context, depth, nullptr, nullptr, 0)))
            assert_true((size_t)++hoard->count < sizeof(hoard->cqs) / sizeof(hoard->cqs[0]));
    assert_int_equal(errno, ENOMEM);
}

void hoard_release(struct hoard *hoard)
{
    while (hoard->count)
        assert_int_equal(ibv_destroy_cq(hoard->cqs[--hoard->count]), 0);
}

void rig_connect(struct rig *rig, enum ibv_qp_type type)
{
    if (!rig->a.qp)
        side_make_qp(&rig->a, type);
    if (!rig->b.qp)
        side_make_qp(&rig->b, type);
    side_connect(&rig->a, side_card(&rig->b));
    side_connect(&rig->b, side_card(&rig->a));
}

int rig_set_up(void **state)
{
    struct rig *rig = *state = malloc(sizeof(*rig));

    side_open(&rig->a, 0);
    side_open(&rig->b, 1);
    fill(rig->a.buffer, BUFFER_BYTES, 1);
    return 0;
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;

    side_close(&rig->a);
    side_close(&rig->b);
    free(rig);
    return 0;
}

struct ibv_sge sge_of(const struct side *side, size_t offset, size_t bytes)
{
    return (struct ibv_sge){(uintptr_t)side->buffer + offset, (uint32_t)bytes, side->mr->lkey};
}

struct ibv_send_wr request_of(const struct side *side, enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
    struct ibv_send_wr wr = {.wr_id = opcode,
                             .sg_list = sge,
                             .num_sge = sge != nullptr,
                             .opcode = opcode,
                             .send_flags = IBV_SEND_SIGNALED};

    if (side->qp->qp_type == IBV_QPT_UD) {
        wr.wr.ud.ah = side->ah;
        wr.wr.ud.remote_qpn = side->peer.qpn;
        wr.wr.ud.remote_qkey = QKEY;
    } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        wr.wr.atomic.remote_addr = side->peer.address;
        wr.wr.atomic.rkey = side->peer.rkey;
        wr.wr.atomic.compare_add = 1;
    } else {
        wr.wr.rdma.remote_addr = side->peer.address;
        wr.wr.rdma.rkey = side->peer.rkey;
    }
    return wr;
}

int try_post(const struct side *side, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;

    return ibv_post_send(side->qp, wr, &bad);
}

void post(const struct side *side, struct ibv_send_wr *wr)
{
    assert_int_equal(try_post(side, wr), 0);
}

void post_plain(const struct side *side, enum ibv_wr_opcode opcode, size_t bytes)
{
    struct ibv_sge sge = sge_of(side, 0, bytes);
    struct ibv_send_wr wr = request_of(side, opcode, &sge);

    post(side, &wr);
}

int try_receive(const struct side *side, uint64_t id, struct ibv_sge *sges, int count)
{
    struct ibv_recv_wr wr = {.wr_id = id, .sg_list = sges, .num_sge = count}, *bad;

    return side->srq ? ibv_post_srq_recv(side->srq, &wr, &bad) : ibv_post_recv(side->qp, &wr, &bad);
}

void post_receive(const struct side *side, uint64_t id, size_t offset, size_t bytes)
{
    struct ibv_sge sge = sge_of(side, offset, bytes);

    assert_int_equal(try_receive(side, id, &sge, 1), 0);
}

double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int poll_for(const struct side *side, int timeout_ms, struct ibv_wc *wc)
{
    int count = 0;

    for (double start_s = now_s(); !count && now_s() - start_s < timeout_ms / 1e3;)
        count = ibv_poll_cq(side->cq, 1, wc);
    return count;
}

struct ibv_wc next_completion(const struct side *side)
{
    struct ibv_wc wc = {};

    assert_int_equal(poll_for(side, PATIENCE_MS, &wc), 1);
    return wc;
}

struct ibv_wc expect_completion(const struct side *side, enum ibv_wc_status status)
{
    struct ibv_wc wc = next_completion(side);

    assert_int_equal(wc.status, status);
    return wc;
}

void expect_no_completion(const struct side *side)
{
    assert_int_equal(poll_for(side, QUIET_MS, &(struct ibv_wc){}), 0);
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, timeout_ms) == 1;
}

struct ibv_async_event expect_event(const struct side *side, enum ibv_event_type type)
{
    struct ibv_async_event event;

    assert_true(is_readable(side->context->async_fd, PATIENCE_MS));
    assert_int_equal(ibv_get_async_event(side->context, &event), 0);
    ibv_ack_async_event(&event);
    assert_int_equal(event.event_type, type);
    return event;
}

enum ibv_qp_state state_of(const struct side *side)
{
    struct ibv_qp_attr attr;

    assert_int_equal(ibv_query_qp(side->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){}), 0);
    return attr.qp_state;
}

void set_state(const struct side *side, enum ibv_qp_state state)
{
    assert_int_equal(ibv_modify_qp(side->qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE), 0);
}

void fill(uint8_t *bytes, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)((i * 2654435761U >> 13) + seed) | 1;
}

void expect_zeroes(const uint8_t *bytes, size_t count)
{
    assert_int_equal(bytes[0], 0);
    assert_int_equal(memcmp(bytes, bytes + 1, count - 1), 0);
}
