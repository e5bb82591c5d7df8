/*
 * A client appends to a remote log, and takes a fresh connection whenever its port has been down. That path
 * hardly ever runs, and forgets the old QP, which then keeps the CQs from being destroyed.
 */
#include "scenarios/bugs/peer.h"

#include <poll.h>

enum {
    RECORDS = 32,
    RECONNECT = 'r',
    GOODBYE = 'g'
};

static bool port_went_down(struct peer *peer)
{
    struct ibv_async_event event;
    bool down = false;

    while (poll(&(struct pollfd){peer->context->async_fd, POLLIN}, 1, 0) > 0) {
        check(ibv_get_async_event(peer->context, &event), "ibv_get_async_event");
        down |= event.event_type == IBV_EVENT_PORT_ERR;
        ibv_ack_async_event(&event);
    }
    return down;
}

static struct ibv_qp *keep_log(struct peer *peer, struct ibv_qp *qp)
{
    while (peer_meet(peer, 0) == RECONNECT) {
        check(ibv_destroy_qp(qp), "ibv_destroy_qp");
        qp = peer_connect(peer, RNR_RETRY_FOR_EVER);
    }
    return qp;
}

static struct ibv_qp *append(struct peer *peer, struct ibv_qp *qp)
{
    for (unsigned i = 0; i < RECORDS; i++) {
        peer->buffer[i] = i;
        post_send(peer, qp, IBV_WR_RDMA_WRITE, i, 1);
        await_completion(peer->send_cq);
        if (!port_went_down(peer))
            continue;
        peer_meet(peer, RECONNECT);
        if (FIXED)
            check(ibv_destroy_qp(qp), "ibv_destroy_qp");
        qp = peer_connect(peer, RNR_RETRY_FOR_EVER);
    }
    peer_meet(peer, GOODBYE);
    return qp;
}

int main(int argc, char **argv)
{
    struct peer *peer = peer_open(argc, argv);
    struct ibv_qp *qp = (peer->is_server ? keep_log : append)(peer, peer_connect(peer, RNR_RETRY_FOR_EVER));

    check(ibv_destroy_qp(qp), "ibv_destroy_qp");
    peer_close(peer);
}
