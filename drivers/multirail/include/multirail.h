/*
 * Tagged messages among ranks, over up to three DAPL providers. See multirail(3). Calls that can fail return
 * a negative errno. A job belongs to one thread at a time, and moves only inside these calls.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define MULTIRAIL_ANY (-1)
#define MULTIRAIL_MAX_PROVIDERS 3

struct multirail;
struct multirail_request;

enum multirail_protocol {
    MULTIRAIL_SELF,
    MULTIRAIL_EAGER,
    MULTIRAIL_RDMA_READ,
    MULTIRAIL_RDMA_WRITE
};

struct multirail_status {
    int rank, tag; /* The other end, and the message's tag. */
    size_t bytes;  /* Of the whole message. */
    int provider;  /* Which one carried the data, from 0. */
    enum multirail_protocol protocol;
};

struct multirail_provider {
    const char *name;
    /* The five settings, as they are in effect. */
    size_t direct_copy_threshold;
    bool translation_cache, translation_cache_avl_tree, rndv_write;
    int conn_evd_size;

    uint64_t messages_sent, bytes_sent;
    uint64_t registrations, cache_hits, cache_comparisons;
};

/* One line on this thread's last failure. */
const char *multirail_error(void);

/*
 * Every rank calls it. They meet at `root`, the HOST[:PORT] of rank 0. MULTIRAIL_ANY for `rank` or `size`, or
 * NULL for `root`, takes it from the environment.
 */
int multirail_init(int rank, int size, const char *root, struct multirail **job);
/* Every rank calls it, once its requests are finished. It frees the job whatever the result. */
int multirail_finalize(struct multirail *job);

int multirail_rank(const struct multirail *job);
int multirail_size(const struct multirail *job);
/* NULL past the last. */
const struct multirail_provider *multirail_provider(const struct multirail *job, int index);

/* Tags start at 0. Messages from one rank to another match receives in the order sent. */
int multirail_isend(struct multirail *job, int rank, int tag, const void *data, size_t bytes,
                    struct multirail_request **request);
int multirail_irecv(struct multirail *job, int rank, int tag, void *data, size_t capacity,
                    struct multirail_request **request);
/*
 * -EINPROGRESS if the request is not finished. With any other result it is freed: -EMSGSIZE if the message
 * was cut to the capacity, -EPIPE if the job has failed. `status` may be NULL.
 */
int multirail_test(struct multirail *job, struct multirail_request *request, struct multirail_status *status);
int multirail_wait(struct multirail *job, struct multirail_request *request, struct multirail_status *status);

int multirail_send(struct multirail *job, int rank, int tag, const void *data, size_t bytes,
                   struct multirail_status *status);
int multirail_recv(struct multirail *job, int rank, int tag, void *data, size_t capacity,
                   struct multirail_status *status);

/* Drops cached registrations of a range. Call it before unmapping memory that messages have used. */
void multirail_forget(struct multirail *job, const void *start, size_t bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
