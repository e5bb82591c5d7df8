/* What the MAD layer's two files share. */
#pragma once

#include "emu/agents/agents.h"
#include "emu/kernel/mad.h"

struct mad_layer {
    struct emu *emu;
    struct mad_sink sink;
    GHashTable *agents_by_id;
    GHashTable *agents_by_port; /* A GPtrArray for each, in order of registration. */
    GHashTable *assemblies;     /* RMPP messages on their way in. */
    uint32_t last_agent_id, last_tid;
};

/* A MAD that is not finished with: it has segments left to send, or awaits a response. */
struct mad_transfer {
    GList link; /* In its agent's queue. */
    struct mad_agent *agent;
    struct mad_request *request; /* Or nullptr. */
    struct timer timer;
    uint64_t timeout_ns;
    unsigned retries, retries_left;
    struct mad_address address;
    /* Segments count from 1. All are 0 without RMPP. */
    uint32_t segment_count, last_sent, last_acked, window_last;
    size_t bytes;
    alignas(struct umad_hdr) uint8_t data[]; /* At least MAD_BYTES. */
};

/* The agent's transfer that `received` answers or acknowledges, or nullptr. */
struct mad_transfer *transfer_find(const struct mad_agent *agent, const struct mad *received);
/* Restarts the timer, for the next acknowledgement or for the response. */
void transfer_wait(struct mad_transfer *transfer);
/* Frees it, and then tells its request. */
void transfer_finish(struct mad_transfer *transfer, const struct mad *response);
/* Hands a whole message to the agent, or to the request that it answers. */
void mad_deliver(struct mad_agent *agent, const struct mad *mad);

void rmpp_start(struct mad_transfer *transfer);
/* Sends again all that the window allows and that is not acknowledged. */
void rmpp_resend(struct mad_transfer *transfer);
void rmpp_receive(struct mad_agent *agent, const struct mad *segment);
GHashTable *rmpp_assemblies_new(void);
