/*
 * A server answers first and posts its next receive afterwards, to save latency. The client thinks between
 * requests, so there is time enough, until the server loses its processor at the wrong moment.
 */
#include "scenarios/bugs/peer.h"

#include <unistd.h>

enum {
    REQUESTS = 16,
    THINKING_US = 300,
    REQUEST_WORD = 0,
    ANSWER_WORD = 1,
    /* The protocol has one request in flight, so a receiver should always be ready. */
    RNR_RETRIES = 0
};

static void serve(struct peer *peer, struct ibv_qp *qp)
{
    post_receive(peer, qp, REQUEST_WORD, 1);
    peer_meet(peer, 0);
    for (unsigned i = 0; i < REQUESTS; i++) {
        await_completion(peer->receive_cq);
        peer->buffer[ANSWER_WORD] = peer->buffer[REQUEST_WORD] + 1;
        if (FIXED)
            post_receive(peer, qp, REQUEST_WORD, 1);
        post_send(peer, qp, IBV_WR_SEND, ANSWER_WORD, 1);
        await_completion(peer->send_cq);
        if (!FIXED)
            post_receive(peer, qp, REQUEST_WORD, 1);
    }
}

static void ask(struct peer *peer, struct ibv_qp *qp)
{
    peer_meet(peer, 0);
    for (unsigned i = 0; i < REQUESTS; i++) {
        post_receive(peer, qp, ANSWER_WORD, 1);
        post_send(peer, qp, IBV_WR_SEND, REQUEST_WORD, 1);
        await_completion(peer->send_cq);
        await_completion(peer->receive_cq);
        peer->buffer[REQUEST_WORD] = peer->buffer[ANSWER_WORD];
        usleep(THINKING_US);
    }
}

int main(int argc, char **argv)
{
    struct peer *peer = peer_open(argc, argv);
    struct ibv_qp *qp = peer_connect(peer, RNR_RETRIES);

    (peer->is_server ? serve : ask)(peer, qp);
    peer_meet(peer, 0);
    check(ibv_destroy_qp(qp), "ibv_destroy_qp");
    peer_close(peer);
}
