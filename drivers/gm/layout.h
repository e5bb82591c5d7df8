/* What the GM library and its MCP share: the card's SRAM, and each port's pinned memory. */
#pragma once

#include "drivers/gm/include/gm.h"
#include "drivers/gm/pages.h"
#include "drivers/hal.h"
#include "drivers/mapper/mapper.h"

#include <stdio.h>

enum {
    /* A connection has a 32-bit mask of the target's subports, and each port has one for each priority. */
    GM_MAX_PORTS = 16,
    GM_SEND_SLOTS = 64,
    GM_SEND_TOKENS = 61,
    GM_BUFFER_SLOTS = 256,
    GM_RECEIVE_TOKENS = 254,
    GM_EVENT_SLOTS = 512,
    GM_SIZES = 32,
    GM_INLINE_BYTES = 128,
};

static_assert(GM_SEND_SLOTS + GM_BUFFER_SLOTS <= GM_EVENT_SLOTS, "every token's event must fit");

/* They belong to the daemon, the mapper and Ethernet emulation. */
static inline bool gm_port_is_reserved(unsigned port)
{
    return port == 0 || port == 1 || port == 3;
}

/* A node's id is its place among the mapper's peers, plus one. Its global id is the end of its address. */
static inline uint32_t gm_global_id_of(const uint8_t mac[LANAI_MAC_BYTES])
{
    return (uint32_t)mac[2] << 24 | (uint32_t)mac[3] << 16 | (uint32_t)mac[4] << 8 | mac[5];
}

static inline uint32_t gm_find_global_id(const struct mapper *mapper, uint32_t global_id)
{
    for (uint32_t peer = 0, count = mapper->peer_count; peer < count; peer++)
        if (gm_global_id_of(mapper_peer(mapper, peer)->mac) == global_id)
            return peer;
    return MAPPER_NO_PEER;
}

/* A host's first board has the host's name, and any other adds its unit. */
static inline char *gm_peer_name(const struct mapper_peer *peer, char name[GM_MAX_HOST_NAME_LEN])
{
    snprintf(name, GM_MAX_HOST_NAME_LEN, peer->unit ? "%s:%u" : "%s", peer->host_name, peer->unit);
    return name;
}

/* Host to card. */

enum gm_command_kind {
    GM_COMMAND_SEND,
    GM_COMMAND_PUT,
    GM_COMMAND_GET,
    GM_COMMAND_DATAGRAM,
    GM_COMMAND_DATAGRAM_4, /* `address` holds the bytes. */
    GM_COMMAND_RESUME,
    GM_COMMAND_DROP,
    GM_COMMAND_REFUSE, /* The library found it malformed. It completes in its turn, with the status in `size`.
                        */
    GM_COMMAND_REPLY,  /* The card's own: the data that a get asked for. */
};

struct gm_command {
    uint64_t address, remote;
    uint32_t length;
    uint16_t node;
    uint8_t kind, token, size;
    uint8_t subport; /* The target's port times two, plus the priority. */
};

struct gm_provision {
    uint64_t address;
    uint8_t buffer, size, priority;
};

/* The part of SRAM that a port's library writes. Tokens keep the queues from overflowing. */
struct gm_window {
    alignas(64) _Atomic uint32_t command_count, provision_count;
    /* Set by the card: a sender waits for a buffer of this size, so ring the doorbell for one. */
    _Atomic uint32_t wanted_sizes[GM_NUM_PRIORITIES];
    struct gm_command commands[GM_SEND_SLOTS];
    struct gm_provision provisions[GM_BUFFER_SLOTS];
};

enum gm_control_op {
    GM_CONTROL_OPEN,
    GM_CONTROL_ACCEPT_SIZES,
    GM_CONTROL_ALLOW_REMOTE,
    GM_CONTROL_NACK_DOWN,
    GM_CONTROL_UPTIME, /* Needs no port. */
    GM_CONTROL_SETTLE, /* Does nothing, but only once no DMA is under way. */
};

