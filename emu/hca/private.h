/* The server's own side of the HCA's objects. */
#pragma once

#include "emu/hca/hca.h"
#include "emu/hca/shared/calls.h"
#include "emu/hca/shared/cq_ring.h"
#include "emu/hca/shared/transport.h"
#include "emu/hca/slots.h"
#include "emu/server/service.h"

/* Comes first in each object. */
struct object {
    struct hca_context *context;
    struct process *process; /* That made it, or nullptr. A PD's regions and QPs use that one's memory. */
    uint32_t handle;
    uint32_t users; /* Objects that stand on this one, which keep it from being destroyed. */
    GList link;     /* In its context. */
    uint64_t user_handle;
    uint32_t async_events;
};

struct hca_context {
    struct hca *hca;
    struct process *caller; /* Only during a call. */
    uint32_t id, node;
    pid_t first_pid; /* Of its first caller. */
    int events;      /* The pipe, or -1. */
    GQueue objects[OBJECT_KINDS];
    GQueue destroyed_ahs;          /* Their slots, which queued datagrams may still name. */
    unsigned destroyed_ahs_in_use; /* At the last look. */
    GList link;
};

struct hca {
    struct emu *emu;
    struct executor executor;
    struct hca_tables tables;
    struct slots qps, cqs, srqs, keys, ahs, pds;
    GQueue contexts;
    uint32_t last_context_id;
    GHashTable *channels; /* By id. */
    GHashTable *multicast_groups;
    struct guards *guards;
    struct service service;
    struct peer peer; /* The one that the server's executor is using. */
    GQueue watched_cqs;
    struct timer watch_timer;
    GQueue traced_paths;          /* Those that traffic may have been counted on. */
    struct port_sender **senders; /* By port, made on first use. */
    struct endpoint endpoint;
    struct arriving_train {
        struct packet *first, *last;
        uint32_t port, packets;
        struct timer timer;
    } arriving;
    struct fabric_observer observer;
};

static inline uint32_t object_process(const struct object *object)
{
    return object->process ? object->process->id : PROCESS_NONE;
}

/* hca.c */

/* Returns a zeroed object with a handle, or nullptr if the table is full. */
void *object_new(struct hca_context *context, enum object_kind kind, size_t bytes);
void *object_find(struct hca_context *context, enum object_kind kind, uint32_t handle);
/* Withdraws its unread events and frees its handle (an AH's only later), but not its memory. `events` may be
 * nullptr. */
void object_remove(struct object *object, enum object_kind kind, struct events_read *events);
/* An asynchronous event about it. `subject` is such as "QP 0x12", and `cause` may be nullptr. */
void object_raise(struct object *object, enum ibv_event_type type, const char *subject, const char *cause);
/* The provider maps a ring, so each has pages of its own. */
bool ring_alloc(struct hca *hca, struct ring *ring);
void ring_free(struct hca *hca, const struct ring *ring);
uint32_t context_host(const struct hca_context *context);
const char *context_name(const struct hca_context *context);

/* guards.c: their places, and the executors that lock them. */

struct hca_cq;

struct guards *guards_new(struct hca *hca);
void guards_free(struct guards *guards);
/* `cq` is the CQ that it belongs to, or nullptr. */
void guard_create(struct hca *hca, guard_ref *ref, size_t state_bytes, struct hca_cq *cq);
void guard_destroy(struct hca *hca, guard_ref *ref);
/* Frees the guard at this place from whoever holds it. */
void guard_evict_holder(struct hca *hca, uint32_t place);
/* Ends every transaction that may touch this process's memory. */
void guards_quiesce(struct hca *hca, uint32_t process);

struct guest_executor;
struct guest_executor *guest_executor_new(struct hca *hca, uint32_t process, pid_t tid,
                                          struct join_reply *reply);
