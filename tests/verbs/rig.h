/* Two connected queue pairs on two adapters, through nothing but libibverbs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

enum {
    BUFFER_BYTES = 1 << 20,
    DEPTH = 64,
    QKEY = 0x11112222,
    GRH_BYTES = 40,
    ALL_REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | ALL_REMOTE | IBV_ACCESS_MW_BIND,
};

/* What a peer needs to know. */
struct card {
    union ibv_gid gid;
    uint64_t address;
    uint32_t qpn, rkey;
    uint64_t lid; /* Wide, so that the struct has no padding to send. */
};

struct side {
    struct ibv_context *context;
    struct ibv_comp_channel *channel;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_ah *ah;
    struct ibv_mr *mr;
    uint8_t *buffer;
    bool roce;
    struct card peer;
    /* What side_connect applies. Tests change it first. */
    struct ibv_qp_attr attr;
};

struct rig {
    struct side a, b;
};

/* Everything but the QP. */
void side_open(struct side *side, int adapter);
void side_close(struct side *side);
void side_make_qp(struct side *side, enum ibv_qp_type type);
void side_make_srq(struct side *side);
struct ibv_qp_init_attr_ex side_qp_attr(const struct side *side, enum ibv_qp_type type);
struct card side_card(const struct side *side);
struct ibv_ah_attr side_address(const struct side *side, const struct card *peer);
/* One step of Reset, Init, RTR, RTS. */
int side_step(struct side *side, enum ibv_qp_state state);
void side_connect(struct side *side, struct card peer);

/* CQs that take all of the fabric's shared memory that CQs can. */
struct hoard {
    struct ibv_cq *cqs[200];
    int count;
};

void hoard_take(struct hoard *hoard, const struct side *side);
void hoard_release(struct hoard *hoard);

/* Makes the QPs that are not there yet. */
void rig_connect(struct rig *rig, enum ibv_qp_type type);
int rig_set_up(void **state);
int rig_tear_down(void **state);

struct ibv_sge sge_of(const struct side *side, size_t offset, size_t bytes);

/* A signalled request for the start of both buffers. It holds `sge`, and its id is its opcode. */
struct ibv_send_wr request_of(const struct side *side, enum ibv_wr_opcode opcode, struct ibv_sge *sge);
int try_post(const struct side *side, struct ibv_send_wr *wr);
void post(const struct side *side, struct ibv_send_wr *wr);
void post_plain(const struct side *side, enum ibv_wr_opcode opcode, size_t bytes);
int try_receive(const struct side *side, uint64_t id, struct ibv_sge *sges, int count);
void post_receive(const struct side *side, uint64_t id, size_t offset, size_t bytes);

/* Each waits, and fails the test if nothing comes. */
struct ibv_wc next_completion(const struct side *side);
struct ibv_wc expect_completion(const struct side *side, enum ibv_wc_status status);
struct ibv_async_event expect_event(const struct side *side, enum ibv_event_type type);
void expect_no_completion(const struct side *side);
bool is_readable(int fd, int timeout_ms);

enum ibv_qp_state state_of(const struct side *side);
void set_state(const struct side *side, enum ibv_qp_state state);
void fill(uint8_t *bytes, size_t count, unsigned seed);
void expect_zeroes(const uint8_t *bytes, size_t count);
double now_s(void);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

int run_transfer_tests(void);
int run_error_tests(void);
int run_queue_tests(void);
int run_state_tests(void);
int run_memory_tests(void);
int run_process_tests(void);
