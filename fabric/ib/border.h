/*
 * A fabric that is one part of a whole. It still holds every node, but those of other parts are shadows: they
 * send nothing, and a packet that would reach one leaves through the border.
 */
#pragma once

#include "fabric/ib/fabric.h"

/* A packet between two instances of one build. Its payload follows. */
struct border_packet {
    uint32_t port; /* By which it leaves the sender's part. */
    uint32_t source_port;
    uint32_t hop_count;
    uint32_t payload_bytes;
    struct headers headers;
};

/* Flow control for one VL of a timed cable. Its sending end says what it has sent, the other what it has
 * freed. */
struct border_credits {
    uint32_t port; /* The sending end. */
    uint32_t vl;
    uint32_t total_blocks; /* Wraps. */
};

/* Caller-owned. A call is for `part`, for the owner of `node`, or else for all. It borrows what it gets. */
struct border {
    const uint8_t *parts; /* By node. */
    unsigned part;        /* Ours. */

    /* Returns false if the trunk has no room. `payload` is nullptr for zeroes. */
    bool (*send)(struct border *border, unsigned part, const struct border_packet *packet,
                 const void *payload);
    /* The far end passes these to border_count_corrupt() and border_note_loss(). */
    void (*corrupted)(struct border *border, unsigned part, uint32_t port);
    void (*lost)(struct border *border, unsigned part, const struct border_packet *packet, const char *cause);
    /* A manager has disabled or retrained a port of ours: border_follow_link(). */
    void (*link_set)(struct border *border, uint32_t port);
    /* The built-in manager has edited a shadow's multicast table. */
    void (*mask_set)(struct border *border, uint32_t node, unsigned lid, unsigned position, uint16_t mask);
    void (*credits)(struct border *border, unsigned part, const struct border_credits *credits);
};

void fabric_use_border(struct fabric *fabric, struct border *border);

/* The cables to a part that is absent are down. */
void border_set_absent(struct fabric *fabric, unsigned part, bool absent);

/* While the trunk is congested, fabric_can_send() is false. */
void border_set_congested(struct fabric *fabric, bool congested);

/* Each takes what `part` has sent, and is safe on any values: it returns false for those that cannot be. */
bool border_receive(struct fabric *fabric, unsigned part, const struct border_packet *packet,
                    const void *payload);
bool border_receive_credits(struct fabric *fabric, unsigned part, const struct border_credits *credits);
bool border_note_loss(struct fabric *fabric, const struct border_packet *packet, const char *cause);
bool border_count_corrupt(struct fabric *fabric, uint32_t port);

/* Takes a shadow's link down and, unless it is disabled, up again. */
void border_follow_link(struct fabric *fabric, uint32_t port, bool disabled);
