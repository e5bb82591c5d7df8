/*
 * GM's control program. Each pair of cards has one go-back-N connection each way, shared by all their ports.
 *
 * A receiver that cannot take a packet (no buffer, a closed port, a refused size) takes nothing more in that
 * session. The sender then knows just what arrived. It sets the one stream aside and numbers the rest anew
 * in the next session, so one stream never stalls another and nothing arrives twice.
 */
#pragma once

#include "drivers/gm/layout.h"
#include "drivers/gm/mcp/packet.h"

static_assert(GM_NUM_PORTS >= 3 && GM_NUM_PORTS <= GM_MAX_PORTS, "GM_NUM_PORTS must be from 3 to 16");

/* What the work takes on a LANai. */
enum {
    COMMAND_CYCLES = 230,
    TRANSMIT_CYCLES = 230,
    RECEIVE_CYCLES = 380,
    NOTICE_CYCLES = 110,
    ANSWER_CYCLES = 60,
};

enum {
    RETRY_TIMER = 0,
    REPLY_TOKENS = GM_SEND_SLOTS,
    FIRST_REPLY_TOKEN = 1 + GM_NUM_PORTS * GM_SEND_SLOTS,
    STARVED_NODES = 16,
    BUSY_WORDS = MAPPER_MAX_PEERS / 64 + 1,
};

/* Of tokens or of buffers, which count from 1. */
struct list {
    uint16_t head, tail;
};

struct token {
    struct gm_command command; /* A reply's `remote` is the asker's cookie. */
    uint64_t waiting_since_ns; /* 0 until the retry timer has seen it. */
    uint32_t first_sequence;
    uint16_t next;
    uint16_t serial; /* With its index, it makes a get's cookie. */
    uint8_t port;
    bool in_use;
    bool starved;  /* It found no buffer. */
    bool bogus;    /* Its memory is not registered; or, for a reply, is gone. */
    bool answered; /* A get has its data, or has failed with `status`. */
    uint8_t status;
};

struct sender {
    struct list queued;                          /* Not yet numbered. */
    struct list flying;                          /* Numbered, and not yet acknowledged. */
    struct list getting;                         /* Acknowledged gets that await their data. */
    uint32_t acknowledged, next, sent, numbered; /* Sequence numbers, in rising order. */
    uint16_t cursor;                             /* The token that holds `next`, if one does. */
    uint16_t session;
    uint8_t flying_count;
    bool started;
    bool closing; /* A flying token was taken away, so the session must end before more is sent. */
    bool close_due;
    bool heard; /* Since the retry timer last looked. */
    uint8_t silent_ticks, patience_ticks;
};

struct receiver {
    uint16_t session, expected, last_seen;
    uint16_t refusal;  /* The answer to all else in this session, or 0. */
    uint16_t id_there; /* The peer's id for us, or 0. */
    bool started, nacked;
    /* The message that has begun to arrive. */
    uint16_t buffer;
    uint8_t port;
    uint32_t length;
};

struct connection {
    struct sender sender;
    struct receiver receiver;
    /* For each of our ports, a bit for each of the peer's subports. */
    uint32_t frozen[GM_NUM_PORTS];
    struct starving {
        uint32_t streams[GM_NUM_PORTS];
    } starving;
};

struct buffer {
    uint64_t address;
    uint16_t next;
    uint8_t size, priority;
};

struct port {
    bool open, remote_allowed, silent_when_closed;
    unsigned client;
    uint64_t timeout_ns;
    uint32_t accepted_sizes[GM_NUM_PRIORITIES];
    uint32_t commands_taken, provisions_taken, notice_count;
    struct starved {
        uint16_t count, nodes[STARVED_NODES]; /* Any more find out by their retry timers. */
    } starved;
    struct list free[GM_NUM_PRIORITIES][GM_SIZES];
    struct buffer buffers[1 + GM_BUFFER_SLOTS];
};

/* The mapper's tables follow the connections. */
struct sram {
    struct gm_board board;
    uint64_t reset_ns;
    uint32_t last_writer;
    uint64_t busy[BUSY_WORDS]; /* A bit for each node that the retry timer must look at. */
    struct gm_window windows[GM_NUM_PORTS];
    struct port ports[GM_NUM_PORTS];
    struct token tokens[FIRST_REPLY_TOKEN + REPLY_TOKENS];
    struct connection connections[]; /* By node id. */
};

static inline const struct sram *sram_of(const struct lanai *card)
{
    return card->sram;
}

