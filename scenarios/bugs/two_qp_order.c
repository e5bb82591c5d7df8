/*
 * A client writes a block through its data QP, and then announces it through its control QP. Order holds only
 * within one QP, so the announcement can arrive first.
 */
#include "scenarios/bugs/peer.h"

#include <err.h>

enum {
    BLOCKS = 16,
    BLOCK_WORDS = 64,
    NOTICE_WORD = BLOCKS * BLOCK_WORDS
};

static void consume(struct peer *peer, struct ibv_qp *control)
{
    for (unsigned block = 0; block < BLOCKS; block++)
        post_receive(peer, control, NOTICE_WORD, 1);
    peer_meet(peer, 0);
    for (unsigned block = 0; block < BLOCKS; block++) {
        await_completion(peer->receive_cq);
        for (unsigned word = block * BLOCK_WORDS; word < (block + 1) * BLOCK_WORDS; word++)
            if (peer->buffer[word] != word + 1)
                errx(1, "block %u was announced, but is not there", block);
    }
}

static void produce(struct peer *peer, struct ibv_qp *data, struct ibv_qp *control)
{
    for (unsigned word = 0; word < NOTICE_WORD; word++)
        peer->buffer[word] = word + 1;
    peer_meet(peer, 0);
    for (unsigned block = 0; block < BLOCKS; block++) {
        post_send(peer, data, IBV_WR_RDMA_WRITE, block * BLOCK_WORDS, BLOCK_WORDS);
        if (FIXED)
            await_completion(peer->send_cq);
        post_send(peer, control, IBV_WR_SEND, NOTICE_WORD, 1);
        if (!FIXED)
            await_completion(peer->send_cq);
        await_completion(peer->send_cq);
    }
}

int main(int argc, char **argv)
{
    struct peer *peer = peer_open(argc, argv);
    struct ibv_qp *data = peer_connect(peer, RNR_RETRY_FOR_EVER),
                  *control = peer_connect(peer, RNR_RETRY_FOR_EVER);

    if (peer->is_server)
        consume(peer, control);
    else
        produce(peer, data, control);
    peer_meet(peer, 0);
    check(ibv_destroy_qp(control), "ibv_destroy_qp");
    check(ibv_destroy_qp(data), "ibv_destroy_qp");
    peer_close(peer);
}
