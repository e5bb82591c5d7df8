/*
 * MX's control program. It moves packets between the endpoints' rings and the wire, refuses those for closed
 * endpoints, and serves pulls, so that neither process takes part in moving a large message. Matching,
 * acknowledgements and all timers are the library's.
 */
#pragma once

#include "drivers/mx/interface.h"

enum {
    REPLY_JOBS = 256,
    NO_PORT = 0xff,
};

/* LANai cycles for each packet, chosen to give the latency that Myricom published for its D cards. */
enum {
    SEND_CYCLES = 184,
    RECEIVE_CYCLES = 184,
};

struct pull {
    struct pull_order order;
    uint32_t next;      /* All before it has landed. */
    uint32_t requested; /* All before it has been asked for. */
    uint16_t peer;
    uint8_t attempt; /* Counts the times that it went back to `next`. */
    bool active;
};

/* The card's side of an endpoint. Sending and receiving may run on different cores, so they stand apart. */
struct port {
    alignas(CACHE_LINE_BYTES) bool open;
    bool loop_self, loop_host;
    uint8_t client;
    uint32_t session;        /* Its low byte is the generation, which counts the opens. */
    uint64_t memory_address; /* Of its host memory, in its own process. */
    alignas(CACHE_LINE_BYTES) uint32_t next_command;
    alignas(CACHE_LINE_BYTES) struct event_cursor {
        uint32_t next_event, next_data;
        uint32_t events_taken, data_taken; /* As last read from the host. */
    } cursor;
    struct pull pulls[PULL_HANDLES];
};

/* A PULL that is not fully answered. */
struct reply_job {
    uint32_t offset, end;
    uint32_t session, pull_handle, magic;
    uint16_t peer, window, tag;
    uint8_t endpoint, puller;
    bool burst;
};

struct sram {
    struct board_state board;
    alignas(CACHE_LINE_BYTES) char name[MX_MAX_HOSTNAME_LEN];
    uint8_t port_of_client[LANAI_MAX_CLIENTS];
    bool asks_names[LANAI_MAX_CLIENTS];
    uint16_t our_index_at[MAPPER_MAX_PEERS];
    struct port ports[MX_ENDPOINTS];
    uint32_t first_job, end_job;
    struct reply_job jobs[REPLY_JOBS];
};

static inline const struct sram *sram_of(const struct lanai *card)
{
    return card->sram;
}

static inline struct endpoint_memory *memory_of(struct lanai *card, const struct port *port)
{
    return lanai_host_memory(card, port->client);
}

static inline void count(struct lanai *card, enum counter counter)
{
    ++*LANAI_CHANGE(card, uint32_t, &sram_of(card)->board.counters[counter]);
}

/* A packet that has passed the first checks. */
struct arrival {
    const struct lanai_packet *packet;
    struct wire_header header;
    const uint8_t *body;
    unsigned header_bytes;
    uint16_t peer;
};

/* transmit.c */

/* A packet to send. */
struct departure {
    uint16_t peer;
    bool loop_back;
    const uint8_t *body;
    unsigned body_bytes;
    struct lanai_dma payload;
    bool *unreadable; /* As in struct lanai_send. */
};

bool port_loops_back(struct lanai *card, const struct port *port, uint16_t peer, uint8_t endpoint);
uint32_t largest_payload(struct lanai *card, uint16_t peer, bool loop_back);

/* Each returns false if there is no room. */
bool transmit(struct lanai *card, const struct departure *departure);
bool transmit_header(struct lanai *card, uint16_t peer, bool loop_back, const struct wire_header *header);

/* Returns whether it took a command. */
bool run_next_command(struct lanai *card, const struct port *port);

/* receive.c */

void receive_packet(struct lanai *card, const struct lanai_packet *packet);

/* Why this endpoint takes no packet for this session, or 0. A nullptr session is any. */
enum wire_nack_reason port_refusal(struct lanai *card, uint8_t endpoint, const uint32_t *session);

/* pull.c */

void pull_obey(struct lanai *card, const struct port *port, uint16_t peer, const struct pull_order *order);
void pull_request_more(struct lanai *card, const struct port *port, const struct pull *pull);
void pull_take_reply(struct lanai *card, const struct arrival *arrival);
void pull_take_nack(struct lanai *card, const struct arrival *arrival);

/* reply.c */

void reply_take_pull(struct lanai *card, const struct arrival *arrival);

/* Returns whether it got on with a job. */
bool reply_next_frame(struct lanai *card);