static inline const struct mapper *mapper_of(const struct lanai *card)
{
    return gm_board_mapper(&sram_of(card)->board);
}

static inline const struct connection *connection_of(const struct lanai *card, unsigned node)
{
    return &sram_of(card)->connections[node];
}

static inline const struct token *token_of(const struct lanai *card, unsigned token)
{
    return &sram_of(card)->tokens[token];
}

static inline const struct port *port_of(const struct lanai *card, unsigned port)
{
    return &sram_of(card)->ports[port];
}

static inline const char *name_of(const struct lanai *card, unsigned node)
{
    return mapper_peer(mapper_of(card), node - 1)->host_name;
}

static inline struct sender *change_sender(struct lanai *card, unsigned node)
{
    return LANAI_CHANGE(card, struct sender, &connection_of(card, node)->sender);
}

static inline struct token *change_token(struct lanai *card, unsigned token)
{
    return LANAI_CHANGE(card, struct token, token_of(card, token));
}

/* Counters are outside transactions: one too many does no harm. */
#define COUNT(card, counter) (((struct sram *)(card)->sram)->board.counters.counter++)

/* A packet, decoded. */
struct arrival {
    const struct lanai_packet *packet;
    struct header header;
    struct extension extension;
    unsigned node;
    uint32_t offset, length; /* Of the payload. */
};

static inline uint32_t packets_for(uint32_t length)
{
    return length ? (length - 1) / GM_MTU + 1 : 1;
}

/* link.c: single packets. */

/* Fills in the rest of the header. `extension` may be nullptr. A payload at address 0 is sent as 0xaa. */
void link_send(struct lanai *card, unsigned node, struct header header, const struct extension *extension,
               struct lanai_dma payload);
void link_send_inline(struct lanai *card, unsigned node, struct header header, const void *data,
                      uint32_t length);
uint32_t link_max_payload(struct lanai *card, unsigned node);

/* False, with the drop counted, if it is not a good packet of ours from a known node. */
bool link_decode(struct lanai *card, const struct lanai_packet *packet, struct arrival *arrival);

/* port.c: the host's side. */

bool port_covers(struct lanai *card, unsigned port, uint64_t address, uint64_t length);
void port_notify(struct lanai *card, unsigned port, const struct gm_notice *notice, size_t inline_bytes);
void port_complete(struct lanai *card, unsigned port, unsigned token, gm_status_t status);

/* Takes a free buffer, or returns 0 and sees that the node, if any, hears of the next. It may commit first.
 */
unsigned port_take_buffer(struct lanai *card, unsigned port, unsigned size, unsigned priority, unsigned node);
void port_return_buffer(struct lanai *card, unsigned port, unsigned buffer);
void port_take_provisions(struct lanai *card, unsigned port);

/* tokens.c: a connection's lists. A list that is changed must be within a struct from change_sender(). */

void tokens_append(struct lanai *card, struct list *list, unsigned token);
void tokens_remove(struct lanai *card, struct list *list, unsigned previous, unsigned token);
bool token_is_frozen(const struct lanai *card, const struct token *token);

/* Ends a token that is in no list. An error freezes its stream. */
void token_finish(struct lanai *card, unsigned token, gm_status_t status);

/* Offers `visit` each of the node's tokens, oldest first. Unless it keeps one, that is taken out and ended.
 */
#define TOKEN_KEEP (-1)
#define TOKEN_FORGET (-2) /* With no notice. */
void tokens_sweep(struct lanai *card, unsigned node,
                  int (*visit)(struct lanai *card, unsigned token, void *context), void *context);

/* send.c: go-back-N. */

void sender_enqueue(struct lanai *card, unsigned token);
void sender_wake(struct lanai *card, unsigned node);

/* Sends what it may, and commits. */
void sender_pump(struct lanai *card, unsigned node);
void sender_go_back(struct sender *sender);
void sender_take_answer(struct lanai *card, const struct arrival *answer);

/* False if its data could not be moved. */
bool sender_take_got(struct lanai *card, const struct arrival *got);

/* retry.c */

void retry_watch(struct lanai *card, unsigned node);
void retry_tick(struct lanai *card);

/* The first busy node after this one, or 0. */
unsigned retry_next_busy(const struct lanai *card, unsigned node);

/* receive.c */

void receiver_take(struct lanai *card, const struct arrival *arrival);
void receiver_take_datagram(struct lanai *card, const struct arrival *arrival);

/* commands.c */

void commands_run(struct lanai *card, unsigned port);
