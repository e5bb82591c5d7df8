/* The built-in subnet administrator: what its kinds of record share. */
#pragma once

#include "emu/sm/sm_private.h"

/* A status of the SA's own, as it stands in the MAD's header. */
#define SA_STATUS(name) (UMAD_SA_STATUS_##name << 8)

enum {
    /* A table that would be longer is refused. */
    SA_REPLY_MAX_BYTES = 64 << 20,
};

struct sa {
    struct sm *sm;
    struct mad_agent agent;
    GArray *services, *subscriptions; /* sa_registry.c's. */
    GQueue reports;                   /* Likewise. */
};

struct sa_request {
    struct sm *sm;
    const struct sa_kind *kind;
    const struct mad *mad;
    uint8_t method;
    uint32_t modifier;
    __be64 components; /* In wire order, as are the IB_..._COMPMASK_... constants. */
    const void *wanted;
    size_t wanted_bytes;
    uint32_t requester; /* An end port. */
    bool trusted;       /* It gave the SA's key. */
    GByteArray *reply;
};

/* Each handler may be nullptr, adds its records to the reply, and returns the MAD's status. */
struct sa_kind {
    uint16_t attribute;
    uint16_t record_bytes; /* A multiple of 8. */
    /* In bits and in order, up to a 0. The component mask has a bit for each. */
    const uint16_t *field_widths;
    uint16_t (*get)(struct sa_request *request);
    uint16_t (*set)(struct sa_request *request);
    uint16_t (*remove)(struct sa_request *request);
    /* For the inventory: offers the records that go by this end port's LID. */
    void (*list)(struct sa_request *request, uint32_t port);
};

#define FIELD_WIDTHS(...) ((const uint16_t[]){__VA_ARGS__, 0})

/* Each list ends with attribute 0. */
extern const struct sa_kind sa_inventory_kinds[], sa_path_kinds[], sa_multicast_kinds[], sa_registry_kinds[];

/* Whether the record agrees with the request in those of `components` that the request has. */
bool sa_matches(const struct sa_request *request, const void *record, __be64 components);
void sa_add(struct sa_request *request, const void *record);
/* Adds the record if it matches in all components. */
void sa_offer(struct sa_request *request, const void *record);

/* The P_Key of `one` by which it can talk to `other`, or 0. Unless `wanted` is 0, only that partition counts.
 */
uint16_t sa_common_pkey(const struct sm *sm, uint32_t one, uint32_t other, uint16_t wanted);
/* Whether the port is in the requester's subnet, and shares a partition with it. */
bool sa_can_see(const struct sa_request *request, uint32_t port);

/* An end port that is in service in the requester's subnet, or IB_NONE. */
uint32_t sa_port_by_lid(const struct sa_request *request, __be16 lid);
uint32_t sa_port_by_gid(const struct sa_request *request, const uint8_t gid[16]);

/* An MTU, a rate or a packet lifetime: a value under a two-bit selector. */
enum sa_quantity {
    SA_MTU,
    SA_RATE,
    SA_LIFE
};

/* The best that a link or port can do, as an enum ibv_rate. */
uint8_t sa_rate_of(struct link_rate rate);
int sa_compare(enum sa_quantity quantity, uint8_t one, uint8_t other);

/*
 * Whether `*value` meets what the request asks in `field`, whose components are `selector` and the next.
 * With `may_lower`, it becomes the best that does.
 */
bool sa_select(const struct sa_request *request, enum sa_quantity quantity, __be64 selector, uint8_t field,
               bool may_lower, uint8_t *value);

static inline uint8_t sa_exactly(uint8_t value)
{
    return umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, value);
}

void sa_registry_init(struct sa *sa);
void sa_registry_clear(struct sa *sa);
