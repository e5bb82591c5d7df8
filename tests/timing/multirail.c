/* time_multirail COUNT RANK, where MULTIRAIL_SIZE and MULTIRAIL_ROOT are set. Rank 1 sends to rank 0. */
#include "tests/timing/laps.h"

#include <multirail.h>

enum {
    RDMA_BYTES = 20000
};

/* Each message has its own buffer and tag. */
static void exchange(struct multirail *job, char *memory, size_t count, size_t bytes)
{
    struct multirail_request **requests = calloc(count, sizeof(struct multirail_request *));
    bool sends = multirail_rank(job);

    for (size_t i = 0; i < count; i++)
        assert_int_equal(sends ? multirail_isend(job, 0, (int)i, memory + i * bytes, bytes, &requests[i])
                               : multirail_irecv(job, 1, (int)i, memory + i * bytes, bytes, &requests[i]),
                         0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(multirail_wait(job, requests[i], nullptr), 0);
    free(requests);
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 2, "COUNT RANK");
    char *memory = calloc(count, RDMA_BYTES);
    struct multirail *job;

    if (multirail_init((int)strtol(argv[2], nullptr, 10), MULTIRAIL_ANY, nullptr, &job))
        errx(EXIT_FAILURE, "%s", multirail_error());
    lap("open", 1);
    if (multirail_rank(job) < 2) {
        exchange(job, memory, count, 8);
        lap("send", count);
        exchange(job, memory, count, RDMA_BYTES);
        lap("register", count);
    }
    assert_int_equal(multirail_finalize(job), 0);
    lap("close", 1);
    free(memory);
    return 0;
}
