/*
 * checked_rdma ROUNDS [SERVER]: a stream of RDMA writes and reads between two hosts, in which every byte is
 * checked. In a round the client writes the server's whole buffer, which the server checks and fills anew,
 * and then reads it back.
 */
#include "fabric/base/rng.h"
#include "tests/verbs/child.h"

#include <netdb.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define TCP_PORT "7412"

enum {
    TIMEOUT_1_S = 18,
    LONG_BYTES = 100000,
    SHORT_BYTES = 200,
};

static unsigned round_count;
static const char *server;

static int meet(void)
{
    struct addrinfo *address, hints = {AI_PASSIVE, AF_INET, SOCK_STREAM};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(getaddrinfo(server, TCP_PORT, &hints, &address), 0);
    if (server) {
        assert_int_equal(connect(fd, address->ai_addr, address->ai_addrlen), 0);
    } else {
        int listener = fd;

        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        assert_int_equal(bind(listener, address->ai_addr, address->ai_addrlen), 0);
        assert_int_equal(listen(listener, 1), 0);
        fd = accept(listener, nullptr, nullptr);
        close(listener);
    }
    freeaddrinfo(address);
    return fd;
}

static void compose(struct side *side, uint64_t seed)
{
    struct rng rng = {seed};

    for (size_t at = 0; at < BUFFER_BYTES; at += sizeof(uint64_t))
        memcpy(side->buffer + at, &(uint64_t){rng_next(&rng)}, sizeof(uint64_t));
}

static void check(const struct side *side, uint64_t seed)
{
    struct rng rng = {seed};

    for (size_t at = 0; at < BUFFER_BYTES; at += sizeof(uint64_t))
        assert_memory_equal(side->buffer + at, &(uint64_t){rng_next(&rng)}, sizeof(uint64_t));
}

/* Moves the buffer in pieces of all sizes, many at a time. */
static void move_buffer(struct side *side, enum ibv_wr_opcode opcode, struct rng *rng)
{
    unsigned pending = 0;

    for (size_t at = 0; at < BUFFER_BYTES || pending;) {
        if (at == BUFFER_BYTES || pending == DEPTH) {
            expect_completion(side, IBV_WC_SUCCESS);
            pending--;
            continue;
        }
        size_t bytes = rng_below(rng, rng_below(rng, 8) ? SHORT_BYTES : LONG_BYTES);
        struct ibv_sge sge = sge_of(side, at, MIN(1 + bytes, BUFFER_BYTES - at));
        struct ibv_send_wr wr = request_of(side, opcode, &sge);

        wr.wr.rdma.remote_addr += at;
        post(side, &wr);
        at += sge.length;
        pending++;
    }
}

static void hand_over(int socket)
{
    assert_int_equal(write(socket, "", 1), 1);
}

static void await_turn(int socket)
{
    assert_int_equal(read(socket, &(char){}, 1), 1);
}

static void every_byte_arrives(void **state)
{
    struct side side;
    struct rng rng = {1};

    side_open(&side, 0);
    side.attr.timeout = TIMEOUT_1_S;
    side_make_qp(&side, IBV_QPT_RC);

    int socket = meet();
    side_connect_over(&side, dup(socket));
    for (uint64_t round = 0; round < round_count; round++) {
        if (server) {
            compose(&side, 2 * round);
            move_buffer(&side, IBV_WR_RDMA_WRITE, &rng);
            hand_over(socket);
            await_turn(socket);
            move_buffer(&side, IBV_WR_RDMA_READ, &rng);
            check(&side, 2 * round + 1);
        } else {
            await_turn(socket);
            check(&side, 2 * round);
            compose(&side, 2 * round + 1);
            hand_over(socket);
        }
    }
    (server ? hand_over : await_turn)(socket);
    close(socket);
    side_close(&side);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_byte_arrives)};

    if (argc < 2)
        return 2;
    round_count = (unsigned)strtoul(argv[1], nullptr, 10);
    server = argv[2];
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
