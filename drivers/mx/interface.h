/* What the library and the MCP share: the start of SRAM, each client's host memory, and the control calls. */
#pragma once

#include "drivers/hal.h"
#include "drivers/mapper/mapper.h"
#include "drivers/mx/include/myriexpress.h"
#include "drivers/mx/wire.h"

#include <assert.h>
#include <sys/param.h>

enum {
    MX_ENDPOINTS = 16,
    COMMAND_SLOTS = 64,
    EVENT_SLOTS = 4096,
    EVENT_DATA_BYTES = 2 << 20,
    PULL_HANDLES = 32,
    WINDOW_SLOTS = 1 << 16,
    CACHE_LINE_BYTES = 64,
};

#define MX_COUNTERS(X)                                                                                       \
    X(SENT, "Net send packets")                                                                              \
    X(SENT_TINY, "Send tiny")                                                                                \
    X(SENT_SMALL, "Send small")                                                                              \
    X(SENT_MEDIUM, "Send medium fragment")                                                                   \
    X(SENT_RNDV, "Send rendezvous")                                                                          \
    X(SENT_PULL, "Send pull request")                                                                        \
    X(SENT_PULL_REPLY, "Send pull reply")                                                                    \
    X(SENT_NOTIFY, "Send notify")                                                                            \
    X(SENT_ACK, "Send ack")                                                                                  \
    X(SENT_CONNECT, "Send connect")                                                                          \
    X(SENT_NACK, "Send nack")                                                                                \
    X(SENT_NAME, "Send host query or reply")                                                                 \
    X(LOOPED_BACK, "Loopback packets")                                                                       \
    X(RESENT, "Resent packets")                                                                              \
    X(PULL_RETRIES, "Pull retries")                                                                          \
    X(NO_ROUTE, "Drop: no route")                                                                            \
    X(RECEIVED, "Net recv packets")                                                                          \
    X(RECEIVED_NACK, "Recv nack")                                                                            \
    X(BAD_CRC8, "Bad CRC8")                                                                                  \
    X(BAD_CRC32, "Bad CRC32")                                                                                \
    X(UNSTRIPPED_ROUTE, "Unstripped route")                                                                  \
    X(MALFORMED, "Drop: malformed or foreign")                                                               \
    X(UNKNOWN_PEER, "Drop: unknown peer")                                                                    \
    X(EVENT_QUEUE_FULL, "Drop: event queue full")                                                            \
    X(PULL_QUEUE_FULL, "Drop: pull queue full")                                                              \
    X(STALE_PULL_REPLY, "Drop: stale pull reply")                                                            \
    X(DMA_FAULTS, "DMA faults")

enum counter {
#define X(name, label) COUNTER_##name,
    MX_COUNTERS(X)
#undef X
    COUNTER_COUNT
};

/* The start of SRAM, which the host may read. */
struct board_state {
    uint32_t mapper_offset;
    alignas(CACHE_LINE_BYTES) uint32_t counters[COUNTER_COUNT];
};

static inline const struct mapper *board_mapper(const void *sram)
{
    return (const void *)((const char *)sram + ((const struct board_state *)sram)->mapper_offset);
}

/* The data of a large send: a chain of segments that one peer may pull. Slot 0 is never used. */
struct window {
    uint64_t address;
    uint32_t length;
    uint16_t next, peer;
    _Atomic uint32_t tag; /* In the first of a chain; 0 once it is withdrawn. */
};

/* Fetches [start, end) of a peer's window to `address`. The same order again asks for what is missing. */
struct pull_order {
    uint64_t address;
    uint32_t start, end;
    uint32_t session;
    uint32_t serial; /* 24 bits; differs from the handle's last. */
    uint16_t window, tag;
    uint8_t handle, endpoint;
};

struct pull_report {
    _Atomic uint32_t position;
    _Atomic uint32_t outcome; /* The serial, above 8 bits of mx_status_code_t. */
};

enum command_flags {
    COMMAND_PULL = 1 << 0,
    COMMAND_RESENT = 1 << 1,
    COMMAND_REMAP = 1 << 2, /* The peer has been silent for long. */
};

/* A packet to send: `body`, then `payload_bytes` of the payload slot of the same index. */
struct command {
    alignas(CACHE_LINE_BYTES) uint16_t peer;
    uint16_t payload_bytes;
    uint8_t body_bytes, flags;
    union {
        uint8_t body[WIRE_MAX_HEADER_BYTES + WIRE_SMALL_MAX];
        struct pull_order pull;
    };
};

/* A packet that came. Data that does not fit behind the header is in the data ring. */
struct event {
    union {
        uint8_t body[56];
        struct {
            uint8_t header[WIRE_MAX_HEADER_BYTES];
            uint32_t data_start, data_end; /* Free-running. */
        };
    };
    uint16_t peer;
    uint16_t length;        /* Of the header and the data. */
    _Atomic uint32_t stamp; /* Its free-running index plus one. Published last. */
};

static_assert(sizeof(struct event) == CACHE_LINE_BYTES, "a tiny message arrives in one cache line");

/* The host memory of an endpoint. All indices are free-running. */
struct endpoint_memory {
    /* The host stores these with release order. */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t commands_posted;
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t events_taken, data_taken;
    /* The MCP publishes these. */
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t commands_taken;
    alignas(CACHE_LINE_BYTES) struct pull_report pulls[PULL_HANDLES];

    struct command commands[COMMAND_SLOTS];
    struct event events[EVENT_SLOTS];
    uint8_t payloads[COMMAND_SLOTS][WIRE_FRAGMENT_BYTES];
    uint8_t event_data[EVENT_DATA_BYTES];
    struct window windows[WINDOW_SLOTS];
};

/* The host memory of a client that asks for names, by peer index. */
struct name_memory {
    struct {
        _Atomic uint32_t answered;
        char name[MX_MAX_HOSTNAME_LEN];
    } peers[MAPPER_MAX_PEERS];
};

enum control_op {
    CONTROL_OPEN,
    CONTROL_ABORT_PULL,
    CONTROL_ASK_NAMES,
    CONTROL_SET_NAME,
    CONTROL_CLEAR_COUNTERS,
};

struct control {
    enum control_op op;
    union {
        /* The id may be MX_ANY_ENDPOINT, and the session is a proposal: both come back settled. */
        struct {
            uint64_t memory_address;
            uint32_t id, session;
            bool loop_self, loop_host;
        } open;
        struct pull_order pull;
        /* Asks those of these peers that have not answered. Returns where it had to stop. */
        struct {
            uint32_t first, end;
        } ask;
        char name[MX_MAX_HOSTNAME_LEN];
    };
};

static inline mx_status_code_t nack_status(uint8_t reason)
{
    switch (reason) {
    case WIRE_NACK_BAD_ENDPOINT:
        return MX_STATUS_BAD_ENDPOINT;
    case WIRE_NACK_CLOSED:
        return MX_STATUS_ENDPOINT_CLOSED;
    case WIRE_NACK_BAD_WINDOW:
        return MX_STATUS_BAD_RDMAWIN;
    default:
        return MX_STATUS_BAD_SESSION;
    }
}
