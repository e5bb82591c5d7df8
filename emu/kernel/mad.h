/* The kernel's MAD layer: it shares each end port's QP0 and QP1 among agents, and runs retries and RMPP. */
#pragma once

#include "emu/agents/shared/mad_format.h"
#include "emu/server/emu.h"

/* For an agent that serves every adapter port. One on a port of its own goes first. */
#define MAD_ANY_PORT IB_NONE
/* The same, with the switches' own ports. */
#define MAD_ANY_END_PORT (IB_NONE - 1)

/* `data` is in wire order. A received MAD's address is fit for the reply, and MAD_BYTES can be read. */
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
    bool own_rmpp;       /* It does that itself, so it also gets segments of responses that nothing awaits. */
    /* Borrows the MAD. May be nullptr for class 0. */
    void (*receive)(struct mad_agent *agent, const struct mad *mad);

    /* Set by mad_register. Responses find their agent by this, the top half of the transaction id. */
    uint32_t id;
    struct mad_layer *layer;
    GQueue transfers;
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
    /* Called once, with the request idle again. `response` is borrowed, and nullptr after the last timeout.
     */
    void (*done)(struct mad_request *request, const struct mad *response);
    struct mad_transfer *transfer; /* The layer's. nullptr when idle. */
};

/*
 * Copies the MAD and sends it; `request` may be nullptr, and is cancelled first if busy. Returns 0, or
 * -EINVAL for what the port cannot send. A protocol whose answers are not MAD responses (CM) cancels the
 * request.
 */
int mad_send(struct mad_agent *agent, const struct mad *mad, struct mad_request *request);

/* Sends the MAD back where `received` came from, once. */
void mad_reply(struct mad_agent *agent, const struct mad *received, const void *data, size_t bytes);

/* Whether the agent is still sending, or awaiting the answer to, a MAD that could be mistaken for this. */
bool mad_is_duplicate(const struct mad_agent *agent, const struct mad *mad);

/* `done` will not be called. Harmless on an idle request. */
void mad_cancel(struct mad_request *request);

/* Restarts the wait with a new timeout, as after a CM MRA. Harmless on an idle request. */
void mad_postpone(struct mad_request *request, uint64_t timeout_ns);

/* The index of the port's P_Key for that partition, a full member's if there is one, or -1. */
int mad_find_pkey(const struct emu *emu, uint32_t port, uint16_t pkey);

struct mad_layer *mad_layer_new(struct emu *emu);
void mad_layer_free(struct mad_layer *layer);
