/* Every rank of a job of two or more runs these in step. The environment chooses providers and settings. */
#include <errno.h>
#include <multirail.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, 0)

enum {
    LARGE = 100000,
    MESSAGES = 60
};

static struct multirail *job;
static int self, next, previous;

/* Either side of a buffer's payload and of the default threshold. */
static size_t length_of(unsigned serial)
{
    static const size_t lengths[] = {LARGE, 0, 16, 16457, 1, 8160, 40000, 8161, 16456, 33, 24};

    return lengths[serial % (sizeof(lengths) / sizeof(*lengths))];
}

static char *message_of(int rank, unsigned serial)
{
    char *data = malloc(LARGE);

    for (size_t i = 0; i < length_of(serial); i++)
        data[i] = (char)(i % 251 + serial + (unsigned)rank);
    return data;
}

static void check_message(const char *data, struct multirail_status status, unsigned serial)
{
    char *expected = message_of(status.rank, serial);

    assert_int_equal(status.tag, serial);
    assert_int_equal(status.bytes, length_of(serial));
    assert_int_equal(memcmp(data, expected, status.bytes), 0);
    free(expected);
}

struct batch {
    struct multirail_request *requests[MESSAGES];
    char *data[MESSAGES];
};

static void send_batch(struct batch *batch, int to)
{
    for (unsigned i = 0; i < MESSAGES; i++) {
        batch->data[i] = message_of(self, i);
        OK(multirail_isend(job, to, (int)i, batch->data[i], length_of(i), &batch->requests[i]));
    }
}

static void finish_batch(struct batch *batch)
{
    for (unsigned i = 0; i < MESSAGES; i++) {
        OK(multirail_wait(job, batch->requests[i], nullptr));
        free(batch->data[i]);
    }
}

static void messages_keep_their_order_across_providers(void **state)
{
    static char data[LARGE];
    struct multirail_status status;
    struct batch batch;

    for (int step = 0; step < multirail_size(job); step++) {
        int from = (self + multirail_size(job) - step) % multirail_size(job);

        send_batch(&batch, (self + step) % multirail_size(job));
        for (unsigned i = 0; i < MESSAGES; i++) {
            OK(multirail_recv(job, from, MULTIRAIL_ANY, data, sizeof(data), &status));
            check_message(data, status, i);
        }
        finish_batch(&batch);
    }
}

static void tags_choose_among_early_messages(void **state)
{
    static char data[LARGE];
    struct multirail_status status;
    struct batch batch;

    send_batch(&batch, next);
    for (unsigned i = MESSAGES; i--;) {
        OK(multirail_recv(job, MULTIRAIL_ANY, (int)i, data, sizeof(data), &status));
        assert_int_equal(status.rank, previous);
        check_message(data, status, i);
    }
    finish_batch(&batch);
}

/* It goes round the ring, so each rank knows that the next has got here. */
static void pass_token(void)
{
    OK(multirail_send(job, previous, MESSAGES, nullptr, 0, nullptr));
    OK(multirail_recv(job, next, MESSAGES, nullptr, 0, nullptr));
}

static void receives_that_wait_are_filled_in_order(void **state)
{
    struct multirail_status status;
    struct batch out, in;

    for (unsigned i = 0; i < MESSAGES; i++)
        OK(multirail_irecv(job, previous, (int)i, in.data[i] = malloc(LARGE), LARGE, &in.requests[i]));
    assert_int_equal(multirail_test(job, in.requests[0], nullptr), -EINPROGRESS);
    pass_token();
    send_batch(&out, next);
    for (unsigned i = 0; i < MESSAGES; i++) {
        OK(multirail_wait(job, in.requests[i], &status));
        check_message(in.data[i], status, i);
        free(in.data[i]);
    }
    finish_batch(&out);
}