/* The result is a gm_status_t. */
struct gm_control {
    uint32_t op, port, priority;
    uint32_t value;   /* The opener's pid, the mask, or the flag. */
    uint64_t time_ns; /* The opener's timeout for sends, or the answer to GM_CONTROL_UPTIME. */
};

/* Card to host. */

enum gm_notice_kind {
    GM_NOTICE_SENT,
    GM_NOTICE_RECEIVED,
    GM_NOTICE_RECEIVED_INLINE, /* The library copies it into the buffer. */
};

struct gm_notice {
    uint32_t length;
    uint16_t node;
    uint8_t kind;
    uint8_t token; /* The send token, or the buffer. */
    uint8_t status;
    uint8_t sender_port;
    uint8_t data[GM_INLINE_BYTES];
};

struct gm_host_memory {
    struct gm_notice_slot {
        alignas(64) _Atomic uint32_t sequence; /* Its position plus one, once whole. */
        struct gm_notice notice;
    } notices[GM_EVENT_SLOTS];
    struct gm_pages pages;
};

/* The start of SRAM. */

#define GM_COUNTERS(X)                                                                                       \
    X(netsend_cnt)                                                                                           \
    X(netrecv_cnt)                                                                                           \
    X(resend_cnt)                                                                                            \
    X(badcrc_cnt)                                                                                            \
    X(badcrc__invalid_crc8_cnt)                                                                              \
    X(badcrc__unstripped_route_cnt)                                                                          \
    X(badcrc__invalid_crc32_cnt)                                                                             \
    X(drop_cnt)                                                                                              \
    X(drop_cnt__badcrc)                                                                                      \
    X(drop_cnt__bad_length)                                                                                  \
    X(drop_cnt__bad_type)                                                                                    \
    X(drop_cnt__misrouted)                                                                                   \
    X(drop_cnt__short_packet)                                                                                \
    X(drop_cnt__unknown_sender)                                                                              \
    X(drop_cnt__out_of_sequence)                                                                             \
    X(drop_cnt__no_match_for_reliable_recv)                                                                  \
    X(drop_cnt__no_match_for_datagram_recv)                                                                  \
    X(nack_cnt)                                                                                              \
    X(nack_received_cnt)                                                                                     \
    X(nack_normal_cnt)                                                                                       \
    X(nack_reject_cnt)                                                                                       \
    X(nack_down_send_cnt)                                                                                    \
    X(nack_down_recv_cnt)                                                                                    \
    X(out_of_sequence_cnt)                                                                                   \
    X(out_of_sequence__early)                                                                                \
    X(out_of_sequence__late)                                                                                 \
    X(out_of_sequence__connection_reset)                                                                     \
    X(timeout__no_match_for_recv)                                                                            \
    X(timeout__node_unreachable)                                                                             \
    X(timeout__port_closed)                                                                                  \
    X(timeout__send_rejected)                                                                                \
    X(used_bogus_send_cnt)                                                                                   \
    X(used_bogus_recv_cnt)

#define GM_COUNTER_MEMBER(name) uint32_t name;

/* Its layout does not depend on GM_NUM_PORTS, so any build of the library can tell whether it matches. */
struct gm_board {
    uint32_t port_count;
    uint32_t mapper_offset, windows_offset;
    uint32_t pids[GM_MAX_PORTS]; /* 0 for a closed port. */
    struct gm_counters {
        GM_COUNTERS(GM_COUNTER_MEMBER)
    } counters;
};

static inline const struct mapper *gm_board_mapper(const struct gm_board *board)
{
    return (const struct mapper *)((const char *)board + board->mapper_offset);
}

static inline struct gm_window *gm_board_window(const struct gm_board *board, unsigned port)
{
    return (struct gm_window *)((char *)board + board->windows_offset) + port;
}
