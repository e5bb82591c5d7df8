/*
 * A LANai card as its control program (MCP) sees it: SRAM, DMA engines, packet interface, timers and
 * interrupts.
 *
 * An MCP is a set of handlers, of which a card runs one at a time. Any process may be the one that runs
 * them, so an MCP has no writable globals, allocates nothing, makes no system call, and keeps offsets and
 * never pointers in SRAM.
 *
 * That process can die at any instruction, so each handler is a transaction. SRAM is const until
 * LANAI_CHANGE() has saved the old bytes, and packets, published words and interrupts take effect only at
 * the commit. A packet or a doorbell may thus be seen twice. The handlers marked "supervised" run in a
 * process that outlives the card, and may write to SRAM freely.
 */
#pragma once

#include "fabric/myrinet/wire.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LANAI_MAX_CLIENTS = 32,
    LANAI_TIMERS = 3,
    /* It waits for management packets that are late only because the machine under the card is busy. */
    LANAI_MANAGEMENT_TIMER = LANAI_TIMERS - 1,
    LANAI_MAX_ROUTE = MYRINET_MAX_ROUTE,
    LANAI_MAC_BYTES = 6,
    LANAI_NAME_BYTES = 64,
    LANAI_TEXT_BYTES = 256,
    LANAI_CONTROL_BYTES = 1024,
    LANAI_MTU = 4096,           /* Of a packet's payload. */
    LANAI_MAX_HEAD_BYTES = 192, /* What a packet may hold besides. */
    LANAI_MAX_BURST_BYTES = 4 << 20,
    LANAI_MAX_CHANGE_BYTES = 12288, /* Between two commits; each LANAI_CHANGE costs 8 more. */
    LANAI_MAX_PUBLISHED = 64,       /* Words, between two commits. */
};

enum lanai_medium {
    LANAI_MYRINET,
    LANAI_ETHERNET
};

/* The EEPROM's contents, and where the card is. */
struct lanai_info {
    uint16_t cpu_version; /* 0x0403 is LANai 4.3, 0x0900 is 9, 0x0a00 is X, 0x0b00 is the 10G card. */
    uint8_t mac[LANAI_MAC_BYTES];
    uint32_t sram_bytes;
    uint32_t clock_mhz;
    uint32_t link_mbit_per_s;
    uint32_t serial;
    uint8_t medium; /* An enum lanai_medium. */
    uint8_t unit;
    char product_code[24], part_number[16], bus[16];
    char host_name[LANAI_NAME_BYTES];
};

struct lanai {
    const struct lanai_info *info;
    const void *sram; /* Page-aligned, and zeroed before `start`. */
};

/* On Myrinet, one byte for each crossbar. On Ethernet, the six of the destination's address. */
struct lanai_route {
    uint8_t length;
    uint8_t bytes[LANAI_MAX_ROUTE];
};

enum lanai_packet_status {
    LANAI_PACKET_GOOD,
    LANAI_PACKET_BAD_CRC8,
    LANAI_PACKET_BAD_CRC32,
    LANAI_PACKET_UNSTRIPPED_ROUTE,
};

/* It starts with the big-endian packet type or EtherType. Real Ethernet pads short frames. */
struct lanai_packet {
    const uint8_t *bytes;
    uint32_t length;
    uint32_t present; /* Equals `length`, but for a burst, of which only the head is at `bytes`. */
    enum lanai_packet_status status;
    uint8_t source[LANAI_MAC_BYTES], destination[LANAI_MAC_BYTES]; /* On Ethernet only. */
    bool management;
};

/* Only `start` and `receive` are needed. */
struct mcp {
    const char *name;
    /* Supervised. To refuse the card, it fills in `why` and returns false. */
    bool (*start)(struct lanai *card, char why[LANAI_TEXT_BYTES]);
    void (*doorbell)(struct lanai *card, unsigned client);
    /* Supervised for a management packet. It cannot put the packet off: it takes it or drops it. */
    void (*receive)(struct lanai *card, const struct lanai_packet *packet);
    /* There is room again, after lanai_can_send() or lanai_send() returned false. */
    void (*writable)(struct lanai *card);
    /* Supervised, as are the rest. */
    void (*timer)(struct lanai *card, unsigned timer);
    int (*control)(struct lanai *card, unsigned client, void *data, size_t bytes);
    /* The client has closed or died. Its memory is gone after this, and its number will be used again. */
    void (*detach)(struct lanai *card, unsigned client);
};

