/* The kernel's client of the subnet administrator: path queries and multicast membership. */
#pragma once

#include "emu/kernel/mad.h"

#include <infiniband/sa.h>
#include <infiniband/umad_sa_mcm.h>

/* PathRecord's component mask. */
enum {
    SA_PATH_SERVICE_ID = 3 << 0,
    SA_PATH_DGID = 1 << 2,
    SA_PATH_SGID = 1 << 3,
    SA_PATH_DLID = 1 << 4,
    SA_PATH_SLID = 1 << 5,
    SA_PATH_FLOW_LABEL = 1 << 8,
    SA_PATH_HOP_LIMIT = 1 << 9,
    SA_PATH_TRAFFIC_CLASS = 1 << 10,
    SA_PATH_REVERSIBLE = 1 << 11,
    SA_PATH_NUMB_PATH = 1 << 12,
    SA_PATH_PKEY = 1 << 13,
    SA_PATH_QOS_CLASS = 1 << 14,
    SA_PATH_SL = 1 << 15,
    SA_PATH_MTU_SELECTOR = 1 << 16,
    SA_PATH_MTU = 1 << 17,
    SA_PATH_RATE_SELECTOR = 1 << 18,
    SA_PATH_RATE = 1 << 19,
    SA_PATH_LIFE_SELECTOR = 1 << 20,
    SA_PATH_LIFE = 1 << 21,
};

/* Caller-owned, and idle when zeroed. */
struct sa_query {
    /* `error` is 0, -ETIMEDOUT, or -EINVAL if the SA refused. `record` is borrowed, and nullptr on error. */
    void (*done)(struct sa_query *query, int error, const void *record);
    struct mad_request request;
};

/*
 * Asks the port's subnet manager for one struct ibv_path_record. Returns 0, or -EAGAIN while the port knows
 * of no manager, and then `done` is not called.
 */
int sa_get_path(struct emu *emu, uint32_t port, const struct ibv_path_record *wanted, uint64_t components,
                uint64_t timeout_ns, struct sa_query *query);
void sa_cancel(struct sa_query *query);

/* One user's membership of a group. The port leaves the group with its last user. Caller-owned. */
struct sa_member {
    /*
     * Called from the clock with the outcome of the join, `error` as for a query. Called again with
     * -ENETRESET if the port goes down or must register anew. After an error the member has left.
     */
    void (*joined)(struct sa_member *member, int error);
    struct umad_sa_mcmember_record record; /* What is wanted; once joined, what the group has. */
    uint64_t components;                   /* UMAD_SA_MCM_COMP_MASK_... */
    struct sa_group *group;                /* The client's. nullptr when not a member. */
};

void sa_join(struct emu *emu, uint32_t port, struct sa_member *member);
/* Also cancels a join that is under way. Harmless on one that is no member. */
void sa_leave(struct sa_member *member);

/* The record of a group that the port has joined, else false. An Active port has its IPoIB broadcast groups.
 */
bool sa_find_group(struct emu *emu, uint32_t port, const uint8_t mgid[16],
                   struct umad_sa_mcmember_record *record);

/* The MGID of the partition's IPoIB broadcast group (RFC 4391, section 4). */
void sa_broadcast_mgid(uint16_t pkey, uint8_t mgid[16]);

struct sa_client *sa_client_new(struct emu *emu);
void sa_client_free(struct sa_client *client);
