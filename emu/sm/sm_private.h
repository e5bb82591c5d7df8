#pragma once

#include "emu/agents/shared/sma_get.h"
#include "emu/kernel/mad.h"
#include "emu/sm/partitions.h"
#include "emu/sm/routing.h"
#include "emu/sm/sm.h"
#include "fabric/fault/faults.h"

/* In place of a seat: another manager runs the port's subnet. */
#define SEAT_FOREIGN (IB_NONE - 1)

enum {
    /* 4.096 us times two to this power, 67 ms. Connection managers derive their ACK timeouts from it. */
    PACKET_LIFE = 14,
    /* The join states that keep a multicast group in being. */
    JOIN_STATES_FULL = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER,
};

/* What the manager knows of an end port. */
struct sm_port {
    uint32_t seat; /* IB_NONE if no manager can reach it. */
    uint16_t lid;  /* Kept for it even while its link is down. 0 if it has none. */
    uint8_t lmc;
    bool in_service;
};

struct sm {
    struct emu *emu;
    const struct arena *arena;
    struct fabric_observer observer;
    struct fault_handler outage_handler;
    struct timer sweep_timer;
    struct mad_agent smp_agents[2];
    unsigned outages; /* The sm-down faults in force. */
    uint32_t activity_count;
    GArray *seats, *foreign_ports;
    struct partitions *partitions;

    GArray *end_ports;     /* Adapters' before switches'. */
    struct sm_port *ports; /* By the fabric's index. */
    uint32_t *port_by_lid; /* IB_NONE for a free LID. */
    uint16_t top_lid;

    struct routes *routes;
    GPtrArray *groups; /* Of struct sm_group, by multicast LID; nullptr for a free one. */
    struct sa *sa;
};

static inline bool sm_manages(const struct sm *sm, uint32_t end_port)
{
    return sm->ports[end_port].seat < SEAT_FOREIGN;
}

/* Whether the manager answers at this port now. */
static inline bool sm_sits_at(const struct sm *sm, uint32_t port)
{
    return sm->ports[port].seat == port && !sm->outages;
}

ib_sm_info_t sm_info(struct sm *sm, uint32_t seat);

/* lids.c: gives every cabled end port a LID, and keeps those that it or the topology had where it can. */
void sm_assign_lids(struct sm *sm);

/* routes.c */
struct routes *routes_new(void);
void routes_free(struct routes *routes);
/* Reprograms the switches, unless nothing that routes depend on has changed. */
void sm_route(struct sm *sm);
/* The switch's port that leads towards the root of the spanning tree, or IB_NONE. */
uint32_t sm_port_to_root(const struct sm *sm, uint32_t node);

/* groups.c */
struct sm_group {
    struct umad_sa_mcmember_record record; /* Its MTU, rate and lifetime have no selectors. */
    bool permanent;
    GTree *members; /* From an end port to its join state. */
    GArray *tree;   /* The switch ports that are programmed for it. */
};

struct sm_group *sm_group_find(const struct sm *sm, const uint8_t mgid[16]);
struct sm_group *sm_group_at(const struct sm *sm, unsigned lid);
/* Gives it a multicast LID, and an MGID if it has none. nullptr if no LID is left. */
struct sm_group *sm_group_new(struct sm *sm, const struct umad_sa_mcmember_record *record);
unsigned sm_group_state(const struct sm_group *group, uint32_t port);
/* State 0 leaves. A group that is not permanent is freed with its last full member. */
void sm_group_set_state(struct sm *sm, struct sm_group *group, uint32_t port, unsigned join_state);
/* After a sweep: drops members that are out of service, and rebuilds the trees. */
void sm_groups_refresh(struct sm *sm);
void sm_group_free(void *group);

/* sa.c */
struct sa *sa_new(struct sm *sm);
void sa_free(struct sa *sa);
/* Tells the subscribers of traps 64 to 67. */
void sa_announce(struct sa *sa, uint16_t trap, const uint8_t gid[16]);
/* Passes a node's trap on to its subscribers. */
void sa_report(struct sa *sa, const ib_mad_notice_attr_t *notice);
