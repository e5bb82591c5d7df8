/*
 * An InfiniBand or RoCE adapter: ports, memory, completion queues and reliable connections. Enumerations,
 * completions and QP attributes are those of <infiniband/verbs.h>; only its types are used. An adapter and
 * its objects belong to one thread at a time, and each object must go before what it was made from.
 */
#pragma once

#include <infiniband/verbs.h>

enum {
    HAL_HCA_NAME_BYTES = 64,
    HAL_HOST_NAME_BYTES = 256,
    HAL_INLINE_BYTES = 64, /* What any QP takes with IBV_SEND_INLINE. */
    HAL_GID_BYTES = 16,
};

struct hal_hca;
struct hal_cq;
struct hal_srq;
struct hal_qp;

struct hal_hca_info {
    char name[HAL_HCA_NAME_BYTES];
    uint64_t guid;
    unsigned port_count;
};

struct hal_port_info {
    enum ibv_port_state state;
    enum ibv_mtu mtu;
    bool is_roce;
    uint16_t lid, sm_lid;
    uint8_t lmc, sm_sl;
    unsigned gid_count;
};

struct hal_region {
    uint32_t lkey, rkey;
    uintptr_t handle; /* The back end's. */
};

struct hal_buffer {
    uint64_t address; /* The region's I/O address; with IBV_SEND_INLINE, a pointer. */
    uint32_t bytes, lkey;
};

struct hal_send {
    uint64_t id;
    enum ibv_wr_opcode opcode; /* A send or a write, with or without an immediate, or a read. */
    unsigned flags;
    struct hal_buffer buffer;
    uint32_t immediate; /* Host byte order here, network byte order in the completion. */
    uint32_t rkey;
    uint64_t remote_address;
};

struct hal_qp_spec {
    struct hal_cq *cq;
    struct hal_srq *srq; /* Or nullptr. */
    uint32_t send_depth, receive_depth;
    unsigned port;
};

/* On InfiniBand a LID. On RoCE a GID, and the index of ours that goes with it. */
struct hal_address {
    uint16_t lid;
    bool has_gid;
    uint8_t gid_index, gid[HAL_GID_BYTES];
};

struct hal_connection {
    struct hal_address address;
    unsigned port;
    enum ibv_mtu mtu;
    uint32_t remote_qpn, remote_psn, local_psn;
};

void hal_host_name(char name[HAL_HOST_NAME_BYTES]);

/* Units count from 0. -ENODEV past the last. */
int hal_hca_open(unsigned unit, struct hal_hca **hca);
void hal_hca_close(struct hal_hca *hca);
const struct hal_hca_info *hal_hca_info(const struct hal_hca *hca);

/* Ports count from 1. */
int hal_hca_query_port(struct hal_hca *hca, unsigned port, struct hal_port_info *info);
/* -ENODATA for an entry that is empty, or of RoCE version 1. */
int hal_hca_query_gid(struct hal_hca *hca, unsigned port, unsigned index, uint8_t gid[HAL_GID_BYTES]);

/*
 * Opens the adapter `name` and yields its port `*port`. With nullptr or 0 for either, it takes the first port
 * that is active, or else the first with a link, or else the first. -ENODEV if there is none.
 */
int hal_hca_open_port(const char *name, unsigned *port, struct hal_hca **hca);

/* Work requests name the first byte `io_address`, which has the same offset in its page as `start`. */
int hal_region_register(struct hal_hca *hca, void *start, size_t bytes, uint64_t io_address, unsigned access,
                        struct hal_region *region);
void hal_region_deregister(struct hal_hca *hca, const struct hal_region *region);

int hal_cq_create(struct hal_hca *hca, unsigned depth, struct hal_cq **cq);
void hal_cq_destroy(struct hal_cq *cq);
/* Returns how many it took. A loop on it needs no hal_idle(). */
int hal_cq_poll(struct hal_cq *cq, int count, struct ibv_wc *completions);
/* Makes the descriptor unreadable until the next completion. Poll afterwards, for those that came before. */
int hal_cq_arm(struct hal_cq *cq);
int hal_cq_fd(const struct hal_cq *cq);

int hal_srq_create(struct hal_hca *hca, unsigned depth, struct hal_srq **srq);
void hal_srq_destroy(struct hal_srq *srq);
int hal_srq_post(struct hal_srq *srq, uint64_t id, struct hal_buffer buffer);

/* A reliable QP in the state INIT, which takes receives already. Only sends that ask for it complete. */
int hal_qp_create(struct hal_hca *hca, const struct hal_qp_spec *spec, struct hal_qp **qp);
void hal_qp_destroy(struct hal_qp *qp);
uint32_t hal_qp_number(const struct hal_qp *qp);
/* It then waits for a slow receiver for ever, and for a silent one for about half a second. */
int hal_qp_connect(struct hal_qp *qp, const struct hal_connection *connection);
/* Takes it to the error state, which flushes its requests. */
int hal_qp_break(struct hal_qp *qp);

/* -ENOMEM if the queue is full. */
int hal_qp_post_send(struct hal_qp *qp, const struct hal_send *send);
int hal_qp_post_receive(struct hal_qp *qp, uint64_t id, struct hal_buffer buffer);
