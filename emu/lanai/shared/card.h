/* A card's state in shared memory, and what it takes to run one. Needs libc alone. */
#pragma once

#include "emu/lanai/shared/mcp.h"

#define CARD_NONE UINT32_MAX

/* In place of a route's length. */
#define CARD_LOOPBACK 0xff

/* Cards' addresses are 00:60:dd, then this plus the card's index. */
#define CARD_FIRST_ADDRESS 0x400001

enum {
    CARD_LINE_BYTES = 64,
    CARD_OUTBOX_SLOTS = 32,
    CARD_INBOX_SLOTS = 64,
    CARD_MAX_PACKET_BYTES = LANAI_MAX_HEAD_BYTES + LANAI_MTU,
    CARD_MAX_HOST_MEMORY_BYTES = 64 << 20,
};

struct card_client {
    _Atomic uint32_t id; /* Never reused; 0 if there is no client. */
    uint32_t process;
    int32_t pid;
    uint64_t canary;
    /* Its pinned memory: the offset, the size, and where its process has it. */
    uint64_t memory, memory_bytes, memory_address;
};

/* What only the supervisor writes. `image` and `clients` change under the card's lock. */
struct card {
    struct lanai_info info;
    uint32_t index, port;
    _Atomic uint32_t image;       /* Which firmware it runs; 0 in reset. */
    uint64_t wiring, state, sram; /* Offsets. */
    struct card_client clients[LANAI_MAX_CLIENTS];
};

struct card_table {
    uint32_t count;
    bool timed;              /* Only the supervisor runs cards. */
    _Atomic uint64_t now_ns; /* As of its last round. */
    struct card cards[];
};

/* A small packet shares one cache line with the word that announces it. */
struct packet_slot {
    alignas(CARD_LINE_BYTES) _Atomic uint32_t sequence; /* In an inbox: its position plus one, once whole. */
    uint32_t length;
    uint16_t present;
    uint16_t flags; /* Of enum lanai_send_flags. */
    uint32_t source_card;
    uint8_t bytes[CARD_MAX_PACKET_BYTES];
    /* Where a burst's payload is. */
    struct lanai_dma burst;
    uint32_t burst_client_id;
};

struct outbox_slot {
    struct lanai_route route;
    uint32_t payload_bytes;
    uint64_t ready_ns; /* When the payload has come from the host. */
    struct packet_slot packet;
};

/* One word, so that one store commits. */
struct card_progress {
    alignas(8) uint16_t undo_bytes; /* To roll back. */
    uint16_t published;             /* To roll forward. */
    uint16_t outbox_head, outbox_tail;
};

struct published_word {
    uint64_t offset;
    uint32_t value;
};

struct interrupt_line {
    alignas(CARD_LINE_BYTES) _Atomic uint32_t count; /* A futex. */
    _Atomic uint32_t sleepers;
};

/* What any process that runs the card writes. */
struct card_state {
    _Atomic uint32_t lock;      /* The id of the process that runs it, or 0. */
    _Atomic uint32_t doorbells; /* A bit for each client. */
    _Atomic uint32_t inbox_head;
    _Atomic uint32_t turns;  /* Grows whenever it does any work. */
    _Atomic bool blocked;    /* Its next packet found an inbox full. */
    _Atomic bool summoned;   /* The supervisor has been called, and has yet to look. */
    _Atomic bool wants_room; /* The MCP waits for `writable`. */
    _Atomic struct card_progress progress;
    _Atomic uint64_t timer_requests[LANAI_TIMERS]; /* A delay plus one, or 0. */
    _Atomic uint64_t sent_packets, sent_bytes;

    /* Senders' side of the inbox, on a line that the receiver leaves alone. */
    alignas(CARD_LINE_BYTES) _Atomic uint32_t inbox_lock;
    uint32_t inbox_tail, inbox_head_seen;
    _Atomic uint32_t sleepers;

    struct interrupt_line interrupts[LANAI_MAX_CLIENTS];
    struct published_word published[LANAI_MAX_PUBLISHED];
    uint64_t undo[LANAI_MAX_CHANGE_BYTES / 8]; /* Old bytes, each followed by (offset << 16 | length). */
    struct outbox_slot outbox[CARD_OUTBOX_SLOTS];
    struct packet_slot inbox[CARD_INBOX_SLOTS];
};

/* A timed card's parameters, and how far ahead of the clock each of its units has worked. */
struct card_timing {
    uint32_t dma_setup_ns, read_mb_per_s, write_mb_per_s;
    uint64_t processor_ns, read_ns, write_ns;
    uint64_t write_began_ns;
};

/* Bytes in a client's process or, with no client, in this one. */
struct card_place {
    const struct card_client *client;
    uint64_t address;
};

struct card_run;

/* A process that runs cards: a guest, the server, or a host core that drives real hardware. */
struct card_site {
    char *base; /* Of all offsets. */
    const struct card_table *table;
    uint32_t process;
    bool supervisor; /* It outlives the cards, so it need not be able to undo. */

    /* Where the route leads over clean links, or CARD_NONE. */
    uint32_t (*trace)(struct card_run *run, const struct lanai_route *route);
    bool (*copy)(struct card_run *run, struct card_place to, struct card_place from, size_t bytes);
    /* Wakes those who sleep on it. */
    void (*wake)(struct card_run *run, struct interrupt_line *line);
    void (*report)(struct card_run *run, const char *text);
    uint64_t (*now_ns)(struct card_run *run);
    /* For a timed card only: stores the word, if any, and interrupts these clients, at that time. */
    void (*publish_later)(struct card_run *run, const struct published_word *word, uint32_t clients,
                          uint64_t due_ns);
};

/* One turn at a card, with its lock held. */
struct card_run {
    struct lanai lanai;
    struct card_site *site;
    const struct card *card;
    struct card_state *state;
    const struct mcp *mcp;
    struct card_timing *timing;        /* nullptr unless the card is timed. */
    const struct packet_slot *arrived; /* What `receive` is looking at, if it came through the inbox. */
    bool needs_supervisor;
    /* Since the last commit. */
    uint32_t interrupts;
    uint16_t published, queued;
};

static inline struct card_state *card_state(const struct card_site *site, const struct card *card)
{
    return (struct card_state *)(site->base + card->state);
}

static inline struct card_progress card_progress(const struct card_state *state)
{
    return atomic_load_explicit(&state->progress, memory_order_relaxed);
}

/* What the process wrote before this is in place if it dies after it. */
static inline void card_set_progress(struct card_state *state, struct card_progress progress)
{
    atomic_store_explicit(&state->progress, progress, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline struct card_run card_run(struct card_site *site, const struct card *card, const struct mcp *mcp)
{
    return (struct card_run){{&card->info, site->base + card->sram}, site, card, card_state(site, card), mcp};
}

/* Whether lanai_can_send() would say yes. */
bool card_has_room(const struct card_run *run);

void card_raise_interrupts(struct card_run *run, uint32_t clients);
void card_request_timer(struct card_state *state, unsigned timer, uint64_t delay_ns);
