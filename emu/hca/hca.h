/*
 * The host channel adapter: its objects and their verbs. It leaves out XRC, RD, raw packet QPs and
 * end-to-end credits.
 *
 * Functions that can fail return 0 or a negative errno. An object is named by its handle, which only its own
 * context can use. For the data path, see emu/hca/shared/transport.h.
 */
#pragma once

#include "emu/hca/shared/objects.h"
#include "emu/server/emu.h"

enum {
    HCA_MAX_CQE = (1 << 22) - 1,
    HCA_MAX_PDS = 1 << 20,
    HCA_MAX_RD_ATOMIC = 16,
    HCA_MAX_MULTICAST_GROUPS = 8192,
    HCA_MAX_MULTICAST_QPS = 240,
};

struct hca;
struct hca_context;
struct hca_channel;
struct process;

struct hca *hca_new(struct emu *emu);
void hca_free(struct hca *hca);
const struct hca_tables *hca_get_tables(const struct hca *hca);

struct hca_context *hca_open(struct hca *hca, uint32_t node);
/* Who makes the next call: the opener, or a child of it. Without one, as in built-in traffic, packets carry
 * no bytes. */
void hca_set_caller(struct hca_context *context, struct process *process);
/* Destroys all that is left in it. */
void hca_close(struct hca_context *context);
/* What its QPs and CQs carry as their `context`. */
uint32_t hca_context_id(const struct hca_context *context);
/* The fabric's index of the adapter's port, or IB_NONE. */
uint32_t hca_port(const struct hca_context *context, unsigned number);

/* Each returns the caller's descriptor. This one yields struct ib_uverbs_async_event_desc. */
int hca_open_events(struct hca_context *context);
/* This one yields struct cq_token. Its CQs keep the channel alive after it is closed. */
int hca_open_channel(struct hca *hca, uint32_t id, struct hca_channel **channel);
void hca_close_channel(struct hca_channel *channel);

int hca_alloc_pd(struct hca_context *context, uint32_t *pd);
int hca_dealloc_pd(struct hca_context *context, uint32_t pd);

struct region_spec {
    uint32_t pd, access;
    uint64_t address, bytes, iova;
};

/* A key's handle is its slot: key >> KEY_TAG_BITS, modulo KEY_SLOTS. */
int hca_register(struct hca_context *context, const struct region_spec *spec, uint32_t *key);
int hca_deregister(struct hca_context *context, uint32_t handle);
int hca_alloc_window(struct hca_context *context, uint32_t pd, enum ibv_mw_type type, uint32_t *key);
int hca_dealloc_window(struct hca_context *context, uint32_t handle);

int hca_create_ah(struct hca_context *context, uint32_t pd, const struct ibv_ah_attr *attr, uint32_t *handle);
int hca_destroy_ah(struct hca_context *context, uint32_t handle);

/* The events that the program has read. It must acknowledge them before the object is gone. */
struct events_read {
    uint32_t completion, async;
};

struct cq_spec {
    uint32_t depth;
    bool ignores_overrun;
    struct hca_channel *channel; /* Or nullptr. */
    uint64_t user_handle;
};

int hca_create_cq(struct hca_context *context, const struct cq_spec *spec, uint32_t *handle);
int hca_resize_cq(struct hca_context *context, uint32_t handle, uint32_t depth);
int hca_destroy_cq(struct hca_context *context, uint32_t handle, struct events_read *events);

int hca_create_srq(struct hca_context *context, uint32_t pd, const struct ibv_srq_attr *attr,
                   uint64_t user_handle, uint32_t *handle);
int hca_modify_srq(struct hca_context *context, uint32_t handle, const struct ibv_srq_attr *attr,
                   unsigned mask);
int hca_query_srq(struct hca_context *context, uint32_t handle, struct ibv_srq_attr *attr);
int hca_destroy_srq(struct hca_context *context, uint32_t handle, struct events_read *events);

struct qp_spec {
    enum ibv_qp_type type;
    uint32_t pd, send_cq, receive_cq;
    uint32_t srq; /* Or 0. */
    struct ibv_qp_cap cap;
    bool signal_all;
    uint64_t user_handle;
};

/* A QP's handle is its slot in the table, where its number and rings are. */
int hca_create_qp(struct hca_context *context, const struct qp_spec *spec, uint32_t *handle);
int hca_modify_qp(struct hca_context *context, uint32_t handle, const struct ibv_qp_attr *attr,
                  unsigned mask);
int hca_query_qp(struct hca_context *context, uint32_t handle, struct ibv_qp_attr *attr);
int hca_destroy_qp(struct hca_context *context, uint32_t handle, struct events_read *events);
int hca_attach_multicast(struct hca_context *context, uint32_t handle, const uint8_t gid[16], uint16_t lid);
int hca_detach_multicast(struct hca_context *context, uint32_t handle, const uint8_t gid[16], uint16_t lid);

enum object_kind {
    OBJECT_QP,
    OBJECT_AH,
    OBJECT_WINDOW,
    OBJECT_SRQ,
    OBJECT_CQ,
    OBJECT_REGION,
    OBJECT_PD,
    OBJECT_KINDS
};

struct object_entry {
    struct hca_context *context;
    uint32_t handle, users;
    pid_t pid; /* Of its maker, or 0 for built-in traffic. */
};

/* Each returns a struct object_entry for all such on the adapter. A context's handle is its id. */
GArray *hca_list_objects(const struct hca *hca, uint32_t node, enum object_kind kind);
GArray *hca_list_contexts(const struct hca *hca, uint32_t node);

struct qp_census {
    uint32_t all, failed;
};

/* Adds each QP to its port's entry. */
void hca_count_qps(const struct hca *hca, struct qp_census *by_port);

/* For built-in traffic, which posts with ring_post_send and ring_post_receive. */
void hca_ring_doorbell(struct hca *hca, uint32_t qpn);
unsigned hca_poll_cq(struct hca *hca, uint32_t handle, unsigned count, struct ibv_wc *wcs);
/* The timer is started, with no delay, whenever the CQ gets a completion. It must outlive the CQ. */
void hca_wake_on_completion(struct hca *hca, uint32_t handle, struct timer *timer);