/* Each MCP defines this. */
extern const struct mcp mcp_program;

/* Transactions. */

/* Takes a pointer to const, to SRAM or host memory, and returns one that may be written until the commit. */
#define LANAI_CHANGE(card, type, pointer) ((type *)lanai_change(card, (const type *){pointer}, sizeof(type)))
void *lanai_change(struct lanai *card, const void *object, size_t bytes);

/* A handler's return commits. A long one also calls this, wherever its state is consistent. */
void lanai_commit(struct lanai *card);

/* The processor. */

/* Charges the time that this work takes on a real LANai. It matters in seeded and paced runs. */
void lanai_spend(struct lanai *card, unsigned cycles);

/* In a live run this is good to a few milliseconds only, except in supervised handlers. */
uint64_t lanai_now_ns(struct lanai *card);

/* One shot. If the timer is running, the earlier expiry stands. Cheap, and as coarse as the clock. */
void lanai_timer_start(struct lanai *card, unsigned timer, uint64_t delay_ns);

/* Records a failure for the user. The card adds its name, and where its packets were last lost. */
[[gnu::format(printf, 2, 3)]] void lanai_report(struct lanai *card, const char *format, ...);

/* The host interface. */

/* The client's pinned memory, or nullptr if there is no such client. Write to it with the next two. */
void *lanai_host_memory(struct lanai *card, unsigned client);

/* Takes effect at once and is never undone: it is for slots that the host does not look at yet. */
void lanai_write_host(struct lanai *card, void *to, const void *from, size_t bytes);

/*
 * Stores a word of host memory or SRAM, with release order, after the commit and all DMA before it. That may
 * be after the next handler has run, so the MCP keeps its own copy of the value.
 */
void lanai_publish(struct lanai *card, const _Atomic uint32_t *word, uint32_t value);

/* Follows the words published before it. Cheap when nobody sleeps. */
void lanai_interrupt(struct lanai *card, unsigned client);

/*
 * The DMA engines reach any address of a client's process: which ones they may is the MCP's to check.
 * Addresses within the client's pinned memory are the fastest.
 */
struct lanai_dma {
    unsigned client;
    uint32_t bytes;
    uint64_t address;
};

/* Each returns false if memory is missing at either end. */
bool lanai_dma_from_host(struct lanai *card, void *to, const struct lanai_dma *from);
bool lanai_dma_to_host(struct lanai *card, const struct lanai_dma *to, const struct lanai_packet *packet,
                       uint32_t offset);

/* The packet interface. */

enum lanai_send_flags {
    /* Its effect must show though neither end polls: a put, a get, or the answer to one. */
    LANAI_URGENT = 1 << 0,
    /* Mapping traffic: a fault's `after` does not count it. */
    LANAI_MANAGEMENT = 1 << 1,
    /* It turns round inside the card, and needs no route. */
    LANAI_LOOPBACK = 1 << 2,
};

struct lanai_send {
    const struct lanai_route *route;
    const void *head; /* From the type on. It may be the whole packet, payload and all. */
    uint32_t head_bytes;
    struct lanai_dma payload; /* Follows the head. May be empty. */
    unsigned flags;
    /* If given, a payload that cannot be read sets this, and nothing is sent. Its process may be dying. */
    bool *unreadable;
};

bool lanai_can_send(struct lanai *card);

/*
 * False if there is no room, and then nothing is sent. A payload that cannot be read is sent as 0xaa.
 *
 * A payload above LANAI_MTU makes a burst, which stands for that many packets in a row. It is copied once,
 * when the receiver calls lanai_dma_to_host(), so it must stay as it is until the receiver has answered.
 * Like any packet it may be lost.
 */
bool lanai_send(struct lanai *card, const struct lanai_send *send);

/* The largest payload at present: LANAI_MAX_BURST_BYTES if the route is clean, else LANAI_MTU. nullptr loops
 * back. */
uint32_t lanai_max_payload(struct lanai *card, const struct lanai_route *route);
