/*
 * A sensor sends its readings from one buffer. A send takes two microseconds and a reading a hundred, so
 * surely the adapter has finished with the buffer by then. It has not, if it is late or has to send again.
 */
#include "scenarios/bugs/peer.h"

#include <err.h>
#include <unistd.h>

enum {
    READINGS = 32,
    READING_US = 100
};

static void collect(struct peer *peer, struct ibv_qp *qp)
{
    for (unsigned i = 0; i < READINGS; i++)
        post_receive(peer, qp, i, 1);
    peer_meet(peer, 0);
    for (unsigned i = 0; i < READINGS; i++) {
        await_completion(peer->receive_cq);
        if (peer->buffer[i] != i)
            errx(1, "message %u holds reading %u", i, (unsigned)peer->buffer[i]);
    }
}

static void report(struct peer *peer, struct ibv_qp *qp)
{
    peer_meet(peer, 0);
    for (unsigned i = 0; i < READINGS; i++) {
        usleep(READING_US);
        if (FIXED && i > 0)
            await_completion(peer->send_cq);
        peer->buffer[0] = i;
        if (!FIXED && i > 0)
            await_completion(peer->send_cq);
        post_send(peer, qp, IBV_WR_SEND, 0, 1);
    }
    await_completion(peer->send_cq);
}

int main(int argc, char **argv)
{
    struct peer *peer = peer_open(argc, argv);
    struct ibv_qp *qp = peer_connect(peer, RNR_RETRY_FOR_EVER);

    (peer->is_server ? collect : report)(peer, qp);
    peer_meet(peer, 0);
    check(ibv_destroy_qp(qp), "ibv_destroy_qp");
    peer_close(peer);
}
