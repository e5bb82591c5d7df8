/* An open port, in the library. As in the original, one thread at a time may use a port. */
#pragma once

#include "drivers/gm/layout.h"

struct send_token {
    enum {
        TOKEN_FREE,
        TOKEN_SENDING,
        TOKEN_REPORTED /* It is in an event that has yet to go to gm_unknown(). */
    } state;
    bool listed; /* It has no callback, and ends in a GM_SENT_EVENT. */
    bool fills;  /* It is a get. */
    gm_send_completion_callback_t callback;
    void *context;
    uintptr_t address;
    size_t length;
};

struct receive_token {
    void *address;
    uint8_t size, priority, tag;
};

struct gm_port {
    struct hal_lanai *lanai;
    const struct mapper *mapper;
    struct gm_window *window;
    struct gm_host_memory *host;
    unsigned id;
    bool has_fabric_ids; /* It was opened as GM 1. */
    uint64_t reset_ns;   /* When the card was loaded, by our clock. */

    struct send_token sends[GM_SEND_TOKENS];
    uint8_t free_sends[GM_SEND_TOKENS];
    unsigned free_send_count;
    unsigned counted_sends[GM_NUM_PRIORITIES]; /* For gm_alloc_send_token(). */

    struct receive_token receives[GM_RECEIVE_TOKENS];
    uint8_t free_receives[GM_RECEIVE_TOKENS];
    unsigned free_receive_count;

    uint32_t notices_taken;
    uint64_t own_events; /* A bit for each type of event that the library itself has to deliver. */
    unsigned idle_streak;
    bool announced;
    /* Events are valid until the next receive. Clients that hold on to one a little longer get away with it.
     */
    gm_recv_event_t events[64], no_event;
    unsigned event_count;
    gm_up_n_t sent_messages[GM_SEND_TOKENS + 1];

    char name_given[GM_MAX_HOST_NAME_LEN];
    gm_alarm_t *alarms; /* Earliest first. */

    unsigned page_nodes_used;
    bool remote_allowed;
    struct block *blocks, *freed_blocks;
};

/* open.c */
gm_status_t port_control(struct gm_port *port, struct gm_control request);

/* nodes.c. The card always numbers nodes as GM 2 does, by their place among its peers. */
unsigned port_node_id(const struct gm_port *port, uint32_t peer);

/* Or MAPPER_NO_PEER. */
uint32_t port_peer(const struct gm_port *port, unsigned node_id);

/* send.c */
void port_release_send(struct gm_port *port, unsigned token);

/* Has a receive return an event of this type, and says why in the run's record. */
void port_violation(struct gm_port *port, enum gm_recv_event_type type, const char *why);

/* memory.c */
void port_free_blocks(struct gm_port *port);

/* alarm.c. HAL_FOREVER if there is none. */
uint64_t port_next_alarm_ns(const struct gm_port *port);
void port_ring_alarms(struct gm_port *port);
