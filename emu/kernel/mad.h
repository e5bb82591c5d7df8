/* The kernel's MAD layer: it shares each end port's QP0 and QP1 among agents, and runs retries and RMPP. */
#pragma once

#include "emu/server/emu.h"

#include <infiniband/umad_types.h>

enum {
    MAD_BYTES = 256
};

/* For an agent that serves every adapter port. One on a port of its own goes first. */
#define MAD_ANY_PORT IB_NONE

/* The two ends of a MAD's way, as seen from here. Host byte order. */
struct mad_address {
    uint32_t port; /* Ours: a fabric port. */
    uint16_t pkey_index;
    uint8_t path_bits;
    uint8_t sl;
    uint16_t lid; /* Theirs, as is the rest. */
    uint32_t qpn, qkey;
    bool has_grh;
    uint8_t gid_index; /* Ours. */
    uint8_t gid[16];
    uint8_t hop_limit, traffic_class;
    uint32_t flow_label;
};

/* `data` is in wire order. A received MAD's address is fit for the reply, and it has at least MAD_BYTES. */
struct mad {
    struct mad_address address;
    const void *data;
    size_t bytes; /* One that is sent short is padded with zeroes. Only RMPP allows more than MAD_BYTES. */
};

/* Caller-owned. Calls come from the clock, never from inside mad_send. */
struct mad_agent {
    uint32_t port; /* Or MAD_ANY_PORT. */
    /* The requests that it takes. Class 0 takes none, and gets only the responses to its own. */
    uint8_t mgmt_class, class_version;
    uint32_t oui;        /* For the vendor classes that have one. */
    uint64_t methods[2]; /* A bit for each. */
    bool rmpp;           /* The layer segments and reassembles for it. */
    bool own_rmpp;       /* It does that itself, and so also gets responses that no request awaits. */
    /* Borrows the MAD. May be NULL for class 0. */
    void (*receive)(struct mad_agent *agent, const struct mad *mad);

    /* Set by mad_register. Responses find their agent by this, the top half of the transaction id. */
    uint32_t id;
    struct mad_layer *layer;
};

/* Returns 0, or -EINVAL if another agent has one of the methods or the agent contradicts itself. */
int mad_register(struct emu *emu, struct mad_agent *agent);
/* Cancels its requests. */
void mad_unregister(struct mad_agent *agent);

/* A fresh transaction id for the agent, in wire order. */
__be64 mad_new_tid(struct mad_agent *agent);

/* A send that is repeated until it is answered, cancelled or out of retries. Caller-owned; idle when zeroed.
 */
struct mad_request {
    uint64_t timeout_ns; /* For each try. */
    unsigned retries;
    /* Called once, with the request idle again. `response` is borrowed, and NULL after the last timeout. */
    void (*done)(struct mad_request *request, const struct mad *response);
    struct mad_transfer *transfer; /* The layer's. NULL when idle. */
};

/*
 * Copies the MAD and sends it; `request` may be NULL, and is cancelled first if busy. Returns 0, or -EINVAL
 * for what the port cannot send. A protocol whose answers are not MAD responses (CM) cancels the request.
 */
int mad_send(struct mad_agent *agent, const struct mad *mad, struct mad_request *request);

/* `done` will not be called. Harmless on an idle request. */
void mad_cancel(struct mad_request *request);

/* Restarts the wait with a new timeout, as after a CM MRA. Harmless on an idle request. */
void mad_postpone(struct mad_request *request, uint64_t timeout_ns);

/* The index of the port's P_Key for that partition, a full member's if there is one, or -1. */
int mad_find_pkey(const struct emu *emu, uint32_t port, uint16_t pkey);

struct mad_layer *mad_layer_new(struct emu *emu);
void mad_layer_free(struct mad_layer *layer);
