/*
 * A client polls for its answer, and if there is none, arms the CQ and sleeps. An answer that comes between
 * the poll and the arming raises no event, and the client sleeps for ever.
 */
#include "scenarios/bugs/peer.h"

#include <unistd.h>

enum {
    REQUESTS = 16,
    SERVICE_US = 200,
    REQUEST_WORD = 0,
    ANSWER_WORD = 1
};

static void sleep_until_answered(struct peer *peer)
{
    while (!poll_once(peer->receive_cq)) {
        struct ibv_cq *cq;
        void *context;

        check(ibv_req_notify_cq(peer->receive_cq, false), "ibv_req_notify_cq");
        if (FIXED && poll_once(peer->receive_cq))
            return;
        check(ibv_get_cq_event(peer->channel, &cq, &context), "ibv_get_cq_event");
        ibv_ack_cq_events(cq, 1);
    }
}

static void serve(struct peer *peer, struct ibv_qp *qp)
{
    for (unsigned i = 0; i < REQUESTS; i++) {
        await_completion(peer->receive_cq);
        usleep(SERVICE_US);
        post_send(peer, qp, IBV_WR_SEND, ANSWER_WORD, 1);
        await_completion(peer->send_cq);
    }
}

static void ask(struct peer *peer, struct ibv_qp *qp)
{
    for (unsigned i = 0; i < REQUESTS; i++) {
        post_send(peer, qp, IBV_WR_SEND, REQUEST_WORD, 1);
        sleep_until_answered(peer);
        await_completion(peer->send_cq);
    }
}

int main(int argc, char **argv)
{
    struct peer *peer = peer_open(argc, argv);
    struct ibv_qp *qp = peer_connect(peer, RNR_RETRY_FOR_EVER);

    for (unsigned i = 0; i < REQUESTS; i++)
        post_receive(peer, qp, peer->is_server ? REQUEST_WORD : ANSWER_WORD, 1);
    peer_meet(peer, 0);
    (peer->is_server ? serve : ask)(peer, qp);
    peer_meet(peer, 0);
    check(ibv_destroy_qp(qp), "ibv_destroy_qp");
    peer_close(peer);
}
