/*
 * What these programs share, with no bug in it: a device, a buffer, and a TCP connection to the other side.
 * With no argument a program is the server; a client is given the server's host. Any error ends the program.
 */
#pragma once

#include <infiniband/verbs.h>

enum {
    QUEUE_DEPTH = 64,
    BUFFER_WORDS = 4096,
    RNR_RETRY_FOR_EVER = 7
};

struct peer {
    bool is_server;
    int socket;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_mr *mr;
    uint64_t remote_address;
    uint32_t remote_key;
    uint64_t buffer[BUFFER_WORDS];
};

struct peer *peer_open(int argc, char **argv);
void peer_close(struct peer *peer);

/* Both sides call these together. The second sends one byte each way, and returns the other side's. */
struct ibv_qp *peer_connect(struct peer *peer, uint8_t rnr_retry);
char peer_meet(struct peer *peer, char message);

/* `word` and `words` name a part of the buffer. A write goes to the same part of the other side's. */
void post_send(struct peer *peer, struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned word,
               unsigned words);
void post_receive(struct peer *peer, struct ibv_qp *qp, unsigned word, unsigned words);

/* Whether there was a completion. */
bool poll_once(struct ibv_cq *cq);
void await_completion(struct ibv_cq *cq);

/* For calls that return 0 or an errno. */
void check(int error, const char *what);