static void a_long_message_is_cut_and_harms_nothing(void **state)
{
    struct multirail_status status;
    struct batch batch;

    send_batch(&batch, next);
    for (unsigned i = 0; i < MESSAGES; i++) {
        static char data[32];
        size_t capacity = i % 2 ? 20 : 0;

        memset(data, 0, sizeof(data));
        assert_int_equal(multirail_recv(job, previous, (int)i, data, capacity, &status),
                         length_of(i) > capacity ? -EMSGSIZE : 0);
        assert_int_equal(status.bytes, length_of(i));
        assert_int_equal(data[0], capacity && status.bytes ? (char)(i + (unsigned)previous) : 0);
        assert_int_equal(data[capacity], 0);
    }
    finish_batch(&batch);
}

static void the_cache_spares_registrations_until_it_is_told_to_forget(void **state)
{
    enum {
        PIECES = 64
    };
    static char in[LARGE];
    char *memory = mmap(nullptr, LARGE + PIECES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct multirail_provider before[MULTIRAIL_MAX_PROVIDERS];
    struct multirail_request *request;
    struct multirail_status status;

    for (unsigned round = 0; round < 3; round++) {
        if (round == 2)
            multirail_forget(job, memory + PIECES, 1);
        for (unsigned piece = 0; piece < PIECES; piece++) {
            for (int i = 0; multirail_provider(job, i); i++)
                before[i] = *multirail_provider(job, i);
            OK(multirail_isend(job, next, 0, memory + piece, LARGE, &request));
            struct multirail_provider after[MULTIRAIL_MAX_PROVIDERS];
            for (int i = 0; multirail_provider(job, i); i++)
                after[i] = *multirail_provider(job, i);
            OK(multirail_recv(job, previous, 0, in, LARGE, nullptr));
            OK(multirail_wait(job, request, &status));

            const struct multirail_provider *a = &before[status.provider], *b = &after[status.provider];
            assert_int_equal(status.protocol, b->rndv_write ? MULTIRAIL_RDMA_WRITE : MULTIRAIL_RDMA_READ);
            assert_int_equal(b->registrations - a->registrations, round != 1 || !b->translation_cache);
            if (round == 1 && b->translation_cache)
                assert_int_equal(b->cache_comparisons - a->cache_comparisons < PIECES / 2,
                                 b->translation_cache_avl_tree);
        }
    }
    multirail_forget(job, memory, LARGE + PIECES);
    munmap(memory, LARGE + PIECES);
}

static void misuse_is_refused(void **state)
{
    assert_int_equal(multirail_send(job, multirail_size(job), 0, "", 1, nullptr), -EINVAL);
    assert_int_equal(multirail_send(job, MULTIRAIL_ANY, 0, "", 1, nullptr), -EINVAL);
    assert_int_equal(multirail_send(job, next, MULTIRAIL_ANY, "", 1, nullptr), -EINVAL);
    assert_int_equal(multirail_recv(job, next, -2, nullptr, 0, nullptr), -EINVAL);
    assert_null(multirail_provider(job, MULTIRAIL_MAX_PROVIDERS));
}

/* No rank sends a test's messages to another that still runs the test before. */
static int keep_in_step(void **state)
{
    for (int i = 0; i < multirail_size(job); i++)
        pass_token();
    return 0;
}

#define IN_STEP(test) cmocka_unit_test_setup(test, keep_in_step)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_STEP(messages_keep_their_order_across_providers),
        IN_STEP(tags_choose_among_early_messages),
        IN_STEP(receives_that_wait_are_filled_in_order),
        IN_STEP(a_long_message_is_cut_and_harms_nothing),
        IN_STEP(the_cache_spares_registrations_until_it_is_told_to_forget),
        IN_STEP(misuse_is_refused),
    };

    if (multirail_init(MULTIRAIL_ANY, MULTIRAIL_ANY, nullptr, &job)) {
        print_error("%s\n", multirail_error());
        return 1;
    }
    self = multirail_rank(job);
    next = (self + 1) % multirail_size(job);
    previous = (self + multirail_size(job) - 1) % multirail_size(job);
    return cmocka_run_group_tests(tests, nullptr, nullptr) || multirail_finalize(job);
}