/* It has noticed its eviction, or is gone. Either way it stores nothing more to the old places. */
void guest_executor_resume(struct hca *hca, struct guest_executor *executor);
void guest_executor_free(struct hca *hca, struct guest_executor *executor);
/* Evicts it if it is still writing an event for the transaction seen last time, which *serial remembers. */
void guest_executor_check_notifier(struct hca *hca, uint32_t id, uint32_t *serial);

/* executor.c */

void executor_init(struct hca *hca);

/* cq.c */

struct hca_cq {
    struct object object;
    struct cq *shared; /* nullptr once it is destroyed. */
    struct hca *hca;
    struct hca_channel *channel;
    struct timer *wake;
    bool failed;
    bool stranded; /* It failed in cq_shut_out_producer. */
    /* Evicted executors may still use the rings that it had before. */
    unsigned stale_holders;
    GArray *old_rings;
    /* cq_watch.c */
    GList watch_link;
    struct timer check_timer;
    uint64_t seen_tail, staging_resumes_ns;
    uint32_t quiet_ticks, notifier_serial;
};

/* Moves the ring away from an evicted holder of `producer`. With no room for that, the CQ fails. */
void cq_shut_out_producer(struct hca_cq *cq, struct cq_producer *producer);
void cq_drop_stale_holder(struct hca_cq *cq);
/* Removes a QP's completions, and returns the receive slots that polling them would have freed. */
uint32_t cq_purge(struct hca_cq *cq, uint32_t qpn);
void cq_notify(struct hca_cq *cq);
/* Writes the events that an executor owed the channel when it was evicted. */
void cq_repair_events(struct hca_cq *cq);
int channel_writer(struct hca *hca, uint32_t id);

/* cq_watch.c */

void cq_watch(struct hca_cq *cq);
void cq_unwatch(struct hca_cq *cq);
/* Places the staged bytes in all of its CQs. */
void cqs_drain(struct hca_context *context);

/* regions.c. Each returns false, with the reason, if the request is not allowed. */

struct hca_qp;

bool window_bind(struct hca_qp *qp, const struct send_wqe *wqe, struct refusal *refusal);
bool window_invalidate(struct hca_qp *qp, uint32_t rkey, struct refusal *refusal);

/* path.c */

/* The server's side of a struct route. */
struct traced_path {
    uint64_t epoch; /* As in the route, but also set if it is not clean. */
    uint32_t *hops;
    unsigned hop_count;
    struct traffic counted;
    struct traffic (*total)(const struct traced_path *path);
    GList link;
};

int address_from_attr(const struct hca_context *context, const struct ibv_ah_attr *attr,
                      struct address *address);
/* Traces it again if the fabric has changed. Returns whether it is clean. */
bool path_refresh(struct hca *hca, struct traced_path *path, struct address *address,
                  const struct headers *headers);
/* Adds what it has carried to the ports' counters, and leaves the route unclean. */
void path_forget(struct hca *hca, struct traced_path *path, struct route *route);
void paths_settle(struct hca *hca);
/* For a UD request: refreshes its address handle's route. */
bool ah_refresh(struct hca_qp *qp, uint32_t handle);
/* Frees the slots of destroyed address handles that no queued request names. */
void ahs_offer_slots(struct hca_context *context);

/* memlock.c */

uint64_t pinned_pages_bytes(uint64_t address, uint64_t bytes);
uint64_t pinned_ring_bytes(const struct ring *ring);
uint64_t pinned_cq_bytes(uint32_t depth);
/* Whether the context's caller may lock that much more. `what` is such as "region". */
bool may_pin(const struct hca_context *asker, uint64_t bytes, const char *what);

/* srq.c */

void srq_reach_limit(struct hca *hca, uint32_t slot);

/* multicast.c */

GHashTable *multicast_groups_new(void);
/* The QPs attached on this adapter, or nullptr. */
GPtrArray *multicast_members(struct hca *hca, uint32_t node, const uint8_t gid[16]);
void multicast_detach_all(struct hca_qp *qp);
