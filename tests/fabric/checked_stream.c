/*
 * checked_stream COUNT [FAULT...]: sends that many RC messages to another process, which checks that each
 * arrives once, in order and intact. Now and then it injects the next of the faults.
 */
#include "tests/verbs/child.h"

#include "fabric/base/rng.h"

#include <glib.h>

enum {
    SLOT_BYTES = BUFFER_BYTES / DEPTH / 2,
    MESSAGES_PER_FAULT = 2000,
    TIMEOUT_4_MS = 10,
};

static unsigned message_count;
static char **faults;

/* Every fourth is an RDMA write with an immediate. The rest are sends. */
static bool is_write(unsigned number)
{
    return number % 4 == 3;
}

/* Mostly short, and now and then several packets long. Returns the length. */
static uint32_t compose(unsigned number, uint64_t *words)
{
    struct rng rng = {number};
    uint32_t bytes = (uint32_t)rng_below(&rng, rng_below(&rng, 8) ? 200 : SLOT_BYTES);

    for (uint32_t i = 0; i < (bytes + 7) / 8; i++)
        words[i] = rng_next(&rng);
    return bytes;
}

/* A write may land before its receive is posted, so there are more slots than receives. */
static size_t slot_of(unsigned number)
{
    return (size_t)(number % (2 * DEPTH)) * SLOT_BYTES;
}

static void receive_all(struct side *side)
{
    uint64_t expected[SLOT_BYTES / 8];

    for (unsigned number = 0; number < DEPTH; number++)
        post_receive(side, number, slot_of(number), SLOT_BYTES);
    for (unsigned number = 0; number < message_count; number++) {
        struct ibv_wc wc = expect_completion(side, IBV_WC_SUCCESS);

        assert_int_equal(wc.wr_id, number);
        assert_int_equal(wc.imm_data, number);
        assert_int_equal(wc.byte_len, compose(number, expected));
        assert_int_equal(memcmp(side->buffer + slot_of(number), expected, wc.byte_len), 0);
        post_receive(side, number + DEPTH, slot_of(number + DEPTH), SLOT_BYTES);
    }
    /* The sender's last word has no immediate, and comes after any duplicate would have. */
    assert_false(expect_completion(side, IBV_WC_SUCCESS).wc_flags & IBV_WC_WITH_IMM);
}

static void inject_next_fault(unsigned turn)
{
    char *command[] = {"fauxband", "fault", faults[turn % g_strv_length(faults)], nullptr};
    int status;

    assert_true(g_spawn_sync(nullptr, command, nullptr, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL,
                             nullptr, nullptr, nullptr, nullptr, &status, nullptr));
    assert_int_equal(status, 0);
}

static void each_message_arrives_once_in_order_and_intact(void **state)
{
    struct side *side = &((struct rig *)*state)->b;

    side->attr.timeout = TIMEOUT_4_MS;
    side->attr.min_rnr_timer = 1;
    side_make_qp(side, IBV_QPT_RC);
    pid_t child = child_start(side, receive_all);

    for (unsigned number = 0; number < message_count + DEPTH; number++) {
        if (number >= DEPTH)
            assert_int_equal(expect_completion(side, IBV_WC_SUCCESS).wr_id, number - DEPTH);
        if (number >= message_count)
            continue;
        if (*faults && number % MESSAGES_PER_FAULT == MESSAGES_PER_FAULT / 4)
            inject_next_fault(number / MESSAGES_PER_FAULT);

        size_t slot = slot_of(number);
        struct ibv_sge sge = sge_of(side, slot, compose(number, (uint64_t *)(void *)(side->buffer + slot)));
        struct ibv_send_wr wr =
            request_of(side, is_write(number) ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM, &sge);
        wr.wr_id = wr.imm_data = number;
        wr.wr.rdma.remote_addr += slot;
        post(side, &wr);
    }
    /* If its acknowledgement is lost the child may be gone, so its status says nothing. */
    post_plain(side, IBV_WR_SEND, 0);
    next_completion(side);
    child_expect_success(child);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {RIG_TEST(each_message_arrives_once_in_order_and_intact)};

    if (argc < 2)
        return 2;
    message_count = (unsigned)g_ascii_strtoull(argv[1], nullptr, 10);
    faults = &argv[2];
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
