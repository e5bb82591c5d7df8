/* What guests and the server say to each other, over a SOCK_SEQPACKET socket in the run's folder. */
#pragma once

#include <stdint.h>

/* Every guest has these two in its environment: the run's private folder, and its host's index. */
#define ENV_RUN "FAUXBAND_RUN"
#define ENV_HOST "FAUXBAND_HOST"
#define RUN_SOCKET "socket"

enum {
    CALL_MAX_BYTES = 65536,
    CALL_MAX_FDS = 4
};

enum service_id {
    SERVICE_CORE,    /* Attaching: see enum core_op. */
    SERVICE_CONTROL, /* The fauxband command itself. */
    SERVICE_SYSFS,
    SERVICE_NET,
    SERVICE_HCA,
    SERVICE_UVERBS,
    SERVICE_UMAD,
    SERVICE_ISSM,
    SERVICE_UCMA,
    SERVICE_NETLINK,
    SERVICE_LANAI,
    SERVICE_ETHERNET,
    SERVICE_SEEDED,
    SERVICE_COUNT,
};

/* Every service knows this op. The reply is the new file's id, and the descriptor that keeps it open. */
enum {
    OP_OPEN = 0xffff
};

enum core_op {
    CORE_HELLO,  /* First on each connection: struct hello. Replies with the process's id, the arena,
                    and in a live run the offset of a struct lane. */
    CORE_MEMORY, /* struct memory_offer, with a /proc/self/mem descriptor. */
    CORE_CLOSED, /* Releases the call's file now, if its last descriptor has been closed. */
};

struct hello {
    uint32_t host;
    int32_t tid;
    uint64_t image; /* Random, and new after fork and exec: it tells which threads share an address space. */
};

struct memory_offer {
    /* The address of a page that no other program has mapped, or 0. See emu/hca/shared/memory.c. */
    uint64_t canary;
};

struct call_header {
    uint8_t service;
    uint8_t one_way; /* No reply is sent. */
    uint16_t op;
    uint32_t file; /* Or 0. */
    int32_t cpu;   /* Where the caller runs, if it has a lane. */
};

struct reply_header {
    int64_t result; /* Or a negative errno. */
};
